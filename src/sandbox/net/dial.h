/* The sockets that the relay opens, and the address that a client of its own has dialled. */
#pragma once

#include "sandbox/net/connection.h"

/* Each returns a socket that does not block, or -1. */
int dial_address(const struct address *address);
int dial_loopback(uint16_t port);
int dial_proxy(const struct sandbox_conns *all);

/* What the client dialled. For a redirected one, that is zero if the kernel knows only of ours. */
struct address dialled_address(int fd, bool is_redirected);
