/*
 * Makes one connection to an origin: resolve, check each address, dial, verify TLS.
 * With a parent proxy, the origin's addresses are checked and the parent's are dialled.
 */
#pragma once

#include "gateway/link/link.h"
#include "gateway/origin/client_cert.h"
#include "gateway/origin/tickets.h"

struct connector;

struct connection {
    struct stream *stream; /* the caller's, who must watch it at once; NULL after a failure */
    enum reason failure;
    const char *detail;
};

/*
 * Activates WAKER whenever connector_poll may have progressed. With TO_PARENT, no tunnel is asked
 * for. With PUBLIC_ONLY, TO must be seen to have a public address, whatever the upstream settings
 * permit. SHARE and TICKETS are the session's, and must outlast the connector.
 */
struct connector *connector_start(struct worker *worker, struct share *share,
                                  struct tickets *tickets, const struct endpoint *to,
                                  enum protocol protocol, bool to_parent, bool public_only,
                                  struct event *waker);
/* Dials TO's port on this machine's loopback, with no look-up or parent. It is never our own. */
struct connector *connector_start_loopback(struct worker *worker, struct share *share,
                                           struct tickets *tickets, const struct endpoint *to,
                                           enum protocol protocol, struct event *waker);
/* Takes NULL. */
void connector_free(struct connector *connector);

/*
 * Advances the connector, and returns false while there is more to wait for. CLIENT_CERT is for
 * the origin alone, and must have the same id each time.
 */
MUST_USE bool connector_poll(struct connector *connector, const struct client_cert *client_cert,
                             struct connection *result);
