#include "policy/profiles/earlier.h"

#include "policy/yaml/schema.h"

#define ADVICE "upgrade every replica first"

static const char *find_newer_key(const struct node *map)
{
    static const char *const newer[] = {
        "aliases",         "any_case",  "lfs",     "mask",   "pass",
        "quiet",           "redirects", "secrets", "set_by", "unlisted",
        "trust_redirects", "forward",   "usage"};
    for (size_t i = 0; map != NULL && map->kind == NODE_MAP && i < COUNT_OF(newer); i++) {
        if (node_find(map, newer[i]) != NULL)
            return newer[i];
    }
    return NULL;
}

static bool has_only_earlier_keys(const struct profile *profile, struct arena *tree,
                                  struct error *error)
{
    const struct node *root = node_parse(profile->text, profile->name, tree, error);
    if (root == NULL)
        return false;
    const struct node *body = node_find(root, "profiles")->first;
    const char *key = find_newer_key(body);
    for (const struct node *rule = node_find(body, "rules")->first; rule != NULL && key == NULL;
         rule = rule->next) {
        key = find_newer_key(rule);
        key = key != NULL ? key : find_newer_key(node_find(rule, "git"));
    }
    return key == NULL || FAIL(error,
                               "profile '%s' needs '%s', which a running replica of release "
                               "127ae64 cannot read: " ADVICE,
                               profile->name, key);
}

/* Returns NULL if the profile uses a preset, or a parameter of one, that the release lacks. */
static struct profile *expand_as_earlier(const struct profile *profile, struct arena *tree)
{
    struct error ignored;
    uint64_t rules_left = UINT64_MAX;
    const struct reader reader = {.file = profile->name,
                                  .tree_arena = tree,
                                  .error = &ignored,
                                  .rules_left = &rules_left,
                                  .is_stored = true,
                                  .has_earlier_presets = true};
    const struct node *root = node_parse(profile->unexpanded, reader.file, tree, &ignored);
    return root != NULL ? profile_read(&reader, root->first) : NULL;
}

bool profile_fit_earlier(const struct profile *profile, struct profile **earlier,
                         struct error *error)
{
    *earlier = NULL;
    if (!slice_starts(profile->text, "{\"version\": \"1\""))
        return FAIL(error, "a running replica of release 127ae64 cannot read profile '%s': " ADVICE,
                    profile->name);
    for (size_t i = 0; i < profile->rules.count; i++) {
        if (profile->rules.rules[i].service != SERVICE_HTTP)
            return FAIL(error,
                        "profile '%s' has a tcp:// or postgres:// rule, which a running replica of "
                        "release 127ae64 cannot read: " ADVICE,
                        profile->name);
    }
    struct arena tree = {0};
    if (profile->unexpanded.len > 0)
        *earlier = expand_as_earlier(profile, &tree);
    bool ok = has_only_earlier_keys(*earlier != NULL ? *earlier : profile, &tree, error);
    arena_free(&tree);
    return ok;
}
