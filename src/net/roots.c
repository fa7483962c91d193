#include "net/roots.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>

#define ROOTS_TAG 0x726f6f74
#define ASN1_HEADER_ERROR 0x80

struct root {
    struct root *next;
    X509_NAME *subject;
    unsigned char *der;
    long size;
};

struct roots {
    uint32_t tag;
    pthread_mutex_t lock;
    struct root *waiting; /* those that are not yet in the store, in the file's order */
};

/* Moves AT into the next element, and gives its class and the length of its content. */
static bool enter(const unsigned char **at, const unsigned char *end, int *class, long *length)
{
    int tag = 0;
    return (ASN1_get_object(at, length, &tag, class, end - *at) & ASN1_HEADER_ERROR) == 0;
}

/* RFC 5280, 4.1: it follows the version, if any, and serial, signature, issuer and validity. */
static X509_NAME *read_subject(const unsigned char *at, long size)
{
    const unsigned char *end = at + size;
    int class = 0;
    long length = 0;
    for (int depth = 0; depth < 2; depth++) {
        if (!enter(&at, end, &class, &length))
            return NULL;
    }
    for (int fields = 0; fields < 4; at += length) {
        if (!enter(&at, end, &class, &length))
            return NULL;
        fields += class == V_ASN1_UNIVERSAL;
    }
    return d2i_X509_NAME(NULL, &at, end - at);
}

static void root_free(struct root *root)
{
    X509_NAME_free(root->subject);
    OPENSSL_free(root->der);
    free(root);
}

static struct root *read_roots(struct slice pem)
{
    BIO *text = BIO_new_mem_buf(pem.len > 0 ? pem.ptr : "", (int)pem.len);
    ENSURE(text != NULL);
    struct root *first = NULL;
    struct root **last = &first;
    unsigned char *der = NULL;
    long size = 0;
    while (PEM_bytes_read_bio(&der, &size, NULL, PEM_STRING_X509_TRUSTED, text, NULL, "") == 1) {
        struct root *root = must_alloc(sizeof *root);
        *root = (struct root){NULL, read_subject(der, size), der, size};
        if (root->subject == NULL) {
            root_free(root);
            continue;
        }
        *last = root;
        last = &root->next;
    }
    BIO_free(text);
    ERR_clear_error();
    return first;
}

/* Chains may be partial, so any of these ends a path, and its own issuer is not needed. */
static void admit(struct roots *roots, X509_STORE *store, const X509 *offered)
{
    for (struct root **place = &roots->waiting; *place != NULL;) {
        struct root *root = *place;
        if (X509_NAME_cmp(root->subject, X509_get_issuer_name(offered)) != 0 &&
            X509_NAME_cmp(root->subject, X509_get_subject_name(offered)) != 0) {
            place = &root->next;
            continue;
        }
        const unsigned char *der = root->der;
        X509 *certificate = d2i_X509_AUX(NULL, &der, root->size);
        /* OpenSSL fills this cache at first use, which would be on several threads at once. */
        if (certificate != NULL)
            (void)X509_get_extension_flags(certificate);
        bool added = certificate != NULL && X509_STORE_add_cert(store, certificate) == 1;
        X509_free(certificate);
        if (added) {
            *place = root->next;
            root_free(root);
        } else {
            place = &root->next; /* Memory may have been short, so it is tried again. */
        }
    }
}

static int verify(X509_STORE_CTX *check, void *argument)
{
    struct roots *roots = tag_check(argument, ROOTS_TAG);
    STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(check); /* the leaf is its first */
    ERR_set_mark();
    pthread_mutex_lock(&roots->lock);
    for (int i = 0; i < sk_X509_num(chain); i++)
        admit(roots, X509_STORE_CTX_get0_store(check), sk_X509_value(chain, i));
    pthread_mutex_unlock(&roots->lock);
    ERR_pop_to_mark();
    return X509_verify_cert(check) == 1;
}

static void roots_free(void *context, void *data, CRYPTO_EX_DATA *all, int index, long number,
                       void *pointer)
{
    (void)context, (void)all, (void)index, (void)number, (void)pointer;
    if (data == NULL)
        return;
    struct roots *roots = tag_check(data, ROOTS_TAG);
    while (roots->waiting != NULL) {
        struct root *root = roots->waiting;
        roots->waiting = root->next;
        root_free(root);
    }
    pthread_mutex_destroy(&roots->lock);
    free(roots);
}

/* Connections outlive a reload and keep their context, so the context owns its roots. */
static int slot;

static void reserve_slot(void)
{
    slot = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, roots_free);
}

void roots_install(SSL_CTX *context, struct slice pem)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, reserve_slot);
    struct roots *roots = must_alloc(sizeof *roots);
    *roots = (struct roots){ROOTS_TAG, PTHREAD_MUTEX_INITIALIZER, read_roots(pem)};
    ENSURE(slot >= 0 && SSL_CTX_set_ex_data(context, slot, roots) == 1);
    SSL_CTX_set_cert_verify_callback(context, verify, roots);
}
