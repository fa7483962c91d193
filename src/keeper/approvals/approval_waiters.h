/* The requests that wait in the gateway until an approval is decided. */
#pragma once

#include "keeper/approvals/approval_store.h"

/*
 * Leaves ASKER's question open until APPROVAL is decided, or approvals.hold has passed. Beyond a
 * few waiters, the oldest is answered.
 */
void approvals_wait(struct keeper *keeper, struct approval *approval, struct asker asker);
/*
 * The same for another request than APPROVAL's own, to which the decision is no answer. AGAIN is
 * then called from the loop, to consider it anew. If it is answered before that, DROP is called.
 */
void approvals_wait_behind(struct keeper *keeper, struct approval *approval, struct asker asker,
                           void (*again)(void *context), void (*drop)(void *context),
                           void *context);
/* Sends an IPC_APPROVAL to ASKER. ID may be NULL. */
void approvals_answer(struct keeper *keeper, struct asker asker, const char *id, enum reason reason,
                      bool remembered);

bool approval_askers_equal(struct asker a, struct asker b);
/* Does nothing unless ASKER waits for APPROVAL. */
void approval_note_client_left(struct approval *approval, struct asker asker);
/* Whether a client of this keeper's gateway still waits with APPROVAL's own request. */
bool approval_has_client(const struct approval *approval);

/* The rest is for the store. */

/* Starts approvals.hold for those that came while APPROVAL was new. */
void approval_waiters_start(struct approval *approval);
void approval_waiters_answer(struct approval *approval, const char *id, enum reason reason,
                             bool remembered);
/* Refuses those that are yet to be considered anew. */
void approval_waiters_free(struct keeper *keeper);
