/*
 * Admits model calls. A worker sends a charge before it lets the client see the reply's usage, but
 * the client's next call may reach the keeper first, through another worker. So that call is judged
 * only when every worker has confirmed a barrier, which comes behind all that it sent before.
 */
#pragma once

#include "keeper/budgets/ledger.h"

/* Answers an IPC_SPEND that needs tokens. A malformed one is refused. */
void model_call_admit(struct keeper *keeper, struct asker asker, const struct ipc_spend *spend);
