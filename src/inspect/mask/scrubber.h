/*
 * Masks secrets in a stream, with the same result however it is cut into pieces.
 *
 * It holds back the run that the stream so far ends with, whatever that run spells. When that grows
 * to twice secrets_reach, all but secrets_reach of it passes. So what is released, and when, never
 * depends on how much of a secret the text has right.
 */
#pragma once

#include "inspect/mask/secrets.h"

/* Set `secrets`, which must outlive it, and zero the rest. */
struct scrubber {
    const struct secrets *secrets;
    size_t shortest;   /* optional: a match of fewer bytes is left as it is */
    struct buf held;   /* as it came, since a secret may overlap the last one */
    size_t owed;       /* how much of `held` belongs to a secret that began before it */
    uint64_t released; /* bytes so far */
    bool found;
};

/* Both fail when memory has run out. scrubber_run takes all of IN. */
MUST_USE bool scrubber_run(struct scrubber *scrubber, struct buf *in, struct buf *out);
MUST_USE bool scrubber_finish(struct scrubber *scrubber, struct buf *out);

void scrubber_free(struct scrubber *scrubber);
