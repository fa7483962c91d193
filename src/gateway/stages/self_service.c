/*
 * Serves http://vaultproxy.invalid/, where a session reads the CA certificate and its own scope,
 * and a pod gets its session.
 */
#include "base/json.h"
#include "gateway/stages/stages.h"

#include "base/encode.h"
#include "gateway/exchange/scope_json.h"
#include "gateway/session/session.h"
#include "policy/rules/method.h"

#define LARGEST_SCOPE ((size_t)8 << 20)

static void write_hosts(struct buf *out, const struct rule *rule)
{
    buf_add_text(out, ", \"hosts\": [");
    for (size_t i = 0; i < rule->host_count; i++) {
        char text[ENDPOINT_TEXT_SIZE];
        dest_format(&rule->hosts[i], text);
        scope_write_item(out, i, slice_of(text));
    }
    buf_add_byte(out, ']');
}

static void write_methods(struct buf *out, uint64_t methods)
{
    /* Only a rule that lists no methods has the bit that stands for unknown ones. */
    if ((methods & method_bit(SLICE(""))) != 0) {
        scope_write_member(out, ", ", "methods", NULL);
        return;
    }
    buf_add_text(out, ", \"methods\": [");
    for (size_t i = 0, count = 0; method_name(i) != NULL; i++) {
        if ((methods & method_bit(slice_of(method_name(i)))) != 0)
            scope_write_item(out, count++, slice_of(method_name(i)));
    }
    buf_add_byte(out, ']');
}

static void write_paths(struct buf *out, const struct rule *rule, const struct scope *scope)
{
    if (rule->paths == NULL) {
        scope_write_member(out, ", ", "paths", NULL);
        return;
    }
    buf_add_text(out, ", \"paths\": [");
    for (size_t i = 0; i < rule->path_count; i++) {
        struct param_choice choice = {.params = scope->params};
        do {
            struct buf path = {0};
            scope_fill_in(&path, rule->paths[i].text, scope, &choice);
            scope_write_item(out, i + choice.number, buf_slice(&path));
            out->failed |= path.failed;
            buf_free(&path);
        } while (param_choice_next(&choice));
    }
    buf_add_byte(out, ']');
}

static void write_labels(struct buf *out, const struct labels *labels)
{
    for (size_t i = 0; i < labels->count; i++)
        scope_write_item(out, i, slice_of(labels->names[i]));
}

static void write_rule(struct buf *out, const struct pipeline *pipeline, const struct rule *rule,
                       const struct scope *scope)
{
    scope_write_member(out, "\n  {", "name", rule->name);
    scope_write_member(out, ", ", "action", action_name(rule->action));
    write_hosts(out, rule);
    write_methods(out, rule->methods);
    write_paths(out, rule, scope);
    for (size_t i = 0; i < MOST_INSPECTORS && pipeline->inspectors[i] != NULL; i++)
        pipeline->inspectors[i]->describe(out, rule, scope);
    scope_write_member(out, ", ", "credential", rule->credential);
    buf_add_text(out, ", \"labels\": [");
    write_labels(out, &rule->labels);
    buf_add_text(out, "], \"accepts\": [");
    write_labels(out, &rule->accepts);
    buf_printf(out, "], \"websocket\": %s, \"passthrough\": %s}",
               rule->websocket ? "true" : "false", rule->passthrough ? "true" : "false");
}

static void write_scope(struct buf *out, const struct session *session, struct slice authority)
{
    const struct scope *scope = &session->scope;
    const struct profile *profile = scope->profile;
    char expiry[CLOCK_TEXT_SIZE];
    clock_format(session->expires_at, expiry);
    scope_write_member(out, "{\"version\": 1, ", "session", session->id);
    scope_write_member(out, ", ", "profile", profile->name);
    scope_write_member(out, ", ", "expires_at", expiry);
    scope_write_member(out, ", ", "unlisted", profile->unlisted != NULL ? "ask" : "deny");
    buf_add_text(out, ",\n \"params\": {");
    for (size_t i = 0; i < scope->param_count; i++) {
        json_t *values = param_json_make(scope->params[i].value);
        buf_printf(out, "%s\"%s\": ", i > 0 ? ", " : "", scope->params[i].name);
        json_write(out, values, JSON_ENCODE_ANY);
        json_decref(values);
    }
    buf_add_text(out, "},\n \"labels\": [");
    write_labels(out, &session->held.labels);
    buf_add_text(out, "],\n \"credentials\": [");
    for (size_t i = 0; i < profile->credential_count; i++)
        scope_write_item(out, i, slice_of(profile->credentials[i]));
    buf_add_text(out, "],\n \"rules\": [");
    for (size_t i = 0; i < profile->rules.count && !out->failed; i++) {
        buf_add_text(out, i > 0 ? "," : "");
        write_rule(out, session->worker->pipeline, &profile->rules.rules[i], scope);
    }
    buf_add_text(out, "],\n \"ca_certificate\": ");
    json_quote(out, authority);
    buf_add_text(out, "}\n");
}

bool exchange_send_page(struct exchange *exchange, struct message *page, const char *type)
{
    struct leg *leg = exchange->client_leg;
    page->head.status = 200;
    page->head.has_length = true;
    page->head.length = buf_len(&page->body);
    page->head.has_body = !slice_is(exchange_request(exchange)->method, "HEAD");
    if (page->body.failed || !head_set(&page->head, "Content-Type", slice_of(type)) ||
        !head_set(&page->head, "Cache-Control", SLICE("no-store")))
        return false;
    leg->ops->send_head(leg, &page->head, exchange_request(exchange)->has_body);
    if (page->head.has_body) {
        exchange->down.bytes = page->head.length;
        leg->ops->send_data(leg, &page->body);
        leg->ops->send_end(leg, &page->trailers);
    }
    exchange->status = page->head.status;
    exchange->sent = exchange->down.whole = true;
    return true;
}

static bool afford_page(struct exchange *exchange, const struct message *page)
{
    const struct limits *limits = worker_limits(exchange->worker);
    size_t size = buf_len(&page->body);
    return size <= limits->body_buffer || memory_quota_raise(&exchange->hold.quota, QUOTA_HELD,
                                                             exchange->session->id, size, limits);
}

enum step exchange_admit_self_service(struct exchange *exchange)
{
    /* No budget pays for these pages, yet each is a line in the log. */
    if (!rate_limit_admit(&exchange->session->log_credit.self_service,
                          worker_limits(exchange->worker)->denial_rate, clock_steady())) {
        exchange->retry_after = 1;
        return exchange_refuse(exchange, REASON_RATE_LIMITED,
                               "limits.denial_rate also bounds the reads of " SELF_SERVICE_HOST);
    }
    return STEP_NEXT;
}

static enum step answer_with_page(struct exchange *exchange)
{
    if (exchange_admit_self_service(exchange) != STEP_NEXT)
        return STEP_DONE;
    const struct head *request = exchange_request(exchange);
    bool wants_scope = slice_is(head_path(request), "/");
    struct slice authority = buf_slice(&exchange->worker->settings->authority);
    struct message page = {.body.limit = LARGEST_SCOPE};
    if (wants_scope)
        write_scope(&page.body, exchange->session, authority);
    else
        buf_add(&page.body, authority);
    enum step step = STEP_NEXT;
    if (!afford_page(exchange, &page))
        step = exchange_refuse(exchange, REASON_TOO_MUCH_HELD, NULL);
    else if (!exchange_send_page(exchange, &page,
                                 wants_scope ? "application/json" : "application/x-pem-file"))
        step = exchange_refuse(exchange, REASON_OVERLOADED, "the scope is too large to list");
    message_free(&page);
    return step;
}

/* The exchange lasts until its page has left, so that one that is not read counts as open. */
enum step stage_self_service(struct exchange *exchange)
{
    const struct leg *leg = exchange->client_leg;
    if (!host_is_self_service(&exchange->to.host))
        return STEP_NEXT;
    if (!exchange->sent && answer_with_page(exchange) == STEP_DONE)
        return STEP_DONE;
    return leg->holding || !leg->ops->has_room(leg) ? STEP_WAIT : STEP_DONE;
}

static bool on_pod(struct exchange *exchange, const struct ipc_message *answer)
{
    enum reason reason = answer_reason(answer, IPC_POD);
    struct error detail = {""};
    struct message page = {.body.secret = true};
    if (answer->type == IPC_REFUSED)
        error_format(&detail, "%.*s", SLICE_ARG(answer->refusal.detail));
    if (reason == REASON_NONE)
        buf_add(&page.body, answer->pod.page);
    if (reason == REASON_NONE && !exchange_send_page(exchange, &page, "application/json"))
        reason = REASON_OVERLOADED;
    message_free(&page);
    if (reason != REASON_NONE)
        (void)exchange_refuse(exchange, reason, detail.text);
    return reason == REASON_NONE;
}

static bool is_from_attach(const struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    return exchange->session == NULL && slice_is(request->authority, SELF_SERVICE_HOST) &&
           slice_is(request->target, "/pod") && slice_is(request->method, "GET") &&
           buf_len(&exchange->client->listener_credentials) == 0 &&
           head_count(request, "proxy-authorization") == 1 &&
           slice_starts_nocase(head_value(request, "proxy-authorization"), "bearer ");
}

enum step stage_attach_pod(struct exchange *exchange)
{
    if (!is_from_attach(exchange))
        return STEP_NEXT;
    if (exchange->login.call != CALL_UNSENT)
        return exchange->login.call == CALL_WAITING ? STEP_WAIT : STEP_DONE;
    if (stream_tls(exchange->client->stream) == NULL)
        return exchange_refuse(exchange, REASON_POD_REFUSED, "its token must come over TLS");
    const struct head *request = exchange_request(exchange);
    struct slice token = head_value(request, "proxy-authorization");
    char source[ADDRESS_TEXT_SIZE];
    address_format(&exchange->client->peer, source);
    struct ipc_ask_pod ask = {slice_of(source), slice_trim(slice_skip(token, strlen("bearer "))),
                              head_value(request, "vaultproxy-profile")};
    return exchange_ask(exchange, &exchange->login.call,
                        (struct ipc_message){.type = IPC_ASK_POD, .ask_pod = ask}, on_pod);
}
