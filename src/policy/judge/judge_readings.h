/* An origin may read a path in several ways, and none may escape the rule that allows it. */
#pragma once

#include "policy/judge/judge_scope.h"

/* Refuses if a reading of QUERY's path escapes CHOSEN. ASKED says that global policy asks too. */
MUST_USE struct verdict judge_readings(const struct judging *judging, const struct rule *chosen,
                                       bool asked, struct query query);
