#include "keeper/store_wait.h"

#include "keeper/children/frontend.h"

#include <event2/event.h>
#include <signal.h>

#define WAIT_TAG 0x73747774
#define TICK_MS 500
/* A first attempt that takes this many ticks is slow enough for probes to need an answer. */
#define QUIET_TICKS 4

static const int signals[] = {SIGHUP, SIGTERM, SIGINT};

struct wait {
    uint32_t tag;
    struct keeper *keeper;
    struct frontend *monitor; /* NULL until the wait has begun */
    struct event *signal_events[COUNT_OF(signals)], *tick;
    uint64_t ticks;
    bool is_stopped;
    struct error logged;
};

static void publish(void *context)
{
    const struct wait *wait = tag_check(context, WAIT_TAG);
    const struct ipc_message pages[] = {
        {.type = IPC_MONITOR_PAGE, .page = {SLICE("/readyz"), SLICE("store_unavailable\n"), 503}},
        {.type = IPC_MONITOR_PAGE, .page = {SLICE("/healthz"), SLICE("ok\n"), 200}},
    };
    for (size_t i = 0; wait->monitor != NULL && i < COUNT_OF(pages); i++)
        frontend_send(wait->monitor, &pages[i]);
}

static bool open_monitor(struct wait *wait, struct error *error)
{
    static const struct frontend_kind kind = {
        .word = "monitor", .setting = "monitor", .takes_both_families = true, .on_start = publish};
    if (wait->monitor != NULL)
        return true;
    struct config *config = config_load(wait->keeper->paths->config, error);
    struct frontend_move move;
    wait->monitor = frontend_new(wait->keeper->base, &kind, wait);
    bool ok =
        config != NULL && frontend_move_prepare(wait->monitor, &config->monitor, &move, error);
    if (ok)
        frontend_move_finish(wait->monitor, &move, config->waive_seccomp);
    if (ok && frontend_address(wait->monitor) != NULL) {
        char text[ADDRESS_TEXT_SIZE];
        address_format_with_port(frontend_address(wait->monitor), text);
        diag_log("monitor on %s", text);
    }
    config_free(config);
    if (!ok) {
        frontend_free(wait->monitor);
        wait->monitor = NULL;
    }
    return ok;
}

static void on_tick(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct wait *wait = tag_check(argument, WAIT_TAG);
    struct error told_later;
    if (++wait->ticks == QUIET_TICKS)
        (void)open_monitor(wait, &told_later);
    publish(wait);
}

static void on_signal(evutil_socket_t number, short what, void *argument)
{
    (void)what;
    struct wait *wait = tag_check(argument, WAIT_TAG);
    wait->is_stopped |= number != SIGHUP;
}

/* Returns whether to try again. A policy that is wrong is told at once, in ERROR. */
static bool pause_after(struct wait *wait, struct error *error)
{
    if (!store_is_outage(error) || !open_monitor(wait, error))
        return false;
    if (strcmp(error->text, wait->logged.text) != 0)
        diag_log("waiting for %s", error->text);
    wait->logged = *error;
    for (uint64_t before = wait->ticks; wait->ticks == before && !wait->is_stopped;)
        ENSURE(event_base_loop(wait->keeper->base, EVLOOP_ONCE) == 0);
    return !wait->is_stopped;
}

struct vault *store_wait_open(struct keeper *keeper, const struct vault_options *options,
                              struct error *error)
{
    struct wait wait = {.tag = WAIT_TAG, .keeper = keeper};
    struct timeval interval = clock_timeval(TICK_MS);
    wait.tick = event_new(keeper->base, -1, EV_PERSIST, on_tick, &wait);
    ENSURE(wait.tick != NULL && event_add(wait.tick, &interval) == 0);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        wait.signal_events[i] = evsignal_new(keeper->base, signals[i], on_signal, &wait);
        ENSURE(wait.signal_events[i] != NULL && event_add(wait.signal_events[i], NULL) == 0);
    }
    struct vault *vault = vault_open(keeper->base, options, error);
    while (vault == NULL && pause_after(&wait, error))
        vault = vault_open(keeper->base, options, error);
    /* A signal may have come while the loop was not running. */
    ENSURE(event_base_loop(keeper->base, EVLOOP_NONBLOCK) == 0);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(wait.signal_events[i]);
    event_free(wait.tick);
    frontend_free(wait.monitor);
    if (!wait.is_stopped)
        return vault;
    vault_close(vault);
    *error = (struct error){0};
    return NULL;
}
