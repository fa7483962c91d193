/* WebSocket (RFC 6455) without extensions: the handshake's checks, and frames in and out. */
#pragma once

#include "base/buf.h"
#include "http/message.h"

enum ws_opcode {
    WS_CONTINUATION = 0,
    WS_TEXT = 1,
    WS_BINARY = 2,
    WS_CLOSE = 8,
    WS_PING = 9,
    WS_PONG = 10,
};

/* Whether the request asks for a WebSocket at all. */
bool ws_is_requested(const struct head *request);
/* Each gives NULL, or what is wrong with that half of the handshake. */
const char *ws_check_request(const struct head *request);
const char *ws_check_response(const struct head *request, const struct head *response);
/* Puts back the fields that ask for or grant the switch, and takes out any extension. */
MUST_USE bool ws_mark_upgrade(struct head *head);

/* Set `from_client` and zero the rest. */
struct ws_reader {
    bool from_client;
    struct buf header, control;
    uint64_t remaining; /* of the frame's payload */
    uint8_t mask[4];
    size_t mask_at;
    bool in_frame, is_final;
    enum ws_opcode frame;   /* the frame being read */
    enum ws_opcode message; /* the data message being read; WS_CONTINUATION between them */
};

enum ws_event {
    WS_MORE,    /* the input is used up */
    WS_MESSAGE, /* a data message has ended */
    WS_CONTROL, /* `control` holds the payload of a frame of the kind `frame` */
    WS_FAULT,
};

/*
 * Moves INPUT past what it reads, up to the next event, adding data messages' unmasked bytes to
 * DATA. KIND gets the message's opcode when one starts.
 */
MUST_USE enum ws_event ws_read(struct ws_reader *reader, struct slice *input, struct buf *data,
                               enum ws_opcode *kind);
void ws_reader_free(struct ws_reader *reader);

/* A frame TO_SERVER gets a fresh random mask. */
void ws_write(struct buf *out, enum ws_opcode opcode, bool is_final, bool to_server,
              struct slice payload);

/* Where the Close frame starts in FRAMES, which ws_write wrote; or their length. */
size_t ws_find_close(struct slice frames);

enum ws_close_code {
    WS_REFUSED = 1008,
    WS_TOO_BIG = 1009,
};

/* A Close frame for a client, with as much of CAUSE as fits. */
void ws_write_close(struct buf *out, enum ws_close_code code, struct slice cause);
