/* Tells the workers that a credential or a guard has changed. */
#pragma once

#include "keeper/core/keeper.h"
#include "vault/credential/lending.h"

/* LENDING says which other owners' sessions may borrow the credential, or could until now. */
void forget_credential(struct keeper *keeper, const char *name, const char *owner,
                       enum lending lending);
/* OWNER is "" for a guard with no owner, which applies to every session. */
void forget_guards(struct keeper *keeper, const char *owner);

/* IS_SERVING is false if the gateway has gone meanwhile. */
typedef void forget_done(void *context, bool is_serving);

/*
 * No worker may send a new secret while another could still relay it unmasked. If a worker has yet
 * to confirm a change to NAME that concerns OWNER's sessions, this returns true, and DONE follows.
 */
MUST_USE bool forget_await(struct keeper *keeper, const char *name, const char *owner,
                           forget_done *done, void *context);
