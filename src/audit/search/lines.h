/* The lines of one log file, gzipped or not, in bounded memory. */
#pragma once

#include "base/buf.h"
#include "base/clock.h"

#include <zlib.h>

/* What a line is, by its outline alone. */
enum audit_sort {
    AUDIT_SORT_LINE,
    AUDIT_SORT_DIAGNOSTIC,
    AUDIT_SORT_BLANK,
    AUDIT_SORT_DAMAGED,
};

/* Both point into the text that was sorted. */
struct audit_entry {
    struct slice text; /* the JSON object, without what a collector put around it */
    struct slice time; /* as clock_format writes it */
};

/* Fills in ENTRY only for AUDIT_SORT_LINE. */
enum audit_sort audit_entry_read(struct slice text, struct audit_entry *entry);

struct audit_lines {
    gzFile file;
    struct buf held;
    size_t taken;    /* of `held` */
    uint64_t offset; /* of the next line, in the unpacked file */
    bool at_end;
    bool is_cut; /* the file could not be read to its end */
};

/* The PATH "-" is standard input. Close INPUT even if this fails. */
MUST_USE bool audit_lines_open(struct audit_lines *input, const char *path, struct error *error);
void audit_lines_close(struct audit_lines *input);
/* LINE has no newline, and lasts until the next call. One that is too long comes in pieces. */
MUST_USE bool audit_lines_next(struct audit_lines *input, struct slice *line);
/* Moves to the first line that starts at or after OFFSET. */
void audit_lines_seek(struct audit_lines *input, uint64_t offset);

struct audit_paths {
    char **items;
    size_t count;
};

/* Adds the regular files in DIRECTORY whose names start with PREFIX. */
MUST_USE bool audit_paths_add_directory(struct audit_paths *paths, const char *directory,
                                        const char *prefix, struct error *error);
void audit_paths_add(struct audit_paths *paths, const char *path);
void audit_paths_free(struct audit_paths *paths);
