/*
 * The stage that enforces `secrets: redact`. The scan that follows refuses whatever it leaves, and
 * closes the redactor once it has asked whether the body needs searching again.
 */
#include "gateway/stages/stages.h"

#include "gateway/session/session.h"
#include "http/mislabel.h"
#include "protocol/grpc/grpc.h"

#define AWS_HASH_FIELD "x-amz-content-sha256"

bool exchange_redacts(const struct exchange *exchange)
{
    const struct rule *rule = NULL;
    for (size_t i = 0; (rule = verdict_rule(&exchange->verdict, i)) != NULL; i++) {
        if (!rule->redacts || rule->git != NULL)
            return false;
    }
    return exchange->verdict.rule_count > 0;
}

enum reason exchange_open_redactor(struct exchange *exchange, enum redact_syntax syntax)
{
    struct scan_options options = {.exempts_no_credential = true};
    enum reason reason = exchange_plan_scan(exchange, &options);
    if (reason != REASON_NONE)
        return reason;
    exchange->redaction.redactor = redactor_new(&options, syntax);
    return exchange->redaction.redactor != NULL ? REASON_NONE : REASON_OVERLOADED;
}

void exchange_close_redactor(struct exchange *exchange)
{
    redactor_free(exchange->redaction.redactor);
    exchange->redaction.redactor = NULL;
}

/* A stream of messages cannot be held, and a checksum would not survive. AWS's is written anew. */
bool body_can_be_changed(const struct head *request)
{
    enum coding coding = coding_of_body(request);
    struct slice aws_hash = head_value(request, AWS_HASH_FIELD);
    for (size_t i = 0; i < request->count; i++) {
        struct slice name = request->fields[i].name;
        if (field_is_checksum(name) &&
            (coding != CODING_IDENTITY || !slice_is_nocase(name, AWS_HASH_FIELD)))
            return false;
    }
    return label_coding(request) != CODING_UNKNOWN && !coding_is_aws_chunked(request) &&
           !slice_starts(aws_hash, "STREAMING-") && !grpc_is_call(request) &&
           !scan_reads_messages(request);
}

static enum redact_syntax syntax_of(const struct head *request)
{
    if (slice_starts_nocase(head_value(request, "content-type"), "multipart/"))
        return REDACT_MIME;
    return head_declares_json(request) ? REDACT_JSON : REDACT_TEXT;
}

static bool renew_hash(struct exchange *exchange)
{
    struct head *request = &exchange->client_leg->in.head;
    char hash[SIGV4_HASH_SIZE];
    if (head_value(request, AWS_HASH_FIELD).len != sizeof hash - 1)
        return true;
    sigv4_hash(buf_slice(&exchange->up.ready), hash);
    return head_set(request, AWS_HASH_FIELD, slice_of(hash));
}

enum step exchange_confirm_edit(struct exchange *exchange)
{
    return renew_hash(exchange) ? exchange_confirm_verdict(exchange)
                                : exchange_refuse(exchange, REASON_OVERLOADED, NULL);
}

static enum step hold_and_open(struct exchange *exchange)
{
    enum step step = exchange_hold_decoded(exchange);
    if (step == STEP_NEXT)
        step = stage_load_session(exchange);
    if (step != STEP_NEXT)
        return step;
    enum reason reason = exchange_open_redactor(exchange, syntax_of(exchange_request(exchange)));
    return exchange_accept(exchange, reason) ? STEP_NEXT : STEP_DONE;
}

static enum step mask_body(struct exchange *exchange)
{
    struct body_pipe *up = &exchange->up;
    struct redactor *redactor = exchange->redaction.redactor;
    while (!redactor_is_done(redactor, &up->ready)) {
        if (body_pipe_is_resting(up))
            return STEP_WAIT;
        if (!redactor_step(redactor, &up->ready, &exchange->redaction.made) ||
            (!redactor_is_done(redactor, &up->ready) && !body_pipe_rest_if_due(exchange, up)))
            return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
        exchange_progress(exchange);
    }
    return STEP_NEXT;
}

/* A person approves one request, and nobody could be asked about each of a WebSocket's messages. */
static enum step check_handshake(struct exchange *exchange)
{
    if (exchange_holds_messages(exchange) && exchange_asks(exchange, &exchange->verdict) != 0)
        return exchange_refuse(exchange, REASON_WEBSOCKET_NOT_ALLOWED,
                               "each message would need approval; send them as requests");
    return STEP_NEXT;
}

enum step stage_redact(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    if (exchange->kind == EXCHANGE_WEBSOCKET)
        return check_handshake(exchange);
    if (exchange->kind != EXCHANGE_REQUEST || !head_may_carry_bytes(request) ||
        !exchange_redacts(exchange) || !body_can_be_changed(request))
        return STEP_NEXT;
    enum step step = exchange->redaction.redactor == NULL ? hold_and_open(exchange) : STEP_NEXT;
    if (step == STEP_NEXT)
        step = mask_body(exchange);
    if (step == STEP_NEXT && exchange->redaction.made.count > 0)
        step = exchange_confirm_edit(exchange);
    return step;
}
