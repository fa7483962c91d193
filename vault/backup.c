#include "vault/backup.h"

#include "base/clock.h"
#include "base/file.h"
#include "vault/reseal.h"

#include <sodium.h>

#define MAGIC "vaultproxy-backup\n"
#define FORMAT_VERSION 1
#define LENGTH_WIDTH 4
#define TIME_WIDTH 8
#define CHECKSUM_SIZE 16
#define SEALED_KIND "backup"
#define NAME_SIZE 1024

static bool is_backed_up(enum record_kind kind, const char *name)
{
    return record_types[kind].in_backup &&
           (kind != RECORD_META || (!slice_starts(slice_of(name), META_CHECKPOINT) &&
                                    !slice_starts(slice_of(name), META_USED_KEY) &&
                                    !slice_starts(slice_of(name), META_DECLARED)));
}

/* The zero value is before the first of the records that belong in a backup. */
struct walk {
    enum record_kind kind;
    const char *name;
    struct table_cursor cursor;
};

static bool walk_next(struct walk *walk, const struct vault *vault)
{
    while (walk->kind < RECORD_KIND_COUNT) {
        walk->name = vault_next(vault, walk->kind, &walk->cursor);
        if (walk->name == NULL)
            *walk = (struct walk){.kind = walk->kind + 1};
        else if (is_backed_up(walk->kind, walk->name))
            return true;
    }
    return false;
}

bool backup_would_replace(const struct vault *vault)
{
    return walk_next(&(struct walk){0}, vault);
}

static struct slice checksum_of(struct slice bytes, uint8_t out[CHECKSUM_SIZE])
{
    crypto_generichash(out, CHECKSUM_SIZE, (const uint8_t *)bytes.ptr, bytes.len, NULL, 0);
    return slice_make(out, CHECKSUM_SIZE);
}

static void write_contents(const struct vault *vault, int64_t now, struct buf *out)
{
    buf_add_number(out, TIME_WIDTH, (uint64_t)now);
    for (struct walk walk = {0}; walk_next(&walk, vault);) {
        const char *kind = record_kind_name(walk.kind);
        json_t *record = NULL;
        if (vault_get(vault, walk.kind, slice_of(walk.name), &record) != RECORD_FOUND)
            diag_log("warning: the record %s %s is damaged, and cannot be restored", kind,
                     walk.name);
        json_decref(record);
        buf_add_sized(out, LENGTH_WIDTH, slice_of(kind));
        buf_add_sized(out, LENGTH_WIDTH, slice_of(walk.name));
        buf_add_sized(out, LENGTH_WIDTH, vault_sealed(vault, walk.kind, slice_of(walk.name)));
    }
}

static bool backup_write(const struct vault *vault, int64_t now, struct buf *out,
                         struct error *error)
{
    const char *id = keyset_master_id(vault_keyset(vault));
    struct buf contents = {.limit = BACKUP_LARGEST};
    struct buf sealed = {.limit = BACKUP_LARGEST};
    uint8_t checksum[CHECKSUM_SIZE];
    ENSURE(buf_len(out) == 0);
    write_contents(vault, now, &contents);
    keyset_seal(vault_keyset(vault), SEALED_KIND, id, buf_slice(&contents), &sealed);
    buf_add_text(out, MAGIC);
    buf_add_number(out, 1, FORMAT_VERSION);
    buf_add_sized(out, LENGTH_WIDTH, slice_of(id));
    buf_add_sized(out, LENGTH_WIDTH, vault_wrapped_keyset(vault));
    buf_add_sized(out, LENGTH_WIDTH, buf_slice(&sealed));
    buf_add(out, checksum_of(buf_slice(out), checksum));
    bool ok = !contents.failed && !sealed.failed && !out->failed;
    buf_free(&contents);
    buf_free(&sealed);
    return ok || FAIL(error, "the backup does not fit into memory, or is larger than 1 GiB");
}

bool backup_save(const struct vault *vault, const char *path, bool replaces, struct error *error)
{
    struct buf file = {.limit = BACKUP_LARGEST};
    bool ok = backup_write(vault, clock_wall(), &file, error) &&
              (replaces ? file_replace : file_create)(path, buf_slice(&file), 0600, error);
    buf_free(&file);
    return ok;
}

/* The id becomes part of a path. */
static bool read_id(struct slice id, char out[MASTER_ID_SIZE])
{
    return slice_to_text(id, out, MASTER_ID_SIZE) &&
           strspn(out, "0123456789abcdef") == MASTER_ID_SIZE - 1;
}

bool backup_parse(struct backup *backup, struct slice file, struct error *error)
{
    struct slice rest = file;
    struct slice id;
    uint64_t version = 0;
    uint8_t checksum[CHECKSUM_SIZE];
    if (!slice_take_prefix(&rest, MAGIC) || !slice_take_number(&rest, 1, &version))
        return FAIL(error, "this is not a file that `vaultctl backup` made");
    if (version != FORMAT_VERSION)
        return FAIL(error,
                    "the backup has format %d, and this version reads format %d: upgrade "
                    "vaultproxy",
                    (int)version, FORMAT_VERSION);
    bool ok = slice_take_sized(&rest, LENGTH_WIDTH, &id) && read_id(id, backup->master_id) &&
              slice_take_sized(&rest, LENGTH_WIDTH, &backup->wrapped) &&
              slice_take_sized(&rest, LENGTH_WIDTH, &backup->sealed) &&
              slice_equal(rest, checksum_of(slice_head(file, file.len - rest.len), checksum));
    return ok || FAIL(error, "the backup is damaged or cut short: use another copy");
}

static bool read_record(struct backup *backup, struct slice *contents)
{
    struct slice kind_name;
    struct slice stored_name;
    struct slice sealed;
    char name[NAME_SIZE];
    if (!slice_take_sized(contents, LENGTH_WIDTH, &kind_name) ||
        !slice_take_sized(contents, LENGTH_WIDTH, &stored_name) ||
        !slice_take_sized(contents, LENGTH_WIDTH, &sealed))
        return false;
    enum record_kind kind = 0;
    while (kind < RECORD_KIND_COUNT && !slice_is(kind_name, record_kind_name(kind)))
        kind++;
    if (kind == RECORD_KIND_COUNT)
        return false;
    struct buf plain = {.secret = true};
    struct error ignored;
    if (!slice_to_text(stored_name, name, sizeof name) || !is_backed_up(kind, name) ||
        !keyset_unseal(backup->keyset, record_kind_name(kind), name, sealed, &plain) ||
        json_object_set_new(backup->records[kind], name, json_read(buf_slice(&plain), &ignored)) !=
            0)
        diag_log("warning: the record %.*s %.*s was damaged before the backup, and is left out",
                 SLICE_ARG(kind_name), SLICE_ARG(stored_name));
    buf_free(&plain);
    return true;
}

static bool read_contents(struct backup *backup, struct slice contents)
{
    uint64_t made_at = 0;
    bool ok = slice_take_number(&contents, TIME_WIDTH, &made_at);
    backup->made_at = (int64_t)made_at;
    for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++)
        backup->records[kind] = json_object();
    while (ok && contents.len > 0)
        ok = read_record(backup, &contents);
    return ok;
}

bool backup_unseal(struct backup *backup, const struct master_source *source, struct error *error)
{
    backup->keyset = keyset_unwrap(backup->wrapped, source, &backup->master, error);
    if (backup->keyset == NULL)
        return FAIL(error,
                    "it opens only with the key or passphrase that the vault had when it was made "
                    "(key %s), which --backup-key-file or --backup-passphrase-file can name (%s)",
                    backup->master_id, error->text);
    struct buf contents = {.limit = BACKUP_LARGEST};
    bool ok =
        (keyset_unseal(backup->keyset, SEALED_KIND, backup->master_id, backup->sealed, &contents) ||
         FAIL(error, "the backup was altered: use another copy")) &&
        (read_contents(backup, buf_slice(&contents)) ||
         FAIL(error, "the backup has records of an unknown kind: upgrade vaultproxy"));
    buf_free(&contents);
    return ok;
}

bool backup_apply(const struct backup *backup, struct vault *vault, struct error *error)
{
    struct write_batch batch = {0};
    for (struct walk walk = {0}; walk_next(&walk, vault);) {
        if (walk.kind != RECORD_HALT &&
            json_object_get(backup->records[walk.kind], walk.name) == NULL)
            write_batch_add(&batch, walk.kind, walk.name, NULL);
    }
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        json_t *records = backup->records[kind];
        for (void *at = json_object_iter(records); at != NULL;
             at = json_object_iter_next(records, at)) {
            const char *name = json_object_iter_key(at);
            if (kind != RECORD_HALT || !vault_has(vault, kind, slice_of(name)))
                write_batch_add(&batch, kind, name, json_object_iter_value(at));
        }
    }
    bool ok = vault_commit_now(vault, batch.changes, batch.count, error);
    write_batch_free(&batch);
    return ok;
}

void backup_free(struct backup *backup)
{
    master_free(backup->master);
    keyset_free(backup->keyset);
    for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++)
        json_decref(backup->records[kind]);
    *backup = (struct backup){0};
}
