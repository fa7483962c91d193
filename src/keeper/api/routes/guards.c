/* Stores guards. The routes for credentials list and remove them. */
#include "keeper/api/routes/routes.h"
#include "keeper/credentials/announce.h"
#include "keeper/credentials/forget.h"
#include "keeper/credentials/provision.h"
#include "vault/credential/guard.h"

static void record_change(struct call *call)
{
    record_guard(call->keeper, call->reply, call->body != NULL ? "guard_put" : "guard_remove");
}

static void announce_change(struct call *call)
{
    forget_guards(call->keeper, call->owner);
}

static void commit(struct call *call, const json_t *record)
{
    struct credential_key key = credential_key(call->item, call->owner);
    call_commit(call, &(struct vault_change){RECORD_GUARD, key.text, record}, 1, record_change,
                announce_change);
}

static bool has_room(const struct call *call)
{
    size_t count = 0;
    for (struct index_walk walk = {RECORD_GUARD, GROUP_OWNER, .detail = call->owner};
         index_walk_next(call->keeper->vault, &walk);)
        count++;
    return count - guard_exists(call->keeper->vault, call->item, call->owner) < MOST_GUARDS;
}

static void route_guard_put(struct call *call)
{
    struct error error;
    struct credential_key key = credential_key(call->item, call->owner);
    json_t *record = credential_check_name(call->item, &error)
                         ? guard_make(call->body, call_secret_size(call), &error)
                         : NULL;
    if (record == NULL) {
        call_refuse(call, 400, "bad_request", error.text);
    } else if (vault_has(call->keeper->vault, RECORD_CREDENTIAL, slice_of(key.text))) {
        call_refuse(call, 409, "name_taken",
                    "a credential has that name: choose another, or remove the credential");
    } else if (!has_room(call)) {
        error_format(&error, "an owner can have %d guarded values: remove one", MOST_GUARDS);
        call_refuse(call, 409, "too_many_guards", error.text);
    } else {
        bool exists = guard_exists(call->keeper->vault, call->item, call->owner);
        call_set_reply(call, exists ? 200 : 201, guard_describe(call->item, call->owner, record));
        json_put(call->reply, "replaced", json_boolean(exists));
        commit(call, record);
    }
    json_decref(record);
}

void call_remove_guard(struct call *call)
{
    json_t *record = NULL;
    (void)guard_get(call->keeper->vault, call->item, call->owner, &record);
    call_set_reply(call, 200, guard_describe(call->item, call->owner, record));
    json_put(call->reply, "state", json_string("removed"));
    json_decref(record);
    commit(call, NULL);
}

const struct route guard_routes[] = {
    {"PUT", "/v1/guards/", TAKES_BODY | TAKES_OWNER | RECORDS | NEEDS_WRITE_LOCK | FOR_PROVISIONING,
     .handle = route_guard_put, .tenancy = TENANCY_NAMED_OWNER},
    {0},
};
