#include "audit/shares.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>

/* A disk is low with less than this left, or less than half of it if that is smaller. */
#define LARGEST_RESERVE ((uint64_t)1 << 30)
#define SHARES_IN_AVAILABLE 8
#define SMALLEST_SHARE ((uint64_t)32 << 10)
/* Every worker has a credit of its own, and can only estimate what a line will take. */
#define CREDITS_IN_ROOM 32
#define SMALLEST_CREDIT ((uint64_t)4 << 10)
#define LARGEST_CREDIT ((uint64_t)4 << 20)

void audit_shares_free(struct audit_shares *shares)
{
    table_free(&shares->written, free);
}

void audit_shares_measure(struct audit_shares *shares, int fd)
{
    struct statvfs disk;
    /* A pipe has no blocks. */
    if (fstatvfs(fd, &disk) != 0 || disk.f_blocks == 0)
        disk = (struct statvfs){0};
    uint64_t half = (uint64_t)disk.f_blocks * disk.f_frsize / 2;
    shares->reserve = half < LARGEST_RESERVE ? half : LARGEST_RESERVE;
    shares->available = (uint64_t)disk.f_bavail * disk.f_frsize;
    shares->is_low = shares->available < shares->reserve;
    if (!shares->is_low)
        audit_shares_free(shares);
}

static uint64_t share_of_each(const struct audit_shares *shares)
{
    uint64_t share = shares->available / SHARES_IN_AVAILABLE;
    return share > SMALLEST_SHARE ? share : SMALLEST_SHARE;
}

struct account {
    uint64_t bytes;
    bool was_reported;
};

/* Whose share a line counts against, in words for the operator. */
struct holder {
    char text[sizeof "session " + SHARE_HOLDER_SIZE];
};

static struct holder holder_of(const struct audit_shares *shares, struct slice session)
{
    struct holder holder = {"traffic with no session"};
    char tenant[SHARE_HOLDER_SIZE] = "";
    if (session.len > 0 && shares->find_tenant != NULL)
        shares->find_tenant(shares->context, session, tenant);
    if (tenant[0] != '\0')
        text_format(holder.text, sizeof holder.text, "tenant %s", tenant);
    else if (session.len > 0)
        text_format(holder.text, sizeof holder.text, "session %.*s",
                    SLICE_ARG(slice_head(session, SHARE_HOLDER_SIZE)));
    return holder;
}

void audit_shares_charge(struct audit_shares *shares, struct slice session, size_t bytes)
{
    if (!shares->is_low)
        return;
    struct holder holder = holder_of(shares, session);
    struct account *account = table_get(&shares->written, slice_of(holder.text));
    if (account == NULL) {
        account = must_alloc(sizeof *account);
        table_put(&shares->written, slice_of(holder.text), account);
    }
    account->bytes += bytes;
    if (account->bytes < share_of_each(shares) || account->was_reported)
        return;
    account->was_reported = true;
    diag_log("the audit log's disk has only %" PRIu64 " KiB left, and %s has used its share: "
             "make room",
             shares->available >> 10, holder.text);
}

uint64_t audit_shares_credit(const struct audit_shares *shares, struct slice session)
{
    if (shares->reserve == 0)
        return LARGEST_CREDIT;
    const struct account *account =
        shares->is_low ? table_get(&shares->written, slice_of(holder_of(shares, session).text))
                       : NULL;
    uint64_t written = account != NULL ? account->bytes : 0;
    if (written >= share_of_each(shares))
        return 0;
    uint64_t spare = shares->is_low ? 0 : shares->available - shares->reserve;
    uint64_t credit = (spare + share_of_each(shares) - written) / CREDITS_IN_ROOM;
    if (credit < SMALLEST_CREDIT)
        return SMALLEST_CREDIT;
    return credit < LARGEST_CREDIT ? credit : LARGEST_CREDIT;
}
