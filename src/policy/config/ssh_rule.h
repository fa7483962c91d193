/* SSH rules: TCP rules whose credential is an SSH key. */
#pragma once

#include "policy/rules/ruleset.h"

/* The path of the session's SSH agent on the proxy's own host. */
#define SELF_SERVICE_SSH_AGENT "/ssh-agent"

/* Whether a rule of SET names an SSH key for HOST or, if that is NULL, for any host. */
bool ruleset_has_ssh(const struct ruleset *set, const char *host);
/* The first rule of SET that has `git` for HOST, on any port; or NULL. */
const struct rule *ruleset_git_rule_for(const struct ruleset *set, const char *host);
