/* What ledger.c and bills.c share. */
#pragma once

#include "base/deadline.h"
#include "keeper/budgets/account.h"
#include "keeper/budgets/ledger.h"
#include "keeper/budgets/payer.h"

#include <sys/queue.h>

#define LEDGER_TAG 0x6c656467

struct account {
    char key[ACCOUNT_KEY_SIZE];
    struct ipc_account limits; /* the latest, without their key */
    struct balance exact;
    struct balance stored; /* the vault has at least this */
    bool is_exact;         /* the vault has `exact`, or nothing has been spent */
    bool is_unconfirmed;   /* the commit that makes it so is under way */
    bool was_used;         /* since the last tick */
    uint64_t owed;         /* tokens that were charged, which the next bill adds to `exact` */
    uint64_t in_commit;    /* with a shared store: those that are owed again if the commit fails */
};

/* A spend that has been checked against its session. */
struct bill {
    STAILQ_ENTRY(bill) link;
    struct asker asker; /* with the id 0 if the bill only stores what is owed */
    struct amounts cost;
    bool is_paid; /* with a shared store: the commit under way pays it */
    size_t count;
    struct item {
        struct account *account;
        struct ipc_account limits;
        struct balance after;
        bool is_adjusted; /* its account has changed, whether or not the bill is paid */
    } items[];
};

struct ledger {
    uint32_t tag;
    struct keeper *keeper;
    struct deadline tick;
    struct table accounts; /* those in recent use, by key */
    struct table payers;   /* by session, since the last tick; loading one opens several records */
    /* Bills wait in order, and only for one of the ledger's commits or for the write lock. */
    STAILQ_HEAD(, bill) bills;
    size_t bill_count;
    size_t bills_in_commit; /* with a shared store: how many of the first are in the commit */
    bool is_writing;
    char reset_key[ACCOUNT_KEY_SIZE];
    store_done *reset_done;
    void *reset_context;
};

/* Pays or refuses as many bills as it can now. The rest follow as commits end. */
void settle_bills(struct ledger *ledger);
void bills_drop_first(struct ledger *ledger);
/* Whether a waiting bill stores tokens that have been used. */
bool bills_have_charges(const struct ledger *ledger);
/* Adds the record of ACCOUNT to BATCH, with this BALANCE. */
void batch_account(struct write_batch *batch, const struct account *account,
                   const struct balance *balance);
