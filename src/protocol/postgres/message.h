/* The messages of PostgreSQL's protocol: a type, a length that counts itself, and a body. */
#pragma once

#include "base/buf.h"

#define PG_VERSION(minor) (3U << 16 | (minor))
/* These stand where a start-up packet has its version. */
#define PG_CANCEL_REQUEST 80877102
#define PG_SSL_REQUEST 80877103
#define PG_GSSENC_REQUEST 80877104

#define PG_SQLSTATE_SIZE 6

enum pg_read {
    PG_MALFORMED,
    PG_PARTIAL,
    PG_WHOLE,
};

/* Takes a length and a body of at most LARGEST bytes. REST moves only if they are whole. */
MUST_USE enum pg_read pg_take_packet(struct slice *rest, size_t largest, struct slice *body);
/* Takes text up to a NUL, and the NUL. */
MUST_USE bool pg_take_string(struct slice *rest, struct slice *text);
/* The field with this CODE in the BODY of an ErrorResponse, or the empty slice. */
struct slice pg_error_field(struct slice body, char code);

void pg_add_string(struct buf *out, struct slice text);
void pg_write_packet(struct buf *out, struct slice body);
/* Both empty BODY. */
void pg_finish_packet(struct buf *out, struct buf *body);
void pg_finish_message(struct buf *out, char type, struct buf *body);

void pg_write_ssl_request(struct buf *out);
/* KEY is the body of a BackendKeyData. */
void pg_write_cancel_request(struct buf *out, struct slice key);
void pg_write_authentication_ok(struct buf *out);
/* A control character in TEXT becomes a space, since clients print it as it is. */
void pg_write_fatal(struct buf *out, const char *sqlstate, struct slice text);

/* Follows a stream of messages without reading their bodies. The zero value is at the start. */
struct pg_position {
    size_t header_seen;
    uint32_t length, body_left;
};

void pg_position_advance(struct pg_position *position, struct slice bytes);
bool pg_position_is_between_messages(const struct pg_position *position);
