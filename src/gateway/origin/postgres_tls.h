/* Asks a PostgreSQL server for TLS, and verifies it. */
#pragma once

#include "gateway/link/link.h"
#include "gateway/origin/client_cert.h"

/* Zero `phase`, and set the rest. */
struct postgres_tls {
    enum {
        POSTGRES_TLS_UNASKED,
        POSTGRES_TLS_ASKED,
        POSTGRES_TLS_STARTED,
    } phase;
    const struct worker *worker;
    struct stream *stream;
    const struct host *host;
};

/*
 * Returns false while there is more to wait for, and otherwise sets FAILURE and perhaps DETAIL.
 * TAKEN holds any input that has left the stream's own buffer.
 */
MUST_USE bool postgres_tls_poll(struct postgres_tls *tls, struct buf *taken,
                                const struct client_cert *client_cert, enum reason *failure,
                                const char **detail);
