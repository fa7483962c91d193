#include "protocol/postgres/message.h"

#define LENGTH_SIZE 4

enum pg_read pg_take_packet(struct slice *rest, size_t largest, struct slice *body)
{
    struct slice after = *rest;
    uint64_t length = 0;
    if (!slice_take_number(&after, LENGTH_SIZE, &length))
        return PG_PARTIAL;
    if (length < LENGTH_SIZE || length - LENGTH_SIZE > largest)
        return PG_MALFORMED;
    if (!slice_take(&after, length - LENGTH_SIZE, body))
        return PG_PARTIAL;
    *rest = after;
    return PG_WHOLE;
}

bool pg_take_string(struct slice *rest, struct slice *text)
{
    if (!slice_has(*rest, '\0'))
        return false;
    *text = slice_cut(rest, '\0');
    return true;
}

struct slice pg_error_field(struct slice body, char code)
{
    for (struct slice field; pg_take_string(&body, &field) && field.len > 0;) {
        if (slice_at(field, 0) == (uint8_t)code)
            return slice_skip(field, 1);
    }
    return SLICE("");
}

void pg_add_string(struct buf *out, struct slice text)
{
    buf_add(out, text);
    buf_add_byte(out, 0);
}

void pg_write_packet(struct buf *out, struct slice body)
{
    buf_add_number(out, LENGTH_SIZE, LENGTH_SIZE + body.len);
    buf_add(out, body);
}

void pg_finish_packet(struct buf *out, struct buf *body)
{
    out->failed |= body->failed;
    pg_write_packet(out, buf_slice(body));
    buf_free(body);
}

void pg_finish_message(struct buf *out, char type, struct buf *body)
{
    buf_add_byte(out, (uint8_t)type);
    pg_finish_packet(out, body);
}

void pg_write_ssl_request(struct buf *out)
{
    struct buf body = {0};
    buf_add_number(&body, 4, PG_SSL_REQUEST);
    pg_finish_packet(out, &body);
}

void pg_write_cancel_request(struct buf *out, struct slice key)
{
    struct buf body = {.secret = true};
    buf_add_number(&body, 4, PG_CANCEL_REQUEST);
    buf_add(&body, key);
    pg_finish_packet(out, &body);
}

void pg_write_authentication_ok(struct buf *out)
{
    struct buf body = {0};
    buf_add_number(&body, 4, 0);
    pg_finish_message(out, 'R', &body);
}

void pg_write_fatal(struct buf *out, const char *sqlstate, struct slice text)
{
    struct buf body = {0};
    buf_add(&body, SLICE("SFATAL\0VFATAL\0C"));
    pg_add_string(&body, slice_of(sqlstate));
    buf_add_byte(&body, 'M');
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = slice_at(text, i);
        buf_add_byte(&body, byte < ' ' || byte == 0x7f ? ' ' : byte);
    }
    buf_add(&body, SLICE("\0\0"));
    pg_finish_message(out, 'E', &body);
}

void pg_position_advance(struct pg_position *position, struct slice bytes)
{
    while (bytes.len > 0) {
        size_t count = size_min(position->body_left, bytes.len);
        position->body_left -= (uint32_t)count;
        bytes = slice_skip(bytes, count);
        if (bytes.len == 0)
            return;
        /* The four bytes of the length shift the type out. */
        position->length = (position->length & 0xffffff) << 8 | slice_at(bytes, 0);
        bytes = slice_skip(bytes, 1);
        if (++position->header_seen == 1 + LENGTH_SIZE) {
            position->header_seen = 0;
            position->body_left =
                position->length > LENGTH_SIZE ? position->length - LENGTH_SIZE : 0;
        }
    }
}

bool pg_position_is_between_messages(const struct pg_position *position)
{
    return position->header_seen == 0 && position->body_left == 0;
}
