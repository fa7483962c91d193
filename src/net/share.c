#include "net/share.h"

#include "base/deadline.h"

#include <event2/event.h>
#include <stdlib.h>
#include <time.h>

#define SHARE_TAG 0x73686172
/* A request on a new connection takes a dozen turns, and may wait for a slice in each. */
#define SLICE_US 250
/* Each turn costs a system call, so a share that has had the thread to itself gets longer ones. */
#define LONE_SLICE_US 1000
#define LONE_AFTER_US 100000

struct share {
    uint32_t tag;
    size_t references;
    int64_t used, task_started; /* in microseconds */
    TAILQ_HEAD(, task) waiting;
    struct event *this_turn;
    struct deadline next_turn;
    bool is_due; /* one of those two will serve the waiting tasks, or is doing so */
};

static _Thread_local const struct share *last_served;
static _Thread_local int64_t last_switch;

static int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t time_left(const struct share *share)
{
    bool is_alone = share == last_served && share->task_started - last_switch > LONE_AFTER_US;
    return (is_alone ? LONE_SLICE_US : SLICE_US) - share->used;
}

bool share_is_spent(const struct share *share)
{
    return now_us() - share->task_started >= time_left(share);
}

/*
 * Returns the time at which the task ended. The caller holds a reference, since the task may drop
 * the last other one.
 */
static int64_t run_timed(struct share *share, struct task *task, int64_t now)
{
    share->task_started = now;
    if (last_served != share)
        last_switch = share->task_started;
    last_served = share;
    task->run(task->owner);
    now = now_us();
    share->used += now - share->task_started;
    return now;
}

static void schedule(struct share *share)
{
    share->is_due = true;
    if (time_left(share) > 0)
        event_active(share->this_turn, EV_TIMEOUT, 0);
    else
        deadline_set(&share->next_turn, 0);
}

static void start_waiting(struct task *task)
{
    task->is_waiting = true;
    TAILQ_INSERT_TAIL(&task->share->waiting, task, in_share);
    if (!task->share->is_due)
        schedule(task->share);
}

static void stop_waiting(struct share *share, struct task *task)
{
    task->is_waiting = false;
    TAILQ_REMOVE(&share->waiting, task, in_share);
}

static void serve_waiting(struct share *share)
{
    share->references++;
    int64_t now = now_us();
    while (!TAILQ_EMPTY(&share->waiting) && time_left(share) > 0) {
        struct task *task = TAILQ_FIRST(&share->waiting);
        stop_waiting(share, task);
        now = run_timed(share, task, now);
    }
    share->is_due = false;
    if (!TAILQ_EMPTY(&share->waiting))
        schedule(share);
    share_release(share);
}

static void on_this_turn(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    serve_waiting(tag_check(argument, SHARE_TAG));
}

/* A timer fires after the loop has polled, so the others' sockets are served first. */
static void on_next_turn(void *owner)
{
    struct share *share = tag_check(owner, SHARE_TAG);
    share->used = 0;
    serve_waiting(share);
}

struct share *share_new(struct event_base *base)
{
    struct share *share = must_alloc(sizeof *share);
    *share = (struct share){.tag = SHARE_TAG, .references = 1};
    TAILQ_INIT(&share->waiting);
    share->this_turn = evtimer_new(base, on_this_turn, share);
    ENSURE(share->this_turn != NULL && deadline_init(&share->next_turn, base, on_next_turn, share));
    return share;
}

void share_release(struct share *share)
{
    if (share == NULL || --share->references > 0)
        return;
    if (last_served == share)
        last_served = NULL;
    event_free(share->this_turn);
    deadline_free(&share->next_turn);
    share->tag = 0;
    free(share);
}

void task_join(struct task *task, struct share *share)
{
    bool was_waiting = task->is_waiting;
    share->references++;
    task_leave(task);
    task->share = share;
    if (was_waiting)
        start_waiting(task);
}

void task_leave(struct task *task)
{
    if (task->is_waiting)
        stop_waiting(task->share, task);
    share_release(task->share);
    task->share = NULL;
}

void task_run(struct task *task)
{
    struct share *share = task->share;
    if (share == NULL) {
        task->run(task->owner);
    } else if (TAILQ_EMPTY(&share->waiting) && time_left(share) > 0) {
        share->references++;
        (void)run_timed(share, task, now_us());
        share_release(share);
    } else if (!task->is_waiting) {
        start_waiting(task);
    }
}

void task_wake(struct task *task)
{
    if (task->share == NULL)
        event_active(task->event, EV_TIMEOUT, 0);
    else if (!task->is_waiting)
        start_waiting(task);
}
