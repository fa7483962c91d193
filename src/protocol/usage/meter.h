/*
 * Counts the tokens of one call to a model, or of all the calls on a WebSocket. It is shown the
 * decoded bytes of both directions, and keeps none of them. What no reply states, it estimates.
 */
#pragma once

#include "policy/rules/rule.h"

#define USAGE_MODEL_SIZE 128

struct usage {
    char model[USAGE_MODEL_SIZE]; /* "" if neither side named one in plain characters */
    uint64_t input, output, cached, cache_write; /* as the provider counts them */
    uint64_t total;                              /* each token once */
    bool is_estimated;
};

enum usage_ending {
    USAGE_REPLY_WHOLE,
    USAGE_REPLY_CUT,   /* or it had not begun */
    USAGE_REQUEST_CUT, /* the origin has not answered, and was not sent the request's end */
};

struct usage_meter;

/* PATH is the URL's. Returns NULL when memory has run out. */
struct usage_meter *usage_meter_new(enum usage_format format, struct slice path, bool is_websocket);
/* Takes NULL. */
void usage_meter_free(struct usage_meter *meter);

/* Says that the request holds no prompt, so that only a reply with usage or text costs tokens. */
void usage_meter_expect_no_model(struct usage_meter *meter);
/* Sets whether what is not stated from now on counts as the most that it could be. */
void usage_meter_use_bounds(struct usage_meter *meter, bool uses_bounds);

/* NOW is a steady time in milliseconds. A call is counted as soon as its last event is read. */
void usage_meter_request(struct usage_meter *meter, struct slice bytes, int64_t now);
void usage_meter_reply(struct usage_meter *meter, struct slice bytes, int64_t now);
/* Counts the calls that are still open. The sum does not change afterwards. */
void usage_meter_finish(struct usage_meter *meter, enum usage_ending ending, int64_t now);

/* Whether a call is open, and more of the reply may yet state its usage. */
bool usage_meter_is_waiting(const struct usage_meter *meter);
/* When a WebSocket's origin last ended a message. */
int64_t usage_meter_last_heard(const struct usage_meter *meter);
/* Adds to OUT the answer to that origin's latest ping, once. */
void usage_meter_write_pong(struct usage_meter *meter, struct buf *out);

/* The sum of the calls that have been counted, which only grows. */
const struct usage *usage_meter_sum(const struct usage_meter *meter);
