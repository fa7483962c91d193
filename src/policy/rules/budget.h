/* The limits of a budget. What has been spent is the keeper's business. */
#pragma once

#include "policy/yaml/schema.h"

#define BUDGET_NO_LIMIT UINT64_MAX

struct budget {
    uint64_t requests, upload, download, tokens; /* each may be BUDGET_NO_LIMIT */
    uint64_t rate_count;                         /* so many requests, or BUDGET_NO_LIMIT, */
    uint64_t rate_period;                        /* in so many milliseconds */
    int64_t period;                              /* after which the totals start again; 0: never */
    const char *pool; /* rules that name the same one share their tokens; may be NULL */
    struct position at;
};

/* Reads into a `const struct budget *`. Only a rule's budget may name a pool. */
read_function read_budget, read_rule_budget;
