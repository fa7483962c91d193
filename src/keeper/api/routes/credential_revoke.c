/* Revokes a credential's tokens at their provider, before a call removes it. */
#include "keeper/api/routes/routes.h"
#include "keeper/credentials/provider.h"
#include "keeper/credentials/renewer.h"

#define BUSY_RETRY_MS 25

static void refuse_revocation(struct call *call, const char *cause)
{
    const struct credential_state *state = call->state;
    struct error error;
    error_format(
        &error,
        "credential '%s' was not revoked, so nothing was removed: %s; try again, or remove "
        "it without revoking",
        state->revoking, cause);
    call_refuse(call, 502, "revoke_failed", error.text);
}

static void on_revoked(void *context, const json_t *token, const struct token_fault *fault)
{
    (void)token;
    struct call *call = tag_check(context, CALL_TAG);
    const struct credential_state *state = call->state;
    const struct audit_field fields[] = {
        AUDIT_TEXT("credential", state->revoking),
        AUDIT_TEXT("owner", call->owner),
        AUDIT_TEXT("result", fault == NULL ? "revoked" : "failed"),
        AUDIT_TEXT("detail", fault == NULL ? "" : fault->error.text),
        AUDIT_TEXT("actor", call->control_token.name),
        AUDIT_TEXT("actor_address", call->control_token.address),
        AUDIT_TEXT("actor_tenant", call_tenant(call)),
    };
    size_t unknown = control_token_is_remote(&call->control_token) ? !call_has_tenant(call) : 3;
    recorder_event(call->keeper->recorder, "credential_revoke", fields, COUNT_OF(fields) - unknown);
    if (fault != NULL)
        refuse_revocation(call, fault->error.text);
    else
        call_retry(call, 0);
}

/* These are compared to see whether a renewal replaced the tokens during their revocation. */
static json_t *tokens_of(const json_t *record)
{
    return json_pack("[s? s?]", json_text(record, "secret"), json_text(record, "refresh_token"));
}

static void start_revocation(struct call *call, const char *name, const json_t *record)
{
    struct credential_state *state = call->state;
    struct error error;
    text_format(state->revoking, sizeof state->revoking, "%s", name);
    if (state->revoked == NULL)
        state->revoked = json_object();
    json_put(state->revoked, name, tokens_of(record));
    if (provider_revoke(call->keeper, record, on_revoked, call, &error) == NULL)
        refuse_revocation(call, error.text);
}

bool call_has_revoked(struct call *call, const char *name)
{
    const struct credential_state *state = call->state;
    json_t *record = NULL;
    (void)credential_get(call->keeper->vault, name, call->owner, &record);
    renewer_update(call->keeper, name, call->owner, VERSION_NEWEST, &record);
    json_t *tokens = tokens_of(record);
    bool is_done = !provider_can_revoke(call->keeper->vault, record);
    if (!is_done && renewer_is_busy(call->keeper, name, call->owner))
        call_retry(call, BUSY_RETRY_MS);
    else if (!is_done && !json_equal(tokens, json_object_get(state->revoked, name)))
        start_revocation(call, name, record);
    else
        is_done = true;
    json_decref(tokens);
    json_decref(record);
    return is_done;
}
