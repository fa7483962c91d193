/* `run --forward`: the ports of the proxy's own loopback that one session may reach. */
#pragma once

#include "policy/profiles/profile.h"

#define FORWARD_HOST "localhost"
#define FORWARD_MOST_PORTS 64

/*
 * Returns a copy of PROFILE that lists PORTS, and has a TCP rule for each that no rule names on
 * localhost. The copy's text is the same wherever it is made.
 */
struct profile *profile_with_forwards(const struct profile *profile, const uint16_t *ports,
                                      size_t count, struct error *error);

/* Reads that list into a struct profile. Nothing but the text of such a copy may have it. */
read_function read_forwards;

/* Whether TO is a port of localhost that the scope and each of its ancestors lists. */
bool scope_forwards(const struct scope *scope, const struct endpoint *to);

/* Whether DEST is a port of localhost in a TCP or PostgreSQL rule. */
bool dest_is_forwardable(const struct dest *dest);
