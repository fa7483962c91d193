/* The gateway's questions about approvals. Each returns false for a malformed one. */
#pragma once

#include "keeper/core/keeper.h"
#include "keeper/core/workers.h"

MUST_USE bool approvals_ask_host(struct keeper *keeper, struct asker asker,
                                 const struct ipc_ask_host *ask);
MUST_USE bool approvals_ask(struct keeper *keeper, struct asker asker,
                            const struct ipc_ask_approval *ask);
MUST_USE bool approvals_use(struct keeper *keeper, struct asker asker, const struct ipc_ask *use);
void approvals_note_client_left(struct keeper *keeper, struct asker asker,
                                const struct ipc_client_left *left);
