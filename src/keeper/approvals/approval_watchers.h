/*
 * Whether a person is there to be asked. A program that shows approvals says so as it polls.
 * Replicas tell each other through records, which are named for what is watched: "all",
 * "tenant/TENANT", "owner/OWNER" or "session/ID".
 *
 *   {"v": 1, "until": milliseconds since the epoch}
 */
#pragma once

#include "keeper/core/keeper.h"

/*
 * Notes that a person watches SESSION and its descendants, or else OWNER's sessions, or else
 * TENANT's, or else all. Each may be "". DONE is called once every replica knows, which may be
 * before this returns.
 */
void approval_watchers_note(struct keeper *keeper, const char *session, const char *owner,
                            const char *tenant, void (*done)(void *context), void *context);
/* Whether a person or a hook would hear of a new approval of SESSION. */
bool approval_watchers_cover(const struct keeper *keeper, const char *session);
