#include "keeper/budgets/model_calls.h"

#include "base/arena.h"

#include <stdlib.h>

#define MODEL_CALL_TAG 0x6d6f6463

struct model_call {
    uint32_t tag;
    struct keeper *keeper;
    struct asker asker;
    struct ipc_spend spend; /* its slices point into `arena` */
    struct arena arena;
};

/* If the barrier is not confirmed, the gateway that asked is gone. */
static void on_charges_known(void *context, bool confirmed)
{
    struct model_call *call = tag_check(context, MODEL_CALL_TAG);
    struct keeper *keeper = call->keeper;
    if (confirmed && !keeper->is_closing &&
        !ledger_spend(keeper->ledger, call->asker, &call->spend))
        workers_refuse(keeper->workers, call->asker, REASON_INTERNAL_ERROR, NULL);
    arena_free(&call->arena);
    call->tag = 0;
    free(call);
}

void model_call_admit(struct keeper *keeper, struct asker asker, const struct ipc_spend *spend)
{
    struct model_call *call = must_alloc(sizeof *call);
    *call = (struct model_call){MODEL_CALL_TAG, keeper, asker, .spend = *spend};
    ENSURE(arena_copy(&call->arena, spend->session, &call->spend.session) &&
           arena_copy(&call->arena, spend->accounts, &call->spend.accounts));
    workers_barrier(keeper->workers, on_charges_known, call);
}
