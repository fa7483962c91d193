/* Manages client registrations, which hold what many owners' credentials share. */
#include "keeper/api/routes/routes.h"
#include "keeper/credentials/announce.h"
#include "keeper/credentials/provision.h"

static json_t *describe_listed(const struct call *call, enum record_kind kind, const char *name)
{
    json_t *registration = NULL;
    (void)vault_get(call->keeper->vault, kind, slice_of(name), &registration);
    json_t *view = registration_describe(name, registration);
    json_decref(registration);
    return view;
}

static void route_client_list(struct call *call)
{
    struct listing listing = listing_begin(call);
    struct index_walk walks[] = {tenancy_walk(call, RECORD_CLIENT, NULL),
                                 {RECORD_CLIENT, GROUP_TENANT, .detail = EVERY_TENANT}};
    listing_add_groups(&listing, walks, call_has_tenant(call) ? 2 : 1, describe_listed);
    if (listing_end(&listing))
        call_finish(call);
}

/* Refuses the call unless NEXT, which is NULL for a removal, suits each credential that uses it. */
static bool suits_its_credentials(struct call *call, const json_t *next)
{
    const struct vault *vault = call->keeper->vault;
    size_t unsuited = 0;
    for (struct index_walk walk = {RECORD_CREDENTIAL, GROUP_CLIENT, .detail = call->item};
         index_walk_next(vault, &walk);) {
        json_t *record = NULL;
        (void)vault_get(vault, RECORD_CREDENTIAL, slice_of(walk.name), &record);
        unsuited += !registration_suits(next, record);
        json_decref(record);
    }
    if (unsuited == 0)
        return true;
    struct error error;
    error_format(&error, "%zu credentials use client '%s'%s: remove them first", unsuited,
                 call->item, next != NULL ? " with another token_url" : "");
    call_refuse(call, 409, "client_in_use", error.text);
    return false;
}

static void record_change(struct call *call)
{
    record_client(call->keeper, call->reply, call->body != NULL ? "client_put" : "client_remove");
}

static void route_client_put(struct call *call)
{
    struct vault *vault = call->keeper->vault;
    struct error error;
    json_t *registration = credential_check_name(call->item, &error)
                               ? provision_client(call->body, call_secret_size(call), &error)
                               : NULL;
    if (registration == NULL) {
        call_refuse(call, 400, "bad_request", error.text);
    } else if (suits_its_credentials(call, registration)) {
        bool exists = vault_has(vault, RECORD_CLIENT, slice_of(call->item));
        call_set_reply(call, exists ? 200 : 201, registration_describe(call->item, registration));
        json_put(call->reply, "replaced", json_boolean(exists));
        json_put(call->reply, "warnings", json_array());
        call_warn_of_risks(call, registration);
        call_commit(call, &(struct vault_change){RECORD_CLIENT, call->item, registration}, 1,
                    record_change, NULL);
    }
    json_decref(registration);
}

static void route_client_remove(struct call *call)
{
    json_t *registration = NULL;
    if (call_find_record(
            call, RECORD_CLIENT, &registration, "no_such_client",
            "there is no client registration of that name: see `vaultctl client list`") &&
        suits_its_credentials(call, NULL)) {
        call_set_reply(call, 200, registration_describe(call->item, registration));
        json_put(call->reply, "state", json_string("removed"));
        call_commit(call, &(struct vault_change){RECORD_CLIENT, call->item, NULL}, 1, record_change,
                    NULL);
    }
    json_decref(registration);
}

const struct route client_routes[] = {
    {"GET", "/v1/clients", TAKES_PAGE | FOR_PROVISIONING, .handle = route_client_list,
     .tenancy = TENANCY_BY_HANDLER},
    {"PUT", "/v1/clients/", TAKES_BODY | RECORDS | NEEDS_WRITE_LOCK, .handle = route_client_put},
    {"DELETE", "/v1/clients/", RECORDS | NEEDS_WRITE_LOCK, .handle = route_client_remove},
    {0},
};
