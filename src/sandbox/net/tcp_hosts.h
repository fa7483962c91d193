/*
 * The hosts that a profile's TCP and PostgreSQL rules name. Their clients do not say which host
 * they mean, so each name resolves to an address of its own. No I/O.
 */
#pragma once

#include "base/table.h"
#include "policy/profiles/profile.h"

struct tcp_host {
    struct host host;
    uint16_t number;  /* sets its address apart from the shared stand-in; 0 if it is an address */
    struct buf ports; /* two bytes each */
};

struct tcp_hosts {
    struct tcp_host *items; /* in the order of the rules */
    size_t count;
    struct table by_name, by_number;
};

void tcp_hosts_init(struct tcp_hosts *hosts, const struct profile *profile);
void tcp_hosts_free(struct tcp_hosts *hosts);

/* Each returns NULL if there is none. */
const struct tcp_host *tcp_hosts_find(const struct tcp_hosts *hosts, const struct host *host);
const struct tcp_host *tcp_hosts_find_by_stand_in(const struct tcp_hosts *hosts,
                                                  const struct address *shared,
                                                  const struct address *address);

/* A name's own address, which differs from the SHARED stand-in only in its last two bytes. */
struct address tcp_host_stand_in(const struct tcp_host *host, const struct address *shared);
bool tcp_host_has_port(const struct tcp_host *host, uint16_t port);
