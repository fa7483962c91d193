#include "http/tidy.h"

#include "base/buf.h"
#include "http/wellformed.h"

#define NO_CONTENT 204

typedef const char *field_reader(struct tidying *tidying, struct head *head, struct slice name,
                                 struct slice value);

static const char no_memory[] = "there is no memory for the head";

static bool is_control(uint8_t c)
{
    return (c < ' ' && c != '\t') || c == 0x7f;
}

/* Each control character becomes a space, and so does each fold with the blanks around it. */
static void write_clean(struct buf *out, struct slice text)
{
    while (text.len > 0) {
        struct slice line = slice_cut(&text, '\n');
        while (slice_ends(line, "\r"))
            line.len--;
        line = slice_trim(line);
        if (line.len > 0 && buf_len(out) > 0)
            buf_add_byte(out, ' ');
        for (size_t i = 0; i < line.len; i++)
            buf_add_byte(out, is_control(slice_at(line, i)) ? ' ' : slice_at(line, i));
    }
}

static const char *clean_value(struct tidying *tidying, struct head *head, struct slice *value)
{
    *value = slice_trim(*value);
    if (http_is_field_value(*value))
        return NULL;
    /* With spaces for its NULs, a secret in UTF-16 would no longer be found. */
    if (slice_has(*value, '\0'))
        return "a field or the status line has a NUL byte";
    struct buf clean = {.secret = true};
    write_clean(&clean, *value);
    bool ok = !clean.failed && arena_copy(&head->arena, slice_trim(buf_slice(&clean)), value);
    buf_free(&clean);
    tidying->was_needed = true;
    return ok ? NULL : no_memory;
}

/* Returns false if the field is to be left out. */
static bool clean_name(struct tidying *tidying, struct slice *name)
{
    if (http_is_token(*name))
        return true;
    tidying->was_needed = true;
    *name = slice_trim(*name);
    return http_is_token(*name);
}

static void note_lengths(struct tidying *tidying, struct head *head, struct slice list)
{
    do {
        uint64_t length = 0;
        bool is_number = slice_to_number(slice_trim(slice_cut(&list, ',')), INT64_MAX, &length);
        tidying->has_bad_length |= !is_number || (head->has_length && length != head->length);
        tidying->was_needed |= head->has_length;
        head->has_length = true;
        head->length = length;
    } while (list.len > 0);
}

const char *tidy_field(struct tidying *tidying, struct head *head, struct slice name,
                       struct slice value)
{
    const char *fault = clean_value(tidying, head, &value);
    if (fault != NULL || !clean_name(tidying, &name) || slice_is_nocase(name, "host"))
        return fault;
    if (!slice_is_nocase(name, "content-length"))
        return head_accept_checked_field(head, name, value);
    note_lengths(tidying, head, value);
    return NULL;
}

const char *tidy_trailer(struct tidying *tidying, struct head *trailers, struct slice name,
                         struct slice value)
{
    const char *fault = clean_value(tidying, trailers, &value);
    return fault != NULL || !clean_name(tidying, &name)
               ? fault
               : head_accept_trailer(trailers, name, value);
}

const char *tidy_length(struct tidying *tidying, struct head *head, struct slice method)
{
    if (tidying->has_bad_length && !tidying->is_chunked &&
        http_reply_has_body(method, head->status))
        return "Content-Length is not a number, or has two values, so the reply's end is unknown";
    /* A body that follows all the same would be taken for the next reply. */
    bool promises_body = (head->status < 200 || head->status == NO_CONTENT) &&
                         (head->length > 0 || tidying->is_chunked);
    if (tidying->has_bad_length || promises_body || (tidying->is_chunked && head->has_length)) {
        tidying->was_needed = true;
        head->has_length = false;
        head->length = 0;
    }
    return NULL;
}

struct slice tidy_line(struct tidying *tidying, struct slice line)
{
    struct slice text = slice_head(line, line.len - 1);
    while (slice_ends(text, "\r"))
        text.len--;
    tidying->was_needed |= line.len - text.len != strlen("\r\n");
    return text;
}

bool tidy_may_be_status_line(struct slice text)
{
    struct slice start = slice_head(SLICE("HTTP/"), text.len);
    return slice_equal_nocase(slice_head(text, start.len), start);
}

/* Takes a line, and those after it that begin with a blank. */
static struct slice take_folded(struct tidying *tidying, struct slice *section)
{
    struct slice start = *section;
    do
        (void)slice_cut(section, '\n');
    while (slice_starts(*section, " ") || slice_starts(*section, "\t"));
    return tidy_line(tidying, slice_head(start, start.len - section->len));
}

static const char *read_fields(struct tidying *tidying, struct head *head, struct slice section,
                               field_reader *read)
{
    const char *fault = NULL;
    while (fault == NULL && section.len > 0) {
        struct slice line = take_folded(tidying, &section);
        if (slice_has(line, ':')) {
            struct slice name = slice_cut(&line, ':');
            fault = read(tidying, head, name, line);
        } else {
            tidying->was_needed |= line.len > 0;
        }
    }
    return fault;
}

static const char *read_status_line(struct tidying *tidying, struct head *head, struct slice line)
{
    struct slice version = slice_head(line, slice_find_any(line, " \t"));
    if (!slice_is_nocase(version, "HTTP/1.0") && !slice_is_nocase(version, "HTTP/1.1"))
        return "the version is not HTTP/1.0 or HTTP/1.1";
    head->version = slice_ends(version, "0") ? HTTP_1_0 : HTTP_1_1;
    struct slice rest = slice_trim(slice_skip(line, version.len));
    struct slice digits = slice_head(rest, slice_find_any(rest, " \t"));
    uint64_t status = 0;
    if (digits.len != 3 || !slice_to_number(digits, 999, &status) || status < 100)
        return "the status is not a number from 100 to 999";
    head->status = (unsigned)status;
    struct slice after = slice_skip(line, version.len);
    tidying->was_needed |= !slice_starts(version, "HTTP") || !slice_starts(after, " ") ||
                           !ascii_is_digit(slice_at(after, 1));
    struct slice phrase = slice_skip(rest, digits.len);
    const char *fault = clean_value(tidying, head, &phrase);
    return fault != NULL || arena_copy(&head->arena, phrase, &head->phrase) ? fault : no_memory;
}

static const char *read_transfer_codings(struct tidying *tidying, struct head *head, bool has_body)
{
    size_t count = head_count(head, "transfer-encoding");
    tidying->was_needed |=
        count > 0 && (count > 1 || head->version == HTTP_1_0 ||
                      !slice_is_nocase(head_value(head, "transfer-encoding"), "chunked"));
    struct head_items items = {.head = head, .name = SLICE("transfer-encoding")};
    for (struct slice item; head_next_item(&items, &item);) {
        if (slice_is_nocase(item, "chunked"))
            tidying->is_chunked = true;
        else if (has_body && item.len > 0 && !slice_is_nocase(item, "identity"))
            return "Transfer-Encoding names a coding other than `chunked`, and none was offered";
    }
    head_remove(head, "transfer-encoding");
    return NULL;
}

const char *tidy_head(struct tidying *tidying, struct head *head, struct slice section,
                      struct slice method)
{
    struct slice line = slice_head(section, slice_find(section, '\n') + 1);
    const char *fault = read_status_line(tidying, head, tidy_line(tidying, line));
    if (fault == NULL)
        fault = read_fields(tidying, head, slice_skip(section, line.len), tidy_field);
    if (fault == NULL)
        fault = read_transfer_codings(tidying, head, http_reply_has_body(method, head->status));
    return fault != NULL ? fault : tidy_length(tidying, head, method);
}

const char *tidy_trailers(struct tidying *tidying, struct head *trailers, struct slice section)
{
    return read_fields(tidying, trailers, section, tidy_trailer);
}

const char *tidy_chunk_size(struct tidying *tidying, struct slice line, uint64_t *size)
{
    static const char fault[] = "a chunk's size is not a hexadecimal number below 2^63";
    if (slice_has(line, '\r'))
        return "a chunk's size line has a CR that does not end it";
    struct slice padded = slice_cut(&line, ';');
    struct slice digits = slice_trim(padded);
    tidying->was_needed |= digits.len != padded.len;
    *size = 0;
    for (size_t i = 0; i < digits.len; i++) {
        int digit = ascii_hex_value(slice_at(digits, i));
        if (digit < 0 || *size > INT64_MAX / 16)
            return fault;
        *size = *size * 16 + (uint64_t)digit;
    }
    return digits.len > 0 ? NULL : fault;
}
