#include "protocol/websocket/websocket.h"

#include "base/encode.h"

#include <openssl/sha.h>
#include <sodium.h>

#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define NONCE_SIZE 16
#define FINAL_BIT 0x80
#define RESERVED_BITS 0x70
#define MASK_BIT 0x80
#define LONGEST_SHORT_PAYLOAD 125
#define LENGTH_IN_TWO 126
#define LENGTH_IN_EIGHT 127

bool ws_is_requested(const struct head *request)
{
    return request->version == HTTP_1_1 && head_has_token(request, "upgrade", SLICE("websocket"));
}

const char *ws_check_request(const struct head *request)
{
    if (!slice_is(request->method, "GET") || request->has_body ||
        !head_has_token(request, "connection", SLICE("upgrade")))
        return "a WebSocket handshake is a GET with Connection: Upgrade and no body";
    if (!slice_is(head_value(request, "sec-websocket-version"), "13"))
        return "Sec-WebSocket-Version must be 13";
    struct buf nonce = {0};
    bool has_key = head_count(request, "sec-websocket-key") == 1 &&
                   base64_decode(&nonce, head_value(request, "sec-websocket-key")) &&
                   buf_len(&nonce) == NONCE_SIZE;
    buf_free(&nonce);
    return has_key ? NULL : "Sec-WebSocket-Key must be 16 bytes in base64";
}

static bool accepts_key(struct slice key, struct slice accept)
{
    unsigned char digest[SHA_DIGEST_LENGTH];
    struct buf text = {0};
    buf_printf(&text, "%.*s" ACCEPT_SUFFIX, SLICE_ARG(key));
    bool ok = SHA1((const unsigned char *)buf_slice(&text).ptr, buf_len(&text), digest) != NULL;
    buf_truncate(&text, 0);
    if (ok)
        base64_encode(&text, slice_make(digest, sizeof digest));
    ok = ok && !text.failed && slice_equal(buf_slice(&text), accept);
    buf_free(&text);
    return ok;
}

const char *ws_check_response(const struct head *request, const struct head *response)
{
    if (!slice_is_nocase(head_value(response, "upgrade"), "websocket") ||
        !accepts_key(head_value(request, "sec-websocket-key"),
                     head_value(response, "sec-websocket-accept")))
        return "the origin switched protocols without accepting the WebSocket key";
    if (head_value(response, "sec-websocket-extensions").len > 0)
        return "the origin chose a WebSocket extension that was not offered";
    return NULL;
}

bool ws_mark_upgrade(struct head *head)
{
    head_remove(head, "sec-websocket-extensions");
    return head_set(head, "Upgrade", SLICE("websocket")) &&
           head_set(head, "Connection", SLICE("Upgrade"));
}

/* Masks or unmasks BUF from FROM on, starting AT bytes into the mask. */
static void apply_mask(struct buf *buf, size_t from, const uint8_t mask[4], size_t at)
{
    size_t count = buf_len(buf) - from;
    char *bytes = count > 0 ? buf_at(buf, from) : NULL;
    for (size_t i = 0; i < count; i++)
        bytes[i] = (char)(bytes[i] ^ mask[(at + i) % 4]);
}

static size_t length_width(uint8_t second)
{
    uint8_t length = second & (MASK_BIT - 1);
    if (length == LENGTH_IN_EIGHT)
        return 8;
    return length == LENGTH_IN_TWO ? 2 : 0;
}

/* Returns the size of the frame's header, as far as the bytes so far tell. */
static size_t header_size(struct slice header)
{
    if (header.len < 2)
        return 2;
    uint8_t second = slice_at(header, 1);
    return 2 + length_width(second) + ((second & MASK_BIT) != 0 ? 4 : 0);
}

static bool is_control(enum ws_opcode opcode)
{
    return opcode >= WS_CLOSE;
}

static bool frame_fits(const struct ws_reader *reader)
{
    if (is_control(reader->frame))
        return reader->frame <= WS_PONG && reader->is_final &&
               reader->remaining <= LONGEST_SHORT_PAYLOAD;
    bool continues = reader->frame == WS_CONTINUATION;
    return reader->frame <= WS_BINARY && reader->remaining <= INT64_MAX &&
           continues == (reader->message != WS_CONTINUATION);
}

static bool start_frame(struct ws_reader *reader, enum ws_opcode *kind)
{
    struct slice header = buf_slice(&reader->header);
    uint8_t first = slice_at(header, 0);
    uint8_t second = slice_at(header, 1);
    header = slice_skip(header, 2);
    reader->frame = (enum ws_opcode)(first & 15);
    reader->is_final = (first & FINAL_BIT) != 0;
    reader->remaining = second & (MASK_BIT - 1);
    if ((first & RESERVED_BITS) != 0 || ((second & MASK_BIT) != 0) != reader->from_client ||
        (length_width(second) > 0 &&
         !slice_take_number(&header, length_width(second), &reader->remaining)) ||
        !frame_fits(reader))
        return false;
    for (size_t i = 0; i < header.len; i++)
        reader->mask[i] = slice_at(header, i);
    if (reader->frame == WS_TEXT || reader->frame == WS_BINARY)
        *kind = reader->message = reader->frame;
    reader->mask_at = 0;
    reader->in_frame = true;
    buf_free(&reader->header);
    buf_free(&reader->control);
    return true;
}

static bool read_header(struct ws_reader *reader, struct slice *input, enum ws_opcode *kind)
{
    size_t missing = header_size(buf_slice(&reader->header)) - buf_len(&reader->header);
    buf_add(&reader->header, slice_head(*input, missing));
    *input = slice_skip(*input, missing);
    if (reader->header.failed)
        return false;
    return buf_len(&reader->header) < header_size(buf_slice(&reader->header)) ||
           start_frame(reader, kind);
}

static bool read_payload(struct ws_reader *reader, struct slice *input, struct buf *into)
{
    struct slice piece = slice_head(*input, reader->remaining);
    size_t from = buf_len(into);
    buf_add(into, piece);
    if (reader->from_client)
        apply_mask(into, from, reader->mask, reader->mask_at);
    reader->mask_at += piece.len;
    reader->remaining -= piece.len;
    reader->in_frame = reader->remaining > 0;
    *input = slice_skip(*input, piece.len);
    return !into->failed;
}

enum ws_event ws_read(struct ws_reader *reader, struct slice *input, struct buf *data,
                      enum ws_opcode *kind)
{
    while (input->len > 0) {
        if (!reader->in_frame && !read_header(reader, input, kind))
            return WS_FAULT;
        if (!reader->in_frame)
            continue;
        if (!read_payload(reader, input, is_control(reader->frame) ? &reader->control : data))
            return WS_FAULT;
        if (reader->in_frame || !reader->is_final)
            continue;
        if (is_control(reader->frame))
            return WS_CONTROL;
        reader->message = WS_CONTINUATION;
        return WS_MESSAGE;
    }
    return WS_MORE;
}

void ws_reader_free(struct ws_reader *reader)
{
    buf_free(&reader->header);
    buf_free(&reader->control);
}

void ws_write(struct buf *out, enum ws_opcode opcode, bool is_final, bool to_server,
              struct slice payload)
{
    uint8_t second = payload.len > UINT16_MAX ? LENGTH_IN_EIGHT : LENGTH_IN_TWO;
    if (payload.len <= LONGEST_SHORT_PAYLOAD)
        second = (uint8_t)payload.len;
    buf_add_byte(out, (uint8_t)(opcode | (is_final ? FINAL_BIT : 0)));
    buf_add_byte(out, (uint8_t)(second | (to_server ? MASK_BIT : 0)));
    if (length_width(second) > 0)
        buf_add_number(out, length_width(second), payload.len);
    uint8_t mask[4];
    if (to_server) {
        randombytes_buf(mask, sizeof mask);
        buf_add(out, slice_make(mask, sizeof mask));
    }
    size_t from = buf_len(out);
    buf_add(out, payload);
    if (to_server)
        apply_mask(out, from, mask, 0);
}

void ws_write_close(struct buf *out, enum ws_close_code code, struct slice cause)
{
    struct buf payload = {0};
    buf_add_number(&payload, 2, code);
    /* The cause must be UTF-8 even after it is cut, so it is kept to ASCII. */
    for (size_t i = 0; i < size_min(cause.len, LONGEST_SHORT_PAYLOAD - 2); i++)
        buf_add_byte(&payload, slice_at(cause, i) < 0x80 ? slice_at(cause, i) : '?');
    ws_write(out, WS_CLOSE, true, false, buf_slice(&payload));
    buf_free(&payload);
}

size_t ws_find_close(struct slice frames)
{
    struct slice rest = frames;
    while (rest.len >= 2 && (slice_at(rest, 0) & 0x0f) != WS_CLOSE) {
        bool is_masked = (slice_at(rest, 1) & 0x80) != 0;
        uint64_t size = slice_at(rest, 1) & 0x7f;
        rest = slice_skip(rest, 2);
        if (size >= 126)
            ENSURE(slice_take_number(&rest, size == 126 ? 2 : 8, &size));
        rest = slice_skip(rest, size + (is_masked ? 4 : 0));
    }
    return frames.len - rest.len;
}
