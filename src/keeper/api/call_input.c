#include "keeper/api/call_input.h"

#include "base/encode.h"
#include "keeper/api/listing.h"
#include "keeper/sessions/idempotency.h"
#include "policy/config/stored_profile.h"

/* A byte of a document may take six inside a JSON string. */
#define LARGEST_DOCUMENT (6 * STORED_PROFILE_LARGEST)

static bool decode(struct slice text, char *out, size_t size)
{
    struct buf decoded = {0};
    percent_decode(&decoded, text);
    bool ok = !decoded.failed && slice_to_text(buf_slice(&decoded), out, size);
    buf_free(&decoded);
    return ok;
}

void call_read_item(struct call *call, struct slice item)
{
    if (!decode(item, call->item, sizeof call->item))
        text_format(call->item, sizeof call->item, NAME_OF_NOTHING);
}

static bool read_truth(struct slice value, bool *truth)
{
    *truth = slice_is(value, "true");
    return *truth || slice_is(value, "false");
}

static bool read_query(struct call *call, struct slice query, struct error *error)
{
    if (call->route->read_query != NULL)
        return call->route->read_query(call, query, error);
    unsigned allowed = call->route->flags;
    bool takes_session = (allowed & (TAKES_WATCH | TAKES_SESSION)) != 0;
    while (query.len > 0) {
        struct slice value = slice_cut(&query, '&');
        struct slice key = slice_cut(&value, '=');
        if ((allowed & TAKES_OWNER) != 0 && slice_is(key, "owner")) {
            allowed &= ~(unsigned)TAKES_OWNER;
            if (!owner_check(decode(value, call->owner, sizeof call->owner) ? call->owner : "",
                             error))
                return false;
        } else if ((allowed & TAKES_TENANT) != 0 && slice_is(key, "tenant")) {
            allowed &= ~(unsigned)TAKES_TENANT;
            if (!control_token_check_tenant(
                    decode(value, call->owner, sizeof call->owner) ? call->owner : "", error))
                return false;
        } else if ((allowed & TAKES_ALL) != 0 && slice_is(key, "all") &&
                   read_truth(value, &call->all)) {
            allowed &= ~(unsigned)TAKES_ALL;
        } else if ((allowed & TAKES_REVOKE) != 0 && slice_is(key, "revoke") &&
                   read_truth(value, &call->revoke)) {
            allowed &= ~(unsigned)TAKES_REVOKE;
        } else if ((allowed & TAKES_WATCH) != 0 && slice_is(key, "watch") &&
                   read_truth(slice_is(value, "1") ? SLICE("true") : value, &call->watch)) {
            allowed &= ~(unsigned)TAKES_WATCH;
        } else if (takes_session && slice_is(key, "session") && text_is_word(value, "-") &&
                   slice_to_text(value, call->session, sizeof call->session)) {
            takes_session = false;
        } else if ((allowed & TAKES_LOCAL) != 0 && slice_is(key, "local") &&
                   read_truth(value, &call->local)) {
            allowed &= ~(unsigned)TAKES_LOCAL;
        } else if ((allowed & TAKES_PAGE) != 0 && slice_is(key, "limit") && call->limit == 0) {
            if (!listing_read_limit(call, value, error))
                return false;
        } else if ((allowed & TAKES_PAGE) != 0 && slice_is(key, "after") &&
                   call->after[0] == '\0') {
            if (!listing_read_after(call, value, error))
                return false;
        } else {
            return FAIL(error, "the query has a parameter that is repeated, malformed, or not one "
                               "that this route takes");
        }
    }
    return call->after[0] == '\0' || call->limit != 0 ||
           FAIL(error, "after needs a limit beside it");
}

/* The text is kept as it came, so an error's line and column are those of the caller's file. */
static bool read_document(struct call *call, struct slice body, struct error *error)
{
    if (body.len == 0 || body.len > LARGEST_DOCUMENT)
        return FAIL(error, "the body must be a JSON object or a YAML mapping, of at most %zu KiB",
                    STORED_PROFILE_LARGEST >> 10);
    call->body = json_read(body, error);
    if (json_object_size(call->body) == 1 && json_text(call->body, DOCUMENT_MEMBER) != NULL)
        return true;
    json_decref(call->body);
    call->body =
        slice_has(body, '\0') ? NULL : json_pack("{ss%}", DOCUMENT_MEMBER, body.ptr, body.len);
    return call->body != NULL || FAIL(error, "the body must be UTF-8 text, with no NUL byte");
}

static bool read_body(struct call *call, struct slice body, struct error *error)
{
    if ((call->route->flags & TAKES_DOCUMENT) != 0)
        return read_document(call, body, error);
    if ((call->route->flags & MAY_TAKE_BODY) != 0)
        body = body.len > 0 ? body : SLICE("{}");
    else if ((call->route->flags & TAKES_BODY) == 0)
        return body.len == 0 || FAIL(error, "this route takes no body");
    call->body = json_read(body, error);
    return call->body != NULL || FAIL(error, "the body must be a JSON object: %s", error->text);
}

static bool read_key(struct call *call, struct slice key, struct error *error)
{
    if ((call->route->flags & TAKES_KEY) == 0 || key.len == 0)
        return true;
    const char *stated = json_text(call->body, IDEMPOTENCY_KEY_FIELD);
    return ((stated == NULL || slice_is(key, stated)) &&
            json_object_set_new(call->body, IDEMPOTENCY_KEY_FIELD,
                                json_stringn(key.ptr, key.len)) == 0 &&
            !slice_has(key, '\0')) ||
           FAIL(error, "give one idempotency key, in ASCII, and a JSON object as the body");
}

bool call_read_input(struct call *call, struct slice query, const struct api_request *request,
                     struct error *error)
{
    return read_query(call, query, error) && read_body(call, request->body, error) &&
           read_key(call, request->idempotency_key, error);
}
