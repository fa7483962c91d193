#include "protocol/ssh/key.h"

#include "base/encode.h"
#include "protocol/ssh/wire.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>

#define ED25519_SIZE ((size_t)32)
#define LARGEST_POINT 133
#define LARGEST_FILE ((size_t)32 << 10)
#define SMALLEST_RSA_BITS 2048
#define OPENSSH_BEGIN "-----BEGIN OPENSSH PRIVATE KEY-----"
#define HAS_PASSPHRASE                                                                             \
    "the SSH key has a passphrase: copy its file, remove the passphrase from the copy with "       \
    "`ssh-keygen -p -N '' -f COPY`, and store that"
#define UNUSABLE                                                                                   \
    "the SSH key is damaged, or is not Ed25519, ECDSA or RSA of 2048 to 8192 bits: make one with " \
    "`ssh-keygen -t ed25519`"

static const struct ssh_algorithm algorithms[] = {
    {"ssh-ed25519", "ssh-ed25519", "ED25519", NULL, NULL, NULL},
    {"ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256", "EC", "SHA256", "nistp256", "prime256v1"},
    {"ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384", "EC", "SHA384", "nistp384", "secp384r1"},
    {"ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521", "EC", "SHA512", "nistp521", "secp521r1"},
    {"rsa-sha2-512", "ssh-rsa", "RSA", "SHA512", NULL, NULL},
    {"rsa-sha2-256", "ssh-rsa", "RSA", "SHA256", NULL, NULL},
};

const struct ssh_algorithm *ssh_algorithm_at(size_t index)
{
    return index < COUNT_OF(algorithms) ? &algorithms[index] : NULL;
}

const struct ssh_algorithm *ssh_algorithm_for(struct slice key_type)
{
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        if (slice_is(key_type, algorithms[i].key_type))
            return &algorithms[i];
    }
    return NULL;
}

struct slice ssh_blob_type(struct slice blob)
{
    struct slice type;
    return ssh_take(&blob, &type) ? type : SLICE("");
}

void ssh_blob_format(struct buf *out, struct slice blob)
{
    buf_add(out, ssh_blob_type(blob));
    buf_add_byte(out, ' ');
    base64_encode(out, blob);
}

/* OpenSSL borrows a key's numbers until the key is made. */
struct parts {
    OSSL_PARAM_BLD *builder;
    BIGNUM *numbers[8];
    size_t count;
};

/* Takes NUMBER, which may be NULL. */
static bool add_number(struct parts *parts, const char *name, BIGNUM *number)
{
    ENSURE(parts->count < COUNT_OF(parts->numbers));
    parts->numbers[parts->count++] = number;
    return number != NULL && OSSL_PARAM_BLD_push_BN(parts->builder, name, number) == 1;
}

static bool take_number(struct parts *parts, const char *name, struct slice *rest)
{
    return add_number(parts, name, ssh_take_mpint(rest));
}

static bool add_bytes(struct parts *parts, const char *name, struct slice bytes)
{
    return OSSL_PARAM_BLD_push_octet_string(parts->builder, name, bytes.ptr, bytes.len) == 1;
}

static bool take_ed25519(struct parts *parts, struct slice *rest, bool is_private)
{
    struct slice bytes;
    if (!ssh_take(rest, &bytes) || bytes.len != ED25519_SIZE)
        return false;
    if (!is_private)
        return add_bytes(parts, OSSL_PKEY_PARAM_PUB_KEY, bytes);
    return ssh_take(rest, &bytes) && bytes.len == 2 * ED25519_SIZE &&
           add_bytes(parts, OSSL_PKEY_PARAM_PRIV_KEY, slice_head(bytes, ED25519_SIZE));
}

static bool take_ecdsa(struct parts *parts, const struct ssh_algorithm *algorithm,
                       struct slice *rest, bool is_private)
{
    struct slice point;
    return ssh_take_word(rest, algorithm->curve) && ssh_take(rest, &point) && point.len > 1 &&
           OSSL_PARAM_BLD_push_utf8_string(parts->builder, OSSL_PKEY_PARAM_GROUP_NAME,
                                           algorithm->group, 0) == 1 &&
           add_bytes(parts, OSSL_PKEY_PARAM_PUB_KEY, point) &&
           (!is_private || take_number(parts, OSSL_PKEY_PARAM_PRIV_KEY, rest));
}

/* OpenSSH's file lacks the exponent of each prime. Returns NULL if it cannot be had. */
static BIGNUM *exponent_for(const BIGNUM *exponent, const BIGNUM *prime)
{
    BN_CTX *context = BN_CTX_new();
    BIGNUM *less = BN_dup(prime);
    BIGNUM *result = BN_new();
    if (context == NULL || less == NULL || result == NULL || BN_sub_word(less, 1) != 1 ||
        BN_mod(result, exponent, less, context) != 1) {
        BN_clear_free(result);
        result = NULL;
    }
    BN_clear_free(less);
    BN_CTX_free(context);
    return result;
}

static bool take_rsa(struct parts *parts, struct slice *rest, bool is_private)
{
    BIGNUM *const *taken = parts->numbers;
    if (!is_private)
        return take_number(parts, OSSL_PKEY_PARAM_RSA_E, rest) &&
               take_number(parts, OSSL_PKEY_PARAM_RSA_N, rest);
    return take_number(parts, OSSL_PKEY_PARAM_RSA_N, rest) &&
           take_number(parts, OSSL_PKEY_PARAM_RSA_E, rest) &&
           take_number(parts, OSSL_PKEY_PARAM_RSA_D, rest) &&
           take_number(parts, OSSL_PKEY_PARAM_RSA_COEFFICIENT1, rest) &&
           take_number(parts, OSSL_PKEY_PARAM_RSA_FACTOR1, rest) &&
           take_number(parts, OSSL_PKEY_PARAM_RSA_FACTOR2, rest) &&
           add_number(parts, OSSL_PKEY_PARAM_RSA_EXPONENT1, exponent_for(taken[2], taken[4])) &&
           add_number(parts, OSSL_PKEY_PARAM_RSA_EXPONENT2, exponent_for(taken[2], taken[5]));
}

static EVP_PKEY *make_key(const char *family, OSSL_PARAM_BLD *builder, bool is_private)
{
    EVP_PKEY *key = NULL;
    OSSL_PARAM *params = OSSL_PARAM_BLD_to_param(builder);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, family, NULL);
    if (params != NULL && context != NULL && EVP_PKEY_fromdata_init(context) == 1)
        (void)EVP_PKEY_fromdata(context, &key, is_private ? EVP_PKEY_KEYPAIR : EVP_PKEY_PUBLIC_KEY,
                                params);
    for (OSSL_PARAM *param = params; param != NULL && param->key != NULL; param++)
        OPENSSL_cleanse(param->data, param->data_size);
    OSSL_PARAM_free(params);
    EVP_PKEY_CTX_free(context);
    return key;
}

static EVP_PKEY *take_key(struct slice *rest, bool is_private)
{
    struct slice type;
    const struct ssh_algorithm *algorithm = ssh_take(rest, &type) ? ssh_algorithm_for(type) : NULL;
    struct parts parts = {.builder = OSSL_PARAM_BLD_new()};
    bool ok = algorithm != NULL && parts.builder != NULL;
    if (ok && algorithm->digest == NULL)
        ok = take_ed25519(&parts, rest, is_private);
    else if (ok)
        ok = algorithm->curve != NULL ? take_ecdsa(&parts, algorithm, rest, is_private)
                                      : take_rsa(&parts, rest, is_private);
    EVP_PKEY *key = ok ? make_key(algorithm->family, parts.builder, is_private) : NULL;
    OSSL_PARAM_BLD_free(parts.builder);
    for (size_t i = 0; i < parts.count; i++)
        BN_clear_free(parts.numbers[i]);
    return key;
}

static const struct ssh_algorithm *algorithm_of(const EVP_PKEY *key)
{
    char group[32] = "";
    (void)EVP_PKEY_get_group_name(key, group, sizeof group, NULL);
    if (EVP_PKEY_is_a(key, "RSA") && EVP_PKEY_get_bits(key) < SMALLEST_RSA_BITS)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        if (EVP_PKEY_is_a(key, algorithms[i].family) &&
            (algorithms[i].group == NULL || strcmp(group, algorithms[i].group) == 0))
            return &algorithms[i];
    }
    return NULL;
}

static void write_number(struct buf *out, const EVP_PKEY *key, const char *name)
{
    BIGNUM *number = NULL;
    (void)EVP_PKEY_get_bn_param(key, name, &number);
    ssh_add_mpint(out, number);
    BN_free(number);
}

bool ssh_key_write_blob(const EVP_PKEY *key, struct buf *out)
{
    const struct ssh_algorithm *algorithm = algorithm_of(key);
    uint8_t point[LARGEST_POINT];
    size_t size = 0;
    if (algorithm == NULL)
        return false;
    ssh_add(out, slice_of(algorithm->key_type));
    if (EVP_PKEY_is_a(key, "RSA")) {
        write_number(out, key, OSSL_PKEY_PARAM_RSA_E);
        write_number(out, key, OSSL_PKEY_PARAM_RSA_N);
        return !out->failed;
    }
    /* SSH's points are never compressed, though a PEM file's may be. */
    const char *name =
        algorithm->curve != NULL ? OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY : OSSL_PKEY_PARAM_PUB_KEY;
    if (EVP_PKEY_get_octet_string_param(key, name, point, sizeof point, &size) != 1)
        return false;
    if (algorithm->curve != NULL)
        ssh_add(out, slice_of(algorithm->curve));
    ssh_add(out, slice_make(point, size));
    return !out->failed;
}

/* Takes KEY, and returns it if SSH can name it. Unless BLOB is NULL, that must be its name. */
static EVP_PKEY *keep_if_sound(EVP_PKEY *key, const struct slice *blob)
{
    struct buf own = {0};
    if (key == NULL || !ssh_key_write_blob(key, &own) ||
        (blob != NULL && !slice_equal(buf_slice(&own), *blob))) {
        EVP_PKEY_free(key);
        key = NULL;
    }
    buf_free(&own);
    ERR_clear_error();
    return key;
}

EVP_PKEY *ssh_key_read_blob(struct slice blob)
{
    struct slice rest = blob;
    return keep_if_sound(take_key(&rest, false), &blob);
}

/* OpenSSH's PROTOCOL.key describes these bytes. */
static EVP_PKEY *read_openssh_bytes(struct slice rest, struct error *error)
{
    struct slice magic;
    struct slice cipher;
    struct slice skipped;
    struct slice blob;
    struct slice secret;
    uint64_t count = 0;
    if (!slice_take(&rest, sizeof "openssh-key-v1", &magic) ||
        !slice_equal(magic, SLICE("openssh-key-v1\0")) || !ssh_take(&rest, &cipher))
        return NULL;
    if (!slice_is(cipher, "none")) {
        error_format(error, HAS_PASSPHRASE);
        return NULL;
    }
    if (!ssh_take_word(&rest, "none") || !ssh_take(&rest, &skipped) ||
        !slice_take_number(&rest, SSH_WIDTH, &count) || count != 1 || !ssh_take(&rest, &blob) ||
        !ssh_take(&rest, &secret) || !slice_take(&secret, (size_t)2 * SSH_WIDTH, &skipped))
        return NULL;
    if (slice_starts(ssh_blob_type(blob), "sk-"))
        error_format(error, "the SSH key is a hardware key, which cannot sign without its device: "
                            "make another with `ssh-keygen -t ed25519`");
    return keep_if_sound(take_key(&secret, true), &blob);
}

static EVP_PKEY *read_openssh(struct slice body, struct error *error)
{
    struct buf digits = {.secret = true};
    struct buf bytes = {.secret = true};
    for (size_t i = 0; i < body.len && body.ptr[i] != '-'; i++) {
        if (!ascii_is_among(slice_at(body, i), " \t\r\n"))
            buf_add_byte(&digits, slice_at(body, i));
    }
    EVP_PKEY *key = base64_decode(&bytes, buf_slice(&digits))
                        ? read_openssh_bytes(buf_slice(&bytes), error)
                        : NULL;
    buf_free(&digits);
    buf_free(&bytes);
    return key;
}

static EVP_PKEY *read_pem(struct slice text)
{
    BIO *file = BIO_new_mem_buf(text.ptr, (int)text.len);
    EVP_PKEY *key = file != NULL ? PEM_read_bio_PrivateKey(file, NULL, NULL, "") : NULL;
    BIO_free(file);
    return keep_if_sound(key, NULL);
}

static bool has(struct slice text, const char *part)
{
    return slice_search(text, slice_of(part)) < text.len;
}

static const char *why_not_private(struct slice text)
{
    if (text.len > LARGEST_FILE)
        return "an SSH key's file has at most 32 KiB";
    if (has(text, "PuTTY-User-Key-File"))
        return "the SSH key is in PuTTY's format: convert it with `puttygen -O private-openssh`";
    if (has(text, "ENCRYPTED PRIVATE KEY-----") || has(text, "Proc-Type: 4,ENCRYPTED"))
        return HAS_PASSPHRASE;
    if (has(text, "PRIVATE KEY-----"))
        return NULL;
    if (has(text, " AAAA") || has(text, "PUBLIC KEY"))
        return "that is a public key: give the private one, whose file has no .pub in its name";
    return "that is no SSH private key: give a file that ssh-keygen wrote, such as id_ed25519";
}

EVP_PKEY *ssh_key_read_private(struct slice text, struct error *error)
{
    const char *fault = why_not_private(text);
    error_format(error, "%s", fault != NULL ? fault : UNUSABLE);
    if (fault != NULL)
        return NULL;
    struct slice body = slice_skip(text, slice_search(text, SLICE(OPENSSH_BEGIN)));
    return slice_take_prefix(&body, OPENSSH_BEGIN) ? read_openssh(body, error) : read_pem(text);
}
