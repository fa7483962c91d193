/* One connection through the relay: two sockets, with the bytes of each copied to the other. */
#pragma once

#include "sandbox/net/stub.h"

#include <openssl/types.h>
#include <sys/un.h>

struct event_base;

enum sandbox_conn_kind {
    SANDBOX_CONN_PROXY,       /* from a client that speaks to a proxy */
    SANDBOX_CONN_TRANSPARENT, /* from one that believes it has reached the origin */
    SANDBOX_CONN_REDIRECTED,  /* the same, but a firewall has changed the port that it dialled */
    SANDBOX_CONN_DNS,         /* for the stub, with no second socket */
    SANDBOX_CONN_PUBLISHED,   /* from the host, to a server on the sandbox's loopback */
};

/* A proxy on another machine, which is reached by TLS and wants a token with each request. */
struct remote_proxy {
    SSL_CTX *tls;
    const struct host *host;
    struct slice login;   /* a header line */
    struct slice refusal; /* unless it is empty, the answer to every connection */
};

/* What all of the relay's connections share. */
struct sandbox_conns {
    struct event_base *base;
    const struct limits *limits;
    SSL_CTX *tls; /* with no key: it only reads hellos */
    struct stub stub;
    union {
        struct sockaddr_storage any;
        struct sockaddr_un local;
    } proxy;
    socklen_t proxy_size;              /* 0: there is none to reach */
    const struct remote_proxy *remote; /* NULL for a local one */
    size_t count;
};

/* Owns FD, which was accepted on PORT; a transparent connection finds its port itself. */
void sandbox_conn_start(struct sandbox_conns *all, int fd, enum sandbox_conn_kind kind,
                        uint16_t port);
/* Owns FD, and carries its bytes to TO, which a TCP or PostgreSQL rule must name. */
void sandbox_conn_start_tunnel(struct sandbox_conns *all, int fd, const struct endpoint *to);
