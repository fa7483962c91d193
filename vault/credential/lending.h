/*
 * Which credential an owner's session gets: its own, or else the one that is shared within its
 * tenant, or else the one that is shared with all.
 *
 * A record that is shared within a tenant has "tenant", and "shared" is false, so that an earlier
 * release lends it to nobody. Requests and descriptions have "tenant" beside a true "shared".
 * A RECORD_SHARED, {"owner"}, says who the lender is.
 */
#pragma once

#include "vault/credential/credential.h"

/* Who may borrow a credential. Each includes those before it. */
enum lending {
    LENT_TO_NOBODY,
    LENT_IN_TENANT,
    LENT_TO_ALL,
    LENDING_COUNT
};

/* Takes a record, a description or NULL. */
enum lending lending_of(const json_t *record);
/* Whether BORROWER is among those to whom a credential of LENDER's is lent. */
bool lending_reaches(enum lending lending, const char *lender, const char *borrower);
/* Checks that a record which is shared within a tenant is stored for an owner of that tenant. */
MUST_USE bool lending_check_owner(const json_t *record, const char *owner, struct error *error);
/* The name of the RECORD_SHARED that OWNER would write or read: NAME, or NAME/TENANT. */
struct credential_key lending_key(enum lending lending, const char *name, const char *owner);

/* Whether someone lends a credential of this name in this way to BORROWER, and who. */
MUST_USE bool credential_lender(const struct vault *vault, enum lending lending, const char *name,
                                const char *borrower, char lender[OWNER_SIZE]);
/* How OWNER's credential is lent, even if its record is damaged. */
enum lending credential_lending(const struct vault *vault, const char *name, const char *owner);

/*
 * Gets OWNER's own record, even a damaged one. If there is none, MAY_BORROW allows a shared one.
 */
enum record_state credential_resolve(const struct vault *vault, const char *name, const char *owner,
                                     bool may_borrow, json_t **record);
/* Gives the owner of the record that credential_resolve finds for OWNER. */
void credential_holder(const struct vault *vault, const char *name, const char *owner,
                       char holder[OWNER_SIZE]);

/* Adds the changes that store RECORD, or remove it if that is NULL. The vault must be idle. */
void credential_add_changes(struct write_batch *batch, const struct vault *vault, const char *name,
                            const char *owner, const json_t *record);
