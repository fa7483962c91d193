/* Takes up the keys of a rekey that another replica has committed. */
#include "vault/reseal.h"
#include "vault/vault_parts.h"

#include <sodium.h>

void vault_expect_key(struct vault *vault, struct master *master)
{
    master_free(vault->expected);
    vault->expected = master;
}

/* Another vault may have the same master key, and an earlier keyset may have a leaked one. */
static bool is_successor(const struct keyset *next, const struct keyset *present)
{
    uint64_t next_id = 0;
    uint64_t present_id = 0;
    struct slice ours = keyset_current(present, KEY_FOR_AUDIT, &present_id);
    struct slice theirs = keyset_current(next, KEY_FOR_AUDIT, &next_id);
    (void)keyset_current(present, KEY_FOR_DATA, &present_id);
    (void)keyset_current(next, KEY_FOR_DATA, &next_id);
    return next_id > present_id && sodium_memcmp(ours.ptr, theirs.ptr, KEY_SIZE) == 0;
}

/* Only a replica that had no lease at the rekey must read its key file here, which may block. */
static struct keyset *unwrap_next(struct vault *vault, struct slice wrapped, struct error *error)
{
    struct master_source source = {.key_file = "", .never_prompts = true, .known = vault->expected};
    struct keyset *next =
        vault->expected != NULL ? keyset_unwrap(wrapped, &source, NULL, error) : NULL;
    vault_expect_key(vault, NULL);
    source = (struct master_source){.key_file = vault->key_file, .never_prompts = true};
    if (next == NULL)
        next = keyset_unwrap(wrapped, &source, NULL, error);
    if (next == NULL || is_successor(next, vault->keyset))
        return next;
    error_format(error, "they are older, or another vault's");
    keyset_free(next);
    return NULL;
}

/* Gives a row the database's bytes if they say the same, so that it does not count as changed. */
static void take_if_same(struct vault *vault, const struct store_row *theirs)
{
    enum record_kind kind = record_kind_find(theirs->kind);
    struct row *ours =
        kind != RECORD_KIND_COUNT ? table_get(&vault->rows[kind], slice_of(theirs->name)) : NULL;
    if (ours == NULL || ours->size != theirs->value.len || ours->size == 0)
        return;
    struct buf before = {.secret = true};
    struct buf after = {.secret = true};
    if (keyset_unseal(vault->keyset, theirs->kind, theirs->name,
                      slice_make(ours->sealed, ours->size), &before) &&
        keyset_unseal(vault->next_keyset, theirs->kind, theirs->name, theirs->value, &after) &&
        slice_equal(buf_slice(&before), buf_slice(&after))) {
        ours->resealed = must_alloc(ours->size);
        memcpy(ours->resealed, theirs->value.ptr, ours->size);
    }
    buf_free(&before);
    buf_free(&after);
}

bool vault_follow_rekey(struct vault *vault, struct slice wrapped, const struct store_row *rows,
                        size_t count, struct error *error)
{
    error_format(error, "this replica was changing them too");
    struct keyset *next = vault->keyset != NULL && !vault->is_storing_rekey
                              ? unwrap_next(vault, wrapped, error)
                              : NULL;
    if (next == NULL)
        return FAIL(error,
                    "the vault in the database has new keys: start again with the master key that "
                    "`vaultctl rekey` made (%s)",
                    error->text);
    vault_cancel_reseal(vault, vault->rekeyer);
    vault->next_keyset = next;
    buf_add(&vault->next_wrapped, wrapped);
    ENSURE(!vault->next_wrapped.failed);
    for (size_t i = 0; i < count; i++)
        take_if_same(vault, &rows[i]);
    /* The rest are about to be replaced, and the observer is then shown what they said. */
    for (struct row *row = TAILQ_FIRST(&vault->all_rows); row != NULL;
         row = TAILQ_NEXT(row, link)) {
        if (row->resealed == NULL)
            reseal_row(vault, row);
    }
    vault_reseal_commits(vault);
    reseal_end(vault, true);
    diag_log("the vault now has the master key %s", keyset_master_id(vault->keyset));
    return true;
}
