#include "sandbox/attach/pod_relay.h"

#include "net/tls.h"
#include "os/acceptor.h"
#include "os/confine.h"
#include "sandbox/net/connection.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define RELAY_TAG 0x706f6472
#define LISTENER_TAG 0x706f646c
#define MOST_HELD 64
/* The gateway has the real limits, and says which one was passed. These only bound our memory. */
#define OUR_LIMITS                                                                                 \
    "limits: {head_size: 1MiB, head_fields: 10000, target_size: 1MiB, session_connections: "       \
    "4096}"

struct pod_listener {
    uint32_t tag;
    struct pod_relay *relay;
    struct endpoint to;
    struct acceptor acceptor;
};

struct pod_client {
    int fd;
    const struct endpoint *to;
};

struct pod_relay {
    uint32_t tag;
    int channel;
    struct sandbox_conns conns;
    struct remote_proxy remote;
    struct pod_state state;
    struct pod_listener listeners[POD_MOST_PORTS];
    struct pod_client held[MOST_HELD];
    size_t held_count;
    size_t asked_count; /* those that came before the gateway was asked, which are the first */
};

static bool has_room(const void *owner)
{
    return ((const struct pod_listener *)owner)->relay->held_count < MOST_HELD;
}

static void serve(struct pod_relay *relay, struct pod_client client)
{
    if (client.to->port != 0)
        sandbox_conn_start_tunnel(&relay->conns, client.fd, client.to);
    else
        sandbox_conn_start(&relay->conns, client.fd, SANDBOX_CONN_PROXY, 0);
}

static void ask_for_held(struct pod_relay *relay)
{
    if (relay->asked_count > 0 || relay->held_count == 0)
        return;
    relay->asked_count = relay->held_count;
    (void)send(relay->channel, "?", 1, MSG_NOSIGNAL);
}

/* The pod may have got its session a moment ago, so the gateway is asked before we refuse. */
static void on_connection(void *owner, int fd, struct address peer)
{
    (void)peer;
    const struct pod_listener *listener = tag_check(owner, LISTENER_TAG);
    struct pod_relay *relay = listener->relay;
    const struct pod_client client = {fd, &listener->to};
    if (relay->state.has_session) {
        serve(relay, client);
        return;
    }
    ENSURE(has_room(listener));
    relay->held[relay->held_count++] = client;
    ask_for_held(relay);
}

static void on_state(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct pod_relay *relay = tag_check(argument, RELAY_TAG);
    struct pod_state *state = &relay->state;
    if (recv(fd, state, sizeof *state, 0) != sizeof *state)
        _exit(EXIT_SUCCESS);
    relay->conns.proxy_size = address_to_socket(&state->gateway, &relay->conns.proxy.any);
    relay->remote.login = state->has_session ? slice_of(state->text) : SLICE("");
    relay->remote.refusal = state->has_session ? SLICE("") : slice_of(state->text);
    if (!state->has_session && !state->was_asked_for)
        return;
    size_t count = state->has_session ? relay->held_count : relay->asked_count;
    for (size_t i = 0; i < count; i++)
        serve(relay, relay->held[i]);
    relay->held_count -= count;
    relay->asked_count = 0;
    memmove(relay->held, &relay->held[count], relay->held_count * sizeof *relay->held);
    ask_for_held(relay);
}

static void start_listener(struct pod_relay *relay, struct pod_listener *listener,
                           const struct pod_port *port)
{
    *listener = (struct pod_listener){
        LISTENER_TAG,
        relay,
        port->to,
        {.on_connection = on_connection, .has_room = has_room, .owner = listener}};
    ENSURE(evutil_make_socket_nonblocking(port->listener) == 0);
    acceptor_start(&listener->acceptor, relay->conns.base, port->listener);
}

_Noreturn void pod_relay_run(const struct pod_port *ports, size_t port_count, int channel,
                             const struct host *gateway, struct slice trust)
{
    static struct pod_relay relay = {.tag = RELAY_TAG};
    struct error error;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    const struct config *config = config_parse(SLICE(OUR_LIMITS), "the relay's limits", &error);
    struct event_base *base = event_base_new();
    ENSURE(config != NULL && base != NULL);
    relay.channel = channel;
    relay.remote = (struct remote_proxy){.tls = tls_client_context(trust), .host = gateway};
    relay.conns =
        (struct sandbox_conns){.base = base, .limits = &config->limits, .remote = &relay.remote};
    for (size_t i = 0; i < port_count; i++)
        start_listener(&relay, &relay.listeners[i], &ports[i]);
    struct event *states = event_new(base, channel, EV_READ | EV_PERSIST, on_state, &relay);
    ENSURE(states != NULL && event_add(states, NULL) == 0);
    if (confine_thread(&error))
        (void)event_base_dispatch(base);
    else
        diag_log("%s", error.text);
    _exit(EXIT_FAILURE);
}
