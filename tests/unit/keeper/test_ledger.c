/* The arithmetic of budgets, and what the ledger has stored by the time it grants. */
#include "tests/unit/keepers.h"

#include "keeper/budgets/account.h"
#include "keeper/sweep.h"

#include <event2/event.h>

#define NOW (DAY_MS * 60 * 365)

static const struct amounts one_request = {{1, 0, 0}};

static struct ipc_account unlimited(const char *key)
{
    return (struct ipc_account){slice_of(key), IPC_NO_LIMIT, IPC_NO_LIMIT, IPC_NO_LIMIT, 0, 0, 0,
                                IPC_NO_LIMIT};
}

/* Changes BALANCE only if it can pay. */
static struct shortfall try_pay(struct balance *balance, const struct ipc_account *limits,
                                struct amounts cost, int64_t now)
{
    struct balance after = *balance;
    struct shortfall shortfall = balance_pay(&after, limits, cost, now);
    if (shortfall.reason == REASON_NONE)
        *balance = after;
    return shortfall;
}

static void totals_start_again_after_their_period(void **state)
{
    (void)state;
    struct ipc_account limits = unlimited("");
    struct balance balance = {0};
    limits.upload = 100;
    limits.period = HOUR_MS;
    assert_int_equal(try_pay(&balance, &limits, (struct amounts){{1, 100, 0}}, NOW).reason,
                     REASON_NONE);
    struct amounts byte = {{0, 1, 0}};
    assert_int_equal(try_pay(&balance, &limits, byte, NOW + MINUTE_MS).retry_after, 3540);
    assert_int_equal(try_pay(&balance, &limits, byte, NOW + HOUR_MS - 1).retry_after, 1);
    assert_int_equal(try_pay(&balance, &limits, byte, NOW - DAY_MS).reason, REASON_BUDGET_EXCEEDED);
    assert_int_equal(try_pay(&balance, &limits, byte, NOW + HOUR_MS).reason, REASON_NONE);
    struct shortfall never =
        try_pay(&balance, &limits, (struct amounts){{0, 101, 0}}, NOW + HOUR_MS);
    assert_int_equal(never.reason, REASON_BUDGET_EXCEEDED);
    assert_int_equal(never.retry_after, 0);
}

static void tokens_start_again_after_their_period_with_no_debt(void **state)
{
    (void)state;
    const struct amounts call = {{0, 0, 0, 1}};
    struct ipc_account limits = unlimited("");
    struct balance balance = {0};
    limits.tokens = 100;
    limits.period = HOUR_MS;
    assert_int_equal(try_pay(&balance, &limits, call, NOW).reason, REASON_NONE);
    balance_add_tokens(&balance, &limits, 5000, NOW + MINUTE_MS);
    assert_int_equal(try_pay(&balance, &limits, call, NOW + MINUTE_MS).retry_after, 3540);
    assert_int_equal(try_pay(&balance, &limits, call, NOW + HOUR_MS - 1).retry_after, 1);
    assert_int_equal(try_pay(&balance, &limits, call, NOW + HOUR_MS).reason, REASON_NONE);
    balance_add_tokens(&balance, &limits, 99, NOW + HOUR_MS);
    assert_int_equal(try_pay(&balance, &limits, call, NOW + (2 * HOUR_MS) - 1).reason, REASON_NONE);
    /* A call that ends in the next period is charged to that one. */
    balance_add_tokens(&balance, &limits, 100, NOW + (2 * HOUR_MS));
    assert_int_equal(balance.used.of[MEASURE_TOKENS], 100);
    assert_int_equal(try_pay(&balance, &limits, call, NOW + (2 * HOUR_MS)).retry_after, 3600);
}

static void a_request_needs_some_download_left(void **state)
{
    (void)state;
    struct ipc_account limits = unlimited("");
    struct balance balance = {0};
    limits.download = 10;
    assert_int_equal(try_pay(&balance, &limits, (struct amounts){{0, 0, 10}}, NOW).reason,
                     REASON_NONE);
    assert_int_equal(try_pay(&balance, &limits, (struct amounts){{0, 5, 0}}, NOW).reason,
                     REASON_NONE);
    assert_int_equal(try_pay(&balance, &limits, one_request, NOW).reason, REASON_BUDGET_EXCEEDED);
}

static void a_rate_allows_a_burst_and_then_its_pace(void **state)
{
    (void)state;
    struct ipc_account limits = unlimited("");
    struct balance balance = {0};
    limits.rate_count = 3;
    limits.rate_period = MINUTE_MS;
    for (int i = 0; i < 3; i++)
        assert_int_equal(try_pay(&balance, &limits, one_request, NOW).reason, REASON_NONE);
    struct shortfall shortfall = try_pay(&balance, &limits, one_request, NOW);
    assert_int_equal(shortfall.reason, REASON_RATE_LIMITED);
    assert_int_equal(shortfall.retry_after, 20);
    assert_int_equal(try_pay(&balance, &limits, (struct amounts){{0, 9, 9}}, NOW).reason,
                     REASON_NONE);
    assert_int_equal(try_pay(&balance, &limits, one_request, NOW + 19999).retry_after, 1);
    assert_int_equal(try_pay(&balance, &limits, one_request, NOW + 20000).reason, REASON_NONE);

    limits.requests = 4;
    shortfall = try_pay(&balance, &limits, one_request, NOW + 20000);
    assert_int_equal(shortfall.reason, REASON_BUDGET_EXCEEDED);
    assert_int_equal(shortfall.retry_after, 0);
}

/* As the ledger does, which keeps an adjustment even if the payment is refused. */
static struct shortfall pay_one(struct balance *balance, const struct ipc_account *limits,
                                int64_t now)
{
    (void)balance_adjust(balance, limits, now);
    return try_pay(balance, limits, one_request, now);
}

static struct balance used_up(const struct ipc_account *limits)
{
    struct balance balance = {0};
    for (int i = 0; i < 5; i++)
        assert_int_equal(pay_one(&balance, limits, NOW).reason, REASON_NONE);
    json_t *record = account_record(&balance, limits);
    balance = account_balance(record);
    json_decref(record);
    return balance;
}

static void what_was_spent_counts_against_a_changed_rate(void **state)
{
    (void)state;
    const struct {
        uint64_t count, period;
        int at_once;
    } rates[] = {{100, SECOND_MS, 95}, {10, HOUR_MS, 5}, {1, SECOND_MS, 0}, {2, DAY_MS, 0}};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        struct ipc_account limits = unlimited("");
        limits.rate_count = 5;
        limits.rate_period = HOUR_MS;
        struct balance balance = used_up(&limits);
        limits.rate_count = rates[i].count;
        limits.rate_period = rates[i].period;
        for (int j = 0; j < rates[i].at_once; j++)
            assert_int_equal(pay_one(&balance, &limits, NOW).reason, REASON_NONE);
        assert_int_equal(pay_one(&balance, &limits, NOW).reason, REASON_RATE_LIMITED);
        int64_t later = NOW + (int64_t)(rates[i].period / rates[i].count);
        assert_int_equal(pay_one(&balance, &limits, later).reason, REASON_NONE);
    }
}

static void a_clock_that_steps_back_neither_refunds_nor_prolongs(void **state)
{
    (void)state;
    struct ipc_account limits[] = {unlimited(""), unlimited("")};
    const int64_t waits[] = {12 * MINUTE_MS, HOUR_MS};
    const int64_t then = NOW - (30 * DAY_MS);
    limits[0].rate_count = limits[1].requests = 5;
    limits[0].rate_period = limits[1].period = HOUR_MS;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct balance balance = used_up(&limits[i]);
        assert_int_equal(pay_one(&balance, &limits[i], then).retry_after, waits[i] / SECOND_MS);
        assert_int_equal(pay_one(&balance, &limits[i], then + waits[i] - 1).retry_after, 1);
        assert_int_equal(pay_one(&balance, &limits[i], then + waits[i]).reason, REASON_NONE);
    }
}

static bool ask_to_spend(const char *session, const struct ipc_account *accounts, size_t count)
{
    struct buf list = {0};
    for (size_t i = 0; i < count; i++)
        ipc_account_add(&list, &accounts[i]);
    struct ipc_message question = {.type = IPC_SPEND,
                                   .spend = {slice_of(session), buf_slice(&list), 1, 0, 0}};
    bool is_sound = keeper_answer(keeper, (struct asker){.id = 1}, &question);
    buf_free(&list);
    return is_sound;
}

static uint64_t spend(const char *session, const struct ipc_account *accounts, size_t count)
{
    size_t before = heard_count;
    assert_true(ask_to_spend(session, accounts, count));
    settle();
    assert_int_equal(heard_count, before + 1);
    return heard_reason();
}

static uint64_t stored_use(const char *key, enum measure measure)
{
    json_t *record = stored_record(RECORD_ACCOUNT, key);
    uint64_t used = account_balance(record).used.of[measure];
    json_decref(record);
    return used;
}

static void the_store_is_always_a_little_ahead_and_seldom_written(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct ipc_account account = unlimited("owner/alice");
    size_t commits = 0;
    account.requests = 5000;
    for (uint64_t granted = 1; granted <= 120; granted++) {
        assert_true(ask_to_spend(session.id, &account, 1));
        commits += heard_count < granted ? 1 : 0;
        settle();
        assert_int_equal(heard.type, IPC_DONE);
        assert_in_range(stored_use("owner/alice", MEASURE_REQUESTS), granted, granted + 50);
    }
    assert_int_equal(commits, 3);
    keeper_restart();
    assert_int_equal(stored_use("owner/alice", MEASURE_REQUESTS), 120);
}

static void an_idle_account_is_stored_exactly_and_reserved_again(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct ipc_account account = unlimited("owner/alice");
    account.requests = 5000;
    assert_int_equal(spend(session.id, &account, 1), REASON_NONE);
    for (int turn = 0; turn < 100 && stored_use("owner/alice", MEASURE_REQUESTS) != 1; turn++)
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
    assert_int_equal(stored_use("owner/alice", MEASURE_REQUESTS), 1);
    assert_int_equal(spend(session.id, &account, 1), REASON_NONE);
    assert_int_equal(stored_use("owner/alice", MEASURE_REQUESTS), 52);
}

static void spends_that_wait_for_a_commit_stop_at_the_limit_and_charge_all_or_none(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    char key[64];
    text_format(key, sizeof key, "session/%s", session.id);
    struct ipc_account accounts[] = {unlimited("owner/alice"), unlimited(key)};
    accounts[1].requests = 7;
    for (int i = 0; i < 20; i++)
        assert_true(ask_to_spend(session.id, accounts, 2));
    settle();
    assert_int_equal(heard_count, 20);
    assert_int_equal(heard_reason(), REASON_BUDGET_EXCEEDED);
    keeper_restart();
    assert_int_equal(stored_use("owner/alice", MEASURE_REQUESTS), 7);
    assert_int_equal(stored_use(key, MEASURE_REQUESTS), 7);

    sessions_sweep(keeper, clock_wall() + (2 * DAY_MS));
    settle();
    assert_int_equal(stored_use("owner/alice", MEASURE_REQUESTS), 7);
    assert_false(vault_has(keeper->vault, RECORD_ACCOUNT, slice_of(key)));
}

static void tokens_that_could_not_be_stored_are_stored_later_and_once(void **state)
{
    (void)state;
    const char *key = IPC_TOKEN_ACCOUNT "owner/alice";
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct ipc_account account = unlimited(key);
    struct buf list = {0};
    account.tokens = 1000;
    ipc_account_add(&list, &account);
    store_set_broken(true);
    assert_true(put_question(
        (struct ipc_message){.type = IPC_CHARGE_TOKENS,
                             .spend = {slice_of(session.id), buf_slice(&list), .tokens = 70}}));
    buf_free(&list);
    store_set_broken(false);
    assert_int_equal(stored_use(key, MEASURE_TOKENS), 0);
    for (int turn = 0; turn < 100 && stored_use(key, MEASURE_TOKENS) == 0; turn++)
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
    assert_int_equal(stored_use(key, MEASURE_TOKENS), 70);
    settle();
    keeper_restart();
    assert_int_equal(stored_use(key, MEASURE_TOKENS), 70);
}

static void note_answers_at_lock(void *answers)
{
    assert_true(vault_lock_writes(keeper->vault, note_answers_at_lock, answers));
    *(size_t *)answers = heard_count;
}

/* A revocation needs the write lock, and sandboxes can send spends as fast as they are stored. */
static void a_run_of_spends_does_not_keep_the_write_lock_from_others(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct ipc_account account = unlimited("owner/alice");
    size_t before = heard_count;
    size_t at_lock = 0;
    account.requests = 5;
    for (int i = 0; i < 5; i++)
        assert_true(ask_to_spend(session.id, &account, 1));
    assert_false(vault_lock_writes(keeper->vault, note_answers_at_lock, &at_lock));
    settle();
    assert_int_equal(at_lock, before + 1);
    assert_int_equal(heard_count, before + 5);
    assert_int_equal(stored_use("owner/alice", MEASURE_REQUESTS), 5);
}

static void nothing_is_granted_or_charged_while_the_store_is_broken(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct ipc_account account = unlimited("owner/alice");
    account.requests = 1;
    store_set_broken(true);
    assert_int_equal(spend(session.id, &account, 1), REASON_STORE_UNAVAILABLE);
    store_set_broken(false);
    assert_int_equal(spend(session.id, &account, 1), REASON_NONE);
    assert_int_equal(spend(session.id, &account, 1), REASON_BUDGET_EXCEEDED);
}

static bool may_name(const char *session, const char *prefix, const char *id, const char *suffix)
{
    char key[64];
    text_format(key, sizeof key, "%s%s%s", prefix, id, suffix);
    struct ipc_account account = unlimited(key);
    bool is_sound = ask_to_spend(session, &account, 1);
    settle();
    return is_sound;
}

static void only_the_accounts_of_its_owner_and_lineage_can_be_named(void **state)
{
    (void)state;
    struct session_secret root = begin("alice", NULL, HOUR_MS);
    struct session_secret child = begin("alice", root.id, HOUR_MS);
    struct session_secret sibling = begin("alice", root.id, HOUR_MS);
    assert_true(may_name(child.id, "session/", root.id, ""));
    assert_true(may_name(child.id, "rule/", root.id, "/1"));
    assert_true(may_name(child.id, "rule/", child.id, "/0"));
    assert_false(may_name(root.id, "session/", child.id, ""));
    assert_false(may_name(child.id, "session/", sibling.id, ""));
    assert_false(may_name(child.id, "rule/", root.id, "/2"));
    assert_false(may_name(child.id, "rule/", root.id, "/01"));
    assert_false(may_name(child.id, "rule/", root.id, ""));
    assert_false(may_name(child.id, "owner/", "bob", ""));
    assert_false(may_name(child.id, "owner/", "", ""));

    struct ipc_account twice[] = {unlimited("owner/alice"), unlimited("owner/alice")};
    assert_false(ask_to_spend(child.id, twice, 2));
    assert_int_equal(spend(begin("alice", NULL, -1).id, twice, 1), REASON_SESSION_EXPIRED);
    assert_int_equal(spend("s-0", twice, 1), REASON_SESSION_INVALID);
    twice[0].period = UINT64_MAX;
    assert_false(ask_to_spend(child.id, twice, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_start_again_after_their_period),
        cmocka_unit_test(tokens_start_again_after_their_period_with_no_debt),
        cmocka_unit_test(a_request_needs_some_download_left),
        cmocka_unit_test(a_rate_allows_a_burst_and_then_its_pace),
        cmocka_unit_test(what_was_spent_counts_against_a_changed_rate),
        cmocka_unit_test(a_clock_that_steps_back_neither_refunds_nor_prolongs),
        KEEPER_TEST(the_store_is_always_a_little_ahead_and_seldom_written),
        KEEPER_TEST(an_idle_account_is_stored_exactly_and_reserved_again),
        KEEPER_TEST(spends_that_wait_for_a_commit_stop_at_the_limit_and_charge_all_or_none),
        KEEPER_TEST(tokens_that_could_not_be_stored_are_stored_later_and_once),
        KEEPER_TEST(a_run_of_spends_does_not_keep_the_write_lock_from_others),
        KEEPER_TEST(nothing_is_granted_or_charged_while_the_store_is_broken),
        KEEPER_TEST(only_the_accounts_of_its_owner_and_lineage_can_be_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
