/*
 * Reads nodes into structs, led by one table of settings for each kind of mapping. To add a
 * setting, add a row, and its entry in vaultproxy.yaml(5).
 *
 * Reading also rewrites the tree into one spelling (keys in the table's order, single values as
 * lists), and that tree is what sessions store and the gateway gets. So no setting can be honoured
 * by one process and lost on the way to another.
 */
#pragma once

#include "policy/yaml/node.h"

struct reader {
    const char *file;
    struct arena *arena;      /* for what is read */
    struct arena *tree_arena; /* for the nodes */
    struct error *error;
    const struct setting *setting;    /* the row being read */
    const char *directory;            /* for relative file names; NULL leaves them as they are */
    const char *presets;              /* the folder of the operator's own; NULL if none */
    const struct param_specs *params; /* of the profile being read */
    const struct rule *rule_defaults; /* what its rules start from; NULL outside a profile */
    uint64_t *rules_left;
    bool is_stored; /* it reads a session's profile, which an earlier release may have stored */
    bool has_earlier_presets; /* `use` names the presets of release 127ae64 */
};

/* Reads NODE into FIELD, or leaves an error in the reader. */
typedef bool read_function(struct reader *reader, struct node *node, void *field);

/* Rows are read in the table's order, so one may depend on those above it. */
struct setting {
    const char *key;
    read_function *read;
    size_t offset;        /* of the field; 0 passes the whole struct */
    const char *fallback; /* read as if written, when the key is absent */
    bool required;
    uint64_t least, most;        /* for numbers, in the field's unit */
    const struct schema *schema; /* for read_section */
};

struct schema {
    const char *title; /* for "unknown key in ..." */
    const struct setting *settings;
    size_t count;
};

#define FIELD(type, member) .offset = offsetof(struct type, member)
#define WHOLE .offset = 0
#define SCHEMA(title, settings) {(title), (settings), COUNT_OF(settings)}

MUST_USE bool schema_read(const struct schema *schema, struct reader *reader, struct node *node,
                          void *object);

/* Puts NODE's position before the reader's error, and yields false. */
bool reader_locate(const struct reader *reader, const struct node *node);
#define REFUSE(reader, node, ...)                                                                  \
    (error_format((reader)->error, __VA_ARGS__), reader_locate(reader, node))

MUST_USE bool expect_text(const struct reader *reader, const struct node *node);
MUST_USE bool expect_map(const struct reader *reader, const struct node *node);
MUST_USE bool expect_list(const struct reader *reader, const struct node *node);
/* For a setting that takes one value or a list: makes NODE a list, if it is not one. */
void node_make_list(const struct reader *reader, struct node *node);
/* Replaces NODE's text with a copy of TEXT. */
void node_respell(const struct reader *reader, struct node *node, const char *text);

/* An array of node->count items of SIZE bytes, each filled by READ; NULL after an error. */
void *read_each(struct reader *reader, struct node *node, size_t size, read_function *read);

/* A mapping that the row's `schema` describes. If it is absent, its fallbacks still apply. */
read_function read_section;

/* Reads into a `const char *`. A name has letters, digits, '-', '_' and '.'. */
read_function read_text, read_name;
/* Reads into a uint64_t: 12, 64KiB, 100/s. */
read_function read_count, read_size, read_rate;
/* Reads into an int64_t of milliseconds. */
read_function read_duration;
/* true or false, into a bool. */
read_function read_flag;
/* One of WORDS, which end with NULL, in any letter case. */
MUST_USE bool read_choice(struct reader *reader, struct node *node, const char *const *words,
                          size_t *index);
/* One of two words in any letter case, into a bool. */
MUST_USE bool read_either(struct reader *reader, struct node *node, const char *if_false,
                          const char *if_true, bool *field);
