#include "net/tls.h"

#include "net/roots.h"

#include <malloc.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

/* Our own order, since a system configuration that prefers P-384 makes handshakes far dearer. */
#define GROUPS "X25519:P-256:P-384:P-521"
/*
 * A client sends a share for each group with a star. A server takes the client's first share that
 * it knows, so neither side spends a round trip on the choice.
 */
#define HYBRID_GROUPS "*X25519MLKEM768:*" GROUPS
#define TLS12_CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20:RSA+AESGCM:ECDHE+AES:!aNULL:!PSK"
#define TLS13_CIPHERS "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

struct tls_identity {
    size_t references;
    EVP_PKEY *key;
    X509 *leaf;
    STACK_OF(X509) * chain;
};

/* ALPN lists. An accepting SSL's application data is the one that it chooses from. */
static char h1_only[] = "\x08http/1.1";
static char h2_and_h1[] = "\x02h2\x08http/1.1";
static char postgres_only[] = "\x0apostgresql";
static BIO_METHOD *buffer_method;

/* A connecting SSL's application data is one of these once the peer has asked for a certificate. */
static char had_none[] = TLS_LACKS_CERTIFICATE;
static char had_one[] =
    "the origin refused the credential's client certificate: store one that it trusts, with its "
    "intermediates, with `vaultctl put NAME --host HOST --client-cert FILE --client-key FILE`";

/* OpenSSL's decoders free their copies of a key unwiped. Wiping always would slow every record. */
static _Thread_local bool is_reading_key;

static void *allocate(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return size > 0 ? malloc(size) : NULL;
}

static void release(void *memory, const char *file, int line)
{
    (void)file, (void)line;
    if (is_reading_key && memory != NULL)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

static void *reallocate(void *memory, size_t size, const char *file, int line)
{
    if (!is_reading_key && size > 0)
        return realloc(memory, size);
    void *moved = allocate(size, file, line);
    if (moved != NULL && memory != NULL)
        memcpy(moved, memory, size_min(size, malloc_usable_size(memory)));
    if (moved != NULL || size == 0)
        release(memory, file, line);
    return moved;
}

void tls_wipe_keys_on_free(void)
{
    ENSURE(CRYPTO_set_mem_functions(allocate, reallocate, release) == 1);
}

static int buffer_read(BIO *bio, char *out, size_t size, size_t *count)
{
    struct buf_pair *wire = BIO_get_data(bio);
    struct slice bytes = slice_head(buf_slice(&wire->in), size);
    BIO_clear_retry_flags(bio);
    *count = bytes.len;
    if (bytes.len == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(out, bytes.ptr, bytes.len);
    buf_drop(&wire->in, bytes.len);
    return 1;
}

static int buffer_write(BIO *bio, const char *bytes, size_t size, size_t *count)
{
    struct buf_pair *wire = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    buf_add(&wire->out, slice_make(bytes, size));
    *count = wire->out.failed ? 0 : size;
    return !wire->out.failed;
}

static long buffer_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

void tls_init(void)
{
    ENSURE(OPENSSL_init_ssl(OPENSSL_INIT_LOAD_SSL_STRINGS | OPENSSL_INIT_LOAD_CRYPTO_STRINGS,
                            NULL) == 1);
    buffer_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "buffers");
    ENSURE(buffer_method != NULL && BIO_meth_set_read_ex(buffer_method, buffer_read) == 1 &&
           BIO_meth_set_write_ex(buffer_method, buffer_write) == 1 &&
           BIO_meth_set_ctrl(buffer_method, buffer_control) == 1);
}

bool tls_attach(SSL *ssl, struct buf_pair *wire)
{
    BIO *bio = BIO_new(buffer_method);
    if (bio == NULL)
        return false;
    BIO_set_data(bio, wire);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    return true;
}

/* The library that is loaded decides: before 3.5, or in FIPS mode, it may lack the hybrid group. */
static bool set_groups(SSL_CTX *context)
{
    if (SSL_CTX_set1_groups_list(context, HYBRID_GROUPS) == 1)
        return true;
    ERR_clear_error();
    return SSL_CTX_set1_groups_list(context, GROUPS) == 1;
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    ENSURE(context != NULL && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1 &&
           set_groups(context) && SSL_CTX_set_cipher_list(context, TLS12_CIPHERS) == 1 &&
           SSL_CTX_set_ciphersuites(context, TLS13_CIPHERS) == 1);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return context;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_length,
                           const unsigned char *offered, unsigned offered_length, void *unused)
{
    (void)unused;
    const char *ours = SSL_get_app_data(ssl);
    unsigned char *match = NULL;
    if (offered_length == 0 ||
        SSL_select_next_proto(&match, chosen_length, (const unsigned char *)ours,
                              (unsigned)strlen(ours), offered,
                              offered_length) != OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_NOACK;
    *chosen = match;
    return SSL_TLSEXT_ERR_OK;
}

/* A handshake that has no protocols to choose from is only being peeked at. */
static int on_hello(SSL *ssl, int *alert, void *unused)
{
    (void)alert, (void)unused;
    return SSL_get_app_data(ssl) != NULL ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_RETRY;
}

SSL_CTX *tls_server_context(void)
{
    SSL_CTX *context = context_new(TLS_server_method());
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

static int on_certificate_request(SSL *ssl, void *unused)
{
    (void)unused;
    return SSL_set_app_data(ssl, SSL_get_certificate(ssl) != NULL ? had_one : had_none);
}

SSL_CTX *tls_client_context(struct slice trust)
{
    SSL_CTX *context = context_new(TLS_client_method());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_cb(context, on_certificate_request, NULL);
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(context);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
                                                X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    /* So that upstream.ca_file may hold an intermediate. */
    X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
    roots_install(context, trust);
    return context;
}

EVP_PKEY *tls_key_parse(struct slice key)
{
    const unsigned char *bytes = (const unsigned char *)key.ptr;
    is_reading_key = true;
    EVP_PKEY *parsed = d2i_AutoPrivateKey(NULL, &bytes, (long)key.len);
    is_reading_key = false;
    return parsed;
}

static bool add_certificate(struct tls_identity *identity, struct slice certificate)
{
    const unsigned char *bytes = (const unsigned char *)certificate.ptr;
    X509 *parsed = d2i_X509(NULL, &bytes, (long)certificate.len);
    if (identity->leaf == NULL) {
        identity->leaf = parsed;
    } else if (parsed != NULL && sk_X509_push(identity->chain, parsed) <= 0) {
        X509_free(parsed);
        return false;
    }
    return parsed != NULL;
}

struct tls_identity *identity_from_chain(EVP_PKEY *key, struct slice chain)
{
    if (key == NULL)
        return NULL;
    struct tls_identity *identity = must_alloc(sizeof *identity);
    *identity = (struct tls_identity){.references = 1, .key = key, .chain = sk_X509_new_null()};
    ENSURE(identity->chain != NULL && EVP_PKEY_up_ref(key) == 1);
    struct slice certificate;
    do {
        if (!slice_take_sized(&chain, sizeof(uint32_t), &certificate) ||
            !add_certificate(identity, certificate)) {
            tls_identity_release(identity);
            return NULL;
        }
    } while (chain.len > 0);
    return identity;
}

struct tls_identity *tls_identity_hold(struct tls_identity *identity)
{
    identity->references++;
    return identity;
}

void tls_identity_release(struct tls_identity *identity)
{
    if (identity == NULL || --identity->references > 0)
        return;
    EVP_PKEY_free(identity->key);
    X509_free(identity->leaf);
    sk_X509_pop_free(identity->chain, X509_free);
    free(identity);
}

SSL *tls_accept(SSL_CTX *context, const struct tls_identity *identity, bool with_h2)
{
    SSL *ssl = SSL_new(context);
    if (ssl == NULL || SSL_set_app_data(ssl, with_h2 ? h2_and_h1 : h1_only) != 1 ||
        SSL_use_cert_and_key(ssl, identity->leaf, identity->key, identity->chain, 1) != 1) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_accept_state(ssl);
    return ssl;
}

static bool expect_peer(SSL *ssl, const char *host, bool is_address)
{
    /* An empty name would turn the check off, and a leading dot would match subdomains. */
    ENSURE(host[0] != '\0' && host[0] != '.');
    if (is_address)
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) == 1;
    return X509_VERIFY_PARAM_set1_host(SSL_get0_param(ssl), host, 0) == 1 &&
           SSL_set_tlsext_host_name(ssl, host) == 1;
}

SSL *tls_connect(SSL_CTX *context, const char *host, bool is_address, bool with_h2)
{
    const char *ours = with_h2 ? h2_and_h1 : h1_only;
    SSL *ssl = SSL_new(context);
    if (ssl == NULL || !expect_peer(ssl, host, is_address) ||
        SSL_set_alpn_protos(ssl, (const unsigned char *)ours, (unsigned)strlen(ours)) != 0) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_connect_state(ssl);
    return ssl;
}

SSL *tls_for_postgres(SSL *ssl)
{
    if (ssl == NULL ||
        (SSL_is_server(ssl) ? SSL_set_app_data(ssl, postgres_only) == 1
                            : SSL_set_alpn_protos(ssl, (const unsigned char *)postgres_only,
                                                  (unsigned)strlen(postgres_only)) == 0))
        return ssl;
    SSL_free(ssl);
    return NULL;
}

void tls_add_end_point(const SSL *ssl, struct buf *out)
{
    X509 *certificate = SSL_get0_peer_certificate(ssl);
    unsigned char hash[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    int id = NID_undef;
    if (certificate == NULL || X509_get_signature_info(certificate, &id, NULL, NULL, NULL) != 1)
        return;
    const EVP_MD *digest = EVP_get_digestbynid(id == NID_md5 || id == NID_sha1 ? NID_sha256 : id);
    if (digest != NULL && X509_digest(certificate, digest, hash, &size) == 1)
        buf_add(out, slice_make(hash, size));
}

const char *tls_present(SSL *ssl, struct slice key, struct slice chain)
{
    EVP_PKEY *parsed = tls_key_parse(key);
    struct tls_identity *identity = identity_from_chain(parsed, chain);
    const char *fault = NULL;
    ERR_clear_error();
    is_reading_key = true;
    if (identity != NULL && X509_cmp_current_time(X509_get0_notAfter(identity->leaf)) < 0)
        fault = "the credential's client certificate has expired: store a new one with `vaultctl "
                "put NAME --host HOST --client-cert FILE --client-key FILE`";
    else if (identity == NULL ||
             SSL_use_cert_and_key(ssl, identity->leaf, identity->key, identity->chain, 1) != 1)
        fault = "OpenSSL will not use the credential's client certificate: store one whose chain "
                "has no weak key or SHA-1 signature";
    tls_identity_release(identity);
    EVP_PKEY_free(parsed);
    is_reading_key = false;
    return fault;
}

void tls_forget_key(SSL *ssl)
{
    SSL_certs_clear(ssl);
}

bool tls_lacked_certificate(const SSL *ssl)
{
    return ssl != NULL && SSL_get_app_data(ssl) == had_none;
}

bool tls_certificate_was_refused(const SSL *ssl)
{
    if (SSL_is_server(ssl) || SSL_get_app_data(ssl) == NULL)
        return false;
    switch (ERR_GET_REASON(ERR_peek_error()) - SSL_AD_REASON_OFFSET) {
    case SSL_AD_HANDSHAKE_FAILURE:
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
    case SSL_AD_CERTIFICATE_REVOKED:
    case SSL_AD_CERTIFICATE_EXPIRED:
    case SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_CERTIFICATE_REQUIRED:
    case SSL_AD_UNKNOWN_CA:
    case SSL_AD_ACCESS_DENIED:
    case SSL_AD_DECRYPT_ERROR:
        return true;
    default:
        return false;
    }
}

/* The extension is a list that may hold one name, of type 0. */
static bool read_hello_name(SSL *ssl, char *name, size_t size)
{
    const unsigned char *bytes = NULL;
    size_t length = 0;
    name[0] = '\0';
    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &bytes, &length) != 1)
        return true;
    struct slice extension = slice_make(bytes, length);
    struct slice list;
    struct slice text;
    uint64_t type = 0;
    return slice_take_sized(&extension, 2, &list) && extension.len == 0 &&
           slice_take_number(&list, 1, &type) && type == TLSEXT_NAMETYPE_host_name &&
           slice_take_sized(&list, 2, &text) && list.len == 0 && slice_to_text(text, name, size);
}

enum tls_hello tls_peek_hello(SSL_CTX *context, struct slice bytes, char *name, size_t size)
{
    struct buf_pair wire = {0};
    enum tls_hello hello = TLS_HELLO_INVALID;
    SSL *ssl = SSL_new(context);
    buf_add(&wire.in, bytes);
    ERR_clear_error();
    if (ssl != NULL && !wire.in.failed && tls_attach(ssl, &wire)) {
        int error = SSL_get_error(ssl, SSL_accept(ssl));
        if (error == SSL_ERROR_WANT_READ)
            hello = TLS_HELLO_PARTIAL;
        else if (error == SSL_ERROR_WANT_CLIENT_HELLO_CB && read_hello_name(ssl, name, size))
            hello = TLS_HELLO_WHOLE;
    }
    SSL_free(ssl);
    buf_free(&wire.in);
    buf_free(&wire.out);
    return hello;
}

bool tls_chose_h2(const SSL *ssl)
{
    const unsigned char *chosen = NULL;
    unsigned length = 0;
    if (ssl != NULL)
        SSL_get0_alpn_selected(ssl, &chosen, &length);
    return slice_is(slice_make(chosen, length), "h2");
}

struct slice tls_server_name(const SSL *ssl)
{
    return slice_of(SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name));
}

const char *tls_error(const SSL *ssl)
{
    long verdict = SSL_get_verify_result(ssl);
    if (verdict != X509_V_OK)
        return X509_verify_cert_error_string(verdict);
    if (tls_certificate_was_refused(ssl))
        return SSL_get_app_data(ssl);
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return reason != NULL ? reason : "TLS failed";
}
