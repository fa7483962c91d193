/*
 * A quicker way for a sieve to tell whether a long text holds a value, with vector instructions.
 *
 * As in sieve.h, a sampled window selects a slot, every slot names some value, and only a whole
 * value takes a branch. But the text is compared with that value itself, so it needs no sums.
 *
 * Nor may the time of a load show which slot was chosen. So all of a text that is compared lies in
 * one page of memory, and each comparison starts at an odd address and is equally long: it always
 * crosses as many cache lines.
 */
#pragma once

#include "base/slice.h"

#define DIRECT_PAGE ((size_t)4096)

struct direct;

/*
 * Copies VALUES, which come shortest first. FOLDS gives the byte that each of the 256 counts as.
 * Returns NULL if the processor lacks the instructions, if memory has run out, or if a value does
 * not suit: it is very short or very long, holds a NUL, or repeats too much of itself or another.
 */
struct direct *direct_new(const struct slice *values, size_t count, const uint8_t *folds);
/* Wipes the values. */
void direct_free(struct direct *direct);

/* A text that is gathered from its end, and searched a page at a time. */
struct direct_text {
    const struct direct *direct;
    uint8_t *page;
    size_t start, folded, end; /* in the page; the bytes from `folded` on have been searched */
};

/* ROOM has twice DIRECT_PAGE bytes, so that a whole page lies within it. */
struct direct_text direct_open(const struct direct *direct, uint8_t *room);
/* Puts MORE in front of TEXT. Returns true if it found a value; it may leave one for later. */
MUST_USE bool direct_push(struct direct_text *text, struct slice more);
/* Searches what is left of TEXT, and wipes it. Returns whether it found a value. */
MUST_USE bool direct_flush(struct direct_text *text);
