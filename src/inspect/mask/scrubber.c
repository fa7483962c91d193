#include "inspect/mask/scrubber.h"

/* Masks and passes on all that is held but its last KEEP bytes. */
static bool release(struct scrubber *scrubber, size_t keep, struct buf *out)
{
    struct buf *text = &scrubber->held;
    size_t count = buf_len(text) - keep;
    if (count == 0)
        return !text->failed;

    size_t end = secrets_mask_front(scrubber->secrets, text, count, scrubber->shortest);
    scrubber->found |= end > 0;
    secrets_overwrite(text, 0, size_min(scrubber->owed, count));
    end = end > scrubber->owed ? end : scrubber->owed;
    scrubber->owed = end > count ? end - count : 0;
    scrubber->released += count;

    /* The short tail is copied, so that the long front can move. */
    struct buf tail = {0};
    buf_add(&tail, slice_skip(buf_slice(text), count));
    buf_truncate(text, count);
    buf_move(out, text);
    scrubber->held = tail;
    return !out->failed && !tail.failed;
}

bool scrubber_run(struct scrubber *scrubber, struct buf *in, struct buf *out)
{
    size_t reach = secrets_reach(scrubber->secrets);
    struct slice fresh = buf_slice(in);
    struct slice last = slice_skip(fresh, fresh.len - size_min(fresh.len, 2 * reach));
    size_t run = secrets_last_run(scrubber->secrets, last);
    if (run == fresh.len)
        run += buf_len(&scrubber->held);
    if (fresh.len > 0)
        buf_move(&scrubber->held, in);
    /* Waiting for twice the reach keeps a trickle from having the same bytes searched each time. */
    return !scrubber->held.failed && release(scrubber, run < 2 * reach ? run : reach, out);
}

bool scrubber_finish(struct scrubber *scrubber, struct buf *out)
{
    return release(scrubber, 0, out);
}

void scrubber_free(struct scrubber *scrubber)
{
    buf_free(&scrubber->held);
}
