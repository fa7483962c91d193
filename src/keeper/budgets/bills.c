/* Pays the ledger's bills in order: from a reserve, or with a shared store in joint commits. */
#include "keeper/budgets/bills.h"

#include "vault/sharing.h"

#include <stdlib.h>

void bills_drop_first(struct ledger *ledger)
{
    struct bill *bill = STAILQ_FIRST(&ledger->bills);
    STAILQ_REMOVE_HEAD(&ledger->bills, link);
    ledger->bill_count--;
    free(bill);
}

void batch_account(struct write_batch *batch, const struct account *account,
                   const struct balance *balance)
{
    json_t *record = account_record(balance, &account->limits);
    write_batch_add(batch, RECORD_ACCOUNT, account->key, record);
    json_decref(record);
}

static void answer_overdrawn(struct ledger *ledger, const struct bill *bill,
                             const struct account *account, const struct shortfall *shortfall)
{
    struct account_name name;
    struct error detail;
    ENSURE(account_name_parse(slice_of(account->key), &name));
    const struct account_level_info *level = &account_levels[name.level];
    if (!level->is_of_session)
        error_format(&detail, "the %s's budget allows %s", level->word, shortfall->limit);
    else
        error_format(&detail, "the %s's budget for session %.*s allows %s", level->word,
                     SLICE_ARG(name.holder), shortfall->limit);
    if (name.is_of_tokens) {
        struct error cause = detail;
        error_format(&detail, "%s; %s", cause.text,
                     level->is_of_session
                         ? "the operator can start a new session, with a higher budget.tokens"
                         : "the operator can raise budget.tokens, or run `vaultctl budget reset`");
    }
    struct ipc_overdrawn overdrawn = {shortfall->reason, slice_of(detail.text),
                                      shortfall->retry_after};
    workers_answer(ledger->keeper->workers, bill->asker,
                   (struct ipc_message){.type = IPC_OVERDRAWN, .overdrawn = overdrawn});
}

/* An adjustment is stored like a payment, or each refusal would start the wait anew. */
static void adjust(struct item *item, int64_t now, bool is_shared)
{
    struct account *account = item->account;
    if (balance_adjust(&account->exact, &item->limits, now)) {
        item->is_adjusted = true;
        account->stored = (struct balance){0};
    }
    if (account->owed > 0) {
        item->is_adjusted = true;
        balance_add_tokens(&account->exact, &item->limits, account->owed, now);
        account->in_commit += is_shared ? account->owed : 0;
        account->owed = 0;
    }
    if (!item->is_adjusted)
        return;
    account->limits = item->limits;
    /* A shared store is written only under the lock, by the commit that this bill is in. */
    account->is_exact = is_shared;
}

/* Fills in each item's `after`, or answers that the bill cannot be paid. */
static bool bill_work_out(struct ledger *ledger, struct bill *bill)
{
    int64_t now = clock_wall();
    struct shortfall worst = {.reason = REASON_NONE};
    const struct account *overdrawn = NULL;
    for (struct item *item = bill->items; item < &bill->items[bill->count]; item++) {
        adjust(item, now, vault_is_shared(ledger->keeper->vault));
        item->after = item->account->exact;
        struct shortfall shortfall = balance_pay(&item->after, &item->limits, bill->cost, now);
        if (shortfall_exceeds(&shortfall, &worst)) {
            worst = shortfall;
            overdrawn = item->account;
        }
    }
    if (overdrawn != NULL)
        answer_overdrawn(ledger, bill, overdrawn, &worst);
    return overdrawn == NULL;
}

static void close_joint_bills(struct ledger *ledger, bool is_stored)
{
    for (; ledger->bills_in_commit > 0; ledger->bills_in_commit--) {
        const struct bill *bill = STAILQ_FIRST(&ledger->bills);
        for (const struct item *item = bill->items; item < &bill->items[bill->count]; item++) {
            item->account->owed += is_stored ? 0 : item->account->in_commit;
            item->account->in_commit = 0;
        }
        if (bill->is_paid && !is_stored)
            workers_refuse(ledger->keeper->workers, bill->asker, REASON_STORE_UNAVAILABLE, NULL);
        else if (bill->is_paid)
            workers_answer(ledger->keeper->workers, bill->asker,
                           (struct ipc_message){.type = IPC_DONE});
        bills_drop_first(ledger);
    }
}

static void on_paid_jointly(void *context, const struct error *error)
{
    struct ledger *ledger = tag_check(context, LEDGER_TAG);
    ledger->is_writing = false;
    if (error != NULL)
        keeper_complain(ledger->keeper, "a budget was not stored, so a request is refused: %s",
                        error->text);
    close_joint_bills(ledger, error == NULL);
    settle_bills(ledger);
}

/* Reads the bill's accounts again, except those already CHARGED for this commit. */
static bool reread_accounts(const struct ledger *ledger, const struct bill *bill,
                            const struct table *charged)
{
    for (const struct item *item = bill->items; item < &bill->items[bill->count]; item++) {
        struct slice key = slice_of(item->account->key);
        json_t *record = NULL;
        if (table_get(charged, key) != NULL)
            continue;
        if (vault_get(ledger->keeper->vault, RECORD_ACCOUNT, key, &record) == RECORD_DAMAGED)
            return false;
        item->account->exact = account_balance(record);
        json_decref(record);
    }
    return true;
}

static void charge(struct ledger *ledger, struct bill *bill, struct table *charged)
{
    if (!reread_accounts(ledger, bill, charged)) {
        workers_refuse(ledger->keeper->workers, bill->asker, REASON_STORE_UNAVAILABLE, NULL);
        return;
    }
    bill->is_paid = bill_work_out(ledger, bill);
    for (struct item *item = bill->items; item < &bill->items[bill->count]; item++) {
        if (bill->is_paid) {
            item->account->limits = item->limits;
            item->account->exact = item->after;
        }
        if (bill->is_paid || item->is_adjusted)
            table_put(charged, slice_of(item->account->key), item->account);
    }
}

/* A keeper that is closing drops its other bills, but these are for what has been used. */
bool bills_have_charges(const struct ledger *ledger)
{
    const struct bill *bill = STAILQ_FIRST(&ledger->bills);
    while (bill != NULL && bill->asker.id != 0)
        bill = STAILQ_NEXT(bill, link);
    return bill != NULL;
}

/* With a shared store nothing is reserved: the waiting bills are paid exactly, in one commit. */
static void bills_pay_jointly(void *context)
{
    struct ledger *ledger = tag_check(context, LEDGER_TAG);
    if (ledger->is_writing || (ledger->keeper->is_closing && !bills_have_charges(ledger)) ||
        ledger->bill_count == 0 ||
        !vault_lock_writes(ledger->keeper->vault, bills_pay_jointly, ledger))
        return;
    struct table charged = {0};
    for (struct bill *bill = STAILQ_FIRST(&ledger->bills); bill != NULL;
         bill = STAILQ_NEXT(bill, link))
        charge(ledger, bill, &charged);
    struct write_batch batch = {0};
    struct table_cursor cursor = {0};
    for (const struct account *account; (account = table_next(&charged, &cursor)) != NULL;)
        batch_account(&batch, account, &account->exact);
    table_free(&charged, NULL);
    ledger->bills_in_commit = ledger->bill_count;
    ledger->is_writing = write_batch_commit(&batch, ledger->keeper->vault, on_paid_jointly, ledger);
    if (!ledger->is_writing)
        close_joint_bills(ledger, true);
}

static void on_reserved(void *context, const struct error *error)
{
    struct ledger *ledger = tag_check(context, LEDGER_TAG);
    struct bill *bill = STAILQ_FIRST(&ledger->bills);
    ledger->is_writing = false;
    if (ledger->keeper->is_closing)
        return;
    if (error != NULL) {
        keeper_complain(ledger->keeper, "a budget was not stored, so a request is refused: %s",
                        error->text);
        workers_refuse(ledger->keeper->workers, bill->asker, REASON_STORE_UNAVAILABLE, NULL);
    } else {
        /* Nothing else has been paid since the bill was worked out. */
        for (struct item *item = bill->items; item < &bill->items[bill->count]; item++) {
            item->account->exact = item->after;
            item->account->stored = balance_ahead(item->after, &item->limits);
        }
        workers_answer(ledger->keeper->workers, bill->asker,
                       (struct ipc_message){.type = IPC_DONE});
    }
    bills_drop_first(ledger);
    /* Sandboxes can send bills as fast as they are stored, and a revocation needs the lock. */
    vault_offer_lock(ledger->keeper->vault);
    settle_bills(ledger);
}

static void reserve(struct ledger *ledger, const struct bill *bill)
{
    struct write_batch batch = {0};
    for (const struct item *item = bill->items; item < &bill->items[bill->count]; item++) {
        struct balance ahead = balance_ahead(item->after, &item->limits);
        batch_account(&batch, item->account, &ahead);
        /* A commit that fails may have been made nonetheless, so neither copy can be relied on. */
        item->account->stored = (struct balance){0};
    }
    ledger->is_writing = write_batch_commit(&batch, ledger->keeper->vault, on_reserved, ledger);
}

/* Answers the bill, or starts a commit after which it is answered. */
static void pay(struct ledger *ledger, struct bill *bill)
{
    bool is_covered = true;
    for (struct item *item = bill->items; item < &bill->items[bill->count]; item++) {
        item->account->limits = item->limits;
        item->account->is_exact = false;
        item->account->was_used = true;
        is_covered &= balance_is_covered(&item->after, &item->account->stored, &item->limits);
    }
    if (!is_covered) {
        reserve(ledger, bill);
        return;
    }
    for (struct item *item = bill->items; item < &bill->items[bill->count]; item++)
        item->account->exact = item->after;
    workers_answer(ledger->keeper->workers, bill->asker, (struct ipc_message){.type = IPC_DONE});
}

void settle_bills(struct ledger *ledger)
{
    if (vault_is_shared(ledger->keeper->vault)) {
        bills_pay_jointly(ledger);
        return;
    }
    while (!ledger->is_writing && !ledger->keeper->is_closing && ledger->bill_count > 0) {
        if (bill_work_out(ledger, STAILQ_FIRST(&ledger->bills)))
            pay(ledger, STAILQ_FIRST(&ledger->bills));
        if (!ledger->is_writing)
            bills_drop_first(ledger);
    }
}
