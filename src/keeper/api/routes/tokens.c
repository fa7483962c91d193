/* Manages the control listener's tokens. */
#include "keeper/api/routes/routes.h"

static void route_token_list(struct call *call)
{
    call_reply_listing(call, RECORD_TOKEN, control_token_describe);
}

static void record_change(struct call *call)
{
    struct buf scopes = {0};
    json_join(&scopes, json_object_get(call->reply, "scopes"));
    const struct audit_field fields[] = {
        AUDIT_TEXT("name", call->item),
        AUDIT_SLICE("scopes", buf_slice(&scopes)),
        AUDIT_TEXT("expires_at", json_text(call->reply, "expires_at")),
        AUDIT_TEXT("tenant", json_text(call->reply, "tenant")),
    };
    recorder_event(call->keeper->recorder, call->body != NULL ? "token_create" : "token_revoke",
                   fields, COUNT_OF(fields) - (json_text(call->reply, "tenant") == NULL));
    buf_free(&scopes);
}

static void route_token_create(struct call *call)
{
    struct vault *vault = call->keeper->vault;
    struct buf token = {.secret = true};
    struct error error;
    json_t *record = control_token_make(call->item, call->body, &token, &error);
    if (record == NULL) {
        call_refuse(call, 400, "bad_request", error.text);
    } else if (vault_has(vault, RECORD_TOKEN, slice_of(call->item))) {
        call_refuse(call, 409, "name_taken",
                    "a token has that name: choose another, or revoke that token first");
    } else {
        call_set_reply(call, 201, control_token_describe(call->item, record));
        json_put(call->reply, "token", json_string(buf_text(&token)));
        call_commit(call, &(struct vault_change){RECORD_TOKEN, call->item, record}, 1,
                    record_change, NULL);
    }
    json_decref(record);
    buf_free(&token);
}

static void route_token_revoke(struct call *call)
{
    json_t *record = NULL;
    if (!call_find_record(call, RECORD_TOKEN, &record, "no_such_token",
                          "there is no token of that name: see `vaultctl token list`"))
        return;
    call_set_reply(call, 200, control_token_describe(call->item, record));
    json_put(call->reply, "state", json_string("revoked"));
    json_decref(record);
    call_withdraw(call, &(struct vault_change){RECORD_TOKEN, call->item, NULL}, 1, record_change,
                  NULL);
}

const struct route token_routes[] = {
    {"GET", "/v1/tokens", TAKES_PAGE, .handle = route_token_list},
    {"POST", "/v1/tokens/", TAKES_BODY | RECORDS | NEEDS_WRITE_LOCK, .handle = route_token_create},
    {"DELETE", "/v1/tokens/", RECORDS | NEEDS_WRITE_LOCK, .handle = route_token_revoke},
    {0},
};
