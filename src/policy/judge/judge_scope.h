/* Judges a request by global policy and one scope, leaving its ancestors to judge.c. */
#pragma once

#include "policy/judge/judge.h"

struct judging {
    const struct config *config;
    const struct scope *scope;
    const struct request_facts *facts;
    struct subject *subject;
    const struct rule *settled; /* the scope's rule in facts->earlier, or NULL */
    size_t ancestor; /* 0 if the scope is the session's own, 1 for its parent's, and so on */
};

/* Each sets `rules` to the one rule that allows the request, if there is one. */
MUST_USE struct verdict judge_scope(const struct judging *judging);
MUST_USE struct verdict judge_scope_passthrough(const struct judging *judging);

/*
 * The verdict of RULE, which does not deny. FIRST is the first of the profile's rules that matches,
 * or RULE if none does: no other reading of the path may lead to a rule above it.
 */
MUST_USE struct verdict judge_by_rule(const struct judging *judging, const struct rule *rule,
                                      const struct rule *first, const struct query *query);

/* RULE, which may be NULL, is the one that decided. */
struct verdict verdict_of(enum reason reason, const struct rule *rule);
/* As rule_matches, but a rule that was settled earlier is not tested again. */
enum truth judge_rule_applies(const struct judging *judging, const struct rule *rule,
                              const struct condition **decisive);

/* policy_passes_through, for this scope alone. */
bool scope_passes_through(const struct scope *scope, const struct endpoint *to);
