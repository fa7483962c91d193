/*
 * Profiles that come by the control API. Their author may be a hostile tenant, so they may use only
 * the keys that are listed for them, and their size and cost are bounded before they are compiled.
 */
#pragma once

#include "policy/config/config.h"

#define STORED_PROFILE_LARGEST ((size_t)64 << 10)

struct stored_profile {
    const char *name;
    const char *tenant;  /* "" if it is for every owner */
    struct slice source; /* YAML or JSON */
};

/* Errors start with NAME:LINE:COLUMN. It reads no file. */
struct profile *stored_profile_compile(const struct stored_profile *stored,
                                       const struct config *config, struct error *error);

/* The settings of the tenant that stored PROFILE, or NULL if none did. */
const struct tenant *stored_profile_tenant(const struct config *config,
                                           const struct profile *profile);
