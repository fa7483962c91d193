#include "http/path_secrets.h"

#include "base/encode.h"

#define SHORTEST_BOT_ID 5
#define SHORTEST_SECRET 16
#define SHORTEST_WITHOUT_DIGITS 20
#define SHORTEST_BASE64 30
#define UUID_LENGTH 36

/* Whether a later segment that looks random is a secret. */
static bool announces_secret(struct slice segment)
{
    static const char *const words[] = {
        "hook",     "hooks",   "webhook",  "webhooks",     "webhookb2",    "incomingwebhook",
        "services", "trigger", "triggers", "interactions", "integration",  "key",
        "apikey",   "api_key", "api-key",  "token",        "access_token", "secret"};
    if (segment.len == 0)
        return false;
    const char first = ascii_lower(segment.ptr[0]);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (words[i][0] == first && slice_is_nocase(segment, words[i]))
            return true;
    }
    return false;
}

/* On these hosts any segment that looks random is a secret. */
static bool host_takes_secrets(struct slice host)
{
    static const char *const first_labels[] = {"hook", "hooks", "webhook", "webhooks", "hc-ping"};
    static const char *const domains[] = {".infura.io", ".alchemy.com", ".alchemyapi.io",
                                          ".quiknode.pro"};
    return slice_matches_any(host, slice_ends, domains, COUNT_OF(domains)) ||
           slice_matches_any(slice_head(host, slice_find(host, '.')), slice_is_nocase, first_labels,
                             COUNT_OF(first_labels));
}

static bool is_uuid(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        bool is_dash = i == 8 || i == 13 || i == 18 || i == 23;
        if (is_dash ? slice_at(text, i) != '-' : ascii_hex_value(slice_at(text, i)) < 0)
            return false;
    }
    return text.len == UUID_LENGTH;
}

/* Names are words with marks between them. A secret has a long run with none, or is base64. */
static bool looks_random(struct slice text)
{
    size_t run = 0;
    size_t digits = 0;
    size_t capitals = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = slice_at(text, i);
        run = ascii_is_alnum(c) ? run + 1 : 0;
        digits = run > 0 ? digits + ascii_is_digit(c) : 0;
        capitals += c >= 'A' && c <= 'Z';
        if (digits < run && run >= (digits > 0 ? SHORTEST_SECRET : SHORTEST_WITHOUT_DIGITS))
            return true;
    }
    return is_uuid(text) || (text.len >= SHORTEST_BASE64 && capitals >= text.len / 6);
}

/* Of a segment such as bot123456:SECRET, the length up to the colon; otherwise 0. */
static size_t bot_id_length(struct slice segment)
{
    size_t start = slice_starts_nocase(segment, "bot") ? strlen("bot") : 0;
    size_t end = start;
    while (end < segment.len && ascii_is_digit(slice_at(segment, end)))
        end++;
    struct slice rest = slice_skip(segment, end);
    bool is_token = end - start >= SHORTEST_BOT_ID && slice_starts(rest, ":") &&
                    (start > 0 ? rest.len > SHORTEST_SECRET : looks_random(rest));
    return is_token ? end : 0;
}

/* What the segments so far say of the next. */
struct reader {
    bool expects_secret;
    unsigned since_catch; /* Zapier's /hooks/catch/ACCOUNT/SECRET is too short to look random. */
};

/* Whether SEGMENT, which is decoded, has a secret. KEPT is then the part before that. */
static bool read_segment(struct reader *reader, struct slice segment, struct slice *kept)
{
    size_t id_length = bot_id_length(segment);
    bool is_secret = id_length > 0 || (reader->since_catch == 2 && segment.len > 0) ||
                     (reader->expects_secret && looks_random(segment));
    *kept = slice_head(segment, id_length > 0 ? id_length + 1 : 0);
    if (reader->since_catch > 0 || (reader->expects_secret && slice_is(segment, "catch")))
        reader->since_catch++;
    reader->expects_secret = reader->expects_secret || announces_secret(segment);
    return is_secret;
}

bool path_mask_secrets(struct buf *out, struct slice host, struct slice target)
{
    struct reader reader = {.expects_secret = host_takes_secrets(host)};
    struct slice path = slice_head(target, slice_find(target, '?'));
    struct buf decoded = {.secret = true};
    size_t copied = 0;
    for (size_t at = 0; at < path.len;) {
        struct slice rest = slice_skip(path, at);
        struct slice segment = slice_cut(&rest, '/');
        size_t end = at + segment.len;
        struct slice kept;
        if (slice_has(segment, '%')) {
            buf_free(&decoded);
            percent_decode(&decoded, segment);
            segment = buf_slice(&decoded);
        }
        if (read_segment(&reader, segment, &kept) && end > at) {
            buf_add(out, slice_skip(slice_head(path, at), copied));
            buf_add(out, kept);
            buf_add_text(out, "***");
            copied = end;
        }
        at = end + 1;
    }
    if (copied > 0)
        buf_add(out, slice_skip(target, copied));
    buf_free(&decoded);
    return copied > 0;
}
