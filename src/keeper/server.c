#include "keeper/server.h"

#include "audit/diagnostic_list.h"
#include "config.h"

#include "keeper/api/console.h"
#include "keeper/api/control.h"
#include "keeper/api/remote.h"
#include "keeper/approvals/approval_store.h"
#include "keeper/ca/authority.h"
#include "keeper/children/child_log.h"
#include "keeper/children/service.h"
#include "keeper/forensics/forensics.h"
#include "keeper/gateway_requests.h"
#include "keeper/gateway_sync.h"
#include "keeper/listeners/listeners.h"
#include "keeper/listeners/session_listener.h"
#include "keeper/listeners/static_session.h"
#include "keeper/manifest_watch.h"
#include "keeper/monitor.h"
#include "keeper/open.h"
#include "keeper/reload.h"
#include "keeper/replica/replica.h"
#include "keeper/sweep.h"
#include "os/child.h"
#include "os/harden.h"
#include "os/notify.h"
#include "os/watch.h"
#include "policy/config/audit_output.h"
#include "state/setup.h"
#include "state/state_lock.h"
#include "vault/index.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define SERVER_TAG 0x73727672
#define SWEEP_INTERVAL_MS (10 * MINUTE_MS)
#define DRAIN_GRACE_MS (5 * SECOND_MS)

static const int signals[] = {SIGHUP, SIGTERM, SIGINT};

enum phase {
    PHASE_STARTING, /* until the first gateway has confirmed; its death is fatal */
    PHASE_SERVING,
    PHASE_DRAINING,
    PHASE_STOPPED,
    PHASE_FAILED,
};

struct server {
    uint32_t tag;
    struct child_log *helpers_log; /* NULL unless diagnostics are JSON */
    enum phase phase;
    struct error failure;
    struct keeper *keeper;
    struct control *control;
    struct event *signal_events[COUNT_OF(signals)], *sweeper, *drain_timer;
    uint64_t last_announced; /* the id of a listener */
    bool initialises;
};

static bool is_running(const struct server *server)
{
    return server->phase == PHASE_STARTING || server->phase == PHASE_SERVING;
}

static void record(struct server *server, const char *event, struct audit_field field)
{
    recorder_event(server->keeper->recorder, event, &field, 1);
}

static void on_audit_health(void *context)
{
    struct server *server = tag_check(context, SERVER_TAG);
    monitor_publish(server->keeper->monitor);
    gateway_sync_audit_health(server->keeper);
}

static void on_in_service(void *context, bool confirmed)
{
    struct server *server = tag_check(context, SERVER_TAG);
    const struct listeners *listeners = server->keeper->listeners;
    if (!confirmed || !is_running(server))
        return;
    server->phase = PHASE_SERVING;
    server->keeper->has_served = server->keeper->has_gateway = true;
    monitor_publish(server->keeper->monitor);
    notify_ready();
    for (size_t i = 0; i < listeners->count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        address_format_with_port(&listeners->items[i].bound, text);
        if (listeners->items[i].id > server->last_announced && !listeners->items[i].is_deferred)
            diag_log("listening on %s", text);
    }
    server->last_announced = listeners->last_id;
}

static struct gateway_plan plan_gateway(void *context)
{
    struct server *server = tag_check(context, SERVER_TAG);
    return policy_gateway_plan(server->keeper->config);
}

static void on_gateway_start(void *context)
{
    struct server *server = tag_check(context, SERVER_TAG);
    gateway_sync_all(server->keeper, on_in_service, server);
}

static bool on_question(void *context, struct asker asker, const struct ipc_message *question)
{
    struct server *server = tag_check(context, SERVER_TAG);
    return keeper_answer(server->keeper, asker, question);
}

static bool on_gateway_exit(void *context, int status, const char *how)
{
    struct server *server = tag_check(context, SERVER_TAG);
    server->keeper->has_gateway = false;
    monitor_publish(server->keeper->monitor);
    if (server->phase != PHASE_DRAINING || status != 0)
        record(server, "gateway_exit", AUDIT_TEXT("detail", how));
    recorder_abandon_writes(server->keeper->recorder);
    approvals_end_waits(server->keeper);
    if (server->phase == PHASE_DRAINING) {
        server->phase = PHASE_STOPPED;
    } else if (status == IPC_EXIT_UNFIT || server->phase == PHASE_STARTING) {
        server->phase = PHASE_FAILED;
        error_format(&server->failure, "%s",
                     status == IPC_EXIT_UNFIT ? "the gateway cannot confine itself here" : how);
    }
    return server->phase == PHASE_SERVING;
}

static void on_reloaded(void *context, bool confirmed)
{
    struct server *server = tag_check(context, SERVER_TAG);
    on_in_service(server, confirmed);
    policy_record_reload(server->keeper, NULL);
}

static bool try_reload(void *context, struct error *error)
{
    struct server *server = tag_check(context, SERVER_TAG);
    if (!is_running(server) || server->keeper->workers == NULL)
        return FAIL(error, "the proxy is stopping, and will read the policy as it next starts");
    return policy_reload(server->keeper, on_reloaded, server, error);
}

static void reload(void *context)
{
    struct error logged;
    (void)try_reload(context, &logged);
}

static void drain(struct server *server)
{
    struct keeper *keeper = server->keeper;
    keeper->draining = true;
    monitor_publish(keeper->monitor);
    notify_stopping();
    approvals_end_waits(keeper);
    listeners_shut(keeper->listeners);
    session_listener_close_all(keeper);
    server->phase = workers_drain(keeper->workers) ? PHASE_DRAINING : PHASE_STOPPED;
    workers_set_deadline(keeper->workers, keeper->config->limits.drain_timeout + DRAIN_GRACE_MS,
                         "it did not drain in time");
    diag_log("draining; SIGINT (Ctrl-C) stops at once");
}

static void on_fatal_error(void *context, const struct error *error)
{
    struct server *server = tag_check(context, SERVER_TAG);
    server->failure = *error;
    if (server->keeper->workers != NULL && is_running(server))
        drain(server);
}

static void on_drain_time(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct server *server = tag_check(argument, SERVER_TAG);
    if (is_running(server))
        drain(server);
}

/* A load balancer needs a few probes to notice, and goes on sending until then. */
static void drain_after_delay(struct server *server)
{
    struct timeval delay = clock_timeval(server->keeper->config->limits.drain_delay);
    if (evtimer_pending(server->drain_timer, NULL))
        return;
    monitor_note_leaving(server->keeper->monitor);
    ENSURE(evtimer_add(server->drain_timer, &delay) == 0);
    diag_log("no longer ready; serving until limits.drain_delay has passed");
}

static void on_signal(evutil_socket_t number, short what, void *argument)
{
    (void)what;
    struct server *server = tag_check(argument, SERVER_TAG);
    if (number == SIGHUP)
        reload(server);
    else if (number == SIGTERM && server->phase == PHASE_SERVING &&
             server->keeper->config->limits.drain_delay > 0)
        drain_after_delay(server);
    else if (is_running(server))
        drain(server);
    else if (number == SIGINT) /* A second SIGTERM is ignored, since wrappers often send two. */
        workers_set_deadline(server->keeper->workers, 0, "its drain was interrupted");
}

static void on_sweep_time(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct server *server = tag_check(argument, SERVER_TAG);
    sessions_sweep(server->keeper, clock_wall());
    gateway_sync_certificates(server->keeper);
}

/*
 * A signal can be obeyed only while there is a gateway. The loop runs before that, and afterwards
 * a signal whose event is freed would kill the keeper during its last writes.
 */
static void hold_signals(int how)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&set, signals[i]);
    ENSURE(sigprocmask(how, &set, NULL) == 0);
}

static void add_events(struct server *server)
{
    struct event_base *base = server->keeper->base;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        server->signal_events[i] = evsignal_new(base, signals[i], on_signal, server);
        ENSURE(server->signal_events[i] != NULL && event_add(server->signal_events[i], NULL) == 0);
    }
    struct timeval interval = clock_timeval(SWEEP_INTERVAL_MS);
    server->sweeper = event_new(base, -1, EV_PERSIST, on_sweep_time, server);
    ENSURE(server->sweeper != NULL && event_add(server->sweeper, &interval) == 0);
    server->drain_timer = evtimer_new(base, on_drain_time, server);
    ENSURE(server->drain_timer != NULL);
    vault_build_indexes(server->keeper->vault);
    sessions_sweep(server->keeper, clock_wall());
}

static bool prepare(struct server *server, struct error *error)
{
    struct keeper *keeper = server->keeper;
    bool is_new = server->initialises && !authority_exists(keeper->vault);
    hold_signals(SIG_BLOCK);
    add_events(server);
    keeper->console = console_new(keeper);
    keeper->monitor = monitor_new(keeper);
    keeper->remote = remote_new(keeper);
    keeper->reload = try_reload;
    keeper->server = server;
    keeper->policy_watch = watch_new(keeper->base, keeper->paths->config, reload, server);
    if (is_new && !authority_create(keeper->vault, error))
        return false;
    keeper->ca = authority_load(keeper->vault, error);
    if (keeper->ca == NULL || !authority_certificate(keeper->vault, &keeper->ca_roots, error) ||
        !policy_start(keeper, error) ||
        !setup_trust_directory(keeper->paths, keeper->config, error) ||
        !authority_publish(keeper->vault, keeper->paths, error) ||
        !keeper_start_recording(keeper, keeper->audits_to_stdout, error))
        return false;
    recorder_set_denial_rate(keeper->recorder, keeper->config->limits.denial_rate);
    if (is_new) {
        recorder_event(keeper->recorder, "init", NULL, 0);
        recorder_checkpoint_now(keeper->recorder);
    }
    /* The credentials come first, since a new session notes which ones its owner has. */
    if (!manifest_watch_open(keeper, error) || !static_sessions_open(keeper, error) ||
        !replica_join(keeper, on_fatal_error, server, error))
        return false;
    session_listener_restore_all(keeper);
    keeper->forensics = forensics_store_open(keeper);
    server->control = control_open(keeper, error);
    return server->control != NULL;
}

static bool serve(struct server *server, struct error *error)
{
    static const struct workers_handler handler = {plan_gateway, on_gateway_start, on_question,
                                                   on_gateway_exit};
    struct keeper *keeper = server->keeper;
    if (server->failure.text[0] != '\0')
        return FAIL(error, "%s", server->failure.text);
    const struct audit_field fields[] = {AUDIT_TEXT("version", PACKAGE_VERSION),
                                         {AUDIT_LISTS_DIAGNOSTICS, SLICE("true"), .is_json = true}};
    recorder_event(keeper->recorder, "startup", fields, COUNT_OF(fields));
    keeper->workers = workers_new(keeper->base, &handler, server);
    hold_signals(SIG_UNBLOCK);
    approvals_start(keeper);
    vault_start_serving(keeper->vault);
    recorder_watch_health(keeper->recorder, on_audit_health, server);
    while (server->phase != PHASE_STOPPED && server->phase != PHASE_FAILED)
        ENSURE(event_base_loop(keeper->base, EVLOOP_ONCE) == 0);
    monitor_free(keeper->monitor);
    control_close(server->control);
    console_close(keeper->console);
    remote_close(keeper->remote);
    keeper_settle(keeper);
    recorder_watch_health(keeper->recorder, NULL, NULL);
    audit_list_diagnostics(recorder_audit(keeper->recorder));
    record(server, "shutdown", AUDIT_TEXT("detail", server->failure.text));
    *error = server->failure;
    return server->phase == PHASE_STOPPED && server->failure.text[0] == '\0';
}

static void close_helpers_log(struct server *server)
{
    if (server->helpers_log != NULL)
        child_log_flush(server->helpers_log);
    child_set_stderr(STDERR_FILENO);
    child_log_free(server->helpers_log);
}

static void release(struct server *server)
{
    struct keeper *keeper = server->keeper;
    console_close(keeper->console);
    remote_close(keeper->remote);
    keeper_settle(keeper);
    hold_signals(SIG_BLOCK);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(server->signal_events[i]);
    event_free(server->sweeper);
    event_free(server->drain_timer);
    monitor_free(keeper->monitor);
    workers_free(keeper->workers);
    forensics_store_free(keeper->forensics);
    watch_free(keeper->policy_watch);
    listeners_free(keeper->listeners);
    keeper->listeners = NULL;
    session_listener_close_all(keeper);
    static_sessions_close(keeper);
    buf_free(&keeper->upstream_roots);
    buf_free(&keeper->ca_roots);
    ca_free(keeper->ca);
    close_helpers_log(server);
    keeper_close(keeper);
}

/* The gateway inherits this, and needs two descriptors for each request. */
static void raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

bool server_run(const struct paths *paths, bool initialises, bool is_for_run, struct error *error)
{
    process_harden();
    notify_open();
    raise_file_limit();
    bool logs_json = !is_for_run && config_file_audits_to_stdout(paths->config);
    if (logs_json) {
        diag_use_json();
        audit_watch_diagnostics();
    }
    struct state_entry entry;
    struct vault_options options = {.mode = STORE_WRITE};
    if (!service_open_program(error) || (initialises && !setup_home(paths, &options, error)) ||
        !state_enter(paths, &entry, error))
        return false;
    if (entry.keeper >= 0) {
        close(entry.keeper);
        if (!is_for_run && state_is_served_for_run(paths))
            return FAIL(error,
                        "a proxy is already running on %s, for `vaultproxy run`: end those runs, "
                        "which stops it, and start this one before the next, which will use it",
                        paths->home);
        return FAIL(error, "a proxy is already running on %s: stop it, or give another --home",
                    paths->home);
    }
    struct server server = {.tag = SERVER_TAG, .initialises = initialises};
    /* Opening the vault may start a helper, to ask a KMS, before the keeper has its loop. */
    if (logs_json) {
        server.helpers_log = child_log_new(NULL, stderr);
        child_set_stderr(child_log_fd(server.helpers_log));
    }
    server.keeper = is_for_run ? keeper_open(paths, entry.lock, options, error)
                               : keeper_open_waiting(paths, entry.lock, options, error);
    if (server.keeper == NULL) {
        close_helpers_log(&server);
        return error->text[0] == '\0';
    }
    server.keeper->is_for_run = is_for_run;
    if (logs_json)
        child_log_watch(server.helpers_log, server.keeper->base);
    bool ok = prepare(&server, error) && serve(&server, error);
    release(&server);
    return ok;
}
