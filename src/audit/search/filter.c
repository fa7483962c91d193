#include "audit/search/filter.h"

#include "audit/search/moment.h"
#include "audit/signature.h"
#include "base/encode.h"
#include "base/json_reader.h"

#include <stdlib.h>

#define LONGEST_VALUE 2048

static const char *const member_names[AUDIT_MEMBER_COUNT] = {
    [AUDIT_SESSION] = "session",   [AUDIT_OWNER] = "owner", [AUDIT_HOST] = "host",
    [AUDIT_DECISION] = "decision", [AUDIT_EVENT] = "event", [AUDIT_TAGS] = "tags",
};

static char *as_written(struct slice text)
{
    struct buf quoted = {0};
    json_quote(&quoted, text);
    char *written = must_format("%.*s", SLICE_ARG(json_unquoted(buf_slice(&quoted))));
    buf_free(&quoted);
    return written;
}

static struct audit_term *add_term(struct audit_filter *filter, enum audit_member member,
                                   struct error *error)
{
    if (filter->count == AUDIT_MOST_TERMS) {
        error_format(error, "is one too many: a search has at most %d terms", AUDIT_MOST_TERMS);
        return NULL;
    }
    for (size_t i = 0; member < AUDIT_TAGS && i < filter->count; i++) {
        if (filter->terms[i].member == member) {
            error_format(error, "may be given only once");
            return NULL;
        }
    }
    filter->terms[filter->count].member = member;
    return &filter->terms[filter->count++];
}

static bool add_text(struct audit_filter *filter, enum audit_member member, struct slice value,
                     struct error *error)
{
    struct audit_term *term = add_term(filter, member, error);
    if (term == NULL)
        return false;
    term->text = as_written(value);
    bool ignores_case = member == AUDIT_HOST || member == AUDIT_ANYWHERE;
    for (char *c = term->text; ignores_case && *c != '\0'; c++)
        *c = ascii_lower(*c);
    return true;
}

static bool add_host(struct audit_filter *filter, struct slice host, struct error *error)
{
    bool is_suffix = slice_starts(host, "*.");
    host = slice_skip(host, is_suffix ? 1 : 0);
    if (slice_take_prefix(&host, "[") || slice_ends(host, "."))
        host = slice_head(host, host.len - 1);
    struct slice after = host;
    (void)slice_cut(&after, ':');
    if (!text_is_word(host, ".-_:") || (slice_has(host, ':') && !slice_has(after, ':')))
        return FAIL(error, "takes a name with no scheme or port, such as api.example.com or "
                           "*.example.com");
    if (!add_text(filter, AUDIT_HOST, host, error))
        return false;
    filter->terms[filter->count - 1].is_suffix = is_suffix;
    return true;
}

static bool add_decision(struct audit_filter *filter, struct slice word, struct error *error)
{
    bool allows = slice_is_nocase(word, "allow") || slice_is_nocase(word, "allowed");
    if (!allows && !slice_is_nocase(word, "deny") && !slice_is_nocase(word, "denied"))
        return FAIL(error, "takes allow or deny");
    return add_text(filter, AUDIT_DECISION, allows ? SLICE("allow") : SLICE("deny"), error);
}

static bool add_tag(struct audit_filter *filter, struct slice value, struct error *error)
{
    bool has_value = slice_has(value, '=');
    struct slice key = slice_cut(&value, '=');
    if (key.len == 0)
        return FAIL(error, "takes KEY=VALUE, or KEY for any value");
    struct audit_term *term = add_term(filter, AUDIT_TAGS, error);
    if (term == NULL)
        return false;
    term->tag = as_written(key);
    term->text = has_value ? as_written(value) : NULL;
    return true;
}

/* A line has a URL's host and path apart, and no query. */
static bool add_word(struct audit_filter *filter, struct slice word, struct error *error)
{
    if (slice_starts_nocase(word, "https://") || slice_starts_nocase(word, "http://"))
        word = slice_skip(word, slice_find(word, ':') + strlen("://"));
    word = slice_head(word, slice_find(word, '?'));
    struct slice path = slice_skip(word, slice_find(word, '/'));
    struct slice host = slice_head(word, word.len - path.len);
    struct slice port = host;
    struct slice name = slice_cut(&port, ':');
    uint64_t number = 0;
    if (slice_to_number(port, UINT16_MAX, &number))
        host = name;
    return (host.len == 0 || add_text(filter, AUDIT_ANYWHERE, host, error)) &&
           (path.len == 0 || add_text(filter, AUDIT_ANYWHERE, path, error));
}

static bool add_words(struct audit_filter *filter, struct slice words, struct error *error)
{
    while (words.len > 0) {
        if (!add_word(filter, slice_cut(&words, ' '), error))
            return false;
    }
    return true;
}

static bool add_bound(struct audit_filter *filter, bool is_end, struct slice text,
                      struct error *error)
{
    char *bound = is_end ? filter->until : filter->since;
    int64_t wall = 0;
    if (bound[0] != '\0')
        return FAIL(error, "may be given only once");
    if (!moment_parse(text, clock_wall(), is_end, &wall))
        return FAIL(error, "takes a date (2030-01-02), a time (2030-01-02T15:04:05Z), an age "
                           "(2h, 3d), today or yesterday");
    clock_format(wall, bound);
    return filter->until[0] == '\0' || strcmp(filter->since, filter->until) <= 0 ||
           FAIL(error, "leaves no time: the search would start at %s and end at %s", filter->since,
                filter->until);
}

static bool add(struct audit_filter *filter, struct slice name, struct slice value,
                struct error *error)
{
    if (value.len == 0 || value.len > LONGEST_VALUE)
        return FAIL(error, "needs a value, of at most %d bytes", LONGEST_VALUE);
    if (slice_is(name, "since") || slice_is(name, "until"))
        return add_bound(filter, slice_is(name, "until"), value, error);
    if (slice_is(name, "host"))
        return add_host(filter, value, error);
    if (slice_is(name, "decision"))
        return add_decision(filter, value, error);
    if (slice_is(name, "tag"))
        return add_tag(filter, value, error);
    if (slice_is(name, "q"))
        return add_words(filter, value, error);
    for (enum audit_member member = 0; member < AUDIT_TAGS; member++) {
        if (slice_is(name, member_names[member]))
            return add_text(filter, member, value, error);
    }
    return FAIL(error, "is unknown: the query has a parameter that a search does not take");
}

bool audit_filter_add(struct audit_filter *filter, struct slice name, struct slice value,
                      struct error *error)
{
    if (add(filter, name, slice_is(name, "tag") ? value : slice_trim(value), error))
        return true;
    error_format(error, "%.*s %s", SLICE_ARG(slice_head(name, 32)), error->text);
    return false;
}

void audit_filter_free(struct audit_filter *filter)
{
    for (size_t i = 0; i < filter->count; i++) {
        free(filter->terms[i].text);
        free(filter->terms[i].tag);
    }
    *filter = (struct audit_filter){0};
}

bool audit_filter_hides_in_text(const struct audit_filter *filter, struct slice line)
{
    for (size_t i = 0; filter != NULL && i < filter->count; i++) {
        if (filter->terms[i].member == AUDIT_EVENT)
            return false;
    }
    return audit_text_is_proof(line);
}

/* Words are not looked for in the members that chain the lines, which a tenant must not probe. */
static bool has_word(const struct audit_entry *entry, const char *word)
{
    struct slice text = slice_skip(entry->text, slice_search(entry->text, entry->time));
    text = slice_head(text, slice_search(text, SLICE(",\"key\":")));
    /* With a copy the search is linear, which slice_contains_nocase is not. */
    struct buf lower = {0};
    char *room = buf_reserve(&lower, text.len + 1);
    for (size_t i = 0; room != NULL && i < text.len; i++)
        room[i] = ascii_lower(text.ptr[i]);
    bool has = room != NULL && slice_search(slice_make(room, text.len), slice_of(word)) < text.len;
    buf_free(&lower);
    return has;
}

static bool might_match(const struct audit_filter *filter, const struct audit_entry *entry)
{
    if ((filter->since[0] != '\0' && memcmp(entry->time.ptr, filter->since, entry->time.len) < 0) ||
        (filter->until[0] != '\0' && memcmp(entry->time.ptr, filter->until, entry->time.len) >= 0))
        return false;
    for (size_t i = 0; i < filter->count; i++) {
        const struct audit_term *term = &filter->terms[i];
        struct slice needle = slice_of(term->text != NULL ? term->text : term->tag);
        if (term->member == AUDIT_ANYWHERE
                ? !has_word(entry, term->text)
                : needle.len > 0 && slice_search(entry->text, needle) == entry->text.len)
            return false;
    }
    return true;
}

static bool read_members(struct slice line, struct slice values[AUDIT_MEMBER_COUNT])
{
    struct json_reader reader = {.text = line};
    struct json_token key;
    if (json_reader_next(&reader).kind != JSON_TOKEN_OBJECT)
        return false;
    while (json_reader_more(&reader, &key)) {
        struct json_token first = json_reader_next(&reader);
        struct slice value = json_reader_skip(&reader, &first);
        struct slice name = json_unquoted(key.text);
        for (size_t i = 0; i < AUDIT_MEMBER_COUNT; i++) {
            if (slice_is(name, member_names[i]))
                values[i] = value;
        }
    }
    return json_reader_next(&reader).kind == JSON_TOKEN_END && reader.fault == NULL;
}

static bool term_holds(const struct audit_term *term, struct slice value)
{
    if (term->member == AUDIT_TAGS) {
        value = json_member_text(value, term->tag);
        if (value.len == 0 || term->text == NULL)
            return value.len > 0;
    }
    return (term->is_suffix ? slice_ends : slice_is)(json_unquoted(value), term->text);
}

enum audit_match audit_filter_match(const struct audit_filter *filter,
                                    const struct audit_entry *entry)
{
    struct slice values[AUDIT_MEMBER_COUNT] = {0};
    if (!might_match(filter, entry))
        return AUDIT_MATCH_NO;
    if (!read_members(entry->text, values))
        return AUDIT_MATCH_DAMAGED;
    for (size_t i = 0; i < filter->count; i++) {
        const struct audit_term *term = &filter->terms[i];
        if (term->member != AUDIT_ANYWHERE && !term_holds(term, values[term->member]))
            return AUDIT_MATCH_NO;
    }
    return AUDIT_MATCH_YES;
}
