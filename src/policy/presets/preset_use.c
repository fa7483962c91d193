/* `- use: NAME` among a profile's rules. */
#include "base/table.h"
#include "policy/presets/folder.h"
#include "policy/presets/preset.h"
#include "policy/presets/template.h"
#include "policy/rules/param.h"
#include "policy/yaml/node.h"
#include "policy/yaml/spelling.h"

#include <strings.h>

#define MOST_VALUES 256
#define MOST_NESTED 8

/* Written beside `use`, these are set on each of the preset's rules. */
static const char *const rule_keys[] = {"action", "remember", "labels",    "accepts", "content",
                                        "budget", "patterns", "forensics", "secrets", "pass"};

struct expansion {
    struct reader reader;
    struct node *profile;
    struct param_specs params; /* the profile's */
    struct table uses;         /* how often each preset has been used */
    struct table served;       /* the presets that have been used with their own hosts */
    struct node **end;         /* of the new list of rules */
    size_t count, depth;
};

static bool is_rule_key(struct slice key)
{
    return slice_matches_any(key, slice_is, rule_keys, COUNT_OF(rule_keys));
}

bool preset_reserves(struct slice key)
{
    return slice_is(key, "use") || slice_is(key, "name") || slice_is(key, "extends") ||
           is_rule_key(key);
}

static void offer_keys(struct suggestion *suggestion, const struct node *map)
{
    for (const struct node *value = map->first; value != NULL; value = value->next)
        suggestion_offer(suggestion, value->key->text.ptr);
}

static bool check_key(const struct reader *reader, const struct preset *preset,
                      const struct node *key)
{
    if (slice_is(key->text, "use") || slice_is(key->text, "name") || is_rule_key(key->text) ||
        node_find(preset->needs, key->text.ptr) != NULL ||
        node_find(preset->params, key->text.ptr) != NULL)
        return true;
    struct suggestion suggestion = {.typed = key->text};
    offer_keys(&suggestion, preset->needs);
    offer_keys(&suggestion, preset->params);
    suggestion_offer(&suggestion, "name");
    for (size_t i = 0; i < COUNT_OF(rule_keys); i++)
        suggestion_offer(&suggestion, rule_keys[i]);
    return REFUSE(reader, key, "preset '%s' does not take '%.64s'; %s", preset->name, key->text.ptr,
                  suggestion_advice(&suggestion));
}

/* Whether TEXT will have a slash once a session's parameters are in it. */
static bool spans_segments(struct slice text, const struct param_specs *params)
{
    bool spans = slice_has(text, '/');
    while (!spans && slice_has(text, '{')) {
        (void)slice_cut(&text, '{');
        size_t at = param_find(params, slice_cut(&text, '}'));
        spans = at < params->count && params->items[at].segments > 1;
    }
    return spans;
}

/* An owner alone would make "/repos/<repos>" and what lies below it cover all of its projects. */
static bool is_repository(struct slice text, const struct param_specs *params)
{
    return spans_segments(text, params) && text_is_word(text, "-_.*/${}") &&
           !slice_starts(text, "/") && !slice_ends(text, "/") && !slice_ends(text, ".git");
}

/* MODEL is the parameter's default or example, which shows what kind of value it takes. */
static bool check_value(struct expansion *expansion, const struct node *model, struct node *value)
{
    struct reader reader = expansion->reader;
    const char *key = model->key->text.ptr;
    bool flag = false;
    reader.setting = &(struct setting){.key = key};
    if (slice_is(model->text, "false"))
        return read_flag(&reader, value, &flag);
    node_make_list(&reader, value);
    if (value->count > MOST_VALUES)
        return REFUSE(&reader, value, "'%s' can list at most %d", key, MOST_VALUES);
    for (const struct node *item = value->first; item != NULL; item = item->next) {
        if (!expect_text(&reader, item))
            return false;
        if (strcmp(key, "repos") == 0 && !is_repository(item->text, &expansion->params))
            return REFUSE(&reader, item,
                          "write a repository as %s, with no host and no .git; \"acme/*\" is all "
                          "of acme's, and a ${parameter} for both parts needs `segments: 2`",
                          model->text.ptr);
    }
    return true;
}

/* Adds to VALUES each parameter of MODELS, as USE gives it or else as the model has it. */
static bool bind_values(struct expansion *expansion, const struct node *use,
                        const struct node *models, struct node *values)
{
    struct arena *arena = expansion->reader.tree_arena;
    const struct filling filling = {node_new(NODE_MAP, use->at, arena), use->at, arena};
    for (const struct node *model = models->first; model != NULL; model = model->next) {
        const struct node *given = node_find(use, model->key->text.ptr);
        struct node *value =
            given != NULL ? node_copy(given, arena) : template_fill(&filling, model);
        if (!check_value(expansion, model, value))
            return false;
        node_make_list(&expansion->reader, value);
        node_set(values, model->key->text.ptr, value, arena);
    }
    return true;
}

static bool check_use(const struct reader *reader, const struct preset *preset,
                      const struct node *use)
{
    if (preset->rules->count == 0 && preset->is_own)
        return REFUSE(reader, use, "preset '%s' has no rules; add 'rules' to its file",
                      preset->name);
    if (preset->rules->count == 0)
        return REFUSE(reader, use,
                      "preset '%s' is for vaultctl put; here, use %s-read, %s-push or %s-api",
                      preset->name, preset->name, preset->name, preset->name);
    for (const struct node *value = use->first; value != NULL; value = value->next) {
        if (!check_key(reader, preset, value->key))
            return false;
    }
    for (const struct node *need = preset->needs->first; need != NULL; need = need->next) {
        if (node_find(use, need->key->text.ptr) == NULL)
            return REFUSE(reader, use, "preset '%s' needs '%s'; add %s: [%s]", preset->name,
                          need->key->text.ptr, need->key->text.ptr, need->text.ptr);
    }
    return node_find(use, "name") == NULL || expect_text(reader, node_find(use, "name"));
}

/* Approvals are remembered by a rule's name, so a second use must not repeat the first's. */
static void choose_title(struct expansion *expansion, const struct preset *preset,
                         const struct node *use, struct buf *title)
{
    const struct node *name = node_find(use, "name");
    struct slice stem = name != NULL ? name->text : slice_of(preset->name);
    size_t *count = table_get(&expansion->uses, stem);
    if (count == NULL) {
        count = arena_must_alloc(expansion->reader.tree_arena, 1, sizeof *count);
        table_put(&expansion->uses, stem, count);
    }
    buf_add(title, stem);
    if (++*count > 1)
        buf_printf(title, ".%zu", *count);
    buf_add_byte(title, '/');
}

static void add_rule(struct expansion *expansion, struct node *rule)
{
    *expansion->end = rule;
    expansion->end = &rule->next;
    expansion->count++;
}

/* Gives RULE, which was filled from MODEL, its `set_by`. */
static void name_parameters(struct node *rule, const struct node *model,
                            const struct filling *filling)
{
    static const char *const keys[] = {"paths", "forbid", "git", "graphql"};
    struct arena *arena = filling->arena;
    struct node *set_by = node_new(NODE_MAP, filling->at, arena);
    for (const struct node *member = model->first; member != NULL; member = member->next) {
        struct slice rest = member->key->text;
        const char *key = arena_must_text(arena, slice_cut(&rest, ' '));
        struct slice name = template_parameter_of(member);
        if (name.len == 0 || node_find(rule, key) == NULL ||
            !slice_matches_any(slice_of(key), slice_is, keys, COUNT_OF(keys)))
            continue;
        node_set(set_by, key, node_new_text(name, filling->at, arena), arena);
        const struct node *value = node_find(filling->values, arena_must_text(arena, name))->first;
        if (slice_is(name, "repos") && value != NULL)
            node_set(set_by, "value", node_new_text(value->text, filling->at, arena), arena);
    }
    if (set_by->count > 0)
        node_set(rule, "set_by", set_by, arena);
}

/* A name that the profile or an earlier preset has set keeps its value. */
static bool add_pairs(struct expansion *expansion, const char *key, const struct node *pairs)
{
    struct arena *arena = expansion->reader.tree_arena;
    if (pairs->count == 0)
        return true;
    if (node_find(expansion->profile, key) == NULL)
        node_set(expansion->profile, key, node_new(NODE_MAP, pairs->at, arena), arena);
    struct node *map = node_find(expansion->profile, key);
    if (!expect_map(&expansion->reader, map))
        return false;
    for (const struct node *value = pairs->first; value != NULL; value = value->next) {
        if (node_find(map, value->key->text.ptr) == NULL)
            node_append(map, node_copy(value, arena));
    }
    return true;
}

/* The names in OWN, and then those in GIVEN, which may be NULL. Each is a list or one name. */
static struct node *join_names(const struct node *own, struct node *given,
                               const struct reader *reader)
{
    struct node *names = node_copy(own, reader->tree_arena);
    node_make_list(reader, names);
    if (given != NULL)
        node_make_list(reader, given);
    for (const struct node *name = given != NULL ? given->first : NULL; name != NULL;
         name = name->next)
        node_append(names, node_copy(name, reader->tree_arena));
    return names;
}

/* Adds to each list of a `pass` the names in the same list of the preset's OWN. */
static void keep_passed_names(struct node *pass, const struct node *own,
                              const struct reader *reader)
{
    if (own->kind != NODE_MAP || pass->kind != NODE_MAP)
        return;
    for (const struct node *model = own->first; model != NULL; model = model->next) {
        const char *key = model->key->text.ptr;
        node_set(pass, key, join_names(model, node_find(pass, key), reader), reader->tree_arena);
    }
}

/* No setting beside `use` may open what the preset closes. */
static void copy_rule_keys(struct node *rule, const struct node *use, const struct reader *reader)
{
    const struct node *action = node_find(rule, "action");
    if (action != NULL && action->kind == NODE_TEXT && strcasecmp(action->text.ptr, "deny") == 0)
        return;
    for (const struct node *value = use->first; value != NULL; value = value->next) {
        if (!is_rule_key(value->key->text))
            continue;
        struct node *copy = node_copy(value, reader->tree_arena);
        const struct node *own = node_find(rule, value->key->text.ptr);
        if (own != NULL && slice_is(value->key->text, "pass"))
            keep_passed_names(copy, own, reader);
        if (own != NULL && slice_is(value->key->text, "labels"))
            copy = join_names(own, copy, reader);
        node_set(rule, value->key->text.ptr, copy, reader->tree_arena);
    }
}

static const struct node *find_rule(const struct preset *preset, struct slice name)
{
    const struct node *model = preset->rules->first;
    while (model != NULL && !slice_equal(node_find(model, "name")->text, name))
        model = model->next;
    return model;
}

/*
 * RULE on top of the built-in rule that it `extends`, so that a dialect's conditions are written
 * once. A parameter that both presets have takes its value from FILLING.
 */
static struct node *extend(struct expansion *expansion, struct node *rule,
                           const struct filling *filling)
{
    struct arena *arena = filling->arena;
    const struct node *parent = node_find(rule, "extends");
    if (parent == NULL)
        return rule;
    struct slice name = parent->text;
    struct preset base;
    const struct node *model = NULL;
    if (preset_load(&base, slice_cut(&name, '/'), arena, expansion->reader.error) &&
        base.needs->count == 0 && base.agent->count == 0)
        model = find_rule(&base, name);
    if (model == NULL || node_find(model, "extends") != NULL) {
        (void)REFUSE(&expansion->reader, parent,
                     "'extends' names a built-in rule that stands alone, such as openai/chat");
        return NULL;
    }
    struct node *values = node_new(NODE_MAP, filling->at, arena);
    if (!bind_values(expansion, node_new(NODE_MAP, filling->at, arena), base.params, values))
        return NULL;
    template_merge(values, filling->values, arena);
    struct node *merged = template_fill(&(struct filling){values, filling->at, arena}, model);
    template_merge(merged, rule, arena);
    merged->source = rule->source;
    return merged;
}

/*
 * Several agents share one provider, whose rules would never be reached a second time. They are
 * repeated only where OUTER has settings, so that `check` can warn that those have no effect.
 */
static bool is_served(const struct expansion *expansion, const struct preset *preset,
                      const struct node *outer, const struct node *inner)
{
    return preset->agent->count > 0 && outer->count == 1 && node_find(inner, "host") == NULL &&
           table_get(&expansion->served, node_find(inner, "use")->text) != NULL;
}

/* NOLINTBEGIN(misc-no-recursion): MOST_NESTED bounds the depth. */
static bool expand_use(struct expansion *expansion, const struct node *use);

/* Expands INNER, a `use` in the preset that OUTER uses, and adds its name to TITLE. */
static bool expand_inner_use(struct expansion *expansion, const struct node *outer,
                             struct node *inner, struct buf *title)
{
    struct arena *arena = expansion->reader.tree_arena;
    const struct node *name = node_find(inner, "name");
    if (expansion->depth == MOST_NESTED)
        return REFUSE(&expansion->reader, inner,
                      "a preset uses itself, or they nest more than %d deep; remove this 'use'",
                      MOST_NESTED);
    buf_add(title, (name != NULL ? name : node_find(inner, "use"))->text);
    node_set(inner, "name", node_new_text(buf_slice(title), outer->at, arena), arena);
    copy_rule_keys(inner, outer, &expansion->reader);
    expansion->depth++;
    bool ok = expand_use(expansion, inner);
    expansion->depth--;
    return ok;
}

/* Adds the name of RULE, or else its NUMBER, to TITLE, and gives it the result. */
static void name_rule(struct node *rule, size_t number, struct buf *title, struct arena *arena)
{
    const struct node *given = node_find(rule, "name");
    if (given != NULL)
        buf_add(title, given->text);
    else
        buf_printf(title, "%zu", number);
    struct node *name = node_new_text(buf_slice(title), rule->at, arena);
    name->source = (given != NULL ? given : rule)->source;
    node_set(rule, "name", name, arena);
}

/* Tokens beside USE are for all its rules together, so a copy of it names a pool after TITLE. */
static const struct node *with_pool(const struct node *use, struct slice title, struct arena *arena)
{
    const struct node *budget = node_find(use, "budget");
    if (budget == NULL || budget->kind != NODE_MAP || node_find(budget, "tokens") == NULL ||
        node_find(budget, "pool") != NULL)
        return use;
    struct node *copy = node_copy(use, arena);
    node_set(node_find(copy, "budget"), "pool", node_new_text(title, budget->at, arena), arena);
    return copy;
}

static bool add_rules(struct expansion *expansion, const struct preset *preset,
                      const struct node *use, const struct filling *filling)
{
    struct buf name = {0};
    choose_title(expansion, preset, use, &name);
    size_t title_length = buf_len(&name);
    use = with_pool(use, slice_head(buf_slice(&name), title_length - 1), filling->arena);
    size_t number = 1;
    bool ok = true;
    for (const struct node *model = preset->rules->first;
         ok && model != NULL && expansion->count <= *expansion->reader.rules_left;
         model = model->next, number++) {
        struct node *rule = extend(expansion, template_fill(filling, model), filling);
        buf_truncate(&name, title_length);
        if (rule == NULL) {
            ok = false;
        } else if (node_find(rule, "use") != NULL) {
            ok = is_served(expansion, preset, use, rule) ||
                 expand_inner_use(expansion, use, rule, &name);
        } else {
            name_rule(rule, number, &name, filling->arena);
            if (!expansion->reader.has_earlier_presets)
                name_parameters(rule, model, filling);
            copy_rule_keys(rule, use, &expansion->reader);
            add_rule(expansion, rule);
        }
    }
    buf_free(&name);
    return ok;
}

static bool expand_use(struct expansion *expansion, const struct node *use)
{
    const struct reader *reader = &expansion->reader;
    const struct node *name = node_find(use, "use");
    struct preset preset;
    if (!expect_text(reader, name))
        return false;
    if (reader->has_earlier_presets
            ? !preset_load_earlier(&preset, name->text, reader->tree_arena, reader->error)
            : !preset_find(&preset, reader->presets, name->text, reader->tree_arena, reader->error))
        return reader_locate(reader, name);
    struct node *values = node_new(NODE_MAP, use->at, reader->tree_arena);
    if (!check_use(reader, &preset, use) || !bind_values(expansion, use, preset.needs, values) ||
        !bind_values(expansion, use, preset.params, values))
        return false;
    const struct filling filling = {values, use->at, reader->tree_arena};
    if (node_find(use, "host") == NULL && table_get(&expansion->served, name->text) == NULL)
        table_put(&expansion->served, name->text, values);
    return add_pairs(expansion, "env", template_fill(&filling, preset.env)) &&
           add_pairs(expansion, "files", template_fill(&filling, preset.files)) &&
           add_rules(expansion, &preset, use, &filling);
}
/* NOLINTEND(misc-no-recursion) */

static bool expand_rules(struct expansion *expansion, struct node *rules)
{
    struct node *rest = rules->first;
    expansion->end = &rules->first;
    /* Expansion stops at the limit, and reading the rules then reports it. */
    while (rest != NULL && expansion->count <= *expansion->reader.rules_left) {
        struct node *item = rest;
        rest = item->next;
        item->next = NULL;
        if (item->kind != NODE_MAP || node_find(item, "use") == NULL)
            add_rule(expansion, item);
        else if (!expand_use(expansion, item))
            return false;
    }
    rules->count = expansion->count;
    return true;
}

bool presets_expand(const struct reader *reader, struct node *profile)
{
    struct node *rules = profile->kind == NODE_MAP ? node_find(profile, "rules") : NULL;
    if (rules == NULL || rules->kind != NODE_LIST)
        return true;
    struct expansion expansion = {.reader = *reader, .profile = profile};
    expansion.reader.arena = reader->tree_arena;
    struct node *params = node_find(profile, "params");
    bool ok = (params == NULL || read_params(&expansion.reader, params, &expansion.params)) &&
              expand_rules(&expansion, rules);
    table_free(&expansion.uses, NULL);
    table_free(&expansion.served, NULL);
    return ok;
}
