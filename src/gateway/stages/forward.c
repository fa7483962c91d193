/* The stages that get a request's head to the origin. */
#include "gateway/stages/stages.h"

#include "gateway/origin/parent.h"
#include "gateway/session/dial.h"
#include "inspect/mask/reply.h"
#include "policy/rules/method.h"
#include "protocol/grpc/grpc.h"
#include "protocol/websocket/websocket.h"

static void stop_connecting(struct exchange *exchange)
{
    connector_free(exchange->dial.connector);
    exchange->dial.connector = NULL;
}

static enum protocol protocol_for(const struct exchange *exchange)
{
    if (exchange->kind == EXCHANGE_PASSTHROUGH)
        return PROTOCOL_RAW;
    if (exchange->kind == EXCHANGE_WEBSOCKET)
        return PROTOCOL_H1;
    /* Without TLS there is no ALPN, and only gRPC is sure to be met with HTTP/2. */
    if (exchange->to.plain)
        return grpc_is_call(exchange_request(exchange)) ? PROTOCOL_H2 : PROTOCOL_H1;
    /* An origin may demand HTTP/1.1 for some paths alone, and gRPC cannot work over it. */
    bool needs_h1 = exchange->dial.h1_only && !grpc_is_call(exchange_request(exchange));
    return needs_h1 ? PROTOCOL_H1 : PROTOCOL_ANY;
}

/* Most parent proxies refuse CONNECT to port 80, so it is kept for what nothing else can carry. */
static bool goes_in_absolute_form(const struct exchange *exchange)
{
    return exchange->to.plain && exchange->kind == EXCHANGE_REQUEST &&
           protocol_for(exchange) == PROTOCOL_H1 &&
           config_parent_for(exchange->worker->settings->config, &exchange->to) != NULL;
}

static enum step dial(struct exchange *exchange)
{
    struct worker *worker = exchange->worker;
    /* After a reload, the address or trust that a dial started with may be forbidden. */
    if (exchange->dial.generation != worker->settings->generation)
        stop_connecting(exchange);
    if (exchange->dial.connector == NULL)
        exchange->dial.connector =
            session_dial(exchange->session, &exchange->session->pool.tickets, &exchange->to,
                         protocol_for(exchange), exchange->dial.to_parent,
                         exchange->verdict.public_only, exchange->waker);
    exchange->dial.generation = worker->settings->generation;

    struct connection connection;
    if (!connector_poll(exchange->dial.connector, exchange_client_cert(exchange), &connection))
        return STEP_WAIT;
    if (connection.stream == NULL)
        return exchange_refuse(exchange, connection.failure, connection.detail);
    exchange->dial.stream = connection.stream;
    exchange->origin_leg = pool_adopt(
        &exchange->session->pool, worker, connection.stream, &exchange->to, protocol_for(exchange),
        exchange->dial.to_parent, exchange->verdict.public_only, exchange->dial.client_cert);
    stop_connecting(exchange);
    return exchange->origin_leg != NULL ? STEP_NEXT
                                        : exchange_refuse(exchange, REASON_OVERLOADED, NULL);
}

enum step stage_connect(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    if (exchange->verdict.credential != NULL && !session_load(exchange->session))
        return STEP_WAIT;
    if (exchange->dial.client_cert != exchange_client_cert(exchange)->id)
        stop_connecting(exchange);
    exchange->dial.client_cert = exchange_client_cert(exchange)->id;
    exchange->dial.to_parent = goes_in_absolute_form(exchange);
    if (exchange->dial.connector == NULL)
        exchange->dial.h1_only = pool_is_h1_only(&exchange->session->pool, &exchange->to);
    if (exchange->dial.connector == NULL && !exchange->retry.is_used) {
        exchange->dial.generation = exchange->worker->settings->generation;
        bool repeatable = verdict_is_idempotent(&exchange->verdict, request) &&
                          !request->has_body && !exchange->approval.waited;
        exchange->origin_leg =
            pool_reuse(&exchange->session->pool, &exchange->to, protocol_for(exchange),
                       exchange->dial.to_parent, exchange->verdict.public_only,
                       exchange->dial.client_cert, !repeatable);
    }
    enum step step = exchange->origin_leg != NULL ? STEP_NEXT : dial(exchange);
    if (exchange->origin_leg != NULL) {
        exchange->origin_leg->waker = &exchange->task;
        exchange->origin_leg->session = exchange->session->id;
        /* The server may speak or close at once, while a later stage waits for the keeper. */
        if (exchange->kind == EXCHANGE_PASSTHROUGH)
            exchange->origin_leg->ops->go_raw(exchange->origin_leg);
    }
    return step;
}

/* Offers the origin only what we can read on its way back. */
static bool limit_offers(const struct exchange *exchange, struct head *head)
{
    if (exchange->kind == EXCHANGE_WEBSOCKET && !ws_mark_upgrade(head))
        return false;
    if (exchange->secrets == NULL && !exchange->is_model_call)
        return true;
    return grpc_is_call(head) ? grpc_limit_codings(head) : reply_limit_codings(head);
}

static enum reason compose_head(struct exchange *exchange, const struct credential *credential,
                                struct head *head)
{
    if (!exchange_rewrite(exchange, credential, head) || !limit_offers(exchange, head) ||
        !exchange_widen_range(exchange, head))
        return REASON_OVERLOADED;
    enum reason reason = exchange_fill_places(exchange, head);
    if (reason == REASON_NONE)
        reason = exchange_sign(exchange, credential, head);
    if (reason == REASON_NONE && exchange->dial.to_parent &&
        !parent_address_request(exchange->worker->settings, head))
        return REASON_OVERLOADED;
    return reason;
}

static bool starts_a_method(struct slice text)
{
    for (size_t i = 0; method_name(i) != NULL; i++) {
        if (slice_equal_nocase(text, slice_head(slice_of(method_name(i)), text.len)))
            return true;
    }
    return false;
}

/* Whether an origin could take BODY, alone or with a request after it, for a request. */
static bool could_be_request(struct slice body)
{
    size_t word = 0;
    while (word < body.len && http_is_token(slice_head(slice_skip(body, word), 1)))
        word++;
    if (word == body.len)
        return word > 0 && starts_a_method(body);
    uint8_t next = slice_at(body, word);
    if (next <= ' ' || next > '~' || next == '/')
        return true;
    struct slice line = slice_cut(&body, '\n');
    return body.len > 0 || slice_has(slice_head(line, line.len - 1), '\r') ||
           slice_search(line, SLICE("HTTP/")) < line.len;
}

static bool body_is_inert(const struct exchange *exchange)
{
    const struct leg *client_leg = exchange->client_leg;
    const struct body_pipe *up = &exchange->up;
    /* With no filter, the body need not have been pulled yet. */
    bool is_untouched = up->filter == NULL && up->seen_total == 0 && client_leg->ended;
    return (up->drained || is_untouched) && client_leg->in.trailers.count == 0 &&
           !could_be_request(buf_slice(up->drained ? &up->ready : &client_leg->in.body));
}

enum step stage_inject(struct exchange *exchange)
{
    enum step step = stage_check_credential(exchange);
    /* A credential that was stored meanwhile may have another slot, which is then dropped. */
    if (step == STEP_NEXT && verdict_depends_on_head(&exchange->verdict) &&
        exchange->judged.revision != exchange_keyring_revision(exchange))
        step = exchange_confirm_verdict(exchange);
    if (step == STEP_NEXT)
        step = exchange_confirm_client_cert(exchange);
    if (step != STEP_NEXT)
        return step;
    if (exchange->kind == EXCHANGE_PASSTHROUGH) {
        exchange->sent = true;
        return STEP_NEXT;
    }
    const struct settings *settings = exchange->worker->settings;
    /* The password now in force may be another parent's. */
    if (exchange->dial.to_parent && exchange->dial.generation != settings->generation)
        return exchange_refuse(exchange, REASON_PARENT_FAILED, "its settings have just changed");
    struct head head = {0};
    const struct credential *credential = exchange_credential(exchange);
    enum reason reason = compose_head(exchange, credential, &head);
    if (reason == REASON_NONE) {
        exchange->origin_leg->body_is_inert = head.has_body && body_is_inert(exchange);
        exchange->origin_leg->ops->send_head(exchange->origin_leg, &head, false);
        exchange->sent = true;
        exchange->token.sent = credential != NULL ? credential->version : 0;
        exchange->up.whole = !head.has_body;
        exchange->retry.is_possible = !exchange->retry.is_used && !exchange->approval.waited;
        exchange_invite_body(exchange);
        exchange_progress(exchange);
    }
    head_free(&head);
    return reason == REASON_NONE ? STEP_NEXT : exchange_refuse(exchange, reason, NULL);
}
