#include "protocol/ssh/host_keys.h"

#include "base/encode.h"
#include "protocol/ssh/key.h"
#include "protocol/ssh/wire.h"

#include <openssl/hmac.h>

#define SSH_PORT 22
#define MOST_KEYS 16

struct line {
    struct slice marker, hosts; /* either may be empty */
    struct slice type, key;
};

char *ssh_host_name(const char *host, uint16_t port)
{
    return port == SSH_PORT ? must_strdup(host) : must_format("[%s]:%u", host, port);
}

bool ssh_host_keys_have(struct slice blobs, struct slice blob)
{
    for (struct slice each; ssh_take(&blobs, &each);) {
        if (slice_equal(each, blob))
            return true;
    }
    return false;
}

static struct slice take_word(struct slice *rest)
{
    struct slice word = slice_head(*rest, slice_find_any(*rest, " \t\r"));
    *rest = slice_trim(slice_skip(*rest, word.len));
    return word;
}

/* Moves TEXT past the next line that has a key of a type that we know. */
static bool next_line(struct slice *text, struct line *line)
{
    while (text->len > 0) {
        struct slice rest = slice_trim(slice_cut(text, '\n'));
        *line = (struct line){0};
        if (slice_starts(rest, "#"))
            continue;
        if (slice_starts(rest, "@"))
            line->marker = take_word(&rest);
        line->type = take_word(&rest);
        if (ssh_algorithm_for(line->type) == NULL) {
            line->hosts = line->type;
            line->type = take_word(&rest);
        }
        line->key = take_word(&rest);
        if (ssh_algorithm_for(line->type) != NULL)
            return true;
    }
    return false;
}

/* HASHED is a salt, '|', and the HMAC-SHA1 of a name under that salt. */
static bool is_hash_of(struct slice hashed, const char *name)
{
    struct buf salt = {.limit = EVP_MAX_MD_SIZE};
    struct buf wanted = {0};
    uint8_t digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    bool is_same = base64_decode(&salt, slice_cut(&hashed, '|')) &&
                   base64_decode(&wanted, hashed) &&
                   HMAC(EVP_sha1(), buf_slice(&salt).ptr, (int)buf_len(&salt),
                        (const uint8_t *)name, strlen(name), digest, &size) != NULL &&
                   slice_equal(buf_slice(&wanted), slice_make(digest, size));
    buf_free(&salt);
    buf_free(&wanted);
    return is_same;
}

static bool is_for(struct slice hosts, const char *name)
{
    bool found = hosts.len == 0;
    if (slice_take_prefix(&hosts, "|1|"))
        return is_hash_of(hosts, name);
    while (!found && hosts.len > 0)
        found = slice_is_nocase(slice_cut(&hosts, ','), name);
    return found;
}

static bool add_key(const struct line *line, struct buf *blobs, size_t *count, struct error *error)
{
    struct buf blob = {0};
    EVP_PKEY *key = base64_decode(&blob, line->key) ? ssh_key_read_blob(buf_slice(&blob)) : NULL;
    bool ok = key != NULL && slice_equal(ssh_blob_type(buf_slice(&blob)), line->type);
    if (ok && !ssh_host_keys_have(buf_slice(blobs), buf_slice(&blob))) {
        ssh_add(blobs, buf_slice(&blob));
        ++*count;
    }
    EVP_PKEY_free(key);
    buf_free(&blob);
    if (!ok)
        return FAIL(error, "a host key of type %.*s is damaged or too short: remove its line",
                    SLICE_ARG(line->type));
    return *count <= MOST_KEYS || FAIL(error, "a host can have at most %d keys", MOST_KEYS);
}

/* A key that is revoked anywhere in the file is refused, as ssh would refuse it. */
static bool check_revoked(struct slice text, struct slice blobs, struct error *error)
{
    bool is_revoked = false;
    for (struct line line; !is_revoked && next_line(&text, &line);) {
        struct buf blob = {0};
        is_revoked = slice_is(line.marker, "@revoked") && base64_decode(&blob, line.key) &&
                     ssh_host_keys_have(blobs, buf_slice(&blob));
        buf_free(&blob);
    }
    return !is_revoked || FAIL(error, "one of the host's keys is marked @revoked: give the others");
}

bool ssh_host_keys_read(struct slice text, const char *name, struct buf *blobs, struct error *error)
{
    struct slice rest = text;
    size_t count = 0;
    bool has_others = false;
    if (slice_search(text, SLICE("PRIVATE KEY-----")) < text.len)
        return FAIL(error, "the host key is a private key: give the host's public one");
    for (struct line line; next_line(&rest, &line);) {
        if (line.marker.len > 0)
            continue;
        if (!is_for(line.hosts, name))
            has_others = true;
        else if (!add_key(&line, blobs, &count, error))
            return false;
    }
    if (count > 0)
        return check_revoked(text, buf_slice(blobs), error);
    if (has_others)
        return FAIL(error,
                    "the host keys are all for other names than %s: scan that name and port, or "
                    "remove the name from the start of the right line",
                    name);
    return FAIL(error, "no Ed25519, ECDSA or RSA host key was given: use the output of "
                       "ssh-keyscan, a known_hosts file, or the host's .pub file");
}
