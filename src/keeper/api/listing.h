/*
 * The answer of a route that lists: a page if the call has a `limit`, and otherwise everything.
 * Everything is gathered in steps, each a run of the route's handler, and the loop runs between
 * them.
 */
#pragma once

#include "keeper/api/call.h"

#define LISTING_LARGEST_PAGE 1000
#define LISTING_STEP 200

struct listing {
    struct call *call;
    json_t *items;
    char last[POSITION_SIZE]; /* the position of the last item */
    size_t visited;           /* records, in this step */
    bool has_more;
};

/* Reads the query's `limit` or `after` into CALL. */
MUST_USE bool listing_read_limit(struct call *call, struct slice value, struct error *error);
MUST_USE bool listing_read_after(struct call *call, struct slice value, struct error *error);

struct listing listing_begin(struct call *call);
/* Takes ITEM. Items must come in the order of their positions. */
void listing_add(struct listing *listing, const char *position, json_t *item);

/* Describes the record with that name, or returns NULL to leave it out. */
typedef json_t *listing_describe(const struct call *call, enum record_kind kind, const char *name);
/* Adds the records of the WALKS' groups, merged by position, as far as the page goes. */
void listing_add_groups(struct listing *listing, struct index_walk *walks, size_t count,
                        listing_describe *describe);
/* Sets the call's reply, or else returns false and has the handler run again for the next step. */
MUST_USE bool listing_end(struct listing *listing);

/* Answers with the records of KIND. DESCRIBE gets NULL for a damaged one. */
void call_reply_listing(struct call *call, enum record_kind kind,
                        json_t *(*describe)(const char *name, const json_t *record));
/* Sorts objects by the strings under FIRST, then SECOND, and then "tenant". */
void sort_listing(json_t *array, const char *first, const char *second);
