/* Holding a request's body in `up.ready`, for a stage that must see it before anything is sent. */
#include "gateway/pipeline.h"

#include "gateway/session.h"
#include "http/coding.h"

void exchange_invite_body(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    const struct head go_on = {.status = 100};
    if (!exchange->invited && request->has_body && request->version != HTTP_1_0 &&
        head_has_token(request, "expect", SLICE("100-continue")))
        exchange->inner->ops->send_head(exchange->inner, &go_on, false);
    exchange->invited = true;
}

/* A body that an earlier stage held has all come, and has yet to go through the scanner. */
static uint64_t pulled(const struct flow *flow)
{
    return flow->seen_total - flow->seen;
}

enum step exchange_hold_some(struct exchange *exchange, uint64_t most)
{
    struct flow *up = &exchange->up;
    if (!exchange_request(exchange)->has_body)
        return STEP_NEXT;
    exchange_invite_body(exchange);
    while (pulled(up) <= most && flow_can_pull(up, exchange->inner)) {
        enum reason reason = flow_pull(exchange, up, exchange->inner);
        if (reason != REASON_NONE)
            return exchange_refuse_scanned(exchange, reason);
    }
    if (!claim_raise(&exchange->held, CLAIM_HELD, exchange->session->id, up->seen_total,
                     worker_limits(exchange->worker)))
        return exchange_refuse(exchange, REASON_TOO_MUCH_HELD, NULL);
    if (up->drained || pulled(up) > most)
        return STEP_NEXT;
    flow_acknowledge(up, exchange->inner);
    return STEP_WAIT;
}

enum step exchange_hold_whole(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    uint64_t most = worker_limits(exchange->worker)->held_body;
    if (request->has_length && request->length > most)
        return exchange_refuse(exchange, REASON_BODY_TOO_LARGE, NULL);
    enum step step = exchange_hold_some(exchange, most);
    if (step == STEP_NEXT && exchange->up.seen_total > most)
        return exchange_refuse(exchange, REASON_BODY_TOO_LARGE, NULL);
    return step;
}

static enum reason decode_held(struct exchange *exchange, enum coding coding)
{
    const struct limits *limits = worker_limits(exchange->worker);
    struct decoder *decoder = decoder_new(coding, limits->decompression_ratio);
    struct slice rest = buf_slice(&exchange->up.ready);
    enum decoder_status status = decoder != NULL ? DECODER_OK : DECODER_NO_MEMORY;
    while (status == DECODER_OK && buf_len(&exchange->decoded) <= limits->held_body &&
           (rest.len > 0 || decoder_has_more(decoder)))
        status = decoder_run(decoder, &rest, &exchange->decoded);
    bool whole = status == DECODER_OK && decoder_is_complete(decoder);
    decoder_free(decoder);
    if (buf_len(&exchange->decoded) > limits->held_body)
        return REASON_BODY_TOO_LARGE;
    if (!whole)
        return status == DECODER_NO_MEMORY ? REASON_OVERLOADED : REASON_UNREADABLE_REQUEST;
    return claim_raise(&exchange->held, CLAIM_HELD, exchange->session->id,
                       buf_len(&exchange->up.ready) + buf_len(&exchange->decoded), limits)
               ? REASON_NONE
               : REASON_TOO_MUCH_HELD;
}

enum step exchange_hold_decoded(struct exchange *exchange, struct slice *body)
{
    enum coding coding = coding_of_body(exchange_request(exchange));
    if (coding == CODING_UNKNOWN)
        return exchange_refuse(exchange, REASON_UNREADABLE_REQUEST, NULL);
    enum step step = exchange_hold_whole(exchange);
    *body = buf_slice(&exchange->up.ready);
    if (step != STEP_NEXT || coding == CODING_IDENTITY)
        return step;
    enum reason reason =
        buf_len(&exchange->decoded) > 0 ? REASON_NONE : decode_held(exchange, coding);
    *body = buf_slice(&exchange->decoded);
    return reason == REASON_NONE ? STEP_NEXT : exchange_refuse(exchange, reason, NULL);
}
