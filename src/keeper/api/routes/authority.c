/* Rotates the CA. The next CA is trusted first, and signs only once the present one is retired. */
#include "keeper/ca/authority.h"
#include "keeper/api/routes/routes.h"

static json_t *describe_one(const json_t *record)
{
    struct error ignored;
    struct ca *ca = record != NULL ? authority_parse(record, &ignored) : NULL;
    if (ca == NULL)
        return json_null();
    struct buf subject = {0};
    struct buf fingerprint = {0};
    ca_subject(ca, &subject);
    ca_fingerprint(ca, &fingerprint);
    json_t *view = json_object();
    json_put(view, "subject", json_label(buf_text(&subject)));
    json_put(view, "sha256", json_label(buf_text(&fingerprint)));
    json_put(view, "expires_at", json_time(ca_expires_at(ca)));
    buf_free(&subject);
    buf_free(&fingerprint);
    ca_free(ca);
    return view;
}

static json_t *describe(const json_t *record)
{
    json_t *view = json_object();
    json_put(view, "signing", describe_one(record));
    json_put(view, "next", describe_one(json_object_get(record, "next")));
    return view;
}

static void record_as(struct call *call, const char *event)
{
    const struct audit_field fields[] = {
        AUDIT_TEXT("signing", json_text(json_object_get(call->reply, "signing"), "sha256")),
        AUDIT_TEXT("next", json_text(json_object_get(call->reply, "next"), "sha256")),
    };
    recorder_event(call->keeper->recorder, event, fields, COUNT_OF(fields));
}

static void record_rotation(struct call *call)
{
    record_as(call, json_text(call->body, "chain") != NULL ? "ca_import" : "ca_rotate");
}

static void record_retirement(struct call *call)
{
    record_as(call, "ca_retire");
}

static void record_cancellation(struct call *call)
{
    record_as(call, "ca_cancel");
}

static void announce_change(struct call *call)
{
    struct keeper *keeper = call->keeper;
    struct error error;
    json_put(call->reply, "warnings", json_array());
    if (!keeper->sync_authority(keeper, &error))
        call_warn(call, "restart the proxy, which could not take up the change: %s", error.text);
    if (!authority_publish(keeper->vault, keeper->paths, &error))
        call_warn(call, "the trust files are out of date until `vaultctl ca show` succeeds: %s",
                  error.text);
}

static void store(struct call *call, const json_t *record, call_step *write_line)
{
    call_set_reply(call, 200, describe(record));
    struct vault_change change = {RECORD_META, AUTHORITY_RECORD, record};
    call_commit(call, &change, 1, write_line, announce_change);
}

/*
 * Returns the CA's record. Refuses the call and returns NULL unless the record has a next CA
 * exactly when WANTED is true.
 */
static json_t *read_if_rotating(struct call *call, bool wanted)
{
    struct error error;
    json_t *record = authority_read(call->keeper->vault, &error);
    if (record == NULL)
        call_refuse(call, 500, "ca_unavailable", error.text);
    else if ((json_object_get(record, "next") != NULL) == wanted)
        return record;
    else if (wanted)
        call_refuse(call, 409, "not_rotating",
                    "there is no next CA: run `vaultctl ca rotate` or `vaultctl ca import` first");
    else
        call_refuse(
            call, 409, "rotating",
            "there is a next CA already: run `vaultctl ca retire` or `vaultctl ca cancel` first");
    json_decref(record);
    return NULL;
}

static void route_authority_export(struct call *call)
{
    struct buf pem = {0};
    struct error error;
    if (authority_certificate(call->keeper->vault, &pem, &error))
        call_reply(call, 200, json_pack("{ss}", "pem", buf_text(&pem)));
    else
        call_refuse(call, 503, "not_ready", error.text);
    buf_free(&pem);
}

/* This also writes the trust files, which finishes a change that was killed after its commit. */
static void route_authority_show(struct call *call)
{
    const struct keeper *keeper = call->keeper;
    struct error error;
    json_t *record = authority_read(keeper->vault, &error);
    if (record != NULL && authority_publish(keeper->vault, keeper->paths, &error))
        call_reply(call, 200, describe(record));
    else
        call_refuse(call, 500, "ca_unavailable", error.text);
    json_decref(record);
}

static json_t *make_next(const json_t *body, struct error *error)
{
    static const struct json_member members[] = {{"chain", JSON_STRING, false},
                                                 {"key", JSON_STRING, false}};
    const char *chain = json_text(body, "chain");
    const char *key = json_text(body, "key");
    bool ok =
        json_check(body, members, COUNT_OF(members), error) &&
        ((chain == NULL) == (key == NULL) || FAIL(error, "give both chain and key, or neither"));
    return ok ? authority_make(chain, key, error) : NULL;
}

static void route_authority_rotate(struct call *call)
{
    json_t *record = read_if_rotating(call, false);
    if (record == NULL)
        return;
    struct error error;
    json_t *next = make_next(call->body, &error);
    if (next != NULL) {
        json_put(record, "next", next);
        store(call, record, record_rotation);
    } else {
        call_refuse(call, 400, "bad_request", error.text);
    }
    json_decref(record);
}

static void route_authority_retire(struct call *call)
{
    json_t *record = read_if_rotating(call, true);
    if (record == NULL)
        return;
    struct error error;
    const json_t *next = json_object_get(record, "next");
    struct ca *ca = authority_parse(next, &error);
    if (ca != NULL && ca_is_valid(ca, clock_wall(), &error)) {
        store(call, next, record_retirement);
    } else {
        error_prefix(&error, "the next CA cannot sign");
        call_refuse(call, 409, "ca_unavailable", error.text);
    }
    ca_free(ca);
    json_decref(record);
}

static void route_authority_cancel(struct call *call)
{
    json_t *record = read_if_rotating(call, true);
    if (record == NULL)
        return;
    (void)json_object_del(record, "next");
    store(call, record, record_cancellation);
    json_decref(record);
}

const struct route authority_routes[] = {
    {"GET", "/v1/ca", 0, .handle = route_authority_show},
    {"GET", "/v1/ca/pem", FOR_SESSIONS, .handle = route_authority_export,
     .tenancy = TENANCY_PUBLIC},
    {"PUT", "/v1/ca/next", TAKES_BODY | RECORDS | NEEDS_WRITE_LOCK,
     .handle = route_authority_rotate},
    {"DELETE", "/v1/ca/next", RECORDS | NEEDS_WRITE_LOCK, .handle = route_authority_cancel},
    {"POST", "/v1/ca/retire", RECORDS | NEEDS_WRITE_LOCK, .handle = route_authority_retire},
    {0},
};
