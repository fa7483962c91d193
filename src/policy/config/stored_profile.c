#include "policy/config/stored_profile.h"

#include "policy/presets/preset.h"
#include "policy/yaml/schemas.h"

#define MOST_RULES 256
/* A weight is the bytes of text in a tree, plus this for each value. */
#define NODE_WEIGHT 32
/* A preset repeats what stands beside `use` in many rules. */
#define HEAVIEST_USES ((size_t)8 << 10)
/* A condition may be tried on all of a large body. */
#define HEAVIEST_CONDITIONS ((size_t)8 << 10)
#define HEAVIEST_EXPANSION ((size_t)512 << 10)
/* The index of the rules has an entry for each segment of a path, at each of its hosts. */
#define MOST_SEGMENTS 65536

/* A key that the policy file gains is refused until it is listed here, and a test says so. */
static const char *const profile_keys[] = {"ttl",    "params",   "labels", "accepts", "flows",
                                           "budget", "patterns", "rules",  "mode",    "unlisted"};
static const char *const rule_keys[] = {"name",
                                        "host",
                                        "methods",
                                        "paths",
                                        "any_case",
                                        "match",
                                        "action",
                                        "remember",
                                        "quiet",
                                        "credential",
                                        "client_auth",
                                        "pass",
                                        "tls",
                                        "websocket",
                                        "lfs",
                                        "redirects",
                                        "trust_redirects",
                                        "aliases",
                                        "labels",
                                        "accepts",
                                        "content",
                                        "send",
                                        "forbid",
                                        "budget",
                                        "secrets",
                                        "patterns",
                                        "git",
                                        "graphql",
                                        "mcp",
                                        "mask",
                                        "set_by",
                                        "usage",
                                        "databases",
                                        "include_usage"};

/* NOLINTNEXTLINE(misc-no-recursion): node_parse bounds the depth. */
static size_t weight_of(const struct node *node)
{
    if (node == NULL)
        return 0;
    size_t weight = NODE_WEIGHT + node->text.len + (node->key != NULL ? node->key->text.len : 0);
    for (const struct node *item = node->first; item != NULL; item = item->next)
        weight += weight_of(item);
    return weight;
}

static const struct node *member_of(const struct node *node, const char *key)
{
    return node != NULL && node->kind == NODE_MAP ? node_find(node, key) : NULL;
}

static bool schema_has(const struct schema *schema, struct slice key)
{
    for (size_t i = 0; i < schema->count; i++) {
        if (slice_is(key, schema->settings[i].key))
            return true;
    }
    return false;
}

/* A key that SCHEMA lacks as well is left to its reader, which suggests another spelling. */
static bool check_keys(const struct reader *reader, const struct node *map,
                       const struct schema *schema, const char *const *listed, size_t count)
{
    for (const struct node *value = map->first; map->kind == NODE_MAP && value != NULL;
         value = value->next) {
        struct slice key = value->key->text;
        if (schema_has(schema, key) && !slice_matches_any(key, slice_is, listed, count))
            return REFUSE(reader, value->key->at.line != 0 ? value->key : map,
                          "a stored profile cannot have '%s', which is for the policy file's "
                          "profiles; remove it",
                          key.ptr);
    }
    return true;
}

/* An MCP name with a star counts as one, since it is tried on every name in a list. */
static size_t weight_of_conditions(const struct node *rule)
{
    size_t weight = weight_of(member_of(rule, "match")) + weight_of(member_of(rule, "forbid"));
    const struct node *mcp = member_of(rule, "mcp");
    for (const struct node *kind = mcp != NULL ? mcp->first : NULL; kind != NULL;
         kind = kind->next) {
        for (const struct node *entry = kind->first; entry != NULL; entry = entry->next)
            weight += entry->key != NULL && slice_has(entry->key->text, '*')
                          ? weight_of(entry)
                          : weight_of(member_of(entry, "arguments"));
    }
    return weight;
}

static bool check_written_rules(const struct reader *reader, const struct node *rules)
{
    size_t uses = 0;
    size_t conditions = 0;
    for (const struct node *rule = rules->first; rule != NULL; rule = rule->next) {
        if (member_of(rule, "usage") != NULL)
            return REFUSE(reader, rule,
                          "a stored profile gets 'usage' only from a preset; write, for example, "
                          "{use: openai, host: HOST}");
        uses += member_of(rule, "use") != NULL ? weight_of(rule) : 0;
        conditions += weight_of_conditions(rule);
        if (uses > HEAVIEST_USES)
            return REFUSE(reader, rule,
                          "a stored profile can give its presets about 150 values in all; give "
                          "fewer, or split the profile");
        if (conditions > HEAVIEST_CONDITIONS)
            return REFUSE(reader, rule,
                          "a stored profile's conditions can have about 150 values in all; write "
                          "fewer, or split the profile");
    }
    return true;
}

static size_t count_segments(const struct node *rule)
{
    const struct node *hosts = member_of(rule, "host");
    const struct node *paths = member_of(rule, "paths");
    if (hosts == NULL || paths == NULL)
        return 0;
    size_t count = 0;
    for (const struct node *path = paths->kind == NODE_TEXT ? paths : paths->first; path != NULL;
         path = path == paths ? NULL : path->next) {
        for (size_t i = 0; i < path->text.len; i++)
            count += slice_at(path->text, i) == '/';
    }
    return hosts->count > 1 ? hosts->count * count : count;
}

static bool check_expanded_rules(const struct reader *reader, const struct node *rules)
{
    size_t count = 0;
    size_t weight = 0;
    size_t segments = 0;
    for (const struct node *rule = rules->first; rule != NULL; rule = rule->next) {
        weight += weight_of(rule);
        if (++count > MOST_RULES)
            return REFUSE(reader, rule,
                          "a stored profile can have %d rules, with those of its presets; give one "
                          "rule several hosts or paths, or split the profile",
                          MOST_RULES);
        if (weight > HEAVIEST_EXPANSION)
            return REFUSE(reader, rule,
                          "with its presets written out, the profile is too large to store; split "
                          "it");
        segments += count_segments(rule);
        if (segments > MOST_SEGMENTS)
            return REFUSE(reader, rule,
                          "a stored profile's paths can have %d segments in all, counted once for "
                          "each host; use wildcards, or split the profile",
                          MOST_SEGMENTS);
        if (!check_keys(reader, rule, &rule_schema, rule_keys, COUNT_OF(rule_keys)))
            return false;
    }
    return true;
}

/* The reader names no folder, so only the built-in presets are found. */
static bool check_and_expand(const struct reader *reader, struct node *node)
{
    if (!expect_map(reader, node) ||
        !check_keys(reader, node, &profile_schema, profile_keys, COUNT_OF(profile_keys)))
        return false;
    const struct node *rules = node_find(node, "rules");
    return rules == NULL || (expect_list(reader, rules) && check_written_rules(reader, rules) &&
                             presets_expand(reader, node) && check_expanded_rules(reader, rules));
}

static bool check_against_policy(const struct reader *reader, const struct config *config,
                                 const struct profile *profile)
{
    const struct tenant *tenant = stored_profile_tenant(config, profile);
    for (size_t i = 0; i < profile->rules.count; i++) {
        const struct rule *rule = &profile->rules.rules[i];
        const struct node place = {.at = rule->at};
        if (rule->credential != NULL && config_reserves_credential(config, rule->credential))
            return REFUSE(reader, &place,
                          "the proxy keeps the name '%s' for itself; give the credential another",
                          rule->credential);
        if (rule->passthrough && tenant != NULL && !tenant->passthrough)
            return REFUSE(reader, &place,
                          "nothing is scanned with %s, and the policy does not "
                          "give this tenant 'passthrough: true'; remove it",
                          rule->service == SERVICE_HTTP ? "'tls: passthrough'"
                                                        : "tcp:// or postgres://");
    }
    return true;
}

/* A profile that was cut out of a policy file may still stand under its name, and `profiles`. */
static struct node *unwrap(struct node *node, const char *name)
{
    if (node->count == 1 && member_of(node, "profiles") != NULL &&
        member_of(node->first, "rules") == NULL)
        node = node->first;
    if (node->count == 1 && member_of(node, name) != NULL && node->first->kind == NODE_MAP)
        node = node->first;
    return node;
}

static struct profile *compile(const struct reader *reader, const struct stored_profile *stored,
                               const struct config *config)
{
    struct node *node = node_parse(stored->source, reader->file, reader->tree_arena, reader->error);
    if (node == NULL)
        return NULL;
    node = unwrap(node, stored->name);
    node->key = node_new_text(slice_of(stored->name), node->at, reader->tree_arena);
    struct profile *profile =
        check_and_expand(reader, node) ? profile_read_for(reader, node, stored->tenant) : NULL;
    if (profile == NULL || check_against_policy(reader, config, profile))
        return profile;
    profile_free(profile);
    return NULL;
}

struct profile *stored_profile_compile(const struct stored_profile *stored,
                                       const struct config *config, struct error *error)
{
    if (stored->source.len > STORED_PROFILE_LARGEST) {
        error_format(error, "%s:1:1: a stored profile can have at most %zu KiB; split it",
                     stored->name, STORED_PROFILE_LARGEST >> 10);
        return NULL;
    }
    struct arena tree = {0};
    uint64_t rules_left = MOST_RULES;
    const struct reader reader = {
        .file = stored->name, .tree_arena = &tree, .error = error, .rules_left = &rules_left};
    struct profile *profile = compile(&reader, stored, config);
    arena_free(&tree);
    return profile;
}

const struct tenant *stored_profile_tenant(const struct config *config,
                                           const struct profile *profile)
{
    return profile->tenant != NULL && profile->tenant[0] != '\0'
               ? config_tenant(config, slice_of(profile->tenant))
               : NULL;
}
