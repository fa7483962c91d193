/* One line of the audit log: how it begins and ends, and how its MAC ties it to the one before. */
#pragma once

#include "audit/audit.h"
#include "base/encode.h"

/* This counts the newline. No line that we write comes near it. */
#define AUDIT_LONGEST_LINE ((size_t)1 << 20)
#define AUDIT_CHAIN_DIGITS 16
#define AUDIT_MAC_DIGITS 32
/* A log_opened has this member if the proxy has never started before. */
#define AUDIT_FIRST_RUN ",\"first_run\":true"

/* A place in a chain: a line, or with `seq` 0 the place before the first. */
struct audit_link {
    char chain[AUDIT_CHAIN_DIGITS + 1];
    uint64_t seq;
    char mac[AUDIT_MAC_DIGITS + 1];
};

struct audit_line {
    struct audit_link link;
    uint64_t key_id;
    struct slice time, event, prev;
    uint64_t first_seq;        /* of a log_opened event; otherwise 0 */
    struct slice members;      /* between `event` and `key`, each after a comma */
    struct slice link_members; /* `key` and `prev`, likewise */
    struct slice signed_bytes; /* what the MAC covers */
};

/* The start of a new chain. */
struct audit_link audit_link_new(void);
/* These write and read a link as the text of a checkpoint. */
void audit_link_write(struct buf *out, const struct audit_link *link);
MUST_USE bool audit_link_read(struct slice text, struct audit_link *link, struct error *error);

/*
 * Appends the line that follows LINK, and moves LINK to it. MEMBERS is JSON, with a comma before
 * each member. If OUT has no room, both stay as they were and the result is false.
 */
MUST_USE bool audit_line_write(struct buf *out, const struct audit_key *key,
                               struct audit_link *link, const char *event, struct slice members);

/* The steps of audit_line_write, around the members. The line begins at START in OUT. */
void audit_line_begin(struct buf *out, const struct audit_link *link, const char *event);
void audit_line_end(struct buf *out, size_t start, const struct audit_key *key,
                    struct audit_link *link);
/* Appends the members `key` and `prev`, as audit_line_end does first. */
void audit_line_add_link(struct buf *out, const struct audit_key *key,
                         const struct audit_link *link);

/* TEXT has no newline, and LINE points into it. Nothing in LINE counts until it is authentic. */
MUST_USE bool audit_line_read(struct slice text, struct audit_line *line);
bool audit_line_could_start_with(struct slice text);
bool audit_line_is_authentic(const struct audit_line *line, const struct audit_key *key);
/*
 * A proxy that crashed, and can't see its last lines when it starts again, goes on from the
 * checkpoint and uses some numbers twice. A replay of such a line would not be later in time.
 */
bool audit_line_restarts(const struct audit_line *line, const struct audit_link *last,
                         const char *last_time);

/* Splits off what follows the last newline in TEXT, and leaves the rest, newline included. */
struct slice audit_cut_last(struct slice *text);

/* These append a member, after a comma. Empty text is null. */

static inline void audit_add_name(struct buf *members, const char *name)
{
    buf_add_text(members, ",\"");
    buf_add_text(members, name);
    buf_add_text(members, "\":");
}

static inline void audit_add_text(struct buf *members, const char *name, struct slice text)
{
    audit_add_name(members, name);
    if (text.len > 0)
        json_quote(members, text);
    else
        buf_add_text(members, "null");
}

static inline void audit_add_number(struct buf *members, const char *name, uint64_t number)
{
    audit_add_name(members, name);
    buf_add_decimal(members, number);
}
