/* A page's `next` is the position of its last item, in hexadecimal so that a query can hold it. */
#include "keeper/api/listing.h"

#include "keeper/api/tenancy.h"

#include <sodium.h>
#include <stdlib.h>

bool listing_read_limit(struct call *call, struct slice value, struct error *error)
{
    return (slice_to_number(value, LISTING_LARGEST_PAGE, &call->limit) && call->limit > 0) ||
           FAIL(error, "limit must be a number from 1 to %d", LISTING_LARGEST_PAGE);
}

bool listing_read_after(struct call *call, struct slice value, struct error *error)
{
    size_t length = 0;
    return (value.len > 0 &&
            sodium_hex2bin((unsigned char *)call->after, sizeof call->after - 1, value.ptr,
                           value.len, NULL, &length, NULL) == 0 &&
            strlen(call->after) == length) ||
           FAIL(error, "after must be the `next` of an earlier page");
}

struct listing listing_begin(struct call *call)
{
    json_t *items = call->items != NULL ? call->items : json_array();
    call->items = NULL;
    return (struct listing){.call = call, .items = items};
}

void listing_add(struct listing *listing, const char *position, json_t *item)
{
    const struct call *call = listing->call;
    if (!tenancy_shows_item(call, item)) {
        json_decref(item);
        return;
    }
    bool is_full = call->limit != 0 && json_array_size(listing->items) == call->limit;
    listing->has_more = is_full;
    if (is_full || (call->after[0] != '\0' && strcmp(position, call->after) <= 0)) {
        json_decref(item);
        return;
    }
    json_push(listing->items, item);
    text_format(listing->last, sizeof listing->last, "%s", position);
}

static bool listing_next(const struct listing *listing, struct index_walk *walk)
{
    if (walk->position == NULL && listing->call->after[0] != '\0')
        walk->position = listing->call->after;
    return !listing->has_more && index_walk_next(listing->call->keeper->vault, walk);
}

/* Ends the step of a listing without pages, if the record at POSITION fills it. */
static void count_visit(struct listing *listing, const char *position)
{
    if (listing->call->limit != 0 || ++listing->visited < LISTING_STEP)
        return;
    listing->has_more = true;
    text_format(listing->last, sizeof listing->last, "%s", position);
}

void listing_add_groups(struct listing *listing, struct index_walk *walks, size_t count,
                        listing_describe *describe)
{
    for (;;) {
        struct index_walk *chosen = NULL;
        struct index_walk first = {0};
        for (size_t i = 0; i < count; i++) {
            struct index_walk next = walks[i];
            if (listing_next(listing, &next) &&
                (chosen == NULL || strcmp(next.position, first.position) < 0)) {
                chosen = &walks[i];
                first = next;
            }
        }
        if (chosen == NULL)
            return;
        *chosen = first;
        json_t *item = describe(listing->call, first.kind, first.name);
        if (item != NULL)
            listing_add(listing, first.position, item);
        count_visit(listing, first.position);
    }
}

/* Returns false if the reply has grown too large to be sent, so that more steps are of no use. */
static bool put_aside(struct listing *listing)
{
    struct buf *listed = listing->call->listed;
    if (listed == NULL || json_array_size(listing->items) == 0)
        return true;
    if (buf_len(listed) > 0)
        buf_add_byte(listed, ',');
    json_write(listed, listing->items, JSON_COMPACT | JSON_EMBED);
    json_array_clear(listing->items);
    return !listed->failed;
}

bool listing_end(struct listing *listing)
{
    struct call *call = listing->call;
    if (call->limit == 0 && listing->has_more && put_aside(listing)) {
        call->items = listing->items;
        text_format(call->after, sizeof call->after, "%s", listing->last);
        call_retry(call, 0);
        return false;
    }
    char next[2 * POSITION_SIZE];
    sodium_bin2hex(next, sizeof next, (const unsigned char *)listing->last, strlen(listing->last));
    call_set_reply(call, 200,
                   call->limit == 0 ? listing->items
                                    : json_pack("{so ss?}", "items", listing->items, "next",
                                                listing->has_more ? next : NULL));
    return true;
}

void call_reply_listing(struct call *call, enum record_kind kind,
                        json_t *(*describe)(const char *name, const json_t *record))
{
    struct listing listing = listing_begin(call);
    for (struct index_walk walk = tenancy_walk(call, kind, NULL); listing_next(&listing, &walk);) {
        json_t *record = NULL;
        (void)vault_get(call->keeper->vault, kind, slice_of(walk.name), &record);
        listing_add(&listing, walk.position, describe(walk.name, record));
        count_visit(&listing, walk.position);
        json_decref(record);
    }
    if (listing_end(&listing))
        call_finish(call);
}

static int compare_under(const json_t *a, const json_t *b, const char *key)
{
    const char *left = json_text(a, key);
    const char *right = json_text(b, key);
    return strcmp(left != NULL ? left : "", right != NULL ? right : "");
}

static int is_by_tenant(json_t *const *halt)
{
    return json_is_true(json_object_get(*halt, "by_tenant"));
}

static int compare_listed(const void *a, const void *b, void *context)
{
    const char *const *keys = context;
    int order = compare_under(*(json_t *const *)a, *(json_t *const *)b, keys[0]);
    if (order == 0)
        order = compare_under(*(json_t *const *)a, *(json_t *const *)b, keys[1]);
    if (order == 0)
        order = compare_under(*(json_t *const *)a, *(json_t *const *)b, "tenant");
    return order != 0 ? order : is_by_tenant(a) - is_by_tenant(b);
}

void sort_listing(json_t *array, const char *first, const char *second)
{
    const char *keys[] = {first, second};
    size_t count = json_array_size(array);
    json_t **items = must_alloc(count * sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        items[i] = json_incref(json_array_get(array, i));
    qsort_r(items, count, sizeof(json_t *), compare_listed, keys);
    json_array_clear(array);
    for (size_t i = 0; i < count; i++)
        json_push(array, items[i]);
    free(items);
}
