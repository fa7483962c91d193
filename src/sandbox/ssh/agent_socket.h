/*
 * The socket that SSH_AUTH_SOCK names. A process in the sandbox posts each message to the proxy. It
 * holds no key and decides nothing, so a command gains nothing by taking it over or going round it.
 */
#pragma once

#include "base/diag.h"

#define AGENT_DIRECTORY "/run/vaultproxy/ssh"
#define AGENT_DIRECTORY_SIZE 4096
#define AGENT_SOCKET AGENT_DIRECTORY "/agent"

/* Listens, and leaves a child to serve until the sandbox ends. PROXY_PORT is on loopback. */
MUST_USE bool agent_socket_start(uint16_t proxy_port, struct error *error);
