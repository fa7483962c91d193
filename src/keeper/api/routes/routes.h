/* The control API's routes, which a test compares with docs/reference/openapi.yaml. */
#pragma once

#include "keeper/api/listing.h"
#include "keeper/api/tenancy.h"

/* Each file has an array that ends with a zeroed row. The table lists them, and ends with NULL. */
extern const struct route status_routes[], credential_routes[], guard_routes[], budget_routes[],
    manifest_routes[], client_routes[], owner_routes[], session_routes[], approval_routes[],
    halt_routes[], console_routes[], pin_routes[], authority_routes[], upkeep_routes[],
    token_routes[], profile_routes[], audit_routes[];
extern const struct route *const route_table[];

/* The state of a call that replaces or removes credentials. Either object may be NULL. */
struct credential_state {
    json_t *replaced; /* by key, the records that the commit replaces or removes */
    json_t *revoked;  /* by name, the tokens that have been revoked */
    char revoking[CREDENTIAL_NAME_SIZE];
};
void credential_state_free(void *pointer);
#define WITH_CREDENTIAL_STATE                                                                      \
    .state_size = sizeof(struct credential_state), .free_state = credential_state_free

/* Keeps the credential's present record in the call's state, and returns it or NULL. */
const json_t *call_keep_replaced(struct call *call, const char *name, const char *owner);
/* Announces that the record which was kept is replaced by VIEW, or removed if that is NULL. */
void call_announce_credential(struct call *call, const char *name, const char *owner,
                              const json_t *view);
/*
 * Returns whether the owner's credential NAME has no token left that could be revoked. If it has
 * one, this takes over the call, and either refuses it or runs its handler again.
 */
MUST_USE bool call_has_revoked(struct call *call, const char *name);

/* Warns of what is risky in RECORD, which is a credential, a client registration or NULL. */
void call_warn_of_risks(struct call *call, const json_t *record);
uint64_t call_secret_size(const struct call *call);

/* Describes the credentials or the guards of the call's owner. */
void call_list(const struct call *call, enum record_kind kind, json_t *listing);
/* Removes the guard that the call names, and ends the call. */
void call_remove_guard(struct call *call);

void route_session_create(struct call *call);
/* Revokes in BATCH the live sessions of GROUP, with the call's item as its detail. Lists them. */
json_t *call_revoke_sessions(const struct call *call, const char *group, int64_t now,
                             struct write_batch *batch);
/* Describes the accounts that the session can draw on, and that have been charged. */
json_t *describe_budgets(const struct keeper *keeper, const char *session);
