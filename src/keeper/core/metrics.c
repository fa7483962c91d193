#include "keeper/core/metrics.h"

#include <inttypes.h>

#define PREFIX "vaultproxy_"
#define DURATION "request_duration_seconds"

static const uint64_t bucket_ends_ms[] = {5,    10,   25,    50,    100,   250,   500,
                                          1000, 2500, 10000, 30000, 60000, 300000};
_Static_assert(COUNT_OF(bucket_ends_ms) == METRICS_BUCKETS, "one end for each bucket");

static const char *const events[] = {
    "approval_deny",
    "approval_grant",
    "approval_request",
    "change_failed",
    "change_unknown",
    "credential_refresh",
    "credential_refresh_failed",
    "credential_needs_login",
    "gateway_exit",
    "halt",
    "label_add",
    "mcp_change",
    "reload",
    "session_create",
    "session_revoke",
    "store_lost",
};
_Static_assert(COUNT_OF(events) == METRICS_EVENTS, "one name for each count");

static void count_duration(struct metrics *metrics, uint64_t ms)
{
    size_t bucket = 0;
    while (bucket < METRICS_BUCKETS && ms > bucket_ends_ms[bucket])
        bucket++;
    metrics->buckets[bucket]++;
    metrics->duration_ms += ms;
}

static void count_tokens(struct metrics *metrics, const struct ipc_usage *usage)
{
    uint64_t others = usage->cached_tokens + usage->cache_write_tokens + usage->output_tokens;
    metrics->input_tokens += usage->total_tokens > others ? usage->total_tokens - others : 0;
    metrics->cached_tokens += usage->cached_tokens;
    metrics->cache_write_tokens += usage->cache_write_tokens;
    metrics->output_tokens += usage->output_tokens;
}

void metrics_count_request(struct metrics *metrics, const struct ipc_record *record)
{
    uint64_t class = record->status / 100;
    metrics->decisions[record->allowed]++;
    metrics->reasons[record->reason]++;
    if (class >= 1 && class <= METRICS_CLASSES)
        metrics->classes[class - 1]++;
    metrics->bytes_up += record->bytes_up;
    metrics->bytes_down += record->bytes_down;
    count_tokens(metrics, &record->usage);
    /* The time that a refusal took would tell how far a comparison or a scan had got. */
    if (record->allowed != 0)
        count_duration(metrics, record->duration_ms);
}

void metrics_count_event(struct metrics *metrics, const char *event)
{
    for (size_t i = 0; i < METRICS_EVENTS; i++)
        metrics->events[i] += strcmp(events[i], event) == 0;
}

static void introduce(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

void metrics_write_gauge(struct buf *out, const char *name, const char *labels, const char *help,
                         uint64_t value)
{
    introduce(out, name, "gauge", help);
    buf_printf(out, PREFIX "%s%s %" PRIu64 "\n", name, labels, value);
}

/* A counter with one label. A value that is NULL has no series. */
struct counter {
    const char *name, *help, *label;
    const char *const *values;
    const uint64_t *counts;
    size_t length;
};

static void write_counter(struct buf *out, const struct counter *counter)
{
    introduce(out, counter->name, "counter", counter->help);
    for (size_t i = 0; i < counter->length; i++) {
        if (counter->values[i] != NULL)
            buf_printf(out, PREFIX "%s{%s=\"%s\"} %" PRIu64 "\n", counter->name, counter->label,
                       counter->values[i], counter->counts[i]);
    }
}

static void write_durations(const struct metrics *metrics, struct buf *out)
{
    uint64_t count = 0;
    introduce(out, DURATION, "histogram",
              "Allowed requests, from their head to their reply's end.");
    for (size_t i = 0; i < METRICS_BUCKETS; i++) {
        count += metrics->buckets[i];
        buf_printf(out, PREFIX DURATION "_bucket{le=\"%g\"} %" PRIu64 "\n",
                   (double)bucket_ends_ms[i] / 1000, count);
    }
    count += metrics->buckets[METRICS_BUCKETS];
    buf_printf(out, PREFIX DURATION "_bucket{le=\"+Inf\"} %" PRIu64 "\n", count);
    buf_printf(out, PREFIX DURATION "_sum %.3f\n", (double)metrics->duration_ms / 1000);
    buf_printf(out, PREFIX DURATION "_count %" PRIu64 "\n", count);
}

void metrics_write(const struct metrics *metrics, struct buf *out)
{
    static const char *const decisions[] = {"deny", "allow"};
    static const char *const classes[METRICS_CLASSES] = {"1xx", "2xx", "3xx", "4xx", "5xx"};
    static const char *const directions[] = {"up", "down"};
    const uint64_t bytes[] = {metrics->bytes_up, metrics->bytes_down};
    static const char *const kinds[] = {"input", "cached", "cache_write", "output"};
    const uint64_t tokens[] = {metrics->input_tokens, metrics->cached_tokens,
                               metrics->cache_write_tokens, metrics->output_tokens};
    const char *reasons[REASON_COUNT];
    for (enum reason reason = 0; reason < REASON_COUNT; reason++)
        reasons[reason] = reason != REASON_NONE ? reason_info(reason)->code : NULL;
    const struct counter counters[] = {
        {"requests_total", "Finished requests.", "decision", decisions, metrics->decisions, 2},
        {"request_errors_total", "Requests that the proxy refused or cut, or that failed.",
         "reason", reasons, metrics->reasons, REASON_COUNT},
        {"responses_total", "Replies to sandboxes, from origins or the proxy.", "class", classes,
         metrics->classes, METRICS_CLASSES},
        {"body_bytes_total", "Bytes of finished requests' bodies, as passed on.", "direction",
         directions, bytes, 2},
        {"tokens_total", "Tokens of finished model calls, each counted once.", "kind", kinds,
         tokens, COUNT_OF(kinds)},
        {"events_total", "Events of the audit log.", "event", events, metrics->events,
         METRICS_EVENTS},
    };
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        write_counter(out, &counters[i]);
    write_durations(metrics, out);
}
