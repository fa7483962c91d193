#include "inspect/secrets.h"

#include "base/encode.h"
#include "inspect/escape.h"
#include "inspect/matcher.h"
#include "inspect/runs.h"

#include <stdlib.h>

#define SMALLEST_REACH 1024
/* Base64 makes four characters of three bytes, and \uXXXX makes six of each. */
#define WIDEST_BYTE 8
/* Fewer base64 characters than this would be found in any text. */
#define SHORTEST_BASE64 4

struct secrets {
    size_t references;
    struct matcher *matcher;
    size_t reach;
    struct alphabet alphabet;
};

/* The first alphabet that holds BYTE. secrets.h lists them. */
static unsigned alphabet_of(uint8_t byte)
{
    if (byte == '\0' || byte == '\r' || byte == '\n')
        return 5;
    if (ascii_is_alnum(byte) || strchr("+/-_%\\", byte) != NULL)
        return 1;
    if (strchr(".~=:", byte) != NULL)
        return 2;
    return byte > ' ' && byte < 0x7f && byte != '"' ? 3 : 4;
}

static void choose_alphabet(struct secrets *secrets, const struct slice *values, size_t count)
{
    unsigned alphabet = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0; at < values[i].len; at++) {
            unsigned needed = alphabet_of(slice_at(values[i], at));
            alphabet = needed > alphabet ? needed : alphabet;
        }
    }
    for (size_t byte = 0; byte < COUNT_OF(secrets->alphabet.has); byte++)
        secrets->alphabet.has[byte] = alphabet_of((uint8_t)byte) <= alphabet;
    alphabet_prepare(&secrets->alphabet);
}

/* Adds the base64 characters that VALUE alone decides, when OFFSET other bytes precede it. */
static bool add_base64(struct matcher *matcher, struct slice value, size_t offset)
{
    struct buf shifted = {.secret = true};
    struct buf text = {.secret = true};
    buf_add(&shifted, slice_make("\0\0", offset));
    buf_add(&shifted, value);
    base64_encode(&text, buf_slice(&shifted));

    size_t first_bit = offset * 8;
    size_t end_bit = first_bit + value.len * 8;
    struct slice core = slice_skip(slice_head(buf_slice(&text), end_bit / 6), (first_bit + 5) / 6);
    unsigned edges =
        (first_bit % 6 != 0 ? MATCH_BEFORE : 0U) | (end_bit % 6 != 0 ? MATCH_AFTER : 0U);
    bool ok = !shifted.failed && !text.failed &&
              (core.len < SHORTEST_BASE64 || matcher_add(matcher, core, edges));
    buf_free(&shifted);
    buf_free(&text);
    return ok;
}

/* Many servers take a header's bytes for Latin-1, and echo those characters as Unicode. */
static bool add_as_latin1(struct matcher *matcher, struct slice value)
{
    struct buf text = {.secret = true};
    for (size_t i = 0; i < value.len; i++) {
        struct escape character = escape_of_code_point(slice_at(value, i));
        buf_add(&text, slice_make(character.bytes, character.count));
    }
    bool ok = !text.failed && matcher_add(matcher, buf_slice(&text), 0);
    buf_free(&text);
    return ok;
}

static bool add_value(struct matcher *matcher, struct slice value)
{
    return matcher_add(matcher, value, 0) && add_as_latin1(matcher, value) &&
           add_base64(matcher, value, 0) && add_base64(matcher, value, 1) &&
           add_base64(matcher, value, 2);
}

struct secrets *secrets_new(const struct slice *values, size_t count)
{
    struct secrets *secrets = calloc(1, sizeof *secrets);
    if (secrets == NULL)
        return NULL;
    size_t longest = 0;
    for (size_t i = 0; i < count; i++)
        longest = values[i].len > longest ? values[i].len : longest;
    secrets->references = 1;
    secrets->reach = SMALLEST_REACH;
    while (secrets->reach < longest * WIDEST_BYTE + (size_t)2 * MATCHER_MARGIN)
        secrets->reach *= 4;
    choose_alphabet(secrets, values, count);

    secrets->matcher = matcher_new(2 * longest, secrets->reach - MATCHER_MARGIN);
    bool ok = secrets->matcher != NULL;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_value(secrets->matcher, values[i]);
    if (ok)
        return secrets;
    secrets_release(secrets);
    return NULL;
}

struct secrets *secrets_hold(struct secrets *secrets)
{
    secrets->references++;
    return secrets;
}

void secrets_release(struct secrets *secrets)
{
    if (secrets == NULL || --secrets->references > 0)
        return;
    matcher_free(secrets->matcher);
    free(secrets);
}

size_t secrets_reach(const struct secrets *secrets)
{
    return secrets->reach;
}

size_t secrets_last_run(const struct secrets *secrets, struct slice text)
{
    return text.len - run_start(&secrets->alphabet, text, text.len);
}

static void find(const struct secrets *secrets, struct slice text, size_t limit,
                 struct buf *matches)
{
    size_t shortest = matcher_shortest(secrets->matcher);
    for (struct run run = {0};
         run_next(&secrets->alphabet, text, shortest, &run) && run.start < limit;)
        matcher_find(secrets->matcher, text, (struct match){run.start, run.end}, limit, matches);
}

size_t secrets_mask_front(const struct secrets *secrets, struct buf *text, size_t limit)
{
    struct buf matches = {0};
    find(secrets, buf_slice(text), limit, &matches);
    size_t last_end = matches.failed ? limit : 0;
    if (matches.failed)
        memset(buf_at(text, 0), SECRETS_MASK, limit);
    struct slice bytes;
    for (struct slice rest = buf_slice(&matches);
         slice_take(&rest, sizeof(struct match), &bytes);) {
        struct match match;
        memcpy(&match, bytes.ptr, sizeof match);
        memset(buf_at(text, match.start), SECRETS_MASK, size_min(match.end, limit) - match.start);
        last_end = match.end > last_end ? match.end : last_end;
    }
    buf_free(&matches);
    return last_end;
}

bool secrets_mask(const struct secrets *secrets, struct buf *text)
{
    return secrets_mask_front(secrets, text, buf_len(text)) > 0;
}

bool secrets_occur(const struct secrets *secrets, struct slice text)
{
    struct buf matches = {0};
    find(secrets, text, text.len, &matches);
    bool found = matches.failed || buf_len(&matches) > 0;
    buf_free(&matches);
    return found;
}
