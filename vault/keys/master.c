#include "vault/keys/master.h"

#include "base/encode.h"
#include "base/file.h"
#include "src/base/secret_text.h"
#include "vault/keys/key_file.h"
#include "vault/keys/prompt.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#define LARGEST_INPUT 4096
#define MOST_PASSES 16
#define MOST_MEMORY ((uint64_t)1 << 30)

_Static_assert(MASTER_SALT_SIZE == crypto_pwhash_argon2id_SALTBYTES, "salt size");

void *key_memory(size_t size)
{
    ENSURE(sodium_init() >= 0);
    void *memory = sodium_malloc(size);
    ENSURE(memory != NULL);
    sodium_memzero(memory, size);
    return memory;
}

struct master_recipe master_recipe_new(enum master_kind kind)
{
    struct master_recipe recipe = {.kind = kind};
    if (kind == MASTER_PASSPHRASE) {
        recipe.passes = crypto_pwhash_argon2id_OPSLIMIT_MODERATE;
        recipe.memory = crypto_pwhash_argon2id_MEMLIMIT_MODERATE;
        ENSURE(sodium_init() >= 0);
        randombytes_buf(recipe.salt, sizeof recipe.salt);
    }
    return recipe;
}

void master_recipe_write(const struct master_recipe *recipe, struct buf *out)
{
    buf_add_number(out, 1, recipe->kind);
    buf_add_number(out, sizeof recipe->passes, recipe->passes);
    buf_add_number(out, sizeof recipe->memory, recipe->memory);
    buf_add(out, slice_make(recipe->salt, sizeof recipe->salt));
}

bool master_recipe_read(struct slice *bytes, struct master_recipe *recipe)
{
    uint64_t kind = 0;
    struct slice salt;
    if (!slice_take_number(bytes, 1, &kind) ||
        !slice_take_number(bytes, sizeof recipe->passes, &recipe->passes) ||
        !slice_take_number(bytes, sizeof recipe->memory, &recipe->memory) ||
        !slice_take(bytes, sizeof recipe->salt, &salt))
        return false;
    memcpy(recipe->salt, salt.ptr, salt.len);
    recipe->kind = kind == MASTER_PASSPHRASE ? MASTER_PASSPHRASE : MASTER_KEY_FILE;
    return kind == recipe->kind && recipe->passes <= MOST_PASSES && recipe->memory <= MOST_MEMORY;
}

static bool key_file_create(const char *path, const uint8_t *key, struct error *error)
{
    struct buf text = {.secret = true};
    buf_add_text(&text, KEY_FILE_PREFIX);
    hex_encode(&text, slice_make(key, KEY_SIZE));
    buf_add_byte(&text, '\n');
    ENSURE(!text.failed);
    char *directory = file_parent(path);
    bool ok = file_make_directory(directory, 0700, error) &&
              file_create(path, buf_slice(&text), 0600, error);
    free(directory);
    buf_free(&text);
    return ok;
}

/* Takes the key that fits TEST, or else the newest. */
static bool key_choose(const char *path, bool is_new, const struct master_test *test,
                       struct master *master, struct error *error)
{
    if (is_new && access(path, F_OK) != 0 && errno == ENOENT) {
        randombytes_buf(master->key, KEY_SIZE);
        return key_file_create(path, master->key, error) ||
               FAIL(error, "%s; give --key-file a key, or a writable place for one", error->text);
    }
    struct key_list *keys = key_file_read(path);
    bool fits = false;
    for (size_t i = 0; i < keys->count && !fits; i++) {
        memcpy(master->key, keys->keys[i], KEY_SIZE);
        fits = test != NULL && test->fits(master, test->context);
    }
    bool ok = fits || !keys->has_failed || FAIL(error, "%s", keys->failure.text);
    sodium_free(keys);
    return ok;
}

static bool passphrase_confirm(struct slice first, struct error *error)
{
    struct buf second = {.secret = true, .limit = LARGEST_INPUT};
    bool ok = prompt_terminal("The same again: ", &second, error) &&
              (slice_equal(first, buf_slice(&second)) ||
               FAIL(error, "the two passphrases differ: try again"));
    buf_free(&second);
    return ok;
}

static bool passphrase_read(const struct master_source *source, bool is_new, struct buf *out,
                            struct error *error)
{
    if (source->passphrase_file != NULL)
        return file_read(source->passphrase_file, out, error);
    if (source->never_prompts)
        return FAIL(error, "the vault needs its passphrase: give --passphrase-file");
    if (!source->stdin_is_taken && !isatty(STDIN_FILENO))
        return read_line(STDIN_FILENO, out, error);
    if (!prompt_terminal(is_new ? "New passphrase: " : "Passphrase: ", out, error))
        return FAIL(error, "the vault needs its passphrase, but %s: give --passphrase-file",
                    error->text);
    return !is_new || passphrase_confirm(buf_slice(out), error);
}

static bool key_derive(const struct master_recipe *recipe, struct slice passphrase, uint8_t *key,
                       struct error *error)
{
    if (passphrase.len == 0)
        return FAIL(error, "the passphrase is empty: type it at a terminal, put it on standard "
                           "input, or give --passphrase-file");
    if (crypto_pwhash(key, KEY_SIZE, passphrase.ptr, passphrase.len, recipe->salt, recipe->passes,
                      recipe->memory, crypto_pwhash_ALG_ARGON2ID13) != 0)
        return FAIL(error, "cannot derive the master key, which takes %llu MiB of free memory",
                    (unsigned long long)(recipe->memory >> 20));
    return true;
}

static bool is_known(const struct master_source *source, const struct master_recipe *recipe)
{
    return source->known != NULL && source->known->recipe.kind == recipe->kind &&
           memcmp(source->known->recipe.salt, recipe->salt, sizeof recipe->salt) == 0;
}

/* The key comes from the passphrase as it was meant, without what an editor or a paste adds. */
static bool derive_from_input(struct master *master, struct buf *input, bool is_file,
                              const struct master_test *test, struct error *error)
{
    struct buf text = {.secret = true};
    buf_add(&text, buf_slice(input));
    secret_text_decode(&text);
    if (is_file)
        strip_newline(input);
    struct slice exact = buf_slice(input);
    struct slice meant = secret_text_trim(buf_slice(&text));
    meant = meant.len > 0 ? meant : exact;
    bool ok = key_derive(&master->recipe, meant, master->key, error);
    /* An earlier version made the key from the exact bytes. */
    if (ok && test != NULL && !slice_equal(meant, exact) && !test->fits(master, test->context))
        ok = key_derive(&master->recipe, exact, master->key, error);
    buf_free(&text);
    return ok;
}

static struct master *obtain(const struct master_recipe *recipe, const struct master_source *source,
                             bool is_new, const struct master_test *test, struct error *error)
{
    struct master *master = key_memory(sizeof *master);
    struct buf passphrase = {.secret = true, .limit = LARGEST_INPUT};
    bool ok = true;
    master->recipe = *recipe;
    if (is_known(source, recipe))
        *master = *source->known;
    else if (recipe->kind == MASTER_KEY_FILE)
        ok = key_choose(source->key_file, is_new, test, master, error);
    else
        ok = passphrase_read(source, is_new, &passphrase, error) &&
             derive_from_input(master, &passphrase, source->passphrase_file != NULL, test, error);
    buf_free(&passphrase);
    if (ok)
        return master;
    master_free(master);
    return NULL;
}

struct master *master_obtain(const struct master_recipe *recipe, const struct master_source *source,
                             bool is_new, struct error *error)
{
    return obtain(recipe, source, is_new, NULL, error);
}

struct master *master_find(const struct master_recipe *recipe, const struct master_source *source,
                           struct master_test test, struct error *error)
{
    return obtain(recipe, source, false, &test, error);
}

void master_free(struct master *master)
{
    sodium_free(master);
}

void master_id(const struct master *master, char out[MASTER_ID_SIZE])
{
    static const uint8_t purpose[] = "vaultproxy master key id";
    uint8_t digest[crypto_generichash_BYTES];
    crypto_generichash(digest, sizeof digest, purpose, sizeof purpose - 1, master->key, KEY_SIZE);
    sodium_bin2hex(out, MASTER_ID_SIZE, digest, MASTER_ID_SIZE / 2);
}

void master_write(const struct master *master, struct buf *out)
{
    ENSURE(out->secret);
    master_recipe_write(&master->recipe, out);
    buf_add(out, slice_make(master->key, KEY_SIZE));
}

struct master *master_read(struct slice bytes)
{
    struct master_recipe recipe;
    if (!master_recipe_read(&bytes, &recipe) || bytes.len != KEY_SIZE)
        return NULL;
    struct master *master = key_memory(sizeof *master);
    master->recipe = recipe;
    memcpy(master->key, bytes.ptr, KEY_SIZE);
    return master;
}

bool master_save(const struct master *master, const char *path, struct error *error)
{
    if (access(path, F_OK) != 0)
        return key_file_create(path, master->key, error);
    struct master *there = key_memory(sizeof *there);
    bool ok = key_choose(path, false, NULL, there, error) &&
              (sodium_memcmp(there->key, master->key, KEY_SIZE) == 0 ||
               FAIL(error, "%s holds another key: move it away", path));
    sodium_free(there);
    return ok;
}
