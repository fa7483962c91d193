#include "http/wellformed.h"

#include "base/encode.h"

#define MOST_CONNECTION_OPTIONS 32

static const char no_memory[] = "there is no memory for the head";

static const char *check_field(struct slice name, struct slice value)
{
    if (!http_is_token(name))
        return "a field name is empty or has a character that names cannot have";
    return http_is_field_value(value) ? NULL : "a field value has a control character";
}

static size_t count_items(struct slice list)
{
    size_t count = 1;
    for (size_t i = 0; i < list.len; i++)
        count += slice_at(list, i) == ',';
    return count;
}

/* Each is later compared with every field's name. */
static bool has_too_many_options(const struct head *head, struct slice added)
{
    size_t count = count_items(added);
    for (size_t i = 0; i < head->count; i++) {
        if (slice_is_nocase(head->fields[i].name, "connection"))
            count += count_items(head->fields[i].value);
    }
    return count > MOST_CONNECTION_OPTIONS;
}

const char *head_accept_field(struct head *head, struct slice name, struct slice value)
{
    const char *fault = check_field(name, value);
    return fault != NULL ? fault : head_accept_checked_field(head, name, value);
}

const char *head_accept_checked_field(struct head *head, struct slice name, struct slice value)
{
    if (slice_is_nocase(name, "content-length")) {
        if (head->has_length || !slice_to_number(value, INT64_MAX, &head->length))
            return "Content-Length is repeated or is not a number";
        head->has_length = true;
        return NULL;
    }
    if (slice_is_nocase(name, "connection") && has_too_many_options(head, value))
        return "Connection lists more than 32 options";
    if (slice_is_nocase(name, "host")) {
        if (head->host.len > 0 || value.len == 0)
            return "Host is repeated or empty";
        return arena_copy(&head->arena, value, &head->host) ? NULL : no_memory;
    }
    return head_add(head, name, value) ? NULL : no_memory;
}

const char *head_accept_trailer(struct head *trailers, struct slice name, struct slice value)
{
    const char *fault = check_field(name, value);
    if (fault != NULL || http_is_structural_field(name))
        return fault;
    return head_add(trailers, name, value) ? NULL : no_memory;
}

/* CODE is a character beyond ASCII that some language's `trim` or `split` takes for a blank. */
static bool is_wide_blank(uint32_t code)
{
    return code == 0x85 || code == 0xa0 || code == 0x1680 || code == 0x180e ||
           (code >= 0x2000 && code <= 0x200a) || code == 0x2028 || code == 0x2029 ||
           code == 0x202f || code == 0x205f || code == 0x3000 || code == 0xfeff;
}

/* An origin could end the path or the target at one of these. What is not UTF-8 is Latin-1. */
static bool has_misleading_blank(const struct head *head)
{
    size_t after_path = head->target.len - head_path(head).len;
    for (struct slice rest = head->target; rest.len > 0;) {
        uint8_t first = slice_at(rest, 0);
        uint32_t code = utf8_take(&rest);
        if (is_wide_blank(code != NOT_UTF8 ? code : first) &&
            (rest.len >= after_path || rest.len == 0))
            return true;
    }
    return false;
}

static const char *check_target(const struct head *head)
{
    if (slice_is(head->target, "*") && slice_is(head->method, "OPTIONS"))
        return NULL;
    if (!slice_starts(head->target, "/"))
        return "the target is neither a path nor an http or https URL";
    for (size_t i = 0; i < head->target.len; i++) {
        uint8_t c = slice_at(head->target, i);
        if (c <= ' ' || c == 0x7f || c == '#')
            return "the target has a blank, a control character or a '#'; percent-encode it";
    }
    if (has_misleading_blank(head))
        return "the path has a Unicode blank, or the query ends in one; percent-encode it";
    return slice_has(head_path(head), '\\') ? "the path has a backslash; write it as %5C" : NULL;
}

/* An origin might read "head" or "connect" as the method that we did not take it for. */
static const char *check_method(struct slice method)
{
    if (!text_is_word(method, "-_"))
        return "the method is not made of letters, digits, '-' and '_'";
    for (size_t i = 0; i < method.len; i++) {
        if (slice_at(method, i) >= 'a')
            return "the method is not in upper case";
    }
    /* The first opens HTTP/2, and the second is another name for TRACE. */
    return slice_is(method, "PRI") || slice_is(method, "TRACK") ? "the method is reserved" : NULL;
}

const char *head_check_request(const struct head *head)
{
    const char *fault = check_method(head->method);
    if (fault != NULL)
        return fault;
    if (slice_has(head->authority, '@'))
        return "the target has a user name";
    if (!slice_is(head->method, "CONNECT"))
        return check_target(head);
    return head->has_length && head->length > 0 ? "CONNECT has a body" : NULL;
}

bool http_reply_has_body(struct slice method, unsigned status)
{
    if (slice_is(method, "HEAD") || (slice_is(method, "CONNECT") && status / 100 == 2))
        return false;
    return status >= 200 && status != 204 && status != 304;
}
