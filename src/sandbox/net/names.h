/* Which names a sandbox may resolve, and on which ports it may then connect. No I/O. */
#pragma once

#include "policy/config/config.h"
#include "sandbox/net/tcp_hosts.h"

struct names {
    const struct config *config;
    const struct profile *profile;
    uint16_t *ports; /* 80, 443 and those that an HTTP rule grants with a name; ascending */
    size_t port_count;
    struct tcp_hosts tcp_hosts;
    const char *own_name; /* the sandbox's, if it shares its loopback with us; or NULL */
};

/* CONFIG and PROFILE must outlive NAMES. */
void names_init(struct names *names, const struct config *config, const struct profile *profile);
void names_free(struct names *names);

bool names_have_port(const struct names *names, uint16_t port);

/*
 * False if the policy plainly refuses every request to HOST. True grants nothing: the gateway
 * judges each request.
 */
bool names_allow(const struct names *names, const struct host *host);
