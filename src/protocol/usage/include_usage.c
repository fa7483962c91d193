#include "protocol/usage/include_usage.h"

#include "base/json_reader.h"

#define DATA "data:"
#define ASK "\"include_usage\":true"
#define LONGEST_CHUNK 8192

struct member {
    const char *name;
    struct slice value; /* as written; empty unless the key is exactly the name */
    unsigned count;     /* of keys that some server would take for the name */
};

/* Returns whether TEXT is one sound object. */
static bool find_members(struct slice text, struct member *members, size_t count)
{
    struct json_reader reader = {.text = text};
    struct json_token key;
    struct buf room = {0};
    if (json_reader_next(&reader).kind != JSON_TOKEN_OBJECT)
        return false;
    while (json_reader_more(&reader, &key)) {
        struct json_token first = json_reader_next(&reader);
        struct slice value = json_reader_skip(&reader, &first);
        struct slice name;
        bool is_decoded = json_token_decode(&key, &room, &name);
        for (size_t i = 0; is_decoded && i < count; i++) {
            members[i].count += slice_is_nocase(name, members[i].name);
            if (slice_is(name, members[i].name))
                members[i].value = value;
        }
    }
    buf_free(&room);
    return json_reader_next(&reader).kind == JSON_TOKEN_END && reader.fault == NULL;
}

/* Writes BODY with TEXT in place of PART, which lies inside it. */
static void replace(struct buf *out, struct slice body, struct slice part, const char *text)
{
    size_t start = (size_t)(part.ptr - body.ptr);
    buf_add(out, slice_head(body, start));
    buf_add_text(out, text);
    buf_add(out, slice_skip(body, start + part.len));
}

static struct slice opening_brace(struct slice object)
{
    return slice_head(slice_skip(object, slice_find(object, '{')), 1);
}

static bool add_to_options(struct slice body, struct slice options, struct buf *out)
{
    struct member asked = {.name = "include_usage"};
    if (!find_members(options, &asked, 1))
        return true;
    if (asked.count == 0)
        replace(out, body, opening_brace(options), slice_has(options, '"') ? "{" ASK "," : "{" ASK);
    else if (asked.count == 1 && (slice_is(asked.value, "false") || slice_is(asked.value, "null")))
        replace(out, body, asked.value, "true");
    return asked.count <= 1;
}

bool include_usage_add(struct slice body, struct buf *out)
{
    struct member members[] = {{.name = "stream"}, {.name = "stream_options"}};
    const struct member *stream = &members[0];
    const struct member *options = &members[1];
    if (!find_members(body, members, COUNT_OF(members)))
        return true;
    if (stream->count > 1 || options->count > 1)
        return false;
    if (!slice_is(stream->value, "true"))
        return true;
    if (options->count == 0)
        replace(out, body, opening_brace(body), "{\"stream_options\":{" ASK "},");
    else if (slice_is(options->value, "null"))
        replace(out, body, options->value, "{" ASK "}");
    else
        return add_to_options(body, options->value, out);
    return true;
}

/* A chunk with a choice or an error is the client's, whatever else it has. */
static bool has_only_usage(struct slice line)
{
    struct member members[] = {{.name = "usage"}, {.name = "choices"}, {.name = "error"}};
    return slice_take_prefix(&line, DATA) && find_members(line, members, COUNT_OF(members)) &&
           slice_starts(members[0].value, "{") && !slice_has(members[1].value, '{') &&
           members[2].count == 0;
}

static void take_text(struct usage_chunk_remover *remover, struct slice text, struct buf *out)
{
    struct buf *line = &remover->line;
    remover->drops_breaks = false;
    buf_add(remover->passes_line ? out : line, text);
    struct slice start = slice_head(buf_slice(line), strlen(DATA));
    if (buf_len(line) > LONGEST_CHUNK || !slice_equal(start, slice_head(SLICE(DATA), start.len))) {
        buf_move(out, line);
        remover->passes_line = true;
    }
}

static void take_break(struct usage_chunk_remover *remover, uint8_t c, struct buf *out)
{
    struct buf *line = &remover->line;
    if (has_only_usage(buf_slice(line))) {
        /* If the event began with another field, it must still be ended. */
        remover->drops_breaks = remover->breaks_due == 0;
        buf_free(line);
    } else if (buf_len(line) > 0 || remover->passes_line) {
        remover->breaks_due = 2;
        buf_move(out, line);
    }
    remover->passes_line = false;
    remover->breaks_due -= c == '\n' && remover->breaks_due > 0;
    if (!remover->drops_breaks)
        buf_add_byte(out, c);
}

void usage_chunk_remove(struct usage_chunk_remover *remover, struct slice bytes, bool is_end,
                        struct buf *out)
{
    while (bytes.len > 0) {
        size_t length = slice_find_any(bytes, "\n\r");
        if (length > 0)
            take_text(remover, slice_head(bytes, length), out);
        out->failed |= remover->line.failed;
        if (length < bytes.len)
            take_break(remover, slice_at(bytes, length), out);
        bytes = slice_skip(bytes, length + 1);
    }
    if (is_end)
        buf_move(out, &remover->line);
}
