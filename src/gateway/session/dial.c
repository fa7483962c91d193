#include "gateway/session/dial.h"

#include "policy/profiles/forward.h"

struct connector *session_dial(struct session *session, struct tickets *tickets,
                               const struct endpoint *to, enum protocol protocol, bool to_parent,
                               bool public_only, struct event *waker)
{
    if (scope_forwards(&session->scope, to))
        return connector_start_loopback(session->worker, session->share, tickets, to, protocol,
                                        waker);
    return connector_start(session->worker, session->share, tickets, to, protocol, to_parent,
                           public_only, waker);
}
