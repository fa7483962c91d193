/* The order in which a share's tasks run, and that they leave the loop to others. */
#include "net/share.h"

#include "base/buf.h"

#include <event2/event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#define MOST_RUNS 10000000

struct job {
    struct task task;
    char name;
    struct job *wakes;
    bool leaves;
};

static struct event_base *base;
static struct buf runs;

static void run_job(void *owner)
{
    struct job *job = owner;
    assert_true(buf_len(&runs) < MOST_RUNS);
    buf_add_byte(&runs, (uint8_t)job->name);
    if (job->wakes != NULL)
        task_wake(&job->wakes->task);
    if (job->leaves)
        task_leave(&job->task);
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    task_run(&((struct job *)argument)->task);
}

/* The jobs are named a, b, c and so on, and hold the only references to their share. */
static void join_one_share(struct job *jobs, size_t count)
{
    struct share *share = share_new(base);
    for (size_t i = 0; i < count; i++) {
        jobs[i] = (struct job){{.run = run_job, .owner = &jobs[i]}, .name = (char)('a' + i)};
        task_join(&jobs[i].task, share);
    }
    share_release(share);
}

static void assert_loop_runs(const char *expected)
{
    assert_int_equal(event_base_dispatch(base), 1);
    assert_string_equal(buf_text(&runs), expected);
    buf_free(&runs);
}

static void woken_tasks_run_once_in_order_from_the_loop(void **state)
{
    (void)state;
    struct job jobs[3];
    join_one_share(jobs, COUNT_OF(jobs));
    jobs[1].wakes = &jobs[2];
    task_wake(&jobs[1].task);
    task_wake(&jobs[0].task);
    task_wake(&jobs[1].task);
    task_run(&jobs[0].task);
    assert_int_equal(buf_len(&runs), 0);
    assert_loop_runs("bac");

    task_wake(&jobs[0].task);
    task_wake(&jobs[2].task);
    task_leave(&jobs[0].task);
    task_leave(&jobs[1].task);
    jobs[2].leaves = true; /* This frees the share. */
    assert_loop_runs("c");
}

static void a_task_is_woken_before_and_after_it_joins(void **state)
{
    (void)state;
    struct job job = {{.run = run_job, .owner = &job}, .name = 'a'};
    struct share *first = share_new(base);
    struct share *second = share_new(base);
    job.task.event = evtimer_new(base, on_event, &job);
    task_wake(&job.task);
    assert_loop_runs("a");

    task_join(&job.task, first);
    task_wake(&job.task);
    task_join(&job.task, second);
    assert_loop_runs("a");

    task_wake(&job.task);
    task_leave(&job.task);
    assert_loop_runs("");
    share_release(first);
    share_release(second);
    event_free(job.task.event);
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    ((struct job *)argument)->wakes = NULL;
}

static void a_task_that_keeps_waking_itself_lets_the_loop_poll(void **state)
{
    (void)state;
    struct job job;
    int ends[2];
    join_one_share(&job, 1);
    job.wakes = &job;
    task_wake(&job.task);
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(event_base_once(base, ends[0], EV_READ, on_readable, &job, NULL), 0);
    assert_int_equal(event_base_loop(base, EVLOOP_ONCE), 0);

    assert_int_equal(write(ends[1], "", 1), 1);
    assert_int_equal(event_base_dispatch(base), 1);
    assert_true(buf_len(&runs) > 1);
    task_leave(&job.task);
    buf_free(&runs);
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(woken_tasks_run_once_in_order_from_the_loop),
        cmocka_unit_test(a_task_is_woken_before_and_after_it_joins),
        cmocka_unit_test(a_task_that_keeps_waking_itself_lets_the_loop_poll),
    };
    base = event_base_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    event_base_free(base);
    return failures;
}
