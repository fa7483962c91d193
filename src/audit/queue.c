/* Makes the log's lines, and queues them in memory. */
#include "audit/writer.h"

#include "base/clock.h"

#define LONGEST_TEXT 4096
#define MOST_FIELDS 32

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

bool audit_try_queue(struct audit *audit, const char *event, struct buf *members)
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
void audit_announce_file(struct audit *audit, uint64_t first_seq)
{
    if (first_seq == 1 || first_seq == audit->announced_seq)
        return;
    audit_sign(audit);
    struct buf members = {0};
    audit_add_number(&members, "first_seq", first_seq);
    if (audit->signs && audit->is_first_run)
        buf_add_text(&members, AUDIT_FIRST_RUN);
    audit->has_shown_key = false;
    if (audit_try_queue(audit, "log_opened", &members))
        audit->announced_seq = first_seq;
}

bool audit_follow_file(struct audit *audit, struct error *error)
{
    bool is_new = false;
    if (!audit_file_follow(&audit->file, &is_new, error))
        return false;
    if (is_new)
        audit_announce_file(audit, audit->written.seq + 1);
    return true;
}

static void queue(struct audit *audit, const char *event, struct buf *members)
{
    /* A new file must begin with the public key. The flush looks again, and reports any failure. */
    if (audit->signs && audit->is_healthy && buf_len(&audit->queue) == 0)
        (void)audit_follow_file(audit, &(struct error){0});
    if (!audit_try_queue(audit, event, members))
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

static void queue_denials(void *context, struct buf *members)
{
    queue(tag_check(context, AUDIT_TAG), "denials", members);
}

void audit_report_denials(struct audit *audit, bool is_last)
{
    audit->reported_at = clock_steady();
    audit_denials_report(&audit->denials, audit->reported_at, is_last, queue_denials, audit);
}
