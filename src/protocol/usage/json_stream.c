#include "protocol/usage/json_stream.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define BLOCK 64
#define LAST_IN_BLOCK (UINT64_C(1) << (BLOCK - 1))

static void add_text(struct json_stream *stream, uint8_t c)
{
    if (stream->size < sizeof stream->text)
        stream->text[stream->size] = (char)c;
    stream->size++;
}

static void add_path(struct json_stream *stream, char c)
{
    if (stream->path_length < sizeof stream->path)
        stream->path[stream->path_length++] = c;
}

/* A key's own punctuation is replaced, so that it cannot spell a longer path. */
static void take_key(struct json_stream *stream, struct slice key)
{
    stream->path_length = stream->levels[stream->depth - 1].path_length;
    add_path(stream, '.');
    for (size_t i = 0; i < key.len; i++)
        add_path(stream, (char)(key.ptr[i] == '.' || key.ptr[i] == '[' ? '?' : key.ptr[i]));
}

static void end_token(struct json_stream *stream, bool is_string)
{
    const struct json_value value = {
        .path = slice_make(stream->path, stream->path_length),
        .text = slice_head(slice_make(stream->text, sizeof stream->text), stream->size),
        .size = stream->size,
        .is_string = is_string};
    stream->size = 0;
    if (stream->depth == 0 || stream->depth > JSON_STREAM_DEEPEST)
        return;
    if (stream->expects_key)
        take_key(stream, value.text);
    else
        stream->events->value(stream->owner, &value);
}

static void read_in_string(struct json_stream *stream, uint8_t c)
{
    if (stream->digits_left > 0 && ascii_hex_value(c) >= 0) {
        stream->code = (stream->code * 16) + (unsigned)ascii_hex_value(c);
        if (--stream->digits_left > 0)
            return;
        /* Any other character stands for as many bytes as UTF-8 commonly needs. */
        for (int i = 0; i < (stream->code < 0x80 ? 1 : 3); i++)
            add_text(stream, stream->code < 0x80 ? (uint8_t)stream->code : '?');
        return;
    }
    stream->digits_left = stream->code = 0;
    if (stream->is_escaped) {
        stream->is_escaped = false;
        if (c == 'u')
            stream->digits_left = 4;
        else
            add_text(stream, c == '/' ? c : '?');
    } else if (c == '\\') {
        stream->is_escaped = true;
    } else if (c == '"') {
        stream->in_string = false;
        end_token(stream, true);
    } else {
        add_text(stream, c);
    }
}

static void open_level(struct json_stream *stream, bool is_object)
{
    if (stream->depth == 0 && !is_object)
        return;
    if (++stream->depth > JSON_STREAM_DEEPEST)
        return;
    if (!is_object) {
        add_path(stream, '[');
        add_path(stream, ']');
    }
    stream->levels[stream->depth - 1].path_length = stream->path_length;
    stream->levels[stream->depth - 1].is_object = stream->expects_key = is_object;
}

static void next_item(struct json_stream *stream)
{
    if (stream->depth == 0 || stream->depth > JSON_STREAM_DEEPEST)
        return;
    stream->path_length = stream->levels[stream->depth - 1].path_length;
    stream->expects_key = stream->levels[stream->depth - 1].is_object;
}

static void close_level(struct json_stream *stream)
{
    if (stream->depth == 0 || --stream->depth > 0)
        return;
    stream->path_length = 0;
    stream->events->end(stream->owner);
}

static void read_outside_string(struct json_stream *stream, uint8_t c)
{
    if (c > ' ' && !ascii_is_among(c, "\"{}[]:,")) {
        add_text(stream, c);
        return;
    }
    if (stream->size > 0)
        end_token(stream, false);
    if (c == '"')
        stream->in_string = true;
    else if (c == '{' || c == '[')
        open_level(stream, c == '{');
    else if (c == '}' || c == ']')
        close_level(stream);
    else if (c == ',')
        next_item(stream);
    else if (c == ':')
        stream->expects_key = false;
}

/* A bit for each of the bytes of BLOCK that is WANTED. */
static inline uint64_t find_in_block(const char block[BLOCK], char wanted)
{
    uint64_t bits = 0;
#ifdef __SSE2__
#pragma GCC unroll 4
    for (size_t i = 0; i < BLOCK; i += sizeof(__m128i)) {
        __m128i bytes = _mm_loadu_si128((const void *)&block[i]);
        bits |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(wanted))) << i;
    }
#else
    for (size_t i = 0; i < BLOCK; i++)
        bits |= (uint64_t)(block[i] == wanted) << i;
#endif
    return bits;
}

/*
 * Most of a prompt is in long strings, of which only the start is kept. In the rest an escape such
 * as \n need only be counted. Returns how much of BLOCK it took, which is never all.
 */
static size_t read_plain(struct json_stream *stream, const char block[BLOCK])
{
    const uint64_t quotes = find_in_block(block, '"');
    const uint64_t backslashes = find_in_block(block, '\\');
    if (stream->size < sizeof stream->text) {
        size_t count = (size_t)__builtin_ctzll(quotes | backslashes | LAST_IN_BLOCK);
        memcpy(&stream->text[stream->size], block,
               size_min(count, sizeof stream->text - stream->size));
        stream->size += count;
        return count;
    }
    uint64_t hard_letters = backslashes | find_in_block(block, 'u') | LAST_IN_BLOCK;
    uint64_t stops = (quotes & ~(backslashes << 1)) | (backslashes & hard_letters >> 1);
    size_t count = (size_t)__builtin_ctzll(stops | LAST_IN_BLOCK);
    uint64_t escapes = backslashes & ((UINT64_C(1) << count) - 1);
    stream->size += count - (size_t)__builtin_popcountll(escapes);
    return count;
}

void json_stream_read(struct json_stream *stream, struct slice bytes)
{
    for (size_t i = 0; i < bytes.len; i++) {
        if (stream->in_string && !stream->is_escaped && stream->digits_left == 0 &&
            bytes.len - i >= BLOCK)
            i += read_plain(stream, &bytes.ptr[i]);
        if (stream->in_string)
            read_in_string(stream, slice_at(bytes, i));
        else
            read_outside_string(stream, slice_at(bytes, i));
    }
}

void json_stream_reset(struct json_stream *stream)
{
    *stream = (struct json_stream){.events = stream->events, .owner = stream->owner};
}
