/* AWS Signature Version 4: reads how a client signed a request, and signs it again. */
#pragma once

#include "base/buf.h"
#include "http/message.h"

#define SIGV4_HASH_SIZE 65

struct sigv4_keys {
    struct slice id, secret;
    struct slice token; /* empty for long-lived keys */
};

/* What the client's own signature tells. It is never checked: its keys are stand-ins. */
struct sigv4_plan {
    char region[64], service[64];
    struct slice signed_fields;    /* points into the request */
    char payload[SIGV4_HASH_SIZE]; /* "" if it takes the body to know */
};

/* Gives NULL, or why the request cannot be signed again. */
const char *sigv4_read(const struct head *request, struct sigv4_plan *plan);
void sigv4_hash(struct slice bytes, char hash[SIGV4_HASH_SIZE]);

/* The fields and the query keys in which a signature travels. Each list ends in NULL. */
extern const char *const sigv4_fields[];
extern const char *const sigv4_query_keys[];

/* Signs HEAD, which has none of those and is otherwise as it will be sent, at wall time NOW. */
MUST_USE bool sigv4_sign(struct head *head, const struct sigv4_plan *plan,
                         const struct sigv4_keys *keys, int64_t now);
