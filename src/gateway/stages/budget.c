/* The stages that charge budgets. The keeper has the ledger, and nothing moves unpaid. */
#include "gateway/stages/stages.h"

#include "gateway/exchange/accounts.h"
#include "gateway/exchange/postgres_state.h"
#include "gateway/session/session.h"

static void on_paid(struct exchange *exchange, const struct ipc_message *answer,
                    struct body_pipe *body_pipe)
{
    exchange_wake(exchange);
    if (answer->type == IPC_DONE) {
        body_pipe->credit += body_pipe->asked;
        return;
    }
    bool has_acted = !body_pipe->is_upload && exchange->inspected.risk != RISK_READS &&
                     !verdict_is_safe(&exchange->verdict, exchange_request(exchange));
    exchange_refuse_unpaid(exchange, answer, has_acted);
}

/* Any message on a model's WebSocket may start another reply. */
static bool needs_tokens(const struct exchange *exchange, const struct body_pipe *body_pipe)
{
    return body_pipe->is_upload && exchange->kind == EXCHANGE_WEBSOCKET &&
           exchange_limits_tokens(exchange);
}

static void on_upload_paid(void *asker, const struct ipc_message *answer)
{
    struct exchange *exchange = tag_check(asker, EXCHANGE_TAG);
    on_paid(exchange, answer, &exchange->up);
}

static void on_download_paid(void *asker, const struct ipc_message *answer)
{
    struct exchange *exchange = tag_check(asker, EXCHANGE_TAG);
    on_paid(exchange, answer, &exchange->down);
}

/* Asks to pay for SPEND, of which CREDIT goes to BODY_PIPE. */
static void pay(struct exchange *exchange, struct body_pipe *body_pipe, struct ipc_spend spend,
                uint64_t credit)
{
    struct buf accounts = {0};
    exchange_list_accounts(exchange, &accounts);
    if (spend.tokens != 0)
        exchange_list_token_accounts(exchange, &accounts);
    spend.session = slice_of(exchange->session->id);
    spend.accounts = buf_slice(&accounts);
    body_pipe->asked = credit;
    if (accounts.failed) {
        (void)exchange_refuse(exchange, REASON_OVERLOADED, NULL);
        exchange_wake(exchange);
    } else {
        keeper_call_ask(exchange->worker, &body_pipe->keeper_call,
                        (struct ipc_message){.type = IPC_SPEND, .spend = spend},
                        body_pipe->is_upload ? on_upload_paid : on_download_paid, exchange);
    }
    buf_free(&accounts);
}

static bool is_metered(const struct exchange *exchange, const struct body_pipe *body_pipe)
{
    struct budget_use uses[VERDICT_MOST_BUDGETS];
    size_t count = exchange_budgets(exchange, uses);
    for (size_t i = 0; i < count; i++) {
        if ((body_pipe->is_upload ? uses[i].limits->upload : uses[i].limits->download) !=
            BUDGET_NO_LIMIT)
            return true;
    }
    return needs_tokens(exchange, body_pipe);
}

bool exchange_afford(struct exchange *exchange, struct body_pipe *body_pipe, uint64_t bytes)
{
    if (body_pipe->credit >= bytes || !is_metered(exchange, body_pipe))
        return true;
    uint64_t lacking = bytes - body_pipe->credit;
    struct ipc_spend spend = {.upload = body_pipe->is_upload ? lacking : 0,
                              .download = body_pipe->is_upload ? 0 : lacking,
                              .tokens = needs_tokens(exchange, body_pipe)};
    if (body_pipe->keeper_call.id == 0)
        pay(exchange, body_pipe, spend, lacking);
    return false;
}

/* Counts the head that the sandbox chose as HTTP/1.1 would write it, whichever version it used. */
static uint64_t head_size(const struct exchange *exchange, const struct head *head)
{
    if (exchange->postgres != NULL)
        return buf_len(&exchange->postgres->startup.settings) +
               strlen(exchange->postgres->startup.database);
    if (exchange->to.service != SERVICE_HTTP)
        return 0; /* Nothing of its CONNECT leaves, and the rule spells out its host. */
    return head->method.len + head->target.len + strlen(exchange->to.host.name) +
           strlen("  HTTP/1.1\r\nHost: \r\n\r\n") + head_fields_size(head);
}

/* A body of known length is paid for now, so that one that is too large never starts. */
enum step stage_spend(struct exchange *exchange)
{
    const struct head *request = exchange_request(exchange);
    struct budget_use uses[VERDICT_MOST_BUDGETS];
    if (exchange->up.keeper_call.id != 0)
        return STEP_WAIT;
    if (exchange->spent || exchange_budgets(exchange, uses) == 0)
        return STEP_NEXT;
    uint64_t held = exchange->up.drained ? exchange->up.seen_total : 0;
    uint64_t body = request->has_length ? request->length : held;
    exchange->spent = true;
    /* The keeper takes a larger sum for the sign of a broken gateway. */
    uint64_t size = head_size(exchange, request) + body;
    pay(exchange, &exchange->up,
        (struct ipc_spend){.requests = 1,
                           .upload = size < INT64_MAX ? size : INT64_MAX,
                           .tokens = exchange_limits_tokens(exchange)},
        body);
    return STEP_WAIT;
}

/* A request that must wait for an approval pays only once it has one. */
enum step stage_spend_unless_asking(struct exchange *exchange)
{
    bool waits = !exchange->spent && exchange_asks(exchange, &exchange->verdict) != 0;
    return waits ? STEP_NEXT : stage_spend(exchange);
}

enum step stage_afford_reply(struct exchange *exchange)
{
    const struct head *reply = &exchange->origin_leg->in.head;
    uint64_t known = reply->has_body && reply->has_length ? reply->length : 0;
    return exchange_afford(exchange, &exchange->down, known) ? STEP_NEXT : STEP_WAIT;
}
