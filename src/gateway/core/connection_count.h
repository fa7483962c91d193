/* Counts open connections by session, by address or by SSH session, across all workers. */
#pragma once

#include "base/slice.h"

/* A connection holds a slot for as long as it is counted. */
struct connection_slot;

/* Returns NULL if LIMIT slots under this key are taken. */
struct connection_slot *connection_slot_take(struct slice key, uint64_t limit);
bool connection_slot_is(const struct connection_slot *slot, struct slice key);
bool connection_slot_is_taken(struct slice key);
/* Takes NULL. */
void connection_slot_release(struct connection_slot *slot);
