#include "audit/signature.h"

#include "audit/diagnostic_list.h"

/* The base64 of the twelve bytes of DER that come before an Ed25519 key. */
#define KEY_PREFIX "MCowBQYDK2VwAyEA"
#define SIGNED_PREFIX "vaultproxy audit signature 1\n"
#define SIGNATURE_MEMBER ",\"signature\":\""
#define CHECK_MEMBER ",\"check\":\""
#define CHECK_DIGITS 8
#define DIGEST_DIGITS ((size_t)2 * crypto_generichash_BYTES)
#define SIGNATURE_DIGITS ((size_t)2 * crypto_sign_BYTES)

/* The caller wipes SECRET. */
static struct audit_public_key derive(const struct audit_key *key,
                                      unsigned char secret[crypto_sign_SECRETKEYBYTES])
{
    unsigned char seed[crypto_sign_SEEDBYTES];
    struct audit_public_key public = {.text = KEY_PREFIX};
    ENSURE(key->bytes.len == crypto_kdf_KEYBYTES &&
           crypto_kdf_derive_from_key(seed, sizeof seed, 1, "auditsig",
                                      (const unsigned char *)key->bytes.ptr) == 0 &&
           crypto_sign_seed_keypair(public.bytes, secret, seed) == 0);
    sodium_memzero(seed, sizeof seed);
    (void)sodium_bin2base64(&public.text[strlen(KEY_PREFIX)],
                            sizeof public.text - strlen(KEY_PREFIX), public.bytes,
                            sizeof public.bytes, sodium_base64_VARIANT_ORIGINAL);
    return public;
}

struct audit_public_key audit_public_key_of(const struct audit_key *key)
{
    unsigned char secret[crypto_sign_SECRETKEYBYTES];
    struct audit_public_key public = derive(key, secret);
    sodium_memzero(secret, sizeof secret);
    return public;
}

bool audit_public_key_find(struct slice text, struct audit_public_key *key)
{
    size_t length = 0;
    text = slice_skip(text, slice_search(text, SLICE(KEY_PREFIX)));
    text = slice_head(text, AUDIT_PUBLIC_KEY_LENGTH);
    return slice_to_text(text, key->text, sizeof key->text) &&
           slice_take_prefix(&text, KEY_PREFIX) &&
           sodium_base642bin(key->bytes, sizeof key->bytes, text.ptr, text.len, NULL, &length, NULL,
                             sodium_base64_VARIANT_ORIGINAL) == 0 &&
           length == sizeof key->bytes;
}

void audit_span_add(struct audit_span *span, struct slice line)
{
    ENSURE(crypto_generichash(span->hashes[span->count++ % AUDIT_LONGEST_SPAN],
                              crypto_generichash_BYTES, (const unsigned char *)line.ptr, line.len,
                              NULL, 0) == 0);
}

void audit_span_recover(struct audit_span *span, struct slice end, const struct audit_key *key,
                        const struct audit_link *last)
{
    struct slice found[AUDIT_LONGEST_SPAN];
    size_t count = 0;
    struct slice wanted = slice_of(last->mac);
    struct audit_line line;
    /* What follows the last newline is a line only if it lacks nothing else. */
    struct slice whole = end;
    if (!audit_line_read(audit_cut_last(&whole), &line))
        end = slice_head(whole, whole.len > 0 ? whole.len - 1 : 0);
    while (count < COUNT_OF(found)) {
        struct slice text = audit_cut_last(&end);
        if (!audit_line_read(text, &line) || !slice_is(wanted, line.link.mac) ||
            !audit_line_is_authentic(&line, key) || audit_line_is_signature(&line))
            break;
        found[count++] = text;
        wanted = line.prev;
        end.len -= end.len > 0;
    }
    while (count > 0)
        audit_span_add(span, found[--count]);
}

static void digest_last(const struct audit_span *span, uint64_t lines, char out[DIGEST_DIGITS + 1])
{
    unsigned char digest[crypto_generichash_BYTES];
    crypto_generichash_state state;
    ENSURE(crypto_generichash_init(&state, NULL, 0, sizeof digest) == 0);
    for (uint64_t i = span->count - lines; i < span->count; i++)
        (void)crypto_generichash_update(&state, span->hashes[i % AUDIT_LONGEST_SPAN],
                                        sizeof digest);
    ENSURE(crypto_generichash_final(&state, digest, sizeof digest) == 0);
    (void)sodium_bin2hex(out, DIGEST_DIGITS + 1, digest, sizeof digest);
}

/* A signature is of its own line, less the members signature, check and mac. */
static struct buf message_of(struct slice front, struct slice back)
{
    struct buf message = {0};
    buf_add_text(&message, SIGNED_PREFIX);
    buf_add(&message, front);
    buf_add(&message, back);
    ENSURE(!message.failed);
    return message;
}

static int xor_of(struct slice digits)
{
    int sum = 0;
    for (size_t i = 0; i < digits.len; i += 2)
        sum ^= slice_hex_at(digits, i, 2);
    return sum;
}

/*
 * The MAC covers the signature, so the signature can't cover the MAC; only the next line's `prev`
 * does. So that damage shows in a log's last MAC too, the writer tries values of `check` until the
 * bytes of both have the signature's first byte as their XOR.
 */
static bool check_fits(struct slice check, const char *mac, const unsigned char *signature)
{
    return (xor_of(check) ^ xor_of(slice_of(mac))) == signature[0];
}

static void begin_line(struct buf *line, const struct audit_link *link,
                       const struct audit_span *span, const struct audit_public_key *public)
{
    char digest[DIGEST_DIGITS + 1];
    uint64_t lines = span->count < AUDIT_LONGEST_SPAN ? span->count : AUDIT_LONGEST_SPAN;
    digest_last(span, lines, digest);
    audit_line_begin(line, link, AUDIT_SIGNATURE_EVENT);
    audit_add_number(line, "lines", lines);
    buf_printf(line, ",\"digest\":\"%s\",\"public_key\":\"%s\"", digest, public->text);
}

static void end_line(struct buf *line, const struct audit_key *key, struct audit_link *link,
                     const unsigned char *signature)
{
    char check[CHECK_DIGITS + 1];
    const struct audit_link before = *link;
    buf_add_text(line, SIGNATURE_MEMBER);
    hex_encode(line, slice_make(signature, crypto_sign_BYTES));
    size_t length = buf_len(line);
    unsigned attempt = 0;
    do {
        *link = before;
        buf_truncate(line, length);
        text_format(check, sizeof check, "%08x", attempt++);
        buf_printf(line, "\"" CHECK_MEMBER "%s\"", check);
        audit_line_end(line, 0, key, link);
    } while (!check_fits(slice_of(check), link->mac, signature));
}

bool audit_signature_write(struct buf *out, const struct audit_key *key, struct audit_link *link,
                           struct audit_span *span)
{
    unsigned char secret[crypto_sign_SECRETKEYBYTES];
    unsigned char signature[crypto_sign_BYTES];
    struct audit_public_key public = derive(key, secret);
    struct buf line = {0};
    begin_line(&line, link, span, &public);
    struct buf message = message_of(buf_slice(&line), SLICE(""));
    audit_line_add_link(&message, key, link);
    ENSURE(crypto_sign_detached(signature, NULL, (const unsigned char *)buf_slice(&message).ptr,
                                buf_len(&message), secret) == 0);
    sodium_memzero(secret, sizeof secret);
    struct audit_link next = *link;
    end_line(&line, key, &next, signature);
    bool ok = buf_reserve(out, buf_len(&line)) != NULL;
    out->failed = false;
    if (ok) {
        buf_add(out, buf_slice(&line));
        *link = next;
        span->count = 0;
    }
    buf_free(&message);
    buf_free(&line);
    return ok;
}

bool audit_line_is_signature(const struct audit_line *line)
{
    size_t size = strlen(CHECK_MEMBER) + CHECK_DIGITS + 1;
    struct slice last =
        slice_skip(line->members, line->members.len - size_min(line->members.len, size));
    return slice_is(line->event, AUDIT_SIGNATURE_EVENT) ||
           (slice_starts(last, CHECK_MEMBER) && slice_ends(last, "\""));
}

bool audit_text_is_proof(struct slice text)
{
    text = slice_head(text, size_min(slice_find(text, '\n'), AUDIT_FRONT_SIZE));
    return slice_search(text, SLICE(",\"event\":\"" AUDIT_SIGNATURE_EVENT "\",")) < text.len ||
           slice_search(text, SLICE(",\"event\":\"" AUDIT_DIAGNOSTICS_EVENT "\",")) < text.len;
}

static bool take_hex(struct slice *rest, const char *before, size_t count, struct slice *digits)
{
    if (!slice_take_prefix(rest, before) || !slice_take(rest, count, digits))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!ascii_is_among(slice_at(*digits, i), "0123456789abcdef"))
            return false;
    }
    return slice_take_prefix(rest, "\"");
}

static bool take_claims(struct slice *rest, struct audit_signature *signature, struct slice *signer)
{
    struct slice count;
    return slice_take_prefix(rest, ",\"lines\":") &&
           slice_take(rest, slice_find(*rest, ','), &count) &&
           slice_to_number(count, AUDIT_LONGEST_SPAN, &signature->lines) &&
           take_hex(rest, ",\"digest\":\"", DIGEST_DIGITS, &signature->digest) &&
           slice_take_prefix(rest, ",\"public_key\":\"") &&
           slice_take(rest, AUDIT_PUBLIC_KEY_LENGTH, signer) && slice_take_prefix(rest, "\"");
}

bool audit_signature_read(const struct audit_line *line, const struct audit_public_key *key,
                          struct audit_signature *signature, struct error *error)
{
    struct slice rest = line->members;
    struct slice signer, digits, check;
    unsigned char bytes[crypto_sign_BYTES];
    bool ok = take_claims(&rest, signature, &signer);
    size_t front_length = line->signed_bytes.len - line->link_members.len - rest.len;
    if (!ok || !take_hex(&rest, SIGNATURE_MEMBER, SIGNATURE_DIGITS, &digits) ||
        !take_hex(&rest, CHECK_MEMBER, CHECK_DIGITS, &check) || rest.len > 0 ||
        sodium_hex2bin(bytes, sizeof bytes, digits.ptr, digits.len, NULL, NULL, NULL) != 0)
        return FAIL(error, "this signature was edited, or is from a later version");
    if (!slice_is(signer, key->text))
        return FAIL(error, "this signature names another public key than the one given: the log "
                           "is another vault's, or was edited or forged");
    struct buf message =
        message_of(slice_head(line->signed_bytes, front_length), line->link_members);
    ok = crypto_sign_verify_detached(bytes, (const unsigned char *)buf_slice(&message).ptr,
                                     buf_len(&message), key->bytes) == 0;
    buf_free(&message);
    return (ok && check_fits(check, line->link.mac, bytes)) ||
           FAIL(error, "this signature is wrong: its line was edited or forged");
}

bool audit_signature_covers(const struct audit_signature *signature, const struct audit_span *span)
{
    char digest[DIGEST_DIGITS + 1];
    if (signature->lines > span->count)
        return false;
    digest_last(span, signature->lines, digest);
    return slice_is(signature->digest, digest);
}
