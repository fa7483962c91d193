#include "protocol/postgres/scram.h"

#include "base/encode.h"

#include <sodium.h>
#include <stringprep.h>

#define ITERATIONS_AT_ONCE 1024
/* Normalising makes UTF-8 at most this many times longer. */
#define MOST_GROWTH 11

static const uint8_t *bytes_of(struct slice text)
{
    return (const uint8_t *)text.ptr;
}

static void sign(uint8_t out[SCRAM_HASH_SIZE], const uint8_t key[SCRAM_HASH_SIZE],
                 struct slice text)
{
    crypto_auth_hmacsha256(out, bytes_of(text), text.len, key);
}

static bool is_ascii(struct slice text)
{
    uint8_t bits = 0;
    for (size_t i = 0; i < text.len; i++)
        bits |= slice_at(text, i);
    return bits < 0x80;
}

/* PostgreSQL takes a password as it is where SASLprep (RFC 4013) would refuse it. */
static void set_password(struct scram *scram, struct slice password)
{
    struct buf copy = {.secret = true};
    size_t size = MOST_GROWTH * password.len + 1;
    char *text = is_ascii(password) ? NULL : buf_reserve(&copy, size);
    if (text != NULL && slice_to_text(password, text, size) &&
        stringprep(text, size, STRINGPREP_NO_UNASSIGNED, stringprep_saslprep) == STRINGPREP_OK &&
        text[0] != '\0')
        password = slice_of(text);
    crypto_auth_hmacsha256_init(&scram->keyed, bytes_of(password), password.len);
    if (text != NULL)
        sodium_memzero(text, size);
    buf_free(&copy);
}

void scram_start(struct scram *scram, const struct scram_options *options, struct buf *out)
{
    /* With "y", a server whose offer to bind was struck out on the way can tell. */
    const char *header = options->end_point.len > 0 ? "y,," : "n,,";
    if (options->binds)
        header = "p=tls-server-end-point,,";
    buf_add_text(&scram->binding, header);
    if (options->binds)
        buf_add(&scram->binding, options->end_point);
    set_password(scram, options->password);
    buf_add(&scram->nonce, options->nonce);
    buf_printf(&scram->transcript, "n=%.*s,r=%.*s", SLICE_ARG(options->user),
               SLICE_ARG(options->nonce));
    buf_add_text(out, header);
    buf_add(out, buf_slice(&scram->transcript));
}

/* One iteration of PBKDF2. INPUT may be `last`. */
static void iterate(struct scram *scram, struct slice input)
{
    crypto_auth_hmacsha256_state state = scram->keyed;
    crypto_auth_hmacsha256_update(&state, bytes_of(input), input.len);
    crypto_auth_hmacsha256_final(&state, scram->last);
    for (size_t i = 0; i < SCRAM_HASH_SIZE; i++)
        scram->salted[i] ^= scram->last[i];
    scram->iterations_left--;
}

static bool take_attribute(struct slice *rest, const char *start, struct slice *value)
{
    *value = slice_cut(rest, ',');
    return slice_take_prefix(value, start) && value->len > 0;
}

bool scram_read_challenge(struct scram *scram, struct slice text, struct error *error)
{
    struct slice ours = buf_slice(&scram->nonce);
    struct slice rest = text;
    struct slice nonce;
    struct slice encoded_salt;
    struct slice count;
    if (slice_has(text, '\0') || !take_attribute(&rest, "r=", &nonce) ||
        !take_attribute(&rest, "s=", &encoded_salt) || !take_attribute(&rest, "i=", &count))
        return FAIL(error, "the server's SCRAM challenge is malformed");
    if (nonce.len <= ours.len || !slice_equal(slice_head(nonce, ours.len), ours))
        return FAIL(error, "the server's SCRAM nonce does not extend ours");
    if (!slice_to_number(count, SCRAM_MOST_ITERATIONS, &scram->iterations_left) ||
        scram->iterations_left == 0)
        return FAIL(error, "the role's password must be stored with 1 to %d scram_iterations",
                    SCRAM_MOST_ITERATIONS);
    struct buf salt = {0};
    bool ok = base64_decode(&salt, encoded_salt);
    buf_add_number(&salt, 4, 1);
    iterate(scram, buf_slice(&salt));
    buf_free(&salt);
    buf_add(&scram->nonce, slice_skip(nonce, ours.len));
    buf_printf(&scram->transcript, ",%.*s,", SLICE_ARG(text));
    return ok || FAIL(error, "the server's SCRAM salt is malformed");
}

bool scram_work(struct scram *scram)
{
    for (size_t i = 0; i < ITERATIONS_AT_ONCE && scram->iterations_left > 0; i++)
        iterate(scram, slice_make(scram->last, sizeof scram->last));
    return scram->iterations_left == 0;
}

void scram_write_proof(struct scram *scram, struct buf *out)
{
    struct {
        uint8_t client[SCRAM_HASH_SIZE], stored[SCRAM_HASH_SIZE], server[SCRAM_HASH_SIZE];
    } keys;
    uint8_t proof[SCRAM_HASH_SIZE];
    size_t start = buf_len(&scram->transcript);
    buf_add_text(&scram->transcript, "c=");
    base64_encode(&scram->transcript, buf_slice(&scram->binding));
    buf_printf(&scram->transcript, ",r=%.*s", SLICE_ARG(buf_slice(&scram->nonce)));
    struct slice transcript = buf_slice(&scram->transcript);

    sign(keys.client, scram->salted, SLICE("Client Key"));
    sign(keys.server, scram->salted, SLICE("Server Key"));
    crypto_hash_sha256(keys.stored, keys.client, sizeof keys.client);
    sign(scram->server_signature, keys.server, transcript);
    sign(proof, keys.stored, transcript);
    for (size_t i = 0; i < sizeof proof; i++)
        proof[i] ^= keys.client[i];
    sodium_memzero(&keys, sizeof keys);

    out->failed |= scram->transcript.failed || scram->binding.failed || scram->nonce.failed;
    buf_add(out, slice_skip(transcript, start));
    buf_add_text(out, ",p=");
    base64_encode(out, slice_make(proof, sizeof proof));
}

bool scram_verify(const struct scram *scram, struct slice text)
{
    struct slice encoded;
    struct buf signature = {0};
    bool ok =
        take_attribute(&text, "v=", &encoded) && base64_decode(&signature, encoded) &&
        buf_len(&signature) == SCRAM_HASH_SIZE &&
        sodium_memcmp(buf_slice(&signature).ptr, scram->server_signature, SCRAM_HASH_SIZE) == 0;
    buf_free(&signature);
    return ok;
}

void scram_free(struct scram *scram)
{
    buf_free(&scram->binding);
    buf_free(&scram->nonce);
    buf_free(&scram->transcript);
    sodium_memzero(scram, sizeof *scram);
}
