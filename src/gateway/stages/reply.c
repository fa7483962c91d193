/* The stages around the head of the origin's reply. */
#include "gateway/stages/stages.h"

#include "gateway/exchange/accounts.h"
#include "gateway/exchange/usage.h"
#include "gateway/origin/parent.h"
#include "gateway/session/session.h"
#include "http/mislabel.h"
#include "inspect/mask/charset.h"
#include "inspect/mask/members.h"
#include "inspect/mask/sniff.h"
#include "protocol/grpc/grpc.h"
#include "protocol/websocket/frames.h"
#include "protocol/websocket/websocket.h"

#define PARTIAL_CONTENT 206

/* A request that may have arrived is sent again only if it is idempotent. */
static bool may_retry(const struct exchange *exchange)
{
    const struct leg *origin_leg = exchange->origin_leg;
    bool idempotent = verdict_is_idempotent(&exchange->verdict, exchange_request(exchange));
    return exchange->retry.is_possible &&
           (origin_leg->unseen || ((origin_leg->stale || origin_leg->wants_h1) && idempotent));
}

static enum step hear_parent(struct exchange *exchange)
{
    struct error problem;
    return parent_has_refused(&exchange->origin_leg->in.head, &problem)
               ? exchange_refuse(exchange, REASON_PARENT_FAILED, problem.text)
               : STEP_NEXT;
}

enum step stage_await_reply(struct exchange *exchange)
{
    const struct leg *origin_leg = exchange->origin_leg;
    if (origin_leg->wants_h1)
        pool_note_h1_only(&exchange->session->pool, &exchange->to);
    if (origin_leg->fault != REASON_NONE && may_retry(exchange))
        return exchange_retry(exchange);
    /* A reply that is already known to be malformed gets an answer of ours, not half of itself. */
    if (origin_leg->fault == REASON_BAD_RESPONSE ||
        (origin_leg->fault != REASON_NONE && !origin_leg->has_head))
        return exchange_refuse(exchange, origin_leg->fault, origin_leg->fault_text);
    /* Such a tunnel has no reply to wait for, and its client's leg may not be raw yet. */
    if (exchange->to.service != SERVICE_HTTP)
        return STEP_NEXT;
    enum reason reason = exchange_upload(exchange);
    if (reason != REASON_NONE)
        return exchange_refuse_scanned(exchange, reason);
    if (!origin_leg->has_head)
        return STEP_WAIT;
    return exchange->dial.to_parent ? hear_parent(exchange) : STEP_NEXT;
}

static bool mask_head(const struct exchange *exchange, struct head *head)
{
    if (exchange->secrets == NULL)
        return true;
    if (grpc_is_call(exchange_request(exchange)))
        grpc_drop_secret_metadata(exchange->secrets, head);
    return reply_mask_head(exchange->secrets, head);
}

bool exchange_clean_reply(struct exchange *exchange, struct head *trailers)
{
    if (exchange->kind == EXCHANGE_PASSTHROUGH)
        return true; /* It has no fields, and no plan for rewriting them. */
    rewrite_response(&exchange->rewrite, trailers);
    return mask_head(exchange, trailers);
}

static enum step switch_to_websocket(struct exchange *exchange, struct head *head)
{
    const char *fault = exchange->kind == EXCHANGE_WEBSOCKET
                            ? ws_check_response(exchange_request(exchange), head)
                            : "the origin switched protocols unasked";
    if (fault != NULL)
        return exchange_refuse(exchange, REASON_BAD_RESPONSE, fault);
    exchange->up.whole = false;
    exchange->up.filter = exchange_reads_messages(exchange) ? messages_filter_new(exchange)
                                                            : frames_to_server(exchange->scan);
    exchange->down.filter = frames_to_client(exchange->secrets);
    head->has_length = false;
    if (exchange->up.filter == NULL || exchange->down.filter == NULL ||
        (exchange->is_model_call && !usage_watch_reply(exchange, NULL)) ||
        !exchange_clean_reply(exchange, head) || !ws_mark_upgrade(head))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    exchange->client_leg->ops->send_head(exchange->client_leg, head, false);
    exchange->status = head->status;
    exchange->client_leg->ops->go_raw(exchange->client_leg);
    exchange->origin_leg->ops->go_raw(exchange->origin_leg);
    return STEP_NEXT;
}

static bool gets_a_credential(const struct exchange *exchange)
{
    const struct credential *credential = NULL;
    for (size_t i = 0; (credential = keyring_at(exchange->session->keyring, i)) != NULL; i++) {
        if (dest_list_includes(&credential->dest_list, &exchange->to))
            return true;
    }
    return false;
}

bool exchange_widen_range(struct exchange *exchange, struct head *head)
{
    /* HTTP defines ranges only for GET, and a part of the reply would lack its usage. */
    if (exchange->is_model_call) {
        head_remove(head, "range");
        head_remove(head, "request-range");
    }
    if (exchange->range.is_past_end)
        return true;
    /* To change a range that the client has signed would void the signature. */
    if (exchange->secrets == NULL || (range_is_signed(head) && !gets_a_credential(exchange))) {
        exchange->range = (struct range){.kind = RANGE_EXEMPT};
        return true;
    }
    return range_widen(&exchange->range, exchange->secrets, head);
}

enum filter_status filter_open_reply(struct filter **filter, struct secrets *secrets,
                                     const struct head *request, struct head *response,
                                     uint64_t ratio_limit)
{
    if (!grpc_is_reply(request, response) && !grpc_may_compress(response))
        return sniff_filter_open(filter, secrets, request, response, ratio_limit);
    if (coding_of_body(response) != CODING_IDENTITY)
        return FILTER_UNREADABLE;
    *filter = grpc_filter_new(secrets, response, ratio_limit);
    return *filter != NULL ? FILTER_OK : FILTER_NO_MEMORY;
}

/* A rule's `mask`, `mcp` and `usage` need the content decoded, whatever was negotiated. */
static bool reads_content(const struct exchange *exchange)
{
    const struct rule *rule = NULL;
    for (size_t i = 0; (rule = verdict_rule(&exchange->verdict, i)) != NULL; i++) {
        if (rule->mask_count > 0 || rule->mcp != NULL)
            return true;
    }
    return exchange->is_model_call;
}

/* Those rules would refuse a label such as `none`, which servers put on a stream of events. */
static bool must_lose_label(const struct exchange *exchange, const struct head *head)
{
    return coding_of_body(head) == CODING_UNKNOWN && label_coding(head) == CODING_IDENTITY &&
           reads_content(exchange) && !reply_is_part(head) && !grpc_may_compress(head);
}

static enum filter_status open_filter(struct exchange *exchange, struct secrets *secrets,
                                      struct head *head)
{
    if (must_lose_label(exchange, head)) {
        head_remove(head, "content-encoding");
        return sniff_filter_open_plain(&exchange->down.filter, secrets);
    }
    struct field offer = {SLICE("accept-encoding"), head_value(head, "content-encoding"), false};
    const struct head offering = {.fields = &offer, .count = 1};
    bool must_decode = reads_content(exchange) && coding_of_body(head) != CODING_IDENTITY;
    return filter_open_reply(&exchange->down.filter, secrets,
                             must_decode ? &offering : exchange_request(exchange), head,
                             worker_limits(exchange->worker)->decompression_ratio);
}

/* A session with no secrets has no filter yet, and so nothing that would decode the body. */
static enum reason open_decoder(struct exchange *exchange, struct head *head)
{
    if (exchange->down.filter != NULL || coding_of_body(head) == CODING_IDENTITY)
        return REASON_NONE;
    struct secrets *none = secrets_new(NULL, 0);
    enum filter_status status = none == NULL ? FILTER_NO_MEMORY : open_filter(exchange, none, head);
    secrets_release(none);
    return body_pipe_reason(exchange, &exchange->down, status);
}

static enum step ask_for_whole(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    if (exchange->range.needs_whole || exchange->approval.waited || request->has_body ||
        !verdict_is_safe(&exchange->verdict, request))
        return exchange_refuse(exchange, REASON_UNREADABLE_CODING,
                               "it is a range of a coded object, which cannot be fetched whole "
                               "for this request: send no Range");
    /* With no body to send again, an earlier retry is no obstacle. */
    exchange->range.needs_whole = exchange->retry.is_possible = true;
    return exchange_retry(exchange);
}

static const char *explain_unreadable(const struct head *head)
{
    return reply_lacks_start(head)
               ? "it is a part of a coded object: ask for the whole, or for one Range of bytes"
               : "ask for it, or store it, uncompressed or in gzip, deflate, br or zstd";
}

static enum step open_masking(struct exchange *exchange, struct head *head)
{
    if (!charset_is_readable(head))
        return exchange_refuse(exchange, REASON_UNREADABLE_CODING,
                               "its charset is UTF-7 or EBCDIC: ask for UTF-8");
    if (!range_label_whole(&exchange->range, exchange_request(exchange), head))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    enum coded_part part = range_judge_coding(&exchange->range, exchange->secrets, &exchange->to,
                                              exchange_request(exchange), head);
    if (part == PART_NEEDS_WHOLE)
        return ask_for_whole(exchange);
    if (part == PART_TOO_LARGE)
        return exchange_refuse(exchange, REASON_UNREADABLE_CODING,
                               "it is a range of a coded object that is over 1 GiB or of unknown "
                               "size: send no Range (for `aws s3`, raise multipart_threshold)");
    struct head uncoded = {.has_body = true};
    enum filter_status status =
        open_filter(exchange, exchange->secrets, part == PART_AS_IT_IS ? &uncoded : head);
    const char *fault = status == FILTER_UNREADABLE ? explain_unreadable(head) : NULL;
    if (status == FILTER_OK)
        status =
            range_trim(&exchange->range, exchange->secrets, head, &exchange->down.filter, &fault);
    enum reason reason = body_pipe_reason(exchange, &exchange->down, status);
    return reason == REASON_NONE ? STEP_NEXT : exchange_refuse(exchange, reason, fault);
}

/* The body is decoded, then counted, and only then masked. */
static enum step open_counting(struct exchange *exchange, struct head *head)
{
    if (!exchange_accept(exchange, open_decoder(exchange, head)))
        return STEP_DONE;
    if (coding_of_body(head) != CODING_IDENTITY && !reply_is_empty(head) && head->status < 300 &&
        exchange_limits_tokens(exchange))
        return exchange_refuse(exchange, REASON_UNREADABLE_CODING,
                               "its tokens cannot be counted: send Accept-Encoding: identity");
    struct filter *decoder = exchange->down.filter;
    exchange->down.filter = NULL;
    enum step step = exchange->secrets != NULL ? open_masking(exchange, head) : STEP_NEXT;
    if (step != STEP_NEXT) {
        filter_free(decoder);
        return step;
    }
    /* The client will not get the chunk that only the proxy asked for. */
    head->has_length &= !exchange->usage.was_added || head->status >= 300 || reply_is_empty(head);
    return usage_watch_reply(exchange, decoder)
               ? STEP_NEXT
               : exchange_refuse(exchange, REASON_OVERLOADED, NULL);
}

enum step stage_open_reply(struct exchange *exchange)
{
    struct head *head = &exchange->origin_leg->in.head;
    enum step step = exchange_load_secrets(exchange);
    if (step != STEP_NEXT)
        return step;
    /* Clients read the origin's own 416, such as S3's InvalidRange, to learn where a file ends. */
    if (exchange->retry.is_possible &&
        verdict_is_safe(&exchange->verdict, exchange_request(exchange)) &&
        range_is_past_end(&exchange->range, exchange->secrets, head)) {
        exchange->range = (struct range){.is_past_end = true};
        return exchange_retry(exchange);
    }
    exchange->retry.is_possible = false;
    buf_free(&exchange->retry.body);
    if (exchange->kind == EXCHANGE_PASSTHROUGH || head->status == 101)
        return STEP_NEXT;
    rewrite_response(&exchange->rewrite, head);
    if (exchange->is_model_call)
        return open_counting(exchange, head);
    if (exchange->secrets != NULL)
        return open_masking(exchange, head);
    return !must_lose_label(exchange, head) ||
                   exchange_accept(exchange, open_decoder(exchange, head))
               ? STEP_NEXT
               : STEP_DONE;
}

static void list_names(const struct verdict *verdict, struct buf *names)
{
    const struct rule *rule = NULL;
    for (size_t i = 0; (rule = verdict_rule(verdict, i)) != NULL; i++) {
        for (size_t j = 0; j < rule->mask_count; j++)
            buf_add(names, slice_make(rule->mask[j], strlen(rule->mask[j]) + 1));
    }
}

static enum step add_filter(struct exchange *exchange, struct head *head, struct slice names)
{
    if (head->status == PARTIAL_CONTENT ||
        (head->status == 200 && slice_starts_nocase(head_value(head, "content-range"), "bytes")))
        return exchange_refuse(exchange, REASON_SECRET_IN_RESPONSE,
                               "the rule has 'mask', which needs the whole reply: send no Range");
    enum reason reason = open_decoder(exchange, head);
    if (reason != REASON_NONE)
        return exchange_refuse(exchange, reason, NULL);
    if (coding_of_body(head) != CODING_IDENTITY || charset_is_foreign(head))
        return exchange_refuse(
            exchange, REASON_SECRET_IN_RESPONSE,
            "the rule has 'mask', which cannot read this reply's coding or charset");
    exchange->down.filter = members_filter_new(exchange->down.filter, names);
    return exchange->down.filter != NULL ? STEP_NEXT
                                         : exchange_refuse(exchange, REASON_OVERLOADED, NULL);
}

/* Enforces a rule's `mask`, which names the JSON members that hold other credentials. */
enum step stage_mask_members(struct exchange *exchange)
{
    struct head *head = &exchange->origin_leg->in.head;
    struct buf names = {0};
    enum step step = STEP_NEXT;
    list_names(&exchange->verdict, &names);
    if (names.failed)
        step = exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    else if (buf_len(&names) > 0 && head->has_body && !(head->has_length && head->length == 0))
        step = add_filter(exchange, head, buf_slice(&names));
    buf_free(&names);
    return step;
}

enum step stage_send_reply_head(struct exchange *exchange)
{
    struct head *head = &exchange->origin_leg->in.head;
    enum step step = exchange_load_secrets(exchange);
    if (step != STEP_NEXT)
        return step;
    exchange_progress(exchange);
    if (exchange->kind == EXCHANGE_PASSTHROUGH)
        return STEP_NEXT;
    if (head->status == 101)
        return switch_to_websocket(exchange, head);
    if (!mask_head(exchange, head) || !exchange_hint_at_client_cert(exchange, head))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    exchange_note_locations(exchange, head);
    struct head sent = *head;
    sent.length -= sent.has_length ? exchange->range.excess : 0;
    exchange->client_leg->ops->send_head(exchange->client_leg, &sent, false);
    exchange->status = head->status;
    exchange->down.whole = !head->has_body;
    return STEP_NEXT;
}
