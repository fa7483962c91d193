/* Undoes base64 and hex, wherever in a text they may be, and wherever in a run they may start. */
#pragma once

#include "base/buf.h"
#include "inspect/runs.h"

enum radix {
    RADIX_BASE64, /* either alphabet */
    RADIX_HEX,
    RADIX_COUNT
};

struct radix_table {
    struct alphabet alphabet; /* the digits, CR and LF */
    uint8_t values[256];
    const char *digits; /* by value */
    unsigned bits;      /* in a digit */
    unsigned phases;    /* digits in a whole number of bytes */
};

void radix_table_init(struct radix_table *table, enum radix radix);

/* Moves RUN, which starts as zero, to the next that radix_gather would look at. */
bool radix_next_run(const struct radix_table *table, struct slice text, size_t shortest,
                    struct run *run);

/*
 * Appends each run of digits that could hold SHORTEST bytes, without its line breaks and their
 * indentation. A NUL follows each. Base64's result holds all that hex would gather from TEXT.
 */
void radix_gather(struct buf *digits, const struct radix_table *table, struct slice text,
                  size_t shortest);

/*
 * Returns false only if no phase of DIGITS, from radix_gather, decodes to a run of LENGTH bytes of
 * the alphabet ASCII, which has neither NUL nor a byte above 127. It is quicker than decoding.
 */
bool radix_may_decode_to(const struct alphabet *ascii, size_t length,
                         const struct radix_table *table, struct slice digits);

/* Decodes what radix_gather gave, skipping PHASE digits of each run. A NUL separates the runs. */
void radix_decode(struct buf *out, const struct radix_table *table, struct slice digits,
                  size_t phase);
