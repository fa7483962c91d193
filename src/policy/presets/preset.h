/*
 * The files of conf/presets/, which the build puts into the program. To try a preset's rules, read
 * a policy that has `- use: NAME`: they are named NAME/RULE, and judged like any others.
 */
#pragma once

#include "policy/yaml/schema.h"

struct preset_file {
    const char *name, *text;
};

/* Sorted by name. Ends with a zeroed entry. */
extern const struct preset_file preset_files[];
/* The same, as release 127ae64 had them. */
extern const struct preset_file earlier_preset_files[];

/* Its parts stay nodes, because they hold <placeholders> until it is used. Any may be empty. */
struct preset {
    const char *name;
    struct node *params; /* name: default value */
    struct node *needs;  /* name: an example, for the parameters that have no default */
    struct node *put;    /* how `vaultctl put` stores its credential */
    struct node *agent; /* for an agent: its `command`, `title`, `credentials`, `logins`, `shows` */
    struct node *env, *files, *rules;
    bool is_own; /* it is the operator's, and not built in */
};

void preset_from_tree(struct preset *preset, const char *name, const struct node *root,
                      struct arena *arena);
/* Whether ROOT, which an operator wrote, has the shape that the rest of this folder relies on. */
MUST_USE bool preset_check(const struct reader *reader, const struct node *root);

/* Parses a built-in preset afresh, into ARENA. The error suggests another name. */
MUST_USE bool preset_load(struct preset *preset, struct slice name, struct arena *arena,
                          struct error *error);

/* The same, among the earlier presets. */
MUST_USE bool preset_load_earlier(struct preset *preset, struct slice name, struct arena *arena,
                                  struct error *error);

/* Loads the preset of the agent that COMMAND, a program's name or path, starts, if there is one. */
MUST_USE bool preset_load_agent(struct preset *preset, const char *command, struct arena *arena);

/* Whether KEY has a meaning of its own beside `use`, so that no parameter can have that name. */
bool preset_reserves(struct slice key);

/* The preset that a rule of this name came from, or NULL. */
const char *preset_of_rule(const char *rule_name);

/*
 * Replaces each `use` among the rules of PROFILE, a mapping not yet read, with the preset's rules,
 * and adds the preset's `env` and `files` to the profile's own.
 */
MUST_USE bool presets_expand(const struct reader *reader, struct node *profile);
