/*
 * What a tenant may store. Each record that counts is filed under its tenant in order of its end,
 * and the index keeps sums, so a check costs the logarithm of the index. It sees only what is
 * stored, so it is exact under the write lock.
 */
#pragma once

#include "keeper/core/keeper.h"
#include "vault/credential/credential.h"
#include "vault/index.h"

#define QUOTA_FOREVER INT64_MAX

/* For an indexer: the record takes up room of OWNER's tenant, and is live until UNTIL. */
void quota_file(const struct filing *filing, const char *owner, int64_t until);

/*
 * Whether TENANT has room for COUNT more of what QUOTA limits, and for BYTES more in all. The
 * tenant "" always has. The error is for the tenant to read.
 */
MUST_USE bool tenant_quota_check(struct keeper *keeper, const char *tenant, enum quota quota,
                                 uint64_t count, uint64_t bytes, struct error *error);
/* The same for what the changes would add. Removing is always allowed, and so is shrinking. */
MUST_USE bool tenant_quota_check_changes(struct keeper *keeper, const char *tenant,
                                         const struct vault_change *changes, size_t count,
                                         struct error *error);

/*
 * Gives OWNER's tenant if the policy's `tenants` covers it or a token is confined to it, and
 * otherwise "". So owners that the operator never made into tenants meet no quota.
 */
void tenant_declared_for(const struct keeper *keeper, const char *owner, char tenant[OWNER_SIZE]);
