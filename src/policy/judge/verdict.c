/* What follows from the rules that allowed a request. */
#include "policy/judge/judge.h"

const struct rule *verdict_rule(const struct verdict *verdict, size_t index)
{
    size_t count = verdict->rule_count;
    if (index < count)
        return verdict->rules[index];
    return index < 2 * count ? verdict->override_rules[index - count] : NULL;
}

bool verdict_depends_on_head(const struct verdict *verdict)
{
    return verdict->tests_fields || verdict->tests_query || verdict->override != NULL;
}

bool verdicts_agree(const struct verdict *a, const struct verdict *b)
{
    bool same = a->reason == REASON_NONE && b->reason == REASON_NONE && a->override == b->override;
    for (size_t i = 0; same && verdict_rule(a, i) != NULL; i++)
        same = verdict_rule(a, i) == verdict_rule(b, i);
    return same;
}

bool verdict_is_safe(const struct verdict *verdict, const struct head *request)
{
    return http_method_is_safe(request->method) &&
           (verdict->override == NULL || http_method_is_safe(slice_of(verdict->override)));
}

bool verdict_is_idempotent(const struct verdict *verdict, const struct head *request)
{
    return http_method_is_idempotent(request->method) &&
           (verdict->override == NULL || http_method_is_idempotent(slice_of(verdict->override)));
}

static bool is_given_earlier(const struct verdict *verdict, size_t rule_index, size_t index)
{
    const struct labels *own = &verdict_rule(verdict, rule_index)->labels;
    for (size_t i = 0; i < rule_index; i++) {
        if (labels_have(&verdict_rule(verdict, i)->labels, own->names[index]))
            return true;
    }
    return labels_have(&(struct labels){own->names, index}, own->names[index]);
}

const char *verdict_label(const struct verdict *verdict, size_t index)
{
    const struct rule *rule = NULL;
    for (size_t r = 0; (rule = verdict_rule(verdict, r)) != NULL; r++) {
        for (size_t i = 0; i < rule->labels.count; i++) {
            if (!is_given_earlier(verdict, r, i) && index-- == 0)
                return rule->labels.names[i];
        }
    }
    return NULL;
}

static bool is_listed_by_all(const struct verdict *verdict, struct slice name)
{
    const struct rule *rule = NULL;
    for (size_t i = 0; (rule = verdict_rule(verdict, i)) != NULL; i++) {
        if (rule->send != NULL && !send_lists_field(rule->send, name) &&
            !conditions_name_field(rule->match, name))
            return false;
    }
    return true;
}

/* Whether an origin would misread the body, or refuse the handshake, without this field. */
static bool is_needed(const struct verdict *verdict, struct slice name)
{
    if (verdict->websocket)
        return slice_is_nocase(name, "sec-websocket-key") ||
               slice_is_nocase(name, "sec-websocket-version");
    return verdict->carries_body &&
           (slice_is_nocase(name, "content-type") || slice_is_nocase(name, "content-encoding") ||
            slice_is_nocase(name, "grpc-encoding"));
}

bool verdict_passes_field(const struct verdict *verdict, struct slice name)
{
    return is_listed_by_all(verdict, name) || is_needed(verdict, name);
}

/* A trailer comes after the verdict, so it must not be able to say what a condition looked for. */
bool verdict_passes_trailer(const struct verdict *verdict, struct slice name)
{
    return !verdict->tests_fields && verdict->body_cap > 0 && is_listed_by_all(verdict, name);
}

size_t verdict_budgets(const struct verdict *verdict, const struct config *config,
                       const struct scope *scope, struct slice owner,
                       struct budget_use uses[VERDICT_MOST_BUDGETS])
{
    size_t count = 0;
    struct slice tenant = tenant_of(owner);
    const struct budget *joint = tenant.len > 0 ? config_tenant(config, tenant)->budget : NULL;
    if (joint != NULL && verdict->rule_count > 0)
        uses[count++] = (struct budget_use){BUDGET_OF_TENANT, 0, 0, joint};
    const struct budget *limits = config_owner_budget(config, owner);
    if (limits != NULL && verdict->rule_count > 0)
        uses[count++] = (struct budget_use){BUDGET_OF_OWNER, 0, 0, limits};
    for (size_t i = 0; i < verdict->rule_count; i++, scope = scope->parent) {
        const struct rule *rule = verdict->rules[i];
        if (scope->profile->budget != NULL)
            uses[count++] = (struct budget_use){BUDGET_OF_SESSION, i, 0, scope->profile->budget};
        if (rule->budget != NULL)
            uses[count++] = (struct budget_use){BUDGET_OF_RULE, i, rule->number, rule->budget};
        const struct rule *other = verdict->override_rules[i];
        if (other != NULL && other != rule && other->budget != NULL)
            uses[count++] = (struct budget_use){BUDGET_OF_RULE, i, other->number, other->budget};
    }
    return count;
}
