#include "base/json_reader.h"

#include "base/encode.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define BLOCK 64
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

enum {
    LAST_NOTHING,
    LAST_OPENER,
    LAST_KEY,
    LAST_VALUE
};

/* The letter that a backslash precedes, and the byte that the two stand for. */
static const char short_escapes[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};

void json_reader_fail(struct json_reader *reader, const char *fault)
{
    if (reader->fault == NULL)
        reader->fault = fault;
}

/* Past the end there are NULs, which no part of the grammar takes. */
static inline uint8_t byte_at(struct slice text, size_t at)
{
    return at < text.len ? (uint8_t)text.ptr[at] : 0;
}

static enum json_token_kind unexpected(struct json_reader *reader, const char *fault)
{
    json_reader_fail(reader, reader->at < reader->text.len ? fault : "an early end");
    return JSON_TOKEN_END;
}

static uint64_t specials_by_word(const char block[BLOCK])
{
    uint64_t bits = 0;
    for (size_t i = 0; i < BLOCK; i += sizeof bits) {
        uint64_t word = 0;
        memcpy(&word, &block[i], sizeof word);
        word = le64toh(word);
        /* Each sum sets the top bit of a byte that passes its test, and carries no further. */
        uint64_t low = word & EACH_BYTE(0x7f);
        uint64_t plain = ~word & (low + EACH_BYTE(0x80 - ' ')) &
                         ((low ^ EACH_BYTE('"')) + EACH_BYTE(0x7f)) &
                         ((low ^ EACH_BYTE('\\')) + EACH_BYTE(0x7f));
        /* The product gathers the eight top bits into its highest byte. */
        bits |= ((~plain & EACH_BYTE(0x80)) * UINT64_C(0x0002040810204081)) >> 56 << i;
    }
    return bits;
}

/* A bit for each of the BLOCK bytes from AT that is a quote, a backslash or not printable ASCII. */
static inline uint64_t specials_at(struct slice text, size_t at)
{
    if (text.len - at < BLOCK) {
        char padded[BLOCK] = {0};
        memcpy(padded, &text.ptr[at], text.len - at);
        return specials_by_word(padded);
    }
#ifdef __SSE2__
    uint64_t bits = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK; i += sizeof(__m128i)) {
        __m128i bytes = _mm_loadu_si128((const void *)&text.ptr[at + i]);
        /* The comparison is signed, so bytes beyond ASCII are less than a space too. */
        __m128i found = _mm_or_si128(_mm_cmplt_epi8(bytes, _mm_set1_epi8(' ')),
                                     _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                                  _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'))));
        bits |= (uint64_t)_mm_movemask_epi8(found) << i;
    }
    return bits;
#else
    return specials_by_word(&text.ptr[at]);
#endif
}

/* The length of the escape or the character beyond ASCII at AT; 0 if there is neither. */
static inline size_t special_length(struct slice text, size_t at)
{
    uint8_t first = byte_at(text, at);
    uint8_t second = byte_at(text, at + 1);
    if (first == '\\' && short_escapes[second] != '\0')
        return 2;
    if (first == '\\')
        return second == 'u' && slice_hex_at(text, at + 2, 4) >= 0 ? 6 : 0;
    struct slice rest = slice_skip(text, at);
    return first >= 0x80 && utf8_take(&rest) != NOT_UTF8 ? text.len - at - rest.len : 0;
}

static enum json_token_kind read_string(struct json_reader *reader, bool *has_escape)
{
    const struct slice text = reader->text;
    size_t next = reader->at + 1;
    for (size_t block = next;; block += BLOCK) {
        for (uint64_t bits = specials_at(text, block); bits != 0; bits &= bits - 1) {
            size_t at = block + (size_t)__builtin_ctzll(bits);
            if (at < next)
                continue;
            uint8_t c = byte_at(text, at);
            if (c == '"') {
                reader->at = at + 1;
                return JSON_TOKEN_STRING;
            }
            *has_escape |= c == '\\';
            next = at + special_length(text, at);
            if (next > at)
                continue;
            reader->at = at;
            if (c < ' ')
                return unexpected(reader, "a control character in a string");
            return unexpected(reader, c == '\\' ? "a bad escape" : "invalid UTF-8");
        }
    }
}

static inline bool take_byte(struct json_reader *reader, uint8_t byte)
{
    bool found = byte_at(reader->text, reader->at) == byte;
    reader->at += found;
    return found;
}

static bool take_digits(struct json_reader *reader)
{
    size_t start = reader->at;
    while (ascii_is_digit(byte_at(reader->text, reader->at)))
        reader->at++;
    return reader->at > start;
}

static enum json_token_kind read_number(struct json_reader *reader)
{
    (void)take_byte(reader, '-');
    bool ok = (take_byte(reader, '0') || take_digits(reader)) &&
              (!take_byte(reader, '.') || take_digits(reader));
    if (ok && (take_byte(reader, 'e') || take_byte(reader, 'E'))) {
        (void)(take_byte(reader, '+') || take_byte(reader, '-'));
        ok = take_digits(reader);
    }
    return ok ? JSON_TOKEN_NUMBER : unexpected(reader, "a bad number");
}

static inline bool take_word(struct json_reader *reader, const char *word)
{
    bool found = slice_starts(slice_skip(reader->text, reader->at), word);
    reader->at += found ? strlen(word) : 0;
    return found;
}

/* Moves past white space, and returns the byte after it. */
static inline uint8_t peek(struct json_reader *reader)
{
    for (;; reader->at++) {
        uint8_t c = byte_at(reader->text, reader->at);
        if (c != ' ' && c != '\n' && c != '\r' && c != '\t')
            return c;
    }
}

static enum json_token_kind read_opener(struct json_reader *reader, bool is_object)
{
    if (reader->depth == JSON_READER_DEEPEST)
        return unexpected(reader, "more than 1,024 levels");
    reader->in_object[++reader->depth] = is_object;
    reader->last = LAST_OPENER;
    reader->at++;
    return is_object ? JSON_TOKEN_OBJECT : JSON_TOKEN_ARRAY;
}

static enum json_token_kind read_value(struct json_reader *reader, uint8_t c, bool *has_escape)
{
    reader->last = LAST_VALUE;
    if (c == '"')
        return read_string(reader, has_escape);
    if (c == '{' || c == '[')
        return read_opener(reader, c == '{');
    if (c == '-' || ascii_is_digit(c))
        return read_number(reader);
    if (take_word(reader, "true") || take_word(reader, "false"))
        return JSON_TOKEN_BOOLEAN;
    if (take_word(reader, "null"))
        return JSON_TOKEN_NULL;
    bool is_marked = reader->at == 0 && slice_starts(reader->text, "\xef\xbb\xbf");
    return unexpected(reader, is_marked ? "a byte order mark" : "no value where one is due");
}

static enum json_token_kind read_key(struct json_reader *reader, uint8_t c, bool *has_escape)
{
    reader->last = LAST_KEY;
    if (c != '"')
        return unexpected(reader, "no quoted key where one is due");
    return read_string(reader, has_escape) == JSON_TOKEN_STRING ? JSON_TOKEN_KEY : JSON_TOKEN_END;
}

/* Sets START to where the token is, after any separator. */
static enum json_token_kind read_token(struct json_reader *reader, size_t *start, bool *has_escape)
{
    const bool in_object = reader->in_object[reader->depth];
    const int last = reader->last;
    (void)peek(reader);
    *start = reader->at;
    if (last == LAST_VALUE && reader->depth == 0)
        return reader->at < reader->text.len ? unexpected(reader, "text after its end")
                                             : JSON_TOKEN_END;
    if ((last == LAST_VALUE || last == LAST_OPENER) && take_byte(reader, in_object ? '}' : ']')) {
        reader->depth--;
        reader->last = LAST_VALUE;
        return JSON_TOKEN_CLOSE;
    }
    if (last == LAST_VALUE && !take_byte(reader, ','))
        return unexpected(reader, "no comma or closing bracket where one is due");
    if (last == LAST_KEY && !take_byte(reader, ':'))
        return unexpected(reader, "no colon after a key");
    uint8_t c = peek(reader);
    *start = reader->at;
    return in_object && last != LAST_KEY ? read_key(reader, c, has_escape)
                                         : read_value(reader, c, has_escape);
}

struct json_token json_reader_next(struct json_reader *reader)
{
    size_t start = 0;
    bool has_escape = false;
    enum json_token_kind kind =
        reader->fault == NULL ? read_token(reader, &start, &has_escape) : JSON_TOKEN_END;
    if (kind == JSON_TOKEN_END)
        return (struct json_token){0};
    return (struct json_token){kind, has_escape,
                               slice_make(&reader->text.ptr[start], reader->at - start)};
}

bool json_reader_more(struct json_reader *reader, struct json_token *token)
{
    *token = json_reader_next(reader);
    return token->kind != JSON_TOKEN_END && token->kind != JSON_TOKEN_CLOSE;
}

struct slice json_reader_skip(struct json_reader *reader, const struct json_token *first)
{
    if (first->kind != JSON_TOKEN_OBJECT && first->kind != JSON_TOKEN_ARRAY)
        return first->text;
    for (size_t depth = reader->depth; reader->depth >= depth && reader->fault == NULL;)
        (void)json_reader_next(reader);
    return slice_skip(slice_head(reader->text, reader->at),
                      (size_t)(first->text.ptr - reader->text.ptr));
}

bool json_reader_at_empty_array(struct json_reader *reader)
{
    return reader->last == LAST_OPENER && peek(reader) == ']';
}

/* REST starts after a backslash. Returns NOT_UTF8 for half a surrogate pair. */
static uint32_t take_escape(struct slice *rest)
{
    uint8_t letter = slice_at(*rest, 0);
    int code = letter == 'u' ? slice_hex_at(*rest, 1, 4) : short_escapes[letter];
    *rest = slice_skip(*rest, letter == 'u' ? 5 : 1);
    if (code < 0xd800 || code > 0xdfff)
        return (uint32_t)code;
    int low = slice_starts(*rest, "\\u") ? slice_hex_at(*rest, 2, 4) : 0;
    if (code >= 0xdc00 || low < 0xdc00 || low > 0xdfff)
        return NOT_UTF8;
    *rest = slice_skip(*rest, 6);
    return (uint32_t)(0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00));
}

bool json_token_decode(const struct json_token *token, struct buf *room, struct slice *text)
{
    struct slice rest = slice_head(slice_skip(token->text, 1), token->text.len - 2);
    bool is_exact = true;
    *text = rest;
    if (!token->has_escape)
        return true;
    buf_truncate(room, 0);
    while (rest.len > 0) {
        buf_add(room, slice_cut(&rest, '\\'));
        if (rest.len == 0)
            break;
        uint32_t code = take_escape(&rest);
        is_exact &= code != NOT_UTF8;
        utf8_encode(room, code != NOT_UTF8 ? code : '?');
    }
    *text = buf_slice(room);
    return is_exact && !room->failed;
}

struct slice json_member_text(struct slice object, const char *name)
{
    struct json_reader reader = {.text = object};
    struct json_token token = json_reader_next(&reader);
    struct buf room = {0};
    struct slice found = SLICE("");
    const bool is_object = token.kind == JSON_TOKEN_OBJECT;
    while (is_object && found.len == 0 && json_reader_more(&reader, &token)) {
        struct slice key;
        bool is_wanted = json_token_decode(&token, &room, &key) && slice_is(key, name);
        token = json_reader_next(&reader);
        struct slice value = json_reader_skip(&reader, &token);
        if (is_wanted && reader.fault == NULL)
            found = value;
    }
    buf_free(&room);
    return found;
}

struct slice json_unquoted(struct slice text)
{
    return slice_starts(text, "\"") ? slice_skip(slice_head(text, text.len - 1), 1) : SLICE("");
}
