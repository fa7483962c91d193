/* The answers that the proxy gives itself. */
#pragma once

#include "gateway/link/link.h"

struct refusal {
    enum reason reason;
    const char *detail; /* may be NULL; never quotes a peer */
    const char *rule;   /* may be NULL */
    const char *request_id;
    const char *approval; /* its id; NULL or "" if there is none */
    uint64_t retry_after; /* seconds, if a budget said */
    bool is_model_call;
};

/* Sends the refusal as the whole reply on LEG. Returns its reason's status. */
unsigned answer_refuse(struct leg *leg, const struct refusal *refusal);
/* Sends the refusal as a 200 with BODY, which it takes, for a protocol with its own errors. */
void answer_refuse_as(struct leg *leg, const struct refusal *refusal, const char *content_type,
                      struct buf *body);
/* Appends all that the refusal says, as one line without a line break. */
void refusal_write_line(struct buf *out, const struct refusal *refusal);
/* Only the explanation and the cure. */
void refusal_write_message(struct buf *out, const struct refusal *refusal);
/* Breaks off a reply that began with RESPONSE. Only gRPC can still be told why. */
void answer_break_off(struct leg *leg, const struct head *response, const struct refusal *refusal);
/* Appends the refusal as HTTP/1.1 bytes, for a connection that gets no link. */
void answer_write(struct buf *out, const struct refusal *refusal);
