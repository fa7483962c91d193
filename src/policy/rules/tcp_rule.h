/* What a rule may say when its hosts are tcp:// or postgres:// ones. */
#pragma once

#include "policy/rules/rule.h"

/* Sets the service of RULE, which was read from NODE. It accepts any rule that is all HTTP. */
MUST_USE bool tcp_rule_check(struct rule *rule, enum rule_kind kind, struct reader *reader,
                             struct node *node);
