/* `vaultctl usage`: sums the tokens in the audit log. Only the groups are kept in memory. */
#include "audit/search/usage_sum.h"
#include "base/encode.h"
#include "policy/config/config.h"
#include "vault/vaultctl/audit_search.h"
#include "vault/vaultctl/vaultctl.h"

#include <stdlib.h>
#include <unistd.h>

#define DAY_LENGTH (sizeof "2000-01-01" - 1)
/* A search for this passes over the other lines without parsing them. */
#define USAGE_WORD "output_tokens"

enum dimension {
    BY_DAY,
    BY_OWNER,
    BY_SESSION,
    BY_MODEL,
    DIMENSION_COUNT
};

static const struct column dimensions[DIMENSION_COUNT] = {
    {"DAY", "day"}, {"OWNER", "owner"}, {"SESSION", "session"}, {"MODEL", "model"}};

struct group {
    json_t *names; /* by the key of each dimension; null for a line that lacks it */
    char *order;
    struct usage_sum sum;
};

struct report {
    bool by[DIMENSION_COUNT];
    struct prices prices;
    struct table groups; /* by `order` */
    struct usage_sum total;
};

static struct slice name_in(const json_t *line, enum dimension dimension)
{
    if (dimension == BY_DAY)
        return slice_head(slice_of(json_text(line, "ts")), DAY_LENGTH);
    const json_t *holder = dimension == BY_MODEL ? json_object_get(line, "usage") : line;
    return slice_of(json_text(holder, dimensions[dimension].key));
}

static struct group *group_of(struct report *report, const json_t *line)
{
    struct buf order = {0};
    for (enum dimension i = 0; i < DIMENSION_COUNT; i++)
        json_quote(&order, report->by[i] ? name_in(line, i) : SLICE(""));
    ENSURE(!order.failed);
    struct group *group = table_get(&report->groups, buf_slice(&order));
    if (group == NULL) {
        group = must_alloc(sizeof *group);
        *group = (struct group){json_object(), .order = must_strdup(buf_text(&order))};
        for (enum dimension i = 0; i < DIMENSION_COUNT; i++) {
            struct slice name = name_in(line, i);
            json_t *text = name.len > 0 ? json_stringn(name.ptr, name.len) : NULL;
            if (report->by[i])
                json_put(group->names, dimensions[i].key, text != NULL ? text : json_null());
            else
                json_decref(text);
        }
        table_put(&report->groups, buf_slice(&order), group);
    }
    buf_free(&order);
    return group;
}

static void group_free(void *pointer)
{
    struct group *group = pointer;
    json_decref(group->names);
    free(group->order);
    free(group);
}

static void add_line(struct report *report, const json_t *line)
{
    const json_t *usage = json_object_get(line, "usage");
    if (!json_is_object(usage) || !slice_is(slice_of(json_text(line, "event")), "request"))
        return;
    usage_sum_add(&group_of(report, line)->sum, usage, &report->prices);
    usage_sum_add(&report->total, usage, &report->prices);
}

static bool on_line(void *report, struct slice text)
{
    json_t *line = json_loadb(text.ptr, text.len, JSON_ALLOW_NUL, NULL);
    add_line(report, line);
    json_decref(line);
    return true;
}

static void put_count(json_t *row, const char *key, uint64_t count)
{
    json_put(row, key, json_integer((json_int_t)count));
}

/* Money is text, since a reader of JSON would round a number. */
static void put_sum(json_t *row, const struct usage_sum *sum, bool has_prices, bool as_json)
{
    put_count(row, "calls", sum->calls);
    put_count(row, "estimated_calls", sum->estimated_calls);
    put_count(row, "input_tokens", sum->input);
    put_count(row, "cached_tokens", sum->cached);
    put_count(row, "cache_write_tokens", sum->cache_write);
    put_count(row, "output_tokens", sum->output);
    put_count(row, "total_tokens", usage_sum_total(sum));
    if (!has_prices)
        return;
    struct buf cost = {0};
    if (!as_json && sum->calls > 0)
        usage_sum_write_cost(&cost, sum);
    else if (sum->priced_calls > 0)
        money_write(&cost, sum->cost);
    json_put(row, "cost", json_label(buf_text(&cost)));
    put_count(row, "unpriced_tokens", sum->unpriced_tokens);
    buf_free(&cost);
}

static int compare_groups(const void *a, const void *b)
{
    return strcmp(((const struct group *)a)->order, ((const struct group *)b)->order);
}

static json_t *list_groups(const struct report *report, bool as_json)
{
    size_t count = report->groups.count;
    struct group *groups = must_alloc((count + 1) * sizeof *groups);
    struct table_cursor cursor = {0};
    for (size_t i = 0; i < count; i++)
        groups[i] = *(struct group *)table_next(&report->groups, &cursor);
    qsort(groups, count, sizeof *groups, compare_groups);
    json_t *rows = json_array();
    for (size_t i = 0; i < count; i++) {
        put_sum(groups[i].names, &groups[i].sum, report->prices.count > 0, as_json);
        json_push(rows, json_incref(groups[i].names));
    }
    free(groups);
    return rows;
}

static void print_rows(const struct report *report, json_t *rows, json_t *total)
{
    static const struct column sums[] = {
        {"CALLS", "calls"},          {"INPUT", "input_tokens"},
        {"CACHED", "cached_tokens"}, {"CACHE WRITE", "cache_write_tokens"},
        {"OUTPUT", "output_tokens"}, {"TOTAL", "total_tokens"}};
    struct column columns[DIMENSION_COUNT + COUNT_OF(sums) + 1];
    size_t count = 0;
    for (enum dimension i = 0; i < DIMENSION_COUNT; i++) {
        if (report->by[i])
            columns[count++] = dimensions[i];
    }
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        columns[count++] = sums[i];
    if (report->prices.count > 0)
        columns[count++] = (struct column){"COST", "cost"};
    json_put(total, columns[0].key, json_string("total"));
    json_push(rows, json_incref(total));
    print_table(rows, columns, count);
    if (report->total.estimated_calls > 0)
        (void)printf("The tokens of %ju of these calls are estimated.\n",
                     (uintmax_t)report->total.estimated_calls);
}

static void print_report(const struct report *report, bool as_json)
{
    json_t *rows = list_groups(report, as_json);
    json_t *total = json_object();
    json_t *whole = json_object();
    put_sum(total, &report->total, report->prices.count > 0, as_json);
    json_put(whole, "groups", rows);
    json_put(whole, "total", total);
    if (as_json)
        print_json(whole);
    else
        print_rows(report, rows, total);
    json_decref(whole);
}

static bool choose_dimension(struct report *report, struct slice word, struct error *error)
{
    for (enum dimension i = 0; i < DIMENSION_COUNT; i++) {
        if (slice_is_nocase(slice_trim(word), dimensions[i].key)) {
            report->by[i] = true;
            return true;
        }
    }
    return FAIL(error, "--by takes owner, session, model or day, with commas between several");
}

static bool read_options(struct report *report, struct audit_filter *filter,
                         const struct args *args, struct error *error)
{
    const char *by = args_has(args, "by") ? args_value(args, "by") : "day,owner,session,model";
    struct slice words = slice_of(by);
    bool ok = audit_filter_add(filter, SLICE("q"), SLICE(USAGE_WORD), error);
    do
        ok = ok && choose_dimension(report, slice_cut(&words, ','), error);
    while (ok && words.len > 0);
    return ok && audit_filter_from_args(args, filter, error);
}

/* Logs are also summed on machines that have no policy, and so no prices. */
static int sum_and_print(struct report *report, const struct audit_filter *filter,
                         const struct args *args)
{
    struct error error;
    const struct paths *paths = args_paths(args);
    bool has_policy = args_has(args, "config") || access(paths->config, F_OK) == 0;
    struct config *config = has_policy ? config_load(paths->config, &error) : NULL;
    if (has_policy && config == NULL)
        return command_fail(&error);
    if (config != NULL)
        report->prices = config->prices;
    bool ok = audit_visit_from_args(args, filter, on_line, report, &error);
    if (ok)
        print_report(report, args_has(args, "json"));
    config_free(config);
    return ok ? EXIT_SUCCESS : command_fail(&error);
}

static int run_usage(const struct args *args)
{
    struct report report = {0};
    struct audit_filter filter = {0};
    struct error error;
    int status = read_options(&report, &filter, args, &error)
                     ? sum_and_print(&report, &filter, args)
                     : args_misuse(args, "%s", error.text);
    audit_filter_free(&filter);
    table_free(&report.groups, group_free);
    return status;
}

const struct command usage_command = {
    .name = "usage",
    .operands = "[FILE...]",
    .summary = "Sum the tokens of the model calls in the audit log.",
    .options =
        (const struct command_option[]){
            {.name = "by", .value = "LIST", .help = "any of owner,session,model,day (all four)"},
            AUDIT_FILTER_OPTIONS,
            JSON_OPTION,
            {0},
        },
    .run = run_usage,
    .works_remotely = true,
};
