/*
 * Gives a pod its one session, and renews the lease each time that the pod's token passes. The
 * answer is a page for `vaultproxy attach`, whose last members are absent while the pod waits:
 *
 *   {"version": 1, "pod", "ca_certificate", "renew_in": milliseconds,
 *    "session", "token", "profile", "env": {}, "files": {}}
 */
#pragma once

#include "keeper/core/keeper.h"
#include "keeper/core/workers.h"

void pods_answer(struct keeper *keeper, struct asker asker, const struct ipc_ask_pod *ask);
