/* Finds the JSON in a body or a WebSocket, as its bytes pass. */
#pragma once

#include "protocol/usage/json_stream.h"
#include "protocol/websocket/websocket.h"

enum framing_kind {
    FRAMING_UNKNOWN, /* the first byte decides, since some origins send no Content-Type */
    FRAMING_OBJECT,
    FRAMING_ARRAY,
    FRAMING_EVENTS,     /* text/event-stream */
    FRAMING_AWS_EVENTS, /* application/vnd.amazon.eventstream */
    FRAMING_WEBSOCKET,
};

/* Set `json`, and `on_done`; for a WebSocket, `kind` and `socket.from_client` too. */
struct framing {
    enum framing_kind kind;
    struct json_stream json;
    /* Gets OpenAI's last event, which is not JSON, or the end of each of a WebSocket's messages. */
    void (*on_done)(void *owner);
    struct ws_reader socket;
    bool is_broken, has_closed, has_ping;
    struct buf ping; /* the payload of the latest */
    uint64_t at;     /* in the line, or in AWS's message */
    size_t unread;   /* of the bytes of an event stream that framing_read was last given */
    struct {
        char start[sizeof "data: [DONE]" - 1];
        bool follows_return;
    } line;
    struct {
        uint64_t lengths; /* of the message and of its headers, 32 bits each */
        bool is_wrapped, has_ended;
        unsigned bits, bit_count; /* of base64 */
    } aws;
};

void framing_read(struct framing *framing, struct slice bytes);
void framing_free(struct framing *framing);
