#include "policy/profiles/forward.h"

bool dest_is_forwardable(const struct dest *dest)
{
    return dest->service != SERVICE_HTTP && strcmp(dest->host, FORWARD_HOST) == 0;
}

static bool has_rule(const struct profile *profile, uint16_t port)
{
    for (size_t i = 0; i < profile->rules.count; i++) {
        const struct rule *rule = &profile->rules.rules[i];
        for (size_t j = 0; j < rule->host_count; j++) {
            if (dest_is_forwardable(&rule->hosts[j]) && rule->hosts[j].port == port)
                return true;
        }
    }
    return false;
}

static struct node *text_with_port(const char *prefix, uint16_t port, struct arena *tree)
{
    char text[ENDPOINT_TEXT_SIZE];
    text_format(text, sizeof text, "%s%u", prefix, port);
    return node_new_text(slice_of(arena_must_text(tree, slice_of(text))), (struct position){0},
                         tree);
}

static bool has_port(const uint16_t *ports, size_t count, uint16_t port)
{
    for (size_t i = 0; i < count; i++) {
        if (ports[i] == port)
            return true;
    }
    return false;
}

static void add_forwards(struct node *body, const struct profile *profile, const uint16_t *ports,
                         size_t count, struct arena *tree)
{
    struct node *list = node_new(NODE_LIST, body->at, tree);
    for (size_t i = 0; i < count; i++) {
        if (has_port(ports, i, ports[i]))
            continue;
        node_append(list, text_with_port("", ports[i], tree));
        if (has_rule(profile, ports[i]))
            continue;
        struct node *rule = node_new(NODE_MAP, body->at, tree);
        node_set(rule, "name", text_with_port("forward-", ports[i], tree), tree);
        node_set(rule, "host", text_with_port("tcp://" FORWARD_HOST ":", ports[i], tree), tree);
        node_append(node_find(body, "rules"), rule);
    }
    node_set(body, "forward", list, tree);
}

struct profile *profile_with_forwards(const struct profile *profile, const uint16_t *ports,
                                      size_t count, struct error *error)
{
    if (profile->tenant != NULL) {
        error_format(error,
                     "profile '%s' is a stored one, which reaches only public addresses: forward "
                     "ports with a profile of the policy file",
                     profile->name);
        return NULL;
    }
    struct arena tree = {0};
    struct buf text = {0};
    struct profile *copy = NULL;
    struct node *root = node_parse(profile->text, profile->name, &tree, error);
    if (root != NULL) {
        add_forwards(node_find(root, "profiles")->first, profile, ports, count, &tree);
        node_write(root, NULL, &text);
        copy = profile_parse(buf_slice(&text), error);
    }
    buf_free(&text);
    arena_free(&tree);
    return copy;
}

bool read_forwards(struct reader *reader, struct node *node, void *field)
{
    struct profile *profile = field;
    if (!reader->is_stored || profile->tenant != NULL || node->kind != NODE_LIST)
        return REFUSE(reader, node,
                      "only `vaultproxy run --forward` sets this; in a profile, write a rule such "
                      "as {host: \"tcp://localhost:6379\"}");
    uint16_t *ports = arena_must_alloc(reader->arena, node->count, sizeof *ports);
    for (const struct node *item = node->first; item != NULL; item = item->next) {
        uint64_t port = 0;
        if (!slice_to_number(item->text, UINT16_MAX, &port))
            return REFUSE(reader, item, "this is not a port");
        ports[profile->forward_count++] = (uint16_t)port;
    }
    profile->forwards = ports;
    return true;
}

bool scope_forwards(const struct scope *scope, const struct endpoint *to)
{
    if (to->service == SERVICE_HTTP || strcmp(to->host.name, FORWARD_HOST) != 0)
        return false;
    while (scope != NULL &&
           has_port(scope->profile->forwards, scope->profile->forward_count, to->port))
        scope = scope->parent;
    return scope == NULL;
}
