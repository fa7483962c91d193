/* Writes the queued lines, syncs them, and keeps track of whether the log can be written. */
#include "audit/writer.h"

#include "base/clock.h"

#define PIPE_PATIENCE_MS 250
/* This is under a second, so that a timer of one second never just misses it. */
#define REPORT_INTERVAL_MS 900

static bool write_queue(struct audit *audit, struct error *error)
{
    uint64_t first_seq = audit->written.seq + 1;
    size_t count = 0;
    bool ok = audit_file_write(&audit->file, buf_slice(&audit->queue),
                               audit->is_healthy ? PIPE_PATIENCE_MS : 0, &count, error);
    if (count == 0)
        return ok;
    struct slice lines = slice_head(buf_slice(&audit->queue), count - 1);
    struct audit_line last;
    ENSURE(audit_line_read(audit_cut_last(&lines), &last));
    audit->written = last.link;
    buf_drop(&audit->queue, count);
    /* The file may have been truncated since we looked. */
    if (audit_file_holds_only(&audit->file, count))
        audit_announce_file(audit, first_seq);
    return ok;
}

static bool write_all(struct audit *audit, struct error *error)
{
    if (!audit_follow_file(audit, error))
        return false;
    while (buf_len(&audit->queue) > 0) {
        if (!write_queue(audit, error))
            return false;
    }
    if (audit->lost == 0)
        return true;
    /*
     * This flush still fails, since a start line may be among the lost. The next writes this line.
     */
    struct buf members = {0};
    audit_add_number(&members, "count", audit->lost);
    if (audit_try_queue(audit, "log_lost", &members))
        audit->lost = 0;
    return FAIL(error, "the audit log fell behind, and lines were lost");
}

/* Without this, a disk that had stalled or failed would let any number of lines stay unsynced. */
static bool check_syncs(const struct audit *audit, struct error *error)
{
    bool is_stalled = audit->sync.is_under_way && audit->sync.patience > 0 &&
                      clock_steady() - audit->sync.began_at > audit->sync.patience;
    return (!is_stalled && audit->sync.last_failure == 0) ||
           FAIL(error, "cannot sync the audit log (%s): %s", audit_file_name(&audit->file),
                is_stalled ? "its disk has stalled" : strerror(audit->sync.last_failure));
}

static bool set_health(struct audit *audit, bool is_healthy, const struct error *error)
{
    if (audit->is_healthy && !is_healthy)
        diag_log("%s; requests are refused until it can be written", error->text);
    if (!audit->is_healthy && is_healthy)
        diag_log("the audit log can be written again");
    audit->is_healthy = is_healthy;
    return is_healthy;
}

bool audit_flush(struct audit *audit)
{
    if (clock_steady() - audit->reported_at >= REPORT_INTERVAL_MS) {
        audit_shares_measure(&audit->shares, audit->file.fd);
        audit_report_denials(audit, false);
    }
    struct error error;
    return set_health(audit, write_all(audit, &error) && check_syncs(audit, &error), &error);
}

bool audit_finish(struct audit *audit)
{
    audit_report_denials(audit, true);
    audit_sign(audit);
    return audit_flush(audit);
}

bool audit_sync_begin(struct audit *audit)
{
    bool is_needed = audit->written.seq != audit->checkpoint_seq || audit->file.rotated.count > 0 ||
                     audit->sync.last_failure != 0;
    if (!is_needed || audit->sync.is_under_way)
        return false;
    audit->sync.file = audit_file_sync_begin(&audit->file);
    audit->sync.link = audit->written;
    audit->sync.began_at = clock_steady();
    audit->sync.is_under_way = true;
    return true;
}

void audit_sync_run(struct audit *audit)
{
    audit_file_sync_run(&audit->sync.file);
}

/* Only synced lines are vouched for, or a power cut would look as if the end had been removed. */
bool audit_sync_end(struct audit *audit, struct buf *out)
{
    struct error error;
    audit->sync.is_under_way = false;
    audit->sync.last_failure = audit->sync.file.cause;
    if (!check_syncs(audit, &error))
        return set_health(audit, false, &error);
    if (audit->sync.link.seq == audit->checkpoint_seq)
        return false;
    audit->checkpoint_seq = audit->sync.link.seq;
    audit_link_write(out, &audit->sync.link);
    return true;
}

bool audit_checkpoint(struct audit *audit, struct buf *out)
{
    if (!audit_sync_begin(audit))
        return false;
    audit_sync_run(audit);
    return audit_sync_end(audit, out);
}
