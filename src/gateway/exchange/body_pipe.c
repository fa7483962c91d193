#include "gateway/exchange/body_pipe.h"

#include "gateway/exchange/capture.h"
#include "gateway/exchange/verdict.h"
#include "gateway/session/session.h"

void body_pipe_free(struct body_pipe *body_pipe, struct worker *worker)
{
    keeper_call_cancel(worker, &body_pipe->keeper_call);
    deadline_free(&body_pipe->rest);
    filter_free(body_pipe->filter);
    body_pipe->filter = NULL;
    memory_quota_release(&body_pipe->memory_quota);
    buf_free(&body_pipe->ready);
}

enum reason body_pipe_reason(const struct exchange *exchange, const struct body_pipe *body_pipe,
                             enum filter_status status)
{
    static const enum reason reasons[][2] = {
        [FILTER_OK] = {REASON_NONE, REASON_NONE},
        [FILTER_UNREADABLE] = {REASON_UNREADABLE_CODING, REASON_UNREADABLE_REQUEST},
        [FILTER_TOO_DENSE] = {REASON_DECOMPRESSION_LIMIT, REASON_UNREADABLE_REQUEST},
        [FILTER_HAS_SECRET] = {REASON_SECRET_IN_RESPONSE, REASON_SECRET_IN_REQUEST},
        [FILTER_MALFORMED] = {REASON_BAD_RESPONSE, REASON_BAD_REQUEST},
        [FILTER_CUT_SHORT] = {REASON_UPSTREAM_CLOSED, REASON_CLIENT_CLOSED},
        [FILTER_NO_MEMORY] = {REASON_OVERLOADED, REASON_OVERLOADED},
    };
    enum reason reason = reasons[status][body_pipe->is_upload];
    if (reason == REASON_SECRET_IN_REQUEST && scan_finding(exchange->scan)->kind == SCAN_PATTERN)
        return REASON_PATTERN_IN_REQUEST;
    return reason;
}

static bool has_data(const struct body_pipe *body_pipe, const struct leg *from)
{
    return buf_len(&from->in.body) > 0 || filter_has_more(body_pipe->filter);
}

bool body_pipe_can_pull(const struct body_pipe *body_pipe, const struct leg *from)
{
    return !body_pipe->drained && !body_pipe->paused && !body_pipe_is_resting(body_pipe) &&
           (from->ended || has_data(body_pipe, from));
}

/* A decoder's window is as large as its sender likes, up to 16 MiB. */
static bool afford_filter(struct exchange *exchange, struct body_pipe *body_pipe)
{
    const struct limits *limits = worker_limits(exchange->worker);
    size_t size = filter_footprint(body_pipe->filter);
    return size <= limits->body_buffer ||
           memory_quota_raise(&body_pipe->memory_quota, QUOTA_DECODERS, exchange->session->id, size,
                              limits);
}

static void note_arrivals(struct exchange *exchange, struct body_pipe *body_pipe,
                          const struct leg *from)
{
    struct slice fresh = slice_skip(buf_slice(&from->in.body), body_pipe->seen);
    if (body_pipe->is_upload)
        capture_note(exchange, fresh);
    body_pipe->seen_total += fresh.len;
    body_pipe->seen += fresh.len;
    body_pipe->owes_acknowledgement |= fresh.len > 0;
}

static enum filter_status step_filter(struct body_pipe *body_pipe, struct leg *from)
{
    struct filter *filter = body_pipe->filter;
    if (filter == NULL) {
        buf_move(&body_pipe->ready, &from->in.body);
        body_pipe->finished = from->ended;
        return FILTER_OK;
    }
    if (has_data(body_pipe, from))
        return filter->ops->run(filter, &from->in.body, &body_pipe->ready);
    body_pipe->finished = true;
    return filter->ops->finish(filter, &body_pipe->ready);
}

static void on_rested(void *owner)
{
    exchange_wake(tag_check(owner, EXCHANGE_TAG));
}

/* One read can decode to a thousand times its size, which takes seconds to search. */
bool body_pipe_rest_if_due(struct exchange *exchange, struct body_pipe *body_pipe)
{
    if (!share_is_spent(exchange->session->share))
        return true;
    if (body_pipe->rest.timer == NULL &&
        !deadline_init(&body_pipe->rest, exchange->worker->base, on_rested, exchange))
        return false;
    deadline_set(&body_pipe->rest, 0);
    return true;
}

enum reason body_pipe_pull(struct exchange *exchange, struct body_pipe *body_pipe, struct leg *from)
{
    struct slice fresh = slice_skip(buf_slice(&from->in.body), body_pipe->seen);
    note_arrivals(exchange, body_pipe, from);
    enum reason reason =
        body_pipe->is_upload ? exchange_read_overrides(exchange, fresh) : REASON_NONE;
    if (reason != REASON_NONE)
        return reason;
    if (body_pipe->is_upload && exchange->allowed &&
        body_pipe->seen_total > exchange->verdict.body_cap)
        return REASON_BODY_NOT_ALLOWED;
    exchange_progress(exchange);
    enum filter_status status = step_filter(body_pipe, from);
    body_pipe->seen = buf_len(&from->in.body);
    if (status != FILTER_OK || body_pipe->ready.failed)
        return body_pipe_reason(exchange, body_pipe,
                                status != FILTER_OK ? status : FILTER_NO_MEMORY);
    body_pipe->drained = body_pipe->finished && !has_data(body_pipe, from);
    if (has_data(body_pipe, from) && !body_pipe_rest_if_due(exchange, body_pipe))
        return REASON_OVERLOADED;
    return body_pipe->filter == NULL || afford_filter(exchange, body_pipe) ? REASON_NONE
                                                                           : REASON_TOO_MUCH_HELD;
}

bool body_pipe_rewind(struct body_pipe *body_pipe, struct leg *from)
{
    body_pipe->seen += buf_len(&body_pipe->ready);
    body_pipe->finished = body_pipe->drained = false;
    buf_move(&body_pipe->ready, &from->in.body);
    buf_move(&from->in.body, &body_pipe->ready);
    return !from->in.body.failed;
}

void body_pipe_discard(struct exchange *exchange, struct body_pipe *body_pipe, struct leg *from)
{
    note_arrivals(exchange, body_pipe, from);
    buf_free(&from->in.body);
    body_pipe->seen = 0;
    body_pipe_acknowledge(body_pipe, from);
}

void body_pipe_acknowledge(struct body_pipe *body_pipe, struct leg *from)
{
    if (body_pipe->owes_acknowledgement && buf_len(&from->in.body) == 0) {
        body_pipe->owes_acknowledgement = false;
        from->ops->taken(from);
    }
}
