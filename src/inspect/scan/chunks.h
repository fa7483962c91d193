/* Reads aws-chunked: the chunks, signatures and trailers that S3 clients put inside a body. */
#pragma once

#include "base/buf.h"

/* The zero value is the start of a body. */
struct chunks {
    enum {
        CHUNKS_SIZE,
        CHUNKS_EXTENSION,
        CHUNKS_DATA,
        CHUNKS_DATA_CR,
        CHUNKS_DATA_LF,
        CHUNKS_TRAILERS,
    } state;
    uint64_t size;
    bool has_size;
};

/* Appends each byte of IN to DATA or to FRAMING. Fails if IN is not in this coding. */
MUST_USE bool chunks_read(struct chunks *chunks, struct slice in, struct buf *data,
                          struct buf *framing);
/* Whether a body that begins with START could be in this coding. */
bool chunks_may_start(struct slice start);
/* Whether the body may end here: the last chunk has come, or nothing has. */
bool chunks_are_complete(const struct chunks *chunks);
