#include "keeper/api/api.h"

#include "base/encode.h"
#include "keeper/api/call.h"
#include "keeper/api/listing.h"
#include "keeper/api/tenancy.h"
#include "keeper/core/quota.h"
#include "keeper/core/workers.h"
#include "keeper/replica/replica.h"
#include "keeper/sessions/idempotency.h"
#include "os/watch.h"
#include "policy/config/stored_profile.h"
#include "vault/sharing.h"

#include <stdarg.h>
#include <stdlib.h>

/* A byte of a document may take six inside a JSON string. */
#define LARGEST_DOCUMENT (6 * STORED_PROFILE_LARGEST)
#define POLICY_RETRY_MS 25
#define POLICY_PATIENCE_MS (2 * SECOND_MS)

/* A message may quote a path, or be cut short, and so not be UTF-8. */
static json_t *json_message(const char *text)
{
    json_t *message = json_string(text);
    return message != NULL ? message : json_label(text);
}

json_t *api_error(const char *code, const char *message)
{
    json_t *body = json_object();
    json_put(body, "error", json_string(code));
    json_put(body, "message", json_message(message));
    return body;
}

void api_write_body(struct buf *out, const struct buf *listed, const json_t *body)
{
    out->failed |= listed->failed;
    if (buf_len(listed) == 0 || !json_is_array(body)) {
        json_write(out, body, JSON_COMPACT);
        return;
    }
    buf_add_byte(out, '[');
    buf_add(out, buf_slice(listed));
    if (json_array_size(body) > 0)
        buf_add_byte(out, ',');
    json_write(out, body, JSON_COMPACT | JSON_EMBED);
    buf_add_byte(out, ']');
}

void call_set_reply(struct call *call, unsigned status, json_t *body)
{
    json_decref(call->reply);
    call->reply = body;
    call->status = status;
}

static void deliver(void *context)
{
    struct call *call = tag_check(context, CALL_TAG);
    if (call->refusal != NULL)
        call_set_reply(call, 500, call->refusal);
    call->done(call->context, call->status, call->reply);
    deadline_free(&call->next_run);
    json_decref(call->body);
    json_decref(call->items);
    json_decref(call->reply);
    if (call->state != NULL && call->route->free_state != NULL)
        call->route->free_state(call->state);
    free(call->state);
    call->tag = 0;
    free(call);
}

/* A caller hears of its change only once that holds at every replica. */
void call_finish(struct call *call)
{
    if (call->status < 300 && strcmp(call->route->method, "GET") != 0)
        replicas_await(call->keeper, deliver, call);
    else
        deliver(call);
}

void call_reply(struct call *call, unsigned status, json_t *body)
{
    call_set_reply(call, status, body);
    call_finish(call);
}

void call_refuse(struct call *call, unsigned status, const char *code, const char *message)
{
    call_reply(call, status, api_error(code, message));
}

void call_record(struct call *call, call_step *record)
{
    struct recorder *recorder = call->keeper->recorder;
    if (control_token_is_remote(&call->control_token))
        recorder_set_actor(recorder, call->control_token.name, call->control_token.address,
                           call_tenant(call));
    record(call);
    recorder_set_actor(recorder, NULL, NULL, NULL);
}

static void record_failure(struct call *call, const char *detail)
{
    recorder_event(call->keeper->recorder, "change_failed", &AUDIT_TEXT("detail", detail), 1);
}

bool call_begin_change(struct call *call, call_step *record, call_step *announce)
{
    call->record = record;
    call->announce = announce;
    if (record == NULL || call_is_serving(call))
        return true;
    record(call);
    if (recorder_is_healthy(call->keeper->recorder))
        return true;
    record_failure(call, "the audit log could not be written");
    call_refuse(
        call, 503, "audit_unavailable",
        "the audit log cannot be written, so nothing was changed: mend that, and try again");
    return false;
}

static void on_notice_done(void *context, bool confirmed)
{
    (void)confirmed; /* A gateway that is gone has forgotten everything. */
    call_finish(tag_check(context, CALL_TAG));
}

void call_finish_after(struct call *call, call_step *announce)
{
    if (announce == NULL) {
        call_finish(call);
        return;
    }
    announce(call);
    workers_barrier(call->keeper->workers, on_notice_done, call);
}

void call_on_committed(void *context, const struct error *error)
{
    struct call *call = tag_check(context, CALL_TAG);
    if (error != NULL) {
        if (call->record != NULL && !call_is_serving(call))
            record_failure(call, error->text);
        call_refuse(call, 500, "store_failed", error->text);
        return;
    }
    if (call->record != NULL && call_is_serving(call))
        call_record(call, call->record);
    call_finish_after(call, call->announce);
}

void call_on_withdrawn(void *context, const struct error *error)
{
    struct call *call = tag_check(context, CALL_TAG);
    if (error == NULL || !call_is_serving(call) || vault_is_shared(call->keeper->vault)) {
        call_on_committed(call, error);
        return;
    }
    struct error message;
    error_format(&message,
                 "this has taken effect but is not stored, so until the vault can be written a "
                 "restart would undo it: %s",
                 error->text);
    call->refusal = api_error("not_stored", message.text);
    call_on_committed(call, NULL);
}

bool call_check_quota(struct call *call, const struct vault_change *changes, size_t count)
{
    struct error error;
    if (!call_has_tenant(call) ||
        tenant_quota_check_changes(call->keeper, call_tenant(call), changes, count, &error))
        return true;
    call_refuse(call, 409, "quota_exceeded", error.text);
    return false;
}

void call_commit(struct call *call, const struct vault_change *changes, size_t count,
                 call_step *record, call_step *announce)
{
    if (call_check_quota(call, changes, count) && call_begin_change(call, record, announce))
        vault_commit(call->keeper->vault, changes, count, call_on_committed, call);
}

void call_withdraw(struct call *call, const struct vault_change *changes, size_t count,
                   call_step *record, call_step *announce)
{
    if (call_begin_change(call, record, announce))
        vault_withdraw(call->keeper->vault, changes, count, call_on_withdrawn, call);
}

void call_warn(struct call *call, const char *format, ...)
{
    struct error warning;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(warning.text, sizeof warning.text, format, args);
    va_end(args);
    json_push(json_object_get(call->reply, "warnings"), json_message(warning.text));
}

static int compare_under(const json_t *a, const json_t *b, const char *key)
{
    const char *left = json_text(a, key);
    const char *right = json_text(b, key);
    return strcmp(left != NULL ? left : "", right != NULL ? right : "");
}

static int is_by_tenant(json_t *const *halt)
{
    return json_is_true(json_object_get(*halt, "by_tenant"));
}

static int compare_listed(const void *a, const void *b, void *context)
{
    const char *const *keys = context;
    int order = compare_under(*(json_t *const *)a, *(json_t *const *)b, keys[0]);
    if (order == 0)
        order = compare_under(*(json_t *const *)a, *(json_t *const *)b, keys[1]);
    if (order == 0)
        order = compare_under(*(json_t *const *)a, *(json_t *const *)b, "tenant");
    return order != 0 ? order : is_by_tenant(a) - is_by_tenant(b);
}

void sort_listing(json_t *array, const char *first, const char *second)
{
    const char *keys[] = {first, second};
    size_t count = json_array_size(array);
    json_t **items = must_alloc(count * sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        items[i] = json_incref(json_array_get(array, i));
    qsort_r(items, count, sizeof(json_t *), compare_listed, keys);
    json_array_clear(array);
    for (size_t i = 0; i < count; i++)
        json_push(array, items[i]);
    free(items);
}

bool call_find_record(struct call *call, enum record_kind kind, json_t **record, const char *code,
                      const char *message)
{
    if (vault_get(call->keeper->vault, kind, slice_of(call->item), record) != RECORD_MISSING)
        return true;
    call_refuse(call, 404, code, message);
    return false;
}

static bool decode(struct slice text, char *out, size_t size)
{
    struct buf decoded = {0};
    percent_decode(&decoded, text);
    bool ok = !decoded.failed && slice_to_text(buf_slice(&decoded), out, size);
    buf_free(&decoded);
    return ok;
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
    bool takes_session = (allowed & TAKES_WATCH) != 0;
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

/* The text is kept as it came, so that an error's line and column are those of the caller's file.
 */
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

/* Sets the reply unless the caller may use the route. */
static void check_scope(struct call *call)
{
    unsigned scope = call->route->flags >> ROUTE_SCOPE_SHIFT;
    struct error error;
    if ((call->route->flags & TENANTS_ONLY) != 0 && !call_has_tenant(call))
        scope = 0;
    if (!control_token_is_remote(&call->control_token) || (scope & call->control_token.scopes) != 0)
        return;
    if (scope == 0)
        error_format(&error, "no token opens this route: use vaultctl on the proxy's machine");
    else
        error_format(&error, "this needs a token with the scope %s",
                     control_token_scope_name(scope));
    call_set_reply(call, 403, api_error(scope == 0 ? "local_only" : "wrong_scope", error.text));
}

static bool route_matches(const struct route *route, struct slice path, struct slice *item)
{
    struct slice suffix = slice_of(route->path);
    struct slice prefix = slice_cut(&suffix, '*');
    struct slice rest = slice_skip(path, prefix.len);
    *item = slice_head(rest, slice_find(rest, '/'));
    return slice_equal(slice_head(path, prefix.len), prefix) &&
           slice_equal(slice_skip(rest, item->len), suffix) &&
           (item->len > 0) == slice_ends(prefix, "/");
}

static void take_route(struct call *call, const struct route *route, struct slice item)
{
    call->route = route;
    if (route->state_size > 0)
        call->state = must_alloc(route->state_size);
    /* An item that cannot be a name or an id becomes a name that no record has. */
    if (!decode(item, call->item, sizeof call->item))
        text_format(call->item, sizeof call->item, NAME_OF_NOTHING);
}

static void find_route(struct call *call, struct slice method, struct slice path)
{
    struct error methods = {""};
    for (const struct route *const *group = call->keeper->routes; *group != NULL; group++) {
        for (const struct route *route = *group; route->method != NULL; route++) {
            struct slice item;
            if (!route_matches(route, path, &item))
                continue;
            if (slice_is(method, route->method)) {
                take_route(call, route, item);
                return;
            }
            error_format(&methods, "%s%s%s", methods.text,
                         methods.text[0] != '\0' ? " or " : "this path takes ", route->method);
        }
    }
    if (methods.text[0] != '\0')
        call_set_reply(call, 405, api_error("method_not_allowed", methods.text));
    else
        call_set_reply(call, 404, api_error("no_such_route", "the control API has no such path"));
}

void call_retry(struct call *call, int64_t ms)
{
    deadline_set(&call->next_run, ms);
}

static bool policy_is_changing(const struct call *call)
{
    const struct watch *watch = call->keeper->policy_watch;
    return watch != NULL && clock_steady() - call->started_at < POLICY_PATIENCE_MS &&
           watch_is_stale(watch);
}

/* The tenant comes first, since `remote_may` looks at the objects that the call names. */
static void handle(struct call *call)
{
    struct error error;
    if (!tenancy_confine(call))
        return;
    if (control_token_is_remote(&call->control_token) && call->route->remote_may != NULL &&
        !call->route->remote_may(call, &error))
        call_refuse(call, 403, "local_only", error.text);
    else
        call->route->handle(call);
}

static void dispatch(void *context)
{
    struct call *call = tag_check(context, CALL_TAG);
    struct keeper *keeper = call->keeper;
    struct error error;
    if (call->reply != NULL)
        call_finish(call);
    else if ((call->route->flags & RECORDS) != 0 && keeper->recorder == NULL &&
             !keeper_start_recording(keeper, false, &error))
        call_refuse(call, 503, "audit_unavailable", error.text);
    else if ((call->route->flags & NEEDS_POLICY) != 0 && policy_is_changing(call))
        call_retry(call, POLICY_RETRY_MS);
    else if ((call->route->flags & NEEDS_WRITE_LOCK) != 0 && !call_lock_writes(call))
        return;
    else if ((call->route->flags & NEEDS_WRITE_LOCK) != 0 &&
             vault_lock_failure(keeper->vault) != NULL)
        call_refuse(call, 500, "store_failed", vault_lock_failure(keeper->vault)->text);
    else
        handle(call);
}

bool call_lock_writes(struct call *call)
{
    return vault_lock_writes(call->keeper->vault, dispatch, call);
}

void api_request(struct keeper *keeper, const struct api_request *request, api_done *done,
                 void *context)
{
    struct call *call = must_alloc(sizeof *call);
    *call = (struct call){
        .tag = CALL_TAG,
        .keeper = keeper,
        .peer = request->peer,
        .control_token = request->control_token,
        .listed = request->listed,
        .started_at = clock_steady(),
        .done = done,
        .context = context,
    };
    ENSURE(deadline_init(&call->next_run, keeper->base, dispatch, call));
    struct error error;
    struct slice query = request->target;
    find_route(call, request->method, slice_cut(&query, '?'));
    if (call->reply == NULL)
        check_scope(call);
    if (call->reply == NULL &&
        !(read_query(call, query, &error) && read_body(call, request->body, &error) &&
          read_key(call, request->idempotency_key, &error)))
        call_set_reply(call, 400, api_error("bad_request", error.text));
    call_retry(call, 0);
}

void api_call(struct keeper *keeper, uid_t peer, struct slice method, struct slice target,
              struct slice body, api_done *done, void *context)
{
    struct api_request request = {.peer = peer, .method = method, .target = target, .body = body};
    api_request(keeper, &request, done, context);
}
