/* The one thing that SOCKS adds to the pipeline. */
#include "gateway/stages/stages.h"

/*
 * A SOCKS client wants its password accepted before it says where it is going. So its login is an
 * exchange of its own, which ends here. The CONNECT that follows is identified afresh.
 */
enum step stage_accept_login(struct exchange *exchange)
{
    const struct head accepted = {.status = 200};
    if (!exchange->client_leg->only_logs_in)
        return STEP_NEXT;
    exchange->client_leg->ops->send_head(exchange->client_leg, &accepted, false);
    exchange->status = accepted.status;
    return STEP_DONE;
}
