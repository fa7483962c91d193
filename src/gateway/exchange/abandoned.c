#include "gateway/exchange/abandoned.h"

#include "gateway/exchange/accounts.h"
#include "gateway/exchange/usage.h"
#include "protocol/usage/meter.h"
#include "protocol/websocket/websocket.h"

#define NORMAL_CLOSURE "\x03\xe8"

static bool client_has_left(const struct exchange *exchange)
{
    enum reason reason = exchange->reason;
    return reason == REASON_CLIENT_CLOSED || reason == REASON_CLIENT_TIMEOUT ||
           (reason != REASON_NONE && reason == exchange->client_leg->fault);
}

static bool must_read_on(const struct exchange *exchange)
{
    return usage_is_awaited(exchange) && !exchange->worker->draining &&
           exchange_limits_tokens(exchange);
}

bool abandoned_begin(struct exchange *exchange)
{
    if (exchange->abandoned.is_reading || !client_has_left(exchange) || !must_read_on(exchange))
        return false;
    exchange->abandoned.is_reading = true;
    exchange->abandoned.reason = exchange->reason;
    exchange->abandoned.detail = exchange->detail;
    exchange->abandoned.since = clock_steady();
    exchange->reason = REASON_NONE;
    exchange->detail = NULL;
    exchange->retry.is_possible = false;
    /* No more bytes pass, so a budget of bytes has nothing to refuse. */
    keeper_call_cancel(exchange->worker, &exchange->up.keeper_call);
    keeper_call_cancel(exchange->worker, &exchange->down.keeper_call);
    exchange_progress(exchange);
    exchange_wake(exchange);
    return true;
}

/* While a part of the upload waits, the origin may be in the middle of a frame. */
static void send_frame(struct exchange *exchange, struct buf *frame)
{
    struct leg *origin_leg = exchange->origin_leg;
    if (buf_len(frame) > 0 && buf_len(&exchange->up.ready) == 0 &&
        origin_leg->ops->has_room(origin_leg))
        origin_leg->ops->send_data(origin_leg, frame);
    buf_free(frame);
}

/* An origin closes a WebSocket that ignores its pings, but pings alone must not keep it open. */
static enum step keep_websocket_open(struct exchange *exchange)
{
    int64_t silent_before = clock_steady() - worker_limits(exchange->worker)->silence_timeout;
    if (exchange->abandoned.since < silent_before &&
        usage_meter_last_heard(exchange->usage.meter) < silent_before)
        return exchange_refuse(exchange, REASON_UPSTREAM_TIMEOUT,
                               "no message came for limits.silence_timeout");
    struct buf pong = {0};
    usage_meter_write_pong(exchange->usage.meter, &pong);
    send_frame(exchange, &pong);
    return STEP_WAIT;
}

enum step abandoned_read(struct exchange *exchange)
{
    struct leg *origin_leg = exchange->origin_leg;
    struct body_pipe *down = &exchange->down;
    while (exchange->usage.is_watched && usage_is_awaited(exchange) &&
           body_pipe_can_pull(down, origin_leg)) {
        if (!exchange_accept(exchange, body_pipe_pull(exchange, down, origin_leg)))
            return STEP_DONE;
        buf_free(&down->ready);
    }
    body_pipe_acknowledge(down, origin_leg);
    if (!usage_is_awaited(exchange)) {
        send_frame(exchange, &exchange->abandoned.close);
        return exchange_refuse(exchange, exchange->abandoned.reason, exchange->abandoned.detail);
    }
    if (origin_leg->fault != REASON_NONE && !body_pipe_is_resting(down))
        return exchange_refuse(exchange, origin_leg->fault, origin_leg->fault_text);
    return exchange->kind == EXCHANGE_WEBSOCKET ? keep_websocket_open(exchange) : STEP_WAIT;
}

enum reason abandoned_hold_close(struct exchange *exchange)
{
    struct buf *ready = &exchange->up.ready;
    struct slice frames = buf_slice(ready);
    if (exchange->status != 101 || !exchange_limits_tokens(exchange))
        return REASON_NONE;
    size_t start = ws_find_close(frames);
    buf_add(&exchange->abandoned.close, slice_skip(frames, start));
    buf_truncate(ready, start);
    return exchange->abandoned.close.failed ? REASON_OVERLOADED : REASON_NONE;
}

enum reason abandoned_take_close(struct exchange *exchange)
{
    struct leg *client_leg = exchange->client_leg;
    if (!must_read_on(exchange)) {
        buf_move(&exchange->up.ready, &exchange->abandoned.close);
        return REASON_NONE;
    }
    /* While a part of the reply waits, the client may be in the middle of a frame. */
    if (buf_len(&exchange->down.ready) == 0) {
        struct buf frame = {0};
        ws_write(&frame, WS_CLOSE, true, false, SLICE(NORMAL_CLOSURE));
        client_leg->ops->send_data(client_leg, &frame);
    }
    client_leg->ops->send_end(client_leg, &(struct head){0});
    return REASON_CLIENT_CLOSED;
}
