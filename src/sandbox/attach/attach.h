/* Presents a pod's token to the gateway again and again, and keeps the relay told of the answer. */
#pragma once

#include "base/address.h"
#include "client/client_tls.h"
#include "sandbox/attach/pod_relay.h"

struct attach_plan {
    struct control_target gateway; /* with no token */
    const char *token_file, *trust_directory;
    const char *profile;                   /* may be NULL */
    struct pod_port ports[POD_MOST_PORTS]; /* the first is the workload's proxy */
    size_t port_count;
};

/* Returns only if it fails. SIGTERM and SIGINT end the process with status 0. */
void attach_run(struct attach_plan *plan, struct error *error);
/* Whether an attach_run with this directory and address is ready for the workload. */
MUST_USE bool attach_probe(const struct attach_plan *plan, struct error *error);
