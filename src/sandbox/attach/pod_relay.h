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

_Noreturn void pod_relay_run(int listener, int channel, const struct host *gateway,
                             struct slice trust);
