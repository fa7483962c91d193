/* Finds the profile that a command line names, in the policy file or else in the store. */
#pragma once

#include "policy/config/config.h"
#include "state/paths.h"

/* OWNER may be NULL. A stored profile is also put in COMPILED, for the caller to free. */
const struct profile *find_profile(const struct paths *paths, const struct config *config,
                                   const char *name, const char *owner, struct profile **compiled,
                                   struct error *error);
