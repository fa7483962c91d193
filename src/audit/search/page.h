/* One page of a search of a state directory's log. It reads files, so it belongs on a thread. */
#pragma once

#include "audit/search/filter.h"

#include <jansson.h>

/* A file is known by its first line, which neither renaming nor compression changes. */
struct audit_position {
    char time[CLOCK_TEXT_SIZE]; /* of that line; "" is where a search starts */
    uint64_t digest;            /* likewise */
    uint64_t offset;
};

struct audit_page {
    const char *directory, *prefix;
    struct audit_filter filter;
    const char *tenant; /* "" for all lines */
    bool oldest_first;
    size_t limit;
    struct audit_position position; /* which is moved on, if there is more */

    /* The results. The caller frees the items. */
    json_t *items;
    bool has_more;
    bool met_damage;
};

MUST_USE bool audit_page_read(struct audit_page *page, struct error *error);
