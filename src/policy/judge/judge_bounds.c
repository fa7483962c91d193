#include "policy/judge/judge_bounds.h"

#include "policy/config/stored_profile.h"

bool judge_above_ceiling(const struct config *config, const struct query *query)
{
    return config->global.allow.rules != NULL &&
           ruleset_first(&config->global.allow, query) == NULL;
}

/* The ceiling of the tenant that stored the scope's profile, or NULL if none binds it. */
static const struct ruleset *tenant_ceiling(const struct judging *judging)
{
    const struct tenant *tenant = stored_profile_tenant(judging->config, judging->scope->profile);
    return tenant != NULL && tenant->ceiling.rules != NULL ? &tenant->ceiling : NULL;
}

bool judge_above_tenant_ceiling(const struct judging *judging, const struct query *query)
{
    const struct ruleset *ceiling = tenant_ceiling(judging);
    return ceiling != NULL &&
           (query != NULL ? ruleset_first(ceiling, query)
                          : ruleset_first_for(ceiling, judging->facts->to, true)) == NULL;
}

const char *judge_label_out_of_bounds(const struct judging *judging, const struct query *query)
{
    const struct labels *held = &judging->facts->labels;
    for (size_t i = 0; i < held->count; i++) {
        const struct ruleset *bounds = config_label_bounds(judging->config, held->names[i]);
        if (bounds != NULL &&
            (query != NULL ? ruleset_first(bounds, query)
                           : ruleset_first_for(bounds, judging->facts->to, true)) == NULL)
            return held->names[i];
    }
    return NULL;
}

bool judging_minds(const struct judging *judging, enum request_part part)
{
    const struct request_facts *facts = judging->facts;
    const struct global *global = &judging->config->global;
    for (size_t i = 0; i < facts->labels.count; i++) {
        const struct ruleset *bounds = config_label_bounds(judging->config, facts->labels.names[i]);
        if (bounds != NULL && ruleset_minds(bounds, facts->to, part))
            return true;
    }
    const struct ruleset *ceiling = tenant_ceiling(judging);
    return ruleset_minds(&judging->scope->profile->rules, facts->to, part) ||
           (ceiling != NULL && ruleset_minds(ceiling, facts->to, part)) ||
           ruleset_minds(&global->deny, facts->to, part) ||
           ruleset_minds(&global->ask, facts->to, part) ||
           ruleset_minds(&global->allow, facts->to, part);
}
