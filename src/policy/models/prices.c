#include "policy/models/prices.h"

#include <fnmatch.h>
#include <strings.h>

#define MILLION UINT64_C(1000000)
#define PRICE_PLACES 6
#define MONEY_PLACES 12
#define LEAST_PLACES 2
#define HIGHEST_PRICE 10000000
#define MOST_PRICES 1000
#define UNSET UINT64_MAX

static bool parse_amount(struct slice text, uint64_t *millionths)
{
    uint64_t fraction = 0;
    bool has_point = slice_has(text, '.');
    if (!slice_to_number(slice_cut(&text, '.'), HIGHEST_PRICE, millionths) ||
        (has_point && (text.len > PRICE_PLACES || !slice_to_number(text, MILLION, &fraction))))
        return false;
    for (size_t i = text.len; i < PRICE_PLACES; i++)
        fraction *= 10;
    *millionths = (*millionths * MILLION) + fraction;
    return true;
}

static bool read_amount(struct reader *reader, struct node *node, void *field)
{
    return expect_text(reader, node) &&
           (parse_amount(node->text, field) ||
            REFUSE(
                reader, node,
                "'%s' cannot be '%.64s'; write the price of a million tokens, such as 3 or 0.25, "
                "up to %d, with at most %d decimal places and no currency",
                reader->setting->key, node->text.ptr, HIGHEST_PRICE, PRICE_PLACES));
}

static const struct setting price_settings[] = {
    {"input", read_amount, FIELD(price, input), .required = true},
    {"output", read_amount, FIELD(price, output), .required = true},
    {"cached", read_amount, FIELD(price, cached)},
    {"cache_write", read_amount, FIELD(price, cache_write)},
};
const struct schema price_schema = SCHEMA("a price", price_settings);

static bool read_price(struct reader *reader, struct node *node, void *field)
{
    struct price *price = field;
    price->cached = price->cache_write = UNSET;
    if (!read_text(reader, node->key, &price->model) ||
        !schema_read(&price_schema, reader, node, price))
        return false;
    price->cached = price->cached != UNSET ? price->cached : price->input;
    price->cache_write = price->cache_write != UNSET ? price->cache_write : price->input;
    return true;
}

bool read_prices(struct reader *reader, struct node *node, void *field)
{
    struct prices *prices = field;
    if (node->kind != NODE_MAP || node->count > MOST_PRICES)
        return REFUSE(reader, node,
                      "'prices' maps up to %d models to their prices, as in {\"gpt-5*\": {input: "
                      "1.25, output: 10}}",
                      MOST_PRICES);
    prices->items = read_each(reader, node, sizeof *prices->items, read_price);
    prices->count = node->count;
    return prices->items != NULL;
}

const struct price *prices_find(const struct prices *prices, const char *model)
{
    const struct price *best = NULL;
    for (size_t i = 0; i < prices->count; i++) {
        const struct price *price = &prices->items[i];
        if (strcasecmp(price->model, model) == 0)
            return price;
        if (strchr(price->model, '*') != NULL && fnmatch(price->model, model, FNM_CASEFOLD) == 0 &&
            (best == NULL || strlen(price->model) > strlen(best->model)))
            best = price;
    }
    return best;
}

void money_add(struct money *sum, uint64_t tokens, uint64_t rate)
{
    struct money cost = {tokens};
    sum->trillionths += cost.trillionths * rate;
}

void money_write(struct buf *out, struct money money)
{
    char digits[40]; /* the last one first */
    size_t count = 0;
    for (; money.trillionths > 0 || count <= MONEY_PLACES; money.trillionths /= 10)
        digits[count++] = (char)('0' + (money.trillionths % 10));
    size_t last = 0;
    while (last < MONEY_PLACES - LEAST_PLACES && digits[last] == '0')
        last++;
    while (count-- > last)
        buf_printf(out, "%c%s", digits[count], count == MONEY_PLACES ? "." : "");
}
