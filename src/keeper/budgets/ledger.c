#include "keeper/budgets/ledger.h"

#include "keeper/budgets/bills.h"
#include "vault/sharing.h"

#include <stdlib.h>

#define IDLE_MS (2 * SECOND_MS)
#define MOST_ACCOUNTS 64 /* in one spend */
#define MOST_WAITING 65536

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
    return !ledger->is_writing &&
           !(vault_is_shared(ledger->keeper->vault) && bills_have_charges(ledger));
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
