/*
 * Confines the calls of a tenant's token, as the route's row says (enum tenancy in call.h). The
 * dispatcher does this before each run of a handler, so a handler never meets another's object.
 */
#pragma once

#include "keeper/api/call.h"

/* Returns false if it has refused the call. */
MUST_USE bool tenancy_confine(struct call *call);

/* Whether the record is there for the caller. A damaged one has no known owner, so no tenant. */
bool tenancy_shows_record(const struct call *call, enum record_kind kind, const char *name);
/* Whether ITEM may be in the call's listing. */
bool tenancy_shows_item(const struct call *call, const json_t *item);
/* Starts a walk over the records of OWNER or, if that is NULL or "", over all the caller's. */
struct index_walk tenancy_walk(const struct call *call, enum record_kind kind, const char *owner);
