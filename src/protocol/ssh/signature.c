#include "protocol/ssh/signature.h"

#include "protocol/ssh/wire.h"

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>

const struct ssh_algorithm *ssh_algorithm_find(struct slice name, struct slice blob)
{
    const struct ssh_algorithm *algorithm = NULL;
    for (size_t i = 0; (algorithm = ssh_algorithm_at(i)) != NULL; i++) {
        if (slice_is(name, algorithm->name) && slice_is(ssh_blob_type(blob), algorithm->key_type))
            break;
    }
    return algorithm;
}

static void add_ecdsa(struct buf *out, const uint8_t *der, size_t size)
{
    struct buf numbers = {0};
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)size);
    ssh_add_mpint(&numbers, pair != NULL ? ECDSA_SIG_get0_r(pair) : NULL);
    ssh_add_mpint(&numbers, pair != NULL ? ECDSA_SIG_get0_s(pair) : NULL);
    ssh_add_buf(out, &numbers);
    ECDSA_SIG_free(pair);
}

bool ssh_sign(EVP_PKEY *key, const struct ssh_algorithm *algorithm, struct slice data,
              struct buf *out)
{
    uint8_t bytes[SSH_LARGEST_MPINT];
    size_t size = sizeof bytes;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context != NULL &&
              EVP_DigestSignInit_ex(context, NULL, algorithm->digest, NULL, NULL, key, NULL) == 1 &&
              EVP_DigestSign(context, bytes, &size, (const uint8_t *)data.ptr, data.len) == 1;
    ssh_add(out, slice_of(algorithm->name));
    if (ok && algorithm->curve != NULL)
        add_ecdsa(out, bytes, size);
    else if (ok)
        ssh_add(out, slice_make(bytes, size));
    EVP_MD_CTX_free(context);
    ERR_clear_error();
    return ok && !out->failed;
}

static bool ecdsa_to_der(struct slice numbers, struct buf *out)
{
    ECDSA_SIG *pair = ECDSA_SIG_new();
    BIGNUM *r = ssh_take_mpint(&numbers);
    BIGNUM *s = ssh_take_mpint(&numbers);
    uint8_t *der = NULL;
    int size = 0;
    if (pair != NULL && numbers.len == 0 && ECDSA_SIG_set0(pair, r, s) == 1) {
        size = i2d_ECDSA_SIG(pair, &der);
    } else {
        BN_free(r);
        BN_free(s);
    }
    if (size > 0)
        buf_add(out, slice_make(der, (size_t)size));
    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
    return size > 0;
}

/* Some servers leave out the zeros with which an RSA signature starts. */
static bool to_openssl(const EVP_PKEY *key, struct slice bytes, struct buf *out)
{
    if (EVP_PKEY_is_a(key, "EC"))
        return ecdsa_to_der(bytes, out);
    for (size_t i = bytes.len; EVP_PKEY_is_a(key, "RSA") && i < (size_t)EVP_PKEY_get_size(key); i++)
        buf_add_byte(out, 0);
    buf_add(out, bytes);
    return true;
}

bool ssh_verify(struct slice blob, struct slice data, struct slice signature)
{
    struct slice name;
    struct slice bytes;
    struct buf plain = {0};
    if (!ssh_take(&signature, &name) || !ssh_take(&signature, &bytes) || signature.len > 0)
        return false;
    const struct ssh_algorithm *algorithm = ssh_algorithm_find(name, blob);
    EVP_PKEY *key = algorithm != NULL ? ssh_key_read_blob(blob) : NULL;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok =
        key != NULL && context != NULL && to_openssl(key, bytes, &plain) &&
        EVP_DigestVerifyInit_ex(context, NULL, algorithm->digest, NULL, NULL, key, NULL) == 1 &&
        EVP_DigestVerify(context, (const uint8_t *)buf_slice(&plain).ptr, buf_len(&plain),
                         (const uint8_t *)data.ptr, data.len) == 1;
    buf_free(&plain);
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    ERR_clear_error();
    return ok;
}
