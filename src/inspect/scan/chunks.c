#include "inspect/scan/chunks.h"

static bool read_size(struct chunks *chunks, uint8_t byte)
{
    int digit = ascii_hex_value(byte);
    if (digit < 0) {
        chunks->state = CHUNKS_EXTENSION;
        return chunks->has_size && (byte == ';' || byte == '\r');
    }
    if (chunks->size > UINT64_MAX >> 4)
        return false;
    chunks->size = chunks->size << 4 | (uint64_t)digit;
    chunks->has_size = true;
    return true;
}

static bool read_framing(struct chunks *chunks, uint8_t byte)
{
    switch (chunks->state) {
    case CHUNKS_SIZE:
        return read_size(chunks, byte);
    case CHUNKS_EXTENSION:
        if (byte == '\n')
            chunks->state = chunks->size > 0 ? CHUNKS_DATA : CHUNKS_TRAILERS;
        return true;
    case CHUNKS_DATA_CR:
        chunks->state = CHUNKS_DATA_LF;
        return byte == '\r';
    case CHUNKS_DATA_LF:
        *chunks = (struct chunks){0};
        return byte == '\n';
    default:
        return true;
    }
}

bool chunks_read(struct chunks *chunks, struct slice in, struct buf *data, struct buf *framing)
{
    while (in.len > 0) {
        size_t taken = 0;
        if (chunks->state == CHUNKS_DATA) {
            taken = chunks->size < in.len ? (size_t)chunks->size : in.len;
            buf_add(data, slice_head(in, taken));
            chunks->size -= taken;
            chunks->state = chunks->size > 0 ? CHUNKS_DATA : CHUNKS_DATA_CR;
        } else {
            while (taken < in.len && chunks->state != CHUNKS_DATA) {
                if (!read_framing(chunks, slice_at(in, taken++)))
                    return false;
            }
            buf_add(framing, slice_head(in, taken));
        }
        in = slice_skip(in, taken);
    }
    return true;
}

/* Lenient readers take blanks, a sign or 0x with a chunk's size, so those leave it in doubt. */
bool chunks_may_start(struct slice start)
{
    struct slice size = slice_head(start, slice_find_any(start, ";\r\n"));
    for (size_t i = 0; i < size.len; i++) {
        if (ascii_hex_value(slice_at(size, i)) < 0 && !ascii_is_among(slice_at(size, i), " \t+xX"))
            return false;
    }
    return true;
}

bool chunks_are_complete(const struct chunks *chunks)
{
    return chunks->state == CHUNKS_TRAILERS || (chunks->state == CHUNKS_SIZE && !chunks->has_size);
}
