#include "gateway/worker.h"

#include "gateway/core/keeper_call.h"
#include "gateway/core/leaves.h"
#include "gateway/exchange/client.h"
#include "gateway/exchange/exchange.h"
#include "gateway/exchange/postgres_cancel.h"
#include "gateway/exchange/verdict.h"
#include "gateway/listener.h"
#include "gateway/pipeline.h"
#include "gateway/session/session.h"
#include "ipc/channel.h"
#include "net/resolver.h"

#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

#define POLL_EVERY_MS 10

static void configure(struct worker *worker, const struct ipc_configure *message)
{
    struct error error;
    struct settings *settings = settings_obtain(message, &error);
    if (settings == NULL) {
        /* Going on would mean enforcing a policy other than the one that the keeper announced. */
        diag_log("%s", error.text);
        _exit(EXIT_FAILURE);
    }
    settings_release(worker->settings);
    worker->settings = settings;
    const struct upstream *upstream = &settings->config->upstream;
    resolver_set_servers(worker->resolver, upstream->nameservers, upstream->nameserver_count);
    leaves_free(worker->leaves); /* The CA may have changed. */
    worker->leaves = leaves_new();
    sessions_retire_pools(worker);
    exchanges_cut_where(worker, exchange_judge_again);
}

static void set_token_endpoints(struct worker *worker, struct slice list)
{
    struct token_endpoint_source source;
    struct slice shared;
    bool has_changed = false;
    while (ipc_list_next(&list, &source.credential) && ipc_list_next(&list, &source.owner) &&
           ipc_list_next(&list, &shared) && ipc_list_next(&list, &source.url)) {
        source.is_shared = shared.len > 0;
        source.is_in_tenant = slice_is(shared, "tenant");
        has_changed |= token_endpoints_set(&worker->token_endpoints, &source);
    }
    if (has_changed)
        exchanges_cut_where(worker, exchange_judge_again);
}

static enum reason halted(struct exchange *exchange)
{
    return exchange_is_halted(exchange) ? REASON_HALTED : REASON_NONE;
}

static void set_halts(struct worker *worker, struct slice halts)
{
    struct slice tenant = halt_set_read(&worker->halts, halts);
    exchanges_cut_where(worker, halted);
    /* The keeper decides which of the secrets this worker gets back. */
    sessions_drop_secrets(worker, tenant);
}

static enum reason withdrawn(struct exchange *exchange)
{
    return exchange->approval.is_withdrawn ? REASON_APPROVAL_VOID : REASON_NONE;
}

static void withdraw_approval(struct worker *worker, struct slice id)
{
    struct exchange *exchange = NULL;
    LIST_FOREACH (exchange, &worker->exchanges, in_worker)
        exchange->approval.is_withdrawn |= slice_is(id, exchange->approval.id);
    exchanges_cut_where(worker, withdrawn);
}

static enum reason store_unavailable(struct exchange *exchange)
{
    (void)exchange;
    return REASON_STORE_UNAVAILABLE;
}

static void on_replica_lease_end(void *owner)
{
    exchanges_cut_where(tag_check(owner, WORKER_TAG), store_unavailable);
}

static void set_replica_lease(struct worker *worker, int64_t end)
{
    int64_t left = end - clock_steady();
    worker->replica_lease.applies = true;
    worker->replica_lease.end = end;
    deadline_set(&worker->replica_lease.deadline, left > 0 ? left : 0);
}

static enum reason shutting_down(struct exchange *exchange)
{
    (void)exchange;
    return REASON_SHUTTING_DOWN;
}

static enum reason abandoned_at_shutdown(struct exchange *exchange)
{
    return exchange->abandoned.is_reading ? REASON_SHUTTING_DOWN : REASON_NONE;
}

static void on_drained(void *owner)
{
    struct worker *worker = tag_check(owner, WORKER_TAG);
    event_base_loopbreak(worker->base);
}

static void drain(struct worker *worker)
{
    worker->draining = true;
    listeners_close(worker);
    deadline_set(&worker->drain_deadline, worker_limits(worker)->drain_timeout);
    exchanges_cut_where(worker, abandoned_at_shutdown);
    clients_drain(worker);
}

static void obey(struct worker *worker, const struct ipc_message *notice, int fd)
{
    ENSURE(worker->settings != NULL || notice->type == IPC_CONFIGURE);
    switch (notice->type) {
    case IPC_CONFIGURE:
        configure(worker, &notice->configure);
        break;
    case IPC_LISTEN:
        listener_open(worker, &notice->listen, fd);
        break;
    case IPC_UNLISTEN:
        listener_close(worker, notice->listen.listener);
        break;
    case IPC_END_SESSION:
        sessions_end(worker, notice->end_session.session, (enum reason)notice->end_session.reason);
        break;
    case IPC_RENEW_SESSION:
        sessions_renew(worker, &notice->renew_session);
        break;
    case IPC_FORGET_CREDENTIAL:
        sessions_forget_credential(worker, &notice->forget);
        break;
    case IPC_FORGET_GUARDS:
        sessions_forget_guards(worker, notice->forget.owner);
        break;
    case IPC_BARRIER:
        break;
    case IPC_SET_TOKEN_ENDPOINTS:
        set_token_endpoints(worker, notice->token_endpoints.endpoints);
        break;
    case IPC_SET_LABELS:
        sessions_take_labels(worker, &notice->set_labels);
        break;
    case IPC_SET_GATE:
        worker->gate = (enum reason)notice->refusal.reason;
        break;
    case IPC_SET_REPLICA_LEASE:
        set_replica_lease(worker, (int64_t)notice->replica_lease.until);
        break;
    case IPC_SET_HALTS:
        set_halts(worker, notice->halts.list);
        break;
    case IPC_WITHDRAW_APPROVAL:
        withdraw_approval(worker, notice->approval.id);
        break;
    case IPC_DRAIN:
        drain(worker);
        break;
    default:
        diag_abort("the keeper sent a question", __FILE__, __LINE__);
    }
}

static void on_message(void *context, const struct ipc_message *message, int fd)
{
    struct worker *worker = tag_check(context, WORKER_TAG);
    if (ipc_is_answer(message->type)) {
        keeper_call_answer(worker, message);
        return;
    }
    obey(worker, message, fd);
    if (message->id != 0)
        channel_send(worker->channel, &(struct ipc_message){.type = IPC_DONE, .id = message->id});
}

/* With no keeper nothing can be revoked or recorded, so nothing more may pass. */
static void on_keeper_gone(void *context)
{
    (void)context;
    _exit(EXIT_SUCCESS);
}

/*
 * An iteration of the event loop can hold seconds of work that a sandbox chose, and a revocation
 * waits until every worker has confirmed it. So the loop polls during that work, and the channel
 * goes first.
 */
static struct event_base *loop_new(void)
{
    const struct timeval interval = clock_timeval(POLL_EVERY_MS);
    struct event_config *config = event_config_new();
    ENSURE(config != NULL && event_config_set_max_dispatch_interval(config, &interval, -1, 1) == 0);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    /* Of two priorities, an event gets the second unless it is told otherwise. */
    ENSURE(base == NULL || event_base_priority_init(base, 2) == 0);
    return base;
}

struct worker *worker_new(int channel_fd, struct error *error)
{
    static const struct channel_handler handler = {on_message, on_keeper_gone, .trusts_peer = true,
                                                   .takes_fds = true};
    struct worker *worker = must_alloc(sizeof *worker);
    worker->tag = WORKER_TAG;
    worker->pipeline = &gateway_pipeline;
    worker->session_events = &exchange_session_events;
    worker->gate = REASON_NONE;
    worker->base = loop_new();
    if (worker->base == NULL) {
        error_format(error, "cannot make an event loop; lower `workers` or raise `ulimit -n`");
        free(worker);
        return NULL;
    }
    worker->channel = channel_new(worker->base, channel_fd, &handler, worker);
    channel_make_urgent(worker->channel);
    worker->leaves = leaves_new();
    worker->scratch = scan_scratch_new();
    ENSURE(deadline_init(&worker->drain_deadline, worker->base, on_drained, worker));
    ENSURE(
        deadline_init(&worker->replica_lease.deadline, worker->base, on_replica_lease_end, worker));
    worker->resolver = resolver_new(worker->base, error);
    if (worker->resolver == NULL) {
        worker_free(worker);
        return NULL;
    }
    return worker;
}

void worker_run(struct worker *worker)
{
    ENSURE(event_base_dispatch(worker->base) == 0);
    exchanges_cut_where(worker, shutting_down);
    cancel_requests_free_all(worker);
    clients_close(worker);
    sessions_end_all(worker);
    channel_flush(worker->channel);
    /* The keeper must not wait for this worker to confirm anything while the others drain. */
    channel_free(worker->channel);
    worker->channel = NULL;
}

void worker_free(struct worker *worker)
{
    listeners_close(worker);
    table_free(&worker->sessions, NULL);
    keeper_calls_free(worker);
    leaves_free(worker->leaves);
    token_endpoints_free(&worker->token_endpoints);
    scan_scratch_free(worker->scratch);
    table_free(&worker->guard_sets, NULL);
    halt_set_free(&worker->halts);
    deadline_free(&worker->replica_lease.deadline);
    resolver_free(worker->resolver);
    channel_free(worker->channel);
    settings_release(worker->settings);
    deadline_free(&worker->drain_deadline);
    event_base_free(worker->base);
    worker->tag = 0;
    free(worker);
}
