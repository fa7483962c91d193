#include "http/form.h"

#include "http/coding.h"

#include <stdlib.h>

#define LONGEST_TEXT 512

/* The start of a key or a value, as it was written. */
struct text {
    char bytes[LONGEST_TEXT + 1];
    size_t length;
};

struct pair {
    struct text key, value;
};

struct urlencoded {
    struct pair pair;
    bool in_value;
};

/* The reader does not look for boundaries, since servers disagree on where they are. */
struct multipart {
    struct pair pair;
    enum {
        IN_CONTENT,
        IN_HEAD,
        IN_NAME,
        IN_VALUE
    } place;
    char recent[24];       /* the latest bytes in lower case, the last one last */
    char unfolded[8];      /* the same for a part's head, without its line breaks */
    bool after_name;       /* an '=' now would start a name */
    struct text long_name; /* the name with the lines that follow it, while they may belong to it */
    bool has_grown;        /* since the last line break */
};

struct json {
    struct pair pair;
    size_t depth;
    bool in_object, in_value, in_string, escaped, irregular;
};

struct form_reader {
    unsigned syntaxes;
    form_visitor *visit;
    void *context;
    struct urlencoded urlencoded;
    struct multipart multipart;
    struct json json;
};

/* Behind CGI, Content_Type is the same field as Content-Type. */
static bool is_content_field(struct slice name, const char *ending)
{
    return slice_starts_nocase(name, "content") &&
           slice_is_nocase(slice_skip(name, strlen("content-")), ending);
}

static bool is_content_type(struct slice name)
{
    return is_content_field(name, "type");
}

unsigned form_syntaxes(const struct head *request)
{
    struct slice declared = head_value(request, "content-type");
    /* The parts of an upload to S3 have no type, and are too large to hold. */
    bool is_s3_upload = slice_is(request->method, "PUT") && coding_is_aws_chunked(request);
    unsigned syntaxes = slice_find_any(declared, ";,") == 0 && !is_s3_upload ? FORM_URLENCODED : 0;
    for (size_t i = 0; i < request->count; i++) {
        struct slice type = request->fields[i].value;
        if (!is_content_type(request->fields[i].name))
            continue;
        syntaxes |=
            type.len == 0 || slice_contains_nocase(type, "urlencoded") ? FORM_URLENCODED : 0;
        syntaxes |= slice_contains_nocase(type, "multipart/") ? FORM_MULTIPART : 0;
        syntaxes |= slice_contains_nocase(type, "/json") || slice_contains_nocase(type, "+json") ||
                            slice_contains_nocase(type, "x-json")
                        ? FORM_JSON
                        : 0;
    }
    /* Rack reads a multipart body that has no boundary as URL-encoded. */
    return (syntaxes & FORM_MULTIPART) != 0 && !slice_contains_nocase(declared, "boundary=")
               ? syntaxes | FORM_URLENCODED
               : syntaxes;
}

static bool extends_ascii(struct slice charset)
{
    static const char *const families[] = {"utf-8",  "utf8",     "us-ascii",    "ascii",
                                           "latin1", "iso-8859", "windows-125", "shift_jis",
                                           "euc-",   "gb",       "big5",        "koi8"};
    return slice_matches_any(charset, slice_starts_nocase, families, COUNT_OF(families));
}

static bool has_foreign_charset(const struct head *request)
{
    for (size_t i = 0; i < request->count; i++) {
        struct slice rest = request->fields[i].value;
        while (is_content_type(request->fields[i].name) && rest.len > 0) {
            struct slice value = slice_cut(&rest, ';');
            bool is_charset = slice_is_nocase(slice_trim(slice_cut(&value, '=')), "charset");
            value = slice_trim(value);
            if (is_charset && !extends_ascii(slice_skip(value, slice_starts(value, "\""))))
                return true;
        }
    }
    return false;
}

static bool names_compression(struct slice list)
{
    while (list.len > 0) {
        enum coding coding = coding_parse(slice_trim(slice_cut(&list, ',')));
        if (coding != CODING_UNKNOWN && coding != CODING_IDENTITY)
            return true;
    }
    return false;
}

bool form_is_opaque(const struct head *request)
{
    bool is_unknown = coding_of_body(request) == CODING_UNKNOWN;
    for (size_t i = 0; i < request->count; i++) {
        const struct field *field = &request->fields[i];
        if (is_content_field(field->name, "encoding") && names_compression(field->value) &&
            (is_unknown || !slice_is_nocase(field->name, "content-encoding")))
            return true;
    }
    return has_foreign_charset(request);
}

static bool is_key_padding(char c)
{
    return slice_has(SLICE("[]+ \t"), c);
}

struct slice form_bare_key(struct slice key)
{
    while (key.len > 0 && is_key_padding(key.ptr[0]))
        key = slice_skip(key, 1);
    key = slice_cut(&key, '\0');
    return slice_trim(slice_head(key, slice_find_any(key, "[]")));
}

static struct slice text_slice(const struct text *text)
{
    return slice_make(text->bytes, text->length);
}

static void text_add(struct text *text, char c)
{
    if (text->length < LONGEST_TEXT)
        text->bytes[text->length++] = c;
    else if (text->length == LONGEST_TEXT)
        text->bytes[text->length++] = '?';
}

static void text_add_all(struct text *text, struct slice bytes)
{
    size_t count = size_min(bytes.len, LONGEST_TEXT - size_min(text->length, LONGEST_TEXT));
    if (count > 0)
        memcpy(&text->bytes[text->length], bytes.ptr, count);
    text->length += count;
    if (count < bytes.len)
        text_add(text, bytes.ptr[count]);
}

/* The byte that the two hexadecimal digits at AT stand for, or -1. */
static int hex_byte(const struct text *text, size_t at)
{
    return slice_hex_at(text_slice(text), at, 2);
}

/* Undoes percent-encoding, and the escapes of JSON and of quoted strings, in place. */
static struct slice text_unescape(struct text *text)
{
    size_t kept = 0;
    for (size_t i = 0; i < text->length; i++) {
        char c = text->bytes[i];
        if (c == '%' && hex_byte(text, i + 1) >= 0) {
            c = (char)hex_byte(text, i + 1);
            i += 2;
        } else if (c == '\\' && hex_byte(text, i + 4) >= 0 && text->bytes[i + 1] == 'u') {
            c = (char)(hex_byte(text, i + 2) == 0 ? hex_byte(text, i + 4) : '?');
            i += 5;
        } else if (c == '\\' && i + 1 < text->length) {
            c = text->bytes[++i];
        } else if (c == '+') {
            c = ' ';
        }
        text->bytes[kept++] = c;
    }
    text->length = kept;
    return text_slice(text);
}

/* Padding before a key takes no room, or enough of it would push the key out of sight. */
static void key_add(struct text *key, char c)
{
    text_add(key, c);
    if ((key->length == 1 && is_key_padding(c)) ||
        (key->length == 3 && key->bytes[0] == '%' && is_key_padding((char)hex_byte(key, 1))))
        key->length = 0;
}

static void report(const struct form_reader *reader, struct pair *pair)
{
    if (pair->key.length > 0)
        reader->visit(reader->context, text_unescape(&pair->key), text_unescape(&pair->value));
    pair->key.length = pair->value.length = 0;
}

/* Some servers also split at ';'. */
static void read_urlencoded(struct form_reader *reader, struct slice bytes)
{
    struct urlencoded *form = &reader->urlencoded;
    for (size_t i = 0; i < bytes.len; i++) {
        char c = bytes.ptr[i];
        if (c == '&' || c == ';') {
            report(reader, &form->pair);
            form->in_value = false;
        } else if (form->in_value) {
            text_add(&form->pair.value, c);
        } else if (c == '=') {
            form->in_value = true;
        } else {
            key_add(&form->pair.key, c);
        }
    }
}

static void shift_in(char *bytes, size_t size, char c)
{
    memmove(bytes, &bytes[1], size - 1);
    bytes[size - 1] = ascii_lower(c);
}

static bool has_just_had(const struct multipart *form, const char *word)
{
    return slice_ends(slice_make(form->recent, sizeof form->recent), word);
}

/* A name that a second one follows, or whose head never ends, has no certain value. */
static void report_unclear_part(struct form_reader *reader)
{
    struct multipart *form = &reader->multipart;
    form->pair.value.length = 0;
    text_add(&form->pair.value, '?');
    report(reader, &form->pair);
}

static void start_name(struct form_reader *reader)
{
    report_unclear_part(reader);
    reader->multipart.place = IN_NAME;
}

/* RFC 2231 puts a charset and a language before a name, so each quoted piece may be the name. */
static void read_part_name(struct form_reader *reader, char c)
{
    struct multipart *form = &reader->multipart;
    bool has_key = form->pair.key.length > 0;
    if (c == '\'')
        report_unclear_part(reader);
    else if (c != '"' && c != ';' && c != '\r' && c != '\n')
        key_add(&form->pair.key, c);
    else if (has_key || c == ';')
        form->place = IN_HEAD;
    if (has_key && (c == '\r' || c == '\n')) {
        form->long_name = form->pair.key;
        form->has_grown = false;
    }
}

/* PHP joins a line that has no colon to the one before it, even in the middle of a name. */
static void read_long_name(struct form_reader *reader, char c)
{
    struct multipart *form = &reader->multipart;
    bool is_break = c == '\r' || c == '\n';
    bool is_end = slice_has(SLICE("\"';:"), c) || has_just_had(form, "\r\n\r\n");
    if (form->has_grown && (is_break || is_end)) {
        struct text name = form->long_name;
        reader->visit(reader->context, text_unescape(&name), SLICE("?"));
    }
    form->has_grown = !is_break && !is_end;
    if (is_end || form->long_name.length > LONGEST_TEXT)
        form->long_name.length = 0;
    else if (!is_break)
        text_add(&form->long_name, c);
}

/* Some servers end a head at a bare line break, or at a line of blanks. */
static bool may_end_head(const struct multipart *form)
{
    const char *last = &form->recent[sizeof form->recent - 1];
    return has_just_had(form, "\r\r") ||
           (*last == '\n' && (last[-1] != '\r' || (uint8_t)last[-2] <= ' '));
}

/* A part's value is plain text only if it is one line, which a boundary follows. */
static void read_part_value(struct form_reader *reader, char c)
{
    struct multipart *form = &reader->multipart;
    struct text *value = &form->pair.value;
    text_add(value, c);
    if (slice_ends(text_slice(value), "\r\n--")) {
        value->length -= strlen("\r\n--");
        report(reader, &form->pair);
        form->place = IN_CONTENT;
    } else if (value->length > LONGEST_TEXT) {
        report(reader, &form->pair);
        form->place = IN_CONTENT;
    }
}

/* `name=` counts wherever it stands, since some servers only search a part's head for it. */
static void read_part_head(struct form_reader *reader, char c)
{
    struct multipart *form = &reader->multipart;
    bool was_after_name = form->after_name;
    if (c != '\r' && c != '\n')
        shift_in(form->unfolded, sizeof form->unfolded, c);
    struct slice unfolded = slice_make(form->unfolded, sizeof form->unfolded);
    if (form->long_name.length > 0)
        read_long_name(reader, c);
    /* RFC 2231 lets a name come in numbered pieces, in any order. */
    if (was_after_name && slice_ends(unfolded, "name*1"))
        reader->visit(reader->context, SLICE(""), SLICE("?"));
    form->after_name = (slice_ends(unfolded, "name") && !slice_is(unfolded, "filename")) ||
                       (was_after_name && (ascii_is_digit(c) || slice_has(SLICE("* \t\r\n"), c)));
    if (has_just_had(form, "\r\n\r\n")) {
        form->place = form->pair.key.length > 0 ? IN_VALUE : IN_CONTENT;
        return;
    }
    if (was_after_name && c == '=')
        start_name(reader);
    else if (form->place == IN_NAME)
        read_part_name(reader, c);
    if (may_end_head(form))
        report_unclear_part(reader);
}

/*
 * How much of a part's content can be passed over unread. Both fields that matter have "t-" in
 * their names, so only the bytes around that pair are needed.
 */
static size_t plain_content(const struct multipart *form, struct slice bytes)
{
    if (form->place != IN_CONTENT || memchr(form->recent, '-', sizeof form->recent) != NULL)
        return 0;
    size_t dash = slice_find(bytes, '-');
    while (dash > 0 && dash < bytes.len && ascii_lower(bytes.ptr[dash - 1]) != 't')
        dash += 1 + slice_find(slice_skip(bytes, dash + 1), '-');
    return dash - size_min(dash, sizeof form->recent);
}

static void read_multipart(struct form_reader *reader, struct slice bytes)
{
    struct multipart *form = &reader->multipart;
    for (size_t i = 0; i < bytes.len; i++) {
        i += plain_content(form, slice_skip(bytes, i));
        char c = bytes.ptr[i];
        shift_in(form->recent, sizeof form->recent, c);
        if (c == ':' && has_just_had(form, "content-id:")) {
            start_name(reader); /* Rack's name for a part that has no other. */
        } else if (ascii_lower(c) == 'n' && has_just_had(form, "content-disposition")) {
            if (form->place == IN_VALUE)
                report_unclear_part(reader);
            form->place = IN_HEAD;
        } else if (form->place == IN_VALUE) {
            read_part_value(reader, c);
        } else if (form->place != IN_CONTENT) {
            read_part_head(reader, c);
        }
    }
}

/* Takes a string's bytes up to and with the next quote, and returns how many that is. */
static size_t read_json_string(struct json *json, struct slice bytes)
{
    struct text *text = json->in_value ? &json->pair.value : &json->pair.key;
    size_t end = slice_find(bytes, '"');
    size_t start = end;
    while (start > 0 && bytes.ptr[start - 1] == '\\')
        start--;
    bool escapes = ((end - start) % 2 == 1) != (start == 0 && json->escaped);
    json->in_string = end == bytes.len || escapes;
    json->escaped = end == bytes.len && escapes;
    size_t taken = size_min(end + 1, bytes.len);
    size_t kept = json->depth == 1 && json->in_object ? taken - !json->in_string : 0;
    text_add_all(text, slice_head(bytes, kept));
    return taken;
}

static void read_json_syntax(struct form_reader *reader, char c)
{
    struct json *json = &reader->json;
    bool is_top = json->depth == 1 && json->in_object;
    if (c == '{' || c == '[') {
        if (is_top)
            text_add(&json->pair.value, '?');
        if (json->depth++ == 0)
            json->in_object = c == '{';
    } else if (is_top && (c == ',' || c == '}')) {
        report(reader, &json->pair);
        json->in_value = false;
    }
    json->depth -= json->depth > 0 && (c == '}' || c == ']');
    json->in_value |= is_top && c == ':';
    json->in_string = c == '"';
    json->irregular |= c == '/' || c == '\'' || c == '#' || c == '\0' ||
                       (is_top && !json->in_value && ascii_is_alnum(c));
}

static void read_json(struct form_reader *reader, struct slice bytes)
{
    for (size_t i = 0; i < bytes.len;) {
        if (reader->json.in_string)
            i += read_json_string(&reader->json, slice_skip(bytes, i));
        else
            read_json_syntax(reader, bytes.ptr[i++]);
    }
}

struct form_reader *form_reader_new(unsigned syntaxes, form_visitor *visit, void *context)
{
    struct form_reader *reader = calloc(1, sizeof *reader);
    if (reader != NULL) {
        reader->syntaxes = syntaxes;
        reader->visit = visit;
        reader->context = context;
    }
    return reader;
}

void form_reader_free(struct form_reader *reader)
{
    free(reader);
}

void form_read(struct form_reader *reader, struct slice bytes, bool ends)
{
    if ((reader->syntaxes & FORM_URLENCODED) != 0)
        read_urlencoded(reader, bytes);
    if ((reader->syntaxes & FORM_MULTIPART) != 0)
        read_multipart(reader, bytes);
    if ((reader->syntaxes & FORM_JSON) != 0)
        read_json(reader, bytes);
    if (ends) {
        report(reader, &reader->urlencoded.pair);
        report_unclear_part(reader);
        report(reader, &reader->json.pair);
    }
}

bool form_is_irregular(const struct form_reader *reader)
{
    return reader->json.irregular;
}
