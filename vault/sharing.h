/* What a vault has only when replicas share its store. */
#pragma once

#include "vault/vault.h"

bool vault_is_shared(const struct vault *vault);
/* Returns the store, so that the caller can use its `sharing`. */
struct store *vault_store(const struct vault *vault);
/* Returns the `replica` that the vault was opened with. */
const char *vault_replica(const struct vault *vault);
/*
 * For a waiter whose RETRY is running: returns NULL, or why the store did not give the write lock,
 * in which case the vault may be out of date.
 */
const struct error *vault_lock_failure(const struct vault *vault);
/*
 * Gives the write lock to its waiters, or asks the store for it. The vault does so after a commit's
 * DONE. A DONE that starts another commit without the lock must do so first, or they could starve.
 */
void vault_offer_lock(struct vault *vault);

/* Takes MASTER, which may be NULL, and holds it for the rekey that another replica will commit. */
void vault_expect_key(struct vault *vault, struct master *master);

struct vault_observer {
    /*
     * Another writer has changed a record. OLD is NULL if it was missing or damaged. All that came
     * with it shows in the vault already, and removals are told last.
     */
    void (*on_change)(void *context, enum record_kind kind, const char *name, json_t *old);
    /* A commit of ours failed, and yet may have been made. If so, on_change reports it later. */
    void (*on_doubt)(void *context, const char *kind, const char *name);
};

/* OBSERVER may be NULL. */
void vault_observe(struct vault *vault, const struct vault_observer *observer, void *context);
