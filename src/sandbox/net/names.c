#include "sandbox/net/names.h"

#include "policy/judge/judge.h"

#include <stdlib.h>

#define PORT_COUNT (UINT16_MAX + 1)

static void mark_ports(const struct rule *rule, bool *marked)
{
    for (size_t i = 0; rule->action != ACTION_DENY && i < rule->host_count; i++)
        marked[rule->hosts[i].port] |= !rule->hosts[i].is_address && rule->service == SERVICE_HTTP;
    for (size_t i = 0; i < rule->redirects.host_count; i++)
        marked[rule->redirects.hosts[i].port] |= !rule->redirects.hosts[i].is_address;
}

void names_init(struct names *names, const struct config *config, const struct profile *profile)
{
    bool *marked = must_alloc(PORT_COUNT * sizeof *marked);
    marked[scheme_port(true)] = marked[scheme_port(false)] = true;
    for (size_t i = 0; i < profile->rules.count; i++)
        mark_ports(&profile->rules.rules[i], marked);
    *names = (struct names){.config = config,
                            .profile = profile,
                            .ports = must_alloc(PORT_COUNT * sizeof *names->ports)};
    for (size_t port = 0; port < PORT_COUNT; port++) {
        if (marked[port])
            names->ports[names->port_count++] = (uint16_t)port;
    }
    free(marked);
    tcp_hosts_init(&names->tcp_hosts, profile);
}

void names_free(struct names *names)
{
    free(names->ports);
    tcp_hosts_free(&names->tcp_hosts);
    *names = (struct names){0};
}

bool names_have_port(const struct names *names, uint16_t port)
{
    for (size_t i = 0; i < names->port_count; i++) {
        if (names->ports[i] == port)
            return true;
    }
    return false;
}

static bool catches_all(const struct rule *rule)
{
    return rule != NULL && rule_is_blanket(rule) && rule->match == NULL;
}

static bool passes_global(const struct global *global, const struct endpoint *to)
{
    return !catches_all(ruleset_first_for(&global->deny, to, true)) &&
           (global->allow.rules == NULL || ruleset_first_for(&global->allow, to, false) != NULL);
}

bool names_allow(const struct names *names, const struct host *host)
{
    const struct ruleset *rules = &names->profile->rules;
    bool passes_somewhere = false;
    bool denied_somewhere = false;
    if (host->is_address)
        return false;
    /* If the gateway refuses such a host, its log is the only place where the reason is told. */
    if (tcp_hosts_find(&names->tcp_hosts, host) != NULL)
        return true;
    for (size_t i = 0; i < 2 * names->port_count; i++) {
        const struct endpoint to = {*host, names->ports[i / 2], .plain = i % 2 == 1};
        const struct rule *first = ruleset_first_for(rules, &to, false);
        bool denied = catches_all(first) && first->action == ACTION_DENY;
        bool passes = passes_global(&names->config->global, &to);
        if (passes && !denied &&
            (ruleset_mention(rules, &to).granted || ruleset_redirects_to(rules, &to)))
            return true;
        passes_somewhere |= passes;
        denied_somewhere |= denied;
    }
    /* Learning does not open another port of a host that a rule denies. */
    return host_is_self_service(host) ||
           (passes_somewhere && profile_asks_about(names->profile, host)) ||
           (names->profile->learner != NULL && passes_somewhere && !denied_somewhere);
}
