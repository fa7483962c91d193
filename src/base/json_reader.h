/*
 * Reads a whole JSON text token by token, and checks all of RFC 8259's grammar and of UTF-8. It
 * allocates nothing and converts nothing, so a number may have any size and a string any escape.
 * Repeated keys are the caller's to find.
 */
#pragma once

#include "base/buf.h"

#define JSON_READER_DEEPEST 1024

enum json_token_kind {
    JSON_TOKEN_END, /* of the text; or a fault, if the reader has one */
    JSON_TOKEN_CLOSE,
    JSON_TOKEN_KEY,
    JSON_TOKEN_OBJECT,
    JSON_TOKEN_ARRAY,
    JSON_TOKEN_STRING,
    JSON_TOKEN_NUMBER,
    JSON_TOKEN_BOOLEAN,
    JSON_TOKEN_NULL,
};

struct json_token {
    enum json_token_kind kind;
    bool has_escape;
    struct slice text; /* as written, with any quotes; of an object or an array, its bracket */
};

/* Set `text`, and leave the rest zero. */
struct json_reader {
    struct slice text;
    size_t at;         /* the next byte, or where the fault is */
    const char *fault; /* what is wrong, quoting nothing; or NULL */
    size_t depth;
    int last; /* the sort of token that came last */
    bool in_object[JSON_READER_DEEPEST + 1];
};

/* The text is valid only once this has given JSON_TOKEN_END, with no fault. */
struct json_token json_reader_next(struct json_reader *reader);
/* Takes the next key or item. False once its object or array has closed, and after a fault. */
MUST_USE bool json_reader_more(struct json_reader *reader, struct json_token *token);
/* Reads the rest of the value whose FIRST token was just taken, and returns all its text. */
struct slice json_reader_skip(struct json_reader *reader, const struct json_token *first);
/* Whether the array that was just opened has no item. */
bool json_reader_at_empty_array(struct json_reader *reader);
/* Keeps the first fault, and ends the reading. */
void json_reader_fail(struct json_reader *reader, const char *fault);

/*
 * Sets TEXT to what a key or a string says. That is in ROOM, which is emptied first, if it has an
 * escape. Fails if ROOM does, and for half a surrogate pair, which becomes '?': other readers keep
 * it, replace it or drop it.
 */
MUST_USE bool json_token_decode(const struct json_token *token, struct buf *room,
                                struct slice *text);

/* The text of the first member of OBJECT that is called NAME; empty if there is none. */
struct slice json_member_text(struct slice object, const char *name);
/* What is between the quotes of the value TEXT, escapes and all; empty if it is no string. */
struct slice json_unquoted(struct slice text);
