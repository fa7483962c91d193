#include "vault/credential/lending.h"

enum lending lending_of(const json_t *record)
{
    if (json_text(record, "tenant") != NULL)
        return LENT_IN_TENANT;
    return json_is_true(json_object_get(record, "shared")) ? LENT_TO_ALL : LENT_TO_NOBODY;
}

bool lending_reaches(enum lending lending, const char *lender, const char *borrower)
{
    struct slice tenant = owner_tenant(lender);
    return lending == LENT_TO_ALL || (lending == LENT_IN_TENANT && tenant.len > 0 &&
                                      slice_equal(tenant, owner_tenant(borrower)));
}

bool lending_check_owner(const json_t *record, const char *owner, struct error *error)
{
    const char *tenant = json_text(record, "tenant");
    return tenant == NULL || owner_in_tenant(owner, tenant) ||
           FAIL(error,
                "a credential that is shared within a tenant needs an owner of that tenant: give "
                "the owner '%s', or one that starts with '%s/'",
                tenant, tenant);
}

struct credential_key lending_key(enum lending lending, const char *name, const char *owner)
{
    struct credential_key key;
    if (lending == LENT_TO_ALL)
        text_format(key.text, sizeof key.text, "%s", name);
    else
        text_format(key.text, sizeof key.text, "%s/%.*s", name, SLICE_ARG(owner_tenant(owner)));
    return key;
}

bool credential_lender(const struct vault *vault, enum lending lending, const char *name,
                       const char *borrower, char lender[OWNER_SIZE])
{
    struct credential_key key = lending_key(lending, name, borrower);
    json_t *index = NULL;
    bool found = vault_get(vault, RECORD_SHARED, slice_of(key.text), &index) == RECORD_FOUND &&
                 slice_to_text(slice_of(json_text(index, "owner")), lender, OWNER_SIZE) &&
                 lending_reaches(lending, lender, borrower);
    json_decref(index);
    return found;
}

static bool is_lender(const struct vault *vault, enum lending lending, const char *name,
                      const char *owner)
{
    char lender[OWNER_SIZE];
    return credential_lender(vault, lending, name, owner, lender) && strcmp(lender, owner) == 0;
}

enum lending credential_lending(const struct vault *vault, const char *name, const char *owner)
{
    enum lending lending = LENT_TO_ALL;
    while (lending != LENT_TO_NOBODY && !is_lender(vault, lending, name, owner))
        lending--;
    return lending;
}

static enum record_state borrow_by(const struct vault *vault, enum lending lending,
                                   const char *name, const char *owner, char lender[OWNER_SIZE],
                                   json_t **record)
{
    struct credential_key key = lending_key(lending, name, owner);
    if (!vault_has(vault, RECORD_SHARED, slice_of(key.text)))
        return RECORD_MISSING;
    if (!credential_lender(vault, lending, name, owner, lender)) {
        text_format(lender, OWNER_SIZE, "%s", owner);
        return RECORD_DAMAGED;
    }
    enum record_state state = credential_get(vault, name, lender, record);
    /* The index only says where to look: the record itself must agree to be shared. */
    if (state != RECORD_FOUND || lending_of(*record) == lending)
        return state;
    json_decref(*record);
    *record = NULL;
    return RECORD_MISSING;
}

/* A tenant's credential that is damaged does not give way to the operator's. */
static enum record_state borrow(const struct vault *vault, const char *name, const char *owner,
                                char lender[OWNER_SIZE], json_t **record)
{
    enum record_state state = borrow_by(vault, LENT_IN_TENANT, name, owner, lender, record);
    return state != RECORD_MISSING ? state
                                   : borrow_by(vault, LENT_TO_ALL, name, owner, lender, record);
}

enum record_state credential_resolve(const struct vault *vault, const char *name, const char *owner,
                                     bool may_borrow, json_t **record)
{
    char lender[OWNER_SIZE];
    enum record_state state = credential_get(vault, name, owner, record);
    return state != RECORD_MISSING || !may_borrow ? state
                                                  : borrow(vault, name, owner, lender, record);
}

void credential_holder(const struct vault *vault, const char *name, const char *owner,
                       char holder[OWNER_SIZE])
{
    struct credential_key key = credential_key(name, owner);
    json_t *record = NULL;
    if (vault_has(vault, RECORD_CREDENTIAL, slice_of(key.text)) ||
        borrow(vault, name, owner, holder, &record) == RECORD_MISSING)
        text_format(holder, OWNER_SIZE, "%s", owner);
    json_decref(record);
}

void credential_add_changes(struct write_batch *batch, const struct vault *vault, const char *name,
                            const char *owner, const json_t *record)
{
    ENSURE(vault_is_idle(vault));
    struct credential_key key = credential_key(name, owner);
    json_t *index = json_object();
    json_put(index, "owner", json_string(owner));
    write_batch_add(batch, RECORD_CREDENTIAL, key.text, record);
    for (enum lending lending = LENT_IN_TENANT; lending < LENDING_COUNT; lending++) {
        struct credential_key shared = lending_key(lending, name, owner);
        bool lends = lending_of(record) == lending;
        if (lends || is_lender(vault, lending, name, owner))
            write_batch_add(batch, RECORD_SHARED, shared.text, lends ? index : NULL);
    }
    if (record == NULL)
        write_batch_add(batch, RECORD_USAGE, key.text, NULL);
    json_decref(index);
}
