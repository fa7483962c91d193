#include "keeper/monitor.h"

#include "config.h"

#include "ca/ca.h"
#include "keeper/approvals/approval_store.h"
#include "keeper/core/groups.h"
#include "keeper/core/metrics.h"
#include "keeper/halts/halts.h"
#include "keeper/replica/replica.h"

#include <event2/event.h>
#include <stdlib.h>

#define MONITOR_TAG 0x6d6f6e69
#define LARGEST_BACKLOG ((size_t)256 << 10)
/* A count passes each live session, so a pause of this many times its duration follows it. */
#define COUNT_PAUSE_FACTOR 500

struct monitor {
    uint32_t tag;
    struct keeper *keeper;
    struct frontend *frontend;
    struct event *tick;
    int64_t started_at;
    bool policy_was_refused, is_leaving;
    uint64_t sessions;
    int64_t next_count;
};

static void count_sessions(struct monitor *monitor)
{
    const struct vault *vault = monitor->keeper->vault;
    const int64_t began = clock_steady();
    const int64_t now = clock_wall();
    if (began < monitor->next_count)
        return;
    monitor->sessions = 0;
    struct index_walk walk = {RECORD_SESSION, GROUP_BY_END, .live_at = now};
    while (index_walk_next(vault, &walk))
        monitor->sessions++;
    monitor->next_count = began + ((clock_steady() - began) * COUNT_PAUSE_FACTOR);
}

/*
 * Returns a word for why the proxy should be sent no traffic, or NULL. A halt is no such reason,
 * since the operator wants the proxy to stay up and deliver its refusals.
 */
static const char *readiness_obstacle(const struct keeper *keeper)
{
    if (keeper->draining || keeper->monitor->is_leaving)
        return "draining";
    if (!keeper->has_served)
        return "starting";
    if (!keeper->has_gateway)
        return "no_gateway";
    if (!replica_has_lease(keeper))
        return "store_unavailable";
    return recorder_is_healthy(keeper->recorder) ? NULL : "audit_unavailable";
}

static uint64_t count_pending_approvals(struct keeper *keeper)
{
    uint64_t count = 0;
    for (const struct approval *each = NULL; (each = approvals_next(keeper, each)) != NULL;)
        count += approvals_state(each) == APPROVAL_PENDING;
    return count;
}

static void write_gauges(const struct monitor *monitor, struct buf *out)
{
    struct keeper *keeper = monitor->keeper;
    const struct {
        const char *name, *help;
        uint64_t value;
    } gauges[] = {
        {"ready", "1 if /readyz answers 200.", readiness_obstacle(keeper) == NULL},
        {"audit_writable", "1 if the audit log can be written.",
         recorder_is_healthy(keeper->recorder)},
        {"policy_current", "0 if the last reload was refused.", !monitor->policy_was_refused},
        {"workers", "The gateway's threads.", workers_count(keeper->workers)},
        {"sessions", "Live sessions.", monitor->sessions},
        {"approvals_pending", "Approvals that await a decision.", count_pending_approvals(keeper)},
        {"halts", "Halts in force.", json_object_size(keeper->halts->records)},
        {"ca_expiry_timestamp_seconds", "When the CA's certificate expires.",
         (uint64_t)(ca_expires_at(keeper->ca) / SECOND_MS)},
        {"start_timestamp_seconds", "When the proxy started.",
         (uint64_t)(monitor->started_at / SECOND_MS)},
    };
    metrics_write_gauge(out, "build_info", "{version=\"" PACKAGE_VERSION "\"}", "Always 1.", 1);
    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        metrics_write_gauge(out, gauges[i].name, "", gauges[i].help, gauges[i].value);
}

static void send_page(struct monitor *monitor, const char *path, unsigned status, struct slice body)
{
    struct ipc_message page = {.type = IPC_MONITOR_PAGE, .page = {slice_of(path), body, status}};
    frontend_send(monitor->frontend, &page);
}

static void send_metrics(struct monitor *monitor)
{
    struct buf text = {0};
    count_sessions(monitor);
    write_gauges(monitor, &text);
    metrics_write(recorder_metrics(monitor->keeper->recorder), &text);
    ENSURE(!text.failed);
    send_page(monitor, "/metrics", 200, buf_slice(&text));
    buf_free(&text);
}

void monitor_publish(struct monitor *monitor)
{
    if (monitor == NULL || frontend_address(monitor->frontend) == NULL ||
        frontend_backlog(monitor->frontend) > LARGEST_BACKLOG)
        return;
    const char *obstacle = readiness_obstacle(monitor->keeper);
    struct buf text = {0};
    buf_printf(&text, "%s\n", obstacle != NULL ? obstacle : "ready");
    send_page(monitor, "/readyz", obstacle != NULL ? 503 : 200, buf_slice(&text));
    send_page(monitor, "/healthz", 200, SLICE("ok\n"));
    buf_free(&text);
    /* The loop also runs while the keeper prepares, when much of it is still missing. */
    if (monitor->keeper->workers != NULL)
        send_metrics(monitor);
}

static void on_start(void *context)
{
    monitor_publish(tag_check(context, MONITOR_TAG));
}

static void on_tick(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    monitor_publish(tag_check(argument, MONITOR_TAG));
}

void monitor_note_leaving(struct monitor *monitor)
{
    monitor->is_leaving = true;
    monitor_publish(monitor);
}

void monitor_note_reload(struct monitor *monitor, bool applied)
{
    monitor->policy_was_refused = !applied;
}

bool monitor_move_prepare(const struct monitor *monitor, const struct config *config,
                          struct frontend_move *move, struct error *error)
{
    return frontend_move_prepare(monitor->frontend, &config->monitor, move, error);
}

void monitor_move_finish(struct monitor *monitor, const struct config *config,
                         const struct frontend_move *move)
{
    frontend_move_finish(monitor->frontend, move, config->waive_seccomp);
    if (!move->is_change)
        return;
    event_del(monitor->tick);
    if (move->listener < 0)
        return;
    char text[ADDRESS_TEXT_SIZE];
    struct timeval second = clock_timeval(SECOND_MS);
    ENSURE(event_add(monitor->tick, &second) == 0);
    address_format_with_port(&move->bound, text);
    diag_log("monitor on %s", text);
}

struct monitor *monitor_new(struct keeper *keeper)
{
    static const struct frontend_kind kind = {
        .word = "monitor", .setting = "monitor", .takes_both_families = true, .on_start = on_start};
    struct monitor *monitor = must_alloc(sizeof *monitor);
    *monitor = (struct monitor){
        .tag = MONITOR_TAG,
        .keeper = keeper,
        .frontend = frontend_new(keeper->base, &kind, monitor),
        .tick = event_new(keeper->base, -1, EV_PERSIST, on_tick, monitor),
        .started_at = clock_wall(),
    };
    ENSURE(monitor->tick != NULL);
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (monitor == NULL)
        return;
    frontend_free(monitor->frontend);
    event_free(monitor->tick);
    monitor->keeper->monitor = NULL;
    monitor->tag = 0;
    free(monitor);
}
