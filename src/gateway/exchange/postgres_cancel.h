/*
 * Cancels a query. The server's key would work for anyone who can reach the server, so a sandbox
 * gets another, which all workers know and which works only in its own session.
 */
#pragma once

#include "gateway/session/session.h"
#include "protocol/postgres/login.h"

/* All that it takes to cancel what one connection is running. */
struct cancel_target {
    struct endpoint to;
    bool plain, public_only;
    char key[PG_LARGEST_KEY];
    size_t key_size;
};

struct cancel_entry;

/* Adds the sandbox's key, with a secret of SECRET_SIZE bytes, to KEY. */
struct cancel_entry *cancel_entry_new(const struct session *session,
                                      const struct cancel_target *target, size_t secret_size,
                                      struct buf *key);
/* Takes NULL. */
void cancel_entry_free(struct cancel_entry *entry);
MUST_USE bool cancel_entry_find(const struct session *session, const struct endpoint *to,
                                struct slice key, struct cancel_target *target);

struct cancel_request;

/* Activates WAKER when it is over. With no WAKER, the request frees itself then. */
struct cancel_request *cancel_request_start(struct session *session,
                                            const struct cancel_target *target,
                                            struct event *waker);
/* Returns false while there is more to wait for. DETAIL lasts as long as the request. */
MUST_USE bool cancel_request_result(const struct cancel_request *request, enum reason *failure,
                                    const char **detail);
/* Takes NULL. */
void cancel_request_free(struct cancel_request *request);
void cancel_requests_free_all(struct worker *worker);
