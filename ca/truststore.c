/* The Java trust store of ca.h. */
#include "ca/ca.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>

/* Java ignores a certificate that lacks this attribute of Oracle's. */
#define TRUSTED_KEY_USAGE "2.16.840.1.113894.746875.1.1"
#define NO_ENCRYPTION (-1)

static bool add_trusted(STACK_OF(PKCS12_SAFEBAG) * *bags, X509 *certificate, size_t number)
{
    char alias[32];
    text_format(alias, sizeof alias, "root-%zu", number);
    const void *any_usage = OBJ_nid2obj(NID_anyExtendedKeyUsage);
    PKCS12_SAFEBAG *bag = PKCS12_add_cert(bags, certificate);
    return bag != NULL && PKCS12_add_friendlyname_asc(bag, alias, -1) == 1 &&
           PKCS12_add1_attr_by_txt(bag, TRUSTED_KEY_USAGE, V_ASN1_OBJECT, any_usage, -1) == 1;
}

static X509 *read_next(BIO *from, OSSL_LIB_CTX *library)
{
    X509 *next = X509_new_ex(library, NULL);
    if (next != NULL && PEM_read_bio_X509(from, &next, NULL, "") != NULL)
        return next;
    X509_free(next);
    return NULL;
}

/*
 * Decoding a public key is most of what OpenSSL spends on reading a certificate, and these are only
 * copied. In a library context that has no algorithms, it leaves the key as it is.
 */
static bool add_all(STACK_OF(PKCS12_SAFEBAG) * *bags, struct slice bundle)
{
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    OSSL_PROVIDER *provider = library != NULL ? OSSL_PROVIDER_load(library, "null") : NULL;
    ENSURE(provider != NULL);
    BIO *from = BIO_new_mem_buf(bundle.ptr, (int)bundle.len);
    bool ok = from != NULL;
    X509 *next = NULL;
    for (size_t number = 1; ok && (next = read_next(from, library)) != NULL;) {
        ok = add_trusted(bags, next, number++);
        X509_free(next);
    }
    BIO_free(from);
    OSSL_PROVIDER_unload(provider);
    OSSL_LIB_CTX_free(library);
    return ok && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
}

bool ca_trust_store(struct slice bundle, struct buf *out, struct error *error)
{
    STACK_OF(PKCS12_SAFEBAG) *bags = NULL;
    STACK_OF(PKCS7) *safes = NULL;
    PKCS12 *store = NULL;
    unsigned char *der = NULL;
    ERR_clear_error();
    if (add_all(&bags, bundle) && PKCS12_add_safe(&safes, bags, NO_ENCRYPTION, 0, NULL) == 1)
        store = PKCS12_add_safes(safes, 0);
    int size = store != NULL ? i2d_PKCS12(store, &der) : 0;
    if (size > 0)
        buf_add(out, slice_make(der, (size_t)size));
    OPENSSL_free(der);
    PKCS12_free(store);
    sk_PKCS7_pop_free(safes, PKCS7_free);
    sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free);
    ERR_clear_error();
    return (size > 0 && !out->failed) ||
           FAIL(error, "cannot make Java's trust store: check the system's root certificates");
}
