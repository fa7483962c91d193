/* A listener's `session`: the session that whoever connects there acts as. */
#pragma once

#include "base/address.h"
#include "policy/profiles/pairs.h"
#include "policy/rules/label.h"

#define DECLARATION_MOST_ADDRESSES 8

struct address_set {
    struct address items[DECLARATION_MOST_ADDRESSES];
    size_t count;
};

/* Where a firewall sends the traffic of clients that use no proxy. All empty if it is off. */
struct transparency {
    struct address_set dns, connect;
    struct address_set stand_ins; /* without ports; at most one of a family */
};

struct declaration {
    const char *name; /* under which the state directory knows it */
    const char *profile;
    const char *owner; /* NULL if none */
    struct pairs params;
    struct labels labels;
    struct pairs tags;
    struct transparency transparent;
    struct position at;
};

extern const struct schema declaration_schema, transparency_schema;

/* Reads into a struct listen whose other settings have been read. */
read_function read_declaration;
/* Reads into a `const char *`. */
read_function read_owner_name;

struct config;
/* Checks the listeners' sessions against each other and the profiles. Errors start with FILE. */
MUST_USE bool declarations_check(const struct config *config, const char *file,
                                 struct error *error);
