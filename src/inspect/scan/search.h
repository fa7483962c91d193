/* A request's state, and the search of one text in every reading. Private to this directory. */
#pragma once

#include "inspect/scan/patterns.h"
#include "inspect/scan/radix.h"

#define SEARCH_DEPTH 2 /* encodings, one inside another */

struct scan_scratch {
    struct pattern_space space;
    struct radix_table tables[RADIX_COUNT];
    struct alphabet ascii_text; /* printable characters, tabs and line breaks */
    struct {
        struct buf digits[RADIX_COUNT], decoded;
    } levels[SEARCH_DEPTH];
    struct buf blanked;   /* a text without its stand-ins */
    struct buf unescaped; /* a JSON text without its own escapes */
};

struct scan {
    struct scan_scratch *scratch;
    struct scan_patterns *patterns; /* NULL if they are off */
    enum scan_mode mode;
    struct scan_watched *watched; /* NULL if all are exempt */
    bool *exempt;
    struct buf stand_ins; /* each after its length */
    uint64_t ratio_limit;

    size_t shortest; /* of any match */
    size_t reach;    /* the widest spelling of a match that is sure to be found in a stream */
    size_t radius;   /* how far a match is followed from an escape */

    enum scan_status status;
    struct scan_finding finding; /* none while `detector` is NULL */
    struct body *body;
};

#define STAND_IN_LENGTH_WIDTH 4

struct search {
    enum scan_place place;
    bool values_only;
    bool folded, open; /* as in struct pattern_text */
    bool is_mime;      /* it may have quoted-printable parts */
    /* These two widen a search to all that a marker would find. */
    bool finds_stand_ins;
    size_t json_radius; /* unless 0, the text's own escapes do not count toward SEARCH_DEPTH */
};

/* These return whether the scan is still clean. The first failure is the one that stays. */
bool search_text(struct scan *scan, const struct search *search, struct slice text);
bool scan_fail(struct scan *scan, enum scan_status status);

/*
 * Most digits decode to noise. What is ASCII text stays so in every encoding, and gets no shorter,
 * so one pass can show that DECODED holds nothing that is sought, at any depth.
 */
bool search_is_needless(const struct scan *scan, const struct buf *decoded);

/* Whether all that SCAN could find in a text, WIDER would find too. */
bool scan_is_within(const struct scan *scan, const struct scan *wider);

/* Whether the body is searched just as it is, with no framing or coding to undo. */
bool body_is_plain(const struct body *body, bool may_be_mime);
void body_free(struct body *body);
