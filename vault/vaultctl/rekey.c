/*
 * A key file and the vault cannot change in one step, so the order keeps a key that fits on disk at
 * every moment: write KEY.new, copy KEY to KEY.old-ID, commit, and rename KEY.new to KEY. Between
 * the last two, keyset_unwrap finds KEY.new.
 */
#include "base/file.h"
#include "keeper/core/keeper.h"
#include "keeper/open.h"
#include "vault/keys/key_file.h"
#include "vault/reseal.h"
#include "vault/vaultctl/vaultctl.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

struct rekey {
    const struct paths *paths;
    struct master *present, *next;
    char *next_file; /* KEY.new */
    char *old_file;  /* KEY.old-ID, if the key file is replaced */
    bool is_listed;  /* the key file has the next key too, and is left as it is */
    json_t *used;    /* has a member for the id of each key that the vault has had */
    int directory;   /* the key file's, locked; or -1 */
};

static bool learn_present_key(struct rekey *rekey, struct error *error)
{
    struct vault_options options = {.mode = STORE_READ, .master = &rekey->present};
    struct keeper *keeper = keeper_open(rekey->paths, -1, options, error);
    bool opened = keeper != NULL;
    struct table_cursor cursor = {0};
    for (const char *name;
         opened && (name = vault_next(keeper->vault, RECORD_META, &cursor)) != NULL;) {
        if (slice_starts(slice_of(name), META_USED_KEY))
            json_put(rekey->used, name + strlen(META_USED_KEY), json_true());
    }
    keeper_close(keeper);
    return opened;
}

/* Two rekeys must not share KEY.new. With a passphrase there may be no such directory. */
static void lock_key_directory(struct rekey *rekey)
{
    char *path = file_parent(rekey->paths->key_file);
    rekey->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (rekey->directory >= 0 && flock(rekey->directory, LOCK_EX | LOCK_NB) != 0) {
        diag_log("waiting for the process that has locked %s", path);
        (void)flock(rekey->directory, LOCK_EX);
    }
    free(path);
}

static bool install_next_file(const struct rekey *rekey, struct error *error)
{
    return (rename(rekey->next_file, rekey->paths->key_file) == 0 &&
            fsync(rekey->directory) == 0) ||
           FAIL(error, "the vault's key is in %s, which cannot be renamed to %s: %s",
                rekey->next_file, rekey->paths->key_file, strerror(errno));
}

/* A key file with several keys, a command or a KMS is the operator's, and is never replaced. */
static bool is_list(const struct key_list *keys)
{
    return keys->count > 1 || keys->is_indirect;
}

static bool holds_list(const char *path)
{
    struct key_list *keys = key_file_read(path);
    bool holds = is_list(keys);
    sodium_free(keys);
    return holds;
}

static bool finish_earlier_rekey(const struct rekey *rekey, struct error *error)
{
    if (rekey->present->recipe.kind != MASTER_KEY_FILE || access(rekey->next_file, F_OK) != 0 ||
        holds_list(rekey->paths->key_file))
        return true;
    struct master_source source = {.key_file = rekey->next_file};
    struct master *left = master_obtain(&rekey->present->recipe, &source, false, error);
    bool ok = left != NULL && (memcmp(left->key, rekey->present->key, KEY_SIZE) != 0 ||
                               install_next_file(rekey, error));
    master_free(left);
    return ok;
}

static bool keep_old_key(struct rekey *rekey, struct error *error)
{
    char id[MASTER_ID_SIZE];
    master_id(rekey->present, id);
    rekey->old_file = must_format("%s" MASTER_OLD_SUFFIX "%s", rekey->paths->key_file, id);
    return master_save(rekey->present, rekey->old_file, error);
}

/* A command that makes a key, where it should fetch one, would leave a vault that nothing opens. */
static bool gives_same_again(const char *path, const struct key_list *keys, struct error *error)
{
    struct key_list *again = key_file_read(path);
    bool ok = !again->has_failed || FAIL(error, "%s", again->failure.text);
    ok = ok && ((again->count == keys->count &&
                 sodium_memcmp(again->keys, keys->keys, keys->count * KEY_SIZE) == 0) ||
                FAIL(error,
                     "%s gave other keys when it was read again, so nothing was changed: a "
                     "command must print the same key each time",
                     path));
    sodium_free(again);
    return ok;
}

/* Going back would put a leaked key in force, and have the operator remove the wrong line. */
static bool is_unused(const struct rekey *rekey, const char *advice, const char *path,
                      struct error *error)
{
    char id[MASTER_ID_SIZE];
    master_id(rekey->next, id);
    return json_object_get(rekey->used, id) == NULL ||
           FAIL(error,
                "the vault has had the next key (key %s) before, so nothing was changed: %s %s", id,
                advice, path);
}

static bool take_listed_key(struct rekey *rekey, struct error *error)
{
    const char *path = rekey->paths->key_file;
    struct key_list *keys = key_file_read(path);
    const uint8_t *last = keys->keys[keys->count > 0 ? keys->count - 1 : 0];
    rekey->is_listed = is_list(keys);
    bool ok = !keys->has_failed || FAIL(error, "%s", keys->failure.text);
    if (ok && rekey->is_listed && sodium_memcmp(last, rekey->present->key, KEY_SIZE) == 0)
        ok = FAIL(error,
                  "the vault already has the last key that %s gives, so nothing was changed: add "
                  "a new key at its end, or give --new-key-file",
                  path);
    if (ok && rekey->is_listed) {
        rekey->next = key_memory(sizeof *rekey->next);
        rekey->next->recipe = rekey->present->recipe;
        memcpy(rekey->next->key, last, KEY_SIZE);
        ok = is_unused(rekey, "put the newest key last in", path, error) &&
             gives_same_again(path, keys, error);
    }
    sodium_free(keys);
    return ok;
}

/* A KEY.new that was left behind is used, never replaced: a commit to it may yet be under way. */
static bool obtain_next_key(struct rekey *rekey, const struct args *args, struct error *error)
{
    struct master_source source = {.key_file = args_value(args, "new-key-file"),
                                   .passphrase_file = args_value(args, "new-passphrase-file")};
    enum master_kind kind = source.key_file != NULL ? MASTER_KEY_FILE : rekey->present->recipe.kind;
    if (args_has(args, "passphrase") || source.passphrase_file != NULL)
        kind = MASTER_PASSPHRASE;
    bool in_place = kind == MASTER_KEY_FILE && source.key_file == NULL;
    if (in_place && !take_listed_key(rekey, error))
        return false;
    if (rekey->is_listed)
        return true;
    if (in_place)
        source.key_file = rekey->next_file;
    struct master_recipe recipe = master_recipe_new(kind);
    rekey->next = master_obtain(&recipe, &source, true, error);
    if (rekey->next == NULL && in_place)
        return FAIL(
            error,
            "%s; if the key file is read-only, add a new key at its end, or give --new-key-file",
            error->text);
    if (rekey->next == NULL)
        error_prefix(error, "the new key");
    return rekey->next != NULL &&
           (!in_place ||
            (is_unused(rekey, "move away", rekey->next_file, error) && keep_old_key(rekey, error)));
}

static void put_master(json_t *body, const char *member, const struct master *master)
{
    struct buf bytes = {.secret = true};
    master_write(master, &bytes);
    json_put(body, member, json_bytes(buf_slice(&bytes)));
    buf_free(&bytes);
}

static bool commit(const struct rekey *rekey, struct error *error)
{
    json_t *body = json_object();
    put_master(body, "present", rekey->present);
    put_master(body, "next", rekey->next);
    return post_with_key(rekey->paths, "/v1/rekey", body, rekey->present, error);
}

static void report(const struct rekey *rekey, const char *new_key_file)
{
    char id[MASTER_ID_SIZE];
    master_id(rekey->next, id);
    if (rekey->next->recipe.kind == MASTER_PASSPHRASE)
        (void)printf("the vault now opens with the new passphrase (key %s)\n", id);
    else if (new_key_file != NULL)
        (void)printf("the vault now opens with --key-file %s (key %s)\n", new_key_file, id);
    else
        (void)printf("the vault now opens with the new key in %s (key %s)\n",
                     rekey->paths->key_file, id);
    master_id(rekey->present, id);
    if (rekey->present->recipe.kind == MASTER_PASSPHRASE)
        (void)printf("earlier backups still need the old passphrase (key %s)\n", id);
    else if (rekey->is_listed)
        (void)printf(
            "remove the old key (key %s) from each key file, and keep it for earlier backups\n",
            id);
    else
        (void)printf("earlier backups, and other vaults that shared it, still need the old key, "
                     "which is kept in %s (key %s)\n",
                     rekey->old_file != NULL ? rekey->old_file : rekey->paths->key_file, id);
}

static int run(const struct args *args)
{
    if (args_has(args, "new-key-file") &&
        (args_has(args, "passphrase") || args_has(args, "new-passphrase-file")))
        return args_misuse(args, "choose a key file or a passphrase, not both");
    struct rekey rekey = {.paths = args_paths(args), .used = json_object()};
    struct error error;
    rekey.next_file = must_format("%s" MASTER_NEXT_SUFFIX, rekey.paths->key_file);
    lock_key_directory(&rekey);
    bool ok = learn_present_key(&rekey, &error) && finish_earlier_rekey(&rekey, &error) &&
              obtain_next_key(&rekey, args, &error) && commit(&rekey, &error) &&
              (rekey.old_file == NULL || install_next_file(&rekey, &error));
    if (ok)
        report(&rekey, args_value(args, "new-key-file"));
    if (rekey.directory >= 0)
        close(rekey.directory);
    master_free(rekey.present);
    master_free(rekey.next);
    json_decref(rekey.used);
    free(rekey.next_file);
    free(rekey.old_file);
    return ok ? EXIT_SUCCESS : command_fail(&error);
}

const struct command rekey_command = {
    .name = "rekey",
    .summary = "Seal the vault under a new master key, of the same kind unless told otherwise.",
    .options =
        (const struct command_option[]){
            {.name = "passphrase", .help = "derive it from a new passphrase"},
            {.name = "new-passphrase-file", .value = "FILE", .help = "the same, read from here"},
            {.name = "new-key-file", .value = "FILE", .help = "take it from here, or make it here"},
            {0},
        },
    .run = run,
};
