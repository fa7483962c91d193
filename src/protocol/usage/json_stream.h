/*
 * Reports the values of JSON objects as their bytes pass, in constant memory. The objects may
 * follow one another, or be the items of an array. It does not check the grammar, but it never
 * takes what is inside a string for structure.
 */
#pragma once

#include "base/slice.h"

#define JSON_STREAM_DEEPEST 12
#define JSON_STREAM_LONGEST 128

struct json_value {
    struct slice path; /* such as ".choices[].delta.content"; cut short if it is too long */
    struct slice text; /* its start, with ASCII escapes decoded */
    uint64_t size;     /* of all its text */
    bool is_string;
};

struct json_events {
    /* Gets each string, number and literal that is at most JSON_STREAM_DEEPEST deep. */
    void (*value)(void *owner, const struct json_value *value);
    /* An outermost object has closed. */
    void (*end)(void *owner);
};

/* Set the first two members, and zero the rest. */
struct json_stream {
    const struct json_events *events;
    void *owner;
    uint64_t depth, size;
    struct {
        size_t path_length;
        bool is_object;
    } levels[JSON_STREAM_DEEPEST];
    bool in_string, is_escaped, expects_key;
    unsigned digits_left, code; /* of a \u escape */
    size_t path_length;
    char path[JSON_STREAM_LONGEST], text[JSON_STREAM_LONGEST];
};

void json_stream_read(struct json_stream *stream, struct slice bytes);
/* Forgets an object that was left open. */
void json_stream_reset(struct json_stream *stream);
