#include "keeper/budgets/account.h"

#include "base/clock.h"

#include <stdlib.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND (SECOND_MS * NS_PER_MS)
/* With today's date added, this still fits a count of nanoseconds. */
#define LONGEST_PERIOD_MS ((uint64_t)(36600 * DAY_MS))
#define RESERVED_SHARE 100
/* Replicas' clocks may differ by this much, so a smaller step back is waited out. */
#define CLOCK_TOLERANCE_MS (2 * SECOND_MS)
/* Corrections are this far apart, or replicas whose clocks differ would gain with each request. */
#define CORRECTION_INTERVAL_MS MINUTE_MS

static const char *const measure_names[MEASURE_COUNT] = {"requests", "upload", "download",
                                                         "tokens"};
static const char *const measure_units[MEASURE_COUNT] = {"requests", "bytes of upload",
                                                         "bytes of download", "tokens"};

static uint64_t limit_of(const struct ipc_account *limits, enum measure measure)
{
    const uint64_t totals[MEASURE_COUNT] = {limits->requests, limits->upload, limits->download,
                                            limits->tokens};
    return totals[measure];
}

static bool has_rate(const struct ipc_account *limits)
{
    return limits->rate_period != 0 && limits->rate_count != IPC_NO_LIMIT;
}

/* JSON's numbers are signed. */
static uint64_t capped(uint64_t number)
{
    return number < INT64_MAX ? number : INT64_MAX;
}

bool account_is_sane(const struct ipc_account *limits)
{
    return limits->period <= LONGEST_PERIOD_MS &&
           (!has_rate(limits) || limits->rate_period <= LONGEST_PERIOD_MS);
}

bool amounts_are_sane(struct amounts cost)
{
    return cost.of[MEASURE_REQUESTS] <= INT64_MAX && cost.of[MEASURE_UPLOAD] <= INT64_MAX &&
           cost.of[MEASURE_DOWNLOAD] <= INT64_MAX && cost.of[MEASURE_TOKENS] <= INT64_MAX;
}

static uint64_t whole_seconds(int64_t ns)
{
    return (uint64_t)((ns + NS_PER_SECOND - 1) / NS_PER_SECOND);
}

static void turn_period(struct balance *balance, int64_t period, int64_t now)
{
    if (balance->since != 0 && (period == 0 || now - balance->since < period))
        return;
    balance->since = now;
    balance->used = (struct amounts){{0}};
}

static struct shortfall pay_total(struct balance *balance, const struct ipc_account *limits,
                                  enum measure measure, struct amounts cost, int64_t now)
{
    struct shortfall shortfall = {.reason = REASON_NONE};
    uint64_t limit = limit_of(limits, measure);
    uint64_t used = balance->used.of[measure];
    uint64_t needed = cost.of[measure];
    if (measure != MEASURE_TOKENS)
        balance->used.of[measure] = capped(used + needed);
    if (measure == MEASURE_DOWNLOAD && needed == 0 && cost.of[MEASURE_REQUESTS] > 0)
        needed = 1;
    if (needed == 0 || used + needed <= limit)
        return shortfall;
    shortfall.reason = REASON_BUDGET_EXCEEDED;
    int64_t left = balance->since + (int64_t)limits->period - now;
    if (limits->period != 0 && needed <= limit)
        shortfall.retry_after = (uint64_t)((left + SECOND_MS - 1) / SECOND_MS);
    text_format(shortfall.limit, sizeof shortfall.limit, "%llu %s, of which %llu are used",
                (unsigned long long)limit, measure_units[measure], (unsigned long long)used);
    return shortfall;
}

static bool follow_clock(struct balance *balance, int64_t now)
{
    /* A record of an earlier release has no "paid_at", and gives only a lower bound for it. */
    int64_t implied = (balance->paid_until_ns / NS_PER_MS) - (int64_t)balance->rate_period;
    int64_t last = balance->paid_at != 0 ? balance->paid_at : implied;
    if ((last <= now + CLOCK_TOLERANCE_MS && balance->since <= now + CLOCK_TOLERANCE_MS) ||
        llabs(now - balance->corrected_at) < CORRECTION_INTERVAL_MS)
        return false;
    if (last > now && balance->paid_until_ns != 0)
        balance->paid_until_ns -= (last - now) * NS_PER_MS;
    balance->since = balance->since < now ? balance->since : now;
    balance->paid_at = balance->corrected_at = now;
    return true;
}

/* After a change of rate, the requests still owed at the old rate count against the new one. */
static bool follow_rate(struct balance *balance, const struct ipc_account *limits, int64_t now)
{
    if (!has_rate(limits) ||
        (balance->rate_count == limits->rate_count && balance->rate_period == limits->rate_period))
        return false;
    int64_t owed_ns = balance->paid_until_ns - (now * NS_PER_MS);
    if (owed_ns > 0 && limits->rate_count != 0) {
        double requests = balance->rate_period != 0
                              ? (double)owed_ns / NS_PER_MS / (double)balance->rate_period *
                                    (double)balance->rate_count
                              : 0;
        double share =
            requests < (double)limits->rate_count ? requests / (double)limits->rate_count : 1;
        balance->paid_until_ns =
            (now * NS_PER_MS) + (int64_t)(share * (double)limits->rate_period * NS_PER_MS);
    }
    balance->rate_count = limits->rate_count;
    balance->rate_period = limits->rate_period;
    return owed_ns > 0;
}

bool balance_adjust(struct balance *balance, const struct ipc_account *limits, int64_t now)
{
    bool has_stepped = follow_clock(balance, now);
    return follow_rate(balance, limits, now) || has_stepped;
}

/* The rate is a token bucket that holds one period's worth of requests. */
static struct shortfall pay_rate(struct balance *balance, const struct ipc_account *limits,
                                 uint64_t requests, int64_t now)
{
    struct shortfall shortfall = {.reason = REASON_NONE};
    if (!has_rate(limits) || requests == 0)
        return shortfall;
    if (requests <= limits->rate_count) {
        uint64_t period_ns = limits->rate_period * NS_PER_MS;
        int64_t earliest = now * NS_PER_MS;
        int64_t latest = earliest + (int64_t)period_ns;
        int64_t price = (int64_t)(period_ns / limits->rate_count * requests);
        /* The clock may have stepped back a little, or a reservation been read from the store. */
        int64_t from = balance->paid_until_ns < latest ? balance->paid_until_ns : latest;
        from = from > earliest ? from : earliest;
        if (price <= latest - from) {
            balance->paid_until_ns = from + price;
            return shortfall;
        }
        shortfall.retry_after = whole_seconds(price - (latest - from));
    }
    char period[CLOCK_TEXT_SIZE];
    duration_format((int64_t)limits->rate_period, period);
    shortfall.reason = REASON_RATE_LIMITED;
    text_format(shortfall.limit, sizeof shortfall.limit, "%llu requests in %s",
                (unsigned long long)limits->rate_count, period);
    return shortfall;
}

bool shortfall_exceeds(const struct shortfall *a, const struct shortfall *b)
{
    if (a->reason == REASON_NONE || b->reason == REASON_NONE)
        return a->reason != REASON_NONE;
    return b->retry_after != 0 && (a->retry_after == 0 || a->retry_after > b->retry_after);
}

struct shortfall balance_pay(struct balance *balance, const struct ipc_account *limits,
                             struct amounts cost, int64_t now)
{
    (void)balance_adjust(balance, limits, now);
    balance->paid_at = balance->paid_at > now ? balance->paid_at : now;
    turn_period(balance, (int64_t)limits->period, now);
    struct shortfall worst = pay_rate(balance, limits, cost.of[MEASURE_REQUESTS], now);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        struct shortfall shortfall = pay_total(balance, limits, measure, cost, now);
        if (shortfall_exceeds(&shortfall, &worst))
            worst = shortfall;
    }
    return worst;
}

void balance_add_tokens(struct balance *balance, const struct ipc_account *limits, uint64_t tokens,
                        int64_t now)
{
    turn_period(balance, (int64_t)limits->period, now);
    balance->used.of[MEASURE_TOKENS] = capped(balance->used.of[MEASURE_TOKENS] + capped(tokens));
}

struct balance balance_ahead(struct balance balance, const struct ipc_account *limits)
{
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        uint64_t limit = limit_of(limits, measure);
        uint64_t *used = &balance.used.of[measure];
        uint64_t ahead = capped(*used + (limit / RESERVED_SHARE));
        if (limit != IPC_NO_LIMIT && *used < limit)
            *used = ahead < limit ? ahead : limit;
    }
    if (has_rate(limits))
        balance.paid_until_ns += NS_PER_SECOND;
    return balance;
}

bool balance_is_covered(const struct balance *balance, const struct balance *stored,
                        const struct ipc_account *limits)
{
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        if (limit_of(limits, measure) != IPC_NO_LIMIT &&
            balance->used.of[measure] > stored->used.of[measure])
            return false;
    }
    return balance->since == stored->since && balance->paid_until_ns <= stored->paid_until_ns;
}

static json_t *json_amount(uint64_t amount)
{
    return json_integer((json_int_t)capped(amount));
}

static int64_t number_in(const json_t *object, const char *key)
{
    return json_get_integer(object, key);
}

static json_t *json_amounts(struct amounts amounts)
{
    json_t *object = json_object();
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        if (amounts.of[measure] != IPC_NO_LIMIT)
            json_put(object, measure_names[measure], json_amount(amounts.of[measure]));
    }
    return object;
}

/* An account has tokens or else the other measures. */
static json_t *json_used(struct amounts used, bool is_of_tokens)
{
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        if ((measure == MEASURE_TOKENS) != is_of_tokens)
            used.of[measure] = IPC_NO_LIMIT;
    }
    return json_amounts(used);
}

json_t *account_record(const struct balance *balance, const struct ipc_account *limits)
{
    json_t *record = json_object();
    bool is_of_tokens = limits->tokens != IPC_NO_LIMIT;
    if (is_of_tokens)
        json_put(record, "version", json_integer(1));
    json_put(record, "since", json_integer(balance->since));
    json_put(record, "paid_until_ns", json_integer(balance->paid_until_ns));
    json_put(record, "paid_at", json_integer(balance->paid_at));
    json_put(record, "corrected_at", json_integer(balance->corrected_at));
    json_put(record, "used", json_used(balance->used, is_of_tokens));
    json_put(record, "limits",
             json_amounts((struct amounts){
                 {limits->requests, limits->upload, limits->download, limits->tokens}}));
    json_put(record, "period", json_amount(limits->period));
    if (has_rate(limits)) {
        json_put(record, "rate_count", json_amount(limits->rate_count));
        json_put(record, "rate_period", json_amount(limits->rate_period));
    }
    return record;
}

struct balance account_balance(const json_t *record)
{
    struct balance balance = {.since = number_in(record, "since"),
                              .paid_until_ns = number_in(record, "paid_until_ns"),
                              .rate_count = (uint64_t)number_in(record, "rate_count"),
                              .rate_period = (uint64_t)number_in(record, "rate_period"),
                              .paid_at = number_in(record, "paid_at"),
                              .corrected_at = number_in(record, "corrected_at")};
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
        balance.used.of[measure] =
            (uint64_t)number_in(json_object_get(record, "used"), measure_names[measure]);
    return balance;
}

void account_describe(const json_t *record, int64_t now, json_t *view)
{
    struct balance balance = account_balance(record);
    int64_t period = number_in(record, "period");
    balance.since = balance.since < now ? balance.since : now;
    bool is_running = period != 0 && now - balance.since < period;
    char rate_period[CLOCK_TEXT_SIZE];
    duration_format(number_in(record, "rate_period"), rate_period);
    turn_period(&balance, period, now);
    const json_t *tokens = json_object_get(json_object_get(record, "limits"), "tokens");
    json_put(view, "used", json_used(balance.used, tokens != NULL));
    json_put(view, "limits", json_incref(json_object_get(record, "limits")));
    json_put(view, "rate",
             number_in(record, "rate_period") != 0
                 ? json_sprintf("%lld/%s", (long long)number_in(record, "rate_count"), rate_period)
                 : json_null());
    json_put(view, "resets_at", is_running ? json_time(balance.since + period) : json_null());
}
