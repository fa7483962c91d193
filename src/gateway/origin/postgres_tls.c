#include "gateway/origin/postgres_tls.h"

#include "net/tls.h"
#include "protocol/postgres/message.h"

#include <openssl/ssl.h>

/* Anyone on the way could have written these bytes, so none is kept or shown. */
static const char *start(struct postgres_tls *tls, struct buf *answer,
                         const struct client_cert *client_cert)
{
    if (slice_is(buf_slice(answer), "N"))
        return "the server offers no TLS: turn that on, or store the credential for "
               "postgres://HOST:PORT?sslmode=disable";
    if (!slice_is(buf_slice(answer), "S"))
        return "the server did not answer a request for TLS as PostgreSQL does";
    buf_free(answer);
    SSL *ssl = tls_for_postgres(tls_connect(tls->worker->settings->tls_client, tls->host->name,
                                            tls->host->is_address, false));
    const char *fault = ssl != NULL && client_cert->id != 0
                            ? tls_present(ssl, client_cert->key, client_cert->chain)
                            : NULL;
    if (fault == NULL)
        stream_start_tls(tls->stream, ssl);
    else
        SSL_free(ssl);
    tls->phase = POSTGRES_TLS_STARTED;
    return fault;
}

bool postgres_tls_poll(struct postgres_tls *tls, struct buf *taken,
                       const struct client_cert *client_cert, enum reason *failure,
                       const char **detail)
{
    struct stream *stream = tls->stream;
    *failure = REASON_UPSTREAM_TLS_FAILED;
    if (tls->phase == POSTGRES_TLS_UNASKED) {
        pg_write_ssl_request(stream_output(stream));
        stream_poke(stream);
        tls->phase = POSTGRES_TLS_ASKED;
    }
    if (tls->phase == POSTGRES_TLS_ASKED) {
        buf_move(taken, stream_input(stream));
        *detail = buf_len(taken) > 0 ? start(tls, taken, client_cert) : NULL;
        if (*detail != NULL)
            return true;
    }
    if (tls->phase == POSTGRES_TLS_STARTED && stream_is_secure(stream)) {
        tls_forget_key(stream_tls(stream));
        *failure = REASON_NONE;
        return true;
    }
    *detail = stream_error(stream);
    return stream_end(stream) != STREAM_OPEN;
}
