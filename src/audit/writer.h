/* What audit.c, queue.c and flush.c share. */
#pragma once

#include "audit/audit.h"
#include "audit/file.h"
#include "audit/line.h"
#include "audit/recent.h"
#include "audit/record.h"
#include "audit/shares.h"
#include "audit/signature.h"
#include "audit/writes.h"

#define AUDIT_TAG 0x61756474

struct audit {
    uint32_t tag;
    struct audit_key key;
    void *key_memory;
    struct audit_file file;

    struct buf queue;          /* the lines after `written`, up to `queued` */
    struct audit_link queued;  /* the last line made */
    struct audit_link written; /* the last line in the log */
    uint64_t checkpoint_seq;
    uint64_t announced_seq; /* the first_seq of the last log_opened */
    uint64_t lost;          /* lines for which the queue had no room */
    bool is_healthy;
    bool was_ahead;
    struct audit_writes writes;
    struct audit_recent recent;

    bool signs, is_first_run;
    bool has_shown_key; /* since the log was opened */
    struct audit_public_key public_key;
    struct audit_span span;

    struct audit_shares shares;
    struct audit_denials denials;
    uint64_t denial_rate;
    int64_t reported_at;

    struct {
        struct audit_file_sync file;
        struct audit_link link; /* the last line that it covers */
        bool is_under_way;
        int64_t began_at, patience;
        int last_failure; /* the errno of the last that ended, or 0 */
    } sync;
};

/* Frees MEMBERS. Returns false if the queue has no room. */
MUST_USE bool audit_try_queue(struct audit *audit, const char *event, struct buf *members);
/* Queues the log_opened line of a file that starts at FIRST_SEQ, unless it needs none. */
void audit_announce_file(struct audit *audit, uint64_t first_seq);
/* Moves on to a new file after a rotation, and announces it. */
bool audit_follow_file(struct audit *audit, struct error *error);
/* Queues the counts of the denials that got no line of their own. */
void audit_report_denials(struct audit *audit, bool is_last);
