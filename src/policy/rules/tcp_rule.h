/* What a rule may say when its hosts are tcp:// or postgres:// ones, or it has an SSH key. */
#pragma once

#include "policy/rules/ruleset.h"

/* Sets the service of RULE, which was read from NODE. It accepts any rule that is all HTTP. */
MUST_USE bool tcp_rule_check(struct rule *rule, enum rule_kind kind, struct reader *reader,
                             struct node *node);

/* A client that gives this as its user, or as its database, gets the rule's own. */
#define POSTGRES_STAND_IN "vaultproxy-default"

/* Reads into a whole struct rule. */
read_function read_databases;

bool ruleset_has_postgres(const struct ruleset *set);

/* The path of the session's SSH agent on the proxy's own host. */
#define SELF_SERVICE_SSH_AGENT "/ssh-agent"

/* Whether a rule of SET names an SSH key for HOST or, if that is NULL, for any host. */
bool ruleset_has_ssh(const struct ruleset *set, const char *host);
/* The first rule of SET that has `git` for HOST, on any port; or NULL. */
const struct rule *ruleset_git_rule_for(const struct ruleset *set, const char *host);
