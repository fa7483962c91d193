/*
 * The server's side of SOCKS5 (RFC 1928) with passwords (RFC 1929). The handshake is read as HTTP
 * requests and answered from their replies, so that nothing else has to judge SOCKS. No I/O.
 */
#pragma once

#include "base/buf.h"
#include "http/endpoint.h"
#include "http/message.h"

/* A login is the longest message: a version, and two strings that follow their lengths. */
#define SOCKS_LONGEST_MESSAGE (1 + 2 * (1 + UINT8_MAX))

enum socks_phase {
    SOCKS_GREETING,
    SOCKS_LOGIN,
    SOCKS_REQUEST,
    SOCKS_VERSION_4,
    SOCKS_OVER,
};

enum socks_event {
    SOCKS_MORE, /* the input is used up */
    SOCKS_ASKS_LOGIN,
    SOCKS_ASKS_CONNECT,
    SOCKS_ASKS_OTHER, /* something unsupported or malformed, which no answer can grant */
};

/* The zero value is a new connection's, once `needs_login` has been set. */
struct socks {
    bool needs_login;
    enum socks_phase phase;
    enum socks_event event;
    char message[SOCKS_LONGEST_MESSAGE];
    size_t length;
    struct buf login; /* USER:PASSWORD */
    uint8_t fault;    /* the reply code for SOCKS_ASKS_OTHER */

    /* After an event. For SOCKS_ASKS_OTHER the method names what was asked, for the log. */
    const char *method;
    char authority[ENDPOINT_TEXT_SIZE]; /* "" but for a CONNECT; with no host if that is invalid */
};

/* Whether a connection that starts with FIRST speaks some version of SOCKS. */
bool socks_is_spoken(struct slice first);

/*
 * Moves INPUT past what it reads, and answers the greeting in OUT. Each event needs socks_answer,
 * and only a login that was accepted is followed by another.
 */
MUST_USE enum socks_event socks_read(struct socks *socks, struct slice *input, struct buf *out);
/* Fills the empty HEAD with the request that the event stands for. Fails for want of memory. */
MUST_USE bool socks_to_head(const struct socks *socks, struct head *head);
/*
 * Answers the event, or refuses a handshake that is unfinished, as an HTTP reply with STATUS would.
 * CAUSE is any text that holds that reply's Proxy-Status. Returns whether it said yes.
 */
bool socks_answer(struct socks *socks, unsigned status, struct slice cause, struct buf *out);
/* Refuses a connection that starts with FIRST, and that has had no answer yet. */
void socks_turn_away(struct slice first, struct buf *out);

void socks_free(struct socks *socks);
