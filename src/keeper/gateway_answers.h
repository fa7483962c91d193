/* What the gateway is told of a session: its profile, credentials, guards and certificates. */
#pragma once

#include "keeper/core/keeper.h"
#include "keeper/core/workers.h"
#include "keeper/credentials/renewer.h"

/* Answers or refuses QUESTION at once. */
void keeper_answer_now(struct keeper *keeper, struct asker asker,
                       const struct ipc_message *question);
/* As renewer_demand, for SESSION's credential NAME. Returns false if the session may not use it. */
MUST_USE bool keeper_demand_renewal(struct keeper *keeper, struct slice session, struct slice name,
                                    uint64_t rejected, renewal_done *done, void *context);
