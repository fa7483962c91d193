/* The login in front of a postgres:// tunnel. */
#include "gateway/stages/stages.h"

enum step stage_postgres_login(struct exchange *exchange)
{
    return exchange->to.service == SERVICE_POSTGRES
               ? exchange_refuse(exchange, REASON_INTERNAL_ERROR, "this build cannot log in")
               : STEP_NEXT;
}
