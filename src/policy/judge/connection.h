/* The verdict on a tcp:// or postgres:// connection, for commands that have no exchange. */
#pragma once

#include "policy/judge/judge.h"

/* A client names only a host and a port, so the profile's rule for them overrides TO's scheme. */
MUST_USE struct verdict policy_judge_connection(const struct config *config,
                                                const struct scope *scope, struct endpoint to,
                                                struct labels labels);
