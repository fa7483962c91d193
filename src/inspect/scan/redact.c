/*
 * A step marks a window of the body, and changes all of it but the end. The next window starts with
 * that end, still unchanged, and with its marks.
 *
 * Most bodies hold nothing. So a body first gets the scanner's own search, widened to what the
 * marker finds, and is marked only if that finds something. Otherwise it needs no other scan.
 */
#include "inspect/scan/redact.h"

#include "inspect/scan/marks.h"
#include "inspect/scan/unescape.h"

#include <sodium.h>
#include <stdlib.h>

#define SMALLEST_OVERLAP ((size_t)32 << 10) /* room for a large private key */
#define OVERLAPS_IN_WINDOW 8
#define MOST_NAME_BYTES 1024
#define ENCODED_START 512 /* a string that starts with this much base64 is taken to be all that */

struct redactor {
    struct marker marker;
    size_t done; /* the bytes before this are final */
    size_t overlap;
    size_t searched;  /* nothing that is sought starts before this */
    bool has_found;   /* anything, even what is not to be masked */
    struct buf marks; /* for the window that starts at `done`; empty if it has none */
    bool noted[MARKER_MOST_NAMES + 1];

    /* Where `done` is in the JSON. */
    bool in_string;
    bool spares_tokens;  /* in this string */
    size_t string_start; /* of this string */
    struct run last_string;
    struct run key; /* the last string, if a colon has followed it and no value yet */
};

struct redactor *redactor_new(const struct scan_options *options, enum redact_syntax syntax)
{
    struct redactor *redactor = calloc(1, sizeof *redactor);
    struct scan *scan = redactor != NULL ? scan_new(options) : NULL;
    if (scan == NULL) {
        free(redactor);
        return NULL;
    }
    redactor->marker = (struct marker){
        .scan = scan, .is_json = syntax == REDACT_JSON, .is_mime = syntax == REDACT_MIME};
    redactor->overlap = scan->reach > SMALLEST_OVERLAP ? scan->reach : SMALLEST_OVERLAP;
    return redactor;
}

void redactor_free(struct redactor *redactor)
{
    if (redactor == NULL)
        return;
    scan_free(redactor->marker.scan);
    buf_free(&redactor->marks);
    free(redactor);
}

bool redactor_is_done(const struct redactor *redactor, const struct buf *body)
{
    return redactor->done == buf_len(body);
}

bool redactor_has_cleared(const struct redactor *redactor, const struct buf *body,
                          const struct scan *scan)
{
    return redactor_is_done(redactor, body) && !redactor->has_found &&
           scan_is_within(scan, redactor->marker.scan) &&
           body_is_plain(scan->body, redactor->marker.is_mime);
}

static void note(struct redactor *redactor, uint8_t index, struct redactions *redactions)
{
    redactions->count++;
    if (redactor->noted[index] || index == MARKER_MOST_NAMES)
        return;
    redactor->noted[index] = true;
    const struct scan_finding *finding = &redactor->marker.names[index];
    char name[160];
    text_format(name, sizeof name, "%s:%s", scan_kind_name(finding->kind), finding->detector);
    for (struct slice rest = buf_slice(&redactions->names); rest.len > 0;) {
        if (slice_is(slice_cut(&rest, '\0'), name))
            return;
    }
    if (buf_len(&redactions->names) < MOST_NAME_BYTES)
        buf_add(&redactions->names, slice_make(name, strlen(name) + 1));
}

/*
 * Whether a provider would refuse the member if it were changed: a model's signed thinking, or an
 * image. What only looks like a token there was written by the model, or is chance.
 */
static bool is_sealed(struct slice key, struct slice value)
{
    static const char *const keys[] = {
        "data", "encrypted_content", "file_data",        "image_url", "result", "signature",
        "url",  "thoughtSignature",  "thought_signature"};
    struct slice start = slice_head(value, ENCODED_START);
    return slice_is(key, "thinking") ||
           (slice_matches_any(key, slice_is, keys, COUNT_OF(keys)) && start.len == ENCODED_START &&
            text_is_word(start, slice_starts(start, "data:") ? "+/-_:;,.=" : "+/-_"));
}

/* A piece of the body that is changed whole or not at all. */
struct unit {
    size_t width;
    enum {
        UNIT_TEXT,
        UNIT_SCALAR,
        UNIT_SYNTAX
    } kind;
};

static struct unit next_in_string(struct redactor *redactor, struct slice text, size_t at)
{
    uint8_t byte = slice_at(text, at);
    size_t width = 1;
    if (byte == '"') {
        redactor->in_string = redactor->spares_tokens = false;
        redactor->last_string = (struct run){redactor->string_start, at};
        return (struct unit){1, UNIT_SYNTAX};
    }
    if (byte == '\\')
        width = unescape_first(ESCAPING_JSON, slice_skip(text, at)).width;
    /* An escape that has no meaning, such as half of a surrogate pair, is still one piece. */
    if (width == 0)
        width =
            slice_starts(slice_skip(text, at), "\\u") && slice_hex_at(text, at + 2, 4) >= 0 ? 6 : 1;
    while (byte >= 0xc0 && width < 4 && at + width < text.len &&
           (slice_at(text, at + width) & 0xc0) == 0x80)
        width++;
    return (struct unit){width, UNIT_TEXT};
}

static bool is_syntax(uint8_t byte)
{
    return ascii_is_among(byte, "\"{}[]:, \t\r\n");
}

static struct unit next_in_json(struct redactor *redactor, struct slice text, size_t at)
{
    if (redactor->in_string)
        return next_in_string(redactor, text, at);
    uint8_t byte = slice_at(text, at);
    if (byte == '"') {
        redactor->in_string = true;
        redactor->string_start = at + 1;
        redactor->spares_tokens =
            is_sealed(run_text(text, redactor->key), slice_skip(text, at + 1));
    }
    if (byte > ' ')
        redactor->key = byte == ':' ? redactor->last_string : (struct run){0};
    if (is_syntax(byte))
        return (struct unit){1, UNIT_SYNTAX};
    size_t width = 1;
    while (width < redactor->overlap && at + width < text.len &&
           !is_syntax(slice_at(text, at + width)))
        width++;
    return (struct unit){width, UNIT_SCALAR};
}

/* A place in a string, from AT up to END, that no escape or character straddles. */
static size_t last_boundary(struct slice text, size_t at, size_t end)
{
    for (; end > at; end--) {
        uint8_t byte = slice_at(text, end - 1);
        if (byte < 0x80 && ascii_hex_value(byte) < 0 && !ascii_is_among(byte, "\\ux"))
            break;
    }
    return end;
}

/* Follows the JSON from `done` to near END, a string at a time, and returns how far it got. */
static size_t pass_unmarked(struct redactor *redactor, struct slice text, size_t end)
{
    size_t at = redactor->done;
    while (at < end) {
        size_t next = at;
        if (redactor->in_string)
            next += slice_find(slice_skip(slice_head(text, end), at), '"');
        if (next == end)
            return last_boundary(text, at, end);
        size_t backslashes = 0;
        while (next - backslashes > at && slice_at(text, next - backslashes - 1) == '\\')
            backslashes++;
        at = next + (backslashes % 2 == 0 ? next_in_json(redactor, text, next).width : 1);
    }
    return at;
}

static struct mark *mark_at(struct redactor *redactor, size_t index)
{
    return (struct mark *)buf_at(&redactor->marks, index * sizeof(struct mark));
}

/* Returns the byte that is to fill the unit at AT, or NUL. */
static char take_marks(struct redactor *redactor, size_t at, struct unit unit,
                       struct redactions *redactions)
{
    char fill = '\0';
    if (buf_len(&redactor->marks) == 0)
        return fill;
    const struct mark *marks = mark_at(redactor, at - redactor->done);
    for (size_t i = 0; i < unit.width; i++) {
        if (marks[i].byte == '\0' || (redactor->spares_tokens && !marks[i].is_watched))
            continue;
        fill = marks[i].byte;
        if (marks[i].is_last)
            note(redactor, marks[i].name, redactions);
    }
    return fill;
}

/* A number cannot hold asterisks, so it becomes a string. */
static void mask_scalar(char *bytes, size_t width)
{
    memset(bytes, width > 1 ? MASK_BYTE : '0', width);
    if (width > 1)
        bytes[0] = bytes[width - 1] = '"';
}

/* Changes the body from `done` to END or just past it, and returns how far it got. */
static size_t apply(struct redactor *redactor, struct buf *body, size_t end,
                    struct redactions *redactions)
{
    const struct slice text = buf_slice(body);
    size_t at = redactor->done;
    if (buf_len(&redactor->marks) == 0)
        at = redactor->marker.is_json && end < text.len ? pass_unmarked(redactor, text, end) : end;
    while (at < end) {
        struct unit unit = redactor->marker.is_json ? next_in_json(redactor, text, at)
                                                    : (struct unit){1, UNIT_TEXT};
        char fill = take_marks(redactor, at, unit, redactions);
        if (fill != '\0' && unit.kind == UNIT_TEXT)
            memset(buf_at(body, at), fill, unit.width);
        else if (fill != '\0' && unit.kind == UNIT_SCALAR)
            mask_scalar(buf_at(body, at), unit.width);
        at += unit.width;
    }
    return at;
}

static bool starts_as_json(struct slice text)
{
    size_t at = 0;
    while (at + 1 < text.len && slice_at(text, at) <= ' ')
        at++;
    return ascii_is_among(slice_at(text, at), "{[");
}

/* Keeps the marks after the first PASSED, in a block of their own size, unless none is set. */
static bool keep_marks(struct redactor *redactor, size_t passed)
{
    struct slice rest = slice_skip(buf_slice(&redactor->marks), passed * sizeof(struct mark));
    struct buf kept = {0};
    if (rest.len > 0 && !sodium_is_zero((const uint8_t *)rest.ptr, rest.len))
        buf_add(&kept, rest);
    buf_free(&redactor->marks);
    redactor->marks = kept;
    return !kept.failed;
}

static struct slice window_at(const struct redactor *redactor, struct slice text, size_t at)
{
    return slice_head(slice_skip(text, at), OVERLAPS_IN_WINDOW * redactor->overlap);
}

/* Where the window after the one at AT starts. */
static size_t next_window(const struct redactor *redactor, struct slice text, size_t at)
{
    size_t end = at + window_at(redactor, text, at).len;
    return end < text.len ? end - redactor->overlap : end;
}

static void search_window(struct redactor *redactor, struct slice text)
{
    const struct marker *marker = &redactor->marker;
    const struct search search = {.place = SCAN_IN_BODY,
                                  .is_mime = marker->is_mime,
                                  .finds_stand_ins = true,
                                  .json_radius = marker->is_json ? redactor->overlap : 0};
    redactor->has_found =
        !search_text(marker->scan, &search, window_at(redactor, text, redactor->searched)) ||
        scan_finding(marker->scan) != NULL;
    if (!redactor->has_found)
        redactor->searched = next_window(redactor, text, redactor->searched);
    if (redactor->searched == text.len)
        redactor->done = text.len;
}

/* Many bodies may be between steps at once, so each keeps only the marks of its overlap. */
static bool mask_window(struct redactor *redactor, struct buf *body, struct redactions *redactions)
{
    const struct slice text = buf_slice(body);
    const struct slice window = window_at(redactor, text, redactor->done);
    const size_t end = next_window(redactor, text, redactor->done);
    if (end > redactor->searched && !marker_mark(&redactor->marker, window, &redactor->marks))
        return false;
    /* A token that the window cuts is counted in the next one. */
    if (buf_len(&redactor->marks) > 0)
        mark_at(redactor, window.len - 1)->is_last &= end == text.len;
    size_t passed = apply(redactor, body, end, redactions) - redactor->done;
    redactor->done += passed;
    return keep_marks(redactor, passed) && !redactions->names.failed;
}

bool redactor_step(struct redactor *redactor, struct buf *body, struct redactions *redactions)
{
    if (redactor_is_done(redactor, body))
        return true;
    if (!redactor->has_found && redactor->searched == 0)
        redactor->marker.is_json &= starts_as_json(buf_slice(body));
    if (!redactor->has_found)
        search_window(redactor, buf_slice(body));
    return !redactor->has_found || mask_window(redactor, body, redactions);
}
