#include "keeper/reload.h"

#include "base/file.h"
#include "keeper/api/console.h"
#include "keeper/api/remote.h"
#include "keeper/children/service.h"
#include "keeper/gateway_sync.h"
#include "keeper/listeners/listeners.h"
#include "keeper/listeners/static_session.h"
#include "keeper/monitor.h"
#include "os/child.h"
#include "os/notify.h"
#include "os/spawn.h"
#include "os/watch.h"
#include "state/environment.h"

#include <errno.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct gateway_plan policy_gateway_plan(const struct config *config)
{
    cpu_set_t cpus;
    size_t available = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    return (struct gateway_plan){config->workers != 0 ? config->workers : available,
                                 config->waive_seccomp};
}

static bool send_patterns(int fd, const struct config *config, const char *file)
{
    struct buf list = {0};
    buf_printf(&list, "%s%c%zu%c", file, 0, config->pattern_count, 0);
    for (size_t i = 0; i < config->pattern_count; i++) {
        const struct position *at = &config->pattern_positions[i];
        buf_printf(&list, "%s%c%s%c%u%c%u%c", config->patterns[i].name, 0,
                   config->patterns[i].expression, 0, at->line, 0, at->column, 0);
    }
    bool ok = !list.failed && file_write_fd(fd, buf_slice(&list));
    buf_free(&list);
    return shutdown(fd, SHUT_WR) == 0 && ok;
}

/* The keeper does not link the patterns' compiler, so it waits for the gateway's program. */
static bool check_patterns(const struct config *config, const char *file, struct error *error)
{
    char *argv[] = {"vaultproxy", "check-patterns", NULL};
    const struct spawn_plan plan = {service_program(), argv, child_stderr(), .channel_count = 1};
    int fd = -1;
    if (config->pattern_count == 0)
        return true;
    pid_t pid = spawn(&plan, &fd, error);
    if (pid < 0) {
        error_prefix(error, "the check of the patterns");
        return false;
    }
    struct buf fault = {.limit = sizeof error->text};
    bool ok = send_patterns(fd, config, file) && file_read_fd(fd, "its answer", &fault, error);
    int status = -1;
    close(fd);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    if (buf_len(&fault) > 0)
        error_format(error, "%.*s", SLICE_ARG(buf_slice(&fault)));
    else if (!ok || status != 0)
        error_format(error, "%s: the check of its patterns did not finish", file);
    buf_free(&fault);
    return ok && status == 0;
}

/* Changes all or nothing. OLD gets the listeners that were replaced. */
static bool load(struct keeper *keeper, struct listeners **old, struct error *error)
{
    struct buf roots = {0};
    struct listeners *listeners = NULL;
    struct frontend_move monitor = {0};
    watch_accept(keeper->policy_watch);
    struct config *config = config_load(keeper->paths->config, error);
    if (config != NULL && check_patterns(config, keeper->paths->config, error) &&
        environment_check_profiles(config, keeper->paths->config, error) &&
        ca_bundle_for_upstream(config->upstream.ca_file, &roots, error))
        listeners = listeners_open(config, keeper->listeners, error);
    if (listeners == NULL || !listeners_certify(listeners, config, keeper->ca, error) ||
        !monitor_move_prepare(keeper->monitor, config, &monitor, error) ||
        !remote_prepare(keeper->remote, config, error) ||
        !console_configure(keeper->console, config, error)) {
        frontend_move_abandon(&monitor);
        remote_settle(keeper->remote, NULL);
        listeners_free(listeners);
        config_free(config);
        buf_free(&roots);
        return false;
    }
    monitor_move_finish(keeper->monitor, config, &monitor);
    remote_settle(keeper->remote, config);
    *old = keeper->listeners;
    keeper->listeners = listeners;
    config_free(keeper->config);
    keeper->config = config;
    buf_free(&keeper->upstream_roots);
    keeper->upstream_roots = roots;
    return true;
}

bool policy_start(struct keeper *keeper, struct error *error)
{
    struct listeners *none = NULL;
    keeper->listeners = keeper->is_for_run ? listeners_deferring() : NULL;
    if (!load(keeper, &none, error))
        return false;
    listeners_free(none);
    keeper->audits_to_stdout = keeper->config->audit_to_stdout;
    return true;
}

void policy_record_reload(struct keeper *keeper, const struct error *error)
{
    const struct audit_field fields[] = {
        AUDIT_TEXT("result", error == NULL ? "applied" : "refused"),
        AUDIT_TEXT("detail", error == NULL ? "" : error->text),
    };
    if (error == NULL)
        diag_log("reloaded the policy");
    else
        diag_log("kept the old policy: %s", error->text);
    monitor_note_reload(keeper->monitor, error == NULL);
    recorder_event(keeper->recorder, "reload", fields, COUNT_OF(fields));
}

static void warn_of_fixed_settings(const struct keeper *keeper, struct gateway_plan before)
{
    struct gateway_plan after = policy_gateway_plan(keeper->config);
    if (after.workers != before.workers || after.waive_seccomp != before.waive_seccomp)
        diag_log("the gateway's workers and confinement change when it is next started");
    if (keeper->config->audit_to_stdout != keeper->audits_to_stdout)
        diag_log("the audit log moves when the proxy is next started");
    if (!store_settings_equal(&keeper->config->store, &keeper->place.settings))
        diag_log("the store changes when the proxy is next started");
}

bool policy_reload(struct keeper *keeper, notice_done *done, void *context, struct error *error)
{
    struct gateway_plan before = policy_gateway_plan(keeper->config);
    struct listeners *old = NULL;
    if (keeper->has_served)
        notify_reloading();
    if (!load(keeper, &old, error)) {
        if (keeper->has_served)
            notify_ready();
        policy_record_reload(keeper, error);
        return false;
    }
    warn_of_fixed_settings(keeper, before);
    recorder_set_denial_rate(keeper->recorder, keeper->config->limits.denial_rate);
    static_sessions_follow_policy(keeper);
    gateway_sync_policy(keeper, old, done, context);
    listeners_free(old);
    return true;
}
