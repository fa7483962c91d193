/*
 * How the keeper starts `vaultproxy intercept SOCKETS [--waive-seccomp]`, and all that it tells it.
 * The process says nothing back.
 *
 * Its channel is IPC_FIRST_FD. A bound socket follows for each letter of SOCKETS. On the channel
 * comes a plan at the start and after each reload, as a length and then these parts, each after a
 * length of its own:
 *
 *   the global policy; the session's profile, or nothing if no name is to resolve;
 *   the address of the session's listener, or nothing; then each stand-in address.
 */
#pragma once

#define INTERCEPT_WORD "intercept"
#define INTERCEPT_LENGTH_WIDTH 4
#define INTERCEPT_LARGEST_PLAN ((size_t)256 << 20)
/* How long it goes on copying what the gateway has already sent, once the channel has closed. */
#define INTERCEPT_LINGER_MS 2000

enum intercept_socket {
    INTERCEPT_DNS_UDP = 'u',
    INTERCEPT_DNS_TCP = 't',
    INTERCEPT_CONNECT = 'c',
};
