/* The options by which commands choose lines of the audit log. */
#pragma once

#include "audit/search/reader.h"
#include "cli/args/command.h"

// clang-format off
#define AUDIT_FILTER_OPTIONS                                                                       \
    {.name = "session", .value = "ID", .help = "only this session's lines"},                       \
    {.name = "owner", .value = "OWNER", .help = "only this owner's"},                              \
    {.name = "host", .value = "HOST", .help = "only those for this host, or for *.DOMAIN"},        \
    {.name = "decision", .value = "WORD", .help = "allow or deny"},                                \
    {.name = "event", .value = "EVENT", .help = "only this event, such as request"},               \
    {.name = "tag", .value = "K=V", .help = "only those with this tag", .repeats = true},          \
    {.name = "since", .value = "TIME",                                                             \
     .help = "from 2h ago, yesterday, 2030-01-02... (local time, unless it has a zone)"},          \
    {.name = "until", .value = "TIME", .help = "before this time, or to the end of this day"}
// clang-format on

/* Free FILTER even if this fails, which is wrong usage. */
MUST_USE bool audit_filter_from_args(const struct args *args, struct audit_filter *filter,
                                     struct error *error);
/* Lists the operands, with the files of each directory among them; or else the log's own files. */
MUST_USE bool audit_paths_from_args(const struct args *args, struct audit_paths *paths,
                                    struct error *error);
/* Gives VISIT the lines that FILTER takes, from those files or else from the control listener. */
MUST_USE bool audit_visit_from_args(const struct args *args, const struct audit_filter *filter,
                                    audit_line_visit *visit, void *context, struct error *error);
