/* The stages that count the tokens of a call to a model, for a rule's `usage`. */
#include "gateway/stages/stages.h"

#include "gateway/exchange/abandoned.h"
#include "gateway/exchange/accounts.h"
#include "http/coding.h"
#include "protocol/usage/include_usage.h"
#include "protocol/usage/meter.h"

/* The eldest ancestor's rule decides, so that a child's cannot have the reply misread. */
static enum usage_format format_of(const struct verdict *verdict)
{
    enum usage_format format = USAGE_NONE;
    const struct rule *rule = NULL;
    for (size_t i = 0; (rule = verdict_rule(verdict, i)) != NULL; i++)
        format = rule->usage != USAGE_NONE ? rule->usage : format;
    return format;
}

/* A plain GET fetches a stored reply, whose tokens were counted when it was made. */
enum step stage_find_model_call(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    exchange->usage.format = format_of(&exchange->verdict);
    if (exchange->usage.format == USAGE_NONE && exchange_must_count_tokens(exchange)) {
        if (exchange->kind == EXCHANGE_PASSTHROUGH)
            return exchange_refuse(
                exchange, REASON_BUDGET_EXCEEDED,
                "tokens cannot be counted in an unread tunnel to a model's host; "
                "use the model's preset for it");
        exchange->usage.format = model_path_format(head_path(request));
    }
    exchange->is_model_call = exchange->usage.format != USAGE_NONE &&
                              (exchange->kind == EXCHANGE_WEBSOCKET || request->has_body ||
                               !verdict_is_safe(&exchange->verdict, request));
    /* An estimate rests on what the request says, and on its decoded size. */
    return exchange->is_model_call && coding_of_body(request) != CODING_IDENTITY
               ? exchange_hold_decoded(exchange)
               : STEP_NEXT;
}

static bool may_ask_for_usage(const struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    const struct rule *rule = NULL;
    bool is_taken = false;
    for (size_t i = 0; (rule = verdict_rule(&exchange->verdict, i)) != NULL; i++)
        is_taken |= rule->include_usage;
    if (!is_taken)
        return false;
    /* The proxy cannot renew a signature that the client made with a key of its own. */
    bool is_signed = exchange->verdict.credential == NULL &&
                     slice_starts(head_value(request, "authorization"), "AWS4-");
    return exchange->kind == EXCHANGE_REQUEST && request->has_body && !is_signed &&
           slice_ends(head_path(request), "/completions") && body_can_be_changed(request) &&
           exchange_limits_tokens(exchange);
}

static enum step add_include_usage(struct exchange *exchange)
{
    struct buf edited = {0};
    enum step step = STEP_NEXT;
    if (!include_usage_add(buf_slice(&exchange->up.ready), &edited)) {
        step = exchange_refuse(exchange, REASON_AMBIGUOUS_REQUEST,
                               "the body repeats stream, stream_options or include_usage, so its "
                               "tokens could not be counted; give each once");
    } else if (edited.failed) {
        step = exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    } else if (buf_len(&edited) > 0) {
        exchange_replace_body(exchange, &edited);
        exchange->usage.was_added = true;
    }
    buf_free(&edited);
    return step;
}

/* This comes early, so that the scanner, an approver and a signature all get the body that is sent.
 */
enum step stage_ask_for_usage(struct exchange *exchange)
{
    if (!exchange->is_model_call || !may_ask_for_usage(exchange))
        return STEP_NEXT;
    enum step step = exchange_hold_decoded(exchange);
    if (step == STEP_NEXT)
        step = add_include_usage(exchange);
    return step == STEP_NEXT && exchange->usage.was_added ? exchange_confirm_edit(exchange) : step;
}

/* Google's APIs take a request's members in the query too. */
static bool may_hold_prompt(const struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    return exchange->kind == EXCHANGE_WEBSOCKET || head_may_carry_bytes(request) ||
           slice_has(request->target, '?');
}

enum step stage_start_meter(struct exchange *exchange)
{
    if (!exchange->is_model_call)
        return STEP_NEXT;
    exchange->usage.meter =
        usage_meter_new(exchange->usage.format, head_path(exchange_request(exchange)),
                        exchange->kind == EXCHANGE_WEBSOCKET);
    if (exchange->usage.meter == NULL)
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    if (!may_hold_prompt(exchange))
        usage_meter_expect_no_model(exchange->usage.meter);
    usage_meter_use_bounds(exchange->usage.meter, exchange_limits_tokens(exchange));
    return STEP_NEXT;
}

enum step exchange_read_abandoned(struct exchange *exchange)
{
    const struct leg *origin_leg = exchange->origin_leg;
    enum step step = STEP_NEXT;
    if (origin_leg->has_head && origin_leg->in.head.status < 300 && !exchange->usage.is_watched)
        step = stage_open_reply(exchange);
    return step == STEP_NEXT ? abandoned_read(exchange) : step;
}
