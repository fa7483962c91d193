/* Adds up the `usage` of audit lines. */
#pragma once

#include "base/json.h"
#include "policy/models/prices.h"

/* The zero value has added nothing. No token is in two of the four kinds. */
struct usage_sum {
    uint64_t calls, estimated_calls;
    uint64_t input, cached, cache_write, output;
    uint64_t priced_calls, unpriced_tokens;
    struct money cost; /* of the priced calls */
};

/* USAGE is that member of a line. */
void usage_sum_add(struct usage_sum *sum, const json_t *usage, const struct prices *prices);
uint64_t usage_sum_total(const struct usage_sum *sum);
/* Appends "1.25", "unpriced", or "1.25 + unpriced". */
void usage_sum_write_cost(struct buf *out, const struct usage_sum *sum);
