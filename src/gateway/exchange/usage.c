#include "gateway/exchange/usage.h"

#include "gateway/exchange/accounts.h"
#include "protocol/usage/include_usage.h"
#include "protocol/usage/meter.h"

#include <stdlib.h>

#define QUICK_FAILURE_MS 10000

struct metered_reply {
    struct filter filter;
    struct exchange *exchange;
    struct filter *decoder, *masker;
    struct usage_chunk_remover remover;
    struct buf read; /* by the meter, and not yet taken by the masker */
};

static void charge(struct exchange *exchange)
{
    uint64_t total = usage_meter_sum(exchange->usage.meter)->total;
    exchange_charge_tokens(exchange, total - exchange->usage.charged);
    exchange->usage.charged = total;
}

/*
 * A sandbox can make a call outlast the origin's patience, or break a connection with other
 * requests on it. Any other close is an outage or a stale connection, which clients retry.
 */
static bool origin_broke_by_itself(const struct exchange *exchange)
{
    const struct leg *origin_leg = exchange->origin_leg;
    return origin_leg->fault == REASON_UPSTREAM_CLOSED && !origin_leg->shared &&
           clock_steady() - exchange->started < QUICK_FAILURE_MS;
}

/*
 * An error costs nothing, and nor does an origin that fails before it answers. Under a budget, the
 * failure must be one that the sandbox cannot have caused after the model began.
 */
static bool origin_has_declined(const struct exchange *exchange)
{
    const struct leg *origin_leg = exchange->origin_leg;
    if (origin_leg == NULL)
        return true;
    if (origin_leg->has_head)
        return origin_leg->in.head.status >= 300;
    return origin_leg->fault != REASON_NONE &&
           (origin_leg->unseen || origin_leg->wants_h1 || origin_broke_by_itself(exchange) ||
            !exchange_limits_tokens(exchange));
}

/* An HTTP/2 client can hold back a request's end after the origin has had all of its length. */
static bool origin_has_request(const struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    return exchange->up.whole || exchange->origin_leg->has_head ||
           (exchange->sent && request->has_length && exchange->up.bytes >= request->length);
}

bool usage_is_awaited(const struct exchange *exchange)
{
    return exchange->usage.meter != NULL && !origin_has_declined(exchange) &&
           origin_has_request(exchange) && usage_meter_is_waiting(exchange->usage.meter);
}

void usage_note_request(struct exchange *exchange, struct slice sent)
{
    if (exchange->usage.meter != NULL)
        usage_meter_request(exchange->usage.meter, sent, clock_steady());
}

static void read_decoded(struct metered_reply *reply, struct buf *decoded, bool is_end)
{
    struct exchange *exchange = reply->exchange;
    if (!origin_has_declined(exchange)) {
        usage_meter_reply(exchange->usage.meter, buf_slice(decoded), clock_steady());
        if (is_end)
            usage_meter_finish(exchange->usage.meter, USAGE_REPLY_WHOLE, clock_steady());
        charge(exchange);
    }
    if (exchange->usage.was_added && !origin_has_declined(exchange))
        usage_chunk_remove(&reply->remover, buf_slice(decoded), is_end, &reply->read);
    else
        buf_move(&reply->read, decoded);
    buf_free(decoded);
}

static enum filter_status run_or_pass(struct filter *filter, struct buf *in, struct buf *out)
{
    if (filter != NULL)
        return filter->ops->run(filter, in, out);
    buf_move(out, in);
    return FILTER_OK;
}

static bool masker_has_work(const struct metered_reply *reply)
{
    return buf_len(&reply->read) > 0 || filter_has_more(reply->masker);
}

static enum filter_status run(struct filter *filter, struct buf *in, struct buf *out)
{
    struct metered_reply *reply = (struct metered_reply *)filter;
    enum filter_status status = FILTER_OK;
    if (!masker_has_work(reply)) {
        struct buf decoded = {0};
        status = run_or_pass(reply->decoder, in, &decoded);
        status = decoded.failed ? FILTER_NO_MEMORY : status;
        read_decoded(reply, &decoded, false);
    }
    if (status == FILTER_OK && masker_has_work(reply))
        status = run_or_pass(reply->masker, &reply->read, out);
    return reply->read.failed ? FILTER_NO_MEMORY : status;
}

static bool has_more(const struct filter *filter)
{
    const struct metered_reply *reply = (const struct metered_reply *)filter;
    return masker_has_work(reply) || filter_has_more(reply->decoder);
}

static size_t footprint(const struct filter *filter)
{
    const struct metered_reply *reply = (const struct metered_reply *)filter;
    return filter_footprint(reply->decoder) + buf_len(&reply->read) +
           filter_footprint(reply->masker);
}

static enum filter_status finish(struct filter *filter, struct buf *out)
{
    struct metered_reply *reply = (struct metered_reply *)filter;
    struct buf last = {0};
    enum filter_status status =
        reply->decoder != NULL ? reply->decoder->ops->finish(reply->decoder, &last) : FILTER_OK;
    status = last.failed ? FILTER_NO_MEMORY : status;
    read_decoded(reply, &last, status == FILTER_OK);
    while (status == FILTER_OK && masker_has_work(reply))
        status = run_or_pass(reply->masker, &reply->read, out);
    if (status == FILTER_OK && reply->masker != NULL)
        status = reply->masker->ops->finish(reply->masker, out);
    return reply->read.failed ? FILTER_NO_MEMORY : status;
}

static void free_filter(struct filter *filter)
{
    struct metered_reply *reply = (struct metered_reply *)filter;
    filter_free(reply->decoder);
    filter_free(reply->masker);
    buf_free(&reply->remover.line);
    buf_free(&reply->read);
    free(reply);
}

bool usage_watch_reply(struct exchange *exchange, struct filter *decoder)
{
    static const struct filter_ops ops = {run, has_more, footprint, finish, free_filter};
    struct metered_reply *reply = malloc(sizeof *reply);
    if (reply == NULL) {
        filter_free(decoder);
        return false;
    }
    *reply = (struct metered_reply){.filter = {&ops},
                                    .exchange = exchange,
                                    .decoder = decoder,
                                    .masker = exchange->down.filter};
    exchange->usage.is_watched = true;
    exchange->down.filter = &reply->filter;
    return true;
}

/*
 * A sandbox can bring about any other end. It can exit, which revokes its session; wait for a
 * limit; or read so slowly that the origin gives up. During a shutdown, which often stops the agent
 * too, a hang-up leaves the usage unstated only because the proxy no longer reads on.
 */
static bool is_beyond_sandbox(const struct exchange *exchange)
{
    enum reason reason = exchange->reason;
    return reason == REASON_HALTED || reason == REASON_SHUTTING_DOWN ||
           reason == REASON_STORE_UNAVAILABLE ||
           (reason == REASON_CLIENT_CLOSED && exchange->worker->draining);
}

void usage_settle(struct exchange *exchange)
{
    if (exchange->usage.meter == NULL || origin_has_declined(exchange))
        return;
    enum usage_ending ending = USAGE_REQUEST_CUT;
    if (exchange->down.whole)
        ending = USAGE_REPLY_WHOLE;
    else if (origin_has_request(exchange))
        ending = USAGE_REPLY_CUT;
    usage_meter_use_bounds(exchange->usage.meter,
                           exchange_limits_tokens(exchange) && !is_beyond_sandbox(exchange));
    usage_meter_finish(exchange->usage.meter, ending, clock_steady());
    charge(exchange);
}

struct ipc_usage usage_describe(const struct exchange *exchange)
{
    if (exchange->usage.charged == 0)
        return (struct ipc_usage){0};
    const struct usage *sum = usage_meter_sum(exchange->usage.meter);
    return (struct ipc_usage){.is_known = true,
                              .model = slice_of(sum->model),
                              .input_tokens = sum->input,
                              .output_tokens = sum->output,
                              .cached_tokens = sum->cached,
                              .cache_write_tokens = sum->cache_write,
                              .total_tokens = sum->total,
                              .estimated = sum->is_estimated};
}
