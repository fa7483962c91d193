/* A YAML document as a tree with positions, restricted to what has only one meaning. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

enum node_kind {
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP
};

struct position {
    unsigned line, column; /* from 1 */
};

struct node {
    enum node_kind kind;
    struct position at;
    struct slice text;  /* of NODE_TEXT: a C string too, with no control characters */
    struct node *first; /* the items of a list or the values of a map, chained by `next` */
    size_t count;
    struct node *next;
    struct node *key;   /* of a map's value */
    const char *source; /* FILE:LINE:COLUMN, if it comes from an operator's preset; else NULL */
};

/*
 * Refuses repeated keys, nulls, anchors, aliases, tags, deep nesting and a second document. The
 * nodes live in ARENA. Errors start with FILE:LINE:COLUMN.
 */
struct node *node_parse(struct slice text, const char *file, struct arena *arena,
                        struct error *error);
/* The same, but no error quotes the text, and a mapping's value can have several lines. */
struct node *node_parse_secrets(struct slice text, const char *file, struct arena *arena,
                                struct error *error);

/* The value of KEY, or NULL. */
struct node *node_find(const struct node *map, const char *key);

/* Appends one line of ASCII that node_parse reads back, without any top-level key EXCEPT. */
void node_write(const struct node *node, const char *except, struct buf *out);

/* The functions below build trees. New nodes live in ARENA. */

/* An empty list or map, or an empty text. */
struct node *node_new(enum node_kind kind, struct position at, struct arena *arena);
struct node *node_new_text(struct slice text, struct position at, struct arena *arena);
/* A deep copy, in no list or map. Texts and keys are shared. */
struct node *node_copy(const struct node *node, struct arena *arena);

/* Adds ITEM, which is in no list or map, at the end of LIST. */
void node_append(struct node *list, struct node *item);
/* Gives KEY this VALUE, which is in no list or map, in place of any that it had. */
void node_set(struct node *map, const char *key, struct node *value, struct arena *arena);
