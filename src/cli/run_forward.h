/* The ports of the host's loopback that `run` lets its command reach. */
#pragma once

#include "cli/args/commands.h"
#include "sandbox/plan.h"

/* Reads --forward into PLAN, which has its published ports. */
MUST_USE bool run_read_forwards(const struct args *args, struct plan *plan, struct error *error);

/*
 * Adds the ports that the profile's rules name on localhost, and asks the proxy for them all. If
 * there are any, the plan's profile becomes the copy in FORWARDING, which the caller frees.
 */
MUST_USE bool run_add_forwards(struct plan *plan, struct profile **forwarding, struct error *error);
