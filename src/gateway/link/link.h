/*
 * What makes the HTTP versions look alike to the pipeline. A link speaks HTTP on a connection, as
 * the server (to a sandbox) or as the client (to an origin). A leg is one request and its reply on
 * a link. An exchange joins a sandbox's leg to an origin's.
 *
 * Nothing here calls back into its caller. A link fills in a leg and wakes its exchange; a leg
 * queues output and pokes the stream, whose owner then pumps the link.
 */
#pragma once

#include "gateway/core/worker.h"
#include "http/h1.h"
#include "net/stream.h"

struct socks;
struct task;

struct leg {
    const struct leg_ops *ops;
    struct task *waker;
    const char *session; /* whose memory quota pays for a larger window; NULL keeps it small */

    /* What has arrived. The exchange empties the body, and then calls `taken`. */
    struct message in;
    bool has_head, ended;
    /* Once this is not REASON_NONE, no more will arrive. */
    enum reason fault;
    const char *fault_text;

    bool holding;   /* output waits for the peer to open its window */
    bool peer_quit; /* the peer has closed its side, or will take no more */
    bool stale;     /* it failed before any reply, on a connection that had been used before */
    bool unseen;    /* it failed, and the peer vouches that it did not act on the request */
    bool wants_h1;  /* before any reply, the origin said HTTP_1_1_REQUIRED */
    bool shared;    /* its connection has carried another leg at the same time */

    bool lacks_client_cert; /* the origin asked for one in the handshake, and got none */
    bool only_logs_in;      /* a SOCKS login, which is a CONNECT that names no place */

    /* Set this before sending a request's head if its body cannot be read as a request. */
    bool body_is_inert;
};

struct leg_ops {
    /*
     * A head without a body is the whole message; a 1xx head is followed by another. LAST says that
     * the connection should carry nothing after this message, if that can be said.
     */
    void (*send_head)(struct leg *leg, const struct head *head, bool last);
    /* Takes all of DATA. */
    void (*send_data)(struct leg *leg, struct buf *data);
    void (*send_end)(struct leg *leg, const struct head *trailers);
    bool (*has_room)(const struct leg *leg);
    void (*taken)(struct leg *leg);
    /* HTTP/1.1 only. From here on, the connection's bytes are the body, in both directions. */
    void (*go_raw)(struct leg *leg);
    /*
     * Frees the leg. A message that was not sent to its end is cut so that the peer can tell: after
     * what is queued, or AT_ONCE.
     */
    void (*release)(struct leg *leg, bool at_once);
};

enum protocol {
    PROTOCOL_ANY, /* whichever ALPN chooses */
    PROTOCOL_H1,
    PROTOCOL_H2,
    PROTOCOL_RAW, /* an HTTP/1.1 link that goes raw at once, with no TLS of ours */
};

enum link_state {
    LINK_IDLE,
    LINK_RECEIVING_HEAD,
    LINK_BUSY,
    /* In the remaining states the link has no legs, and its owner frees it. */
    LINK_TUNNEL,    /* the stream's next bytes are a tunnel's */
    LINK_CLOSE,     /* close in order */
    LINK_TRUNCATED, /* send what is queued, but don't vouch for the end */
    LINK_RESET,
};

struct link {
    const struct link_ops *ops;
    struct worker *worker;
    struct stream *stream;
    enum protocol protocol; /* never PROTOCOL_ANY */
    enum link_state state;
    enum reason fault; /* what the peer did to end it, if no leg tells of that */
    /* Only a server has this. The leg that it gets has its head, or a fault. */
    void (*on_request)(void *owner, struct leg *leg);
    void *owner;
    /* If the owner lends this to a new HTTP/1.1 server, heads are read and written as SOCKS. */
    struct socks *socks;
    bool retired;    /* it takes no new requests */
    uint64_t served; /* legs so far */
};

struct link_ops {
    /* Reads what the stream has, and brings `state` up to date. */
    void (*pump)(struct link *link);
    /* Returns a client's new leg, or NULL if the link cannot take one now. */
    struct leg *(*open)(struct link *link);
    /* Tells a server that its peer is too slow with a head. */
    void (*expire)(struct link *link);
    void (*free)(struct link *link);
};

/* Borrows STREAM. ON_REQUEST is NULL for a client. */
struct link *link_new(struct worker *worker, struct stream *stream, enum protocol protocol,
                      void (*on_request)(void *owner, struct leg *leg), void *owner);
/* Takes NULL. */
void link_free(struct link *link);
/* Lets the link finish what it has begun, and then close. */
void link_retire(struct link *link);

/* For a raw LEG whose body is too short to read: adds what STREAM has. Returns whether it did. */
bool leg_gather(struct leg *leg, struct stream *stream);

static inline bool link_is_over(const struct link *link)
{
    return link->state >= LINK_TUNNEL;
}

/* The rest is for the implementations. These two copy BASE into the start of their own object. */
struct link *link_h1_new(struct link base);
struct link *link_h2_new(struct link base);
void leg_wake(struct leg *leg);
/* Keeps the first fault. */
void leg_fail(struct leg *leg, enum reason fault, const char *text);
/* The reason to give for a head or a body that LINK's peer got wrong. */
enum reason link_fault_reason(const struct link *link, enum http_fault fault);
/* The reason to give when LINK's peer has gone. */
enum reason link_gone_reason(const struct link *link);

static inline bool link_is_server(const struct link *link)
{
    return link->on_request != NULL;
}
