#include "audit/audit.h"

#include "audit/file.h"
#include "audit/line.h"
#include "audit/recent.h"
#include "audit/record.h"
#include "audit/shares.h"
#include "audit/signature.h"
#include "audit/writes.h"
#include "base/clock.h"

#include <inttypes.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>

#define AUDIT_TAG 0x61756474
#define MOST_QUEUED ((size_t)16 << 20)
#define LONGEST_TEXT 4096
#define MOST_FIELDS 32
#define PIPE_PATIENCE_MS 250
/* This is under a second, so that a timer of one second never just misses it. */
#define REPORT_INTERVAL_MS 900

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

void audit_sign(struct audit *audit)
{
    size_t start = buf_len(&audit->queue);
    /* If the queue is full, the span stays for the next call. */
    if (audit->span.count == 0 ||
        !audit_signature_write(&audit->queue, &audit->key, &audit->queued, &audit->span))
        return;
    audit->has_shown_key = true;
    audit_recent_add(&audit->recent, slice_skip(buf_slice(&audit->queue), start));
}

static void note_line(struct audit *audit, struct slice line)
{
    audit_recent_add(&audit->recent, line);
    if (audit->signs)
        audit_span_add(&audit->span, slice_head(line, line.len - 1));
}

/* Frees MEMBERS. */
static bool try_queue(struct audit *audit, const char *event, struct buf *members)
{
    if (audit->span.count >= AUDIT_LONGEST_SPAN)
        audit_sign(audit);
    size_t start = buf_len(&audit->queue);
    if (audit->signs && !audit->has_shown_key)
        buf_printf(members, ",\"public_key\":\"%s\"", audit->public_key.text);
    bool ok = !members->failed && audit_line_write(&audit->queue, &audit->key, &audit->queued,
                                                   event, buf_slice(members));
    audit->has_shown_key |= ok;
    if (ok)
        note_line(audit, slice_skip(buf_slice(&audit->queue), start));
    buf_free(members);
    return ok;
}

/*
 * Vouches that a file rightly starts at FIRST_SEQ, so that a file without this has lost its head.
 * The last file's signature goes into the new one, since the last may be compressed by now.
 */
static void announce_file(struct audit *audit, uint64_t first_seq)
{
    if (first_seq == 1 || first_seq == audit->announced_seq)
        return;
    audit_sign(audit);
    struct buf members = {0};
    audit_add_number(&members, "first_seq", first_seq);
    if (audit->signs && audit->is_first_run)
        buf_add_text(&members, AUDIT_FIRST_RUN);
    audit->has_shown_key = false;
    if (try_queue(audit, "log_opened", &members))
        audit->announced_seq = first_seq;
}

static bool follow_file(struct audit *audit, struct error *error)
{
    bool is_new = false;
    if (!audit_file_follow(&audit->file, &is_new, error))
        return false;
    if (is_new)
        announce_file(audit, audit->written.seq + 1);
    return true;
}

static void queue(struct audit *audit, const char *event, struct buf *members)
{
    /* A new file must begin with the public key. The flush looks again, and reports any failure. */
    if (audit->signs && audit->is_healthy && buf_len(&audit->queue) == 0)
        (void)follow_file(audit, &(struct error){0});
    if (!try_queue(audit, event, members))
        audit->lost++;
}

/* Queues a line that counts against SESSION's share of the disk. */
static void queue_for(struct audit *audit, struct slice session, const char *event,
                      struct buf *members)
{
    size_t before = buf_len(&audit->queue);
    queue(audit, event, members);
    audit_shares_charge(&audit->shares, session, buf_len(&audit->queue) - before);
}

void audit_event(struct audit *audit, const char *event, const struct audit_field *fields,
                 size_t count)
{
    ENSURE(count <= MOST_FIELDS);
    struct buf members = {0};
    struct slice session = {0};
    bool shortened = false;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(fields[i].name, "session") == 0)
            session = fields[i].text;
        if (fields[i].is_json) {
            audit_add_name(&members, fields[i].name);
            buf_add(&members, fields[i].text);
            continue;
        }
        shortened |= fields[i].text.len > LONGEST_TEXT;
        if (fields[i].is_number)
            audit_add_number(&members, fields[i].name, fields[i].number);
        else
            audit_add_text(&members, fields[i].name, slice_head(fields[i].text, LONGEST_TEXT));
    }
    if (shortened)
        buf_add_text(&members, ",\"shortened\":true");
    if (session.len > 0)
        queue_for(audit, session, event, &members);
    else
        queue(audit, event, &members);
    audit->is_first_run &= strcmp(event, "startup") != 0;
}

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
            announce_file(audit, audit->queued.seq + 1);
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

void audit_set_denial_rate(struct audit *audit, uint64_t per_second)
{
    audit->denial_rate = per_second;
}

static void queue_record(struct audit *audit, const struct ipc_record *record, bool finished)
{
    struct buf members = {0};
    audit_record_write(&members, record, finished);
    if (finished)
        audit_writes_finish(&audit->writes, record->request_id,
                            record->outcome == IPC_OUTCOME_UNKNOWN);
    else
        audit_writes_start(&audit->writes, record->request_id, buf_slice(&members));
    queue_for(audit, record->session, finished ? "request" : "start", &members);
}

bool audit_start(struct audit *audit, const struct ipc_record *record)
{
    if (!audit_record_is_valid(record))
        return false;
    audit_denials_note_start(&audit->denials, record);
    queue_record(audit, record, false);
    return true;
}

bool audit_admits_start(const struct audit *audit, struct slice session)
{
    return !audit_denials_bar(&audit->denials, session, clock_steady());
}

void audit_share_by_tenant(struct audit *audit, share_tenant_finder *find_tenant, void *context)
{
    audit->shares.find_tenant = find_tenant;
    audit->shares.context = context;
}

uint64_t audit_credit(struct audit *audit, struct slice session)
{
    audit_shares_measure(&audit->shares, audit->file.fd);
    return audit_shares_credit(&audit->shares, session);
}

bool audit_request(struct audit *audit, const struct ipc_record *record)
{
    if (!audit_record_is_valid(record))
        return false;
    bool is_spent = !record->allowed && audit_shares_credit(&audit->shares, record->session) == 0;
    if (audit_denials_admit(&audit->denials, record, audit->denial_rate, is_spent, clock_steady()))
        queue_record(audit, record, true);
    return true;
}

static void queue_abandoned(void *context, struct buf *members)
{
    queue(tag_check(context, AUDIT_TAG), "request", members);
}

void audit_abandon_writes(struct audit *audit)
{
    audit_writes_abandon(&audit->writes, queue_abandoned, audit);
}

void audit_recover_writes(struct audit *audit)
{
    if (audit->file.path != NULL && audit->file.is_regular)
        audit_writes_recover(&audit->writes, audit->file.path, &audit->key);
    audit_abandon_writes(audit);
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

static void queue_denials(void *context, struct buf *members)
{
    queue(tag_check(context, AUDIT_TAG), "denials", members);
}

static void report_denials(struct audit *audit, bool is_last)
{
    audit->reported_at = clock_steady();
    audit_denials_report(&audit->denials, audit->reported_at, is_last, queue_denials, audit);
}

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
        announce_file(audit, first_seq);
    return ok;
}

static bool write_all(struct audit *audit, struct error *error)
{
    if (!follow_file(audit, error))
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
    if (try_queue(audit, "log_lost", &members))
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
        report_denials(audit, false);
    }
    struct error error;
    return set_health(audit, write_all(audit, &error) && check_syncs(audit, &error), &error);
}

bool audit_finish(struct audit *audit)
{
    report_denials(audit, true);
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
