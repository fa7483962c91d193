/* Finds long runs of an alphabet. The scanner and the scrubber look for values only in those. */
#pragma once

#include "base/slice.h"

/* Fill `has`, then call alphabet_prepare. */
struct alphabet {
    bool has[256];
    /* It has a byte if the entries for the byte's two halves share a bit. */
    uint8_t by_low[16], by_high[16];
};

/*
 * Fills in the lookup tables. Laid out sixteen bytes to a row, the alphabet may have at most eight
 * different rows.
 */
void alphabet_prepare(struct alphabet *alphabet);

/* The text from `start` up to `end`. */
struct run {
    size_t start, end;
};

/* Where the run that starts at AT ends. */
size_t run_end(const struct alphabet *alphabet, struct slice text, size_t at);
/* Where the run that ends at END starts. */
size_t run_start(const struct alphabet *alphabet, struct slice text, size_t end);
/* Moves RUN, which starts as zero, to the next one of at least SHORTEST bytes. That is not 0. */
bool run_next(const struct alphabet *alphabet, struct slice text, size_t shortest, struct run *run);

/* Copies all of TEXT but its backslashes to OUT, which has room for TEXT. Returns how many. */
size_t copy_without_backslashes(char *out, struct slice text);
/* Where the last backslash that has a 'u' or an 'x' after it ends, or 0. */
size_t last_code_escape(struct slice text);

static inline struct slice run_text(struct slice text, struct run run)
{
    return slice_skip(slice_head(text, run.end), run.start);
}
