#include "vault/reseal.h"

#include "vault/vault_parts.h"

#include <stdlib.h>

void reseal_value(const struct vault *vault, const char *kind, const char *name,
                  struct slice sealed, struct buf *out)
{
    struct buf plain = {.secret = true};
    if (keyset_unseal(vault->keyset, kind, name, sealed, &plain))
        keyset_seal(vault->next_keyset, kind, name, buf_slice(&plain), out);
    else
        buf_add(out, sealed);
    ENSURE(!plain.failed && !out->failed);
    buf_free(&plain);
}

void reseal_row(const struct vault *vault, struct row *row)
{
    struct buf sealed = {0};
    reseal_value(vault, record_kind_name(row->kind), row->name, slice_make(row->sealed, row->size),
                 &sealed);
    ENSURE(buf_len(&sealed) == row->size);
    row->resealed = must_alloc(row->size);
    if (row->size > 0)
        memcpy(row->resealed, buf_slice(&sealed).ptr, row->size);
    buf_free(&sealed);
}

bool vault_reseal_some(struct vault *vault, const struct master *master, const void *rekeyer)
{
    if (vault->next_keyset == NULL) {
        vault->next_keyset = keyset_create(master, vault->keyset, &vault->next_wrapped);
        vault->rekeyer = rekeyer;
        vault->next_to_reseal = TAILQ_FIRST(&vault->all_rows);
    }
    if (vault->rekeyer != rekeyer || vault->is_storing_rekey)
        return false;
    for (size_t i = 0; i < RESEAL_STEP && vault->next_to_reseal != NULL; i++) {
        reseal_row(vault, vault->next_to_reseal);
        vault->next_to_reseal = TAILQ_NEXT(vault->next_to_reseal, link);
    }
    return vault->next_to_reseal == NULL;
}

void vault_cancel_reseal(struct vault *vault, const void *rekeyer)
{
    if (vault->next_keyset != NULL && vault->rekeyer == rekeyer && !vault->is_storing_rekey)
        reseal_end(vault, false);
}

/* The records say what they did before, so the indexes stay as they are. */
void reseal_end(struct vault *vault, bool adopts)
{
    for (struct row *row = TAILQ_FIRST(&vault->all_rows); row != NULL;
         row = TAILQ_NEXT(row, link)) {
        if (adopts && row->resealed != NULL) {
            free(row->sealed);
            row->sealed = row->resealed;
        } else {
            free(row->resealed);
        }
        row->resealed = NULL;
    }
    keyset_free(adopts ? vault->keyset : vault->next_keyset);
    if (adopts) {
        vault->keyset = vault->next_keyset;
        buf_free(&vault->wrapped_keyset);
        buf_move(&vault->wrapped_keyset, &vault->next_wrapped);
    }
    buf_free(&vault->next_wrapped);
    vault->next_keyset = NULL;
    vault->next_to_reseal = NULL;
    vault->is_storing_rekey = false;
}
