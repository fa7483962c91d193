/* Opens the log where an earlier writer left off, and closes it. */
#include "audit/writer.h"

#include <inttypes.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>

#define MOST_QUEUED ((size_t)16 << 20)

static bool read_own_line(const struct audit *audit, struct slice text, struct audit_link *link)
{
    struct audit_line line;
    if (!audit_line_read(text, &line) || !audit_line_is_authentic(&line, &audit->key))
        return false;
    *link = line.link;
    return true;
}

static bool find_last_own_line(const struct audit *audit, struct slice lines,
                               struct audit_link *link)
{
    while (lines.len > 0) {
        struct slice text = audit_cut_last(&lines);
        if (read_own_line(audit, text, link))
            return true;
        if (lines.len > 0)
            lines.len--;
    }
    return false;
}

/* If the log is behind the checkpoint, going on from the checkpoint leaves the gap visible. */
static void choose_link(struct audit *audit, struct slice end)
{
    struct audit_link last;
    bool found = find_last_own_line(audit, end, &last);
    bool has_checkpoint = audit->queued.seq > 0;
    bool is_ahead =
        found && strcmp(last.chain, audit->queued.chain) == 0 && last.seq >= audit->queued.seq;
    if (found && (!has_checkpoint || (is_ahead && last.seq > audit->queued.seq)))
        audit->queued = last;
    else if (end.len > 0 && !is_ahead)
        diag_log("%s ends before the checkpoint; unless the lines between went to standard "
                 "output, run `vaultctl audit verify`",
                 audit_file_name(&audit->file));
    audit->written = audit->queued;
    audit->was_ahead = audit->written.seq > audit->checkpoint_seq;
}

/* FRAGMENT follows the last newline. It gets a line of its own, so that all lines are JSON. */
static bool repair(struct audit *audit, struct slice fragment, struct error *error)
{
    struct audit_link link;
    size_t written = 0;
    if (read_own_line(audit, fragment, &link) || fragment.len >= AUDIT_LONGEST_LINE ||
        !audit_file_drop_end(&audit->file, fragment.len))
        return audit_file_write(&audit->file, SLICE("\n"), 0, &written, error);
    const struct audit_field fields[] = {AUDIT_NUMBER("bytes", fragment.len),
                                         AUDIT_SLICE("fragment", fragment)};
    audit_event(audit, "log_repaired", fields, COUNT_OF(fields));
    return true;
}

static bool resume(struct audit *audit, struct error *error)
{
    struct buf end = {0};
    bool ok = audit_file_read_end(&audit->file, 2 * AUDIT_LONGEST_LINE, &end, error);
    if (ok) {
        struct slice lines = buf_slice(&end);
        struct slice fragment = audit_cut_last(&lines);
        choose_link(audit, buf_slice(&end));
        audit->is_first_run &= !audit->was_ahead;
        if (audit->signs)
            audit_span_recover(&audit->span, buf_slice(&end), &audit->key, &audit->queued);
        if (buf_len(&end) == 0)
            audit_announce_file(audit, audit->queued.seq + 1);
        ok = fragment.len == 0 || repair(audit, fragment, error);
    }
    buf_free(&end);
    return ok;
}

static void keep_key(struct audit *audit, const struct audit_key *key)
{
    ENSURE(key->bytes.len == AUDIT_KEY_SIZE && sodium_init() >= 0);
    audit->key_memory = sodium_malloc(AUDIT_KEY_SIZE);
    ENSURE(audit->key_memory != NULL);
    memcpy(audit->key_memory, key->bytes.ptr, AUDIT_KEY_SIZE);
    audit->key = (struct audit_key){key->id, slice_make(audit->key_memory, AUDIT_KEY_SIZE)};
}

struct audit *audit_open(const struct audit_options *options, struct error *error)
{
    /* A closed pipe or a limit on file size must fail the write, not end the process. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);

    struct audit *audit = must_alloc(sizeof *audit);
    audit->tag = AUDIT_TAG;
    audit->queue.limit = MOST_QUEUED;
    audit->denial_rate = options->denial_rate;
    audit->sync.patience = options->sync_patience;
    audit->signs = options->signs;
    audit->is_first_run = options->is_first_run;
    keep_key(audit, &options->key);
    audit->public_key = audit_public_key_of(&audit->key);
    audit->queued = audit_link_new();
    bool ok = audit_file_open(&audit->file, options->path, error) &&
              (options->checkpoint.len == 0 ||
               audit_link_read(options->checkpoint, &audit->queued, error));
    audit->checkpoint_seq = audit->queued.seq;
    audit->is_healthy = ok && resume(audit, error);
    if (audit->is_healthy)
        return audit;
    audit_file_close(&audit->file);
    audit_free(audit);
    return NULL;
}

void audit_free(struct audit *audit)
{
    if (audit == NULL)
        return;
    ENSURE(!audit->sync.is_under_way);
    if (audit->file.fd >= 0 && !audit_finish(audit) &&
        audit->queued.seq + audit->lost > audit->written.seq)
        diag_log("%" PRIu64 " audit lines were never written",
                 audit->queued.seq - audit->written.seq + audit->lost);
    audit_file_close(&audit->file);
    audit_denials_free(&audit->denials);
    audit_shares_free(&audit->shares);
    audit_writes_free(&audit->writes);
    audit_recent_free(&audit->recent);
    buf_free(&audit->queue);
    sodium_free(audit->key_memory);
    audit->tag = 0;
    free(audit);
}

bool audit_has_open_writes(const struct audit *audit)
{
    return audit->writes.open.count > 0 || buf_len(&audit->queue) > 0;
}

bool audit_is_first_run(const struct audit *audit)
{
    return audit->is_first_run;
}

bool audit_was_ahead(const struct audit *audit)
{
    return audit->was_ahead;
}

const struct audit_writes *audit_get_writes(const struct audit *audit)
{
    return &audit->writes;
}

const struct audit_recent *audit_get_recent(const struct audit *audit)
{
    return &audit->recent;
}
