/* The stages that prepare to count the tokens of a call to a model, for a rule's `usage`. */
#include "gateway/stages/stages.h"

#include "gateway/exchange/accounts.h"
#include "http/coding.h"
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

/* A request that is sent again starts a new count. */
enum step stage_start_meter(struct exchange *exchange)
{
    if (!exchange->is_model_call)
        return STEP_NEXT;
    usage_meter_free(exchange->usage.meter);
    exchange->usage.meter =
        usage_meter_new(exchange->usage.format, head_path(exchange_request(exchange)),
                        exchange->kind == EXCHANGE_WEBSOCKET);
    return exchange->usage.meter != NULL ? STEP_NEXT
                                         : exchange_refuse(exchange, REASON_OVERLOADED, NULL);
}
