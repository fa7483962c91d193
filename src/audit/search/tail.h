/* Shows the last lines of the log, and follows it. */
#pragma once

#include "audit/search/filter.h"

#include <stdio.h>

struct audit_tail_options {
    const char *path;
    uint64_t lines; /* how many of the last to start with */
    bool follow;    /* then wait for more, across rotation, until OUT fails or closes */
    bool json;
    const struct audit_filter *filter; /* NULL: all lines */
};

/* Needs no key. Prints only printable ASCII and newlines, whatever the file holds. */
MUST_USE bool audit_tail(const struct audit_tail_options *options, FILE *out, struct error *error);
