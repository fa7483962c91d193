/*
 * The arithmetic of one budget, with no I/O. Times are milliseconds since the epoch.
 *
 *   account:  {"since", "paid_until_ns", "used": {MEASURE: N}, "limits": {MEASURE: N},
 *              "period", "rate_count", "rate_period", "paid_at"?, "corrected_at"?}
 *
 * An account of tokens also has "version": 1, and only it has the measure "tokens".
 * The limits come with each spend. They are stored to be shown, and to tell when a rate changes.
 */
#pragma once

#include "ipc/messages.h"
#include "policy/rules/reason.h"
#include "src/base/json.h"

enum measure {
    MEASURE_REQUESTS,
    MEASURE_UPLOAD,
    MEASURE_DOWNLOAD,
    MEASURE_TOKENS,
    MEASURE_COUNT
};

struct amounts {
    uint64_t of[MEASURE_COUNT];
};

/* What has been spent. The zero value is a new account. */
struct balance {
    int64_t since; /* the start of its period */
    struct amounts used;
    int64_t paid_until_ns; /* each request moves this on by its share of the rate's period */
    uint64_t rate_count, rate_period; /* the rate that it was moved at; 0 if there was none */
    int64_t paid_at;                  /* the latest time of a payment */
    int64_t corrected_at;             /* when it last followed a clock that had stepped back */
};

struct shortfall {
    enum reason reason;   /* REASON_NONE if there is none */
    uint64_t retry_after; /* seconds; 0 if waiting would not help */
    char limit[96];       /* the one that was met, in words */
};

/* Whether the other functions can work with these numbers. */
bool account_is_sane(const struct ipc_account *limits);
bool amounts_are_sane(struct amounts cost);

/*
 * Makes BALANCE fit a rate that has changed and a clock that has stepped back, with nothing
 * regained. Returns whether it changed. Keep the change even if the payment is then refused.
 */
bool balance_adjust(struct balance *balance, const struct ipc_account *limits, int64_t now);
/* Adds TOKENS, which are used already, however far that takes BALANCE past its limit. */
void balance_add_tokens(struct balance *balance, const struct ipc_account *limits, uint64_t tokens,
                        int64_t now);
/*
 * Takes COST from BALANCE, which is of no use if there is a shortfall. A cost in tokens is not
 * taken, and only asks that some are left.
 */
struct shortfall balance_pay(struct balance *balance, const struct ipc_account *limits,
                             struct amounts cost, int64_t now);
/* Whether A is the greater obstacle. */
bool shortfall_exceeds(const struct shortfall *a, const struct shortfall *b);

/* Returns BALANCE with more spent: a hundredth of each limit, and a second of the rate. */
struct balance balance_ahead(struct balance balance, const struct ipc_account *limits);
/* Whether going back to STORED would regain none of what BALANCE has spent within LIMITS. */
bool balance_is_covered(const struct balance *balance, const struct balance *stored,
                        const struct ipc_account *limits);

json_t *account_record(const struct balance *balance, const struct ipc_account *limits);
struct balance account_balance(const json_t *record);
/* Adds "used", "limits", "rate" and "resets_at" to VIEW. */
void account_describe(const json_t *record, int64_t now, json_t *view);
