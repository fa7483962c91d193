#include "policy/rules/permit.h"

#define MOST_PERMITS 256
#define REFS "refs"

typedef bool pattern_reader(struct reader *reader, struct node *node, struct permit *permit);

static const char *const permission_words[] = {"deny", "ask", "allow", NULL};

const char *permission_name(enum permission permission)
{
    return permission_words[permission];
}

bool read_permission(struct reader *reader, struct node *node, void *field)
{
    size_t index = 0;
    if (!read_choice(reader, node, permission_words, &index))
        return false;
    *(enum permission *)field = (enum permission)index;
    return true;
}

/* The kind of ref is spelled out, so that no pattern takes in tags by accident. */
static bool read_ref_pattern(struct reader *reader, struct node *node, struct permit *permit)
{
    static const struct param_specs none = {0};
    struct slice rest = node->text;
    if (!slice_take_prefix(&rest, REFS "/") || !text_is_word(slice_cut(&rest, '/'), "-_") ||
        rest.len == 0 || slice_ends(rest, "/"))
        return REFUSE(reader, node,
                      "write a ref in full, with its kind: \"refs/heads/agent/*\" for branches, "
                      "\"refs/tags/v*\" for tags");
    struct glob *glob = arena_must_alloc(reader->arena, 1, sizeof *glob);
    permit->glob = glob;
    struct slice text = slice_skip(node->text, strlen(REFS));
    if (!glob_compile(glob, text, reader->params != NULL ? reader->params : &none, reader->arena,
                      reader->error))
        return reader_locate(reader, node);
    glob->text = slice_of(arena_must_text(reader->arena, text));
    return true;
}

static bool read_name_pattern(struct reader *reader, struct node *node, struct permit *permit)
{
    (void)permit;
    return (node->text.len > 0 && slice_find(node->text, '*') + 1 >= node->text.len &&
            slice_find_any(node->text, ",{") == node->text.len) ||
           REFUSE(reader, node, "write one name, in which a star can only come last");
}

static bool read_permits(struct reader *reader, struct node *node, struct permits *permits,
                         pattern_reader *read_pattern)
{
    if (node->kind == NODE_TEXT)
        node_make_list(reader, node);
    if (node->count > MOST_PERMITS)
        return REFUSE(reader, node, "'%s' can have at most %d entries", reader->setting->key,
                      MOST_PERMITS);
    struct permit *items = arena_must_alloc(reader->arena, node->count, sizeof *items);
    *permits = (struct permits){items, 0};
    for (struct node *item = node->first; item != NULL; item = item->next) {
        struct permit *permit = &items[permits->count++];
        struct node *pattern = node->kind == NODE_MAP ? item->key : item;
        permit->permission = PERMISSION_ALLOW;
        if (!expect_text(reader, pattern) || !read_pattern(reader, pattern, permit) ||
            (node->kind == NODE_MAP && !read_permission(reader, item, &permit->permission)))
            return false;
        permit->pattern = slice_of(arena_must_text(reader->arena, pattern->text));
    }
    return true;
}

bool read_ref_permits(struct reader *reader, struct node *node, void *field)
{
    return read_permits(reader, node, field, read_ref_pattern);
}

bool read_name_permits(struct reader *reader, struct node *node, void *field)
{
    if (node->kind != NODE_TEXT)
        return read_permits(reader, node, field, read_name_pattern);
    struct permit *all = arena_must_alloc(reader->arena, 1, sizeof *all);
    all->pattern = SLICE("*");
    *(struct permits *)field = (struct permits){all, 1};
    return read_permission(reader, node, &all->permission);
}

static bool permit_matches(const struct permit *permit, const struct param *params,
                           struct slice name, bool loosely)
{
    if (permit->glob != NULL)
        return slice_take_prefix(&name, REFS) &&
               (loosely ? glob_match_loosely : glob_match)(permit->glob, params, name);
    struct slice stem = slice_head(permit->pattern, slice_find(permit->pattern, '*'));
    if (stem.len < permit->pattern.len)
        name = slice_head(name, stem.len);
    return (loosely ? slice_equal_nocase : slice_equal)(stem, name);
}

enum permission permits_judge(const struct permits *permits, const struct param *params,
                              struct slice name)
{
    enum permission most = PERMISSION_ALLOW;
    for (size_t i = 0; i < permits->count; i++) {
        const struct permit *permit = &permits->items[i];
        if (permit_matches(permit, params, name, false))
            return permission_stricter(most, permit->permission);
        if (permit->permission < most && permit_matches(permit, params, name, true))
            most = permit->permission;
    }
    return PERMISSION_DENY;
}

bool permits_deny_all(const struct permits *permits)
{
    for (size_t i = 0; i < permits->count; i++) {
        if (permits->items[i].permission != PERMISSION_DENY)
            return false;
    }
    return true;
}
