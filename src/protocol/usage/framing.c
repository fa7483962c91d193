#include "protocol/usage/framing.h"

#define DATA "data:"
#define AWS_PRELUDE 12
#define AWS_CHECKSUM 4
/* Bedrock's InvokeModel sends each of the model's own events in base64, as this first member. */
#define AWS_WRAPPER "{\"bytes\":\""

static struct slice line_start(const struct framing *framing)
{
    return slice_head(slice_make(framing->line.start, sizeof framing->line.start), framing->at);
}

static void read_event_byte(struct framing *framing, char c)
{
    bool ends_crlf = c == '\n' && framing->line.follows_return;
    framing->line.follows_return = c == '\r';
    /* No field's name starts as a byte order mark does. */
    if (ends_crlf || (framing->at == 0 && (uint8_t)c > '~'))
        return;
    if (slice_starts(line_start(framing), DATA))
        json_stream_read(&framing->json, slice_make(&c, 1));
    if (c != '\r' && c != '\n') {
        if (framing->at < sizeof framing->line.start)
            framing->line.start[framing->at] = c;
        framing->at++;
        return;
    }
    if (slice_is(line_start(framing), DATA " [DONE]"))
        framing->on_done(framing->json.owner);
    if (framing->at == 0)
        json_stream_reset(&framing->json);
    framing->at = 0;
}

static void read_base64(struct framing *framing, char c)
{
    const struct slice digits =
        SLICE("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    size_t digit = slice_find(digits, c);
    framing->aws.has_ended |= c == '"';
    if (framing->aws.has_ended || digit == digits.len)
        return;
    framing->aws.bits = ((framing->aws.bits & 0xff) << 6) | (unsigned)digit;
    framing->aws.bit_count += 6;
    if (framing->aws.bit_count < 8)
        return;
    framing->aws.bit_count -= 8;
    uint8_t byte = (uint8_t)(framing->aws.bits >> framing->aws.bit_count);
    json_stream_read(&framing->json, slice_make(&byte, 1));
}

static void read_aws_payload(struct framing *framing, uint64_t at, char c)
{
    const struct slice wrapper = SLICE(AWS_WRAPPER);
    if (at < wrapper.len)
        framing->aws.is_wrapped = (at == 0 || framing->aws.is_wrapped) && c == wrapper.ptr[at];
    if (at == wrapper.len && framing->aws.is_wrapped)
        json_stream_reset(&framing->json);
    if (at >= wrapper.len && framing->aws.is_wrapped)
        read_base64(framing, c);
    else
        json_stream_read(&framing->json, slice_make(&c, 1));
}

static void read_aws_byte(struct framing *framing, char c)
{
    uint64_t at = framing->at++;
    if (at < sizeof framing->aws.lengths) {
        framing->aws.lengths = (framing->aws.lengths << 8) | (uint8_t)c;
        return;
    }
    uint64_t length = framing->aws.lengths >> 32;
    uint64_t payload_at = AWS_PRELUDE + (framing->aws.lengths & UINT32_MAX);
    if (at >= payload_at && at + AWS_CHECKSUM < length)
        read_aws_payload(framing, at - payload_at, c);
    if (framing->at < length)
        return;
    framing->at = 0;
    memset(&framing->aws, 0, sizeof framing->aws);
    json_stream_reset(&framing->json);
}

static void note_control(struct framing *framing)
{
    framing->has_closed |= framing->socket.frame == WS_CLOSE;
    if (framing->socket.frame != WS_PING)
        return;
    framing->has_ping = true;
    buf_free(&framing->ping);
    buf_add(&framing->ping, buf_slice(&framing->socket.control));
}

static void read_frames(struct framing *framing, struct slice bytes)
{
    while (bytes.len > 0 && !framing->is_broken) {
        struct buf data = {0};
        enum ws_opcode kind = WS_TEXT;
        enum ws_event event = ws_read(&framing->socket, &bytes, &data, &kind);
        json_stream_read(&framing->json, buf_slice(&data));
        buf_free(&data);
        framing->is_broken = event == WS_FAULT;
        if (event == WS_CONTROL)
            note_control(framing);
        if (event == WS_MESSAGE) {
            json_stream_reset(&framing->json);
            framing->on_done(framing->json.owner);
        }
    }
}

static enum framing_kind kind_of(uint8_t first)
{
    if (ascii_is_among(first, " \t\r\n"))
        return FRAMING_UNKNOWN;
    if (first == '{' || first == '[')
        return first == '{' ? FRAMING_OBJECT : FRAMING_ARRAY;
    return first == 0 ? FRAMING_AWS_EVENTS : FRAMING_EVENTS;
}

void framing_read(struct framing *framing, struct slice bytes)
{
    while (framing->kind == FRAMING_UNKNOWN && bytes.len > 0) {
        framing->kind = kind_of(slice_at(bytes, 0));
        bytes = slice_skip(bytes, framing->kind == FRAMING_UNKNOWN);
    }
    if (framing->kind == FRAMING_WEBSOCKET) {
        read_frames(framing, bytes);
    } else if (framing->kind == FRAMING_EVENTS) {
        for (size_t i = 0; i < bytes.len; i++) {
            framing->unread = bytes.len - i - 1;
            read_event_byte(framing, bytes.ptr[i]);
        }
    } else if (framing->kind == FRAMING_AWS_EVENTS) {
        for (size_t i = 0; i < bytes.len; i++)
            read_aws_byte(framing, bytes.ptr[i]);
    } else {
        json_stream_read(&framing->json, bytes);
    }
}

void framing_free(struct framing *framing)
{
    ws_reader_free(&framing->socket);
    buf_free(&framing->ping);
}
