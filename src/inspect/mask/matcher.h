/*
 * Finds whole values in text, plain or with any of their characters escaped as in a URL, JSON or
 * HTML, any number of times and in any order.
 *
 * The search itself is that of inspect/sieve.h, over each reading of readings.h.
 *
 * Characters that stand for each other in some encoding count as equal: '+', '-' and space; '/' and
 * '_'; a control character and the letter that JSON escapes it with.
 */
#pragma once

#include "inspect/mask/charset.h"
#include "inspect/runs.h"

/* The text from `start` up to `end`. */
struct match {
    size_t start, end;
};

/* Neighbouring characters that carry some of a value's bits, and so belong to its match. */
enum {
    MATCH_BEFORE = 1,
    MATCH_AFTER = 2,
};

/* The most that a match, and the text that decides on it, can exceed `widest` by. */
#define MATCHER_MARGIN 32

struct matcher;

/* Returns NULL when memory has run out. One thread uses the result. */
struct matcher *matcher_new(void);
void matcher_free(struct matcher *matcher);

/* A spelling that is longer than WIDEST is not found. */
void matcher_set_widest(struct matcher *matcher, size_t widest);
/* Copies VALUE. Fails when memory has run out. An empty value is ignored. */
MUST_USE bool matcher_add(struct matcher *matcher, struct slice value, unsigned edges);
/* As sieve_drop_copies. */
void matcher_drop_copies(struct matcher *matcher);
/* No text shorter than the result holds a match. The result is SIZE_MAX if there are no values. */
size_t matcher_shortest(const struct matcher *matcher);

/*
 * Returns false only if matcher_find would find nothing in any run of ALPHABET in TEXT, read as
 * ASCII. It is far quicker, since it keeps no positions and reads escapes only where they are.
 */
bool matcher_may_find(const struct matcher *matcher, const struct alphabet *alphabet,
                      struct slice text);

/*
 * Appends to MATCHES a `struct match` for what it finds in PART of TEXT and starts before LIMIT.
 * They come in no order, and may overlap. What precedes a value never hides it.
 */
void matcher_find(const struct matcher *matcher, enum charset charset, struct slice text,
                  struct match part, size_t limit, struct buf *matches);
