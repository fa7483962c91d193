/* OpenSSL, set up the way that we need it, reading and writing buffers instead of sockets. */
#pragma once

#include "base/buf.h"

#include <openssl/types.h>

/* A certificate, the chain above it and its key. */
struct tls_identity;

struct buf_pair {
    struct buf in, out;
};

#define TLS_LACKS_CERTIFICATE                                                                      \
    "the origin asked for a client certificate and got none: store one with `vaultctl put NAME "   \
    "--host HOST --client-cert FILE --client-key FILE`, and name it as the rule's credential"

/* From now on, reading a key leaves no copy behind. Call it before any other use of OpenSSL. */
void tls_wipe_keys_on_free(void);
/* Call once, before threads start and before the process gives up opening files. */
void tls_init(void);

/* One context serves every host. It resumes no sessions, so none can cross from host to host. */
SSL_CTX *tls_server_context(void);
/* Trusts the certificates in the PEM text and nothing else. It caches no sessions itself. */
SSL_CTX *tls_client_context(struct slice trust);

/* KEY is DER. Returns NULL if it does not parse. */
EVP_PKEY *tls_key_parse(struct slice key);
/*
 * Takes a reference to KEY. CHAIN is DER certificates, the leaf first, each after a length of four
 * bytes. Returns NULL if it does not parse, or if KEY is NULL.
 */
struct tls_identity *identity_from_chain(EVP_PKEY *key, struct slice chain);
/* Counted references, for one thread. tls_identity_release takes NULL. */
struct tls_identity *tls_identity_hold(struct tls_identity *identity);
void tls_identity_release(struct tls_identity *identity);

/* Both offer HTTP/1.1, and HTTP/2 if WITH_H2. They return NULL when memory has run out. */
SSL *tls_accept(SSL_CTX *context, const struct tls_identity *identity, bool with_h2);
/* The peer must prove that it is HOST, a canonical name or an address. */
SSL *tls_connect(SSL_CTX *context, const char *host, bool is_address, bool with_h2);

/*
 * Has SSL, from tls_connect, answer a request for a certificate. KEY and CHAIN are as above.
 * Returns NULL, or why it cannot.
 */
MUST_USE const char *tls_present(SSL *ssl, struct slice key, struct slice chain);
/* Wipes that key, which is of no use once the handshake is over. */
void tls_forget_key(SSL *ssl);
/* Whether the peer asked for a certificate, and there was none. Takes NULL. */
bool tls_lacked_certificate(const SSL *ssl);
/* Whether the last call on SSL failed because the peer wanted a certificate, or a better one. */
bool tls_certificate_was_refused(const SSL *ssl);

/* Has SSL, from tls_accept or tls_connect, offer PostgreSQL instead, and returns it. Takes NULL. */
SSL *tls_for_postgres(SSL *ssl);
/* Adds the peer's tls-server-end-point (RFC 5929) to OUT, if its certificate has one. */
void tls_add_end_point(const SSL *ssl, struct buf *out);

/* Makes SSL read from and write to WIRE, which must outlive it. */
MUST_USE bool tls_attach(SSL *ssl, struct buf_pair *wire);

enum tls_hello {
    TLS_HELLO_INVALID,
    TLS_HELLO_PARTIAL,
    TLS_HELLO_WHOLE,
};

/* Reads a connection's first BYTES without answering. NAME gets the server name, or "". */
MUST_USE enum tls_hello tls_peek_hello(SSL_CTX *context, struct slice bytes, char *name,
                                       size_t size);

/* Takes NULL. */
bool tls_chose_h2(const SSL *ssl);
/* The name that the client sent, or the empty slice. */
struct slice tls_server_name(const SSL *ssl);
/* Why the last call on SSL failed. The text is constant, and quotes nothing from the peer. */
const char *tls_error(const SSL *ssl);
