#include "policy/judge/connection.h"

struct verdict policy_judge_connection(const struct config *config, const struct scope *scope,
                                       struct endpoint to, struct labels labels)
{
    to.service = profile_service_at(scope->profile, &to.host, to.port);
    if (to.service == SERVICE_HTTP)
        return (struct verdict){.reason = REASON_HOST_NOT_ALLOWED,
                                .detail = "only a tcp:// or postgres:// rule for this very host "
                                          "and port opens such a connection"};
    const struct request_facts facts = {.to = &to, .method = SLICE("CONNECT"), .labels = labels};
    return policy_judge_passthrough(config, scope, &facts);
}
