#include "protocol/postgres/mask.h"

#include "inspect/mask/scrubber.h"
#include "protocol/postgres/message.h"

#include <stdlib.h>

/* Masking a password such as "postgres" would spoil rows and dumps, and so give it away. */
#define SHORTEST_MASKED 12

struct mask_filter {
    struct filter filter;
    struct secrets *secrets;
    struct scrubber scrubber;
    struct pg_position position;
};

static enum filter_status finish(struct filter *filter, struct buf *out)
{
    struct mask_filter *mask = (struct mask_filter *)filter;
    return scrubber_finish(&mask->scrubber, out) ? FILTER_OK : FILTER_NO_MEMORY;
}

/* No value spans two messages, and the client may be waiting for the last byte of this one. */
static enum filter_status run(struct filter *filter, struct buf *in, struct buf *out)
{
    struct mask_filter *mask = (struct mask_filter *)filter;
    pg_position_advance(&mask->position, buf_slice(in));
    if (!scrubber_run(&mask->scrubber, in, out))
        return FILTER_NO_MEMORY;
    return pg_position_is_between_messages(&mask->position) ? finish(filter, out) : FILTER_OK;
}

static bool has_more(const struct filter *filter)
{
    (void)filter;
    return false;
}

static size_t footprint(const struct filter *filter)
{
    return buf_len(&((const struct mask_filter *)filter)->scrubber.held);
}

static void free_filter(struct filter *filter)
{
    struct mask_filter *mask = (struct mask_filter *)filter;
    scrubber_free(&mask->scrubber);
    secrets_release(mask->secrets);
    free(mask);
}

struct filter *pg_mask_filter_new(struct secrets *secrets)
{
    static const struct filter_ops ops = {run, has_more, footprint, finish, free_filter};
    struct mask_filter *mask = must_alloc(sizeof *mask);
    *mask = (struct mask_filter){.filter = {&ops},
                                 .secrets = secrets_hold(secrets),
                                 .scrubber = {.secrets = secrets, .shortest = SHORTEST_MASKED}};
    return &mask->filter;
}
