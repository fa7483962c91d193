#include "cli/check.h"

#include "policy/lint/label_flows.h"

static json_t *describe_limit(uint64_t limit)
{
    return limit != UINT64_MAX ? json_integer((json_int_t)limit) : json_null();
}

static json_t *describe_words(const struct words *words)
{
    json_t *list = words->items != NULL ? json_array() : json_null();
    for (size_t i = 0; words->items != NULL && i < words->count; i++)
        json_array_append_new(list, json_string(words->items[i]));
    return list;
}

static json_t *describe_budget(const struct budget *budget)
{
    if (budget == NULL)
        return json_null();
    return json_pack("{so so so so so so so}", "tokens", describe_limit(budget->tokens), "requests",
                     describe_limit(budget->requests), "upload", describe_limit(budget->upload),
                     "download", describe_limit(budget->download), "rate",
                     describe_limit(budget->rate_count), "rate_period_ms",
                     describe_limit(budget->rate_period > 0 ? budget->rate_period : UINT64_MAX),
                     "period_ms",
                     describe_limit(budget->period > 0 ? (uint64_t)budget->period : UINT64_MAX));
}

static json_t *describe_hosts(const struct config *config, const char *label,
                              const struct rule *rule)
{
    json_t *hosts = json_array();
    for (size_t i = 0; i < rule->host_count; i++) {
        char text[ENDPOINT_TEXT_SIZE];
        dest_format(&rule->hosts[i], text);
        if (flow_bounds_at(config, label, &rule->hosts[i]) != FLOW_OUTSIDE)
            json_array_append_new(hosts, json_string(text));
    }
    return hosts;
}

static json_t *describe_channel(const struct config *config, const char *label,
                                const struct rule *rule)
{
    static const struct send anything = {.body = SEND_NO_LIMIT, .max_url = SEND_NO_LIMIT};
    static const char *const none[1];
    static const struct send only_bytes = {
        .body = SEND_NO_LIMIT, .query = {none, 0}, .headers = {none, 0}};
    const struct send *unlimited = rule->service == SERVICE_HTTP ? &anything : &only_bytes;
    const struct send *send = rule->send != NULL ? rule->send : unlimited;
    return json_pack("{ss so so so so so so so sb sb sb sb sb}", "rule", rule->name, "hosts",
                     describe_hosts(config, label, rule), "body", describe_limit(send->body),
                     "content_types", describe_words(&send->content_types), "query",
                     describe_words(&send->query), "headers", describe_words(&send->headers),
                     "max_url", describe_limit(send->max_url), "budget",
                     describe_budget(rule->budget), "dns", way_reaches_dns(rule), "redirect",
                     way_is_redirect(rule), "websocket", rule->websocket, "passthrough",
                     rule->passthrough, "free", rule_sends_freely(rule));
}

static json_t *describe_label(const struct config *config, const struct profile *profile,
                              struct ways ways, const char *label)
{
    json_t *sources = json_array();
    json_t *channels = json_array();
    json_t *closed = json_array();
    json_t *asking = json_array();
    bool asks = labels_have(&profile->flows.asking, label);
    for (size_t i = 0; i < ways.count; i++) {
        const struct rule *rule = &ways.rules[i];
        if (labels_have(&rule->labels, label) && !way_is_redirect(rule))
            json_array_append_new(sources, json_string(rule->name));
        if (flow_is_open(config, label, rule))
            json_array_append_new(channels, describe_channel(config, label, rule));
        else if (rule->action != ACTION_DENY)
            json_array_append_new(asks && flow_bounds_of(config, label, rule) != FLOW_OUTSIDE &&
                                          (!rule->passthrough || rule->service != SERVICE_HTTP)
                                      ? asking
                                      : closed,
                                  json_string(rule->name));
    }
    return json_pack("{ss sb sb so so so so}", "label", label, "from_start",
                     labels_have(&profile->labels, label), "confined",
                     config_label_bounds(config, label) != NULL, "sources", sources, "channels",
                     channels, "closed", closed, "asking", asking);
}

static json_t *describe_profile(const struct config *config, const struct profile *profile)
{
    struct arena arena = {0};
    struct labels names = profile_list_labels(profile, &arena);
    struct ways ways = profile_list_ways(profile, &arena);
    json_t *labels = json_array();
    json_t *untrusted = json_array();
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(labels, describe_label(config, profile, ways, names.names[i]));
    for (size_t i = 0; i < profile->rules.count; i++) {
        const struct rule *rule = &profile->rules.rules[i];
        if (rule->untrusted && rule->action != ACTION_DENY)
            json_array_append_new(untrusted, json_string(rule->name));
    }
    if (profile->unlisted != NULL)
        json_array_append_new(untrusted, json_string(profile->unlisted->name));
    arena_free(&arena);
    return json_pack("{ss so so so}", "profile", profile->name, "budget",
                     describe_budget(profile->budget), "untrusted", untrusted, "labels", labels);
}

json_t *flows_describe(const struct config *config)
{
    json_t *profiles = json_array();
    for (size_t i = 0; i < config->profile_count; i++)
        json_array_append_new(profiles, describe_profile(config, config->profiles[i]));
    return profiles;
}
