/*
 * The process that reads the workload's bytes. It is forked before the pod's token is first read,
 * and can open no file of the pod's, so all it ever holds is the session's own token.
 *
 * Its channel keeps message boundaries. It is sent a struct pod_state after each call to the
 * gateway. It sends one byte when a connection waits for a session, and exits when the channel
 * closes.
 */
#pragma once

#include "base/address.h"
#include "http/endpoint.h"

struct pod_state {
    struct address gateway;
    bool has_session;
    bool was_asked_for; /* the call began after the relay's last byte was read */
    char text[2048];    /* a header line with the session's token, or else a whole refusal */
};

/* The workload's proxy, and the ports of `attach --forward`. */
#define POD_MOST_PORTS 33

struct pod_port {
    struct address listen;
    struct endpoint to; /* the one place that it leads to; with port 0, it is the proxy */
    int listener;
};

_Noreturn void pod_relay_run(const struct pod_port *ports, size_t port_count, int channel,
                             const struct host *gateway, struct slice trust);
