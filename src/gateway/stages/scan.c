/* The stages that scan a request, as the origin would get it but for the credential. */
#include "gateway/stages/stages.h"

#include "gateway/session/session.h"
#include "inspect/scan/outbound.h"
#include "protocol/grpc/grpc.h"

static bool is_auth_field(struct slice name, const void *unused)
{
    (void)unused;
    return rewrite_is_auth_field(name);
}

static bool is_auth_key(struct slice key, const void *unused)
{
    (void)unused;
    return rewrite_is_auth_key(key);
}

static struct scan_exemptions exemptions_for(const struct exchange *exchange)
{
    const struct verdict *verdict = &exchange->verdict;
    bool keeps_auth = true;
    for (size_t i = 0; i < verdict->rule_count; i++)
        keeps_auth &= verdict->rules[i]->keep_client_auth;
    return (struct scan_exemptions){.is_auth_field = keeps_auth ? is_auth_field : NULL,
                                    .is_auth_key = keeps_auth ? is_auth_key : NULL,
                                    .signed_query = exchange_has_given_query(exchange)};
}

enum reason exchange_plan_scan(struct exchange *exchange, struct scan_options *options)
{
    static const enum scan_mode modes[] = {
        [PATTERNS_BLOCK] = SCAN_BLOCK, [PATTERNS_LOG] = SCAN_LOG, [PATTERNS_OFF] = SCAN_OFF};
    struct worker *worker = exchange->worker;
    struct session *session = exchange->session;
    options->scratch = worker->scratch;
    options->patterns = worker->settings->patterns;
    options->mode = modes[exchange->verdict.patterns];
    options->ratio_limit = worker_limits(worker)->decompression_ratio;
    return watchlist_plan(session->watchlist, session->keyring, &exchange->to, options);
}

static enum reason open_scan(struct exchange *exchange)
{
    struct scan_options options = {0};
    enum reason reason = exchange_plan_scan(exchange, &options);
    bool sought = options.mode != SCAN_OFF || options.watched != NULL;
    if (reason != REASON_NONE || !sought)
        return reason;
    exchange->scan = scan_new(&options);
    return exchange->scan != NULL ? REASON_NONE : REASON_OVERLOADED;
}

/* An inspector may have rewritten the body, and one that is past its cap is refused when pulled. */
static bool is_cleared(const struct exchange *exchange)
{
    const struct body_pipe *up = &exchange->up;
    const struct inspector *const *inspectors = exchange->worker->pipeline->inspectors;
    for (size_t i = 0; i < MOST_INSPECTORS && inspectors[i] != NULL; i++) {
        if (inspectors[i]->applies(&exchange->verdict))
            return false;
    }
    return exchange->redaction.redactor != NULL && up->drained &&
           up->seen_total <= exchange->verdict.body_cap &&
           redactor_has_cleared(exchange->redaction.redactor, &up->ready, exchange->scan);
}

static enum scan_status start_body(struct exchange *exchange, const struct head *head)
{
    const struct head *trailers = &exchange->client_leg->in.trailers;
    enum scan_status status = scan_body_open(exchange->scan, head);
    if (status != SCAN_CLEAN)
        return status;
    if (is_cleared(exchange))
        return scan_trailers(exchange->scan, trailers);
    exchange->up.filter = outbound_filter_new(exchange->scan, trailers);
    return exchange->up.filter != NULL && body_pipe_rewind(&exchange->up, exchange->client_leg)
               ? SCAN_CLEAN
               : SCAN_NO_MEMORY;
}

static enum scan_status scan_start(struct exchange *exchange, const struct head *head)
{
    const struct scan_exemptions exemptions = exemptions_for(exchange);
    enum scan_status status = scan_head(exchange->scan, head, &exemptions);
    if (status == SCAN_CLEAN && exchange->kind == EXCHANGE_WEBSOCKET)
        return scan_messages_open(exchange->scan);
    return status == SCAN_CLEAN && head->has_body ? start_body(exchange, head) : status;
}

/* Of a tunnel that stays unread, only the name can be scanned. */
static enum scan_status scan_request(struct exchange *exchange)
{
    struct head head = {0};
    enum scan_status status = SCAN_NO_MEMORY;
    if (exchange->kind == EXCHANGE_PASSTHROUGH)
        return scan_text(exchange->scan, SCAN_IN_HOST, slice_of(exchange->to.host.name));
    if (exchange_rewrite(exchange, NULL, &head))
        status = scan_start(exchange, &head);
    head_free(&head);
    return status;
}

enum step stage_scan(struct exchange *exchange)
{
    enum step step = stage_load_session(exchange);
    if (step != STEP_NEXT)
        return step;
    enum reason reason = open_scan(exchange);
    if (reason == REASON_NONE && exchange->scan != NULL)
        reason = body_pipe_reason(exchange, &exchange->up, outbound_status(scan_request(exchange)));
    exchange_close_redactor(exchange);
    return reason == REASON_NONE ? STEP_NEXT : exchange_refuse_scanned(exchange, reason);
}

/*
 * Holding a body's start means that a small one which is refused leaves no trace at the origin. A
 * body of messages is not held, since its sender may be waiting for a reply.
 */
enum step stage_hold_start(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    bool may_fail = exchange->scan != NULL ||
                    (exchange->verdict.body_cap != SEND_NO_LIMIT && !request->has_length);
    if (!may_fail || grpc_is_call(request) ||
        (exchange->up.filter != NULL && scan_body_is_messages(exchange->scan)))
        return STEP_NEXT;
    return exchange_hold_some(exchange, worker_limits(exchange->worker)->scan_hold);
}
