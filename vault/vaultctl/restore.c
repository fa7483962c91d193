#include "base/file.h"
#include "keeper/ca/authority.h"
#include "keeper/core/keeper.h"
#include "keeper/halts/halts.h"
#include "keeper/open.h"
#include "state/state_lock.h"
#include "vault/backup.h"
#include "vault/vaultctl/vaultctl.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

#define RESTORE_TAG 0x72737472

struct restore {
    uint32_t tag;
    const struct args *args;
    const struct paths *paths;
    struct buf file;
    struct backup backup;
    char made_at[CLOCK_TEXT_SIZE];
    int lock;
    struct keeper *keeper;
    char *kept;        /* where what was replaced is, or NULL */
    size_t kept_halts; /* those of the replaced vault that the backup lacks */
    bool knows_halts;  /* there was a vault, and all its halts were read */
    bool is_loading;
};

static bool open_backup(struct restore *restore, struct error *error)
{
    const char *path = args_operand(restore->args, 0);
    struct master_source source = {.key_file = args_value(restore->args, "backup-key-file"),
                                   .passphrase_file =
                                       args_value(restore->args, "backup-passphrase-file")};
    if (!file_read(path, &restore->file, error))
        return false;
    bool ok = backup_parse(&restore->backup, buf_slice(&restore->file), error);
    char *old_key = must_format("%s" MASTER_OLD_SUFFIX "%s", restore->paths->key_file,
                                restore->backup.master_id);
    if (source.key_file == NULL)
        source.key_file = access(old_key, F_OK) == 0 ? old_key : restore->paths->key_file;
    if (source.passphrase_file == NULL)
        source.passphrase_file = restore->paths->passphrase_file;
    ok = ok && backup_unseal(&restore->backup, &source, error);
    if (!ok)
        error_prefix(error, "%s", path);
    free(old_key);
    clock_format(restore->backup.made_at, restore->made_at);
    return ok;
}

static bool enter_home(struct restore *restore, struct error *error)
{
    if (file_make_directory(restore->paths->home, 0700, error))
        restore->lock = state_enter_alone(restore->paths, error);
    return restore->lock >= 0;
}

static void name_what_is_kept(struct restore *restore, const char *suffix)
{
    restore->kept =
        must_format("%s/replaced-%lld%s", restore->paths->home, (long long)clock_wall(), suffix);
}

/* Calls ACT on the store, and then on its journal's files. */
static bool for_store_files(const struct restore *restore, int (*act)(const char *, const char *),
                            struct error *error)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(suffixes); i++) {
        char *from = must_format("%s/" HOME_STORE "%s", restore->paths->home, suffixes[i]);
        char *to = must_format("%s%s", restore->kept, suffixes[i]);
        ok = act(from, to) == 0 || errno == ENOENT ||
             FAIL(error, "cannot move %s to %s: %s", from, to, strerror(errno));
        free(from);
        free(to);
    }
    return ok;
}

static int unlink_first(const char *from, const char *to)
{
    (void)to;
    return unlink(from);
}

/* A halt's name says what is halted, and is not sealed, so this needs no key. */
static void on_row(void *context, const struct store_row *row)
{
    struct restore *restore = tag_check(context, RESTORE_TAG);
    json_t *halts = restore->backup.records[RECORD_HALT];
    /* A restore that was killed leaves a vault with no CA, which says nothing of the one before. */
    restore->knows_halts |= strcmp(row->kind, record_kind_name(RECORD_META)) == 0 &&
                            strcmp(row->name, AUTHORITY_RECORD) == 0;
    if (strcmp(row->kind, record_kind_name(RECORD_HALT)) != 0 ||
        json_object_get(halts, row->name) != NULL)
        return;
    ENSURE(json_object_set_new_nocheck(halts, row->name, halt_record(row->name)) == 0);
    restore->kept_halts++;
}

static void on_loaded(void *context, const struct error *error)
{
    struct restore *restore = tag_check(context, RESTORE_TAG);
    restore->knows_halts &= error == NULL;
    restore->is_loading = false;
}

/* Adds to the backup's halts those that can still be read in the vault's file. */
static void salvage_halts(struct restore *restore)
{
    struct error ignored;
    struct event_base *base = event_base_new();
    ENSURE(base != NULL);
    char *path = paths_in_home(restore->paths, HOME_STORE);
    struct store *store = store_open_sqlite(base, path, STORE_READ, &ignored);
    if (store != NULL) {
        restore->is_loading = true;
        store->backend->load(store, on_row, on_loaded, restore);
        while (restore->is_loading)
            ENSURE(event_base_loop(base, EVLOOP_ONCE) == 0);
        store->backend->close(store);
    }
    free(path);
    event_base_free(base);
}

/* All are linked before any is unlinked, so that a store is never parted from its journal. */
static bool set_aside(struct restore *restore, struct error *error)
{
    struct vault_location place;
    bool is_shared =
        vault_location_read(&place, restore->paths, error) && place.database.url != NULL;
    vault_location_free(&place);
    if (is_shared)
        return FAIL(error, "--set-aside moves a file, and the policy names a store: to replace a "
                           "vault there that cannot be opened, name an empty database");
    name_what_is_kept(restore, ".db");
    bool ok = for_store_files(restore, link, error);
    if (ok)
        salvage_halts(restore);
    ok = ok && for_store_files(restore, unlink_first, error);
    if (access(restore->kept, F_OK) != 0) {
        free(restore->kept);
        restore->kept = NULL;
    }
    return ok;
}

/* A new vault takes the backup's audit key, so that a log which outlived the old one verifies. */
static bool open_vault(struct restore *restore, struct error *error)
{
    const struct master *master = restore->backup.master;
    struct vault_options options = {
        .mode = STORE_CREATE,
        .new_master = master->recipe.kind,
        .ancestor = restore->backup.keyset,
        .source.known = master->recipe.kind == MASTER_PASSPHRASE ? master : NULL,
    };
    restore->keeper = keeper_open(restore->paths, restore->lock, options, error);
    restore->lock = -1;
    return restore->keeper != NULL ||
           FAIL(
               error,
               "the present vault cannot be opened (%s); if that can't be mended, give --set-aside",
               error->text);
}

static void count_present_halts(struct restore *restore)
{
    struct table_cursor cursor = {0};
    for (const char *name;
         (name = vault_next(restore->keeper->vault, RECORD_HALT, &cursor)) != NULL;)
        restore->kept_halts += json_object_get(restore->backup.records[RECORD_HALT], name) == NULL;
    restore->knows_halts = true;
}

static bool keep_present(struct restore *restore, struct error *error)
{
    if (!backup_would_replace(restore->keeper->vault))
        return true;
    if (!args_has(restore->args, "force"))
        return FAIL(error,
                    "%s holds a vault already: to replace its credentials and CA with those of %s, "
                    "give --force, which keeps a backup of them",
                    restore->paths->home, restore->made_at);
    count_present_halts(restore);
    name_what_is_kept(restore, ".backup");
    return backup_save(restore->keeper->vault, restore->kept, false, error);
}

static bool apply(const struct restore *restore, struct error *error)
{
    struct keeper *keeper = restore->keeper;
    const struct audit_field fields[] = {
        AUDIT_TEXT("file", args_operand(restore->args, 0)),
        AUDIT_TEXT("made_at", restore->made_at),
        AUDIT_TEXT("kept", restore->kept),
    };
    if (!keeper_start_recording(keeper, false, error))
        return false;
    recorder_event(keeper->recorder, "restore", fields, COUNT_OF(fields));
    bool ok = recorder_is_healthy(keeper->recorder)
                  ? backup_apply(&restore->backup, keeper->vault, error)
                  : FAIL(error, "the audit log cannot be written, so nothing was restored");
    if (!ok)
        recorder_event(keeper->recorder, "change_failed", &AUDIT_TEXT("detail", error->text), 1);
    return ok;
}

static void report(const struct restore *restore)
{
    const struct keyset *keyset = vault_keyset(restore->keeper->vault);
    size_t count = json_object_size(restore->backup.records[RECORD_CREDENTIAL]);
    (void)printf("restored the CA and %zu %s as of %s\n", count,
                 count == 1 ? "credential" : "credentials", restore->made_at);
    (void)printf("the vault opens with %s (key %s)\n",
                 keyset_master_kind(keyset) == MASTER_KEY_FILE ? restore->paths->key_file
                                                               : "its passphrase",
                 keyset_master_id(keyset));
    if (restore->kept != NULL)
        (void)printf("what was replaced is in %s\n", restore->kept);
    if (restore->kept_halts > 0)
        (void)printf("kept %zu %s that the backup lacks: see `vaultctl halts`\n",
                     restore->kept_halts, restore->kept_halts == 1 ? "halt" : "halts");
    if (!restore->knows_halts)
        (void)puts("no earlier vault could be read in full, so a halt made after the backup may "
                   "be lifted: see `vaultctl halts`, and repeat it before you start the proxy");
}

static int run_restore(const struct args *args)
{
    struct restore restore = {.tag = RESTORE_TAG,
                              .args = args,
                              .paths = args_paths(args),
                              .file.limit = BACKUP_LARGEST,
                              .lock = -1};
    struct error error;
    bool ok = open_backup(&restore, &error);
    if (ok && args_has(args, "check")) {
        (void)printf("ok: made at %s, and opened with key %s\n", restore.made_at,
                     restore.backup.master_id);
    } else if (ok) {
        ok = enter_home(&restore, &error) &&
             (!args_has(args, "set-aside") || set_aside(&restore, &error)) &&
             open_vault(&restore, &error) && keep_present(&restore, &error) &&
             apply(&restore, &error);
        if (ok)
            report(&restore);
        ok = ok && authority_publish(restore.keeper->vault, restore.paths, &error);
    }
    keeper_close(restore.keeper);
    if (restore.lock >= 0)
        close(restore.lock);
    backup_free(&restore.backup);
    buf_free(&restore.file);
    free(restore.kept);
    return ok ? EXIT_SUCCESS : command_fail(&error);
}

const struct command restore_command = {
    .name = "restore",
    .operands = "FILE",
    .summary = "Put a backup's credentials and CA into the vault, or into a new one.",
    .options =
        (const struct command_option[]){
            {.name = "check", .help = "only check that the backup opens"},
            {.name = "force", .help = "replace what the vault holds, keeping a backup of that"},
            {.name = "set-aside", .help = "move a vault that cannot be opened out of the way"},
            {.name = "backup-key-file", .value = "FILE", .help = "the backup's master key"},
            {.name = "backup-passphrase-file", .value = "FILE", .help = "the backup's passphrase"},
            {0},
        },
    .run = run_restore,
};
