#include "sandbox/net/connection.h"

#include "base/deadline.h"
#include "net/stream.h"
#include "net/tls.h"
#include "sandbox/net/route.h"
#include "sandbox/net/sniff.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#define SANDBOX_CONN_TAG 0x70617373
#define WINDOW ((size_t)64 << 10)
/* This is above limits.session_connections, so that the gateway refuses first and says why. */
#define SPARE_PASSAGES 256
/* Netfilter's SO_ORIGINAL_DST and IP6T_SO_ORIGINAL_DST, whose headers clash with the C library's.
 */
#define ORIGINAL_DESTINATION 80

static const char no_host_answer[] =
    "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    "vaultproxy: this connection names no host. Send a valid HTTP/1 request with a Host field, or "
    "TLS with a server name, or use the proxy in HTTPS_PROXY.\n";

static const char no_server_answer[] =
    "HTTP/1.1 502 Bad Gateway\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    "vaultproxy: nothing in the sandbox listens there. The sandbox has its own loopback, and does "
    "not see the host's.\n";

enum sandbox_conn_phase {
    SANDBOX_CONN_ROUTING, /* each request to the proxy, or to a server in the sandbox */
    SANDBOX_CONN_SNIFFING,
    SANDBOX_CONN_TUNNELLING, /* our CONNECT awaits its answer */
    SANDBOX_CONN_COPYING,
    SANDBOX_CONN_REFUSING,
    SANDBOX_CONN_ANSWERING, /* DNS queries */
};

struct sandbox_conn {
    uint32_t tag;
    struct sandbox_conns *all;
    enum sandbox_conn_phase phase;
    uint16_t port; /* 0: the usual one for what the client speaks */
    struct stream *client, *server;
    struct deadline deadline;
    struct route route;
    struct address own_server; /* where `server` leads; port 0 for the proxy */
    bool awaits_answer;
    bool is_tcp; /* the client came by a TCP rule, so it would not understand an HTTP refusal */
};

static void on_change(void *owner);

static void sandbox_conn_free(void *owner)
{
    struct sandbox_conn *sandbox_conn = tag_check(owner, SANDBOX_CONN_TAG);
    stream_free(sandbox_conn->client);
    stream_free(sandbox_conn->server);
    route_free(&sandbox_conn->route);
    deadline_free(&sandbox_conn->deadline);
    sandbox_conn->all->count--;
    sandbox_conn->tag = 0;
    free(sandbox_conn);
}

/* On loopback, a second connect already has the outcome of the first. */
static int dial(const struct sockaddr *address, socklen_t length)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, address, length) == 0)
        return fd;
    if (errno == EINPROGRESS && (connect(fd, address, length) == 0 || errno == EALREADY))
        return fd;
    close(fd);
    return -1;
}

static int dial_address(const struct address *address)
{
    struct sockaddr_storage storage;
    socklen_t length = address_to_socket(address, &storage);
    return dial((struct sockaddr *)&storage, length);
}

/* A server that binds "localhost" may have taken either address. */
static int dial_loopback(uint16_t port)
{
    const struct address loopbacks[] = {{AF_INET, port, {127, 0, 0, 1}},
                                        {AF_INET6, port, {[15] = 1}}};
    int fd = -1;
    for (size_t i = 0; fd < 0 && i < COUNT_OF(loopbacks); i++)
        fd = dial_address(&loopbacks[i]);
    return fd;
}

static int dial_proxy(const struct sandbox_conns *all)
{
    return all->proxy_size > 0 ? dial((const struct sockaddr *)&all->proxy, all->proxy_size) : -1;
}

static bool attach(struct sandbox_conn *sandbox_conn, struct stream **stream, int fd, size_t window)
{
    *stream = fd >= 0 ? stream_new(sandbox_conn->all->base, fd, window) : NULL;
    if (*stream != NULL)
        stream_watch(*stream, on_change, sandbox_conn);
    return *stream != NULL;
}

/* Like each step below, this returns false if the connection is to be freed. */
static bool refuse(struct sandbox_conn *sandbox_conn, struct slice answer)
{
    if (sandbox_conn->is_tcp || sniff_is_tls(buf_slice(stream_input(sandbox_conn->client))))
        return false;
    buf_add(stream_output(sandbox_conn->client), answer);
    stream_finish(sandbox_conn->client, true);
    stream_poke(sandbox_conn->client);
    sandbox_conn->phase = SANDBOX_CONN_REFUSING;
    deadline_set(&sandbox_conn->deadline, sandbox_conn->all->limits->head_timeout);
    return true;
}

static bool attach_proxy(struct sandbox_conn *sandbox_conn)
{
    const struct remote_proxy *remote = sandbox_conn->all->remote;
    if (!attach(sandbox_conn, &sandbox_conn->server, dial_proxy(sandbox_conn->all), WINDOW))
        return false;
    if (remote != NULL)
        stream_start_tls(sandbox_conn->server, tls_connect(remote->tls, remote->host->name,
                                                           remote->host->is_address, false));
    return true;
}

static bool ask_for_tunnel(struct sandbox_conn *sandbox_conn, const struct host *host)
{
    const struct remote_proxy *remote = sandbox_conn->all->remote;
    char authority[ENDPOINT_TEXT_SIZE];
    if (sandbox_conn->port == 0)
        sandbox_conn->port =
            scheme_port(!sniff_is_tls(buf_slice(stream_input(sandbox_conn->client))));
    text_format(authority, sizeof authority, strchr(host->name, ':') != NULL ? "[%s]:%u" : "%s:%u",
                host->name, sandbox_conn->port);
    if (!attach_proxy(sandbox_conn))
        return false;
    buf_printf(stream_output(sandbox_conn->server), "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%.*s\r\n",
               authority, authority, SLICE_ARG(remote != NULL ? remote->login : SLICE("")));
    sandbox_conn->phase = SANDBOX_CONN_TUNNELLING;
    deadline_clear(&sandbox_conn->deadline);
    return true;
}

static bool step_sniffing(struct sandbox_conn *sandbox_conn)
{
    const struct head_limits *limits = &sandbox_conn->all->limits->head;
    struct slice bytes = buf_slice(stream_input(sandbox_conn->client));
    struct host host;
    enum sniffed sniffed = bytes.len > 0 ? sniff_host(sandbox_conn->all->tls, limits, bytes, &host)
                                         : SNIFFED_TOO_LITTLE;
    if (sniffed == SNIFFED_HOST)
        return ask_for_tunnel(sandbox_conn, &host);
    if (sniffed == SNIFFED_NOTHING)
        return refuse(sandbox_conn, slice_of(no_host_answer));
    return stream_end(sandbox_conn->client) == STREAM_OPEN;
}

static bool step_tunnelling(struct sandbox_conn *sandbox_conn)
{
    struct buf *input = stream_input(sandbox_conn->server);
    struct slice answer = buf_slice(input);
    size_t end = slice_search(answer, SLICE("\r\n\r\n"));
    if (end == answer.len)
        return stream_end(sandbox_conn->server) == STREAM_OPEN &&
               stream_end(sandbox_conn->client) != STREAM_BROKEN;
    /* The gateway writes a refusal in one piece. */
    if (!slice_starts(answer, "HTTP/1.1 200 "))
        return refuse(sandbox_conn, answer);
    buf_drop(input, end + strlen("\r\n\r\n"));
    sandbox_conn->phase = SANDBOX_CONN_COPYING;
    stream_poke(sandbox_conn->client);
    return true;
}

/* Returns whether FROM may yet have something that TO will take. */
static bool copy(struct stream *from, struct stream *to)
{
    struct buf *input = stream_input(from);
    if (stream_has_room(to))
        buf_move(stream_output(to), input);
    bool over = stream_end(from) != STREAM_OPEN && buf_len(input) == 0;
    if (over)
        stream_finish(to, true);
    stream_flush(to);
    stream_flush(from);
    return !stream_is_deaf(to) && (!over || stream_backlog(to) > 0);
}

static bool step_copying(struct sandbox_conn *sandbox_conn)
{
    bool up = copy(sandbox_conn->client, sandbox_conn->server);
    bool down = copy(sandbox_conn->server, sandbox_conn->client);
    return (up || down) && (up || stream_end(sandbox_conn->client) != STREAM_BROKEN);
}

/* The answer to a pipelined request would be lost, so the client must send the next one anew. */
static bool change_server(struct sandbox_conn *sandbox_conn, int fd, struct address own_server)
{
    bool is_idle = !sandbox_conn->awaits_answer && buf_len(stream_input(sandbox_conn->server)) == 0;
    stream_free(sandbox_conn->server);
    sandbox_conn->own_server = own_server;
    return attach(sandbox_conn, &sandbox_conn->server, fd, WINDOW) && is_idle;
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
    return !sandbox_conn->awaits_answer && refuse(sandbox_conn, slice_of(no_server_answer));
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
        buf_add_text(stream_output(sandbox_conn->client), "HTTP/1.1 200 OK\r\n\r\n");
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

static bool step_routing(struct sandbox_conn *sandbox_conn)
{
    if (buf_len(stream_input(sandbox_conn->server)) > 0)
        sandbox_conn->awaits_answer = false;
    if (!copy(sandbox_conn->server, sandbox_conn->client) || stream_is_deaf(sandbox_conn->server))
        sandbox_conn->phase = SANDBOX_CONN_COPYING;
    if (!pass_requests(sandbox_conn))
        return false;
    if (sandbox_conn->phase != SANDBOX_CONN_ROUTING)
        route_free(&sandbox_conn->route);
    return sandbox_conn->phase != SANDBOX_CONN_COPYING || step_copying(sandbox_conn);
}

/* Closing with input unread would reset the connection, and the client could lose the answer. */
static bool step_refusing(struct sandbox_conn *sandbox_conn)
{
    buf_free(stream_input(sandbox_conn->client));
    stream_flush(sandbox_conn->client);
    return stream_end(sandbox_conn->client) == STREAM_OPEN;
}

static bool step_answering(struct sandbox_conn *sandbox_conn)
{
    struct stream *client = sandbox_conn->client;
    struct slice rest = buf_slice(stream_input(client));
    for (struct slice query; stream_has_room(client) && slice_take_sized(&rest, 2, &query);) {
        struct buf answer = {0};
        stub_answer(&sandbox_conn->all->stub, query, &answer);
        bool is_query = buf_len(&answer) > 0 && !answer.failed;
        buf_add_sized(stream_output(client), 2, buf_slice(&answer));
        buf_free(&answer);
        if (!is_query)
            return false;
        deadline_set(&sandbox_conn->deadline, sandbox_conn->all->limits->head_timeout);
        stream_poke(client);
    }
    buf_drop(stream_input(client), buf_len(stream_input(client)) - rest.len);
    return stream_end(client) == STREAM_OPEN || stream_backlog(client) > 0;
}

static void on_change(void *owner)
{
    static bool (*const steps[])(struct sandbox_conn *) = {
        [SANDBOX_CONN_SNIFFING] = step_sniffing,   [SANDBOX_CONN_TUNNELLING] = step_tunnelling,
        [SANDBOX_CONN_COPYING] = step_copying,     [SANDBOX_CONN_REFUSING] = step_refusing,
        [SANDBOX_CONN_ANSWERING] = step_answering, [SANDBOX_CONN_ROUTING] = step_routing,
    };
    struct sandbox_conn *sandbox_conn = tag_check(owner, SANDBOX_CONN_TAG);
    if (!steps[sandbox_conn->phase](sandbox_conn))
        sandbox_conn_free(sandbox_conn);
}

/* What the client dialled. For a redirected one, that is zero if the kernel knows only of ours. */
static struct address dialled_address(int fd, bool is_redirected)
{
    struct sockaddr_storage storage = {0};
    (void)getsockname(fd, (struct sockaddr *)&storage, &(socklen_t){sizeof storage});
    struct address ours = address_from_socket((struct sockaddr *)&storage);
    if (!is_redirected)
        return ours;
    (void)getsockopt(fd, ours.family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6, ORIGINAL_DESTINATION,
                     &storage, &(socklen_t){sizeof storage});
    struct address original = address_from_socket((struct sockaddr *)&storage);
    return original.port != ours.port || !address_same_host(&original, &ours) ? original
                                                                              : (struct address){0};
}

/* Under a TCP rule the server may speak first, so the address alone must tell which it is. */
static bool begin_transparent(struct sandbox_conn *sandbox_conn, struct address dialled)
{
    const struct stub *stub = &sandbox_conn->all->stub;
    const struct tcp_host *tcp_host = stub_find_tcp_host(stub, &dialled);
    sandbox_conn->port = dialled.port;
    sandbox_conn->is_tcp = tcp_host != NULL;
    if (tcp_host != NULL)
        return ask_for_tunnel(sandbox_conn, &tcp_host->host);
    sandbox_conn->phase = SANDBOX_CONN_SNIFFING;
    deadline_set(&sandbox_conn->deadline, sandbox_conn->all->limits->head_timeout);
    /* A firewall redirects every port of a name's own stand-in. */
    return stub_find_name(stub, &dialled) == NULL || names_have_port(stub->names, dialled.port);
}

static bool begin_remote(struct sandbox_conn *sandbox_conn, const struct remote_proxy *remote)
{
    if (remote->refusal.len > 0)
        return refuse(sandbox_conn, remote->refusal);
    sandbox_conn->phase = SANDBOX_CONN_ROUTING;
    return attach_proxy(sandbox_conn);
}

static bool begin(struct sandbox_conn *sandbox_conn, int fd, enum sandbox_conn_kind kind)
{
    const struct sandbox_conns *all = sandbox_conn->all;
    if (all->remote != NULL)
        return begin_remote(sandbox_conn, all->remote);
    if (kind == SANDBOX_CONN_TRANSPARENT || kind == SANDBOX_CONN_REDIRECTED)
        return begin_transparent(sandbox_conn,
                                 dialled_address(fd, kind == SANDBOX_CONN_REDIRECTED));
    if (kind == SANDBOX_CONN_DNS) {
        sandbox_conn->phase = SANDBOX_CONN_ANSWERING;
        deadline_set(&sandbox_conn->deadline, all->limits->head_timeout);
        return true;
    }
    sandbox_conn->phase = kind == SANDBOX_CONN_PROXY ? SANDBOX_CONN_ROUTING : SANDBOX_CONN_COPYING;
    return attach(sandbox_conn, &sandbox_conn->server,
                  kind == SANDBOX_CONN_PROXY ? dial_proxy(all) : dial_loopback(sandbox_conn->port),
                  WINDOW);
}

/* Owns FD. Returns NULL if there is no room. */
static struct sandbox_conn *sandbox_conn_new(struct sandbox_conns *all, int fd, uint16_t port)
{
    /* The whole of a head must fit, and a byte more to show that one is too long. */
    size_t window = all->limits->head.size < WINDOW ? WINDOW : all->limits->head.size + 1;
    bool has_room = all->count < all->limits->session_connections + SPARE_PASSAGES;
    struct sandbox_conn *sandbox_conn = has_room ? calloc(1, sizeof *sandbox_conn) : NULL;
    if (sandbox_conn == NULL) {
        close(fd);
        return NULL;
    }
    *sandbox_conn = (struct sandbox_conn){.tag = SANDBOX_CONN_TAG, .all = all, .port = port};
    all->count++;
    if (attach(sandbox_conn, &sandbox_conn->client, fd, window) &&
        deadline_init(&sandbox_conn->deadline, all->base, sandbox_conn_free, sandbox_conn))
        return sandbox_conn;
    sandbox_conn_free(sandbox_conn);
    return NULL;
}

void sandbox_conn_start(struct sandbox_conns *all, int fd, enum sandbox_conn_kind kind,
                        uint16_t port)
{
    struct sandbox_conn *sandbox_conn = sandbox_conn_new(all, fd, port);
    if (sandbox_conn != NULL && !begin(sandbox_conn, fd, kind))
        sandbox_conn_free(sandbox_conn);
}

void sandbox_conn_start_tunnel(struct sandbox_conns *all, int fd, const struct endpoint *to)
{
    struct sandbox_conn *sandbox_conn = sandbox_conn_new(all, fd, to->port);
    if (sandbox_conn == NULL)
        return;
    sandbox_conn->is_tcp = true;
    if ((all->remote != NULL && all->remote->refusal.len > 0) ||
        !ask_for_tunnel(sandbox_conn, &to->host))
        sandbox_conn_free(sandbox_conn);
}
