/* Opening and closing a keeper, with all of its parts. */
#pragma once

#include "keeper/core/keeper.h"

/* Owns LOCK, which is -1 for STORE_READ. OPTIONS' paths and database are filled in from PATHS. */
struct keeper *keeper_open(const struct paths *paths, int lock, struct vault_options options,
                           struct error *error);
/* The same, but waits for a database that is away. If a signal ends that, ERROR is empty. */
struct keeper *keeper_open_waiting(const struct paths *paths, int lock,
                                   struct vault_options options, struct error *error);
/*
 * Stops taking work, runs the loop until the work under way has ended, and frees the parts that did
 * it. They may still answer, so call this before workers_free. The vault and the audit log stay
 * open. A second call does nothing. Not from inside the loop.
 */
void keeper_settle(struct keeper *keeper);
/* Settles the keeper, stores what is left to store, and frees it. Takes NULL. */
void keeper_close(struct keeper *keeper);
