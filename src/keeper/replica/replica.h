/*
 * The keeper as one of several on a shared store. It passes its lease on to the workers, and tells
 * the other replicas which revision its workers have confirmed. If the store is not shared,
 * `keeper->replica` is NULL, and these functions do little or nothing.
 */
#pragma once

#include "keeper/core/keeper.h"

struct replica_handler {
    /* Another replica has changed a record. OLD is NULL if it was missing or damaged before. */
    void (*on_change)(struct keeper *keeper, enum record_kind kind, const char *name, json_t *old);
    /* A serving keeper has lost its lease, or has regained it. */
    void (*on_lease)(struct keeper *keeper);
};

struct replica *replica_new(struct keeper *keeper, const struct replica_handler *handler);
/* For a keeper that is closing: whether no wait for the others or for a key is under way. */
bool replica_is_idle(const struct keeper *keeper);
/* The replica and the write queue must be idle, and the gateway gone. */
void replica_free(struct keeper *keeper);

/* Starts the heartbeats that take and extend the lease, unless they have started. */
void replica_enlist(struct keeper *keeper);
/*
 * Enlists, and runs the loop until the replica has a lease. ON_FATAL is called if this process can
 * never use the store again. Its workers have been stopped by then.
 */
typedef void replica_fatal(void *context, const struct error *error);
MUST_USE bool replica_join(struct keeper *keeper, replica_fatal *on_fatal, void *context,
                           struct error *error);
/* Tells a new gateway of the lease. */
void replica_announce(struct keeper *keeper);

/* Whether the lease is current. This is always true for a lone keeper. */
bool replica_has_lease(const struct keeper *keeper);
/* Adds "replica" to the status of a shared store's keeper. */
void replica_describe(const struct keeper *keeper, json_t *status);
/* Counts the other replicas that have a lease. */
size_t replica_count_others(const struct keeper *keeper);
/* Returns the name on the lease of a replica that runs 127ae64, or nothing. */
struct slice replica_find_older(const struct keeper *keeper);

/*
 * Calls DONE once every other replica's workers have confirmed all that the vault now shows, which
 * takes at most the length of a lease. A lone keeper calls it before this returns.
 */
void replicas_await(struct keeper *keeper, void (*done)(void *context), void *context);
