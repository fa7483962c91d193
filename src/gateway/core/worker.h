/*
 * One thread of the gateway: an event loop, a channel to the keeper, and its own connections,
 * sessions and caches. Workers share only what is in settings.h, connection_count.h,
 * memory_quota.h and redirects.h.
 */
#pragma once

#include "base/deadline.h"
#include "base/table.h"
#include "gateway/core/settings.h"
#include "ipc/halts.h"
#include "policy/judge/token_endpoints.h"
#include "policy/rules/reason.h"

#include <sys/queue.h>

#define WORKER_TAG 0x776f726b

struct session;

/* How a session reaches its open exchanges, which belong to a higher layer. */
struct session_events {
    void (*on_ready)(struct session *session); /* something that they waited for has come */
    void (*on_new_labels)(struct session *session);
    void (*on_end)(struct session *session); /* must cut them all */
};

struct listen_address {
    LIST_ENTRY(listen_address) in_worker;
    struct address address;
};

struct worker {
    uint32_t tag;
    const struct pipeline *pipeline;
    const struct session_events *session_events;
    struct event_base *base;
    struct channel *channel;
    struct resolver *resolver;
    struct settings *settings;
    struct token_endpoints token_endpoints;
    enum reason gate; /* given to every request, unless it is REASON_NONE */
    struct halt_set halts;
    struct {
        bool applies; /* false unless this proxy is a replica */
        int64_t end;  /* steady time */
        struct deadline deadline;
    } replica_lease;

    struct table keeper_calls, keeper_call_queues;
    uint64_t last_keeper_call;
    struct table listeners, sessions;
    LIST_HEAD(, listen_address) listen_addresses;
    struct leaves *leaves;
    struct scan_scratch *scratch;
    struct table guard_sets; /* as in session/guards.h */
    LIST_HEAD(, client) clients;
    LIST_HEAD(, exchange) exchanges;
    LIST_HEAD(, cancel_request) cancel_requests;

    char id_stock[1024]; /* random digits for request ids */
    size_t id_stock_left;

    bool draining;
    struct deadline drain_deadline; /* stops the event loop */
};

static inline const struct limits *worker_limits(const struct worker *worker)
{
    return &worker->settings->config->limits;
}

/* A body's bytes wait in four places: two sockets' buffers, and before and after the filter. */
static inline size_t worker_window(const struct worker *worker)
{
    return worker_limits(worker)->body_buffer / 4;
}

/*
 * The other replicas stop waiting for this one when its lease ends, so each worker watches the time
 * itself, and needs no notice from the keeper to stop.
 */
static inline bool replica_lease_is_over(const struct worker *worker)
{
    return worker->replica_lease.applies && clock_steady() >= worker->replica_lease.end;
}
