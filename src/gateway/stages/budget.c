/* The stages that charge budgets. The keeper has the ledger, and nothing moves unpaid. */
#include "gateway/stages/stages.h"

#include "gateway/exchange/postgres_state.h"
#include "gateway/session/session.h"

static size_t find_budgets(const struct exchange *exchange,
                           struct budget_use uses[VERDICT_MOST_BUDGETS])
{
    const struct session *session = exchange->session;
    return verdict_budgets(&exchange->verdict, exchange->worker->settings->config, &session->scope,
                           slice_of(session->owner), uses);
}

static void add_account(struct buf *accounts, const struct session *session,
                        const struct budget_use *use)
{
    _Static_assert(BUDGET_NO_LIMIT == IPC_NO_LIMIT, "limits pass as they are");
    const struct budget *limits = use->limits;
    const char *id = session->lineage[use->ancestor].id;
    char key[256];
    if (use->kind == BUDGET_OF_TENANT)
        text_format(key, sizeof key, "tenant/%.*s", SLICE_ARG(tenant_of(slice_of(session->owner))));
    else if (use->kind == BUDGET_OF_OWNER)
        text_format(key, sizeof key, "owner/%s", session->owner);
    else if (use->kind == BUDGET_OF_SESSION)
        text_format(key, sizeof key, "session/%s", id);
    else
        text_format(key, sizeof key, "rule/%s/%zu", id, use->rule_number);
    ipc_account_add(accounts, &(struct ipc_account){slice_of(key), limits->requests, limits->upload,
                                                    limits->download, limits->rate_count,
                                                    limits->rate_period, (uint64_t)limits->period});
}

static void on_paid(struct exchange *exchange, const struct ipc_message *answer,
                    struct body_pipe *body_pipe)
{
    char detail[sizeof(struct error)];
    exchange_wake(exchange);
    if (answer->type == IPC_DONE) {
        body_pipe->credit += body_pipe->asked;
    } else if (answer->type == IPC_OVERDRAWN) {
        /* A 429 invites a retry, which would do a write a second time. */
        bool has_acted = !body_pipe->is_upload && exchange->inspected.risk != RISK_READS &&
                         !verdict_is_safe(&exchange->verdict, exchange_request(exchange));
        text_format(detail, sizeof detail, "%.*s%s", SLICE_ARG(answer->overdrawn.detail),
                    has_acted ? "; the origin has answered this request, so do not repeat it" : "");
        exchange->retry_after = has_acted ? 0 : answer->overdrawn.retry_after;
        (void)exchange_refuse(exchange, (enum reason)answer->overdrawn.reason, detail);
    } else {
        (void)exchange_refuse(exchange, answer_reason(answer, IPC_DONE), NULL);
    }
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
    struct budget_use uses[VERDICT_MOST_BUDGETS];
    struct buf accounts = {0};
    size_t count = find_budgets(exchange, uses);
    for (size_t i = 0; i < count; i++)
        add_account(&accounts, exchange->session, &uses[i]);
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
    size_t count = find_budgets(exchange, uses);
    for (size_t i = 0; i < count; i++) {
        if ((body_pipe->is_upload ? uses[i].limits->upload : uses[i].limits->download) !=
            BUDGET_NO_LIMIT)
            return true;
    }
    return false;
}

bool exchange_afford(struct exchange *exchange, struct body_pipe *body_pipe, uint64_t bytes)
{
    if (body_pipe->credit >= bytes || !is_metered(exchange, body_pipe))
        return true;
    uint64_t lacking = bytes - body_pipe->credit;
    struct ipc_spend spend = {.upload = body_pipe->is_upload ? lacking : 0,
                              .download = body_pipe->is_upload ? 0 : lacking};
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
    if (exchange->spent || find_budgets(exchange, uses) == 0)
        return STEP_NEXT;
    uint64_t held = exchange->up.drained ? exchange->up.seen_total : 0;
    uint64_t body = request->has_length ? request->length : held;
    exchange->spent = true;
    /* The keeper takes a larger sum for the sign of a broken gateway. */
    uint64_t size = head_size(exchange, request) + body;
    pay(exchange, &exchange->up,
        (struct ipc_spend){.requests = 1, .upload = size < INT64_MAX ? size : INT64_MAX}, body);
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
