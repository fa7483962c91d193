/*
 * Publishes health, readiness and metrics to the monitor's process, each second and on demand. That
 * process can say nothing back, so however often it is asked, the keeper's work stays the same.
 */
#pragma once

#include "keeper/children/frontend.h"
#include "keeper/core/keeper.h"

struct monitor *monitor_new(struct keeper *keeper);
/* Takes NULL. */
void monitor_free(struct monitor *monitor);

/* These are as frontend_move_prepare and frontend_move_finish. */
MUST_USE bool monitor_move_prepare(const struct monitor *monitor, const struct config *config,
                                   struct frontend_move *move, struct error *error);
void monitor_move_finish(struct monitor *monitor, const struct config *config,
                         const struct frontend_move *move);

/* Call this when readiness may have changed. Takes NULL. */
void monitor_publish(struct monitor *monitor);
/* Ends readiness, while the proxy still serves. */
void monitor_note_leaving(struct monitor *monitor);
/* Notes whether the policy file is the one in force. */
void monitor_note_reload(struct monitor *monitor, bool applied);
