/*
 * Ties a login to the tunnel that carries it. A server signs each SSH session's id in the clear,
 * and a client shows the agent that same signature, so it names the connection.
 */
#pragma once

#include "gateway/core/connection_count.h"
#include "protocol/ssh/handshake.h"

struct exchange;

struct ssh_tunnel {
    struct ssh_handshake handshake;
    struct connection_slot *slot; /* NULL until the server has signed */
};

/* Call this with all that an exchange passes to the sandbox, before it does. */
void ssh_tunnel_watch(struct exchange *exchange, struct slice bytes);
/* Whether SIGNATURE came through an open tunnel of the exchange's session, to its `to`. */
bool ssh_tunnel_is_open(const struct exchange *exchange, struct slice signature);
void ssh_tunnel_free(struct ssh_tunnel *tunnel);
