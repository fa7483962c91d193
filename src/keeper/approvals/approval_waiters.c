#include "keeper/approvals/approval_waiters.h"

#include "base/deadline.h"

#include <stdlib.h>

#define WAITER_TAG 0x686f6c64
#define MOST_WAITERS 32
/* A package manager sends many requests to one host at once, and all wait for one answer. */
#define MOST_HOST_WAITERS 1024

struct approval_waiter {
    uint32_t tag;
    TAILQ_ENTRY(approval_waiter) link;
    struct keeper *keeper;
    struct approval *approval; /* NULL once it is in `keeper->approval_waiters` */
    struct asker asker;
    bool client_has_left;
    struct deadline timeout;
    /* These are set if it waits behind another request. */
    void (*again)(void *context);
    void (*drop)(void *context);
    void *context;
};

/* Those that are about to be considered anew. */
struct approval_waiters {
    TAILQ_HEAD(, approval_waiter) list;
};

void approvals_answer(struct keeper *keeper, struct asker asker, const char *id, enum reason reason,
                      bool remembered)
{
    struct ipc_approval answer = {.id = slice_of(id), .reason = reason, .remembered = remembered};
    workers_answer(keeper->workers, asker,
                   (struct ipc_message){.type = IPC_APPROVAL, .approval = answer});
}

static void waiter_unlink(struct approval_waiter *waiter)
{
    if (waiter->approval == NULL) {
        TAILQ_REMOVE(&waiter->keeper->approval_waiters->list, waiter, link);
        return;
    }
    TAILQ_REMOVE(&waiter->approval->waiters, waiter, link);
    waiter->approval->waiter_count--;
    waiter->approval = NULL;
}

static void waiter_free(struct approval_waiter *waiter)
{
    waiter_unlink(waiter);
    deadline_free(&waiter->timeout);
    waiter->tag = 0;
    free(waiter);
}

static void waiter_end(struct approval_waiter *waiter, const char *id, enum reason reason,
                       bool remembered)
{
    /* Whoever decided was told that this request would not be sent. */
    if (waiter->client_has_left && reason == REASON_NONE)
        reason = REASON_CLIENT_CLOSED;
    approvals_answer(waiter->keeper, waiter->asker, id, reason, remembered);
    if (waiter->drop != NULL)
        waiter->drop(waiter->context);
    waiter_free(waiter);
}

static void on_waiter_time(void *context)
{
    struct approval_waiter *waiter = tag_check(context, WAITER_TAG);
    if (waiter->approval != NULL) {
        waiter_end(waiter, waiter->approval->id, REASON_APPROVAL_PENDING, false);
    } else if (waiter->keeper->is_closing) {
        waiter_end(waiter, NULL, REASON_SHUTTING_DOWN, false);
    } else {
        waiter->again(waiter->context);
        waiter_free(waiter);
    }
}

/* The store may be walking its approvals now, so the one that this may add has to come later. */
static void waiter_consider_again(struct approval_waiter *waiter)
{
    struct keeper *keeper = waiter->keeper;
    if (keeper->approval_waiters == NULL) {
        keeper->approval_waiters = must_alloc(sizeof *keeper->approval_waiters);
        TAILQ_INIT(&keeper->approval_waiters->list);
    }
    waiter_unlink(waiter);
    TAILQ_INSERT_TAIL(&keeper->approval_waiters->list, waiter, link);
    deadline_set(&waiter->timeout, 0);
}

static void waiter_start_clock(struct approval_waiter *waiter)
{
    const struct keeper *keeper = waiter->keeper;
    deadline_set(&waiter->timeout, keeper->draining ? 0 : keeper->config->approvals.hold);
}

void approvals_wait_behind(struct keeper *keeper, struct approval *approval, struct asker asker,
                           void (*again)(void *context), void (*drop)(void *context), void *context)
{
    struct approval_waiter *waiter = must_alloc(sizeof *waiter);
    *waiter = (struct approval_waiter){.tag = WAITER_TAG,
                                       .keeper = keeper,
                                       .approval = approval,
                                       .asker = asker,
                                       .again = again,
                                       .drop = drop,
                                       .context = context};
    ENSURE(deadline_init(&waiter->timeout, keeper->base, on_waiter_time, waiter));
    TAILQ_INSERT_TAIL(&approval->waiters, waiter, link);
    if (!approval->is_new)
        waiter_start_clock(waiter);
    size_t most = approval_flag(approval->record, "unlisted") ? MOST_HOST_WAITERS : MOST_WAITERS;
    if (++approval->waiter_count > most)
        waiter_end(TAILQ_FIRST(&approval->waiters), approval->id, REASON_APPROVAL_PENDING, false);
}

void approvals_wait(struct keeper *keeper, struct approval *approval, struct asker asker)
{
    approvals_wait_behind(keeper, approval, asker, NULL, NULL, NULL);
}

bool approval_askers_equal(struct asker a, struct asker b)
{
    return a.id == b.id && a.worker == b.worker && a.incarnation == b.incarnation;
}

void approval_note_client_left(struct approval *approval, struct asker asker)
{
    for (struct approval_waiter *at = TAILQ_FIRST(&approval->waiters); at != NULL;
         at = TAILQ_NEXT(at, link))
        at->client_has_left |= approval_askers_equal(at->asker, asker);
}

bool approval_has_client(const struct approval *approval)
{
    for (const struct approval_waiter *at = TAILQ_FIRST(&approval->waiters); at != NULL;
         at = TAILQ_NEXT(at, link)) {
        if (at->again == NULL && !at->client_has_left)
            return true;
    }
    return false;
}

void approval_waiters_start(struct approval *approval)
{
    for (struct approval_waiter *at = TAILQ_FIRST(&approval->waiters); at != NULL;
         at = TAILQ_NEXT(at, link))
        waiter_start_clock(at);
}

void approval_waiters_answer(struct approval *approval, const char *id, enum reason reason,
                             bool remembered)
{
    bool binds_all = reason == REASON_APPROVAL_PENDING || reason == REASON_STORE_UNAVAILABLE;
    for (struct approval_waiter *waiter = TAILQ_FIRST(&approval->waiters), *next; waiter != NULL;
         waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        if (waiter->again == NULL || binds_all)
            waiter_end(waiter, id, reason, remembered);
        else
            waiter_consider_again(waiter);
    }
}

void approval_waiters_free(struct keeper *keeper)
{
    if (keeper->approval_waiters == NULL)
        return;
    for (struct approval_waiter *waiter = TAILQ_FIRST(&keeper->approval_waiters->list), *next;
         waiter != NULL; waiter = next) {
        next = TAILQ_NEXT(waiter, link);
        waiter_end(waiter, NULL, REASON_SHUTTING_DOWN, false);
    }
    free(keeper->approval_waiters);
    keeper->approval_waiters = NULL;
}
