/*
 * Reads log files as one log: rotated, gzipped, gathered from replicas, or mixed with diagnostics.
 * It needs no key and proves nothing. Its memory does not grow with the number of lines.
 */
#pragma once

#include "audit/search/filter.h"

struct audit_read_counts {
    uint64_t lines, matched, copies, diagnostics, damaged;
    uint64_t cut_files; /* those that could not be read to their end; each is named by diag_log */
};

/* LINE is valid JSON, with no newline. Returning false ends the reading. */
typedef bool audit_line_visit(void *context, struct slice line);

/*
 * Gives VISIT each line that FILTER takes, once, with the files merged by time. Fails, before any
 * visit, if a file cannot be opened.
 */
MUST_USE bool audit_read(const struct audit_paths *paths, const struct audit_filter *filter,
                         audit_line_visit *visit, void *context, struct audit_read_counts *counts,
                         struct error *error);
/* Says by diag_log what was passed over, if anything was. */
void audit_read_report(const struct audit_read_counts *counts);
