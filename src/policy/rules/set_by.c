#include "policy/rules/set_by.h"

#include "policy/rules/rule.h"
#include "policy/yaml/schemas.h"

static const struct setting set_by_settings[] = {
    {"paths", read_name, FIELD(set_by, paths)},     {"value", read_text, FIELD(set_by, value)},
    {"forbid", read_name, FIELD(set_by, forbid)},   {"git", read_name, FIELD(set_by, git)},
    {"graphql", read_name, FIELD(set_by, graphql)},
};
const struct schema set_by_schema = SCHEMA("'set_by'", set_by_settings);

/* Fails if the path lacks VALUE. */
static bool widen(struct glob *wide, struct slice path, struct slice value, const char *wildcards,
                  const struct reader *reader)
{
    size_t at = slice_search(path, value);
    if (at == path.len)
        return false;
    struct buf text = {0};
    struct error unused;
    buf_printf(&text, "%.*s%s%.*s", SLICE_ARG(slice_head(path, at)), wildcards,
               SLICE_ARG(slice_skip(path, at + value.len)));
    bool ok = glob_compile(wide, buf_slice(&text), reader->params, reader->arena, &unused);
    wide->text = slice_of(arena_must_text(reader->arena, buf_slice(&text)));
    buf_free(&text);
    return ok;
}

/* The value is a repository, whose slash GitLab's API spells as %2F. */
static void compile_other_paths(struct rule *rule, const struct reader *reader)
{
    struct set_by *set_by = &rule->set_by;
    struct glob *wide = arena_must_alloc(reader->arena, rule->path_count, sizeof *wide);
    struct slice value = slice_of(set_by->value);
    struct buf encoded = {0};
    for (struct slice rest = value; rest.len > 0;) {
        buf_add(&encoded, slice_cut(&rest, '/'));
        buf_add_text(&encoded, rest.len > 0 ? "%2F" : "");
    }
    for (size_t i = 0; i < rule->path_count; i++) {
        struct glob *next = &wide[set_by->other_path_count];
        set_by->other_path_count +=
            widen(next, rule->paths[i].text, value, "*/*", reader) ||
            widen(next, rule->paths[i].text, buf_slice(&encoded), "*%2F*", reader);
    }
    set_by->other_paths = wide;
    buf_free(&encoded);
    if (slice_take_prefix(&value, "${") && slice_find(value, '}') + 1 == value.len)
        set_by->session_param = arena_must_text(reader->arena, slice_cut(&value, '}'));
}

bool read_set_by(struct reader *reader, struct node *node, void *field)
{
    struct rule *rule = field;
    if (!schema_read(&set_by_schema, reader, node, &rule->set_by))
        return false;
    if (rule->set_by.paths != NULL && rule->set_by.value != NULL)
        compile_other_paths(rule, reader);
    return true;
}

static bool any_matches(const struct glob *globs, size_t count, const struct param *params,
                        struct slice path)
{
    size_t i = 0;
    while (i < count && !glob_match(&globs[i], params, path))
        i++;
    return i < count;
}

bool set_by_could_match(const struct rule *rule, const struct param *params, struct slice path)
{
    return any_matches(rule->set_by.other_paths, rule->set_by.other_path_count, params, path) &&
           !any_matches(rule->paths, rule->path_count, params, path);
}
