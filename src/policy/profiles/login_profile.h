/* The built-in profile under which a vendor's login program runs. */
#pragma once

#include "policy/presets/subscription.h"
#include "policy/profiles/profile.h"

/* NAME starts with LOGIN_PROFILE_PREFIX. The caller frees the profile. */
struct profile *login_profile_compile(struct slice name, struct error *error);
