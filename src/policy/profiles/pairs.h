/* What a profile gives its sandbox's tools: variables, and stand-in files. */
#pragma once

#include "policy/yaml/schema.h"

struct pair {
    const char *name, *value;
    struct position at;
};

struct pairs {
    const struct pair *items;
    size_t count;
};

/* Any names and values, into a struct pairs. */
read_function read_values;
/* Reads into a struct pairs. Nothing here knows which variables the proxy sets itself. */
read_function read_variables;
/*
 * Into a struct pairs. Each name is a path below the sandbox's home, with no empty, "." or ".."
 * segment. Each value is the file's one line, without its line break.
 */
read_function read_stand_in_files;
