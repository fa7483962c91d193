/* The accounts at the keeper that an exchange draws on. */
#pragma once

#include "gateway/exchange/exchange.h"

/* Returns how many budgets the exchange is charged to. */
size_t exchange_budgets(const struct exchange *exchange,
                        struct budget_use uses[VERDICT_MOST_BUDGETS]);
/* Whether it is a model call, and one of its budgets limits tokens. */
bool exchange_limits_tokens(const struct exchange *exchange);
/* Whether it goes to a model's host under a budget of tokens, whatever its own rule says. */
bool exchange_must_count_tokens(const struct exchange *exchange);

/* Each adds to LIST, as ipc_account_add does: the accounts of requests and bytes, or of tokens. */
void exchange_list_accounts(const struct exchange *exchange, struct buf *list);
void exchange_list_token_accounts(const struct exchange *exchange, struct buf *list);

/* Refuses the request for the keeper's ANSWER to an IPC_SPEND, which is not IPC_DONE. */
void exchange_refuse_unpaid(struct exchange *exchange, const struct ipc_message *answer,
                            bool has_acted);
