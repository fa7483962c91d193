#include "cli/run_forward.h"

#include "base/json.h"
#include "sandbox/net/netns.h"

static bool add_port(struct plan *plan, uint16_t port, struct error *error)
{
    for (size_t i = 0; i < plan->forwarded_count; i++) {
        if (plan->forwarded[i] == port)
            return true;
    }
    if (port == NETNS_PROXY_PORT)
        return FAIL(error,
                    "port %u cannot be forwarded, since the sandbox finds the proxy there: move "
                    "that server to another port",
                    port);
    for (size_t i = 0; i < plan->published_count; i++) {
        if (plan->published[i] == port)
            return FAIL(error,
                        "port %u cannot be both published and forwarded: --publish is for a server "
                        "in the sandbox, and --forward or a rule for localhost for one on the host",
                        port);
    }
    if (plan->forwarded_count == FORWARD_MOST_PORTS)
        return FAIL(error, "at most %d ports can be forwarded", FORWARD_MOST_PORTS);
    plan->forwarded[plan->forwarded_count++] = port;
    return true;
}

bool run_read_forwards(const struct args *args, struct plan *plan, struct error *error)
{
    const char *text = NULL;
    for (size_t i = 0; (text = args_nth(args, "forward", i)) != NULL; i++) {
        uint64_t port = 0;
        if (!slice_to_number(slice_of(text), UINT16_MAX, &port) || port == 0)
            return FAIL(error, "--forward takes a port of the host's loopback, from 1 to 65535; "
                               "another host needs a tcp:// rule in the profile");
        if (!add_port(plan, (uint16_t)port, error))
            return false;
    }
    return true;
}

static bool add_ports_of(struct plan *plan, const struct rule *rule, struct error *error)
{
    for (size_t i = 0; rule->action != ACTION_DENY && i < rule->host_count; i++) {
        if (dest_is_forwardable(&rule->hosts[i]) && !add_port(plan, rule->hosts[i].port, error))
            return false;
    }
    return true;
}

bool run_add_forwards(struct plan *plan, struct profile **forwarding, struct error *error)
{
    const struct ruleset *rules = &plan->profile->rules;
    for (size_t i = 0; plan->isolated && plan->profile->tenant == NULL && i < rules->count; i++) {
        if (!add_ports_of(plan, &rules->rules[i], error))
            return false;
    }
    if (plan->forwarded_count == 0)
        return true;
    *forwarding =
        profile_with_forwards(plan->profile, plan->forwarded, plan->forwarded_count, error);
    if (*forwarding == NULL)
        return false;
    plan->profile = *forwarding;
    json_put(plan->order, "forward", json_array());
    for (size_t i = 0; i < plan->forwarded_count; i++)
        json_push(json_object_get(plan->order, "forward"), json_integer(plan->forwarded[i]));
    return true;
}
