/* `run --explain`: all that a sandbox would be given, without starting anything. */
#include "base/clock.h"
#include "base/json.h"
#include "sandbox/cgroup.h"
#include "sandbox/directory_labels.h"
#include "sandbox/host/host.h"
#include "sandbox/net/netns.h"
#include "sandbox/sandbox_env.h"
#include "sandbox/trusted.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static void print_files(const struct plan *plan, const struct view *view)
{
    static const char *const kinds[] = {
        [MOUNT_SYSTEM] = "read-only",  [MOUNT_EMPTY] = "empty",         [MOUNT_KEPT_HOME] = "kept",
        [MOUNT_WRITABLE] = "writable", [MOUNT_READ_ONLY] = "read-only", [MOUNT_HIDDEN] = "hidden",
        [MOUNT_LINK] = "link",         [MOUNT_FROZEN] = "frozen",
    };
    (void)puts("Files (no others are there)");
    for (size_t i = 0; i < view->count; i++) {
        bool is_covered = i + 1 < view->count && view->mounts[i + 1].kind == MOUNT_KEPT_HOME &&
                          strcmp(view->mounts[i].path, view->mounts[i + 1].path) == 0;
        if (!view->mounts[i].is_pin && !is_covered)
            (void)printf("  %-10s %s\n",
                         view->mounts[i].is_copy ? "copied" : kinds[view->mounts[i].kind],
                         view->mounts[i].path);
    }
    for (size_t i = 0; i < view->settings.sources.count; i++) {
        json_t *path = json_label(view->settings.sources.items[i]);
        if (!path_is_within_any(view->settings.sources.items[i], &view->hidden))
            (void)printf("  %-10s %s\n", "copied", json_string_value(path));
        json_decref(path);
    }
    (void)printf("  The home is %s.\n", view->home);
    if (view->kept_home != NULL)
        (void)printf("  It is kept in %s.\n", view->kept_home);
    if (plan->out != NULL)
        (void)printf("  Plain files in " INSIDE_OUT " are copied to %s.\n", plan->out);
    (void)puts(
        "  Also hidden: files that credentials are read from, and sockets in writable places.\n"
        "  Changes to git's, editors' and agents' settings are reported at exit.");
}

static void print_rule(const struct rule *rule)
{
    (void)printf("  %s%s:", rule->name, rule->action == ACTION_DENY ? " (deny)" : "");
    for (size_t i = 0; i < rule->host_count; i++) {
        char text[ENDPOINT_TEXT_SIZE];
        dest_format(&rule->hosts[i], text);
        (void)printf(" %s", text);
    }
    if (rule->credential != NULL)
        (void)printf(", with the credential %s", rule->credential);
    (void)putchar('\n');
}

static void print_network(const struct plan *plan)
{
    (void)printf("Network\n  Its own loopback, and the proxy at " NETNS_PROXY_URL
                 " under global policy and the rules of '%s':\n",
                 plan->profile->name);
    for (size_t i = 0; i < plan->profile->rules.count; i++)
        print_rule(&plan->profile->rules.rules[i]);
    if (plan->profile->learner != NULL)
        (void)puts("  With `mode: learn`: any other public host, with no credential.");
    else if (plan->profile->unlisted != NULL)
        (void)puts(
            "  With `unlisted: ask`: any other host that a person agrees to, with no credential.");
    for (size_t i = 0; i < plan->forwarded_count; i++)
        (void)printf("  Its localhost:%u leads to that port of the host's loopback.\n",
                     plan->forwarded[i]);
    for (size_t i = 0; i < plan->published_count; i++)
        (void)printf("  Its port %u is published on the host's 127.0.0.1.\n", plan->published[i]);
}

static void print_processes(const struct plan *plan, const struct view *view)
{
    (void)printf("Processes\n"
                 "  Its own user, PID, IPC, UTS and mount namespaces, session and terminal.\n"
                 "  No capabilities, no new privileges, and a seccomp filter.\n"
                 "Environment\n"
                 "  The proxy's and the CA's variables, the profile's, and stand-ins for "
                 "credentials.\n"
                 "  From the host: LC_*");
    for (const char *const *name = sandbox_env_allowed; *name != NULL; name++)
        (void)printf(" %s", *name);
    for (size_t i = 0; i < plan->pass_env.count; i++)
        (void)printf(" %s", plan->pass_env.items[i]);
    for (size_t i = 0; i < view->toolchains.variables.count; i++)
        (void)printf(" %s", view->toolchains.variables.items[i]);
    (void)putchar('\n');
}

static void print_time(const char *name, int64_t ms, const char *how)
{
    char text[CLOCK_TEXT_SIZE];
    duration_format(ms, text);
    (void)printf("  %-10s %s%s\n", name, ms != 0 ? text : "no limit", ms != 0 ? how : "");
}

static void print_size(const char *name, uint64_t bytes, const char *how)
{
    if (bytes == 0)
        (void)printf("  %-10s no limit\n", name);
    else
        (void)printf("  %-10s %" PRIu64 " MiB%s\n", name, bytes >> 20, how);
}

static void print_cgroup_limits(const struct sandbox_limits *limits, const struct cgroup *cgroup)
{
    (void)printf("Limits (by a cgroup in %s)\n", cgroup->parent);
    print_time("cpu", limits->cpu, " for all processes together (cpu.stat)");
    print_size("memory", limits->memory, " for all processes and temporary files (memory.max)");
    (void)printf("  %-10s %" PRIu64 " with their threads (pids.max)\n", "processes",
                 limits->processes);
}

static void print_rlimits(const struct sandbox_limits *limits, const struct cgroup *cgroup)
{
    (void)puts("Limits (by rlimits, not cgroups)");
    if (cgroup->lack != NULL)
        (void)printf("  No cgroup, since %s.\n", cgroup->lack);
    print_time("cpu", limits->cpu, " for each process (RLIMIT_CPU)");
    print_size("memory", limits->memory, " of private memory for each process (RLIMIT_DATA)");
    (void)printf("  %-10s %" PRIu64 " with their threads (RLIMIT_NPROC)%s\n", "processes",
                 limits->processes, getuid() == 0 ? ", which does not bind root" : "");
}

static void print_limits(const struct plan *plan)
{
    const struct sandbox_limits *limits = &plan->limits;
    struct cgroup cgroup;
    cgroup_choose(&cgroup, limits);
    (cgroup.path != NULL ? print_cgroup_limits : print_rlimits)(limits, &cgroup);
    cgroup_free(&cgroup);
    print_time("session", plan->profile->ttl, " at most; the command stops when it ends");
    print_time("timeout", limits->timeout, " on the clock");
    print_size("tmp", limits->tmp, " in each empty directory (tmpfs)");
    print_size("out", limits->out, " of results");
}

static void print_labels(const struct plan *plan)
{
    struct buf text = {0};
    json_join(&text, json_object_get(plan->order, "labels"));
    for (size_t i = 0; i < plan->profile->labels.count; i++)
        buf_printf(&text, "%s%s", buf_len(&text) > 0 ? " " : "", plan->profile->labels.names[i]);
    (void)printf("Labels at the start\n  %s\n", buf_len(&text) > 0 ? buf_text(&text) : "none");
    buf_free(&text);
}

int plan_explain(struct plan *plan)
{
    struct view view = {0};
    struct error error;
    bool ok =
        view_plan(&view, plan, &error) && trusted_protect(&view, plan->config, NULL, &error) &&
        directory_labels_recall(plan->paths, &view, json_object_get(plan->order, "labels"), &error);
    if (ok) {
        print_files(plan, &view);
        print_network(plan);
        print_processes(plan, &view);
        print_limits(plan);
        print_labels(plan);
    } else {
        diag_log("%s", error.text);
    }
    view_free(&view);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
