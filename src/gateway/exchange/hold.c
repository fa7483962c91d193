#include "gateway/exchange/hold.h"

#include "gateway/exchange/capture.h"
#include "gateway/exchange/verdict.h"
#include "gateway/session/session.h"
#include "http/mislabel.h"
#include "policy/judge/override.h"

#define RESERVE_AFTER_ONE_IN 4

void exchange_invite_body(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    const struct head go_on = {.status = 100};
    if (!exchange->hold.invited && request->has_body && request->version != HTTP_1_0 &&
        head_has_token(request, "expect", SLICE("100-continue")))
        exchange->client_leg->ops->send_head(exchange->client_leg, &go_on, false);
    exchange->hold.invited = true;
}

/* Counts the bytes through the filter. A body held earlier may yet have to pass the scanner. */
static uint64_t pulled(const struct body_pipe *body_pipe)
{
    return body_pipe->seen_total - body_pipe->seen;
}

/*
 * Growing by doubling would copy a body about twice. A declared length costs its sender nothing, so
 * the room for it is taken only once a share of it has come and been charged to the session. The
 * next pull notices a failure.
 */
static void reserve_rest(struct exchange *exchange, uint64_t most)
{
    const struct head *request = exchange_request(exchange);
    struct buf *ready = &exchange->up.ready;
    size_t held = buf_len(ready);
    if (request->has_length && request->length <= most && held < request->length &&
        held > request->length / RESERVE_AFTER_ONE_IN)
        (void)!buf_reserve(ready, (size_t)request->length - held);
}

enum step exchange_hold_some(struct exchange *exchange, uint64_t most)
{
    struct body_pipe *up = &exchange->up;
    if (!exchange_request(exchange)->has_body)
        return STEP_NEXT;
    exchange_invite_body(exchange);
    exchange->hold.awaited = most;
    while (pulled(up) <= most && body_pipe_can_pull(up, exchange->client_leg)) {
        enum reason reason = body_pipe_pull(exchange, up, exchange->client_leg);
        if (reason != REASON_NONE)
            return exchange_refuse_scanned(exchange, reason);
    }
    if (!memory_quota_raise(&exchange->hold.quota, QUOTA_HELD, exchange->session->id,
                            up->seen_total, worker_limits(exchange->worker)))
        return exchange_refuse(exchange, REASON_TOO_MUCH_HELD, NULL);
    if (up->drained || pulled(up) > most)
        return STEP_NEXT;
    reserve_rest(exchange, most);
    body_pipe_acknowledge(up, exchange->client_leg);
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

enum reason exchange_decode_held(struct exchange *exchange, struct buf *out)
{
    const struct limits *limits = worker_limits(exchange->worker);
    struct decoder *decoder =
        decoder_new(label_coding(exchange_request(exchange)), limits->decompression_ratio);
    struct slice rest = buf_slice(&exchange->up.ready);
    enum decoder_status status = decoder != NULL ? DECODER_OK : DECODER_NO_MEMORY;
    while (status == DECODER_OK && buf_len(out) <= limits->held_body &&
           (rest.len > 0 || decoder_has_more(decoder)))
        status = decoder_run(decoder, &rest, out);
    bool whole = status == DECODER_OK && decoder_is_complete(decoder);
    decoder_free(decoder);
    if (buf_len(out) > limits->held_body)
        return REASON_BODY_TOO_LARGE;
    if (!whole)
        return status == DECODER_NO_MEMORY ? REASON_OVERLOADED : REASON_UNREADABLE_REQUEST;
    return REASON_NONE;
}

static bool may_be_compressed(struct slice body)
{
    bool may_be = false;
    for (enum coding coding = CODING_GZIP; coding < CODING_COUNT; coding++) {
        struct buf given = {0};
        may_be |= mislabel_probe(coding, body, &given) != PROBE_FAILS;
        buf_free(&given);
    }
    return may_be;
}

bool exchange_held_is_mislabelled(const struct exchange *exchange, struct buf *given)
{
    const struct head *request = exchange_request(exchange);
    struct slice body = buf_slice(&exchange->up.ready);
    enum coding coding = label_coding(request);
    if (bytes_start_as_deflate(body) || (!bytes_are_text(body) && may_be_compressed(body)))
        return false;
    if (coding == CODING_IDENTITY)
        return true;
    if (coding == CODING_UNKNOWN)
        return bytes_are_text(body) &&
               !head_has_token(request, "content-encoding", SLICE("aws-chunked"));
    return body.len > 0 && mislabel_probe(coding, body, given) == PROBE_FAILS &&
           (coding == CODING_GZIP || coding == CODING_ZSTD || bytes_are_text(body));
}

void exchange_replace_body(struct exchange *exchange, struct buf *body)
{
    struct head *head = &exchange->client_leg->in.head;
    struct body_pipe *up = &exchange->up;
    buf_free(&up->ready);
    buf_move(&up->ready, body);
    head->has_length = true;
    head->length = buf_len(&up->ready);
    up->seen_total = 0;
    buf_free(&exchange->capture);
    capture_note(exchange, buf_slice(&up->ready));
    up->seen_total = head->length;
    if (exchange->signing.hash[0] != '\0')
        sigv4_hash(buf_slice(&up->ready), exchange->signing.hash);
}

bool field_is_checksum(struct slice name)
{
    static const char *const starts[] = {"content-md5", "content-digest",  "repr-digest",
                                         "digest",      "x-amz-checksum-", "x-amz-content-sha256",
                                         "x-goog-hash"};
    return slice_matches_any(name, slice_starts_nocase, starts, COUNT_OF(starts));
}

/* A client that sends a checksum of the coded bytes means those bytes, as with an S3 object. */
static bool vouches_for_coded_bytes(const struct message *request)
{
    for (size_t i = 0; i < request->head.count; i++) {
        if (field_is_checksum(request->head.fields[i].name))
            return true;
    }
    return request->trailers.count > 0;
}

static enum step decode_in_place(struct exchange *exchange)
{
    struct buf decoded = {0};
    enum coding coding = label_coding(exchange_request(exchange));
    if (coding == CODING_UNKNOWN || coding == CODING_IDENTITY)
        return exchange_refuse(exchange, REASON_UNREADABLE_REQUEST, NULL);
    if (vouches_for_coded_bytes(&exchange->client_leg->in))
        return exchange_refuse(exchange, REASON_UNREADABLE_REQUEST,
                               "a body that a rule or an approver reads is sent on uncompressed, "
                               "which its checksum or its trailers would not survive");
    enum reason reason = exchange_decode_held(exchange, &decoded);
    if (reason == REASON_NONE &&
        !memory_quota_raise(&exchange->hold.quota, QUOTA_HELD, exchange->session->id,
                            buf_len(&decoded), worker_limits(exchange->worker)))
        reason = REASON_TOO_MUCH_HELD;
    if (reason != REASON_NONE) {
        buf_free(&decoded);
        return exchange_refuse(exchange, reason, NULL);
    }
    exchange_replace_body(exchange, &decoded);
    return STEP_NEXT;
}

/* A false label goes too, so that the origin cannot find other bytes than those that are read. */
static enum step remove_coding(struct exchange *exchange)
{
    struct head *head = &exchange->client_leg->in.head;
    struct buf given = {0};
    bool is_plain = exchange_held_is_mislabelled(exchange, &given);
    buf_free(&given);
    if (!is_plain && decode_in_place(exchange) != STEP_NEXT)
        return STEP_DONE;
    head_remove(head, "content-encoding");
    rewrite_note_dropped(&exchange->rewrite, SLICE("content-encoding"));
    if (exchange->overrides.reader != NULL)
        exchange->overrides.methods |= overrides_in_body(head, buf_slice(&exchange->up.ready));
    return exchange->allowed ? exchange_confirm_verdict(exchange) : STEP_NEXT;
}

enum step exchange_hold_decoded(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    enum coding coding = coding_of_body(request);
    enum step step = exchange_hold_whole(exchange);
    return step == STEP_NEXT && coding != CODING_IDENTITY && request->has_body
               ? remove_coding(exchange)
               : step;
}

enum step exchange_hold_readable(struct exchange *exchange)
{
    return coding_is_aws_chunked(exchange_request(exchange)) ? exchange_hold_whole(exchange)
                                                             : exchange_hold_decoded(exchange);
}
