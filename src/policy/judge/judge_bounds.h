/* The bounds that no profile can widen: the global ceiling, a tenant's, and those of labels. */
#pragma once

#include "policy/judge/judge_scope.h"

bool judge_above_ceiling(const struct config *config, const struct query *query);
/* With no QUERY, it is a tunnel. */
bool judge_above_tenant_ceiling(const struct judging *judging, const struct query *query);
/* A label held that global policy keeps from here, or NULL. With no QUERY, it is a tunnel. */
const char *judge_label_out_of_bounds(const struct judging *judging, const struct query *query);

/* ruleset_minds, for the scope's rules and each list of global policy that binds the request. */
bool judging_minds(const struct judging *judging, enum request_part part);
