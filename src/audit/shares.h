/*
 * Shares out the last of the audit log's disk. While the disk has room nothing is counted. Once it
 * is low, a session may write a fraction of what is left, so the heaviest writers are stopped
 * first. A tenant can make sessions at will, so its sessions have one share together.
 */
#pragma once

#include "base/table.h"

#define SHARE_HOLDER_SIZE 256

/* Writes the name of SESSION's tenant, or "" if it has none. */
typedef void share_tenant_finder(void *context, struct slice session,
                                 char tenant[SHARE_HOLDER_SIZE]);

/* The zero value is that of a disk with room. */
struct audit_shares {
    bool is_low;
    uint64_t available, reserve;      /* bytes; both are 0 unless the log is on a disk */
    struct table written;             /* by holder: its bytes since the disk became low */
    share_tenant_finder *find_tenant; /* may be NULL */
    void *context;
};

/* Looks at the file system that FD is on. */
void audit_shares_measure(struct audit_shares *shares, int fd);
void audit_shares_charge(struct audit_shares *shares, struct slice session, size_t bytes);
/* What one worker may log for SESSION before it asks again; 0 if the session's share is spent. */
uint64_t audit_shares_credit(const struct audit_shares *shares, struct slice session);
void audit_shares_free(struct audit_shares *shares);

struct audit;
/* Has the log ask FIND_TENANT whose share a session uses. */
void audit_share_by_tenant(struct audit *audit, share_tenant_finder *find_tenant, void *context);
