/* A connection from a sandbox, from accept to close, and the tunnel that it may become. */
#pragma once

#include "base/deadline.h"
#include "gateway/core/connection_count.h"
#include "gateway/link/link.h"
#include "net/tls.h"

enum client_phase {
    CLIENT_HTTP,
    CLIENT_SNIFFING, /* a tunnel whose first byte will tell TLS from plain HTTP */
    CLIENT_HANDSHAKE,
    CLIENT_CLOSING,
};

struct tunnel {
    struct session *session; /* NULL: there is no tunnel */
    struct endpoint to;
    bool wrong_server_name;
    struct tls_identity *identity; /* until the handshake starts */
};

/* What a listener says of the connections that come through it. */
struct listener_options {
    struct buf credentials;        /* ID:TOKEN, for a session listener */
    struct tls_identity *identity; /* NULL: no TLS */
};

struct client {
    uint32_t tag;
    struct worker *worker;
    LIST_ENTRY(client) in_worker;
    struct stream *stream;
    struct link *link; /* in CLIENT_HTTP */
    enum client_phase phase;
    struct tunnel tunnel;
    struct buf listener_credentials; /* as in struct listener_options */
    struct connection_slot *connection_slot;
    struct address peer;
    char peer_text[ADDRESS_TEXT_SIZE]; /* "" for a Unix socket, and until a line needs it */
    bool authenticated;

    struct deadline deadline;
    /* What the deadline was last set for. */
    enum link_state timed_state;
    uint64_t timed_served;
    size_t timed_backlog;
};

/* Owns FD. */
void client_start(struct worker *worker, int fd, struct address peer,
                  const struct listener_options *options);

/* Counts the connection against SESSION. False if the session has too many. */
MUST_USE bool client_bind(struct client *client, const struct session *session);
/* Call this with the 200 that answers a CONNECT. It takes its own references. */
void client_open_tunnel(struct client *client, struct session *session, const struct endpoint *to,
                        struct tls_identity *identity);

/* Lets each connection finish the requests that it has begun, and then closes it. */
void clients_drain(struct worker *worker);
/* Closes every connection. None may have an exchange. */
void clients_close(struct worker *worker);
