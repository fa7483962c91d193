/* A session's tags, which name it in the audit log and decide nothing: {KEY: VALUE}. */
#pragma once

#include "policy/yaml/schema.h"

#include <jansson.h>

/* A pod's name may be one more. */
#define TAGS_MOST 16

/* TAGS may be NULL. */
MUST_USE bool tags_check(json_t *tags, struct error *error);
/* Adds the KEY=VALUE of a --tag to the "tags" of REQUEST. */
MUST_USE bool tags_add_option(json_t *request, const char *text, struct error *error);
/* Sets one of the "tags" of OBJECT. */
void tags_put(json_t *object, const char *key, const char *value);
/* Reads into a struct pairs. */
read_function read_tags;
