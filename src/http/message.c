#include "http/message.h"

static const struct slice hop_fields[] = {
    {"connection", 10},         {"keep-alive", 10},
    {"proxy-connection", 16},   {"proxy-authorization", 19},
    {"proxy-authenticate", 18}, {"te", 2},
    {"transfer-encoding", 17},  {"upgrade", 7},
    {"http2-settings", 14},
};

void head_free(struct head *head)
{
    arena_free(&head->arena);
    *head = (struct head){0};
}

static bool make_room(struct head *head, size_t count)
{
    if (head->fields != NULL && count <= head->room)
        return true;
    size_t room = count + count / 2 + 12;
    struct field *fields = arena_alloc(&head->arena, room * sizeof *fields);
    if (fields == NULL)
        return false;
    for (size_t i = 0; head->fields != NULL && i < head->count; i++)
        fields[i] = head->fields[i];
    head->fields = fields;
    head->room = room;
    return true;
}

bool head_add(struct head *head, struct slice name, struct slice value)
{
    struct field field = {0};
    if (!make_room(head, head->count + 1) || !arena_copy(&head->arena, name, &field.name) ||
        !arena_copy(&head->arena, value, &field.value))
        return false;
    head->fields[head->count++] = field;
    return true;
}

bool head_set(struct head *head, const char *name, struct slice value)
{
    head_remove(head, name);
    return head_add(head, slice_of(name), value);
}

bool head_borrow(struct head *to, const struct head *from)
{
    *to = *from;
    to->arena = (struct arena){0};
    to->fields = NULL;
    to->count = to->room = 0;
    if (!make_room(to, from->count + 1))
        return false;
    for (; to->count < from->count; to->count++)
        to->fields[to->count] = from->fields[to->count];
    return true;
}

const struct field *head_find_slice(const struct head *head, struct slice name)
{
    for (size_t i = 0; i < head->count; i++) {
        if (slice_equal_nocase(head->fields[i].name, name))
            return &head->fields[i];
    }
    return NULL;
}

size_t head_count(const struct head *head, const char *name)
{
    struct slice wanted = slice_of(name);
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++)
        count += slice_equal_nocase(head->fields[i].name, wanted);
    return count;
}

bool head_next_item(struct head_items *items, struct slice *item)
{
    while (items->rest.len == 0) {
        if (items->next_field == items->head->count)
            return false;
        const struct field *field = &items->head->fields[items->next_field++];
        if (slice_equal_nocase(field->name, items->name))
            items->rest = field->value;
    }
    *item = slice_trim(slice_cut(&items->rest, ','));
    return true;
}

bool head_has_token(const struct head *head, const char *name, struct slice token)
{
    struct head_items items = {.head = head, .name = slice_of(name)};
    for (struct slice item; head_next_item(&items, &item);) {
        if (slice_equal_nocase(item, token))
            return true;
    }
    return false;
}

void head_remove_if(struct head *head, bool (*drop)(const struct field *, const void *context),
                    const void *context)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (!drop(&head->fields[i], context))
            head->fields[kept++] = head->fields[i];
    }
    head->count = kept;
}

static bool is_named(const struct field *field, const void *name)
{
    return slice_equal_nocase(field->name, *(const struct slice *)name);
}

void head_remove(struct head *head, const char *name)
{
    struct slice wanted = slice_of(name);
    head_remove_if(head, is_named, &wanted);
}

static bool is_hop_name(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(hop_fields); i++) {
        if (slice_equal_nocase(name, hop_fields[i]))
            return true;
    }
    return false;
}

static bool is_hop_field(const struct field *field, const void *unused)
{
    (void)unused;
    return field->name.len == 0 || is_hop_name(field->name);
}

/* Without one of these, a body would be searched for secrets in the wrong form. */
static bool describes_body(struct slice name)
{
    return slice_is_nocase(name, "content-encoding") || slice_is_nocase(name, "content-type") ||
           slice_is_nocase(name, "grpc-encoding");
}

static void mark_named(struct head *head, struct slice names)
{
    while (names.len > 0) {
        struct slice name = slice_trim(slice_cut(&names, ','));
        if (is_hop_name(name) || describes_body(name))
            continue;
        for (size_t i = 0; i < head->count; i++) {
            if (slice_equal_nocase(head->fields[i].name, name))
                head->fields[i].name.len = 0;
        }
    }
}

void head_remove_hop_fields(struct head *head)
{
    /* Mark first: removing at once could drop a Connection field that has yet to be read. */
    for (size_t i = 0; i < head->count; i++) {
        if (slice_is_nocase(head->fields[i].name, "connection"))
            mark_named(head, head->fields[i].value);
    }
    head_remove_if(head, is_hop_field, NULL);
}

size_t head_fields_size(const struct head *head)
{
    size_t size = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (!is_hop_name(head->fields[i].name))
            size += head->fields[i].name.len + head->fields[i].value.len + strlen(": \r\n");
    }
    return size;
}

struct slice head_path(const struct head *head)
{
    return slice_head(head->target, slice_find(head->target, '?'));
}

struct slice head_query(const struct head *head)
{
    return slice_skip(head->target, slice_find(head->target, '?') + 1);
}

bool http_is_token(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = slice_at(text, i);
        if (!ascii_is_alnum(c) && c != '-' && !slice_has(SLICE("!#$%&'*+.^_`|~"), (char)c))
            return false;
    }
    return text.len > 0;
}

bool http_is_field_value(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = slice_at(text, i);
        if ((c < ' ' && c != '\t') || c == 0x7f)
            return false;
    }
    return slice_trim(text).len == text.len;
}

bool http_is_structural_field(struct slice name)
{
    return is_hop_name(name) || slice_is_nocase(name, "host") ||
           slice_is_nocase(name, "content-length") || slice_is_nocase(name, "trailer") ||
           slice_is_nocase(name, "expect");
}

bool http_method_is_safe(struct slice method)
{
    return slice_is(method, "GET") || slice_is(method, "HEAD") || slice_is(method, "OPTIONS");
}

bool http_method_is_idempotent(struct slice method)
{
    return http_method_is_safe(method) || slice_is(method, "PUT") || slice_is(method, "DELETE");
}

const char *http_status_phrase(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {
        {100, "Continue"},
        {101, "Switching Protocols"},
        {200, "OK"},
        {201, "Created"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {407, "Proxy Authentication Required"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {414, "URI Too Long"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        if (phrases[i].status == status)
            return phrases[i].phrase;
    }
    return "";
}
