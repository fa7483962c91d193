#include "audit/search/usage_sum.h"

/* Sums stop where JSON's integers do. */
static uint64_t plus(uint64_t a, uint64_t b)
{
    return a + b < INT64_MAX ? a + b : INT64_MAX;
}

static uint64_t count_of(const json_t *usage, const char *key)
{
    int64_t count = json_get_integer(usage, key);
    return count > 0 ? (uint64_t)count : 0;
}

/* Providers differ on whether `input_tokens` includes the cached ones, but the total tells. */
static struct usage_sum read_call(const json_t *usage)
{
    struct usage_sum call = {.cached = count_of(usage, "cached_tokens"),
                             .cache_write = count_of(usage, "cache_write_tokens"),
                             .output = count_of(usage, "output_tokens")};
    uint64_t others = usage_sum_total(&call);
    uint64_t total = count_of(usage, "total_tokens");
    if (total == 0)
        call.input = count_of(usage, "input_tokens");
    else if (total > others)
        call.input = total - others;
    return call;
}

void usage_sum_add(struct usage_sum *sum, const json_t *usage, const struct prices *prices)
{
    struct usage_sum call = read_call(usage);
    sum->calls++;
    sum->estimated_calls += json_is_true(json_object_get(usage, "estimated"));
    sum->input = plus(sum->input, call.input);
    sum->cached = plus(sum->cached, call.cached);
    sum->cache_write = plus(sum->cache_write, call.cache_write);
    sum->output = plus(sum->output, call.output);
    const char *model = json_text(usage, "model");
    const struct price *price = model != NULL ? prices_find(prices, model) : NULL;
    if (price == NULL) {
        sum->unpriced_tokens = plus(sum->unpriced_tokens, usage_sum_total(&call));
        return;
    }
    sum->priced_calls++;
    money_add(&sum->cost, call.input, price->input);
    money_add(&sum->cost, call.cached, price->cached);
    money_add(&sum->cost, call.cache_write, price->cache_write);
    money_add(&sum->cost, call.output, price->output);
}

uint64_t usage_sum_total(const struct usage_sum *sum)
{
    return plus(plus(sum->input, sum->output), plus(sum->cached, sum->cache_write));
}

void usage_sum_write_cost(struct buf *out, const struct usage_sum *sum)
{
    if (sum->priced_calls == 0) {
        buf_add_text(out, "unpriced");
        return;
    }
    money_write(out, sum->cost);
    buf_add_text(out, sum->unpriced_tokens > 0 ? " + unpriced" : "");
}
