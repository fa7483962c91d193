#include "keeper/api/api.h"

#include "keeper/api/call.h"
#include "keeper/api/call_input.h"
#include "keeper/api/tenancy.h"
#include "keeper/core/quota.h"
#include "keeper/core/workers.h"
#include "keeper/replica/replica.h"
#include "os/watch.h"
#include "vault/sharing.h"

#include <stdarg.h>
#include <stdlib.h>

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

bool call_find_record(struct call *call, enum record_kind kind, json_t **record, const char *code,
                      const char *message)
{
    if (vault_get(call->keeper->vault, kind, slice_of(call->item), record) != RECORD_MISSING)
        return true;
    call_refuse(call, 404, code, message);
    return false;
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
    call_read_item(call, item);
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
    if (call->reply == NULL && !call_read_input(call, query, request, &error))
        call_set_reply(call, 400, api_error("bad_request", error.text));
    call_retry(call, 0);
}

void api_call(struct keeper *keeper, uid_t peer, struct slice method, struct slice target,
              struct slice body, api_done *done, void *context)
{
    struct api_request request = {.peer = peer, .method = method, .target = target, .body = body};
    api_request(keeper, &request, done, context);
}
