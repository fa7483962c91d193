/* The part of lint_config that looks at budgets of tokens. */
#pragma once

#include "policy/lint/lint.h"

void lint_tokens(const struct lint *lint, const struct config *config);
