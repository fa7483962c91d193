#include "audit/record.h"

#include "audit/line.h"
#include "base/clock.h"
#include "base/encode.h"
#include "policy/rules/label.h"
#include "policy/rules/reason.h"

#include <sodium.h>
#include <stdlib.h>

#define LONGEST_NAME 256
#define LONGEST_PATH 2048
#define HIGHEST_STATUS 999
#define MOST_LISTED 16
#define MOST_TAGS 17
#define MOST_TALLIES 65536
#define MOST_STARTED 262144
#define US_PER_MS 1000
#define SPENT_REPORT_INTERVAL_MS (10 * SECOND_MS)

static const char *const outcomes[IPC_OUTCOME_COUNT] = {
    [IPC_OUTCOME_NOT_SENT] = "not_sent",
    [IPC_OUTCOME_COMPLETE] = "complete",
    [IPC_OUTCOME_CUT] = "cut",
    [IPC_OUTCOME_UNKNOWN] = "unknown",
};

struct denial_tally {
    char session[LONGEST_NAME];
    size_t session_length;
    struct buf identity; /* the members for the session's owner and tags */
    struct rate_limit rate_limit;
    int64_t last_at;
    bool is_spent;
    int64_t next_report_at; /* if it is */
    int64_t owes_until_us;  /* for denials that came after a start line */
    uint64_t count, counts[REASON_COUNT];
};

static bool usage_is_valid(const struct ipc_usage *usage)
{
    return (usage->input_tokens | usage->output_tokens | usage->cached_tokens |
            usage->cache_write_tokens | usage->total_tokens) <= INT64_MAX;
}

bool audit_record_is_valid(const struct ipc_record *record)
{
    /* Readers of JSON commonly stop at signed 64-bit numbers. */
    return record->allowed <= 1 && record->learned <= 1 && record->reason < REASON_COUNT &&
           record->outcome < IPC_OUTCOME_COUNT && record->port <= UINT16_MAX &&
           record->status <= HIGHEST_STATUS && record->bytes_up <= INT64_MAX &&
           record->bytes_down <= INT64_MAX && record->duration_ms <= INT64_MAX &&
           record->denied_requests <= INT64_MAX && usage_is_valid(&record->usage);
}

struct writer {
    struct buf *members;
    bool shortened;
};

/* This is inline so that the compiler can measure each NAME. */
static inline void add_bounded(struct writer *writer, const char *name, struct slice text,
                               size_t most)
{
    writer->shortened |= text.len > most;
    audit_add_text(writer->members, name, slice_head(text, most));
}

static void add_path(struct writer *writer, struct slice path)
{
    add_bounded(writer, "path", path, LONGEST_PATH);
    if (path.len <= LONGEST_PATH)
        return;
    uint8_t digest[crypto_hash_sha256_BYTES];
    char hex[(2 * sizeof digest) + 1];
    crypto_hash_sha256(digest, (const uint8_t *)path.ptr, path.len);
    sodium_bin2hex(hex, sizeof hex, digest, sizeof digest);
    audit_add_number(writer->members, "path_bytes", path.len);
    audit_add_text(writer->members, "path_sha256", slice_of(hex));
}

static void add_labels(struct writer *writer, struct slice labels)
{
    struct slice label;
    buf_add_text(writer->members, ",\"labels\":[");
    for (size_t i = 0; i < FAMILY_MOST_LABELS && ipc_list_next(&labels, &label); i++) {
        buf_add_text(writer->members, i > 0 ? "," : "");
        json_quote(writer->members, slice_head(label, LABEL_SIZE - 1));
        writer->shortened |= label.len >= LABEL_SIZE;
    }
    buf_add_byte(writer->members, ']');
    writer->shortened |= labels.len > 0;
}

static void add_names(struct writer *writer, const char *member, struct slice names)
{
    struct slice name;
    audit_add_name(writer->members, member);
    buf_add_byte(writer->members, '[');
    for (size_t i = 0; i < MOST_LISTED && ipc_list_next(&names, &name); i++) {
        buf_add_text(writer->members, i > 0 ? "," : "");
        json_quote(writer->members, slice_head(name, LONGEST_NAME));
    }
    buf_add_byte(writer->members, ']');
    writer->shortened |= names.len > 0;
}

static void add_tags(struct buf *members, struct slice tags)
{
    struct slice key;
    struct slice value;
    size_t count = 0;
    while (count < MOST_TAGS && ipc_list_next(&tags, &key) && ipc_list_next(&tags, &value)) {
        if (slice_is(key, "key")) /* audit_line_read would take it for the line's own. */
            continue;
        buf_add_text(members, count++ > 0 ? "," : ",\"tags\":{");
        json_quote(members, slice_head(key, LONGEST_NAME));
        buf_add_byte(members, ':');
        json_quote(members, slice_head(value, LONGEST_NAME));
    }
    if (count > 0)
        buf_add_byte(members, '}');
}

/* A client that has gone was told nothing. */
static void add_message(struct writer *writer, const struct ipc_record *record)
{
    if (record->reason == REASON_NONE || record->reason == REASON_CLIENT_CLOSED)
        return;
    struct slice usual = slice_of(reason_info((enum reason)record->reason)->message);
    add_bounded(writer, "message", record->message.len > 0 ? record->message : usual, LONGEST_PATH);
}

static void add_unless_zero(struct buf *members, const char *name, uint64_t number)
{
    if (number != 0)
        audit_add_number(members, name, number);
    else
        audit_add_text(members, name, SLICE(""));
}

static void add_usage(struct writer *writer, const struct ipc_usage *usage)
{
    struct buf *members = writer->members;
    buf_add_text(members, ",\"usage\":{\"input_tokens\":");
    buf_add_decimal(members, usage->input_tokens);
    audit_add_number(members, "output_tokens", usage->output_tokens);
    if (usage->cached_tokens > 0)
        audit_add_number(members, "cached_tokens", usage->cached_tokens);
    if (usage->cache_write_tokens > 0)
        audit_add_number(members, "cache_write_tokens", usage->cache_write_tokens);
    audit_add_number(members, "total_tokens", usage->total_tokens);
    add_bounded(writer, "model", usage->model, LONGEST_NAME);
    buf_add_text(members, usage->estimated ? ",\"estimated\":true}" : "}");
}

static void add_result(struct buf *members, const struct ipc_record *record)
{
    const char *reason =
        record->reason != REASON_NONE ? reason_info((enum reason)record->reason)->code : NULL;
    audit_add_text(members, "decision", record->allowed ? SLICE("allow") : SLICE("deny"));
    audit_add_text(members, "reason", slice_of(reason));
    add_unless_zero(members, "status", record->status);
    audit_add_number(members, "bytes_up", record->bytes_up);
    audit_add_number(members, "bytes_down", record->bytes_down);
    audit_add_number(members, "duration_ms", record->duration_ms);
    audit_add_text(members, "outcome", slice_of(outcomes[record->outcome]));
}

void audit_record_write(struct buf *members, const struct ipc_record *record, bool finished)
{
    struct writer writer = {.members = members};
    add_bounded(&writer, "request_id", record->request_id, LONGEST_NAME);
    add_bounded(&writer, "session", record->session, LONGEST_NAME);
    add_bounded(&writer, "owner", record->owner, LONGEST_NAME);
    if (record->pod.len > 0)
        add_bounded(&writer, "pod", record->pod, LONGEST_NAME);
    add_tags(members, record->tags);
    if (record->client.len > 0)
        add_bounded(&writer, "client", record->client, LONGEST_NAME);
    if (record->trace_id.len > 0)
        add_bounded(&writer, "trace_id", record->trace_id, LONGEST_NAME);
    add_bounded(&writer, "profile", record->profile, LONGEST_NAME);
    add_bounded(&writer, "method", record->method, LONGEST_NAME);
    add_bounded(&writer, "scheme", record->scheme, LONGEST_NAME);
    add_bounded(&writer, "host", record->host, LONGEST_NAME);
    add_unless_zero(members, "port", record->port);
    add_path(&writer, slice_head(record->path, slice_find(record->path, '?')));
    add_bounded(&writer, "rule", record->rule, LONGEST_NAME);
    add_bounded(&writer, "credential", record->credential, LONGEST_NAME);
    add_labels(&writer, record->labels);
    add_bounded(&writer, "approval", record->approval, LONGEST_NAME);
    if (record->operation.len > 0) {
        add_bounded(&writer, "operation", record->operation, LONGEST_NAME);
        add_bounded(&writer, "name", record->name, LONGEST_PATH);
    }
    if (record->websocket)
        buf_add_text(members, ",\"websocket\":true");
    if (record->parameter.len > 0)
        add_bounded(&writer, "parameter", record->parameter, LONGEST_NAME);
    if (record->denied_requests > 0)
        audit_add_number(members, "denied_requests", record->denied_requests);
    if (record->learned)
        buf_add_text(members, ",\"learned\":true");
    if (finished) {
        add_bounded(&writer, "detector", record->detector, LONGEST_NAME);
        add_bounded(&writer, "place", record->place, LONGEST_NAME);
        if (record->redactions > 0) {
            add_names(&writer, "redacted", record->redacted);
            audit_add_number(members, "redactions", record->redactions);
        }
        if (record->dropped.len > 0)
            add_names(&writer, "dropped", record->dropped);
        if (record->usage.is_known)
            add_usage(&writer, &record->usage);
        if (record->added_include_usage)
            buf_add_text(members, ",\"added_include_usage\":true");
        add_result(members, record);
        add_message(&writer, record);
    }
    if (writer.shortened)
        buf_add_text(members, ",\"shortened\":true");
}

static struct denial_tally *tally_of(struct audit_denials *denials, struct slice session)
{
    session = slice_head(session, LONGEST_NAME);
    if (denials->tallies.count >= MOST_TALLIES && table_get(&denials->tallies, session) == NULL)
        session = SLICE("");
    struct denial_tally *tally = table_get(&denials->tallies, session);
    if (tally == NULL) {
        tally = must_alloc(sizeof *tally);
        tally->session_length = session.len;
        if (session.len > 0)
            memcpy(tally->session, session.ptr, session.len);
        table_put(&denials->tallies, session, tally);
    }
    return tally;
}

void audit_denials_note_start(struct audit_denials *denials, const struct ipc_record *record)
{
    /* A gateway that dies leaves its ids behind. */
    if (denials->started.count >= MOST_STARTED) {
        table_free(&denials->started, NULL);
        denials->started = (struct table){0};
    }
    table_put(&denials->started, slice_head(record->request_id, LONGEST_NAME), denials);
}

bool audit_denials_bar(const struct audit_denials *denials, struct slice session, int64_t now)
{
    const struct denial_tally *tally =
        table_get(&denials->tallies, slice_head(session, LONGEST_NAME));
    return tally != NULL && tally->owes_until_us > (now + SECOND_MS) * US_PER_MS;
}

static void charge(struct denial_tally *tally, uint64_t per_second, int64_t now)
{
    if (tally->owes_until_us < now * US_PER_MS)
        tally->owes_until_us = now * US_PER_MS;
    tally->owes_until_us += SECOND_MS * US_PER_MS / (per_second > 0 ? (int64_t)per_second : 1);
}

bool audit_denials_admit(struct audit_denials *denials, const struct ipc_record *record,
                         uint64_t per_second, bool is_spent, int64_t now)
{
    bool was_started =
        table_remove(&denials->started, slice_head(record->request_id, LONGEST_NAME)) != NULL;
    if (record->allowed)
        return true;
    struct denial_tally *tally = tally_of(denials, record->session);
    tally->last_at = now;
    tally->is_spent = is_spent;
    if (was_started)
        charge(tally, per_second, now);
    if ((rate_limit_admit(&tally->rate_limit, per_second, now) && !is_spent) || was_started)
        return true;
    if (tally->session_length > 0 && buf_len(&tally->identity) == 0) {
        if (record->owner.len > 0)
            audit_add_text(&tally->identity, "owner", slice_head(record->owner, LONGEST_NAME));
        add_tags(&tally->identity, record->tags);
    }
    tally->count++;
    tally->counts[record->reason]++;
    return false;
}

static void take_counts(struct denial_tally *tally, struct buf *members)
{
    audit_add_text(members, "session", slice_make(tally->session, tally->session_length));
    buf_add(members, buf_slice(&tally->identity));
    audit_add_number(members, "count", tally->count);
    audit_add_name(members, "reasons");
    char before = '{';
    for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
        if (tally->counts[reason] == 0)
            continue;
        buf_printf(members, "%c\"%s\":", before, reason_info(reason)->code);
        buf_add_decimal(members, tally->counts[reason]);
        tally->counts[reason] = 0;
        before = ',';
    }
    buf_add_byte(members, '}');
    tally->count = 0;
}

static void tally_free(void *tally)
{
    buf_free(&((struct denial_tally *)tally)->identity);
    free(tally);
}

void audit_denials_report(struct audit_denials *denials, int64_t now, bool is_last,
                          void (*report)(void *context, struct buf *members), void *context)
{
    struct table_cursor cursor = {0};
    for (struct denial_tally *tally; (tally = table_next(&denials->tallies, &cursor)) != NULL;) {
        if (tally->is_spent && now < tally->next_report_at && !is_last)
            continue;
        if (tally->count > 0) {
            tally->next_report_at = tally->is_spent ? now + SPENT_REPORT_INTERVAL_MS : 0;
            struct buf members = {0};
            take_counts(tally, &members);
            report(context, &members);
            buf_free(&members);
        }
        /* After a quiet second, the tally's rate limit is the same as a new one's. */
        if (now - tally->last_at > SECOND_MS && tally->owes_until_us <= now * US_PER_MS &&
            now >= tally->next_report_at)
            tally_free(
                table_remove(&denials->tallies, slice_make(tally->session, tally->session_length)));
    }
}

void audit_denials_free(struct audit_denials *denials)
{
    table_free(&denials->tallies, tally_free);
    table_free(&denials->started, NULL);
}
