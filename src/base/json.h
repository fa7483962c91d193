/* What jansson lacks, for JSON that may hold secrets. */
#pragma once

#include "base/buf.h"

#include <jansson.h>

#if JANSSON_VERSION_HEX < 0x020e00
/* As in jansson 2.14, but a key with a NUL is never found and cannot be set. */
json_t *json_object_getn(const json_t *object, const char *key, size_t length);
int json_object_setn_new(json_t *object, const char *key, size_t length, json_t *value);
int json_object_setn_new_nocheck(json_t *object, const char *key, size_t length, json_t *value);
#endif

/* From now on jansson wipes what it frees. */
void json_wipe_on_free(void);

/* Appends VALUE. FLAGS are jansson's. */
void json_write(struct buf *out, const json_t *value, size_t flags);
/* An object or an array with no repeated key, or NULL. The error quotes no input. */
json_t *json_read(struct slice text, struct error *error);

/* The string under KEY, or NULL. */
static inline const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* The integer under KEY, or 0. */
static inline int64_t json_get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Takes VALUE. Aborts if that is NULL, so strings must be known to be UTF-8. */
void json_put(json_t *object, const char *key, json_t *value);
void json_push(json_t *array, json_t *value);

/* Appends the strings of ARRAY, with a space between them. */
void json_join(struct buf *out, const json_t *array);

/* Null for NULL or "". A byte that is not printable ASCII becomes '?'. */
json_t *json_label(const char *text);
/* RFC 3339. */
json_t *json_time(int64_t wall);

/* Bytes as base64. */
json_t *json_bytes(struct slice bytes);
MUST_USE bool json_get_bytes(const json_t *object, const char *key, struct buf *out);

struct json_member {
    const char *name;
    json_type type; /* JSON_TRUE stands for both truth values */
    bool required;
};

/* Whether OBJECT has only these members, with their types. A null counts as absent. */
MUST_USE bool json_check(const json_t *object, const struct json_member *members, size_t count,
                         struct error *error);
