/* Bounds the time that a stored profile's paths can take from the other sessions of a worker. */
#pragma once

#include "policy/profiles/profile.h"

/* Whether matching PATH against the scope's patterns could take too long. */
bool path_costs_too_much(const struct scope *scope, struct slice path);
/* The same for the refs of a push, whichever they are. */
bool refs_cost_too_much(const struct scope *scope);
