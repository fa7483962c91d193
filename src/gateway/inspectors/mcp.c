/* The MCP inspector judges a client's messages. mcp_reply.c filters the server's. */
#include "base/encode.h"
#include "gateway/exchange/answer.h"
#include "gateway/exchange/hold.h"
#include "gateway/exchange/scope_json.h"
#include "gateway/exchange/verdict.h"
#include "gateway/inspectors/mcp_state.h"
#include "protocol/mcp/judge.h"
#include "protocol/mcp/message.h"
#include "protocol/mcp/tool.h"

#include <sodium.h>

#define PAYLOAD_FIELD "X-Amz-Content-SHA256"

static void free_state(struct exchange *exchange, void *state)
{
    struct mcp_exchange *mcp = state;
    struct buf *const bufs[] = {
        &mcp->server,     &mcp->ids,   &mcp->called, &mcp->subject,
        &mcp->operations, &mcp->names, &mcp->pins,   &mcp->aliases.originals};
    keeper_call_cancel(exchange->worker, &mcp->keeper_call);
    for (size_t i = 0; i < COUNT_OF(bufs); i++)
        buf_free(bufs[i]);
}

static void write_error(struct buf *out, const struct refusal *refusal)
{
    const struct reason_info *info = reason_info(refusal->reason);
    struct buf text = {0};
    refusal_write_line(&text, refusal);
    buf_printf(out, "{\"code\":%u,\"message\":", info->status);
    json_quote(out, buf_slice(&text));
    buf_printf(out, ",\"data\":{\"error\":\"%s\",\"rule\":", info->code);
    json_quote(out, slice_of(refusal->rule));
    buf_printf(out, ",\"request_id\":\"%s\"}}", refusal->request_id);
    buf_free(&text);
}

/*
 * The refusal has status 200: any other makes clients fall back, start a login, or hide it from the
 * model.
 */
static bool refuse(struct exchange *exchange, void *state, const struct refusal *refusal)
{
    const struct mcp_exchange *mcp = state;
    const struct buf *ids = &mcp->ids;
    if (buf_len(ids) == 0 || ids->failed || reason_info(refusal->reason)->status == 407)
        return false;
    struct buf error = {0};
    struct buf body = {0};
    write_error(&error, refusal);
    mcp_write_errors(&body, buf_slice(ids), buf_slice(&error));
    bool ok = !error.failed && !body.failed;
    if (ok)
        answer_refuse_as(exchange->client_leg, refusal, "application/json", &body);
    buf_free(&error);
    buf_free(&body);
    return ok;
}

static void add_to_summary(struct buf *summary, struct slice item)
{
    if (item.len > 0 && buf_len(summary) > 0)
        buf_add_byte(summary, ',');
    /* A long item is not cut, or the start of a secret could escape masking. */
    buf_add(summary, item.len <= MCP_LONGEST_NAME ? item : SLICE("(too long)"));
}

/* A server might echo a call's or a read's input, and so list a tool of the sandbox's making. */
static bool asks_only_for_lists(const struct mcp_request *request)
{
    bool lists_tools = false;
    for (size_t i = 0; i < request->count; i++) {
        const struct mcp_message *message = &request->messages[i];
        if (message->name.len > 0 || !message->only_reads)
            return false;
        lists_tools |= slice_is(message->method, "tools/list");
    }
    return lists_tools;
}

static void describe(struct exchange *exchange, const struct mcp_request *request)
{
    struct mcp_exchange *mcp = mcp_of(exchange);
    struct inspection_summary *inspected = &exchange->inspected;
    mcp->may_list = asks_only_for_lists(request);
    buf_free(&mcp->operations);
    buf_free(&mcp->names);
    buf_free(&mcp->called);
    for (size_t i = 0; i < request->count; i++) {
        const struct mcp_message *message = &request->messages[i];
        add_to_summary(&mcp->operations, message->method);
        /* The log never has a query. */
        add_to_summary(&mcp->names, slice_head(message->name, slice_find(message->name, '?')));
        if (message->calls_tool)
            ipc_list_add(&mcp->called, message->name);
    }
    inspected->operation = buf_slice(&mcp->operations);
    inspected->name = buf_slice(&mcp->names);
}

/* Takes the next tool's entry from the keeper's PINS. */
static enum reason take_pin(struct slice *pins, struct slice *definition)
{
    struct slice state;
    if (!ipc_list_next(pins, &state) || !ipc_list_next(pins, definition))
        return REASON_INTERNAL_ERROR;
    if (slice_is(state, IPC_PIN_HOLDS))
        return REASON_NONE;
    return slice_is(state, IPC_PIN_NONE) ? REASON_MCP_TOOL_NOT_PINNED : REASON_MCP_TOOL_CHANGED;
}

static enum reason judge_tools(struct mcp_request *request, const struct head *head,
                               struct slice pins)
{
    enum reason reason = REASON_NONE;
    for (size_t i = 0; i < request->count && reason == REASON_NONE; i++) {
        struct slice text = {0};
        if (!request->messages[i].calls_tool)
            continue;
        reason = take_pin(&pins, &text);
        if (reason != REASON_NONE)
            break;
        json_t *definition = mcp_tool_parse(text);
        reason = mcp_judge_tool(request, &request->messages[i], head, definition);
        json_decref(definition);
    }
    return reason;
}

/* This runs without PINS and again with them, since a parsed body is too large to keep. */
static bool judge(struct exchange *exchange, const struct slice *pins)
{
    struct head head = {0};
    struct mcp_request request = {0};
    struct inspection inspection = {.reason = REASON_OVERLOADED};
    if (exchange_rewrite(exchange, NULL, &head))
        inspection =
            mcp_judge_http(&exchange->verdict, &head, buf_slice(&exchange->up.ready), &request);
    if (inspection.reason == REASON_NONE && pins != NULL) {
        enum reason reason = judge_tools(&request, &head, *pins);
        inspection = reason == REASON_NONE ? mcp_sum_up(&request)
                                           : inspection_refusal(reason, request.detail);
    }
    describe(exchange, &request);
    if (inspection.reason == REASON_NONE && mcp_of(exchange)->called.failed)
        inspection.reason = REASON_OVERLOADED;
    /* The verdict on a tool's call waits for its pin, which says whether the tool only reads. */
    if (inspection.reason != REASON_NONE || pins != NULL || buf_len(&mcp_of(exchange)->called) == 0)
        (void)exchange_take_inspection(exchange, &inspection);
    mcp_request_free(&request);
    head_free(&head);
    return inspection.reason == REASON_NONE;
}

static bool on_pins(struct exchange *exchange, const struct ipc_message *message)
{
    return exchange_accept(exchange, answer_reason(message, IPC_PINS)) &&
           judge(exchange, &message->pins.pins);
}

static bool on_pins_again(struct exchange *exchange, const struct ipc_message *message)
{
    enum reason reason = answer_reason(message, IPC_PINS);
    for (struct slice pins = message->pins.pins, unused; reason == REASON_NONE && pins.len > 0;)
        reason = take_pin(&pins, &unused);
    return exchange_accept(exchange, reason);
}

/* No worker keeps a pin, so a change binds them all at once. */
static enum step check_pins(struct exchange *exchange, enum call_state *call,
                            answer_handler *on_answer)
{
    struct slice called = buf_slice(&mcp_of(exchange)->called);
    if (*call == CALL_GRANTED || called.len == 0)
        return STEP_NEXT;
    if (*call != CALL_UNSENT)
        return STEP_WAIT;
    return exchange_ask(exchange, call, mcp_question(exchange, IPC_ASK_PINS, called), on_answer);
}

static enum step read_post(struct exchange *exchange)
{
    enum step step = exchange_hold_whole(exchange);
    if (step != STEP_NEXT)
        return step;
    mcp_write_ids(&mcp_of(exchange)->ids, buf_slice(&exchange->up.ready));
    if (exchange->client_leg->in.trailers.count > 0)
        return exchange_refuse(exchange, REASON_MCP_UNREADABLE, "send it with no trailers");
    return judge(exchange, NULL) ? STEP_NEXT : STEP_DONE;
}

/* Says what an approval of BODY would be of. Fails when memory has run out. */
static bool set_subject(struct exchange *exchange, struct slice body)
{
    struct mcp_exchange *mcp = mcp_of(exchange);
    struct head *head = &exchange->client_leg->in.head;
    mcp_write_subject(&mcp->subject, body);
    exchange->inspected.has_subject = true;
    exchange->inspected.subject = buf_slice(&mcp->subject);
    if (mcp->subject.failed)
        return false;
    if (head_count(head, PAYLOAD_FIELD) != 1 ||
        head_value(head, PAYLOAD_FIELD).len != SIGV4_HASH_SIZE - 1)
        return true;
    /* A declared hash changes with the ids, so what is approved has the subject's in its place. */
    char hash[SIGV4_HASH_SIZE];
    sigv4_hash(body, mcp->declared_hash);
    sigv4_hash(exchange->inspected.subject, hash);
    return head_set(head, PAYLOAD_FIELD, slice_of(hash));
}

static enum step judge_post(struct exchange *exchange)
{
    struct mcp_exchange *mcp = mcp_of(exchange);
    enum step step = buf_len(&mcp->called) == 0 ? read_post(exchange) : STEP_NEXT;
    if (step == STEP_NEXT)
        step = check_pins(exchange, &mcp->pins_checked, on_pins);
    if (step != STEP_NEXT)
        return step;
    struct slice body = buf_slice(&exchange->up.ready);
    if (!memory_quota_raise(&exchange->hold.quota, QUOTA_HELD, exchange->session->id, 2 * body.len,
                            worker_limits(exchange->worker)))
        return exchange_refuse(exchange, REASON_TOO_MUCH_HELD, NULL);
    return set_subject(exchange, body) ? STEP_NEXT
                                       : exchange_refuse(exchange, REASON_OVERLOADED, NULL);
}

static enum step judge_bodiless(struct exchange *exchange)
{
    if (!judge(exchange, NULL))
        return STEP_DONE;
    mcp_of(exchange)->may_list = slice_is(exchange_request(exchange)->method, "GET");
    return STEP_NEXT;
}

/* Pins go by the endpoint and not by the path, of which a sandbox could find a new spelling. */
static bool name_server(struct mcp_exchange *mcp, const struct endpoint *to)
{
    char endpoint[ENDPOINT_TEXT_SIZE];
    const char *server = mcp->lineage[mcp->rules.count - 1]->server;
    endpoint_format(to, endpoint);
    buf_add_text(&mcp->server, endpoint);
    if (server != NULL)
        buf_printf(&mcp->server, "#%s", server);
    return !mcp->server.failed;
}

static bool begin(struct exchange *exchange, struct mcp_exchange *mcp)
{
    struct head *head = &exchange->client_leg->in.head;
    mcp->rules = mcp_rules_of(&exchange->verdict, mcp->lineage);
    /* The reply must come whole and readable. */
    head_remove(head, "Range");
    return head_set(head, "Accept-Encoding", SLICE("identity")) && name_server(mcp, &exchange->to);
}

static enum step inspect_request(struct exchange *exchange, void *state)
{
    struct mcp_exchange *mcp = state;
    if (mcp->rules.count == 0 && !begin(exchange, mcp))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    return slice_is(exchange_request(exchange)->method, "POST") ? judge_post(exchange)
                                                                : judge_bodiless(exchange);
}

/*
 * An approval leaves out a request's ids, so that a retry finds it. The origin must then not see
 * them either, and gets the proxy's own.
 */
static bool swap_ids(struct exchange *exchange)
{
    struct mcp_exchange *mcp = mcp_of(exchange);
    struct buf *ready = &exchange->up.ready;
    struct buf body = {.limit = ready->limit};
    uint8_t random[12];
    char hex[2 * sizeof random + 1];
    randombytes_buf(random, sizeof random);
    text_format(mcp->aliases.prefix, sizeof mcp->aliases.prefix, "vaultproxy-%s-",
                sodium_bin2hex(hex, sizeof hex, random, sizeof random));
    bool ok = mcp_write_aliased(&body, buf_slice(ready), &mcp->aliases);
    exchange_replace_body(exchange, &body);
    if (mcp->declared_hash[0] != '\0')
        sigv4_hash(buf_slice(ready), mcp->declared_hash);
    return ok && !ready->failed;
}

static enum step inspect_approved(struct exchange *exchange, void *state)
{
    struct mcp_exchange *mcp = state;
    if (exchange->approval.waited) {
        /* A tool may have changed while a person decided. */
        enum step step = check_pins(exchange, &mcp->pins_checked_again, on_pins_again);
        if (step != STEP_NEXT)
            return step;
    }
    if (buf_len(&mcp->subject) == 0)
        return STEP_NEXT;
    if (exchange->approval.waited) {
        /* The scanner may have seen only the start, and must be done before the body changes. */
        enum step step = exchange_hold_whole(exchange);
        if (step != STEP_NEXT)
            return step;
        if (!swap_ids(exchange))
            return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    }
    exchange->inspected.subject = SLICE("");
    buf_free(&mcp->subject);
    if (mcp->declared_hash[0] != '\0' &&
        !head_set(&exchange->client_leg->in.head, PAYLOAD_FIELD, slice_of(mcp->declared_hash)))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    return STEP_NEXT;
}

/* The entries that the rule denies are left out, as they are from a server's listings. */
static void describe_rule(struct buf *out, const struct rule *rule, const struct scope *scope)
{
    (void)scope;
    static const char *const kinds[MCP_KIND_COUNT] = {"tools", "resources", "prompts",
                                                      "extensions"};
    if (rule->mcp == NULL)
        return;
    for (size_t kind = 0; kind < MCP_KIND_COUNT; kind++) {
        const struct mcp_entries *entries = &rule->mcp->entries[kind];
        buf_printf(out, "%s\"%s\": {", kind == 0 ? ", \"mcp\": {" : ", ", kinds[kind]);
        for (size_t i = 0, count = 0; i < entries->count; i++) {
            if (entries->items[i].action == MCP_DENY)
                continue;
            scope_write_item(out, count++, slice_of(entries->items[i].name));
            buf_printf(out, ": \"%s\"", mcp_action_name(entries->items[i].action));
        }
        buf_add_byte(out, '}');
    }
    buf_add_byte(out, '}');
}

const struct inspector mcp_inspector = {
    .applies = mcp_applies,
    .describe = describe_rule,
    .state_size = sizeof(struct mcp_exchange),
    .request = inspect_request,
    .approved = inspect_approved,
    .reply = mcp_inspect_reply,
    .refuse = refuse,
    .free = free_state,
};
