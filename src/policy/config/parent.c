/* upstream.proxy: the parent through which origins are reached. */
#include "policy/config/config.h"
#include "policy/yaml/schemas.h"

static bool read_url(struct reader *reader, struct node *node, void *field)
{
    bool plain = false;
    struct slice authority;
    struct slice target;
    if (!expect_text(reader, node))
        return false;
    if (slice_has(node->text, '@'))
        return REFUSE(reader, node,
                      "keep the password out of 'url': store it with `vaultctl put`, "
                      "and set 'user' and 'credential'");
    return (url_split(node->text, &plain, &authority, &target) &&
            (target.len == 0 || slice_is(target, "/")) &&
            endpoint_parse(authority, plain, field)) ||
           REFUSE(reader, node, "'url' must be http://HOST:PORT or https://HOST:PORT");
}

static bool read_user(struct reader *reader, struct node *node, void *field)
{
    return read_text(reader, node, field) &&
           ((node->text.len > 0 && !slice_has(node->text, ':')) ||
            REFUSE(reader, node, "'user' must be a name without ':'"));
}

static bool read_exceptions(struct reader *reader, struct node *node, void *field)
{
    struct parent *parent = field;
    node_make_list(reader, node);
    parent->exceptions = read_each(reader, node, sizeof(struct dest), read_dest);
    parent->exception_count = node->count;
    return parent->exceptions != NULL;
}

static bool read_unresolved(struct reader *reader, struct node *node, void *field)
{
    return read_either(reader, node, "refuse", "forward", field);
}

static const struct setting parent_settings[] = {
    {"url", read_url, FIELD(parent, at), .required = true},
    {"user", read_user, FIELD(parent, user)},
    {"credential", read_name, FIELD(parent, credential)},
    {"except", read_exceptions, WHOLE},
    {"unresolved", read_unresolved, FIELD(parent, forwards_unresolved), .fallback = "refuse"},
};
const struct schema parent_schema = SCHEMA("'upstream.proxy'", parent_settings);

bool read_parent(struct reader *reader, struct node *node, void *field)
{
    struct parent *parent = field;
    if (node->kind != NODE_MAP)
        return read_url(reader, node, &parent->at);
    return schema_read(&parent_schema, reader, node, parent) &&
           ((parent->user == NULL) == (parent->credential == NULL) ||
            REFUSE(reader, node, "give the parent both 'user' and 'credential', or neither"));
}

const struct parent *config_parent_for(const struct config *config, const struct endpoint *to)
{
    const struct parent *parent = &config->upstream.parent;
    for (size_t i = 0; i < parent->exception_count; i++) {
        const struct dest *exception = &parent->exceptions[i];
        if (dest_matches_host(exception, &to->host) && dest_catches(exception, to) &&
            (!exception->wrote_scheme || exception->service == to->service))
            return NULL;
    }
    return parent->at.port != 0 ? parent : NULL;
}

bool config_reserves_credential(const struct config *config, const char *name)
{
    const char *const reserved[] = {config->upstream.parent.credential, config->approvals.secret};
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (reserved[i] != NULL && strcmp(reserved[i], name) == 0)
            return true;
    }
    return false;
}
