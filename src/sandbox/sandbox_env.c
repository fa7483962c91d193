#include "sandbox/sandbox_env.h"

#include "base/json.h"
#include "policy/rules/tcp_rule.h"
#include "sandbox/git/remote.h"
#include "sandbox/host/host.h"
#include "sandbox/net/netns.h"
#include "sandbox/ssh/agent_socket.h"
#include "state/environment.h"

#include <stdlib.h>
#include <unistd.h>

#define MOST_GIT_HOSTS 256

const char *const sandbox_env_allowed[] = {
    "PATH", "TERM", "COLORTERM", "NO_COLOR", "LANG", "LANGUAGE",
    "TZ",   "USER", "LOGNAME",   "SHELL",    "CI",   NULL,
};

static void add_object(struct texts *variables, json_t *object)
{
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at))
        texts_take(variables, must_format("%s=%s", json_object_iter_key(at),
                                          json_string_value(json_object_iter_value(at))));
}

static void add_inherited(const struct plan *plan, const struct view *view, struct texts *variables)
{
    for (char **each = environ; *each != NULL; each++) {
        char *name = must_format("%.*s", (int)strcspn(*each, "="), *each);
        if (is_one_of(name, sandbox_env_allowed) || slice_starts(slice_of(name), "LC_") ||
            texts_have(&plan->pass_env, name) || texts_have(&view->toolchains.variables, name) ||
            (!plan->isolated && strcmp(name, "HOME") == 0))
            texts_add(variables, *each);
        free(name);
    }
}

/* The host's HOME may pass a symbolic link, which the view then has too. */
static const char *home_as_spelled(const struct view *view)
{
    const char *home = getenv("HOME");
    struct trail trail = {0};
    char *real = slice_starts(slice_of(home), "/") ? path_resolve(home, &trail) : NULL;
    bool is_same = real != NULL && strcmp(real, view->home) == 0 && strstr(home, "/..") == NULL;
    for (size_t i = 0; i < trail.links.count; i++)
        is_same &= texts_have(&view->toolchains.links, trail.links.items[i]);
    trail_free(&trail);
    free(real);
    return is_same ? home : view->home;
}

void sandbox_env_environment(const struct plan *plan, const struct view *view,
                             const json_t *session, struct texts *variables)
{
    add_inherited(plan, view, variables);
    json_t *ours = json_deep_copy(json_object_get(session, "env"));
    json_put(ours, "VAULTPROXY_SESSION", json_string(json_text(session, "id")));
    if (plan->isolated) {
        /* This replaces every variable that holds the session's token or a path of the host. */
        struct proxy_access proxy = {
            .at = {.host = {.name = "127.0.0.1"}, .port = NETNS_PROXY_PORT, .plain = true}};
        bool libpq_trusts_us = json_equal(json_object_get(ours, "PGSSLROOTCERT"),
                                          json_object_get(ours, "SSL_CERT_FILE"));
        ENSURE(json_object_update_new(ours, environment_make(&proxy, INSIDE_OURS)) == 0);
        if (libpq_trusts_us)
            json_put(ours, "PGSSLROOTCERT", json_string(json_text(ours, "SSL_CERT_FILE")));
        json_put(ours, "GIT_CONFIG_SYSTEM", json_string(INSIDE_OURS "/gitconfig"));
        if (ruleset_has_ssh(&plan->profile->rules, NULL))
            json_put(ours, "SSH_AUTH_SOCK", json_string(AGENT_SOCKET));
        texts_take(variables, must_format("HOME=%s", home_as_spelled(view)));
    }
    if (plan->out != NULL)
        json_put(ours, "VAULTPROXY_OUT", json_string(INSIDE_OUT));
    add_object(variables, ours);
    json_decref(ours);
}

/* Git's ref rules hold only over HTTPS, so a host that has them keeps its rewrite. */
static bool git_keeps_ssh(const struct plan *plan, const char *host)
{
    return ruleset_has_ssh(&plan->profile->rules, host) &&
           ruleset_git_rule_for(&plan->profile->rules, host) == NULL;
}

/* The remote's `host` is the forge's usual name, which need not be the one that ssh dials. */
static bool remote_keeps_ssh(const struct plan *plan)
{
    struct slice rest = slice_of(plan->remote->prefix);
    char host[HOST_SIZE];
    if (slice_has(rest, '@'))
        (void)slice_cut(&rest, '@');
    else if (slice_search(rest, SLICE("://")) < rest.len)
        rest = slice_skip(rest, slice_search(rest, SLICE("://")) + strlen("://"));
    return slice_to_text(slice_head(rest, slice_find_any(rest, ":/")), host, sizeof host) &&
           git_keeps_ssh(plan, host) &&
           ruleset_git_rule_for(&plan->profile->rules, plan->remote->host) == NULL;
}

static void add_rewrite(struct buf *out, const struct dest *dest, struct texts *done)
{
    char text[ENDPOINT_TEXT_SIZE];
    if (dest->service != SERVICE_HTTP || dest->has_wildcard || dest->plain ||
        done->count >= MOST_GIT_HOSTS || texts_have(done, dest->host))
        return;
    texts_add(done, dest->host);
    dest_format(dest, text);
    buf_printf(out, "[url \"https://%s/\"]\n\tinsteadOf = git@%s:\n\tinsteadOf = ssh://git@%s/\n",
               text, dest->host, dest->host);
}

void sandbox_env_gitconfig(const struct plan *plan, struct buf *out)
{
    struct texts done = {0};
    buf_add_text(out, "[include]\n\tpath = /etc/gitconfig\n");
    for (size_t i = 0; i < plan->profile->rules.count; i++) {
        const struct rule *rule = &plan->profile->rules.rules[i];
        for (size_t j = 0; j < rule->host_count; j++) {
            if (!git_keeps_ssh(plan, rule->hosts[j].host))
                add_rewrite(out, &rule->hosts[j], &done);
        }
    }
    /* The remote may spell its host, user or port in a way that the rewrites above miss. */
    if (plan->remote != NULL && plan->remote->prefix[0] != '\0' && !remote_keeps_ssh(plan) &&
        !slice_starts(slice_of(plan->remote->prefix), "https://"))
        buf_printf(out, "[url \"https://%s/\"]\n\tinsteadOf = %s\n", plan->remote->host,
                   plan->remote->prefix);
    texts_free(&done);
}
