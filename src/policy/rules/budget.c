#include "policy/rules/budget.h"

#include "base/clock.h"
#include "policy/yaml/schemas.h"

/* This is far below where a sum of two could overflow, or the store's integers end. */
#define LARGEST_TOTAL (UINT64_C(1) << 50)
#define FASTEST_RATE 1000000

static bool read_budget_rate(struct reader *reader, struct node *node, void *field)
{
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {{"s", SECOND_MS}, {"m", MINUTE_MS}, {"h", HOUR_MS}, {"d", DAY_MS}};
    struct budget *budget = field;
    if (!expect_text(reader, node))
        return false;
    struct slice unit = node->text;
    struct slice count = slice_cut(&unit, '/');
    for (size_t i = 0; i < COUNT_OF(units) && !slice_starts(count, "0"); i++) {
        budget->rate_period = units[i].ms;
        if (slice_is(unit, units[i].name) &&
            slice_to_number(count, FASTEST_RATE, &budget->rate_count))
            return true;
    }
    return REFUSE(reader, node,
                  "'rate' cannot be '%.64s'; write from 1 to %d requests and a unit, such as "
                  "100/s, 30/m, 5/h or 2/d",
                  node->text.ptr, FASTEST_RATE);
}

/* Digits, which may be in groups of three: 2000000 or 2_000_000. */
static bool parse_grouped(struct slice text, uint64_t *value)
{
    struct slice first = slice_head(text, slice_find(text, '_'));
    struct slice rest = slice_skip(text, first.len);
    if (!slice_to_number(first, LARGEST_TOTAL, value) ||
        (first.len > 1 && slice_starts(first, "0")))
        return false;
    for (uint64_t group = 0; rest.len > 0; rest = slice_skip(rest, 3)) {
        if (!slice_take_prefix(&rest, "_") || rest.len < 3 ||
            !slice_to_number(slice_head(rest, 3), 999, &group) || *value > LARGEST_TOTAL)
            return false;
        *value = (*value * 1000) + group;
    }
    return true;
}

/* Takes a last k or M off TEXT, and returns what it stands for. B would be read as bytes. */
static uint64_t take_multiplier(struct slice *text)
{
    uint64_t factor = 1;
    if (slice_ends(*text, "k") || slice_ends(*text, "K"))
        factor = 1000;
    else if (slice_ends(*text, "M") || slice_ends(*text, "m"))
        factor = 1000000;
    if (factor > 1)
        *text = slice_trim(slice_head(*text, text->len - 1));
    return factor;
}

static bool parse_tokens(struct slice text, uint64_t *count)
{
    uint64_t factor = take_multiplier(&text);
    bool has_point = slice_has(text, '.');
    if (!parse_grouped(slice_cut(&text, '.'), count) || *count > LARGEST_TOTAL / factor)
        return false;
    *count *= factor;
    uint64_t fraction = 0;
    if (has_point && (factor == 1 || !slice_to_number(text, factor, &fraction)))
        return false;
    for (size_t i = 0; i < text.len; i++)
        factor /= 10;
    *count += fraction * factor;
    return factor > 0;
}

static bool read_tokens(struct reader *reader, struct node *node, void *field)
{
    return expect_text(reader, node) &&
           (parse_tokens(node->text, field) ||
            REFUSE(reader, node,
                   "'tokens' cannot be '%.64s'; write a whole number of tokens, such as 2000000, "
                   "2_000_000, 2M or 500k",
                   node->text.ptr));
}

static const struct setting budget_settings[] = {
    {"requests", read_count, FIELD(budget, requests), .most = LARGEST_TOTAL},
    {"upload", read_size, FIELD(budget, upload), .most = LARGEST_TOTAL},
    {"download", read_size, FIELD(budget, download), .most = LARGEST_TOTAL},
    {"tokens", read_tokens, FIELD(budget, tokens)},
    {"pool", read_text, FIELD(budget, pool)},
    {"rate", read_budget_rate, WHOLE},
    {"period", read_duration, FIELD(budget, period), .least = SECOND_MS, .most = 366 * DAY_MS},
};
const struct schema budget_schema = SCHEMA("'budget'", budget_settings);

bool read_rule_budget(struct reader *reader, struct node *node, void *field)
{
    struct budget *budget = arena_must_alloc(reader->arena, 1, sizeof *budget);
    budget->requests = budget->upload = budget->download = budget->tokens = budget->rate_count =
        BUDGET_NO_LIMIT;
    budget->at = node->at;
    if (!schema_read(&budget_schema, reader, node, budget))
        return false;
    if (budget->period != 0 &&
        (budget->requests & budget->upload & budget->download & budget->tokens) == BUDGET_NO_LIMIT)
        return REFUSE(
            reader, node,
            "'period' starts 'requests', 'upload', 'download' and 'tokens' again, and this "
            "budget has none of them; add one, or remove 'period'");
    if (budget->pool != NULL && budget->tokens == BUDGET_NO_LIMIT)
        return REFUSE(reader, node, "'pool' shares only 'tokens'; add that, or remove 'pool'");
    *(const struct budget **)field = node->count > 0 ? budget : NULL;
    return true;
}

bool read_budget(struct reader *reader, struct node *node, void *field)
{
    return read_rule_budget(reader, node, field) &&
           (node_find(node, "pool") == NULL ||
            REFUSE(reader, node,
                   "'pool' joins the budgets of rules, and this is no rule's; remove it"));
}
