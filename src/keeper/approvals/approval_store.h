/*
 * The approvals, in memory and in the vault, and the requests that wait for them. A change that
 * allows a request counts once it is stored. One that refuses counts at once, and is stored as soon
 * as it can be.
 */
#pragma once

#include "keeper/approvals/approval_record.h"
#include "keeper/core/workers.h"

#include <sys/queue.h>

/* Each second, the sweep goes on from where it was until it has seen this many that are live. */
#define APPROVALS_SWEEP_STEP 200

struct approval {
    TAILQ_ENTRY(approval) link, link_of_owner;
    char id[IPC_APPROVAL_ID_SIZE];
    json_t *record;
    json_t *next; /* while it is being stored, the record that will take its place */
    bool is_new;  /* it is not stored yet, so no waiter may be told an id that a crash would lose */
    TAILQ_HEAD(, approval_waiter) waiters;
    size_t waiter_count;
};

/* Starts to remove the approvals that have ended. The keeper must be serving. */
void approvals_start(struct keeper *keeper);
/* Whether none of their commits is under way. */
bool approvals_are_idle(const struct keeper *keeper);
/* Refuses the requests that still wait, and frees the approvals, which must be idle. */
void approvals_free(struct keeper *keeper);

/*
 * Returns the next approval that has not expired, oldest first. AFTER is NULL for the first. The
 * approval's session may have ended.
 */
struct approval *approvals_next(struct keeper *keeper, const struct approval *after);
/* The same, among those of one owner. */
struct approval *approvals_next_of(struct keeper *keeper, const char *owner,
                                   const struct approval *after);
/* Returns NULL unless the approval is live, and so is its session if it needs one. */
struct approval *approvals_find(struct keeper *keeper, struct slice id);
/* Returns the state, counting a use or a denial that is still being stored. */
enum approval_state approvals_state(const struct approval *approval);
/* REASON_NONE if the session is live. Sets RECORD, unless it is NULL, as vault_get does. */
enum reason approvals_session(const struct keeper *keeper, struct slice id, json_t **record);

/*
 * APPROVAL is NULL if it has been voided meanwhile. After an ERROR it is as it was before, unless
 * it was being denied. Its waiters are answered after this returns.
 */
typedef void approval_stored(void *context, struct approval *approval, const struct error *error);
/* Takes RECORD. APPROVAL has no `next`. DONE is called once, from the loop. */
void approvals_replace(struct keeper *keeper, struct approval *approval, json_t *record,
                       approval_stored *done, void *context);
/* Takes RECORD, which is pending. Once it is stored, it is audited and announced. */
struct approval *approvals_add(struct keeper *keeper, json_t *record);
/* How many of the tenant's have been added, and are still on their way into the vault. */
size_t approvals_count_new(struct keeper *keeper, const char *tenant);

/* Has every worker cut the open requests that the standing answer ID has let through. */
void approvals_cut_requests(struct keeper *keeper, const char *id);
/* Takes up another replica's change. RECORD is NULL for a removal. */
void approvals_follow(struct keeper *keeper, const char *id, json_t *record);
/* Keeps the pending APPROVAL from being remembered for its whole rule. */
void approvals_forbid_remembering(struct keeper *keeper, struct approval *approval);

/*
 * Voids all that a halt covers and that could still let a request through, but for the answers for
 * projects. Unless TENANT is NULL, only its approvals are judged. The removal is committed before
 * any later change. The recorder must be started.
 */
void approvals_void_halted(struct keeper *keeper, const char *tenant);
/* Whether a halt covers the approval with this RECORD. */
bool approvals_are_halted(const struct keeper *keeper, const json_t *record);

/* Tells every waiting request that its approval is pending. */
void approvals_end_waits(struct keeper *keeper);
