/* A file of the log as a verifier reads it: line by line, with no byte passed over in silence. */
#pragma once

#include "audit/line.h"

#include <zlib.h>

struct audit_place {
    const char *path;
    uint64_t line;
};

struct audit_input {
    gzFile file;
    struct audit_place place;
    bool has_line;
    bool is_torn;   /* the file ends, at `place`, in a line that its writer did not finish */
    bool may_go_on; /* it is gzipped and read only once, so bytes after the gzip would not show */
    char *text;     /* the line at `place`, with its newline if it has one; a NUL cuts it short */
    uint64_t seq;   /* what that line claims, or 0 */
};

/* PATH is "-" for standard input. KEY may be NULL. Close INPUT even after a failure. */
MUST_USE bool audit_input_open(struct audit_input *input, const char *path,
                               const struct audit_key *key, struct error *error);
MUST_USE bool audit_input_advance(struct audit_input *input, const struct audit_key *key,
                                  struct error *error);
void audit_input_close(struct audit_input *input);

/* The input whose line has the lowest seq, or NULL if all have ended. */
struct audit_input *audit_input_earliest(struct audit_input *inputs, size_t count);

/* Puts PLACE before ERROR, and returns false. */
bool audit_blame(struct audit_place place, struct error *error);
