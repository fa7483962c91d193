#include "policy/config/ssh_rule.h"

static bool names_host(const struct rule *rule, const char *name)
{
    struct host host;
    if (!host_parse(slice_of(name), &host))
        return false;
    for (size_t i = 0; i < rule->host_count; i++) {
        if (dest_matches_host(&rule->hosts[i], &host))
            return true;
    }
    return false;
}

bool ruleset_has_ssh(const struct ruleset *set, const char *host)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct rule *rule = &set->rules[i];
        if (rule->service == SERVICE_TCP && rule->credential != NULL &&
            (host == NULL || names_host(rule, host)))
            return true;
    }
    return false;
}

const struct rule *ruleset_git_rule_for(const struct ruleset *set, const char *host)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->rules[i].git != NULL && names_host(&set->rules[i], host))
            return &set->rules[i];
    }
    return NULL;
}
