/* Filters an MCP server's messages once they are masked, and pins the tools that they list. */
#include "gateway/inspectors/mcp_state.h"
#include "http/coding.h"
#include "protocol/mcp/stream.h"
#include "protocol/mcp/tool.h"

/* This bounds the definitions in one message, since a question to the keeper must stay small. */
#define MOST_LISTED ((size_t)1 << 20)

/*
 * One pass over a message. If it lists tools that the rule allows, the first pass gathers them for
 * the keeper, and a second shows those whose pins hold.
 */
struct pass {
    struct mcp_exchange *mcp;
    struct buf listed; /* an IPC list */
    struct slice pins;
    uint64_t denied_requests;
    bool too_large;
};

static bool shows_tool(struct pass *pass, struct slice name, struct slice item)
{
    struct slice state;
    struct slice unused;
    if (!pass->mcp->may_list)
        return false;
    if (pass->mcp->has_pins)
        return ipc_list_next(&pass->pins, &state) && ipc_list_next(&pass->pins, &unused) &&
               slice_is(state, IPC_PIN_HOLDS);
    struct buf definition = {0};
    pass->too_large = pass->too_large || !mcp_tool_define(&definition, item);
    ipc_list_add(&pass->listed, name);
    ipc_list_add(&pass->listed, buf_slice(&definition));
    pass->too_large |= pass->listed.failed;
    buf_free(&definition);
    return false;
}

static bool shows(void *context, enum mcp_listing listing, struct slice name, struct slice item)
{
    static const enum mcp_kind kinds[] = {[MCP_LISTS_TOOLS] = MCP_TOOL,
                                          [MCP_LISTS_RESOURCES] = MCP_RESOURCE,
                                          [MCP_LISTS_PROMPTS] = MCP_PROMPT};
    struct pass *pass = context;
    return mcp_action_for(pass->mcp->rules, kinds[listing], name) != MCP_DENY &&
           (listing != MCP_LISTS_TOOLS || shows_tool(pass, name, item));
}

static bool may_ask(void *context, struct slice method)
{
    struct pass *pass = context;
    bool may = mcp_server_may_ask(pass->mcp->rules, method);
    pass->denied_requests += !may;
    return may;
}

static void on_listing_pinned(void *asker, const struct ipc_message *answer)
{
    struct exchange *exchange = tag_check(asker, EXCHANGE_TAG);
    struct mcp_exchange *mcp = mcp_of(exchange);
    enum reason reason = answer_reason(answer, IPC_PINS);
    if (reason == REASON_NONE)
        buf_add(&mcp->pins, answer->pins.pins);
    if (reason != REASON_NONE || mcp->pins.failed)
        (void)exchange_refuse(exchange, reason != REASON_NONE ? reason : REASON_OVERLOADED, NULL);
    mcp->has_pins = true;
    exchange->down.paused = false;
    exchange_wake(exchange);
}

static bool rewrite(struct pass *pass, struct slice text, struct buf *out)
{
    const struct mcp_view view = {shows, may_ask, pass};
    if (pass->mcp->aliases.count == 0)
        return mcp_censor(out, text, &view);
    struct buf censored = {.limit = out->limit};
    bool ok = mcp_censor(&censored, text, &view) &&
              mcp_write_restored(out, buf_slice(&censored), &pass->mcp->aliases);
    buf_free(&censored);
    return ok;
}

static enum mcp_review review(void *context, struct slice text, struct buf *out)
{
    struct exchange *exchange = tag_check(context, EXCHANGE_TAG);
    struct mcp_exchange *mcp = mcp_of(exchange);
    struct pass pass = {
        .mcp = mcp, .listed = {.limit = MOST_LISTED}, .pins = buf_slice(&mcp->pins)};
    enum mcp_review result = MCP_REVIEW_DONE;
    if (!rewrite(&pass, text, out) || pass.too_large) {
        (void)exchange_refuse(exchange, REASON_MCP_BAD_REPLY, NULL);
        result = MCP_REVIEW_FAILED;
    } else if (buf_len(&pass.listed) > 0) {
        keeper_call_ask(exchange->worker, &mcp->keeper_call,
                        mcp_question(exchange, IPC_PIN_TOOLS, buf_slice(&pass.listed)),
                        on_listing_pinned, exchange);
        exchange->down.paused = true;
        result = MCP_REVIEW_LATER;
    } else {
        exchange->inspected.denied_requests += pass.denied_requests;
    }
    mcp->has_pins = false;
    buf_free(&mcp->pins);
    buf_free(&pass.listed);
    return result;
}

static void on_too_large(void *context)
{
    (void)exchange_refuse(tag_check(context, EXCHANGE_TAG), REASON_MCP_BAD_REPLY, NULL);
}

/* Clients read whatever answers a GET as events. */
static enum mcp_framing framing_of(const struct exchange *exchange, const struct head *reply)
{
    struct slice type = head_media_type(reply);
    bool opens_stream = slice_is(exchange_request(exchange)->method, "GET") && reply->status < 300;
    if (slice_is_nocase(type, "text/event-stream"))
        return MCP_FRAMING_EVENTS;
    return slice_is_nocase(type, "application/json") && !opens_stream ? MCP_FRAMING_JSON
                                                                      : MCP_FRAMING_NONE;
}

enum step mcp_inspect_reply(struct exchange *exchange, void *state)
{
    (void)state;
    /* The type is written afresh, since clients search the whole field for one that they know. */
    static const char *const types[] = {[MCP_FRAMING_JSON] = "application/json",
                                        [MCP_FRAMING_EVENTS] = "text/event-stream",
                                        [MCP_FRAMING_NONE] = "text/plain"};
    struct head *reply = &exchange->origin_leg->in.head;
    enum mcp_framing framing = framing_of(exchange, reply);
    if (!reply->has_body || (reply->has_length && reply->length == 0))
        return STEP_NEXT;
    if (!head_set(reply, "Content-Type", slice_of(types[framing])))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    if (framing == MCP_FRAMING_NONE && reply->status >= 300)
        return STEP_NEXT;
    const struct mcp_reviewer reviewer = {review, on_too_large, exchange,
                                          worker_limits(exchange->worker)->held_body};
    if (coding_of_body(reply) != CODING_IDENTITY ||
        (framing == MCP_FRAMING_JSON && reply->has_length && reply->length > reviewer.largest))
        return exchange_refuse(exchange, REASON_MCP_BAD_REPLY, NULL);
    reply->has_length = false;
    exchange->down.filter = mcp_stream_new(exchange->down.filter, framing, reviewer);
    return exchange->down.filter != NULL ? STEP_NEXT
                                         : exchange_refuse(exchange, REASON_OVERLOADED, NULL);
}
