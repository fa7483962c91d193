/*
 * YAML documents as trees that can be changed and written again. A scalar keeps its text, quoting
 * and tag, and so its type. Aliases and merge keys are expanded, so that a change has one place.
 * The policy's reader would not do, since it refuses much that manifests hold.
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

enum item_kind {
    ITEM_SCALAR,
    ITEM_LIST,
    ITEM_MAP
};

struct item {
    enum item_kind kind;
    const char *tag;     /* NULL if it has none */
    struct slice text;   /* of a scalar, with a NUL after it */
    int style;           /* of a scalar, as libyaml names it */
    bool bracketed;      /* of a list or a map, as it was read */
    struct item **items; /* those of a map are keys and values in turn */
    size_t count, room;
};

/* Returns a list of the documents in TEXT, which is YAML or JSON, less the empty ones; or NULL. */
struct item *documents_read(struct arena *arena, struct slice text, struct error *error);
MUST_USE bool documents_write(const struct item *documents, struct buf *out, struct error *error);

struct item *item_new(struct arena *arena, enum item_kind kind);
/* A scalar that is a string, whatever TEXT looks like. */
struct item *item_string(struct arena *arena, struct slice text);
struct item *item_copy(struct arena *arena, const struct item *item);

/* These take NULL, or an item of another kind, as an empty one. A null counts as absent. */
struct item *item_get(const struct item *map, const char *key);
const char *item_text(const struct item *scalar);
size_t item_length(const struct item *list);
/* The first map in LIST whose `name` is NAME, or NULL. */
struct item *item_named(const struct item *list, const char *name);

bool item_is_null(const struct item *item);
/* By YAML 1.1, which Kubernetes reads. */
bool item_is_true(const struct item *item);

static inline const char *item_get_text(const struct item *map, const char *key)
{
    return item_text(item_get(map, key));
}

void item_insert(struct arena *arena, struct item *list, size_t index, struct item *value);
void item_push(struct arena *arena, struct item *list, struct item *value);
void item_put(struct arena *arena, struct item *map, const char *key, struct item *value);
/* The value of KEY, which is first made an empty item of KIND unless it is of that kind. */
struct item *item_open(struct arena *arena, struct item *map, const char *key, enum item_kind kind);
