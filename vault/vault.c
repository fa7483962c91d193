#include "vault/vault.h"

#include "base/arena.h"
#include "vault/reseal.h"
#include "vault/vault_parts.h"

#include <event2/event.h>
#include <stdlib.h>

#define COMMIT_TAG 0x636f6d6d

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

struct commit {
    uint32_t tag;
    STAILQ_ENTRY(commit) link;
    LIST_ENTRY(commit) in_sent;
    struct vault *vault;
    struct arena arena;
    struct store_row *rows;
    size_t count;
    size_t withdrawals; /* the first rows, which hold even if the commit fails */
    struct commit *next;
    store_done *done;
    void *context;
};

static void commits_free(struct commit *commit)
{
    for (struct commit *next; commit != NULL; commit = next) {
        next = commit->next;
        arena_free(&commit->arena);
        commit->tag = 0;
        free(commit);
    }
}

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

static struct store_row seal(const struct vault *vault, const struct vault_change *change,
                             struct arena *arena)
{
    struct store_row row = {.kind = record_types[change->kind].name,
                            .name = arena_must_text(arena, slice_of(change->name))};
    if (change->record == NULL)
        return row;
    struct buf plain = {.secret = true};
    struct buf sealed = {0};
    json_write(&plain, change->record, JSON_COMPACT);
    keyset_seal(vault->keyset, row.kind, row.name, buf_slice(&plain), &sealed);
    ENSURE(!plain.failed && !sealed.failed);
    row.value = slice_make(arena_must_text(arena, buf_slice(&sealed)), buf_len(&sealed));
    buf_free(&plain);
    buf_free(&sealed);
    return row;
}

static void on_committed(void *context, const struct error *error)
{
    struct commit *commit = tag_check(context, COMMIT_TAG);
    struct vault *vault = commit->vault;
    LIST_REMOVE(commit, in_sent);
    for (size_t i = 0; i < (error == NULL ? commit->count : commit->withdrawals); i++) {
        if (record_kind_find(commit->rows[i].kind) != RECORD_KIND_COUNT)
            row_free(vault_swap_row(vault, &commit->rows[i]));
    }
    struct commit **last = &vault->overdue;
    bool is_overdue = error != NULL && commit->withdrawals > 0;
    while (*last != NULL)
        last = &(*last)->next;
    *last = is_overdue ? commit : NULL;
    vault->under_way--;
    commit->done(commit->context, error);
    commits_free(is_overdue ? NULL : commit);
    vault_offer_lock(vault);
}

/* Starts with copies of the overdue rows, and has room for COUNT more. */
static struct commit *commit_new(struct vault *vault, size_t count)
{
    struct commit *commit = must_alloc(sizeof *commit);
    *commit = (struct commit){.tag = COMMIT_TAG, .vault = vault};
    for (const struct commit *old = vault->overdue; old != NULL; old = old->next)
        count += old->withdrawals;
    commit->rows = arena_must_alloc(&commit->arena, count, sizeof *commit->rows);
    for (const struct commit *old = vault->overdue; old != NULL; old = old->next) {
        for (const struct store_row *row = old->rows; row < &old->rows[old->withdrawals]; row++)
            commit->rows[commit->count++] = (struct store_row){
                row->kind, arena_must_text(&commit->arena, slice_of(row->name)),
                slice_make(arena_must_text(&commit->arena, row->value), row->value.len)};
    }
    commit->withdrawals = commit->count;
    commits_free(vault->overdue);
    vault->overdue = NULL;
    return commit;
}

static void commit_send(struct commit *commit, store_done *done)
{
    struct store *store = commit->vault->store;
    LIST_INSERT_HEAD(&commit->vault->sent, commit, in_sent);
    store->backend->commit(store, commit->rows, commit->count, done, commit);
}

static struct commit *commit_start(struct vault *vault, const struct vault_change *changes,
                                   size_t count, store_done *done, void *context)
{
    struct commit *commit = commit_new(vault, count);
    commit->done = done;
    commit->context = context;
    for (size_t i = 0; i < count; i++)
        commit->rows[commit->count++] = seal(vault, &changes[i], &commit->arena);
    vault->under_way++;
    if (vault->is_storing_rekey)
        STAILQ_INSERT_TAIL(&vault->held, commit, link);
    else
        commit_send(commit, on_committed);
    return commit;
}

void vault_commit(struct vault *vault, const struct vault_change *changes, size_t count,
                  store_done *done, void *context)
{
    (void)commit_start(vault, changes, count, done, context);
}

void vault_withdraw(struct vault *vault, const struct vault_change *changes, size_t count,
                    store_done *done, void *context)
{
    struct commit *commit = commit_start(vault, changes, count, done, context);
    if (!vault_is_shared(vault))
        commit->withdrawals = commit->count;
}

bool vault_commit_now(struct vault *vault, const struct vault_change *changes, size_t count,
                      struct error *error)
{
    vault_commit(vault, changes, count, on_awaited, vault);
    return await(vault, error);
}

void write_batch_add(struct write_batch *batch, enum record_kind kind, const char *name,
                     const json_t *record)
{
    if (batch->count == batch->capacity) {
        batch->capacity = (2 * batch->capacity) + 4;
        struct vault_change *grown = reallocarray(batch->changes, batch->capacity, sizeof *grown);
        ENSURE(grown != NULL);
        batch->changes = grown;
    }
    batch->changes[batch->count++] =
        (struct vault_change){kind, must_strdup(name), json_incref((json_t *)record)};
}

void write_batch_free(struct write_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        free((void *)batch->changes[i].name);
        json_decref((json_t *)batch->changes[i].record);
    }
    free(batch->changes);
    *batch = (struct write_batch){0};
}

bool write_batch_commit(struct write_batch *batch, struct vault *vault, store_done *done,
                        void *context)
{
    size_t count = batch->count;
    if (count > 0 && batch->withdraws)
        vault_withdraw(vault, batch->changes, count, done, context);
    else if (count > 0)
        vault_commit(vault, batch->changes, count, done, context);
    write_batch_free(batch);
    return count > 0;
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

/* Moves the rows to the next keyset. */
static void reseal(struct commit *commit)
{
    for (size_t i = 0; i < commit->count; i++) {
        struct store_row *row = &commit->rows[i];
        struct buf sealed = {0};
        reseal_value(commit->vault, row->kind, row->name, row->value, &sealed);
        row->value =
            slice_make(arena_must_text(&commit->arena, buf_slice(&sealed)), buf_len(&sealed));
        buf_free(&sealed);
    }
}

void vault_reseal_commits(struct vault *vault)
{
    for (struct commit *commit = LIST_FIRST(&vault->sent); commit != NULL;
         commit = LIST_NEXT(commit, in_sent)) {
        reseal(commit);
        vault->store->sharing->amend(vault->store, commit, commit->rows);
    }
}

static void on_rekeyed(void *context, const struct error *error)
{
    struct commit *commit = tag_check(context, COMMIT_TAG);
    struct vault *vault = commit->vault;
    for (struct commit *held = STAILQ_FIRST(&vault->held); error == NULL && held != NULL;
         held = STAILQ_NEXT(held, link))
        reseal(held);
    reseal_end(vault, error == NULL);
    if (error == NULL)
        vault->store->backend->purge(vault->store);
    commit->count = 0; /* The rows in memory are right already. */
    while (!STAILQ_EMPTY(&vault->held)) {
        struct commit *held = STAILQ_FIRST(&vault->held);
        STAILQ_REMOVE_HEAD(&vault->held, link);
        commit_send(held, on_committed);
    }
    on_committed(commit, error);
}

bool vault_rekey(struct vault *vault, const struct master *master, store_done *done, void *context,
                 struct error *error)
{
    ENSURE(vault_is_idle(vault));
    if (vault->has_unknown_rows)
        return FAIL(error, "the vault has records of an unknown kind, which a rekey would make "
                           "unreadable: use the version that wrote them");
    if (vault->overdue != NULL)
        return FAIL(error, "an earlier change is not stored yet: mend the store, and let another "
                           "change succeed first");
    ENSURE(vault->next_keyset == NULL || vault->rekeyer == context);
    while (!vault_reseal_some(vault, master, context))
        continue;
    size_t count = 1;
    for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++)
        count += vault->rows[kind].count;
    struct commit *commit = commit_new(vault, count);
    commit->done = done;
    commit->context = context;
    commit->rows[commit->count++] =
        (struct store_row){KEYSET_KIND, "", buf_slice(&vault->next_wrapped)};
    for (const struct row *row = TAILQ_FIRST(&vault->all_rows); row != NULL;
         row = TAILQ_NEXT(row, link))
        commit->rows[commit->count++] = (struct store_row){record_kind_name(row->kind), row->name,
                                                           slice_make(row->resealed, row->size)};
    vault->is_storing_rekey = true;
    vault->under_way++;
    commit_send(commit, on_rekeyed);
    return true;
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
