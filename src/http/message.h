/*
 * The one form of a request's or a response's head, whatever HTTP version carried it. Trailers are
 * a head with only fields.
 *
 * Framing is not among the fields: codecs turn Content-Length and Transfer-Encoding into `has_body`
 * and `length`, and write them afresh from those. Likewise Host becomes `authority`.
 */
#pragma once

#include "base/arena.h"

enum http_version {
    HTTP_1_1,
    HTTP_1_0,
    HTTP_2,
};

struct field {
    struct slice name, value;
    bool secret; /* kept out of HTTP/2's compression tables */
};

/* The zero value is an empty head. Slices point into `arena`, or at what outlives the head. */
struct head {
    struct arena arena;
    enum http_version version;

    struct slice method;
    struct slice scheme;    /* empty unless the request named one */
    struct slice authority; /* from an absolute target, CONNECT's target or :authority */
    struct slice host;      /* the Host field as received; writers use `authority` alone */
    struct slice target;    /* path and query, as sent */

    unsigned status;
    struct slice phrase;

    bool has_body;
    bool has_length; /* a reply to HEAD has a length and no body */
    uint64_t length;

    struct field *fields;
    size_t count, room;
};

struct head_limits {
    uint64_t size, fields, target;
};

void head_free(struct head *head);

/* Copies both slices. Fails when memory has run out. */
MUST_USE bool head_add(struct head *head, struct slice name, struct slice value);
/* Replaces every field of that name with one. */
MUST_USE bool head_set(struct head *head, const char *name, struct slice value);
/* Fills TO, which is empty, with slices that still point into FROM. */
MUST_USE bool head_borrow(struct head *to, const struct head *from);

/* Names are compared without regard to case. */
const struct field *head_find_slice(const struct head *head, struct slice name);

/* These are inline so that the compiler can measure a constant NAME. */
static inline const struct field *head_find(const struct head *head, const char *name)
{
    return head_find_slice(head, slice_of(name));
}

/* The first such field's value, or the empty slice. */
static inline struct slice head_value(const struct head *head, const char *name)
{
    const struct field *field = head_find(head, name);
    return field != NULL ? field->value : SLICE("");
}

size_t head_count(const struct head *head, const char *name);

/* Walks the comma-separated items of all the fields of one name. Set `head` and `name`. */
struct head_items {
    const struct head *head;
    struct slice name;
    size_t next_field;
    struct slice rest;
};

/* ITEM is trimmed, and may be empty. Returns false after the last. */
bool head_next_item(struct head_items *items, struct slice *item);
/* Whether any field of that name lists TOKEN among its comma-separated items. */
bool head_has_token(const struct head *head, const char *name, struct slice token);

void head_remove(struct head *head, const char *name);
void head_remove_if(struct head *head, bool (*drop)(const struct field *, const void *context),
                    const void *context);
/* Removes the fields that concern one connection only, and those that Connection names. */
void head_remove_hop_fields(struct head *head);

/* The bytes that HTTP/1.1 takes for the fields, but for those of the connection alone. */
size_t head_fields_size(const struct head *head);

/* The target up to its '?', and what follows that. */
struct slice head_path(const struct head *head);
struct slice head_query(const struct head *head);

/* RFC 9110's token: what a method or a field name is made of. */
bool http_is_token(struct slice text);
/* No control character but tab, and no blank at either end. */
bool http_is_field_value(struct slice text);
/* A field that frames, routes or manages the connection, so no credential can go into it. */
bool http_is_structural_field(struct slice name);

bool http_method_is_safe(struct slice method);
bool http_method_is_idempotent(struct slice method);

/* The usual reason phrase for a status that we answer with, or "". */
const char *http_status_phrase(unsigned status);
