/* Seals changes and commits them to the store. A rekey is one commit of every row. */
#include "base/arena.h"
#include "vault/reseal.h"
#include "vault/vault_parts.h"

#include <stdlib.h>

#define COMMIT_TAG 0x636f6d6d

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

void commits_free(struct commit *commit)
{
    for (struct commit *next; commit != NULL; commit = next) {
        next = commit->next;
        arena_free(&commit->arena);
        commit->tag = 0;
        free(commit);
    }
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
