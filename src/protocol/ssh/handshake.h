/*
 * Finds the host's signature in what a server sends before encryption starts (RFC 4253). Only the
 * framing is read, since a server may quote its client elsewhere, as in a message to disconnect.
 */
#pragma once

#include "base/buf.h"

/* The zero value is at the start of a connection. */
struct ssh_handshake {
    struct buf unread;
    bool has_version, is_over;
};

/* Takes the server's next BYTES. At most once, it appends the SIGNATURE and returns true. */
MUST_USE bool ssh_handshake_read(struct ssh_handshake *handshake, struct slice bytes,
                                 struct buf *signature);
void ssh_handshake_free(struct ssh_handshake *handshake);
