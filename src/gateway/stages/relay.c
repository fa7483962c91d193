/* Moves bodies both ways. A side is read only while the other has room, so memory stays flat. */
#include "gateway/stages/stages.h"

#include "gateway/exchange/abandoned.h"
#include "gateway/exchange/postgres_state.h"
#include "gateway/exchange/usage.h"
#include "protocol/usage/meter.h"

#define LARGEST_REPLAY ((size_t)64 << 10)

static void keep_for_replay(struct exchange *exchange, struct slice data)
{
    exchange->retry.is_possible &= buf_len(&exchange->retry.body) + data.len <= LARGEST_REPLAY;
    if (exchange->retry.is_possible)
        buf_add(&exchange->retry.body, data);
    exchange->retry.is_possible &= !exchange->retry.body.failed;
    if (!exchange->retry.is_possible)
        buf_free(&exchange->retry.body);
}

enum step exchange_retry(struct exchange *exchange)
{
    struct body_pipe *up = &exchange->up;
    ENSURE(exchange->retry.is_possible);
    exchange->origin_leg->ops->release(exchange->origin_leg, true);
    exchange->origin_leg = NULL;
    exchange->retry.is_used = true;
    usage_meter_free(exchange->usage.meter);
    exchange->usage.meter = NULL;
    up->bytes = 0;
    buf_move(&exchange->retry.body, &up->ready);
    buf_move(&up->ready, &exchange->retry.body);
    return up->ready.failed ? exchange_refuse(exchange, REASON_OVERLOADED, NULL) : STEP_REDIAL;
}

/* A body that was held goes on in pieces, so that it is not copied whole into other buffers. */
static size_t piece_size(const struct exchange *exchange, const struct body_pipe *body_pipe)
{
    size_t most = worker_limits(exchange->worker)->body_buffer;
    return buf_len(&body_pipe->ready) > most ? most / 2 : buf_len(&body_pipe->ready);
}

static bool pass_data(struct exchange *exchange, struct body_pipe *body_pipe, struct leg *to)
{
    size_t size = piece_size(exchange, body_pipe);
    struct buf piece = {0};
    body_pipe->credit -= size_min(body_pipe->credit, size);
    if (size < buf_len(&body_pipe->ready)) {
        buf_add(&piece, slice_head(buf_slice(&body_pipe->ready), size));
        buf_drop(&body_pipe->ready, buf_len(&piece));
    } else {
        buf_move(&piece, &body_pipe->ready);
    }
    if (piece.failed)
        return false;
    body_pipe->bytes += buf_len(&piece);
    if (body_pipe->is_upload)
        usage_note_request(exchange, buf_slice(&piece));
    if (body_pipe->is_upload)
        keep_for_replay(exchange, buf_slice(&piece));
    else if (exchange->postgres != NULL)
        pg_position_advance(&exchange->postgres->position, buf_slice(&piece));
    else
        ssh_tunnel_watch(exchange, buf_slice(&piece));
    to->ops->send_data(to, &piece);
    exchange_progress(exchange);
    return true;
}

static bool pass_end(struct exchange *exchange, struct body_pipe *body_pipe, struct leg *from,
                     struct leg *to)
{
    struct head *trailers = &from->in.trailers;
    if (!body_pipe->is_upload && !exchange_clean_reply(exchange, trailers))
        return false;
    to->ops->send_end(to, trailers);
    body_pipe->whole = true;
    if (exchange->is_open)
        exchange_progress(exchange);
    return true;
}

/* A request's trailers carry data like any other bytes. */
static bool end_is_paid(struct exchange *exchange, struct body_pipe *body_pipe, struct leg *from)
{
    struct head *trailers = &from->in.trailers;
    if (!body_pipe->is_upload)
        return true;
    rewrite_request_trailers(&exchange->rewrite, trailers);
    return exchange_afford(exchange, body_pipe, head_fields_size(trailers));
}

static enum reason pull(struct exchange *exchange, struct body_pipe *body_pipe, struct leg *from)
{
    enum reason reason = body_pipe_pull(exchange, body_pipe, from);
    return reason == REASON_NONE && body_pipe->is_upload && exchange->kind == EXCHANGE_WEBSOCKET
               ? abandoned_hold_close(exchange)
               : reason;
}

static enum reason move(struct exchange *exchange, struct body_pipe *body_pipe, struct leg *from,
                        struct leg *to)
{
    enum reason reason = REASON_NONE;
    while (reason == REASON_NONE && !body_pipe->whole) {
        bool has_room = to->ops->has_room(to);
        bool is_empty = buf_len(&body_pipe->ready) == 0;
        /* The end needs no room, and the peer may not read until it has come. */
        bool only_end = from->ended && buf_len(&from->in.body) == 0;
        if (is_empty && body_pipe->is_upload && buf_len(&exchange->abandoned.close) > 0)
            reason = abandoned_take_close(exchange);
        else if (is_empty && body_pipe->drained && end_is_paid(exchange, body_pipe, from))
            reason = pass_end(exchange, body_pipe, from, to) ? REASON_NONE : REASON_OVERLOADED;
        else if (is_empty && body_pipe_can_pull(body_pipe, from) && (has_room || only_end))
            reason = pull(exchange, body_pipe, from);
        else if (!is_empty && has_room &&
                 exchange_afford(exchange, body_pipe, piece_size(exchange, body_pipe)))
            reason = pass_data(exchange, body_pipe, to) ? REASON_NONE : REASON_OVERLOADED;
        else
            break;
    }
    /* The sender may go on only when what it sent has left us. */
    if (buf_len(&body_pipe->ready) == 0 && to->ops->has_room(to))
        body_pipe_acknowledge(body_pipe, from);
    return reason;
}

enum reason exchange_upload(struct exchange *exchange)
{
    struct leg *origin_leg = exchange->origin_leg;
    if (origin_leg->fault != REASON_NONE || origin_leg->peer_quit)
        return REASON_NONE;
    enum reason reason = move(exchange, &exchange->up, exchange->client_leg, origin_leg);
    /* A held body that has yet to pass the scanner is back in the client's leg. */
    if (buf_len(&exchange->up.ready) == 0 &&
        buf_len(&exchange->client_leg->in.body) <= worker_limits(exchange->worker)->body_buffer)
        memory_quota_release(&exchange->hold.quota);
    return reason;
}

/* An origin may answer before it has the whole request, and still want the rest. */
static bool origin_needs_no_more(const struct exchange *exchange)
{
    const struct leg *origin_leg = exchange->origin_leg;
    return (exchange->up.whole && !origin_leg->holding) || exchange->status >= 300 ||
           origin_leg->peer_quit || origin_leg->fault != REASON_NONE;
}

enum step stage_relay(struct exchange *exchange)
{
    struct leg *origin_leg = exchange->origin_leg;
    struct body_pipe *down = &exchange->down;
    /* A credential may have changed since this last ran, and the reply may hold its new secret. */
    enum step step = exchange_load_secrets(exchange);
    if (step != STEP_NEXT)
        return step;
    enum reason reason = exchange_upload(exchange);
    if (reason == REASON_NONE)
        reason = move(exchange, down, origin_leg, exchange->client_leg);
    if (reason != REASON_NONE) {
        step = exchange_refuse_scanned(exchange, reason);
        messages_tell_refusal(exchange);
        return step;
    }
    if (exchange->client_leg->holding)
        return STEP_WAIT;
    if (down->whole)
        return origin_needs_no_more(exchange) ? STEP_DONE : STEP_WAIT;
    if (origin_leg->fault != REASON_NONE && buf_len(&down->ready) == 0 &&
        !body_pipe_can_pull(down, origin_leg))
        return exchange_refuse(exchange, origin_leg->fault, origin_leg->fault_text);
    return STEP_WAIT;
}
