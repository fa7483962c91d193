#include "policy/config/config.h"

#include "base/file.h"
#include "policy/presets/folder.h"
#include "policy/profiles/extends.h"
#include "policy/yaml/schemas.h"
#include "policy/yaml/spelling.h"

#include <stdlib.h>
#include <unistd.h>

#define MOST_LISTENERS 64

bool read_listen_address(struct reader *reader, struct node *node, void *field)
{
    return expect_text(reader, node) &&
           (address_parse_with_port(node->text, field) ||
            REFUSE(reader, node,
                   "cannot listen on '%.64s'; write an IP address and a port, such as "
                   "127.0.0.1:8080 or \"[::1]:8080\"",
                   node->text.ptr));
}

static const struct setting listen_tls_settings[] = {
    {"cert_file", read_file_name, FIELD(listen, cert_file), .required = true},
    {"key_file", read_file_name, FIELD(listen, key_file), .required = true},
};
const struct schema listen_tls_schema = SCHEMA("a listener's 'tls'", listen_tls_settings);

static bool read_listen_tls(struct reader *reader, struct node *node, void *field)
{
    struct listen *listen = field;
    listen->tls = true;
    return node->kind == NODE_MAP ? schema_read(&listen_tls_schema, reader, node, listen)
                                  : read_flag(reader, node, &listen->tls);
}

static const struct setting listen_settings[] = {
    {"address", read_listen_address, FIELD(listen, address), .required = true},
    {"tls", read_listen_tls, WHOLE},
    {"session", read_declaration, WHOLE},
};
const struct schema listen_schema = SCHEMA("a listener", listen_settings);

static bool read_listener(struct reader *reader, struct node *node, void *field)
{
    struct listen *listen = field;
    return node->kind == NODE_MAP ? schema_read(&listen_schema, reader, node, listen)
                                  : read_listen_address(reader, node, &listen->address);
}

static bool listener_repeats(const struct listen *listeners, size_t index)
{
    const struct address *address = &listeners[index].address;
    for (size_t i = 0; i < index && address->port != 0; i++) {
        if (listeners[i].address.port == address->port &&
            address_same_host(&listeners[i].address, address))
            return true;
    }
    return false;
}

static bool read_listeners(struct reader *reader, struct node *node, void *field)
{
    struct config *config = field;
    node_make_list(reader, node);
    if (node->count == 0 || node->count > MOST_LISTENERS)
        return REFUSE(reader, node, "'listen' needs from 1 to %d addresses", MOST_LISTENERS);
    config->listen = read_each(reader, node, sizeof *config->listen, read_listener);
    if (config->listen == NULL)
        return false;
    for (const struct node *item = node->first; item != NULL; item = item->next) {
        if (listener_repeats(config->listen, config->listen_count++))
            return REFUSE(reader, item, "this address is listed twice; remove one");
    }
    return true;
}

static bool read_advertise(struct reader *reader, struct node *node, void *field)
{
    struct slice name;
    struct host host;
    uint16_t port = 0;
    if (!read_text(reader, node, field))
        return false;
    if (!authority_split(node->text, &name, &port) || port == 0 || !host_parse(name, &host))
        return REFUSE(reader, node,
                      "'advertise' must be HOST:PORT, such as proxy.example.com:8080");
    return true;
}

static bool read_seccomp(struct reader *reader, struct node *node, void *field)
{
    return read_either(reader, node, "required", "optional", field);
}

static const struct setting confinement_settings[] = {
    {"seccomp", read_seccomp, FIELD(config, waive_seccomp), .fallback = "required"},
};
const struct schema confinement_schema = SCHEMA("'confinement'", confinement_settings);

static bool read_audit_output(struct reader *reader, struct node *node, void *field)
{
    return read_either(reader, node, "file", "stdout", field);
}

static const struct setting audit_settings[] = {
    {"output", read_audit_output, FIELD(config, audit_to_stdout), .fallback = "file"},
};
const struct schema audit_schema = SCHEMA("'audit'", audit_settings);

static bool read_console_address(struct reader *reader, struct node *node, void *field)
{
    return read_listen_address(reader, node, field) &&
           (address_is_loopback(field) ||
            REFUSE(reader, node,
                   "the console listens only on loopback, such as 127.0.0.1:8081; "
                   "reach it from elsewhere with `ssh -L`"));
}

static const struct setting console_settings[] = {
    {"listen", read_console_address, FIELD(config, console), .required = true},
};
const struct schema console_schema = SCHEMA("'console'", console_settings);

static bool read_console(struct reader *reader, struct node *node, void *field)
{
    return schema_read(&console_schema, reader, node, field);
}

static bool read_limits(struct reader *reader, struct node *node, void *field)
{
    const struct limits *limits = field;
    if (!read_section(reader, node, field))
        return false;
    *reader->rules_left = limits->policy_rules;
    return true;
}

static bool read_global_deny(struct reader *reader, struct node *node, void *field)
{
    return ruleset_read(field, RULE_OF_GLOBAL_DENY, "global.deny", reader, node);
}

/* The rules of global.ask match as widely as those of global.deny. */
static bool read_global_ask(struct reader *reader, struct node *node, void *field)
{
    return ruleset_read(field, RULE_OF_GLOBAL_DENY, "global.ask", reader, node);
}

static bool read_global_allow(struct reader *reader, struct node *node, void *field)
{
    return ruleset_read(field, RULE_OF_GLOBAL_ALLOW, "global.allow", reader, node);
}

static bool read_global_labels(struct reader *reader, struct node *node, void *field)
{
    struct global *global = field;
    if (!expect_map(reader, node))
        return false;
    global->labels = arena_must_alloc(reader->arena, node->count, sizeof *global->labels);
    for (struct node *value = node->first; value != NULL; value = value->next) {
        struct label_bounds *bounds = &global->labels[global->label_count++];
        char title[96];
        bounds->at = value->key->at;
        text_format(title, sizeof title, "global.labels.%s", value->key->text.ptr);
        if (!read_name(reader, value->key, &bounds->label) ||
            !ruleset_read(&bounds->rules, RULE_OF_GLOBAL_ALLOW, title, reader, value))
            return false;
    }
    return true;
}

static const struct setting global_settings[] = {
    {"deny", read_global_deny, FIELD(global, deny)},
    {"ask", read_global_ask, FIELD(global, ask)},
    {"allow", read_global_allow, FIELD(global, allow)},
    {"labels", read_global_labels, WHOLE},
};
const struct schema global_schema = SCHEMA("'global'", global_settings);

static bool check_reserved(const struct config *config, const struct profile *profile,
                           struct reader *reader, const struct node *node)
{
    for (size_t i = 0; i < profile->credential_count; i++) {
        const char *name = profile->credentials[i];
        if (config_reserves_credential(config, name))
            return REFUSE(reader, node,
                          "no rule may use '%s', %s; give the rule a credential of its own", name,
                          slice_is(slice_of(config->approvals.secret), name)
                              ? "which signs the approvals' webhooks"
                              : "the parent proxy's password");
    }
    return true;
}

static bool check_forensics(const struct config *config, const struct profile *profile,
                            struct reader *reader)
{
    for (size_t i = 0; i < profile->rules.count && !config->forensics.enabled; i++) {
        const struct rule *rule = &profile->rules.rules[i];
        if (rule->forensics)
            return REFUSE(reader, &(struct node){.at = rule->at},
                          "this rule keeps requests, but there is no key to seal them to; add "
                          "forensics: {public_key: ...} at the top level");
    }
    return true;
}

static bool read_each_profile(struct config *config, struct reader *reader, struct node *node,
                              const struct extended *extended)
{
    const struct profile **profiles =
        arena_must_alloc(reader->arena, node->count, sizeof(struct profile *));
    config->profiles = profiles;
    for (struct node *value = node->first; value != NULL; value = value->next) {
        struct profile *profile =
            extends_resolve(extended, reader, value) ? profile_read(reader, value) : NULL;
        if (profile == NULL)
            return false;
        profiles[config->profile_count++] = profile;
        table_put(&config->profiles_by_name, slice_of(profile->name), profile);
        if (!check_forensics(config, profile, reader))
            return false;
        if (!check_reserved(config, profile, reader, value))
            return false;
    }
    return true;
}

static bool read_profiles(struct reader *reader, struct node *node, void *field)
{
    struct extended extended;
    if (!expect_map(reader, node))
        return false;
    reader->presets = ((const struct config *)field)->presets;
    extended_gather(&extended, node, reader->tree_arena);
    bool ok = read_each_profile(field, reader, node, &extended);
    extended_free(&extended);
    return ok;
}

static const struct setting config_settings[] = {
    {"listen", read_listeners, WHOLE, .fallback = "127.0.0.1:8080"},
    {"advertise", read_advertise, FIELD(config, advertise)},
    {"workers", read_count, FIELD(config, workers), .least = 1, .most = 256},
    {"confinement", read_section, WHOLE, .schema = &confinement_schema},
    {"audit", read_section, WHOLE, .schema = &audit_schema},
    {"console", read_console, WHOLE},
    {"control", read_control, FIELD(config, control)},
    {"kubernetes", read_kubernetes, FIELD(config, kubernetes)},
    {"monitor", read_listen_address, FIELD(config, monitor)},
    {"limits", read_limits, FIELD(config, limits), .schema = &limits_schema},
    {"upstream", read_section, FIELD(config, upstream), .schema = &upstream_schema},
    {"global", read_section, FIELD(config, global), .schema = &global_schema},
    {"owners", read_owners, FIELD(config, owners)},
    {"tenants", read_tenants, FIELD(config, tenants), .schema = &tenant_schema},
    {"prices", read_prices, FIELD(config, prices)},
    {"patterns", read_named_patterns, WHOLE},
    {"forensics", read_forensics, FIELD(config, forensics), .schema = &forensics_schema},
    {"approvals", read_approvals, FIELD(config, approvals), .schema = &approvals_schema},
    {"presets", read_preset_folder, FIELD(config, presets), .fallback = PRESET_FOLDER},
    {"profiles", read_profiles, WHOLE},
    {"store", read_store, FIELD(config, store)},
    /* This is last, where model_hosts_gather adds it to a policy that has none. */
    {"model_hosts", read_model_hosts, FIELD(config, model_hosts)},
};
const struct schema config_schema = SCHEMA("the policy", config_settings);

const struct schema *const all_schemas[] = {
    &kubernetes_schema,  &pod_entry_schema,
    &declaration_schema, &transparency_schema,
    &parent_schema,      &listen_tls_schema,
    &config_schema,      &listen_schema,
    &confinement_schema, &audit_schema,
    &console_schema,     &limits_schema,
    &upstream_schema,    &global_schema,
    &global_rule_schema, &profile_schema,
    &param_schema,       &rule_schema,
    &pass_schema,        &budget_schema,
    &send_schema,        &set_by_schema,
    &conditions_schema,  &value_test_schema,
    &owner_schema,       &forensics_schema,
    &mcp_schema,         &mcp_entry_schema,
    &git_schema,         &graphql_schema,
    &approvals_schema,   &sandbox_schema,
    &control_schema,     &store_schema,
    &tenant_schema,      &quota_schema,
    &price_schema,       NULL,
};

static bool gather_model_hosts(struct config *config, struct reader *reader, struct node *root)
{
    const struct ruleset **sets = (const struct ruleset **)arena_must_alloc(
        reader->tree_arena, config->profile_count + 1, sizeof(const struct ruleset *));
    for (size_t i = 0; i < config->profile_count; i++)
        sets[i] = &config->profiles[i]->rules;
    return model_hosts_gather(&config->model_hosts, sets, config->profile_count, reader, root);
}

static bool write_gateway_text(struct config *config, const struct reader *reader,
                               const struct node *root)
{
    struct buf text = {0};
    node_write(root, "profiles", &text);
    bool ok = !text.failed && arena_copy(&config->arena, buf_slice(&text), &config->gateway_text);
    buf_free(&text);
    return ok || REFUSE(reader, root, "the global policy is too large to pass to the gateway");
}

static struct config *config_read(struct slice text, const char *name, const char *directory,
                                  struct error *error)
{
    struct config *config = must_alloc(sizeof *config);
    struct arena tree = {0};
    uint64_t rules_left = 0;
    struct reader reader = {.file = name,
                            .arena = &config->arena,
                            .tree_arena = &tree,
                            .error = error,
                            .directory = directory,
                            .rules_left = &rules_left};
    struct node *root = node_parse(text, name, &tree, error);
    if (root == NULL || !schema_read(&config_schema, &reader, root, config) ||
        !gather_model_hosts(config, &reader, root) || !write_gateway_text(config, &reader, root)) {
        config_free(config);
        config = NULL;
    }
    arena_free(&tree);
    return config;
}

struct config *config_parse(struct slice text, const char *name, struct error *error)
{
    return config_read(text, name, NULL, error);
}

/* Symbolic links stay unresolved, since Kubernetes updates files by swapping them. */
static char *absolute_parent(const char *path)
{
    char *parent = file_parent(path);
    char *here = parent[0] != '/' ? get_current_dir_name() : NULL;
    if (here == NULL)
        return parent;
    char *absolute =
        strcmp(parent, ".") == 0 ? must_strdup(here) : must_format("%s/%s", here, parent);
    free(here);
    free(parent);
    return absolute;
}

struct config *config_load(const char *path, struct error *error)
{
    struct buf text = {.limit = POLICY_LARGEST_FILE};
    struct config *config = NULL;
    if (file_read(path, &text, error)) {
        char *directory = absolute_parent(path);
        config = config_read(buf_slice(&text), path, directory, error);
        free(directory);
    }
    if (config != NULL && buf_len(&text) > config->limits.policy_size) {
        error_format(error,
                     "%s:1:1: the file has %zu bytes, and limits.policy_size is %ju; raise that",
                     path, buf_len(&text), (uintmax_t)config->limits.policy_size);
        config_free(config);
        config = NULL;
    }
    if (config != NULL && !declarations_check(config, path, error)) {
        config_free(config);
        config = NULL;
    }
    buf_free(&text);
    return config;
}

static void free_profile(void *profile)
{
    profile_free(profile);
}

void config_free(struct config *config)
{
    if (config == NULL)
        return;
    table_free(&config->profiles_by_name, free_profile);
    ruleset_free(&config->global.deny);
    ruleset_free(&config->global.ask);
    ruleset_free(&config->global.allow);
    for (size_t i = 0; i < config->global.label_count; i++)
        ruleset_free(&config->global.labels[i].rules);
    table_free(&config->owners, NULL);
    tenants_free(&config->tenants);
    hostmap_free(&config->upstream.hosts);
    hostmap_free(&config->upstream.private_ranges);
    arena_free(&config->arena);
    free(config);
}

const struct ruleset *config_label_bounds(const struct config *config, const char *label)
{
    for (size_t i = 0; i < config->global.label_count; i++) {
        if (strcmp(config->global.labels[i].label, label) == 0)
            return &config->global.labels[i].rules;
    }
    return NULL;
}

const struct profile *config_find_profile(const struct config *config, struct slice name)
{
    return table_get(&config->profiles_by_name, name);
}

const struct profile *config_require_profile(const struct config *config, struct slice name,
                                             struct error *error)
{
    const struct profile *profile = config_find_profile(config, name);
    if (profile != NULL)
        return profile;
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < config->profile_count; i++)
        suggestion_offer(&suggestion, config->profiles[i]->name);
    struct slice shown = text_is_word(name, "-_. ") ? slice_head(name, 64) : SLICE("?");
    error_format(error, "the policy has no profile '%.*s'; %s", SLICE_ARG(shown),
                 suggestion_advice(&suggestion));
    return NULL;
}
