/* The trust bundles of ca.h. */
#include "ca/ca.h"

#include "base/file.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

#define LARGEST_FILE ((size_t)8 << 20)

static const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Alpine, Arch */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora, RHEL */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem", /* openSUSE */
    "/etc/ssl/cert.pem",
};

static void add_lines(struct buf *out, struct slice text)
{
    buf_add(out, text);
    if (text.len > 0 && !slice_ends(text, "\n"))
        buf_add_byte(out, '\n');
}

static bool add_system_roots(struct buf *out, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(system_bundles); i++) {
        if (access(system_bundles[i], F_OK) != 0)
            continue;
        struct buf text = {.limit = LARGEST_FILE};
        bool ok = file_read(system_bundles[i], &text, error);
        add_lines(out, buf_slice(&text));
        buf_free(&text);
        return ok;
    }
    return true;
}

static bool check_room(const struct buf *out, struct error *error)
{
    return !out->failed || FAIL(error, "the trust bundle does not fit into memory");
}

bool ca_bundle_for_sandbox(struct slice certificate, struct buf *out, struct error *error)
{
    if (!add_system_roots(out, error))
        return false;
    add_lines(out, certificate);
    return check_room(out, error);
}

/* Writes the certificates afresh, so that a key kept in the same file never reaches the gateway. */
static bool copy_certificates(BIO *from, BIO *to, const char *path, struct error *error)
{
    size_t count = 0;
    ERR_clear_error();
    for (X509 *next; (next = PEM_read_bio_X509_AUX(from, NULL, NULL, "")) != NULL; count++) {
        /* The plain form would lose what `openssl x509 -addreject` or `-addtrust` recorded. */
        bool is_marked =
            X509_get0_reject_objects(next) != NULL || X509_get0_trust_objects(next) != NULL;
        int written = is_marked ? PEM_write_bio_X509_AUX(to, next) : PEM_write_bio_X509(to, next);
        X509_free(next);
        if (written != 1)
            return FAIL(error, "%s does not fit into memory", path);
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return FAIL(error, "certificate %zu in %s is damaged; export it again", count + 1, path);
    return count > 0 || FAIL(error,
                             "%s holds no PEM certificate; if it is DER, convert it with "
                             "`openssl x509 -inform der`",
                             path);
}

static bool add_certificates(struct buf *out, struct slice pem, const char *path,
                             struct error *error)
{
    BIO *from = BIO_new_mem_buf(pem.ptr, (int)pem.len);
    BIO *to = BIO_new(BIO_s_mem());
    BUF_MEM *text = NULL;
    ENSURE(from != NULL && to != NULL && BIO_get_mem_ptr(to, &text) == 1);
    bool ok = copy_certificates(from, to, path, error);
    if (ok)
        buf_add(out, slice_make(text->data, text->length));
    BIO_free(from);
    BIO_free(to);
    ERR_clear_error();
    return ok;
}

bool ca_bundle_for_upstream(const char *ca_file, struct buf *out, struct error *error)
{
    if (!add_system_roots(out, error))
        return false;
    if (ca_file == NULL)
        return check_room(out, error);
    struct buf pem = {.limit = LARGEST_FILE, .secret = true};
    bool ok =
        file_read(ca_file, &pem, error) && add_certificates(out, buf_slice(&pem), ca_file, error);
    buf_free(&pem);
    if (!ok)
        error_prefix(error, "upstream.ca_file");
    return ok && check_room(out, error);
}
