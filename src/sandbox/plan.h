/* What one `vaultproxy run` was asked to do. */
#pragma once

#include "policy/config/config.h"
#include "policy/profiles/forward.h"
#include "sandbox/host/texts.h"
#include "state/paths.h"

#include <jansson.h>

/* Places inside the sandbox. */
#define INSIDE_OURS "/run/vaultproxy"
#define INSIDE_OUT "/run/out"
#define INSIDE_HOME "/run/home" /* the home's other name */

#define PLAN_MOST_PUBLISHED 32

struct plan {
    const struct paths *paths;
    const struct config *config;
    const struct profile *profile;
    const char *project;             /* the `path` of a struct project */
    const char *checkout;            /* its `checkout` */
    const struct git_remote *remote; /* the checkout's, if the profile has rules for it; or NULL */
    json_t *order;                   /* the body of POST /v1/sessions */
    struct texts command, ro, rw, hide, pass_env;
    struct sandbox_limits limits;
    const char *out; /* NULL if nothing is copied out */
    uint16_t published[PLAN_MOST_PUBLISHED];
    size_t published_count;
    uint16_t forwarded[FORWARD_MOST_PORTS];
    size_t forwarded_count;
    bool isolated, quiet, forgets_labels;
};

/* Each returns the exit status. If a signal ended the command, plan_run returns its negative. */
int plan_run(struct plan *plan);
int plan_explain(struct plan *plan);
