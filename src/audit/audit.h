/*
 * The audit log: JSON lines, chained by a MAC. vaultproxy-audit(5) describes the format.
 *
 * Lines are queued in memory, and audit_flush writes them. The owner calls it at the end of each
 * iteration of the event loop that queued something, and at least once a second besides: that call
 * notices rotation, retries a failed write and sums up denials. One thread uses a writer,
 * but for audit_sync_run.
 */
#pragma once

#include "ipc/messages.h"

#include <stdio.h>

#define AUDIT_KEY_SIZE 32

struct audit_key {
    uint64_t id;
    struct slice bytes; /* AUDIT_KEY_SIZE of them */
};

struct audit_options {
    struct audit_key key;    /* copied */
    const char *path;        /* NULL: standard output */
    struct slice checkpoint; /* the last that audit_checkpoint gave; empty if there is none */
    uint64_t denial_rate;    /* limits.denial_rate */
    int64_t sync_patience;   /* flushes fail once a sync has taken longer; 0: never */
    bool signs;              /* whether the log gets signatures and the public key */
    bool is_first_run;       /* the chain has no startup line yet */
};

struct audit;

/*
 * Carries on the chain after the log's last line or the checkpoint, whichever is later, and repairs
 * a torn last line. Fails for a damaged checkpoint, or a log that can't be opened. From here on
 * the process ignores SIGPIPE and SIGXFSZ.
 */
struct audit *audit_open(const struct audit_options *options, struct error *error);
/* Flushes first. Take the last checkpoint before this, after audit_finish. */
void audit_free(struct audit *audit);

void audit_set_denial_rate(struct audit *audit, uint64_t per_second);

/*
 * Both queue a line for a record that came from the gateway, and return false, with nothing queued,
 * if it is malformed. Acknowledge a start only after an audit_flush that succeeded. A denial past
 * the rate is counted under the record's session; empty that first unless such a session exists.
 */
MUST_USE bool audit_start(struct audit *audit, const struct ipc_record *record);
MUST_USE bool audit_request(struct audit *audit, const struct ipc_record *record);

/* Ends each request that has only a start line, with an unknown outcome. */
void audit_abandon_writes(struct audit *audit);
/* The same for those that an earlier writer left in the log's file. It reads the whole file. */
void audit_recover_writes(struct audit *audit);
/* Whether a crash now could leave a start line with no end. */
bool audit_has_open_writes(const struct audit *audit);
/* Whether the log had lines after the checkpoint when it was opened. */
bool audit_was_ahead(const struct audit *audit);
/* See writes.h. */
const struct audit_writes *audit_get_writes(const struct audit *audit);

/* See recent.h. */
const struct audit_recent *audit_get_recent(const struct audit *audit);

/*
 * Returns false while SESSION is past the denial rate with requests that were started and then
 * denied.
 */
bool audit_admits_start(const struct audit *audit, struct slice session);

/* Looks at the disk, and answers as audit_shares_credit. */
uint64_t audit_credit(struct audit *audit, struct slice session);

/* Text unless `is_number`. Empty text is written as null. */
struct audit_field {
    const char *name;
    struct slice text;
    uint64_t number;
    bool is_number;
    bool is_json; /* the text is a JSON value in ASCII, of a bounded size */
};

#define AUDIT_TEXT(key, value) ((struct audit_field){.name = (key), .text = slice_of(value)})
#define AUDIT_SLICE(key, value) ((struct audit_field){.name = (key), .text = (value)})
#define AUDIT_NUMBER(key, value)                                                                   \
    ((struct audit_field){.name = (key), .number = (value), .is_number = true})

/*
 * Queues any other event. A field can't be named v, chain, seq, ts, event, key, prev or mac, and
 * these events are the writer's own: request, start, denials and all that start with log_.
 */
void audit_event(struct audit *audit, const char *event, const struct audit_field *fields,
                 size_t count);

/*
 * Writes what is queued, and returns whether all of it is in the log. Failures go to diag_log.
 * After one, requests must be refused until a flush succeeds.
 */
bool audit_flush(struct audit *audit);
/* The same at shutdown. It first queues the last counts of denials, and a signature. */
bool audit_finish(struct audit *audit);

/* Queues a signature if any line lacks one. Once a second is enough. */
void audit_sign(struct audit *audit);
/* What to give as `is_first_run` when the log is next opened. */
bool audit_is_first_run(const struct audit *audit);

/*
 * If lines have been written since the last call, makes them durable, appends a new checkpoint (a
 * short text, not secret) to OUT and returns true. It waits for the disk: once a second is enough.
 * After a sync has failed, flushes fail until another succeeds.
 */
MUST_USE bool audit_checkpoint(struct audit *audit, struct buf *out);

/*
 * The same in three steps, so that another thread can take the second while lines are written. The
 * checkpoint covers only the lines before the first, which returns false if there is nothing to do
 * or a sync is under way. The writer must not be freed until the third.
 */
MUST_USE bool audit_sync_begin(struct audit *audit);
void audit_sync_run(struct audit *audit);
MUST_USE bool audit_sync_end(struct audit *audit, struct buf *out);

struct audit_summary {
    uint64_t lines;
    uint64_t first_seq, last_seq; /* first_seq > 1: the lines before are in files not given */
    uint64_t checkpoint_seq;      /* 0 if there was no checkpoint */
    uint64_t diagnostics;         /* passed over, if the caller allowed them */
};

/*
 * Checks the files at PATHS, in any order and gzipped or not, as one chain. The error names the
 * first line that is wrong, as FILE:LINE. Unless CHECKPOINT is empty the chain must reach it, so
 * read it before the call, and pass it only if the newest file is among PATHS.
 */
MUST_USE bool audit_verify(const struct audit_key *key, struct slice checkpoint,
                           const char *const *paths, size_t count, bool takes_diagnostics,
                           struct audit_summary *summary, struct error *error);
