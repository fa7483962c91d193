/*
 * A session's secrets, compiled with their encodings into a matcher that is wiped when freed.
 *
 * A secret is found raw, and as base64 in either alphabet at any alignment; each of those with any
 * of its characters escaped as matcher.h says, and in any of the character sets of charset.h. It is
 * also found in the two usual forms of UTF-7. Base64 that is broken into lines is not found.
 *
 * A spelling lies within a run: consecutive bytes of an alphabet. Only runs long enough to hold one
 * are searched, and only a run need be held back. All that this shows of the secrets is their
 * lengths, and which of these alphabets is the first to hold them all:
 *
 *   1. letters, digits and + / - _ % & # ; \
 *   2. those and . ~ = :
 *   3. visible ASCII but the double quote
 *   4. visible ASCII and the space
 *   5. everything but CR, LF and NUL
 *   6. everything
 */
#pragma once

#include "base/buf.h"

struct secrets;

/* Copies VALUES. Returns NULL when memory has run out. One thread uses the result. */
struct secrets *secrets_new(const struct slice *values, size_t count);
/* All who hold SECRETS mask VALUE too from now on. Fails when memory has run out. */
MUST_USE bool secrets_add(struct secrets *secrets, struct slice value);
/* Leaves only fingerprints of the values so far. They are masked more slowly until added again. */
void secrets_drop_copies(struct secrets *secrets);
/* Counted references: secrets_new gives the first. secrets_release takes NULL. */
struct secrets *secrets_hold(struct secrets *secrets);
void secrets_release(struct secrets *secrets);

/* Masks, in place and at equal length, every whole secret in TEXT. Returns whether it found any. */
bool secrets_mask(const struct secrets *secrets, struct buf *text);
/* Whether secrets_mask would find any. */
bool secrets_occur(const struct secrets *secrets, struct slice text);

/*
 * Remembers the latest few hundred objects that were searched whole and could pass. A name must
 * depend on secrets_count, since the search says nothing of a value that is added later.
 */
struct object_name {
    uint8_t hash[32];
};

size_t secrets_count(const struct secrets *secrets);
void secrets_note_searched(struct secrets *secrets, const struct object_name *name);
bool secrets_were_searched_for(const struct secrets *secrets, const struct object_name *name);

#define SECRETS_MASK '*'
/* Masks TEXT from START up to END. It leaves NULs, so that UTF-16 and UTF-32 stay valid. */
void secrets_overwrite(struct buf *text, size_t start, size_t end);

/*
 * For a stream. Masks the first LIMIT bytes of TEXT, having searched what follows them too. Returns
 * where the last secret that starts among them ends, which may be past LIMIT, or 0 if none does. If
 * memory runs out, all LIMIT bytes count as one secret. A match of fewer than SHORTEST bytes is
 * ignored.
 */
size_t secrets_mask_front(const struct secrets *secrets, struct buf *text, size_t limit,
                          size_t shortest);

/*
 * How far past a secret's first byte the search may have to see: 1 KiB for secrets of up to 30
 * bytes, and four times as much for each class of secrets about four times as long.
 */
size_t secrets_reach(const struct secrets *secrets);
/* The length of the longest run that TEXT ends with; all of TEXT if one may begin before it. */
size_t secrets_last_run(const struct secrets *secrets, struct slice text);
