#include "policy/presets/preset.h"

#include "policy/yaml/node.h"
#include "policy/yaml/spelling.h"

static struct node *part_of(const struct node *root, const char *key, struct arena *arena)
{
    struct node *part = node_find(root, key);
    return part != NULL ? part : node_new(NODE_MAP, root->at, arena);
}

void preset_from_tree(struct preset *preset, const char *name, const struct node *root,
                      struct arena *arena)
{
    *preset = (struct preset){
        .name = name,
        .params = part_of(root, "params", arena),
        .needs = part_of(root, "needs", arena),
        .put = part_of(root, "put", arena),
        .agent = part_of(root, "agent", arena),
        .env = part_of(root, "env", arena),
        .files = part_of(root, "files", arena),
        .rules = part_of(root, "rules", arena),
    };
}

static bool preset_parse(struct preset *preset, const struct preset_file *file, struct arena *arena,
                         struct error *error)
{
    const struct node *root = node_parse(slice_of(file->text), file->name, arena, error);
    if (root != NULL)
        preset_from_tree(preset, file->name, root, arena);
    return root != NULL;
}

bool preset_load(struct preset *preset, struct slice name, struct arena *arena, struct error *error)
{
    for (const struct preset_file *file = preset_files; file->name != NULL; file++) {
        if (slice_is(name, file->name))
            return preset_parse(preset, file, arena, error);
    }
    struct suggestion suggestion = {.typed = name};
    for (const struct preset_file *file = preset_files; file->name != NULL; file++)
        suggestion_offer(&suggestion, file->name);
    error_format(error, "there is no preset '%.*s'; %s", SLICE_ARG(slice_head(name, 24)),
                 suggestion_advice(&suggestion));
    return false;
}

bool preset_load_earlier(struct preset *preset, struct slice name, struct arena *arena,
                         struct error *error)
{
    for (const struct preset_file *file = earlier_preset_files; file->name != NULL; file++) {
        if (slice_is(name, file->name))
            return preset_parse(preset, file, arena, error);
    }
    return FAIL(error, "release 127ae64 has no such preset");
}

bool preset_load_agent(struct preset *preset, const char *command, struct arena *arena)
{
    const char *slash = strrchr(command, '/');
    struct error error;
    for (const struct preset_file *file = preset_files; file->name != NULL; file++) {
        ENSURE(preset_parse(preset, file, arena, &error));
        const struct node *name = node_find(preset->agent, "command");
        if (name != NULL && slice_is(name->text, slash != NULL ? slash + 1 : command))
            return true;
    }
    return false;
}

const char *preset_of_rule(const char *rule_name)
{
    struct slice name = slice_of(rule_name);
    struct slice title = slice_head(name, slice_find_any(name, "./"));
    const struct preset_file *file = preset_files;
    while (file->name != NULL && !slice_is(title, file->name))
        file++;
    return slice_has(name, '/') ? file->name : NULL;
}
