#include "keeper/server.h"

#include "config.h"

#include "keeper/answers.h"
#include "keeper/applier.h"
#include "keeper/approvals.h"
#include "keeper/authority.h"
#include "keeper/console.h"
#include "keeper/control.h"
#include "keeper/curator.h"
#include "keeper/declared.h"
#include "keeper/environment.h"
#include "keeper/halts.h"
#include "keeper/harden.h"
#include "keeper/home.h"
#include "keeper/listeners.h"
#include "keeper/monitor.h"
#include "keeper/notify.h"
#include "keeper/parent_password.h"
#include "keeper/patterns.h"
#include "keeper/remote.h"
#include "keeper/renewer.h"
#include "keeper/replica.h"
#include "keeper/session.h"
#include "keeper/setup.h"
#include "keeper/tied.h"
#include "keeper/token_endpoints.h"
#include "keeper/watch.h"

#include <event2/event.h>
#include <sched.h>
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
    enum phase phase;
    struct error failure;
    struct keeper *keeper;
    struct control *control;
    struct event *signal_events[COUNT_OF(signals)], *sweeper;
    uint64_t generation;
    struct buf trust, authority;
    uint64_t last_announced; /* the id of a listener */
    bool audits_to_stdout, initialises;
};

static bool is_running(const struct server *server)
{
    return server->phase == PHASE_STARTING || server->phase == PHASE_SERVING;
}

static void record(struct server *server, const char *event, struct audit_field field)
{
    recorder_event(server->keeper->recorder, event, &field, 1);
}

/* Another replica can cause a notice before there is a gateway, which will be told everything. */
static void tell(struct server *server, struct ipc_message notice, int fd)
{
    if (server->keeper->supervisor != NULL)
        supervisor_broadcast(server->keeper->supervisor, notice, fd, NULL, NULL);
}

/* Workers confirm in order, so DONE also follows every notice that was sent before this. */
static void tell_gate(struct server *server, notice_done *done)
{
    bool is_open = recorder_is_healthy(server->keeper->recorder);
    struct ipc_message notice = {
        .type = IPC_SET_GATE, .refusal.reason = is_open ? REASON_NONE : REASON_AUDIT_UNAVAILABLE};
    supervisor_broadcast(server->keeper->supervisor, notice, -1, done, server);
}

static void on_audit_health(void *context)
{
    struct server *server = tag_check(context, SERVER_TAG);
    monitor_publish(server->keeper->monitor);
    tell_gate(server, NULL);
}

static void add_address(void *list, const struct address *address)
{
    char text[ADDRESS_TEXT_SIZE];
    address_format_with_port(address, text);
    ipc_list_add(list, slice_of(text));
}

static void tell_config(struct server *server)
{
    const struct keeper *keeper = server->keeper;
    struct buf addresses = {0};
    for (size_t i = 0; i < keeper->listeners->count; i++)
        add_address(&addresses, &keeper->listeners->items[i].bound);
    if (console_address(keeper->console) != NULL)
        add_address(&addresses, console_address(keeper->console));
    if (monitor_address(keeper->monitor) != NULL)
        add_address(&addresses, monitor_address(keeper->monitor));
    if (remote_address(keeper->remote) != NULL)
        add_address(&addresses, remote_address(keeper->remote));
    declared_visit_addresses(keeper, add_address, &addresses);
    ENSURE(!addresses.failed);
    struct buf password = {.secret = true};
    struct error error;
    if (!parent_password(keeper->vault, &keeper->config->upstream.parent, &password, &error))
        diag_log("warning: %s", error.text);
    struct ipc_configure configure = {
        server->generation,    keeper->config->gateway_text,  buf_slice(&server->trust),
        buf_slice(&addresses), buf_slice(&server->authority), buf_slice(&password)};
    tell(server, (struct ipc_message){.type = IPC_CONFIGURE, .configure = configure}, -1);
    buf_free(&addresses);
    buf_free(&password);
}

static void on_credential_change(void *context, const char *name)
{
    struct server *server = tag_check(context, SERVER_TAG);
    if (!config_reserves_credential(server->keeper->config, name))
        return;
    server->generation++;
    tell_config(server);
}

/* Sends TYPE for each of THESE that is not among THOSE. Either may be NULL. */
static void tell_listeners(struct server *server, enum ipc_type type, const struct listeners *these,
                           const struct listeners *those)
{
    for (size_t i = 0; these != NULL && i < these->count; i++) {
        const struct listener *listener = &these->items[i];
        struct ipc_listen listen = {.listener = listener->id,
                                    .chain = buf_slice(&listener->identity.chain),
                                    .key = buf_slice(&listener->identity.key)};
        if (type == IPC_LISTEN)
            declared_tie(server->keeper, i, &listen);
        if (!listeners_have(those, listener->id))
            tell(server, (struct ipc_message){.type = type, .listen = listen},
                 type == IPC_LISTEN ? listener->fd : -1);
    }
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
        if (listeners->items[i].id > server->last_announced)
            diag_log("listening on %s", text);
    }
    server->last_announced = listeners->last_id;
}

static struct gateway_plan plan_gateway(void *context)
{
    const struct config *config = ((struct server *)tag_check(context, SERVER_TAG))->keeper->config;
    cpu_set_t cpus;
    size_t available = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    return (struct gateway_plan){config->workers != 0 ? config->workers : available,
                                 config->waive_seccomp};
}

static void on_gateway_start(void *context)
{
    struct server *server = tag_check(context, SERVER_TAG);
    tell_config(server);
    token_endpoints_announce(server->keeper);
    halts_announce(server->keeper, NULL, NULL);
    replica_announce(server->keeper);
    /* A shut gate must bind the workers before they accept anything. */
    tell_gate(server, NULL);
    tied_announce_all(server->keeper);
    tell_listeners(server, IPC_LISTEN, server->keeper->listeners, NULL);
    tell_gate(server, on_in_service);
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
    if (server->phase == PHASE_DRAINING) {
        server->phase = PHASE_STOPPED;
    } else if (status == IPC_EXIT_UNFIT || server->phase == PHASE_STARTING) {
        server->phase = PHASE_FAILED;
        error_format(&server->failure, "%s",
                     status == IPC_EXIT_UNFIT ? "the gateway cannot confine itself here" : how);
    }
    return server->phase == PHASE_SERVING;
}

/* Puts the policy file in force, or changes nothing. OLD gets the listeners that were replaced. */
static bool load_policy(struct server *server, struct listeners **old, struct error *error)
{
    struct keeper *keeper = server->keeper;
    struct buf trust = {0};
    struct listeners *listeners = NULL;
    struct annex_move monitor = {0};
    watch_accept(keeper->policy_watch);
    struct config *config = config_load(keeper->paths->config, error);
    if (config != NULL && policy_check_patterns(config, keeper->paths->config, error) &&
        environment_check_profiles(config, keeper->paths->config, error) &&
        ca_bundle_for_upstream(config->upstream.ca_file, &trust, error))
        listeners = listeners_open(config, keeper->listeners, error);
    if (listeners == NULL || !listeners_certify(listeners, config, keeper->ca, error) ||
        !monitor_move_prepare(keeper->monitor, config, &monitor, error) ||
        !remote_prepare(keeper->remote, config, error) ||
        !console_configure(keeper->console, config, error)) {
        annex_move_abandon(&monitor);
        remote_settle(keeper->remote, NULL);
        listeners_free(listeners);
        config_free(config);
        buf_free(&trust);
        return false;
    }
    monitor_move_finish(keeper->monitor, config, &monitor);
    remote_settle(keeper->remote, config);
    *old = keeper->listeners;
    keeper->listeners = listeners;
    config_free(keeper->config);
    keeper->config = config;
    buf_free(&server->trust);
    server->trust = trust;
    server->generation++;
    return true;
}

static void record_reload(struct server *server, const struct error *error)
{
    const struct audit_field fields[] = {
        AUDIT_TEXT("result", error == NULL ? "applied" : "refused"),
        AUDIT_TEXT("detail", error == NULL ? "" : error->text),
    };
    if (error == NULL)
        diag_log("reloaded the policy");
    else
        diag_log("kept the old policy: %s", error->text);
    monitor_note_reload(server->keeper->monitor, error == NULL);
    recorder_event(server->keeper->recorder, "reload", fields, COUNT_OF(fields));
}

static void on_reloaded(void *context, bool confirmed)
{
    on_in_service(context, confirmed);
    record_reload(context, NULL);
}

static void warn_of_fixed_settings(struct server *server, struct gateway_plan before)
{
    struct gateway_plan after = plan_gateway(server);
    if (after.workers != before.workers || after.waive_seccomp != before.waive_seccomp)
        diag_log("the gateway's workers and confinement change when it is next started");
    if (server->keeper->config->audit_to_stdout != server->audits_to_stdout)
        diag_log("the audit log moves when the proxy is next started");
    if (!store_settings_equal(&server->keeper->config->store, &server->keeper->place.settings))
        diag_log("the store changes when the proxy is next started");
}

static void reload(void *context)
{
    struct server *server = tag_check(context, SERVER_TAG);
    struct keeper *keeper = server->keeper;
    if (!is_running(server) || keeper->supervisor == NULL)
        return;
    struct gateway_plan before = plan_gateway(server);
    struct listeners *old = NULL;
    struct error error;
    if (keeper->has_served)
        notify_reloading();
    if (!load_policy(server, &old, &error)) {
        if (keeper->has_served)
            notify_ready();
        record_reload(server, &error);
        return;
    }
    warn_of_fixed_settings(server, before);
    recorder_set_denial_rate(keeper->recorder, keeper->config->limits.denial_rate);
    declared_follow_policy(keeper);
    tell_config(server);
    tell_listeners(server, IPC_LISTEN, keeper->listeners, NULL);
    tell_listeners(server, IPC_UNLISTEN, old, keeper->listeners);
    listeners_free(old);
    tell_gate(server, on_reloaded);
}

static void drain(struct server *server)
{
    struct keeper *keeper = server->keeper;
    keeper->draining = true;
    monitor_publish(keeper->monitor);
    notify_stopping();
    approvals_end_holds(keeper);
    listeners_shut(keeper->listeners);
    tied_close_all(keeper);
    server->phase = supervisor_drain(keeper->supervisor) ? PHASE_DRAINING : PHASE_STOPPED;
    supervisor_set_deadline(keeper->supervisor,
                            keeper->config->limits.drain_timeout + DRAIN_GRACE_MS,
                            "it did not drain in time");
    diag_log("draining; SIGINT (Ctrl-C) stops at once");
}

static void on_ruin(void *context, const struct error *error)
{
    struct server *server = tag_check(context, SERVER_TAG);
    server->failure = *error;
    if (server->keeper->supervisor != NULL && is_running(server))
        drain(server);
}

static void on_signal(evutil_socket_t number, short what, void *argument)
{
    (void)what;
    struct server *server = tag_check(argument, SERVER_TAG);
    if (number == SIGHUP)
        reload(server);
    else if (is_running(server))
        drain(server);
    else if (number == SIGINT) /* Not SIGTERM, which wrappers often deliver twice. */
        supervisor_set_deadline(server->keeper->supervisor, 0, "its drain was interrupted");
}

static void renew_listeners(struct server *server)
{
    struct keeper *keeper = server->keeper;
    struct error error;
    if (!listeners_certify(keeper->listeners, keeper->config, keeper->ca, &error))
        diag_log("a listener's certificate was not renewed: %s", error.text);
    tell_listeners(server, IPC_LISTEN, keeper->listeners, NULL);
}

static bool on_authority_change(void *context, struct error *error)
{
    struct server *server = tag_check(context, SERVER_TAG);
    struct keeper *keeper = server->keeper;
    struct ca *ca = authority_load(keeper->vault, error);
    if (ca == NULL)
        return false;
    ca_free(keeper->ca);
    keeper->ca = ca;
    buf_free(&server->authority);
    ENSURE(authority_certificate(keeper->vault, &server->authority, error));
    /* Workers drop their leaves when they are configured. */
    server->generation++;
    tell_config(server);
    for (size_t i = 0; i < keeper->listeners->count; i++) {
        struct identity *identity = &keeper->listeners->items[i].identity;
        if (identity->renew_at != 0)
            identity->renew_at = clock_wall();
    }
    if (is_running(server))
        renew_listeners(server);
    return true;
}

static void on_sweep_time(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct server *server = tag_check(argument, SERVER_TAG);
    sessions_sweep(server->keeper->vault, clock_wall());
    if (is_running(server))
        renew_listeners(server);
}

/* The loop runs while we prepare, but a signal can be obeyed only once there is a gateway. */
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
    sessions_sweep(server->keeper->vault, clock_wall());
}

static bool prepare(struct server *server, struct error *error)
{
    struct keeper *keeper = server->keeper;
    struct listeners *none = NULL;
    bool is_new = server->initialises && !authority_exists(keeper->vault);
    hold_signals(SIG_BLOCK);
    add_events(server);
    keeper->console = console_new(keeper);
    keeper->monitor = monitor_new(keeper);
    keeper->remote = remote_new(keeper);
    keeper->policy_watch = watch_new(keeper->base, keeper->paths->config, reload, server);
    if ((is_new && !authority_create(keeper->vault, error)) ||
        !setup_trust_directory(keeper->paths, error))
        return false;
    keeper->ca = authority_load(keeper->vault, error);
    if (keeper->ca == NULL || !authority_publish(keeper->vault, keeper->paths, error) ||
        !authority_certificate(keeper->vault, &server->authority, error) ||
        !load_policy(server, &none, error))
        return false;
    server->audits_to_stdout = keeper->config->audit_to_stdout;
    if (!keeper_start_recording(keeper, server->audits_to_stdout, error))
        return false;
    recorder_set_denial_rate(keeper->recorder, keeper->config->limits.denial_rate);
    if (is_new)
        recorder_event(keeper->recorder, "init", NULL, 0);
    keeper->on_credential_change = on_credential_change;
    keeper->on_authority_change = on_authority_change;
    keeper->server = server;
    /* The credentials come first, since a session notes which its owner has when it starts. */
    if (!applier_open(keeper, error) || !declared_open(keeper, error) ||
        !replica_join(keeper, on_ruin, server, error))
        return false;
    tied_restore_all(keeper);
    keeper->curator = curator_open(keeper);
    server->control = control_open(keeper, error);
    return server->control != NULL;
}

static bool serve(struct server *server, struct error *error)
{
    static const struct supervisor_handler handler = {plan_gateway, on_gateway_start, on_question,
                                                      on_gateway_exit};
    struct keeper *keeper = server->keeper;
    if (server->failure.text[0] != '\0')
        return FAIL(error, "%s", server->failure.text);
    record(server, "startup", AUDIT_TEXT("version", PACKAGE_VERSION));
    keeper->supervisor = supervisor_new(keeper->base, &handler, server);
    hold_signals(SIG_UNBLOCK);
    approvals_start(keeper);
    recorder_watch_health(keeper->recorder, on_audit_health, server);
    while (server->phase != PHASE_STOPPED && server->phase != PHASE_FAILED)
        ENSURE(event_base_loop(keeper->base, EVLOOP_ONCE) == 0);
    monitor_free(keeper->monitor);
    control_close(server->control);
    applier_close(keeper);
    console_close(keeper->console);
    remote_close(keeper->remote);
    approvals_close(keeper);
    renewer_close(keeper);
    keeper_settle(keeper);
    recorder_watch_health(keeper->recorder, NULL, NULL);
    record(server, "shutdown", AUDIT_TEXT("detail", server->failure.text));
    *error = server->failure;
    return server->phase == PHASE_STOPPED && server->failure.text[0] == '\0';
}

static void release(struct server *server)
{
    struct keeper *keeper = server->keeper;
    replica_close(keeper);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(server->signal_events[i]);
    event_free(server->sweeper);
    buf_free(&server->trust);
    buf_free(&server->authority);
    applier_close(keeper);
    console_close(keeper->console);
    remote_close(keeper->remote);
    monitor_free(keeper->monitor);
    supervisor_free(keeper->supervisor);
    curator_free(keeper->curator);
    watch_free(keeper->policy_watch);
    listeners_free(keeper->listeners);
    tied_close_all(keeper);
    declared_close(keeper);
    ca_free(keeper->ca);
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

bool server_run(const struct paths *paths, bool initialises, struct error *error)
{
    process_harden();
    notify_open();
    raise_file_limit();
    struct home_entry entry;
    struct vault_options options = {.mode = STORE_WRITE};
    if ((initialises && !setup_home(paths, &options, error)) || !home_enter(paths, &entry, error))
        return false;
    if (entry.keeper >= 0) {
        close(entry.keeper);
        return FAIL(error, "a proxy is already running on %s: stop it, or give another --home",
                    paths->home);
    }
    struct server server = {.tag = SERVER_TAG, .initialises = initialises};
    server.keeper = keeper_open(paths, entry.lock, options, error);
    if (server.keeper == NULL)
        return false;
    bool ok = prepare(&server, error) && serve(&server, error);
    release(&server);
    return ok;
}
