/* The one way in which a session's connection to an origin starts. */
#pragma once

#include "gateway/origin/connector.h"
#include "gateway/session/session.h"

/* As connector_start, but a port that the session forwards is dialled on the loopback. */
struct connector *session_dial(struct session *session, struct tickets *tickets,
                               const struct endpoint *to, enum protocol protocol, bool to_parent,
                               bool public_only, struct event *waker);
