/* What a rule may say when its hosts are tcp:// or postgres:// ones. */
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
