/* Budgets of tokens as the policy spells them, the hosts of models, and prices. */
#include "policy/lint/lint.h"
#include "policy/presets/preset.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static struct error error;

static struct config *parse(const char *before, const char *value, const char *after)
{
    char *text = must_format("%s%s%s", before, value, after);
    struct config *config = config_parse(slice_of(text), "policy", &error);
    free(text);
    return config;
}

static void counts_are_read_as_people_write_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t count;
    } good[] = {{"2000000", 2000000}, {"2_000_000", 2000000}, {"2M", 2000000}, {"2 m", 2000000},
                {"1.5M", 1500000},    {"500k", 500000},       {"0", 0}};
    static const char *const bad[] = {"2MB",     "2MiB", "2B",  "2G",          "1.5",
                                      "2.000",   "-1",   "2_0", "M",           "1.M",
                                      "1.0001k", "010",  "2e6", "99999999999M"};
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        struct config *config = parse("owners: {a: {budget: {tokens: ", good[i].text, "}}}");
        assert_non_null(config);
        assert_int_equal(config_owner_budget(config, SLICE("a"))->tokens, good[i].count);
        config_free(config);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_null(parse("owners: {a: {budget: {tokens: ", bad[i], "}}}"));
        assert_non_null(strstr(error.text, "whole number of tokens"));
    }
}

static void bad_prices_are_explained(void **state)
{
    (void)state;
    static const char *const bad[] = {"$3", "-1", "0.0000001", "3.", "1e3", "free"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_null(parse("prices: {m: {output: 1, input: ", bad[i], "}}"));
        assert_non_null(strstr(error.text, "price of a million tokens"));
    }
}

static void every_presets_model_host_is_known_without_the_preset(void **state)
{
    (void)state;
    size_t checked = 0;
    for (const struct preset_file *file = preset_files; file->name != NULL; file++) {
        /* One that needs a parameter has no host of its own. */
        struct config *config = parse("profiles: {p: {rules: [{use: ", file->name, "}]}}");
        for (size_t i = 0; config != NULL && i < config->model_hosts.count; i++, checked++) {
            struct endpoint to = dest_endpoint(&config->model_hosts.items[i]);
            if (!model_hosts_have(&(struct model_hosts){0}, &(struct ruleset){0}, &to))
                fail_msg("the providers lack %s", to.host.name);
        }
        config_free(config);
    }
    assert_true(checked >= 5);
}

static void count_warning(void *count, struct position at, const char *message)
{
    (void)at;
    *(size_t *)count += strstr(message, "'tokens' limits nothing") != NULL;
}

static void a_budget_that_nothing_counts_for_gets_one_warning(void **state)
{
    (void)state;
    static const struct {
        const char *rest;
        size_t warnings;
    } cases[] = {
        {"rules: [{host: a.example, budget: {tokens: 1}}]}}", 1},
        {"rules: [{host: a.example, usage: openai, budget: {tokens: 1}}]}}", 0},
        {"rules: [{host: api.openai.com, budget: {tokens: 1}}]}}", 0},
        {"rules: [{use: claude, budget: {tokens: 1}}]}}", 0},
        {"rules: [{use: npm, budget: {tokens: 1}}]}}", 1},
        {"rules: [{use: npm}], budget: {tokens: 1}}}", 1},
        {"rules: [{use: npm}]}}\nowners: {a: {budget: {tokens: 1}}}", 1},
        {"rules: [{use: npm}]}}\ntenants: {\"*\": {budget: {tokens: 1}}}", 1},
        {"rules: [{use: openai}]}}\ntenants: {a: {budget: {tokens: 1}}}", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t count = 0;
        struct config *config = parse("profiles: {p: {", cases[i].rest, "");
        assert_non_null(config);
        lint_config(&(struct lint){.warn = count_warning, .context = &count}, config);
        if (count != cases[i].warnings)
            fail_msg("%zu warnings for %s", count, cases[i].rest);
        config_free(config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_read_as_people_write_them),
        cmocka_unit_test(bad_prices_are_explained),
        cmocka_unit_test(every_presets_model_host_is_known_without_the_preset),
        cmocka_unit_test(a_budget_that_nothing_counts_for_gets_one_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
