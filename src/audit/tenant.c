#include "audit/tenant.h"

#include "base/json_reader.h"
#include "src/base/json.h"

bool audit_line_is_of_tenant(const json_t *line, const char *tenant)
{
    struct slice owner = slice_of(json_text(line, "owner"));
    return tenant[0] != '\0' && (slice_is(slice_cut(&owner, '/'), tenant) ||
                                 slice_is(slice_of(json_text(line, "tenant")), tenant) ||
                                 slice_is(slice_of(json_text(line, "actor_tenant")), tenant));
}

static bool is_hidden(struct slice name, bool is_own_call)
{
    static const struct {
        const char *name;
        bool names_caller;
    } hidden[] = {
        /* The gaps in `seq` would count the others' lines, as `omitted` counts their refusals. */
        {"chain", false}, {"seq", false},     {"key", false},  {"prev", false},
        {"mac", false},   {"omitted", false}, {"actor", true}, {"actor_address", true},
        {"user", true},   {"uid", true},      {"by", true},
    };
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        if (slice_is(name, hidden[i].name))
            return !hidden[i].names_caller || !is_own_call;
    }
    return false;
}

void audit_line_show_tenant(struct buf *out, struct slice line, const char *tenant)
{
    bool is_own_call = slice_is(json_unquoted(json_member_text(line, "actor_tenant")), tenant);
    struct json_reader reader = {.text = line};
    struct json_token key;
    const char *separator = "";
    (void)json_reader_next(&reader);
    buf_add_byte(out, '{');
    while (json_reader_more(&reader, &key)) {
        struct json_token first = json_reader_next(&reader);
        struct slice value = json_reader_skip(&reader, &first);
        if (is_hidden(json_unquoted(key.text), is_own_call))
            continue;
        buf_printf(out, "%s%.*s:%.*s", separator, SLICE_ARG(key.text), SLICE_ARG(value));
        separator = ",";
    }
    buf_add_byte(out, '}');
}
