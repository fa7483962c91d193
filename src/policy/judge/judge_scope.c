#include "policy/judge/judge_scope.h"

#include "policy/config/stored_profile.h"
#include "policy/judge/judge_bounds.h"
#include "policy/judge/judge_indirect.h"
#include "policy/judge/judge_readings.h"
#include "policy/judge/parameter.h"
#include "policy/presets/subscription.h"
#include "policy/rules/method.h"

struct verdict verdict_of(enum reason reason, const struct rule *rule)
{
    if (rule == NULL)
        return (struct verdict){.reason = reason};
    return (struct verdict){.reason = reason,
                            .rule = rule->name,
                            .rule_line = rule->at.line,
                            .patterns = rule->patterns,
                            .forensics = rule->forensics};
}

static struct verdict refusal_for_label(const struct rule *rule, const char *label, bool global)
{
    struct verdict verdict = verdict_of(REASON_FLOW_NOT_ALLOWED, rule);
    verdict.label = label;
    text_format(verdict.detail, sizeof verdict.detail,
                global ? "global policy does not let the label '%s' go here"
                       : "the rule does not accept the label '%s'",
                label);
    return verdict;
}

/* Refuses with REASON if TRUTH is certain, and as ambiguous if it is not. */
static struct verdict refusal_for_condition(const struct judging *judging, enum reason reason,
                                            const struct rule *rule, enum truth truth,
                                            const struct condition *condition)
{
    bool certain = truth == TRUTH_YES || truth == TRUTH_NO;
    struct verdict verdict = verdict_of(certain ? reason : REASON_AMBIGUOUS_REQUEST, rule);
    verdict.needs_body = truth == TRUTH_NEEDS_BODY;
    if (condition != NULL)
        condition_explain(condition, judging->subject, truth, verdict.detail,
                          sizeof verdict.detail);
    return verdict;
}

enum truth judge_rule_applies(const struct judging *judging, const struct rule *rule,
                              const struct condition **decisive)
{
    if (judging->settled != NULL)
        return rule->match == NULL || rule == judging->settled ? TRUTH_YES : TRUTH_NO;
    return rule_matches(rule, judging->subject, decisive);
}

/* A rule that is in doubt stops the search, so a doubt never leads to a broader rule. */
static bool rule_may_apply(const struct rule *rule, const void *judging)
{
    const struct condition *decisive = NULL;
    return judge_rule_applies(judging, rule, &decisive) != TRUTH_NO;
}

/* Tells the agent which part of its request to change. */
static struct verdict why_no_rule(const struct judging *judging, struct query query)
{
    const struct ruleset *rules = &judging->scope->profile->rules;
    if (!ruleset_mention(rules, query.to).granted)
        return verdict_of(REASON_HOST_NOT_ALLOWED, NULL);
    query.admits = NULL;
    const struct rule *rule = ruleset_first(rules, &query);
    if (rule != NULL && rule->action != ACTION_DENY) {
        const struct condition *decisive = NULL;
        enum truth truth = judge_rule_applies(judging, rule, &decisive);
        return refusal_for_condition(judging, REASON_CONDITION_NOT_MET, rule, truth, decisive);
    }
    query.methods = METHODS_ALL;
    rule = ruleset_first(rules, &query);
    bool by_method = rule != NULL && rule->action != ACTION_DENY;
    return verdict_of(by_method ? REASON_METHOD_NOT_ALLOWED : REASON_PATH_NOT_ALLOWED, NULL);
}

static struct verdict refusal_for_tenant(const char *key)
{
    struct verdict verdict = verdict_of(REASON_GLOBAL_NOT_ALLOWED, NULL);
    text_format(verdict.detail, sizeof verdict.detail,
                "it is the tenant's '%s' in the policy that does not allow it", key);
    return verdict;
}

/* Whether the rule spells out the request's host and path, with no wildcard. */
static bool names_exactly(const struct rule *rule, const struct query *query)
{
    bool host = false;
    bool path = false;
    for (size_t i = 0; i < rule->host_count; i++)
        host |= !rule->hosts[i].has_wildcard && dest_matches(&rule->hosts[i], query->to);
    for (size_t i = 0; i < rule->path_count; i++) {
        struct buf sample = {0};
        glob_sample(&rule->paths[i], query->params, true, &sample);
        path |= !slice_has(query->path, '*') && slice_equal(buf_slice(&sample), query->path);
        buf_free(&sample);
    }
    return host && path;
}

/* Allows by RULE unless a label held may not go there. With no QUERY, it is a tunnel. */
static struct verdict check_labels(const struct judging *judging, const struct rule *rule,
                                   const struct query *query)
{
    const char *label = judge_label_out_of_bounds(judging, query);
    if (label != NULL)
        return refusal_for_label(rule, label, true);
    /* A TLS tunnel cannot be approved: the rule could have let its requests be read and shown. */
    bool may_ask = query != NULL || rule->service != SERVICE_HTTP;
    struct verdict verdict = verdict_of(REASON_NONE, rule);
    const struct labels *held = &judging->facts->labels;
    for (size_t i = 0; i < held->count; i++) {
        if (labels_have(&rule->accepts, held->names[i]))
            continue;
        if (!may_ask || !labels_have(&judging->scope->profile->flows.asking, held->names[i]))
            return refusal_for_label(rule, held->names[i], false);
        verdict.ask |= ASK_BY_LABEL;
    }
    verdict.body_cap = rule->send != NULL ? rule->send->body : SEND_NO_LIMIT;
    verdict.rules[verdict.rule_count++] = rule;
    return verdict;
}

/* The rule's `send` and `forbid`. */
static struct verdict check_contents(const struct judging *judging, const struct rule *rule)
{
    const struct head *head = judging->subject->head;
    if (judging->settled != NULL)
        return verdict_of(rule == judging->settled ? REASON_NONE : REASON_INTERNAL_ERROR, rule);
    if (rule->send != NULL && head == NULL)
        return verdict_of(REASON_INTERNAL_ERROR, rule);
    struct error detail;
    enum reason reason = rule->send != NULL
                             ? send_check(rule->send, judging->facts->to, head, &detail)
                             : REASON_NONE;
    if (reason != REASON_NONE) {
        struct verdict verdict = verdict_of(reason, rule);
        text_format(verdict.detail, sizeof verdict.detail, "%s", detail.text);
        return verdict;
    }
    const struct condition *decisive = NULL;
    enum truth truth = rule_forbids(rule, judging->subject, &decisive);
    if (truth == TRUTH_NO)
        return verdict_of(REASON_NONE, rule);
    struct verdict verdict =
        refusal_for_condition(judging, REASON_VALUE_NOT_ALLOWED, rule, truth, decisive);
    if (truth == TRUTH_YES || condition_holds_in_part(decisive, judging->subject))
        verdict.parameter = rule->set_by.forbid;
    parameter_add_to_detail(verdict.detail, verdict.parameter);
    return verdict;
}

bool scope_passes_through(const struct scope *scope, const struct endpoint *to)
{
    const struct rule *rule = ruleset_first_for(&scope->profile->rules, to, false);
    return rule != NULL && !host_is_self_service(&to->host) && rule->passthrough &&
           rule->action != ACTION_DENY;
}

static struct token_endpoint_view token_endpoints_of(const struct judging *judging)
{
    return (struct token_endpoint_view){judging->facts->token_endpoints, judging->facts->owner,
                                        judging->scope->profile};
}

/* A connection is asked about as a whole. IS_ASKED says that global policy wants it so. */
static struct verdict judge_connection(const struct judging *judging, const struct rule *rule,
                                       bool is_asked)
{
    struct verdict verdict = check_labels(judging, rule, NULL);
    if (verdict.reason == REASON_NONE) {
        verdict.ask |=
            (is_asked ? ASK_BY_GLOBAL : 0) | (rule->action == ACTION_ASK ? ASK_BY_RULE : 0);
        verdict.credential = rule->credential;
    }
    return verdict;
}

struct verdict judge_scope_passthrough(const struct judging *judging)
{
    const struct global *global = &judging->config->global;
    const struct endpoint *to = judging->facts->to;
    const struct rule *rule = ruleset_first_for(&global->deny, to, false);
    bool is_http = to->service == SERVICE_HTTP;
    bool is_asked = !is_http && ruleset_first_for(&global->ask, to, true) != NULL;
    if (rule == NULL && !is_asked)
        rule = ruleset_first_for(&global->ask, to, false);
    if (rule != NULL)
        return verdict_of(REASON_GLOBAL_DENY, rule);
    if (global->allow.rules != NULL && ruleset_first_for(&global->allow, to, true) == NULL)
        return verdict_of(REASON_GLOBAL_NOT_ALLOWED, NULL);
    if (judge_above_tenant_ceiling(judging, NULL))
        return refusal_for_tenant("ceiling");
    const struct tenant *tenant = stored_profile_tenant(judging->config, judging->scope->profile);
    if (tenant != NULL && !tenant->passthrough)
        return refusal_for_tenant("passthrough");
    ENSURE(!is_http || scope_passes_through(judging->scope, to));
    const struct ruleset *rules = &judging->scope->profile->rules;
    rule = is_http ? ruleset_first_for(rules, to, false)
                   : ruleset_tunnel_at(rules, &to->host, to->port);
    if (rule != NULL && rule->action == ACTION_DENY)
        return verdict_of(rule->quiet ? REASON_QUIET_DENY : REASON_RULE_DENY, rule);
    if (rule == NULL || rule->service != to->service)
        return verdict_of(REASON_HOST_NOT_ALLOWED, NULL);
    /* A login program has to reach the endpoint of the credential that it replaces. */
    if (!slice_starts(slice_of(judging->scope->profile->name), LOGIN_PROFILE_PREFIX) &&
        token_endpoints_are_at(token_endpoints_of(judging), to))
        return verdict_of(REASON_TOKEN_ENDPOINT, rule);
    return is_http ? check_labels(judging, rule, NULL) : judge_connection(judging, rule, is_asked);
}

struct verdict judge_by_rule(const struct judging *judging, const struct rule *rule,
                             const struct rule *first, const struct query *query)
{
    const struct request_facts *facts = judging->facts;
    if (facts->websocket && !rule->websocket)
        return verdict_of(REASON_WEBSOCKET_NOT_ALLOWED, rule);
    struct verdict verdict = check_labels(judging, rule, query);
    if (verdict.reason != REASON_NONE)
        return verdict;
    bool asked = ruleset_first(&judging->config->global.ask, query) != NULL;
    verdict.ask |= (asked ? ASK_BY_GLOBAL : 0) | (rule->action == ACTION_ASK ? ASK_BY_RULE : 0) |
                   (rule->action == ACTION_AUTO ? ASK_BY_AUTO : 0);
    struct verdict objection = judge_readings(judging, first, asked, *query);
    if (objection.reason != REASON_NONE)
        return objection;
    struct token_endpoint_match match = token_endpoints_match(
        token_endpoints_of(judging), query->to, query->path, rule->credential);
    if (match.found && !names_exactly(rule, query))
        return verdict_of(REASON_TOKEN_ENDPOINT, rule);
    objection = check_contents(judging, rule);
    if (objection.reason != REASON_NONE)
        return objection;

    struct mention mention = ruleset_mention(&judging->scope->profile->rules, query->to);
    /* A TRACE gets no credential, since its answer is the request itself. */
    if (query->methods != METHOD_TRACE && !match.issues_credential)
        verdict.credential = rule->credential;
    verdict.drop_client_auth = !rule->keep_client_auth && mention.has_credential;
    verdict.tests_fields = mention.tests_fields;
    verdict.tests_query = mention.tests_query;
    return verdict;
}

/* Only what a rule could be written for may go without one, and no address that is not public. */
static bool may_go_without_rule(const struct query *query)
{
    struct address address;
    return query->methods != METHOD_TRACE && query->methods != METHOD_UNKNOWN &&
           (!query->to->host.is_address ||
            (address_parse(slice_of(query->to->host.name), &address) &&
             address_is_public(&address)));
}

/*
 * Whether learning could get round a rule for this host: one that labels its answers, or one that
 * holds requests back on another scheme or port, which was enough while all else was denied.
 */
static bool host_is_fenced(const struct ruleset *set, const struct endpoint *to)
{
    for (size_t r = 0; r < set->count; r++) {
        const struct rule *rule = &set->rules[r];
        bool here = false;
        bool near = false;
        for (size_t h = 0; h < rule->host_count; h++) {
            here |= dest_matches(&rule->hosts[h], to);
            near |=
                dest_matches_host(&rule->hosts[h], &to->host) || dest_catches(&rule->hosts[h], to);
        }
        if (near && (rule->labels.count > 0 || (rule->action != ACTION_ALLOW && !here)))
            return true;
    }
    return false;
}

/* Learning does not apply where a rule's `match` failed, since that rule is about this request. */
static struct verdict judge_unmatched(const struct judging *judging, const struct query *query)
{
    const struct rule *learner = judging->scope->profile->learner;
    const struct labels *held = &judging->facts->labels;
    struct verdict verdict = why_no_rule(judging, *query);
    if (verdict.reason != REASON_HOST_NOT_ALLOWED)
        parameter_blame_paths(&verdict, judging->scope, query);
    if (learner == NULL || verdict.rule != NULL || !may_go_without_rule(query) ||
        host_is_fenced(&judging->scope->profile->rules, query->to))
        return verdict;
    if (held->count > 0)
        return refusal_for_label(learner, held->names[0], false);
    verdict = judge_by_rule(judging, learner, learner, query);
    verdict.learned = verdict.reason == REASON_NONE;
    return verdict;
}

/* No answer passes a label, so `flows` does not apply. */
static struct verdict judge_unlisted(const struct judging *judging, const struct query *query)
{
    const struct rule *unlisted = judging->scope->profile->unlisted;
    const struct labels *held = &judging->facts->labels;
    if (!may_go_without_rule(query))
        return verdict_of(REASON_HOST_NOT_ALLOWED, NULL);
    if (held->count > 0)
        return refusal_for_label(unlisted, held->names[0], false);
    struct verdict verdict = judge_by_rule(judging, unlisted, unlisted, query);
    if (verdict.reason == REASON_NONE)
        verdict.ask |= ASK_BY_UNLISTED;
    return verdict;
}

struct verdict judge_scope(const struct judging *judging)
{
    const struct request_facts *facts = judging->facts;
    const struct query query = {.to = facts->to,
                                .methods = method_bit(facts->method),
                                .path = facts->path,
                                .params = judging->scope->params,
                                .admits = rule_may_apply,
                                .context = judging};
    judging->subject->method = facts->method;
    const struct rule *rule = ruleset_first(&judging->config->global.deny, &query);
    if (rule != NULL)
        return verdict_of(REASON_GLOBAL_DENY, rule);
    if (judge_above_ceiling(judging->config, &query))
        return verdict_of(REASON_GLOBAL_NOT_ALLOWED, NULL);
    if (judge_above_tenant_ceiling(judging, &query))
        return refusal_for_tenant("ceiling");

    rule = ruleset_first(&judging->scope->profile->rules, &query);
    struct verdict verdict = {0};
    if (rule == NULL &&
        (judge_referral(judging, NULL, &query, &verdict) || judge_alias(judging, &query, &verdict)))
        return verdict;
    if (rule == NULL && profile_asks_about(judging->scope->profile, &facts->to->host))
        return judge_unlisted(judging, &query);
    if (rule == NULL)
        return judge_unmatched(judging, &query);
    const struct condition *decisive = NULL;
    enum truth truth = judge_rule_applies(judging, rule, &decisive);
    if (truth == TRUTH_YES && rule->quiet)
        return verdict_of(REASON_QUIET_DENY, rule);
    if (truth != TRUTH_YES || rule->action == ACTION_DENY)
        return refusal_for_condition(judging, REASON_RULE_DENY, rule, truth, decisive);
    if (rule->passthrough && scope_passes_through(judging->scope, facts->to))
        return judge_scope_passthrough(judging);
    verdict = judge_by_rule(judging, rule, rule, &query);
    (void)judge_referral(judging, rule, &query, &verdict);
    return verdict;
}
