#include "vault/vault.h"

#include "vault/reseal.h"
#include "vault/vault_parts.h"

#include <event2/event.h>
#include <stdlib.h>

const struct record_type record_types[RECORD_KIND_COUNT] = {
    [RECORD_META] = {"meta", .in_backup = true},
    [RECORD_CREDENTIAL] = {"credential", .in_backup = true},
    [RECORD_SHARED] = {"shared", .in_backup = true},
    [RECORD_SESSION] = {"session", .in_backup = false},
    [RECORD_PROFILE] = {"profile", .in_backup = false},
    [RECORD_CLIENT] = {"client", .in_backup = true},
    [RECORD_USAGE] = {"usage", .in_backup = true},
    [RECORD_PIN] = {"pin", .in_backup = true},
    [RECORD_APPROVAL] = {"approval", .in_backup = false},
    [RECORD_FAMILY] = {"family", .in_backup = false},
    [RECORD_ACCOUNT] = {"account", .in_backup = false},
    [RECORD_GUARD] = {"guard", .in_backup = true},
    [RECORD_HALT] = {"halt", .in_backup = true},
    [RECORD_RENEWAL_LOCK] = {"claim", .in_backup = false},
    [RECORD_TOKEN] = {"token", .in_backup = false},
    [RECORD_IDEMPOTENCY] = {"receipt", .in_backup = false},
    [RECORD_RETIRED_SECRETS] = {"former", .in_backup = false},
    [RECORD_WATCHER] = {"watcher", .in_backup = false},
    [RECORD_STORED_PROFILE] = {"stored_profile", .in_backup = true},
};

void row_free(void *pointer)
{
    struct row *row = pointer;
    if (row == NULL)
        return;
    index_entries_free(row);
    free(row->name);
    free(row->sealed);
    free(row->resealed);
    free(row);
}

enum record_kind record_kind_find(const char *name)
{
    enum record_kind kind = 0;
    while (kind < RECORD_KIND_COUNT && strcmp(name, record_types[kind].name) != 0)
        kind++;
    return kind;
}

static void row_keep(struct vault *vault, enum record_kind kind, const struct store_row *stored)
{
    struct row *row = must_alloc(sizeof *row);
    *row = (struct row){must_strdup(stored->name), kind, must_alloc(stored->value.len),
                        .size = stored->value.len};
    if (row->size > 0)
        memcpy(row->sealed, stored->value.ptr, row->size);
    table_put(&vault->rows[kind], slice_of(row->name), row);
    TAILQ_INSERT_TAIL(&vault->all_rows, row, link);
    if (vault->next_keyset != NULL && vault->next_to_reseal == NULL)
        vault->next_to_reseal = row;
    vault->bytes[kind] += row->size;
    index_add_row(vault, kind, row);
}

static struct row *row_take(struct vault *vault, enum record_kind kind, const char *name)
{
    struct row *row = table_remove(&vault->rows[kind], slice_of(name));
    if (row != NULL) {
        if (vault->next_to_reseal == row)
            vault->next_to_reseal = TAILQ_NEXT(row, link);
        TAILQ_REMOVE(&vault->all_rows, row, link);
        vault->bytes[kind] -= row->size;
        index_remove_row(vault, kind, row);
    }
    return row;
}

struct row *vault_swap_row(struct vault *vault, const struct store_row *row)
{
    enum record_kind kind = record_kind_find(row->kind);
    struct row *old = row_take(vault, kind, row->name);
    if (row->value.len > 0)
        row_keep(vault, kind, row);
    return old;
}

static void on_row(void *context, const struct store_row *row)
{
    struct vault *vault = tag_check(context, VAULT_TAG);
    enum record_kind kind = record_kind_find(row->kind);
    vault->rows_loaded++;
    vault->has_unknown_rows |= kind == RECORD_KIND_COUNT && strcmp(row->kind, KEYSET_KIND) != 0;
    if (kind != RECORD_KIND_COUNT) {
        row_free(row_take(vault, kind, row->name));
        row_keep(vault, kind, row);
    } else if (strcmp(row->kind, KEYSET_KIND) == 0) {
        buf_add(&vault->wrapped_keyset, row->value);
    } else {
        diag_log("warning: the vault has a record of an unknown kind, which is damaged or was "
                 "written by a newer version");
    }
}

static void on_awaited(void *context, const struct error *error)
{
    struct vault *vault = tag_check(context, VAULT_TAG);
    vault->under_way--;
    vault->failed = error != NULL;
    if (error != NULL)
        vault->failure = *error;
}

static void settle(struct vault *vault)
{
    while (vault->under_way > 0 || vault->wants_write_lock)
        ENSURE(event_base_loop(vault->base, EVLOOP_ONCE) == 0);
}

/* Waits for an operation that was just started with on_awaited. */
static bool await(struct vault *vault, struct error *error)
{
    vault->under_way++;
    settle(vault);
    if (vault->failed)
        *error = vault->failure;
    return !vault->failed;
}

static bool unwrap_keyset(struct vault *vault, const struct vault_options *options,
                          struct error *error)
{
    keyset_free(vault->keyset);
    vault->keyset =
        keyset_unwrap(buf_slice(&vault->wrapped_keyset), &options->source, options->master, error);
    return vault->keyset != NULL;
}

static bool create_keyset(struct vault *vault, const struct vault_options *options,
                          struct error *error)
{
    const char *place = options->database != NULL ? "in the database" : options->path;
    if (vault->rows_loaded > 0)
        return FAIL(error, "the vault %s is damaged (it has no keys): restore it from a backup",
                    place);
    if (options->mode != STORE_CREATE)
        return FAIL(error, "the vault %s is empty: run `vaultctl init`", place);
    const struct master *known = options->source.known;
    struct master_recipe recipe =
        known != NULL ? known->recipe : master_recipe_new(options->new_master);
    struct master *master = master_obtain(&recipe, &options->source, true, error);
    if (master == NULL)
        return false;
    struct buf wrapped = {0};
    vault->keyset = keyset_create(master, options->ancestor, &wrapped);
    master_free(master);
    struct store_row row = {KEYSET_KIND, "", buf_slice(&wrapped)};
    vault->store->backend->commit(vault->store, &row, 1, on_awaited, vault);
    bool ok = await(vault, error);
    if (ok)
        buf_move(&vault->wrapped_keyset, &wrapped);
    buf_free(&wrapped);
    /* Another replica may have been quicker. */
    return ok || (buf_len(&vault->wrapped_keyset) > 0 && unwrap_keyset(vault, options, error));
}

static bool load(struct vault *vault, const struct vault_options *options, struct error *error)
{
    vault->store = options->database != NULL
                       ? store_open_postgres(vault->base, options->database, options->mode, error)
                       : store_open_sqlite(vault->base, options->path, options->mode, error);
    if (vault->store == NULL)
        return false;
    vault->store->backend->load(vault->store, on_row, on_awaited, vault);
    if (!await(vault, error))
        return false;
    vault_follow(vault);
    return buf_len(&vault->wrapped_keyset) == 0 ? create_keyset(vault, options, error)
                                                : unwrap_keyset(vault, options, error);
}

struct vault *vault_open(struct event_base *base, const struct vault_options *options,
                         struct error *error)
{
    struct vault *vault = must_alloc(sizeof *vault);
    vault->tag = VAULT_TAG;
    vault->base = base;
    TAILQ_INIT(&vault->all_rows);
    STAILQ_INIT(&vault->held);
    TAILQ_INIT(&vault->waiters);
    if (options->replica != NULL)
        vault->replica = must_strdup(options->replica);
    vault->key_file = must_strdup(options->source.key_file != NULL ? options->source.key_file : "");
    if (load(vault, options, error))
        return vault;
    vault_close(vault);
    return NULL;
}

void vault_close(struct vault *vault)
{
    if (vault == NULL)
        return;
    settle(vault);
    vault_cancel_reseal(vault, vault->rekeyer);
    commits_free(vault->overdue);
    if (vault->store != NULL)
        vault->store->backend->close(vault->store);
    for (size_t i = 0; i < RECORD_KIND_COUNT; i++)
        table_free(&vault->rows[i], row_free);
    free(vault->indexes);
    keyset_free(vault->keyset);
    buf_free(&vault->wrapped_keyset);
    free(vault->replica);
    free(vault->key_file);
    master_free(vault->expected);
    vault->tag = 0;
    free(vault);
}

const struct keyset *vault_keyset(const struct vault *vault)
{
    return vault->keyset;
}

bool vault_has(const struct vault *vault, enum record_kind kind, struct slice name)
{
    return table_get(&vault->rows[kind], name) != NULL;
}

size_t vault_bytes(const struct vault *vault, enum record_kind kind)
{
    return vault->bytes[kind];
}

json_t *vault_open_row(const struct vault *vault, enum record_kind kind, const struct row *row)
{
    struct buf plain = {.secret = true};
    struct error ignored;
    json_t *record = NULL;
    if (row != NULL && keyset_unseal(vault->keyset, record_types[kind].name, row->name,
                                     slice_make(row->sealed, row->size), &plain))
        record = json_read(buf_slice(&plain), &ignored);
    buf_free(&plain);
    return record;
}

enum record_state vault_get(const struct vault *vault, enum record_kind kind, struct slice name,
                            json_t **record)
{
    const struct row *row = table_get(&vault->rows[kind], name);
    *record = vault_open_row(vault, kind, row);
    if (row == NULL)
        return RECORD_MISSING;
    return *record != NULL ? RECORD_FOUND : RECORD_DAMAGED;
}

const char *vault_next(const struct vault *vault, enum record_kind kind,
                       struct table_cursor *cursor)
{
    const struct row *row = table_next(&vault->rows[kind], cursor);
    return row != NULL ? row->name : NULL;
}

bool vault_walk_next(const struct vault *vault, enum record_kind kind, struct vault_walk *walk)
{
    json_decref(walk->record);
    walk->record = NULL;
    walk->name = vault_next(vault, kind, &walk->cursor);
    if (walk->name != NULL)
        (void)vault_get(vault, kind, slice_of(walk->name), &walk->record);
    return walk->name != NULL;
}

bool vault_commit_now(struct vault *vault, const struct vault_change *changes, size_t count,
                      struct error *error)
{
    vault_commit(vault, changes, count, on_awaited, vault);
    return await(vault, error);
}

void vault_start_serving(struct vault *vault)
{
    vault->store->is_serving = true;
}

bool vault_is_idle(const struct vault *vault)
{
    return vault->under_way == 0;
}

bool vault_is_opened_by(const struct vault *vault, const struct master *master)
{
    char id[MASTER_ID_SIZE];
    master_id(master, id);
    if (strcmp(id, keyset_master_id(vault->keyset)) != 0)
        return false;
    struct error ignored;
    struct master_source source = {.known = master, .key_file = "", .never_prompts = true};
    struct keyset *keyset = keyset_unwrap(vault_wrapped_keyset(vault), &source, NULL, &ignored);
    bool opens = keyset != NULL;
    keyset_free(keyset);
    return opens;
}

struct slice vault_wrapped_keyset(const struct vault *vault)
{
    return buf_slice(&vault->wrapped_keyset);
}

struct slice vault_sealed(const struct vault *vault, enum record_kind kind, struct slice name)
{
    const struct row *row = table_get(&vault->rows[kind], name);
    return row != NULL ? slice_make(row->sealed, row->size) : SLICE("");
}
