/* Removes all that an owner has, in one commit. */
#include "keeper/api/routes/routes.h"
#include "keeper/api/session_changes.h"
#include "keeper/approvals/approval_store.h"
#include "keeper/credentials/announce.h"
#include "keeper/credentials/forget.h"
#include "keeper/credentials/retired_secrets.h"
#include "keeper/sessions/announce.h"

/* The owner's other approvals end with their sessions. Returns NULL after the last. */
static struct approval *next_project_answer(const struct call *call, const struct approval *after)
{
    struct approval *at = approvals_next_of(call->keeper, call->owner, after);
    while (at != NULL && !approval_is_for_project(at->record))
        at = approvals_next_of(call->keeper, call->owner, at);
    return at;
}

static void record_removal(struct call *call)
{
    const json_t *sessions = json_object_get(call->reply, "sessions");
    const json_t *credentials = json_object_get(call->reply, "credentials");
    for (size_t i = 0; i < json_array_size(sessions); i++)
        record_session(call->keeper, json_array_get(sessions, i), "session_revoke");
    for (size_t i = 0; i < json_array_size(credentials); i++)
        record_credential(call->keeper, json_array_get(credentials, i), "credential_remove");
    const json_t *guards = json_object_get(call->reply, "guards");
    for (size_t i = 0; i < json_array_size(guards); i++)
        record_guard(call->keeper, json_array_get(guards, i), "guard_remove");
    for (const struct approval *at = NULL; (at = next_project_answer(call, at)) != NULL;)
        approval_audit(call->keeper, "approval_void", at->record,
                       &AUDIT_TEXT("cause", "owner_removed"), 1);
}

static void announce_removal(struct call *call)
{
    const json_t *sessions = json_object_get(call->reply, "sessions");
    const json_t *credentials = json_object_get(call->reply, "credentials");
    for (size_t i = 0; i < json_array_size(sessions); i++)
        announce_revocation(call->keeper, json_text(json_array_get(sessions, i), "id"));
    for (size_t i = 0; i < json_array_size(credentials); i++) {
        const char *name = json_text(json_array_get(credentials, i), "name");
        call_announce_credential(call, name, call->owner, NULL);
    }
    forget_guards(call->keeper, call->owner);
    for (const struct approval *at; (at = next_project_answer(call, NULL)) != NULL;)
        approvals_follow(call->keeper, at->id, NULL);
}

static void remove_credential(struct call *call, json_t *view, struct write_batch *batch)
{
    const struct credential_state *state = call->state;
    const char *name = json_text(view, "name");
    credential_add_changes(batch, call->keeper->vault, name, call->owner, NULL);
    retired_secrets_add_replaced(batch, call->keeper->vault, name, call->owner,
                                 call_keep_replaced(call, name, call->owner));
    json_put(view, "state", json_string("removed"));
    json_put(view, "revoked", json_boolean(json_object_get(state->revoked, name) != NULL));
}

static void remove_guard(const struct call *call, json_t *view, struct write_batch *batch)
{
    struct credential_key key = credential_key(json_text(view, "name"), call->owner);
    write_batch_add(batch, RECORD_GUARD, key.text, NULL);
    json_put(view, "state", json_string("removed"));
}

static void remove_all(struct call *call, json_t *credentials)
{
    struct write_batch batch = {0};
    json_t *guards = json_array();
    call_list(call, RECORD_GUARD, guards);
    for (size_t i = 0; i < json_array_size(credentials); i++)
        remove_credential(call, json_array_get(credentials, i), &batch);
    for (size_t i = 0; i < json_array_size(guards); i++)
        remove_guard(call, json_array_get(guards, i), &batch);
    for (const struct approval *at = NULL; (at = next_project_answer(call, at)) != NULL;)
        write_batch_add(&batch, RECORD_APPROVAL, at->id, NULL);
    json_t *sessions = call_revoke_sessions(call, GROUP_OWNER, clock_wall(), &batch);
    call_set_reply(call, 200,
                   json_pack("{ss sO so so}", "owner", call->owner, "credentials", credentials,
                             "guards", guards, "sessions", sessions));
    call_withdraw(call, batch.changes, batch.count, record_removal, announce_removal);
    write_batch_free(&batch);
}

static void route_owner_remove(struct call *call)
{
    struct error error;
    if (!owner_check(call->item, &error)) {
        call_refuse(call, 400, "bad_request", error.text);
        return;
    }
    text_format(call->owner, sizeof call->owner, "%s", call->item);
    json_t *credentials = json_array();
    call_list(call, RECORD_CREDENTIAL, credentials);
    bool is_ready = true;
    for (size_t i = 0; is_ready && i < json_array_size(credentials); i++)
        is_ready = !call->revoke ||
                   call_has_revoked(call, json_text(json_array_get(credentials, i), "name"));
    if (is_ready)
        remove_all(call, credentials);
    json_decref(credentials);
}

const struct route owner_routes[] = {
    {"DELETE", "/v1/owners/", TAKES_REVOKE | RECORDS | NEEDS_WRITE_LOCK | FOR_PROVISIONING,
     .handle = route_owner_remove, .tenancy = TENANCY_OWNER_IN_PATH, WITH_CREDENTIAL_STATE},
    {0},
};
