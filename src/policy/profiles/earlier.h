/* Profiles for sessions that a replica of release 127ae64 must be able to serve too. */
#pragma once

#include "policy/profiles/profile.h"

/*
 * Whether that release can read PROFILE or, if this sets EARLIER, the same profile with that
 * release's presets. The caller frees that.
 */
MUST_USE bool profile_fit_earlier(const struct profile *profile, struct profile **earlier,
                                  struct error *error);
