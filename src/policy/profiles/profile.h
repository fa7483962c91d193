/* A profile's compiled rules, and the scope that a session makes of them. Neither ever changes. */
#pragma once

#include "base/buf.h"
#include "policy/profiles/pairs.h"
#include "policy/profiles/sandbox.h"
#include "policy/rules/param.h"
#include "policy/rules/ruleset.h"

#define PROFILE_DIGEST_SIZE 65
#define UNLISTED_RULE_NAME "(unlisted)"
/* The most scopes in a chain: a session's own and its ancestors'. */
#define SCOPE_LONGEST_LINEAGE 9

/* The most steps that a profile's patterns take for each byte of a request's path. */
struct path_cost {
    uint64_t fixed;
    uint64_t for_each_choice; /* of the parameters' values */
    uint64_t searched_params; /* uses of a parameter after a wildcard, where its length counts */
};

struct profile {
    const char *name;
    /* NULL unless it came by the control API. Then it is who stored it, or "" for no tenant. */
    const char *tenant;
    struct path_cost path_cost, ref_cost; /* only if it has a `tenant` */
    int64_t ttl;                          /* the ceiling on a session's, and its default */
    /* The expanded profile in a canonical, versioned form; sessions store this. */
    struct slice text;
    struct slice unexpanded;          /* {NAME: PROFILE} as it was written, if it uses a preset */
    char digest[PROFILE_DIGEST_SIZE]; /* of `text`, in hexadecimal */
    const char *const *credentials;   /* each name that a rule uses, once */
    size_t credential_count;
    struct param_specs params;
    struct position at;
    struct labels labels; /* those that a session starts with */
    struct flows flows;
    const struct budget *budget; /* of each session; NULL if none */
    struct rule rule_defaults;   /* `accepts` and `patterns`, for rules without their own */
    struct ruleset rules;
    const struct rule *learner;  /* with `mode: learn`, stands in for a missing rule; else NULL */
    const struct rule *unlisted; /* likewise with `unlisted: ask`, for a host that no rule names */
    struct pairs env, files;     /* its own and its presets' */
    struct sandbox_settings sandbox;
    const uint16_t *forwards; /* see forward.h */
    size_t forward_count;
    struct arena arena;
};

/* Compiles a profile's `text` on its own. */
struct profile *profile_parse(struct slice text, struct error *error);
/* Compiles NODE, a value of the `profiles` mapping. */
struct profile *profile_read(const struct reader *outer, struct node *node);
/* The same for stored_profile.c. TENANT is as in struct profile. */
struct profile *profile_read_for(const struct reader *outer, struct node *node, const char *tenant);
void profile_free(struct profile *profile);

struct scope {
    const struct profile *profile;
    const struct param *params; /* all that the profile declares, in its order */
    size_t param_count;
    const struct scope *parent; /* the parent session's, for the caller to set; NULL if none */
};

/*
 * Checks the GIVEN parameters against the profile and fills in its defaults. A name that is given
 * again has several values. The scope's `params` are allocated in ARENA, with copies of the
 * strings.
 */
MUST_USE bool scope_bind(struct scope *scope, const struct profile *profile,
                         const struct param *given, size_t given_count, struct arena *arena,
                         struct error *error);
