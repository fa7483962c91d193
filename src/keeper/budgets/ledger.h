/*
 * Answers IPC_SPEND, and takes IPC_CHARGE_TOKENS. The exact balances are in memory. Nothing is
 * granted that the vault's copy does not show as spent already, and that copy is written a little
 * ahead, so most spends need no commit and a crash can only lose allowance. An account that falls
 * idle is written exactly. With a shared store the balances are in the vault alone, and every spend
 * waits for a commit.
 */
#pragma once

#include "keeper/core/keeper.h"
#include "keeper/core/workers.h"

struct ledger *ledger_new(struct keeper *keeper);
/* Whether none of its commits is under way, and no charge waits for the write lock. */
bool ledger_is_idle(const struct ledger *ledger);
/* Starts the commit of the exact balances, and frees LEDGER, which must be idle. */
void ledger_close(struct ledger *ledger);

/* Returns false if SPEND is malformed, or names an account that is not the session's. */
MUST_USE bool ledger_spend(struct ledger *ledger, struct asker asker,
                           const struct ipc_spend *spend);
/* The same for tokens that are used already, even if the session has ended. Nothing is refused. */
MUST_USE bool ledger_charge_tokens(struct ledger *ledger, const struct ipc_spend *spend);

/* Drops what is cached of a session that was revoked. */
void ledger_forget_session(struct ledger *ledger, const char *id);
/* Removes an account and that of its tokens, so that they start again. The vault must be idle. */
void ledger_reset(struct ledger *ledger, const char *key, store_done *done, void *context);

/* As vault_get, with the exact balance. */
enum record_state ledger_get(const struct ledger *ledger, const char *key, json_t **record);
