/* Keeps the queue for the write lock, and applies what other replicas have committed. */
#include "vault/vault_parts.h"

#include <stdlib.h>

struct waiter {
    TAILQ_ENTRY(waiter) link;
    void (*retry)(void *context);
    void *context;
};

bool vault_is_shared(const struct vault *vault)
{
    return vault->store->sharing != NULL;
}

struct store *vault_store(const struct vault *vault)
{
    return vault->store;
}

const char *vault_replica(const struct vault *vault)
{
    return vault->replica;
}

void vault_observe(struct vault *vault, const struct vault_observer *observer, void *context)
{
    vault->observer = observer;
    vault->observer_context = context;
}

static bool may_write(const struct vault *vault)
{
    return vault_is_idle(vault) && (vault->has_write_lock || !vault_is_shared(vault));
}

static void call_waiters(struct vault *vault)
{
    while (may_write(vault) && !TAILQ_EMPTY(&vault->waiters)) {
        struct waiter waiter = *TAILQ_FIRST(&vault->waiters);
        vault_cancel_lock(vault, waiter.context);
        waiter.retry(waiter.context);
    }
}

/* The waiters run after an error too: their commits fail, and they know how to report that. */
static void on_write_lock(void *context, const struct error *error)
{
    struct vault *vault = tag_check(context, VAULT_TAG);
    vault->has_write_lock = true;
    vault->lock_failure = error;
    call_waiters(vault);
    vault->lock_failure = NULL;
    vault->has_write_lock = vault->wants_write_lock = false;
}

const struct error *vault_lock_failure(const struct vault *vault)
{
    return vault->lock_failure;
}

void vault_offer_lock(struct vault *vault)
{
    if (!vault_is_shared(vault)) {
        call_waiters(vault);
    } else if (vault_is_idle(vault) && !vault->wants_write_lock && !TAILQ_EMPTY(&vault->waiters)) {
        vault->wants_write_lock = true;
        vault->store->sharing->lock_writes(vault->store, on_write_lock, vault);
    }
}

static struct waiter *find_waiter(const struct vault *vault, const void *context)
{
    struct waiter *waiter = TAILQ_FIRST(&vault->waiters);
    while (waiter != NULL && waiter->context != context)
        waiter = TAILQ_NEXT(waiter, link);
    return waiter;
}

bool vault_lock_writes(struct vault *vault, void (*retry)(void *context), void *context)
{
    if (may_write(vault)) {
        vault_cancel_lock(vault, context);
        return true;
    }
    if (find_waiter(vault, context) == NULL) {
        struct waiter *waiter = must_alloc(sizeof *waiter);
        *waiter = (struct waiter){.retry = retry, .context = context};
        TAILQ_INSERT_TAIL(&vault->waiters, waiter, link);
    }
    vault_offer_lock(vault);
    return false;
}

void vault_cancel_lock(struct vault *vault, const void *context)
{
    struct waiter *waiter = find_waiter(vault, context);
    if (waiter != NULL)
        TAILQ_REMOVE(&vault->waiters, waiter, link);
    free(waiter);
}

struct difference {
    STAILQ_ENTRY(difference) link;
    enum record_kind kind;
    char *name;
    struct row *old;
};
STAILQ_HEAD(differences, difference);

static void take_row(struct vault *vault, const struct store_row *row, struct differences *found)
{
    enum record_kind kind = record_kind_find(row->kind);
    if (kind == RECORD_KIND_COUNT) {
        vault->has_unknown_rows |= row->value.len > 0 && strcmp(row->kind, KEYSET_KIND) != 0;
        return;
    }
    if (slice_equal(vault_sealed(vault, kind, slice_of(row->name)), row->value))
        return;
    struct difference *difference = must_alloc(sizeof *difference);
    *difference = (struct difference){.kind = kind, .name = must_strdup(row->name)};
    difference->old = vault_swap_row(vault, row);
    if (row->value.len > 0)
        STAILQ_INSERT_HEAD(found, difference, link);
    else
        STAILQ_INSERT_TAIL(found, difference, link);
}

static void remove_all_but(struct vault *vault, const struct store_row *rows, size_t count,
                           struct differences *found)
{
    struct table kept[RECORD_KIND_COUNT + 1] = {0};
    for (size_t i = 0; i < count; i++)
        table_put(&kept[record_kind_find(rows[i].kind)], slice_of(rows[i].name), vault);
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        struct table_cursor cursor = {0};
        for (const char *name; (name = vault_next(vault, kind, &cursor)) != NULL;) {
            if (table_get(&kept[kind], slice_of(name)) == NULL)
                take_row(vault, &(struct store_row){record_kind_name(kind), name, {0}}, found);
        }
    }
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        table_free(&kept[i], NULL);
}

static void tell_observer(const struct vault *vault, struct differences *found)
{
    for (struct difference *each; (each = STAILQ_FIRST(found)) != NULL; free(each)) {
        STAILQ_REMOVE_HEAD(found, link);
        if (vault->observer != NULL) {
            json_t *old = vault_open_row(vault, each->kind, each->old);
            vault->observer->on_change(vault->observer_context, each->kind, each->name, old);
            json_decref(old);
        }
        row_free(each->old);
        free(each->name);
    }
}

/* A vault that is still being made takes the keyset of a writer that was quicker. */
static bool on_keys(void *context, const struct store_row *rows, size_t count, bool *is_rekey,
                    struct error *error)
{
    struct vault *vault = tag_check(context, VAULT_TAG);
    for (const struct store_row *row = rows; row < &rows[count]; row++) {
        if (strcmp(row->kind, KEYSET_KIND) != 0)
            continue;
        if (buf_len(&vault->wrapped_keyset) == 0)
            buf_add(&vault->wrapped_keyset, row->value);
        *is_rekey = !slice_equal(buf_slice(&vault->wrapped_keyset), row->value);
        return !*is_rekey || vault_follow_rekey(vault, row->value, rows, count, error);
    }
    return true;
}

static bool has_row(void *context, const struct store_row *row)
{
    const struct vault *vault = tag_check(context, VAULT_TAG);
    enum record_kind kind = record_kind_find(row->kind);
    return kind != RECORD_KIND_COUNT &&
           slice_equal(vault_sealed(vault, kind, slice_of(row->name)), row->value);
}

static void on_rows(void *context, const struct store_row *rows, size_t count, bool is_whole)
{
    struct vault *vault = tag_check(context, VAULT_TAG);
    struct differences found = STAILQ_HEAD_INITIALIZER(found);
    for (size_t i = 0; i < count; i++)
        take_row(vault, &rows[i], &found);
    if (is_whole)
        remove_all_but(vault, rows, count, &found);
    tell_observer(vault, &found);
}

static void on_doubt(void *context, const struct store_row *rows, size_t count)
{
    const struct vault *vault = tag_check(context, VAULT_TAG);
    if (vault->observer != NULL && count > 0)
        vault->observer->on_doubt(vault->observer_context, rows->kind, rows->name);
}

void vault_follow(struct vault *vault)
{
    static const struct store_follower follower = {on_keys, has_row, on_rows, on_doubt};
    if (vault_is_shared(vault))
        vault->store->sharing->follow(vault->store, &follower, vault);
}
