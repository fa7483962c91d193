#include "gateway/exchange/client.h"

#include "gateway/exchange/answer.h"
#include "gateway/exchange/exchange.h"
#include "gateway/exchange/record.h"
#include "gateway/session/session.h"
#include "protocol/socks/socks.h"

#include <stdlib.h>
#include <unistd.h>

#define CLIENT_TAG 0x636c6e74
#define TLS_HANDSHAKE_RECORD 0x16
/* A worker may have this many anonymous connections of one address, whatever the others have. */
#define WORKERS_SHARE 32

static void stop_if_drained(struct worker *worker)
{
    if (worker->draining && LIST_EMPTY(&worker->clients))
        deadline_set(&worker->drain_deadline, 0);
}

static void drop_link(struct client *client)
{
    struct socks *socks = client->link != NULL ? client->link->socks : NULL;
    link_free(client->link);
    client->link = NULL;
    if (socks != NULL)
        socks_free(socks);
    free(socks);
}

static void client_free(struct client *client)
{
    LIST_REMOVE(client, in_worker);
    drop_link(client);
    stream_free(client->stream);
    deadline_free(&client->deadline);
    tls_identity_release(client->tunnel.identity);
    session_release(client->tunnel.session);
    buf_free(&client->listener_credentials);
    connection_slot_release(client->connection_slot);
    stop_if_drained(client->worker);
    client->tag = 0;
    free(client);
}

static void enter(struct client *client, enum client_phase phase, int64_t time_allowed)
{
    drop_link(client);
    client->phase = phase;
    client->timed_state = LINK_IDLE;
    client->timed_served = 0;
    client->timed_backlog = SIZE_MAX;
    deadline_set(&client->deadline, time_allowed);
    stream_poke(client->stream);
}

static void start_closing(struct client *client, bool whole)
{
    enter(client, CLIENT_CLOSING, worker_limits(client->worker)->head_timeout);
    stream_finish(client->stream, whole);
}

static void on_request(void *owner, struct leg *leg)
{
    exchange_start(tag_check(owner, CLIENT_TAG), leg);
}

static void start_http(struct client *client, enum protocol protocol)
{
    enter(client, CLIENT_HTTP, worker_limits(client->worker)->head_timeout);
    client->link = link_new(client->worker, client->stream, protocol, on_request, client);
    if (client->link == NULL)
        start_closing(client, false);
}

/* The deadline is set once for each wait, so bytes that trickle in do not extend it. */
static void time_link(struct client *client)
{
    const struct limits *limits = worker_limits(client->worker);
    const struct link *link = client->link;
    if (link->state == client->timed_state && link->served == client->timed_served)
        return;
    client->timed_state = link->state;
    client->timed_served = link->served;
    if (link->state == LINK_BUSY)
        deadline_clear(&client->deadline);
    else if (link->state == LINK_IDLE && client->authenticated)
        deadline_set(&client->deadline, limits->idle_timeout);
    else
        deadline_set(&client->deadline, limits->head_timeout);
}

/* Only a connection's very first byte can start SOCKS. Returns false for want of memory. */
static bool detect_socks(struct client *client)
{
    struct link *link = client->link;
    if (link->served > 0 || link->socks != NULL || client->tunnel.session != NULL ||
        !socks_is_spoken(buf_slice(stream_input(client->stream))))
        return true;
    link->socks = calloc(1, sizeof *link->socks);
    if (link->socks != NULL)
        link->socks->needs_login = buf_len(&client->listener_credentials) == 0;
    return link->socks != NULL;
}

/* Each step returns false if the connection is to be freed. */
static bool step_http(struct client *client)
{
    struct link *link = client->link;
    if (!detect_socks(client))
        return false;
    link->ops->pump(link);
    if (link_is_over(link) && link->fault != REASON_NONE)
        record_failed_tunnel(client, link->fault);
    switch (link->state) {
    case LINK_TUNNEL:
        enter(client, CLIENT_SNIFFING, worker_limits(client->worker)->handshake_timeout);
        return true;
    case LINK_CLOSE:
    case LINK_TRUNCATED:
        start_closing(client, link->state == LINK_CLOSE);
        return true;
    case LINK_RESET:
        stream_reset_on_free(client->stream);
        return false;
    default:
        time_link(client);
        return true;
    }
}

static bool step_sniffing(struct client *client)
{
    struct tunnel *tunnel = &client->tunnel;
    struct slice first = buf_slice(stream_input(client->stream));
    /* Plain HTTP/2 opens with "PRI * HTTP/2.0", and no method that we take starts like it. */
    if (first.len < strlen("PRI "))
        return stream_end(client->stream) == STREAM_OPEN;
    tunnel->to.plain = slice_at(first, 0) != TLS_HANDSHAKE_RECORD;
    if (tunnel->to.plain) {
        start_http(client, slice_starts(first, "PRI ") ? PROTOCOL_H2 : PROTOCOL_H1);
    } else {
        const struct settings *settings = client->worker->settings;
        enter(client, CLIENT_HANDSHAKE, settings->config->limits.handshake_timeout);
        stream_start_tls(client->stream, tls_accept(settings->tls_server, tunnel->identity, true));
    }
    tls_identity_release(tunnel->identity);
    tunnel->identity = NULL;
    return true;
}

static bool step_handshake(struct client *client)
{
    if (stream_is_secure(client->stream)) {
        struct slice sent = tls_server_name(stream_tls(client->stream));
        struct host named;
        client->tunnel.wrong_server_name =
            sent.len > 0 &&
            (!host_parse(sent, &named) || strcmp(named.name, client->tunnel.to.host.name) != 0);
        start_http(client, PROTOCOL_ANY);
    } else if (stream_end(client->stream) != STREAM_OPEN) {
        record_failed_tunnel(client, REASON_CLIENT_TLS_FAILED);
        start_closing(client, false);
    }
    return true;
}

/* Closing with input unread would reset the connection, and the client could lose our answer. */
static bool step_closing(struct client *client)
{
    const struct limits *limits = worker_limits(client->worker);
    size_t backlog = stream_backlog(client->stream);
    buf_free(stream_input(client->stream));
    if (backlog < client->timed_backlog)
        deadline_set(&client->deadline,
                     backlog > 0 ? limits->silence_timeout : limits->head_timeout);
    client->timed_backlog = backlog;
    return backlog > 0 || (stream_end(client->stream) == STREAM_OPEN && !client->worker->draining);
}

static void on_change(void *owner)
{
    static bool (*const steps[])(struct client *) = {
        [CLIENT_HTTP] = step_http,
        [CLIENT_SNIFFING] = step_sniffing,
        [CLIENT_HANDSHAKE] = step_handshake,
        [CLIENT_CLOSING] = step_closing,
    };
    struct client *client = tag_check(owner, CLIENT_TAG);
    if (steps[client->phase](client))
        stream_flush(client->stream);
    else
        client_free(client);
}

static void on_deadline(void *owner)
{
    struct client *client = tag_check(owner, CLIENT_TAG);
    if (client->phase == CLIENT_HANDSHAKE)
        record_failed_tunnel(client, REASON_CLIENT_TIMEOUT);
    struct link *link = client->link;
    if (link == NULL || (link->retired && link->state == LINK_IDLE)) {
        client_free(client);
    } else if (link->state == LINK_RECEIVING_HEAD) {
        link->ops->expire(link);
    } else if (link->state != LINK_BUSY) {
        link_retire(link);
        deadline_set(&client->deadline, worker_limits(client->worker)->head_timeout);
    }
}

/* UNREAD is what the client has sent, as far as we know. */
static void write_refusal(struct worker *worker, struct buf *out, enum reason reason,
                          struct slice unread)
{
    char request_id[REQUEST_ID_SIZE];
    record_turned_away(worker, reason, request_id);
    if (socks_is_spoken(unread))
        socks_turn_away(unread, out);
    else
        answer_write(out, &(struct refusal){.reason = reason, .request_id = request_id});
}

/* Spends nothing more on the connection than one write. */
static void turn_away(struct worker *worker, int fd, enum reason reason)
{
    char unread[4096];
    struct buf bytes = {0};
    ssize_t count = recv(fd, unread, sizeof unread, 0);
    write_refusal(worker, &bytes, reason, slice_make(unread, count > 0 ? (size_t)count : 0));
    (void)send(fd, buf_slice(&bytes).ptr, buf_len(&bytes), MSG_NOSIGNAL);
    buf_free(&bytes);
    close(fd);
}

static void evict(struct client *client)
{
    const enum reason reason = REASON_TOO_MANY_CONNECTIONS;
    struct buf *out = stream_output(client->stream);
    if (client->link != NULL && client->link->socks != NULL) {
        char request_id[REQUEST_ID_SIZE];
        record_turned_away(client->worker, reason, request_id);
        socks_answer(client->link->socks, reason_info(reason)->status, SLICE(""), out);
        stream_flush(client->stream);
    } else if (client->phase == CLIENT_HTTP) {
        write_refusal(client->worker, out, reason, SLICE(""));
        stream_flush(client->stream);
    }
    client_free(client);
}

/*
 * Sandboxes often share an address. If the newcomer were refused at the limit, one of them could
 * shut out the rest with silent connections, so the oldest connection is closed instead.
 */
static struct connection_slot *take_anonymous_slot(struct worker *worker, struct slice name)
{
    uint64_t limit = worker_limits(worker)->anonymous_connections;
    struct connection_slot *slot = connection_slot_take(name, limit);
    if (slot != NULL)
        return slot;
    size_t here = 0;
    struct client *each = NULL;
    struct client *oldest = NULL;
    LIST_FOREACH (each, &worker->clients, in_worker) {
        if (each->authenticated || !connection_slot_is(each->connection_slot, name))
            continue;
        here++;
        if (each->link == NULL || each->link->state != LINK_BUSY)
            oldest = each;
    }
    if (here >= size_min(limit, WORKERS_SHARE)) {
        if (oldest == NULL)
            return NULL;
        evict(oldest);
    }
    return connection_slot_take(name, UINT64_MAX);
}

void client_start(struct worker *worker, int fd, struct address peer,
                  const struct listener_options *options)
{
    char name[ADDRESS_TEXT_SIZE + 1] = "@"; /* which no session's id starts with */
    struct slice session_login = buf_slice(&options->credentials);
    if (session_login.len > 0)
        text_format(name, sizeof name, "@%.*s", (int)slice_find(session_login, ':'),
                    session_login.ptr);
    else
        address_format(&peer, &name[1]);
    struct connection_slot *slot = take_anonymous_slot(worker, slice_of(name));
    struct client *client = slot != NULL ? calloc(1, sizeof *client) : NULL;
    if (client == NULL) {
        turn_away(worker, fd, slot == NULL ? REASON_TOO_MANY_CONNECTIONS : REASON_OVERLOADED);
        connection_slot_release(slot);
        return;
    }
    *client =
        (struct client){.tag = CLIENT_TAG, .worker = worker, .connection_slot = slot, .peer = peer};
    client->listener_credentials.secret = true;
    buf_add(&client->listener_credentials, session_login);
    LIST_INSERT_HEAD(&worker->clients, client, in_worker);
    client->stream = stream_new(worker->base, fd, worker_window(worker));
    if (client->stream == NULL || client->listener_credentials.failed ||
        !deadline_init(&client->deadline, worker->base, on_deadline, client)) {
        client_free(client);
        return;
    }
    stream_watch(client->stream, on_change, client);
    if (options->identity != NULL)
        stream_start_tls(client->stream,
                         tls_accept(worker->settings->tls_server, options->identity, false));
    start_http(client, PROTOCOL_H1);
}

bool client_bind(struct client *client, const struct session *session)
{
    struct slice id = slice_of(session->id);
    if (connection_slot_is(client->connection_slot, id))
        return true;
    struct connection_slot *slot =
        connection_slot_take(id, worker_limits(client->worker)->session_connections);
    if (slot == NULL)
        return false;
    connection_slot_release(client->connection_slot);
    client->connection_slot = slot;
    client->authenticated = true;
    stream_join(client->stream, session->share);
    return true;
}

void client_open_tunnel(struct client *client, struct session *session, const struct endpoint *to,
                        struct tls_identity *identity)
{
    client->tunnel = (struct tunnel){
        .session = session_hold(session), .to = *to, .identity = tls_identity_hold(identity)};
}

void clients_drain(struct worker *worker)
{
    struct client *client = NULL;
    LIST_FOREACH (client, &worker->clients, in_worker) {
        if (client->phase == CLIENT_HTTP)
            link_retire(client->link);
        else
            start_closing(client, false);
    }
    stop_if_drained(worker);
}

void clients_close(struct worker *worker)
{
    struct client *next = LIST_FIRST(&worker->clients);
    while (next != NULL) {
        struct client *client = next;
        next = LIST_NEXT(client, in_worker);
        if (client->link != NULL && client->link->state == LINK_RESET)
            stream_reset_on_free(client->stream);
        else
            stream_finish(client->stream,
                          client->link != NULL && client->link->state != LINK_TRUNCATED);
        client_free(client);
    }
}
