/* Warns of a budget of tokens that nothing would be charged to. */
#include "policy/lint/lint_tokens.h"

#include <stdlib.h>

static bool limits_tokens(const struct budget *budget)
{
    return budget != NULL && budget->tokens != BUDGET_NO_LIMIT;
}

/* A wildcard gets the benefit of the doubt. */
static bool may_count(const struct config *config, const struct rule *rule)
{
    bool counts = rule->usage != USAGE_NONE;
    for (size_t i = 0; !counts && i < rule->host_count; i++) {
        struct endpoint to = dest_endpoint(&rule->hosts[i]);
        counts = rule->hosts[i].has_wildcard ||
                 model_hosts_have(&config->model_hosts, &(struct ruleset){0}, &to);
    }
    return counts && rule->action != ACTION_DENY && !rule->passthrough;
}

static void warn(const struct lint *lint, const struct budget *budget, const char *cause)
{
    char *message = must_format("'tokens' limits nothing here, since %s; use a model's preset, or "
                                "give a rule 'usage'",
                                cause);
    lint->warn(lint->context, budget->at, message);
    free(message);
}

/* Returns whether any of the rules may count. A pool gets one warning. */
static bool review_rules(const struct lint *lint, const struct config *config,
                         const struct ruleset *set)
{
    struct table settled = {0};
    bool any_counts = false;
    for (size_t i = 0; i < set->count; i++) {
        const struct rule *rule = &set->rules[i];
        bool counts = may_count(config, rule);
        any_counts |= counts;
        if (counts && rule->budget != NULL && rule->budget->pool != NULL)
            table_put(&settled, slice_of(rule->budget->pool), &settled);
    }
    for (size_t i = 0; i < set->count; i++) {
        const struct budget *budget = set->rules[i].budget;
        if (!limits_tokens(budget) || may_count(config, &set->rules[i]))
            continue;
        if (budget->pool == NULL) {
            warn(lint, budget, "its rule counts none");
        } else if (table_get(&settled, slice_of(budget->pool)) == NULL) {
            warn(lint, budget, "none of its rules counts any");
            table_put(&settled, slice_of(budget->pool), &settled);
        }
    }
    table_free(&settled, NULL);
    return any_counts;
}

static void review_holders(const struct lint *lint, const struct config *config)
{
    static const char cause[] = "no profile in this file counts any";
    struct table_cursor cursor = {0};
    for (const struct owner *owner; (owner = table_next(&config->owners, &cursor)) != NULL;) {
        if (limits_tokens(owner->budget))
            warn(lint, owner->budget, cause);
    }
    cursor = (struct table_cursor){0};
    for (const struct tenant *tenant;
         (tenant = table_next(&config->tenants.by_name, &cursor)) != NULL;) {
        if (limits_tokens(tenant->budget))
            warn(lint, tenant->budget, cause);
    }
}

void lint_tokens(const struct lint *lint, const struct config *config)
{
    /* A policy with no profiles of its own serves stored ones, which cannot be seen from here. */
    bool any_counts = config->profile_count == 0;
    for (size_t i = 0; i < config->profile_count; i++) {
        const struct profile *profile = config->profiles[i];
        bool counts = review_rules(lint, config, &profile->rules) || profile->learner != NULL ||
                      profile->unlisted != NULL;
        if (!counts && limits_tokens(profile->budget))
            warn(lint, profile->budget, "none of the profile's rules counts any");
        any_counts |= counts;
    }
    if (!any_counts)
        review_holders(lint, config);
}
