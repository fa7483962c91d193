/* Requests that can change something, from their `start` line until their outcome is known. */
#pragma once

#include "audit/audit.h"
#include "base/table.h"

#include <jansson.h>

#define AUDIT_MOST_UNKNOWN 1000

/* The zero value has none. */
struct audit_writes {
    struct table open; /* by request id */
    size_t open_bytes;
    json_t *unknown; /* the latest whose outcome is unknown */
    uint64_t unknown_count;
};

void audit_writes_free(struct audit_writes *writes);

/* MEMBERS are those of its start line. */
void audit_writes_start(struct audit_writes *writes, struct slice id, struct slice members);
void audit_writes_finish(struct audit_writes *writes, struct slice id, bool is_unknown);
/* Ends every open request as unknown, and gives REPORT the members of its `request` line. */
void audit_writes_abandon(struct audit_writes *writes,
                          void (*report)(void *context, struct buf *members), void *context);
/* Takes up the requests that the log at PATH starts, under KEY, and does not end. */
void audit_writes_recover(struct audit_writes *writes, const char *path,
                          const struct audit_key *key);

/*
 * Adds the requests with an unknown outcome, after the first MARK, to LISTING while it has room.
 * Returns their count. Unless TENANT is "", only its own are listed and counted.
 */
uint64_t audit_writes_list_unknown(const struct audit_writes *writes, uint64_t mark,
                                   const char *tenant, json_t *listing);
