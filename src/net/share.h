/*
 * Divides a thread's time among those that it serves. Each has a share, and its tasks run at once
 * until they have used a slice of time. The rest then wait, in order, for the loop's next turn.
 */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

struct event;
struct event_base;
struct share;

/* Set the first three, and zero the rest. A task that has joined no share never waits. */
struct task {
    void (*run)(void *owner); /* may free the task, once it has left its share */
    void *owner;
    struct event *event; /* the owner's, whose callback calls task_run */
    struct share *share;
    TAILQ_ENTRY(task) in_share;
    bool is_waiting;
};

struct share *share_new(struct event_base *base);
/* A share lasts until its last task has left too. Takes NULL. */
void share_release(struct share *share);
/* Whether the task that is running should stop, and leave the rest for a later turn. */
bool share_is_spent(const struct share *share);

/* Leaves any other share. */
void task_join(struct task *task, struct share *share);
/* A run that was waiting is dropped. */
void task_leave(struct task *task);
/* Runs the task now or in a later turn. Call this only from the event loop. */
void task_run(struct task *task);
/* Has the event loop run the task, behind those of its share that are already waiting. */
void task_wake(struct task *task);
