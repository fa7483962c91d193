/* What connection.c shares with proxy_port.c. */
#pragma once

#include "base/deadline.h"
#include "net/stream.h"
#include "protocol/socks/socks.h"
#include "sandbox/net/connection.h"
#include "sandbox/net/route.h"

#define SANDBOX_CONN_WINDOW ((size_t)64 << 10)

enum sandbox_conn_phase {
    SANDBOX_CONN_ROUTING, /* each request to the proxy, or to a server in the sandbox */
    SANDBOX_CONN_SOCKS,   /* a handshake, which becomes a CONNECT */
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
    bool has_spoken, speaks_socks;
    struct socks socks;
};

/* Makes STREAM, which is the connection's client or server, from FD. That may be -1. */
bool sandbox_conn_attach(struct sandbox_conn *sandbox_conn, struct stream **stream, int fd,
                         size_t window);
/* ANSWER is an HTTP reply, which a SOCKS client gets in its own form. */
void sandbox_conn_tell_client(struct sandbox_conn *sandbox_conn, struct slice answer);
/* Returns whether FROM may yet have something that TO will take. */
bool sandbox_conn_copy(struct stream *from, struct stream *to);

/* Like every step, these return false if the connection is to be freed. */
bool sandbox_conn_refuse(struct sandbox_conn *sandbox_conn, struct slice answer);
bool sandbox_conn_step_copying(struct sandbox_conn *sandbox_conn);
bool sandbox_conn_step_routing(struct sandbox_conn *sandbox_conn);
bool sandbox_conn_step_socks(struct sandbox_conn *sandbox_conn);
