/* What sieve.c compiles from the values, and sieve_stack.c searches a text with. */
#pragma once

#include "base/buf.h"
#include "inspect/sieve.h"

#include <stdlib.h>

struct value {
    size_t start, length; /* in `bytes` */
    uint64_t fingerprint;
    size_t tag;
    bool has_copy;
};

/* Where a value lies around a window: it ends OFFSET bytes after the window does. */
struct shape {
    uint32_t length, offset;
    uint64_t shift; /* the multiplier to the power of `length` */
};

/* All that is compiled from the values. */
struct tables {
    size_t stride, window;
    uint64_t window_shift;
    uint16_t *slots; /* by a window's fingerprint: an index in `shapes` */
    unsigned slot_bits;
    struct shape *shapes, *lengths;
    /* The first `dense_count` lengths are tried at every byte, as a value of each has no slots. */
    size_t shape_count, length_count, dense_count;
    uint64_t *members;       /* a cuckoo table of the values' fingerprints */
    uint32_t *member_values; /* for each place in `members`, an index in `values` */
    unsigned member_bits;
    uint64_t member_keys[2];
    struct direct *direct; /* NULL until a long text comes, or if the values do not suit it */
    bool has_tried_direct;
};

struct sieve {
    uint64_t weights[256];
    uint8_t folds[256]; /* the byte that each counts as */
    uint64_t multiplier;
    struct buf bytes;
    struct value *values; /* the shortest first, once compiled */
    size_t count, shortest, longest;
    bool is_compiled;
    struct tables tables;
};

static inline void free_wiped(void *block, size_t size)
{
    if (block != NULL)
        explicit_bzero(block, size);
    free(block);
}

static inline uint64_t *member_at(const struct tables *tables, uint64_t fingerprint, size_t choice)
{
    return &tables
                ->members[fingerprint * tables->member_keys[choice] >> (64 - tables->member_bits)];
}

static inline bool is_member(const struct tables *tables, uint64_t fingerprint)
{
    return ((unsigned)(*member_at(tables, fingerprint, 0) == fingerprint) |
            (unsigned)(*member_at(tables, fingerprint, 1) == fingerprint)) != 0;
}

static inline uint32_t *value_index_of(const struct tables *tables, uint64_t member)
{
    const uint64_t *place = member_at(tables, member, *member_at(tables, member, 0) != member);
    return &tables->member_values[place - tables->members];
}

/* Fails when memory has run out. */
MUST_USE bool sieve_compile(struct sieve *sieve);
/* SIEVE is compiled. Returns NULL if it must do without. */
const struct direct *sieve_direct(struct sieve *sieve);
