/*
 * The log_diagnostics line, which lists the hashes of JSON diagnostics so that the next signature
 * covers them. They go to another stream than the chain, and so can't be links of it.
 */
#pragma once

#include "audit/audit.h"

#define AUDIT_DIAGNOSTICS_EVENT "log_diagnostics"
/* A startup line has this member if every JSON diagnostic of its run is to be listed. */
#define AUDIT_LISTS_DIAGNOSTICS "lists_diagnostics"

struct audit_hash {
    unsigned char bytes[32];
};

/* LINE has no newline. */
struct audit_hash audit_hash_diagnostic(struct slice line);

/* From now on, keeps the hash of each JSON diagnostic that this process writes. */
void audit_watch_diagnostics(void);
/* Queues the hashes that have been kept since the last call. */
void audit_list_diagnostics(struct audit *audit);
