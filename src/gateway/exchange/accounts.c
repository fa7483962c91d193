#include "gateway/exchange/accounts.h"

#include "gateway/session/session.h"
#include "ipc/channel.h"

#define KEY_SIZE 256

_Static_assert(BUDGET_NO_LIMIT == IPC_NO_LIMIT, "limits pass as they are");

size_t exchange_budgets(const struct exchange *exchange,
                        struct budget_use uses[VERDICT_MOST_BUDGETS])
{
    const struct session *session = exchange->session;
    return verdict_budgets(&exchange->verdict, exchange->worker->settings->config, &session->scope,
                           slice_of(session->owner), uses);
}

static bool has_token_budget(const struct exchange *exchange)
{
    struct budget_use uses[VERDICT_MOST_BUDGETS];
    size_t count = exchange_budgets(exchange, uses);
    for (size_t i = 0; i < count; i++) {
        if (uses[i].limits->tokens != BUDGET_NO_LIMIT)
            return true;
    }
    return false;
}

bool exchange_limits_tokens(const struct exchange *exchange)
{
    return exchange->is_model_call && has_token_budget(exchange);
}

bool exchange_must_count_tokens(const struct exchange *exchange)
{
    const struct model_hosts *hosts = &exchange->worker->settings->config->model_hosts;
    const struct scope *scope = has_token_budget(exchange) ? &exchange->session->scope : NULL;
    while (scope != NULL && !model_hosts_have(hosts, &scope->profile->rules, &exchange->to))
        scope = scope->parent;
    return scope != NULL;
}

static struct slice write_key(char key[KEY_SIZE], const char *prefix, const struct session *session,
                              const struct budget_use *use)
{
    const char *id = session->lineage[use->ancestor].id;
    if (use->kind == BUDGET_OF_TENANT)
        text_format(key, KEY_SIZE, "%stenant/%.*s", prefix,
                    SLICE_ARG(tenant_of(slice_of(session->owner))));
    else if (use->kind == BUDGET_OF_OWNER)
        text_format(key, KEY_SIZE, "%sowner/%s", prefix, session->owner);
    else if (use->kind == BUDGET_OF_SESSION)
        text_format(key, KEY_SIZE, "%ssession/%s", prefix, id);
    else
        text_format(key, KEY_SIZE, "%srule/%s/%zu", prefix, id, use->rule_number);
    return slice_of(key);
}

void exchange_list_accounts(const struct exchange *exchange, struct buf *list)
{
    struct budget_use uses[VERDICT_MOST_BUDGETS];
    size_t count = exchange_budgets(exchange, uses);
    for (size_t i = 0; i < count; i++) {
        char key[KEY_SIZE];
        const struct budget *limits = uses[i].limits;
        ipc_account_add(list, &(struct ipc_account){
                                  write_key(key, "", exchange->session, &uses[i]), limits->requests,
                                  limits->upload, limits->download, limits->rate_count,
                                  limits->rate_period, (uint64_t)limits->period, IPC_NO_LIMIT});
    }
}

/* The rules of a pool draw on the account of the first of them, and have its limit. */
static void join_pool(struct budget_use *use, const struct scope *scope)
{
    if (use->limits->pool == NULL)
        return;
    for (size_t i = 0; i < use->ancestor; i++)
        scope = scope->parent;
    const struct rule *first = ruleset_first_in_pool(&scope->profile->rules, use->limits->pool);
    use->rule_number = first->number;
    use->limits = first->budget;
}

static bool is_same_account(const struct budget_use *a, const struct budget_use *b)
{
    return a->kind == b->kind && a->ancestor == b->ancestor && a->rule_number == b->rule_number;
}

void exchange_list_token_accounts(const struct exchange *exchange, struct buf *list)
{
    struct budget_use uses[VERDICT_MOST_BUDGETS];
    size_t count = exchange_budgets(exchange, uses);
    for (size_t i = 0; i < count; i++) {
        char key[KEY_SIZE];
        struct budget_use *use = &uses[i];
        join_pool(use, &exchange->session->scope);
        /* A method override adds a second rule, which may be in the pool of the first. */
        if (use->limits->tokens == BUDGET_NO_LIMIT || (i > 0 && is_same_account(use, &uses[i - 1])))
            continue;
        ipc_account_add(
            list, &(struct ipc_account){write_key(key, IPC_TOKEN_ACCOUNT, exchange->session, use),
                                        IPC_NO_LIMIT, IPC_NO_LIMIT, IPC_NO_LIMIT,
                                        .period = (uint64_t)use->limits->period,
                                        .tokens = use->limits->tokens});
    }
}

void exchange_refuse_unpaid(struct exchange *exchange, const struct ipc_message *answer,
                            bool has_acted)
{
    char detail[sizeof(struct error)];
    if (answer->type != IPC_OVERDRAWN) {
        (void)exchange_refuse(exchange, answer_reason(answer, IPC_DONE), NULL);
        return;
    }
    /* A 429 invites a retry, which would do a write a second time. */
    text_format(detail, sizeof detail, "%.*s%s", SLICE_ARG(answer->overdrawn.detail),
                has_acted ? "; the origin has answered this request, so do not repeat it" : "");
    exchange->retry_after = has_acted ? 0 : answer->overdrawn.retry_after;
    (void)exchange_refuse(exchange, (enum reason)answer->overdrawn.reason, detail);
}

static void on_tokens_left(void *asker, const struct ipc_message *answer)
{
    struct exchange *exchange = tag_check(asker, EXCHANGE_TAG);
    if (answer->type == IPC_DONE)
        return;
    exchange_refuse_unpaid(exchange, answer, false);
    exchange_wake(exchange);
}

/* The charge skips the queues of questions, so that nothing that this worker says overtakes it. */
void exchange_charge_tokens(struct exchange *exchange, uint64_t count)
{
    if (count == 0 || !exchange_limits_tokens(exchange))
        return;
    struct buf list = {0};
    exchange_list_token_accounts(exchange, &list);
    ENSURE(!list.failed);
    struct ipc_message message = {.type = IPC_CHARGE_TOKENS,
                                  .spend = {slice_of(exchange->session->id), buf_slice(&list),
                                            .tokens = count < INT64_MAX ? count : INT64_MAX}};
    channel_send(exchange->worker->channel, &message);
    if (exchange->kind == EXCHANGE_WEBSOCKET) {
        message.type = IPC_SPEND;
        message.spend.tokens = 1;
        keeper_call_cancel(exchange->worker, &exchange->tokens_left);
        keeper_call_ask(exchange->worker, &exchange->tokens_left, message, on_tokens_left,
                        exchange);
    }
    buf_free(&list);
}
