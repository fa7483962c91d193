#include "gateway/exchange/exchange.h"

#include "gateway/exchange/abandoned.h"
#include "gateway/exchange/answer.h"
#include "gateway/exchange/capture.h"
#include "gateway/exchange/postgres_state.h"
#include "gateway/exchange/record.h"
#include "gateway/exchange/usage.h"
#include "gateway/exchange/verdict.h"
#include "gateway/origin/connector.h"
#include "gateway/session/session.h"
#include "ipc/channel.h"
#include "ipc/halts.h"
#include "protocol/usage/meter.h"

#include <event2/event.h>
#include <stdlib.h>

/* A client that has closed its sending side has most likely left, but some still read. */
#define QUIT_GRACE_MS 1000

static void free_inspector_states(struct exchange *exchange)
{
    for (size_t i = 0; i < MOST_INSPECTORS; i++) {
        const struct inspector *inspector = exchange->worker->pipeline->inspectors[i];
        void *state = exchange->inspectors.states[i];
        if (state == NULL)
            continue;
        if (inspector->free != NULL)
            inspector->free(exchange, state);
        free(state);
    }
}

/* Whoever decides on an approval is told whether the request would still be sent. */
static void report_client_left(const struct exchange *exchange)
{
    if (exchange->approval.decision != CALL_WAITING || exchange->asking.call.id == 0)
        return;
    struct ipc_client_left left = {slice_of(exchange->session->id), exchange->asking.call.id};
    channel_send(exchange->worker->channel,
                 &(struct ipc_message){.type = IPC_CLIENT_LEFT, .client_left = left});
}

static void exchange_free(struct exchange *exchange)
{
    LIST_REMOVE(exchange, in_worker);
    task_leave(&exchange->task);
    if (exchange->session != NULL) {
        LIST_REMOVE(exchange, in_session);
        exchange->session->exchange_count--;
        session_release(exchange->session);
    }
    keeper_call_cancel(exchange->worker, &exchange->asking.call);
    keeper_call_cancel(exchange->worker, &exchange->tokens_left);
    postgres_state_free(exchange->postgres);
    ssh_tunnel_free(&exchange->ssh);
    connector_free(exchange->dial.connector);
    body_pipe_free(&exchange->up, exchange->worker);
    body_pipe_free(&exchange->down, exchange->worker);
    usage_meter_free(exchange->usage.meter);
    buf_free(&exchange->abandoned.close);
    scan_free(exchange->scan);
    redactor_free(exchange->redaction.redactor);
    buf_free(&exchange->redaction.made.names);
    free_inspector_states(exchange);
    form_reader_free(exchange->overrides.reader);
    buf_free(&exchange->capture);
    memory_quota_release(&exchange->hold.quota);
    secrets_release(exchange->secrets);
    tls_identity_release(exchange->leaf.identity);
    buf_free(&exchange->login.credentials);
    buf_free(&exchange->client_hello);
    buf_free(&exchange->retry.body);
    rewrite_free(&exchange->rewrite);
    arena_free(&exchange->arena);
    deadline_free(&exchange->deadline);
    if (exchange->waker != NULL)
        event_free(exchange->waker);
    exchange->tag = 0;
    free(exchange);
}

/* Of the inspectors that have run, the last with its own form of refusal may use that form. */
static bool inspector_refuses(struct exchange *exchange, const struct refusal *refusal)
{
    for (size_t i = MOST_INSPECTORS; i-- > 0;) {
        const struct inspector *inspector = exchange->worker->pipeline->inspectors[i];
        void *state = exchange->inspectors.states[i];
        if (state != NULL && inspector->refuse != NULL)
            return inspector->refuse(exchange, state, refusal);
    }
    return false;
}

/* Every exchange ends here: this answers the sandbox if it still can, logs, and frees both legs. */
static void finish(struct exchange *exchange, bool at_once)
{
    struct leg *client_leg = exchange->client_leg;
    const struct refusal refusal = {.reason = exchange->reason,
                                    .detail = exchange->detail,
                                    .rule = exchange->verdict.rule,
                                    .request_id = exchange->id,
                                    .approval = exchange->approval.id,
                                    .retry_after = exchange->retry_after,
                                    .is_model_call = exchange->is_model_call};
    bool has_news = exchange->reason != REASON_NONE && exchange->reason != REASON_CLIENT_CLOSED;
    if (has_news && exchange->postgres != NULL)
        postgres_break_off(exchange, &refusal, at_once);
    else if (has_news && exchange->status == 0)
        exchange->status = inspector_refuses(exchange, &refusal)
                               ? reason_info(refusal.reason)->status
                               : answer_refuse(client_leg, &refusal);
    else if (has_news && exchange->origin_leg != NULL && !exchange->down.whole)
        answer_break_off(client_leg, &exchange->origin_leg->in.head, &refusal);
    /* Only a reset tells either end of a bare connection that it has not had everything. */
    at_once |= has_news && exchange->is_open;
    usage_settle(exchange);
    record_finish(exchange);
    capture_keep(exchange);
    if (exchange->origin_leg != NULL)
        exchange->origin_leg->ops->release(exchange->origin_leg, at_once);
    client_leg->ops->release(client_leg, at_once);
    report_client_left(exchange);
    exchange_free(exchange);
}

enum step exchange_refuse(struct exchange *exchange, enum reason reason, const char *detail)
{
    struct slice copy;
    ENSURE(reason != REASON_NONE);
    if (exchange->reason == REASON_NONE) {
        exchange->reason = reason;
        exchange->detail = arena_copy(&exchange->arena, slice_of(detail), &copy) ? copy.ptr : NULL;
    }
    return STEP_DONE;
}

bool exchange_accept(struct exchange *exchange, enum reason reason)
{
    if (reason != REASON_NONE)
        (void)exchange_refuse(exchange, reason, NULL);
    return reason == REASON_NONE;
}

bool exchange_describe_finding(const struct exchange *exchange, char *detector, size_t size,
                               const char **place)
{
    const struct scan_finding *finding =
        exchange->scan != NULL ? scan_finding(exchange->scan) : NULL;
    if (finding == NULL)
        return false;
    text_format(detector, size, "%s:%s", scan_kind_name(finding->kind), finding->detector);
    *place = scan_place_name(finding->place);
    return true;
}

enum step exchange_refuse_scanned(struct exchange *exchange, enum reason reason)
{
    char detector[160];
    const char *place = NULL;
    struct error detail;
    if ((reason != REASON_SECRET_IN_REQUEST && reason != REASON_PATTERN_IN_REQUEST) ||
        !exchange_describe_finding(exchange, detector, sizeof detector, &place))
        return exchange_refuse(exchange, reason, NULL);
    error_format(&detail, "%s, in the %s", detector, place);
    return exchange_refuse(exchange, reason, detail.text);
}

/* A TCP client may send all that it has behind its CONNECT, close its half, and then read. */
static bool client_has_quit(const struct exchange *exchange)
{
    bool is_dialling =
        exchange->to.service == SERVICE_TCP && exchange->status == 0 && !exchange->approval.waited;
    return exchange->client_leg->peer_quit && !is_dialling && !exchange->abandoned.is_reading;
}

/* A pool keeps its connections idle for hours. TCP's keepalive finds a peer that has gone. */
static bool may_idle(const struct exchange *exchange)
{
    return exchange->is_open && !exchange->up.whole && !exchange->down.whole;
}

void exchange_progress(struct exchange *exchange)
{
    int64_t silence = worker_limits(exchange->worker)->silence_timeout;
    exchange->in_grace = client_has_quit(exchange) && silence > QUIT_GRACE_MS;
    if (!exchange->in_grace && may_idle(exchange))
        deadline_clear(&exchange->deadline);
    else
        deadline_set(&exchange->deadline, exchange->in_grace ? QUIT_GRACE_MS : silence);
}

static void on_silence(void *owner)
{
    struct exchange *exchange = tag_check(owner, EXCHANGE_TAG);
    const struct leg *client_leg = exchange->client_leg;
    bool awaits_upload = (exchange->hold.invited || exchange->kind == EXCHANGE_PASSTHROUGH) &&
                         !client_leg->ended && buf_len(&client_leg->in.body) == 0;
    enum reason reason = REASON_UPSTREAM_TIMEOUT;
    bool has_client = !exchange->abandoned.is_reading;
    if (has_client && client_leg->peer_quit)
        reason = REASON_CLIENT_CLOSED;
    else if (has_client &&
             (awaits_upload || client_leg->holding || !client_leg->ops->has_room(client_leg)))
        reason = REASON_CLIENT_TIMEOUT;
    (void)exchange_refuse(exchange, reason, "nothing moved for limits.silence_timeout");
    if (!abandoned_begin(exchange))
        finish(exchange, reason != REASON_UPSTREAM_TIMEOUT);
}

/* Discarded bytes do not count as progress, so limits.silence_timeout bounds the wait. */
static bool answer_awaits_body(struct exchange *exchange)
{
    struct leg *client_leg = exchange->client_leg;
    if (!exchange->inspected.reads_to_end || exchange->reason == REASON_NONE ||
        exchange->status != 0)
        return false;
    body_pipe_discard(exchange, &exchange->up, client_leg);
    return !client_leg->ended && client_leg->fault == REASON_NONE;
}

static void advance(void *owner)
{
    struct exchange *exchange = tag_check(owner, EXCHANGE_TAG);
    bool done = exchange->worker->pipeline->run(exchange) == STEP_DONE;
    if (done && (abandoned_begin(exchange) || answer_awaits_body(exchange)))
        return;
    if (done && !capture_awaits_body(exchange)) {
        finish(exchange, false);
    } else if ((done || client_has_quit(exchange)) && !exchange->in_grace) {
        report_client_left(exchange);
        exchange->in_grace = true;
        deadline_set(&exchange->deadline, QUIT_GRACE_MS);
    }
}

static void on_wake(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct exchange *exchange = tag_check(argument, EXCHANGE_TAG);
    task_run(&exchange->task);
}

void exchange_wake(struct exchange *exchange)
{
    task_wake(&exchange->task);
}

static void on_keeper_answer(void *asker, const struct ipc_message *answer)
{
    struct exchange *exchange = tag_check(asker, EXCHANGE_TAG);
    bool is_granted = exchange->asking.on_answer != NULL
                          ? exchange->asking.on_answer(exchange, answer)
                          : exchange_accept(exchange, answer_reason(answer, IPC_DONE));
    *exchange->asking.state = is_granted ? CALL_GRANTED : CALL_REFUSED;
    exchange_wake(exchange);
}

enum step exchange_ask(struct exchange *exchange, enum call_state *state,
                       struct ipc_message question, answer_handler *on_answer)
{
    keeper_call_ask(exchange->worker, &exchange->asking.call, question, on_keeper_answer, exchange);
    exchange->asking.state = state;
    exchange->asking.on_answer = on_answer;
    *state = CALL_WAITING;
    return STEP_WAIT;
}

void exchange_join(struct exchange *exchange, struct session *session)
{
    exchange->session = session_hold(session);
    LIST_INSERT_HEAD(&session->exchanges, exchange, in_session);
    session->exchange_count++;
    task_join(&exchange->task, session->share);
    exchange->client_leg->session = session->id;
}

/* Clients leave the port out of Host often enough that only a stated one is compared. */
static enum reason check_names(struct slice authority, const struct endpoint *to)
{
    struct slice text;
    struct host host;
    uint16_t port = 0;
    if (authority.len == 0)
        return REASON_NONE;
    if (!authority_split(authority, &text, &port) || !host_parse(text, &host))
        return REASON_BAD_HOST;
    bool same = strcmp(host.name, to->host.name) == 0 && (port == 0 || port == to->port);
    return same ? REASON_NONE : REASON_HOST_MISMATCH;
}

static enum reason locate_in_tunnel(struct exchange *exchange, const char **detail)
{
    const struct tunnel *tunnel = &exchange->client->tunnel;
    const struct head *request = exchange_request(exchange);
    exchange->to = tunnel->to;
    exchange->located = true;
    if (slice_is(request->method, "CONNECT")) {
        *detail = "a tunnel cannot hold another CONNECT";
        return REASON_BAD_REQUEST;
    }
    if (tunnel->wrong_server_name ||
        (request->scheme.len > 0 && !slice_is(request->scheme, scheme_name(tunnel->to.plain))))
        return REASON_HOST_MISMATCH;
    enum reason reason = check_names(request->authority, &tunnel->to);
    return reason != REASON_NONE ? reason : check_names(request->host, &tunnel->to);
}

enum reason exchange_locate(struct exchange *exchange, const char **detail)
{
    if (exchange->client->tunnel.session != NULL)
        return locate_in_tunnel(exchange, detail);
    const struct head *request = exchange_request(exchange);
    bool is_connect = slice_is(request->method, "CONNECT");
    if (!is_connect && request->scheme.len == 0) {
        *detail = "this is a proxy: send CONNECT or a whole URL";
        return REASON_BAD_REQUEST;
    }
    struct slice host;
    uint16_t port = 0;
    if (!authority_split(request->authority, &host, &port) || (is_connect && port == 0) ||
        !endpoint_parse(request->authority, slice_is(request->scheme, "http"), &exchange->to))
        return REASON_BAD_HOST;
    exchange->located = true;
    return is_connect ? REASON_NONE : check_names(request->host, &exchange->to);
}

bool exchange_is_halted(const struct exchange *exchange)
{
    if (exchange->session == NULL)
        return false;
    struct halt_subject subject = {.owner = slice_of(exchange->session->owner)};
    if (exchange->token.holder.ptr != NULL) {
        subject.credential = slice_of(exchange->verdict.credential);
        subject.holder = exchange->token.holder;
    }
    return halt_set_covers(&exchange->worker->halts, subject);
}

void *exchange_inspector_state(const struct exchange *exchange, const struct inspector *inspector)
{
    size_t i = 0;
    while (i < MOST_INSPECTORS && exchange->worker->pipeline->inspectors[i] != inspector)
        i++;
    ENSURE(i < MOST_INSPECTORS && exchange->inspectors.states[i] != NULL);
    return exchange->inspectors.states[i];
}

void exchange_start(struct client *client, struct leg *leg)
{
    struct worker *worker = client->worker;
    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (exchange == NULL) {
        leg->ops->release(leg, true);
        return;
    }
    exchange->tag = EXCHANGE_TAG;
    exchange->worker = worker;
    exchange->client = client;
    exchange->client_leg = leg;
    exchange->task = (struct task){.run = advance, .owner = exchange};
    exchange->up.is_upload = true;
    exchange->rewrite.verdict = &exchange->verdict;
    exchange->reason = REASON_NONE;
    exchange->started = clock_steady();
    exchange->login.credentials.secret = exchange->capture.secret = true;
    record_new_id(worker, exchange->id);
    LIST_INSERT_HEAD(&worker->exchanges, exchange, in_worker);
    if (client->tunnel.session != NULL)
        exchange_join(exchange, client->tunnel.session);

    exchange->waker = event_new(worker->base, -1, 0, on_wake, exchange);
    if (exchange->waker == NULL ||
        !deadline_init(&exchange->deadline, worker->base, on_silence, exchange)) {
        leg->ops->release(leg, true);
        exchange_free(exchange);
        return;
    }
    exchange->task.event = exchange->waker;
    leg->waker = &exchange->task;
    exchange_progress(exchange);
    exchange_wake(exchange);
}

/* Cuts among SESSION's exchanges or, if that is NULL, among all of WORKER's. */
static void cut_where(struct worker *worker, struct session *session,
                      enum reason (*reason_for)(struct exchange *))
{
    struct exchange *next =
        session != NULL ? LIST_FIRST(&session->exchanges) : LIST_FIRST(&worker->exchanges);
    while (next != NULL) {
        struct exchange *exchange = next;
        next = session != NULL ? LIST_NEXT(exchange, in_session) : LIST_NEXT(exchange, in_worker);
        if (!exchange_accept(exchange, reason_for(exchange)))
            finish(exchange, true);
    }
}

void exchanges_cut_where(struct worker *worker, enum reason (*reason_for)(struct exchange *))
{
    cut_where(worker, NULL, reason_for);
}

static void on_session_ready(struct session *session)
{
    struct exchange *exchange = NULL;
    LIST_FOREACH (exchange, &session->exchanges, in_session)
        exchange_wake(exchange);
}

static void on_new_labels(struct session *session)
{
    cut_where(session->worker, session, exchange_judge_again);
}

static enum reason why_session_ended(struct exchange *exchange)
{
    return exchange->session->ended;
}

static void on_session_end(struct session *session)
{
    cut_where(session->worker, session, why_session_ended);
}

const struct session_events exchange_session_events = {on_session_ready, on_new_labels,
                                                       on_session_end};
