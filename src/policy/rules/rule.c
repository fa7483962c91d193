#include "policy/rules/rule.h"

#include "policy/rules/mcp.h"
#include "policy/rules/method.h"
#include "policy/rules/tcp_rule.h"
#include "policy/yaml/schemas.h"

#define LONGEST_RULE_NAME 64
#define LONGEST_MEMBER_NAME 64
#define MOST_MASKED 64

/* Generated names have a '#', so they never collide with these. */
static bool read_rule_name(struct reader *reader, struct node *node, void *field)
{
    if (!read_text(reader, node, field))
        return false;
    if (!text_is_word(node->text, " -_./:") || node->text.len > LONGEST_RULE_NAME)
        return REFUSE(
            reader, node,
            "a rule's name has 1 to %d ASCII letters, digits, spaces or -_./:", LONGEST_RULE_NAME);
    return true;
}

static bool read_any_dest(struct reader *reader, struct node *node, void *field)
{
    if (!expect_text(reader, node))
        return false;
    if (slice_has(node->text, '{'))
        return REFUSE(reader, node, "parameters can be used only in paths; write the host out");
    if (slice_has(node->text, ','))
        return REFUSE(reader, node,
                      "write several hosts as a list: [a.example.com, b.example.com]");
    return (reader->is_stored ? dest_parse_stored : dest_parse)(node->text, field, reader->error) ||
           reader_locate(reader, node);
}

bool read_dest(struct reader *reader, struct node *node, void *field)
{
    const struct dest *dest = field;
    return read_any_dest(reader, node, field) &&
           (dest->service == SERVICE_HTTP ||
            REFUSE(reader, node, "only a rule's 'host' takes this scheme; remove it"));
}

static bool read_host(struct reader *reader, struct node *node, void *field)
{
    const struct dest *dest = field;
    return read_any_dest(reader, node, field) &&
           (dest->service != SERVICE_SSH ||
            REFUSE(reader, node, "ssh:// is for a key's destination; in a rule, write tcp://%s:%u",
                   dest->host, dest->port));
}

static bool read_hosts(struct reader *reader, struct node *node, void *field)
{
    struct rule *rule = field;
    node_make_list(reader, node);
    rule->hosts = read_each(reader, node, sizeof *rule->hosts, read_host);
    rule->host_count = node->count;
    return rule->hosts != NULL;
}

static bool read_path(struct reader *reader, struct node *node, void *field)
{
    static const struct param_specs none = {0};
    const struct param_specs *params = reader->params != NULL ? reader->params : &none;
    struct glob *glob = field;
    if (!expect_text(reader, node))
        return false;
    if (!glob_compile(glob, node->text, params, reader->arena, reader->error))
        return reader_locate(reader, node);
    glob->text = slice_of(arena_must_text(reader->arena, node->text));
    return true;
}

static bool read_paths(struct reader *reader, struct node *node, void *field)
{
    struct rule *rule = field;
    node_make_list(reader, node);
    rule->paths = read_each(reader, node, sizeof *rule->paths, read_path);
    rule->path_count = node->count;
    return rule->paths != NULL;
}

static bool read_any_case(struct reader *reader, struct node *node, void *field)
{
    struct rule *rule = field;
    uint64_t segments = 0;
    node_make_list(reader, node);
    if (rule->paths == NULL)
        return REFUSE(reader, node, "'any_case' needs 'paths'; add them, or remove it");
    for (const struct node *item = node->first; item != NULL; item = item->next) {
        uint64_t number = 0;
        if (!slice_to_number(item->text, GLOB_LAST_SEGMENT, &number) || number == 0)
            return REFUSE(reader, item,
                          "'any_case' takes the numbers of path segments, from 1 to %d: [2, 3]",
                          GLOB_LAST_SEGMENT);
        segments |= UINT64_C(1) << number;
    }
    for (size_t i = 0; i < rule->path_count; i++)
        rule->paths[i].any_case = segments;
    return true;
}

static const char *const action_names[] = {[ACTION_DENY] = "deny",
                                           [ACTION_ALLOW] = "allow",
                                           [ACTION_ASK] = "ask",
                                           [ACTION_AUTO] = "auto",
                                           NULL};

const char *action_name(enum action action)
{
    return action_names[action];
}

static bool read_action(struct reader *reader, struct node *node, void *field)
{
    size_t word = 0;
    if (!read_choice(reader, node, action_names, &word))
        return false;
    *(enum action *)field = (enum action)word;
    return true;
}

static bool read_client_auth(struct reader *reader, struct node *node, void *field)
{
    return read_either(reader, node, "drop", "keep", field);
}

static bool read_tls(struct reader *reader, struct node *node, void *field)
{
    return read_either(reader, node, "inspect", "passthrough", field);
}

static bool read_aliases(struct reader *reader, struct node *node, void *field)
{
    return read_either(reader, node, "none", "github", field);
}

bool read_pattern_mode(struct reader *reader, struct node *node, void *field)
{
    static const char *const words[] = {"block", "log", "off", NULL};
    size_t index = 0;
    if (!read_choice(reader, node, words, &index))
        return false;
    *(enum pattern_mode *)field = (enum pattern_mode)index;
    return true;
}

static bool read_secrets(struct reader *reader, struct node *node, void *field)
{
    return read_either(reader, node, "block", "redact", field);
}

static bool read_content(struct reader *reader, struct node *node, void *field)
{
    return read_either(reader, node, "trusted", "untrusted", field);
}

static bool read_usage(struct reader *reader, struct node *node, void *field)
{
    static const char *const words[] = {"anthropic", "openai", "gemini", "bedrock", NULL};
    size_t index = 0;
    if (!read_choice(reader, node, words, &index))
        return false;
    *(enum usage_format *)field = (enum usage_format)(USAGE_ANTHROPIC + index);
    return true;
}

static bool read_member_name(struct reader *reader, struct node *node, void *field)
{
    return read_text(reader, node, field) &&
           ((text_is_word(node->text, "_-") && node->text.len <= LONGEST_MEMBER_NAME) ||
            REFUSE(reader, node,
                   "'mask' takes a member's name alone, with no path or wildcard: up to %d "
                   "letters, digits, '_' and '-'",
                   LONGEST_MEMBER_NAME));
}

static bool read_mask(struct reader *reader, struct node *node, void *field)
{
    struct rule *rule = field;
    node_make_list(reader, node);
    if (node->count > MOST_MASKED)
        return REFUSE(reader, node, "'mask' can list at most %d members", MOST_MASKED);
    rule->mask = read_each(reader, node, sizeof *rule->mask, read_member_name);
    rule->mask_count = node->count;
    return rule->mask != NULL;
}

static const struct setting rule_settings[] = {
    {"name", read_rule_name, FIELD(rule, name)},
    {"host", read_hosts, WHOLE, .required = true},
    {"methods", read_methods, FIELD(rule, methods)},
    {"paths", read_paths, WHOLE},
    {"any_case", read_any_case, WHOLE},
    {"match", read_conditions, FIELD(rule, match)},
    {"action", read_action, FIELD(rule, action), .fallback = "allow"},
    {"remember", read_flag, FIELD(rule, remember)},
    {"quiet", read_flag, FIELD(rule, quiet)},
    {"credential", read_name, FIELD(rule, credential)},
    {"databases", read_databases, WHOLE},
    {"client_auth", read_client_auth, FIELD(rule, keep_client_auth), .fallback = "drop"},
    {"pass", read_pass, FIELD(rule, pass)},
    {"websocket", read_flag, FIELD(rule, websocket)},
    {"tls", read_tls, FIELD(rule, passthrough)},
    {"redirects", read_redirect_hosts, FIELD(rule, redirects)},
    {"trust_redirects", read_flag, FIELD(rule, redirects.trusted)},
    {"lfs", read_lfs_mode, FIELD(rule, redirects.lfs)},
    {"aliases", read_aliases, FIELD(rule, github_aliases)},
    {"labels", read_labels, FIELD(rule, labels)},
    {"accepts", read_labels, FIELD(rule, accepts)},
    {"content", read_content, FIELD(rule, untrusted)},
    {"send", read_send, FIELD(rule, send)},
    {"forbid", read_conditions, FIELD(rule, forbid)},
    {"budget", read_rule_budget, FIELD(rule, budget)},
    {"patterns", read_pattern_mode, FIELD(rule, patterns)},
    {"secrets", read_secrets, FIELD(rule, redacts), .fallback = "block"},
    {"forensics", read_flag, FIELD(rule, forensics)},
    {"git", read_git_rule, FIELD(rule, git)},
    {"graphql", read_graphql_rule, FIELD(rule, graphql)},
    {"mcp", read_mcp, FIELD(rule, mcp)},
    {"mask", read_mask, WHOLE},
    {"usage", read_usage, FIELD(rule, usage)},
    {"include_usage", read_flag, FIELD(rule, include_usage)},
    {"set_by", read_set_by, WHOLE},
};
const struct schema rule_schema = SCHEMA("a rule", rule_settings);

static const struct setting global_rule_settings[] = {
    {"name", read_rule_name, FIELD(rule, name)},
    {"host", read_hosts, WHOLE, .required = true},
    {"methods", read_methods, FIELD(rule, methods)},
    {"paths", read_paths, WHOLE},
};
const struct schema global_rule_schema = SCHEMA("a global rule", global_rule_settings);

static bool labels_are_among(const struct labels *some, const struct labels *all)
{
    for (size_t i = 0; i < some->count; i++) {
        if (!labels_have(all, some->names[i]))
            return false;
    }
    return true;
}

static struct subject *shown_to(const struct rule *rule, struct subject *subject)
{
    subject->defers_json = subject->websocket && subject->body == NULL && rule->websocket &&
                           rule->action != ACTION_DENY;
    return subject;
}

enum truth rule_matches(const struct rule *rule, struct subject *subject,
                        const struct condition **decisive)
{
    return conditions_all(rule->match, shown_to(rule, subject), decisive);
}

enum truth rule_forbids(const struct rule *rule, struct subject *subject,
                        const struct condition **decisive)
{
    return conditions_any(rule->forbid, shown_to(rule, subject), decisive);
}

static bool rule_tests_json(const struct rule *rule)
{
    return conditions_test(rule->match, PLACE_JSON) || conditions_test(rule->forbid, PLACE_JSON);
}

bool rule_holds_messages(const struct rule *rule)
{
    return rule->redacts || rule_tests_json(rule);
}

bool rule_reads_protocol(const struct rule *rule)
{
    return rule->git != NULL || rule->graphql != NULL || rule->mcp != NULL;
}

bool rule_subsumes(const struct rule *rule, const struct rule *other)
{
    return rule == other ||
           (other->action == ACTION_ALLOW && !other->passthrough &&
            slice_equal(slice_of(rule->credential), slice_of(other->credential)) &&
            rule->keep_client_auth <= other->keep_client_auth &&
            pass_is_within(&rule->pass, &other->pass) && rule->websocket <= other->websocket &&
            rule->patterns <= other->patterns && rule->redacts == other->redacts &&
            rule->forensics >= other->forensics &&
            labels_are_among(&other->labels, &rule->labels) &&
            labels_are_among(&(struct labels){other->mask, other->mask_count},
                             &(struct labels){rule->mask, rule->mask_count}) &&
            labels_are_among(&rule->accepts, &other->accepts) &&
            conditions_are_among(other->match, rule->match) &&
            conditions_are_among(other->forbid, rule->forbid) &&
            send_is_within(rule->send, other->send) && other->budget == NULL &&
            (other->usage == USAGE_NONE || other->usage == rule->usage) &&
            !rule_reads_protocol(other));
}

bool rule_is_blanket(const struct rule *rule)
{
    return rule->paths == NULL && (rule->methods | METHOD_TRACE) == METHODS_ALL;
}

bool rule_has_wildcard_host(const struct rule *rule)
{
    for (size_t i = 0; i < rule->host_count; i++) {
        if (rule->hosts[i].has_wildcard)
            return true;
    }
    return false;
}

/* The first of KEYS, which end with NULL, that the rule has; or NULL. */
static const char *first_written(const struct node *node, const char *const *keys)
{
    while (*keys != NULL && node_find(node, *keys) == NULL)
        keys++;
    return *keys;
}

/* A setting of the rule that cannot be honoured without seeing inside, or NULL. */
static const char *needs_to_see(const struct rule *rule, const struct node *node)
{
    static const char *const keys[] = {"credential", "match", "forbid", "send",
                                       "mask",       "usage", NULL};
    if (rule->action == ACTION_ASK || rule->action == ACTION_AUTO)
        return "action";
    if (rule->forensics)
        return "forensics";
    if (rule->redacts)
        return "secrets";
    if (rule->patterns != PATTERNS_OFF && node_find(node, "patterns") != NULL)
        return "patterns";
    if (!rule_is_blanket(rule))
        return rule->paths != NULL ? "paths" : "methods";
    return rule->websocket ? "websocket" : first_written(node, keys);
}

static bool check_passthrough(const struct rule *rule, struct reader *reader, struct node *node)
{
    const char *key = needs_to_see(rule, node);
    if (key != NULL)
        return REFUSE(reader, node,
                      "with 'tls: passthrough' the proxy cannot see inside, so '%s' cannot apply; "
                      "remove one of the two",
                      key);
    for (size_t i = 0; i < rule->host_count; i++) {
        if (rule->hosts[i].plain)
            return REFUSE(reader, node,
                          "an http:// host has no TLS to pass through; give it a rule of its own");
    }
    return true;
}

/* `git`, `graphql` and `mcp` each read every request of their rule, so a rule can have only one. */
static bool check_protocol(const struct rule *rule, struct reader *reader, struct node *node)
{
    static const char *const protocols[] = {"git", "graphql", "mcp", NULL};
    const char *key = first_written(node, protocols);
    for (size_t i = 0; protocols[i] != NULL; i++) {
        if (protocols[i] != key && node_find(node, protocols[i]) != NULL)
            return REFUSE(reader, node, "'%s' and '%s' each need a rule of their own", key,
                          protocols[i]);
    }
    if (key != NULL && rule->action == ACTION_DENY)
        return REFUSE(reader, node,
                      "a rule that denies refuses all that it matches, so '%s' cannot apply", key);
    if (key != NULL && (rule->websocket || rule->passthrough))
        return REFUSE(reader, node, "'%s' would let requests get past '%s'; remove one of the two",
                      rule->websocket ? "websocket: true" : "tls: passthrough", key);
    return true;
}

/* Refuses a limit that would look as if it held, and would not. */
static bool check_limits(const struct rule *rule, struct reader *reader, struct node *node)
{
    static const char *const of_allowing[] = {"forbid", "send", "budget", "labels",
                                              "mask",   "pass", "usage",  NULL};
    const char *key = rule->action == ACTION_DENY ? first_written(node, of_allowing) : NULL;
    if (key != NULL)
        return REFUSE(reader, node,
                      "a rule that denies refuses all that it matches, so '%s' cannot apply; "
                      "remove it, or narrow the rule with 'match'",
                      key);
    if (rule->quiet && rule->action != ACTION_DENY)
        return REFUSE(reader, node,
                      "'quiet' is for a rule that denies; add 'action: deny', or remove it");
    if (rule->include_usage && rule->usage != USAGE_OPENAI)
        return REFUSE(reader, node,
                      "'include_usage' is for OpenAI's API; add 'usage: openai', or remove it");
    if (rule->websocket && rule->mask_count > 0)
        return REFUSE(reader, node,
                      "a WebSocket's messages would get past 'mask'; remove one of the two");
    bool minds_body = rule->send != NULL && (rule->send->body != SEND_NO_LIMIT ||
                                             rule->send->content_types.items != NULL);
    minds_body |= rule->action == ACTION_DENY && rule_tests_json(rule);
    if (rule->websocket && minds_body)
        return REFUSE(reader, node,
                      "a WebSocket's messages would get past this rule's limits on the body; give "
                      "the WebSocket a rule of its own, with a 'budget'");
    return true;
}

/* Content counts as untrusted where the operator has no account, or cannot name the host. */
static bool seems_untrusted(const struct rule *rule)
{
    return (rule->credential == NULL && rule->labels.count == 0) || rule_has_wildcard_host(rule);
}

bool rule_read(struct rule *rule, enum rule_kind kind, struct reader *reader, struct node *node)
{
    *rule = reader->rule_defaults != NULL ? *reader->rule_defaults : (struct rule){0};
    rule->at = node->at;
    rule->methods = METHODS_ALL;
    rule->action = kind == RULE_OF_GLOBAL_ALLOW ? ACTION_ALLOW : ACTION_DENY;
    if (!schema_read(kind == RULE_OF_PROFILE ? &rule_schema : &global_rule_schema, reader, node,
                     rule))
        return false;
    if (rule->action != ACTION_DENY && rule->methods == METHODS_ALL)
        rule->methods &= ~METHOD_TRACE;
    if (node_find(node, "content") == NULL)
        rule->untrusted = seems_untrusted(rule);
    return tcp_rule_check(rule, kind, reader, node) && check_protocol(rule, reader, node) &&
           check_limits(rule, reader, node) &&
           (!rule->passthrough || rule->service != SERVICE_HTTP ||
            check_passthrough(rule, reader, node));
}
