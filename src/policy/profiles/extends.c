#include "policy/profiles/extends.h"

#include "policy/yaml/spelling.h"

#define MOST_ANCESTORS 8

static const char *const joined_keys[] = {"labels", "ro", "rw", "hide", "pass_env"};
static const char *const merged_keys[] = {"params", "env", "files", "flows", "sandbox"};

static const struct node *parent_name(const struct node *profile)
{
    return profile->kind == NODE_MAP ? node_find(profile, "extends") : NULL;
}

void extended_gather(struct extended *extended, const struct node *profiles, struct arena *arena)
{
    struct table named = {0};
    *extended = (struct extended){.profiles = profiles};
    for (const struct node *profile = profiles->first; profile != NULL; profile = profile->next) {
        const struct node *name = parent_name(profile);
        if (name != NULL && name->kind == NODE_TEXT)
            table_put(&named, name->text, extended);
    }
    for (const struct node *profile = profiles->first; profile != NULL; profile = profile->next) {
        if (table_get(&named, profile->key->text) != NULL)
            table_put(&extended->by_name, profile->key->text, node_copy(profile, arena));
    }
    table_free(&named, NULL);
}

void extended_free(struct extended *extended)
{
    table_free(&extended->by_name, NULL);
}

/* Takes the items of MORE. */
static void join(struct node *list, const struct node *more)
{
    struct node **end = &list->first;
    while (*end != NULL)
        end = &(*end)->next;
    *end = more->first;
    list->count += more->count;
}

static bool is_among(const struct node *value, const char *const *keys, size_t count)
{
    return slice_matches_any(value->key->text, slice_is, keys, count);
}

/* Gives MAP what it lacks of VALUE, a member of the parent's mapping of the same name. */
static void inherit_member(const struct reader *reader, struct node *map, const struct node *value,
                           bool may_join)
{
    struct node *own = node_find(map, value->key->text.ptr);
    if (own == NULL) {
        node_append(map, node_copy(value, reader->tree_arena));
    } else if (may_join && is_among(value, joined_keys, COUNT_OF(joined_keys))) {
        struct node *more = node_copy(value, reader->tree_arena);
        node_make_list(reader, own);
        node_make_list(reader, more);
        join(own, more);
    }
}

static bool inherit(const struct reader *reader, struct node *profile, const struct node *parent)
{
    for (const struct node *value = parent->first; value != NULL; value = value->next) {
        struct node *own = node_find(profile, value->key->text.ptr);
        if (own != NULL && slice_is(value->key->text, "rules")) {
            if (!expect_list(reader, own) || !expect_list(reader, value))
                return false;
            join(own, node_copy(value, reader->tree_arena));
        } else if (own != NULL && is_among(value, merged_keys, COUNT_OF(merged_keys))) {
            if (!expect_map(reader, own) || !expect_map(reader, value))
                return false;
            for (const struct node *member = value->first; member != NULL; member = member->next)
                inherit_member(reader, own, member, slice_is(value->key->text, "sandbox"));
        } else {
            inherit_member(reader, profile, value, true);
        }
    }
    return true;
}

static bool refuse_unknown(const struct extended *extended, const struct reader *reader,
                           const struct node *name)
{
    struct suggestion suggestion = {.typed = name->text};
    for (const struct node *each = extended->profiles->first; each != NULL; each = each->next)
        suggestion_offer(&suggestion, each->key->text.ptr);
    return REFUSE(reader, name, "there is no profile '%.64s' to extend; %s", name->text.ptr,
                  suggestion_advice(&suggestion));
}

static void remove_member(struct node *map, const struct node *member)
{
    struct node **at = &map->first;
    while (*at != member)
        at = &(*at)->next;
    *at = member->next;
    map->count--;
}

bool extends_resolve(const struct extended *extended, const struct reader *reader,
                     struct node *profile)
{
    struct slice chain[1 + MOST_ANCESTORS] = {profile->key->text};
    size_t length = 1;
    for (const struct node *name = parent_name(profile); name != NULL;) {
        if (name->kind != NODE_TEXT)
            return REFUSE(reader, name, "'extends' takes the name of one profile");
        for (size_t i = 0; i < length; i++) {
            if (slice_equal(chain[i], name->text))
                return REFUSE(reader, name,
                              "this makes a cycle, in which profile '%.64s' extends itself; "
                              "remove one 'extends'",
                              name->text.ptr);
        }
        if (length == COUNT_OF(chain))
            return REFUSE(reader, parent_name(profile),
                          "a chain of 'extends' can have at most %d steps; shorten it",
                          MOST_ANCESTORS);
        chain[length++] = name->text;
        const struct node *parent = table_get(&extended->by_name, name->text);
        if (parent == NULL)
            return refuse_unknown(extended, reader, name);
        if (!expect_map(reader, parent) || !inherit(reader, profile, parent))
            return false;
        name = parent_name(parent);
    }
    if (length > 1)
        remove_member(profile, parent_name(profile));
    return true;
}
