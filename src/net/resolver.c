#include "net/resolver.h"

#include "base/clock.h"
#include "base/table.h"

/* What replaces the calls that later versions deprecate is missing from 1.18. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <event2/event.h>
#include <stdlib.h>

#define RESOLVER_TAG 0x72736c76
#define NAME_TAG 0x6e616d65
#define QUERY_TIMEOUT_MS 1000
#define QUERY_TRIES 3
#define LONGEST_TTL_SECONDS 3600
#define MOST_NAMES 4096

/* A cached answer, or a query under way with everyone who waits for it. */
struct name {
    uint32_t tag;
    struct resolver *resolver;
    char *text;
    bool asking;
    LIST_HEAD(, lookup) waiting;
    struct address_list addresses;
    int64_t expires;
};

struct resolver {
    uint32_t tag;
    struct event_base *base;
    ares_channel channel;
    struct ares_addr_port_node *system_servers;
    struct event *timer;
    struct table sockets; /* descriptor to its event */
    struct table names;
    size_t kept; /* the names that had someone waiting when the rest were last forgotten */
};

static void name_free(void *argument)
{
    struct name *name = tag_check(argument, NAME_TAG);
    name->tag = 0;
    free(name->text);
    free(name);
}

static void arm_timer(struct resolver *resolver)
{
    struct timeval delay;
    if (ares_timeout(resolver->channel, NULL, &delay) != NULL)
        evtimer_add(resolver->timer, &delay);
    else
        evtimer_del(resolver->timer);
}

static void on_activity(evutil_socket_t fd, short what, void *argument)
{
    struct resolver *resolver = tag_check(argument, RESOLVER_TAG);
    ares_process_fd(resolver->channel, (what & EV_READ) != 0 ? fd : ARES_SOCKET_BAD,
                    (what & EV_WRITE) != 0 ? fd : ARES_SOCKET_BAD);
    arm_timer(resolver);
}

static void on_socket_state(void *argument, ares_socket_t fd, int readable, int writable)
{
    struct resolver *resolver = tag_check(argument, RESOLVER_TAG);
    struct slice key = slice_make(&fd, sizeof fd);
    struct event *event = table_remove(&resolver->sockets, key);
    if (event != NULL)
        event_free(event);
    if (readable == 0 && writable == 0)
        return;
    int what = EV_PERSIST | (readable != 0 ? EV_READ : 0) | (writable != 0 ? EV_WRITE : 0);
    event = event_new(resolver->base, fd, (short)what, on_activity, resolver);
    if (event == NULL)
        return; /* The query times out. */
    event_add(event, NULL);
    table_put(&resolver->sockets, key, event);
}

static void keep_answer(struct name *name, const struct ares_addrinfo *answer)
{
    int ttl = LONGEST_TTL_SECONDS;
    size_t v6_count = 0;
    /* c-ares leaves the aliases' TTLs out of the addresses'. */
    for (const struct ares_addrinfo_cname *alias = answer->cnames; alias; alias = alias->next)
        ttl = alias->ttl < ttl ? alias->ttl : ttl;
    for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next) {
        struct address address = address_from_socket(node->ai_addr);
        bool is_v6 = address.family == AF_INET6;
        /* Neither family may crowd out the other. */
        if ((is_v6 ? v6_count : name->addresses.count - v6_count) == MOST_ADDRESSES / 2)
            continue;
        v6_count += is_v6;
        name->addresses.items[name->addresses.count++] = address;
        ttl = node->ai_ttl < ttl ? node->ai_ttl : ttl;
    }
    name->expires = clock_steady() + ttl * SECOND_MS;
}

static void lookup_finish(struct lookup *lookup, const struct name *name, const char *error)
{
    lookup->done = true;
    lookup->addresses = name->addresses;
    lookup->error = error;
    event_active(lookup->waker, EV_READ, 0);
}

static void on_answer(void *argument, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    struct name *name = tag_check(argument, NAME_TAG);
    name->asking = status == ARES_ECANCELLED || status == ARES_EDESTRUCTION;
    if (status == ARES_SUCCESS)
        keep_answer(name, answer);
    if (answer != NULL)
        ares_freeaddrinfo(answer);
    while (!name->asking && !LIST_EMPTY(&name->waiting)) {
        struct lookup *lookup = LIST_FIRST(&name->waiting);
        LIST_REMOVE(lookup, waiting);
        lookup_finish(lookup, name, ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status));
    }
}

static void ask(struct name *name)
{
    /* Sorting would open a socket to each address, before any has been checked. */
    const struct ares_addrinfo_hints hints = {
        .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM, .ai_flags = ARES_AI_NOSORT};
    name->asking = true;
    name->addresses.count = 0;
    name->expires = 0;
    ares_getaddrinfo(name->resolver->channel, name->text, NULL, &hints, on_answer, name);
    arm_timer(name->resolver);
}

/*
 * Keeps only the names that someone waits for, and asks for them again. c-ares cannot cancel one
 * query, so abandoned ones would pile up, and it walks them all for each new one.
 */
static void start_afresh(struct resolver *resolver)
{
    struct table_cursor cursor = {0};
    ares_cancel(resolver->channel);
    for (struct name *name; (name = table_next(&resolver->names, &cursor)) != NULL;) {
        if (LIST_EMPTY(&name->waiting))
            name_free(table_remove(&resolver->names, slice_of(name->text)));
        else
            ask(name);
    }
    resolver->kept = resolver->names.count;
}

void resolver_look_up(struct resolver *resolver, const char *text, struct lookup *lookup,
                      struct event *waker)
{
    struct name *name = table_get(&resolver->names, slice_of(text));
    if (name == NULL) {
        if (resolver->names.count >= resolver->kept + MOST_NAMES)
            start_afresh(resolver);
        name = must_alloc(sizeof *name);
        *name = (struct name){.tag = NAME_TAG, .resolver = resolver, .text = must_strdup(text)};
        table_put(&resolver->names, slice_of(text), name);
    }
    *lookup = (struct lookup){.waker = waker};
    if (!name->asking && clock_steady() < name->expires) {
        lookup_finish(lookup, name, "");
        return;
    }
    LIST_INSERT_HEAD(&name->waiting, lookup, waiting);
    if (!name->asking)
        ask(name);
}

void lookup_cancel(struct lookup *lookup)
{
    if (lookup->waker != NULL && !lookup->done)
        LIST_REMOVE(lookup, waiting);
    lookup->waker = NULL;
}

static int use_servers(struct resolver *resolver, const struct address *servers, size_t count)
{
    if (count == 0)
        return ares_set_servers_ports(resolver->channel, resolver->system_servers);
    struct ares_addr_port_node *nodes = must_alloc(count * sizeof *nodes);
    for (size_t i = 0; i < count; i++) {
        nodes[i].next = i + 1 < count ? &nodes[i + 1] : NULL;
        nodes[i].family = servers[i].family;
        nodes[i].udp_port = nodes[i].tcp_port = servers[i].port;
        memcpy(&nodes[i].addr, servers[i].bytes, sizeof servers[i].bytes);
    }
    int status = ares_set_servers_ports(resolver->channel, nodes);
    free(nodes);
    return status;
}

void resolver_set_servers(struct resolver *resolver, const struct address *servers, size_t count)
{
    /* c-ares 1.18 changes servers only while it has no queries. */
    ares_cancel(resolver->channel);
    ENSURE(use_servers(resolver, servers, count) == ARES_SUCCESS);
    start_afresh(resolver);
}

struct resolver *resolver_new(struct event_base *base, struct error *error)
{
    struct resolver *resolver = must_alloc(sizeof *resolver);
    resolver->tag = RESOLVER_TAG;
    resolver->base = base;
    resolver->timer = evtimer_new(base, on_activity, resolver);
    ENSURE(resolver->timer != NULL);
    /* An empty list of domains, since ares_getaddrinfo ignores ARES_FLAG_NOSEARCH in 1.18. */
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = QUERY_TIMEOUT_MS,
        .tries = QUERY_TRIES,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = resolver,
    };
    int chosen = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS |
                 ARES_OPT_SOCK_STATE_CB;
#if ARES_VERSION >= 0x011f00
    /* Its own cache has no limit on entries, and keeps "no such name" for up to an hour. */
    options.qcache_max_ttl = 0;
    chosen |= ARES_OPT_QUERY_CACHE;
#endif
#if ARES_VERSION >= 0x012000
    /* After quick answers it starts from 250 ms, and three tries would be over within 2 s. */
    options.tries = 2 * QUERY_TRIES;
    options.maxtimeout = 2 * QUERY_TIMEOUT_MS;
    chosen |= ARES_OPT_MAXTIMEOUTMS;
#endif
    int status = ares_init_options(&resolver->channel, &options, chosen);
    if (status == ARES_SUCCESS)
        status = ares_get_servers_ports(resolver->channel, &resolver->system_servers);
    if (status != ARES_SUCCESS) {
        error_format(error, "cannot start the resolver: %s", ares_strerror(status));
        resolver_free(resolver);
        return NULL;
    }
    return resolver;
}

void resolver_free(struct resolver *resolver)
{
    if (resolver == NULL)
        return;
    if (resolver->channel != NULL)
        ares_destroy(resolver->channel);
    ares_free_data(resolver->system_servers);
    event_free(resolver->timer);
    table_free(&resolver->sockets, NULL);
    table_free(&resolver->names, name_free);
    resolver->tag = 0;
    free(resolver);
}
