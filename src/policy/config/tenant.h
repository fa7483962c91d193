/* The top-level `tenants` mapping. A tenant has the owner of its name, and those below that. */
#pragma once

#include "policy/profiles/sandbox.h"
#include "policy/rules/ruleset.h"
#include "policy/yaml/schema.h"

/* What a tenant's quota limits. */
enum quota {
    QUOTA_CREDENTIALS,
    QUOTA_GUARDS,
    QUOTA_SESSIONS, /* those that are live */
    QUOTA_ENDED_SESSIONS,
    QUOTA_PROFILES,
    QUOTA_APPROVALS, /* those that are pending */
    QUOTA_PINS,
    QUOTA_HALTS,
    QUOTA_BYTES,
    QUOTA_COUNT
};

struct tenant {
    const struct budget *budget; /* over all its owners; NULL if it has none */
    uint64_t quota[QUOTA_COUNT];
    struct text_list profiles; /* those of the operator that it may use; all if `items` is NULL */

    /* The rest binds the profiles that it stores. */
    struct ruleset ceiling;       /* there is none if its `rules` is NULL */
    struct text_list credentials; /* those of the operator that they may use */
    enum pattern_mode patterns;   /* the weakest that they get */
    bool passthrough;
};

struct tenants {
    struct table by_name;
    struct tenant defaults; /* for one that is not listed, if "*" is not either */
};

extern const struct schema tenant_schema, quota_schema;
/* Reads into a struct tenants. */
read_function read_tenants;
void tenants_free(struct tenants *tenants);

/* The quota's key in the policy file. */
const char *quota_name(enum quota quota);

/* The text before OWNER's first slash. If that is empty, the owner is in no tenant. */
struct slice tenant_of(struct slice owner);

struct config;
/* The tenant's own settings, or else those for all others, or else the defaults. Never NULL. */
const struct tenant *config_tenant(const struct config *config, struct slice name);
