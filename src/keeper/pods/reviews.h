/*
 * Decides which tokens are reviewed, and when. Anyone who can connect can ask for a review, and
 * each costs a run of the helper. So a token that has passed before is known, and has helpers set
 * aside for it; any other is charged to its source address.
 */
#pragma once

#include "keeper/core/workers.h"
#include "keeper/pods/token_review.h"

/* IDENTITY is NULL unless REASON is REASON_NONE. The pod may see DETAIL. */
typedef void review_done(void *context, const struct pod_identity *identity, enum reason reason,
                         const char *detail);

/* DONE is called once, perhaps before this returns. */
void reviews_ask(struct keeper *keeper, struct slice source, struct slice token, review_done *done,
                 void *context);

/* Ends every review. Returns true while a helper has yet to exit; then nothing is left to free. */
MUST_USE bool reviews_dismiss(struct keeper *keeper);
