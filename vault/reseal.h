/* Prepares a rekey in short steps, during which the vault can be read and changed as ever. */
#pragma once

#include "vault/vault.h"

#define RESEAL_STEP 200
/* With a master key's id after it, this names a record {"v": 1}: the vault has had that key. */
#define META_USED_KEY "used_key/"

/*
 * Seals a few more records under a new data key that MASTER wraps, and returns true once none is
 * left. REKEYER stands for the caller, who gives the same MASTER each time, and ends with
 * vault_rekey or vault_cancel_reseal. Any other caller makes no progress until then.
 */
MUST_USE bool vault_reseal_some(struct vault *vault, const struct master *master,
                                const void *rekeyer);
/* This is harmless if REKEYER is preparing nothing. */
void vault_cancel_reseal(struct vault *vault, const void *rekeyer);
