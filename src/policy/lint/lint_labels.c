/* The warnings about labels: misspellings, lock-outs, and ways out that nobody watches. */
#include "policy/lint/label_flows.h"
#include "policy/yaml/spelling.h"

struct label_review {
    const struct lint *lint;
    const struct config *config;
    struct table given; /* by any profile or rule; a name's value is itself */
};

static void warn(const struct label_review *review, struct position at, const struct error *finding)
{
    review->lint->warn(review->lint->context, at, finding->text);
}

static void note_given(struct label_review *review, const struct labels *labels,
                       struct arena *arena)
{
    for (size_t i = 0; i < labels->count; i++) {
        struct slice name = slice_of(labels->names[i]);
        if (table_get(&review->given, name) == NULL)
            table_put(&review->given, name, arena_must_text(arena, name));
    }
}

/* A label that nothing gives may be meant for --label, so only a near miss always warns. */
static void review_spelling(const struct label_review *review, const char *label, const char *user,
                            struct position at)
{
    if (table_get(&review->given, slice_of(label)) != NULL)
        return;
    struct suggestion suggestion = {.typed = slice_of(label)};
    struct table_cursor cursor = {0};
    for (const char *name; (name = table_next(&review->given, &cursor)) != NULL;)
        suggestion_offer(&suggestion, name);
    if (suggestion.closest == NULL && !review->lint->flows)
        return;
    struct error finding;
    error_format(&finding, "%s names label '%s', which no rule or profile gives; %s", user, label,
                 suggestion.closest != NULL ? suggestion_advice(&suggestion)
                                            : "only `session create --label` can");
    warn(review, at, &finding);
}

static void review_source(const struct label_review *review, const struct rule *rule)
{
    for (size_t i = 0; i < rule->labels.count; i++) {
        const char *label = rule->labels.names[i];
        const char *fix =
            labels_have(&rule->accepts, label) ? NULL : "add it to the rule's 'accepts'";
        for (size_t h = 0; h < rule->host_count && fix == NULL; h++) {
            if (flow_bounds_at(review->config, label, &rule->hosts[h]) == FLOW_OUTSIDE)
                fix = "add the rule's hosts to the label in global.labels";
        }
        if (fix == NULL)
            continue;
        struct error finding;
        error_format(&finding,
                     "rule '%s' gives label '%s', which would lock the session out of its own "
                     "source %s; %s",
                     rule->name, label,
                     rule->service == SERVICE_HTTP ? "after one answer" : "at once", fix);
        warn(review, rule->at, &finding);
    }
}

static const struct rule *find_untrusted(const struct profile *profile, const char *held,
                                         const struct config *config)
{
    for (size_t i = 0; i < profile->rules.count; i++) {
        const struct rule *rule = &profile->rules.rules[i];
        if (rule->action != ACTION_DENY && rule->untrusted &&
            (held == NULL || flow_is_open(config, held, rule)))
            return rule;
    }
    return held == NULL ? profile->unlisted : NULL;
}

static const struct rule *find_free_way(const struct profile *profile, const char *label,
                                        const struct config *config, struct arena *arena)
{
    struct ways ways = profile_list_ways(profile, arena);
    for (size_t i = 0; i < ways.count; i++) {
        const struct rule *rule = &ways.rules[i];
        /* Data that returns to its source has not left, unless anybody can read that source. */
        bool goes_home =
            labels_have(&rule->labels, label) && !rule->untrusted && !way_reaches_dns(rule);
        if (rule->action != ACTION_ASK && flow_is_open(config, label, rule) &&
            rule_sends_freely(rule) && !goes_home &&
            flow_bounds_of(config, label, rule) != FLOW_APPROVED)
            return rule;
    }
    return NULL;
}

static const char *how_to_narrow(const struct rule *way)
{
    if (way_is_redirect(way))
        return "limit that rule with budget.upload, approve its targets in global.labels";
    if (way->service != SERVICE_HTTP)
        return "limit that rule with budget.upload, approve its hosts in global.labels";
    return way_reaches_dns(way)
               ? "spell out that rule's hosts, since a name reaches DNS"
               : "limit that rule with 'send' or budget.upload, approve its hosts in global.labels";
}

/*
 * Injected instructions can be read before the data, so the untrusted rule need not accept its
 * label.
 */
static void review_exposure(const struct label_review *review, const struct profile *profile,
                            const char *label, struct arena *arena)
{
    bool from_start = labels_have(&profile->labels, label);
    const struct rule *untrusted =
        find_untrusted(profile, from_start ? label : NULL, review->config);
    const struct rule *way = find_free_way(profile, label, review->config, arena);
    if (untrusted == NULL || way == NULL)
        return;
    struct error finding;
    error_format(&finding,
                 "profile '%s' can read private data (label '%s'), read untrusted content (rule "
                 "'%s') and send freely (rule '%s'), with no human in between; %s, or take the "
                 "label out of its 'accepts'",
                 profile->name, label, untrusted->name, way->name, how_to_narrow(way));
    warn(review, way->at, &finding);
}

static void review_profile(const struct label_review *review, const struct profile *profile,
                           struct arena *arena)
{
    struct labels labels = profile_list_labels(profile, arena);
    char user[96];
    text_format(user, sizeof user, "profile '%s'", profile->name);
    for (size_t i = 0; i < labels.count; i++)
        review_spelling(review, labels.names[i], user, profile->at);
    for (size_t i = 0; i < profile->rules.count; i++)
        review_source(review, &profile->rules.rules[i]);
    for (size_t i = 0; i < labels.count && review->lint->flows; i++)
        review_exposure(review, profile, labels.names[i], arena);
}

void lint_labels(const struct lint *lint, const struct config *config)
{
    struct label_review review = {.lint = lint, .config = config};
    struct arena arena = {0};
    for (size_t p = 0; p < config->profile_count; p++) {
        const struct profile *profile = config->profiles[p];
        note_given(&review, &profile->labels, &arena);
        for (size_t i = 0; i < profile->rules.count; i++)
            note_given(&review, &profile->rules.rules[i].labels, &arena);
    }
    for (size_t i = 0; i < config->global.label_count; i++) {
        const struct label_bounds *bounds = &config->global.labels[i];
        review_spelling(&review, bounds->label, "global.labels", bounds->at);
    }
    for (size_t p = 0; p < config->profile_count; p++)
        review_profile(&review, config->profiles[p], &arena);
    table_free(&review.given, NULL);
    arena_free(&arena);
}
