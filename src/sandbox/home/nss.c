#include "sandbox/home/nss.h"

#include "base/file.h"
#include "config.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <sqlite3.h>
#include <unistd.h>

/*
 * A row is a PKCS #11 object, and a column is "a" and an attribute's number in hexadecimal:
 *
 *   a0 class        a1 on a token   a2 private   a3 label      a11 the certificate
 *   a80 its type    a81 issuer      a82 serial   a101 subject  a102 id        a170 modifiable
 *   ace536358 to ace53635b  trust for servers, clients, code and mail
 *   ace536360 step-up       ace5363b4 the certificate's SHA-1
 */
static const char schema[] =
    "CREATE TABLE nssPublic (id PRIMARY KEY UNIQUE ON CONFLICT ABORT, a0, a1, a2, a3, a11, a80, "
    "a81, a82, a101, a102, a170, ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4, "
    "ace5363b5)";

/* The certificate, and a trust object: ce534352 is a trusted issuer, ce534353 "must verify". */
static const char insert[] =
    "INSERT INTO nssPublic VALUES "
    "(2 * ?1, x'00000001', x'01', x'00', CAST('vaultproxy ' || ?1 AS BLOB), ?2, x'00000000', ?3, "
    "?4, ?5, ?6, x'01', NULL, NULL, NULL, NULL, NULL, NULL, NULL), "
    "(2 * ?1 + 1, x'ce534353', x'01', x'00', x'a5005a', NULL, NULL, ?3, ?4, NULL, NULL, x'01', "
    "x'ce534352', x'ce534353', x'ce534353', x'ce534353', x'00', ?6, NULL)";

static bool bind_der(sqlite3_stmt *statement, int index, const void *value, const ASN1_ITEM *type)
{
    uint8_t *der = NULL;
    int length = ASN1_item_i2d(value, &der, type);
    bool ok = length > 0 &&
              sqlite3_bind_blob(statement, index, der, length, SQLITE_TRANSIENT) == SQLITE_OK;
    OPENSSL_free(der);
    return ok;
}

static bool add_certificate(sqlite3 *database, const X509 *certificate, int number)
{
    uint8_t digest[SHA_DIGEST_LENGTH];
    sqlite3_stmt *statement = NULL;
    bool ok =
        X509_digest(certificate, EVP_sha1(), digest, NULL) == 1 &&
        sqlite3_prepare_v2(database, insert, -1, &statement, NULL) == SQLITE_OK &&
        sqlite3_bind_int(statement, 1, number) == SQLITE_OK &&
        bind_der(statement, 2, certificate, ASN1_ITEM_rptr(X509)) &&
        bind_der(statement, 3, X509_get_issuer_name(certificate), ASN1_ITEM_rptr(X509_NAME)) &&
        bind_der(statement, 4, X509_get0_serialNumber(certificate), ASN1_ITEM_rptr(ASN1_INTEGER)) &&
        bind_der(statement, 5, X509_get_subject_name(certificate), ASN1_ITEM_rptr(X509_NAME)) &&
        sqlite3_bind_blob(statement, 6, digest, sizeof digest, SQLITE_STATIC) == SQLITE_OK &&
        sqlite3_step(statement) == SQLITE_DONE;
    sqlite3_finalize(statement);
    return ok;
}

#ifdef HAVE_SQLITE3_SERIALIZE
static bool add_image(sqlite3 *database, struct buf *out)
{
    sqlite3_int64 size = 0;
    uint8_t *bytes = sqlite3_serialize(database, "main", &size, 0);
    if (bytes == NULL)
        return false;
    buf_add(out, slice_make(bytes, (size_t)size));
    sqlite3_free(bytes);
    return true;
}
#else
static bool add_image(sqlite3 *database, struct buf *out)
{
    char path[] = "/tmp/vaultproxy-nss.XXXXXX";
    int fd = mkstemp(path);
    if (fd < 0)
        return false;
    struct error unused;
    char *copy = must_format("VACUUM INTO '%s'", path);
    bool ok = sqlite3_exec(database, copy, NULL, NULL, NULL) == SQLITE_OK &&
              file_read_fd(fd, path, out, &unused);
    free(copy);
    close(fd);
    (void)unlink(path);
    return ok;
}
#endif

bool nss_database_make(const char *ca, struct buf *out)
{
    sqlite3 *database = NULL;
    BIO *file = BIO_new_file(ca, "r");
    bool ok = file != NULL && sqlite3_open(":memory:", &database) == SQLITE_OK &&
              sqlite3_exec(database, schema, NULL, NULL, NULL) == SQLITE_OK;
    X509 *certificate = NULL;
    for (int i = 1; ok && (certificate = PEM_read_bio_X509(file, NULL, NULL, "")) != NULL; i++) {
        ok = add_certificate(database, certificate, i);
        X509_free(certificate);
    }
    ok = ok && add_image(database, out);
    sqlite3_close(database);
    BIO_free(file);
    ERR_clear_error();
    return ok;
}
