#include "policy/lint/lint.h"

#include "policy/lint/label_flows.h"
#include "policy/lint/lint_tokens.h"
#include "policy/presets/preset.h"
#include "policy/rules/method.h"
#include "policy/rules/tcp_rule.h"

#include <stdlib.h>

/* One list of rules under review. */
struct review {
    const struct lint *lint;
    const struct config *config;
    const struct ruleset *set;
    const struct param *params; /* stand-ins, which only the same parameter or a wildcard matches */
    const struct profile *profile, *next; /* whose rules they are, and the one after it; or NULL */
};

static void warn(const struct review *review, const struct rule *rule, const struct error *finding)
{
    char *message = must_format("rule '%s' %s", rule->name, finding->text);
    review->lint->warn(review->lint->context, rule->at, message);
    free(message);
}

/* A rule of SET that takes the request for each of METHODS, or NULL if one gets past them all. */
static const struct rule *taker_of_methods(const struct ruleset *set, struct query query,
                                           uint64_t methods)
{
    const struct rule *taker = NULL;
    while (methods != 0) {
        query.methods = methods;
        taker = ruleset_first(set, &query);
        if (taker == NULL)
            break;
        methods &= ~taker->methods;
    }
    return taker;
}

static const struct rule *taker_of_paths(const struct ruleset *set, struct query query,
                                         const struct rule *rule)
{
    static const struct slice any_path[] = {{"/", 1}, {"/*/*/*/*/*/*/*/*", 16}};
    const struct rule *taker = NULL;
    /* A rule that denies any method is in vain even if it is left with TRACE. */
    uint64_t methods = rule->methods == METHODS_ALL ? ~METHOD_TRACE : rule->methods;
    struct buf sample = {0};
    size_t samples = 2 * (rule->paths != NULL ? rule->path_count : 1);
    for (size_t i = 0; i < samples && (i == 0 || taker != NULL); i++) {
        buf_truncate(&sample, 0);
        if (rule->paths != NULL)
            glob_sample(&rule->paths[i / 2], query.params, i % 2 == 1, &sample);
        query.path = rule->paths != NULL ? buf_slice(&sample) : any_path[i];
        taker = taker_of_methods(set, query, methods);
    }
    buf_free(&sample);
    return taker;
}

static bool asks_no_more(const struct rule *taker, const void *rule)
{
    return conditions_are_among(taker->match, ((const struct rule *)rule)->match);
}

/* One of the rules of SET, above BEFORE, that together take all that RULE matches; or NULL. */
static const struct rule *taker_of(const struct review *review, const struct rule *rule,
                                   const struct ruleset *set, const struct rule *before)
{
    const struct rule *taker = NULL;
    for (size_t i = 0; i < rule->host_count && (i == 0 || taker != NULL); i++) {
        struct endpoint to = dest_endpoint(&rule->hosts[i]);
        struct query query = {.to = &to,
                              .params = review->params,
                              .before = before,
                              .admits = asks_no_more,
                              .context = rule};
        taker = taker_of_paths(set, query, rule);
    }
    return taker;
}

/* The next three say whether RULE has a fault, which FINDING then describes. */

static bool is_empty(const struct rule *rule, struct error *finding)
{
    error_format(finding, "matches nothing, because it has an empty list; to match any method or "
                          "path, leave the key out");
    return rule->host_count == 0 || rule->methods == 0 ||
           (rule->paths != NULL && rule->path_count == 0);
}

static bool is_shadowed(const struct review *review, const struct rule *rule, struct error *finding)
{
    const struct rule *taker =
        review->set->kind == RULE_OF_PROFILE ? taker_of(review, rule, review->set, rule) : NULL;
    if (taker == NULL && rule->service != SERVICE_HTTP && rule->host_count == 1) {
        const struct endpoint to = dest_endpoint(rule->hosts);
        taker = ruleset_tunnel_at(review->set, &to.host, to.port);
        taker = taker != rule ? taker : NULL;
    }
    if (taker != NULL)
        error_format(finding,
                     "is shadowed by rule '%s' on line %u, and never decides; move it "
                     "above that rule, or remove it",
                     taker->name, taker->at.line);
    return taker != NULL;
}

static bool is_overruled(const struct review *review, const struct rule *rule,
                         struct error *finding)
{
    const struct rule *taker = rule->action != ACTION_DENY
                                   ? taker_of(review, rule, &review->config->global.deny, NULL)
                                   : NULL;
    if (taker != NULL)
        error_format(finding,
                     "is shadowed by global rule '%s' on line %u, which denies all that it "
                     "allows; narrow that rule, or remove this one",
                     taker->name, taker->at.line);
    return taker != NULL;
}

bool lint_host_is_refused(const struct config *config, const struct host *host,
                          struct error *advice)
{
    bool is_localhost = strcmp(host->name, "localhost") == 0;
    const char *text = is_localhost ? "127.0.0.1" : host->name;
    const struct address *fixed = NULL;
    struct address address;
    if (!address_parse(slice_of(text), &address) || address_is_public(&address) ||
        config_fixed_addresses(config, host, &fixed) > 0 ||
        config_permits_private(config, host, &address))
        return false;
    if (is_localhost && address_parse(SLICE("::1"), &address) &&
        config_permits_private(config, host, &address))
        return false;
    error_format(advice,
                 "%s is not a public address, so the proxy will not dial it; add "
                 "upstream: {private: {\"%s\": [\"%s\"]}}",
                 host->name, host->name, text);
    return true;
}

static bool host_is_out_of_reach(const struct review *review, const struct dest *dest,
                                 struct error *finding)
{
    const struct ruleset *ceiling = &review->config->global.allow;
    struct endpoint to = dest_endpoint(dest);
    if (dest->has_wildcard && strspn(dest->host, "0123456789.*") == strlen(dest->host) &&
        strspn(dest->host, ".*") < strlen(dest->host)) {
        error_format(
            finding,
            "wildcards match IP addresses only in global.deny and global.ask; list each address");
        return true;
    }
    if (strcmp(dest->host, "*") == 0) {
        error_format(finding, "the host * matches only names with no dot, such as intranet; write "
                              "** for any name, or *.example.com");
        return true;
    }
    if (dest->has_wildcard || review->set->kind != RULE_OF_PROFILE)
        return false;
    if (ceiling->rules != NULL && !ruleset_mention(ceiling, &to).granted) {
        error_format(finding, "it is outside global.allow; add it there");
        return true;
    }
    const struct rule *denier = ruleset_first_for(&review->config->global.deny, &to, false);
    if (dest->service != SERVICE_HTTP && denier != NULL && !rule_is_blanket(denier)) {
        error_format(finding,
                     "global rule '%s' would have to see inside; give that rule's host a port",
                     denier->name);
        return true;
    }
    return lint_host_is_refused(review->config, &to.host, finding);
}

/* One line is enough for a run of preset rules that lack the same credential. */
static bool continues_preset(const struct review *review, const struct rule *rule)
{
    if (preset_of_rule(rule->name) == NULL)
        return false;
    for (size_t i = rule->number; i-- > 0;) {
        const struct rule *above = &review->set->rules[i];
        if (preset_of_rule(above->name) == NULL)
            return false;
        if (slice_is(slice_of(above->credential), rule->credential))
            return true;
    }
    return false;
}

static bool is_bound_to(const struct binding *first, const struct dest *dest)
{
    for (const struct binding *binding = first; binding != NULL; binding = binding->next) {
        for (size_t i = 0; i < binding->host_count; i++) {
            if (dest_overlaps(&binding->hosts[i], dest))
                return true;
        }
    }
    return false;
}

/* An agent's preset has rules for a key and for a subscription, and a credential is only one. */
static bool serves_its_agent(const struct review *review, const struct rule *rule,
                             const struct binding *first)
{
    const char *name = preset_of_rule(rule->name);
    struct arena arena = {0};
    struct preset preset;
    struct error unused;
    bool is_agents = name != NULL && preset_load(&preset, slice_of(name), &arena, &unused) &&
                     preset.agent->count > 0;
    arena_free(&arena);
    for (size_t r = 0; is_agents && r < review->set->count; r++) {
        const struct rule *other = &review->set->rules[r];
        if (preset_of_rule(other->name) == name &&
            slice_is(slice_of(other->credential), rule->credential) &&
            is_bound_to(first, &other->hosts[0]))
            return true;
    }
    return false;
}

static void review_credential(const struct review *review, const struct rule *rule, size_t host)
{
    /* The only credential that a TCP rule can have is an SSH key. */
    struct dest dest = rule->hosts[host];
    char dest_text[ENDPOINT_TEXT_SIZE];
    dest.service = dest.service == SERVICE_TCP ? SERVICE_SSH : dest.service;
    dest_format(&dest, dest_text);
    const struct binding *first = table_get(review->lint->bindings, slice_of(rule->credential));
    if (is_bound_to(first, &dest) || (first != NULL && serves_its_agent(review, rule, first)))
        return;
    bool is_presets = preset_of_rule(rule->name) != NULL;
    if (first == NULL && (continues_preset(review, rule) || (is_presets && host > 0)))
        return;
    struct error finding;
    char bound[ENDPOINT_TEXT_SIZE] = "";
    if (first != NULL && first->host_count > 0)
        dest_format(&first->hosts[0], bound);
    if (bound[0] != '\0')
        error_format(&finding, "uses credential '%s', which is bound to %s%s and not to %s",
                     rule->credential, bound, first->host_count > 1 ? " and others" : "",
                     dest_text);
    else
        error_format(&finding, "uses credential '%s', which is %s", rule->credential,
                     first != NULL ? "damaged" : "missing from the vault");
    struct error advice;
    const char *preset = preset_of_rule(rule->name);
    if (preset != NULL)
        error_format(&advice, "%s; store it with: vaultctl put %s --preset %s", finding.text,
                     rule->credential, preset);
    else
        error_format(&advice, "%s; store it with: vaultctl put %s --host '%s'", finding.text,
                     rule->credential, dest_text);
    warn(review, rule, &advice);
}

static void review_ssh(const struct review *review, const struct rule *rule)
{
    for (size_t i = 0;
         rule->service == SERVICE_TCP && rule->credential != NULL && i < rule->host_count; i++) {
        const struct rule *git = ruleset_git_rule_for(review->set, rule->hosts[i].host);
        const char *dot = strchr(rule->hosts[i].host, '.');
        struct error finding;
        /* A forge often serves SSH under a second name, such as ssh.github.com. */
        if (git == NULL && dot != NULL)
            git = ruleset_git_rule_for(review->set, dot + 1);
        if (git == NULL)
            continue;
        error_format(&finding,
                     "opens SSH to %s, where the 'git' limits of rule '%s' do not apply; remove "
                     "it, or use a key that the server limits as much",
                     rule->hosts[i].host, git->name);
        warn(review, rule, &finding);
    }
}

/* Every CONNECT for a place goes to its TCP rule, wherever that stands among the rules. */
static void review_tunnel(const struct review *review, const struct rule *rule,
                          const struct dest *dest)
{
    struct endpoint to = dest_endpoint(dest);
    to.service = SERVICE_HTTP;
    const struct rule *other = ruleset_first_for(review->set, &to, false);
    to.plain = true;
    other = other != NULL ? other : ruleset_first_for(review->set, &to, false);
    if (other == NULL)
        return;
    struct error finding;
    error_format(&finding,
                 "carries anything to port %u of %s unread, which gets round rule '%s' on line %u; "
                 "remove one of the two",
                 dest->port, dest->host, other->name, other->at.line);
    warn(review, rule, &finding);
}

static void review_hosts(const struct review *review, const struct rule *rule)
{
    for (size_t i = 0; i < rule->host_count; i++) {
        struct error finding;
        char text[ENDPOINT_TEXT_SIZE];
        dest_format(&rule->hosts[i], text);
        if (host_is_out_of_reach(review, &rule->hosts[i], &finding)) {
            error_prefix(&finding, "cannot reach %s", text);
            warn(review, rule, &finding);
        }
        if (rule->service != SERVICE_HTTP)
            review_tunnel(review, rule, &rule->hosts[i]);
        if (rule->credential != NULL && review->lint->bindings != NULL)
            review_credential(review, rule, i);
    }
}

static bool precedes(struct position a, struct position b)
{
    return a.line < b.line || (a.line == b.line && a.column < b.column);
}

/* Such a rule is reviewed where it is written, and to shadow it is the point of `extends`. */
static bool is_inherited(const struct review *review, const struct rule *rule)
{
    return review->profile != NULL &&
           (precedes(rule->at, review->profile->at) ||
            (review->next != NULL && !precedes(rule->at, review->next->at)));
}

static void review_rules(const struct review *review)
{
    struct table names = {0};
    for (size_t i = 0; i < review->set->count; i++) {
        const struct rule *rule = &review->set->rules[i];
        struct error finding;
        bool is_own = !is_inherited(review, rule);
        if (is_own && (is_empty(rule, &finding) || is_shadowed(review, rule, &finding) ||
                       is_overruled(review, rule, &finding)))
            warn(review, rule, &finding);
        if (is_own && rule->action != ACTION_DENY)
            review_hosts(review, rule);
        if (review->profile != NULL)
            review_ssh(review, rule);
        if (table_get(&names, slice_of(rule->name)) != NULL) {
            error_format(&finding, "has the name of an earlier rule, so the audit log cannot tell "
                                   "them apart; rename it");
            warn(review, rule, &finding);
        }
        table_put(&names, slice_of(rule->name), &names);
    }
    table_free(&names, NULL);
}

static void review_profile(const struct lint *lint, const struct config *config,
                           const struct profile *profile, const struct profile *next)
{
    struct arena arena = {0};
    struct param params[PARAM_MOST] = {0};
    for (size_t i = 0; i < profile->params.count; i++) {
        struct buf value = {0};
        for (uint64_t s = 0; s < profile->params.items[i].segments; s++)
            buf_printf(&value, "%s{%zu}", s > 0 ? "/" : "", i);
        params[i].value = arena_must_text(&arena, buf_slice(&value));
        buf_free(&value);
    }
    review_rules(&(struct review){lint, config, &profile->rules, params, profile, next});
    if (profile->learner != NULL)
        lint->warn(lint->context, profile->learner->at,
                   "'mode: learn' lets this profile send to any public host; draft its rules with "
                   "`vaultproxy suggest`, and then remove it");
    if (profile->learner != NULL && profile->unlisted != NULL)
        lint->warn(lint->context, profile->unlisted->at,
                   "'unlisted: ask' asks nobody while the profile has 'mode: learn'");
    arena_free(&arena);
}

void lint_config(const struct lint *lint, const struct config *config)
{
    review_rules(&(struct review){lint, config, .set = &config->global.deny});
    review_rules(&(struct review){lint, config, .set = &config->global.allow});
    for (size_t i = 0; i < config->global.label_count; i++)
        review_rules(&(struct review){lint, config, .set = &config->global.labels[i].rules});
    for (size_t i = 0; i < config->profile_count; i++)
        review_profile(lint, config, config->profiles[i],
                       i + 1 < config->profile_count ? config->profiles[i + 1] : NULL);
    lint_labels(lint, config);
    lint_tokens(lint, config);
}
