#include "policy/profiles/profile.h"

#include "base/clock.h"
#include "policy/presets/subscription.h"
#include "policy/profiles/forward.h"
#include "policy/yaml/schemas.h"

#include <sodium.h>
#include <stdlib.h>

/*
 * A profile's text is {"version": "1", "profiles": {NAME: PROFILE}}. Sessions outlive upgrades, so
 * a change to what a stored key or its absence means needs a new version, and code for the old one.
 */
#define TEXT_VERSION "1"
/*
 * One that came by the control API also has "tenant". Its version makes earlier releases refuse it,
 * since they would serve it with no ceiling, and with the policy's private addresses.
 */
#define TEXT_VERSION_WITH_TENANT "2"

static bool read_rules(struct reader *reader, struct node *node, void *field)
{
    struct profile *profile = field;
    return ruleset_read(&profile->rules, RULE_OF_PROFILE, profile->name, reader, node);
}

/* A rule for what none matches takes no defaults: no label may leave by it, and patterns block. */
static const struct rule *fallback_rule(const struct reader *reader, const struct node *node,
                                        const char *name)
{
    struct rule *rule = arena_must_alloc(reader->arena, 1, sizeof *rule);
    *rule = (struct rule){.name = name,
                          .at = node->at,
                          .action = ACTION_ALLOW,
                          .patterns = PATTERNS_BLOCK,
                          .websocket = true,
                          .untrusted = true};
    return rule;
}

static bool read_mode(struct reader *reader, struct node *node, void *field)
{
    bool learns = false;
    if (!read_either(reader, node, "enforce", "learn", &learns))
        return false;
    *(const struct rule **)field = learns ? fallback_rule(reader, node, "(learn)") : NULL;
    return true;
}

/* The rule allows; it is the verdict that asks for a person. */
static bool read_unlisted(struct reader *reader, struct node *node, void *field)
{
    bool asks = false;
    if (!read_either(reader, node, "deny", "ask", &asks))
        return false;
    *(const struct rule **)field = asks ? fallback_rule(reader, node, UNLISTED_RULE_NAME) : NULL;
    return true;
}

/* extends_resolve has removed the key from any profile that is in a policy. */
static bool refuse_extends(struct reader *reader, struct node *node, void *field)
{
    (void)field;
    return REFUSE(reader, node, "a profile that stands alone cannot extend another");
}

static const struct setting profile_settings[] = {
    {"extends", refuse_extends, WHOLE},
    {"ttl", read_duration, FIELD(profile, ttl), .fallback = "8h", .least = SECOND_MS,
     .most = 3650 * DAY_MS},
    {"params", read_params, FIELD(profile, params)},
    {"labels", read_labels, FIELD(profile, labels)},
    {"accepts", read_labels, FIELD(profile, rule_defaults.accepts)},
    {"flows", read_flows, FIELD(profile, flows)},
    {"budget", read_budget, FIELD(profile, budget)},
    {"patterns", read_pattern_mode, FIELD(profile, rule_defaults.patterns)},
    {"env", read_variables, FIELD(profile, env)},
    {"files", read_stand_in_files, FIELD(profile, files)},
    {"rules", read_rules, WHOLE, .required = true},
    {"mode", read_mode, FIELD(profile, learner)},
    {"unlisted", read_unlisted, FIELD(profile, unlisted)},
    {"sandbox", read_section, FIELD(profile, sandbox), .schema = &sandbox_schema},
    {"forward", read_forwards, WHOLE},
};
const struct schema profile_schema = SCHEMA("a profile", profile_settings);

static void list_credentials(struct profile *profile)
{
    const char **names = arena_must_alloc(&profile->arena, profile->rules.count, sizeof *names);
    struct table seen = {0};
    for (size_t i = 0; i < profile->rules.count; i++) {
        const struct rule *rule = &profile->rules.rules[i];
        if (rule->credential == NULL || rule->action == ACTION_DENY ||
            table_get(&seen, slice_of(rule->credential)) != NULL)
            continue;
        table_put(&seen, slice_of(rule->credential), profile);
        names[profile->credential_count++] = rule->credential;
    }
    table_free(&seen, NULL);
    profile->credentials = names;
}

static bool keep_unexpanded(struct profile *profile, const struct reader *reader,
                            const struct node *node)
{
    const struct node *rules = node->kind == NODE_MAP ? node_find(node, "rules") : NULL;
    const struct node *rule = rules != NULL && rules->kind == NODE_LIST ? rules->first : NULL;
    while (rule != NULL && (rule->kind != NODE_MAP || node_find(rule, "use") == NULL))
        rule = rule->next;
    if (rule == NULL)
        return true;
    struct buf text = {0};
    buf_printf(&text, "{\"%s\": ", profile->name);
    node_write(node, NULL, &text);
    buf_add_text(&text, "}");
    bool ok = !text.failed && arena_copy(&profile->arena, buf_slice(&text), &profile->unexpanded);
    buf_free(&text);
    return ok || REFUSE(reader, node, "this profile is too large to store; split it");
}

static bool write_text(struct profile *profile, const struct reader *reader,
                       const struct node *node)
{
    struct buf text = {0};
    if (profile->tenant == NULL) {
        buf_add_text(&text, "{\"version\": \"" TEXT_VERSION "\"");
    } else {
        buf_add_text(&text, "{\"version\": \"" TEXT_VERSION_WITH_TENANT "\", \"tenant\": ");
        node_write(&(struct node){.text = slice_of(profile->tenant)}, NULL, &text);
    }
    buf_printf(&text, ", \"profiles\": {\"%s\": ", profile->name);
    node_write(node, NULL, &text);
    buf_add_text(&text, "}}");
    bool ok = !text.failed && arena_copy(&profile->arena, buf_slice(&text), &profile->text);
    buf_free(&text);
    if (!ok)
        return REFUSE(reader, node, "this profile is too large to store; split it");
    unsigned char digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(digest, (const unsigned char *)profile->text.ptr, profile->text.len);
    sodium_bin2hex(profile->digest, sizeof profile->digest, digest, sizeof digest);
    return true;
}

/* What follows a wildcard is tried at many places, unless that is a `*` which ends its segment. */
static void add_path_cost(struct path_cost *cost, const struct glob *glob)
{
    struct slice rest = glob->text;
    bool has_params = slice_has(rest, '{');
    do
        (void)slice_cut(&rest, '*');
    while (slice_starts(rest, "/"));
    uint64_t forms = 1 + glob->reading_count;
    *(has_params ? &cost->for_each_choice : &cost->fixed) += forms * (1 + rest.len);
    for (size_t i = 0; i < rest.len; i++)
        cost->searched_params += slice_at(rest, i) == '{' ? forms : 0;
}

/* A ref is tried on one list of one rule. */
static void measure_refs(struct path_cost *most, const struct permits *permits)
{
    struct path_cost cost = {0};
    for (size_t i = 0; i < permits->count; i++)
        add_path_cost(&cost, permits->items[i].glob);
    most->fixed = larger(most->fixed, cost.fixed);
    most->for_each_choice = larger(most->for_each_choice, cost.for_each_choice);
    most->searched_params = larger(most->searched_params, cost.searched_params);
}

/* A rule is tried once for each of its hosts that matches, as nested wildcards all may. */
static void measure_paths(struct profile *profile)
{
    for (size_t r = 0; r < profile->rules.count; r++) {
        const struct rule *rule = &profile->rules.rules[r];
        struct path_cost cost = {0};
        for (size_t i = 0; i < rule->path_count; i++)
            add_path_cost(&cost, &rule->paths[i]);
        for (size_t i = 0; i < rule->set_by.other_path_count; i++)
            add_path_cost(&cost, &rule->set_by.other_paths[i]);
        if (rule->git != NULL) {
            measure_refs(&profile->ref_cost, &rule->git->push);
            measure_refs(&profile->ref_cost, &rule->git->deletions);
        }
        profile->path_cost.fixed += rule->host_count * cost.fixed;
        profile->path_cost.for_each_choice += rule->host_count * cost.for_each_choice;
        profile->path_cost.searched_params += rule->host_count * cost.searched_params;
    }
}

struct profile *profile_read_for(const struct reader *outer, struct node *node, const char *tenant)
{
    struct profile *profile = must_alloc(sizeof *profile);
    if (tenant != NULL)
        profile->tenant = arena_must_text(&profile->arena, slice_of(tenant));
    struct reader reader = *outer;
    reader.arena = &profile->arena;
    reader.params = &profile->params;
    reader.rule_defaults = &profile->rule_defaults;
    profile->at = node->key->at;
    bool is_login = reader.is_stored && slice_starts(node->key->text, LOGIN_PROFILE_PREFIX);
    if (!(is_login ? read_text : read_name)(&reader, node->key, &profile->name) ||
        !keep_unexpanded(profile, &reader, node) || !presets_expand(&reader, node) ||
        !schema_read(&profile_schema, &reader, node, profile) ||
        !write_text(profile, &reader, node)) {
        profile_free(profile);
        return NULL;
    }
    list_credentials(profile);
    if (tenant != NULL)
        measure_paths(profile);
    return profile;
}

struct profile *profile_read(const struct reader *outer, struct node *node)
{
    return profile_read_for(outer, node, NULL);
}

static struct profile *read_stored(const struct reader *reader, const struct node *root)
{
    if (!expect_map(reader, root))
        return NULL;
    const struct node *version = node_find(root, "version");
    const struct node *profiles = node_find(root, "profiles");
    const struct node *tenant = node_find(root, "tenant");
    bool has_tenant = version != NULL && slice_is(version->text, TEXT_VERSION_WITH_TENANT) &&
                      tenant != NULL && tenant->kind == NODE_TEXT;
    if (version != NULL && !slice_is(version->text, TEXT_VERSION) && !has_tenant)
        error_format(reader->error, "the stored profile is from a newer version of vaultproxy; "
                                    "upgrade, or create the session again");
    else if (version == NULL || profiles == NULL || root->count != (has_tenant ? 3 : 2) ||
             profiles->kind != NODE_MAP || profiles->count != 1)
        error_format(reader->error, "the stored profile is damaged; create the session again");
    else
        return profile_read_for(reader, profiles->first, has_tenant ? tenant->text.ptr : NULL);
    return NULL;
}

struct profile *profile_parse(struct slice text, struct error *error)
{
    struct arena tree = {0};
    uint64_t rules_left = UINT64_MAX;
    const struct reader reader = {.file = "stored profile",
                                  .tree_arena = &tree,
                                  .error = error,
                                  .rules_left = &rules_left,
                                  .is_stored = true};
    const struct node *root = node_parse(text, reader.file, &tree, error);
    struct profile *profile = root != NULL ? read_stored(&reader, root) : NULL;
    arena_free(&tree);
    return profile;
}

void profile_free(struct profile *profile)
{
    if (profile == NULL)
        return;
    ruleset_free(&profile->rules);
    arena_free(&profile->arena);
    free(profile);
}

static bool refuse_unknown(const struct profile *profile, const char *name, struct error *error)
{
    struct buf known = {0};
    for (size_t i = 0; i < profile->params.count; i++)
        buf_printf(&known, "%s%s", i > 0 ? ", " : "", profile->params.items[i].name);
    error_format(error, "profile '%s' has no parameter '%.64s'; it takes %s", profile->name,
                 text_is_word(slice_of(name), "-_.") ? name : "?",
                 profile->params.count > 0 ? buf_text(&known) : "none");
    buf_free(&known);
    return false;
}

static bool has_value(struct slice values, const char *value)
{
    while (values.len > 0) {
        if (slice_is(slice_cut(&values, ' '), value))
            return true;
    }
    return false;
}

/* Appends the distinct values that are GIVEN for SPEC, and multiplies CHOICES by their number. */
static bool gather_values(const struct param_spec *spec, const struct param *given,
                          size_t given_count, struct buf *values, size_t *choices,
                          struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < given_count; i++) {
        if (strcmp(given[i].name, spec->name) != 0 || has_value(buf_slice(values), given[i].value))
            continue;
        if (++count * *choices > PARAM_MOST_CHOICES)
            return FAIL(error,
                        "parameter '%s' has too many values: the parameters' numbers of values, "
                        "multiplied, can be at most %d",
                        spec->name, PARAM_MOST_CHOICES);
        buf_printf(values, "%s%s", count > 1 ? " " : "", given[i].value);
    }
    *choices *= count > 0 ? count : 1;
    return true;
}

bool scope_bind(struct scope *scope, const struct profile *profile, const struct param *given,
                size_t given_count, struct arena *arena, struct error *error)
{
    const struct param_specs *specs = &profile->params;
    for (size_t i = 0; i < given_count; i++) {
        size_t at = param_find(specs, slice_of(given[i].name));
        if (at == specs->count)
            return refuse_unknown(profile, given[i].name, error);
        if (!param_check(&specs->items[at], slice_of(given[i].value), error))
            return false;
    }
    struct param *params = arena_must_alloc(arena, specs->count, sizeof *params);
    size_t choices = 1;
    for (size_t i = 0; i < specs->count; i++) {
        const struct param_spec *spec = &specs->items[i];
        struct buf values = {0};
        bool ok = gather_values(spec, given, given_count, &values, &choices, error);
        params[i].name = arena_must_text(arena, slice_of(spec->name));
        params[i].value = arena_must_text(arena, buf_len(&values) > 0 ? buf_slice(&values)
                                                                      : slice_of(spec->fallback));
        buf_free(&values);
        if (!ok)
            return false;
        if (params[i].value[0] == '\0')
            return FAIL(error, "profile '%s' needs parameter '%s': add --param %s=VALUE",
                        profile->name, spec->name, spec->name);
    }
    *scope = (struct scope){.profile = profile, .params = params, .param_count = specs->count};
    return true;
}
