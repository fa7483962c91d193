/*
 * Where models are served. A budget of tokens counts the calls to these hosts even through a rule
 * with no `usage`, or else whoever can write a rule could get round the budget.
 */
#pragma once

#include "policy/rules/ruleset.h"

/* The top-level `model_hosts`, with the hosts of each rule that has `usage`. */
struct model_hosts {
    const struct dest *items;
    size_t count;
};

/* Reads into a struct model_hosts. */
read_function read_model_hosts;
/* Adds the hosts of SETS to HOSTS and to the policy's ROOT, since the gateway gets no profiles. */
MUST_USE bool model_hosts_gather(struct model_hosts *hosts, const struct ruleset *const *sets,
                                 size_t count, struct reader *reader, struct node *root);

/* Whether TO is among HOSTS, a built-in provider's, or that of one of RULES that has `usage`. */
bool model_hosts_have(const struct model_hosts *hosts, const struct ruleset *rules,
                      const struct endpoint *to);
/* The API that a request for PATH, however it is spelled, would call at such a host; or none. */
enum usage_format model_path_format(struct slice path);
