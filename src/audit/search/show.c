#include "audit/search/show.h"

#include "http/endpoint.h"
#include "src/base/json.h"

#include <inttypes.h>
#include <stdlib.h>

#define SECONDS_LENGTH (sizeof "2030-01-02T03:04:05" - 1)

static bool is_printable(uint8_t byte)
{
    return byte >= ' ' && byte < 0x7f;
}

/* Writes the bytes of ALSO as escapes too. */
static void add_escaped(struct buf *out, struct slice text, const char *also)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = slice_at(text, i);
        /* The log gives a byte as the code point of its value, which the parser made UTF-8. */
        if ((byte == 0xc2 || byte == 0xc3) && i + 1 < text.len)
            byte = (uint8_t)((byte & 3) << 6 | (slice_at(text, ++i) & 0x3f));
        if (is_printable(byte) && strchr(also, byte) == NULL)
            buf_add_byte(out, byte);
        else
            buf_printf(out, "\\x%02x", byte);
    }
}

/* With no space in it, a sandbox's text can't pass for the next column. */
static void add_word(struct buf *out, struct slice text)
{
    add_escaped(out, text, " \"\\");
}

static struct slice text_of(const json_t *value)
{
    return slice_make(json_string_value(value), json_string_length(value));
}

static struct slice text_at(const json_t *line, const char *name)
{
    return text_of(json_object_get(line, name));
}

static void add_column(struct buf *out, struct slice text, size_t width)
{
    size_t end = buf_len(out) + 1 + width;
    buf_add_byte(out, ' ');
    add_word(out, text.len > 0 ? text : SLICE("-"));
    while (!out->failed && buf_len(out) < end)
        buf_add_byte(out, ' ');
}

static void add_value(struct buf *out, const json_t *value)
{
    if (!json_is_string(value)) {
        char *json = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        add_escaped(out, slice_of(json), " ");
        free(json);
    } else if (slice_has(text_of(value), ' ')) {
        buf_add_byte(out, '"');
        add_escaped(out, text_of(value), "\"\\");
        buf_add_byte(out, '"');
    } else {
        add_word(out, text_of(value));
    }
}

static void add_member(struct buf *out, const char *name, const json_t *value)
{
    if (value == NULL || json_is_null(value) ||
        (json_is_array(value) && json_array_size(value) == 0))
        return;
    buf_add_byte(out, ' ');
    add_word(out, slice_of(name));
    buf_add_byte(out, '=');
    add_value(out, value);
}

static void add_url(struct buf *out, const json_t *line)
{
    struct slice scheme = text_at(line, "scheme");
    struct slice host = text_at(line, "host");
    long long port = json_get_integer(line, "port");
    bool needs_brackets = slice_has(host, ':');
    buf_add_byte(out, ' ');
    add_word(out, scheme);
    buf_add_text(out, scheme.len > 0 ? "://" : "");
    buf_add_text(out, needs_brackets ? "[" : "");
    add_word(out, host.len > 0 ? host : SLICE("-"));
    buf_add_text(out, needs_brackets ? "]" : "");
    bool is_web = scheme.len == 0 || slice_starts(scheme, "http");
    if (port != 0 && (!is_web || port != scheme_port(slice_is(scheme, "http"))))
        buf_printf(out, ":%lld", port);
    add_word(out, text_at(line, "path"));
}

static void add_size(struct buf *out, const char *name, long long bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    if (bytes != 0)
        buf_printf(out, " %s=%.*f%s", name, unit > 0 ? 1 : 0, size, units[unit]);
}

static void add_request(struct buf *out, const json_t *line, bool finished)
{
    static const char *const details[] = {
        "operation", "name",       "denied_requests", "reason", "parameter", "detector",   "place",
        "redacted",  "redactions", "session",         "owner",  "rule",      "credential", "labels",
        "approval",  "scope",      "project",         "tags",   "shortened"};
    char status[24] = "";
    if (json_get_integer(line, "status") != 0)
        text_format(status, sizeof status, "%" PRId64, json_get_integer(line, "status"));
    add_column(out, text_at(line, finished ? "decision" : "event"), 5);
    add_column(out, slice_of(status), 3);
    add_column(out, text_at(line, "method"), 4);
    add_url(out, line);
    for (size_t i = 0; i < COUNT_OF(details); i++)
        add_member(out, details[i], json_object_get(line, details[i]));
    if (!slice_is(text_at(line, "decision"), "allow"))
        return;
    if (!slice_is(text_at(line, "outcome"), "complete"))
        add_member(out, "outcome", json_object_get(line, "outcome"));
    add_size(out, "up", json_get_integer(line, "bytes_up"));
    add_size(out, "down", json_get_integer(line, "bytes_down"));
    buf_printf(out, " %" PRId64 "ms", json_get_integer(line, "duration_ms"));
}

static void add_event(struct buf *out, json_t *line)
{
    static const char *const framing[] = {"v",   "chain", "seq", "ts",        "event",
                                          "key", "prev",  "mac", "public_key"};
    add_column(out, text_at(line, "event"), 0);
    for (size_t i = 0; i < COUNT_OF(framing); i++)
        (void)json_object_del(line, framing[i]);
    for (void *at = json_object_iter(line); at != NULL; at = json_object_iter_next(line, at))
        add_member(out, json_object_iter_key(at), json_object_iter_value(at));
}

void audit_show_text(struct buf *out, struct slice line)
{
    json_t *object = json_loadb(line.ptr, line.len, JSON_ALLOW_NUL, NULL);
    struct slice event = text_at(object, "event");
    if (event.len == 0) {
        buf_add_text(out, "not an audit line: ");
        add_escaped(out, line, "\\");
    } else {
        add_word(out, slice_head(text_at(object, "ts"), SECONDS_LENGTH));
        buf_add_byte(out, 'Z');
        if (json_object_get(object, "method") != NULL && json_object_get(object, "path") != NULL)
            add_request(out, object, slice_is(event, "request"));
        else
            add_event(out, object);
    }
    buf_add_byte(out, '\n');
    json_decref(object);
}

void audit_show_json(struct buf *out, struct slice line)
{
    for (size_t i = 0; i < line.len; i++) {
        uint8_t byte = slice_at(line, i);
        if (is_printable(byte))
            buf_add_byte(out, byte);
        else
            buf_printf(out, "\\u%04x", byte);
    }
    buf_add_byte(out, '\n');
}
