/* The top-level `prices` mapping, and exact sums of money in the operator's own currency. */
#pragma once

#include "policy/yaml/schema.h"

/* Each is for a million tokens, in millionths of the currency. */
struct price {
    const char *model; /* a name, or a pattern with stars */
    uint64_t input, output, cached, cache_write;
};

struct prices {
    const struct price *items;
    size_t count;
};

extern const struct schema price_schema;
/* Reads into a struct prices. */
read_function read_prices;

/* The price under MODEL's own name, or else under the longest pattern that matches, or NULL. */
const struct price *prices_find(const struct prices *prices, const char *model);

/* The zero value is nothing. */
struct money {
    __extension__ unsigned __int128 trillionths;
};

/* RATE is one of a price's. */
void money_add(struct money *sum, uint64_t tokens, uint64_t rate);
/* Appends a decimal number with at least two places, and as many more as it takes to be exact. */
void money_write(struct buf *out, struct money money);
