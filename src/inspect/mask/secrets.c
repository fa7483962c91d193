#include "inspect/mask/secrets.h"

#include "base/encode.h"
#include "inspect/mask/matcher.h"
#include "inspect/runs.h"

#include <stdlib.h>

#define SMALLEST_REACH 1024
/* Base64 makes four characters of three bytes, and \uXXXX makes six of each. */
#define WIDE_BYTE 8
/* Nested escapes and UTF-32 take more. Few of a long secret's characters need so much. */
#define WIDEST_BYTE 32
#define MOST_EXTRA_WIDTH ((size_t)32 << 10)
/* Fewer base64 characters than this would be found in any text. */
#define SHORTEST_BASE64 4
#define MOST_SEARCHED 256

struct secrets {
    size_t references;
    struct matcher *matcher;
    size_t count, reach;
    struct buf searched; /* of struct object_name, the oldest first */
    unsigned alphabet_number;
    struct alphabet alphabets[CHARSET_COUNT];
};

/* The first alphabet that holds BYTE. secrets.h lists them. */
static unsigned alphabet_of(uint8_t byte)
{
    if (byte == '\0' || byte == '\r' || byte == '\n')
        return 6;
    if (ascii_is_alnum(byte) || strchr("+/-_%&#;\\", byte) != NULL)
        return 1;
    if (strchr(".~=:", byte) != NULL)
        return 2;
    if (byte < ' ' || byte >= 0x7f)
        return 5;
    return byte != ' ' && byte != '"' ? 3 : 4;
}

/* An alphabet may have few different rows, so this takes in some bytes that no secret has. */
static bool ebcdic_has(unsigned alphabet, uint8_t byte)
{
    uint8_t character = charset_from_ebcdic(byte);
    if (alphabet >= 5)
        return byte >= 0x40;
    if (alphabet < 3 && byte >= 0x80)
        return byte % 16 <= 9 && byte / 16 != 0xb;
    return alphabet_of(character) <= alphabet;
}

static void set_alphabet(struct secrets *secrets, unsigned number)
{
    struct alphabet *alphabets = secrets->alphabets;
    secrets->alphabet_number = number;
    memset(secrets->alphabets, 0, sizeof secrets->alphabets);
    for (size_t byte = 0; byte < COUNT_OF(alphabets->has); byte++) {
        alphabets[CHARSET_ASCII].has[byte] = alphabet_of((uint8_t)byte) <= number;
        alphabets[CHARSET_WIDE].has[byte] = alphabets[CHARSET_ASCII].has[byte] || byte == '\0';
        alphabets[CHARSET_EBCDIC].has[byte] = ebcdic_has(number, (uint8_t)byte);
    }
    for (enum charset charset = 0; charset < CHARSET_COUNT; charset++)
        alphabet_prepare(&alphabets[charset]);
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
    for (size_t i = 0; i < value.len; i++)
        utf8_encode(&text, slice_at(value, i));
    bool ok = !text.failed && matcher_add(matcher, buf_slice(&text), 0);
    buf_free(&text);
    return ok;
}

static bool add_as_utf7(struct matcher *matcher, struct slice value, bool keeps_punctuation)
{
    struct buf text = {.secret = true};
    charset_write_utf7(&text, value, keeps_punctuation);
    bool ok = !text.failed && matcher_add(matcher, buf_slice(&text), 0);
    buf_free(&text);
    return ok;
}

bool secrets_add(struct secrets *secrets, struct slice value)
{
    struct matcher *matcher = secrets->matcher;
    size_t widest = size_min(value.len * WIDEST_BYTE, value.len * WIDE_BYTE + MOST_EXTRA_WIDTH);
    while (secrets->reach < widest + (size_t)2 * MATCHER_MARGIN)
        secrets->reach *= 4;
    secrets->count++;
    matcher_set_widest(matcher, secrets->reach - MATCHER_MARGIN);
    for (size_t i = 0; i < value.len; i++) {
        if (alphabet_of(slice_at(value, i)) > secrets->alphabet_number)
            set_alphabet(secrets, alphabet_of(slice_at(value, i)));
    }
    return matcher_add(matcher, value, 0) && add_as_latin1(matcher, value) &&
           add_base64(matcher, value, 0) && add_base64(matcher, value, 1) &&
           add_base64(matcher, value, 2) && add_as_utf7(matcher, value, true) &&
           add_as_utf7(matcher, value, false);
}

struct secrets *secrets_new(const struct slice *values, size_t count)
{
    struct secrets *secrets = calloc(1, sizeof *secrets);
    if (secrets == NULL)
        return NULL;
    secrets->references = 1;
    secrets->reach = SMALLEST_REACH;
    secrets->matcher = matcher_new();
    bool ok = secrets->matcher != NULL;
    for (size_t i = 0; ok && i < count; i++)
        ok = secrets_add(secrets, values[i]);
    if (ok)
        return secrets;
    secrets_release(secrets);
    return NULL;
}

void secrets_drop_copies(struct secrets *secrets)
{
    matcher_drop_copies(secrets->matcher);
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
    buf_free(&secrets->searched);
    free(secrets);
}

size_t secrets_count(const struct secrets *secrets)
{
    return secrets->count;
}

void secrets_note_searched(struct secrets *secrets, const struct object_name *name)
{
    if (secrets_were_searched_for(secrets, name))
        return;
    if (buf_len(&secrets->searched) == MOST_SEARCHED * sizeof *name)
        buf_drop(&secrets->searched, sizeof *name);
    buf_add(&secrets->searched, slice_make(name, sizeof *name));
    if (secrets->searched.failed)
        buf_free(&secrets->searched);
}

bool secrets_were_searched_for(const struct secrets *secrets, const struct object_name *name)
{
    struct slice rest = buf_slice(&secrets->searched);
    for (struct slice known; slice_take(&rest, sizeof *name, &known);) {
        if (slice_equal(known, slice_make(name, sizeof *name)))
            return true;
    }
    return false;
}

size_t secrets_reach(const struct secrets *secrets)
{
    return secrets->reach;
}

/* Where the characters that TEXT ends with begin, if NULs lie between them. */
static size_t wide_run_start(const struct alphabet *alphabet, struct slice text)
{
    size_t start = text.len;
    for (size_t at = text.len; at > 0; at--) {
        uint8_t byte = slice_at(text, at - 1);
        if (!alphabet->has[byte] || start - at > CHARSET_WIDEST_GAP)
            return start;
        if (byte != '\0' && at == start && at < text.len)
            return start;
        if (byte != '\0')
            start = at - 1;
    }
    return 0;
}

size_t secrets_last_run(const struct secrets *secrets, struct slice text)
{
    const struct alphabet *alphabets = secrets->alphabets;
    size_t start = size_min(run_start(&alphabets[CHARSET_ASCII], text, text.len),
                            run_start(&alphabets[CHARSET_EBCDIC], text, text.len));
    return text.len - size_min(start, wide_run_start(&alphabets[CHARSET_WIDE], text));
}

static void find(const struct secrets *secrets, struct slice text, size_t limit,
                 struct buf *matches)
{
    size_t shortest = matcher_shortest(secrets->matcher);
    for (enum charset charset = 0; shortest <= text.len && charset < CHARSET_COUNT; charset++) {
        if (charset == CHARSET_WIDE && !slice_has(text, '\0'))
            continue;
        if (charset == CHARSET_ASCII &&
            !matcher_may_find(secrets->matcher, &secrets->alphabets[charset], text))
            continue;
        size_t length = charset == CHARSET_WIDE ? 2 * shortest - 1 : shortest;
        for (struct run run = {0};
             run_next(&secrets->alphabets[charset], text, length, &run) && run.start < limit;)
            matcher_find(secrets->matcher, charset, text, (struct match){run.start, run.end}, limit,
                         matches);
    }
}

void secrets_overwrite(struct buf *text, size_t start, size_t end)
{
    for (; start < end; start++) {
        char *byte = buf_at(text, start);
        *byte = *byte != '\0' ? SECRETS_MASK : '\0';
    }
}

size_t secrets_mask_front(const struct secrets *secrets, struct buf *text, size_t limit,
                          size_t shortest)
{
    struct buf matches = {0};
    find(secrets, buf_slice(text), limit, &matches);
    size_t last_end = matches.failed ? limit : 0;
    if (matches.failed)
        secrets_overwrite(text, 0, limit);
    struct slice bytes;
    for (struct slice rest = buf_slice(&matches);
         slice_take(&rest, sizeof(struct match), &bytes);) {
        struct match match;
        memcpy(&match, bytes.ptr, sizeof match);
        if (match.end - match.start < shortest)
            continue;
        secrets_overwrite(text, match.start, size_min(match.end, limit));
        last_end = match.end > last_end ? match.end : last_end;
    }
    buf_free(&matches);
    return last_end;
}

bool secrets_mask(const struct secrets *secrets, struct buf *text)
{
    return secrets_mask_front(secrets, text, buf_len(text), 0) > 0;
}

bool secrets_occur(const struct secrets *secrets, struct slice text)
{
    struct buf matches = {0};
    find(secrets, text, text.len, &matches);
    bool found = matches.failed || buf_len(&matches) > 0;
    buf_free(&matches);
    return found;
}
