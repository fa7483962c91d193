/* A client that speaks HTTP or SOCKS to a proxy, but may mean a server in the sandbox. */
#include "sandbox/net/connection_steps.h"

#include "sandbox/net/dial.h"

static const char no_server_answer[] =
    "HTTP/1.1 502 Bad Gateway\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    "vaultproxy: nothing in the sandbox listens there. The sandbox has its own loopback, and does "
    "not see the host's.\n";

/* The answer to a pipelined request would be lost, so the client must send the next one anew. */
static bool change_server(struct sandbox_conn *sandbox_conn, int fd, struct address own_server)
{
    bool is_idle = !sandbox_conn->awaits_answer && buf_len(stream_input(sandbox_conn->server)) == 0;
    stream_free(sandbox_conn->server);
    sandbox_conn->own_server = own_server;
    return sandbox_conn_attach(sandbox_conn, &sandbox_conn->server, fd, SANDBOX_CONN_WINDOW) &&
           is_idle;
}

static bool return_to_proxy(struct sandbox_conn *sandbox_conn)
{
    return sandbox_conn->own_server.port == 0 ||
           change_server(sandbox_conn, dial_proxy(sandbox_conn->all), (struct address){0});
}

static bool choose_server(struct sandbox_conn *sandbox_conn)
{
    const struct route *route = &sandbox_conn->route;
    const struct address *to = &route->address;
    if (!route->is_own)
        return return_to_proxy(sandbox_conn);
    if (!route->is_connect && to->port == sandbox_conn->own_server.port &&
        address_same_host(to, &sandbox_conn->own_server))
        return true;
    int fd = to->family != 0 ? dial_address(to) : dial_loopback(to->port);
    if (fd >= 0)
        return change_server(sandbox_conn, fd, *to);
    if (route->is_granted)
        return return_to_proxy(sandbox_conn);
    return !sandbox_conn->awaits_answer &&
           sandbox_conn_refuse(sandbox_conn, slice_of(no_server_answer));
}

/* The line goes before the empty one that ends HEAD. */
static void add_with_login(struct buf *out, struct slice head, struct slice login)
{
    size_t end = head.len - (slice_ends(head, "\r\n") ? 2 : 1);
    buf_add(out, slice_head(head, end));
    buf_add(out, login);
    buf_add(out, slice_skip(head, end));
}

static bool pass_head(struct sandbox_conn *sandbox_conn, struct slice head)
{
    const struct route *route = &sandbox_conn->route;
    if (!choose_server(sandbox_conn))
        return false;
    if (sandbox_conn->phase == SANDBOX_CONN_REFUSING)
        return true;
    if (sandbox_conn->all->remote != NULL)
        add_with_login(stream_output(sandbox_conn->server), head, sandbox_conn->all->remote->login);
    else if (sandbox_conn->own_server.port == 0)
        buf_add(stream_output(sandbox_conn->server), head);
    else if (route->is_connect)
        sandbox_conn_tell_client(sandbox_conn, SLICE("HTTP/1.1 200 OK\r\n\r\n"));
    else
        route_write_for_origin(route, head, stream_output(sandbox_conn->server));
    sandbox_conn->awaits_answer = true;
    if (route->is_last)
        sandbox_conn->phase = SANDBOX_CONN_COPYING;
    return true;
}

/* What cannot be read goes to the proxy, which says what is wrong with it. */
static bool pass_requests(struct sandbox_conn *sandbox_conn)
{
    const struct sandbox_conns *all = sandbox_conn->all;
    struct route *route = &sandbox_conn->route;
    struct buf *input = stream_input(sandbox_conn->client);
    while (sandbox_conn->phase == SANDBOX_CONN_ROUTING && stream_has_room(sandbox_conn->server)) {
        enum route_step step = route_next(route, &all->stub, &all->limits->head, buf_slice(input));
        if (step == ROUTE_WAIT && stream_end(sandbox_conn->client) == STREAM_OPEN)
            return true;
        if (step == ROUTE_WAIT || step == ROUTE_LOST) {
            sandbox_conn->phase = SANDBOX_CONN_COPYING;
            return step == ROUTE_WAIT || route->is_in_body || return_to_proxy(sandbox_conn);
        }
        struct slice taken = slice_head(buf_slice(input), route->taken);
        if (step == ROUTE_BODY)
            buf_add(stream_output(sandbox_conn->server), taken);
        else if (!pass_head(sandbox_conn, taken))
            return false;
        buf_drop(input, taken.len);
        stream_poke(sandbox_conn->client);
    }
    return true;
}

/* What SOCKS asks goes the way of an HTTP request. The proxy refuses and logs all but a CONNECT. */
static bool pass_socks_request(struct sandbox_conn *sandbox_conn)
{
    const struct sandbox_conns *all = sandbox_conn->all;
    const struct socks *socks = &sandbox_conn->socks;
    char head[2 * ENDPOINT_TEXT_SIZE + 64];
    if (socks->event == SOCKS_ASKS_CONNECT)
        text_format(head, sizeof head, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", socks->authority,
                    socks->authority);
    else
        text_format(head, sizeof head, "%s / HTTP/1.1\r\nHost: socks\r\n\r\n", socks->method);
    /* A head that cannot be read leaves the route pointing at the proxy. */
    (void)!route_next(&sandbox_conn->route, &all->stub, &all->limits->head, slice_of(head));
    bool ok = pass_head(sandbox_conn, slice_of(head));
    route_free(&sandbox_conn->route);
    if (!ok)
        return false;
    if (sandbox_conn->phase != SANDBOX_CONN_REFUSING && sandbox_conn->own_server.port == 0)
        sandbox_conn->phase = SANDBOX_CONN_TUNNELLING;
    stream_poke(sandbox_conn->server);
    return true;
}

/* This port needs no password, so any will do. The proxy hangs up on a slow handshake. */
bool sandbox_conn_step_socks(struct sandbox_conn *sandbox_conn)
{
    struct socks *socks = &sandbox_conn->socks;
    struct stream *client = sandbox_conn->client;
    struct slice rest = buf_slice(stream_input(client));
    while (socks_read(socks, &rest, stream_output(client)) == SOCKS_ASKS_LOGIN)
        socks_answer(socks, 200, SLICE(""), stream_output(client));
    buf_drop(stream_input(client), buf_len(stream_input(client)) - rest.len);
    stream_flush(client);
    if (socks->event != SOCKS_MORE)
        return pass_socks_request(sandbox_conn);
    return stream_end(client) == STREAM_OPEN && stream_end(sandbox_conn->server) == STREAM_OPEN;
}

bool sandbox_conn_step_routing(struct sandbox_conn *sandbox_conn)
{
    struct slice input = buf_slice(stream_input(sandbox_conn->client));
    if (!sandbox_conn->has_spoken && socks_is_spoken(input)) {
        sandbox_conn->speaks_socks = true;
        sandbox_conn->phase = SANDBOX_CONN_SOCKS;
        return sandbox_conn_step_socks(sandbox_conn);
    }
    sandbox_conn->has_spoken |= input.len > 0;
    if (buf_len(stream_input(sandbox_conn->server)) > 0)
        sandbox_conn->awaits_answer = false;
    if (!sandbox_conn_copy(sandbox_conn->server, sandbox_conn->client) ||
        stream_is_deaf(sandbox_conn->server))
        sandbox_conn->phase = SANDBOX_CONN_COPYING;
    if (!pass_requests(sandbox_conn))
        return false;
    if (sandbox_conn->phase != SANDBOX_CONN_ROUTING)
        route_free(&sandbox_conn->route);
    return sandbox_conn->phase != SANDBOX_CONN_COPYING || sandbox_conn_step_copying(sandbox_conn);
}
