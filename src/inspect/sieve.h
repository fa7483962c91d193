/*
 * Finds a set of values in a text, at a cost for each byte that does not depend on how many there
 * are. Masking and scanning both use it. A value is never missed; other text is mistaken for one
 * about once in 2^64 comparisons.
 *
 * A randomly keyed rolling sum gives the fingerprint of any part of the text in one step. Every few
 * bytes, the fingerprint of a short window selects a length and an offset from a table. The part of
 * the text that those describe is then compared with the fingerprints of the whole values.
 *
 * The table never says whether a window belongs to a value: every slot holds some value's length
 * and offset, and the same instructions follow. So a right guess at part of a value takes as long
 * as a wrong one, however little of that part was unknown. Only a whole value takes a branch.
 *
 * Where it can, a sieve leaves the bulk of a long text to direct.h, which keeps the same rule.
 */
#pragma once

#include "inspect/direct.h"
#include "inspect/runs.h"

struct sieve;

/* The first byte of each ALIKE pair counts as the second. Returns NULL when memory has run out. */
struct sieve *sieve_new(const uint8_t (*alike)[2], size_t count);
/* Wipes the values. One thread uses a sieve. */
void sieve_free(struct sieve *sieve);
/*
 * Copies VALUE, which is not empty. Returns its tag, which starts as 0 and which the caller may set
 * before it next uses the sieve, or NULL when memory has run out. Values that are alike share a
 * tag.
 */
MUST_USE size_t *sieve_add(struct sieve *sieve, struct slice value);
/*
 * Wipes the copies, and keeps only a fingerprint of each whole value. Until a value is added again,
 * it is still found, but its length costs a comparison at every byte.
 */
void sieve_drop_copies(struct sieve *sieve);
/* SIZE_MAX if there are no values. */
size_t sieve_shortest(const struct sieve *sieve);
size_t sieve_longest(const struct sieve *sieve);

struct sieve_match {
    size_t tag;
    struct run span;
    size_t next_end; /* where the byte after the value ends, or `span.end` if there is none */
};

/* Takes every match, in no order and perhaps more than once. */
struct sieve_sink {
    void (*take)(void *context, const struct sieve_match *match);
    void *context;
};

/* A text is read from its end onto a stack, so that a reader can replace an escape. */
struct sieve_stack {
    const struct sieve *sieve;
    struct sieve_sink sink;
    uint64_t *sums;    /* by depth: the fingerprint of all that lies below */
    struct run *spans; /* by depth, if there is a sink: the text that spells the byte */
    uint8_t *bytes;    /* by depth, if `records_bytes` was set when they were pushed */
    size_t depth, size, kept;
    size_t searched;          /* the values that start at this depth or below have been reported */
    struct direct_text plain; /* unless its `direct` is NULL, this takes sieve_push_plain's text */
    bool records_bytes;
    bool found;
    bool is_done; /* memory has run out, or a value was found and there is no sink */
};

/*
 * Readies STACK for about LENGTH bytes. At least POPPED of those on top can always be popped.
 * Without a SINK the search is quicker, and only tells whether there is a value.
 */
void sieve_open(struct sieve_stack *stack, struct sieve *sieve, size_t length, size_t popped,
                const struct sieve_sink *sink);
/* Puts TEXT in front of what the stack holds. The stack has no sink. */
void sieve_push(struct sieve_stack *stack, struct slice text);
/*
 * Likewise, but quicker, for text that will not be popped. It is sure to be joined only to the text
 * of the calls to this function that come just before and after.
 */
void sieve_push_plain(struct sieve_stack *stack, struct slice text);
/* As sieve_push, for PART of TEXT, on a stack that has a sink. */
void sieve_push_part(struct sieve_stack *stack, struct slice text, struct run part);
/* Likewise for a BYTE that SPAN spells, on either kind of stack. */
void sieve_push_byte(struct sieve_stack *stack, uint8_t byte, struct run span);
/* Takes COUNT bytes from the front. A value that starts among them still counts. */
void sieve_pop(struct sieve_stack *stack, size_t count);
/* Searches the stack and empties it. */
void sieve_flush(struct sieve_stack *stack);
/* Searches the stack and frees it. Returns whether it `is_done`. */
MUST_USE bool sieve_close(struct sieve_stack *stack);
