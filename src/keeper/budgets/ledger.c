#include "keeper/budgets/ledger.h"

#include "base/deadline.h"
#include "keeper/budgets/account.h"
#include "keeper/budgets/payer.h"
#include "vault/sharing.h"

#include <stdlib.h>
#include <sys/queue.h>

#define LEDGER_TAG 0x6c656467
#define IDLE_MS (2 * SECOND_MS)
#define MOST_ACCOUNTS 64 /* in one spend */
#define MOST_WAITING 65536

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

static void settle_bills(struct ledger *ledger);

static void bills_drop_first(struct ledger *ledger)
{
    struct bill *bill = STAILQ_FIRST(&ledger->bills);
    STAILQ_REMOVE_HEAD(&ledger->bills, link);
    ledger->bill_count--;
    free(bill);
}

static void batch_account(struct write_batch *batch, const struct account *account,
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
static bool has_charges(const struct ledger *ledger)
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
    if (ledger->is_writing || (ledger->keeper->is_closing && !has_charges(ledger)) ||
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

static void settle_bills(struct ledger *ledger)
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

static void on_exact_stored(void *context, const struct error *error)
{
    struct ledger *ledger = tag_check(context, LEDGER_TAG);
    struct table_cursor cursor = {0};
    ledger->is_writing = false;
    for (struct account *account; (account = table_next(&ledger->accounts, &cursor)) != NULL;) {
        if (error != NULL && account->is_unconfirmed)
            account->is_exact = false;
        account->is_unconfirmed = false;
    }
    settle_bills(ledger);
}

static bool store_exact(struct ledger *ledger, store_done *done, void *context)
{
    struct write_batch batch = {0};
    struct table_cursor cursor = {0};
    for (struct account *account; (account = table_next(&ledger->accounts, &cursor)) != NULL;) {
        if (account->owed > 0 && !vault_is_shared(ledger->keeper->vault)) {
            balance_add_tokens(&account->exact, &account->limits, account->owed, clock_wall());
            account->owed = 0;
            account->is_exact = false;
        }
        bool is_idle = (!account->was_used || ledger->keeper->is_closing) && account->owed == 0;
        account->was_used = false;
        if (is_idle && account->is_exact) {
            free(table_remove(&ledger->accounts, slice_of(account->key)));
        } else if (is_idle) {
            batch_account(&batch, account, &account->exact);
            account->stored = account->exact;
            account->is_exact = account->is_unconfirmed = true;
        }
    }
    return write_batch_commit(&batch, ledger->keeper->vault, done, context);
}

static enum reason add_bill(struct ledger *ledger, struct asker asker, struct amounts cost,
                            const struct ipc_account *accounts, size_t count);

/* Tries again to store the tokens that a failed commit has left owed. */
static void bill_what_is_owed(struct ledger *ledger)
{
    struct table_cursor cursor = {0};
    for (struct account *account; (account = table_next(&ledger->accounts, &cursor)) != NULL;) {
        struct ipc_account limits = account->limits;
        limits.key = slice_of(account->key);
        if (account->owed > 0)
            (void)add_bill(ledger, (struct asker){0}, (struct amounts){{0}}, &limits, 1);
    }
}

static void on_tick(void *context)
{
    struct ledger *ledger = tag_check(context, LEDGER_TAG);
    table_free(&ledger->payers, free);
    if (ledger->bill_count == 0 && !ledger->keeper->is_closing)
        bill_what_is_owed(ledger);
    if (!ledger->is_writing && ledger->bill_count == 0 && !ledger->keeper->is_closing)
        ledger->is_writing = store_exact(ledger, on_exact_stored, ledger);
    if (ledger->accounts.count > 0)
        deadline_set(&ledger->tick, IDLE_MS);
}

static enum reason find_payer(struct ledger *ledger, struct slice session,
                              const struct payer **found)
{
    *found = table_get(&ledger->payers, session);
    if (*found != NULL)
        return clock_wall() < (*found)->expires_at ? REASON_NONE : REASON_SESSION_EXPIRED;
    struct payer *payer = must_alloc(sizeof *payer);
    enum reason standing = payer_load(ledger->keeper->vault, session, payer);
    if (standing != REASON_NONE) {
        free(payer);
        return standing;
    }
    if (ledger->tick.due == 0)
        deadline_set(&ledger->tick, IDLE_MS);
    table_put(&ledger->payers, session, payer);
    *found = payer;
    return REASON_NONE;
}

/* Returns NULL for a damaged record, since a new account in its place would regain all it spent. */
static struct account *find_account(struct ledger *ledger, struct slice key)
{
    struct account *account = table_get(&ledger->accounts, key);
    json_t *record = NULL;
    if (account != NULL)
        return account;
    if (vault_get(ledger->keeper->vault, RECORD_ACCOUNT, key, &record) == RECORD_DAMAGED) {
        keeper_complain(ledger->keeper,
                        "the record of the budget %.*s is damaged, so its requests are refused: "
                        "create a new session, or for an owner's or a tenant's run "
                        "`vaultctl budget reset`",
                        SLICE_ARG(key));
        return NULL;
    }
    account = must_alloc(sizeof *account);
    ENSURE(slice_to_text(key, account->key, sizeof account->key));
    account->exact = account->stored = account_balance(record);
    account->is_exact = true;
    table_put(&ledger->accounts, key, account);
    json_decref(record);
    return account;
}

static bool read_accounts(struct slice list, const struct payer *payer,
                          struct ipc_account accounts[MOST_ACCOUNTS], size_t *count)
{
    for (*count = 0; list.len > 0; (*count)++) {
        struct account_name name;
        if (*count == MOST_ACCOUNTS)
            return false;
        struct ipc_account *account = &accounts[*count];
        if (!ipc_account_next(&list, account) || !account_is_sane(account) ||
            !account_name_parse(account->key, &name) || !payer_holds(payer, &name) ||
            name.is_of_tokens == (account->tokens == IPC_NO_LIMIT))
            return false;
        for (size_t i = 0; i < *count; i++) {
            if (slice_equal(accounts[i].key, account->key))
                return false;
        }
    }
    return true;
}

static enum reason add_bill(struct ledger *ledger, struct asker asker, struct amounts cost,
                            const struct ipc_account *accounts, size_t count)
{
    if (ledger->bill_count >= MOST_WAITING)
        return REASON_OVERLOADED;
    struct bill *bill = must_alloc(sizeof *bill + (count * sizeof *bill->items));
    *bill = (struct bill){.asker = asker, .cost = cost, .count = count};
    for (size_t i = 0; i < count; i++) {
        struct item *item = &bill->items[i];
        *item = (struct item){find_account(ledger, accounts[i].key), .limits = accounts[i]};
        item->limits.key = SLICE("");
        if (item->account == NULL) {
            free(bill);
            return REASON_STORE_UNAVAILABLE;
        }
    }
    STAILQ_INSERT_TAIL(&ledger->bills, bill, link);
    ledger->bill_count++;
    settle_bills(ledger);
    return REASON_NONE;
}

bool ledger_spend(struct ledger *ledger, struct asker asker, const struct ipc_spend *spend)
{
    struct amounts cost = {{spend->requests, spend->upload, spend->download, spend->tokens}};
    struct ipc_account accounts[MOST_ACCOUNTS];
    size_t count = 0;
    const struct payer *payer = NULL;
    enum reason reason = find_payer(ledger, spend->session, &payer);
    if (reason == REASON_NONE) {
        if (!amounts_are_sane(cost) || !read_accounts(spend->accounts, payer, accounts, &count))
            return false;
        reason = add_bill(ledger, asker, cost, accounts, count);
    }
    if (reason != REASON_NONE)
        workers_refuse(ledger->keeper->workers, asker, reason, NULL);
    return true;
}

bool ledger_charge_tokens(struct ledger *ledger, const struct ipc_spend *spend)
{
    struct ipc_account accounts[MOST_ACCOUNTS];
    size_t count = 0;
    struct payer payer;
    if (payer_load(ledger->keeper->vault, spend->session, &payer) == REASON_SESSION_INVALID)
        return true;
    if (spend->tokens > INT64_MAX || !read_accounts(spend->accounts, &payer, accounts, &count))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct account *account = find_account(ledger, accounts[i].key);
        if (account == NULL)
            continue;
        account->limits = accounts[i];
        account->limits.key = SLICE("");
        account->owed += account->owed < INT64_MAX ? spend->tokens : 0;
    }
    if (ledger->tick.due == 0)
        deadline_set(&ledger->tick, IDLE_MS);
    /* If there is no room for this bill, the tokens stay owed until another. */
    (void)add_bill(ledger, (struct asker){0}, (struct amounts){{0}}, accounts, count);
    return true;
}

void ledger_forget_session(struct ledger *ledger, const char *id)
{
    free(table_remove(&ledger->payers, slice_of(id)));
}

static void note_reset(struct ledger *ledger, const char *key, bool is_stored)
{
    struct account *account = table_get(&ledger->accounts, slice_of(key));
    if (account != NULL)
        account->stored = (struct balance){0};
    if (account != NULL && is_stored) {
        account->exact = account->stored;
        account->is_exact = true;
    }
}

static void on_reset(void *context, const struct error *error)
{
    struct ledger *ledger = tag_check(context, LEDGER_TAG);
    struct account_key tokens = account_key_of_tokens(ledger->reset_key);
    ledger->is_writing = false;
    note_reset(ledger, ledger->reset_key, error == NULL);
    note_reset(ledger, tokens.text, error == NULL);
    ledger->reset_done(ledger->reset_context, error);
    settle_bills(ledger);
}

void ledger_reset(struct ledger *ledger, const char *key, store_done *done, void *context)
{
    ENSURE(!ledger->is_writing);
    ledger->is_writing = true;
    ledger->reset_done = done;
    ledger->reset_context = context;
    text_format(ledger->reset_key, sizeof ledger->reset_key, "%s", key);
    struct account_key tokens = account_key_of_tokens(key);
    const struct vault_change removals[] = {{RECORD_ACCOUNT, key, NULL},
                                            {RECORD_ACCOUNT, tokens.text, NULL}};
    vault_commit(ledger->keeper->vault, removals, COUNT_OF(removals), on_reset, ledger);
}

enum record_state ledger_get(const struct ledger *ledger, const char *key, json_t **record)
{
    const struct account *account = table_get(&ledger->accounts, slice_of(key));
    if (account == NULL || (account->is_exact && !account->is_unconfirmed))
        return vault_get(ledger->keeper->vault, RECORD_ACCOUNT, slice_of(key), record);
    *record = account_record(&account->exact, &account->limits);
    return RECORD_FOUND;
}

struct ledger *ledger_new(struct keeper *keeper)
{
    struct ledger *ledger = must_alloc(sizeof *ledger);
    *ledger = (struct ledger){.tag = LEDGER_TAG, .keeper = keeper};
    ENSURE(deadline_init(&ledger->tick, keeper->base, on_tick, ledger));
    STAILQ_INIT(&ledger->bills);
    return ledger;
}

static void on_closed(void *unused, const struct error *error)
{
    (void)unused;
    if (error != NULL)
        diag_log("warning: budgets will show a little more than was used: %s", error->text);
}

bool ledger_is_idle(const struct ledger *ledger)
{
    return !ledger->is_writing && !(vault_is_shared(ledger->keeper->vault) && has_charges(ledger));
}

void ledger_close(struct ledger *ledger)
{
    deadline_free(&ledger->tick);
    vault_cancel_lock(ledger->keeper->vault, ledger);
    while (ledger->bill_count > 0)
        bills_drop_first(ledger);
    (void)store_exact(ledger, on_closed, NULL);
    table_free(&ledger->accounts, free);
    table_free(&ledger->payers, free);
    ledger->tag = 0;
    free(ledger);
}
