/* A protocol's envelope from a sandbox, as a tree. Conditions need none: see document.h. */
#pragma once

#include "base/slice.h"

#include <jansson.h>

#define TREE_DEEPEST 128
/* A tree takes up to eighty times the room of its text, so the size of the text is no bound. */
#define TREE_MOST_VALUES 250000

/*
 * An object or an array, for json_decref. NULL for anything else, and for a repeated key or more
 * than the limits above; the error quotes nothing. A number that jansson cannot hold, and a string
 * with half a surrogate pair, become [null], which no reader of a name or a number accepts.
 */
json_t *tree_parse(struct slice text, struct error *error);

/* Whether OBJECT has a key that is like NAME without being it. */
bool tree_has_lookalike(json_t *object, const char *name);
