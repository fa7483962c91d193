/* `extends` in a profile. It is resolved in the tree, so a stored profile needs no other. */
#pragma once

#include "base/table.h"
#include "policy/yaml/schema.h"

/* The profiles that others extend, as they were written. Reading a profile rewrites its nodes. */
struct extended {
    struct table by_name;
    const struct node *profiles;
};

/* Call this before any of PROFILES, the mapping, is read. */
void extended_gather(struct extended *extended, const struct node *profiles, struct arena *arena);
void extended_free(struct extended *extended);

/* Adds to PROFILE, which is not yet read, all that it inherits, and removes its `extends`. */
MUST_USE bool extends_resolve(const struct extended *extended, const struct reader *reader,
                              struct node *profile);
