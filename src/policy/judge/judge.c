#include "policy/judge/judge.h"

#include "http/path.h"
#include "policy/config/stored_profile.h"
#include "policy/judge/judge_bounds.h"
#include "policy/judge/judge_scope.h"
#include "policy/judge/override.h"
#include "policy/judge/path_cost.h"
#include "policy/judge/rewrite.h"
#include "policy/rules/method.h"
#include "policy/rules/tcp_rule.h"

typedef struct verdict judge_function(const struct judging *judging);

/* Makes VERDICT at least as strict as OTHER. Both allow. */
static void verdict_narrow(struct verdict *verdict, const struct verdict *other)
{
    if (!slice_equal(slice_of(verdict->credential), slice_of(other->credential)))
        verdict->credential = NULL;
    if (other->patterns < verdict->patterns)
        verdict->patterns = other->patterns;
    if (other->body_cap < verdict->body_cap)
        verdict->body_cap = other->body_cap;
    verdict->drop_client_auth |= other->drop_client_auth;
    verdict->ask |= other->ask;
    verdict->learned |= other->learned;
    verdict->public_only |= other->public_only;
    verdict->followed |= other->followed;
    verdict->forensics |= other->forensics;
    verdict->tests_fields |= other->tests_fields;
    verdict->tests_query |= other->tests_query;
}

/* The nearest scope's refusal stands, unless it only needs the body and an ancestor's is final. */
static void verdict_join(struct verdict *verdict, const struct verdict *elder)
{
    bool forensics = verdict->forensics || elder->forensics;
    if (elder->reason == REASON_NONE && verdict->reason == REASON_NONE) {
        verdict_narrow(verdict, elder);
        verdict->rules[verdict->rule_count++] = elder->rules[0];
    } else if (elder->reason != REASON_NONE &&
               (verdict->reason == REASON_NONE || verdict->needs_body)) {
        *verdict = *elder;
        text_format(verdict->detail, sizeof verdict->detail, "in an ancestor of this session%s%s",
                    elder->detail[0] != '\0' ? ", " : "", elder->detail);
    }
    verdict->forensics = forensics;
}

/* Every verdict of one scope comes from here, so none escapes what binds a stored profile. */
static struct verdict judge_one(const struct judging *judging, judge_function *judge)
{
    const struct profile *profile = judging->scope->profile;
    if (path_costs_too_much(judging->scope, judging->facts->path))
        return (struct verdict){.reason = REASON_URL_NOT_ALLOWED,
                                .detail = "the path is too long for a stored profile with so many "
                                          "wildcards; shorten it, or simplify the profile's paths"};
    struct verdict verdict = judge(judging);
    const struct tenant *tenant = stored_profile_tenant(judging->config, profile);
    verdict.public_only = verdict.learned || profile->tenant != NULL;
    if (tenant != NULL && tenant->patterns < verdict.patterns)
        verdict.patterns = tenant->patterns;
    return verdict;
}

static struct verdict judge_lineage(struct judging judging, judge_function *judge, bool of_override)
{
    const struct verdict *earlier = judging.facts->earlier;
    struct verdict verdict = {0};
    for (size_t i = 0; judging.scope != NULL; i++, judging.scope = judging.scope->parent) {
        if (i == SCOPE_LONGEST_LINEAGE || (earlier != NULL && i >= earlier->rule_count))
            return (struct verdict){.reason = REASON_INTERNAL_ERROR};
        if (earlier != NULL)
            judging.settled = (of_override ? earlier->override_rules : earlier->rules)[i];
        judging.ancestor = i;
        struct verdict own = judge_one(&judging, judge);
        if (i == 0)
            verdict = own;
        else
            verdict_join(&verdict, &own);
    }
    return verdict;
}

bool policy_passes_through(const struct scope *scope, const struct endpoint *to)
{
    while (scope != NULL && scope_passes_through(scope, to))
        scope = scope->parent;
    return scope == NULL;
}

enum service profile_service_at(const struct profile *profile, const struct host *host,
                                uint16_t port)
{
    const struct rule *rule = ruleset_tunnel_at(&profile->rules, host, port);
    return rule != NULL && !host_is_self_service(host) ? rule->service : SERVICE_HTTP;
}

struct verdict policy_judge_passthrough(const struct config *config, const struct scope *scope,
                                        const struct request_facts *facts)
{
    return judge_lineage((struct judging){.config = config, .scope = scope, .facts = facts},
                         judge_scope_passthrough, false);
}

static struct verdict ambiguous(const struct verdict *verdict, const char *detail)
{
    struct verdict refusal = {.reason = REASON_AMBIGUOUS_REQUEST,
                              .rule = verdict->rule,
                              .rule_line = verdict->rule_line,
                              .forensics = verdict->forensics};
    text_format(refusal.detail, sizeof refusal.detail, "%s", detail);
    return refusal;
}

bool policy_minds_methods(const struct config *config, const struct scope *scope,
                          const struct request_facts *facts)
{
    struct judging judging = {.config = config, .scope = scope, .facts = facts};
    while (judging.scope != NULL && !judging_minds(&judging, PART_METHOD))
        judging.scope = judging.scope->parent;
    return judging.scope != NULL;
}

static bool reads_protocol(const struct verdict *verdict)
{
    bool reads = false;
    for (size_t i = 0; i < verdict->rule_count; i++)
        reads |= rule_reads_protocol(verdict->rules[i]);
    return reads;
}

/* The origin may obey the override or ignore it, so the request is bound by both verdicts. */
static struct verdict join_override(struct judging judging, struct verdict verdict,
                                    const char *method)
{
    struct request_facts facts = *judging.facts;
    facts.method = slice_of(method);
    judging.facts = &facts;
    struct verdict second = judge_lineage(judging, judge_scope, true);
    if (second.reason != REASON_NONE) {
        struct verdict refusal = second;
        text_format(refusal.detail, sizeof refusal.detail, "a method override makes it a %s%s%s",
                    method, second.detail[0] != '\0' ? ", and " : "", second.detail);
        return refusal;
    }
    if (!slice_equal(slice_of(verdict.credential), slice_of(second.credential)))
        return ambiguous(&verdict, "its method and its method override would get different "
                                   "credentials; send it with the method that it means");
    if (reads_protocol(&verdict) || reads_protocol(&second))
        return ambiguous(&verdict, "a rule with git, graphql or mcp takes no method override");
    verdict_narrow(&verdict, &second);
    verdict.override = method;
    for (size_t i = 0; i < second.rule_count; i++)
        verdict.override_rules[i] = second.rules[i];
    return verdict;
}

/* The methods, other than its own, that the request names. */
static uint64_t overrides_of(const struct judging *judging)
{
    const struct request_facts *facts = judging->facts;
    if (facts->earlier != NULL)
        return facts->earlier->override != NULL ? method_bit(slice_of(facts->earlier->override))
                                                : 0;
    const struct head *head = judging->subject->head;
    return ((head != NULL ? overrides_in_head(head) : 0) | facts->body_overrides) &
           ~method_bit(facts->method);
}

/*
 * Where one rule takes both POSTs and held messages, a message is another way to send a POST. So
 * whatever would stop that POST, or give it to another rule, stops the message.
 */
static struct verdict judge_scope_and_messages(const struct judging *judging)
{
    struct verdict verdict = judge_scope(judging);
    const struct rule *rule = verdict.rules[0];
    struct request_facts facts = *judging->facts;
    facts.method = SLICE("POST");
    if (verdict.reason != REASON_NONE || !facts.websocket || !rule_holds_messages(rule) ||
        (rule->methods & method_bit(facts.method)) == 0)
        return verdict;
    struct judging posting = *judging;
    posting.facts = &facts;
    struct verdict post = judge_scope(&posting);
    if (post.reason != REASON_NONE)
        return post;
    if (post.rules[0] != rule)
        return ambiguous(&post, "another rule would judge a POST; send the messages as requests");
    verdict.ask |= post.ask;
    return verdict;
}

static struct verdict judge_methods(const struct judging *judging)
{
    struct verdict verdict = judge_lineage(*judging, judge_scope_and_messages, false);
    uint64_t overrides = verdict.reason == REASON_NONE ? overrides_of(judging) : 0;
    bool is_clear = overrides != METHOD_UNKNOWN && (overrides & (overrides - 1)) == 0;
    if (!is_clear && policy_minds_methods(judging->config, judging->scope, judging->facts))
        return ambiguous(&verdict,
                         "any method override must name one standard method, in a body that "
                         "is UTF-8 and has at most one content coding");
    /* Where no rule minds methods, all get one verdict but TRACE, which is the first of a set. */
    const char *method = method_of(overrides);
    return method != NULL ? join_override(*judging, verdict, method) : verdict;
}

static bool plan_rewrite(const struct request_facts *facts, struct rewrite *rewrite)
{
    if (facts->plan_rewrite != NULL)
        return facts->plan_rewrite(rewrite, facts->context);
    return rewrite->verdict->credential == NULL ||
           head_add(&rewrite->injected.fields, SLICE("authorization"), SLICE(""));
}

/*
 * A field or key that chose a rule may be dropped before sending, so this judges what would be
 * sent.
 */
static struct verdict confirm_as_sent(const struct judging *judging, const struct verdict *verdict)
{
    const struct head *received = judging->subject->head;
    struct rewrite rewrite = {.verdict = verdict, .keeps_stand_in = true};
    struct head sent = {0};
    struct verdict second = {.reason = REASON_OVERLOADED};
    if (plan_rewrite(judging->facts, &rewrite) &&
        rewrite_request(&rewrite, received, judging->facts->to, NULL, &sent)) {
        judging->subject->head = &sent;
        second = judge_methods(judging);
        judging->subject->head = received;
    }
    head_free(&sent);
    rewrite_free(&rewrite);
    if (verdicts_agree(verdict, &second))
        return *verdict;
    if (second.reason == REASON_OVERLOADED)
        return second;
    struct verdict refusal = ambiguous(
        verdict, second.reason == REASON_NONE && second.override != verdict->override
                     ? "its method override would be dropped, by Connection or send.headers"
                     : "a header field or a query key that a rule tests would be dropped on the "
                       "way, by Connection, send.headers or an approval, or for want of `pass`");
    refusal.needs_body = second.needs_body;
    return refusal;
}

static struct verdict judge_self_service(const struct request_facts *facts)
{
    if (slice_is(facts->method, "POST") && slice_is(facts->path, SELF_SERVICE_SSH_AGENT))
        return (struct verdict){.reason = REASON_NONE, .body_cap = SEND_NO_LIMIT};
    if (!slice_is(facts->method, "GET") && !slice_is(facts->method, "HEAD"))
        return (struct verdict){.reason = REASON_METHOD_NOT_ALLOWED};
    if (!slice_is(facts->path, "/") && !slice_is(facts->path, "/ca.pem"))
        return (struct verdict){.reason = REASON_PATH_NOT_ALLOWED};
    return (struct verdict){.reason = REASON_NONE, .body_cap = SEND_NO_LIMIT};
}

struct verdict policy_judge(const struct config *config, const struct scope *scope,
                            const struct request_facts *facts)
{
    if (host_is_self_service(&facts->to->host))
        return judge_self_service(facts);
    bool whole_server = slice_is(facts->path, "*") && slice_is(facts->method, "OPTIONS");
    if (!whole_server && !path_is_valid(facts->path))
        return (struct verdict){.reason = REASON_BAD_PATH};

    struct subject subject = {.head = facts->earlier == NULL ? facts->head : NULL,
                              .body = facts->body,
                              .websocket = facts->websocket};
    const struct judging judging = {config, scope, facts, &subject, NULL, 0};
    struct verdict verdict = judge_methods(&judging);
    verdict.websocket = facts->websocket;
    if (facts->earlier != NULL)
        verdict.carries_body = facts->earlier->carries_body;
    if (verdict.reason == REASON_NONE && subject.head != NULL) {
        verdict.carries_body = verdict.body_cap > 0 && head_may_carry_bytes(subject.head);
        if (verdict_depends_on_head(&verdict))
            verdict = confirm_as_sent(&judging, &verdict);
    }
    subject_free(&subject);
    return verdict;
}

bool profile_asks_about(const struct profile *profile, const struct host *host)
{
    return profile->unlisted != NULL && profile->learner == NULL &&
           !ruleset_lists(&profile->rules, host);
}

bool policy_names_host(const struct scope *scope, const struct host *host)
{
    return ruleset_mention(&scope->profile->rules, &(struct endpoint){.host = *host}).named;
}
