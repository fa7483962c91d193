#include "gateway/exchange/usage.h"

#include "protocol/usage/meter.h"

static void charge(struct exchange *exchange)
{
    uint64_t total = usage_meter_sum(exchange->usage.meter)->total;
    exchange_charge_tokens(exchange, total - exchange->usage.charged);
    exchange->usage.charged = total;
}

/* An error costs nothing, and nor does an origin that fails before it answers. */
static bool origin_has_declined(const struct exchange *exchange)
{
    const struct leg *origin_leg = exchange->origin_leg;
    if (origin_leg == NULL)
        return true;
    return origin_leg->has_head ? origin_leg->in.head.status >= 300
                                : origin_leg->fault != REASON_NONE;
}

void usage_note_request(struct exchange *exchange, struct slice sent)
{
    if (exchange->usage.meter != NULL)
        usage_meter_request(exchange->usage.meter, sent, clock_steady());
}

void usage_note_reply(struct exchange *exchange, struct slice decoded)
{
    if (exchange->usage.meter == NULL || origin_has_declined(exchange))
        return;
    usage_meter_reply(exchange->usage.meter, decoded, clock_steady());
    if (exchange->down.drained)
        usage_meter_finish(exchange->usage.meter, USAGE_REPLY_WHOLE, clock_steady());
    charge(exchange);
}

void usage_settle(struct exchange *exchange)
{
    if (exchange->usage.meter == NULL || origin_has_declined(exchange))
        return;
    enum usage_ending ending = USAGE_REQUEST_CUT;
    if (exchange->down.whole)
        ending = USAGE_REPLY_WHOLE;
    else if (exchange->up.whole || exchange->origin_leg->has_head)
        ending = USAGE_REPLY_CUT;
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
