/*
 * A stream of OpenAI's Chat Completions states its usage only if the request has
 * stream_options.include_usage. This asks on a client's behalf, and hides the answer from it.
 */
#pragma once

#include "base/buf.h"

/*
 * If BODY is sound JSON that asks for a stream and not for its usage, adds to OUT a copy that asks
 * for both. Fails if it repeats one of those members, since the origin might read either.
 */
MUST_USE bool include_usage_add(struct slice body, struct buf *out);

/* Start with zeros, and free `line`. */
struct usage_chunk_remover {
    struct buf line;     /* the start of a line that may be the chunk */
    bool passes_line;    /* this line cannot be */
    bool drops_breaks;   /* the line breaks that follow ended the chunk's event */
    unsigned breaks_due; /* the line feeds that it takes to end the event that has been passed on */
};

/* Adds BYTES to OUT without the chunk that has only usage. No whole line is held back. */
void usage_chunk_remove(struct usage_chunk_remover *remover, struct slice bytes, bool is_end,
                        struct buf *out);
