/*
 * Counts what is written to the audit log, and gives the counts in Prometheus's text format. A
 * sandbox may be able to read them, so every label's value comes from a fixed table, and none from
 * a request or the vault.
 */
#pragma once

#include "ipc/messages.h"
#include "policy/rules/reason.h"

#define METRICS_CLASSES 5
#define METRICS_BUCKETS 13
#define METRICS_EVENTS 16

/* The zero value has counted nothing. */
struct metrics {
    uint64_t decisions[2], reasons[REASON_COUNT], classes[METRICS_CLASSES];
    uint64_t bytes_up, bytes_down;
    uint64_t input_tokens, cached_tokens, cache_write_tokens, output_tokens;
    uint64_t buckets[METRICS_BUCKETS + 1], duration_ms;
    uint64_t events[METRICS_EVENTS];
};

/* RECORD is valid, and of a finished request. */
void metrics_count_request(struct metrics *metrics, const struct ipc_record *record);
/* Ignores an event that has no series. */
void metrics_count_event(struct metrics *metrics, const char *event);

/* Every series is there from the start, so that a rate sees its first step. */
void metrics_write(const struct metrics *metrics, struct buf *out);
/* NAME is without the prefix that all share. LABELS is "" or in braces. */
void metrics_write_gauge(struct buf *out, const char *name, const char *labels, const char *help,
                         uint64_t value);
