#include "policy/config/static_session.h"

#include "policy/config/config.h"
#include "policy/profiles/tags.h"

#define LONGEST_OWNER 128

/* These addresses are set aside for benchmarks, so they are on no real network. */
static const struct address_set default_stand_ins = {
    {{AF_INET, 0, {198, 18, 0, 1}}, {AF_INET6, 0, {0x20, 0x01, 0x00, 0x02, [15] = 1}}}, 2};

static bool read_addresses(struct reader *reader, struct node *node, struct address_set *list,
                           read_function *read)
{
    node_make_list(reader, node);
    if (node->count == 0 || node->count > COUNT_OF(list->items))
        return REFUSE(reader, node, "'%s' needs from 1 to %zu addresses", reader->setting->key,
                      COUNT_OF(list->items));
    list->count = 0;
    for (struct node *item = node->first; item != NULL; item = item->next) {
        if (!expect_text(reader, item) || !read(reader, item, &list->items[list->count++]))
            return false;
    }
    return true;
}

static bool read_port(struct reader *reader, struct node *node, void *field)
{
    return (address_parse_with_port(node->text, field) && address_is_loopback(field)) ||
           REFUSE(reader, node,
                  "whoever connects here acts as the session, so write a loopback address and a "
                  "port, such as 127.0.0.1:8081 or \"[::1]:8081\"");
}

static bool read_ports(struct reader *reader, struct node *node, void *field)
{
    return read_addresses(reader, node, field, read_port);
}

static bool read_stand_in(struct reader *reader, struct node *node, void *field)
{
    return (address_parse(node->text, field) && !address_is_unspecified(field)) ||
           REFUSE(reader, node, "a stand-in is an IP address with no port, such as 198.18.0.1");
}

static bool read_stand_ins(struct reader *reader, struct node *node, void *field)
{
    const struct address_set *list = field;
    if (!read_addresses(reader, node, field, read_stand_in))
        return false;
    return list->count == 1 ||
           (list->count == 2 && list->items[0].family != list->items[1].family) ||
           REFUSE(reader, node, "give at most one stand-in for IPv4 and one for IPv6");
}

static const struct setting transparency_settings[] = {
    {"dns", read_ports, FIELD(transparency, dns)},
    {"connect", read_ports, FIELD(transparency, connect), .required = true},
    {"stand_in", read_stand_ins, FIELD(transparency, stand_ins)},
};
const struct schema transparency_schema = SCHEMA("'transparent'", transparency_settings);

static bool read_transparency(struct reader *reader, struct node *node, void *field)
{
    struct transparency *transparency = field;
    transparency->stand_ins = default_stand_ins;
    return schema_read(&transparency_schema, reader, node, transparency);
}

bool read_owner_name(struct reader *reader, struct node *node, void *field)
{
    return read_text(reader, node, field) &&
           ((text_is_word(node->text, "_.-@+:/|=") && node->text.len <= LONGEST_OWNER) ||
            REFUSE(reader, node, "an owner is 1 to %d letters, digits and any of _ . - @ + : / | =",
                   LONGEST_OWNER));
}

static const struct setting declaration_settings[] = {
    {"name", read_name, FIELD(declaration, name), .fallback = "default"},
    {"profile", read_name, FIELD(declaration, profile), .required = true},
    {"owner", read_owner_name, FIELD(declaration, owner)},
    {"params", read_values, FIELD(declaration, params)},
    {"labels", read_labels, FIELD(declaration, labels)},
    {"tags", read_tags, FIELD(declaration, tags)},
    {"transparent", read_transparency, FIELD(declaration, transparent)},
};
const struct schema declaration_schema = SCHEMA("a listener's 'session'", declaration_settings);

bool read_declaration(struct reader *reader, struct node *node, void *field)
{
    struct listen *listen = field;
    struct declaration *declaration = arena_must_alloc(reader->arena, 1, sizeof *declaration);
    declaration->at = node->at;
    listen->session = declaration;
    if (!schema_read(&declaration_schema, reader, node, declaration))
        return false;
    if (!address_is_loopback(&listen->address))
        return REFUSE(reader, node,
                      "whoever connects acts as this session, so its listener needs a loopback "
                      "address, such as 127.0.0.1:8080");
    return !listen->tls || declaration->transparent.connect.count == 0 ||
           REFUSE(reader, node, "'transparent' needs a listener without 'tls'; remove one of them");
}

static bool check_scope(const struct config *config, const struct declaration *declaration,
                        struct error *error)
{
    const struct pairs *given = &declaration->params;
    const struct profile *profile =
        config_require_profile(config, slice_of(declaration->profile), error);
    struct arena arena = {0};
    struct scope scope;
    struct param *params = arena_must_alloc(&arena, given->count, sizeof *params);
    for (size_t i = 0; i < given->count; i++)
        params[i] = (struct param){given->items[i].name, given->items[i].value};
    bool ok = profile != NULL && scope_bind(&scope, profile, params, given->count, &arena, error);
    arena_free(&arena);
    return ok;
}

static bool check_name(const struct config *config, size_t index, struct error *error)
{
    const char *name = config->listen[index].session->name;
    for (size_t i = 0; i < index; i++) {
        const struct declaration *other = config->listen[i].session;
        if (other != NULL && strcmp(other->name, name) == 0)
            return FAIL(error, "the session on line %u is named '%s' too; give each its own 'name'",
                        other->at.line, name);
    }
    return true;
}

bool declarations_check(const struct config *config, const char *file, struct error *error)
{
    for (size_t i = 0; i < config->listen_count; i++) {
        const struct declaration *declaration = config->listen[i].session;
        if (declaration != NULL &&
            !(check_name(config, i, error) && check_scope(config, declaration, error))) {
            error_prefix(error, "%s:%u:%u", file, declaration->at.line, declaration->at.column);
            return false;
        }
    }
    return true;
}
