#include "policy/rules/tcp_rule.h"

#define LONGEST_DATABASE 63
#define MOST_DATABASES 256

/* The list is of what is allowed, so a new key is refused until someone has thought about it. */
static bool applies_unread(struct slice key)
{
    static const char *const keys[] = {"name",    "host",       "action",   "remember",
                                       "quiet",   "credential", "labels",   "accepts",
                                       "content", "budget",     "databases"};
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
    if (rule->databases != NULL &&
        (kind != RULE_OF_PROFILE || dest == NULL || dest->service != SERVICE_POSTGRES))
        return REFUSE(reader, node_find(node, "databases"),
                      "'databases' is for a profile's rule with a postgres:// host; remove it");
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
    if (dest->service == SERVICE_POSTGRES && rule->credential == NULL &&
        rule->action != ACTION_DENY)
        return REFUSE(reader, node_find(node, "host"),
                      "a postgres:// rule needs a 'credential' to log in with; for a client that "
                      "logs in itself, write tcp://");
    rule->service = dest->service;
    rule->passthrough = true;
    return true;
}

static bool read_database(struct reader *reader, struct node *node, void *field)
{
    return read_text(reader, node, field) &&
           ((node->text.len > 0 && node->text.len <= LONGEST_DATABASE &&
             !slice_has(node->text, '*')) ||
            REFUSE(reader, node,
                   "'databases' takes exact names of up to %d bytes, with no wildcard",
                   LONGEST_DATABASE));
}

bool read_databases(struct reader *reader, struct node *node, void *field)
{
    struct rule *rule = field;
    node_make_list(reader, node);
    if (node->count == 0 || node->count > MOST_DATABASES)
        return REFUSE(reader, node, "'databases' lists 1 to %d names; to allow any, remove it",
                      MOST_DATABASES);
    rule->databases = read_each(reader, node, sizeof *rule->databases, read_database);
    rule->database_count = node->count;
    return rule->databases != NULL;
}

bool ruleset_has_postgres(const struct ruleset *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->rules[i].service == SERVICE_POSTGRES && set->rules[i].action != ACTION_DENY)
            return true;
    }
    return false;
}

static bool names_host(const struct rule *rule, const char *name)
{
    struct host host;
    if (!host_parse(slice_of(name), &host))
        return false;
    for (size_t i = 0; i < rule->host_count; i++) {
        if (dest_matches_host(&rule->hosts[i], &host))
            return true;
    }
    return false;
}

bool ruleset_has_ssh(const struct ruleset *set, const char *host)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct rule *rule = &set->rules[i];
        if (rule->service == SERVICE_TCP && rule->credential != NULL &&
            (host == NULL || names_host(rule, host)))
            return true;
    }
    return false;
}

const struct rule *ruleset_git_rule_for(const struct ruleset *set, const char *host)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->rules[i].git != NULL && names_host(&set->rules[i], host))
            return &set->rules[i];
    }
    return NULL;
}
