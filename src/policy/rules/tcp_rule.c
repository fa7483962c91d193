#include "policy/rules/tcp_rule.h"

/* The list is of what is allowed, so that a new key is refused until someone has thought about it.
 */
static bool applies_unread(struct slice key)
{
    static const char *const keys[] = {"name",       "host",   "action",  "remember", "quiet",
                                       "credential", "labels", "accepts", "content",  "budget"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (slice_is(key, keys[i]))
            return true;
    }
    return false;
}

static const struct dest *first_beyond_http(const struct rule *rule)
{
    for (size_t i = 0; i < rule->host_count; i++) {
        if (rule->hosts[i].service != SERVICE_HTTP)
            return &rule->hosts[i];
    }
    return NULL;
}

bool tcp_rule_check(struct rule *rule, enum rule_kind kind, struct reader *reader,
                    struct node *node)
{
    const struct dest *dest = first_beyond_http(rule);
    if (dest == NULL)
        return true;
    const struct endpoint to = dest_endpoint(dest);
    const char *scheme = endpoint_scheme(&to);
    for (const struct node *value = node->first; value != NULL; value = value->next) {
        if (!applies_unread(value->key->text))
            return REFUSE(
                reader, value->key,
                "the proxy cannot see inside a %s:// connection, so '%.*s' cannot apply; remove it",
                scheme, SLICE_ARG(value->key->text));
    }
    if (kind != RULE_OF_PROFILE)
        return true;
    for (size_t i = 0; i < rule->host_count; i++) {
        if (rule->hosts[i].service != dest->service)
            return REFUSE(reader, node_find(node, "host"), "%s:// hosts need a rule of their own",
                          scheme);
    }
    if (rule->action == ACTION_AUTO)
        return REFUSE(reader, node_find(node, "action"),
                      "the proxy cannot tell reads from writes in a %s:// connection, so 'action: "
                      "auto' cannot apply; write 'ask' or 'allow'",
                      scheme);
    rule->service = dest->service;
    rule->passthrough = true;
    return true;
}
