#include "sandbox/net/connection.h"

#include "net/tls.h"
#include "sandbox/net/connection_steps.h"
#include "sandbox/net/dial.h"
#include "sandbox/net/sniff.h"

#include <stdlib.h>
#include <unistd.h>

#define SANDBOX_CONN_TAG 0x70617373
/* This is above limits.session_connections, so that the gateway refuses first and says why. */
#define SPARE_PASSAGES 256

static const char no_host_answer[] =
    "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    "vaultproxy: this connection names no host. Send a valid HTTP/1 request with a Host field, or "
    "TLS with a server name, or use the proxy in HTTPS_PROXY.\n";

static void on_change(void *owner);

static void sandbox_conn_free(void *owner)
{
    struct sandbox_conn *sandbox_conn = tag_check(owner, SANDBOX_CONN_TAG);
    stream_free(sandbox_conn->client);
    stream_free(sandbox_conn->server);
    route_free(&sandbox_conn->route);
    socks_free(&sandbox_conn->socks);
    deadline_free(&sandbox_conn->deadline);
    sandbox_conn->all->count--;
    sandbox_conn->tag = 0;
    free(sandbox_conn);
}

bool sandbox_conn_attach(struct sandbox_conn *sandbox_conn, struct stream **stream, int fd,
                         size_t window)
{
    *stream = fd >= 0 ? stream_new(sandbox_conn->all->base, fd, window) : NULL;
    if (*stream != NULL)
        stream_watch(*stream, on_change, sandbox_conn);
    return *stream != NULL;
}

void sandbox_conn_tell_client(struct sandbox_conn *sandbox_conn, struct slice answer)
{
    struct buf *out = stream_output(sandbox_conn->client);
    uint64_t status = 0;
    if (!sandbox_conn->speaks_socks) {
        buf_add(out, answer);
        return;
    }
    (void)!slice_to_number(slice_head(slice_skip(answer, strlen("HTTP/1.1 ")), 3), 999, &status);
    socks_answer(&sandbox_conn->socks, (unsigned)status, answer, out);
}

bool sandbox_conn_refuse(struct sandbox_conn *sandbox_conn, struct slice answer)
{
    if (sandbox_conn->is_tcp || (!sandbox_conn->speaks_socks &&
                                 sniff_is_tls(buf_slice(stream_input(sandbox_conn->client)))))
        return false;
    sandbox_conn_tell_client(sandbox_conn, answer);
    stream_finish(sandbox_conn->client, true);
    stream_poke(sandbox_conn->client);
    sandbox_conn->phase = SANDBOX_CONN_REFUSING;
    deadline_set(&sandbox_conn->deadline, sandbox_conn->all->limits->head_timeout);
    return true;
}

static bool attach_proxy(struct sandbox_conn *sandbox_conn)
{
    const struct remote_proxy *remote = sandbox_conn->all->remote;
    if (!sandbox_conn_attach(sandbox_conn, &sandbox_conn->server, dial_proxy(sandbox_conn->all),
                             SANDBOX_CONN_WINDOW))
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
        return sandbox_conn_refuse(sandbox_conn, slice_of(no_host_answer));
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
        return sandbox_conn_refuse(sandbox_conn, answer);
    if (sandbox_conn->speaks_socks)
        sandbox_conn_tell_client(sandbox_conn, answer);
    buf_drop(input, end + strlen("\r\n\r\n"));
    sandbox_conn->phase = SANDBOX_CONN_COPYING;
    stream_poke(sandbox_conn->client);
    return true;
}

bool sandbox_conn_copy(struct stream *from, struct stream *to)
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

/* Plain bytes have no framing, so only a reset tells TO that it has not had everything. */
static bool pass_break(struct stream *from, struct stream *to)
{
    buf_move(stream_output(to), stream_input(from));
    stream_reset_on_free(to);
    stream_flush(to);
    return false;
}

bool sandbox_conn_step_copying(struct sandbox_conn *sandbox_conn)
{
    if (sandbox_conn->is_tcp && stream_end(sandbox_conn->server) == STREAM_BROKEN)
        return pass_break(sandbox_conn->server, sandbox_conn->client);
    if (sandbox_conn->is_tcp && stream_end(sandbox_conn->client) == STREAM_BROKEN)
        return pass_break(sandbox_conn->client, sandbox_conn->server);
    bool up = sandbox_conn_copy(sandbox_conn->client, sandbox_conn->server);
    bool down = sandbox_conn_copy(sandbox_conn->server, sandbox_conn->client);
    return (up || down) && (up || stream_end(sandbox_conn->client) != STREAM_BROKEN);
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
        [SANDBOX_CONN_SNIFFING] = step_sniffing,
        [SANDBOX_CONN_TUNNELLING] = step_tunnelling,
        [SANDBOX_CONN_COPYING] = sandbox_conn_step_copying,
        [SANDBOX_CONN_REFUSING] = step_refusing,
        [SANDBOX_CONN_ANSWERING] = step_answering,
        [SANDBOX_CONN_ROUTING] = sandbox_conn_step_routing,
        [SANDBOX_CONN_SOCKS] = sandbox_conn_step_socks,
    };
    struct sandbox_conn *sandbox_conn = tag_check(owner, SANDBOX_CONN_TAG);
    if (!steps[sandbox_conn->phase](sandbox_conn))
        sandbox_conn_free(sandbox_conn);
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
        return sandbox_conn_refuse(sandbox_conn, remote->refusal);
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
    return sandbox_conn_attach(sandbox_conn, &sandbox_conn->server,
                               kind == SANDBOX_CONN_PROXY ? dial_proxy(all)
                                                          : dial_loopback(sandbox_conn->port),
                               SANDBOX_CONN_WINDOW);
}

/* Owns FD. Returns NULL if there is no room. */
static struct sandbox_conn *sandbox_conn_new(struct sandbox_conns *all, int fd, uint16_t port)
{
    /* The whole of a head must fit, and a byte more to show that one is too long. */
    size_t window = all->limits->head.size < SANDBOX_CONN_WINDOW ? SANDBOX_CONN_WINDOW
                                                                 : all->limits->head.size + 1;
    bool has_room = all->count < all->limits->session_connections + SPARE_PASSAGES;
    struct sandbox_conn *sandbox_conn = has_room ? calloc(1, sizeof *sandbox_conn) : NULL;
    if (sandbox_conn == NULL) {
        close(fd);
        return NULL;
    }
    *sandbox_conn = (struct sandbox_conn){.tag = SANDBOX_CONN_TAG, .all = all, .port = port};
    all->count++;
    if (sandbox_conn_attach(sandbox_conn, &sandbox_conn->client, fd, window) &&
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
