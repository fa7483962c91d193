#include "keeper/core/workers.h"

#include "base/deadline.h"
#include "keeper/children/service.h"

#include <stdlib.h>
#include <sys/queue.h>

#define WORKERS_TAG 0x73757076

/*
 * While a notice is unconfirmed, the keeper looks at the gateway this often. Patience is counted in
 * looks, so time in which the keeper itself did not run is not held against the gateway.
 */
#define LOOK_EVERY_MS 250
/* A gateway that uses this much processor time between two looks is at work. */
#define LEAST_WORK_MS 3
/* An idle gateway gets this long to confirm. One that is starting may be waiting for the disk. */
#define CONFIRM_PATIENCE_MS (3 * SECOND_MS)
#define CONFIGURE_PATIENCE_MS (30 * SECOND_MS)
/* A gateway that is at work gets this long, since it may be in an endless loop. */
#define BUSY_PATIENCE_MS (10 * MINUTE_MS)

struct notice {
    TAILQ_ENTRY(notice) link;
    uint64_t id;
    int64_t patience;
    int64_t waited, idle; /* since it became the oldest: in all, and with no sign of work */
    notice_done *done;
    void *context;
    bool confirmed_by[];
};

struct workers {
    uint32_t tag;
    const struct workers_handler *handler;
    void *context;
    struct child_service *gateway;
    struct deadline watchdog;
    bool draining;
    uint64_t last_notice;
    int64_t work_seen; /* the gateway's processor time at the last look */
    TAILQ_HEAD(, notice) notices;
};

static void notice_finish(struct workers *workers, struct notice *notice, bool confirmed)
{
    TAILQ_REMOVE(&workers->notices, notice, link);
    if (notice->done != NULL)
        notice->done(notice->context, confirmed);
    free(notice);
}

/* A worker closes its channel when it has drained, after which it serves nobody. */
static bool notice_is_confirmed(const struct workers *workers, const struct notice *notice)
{
    for (size_t i = 0; i < workers_count(workers); i++) {
        bool has_drained = workers->draining && service_channel(workers->gateway, i) == NULL;
        if (!notice->confirmed_by[i] && !has_drained)
            return false;
    }
    return true;
}

static bool gateway_has_worked(struct workers *workers)
{
    int64_t before = workers->work_seen;
    workers->work_seen = service_cpu_time(workers->gateway);
    return workers->work_seen - before >= LEAST_WORK_MS;
}

/* A worker takes its notices in order, so only the oldest can be overdue. */
static void on_look_time(void *owner)
{
    struct workers *workers = tag_check(owner, WORKERS_TAG);
    struct notice *oldest = TAILQ_FIRST(&workers->notices);
    if (oldest == NULL)
        return;
    if (notice_is_confirmed(workers, oldest)) {
        deadline_set(&workers->watchdog, 0);
        notice_finish(workers, oldest, true);
        return;
    }
    deadline_set(&workers->watchdog, LOOK_EVERY_MS);
    oldest->waited += LOOK_EVERY_MS;
    oldest->idle = gateway_has_worked(workers) ? 0 : oldest->idle + LOOK_EVERY_MS;
    if (oldest->idle >= oldest->patience || oldest->waited >= BUSY_PATIENCE_MS)
        service_kill(workers->gateway, "it did not confirm a change in time");
}

void workers_notify(struct workers *workers, struct ipc_message notice, int fd, notice_done *done,
                    void *context)
{
    if (workers == NULL || workers_pid(workers) == 0) {
        if (done != NULL)
            done(context, false);
        return;
    }
    notice.id = ++workers->last_notice;
    struct notice *pending = must_alloc(sizeof *pending + workers_count(workers) * sizeof(bool));
    pending->id = notice.id;
    pending->patience = notice.type == IPC_CONFIGURE ? CONFIGURE_PATIENCE_MS : CONFIRM_PATIENCE_MS;
    pending->done = done;
    pending->context = context;
    if (workers->watchdog.due == 0)
        deadline_set(&workers->watchdog, LOOK_EVERY_MS);
    TAILQ_INSERT_TAIL(&workers->notices, pending, link);
    for (size_t i = 0; i < workers_count(workers); i++) {
        struct channel *channel = service_channel(workers->gateway, i);
        if (channel != NULL && fd >= 0)
            channel_send_fd(channel, &notice, fd);
        else if (channel != NULL)
            channel_send(channel, &notice);
    }
}

static bool take_confirmation(struct workers *workers, size_t worker, uint64_t id)
{
    struct notice *notice = TAILQ_FIRST(&workers->notices);
    while (notice != NULL && notice->id != id)
        notice = TAILQ_NEXT(notice, link);
    if (notice == NULL)
        return false;
    notice->confirmed_by[worker] = true;
    if (notice_is_confirmed(workers, notice))
        notice_finish(workers, notice, true);
    return true;
}

void workers_answer(struct workers *workers, struct asker asker, struct ipc_message answer)
{
    if (workers == NULL || asker.id == 0 ||
        asker.incarnation != service_incarnation(workers->gateway))
        return;
    struct channel *channel = service_channel(workers->gateway, asker.worker);
    if (ipc_size(&answer) > CHANNEL_LARGEST_ANSWER)
        answer = (struct ipc_message){.type = IPC_REFUSED, .refusal.reason = REASON_OVERLOADED};
    answer.id = asker.id;
    if (channel != NULL)
        channel_send(channel, &answer);
}

static bool on_message(void *context, size_t worker, const struct ipc_message *message)
{
    struct workers *workers = tag_check(context, WORKERS_TAG);
    struct asker asker = {service_incarnation(workers->gateway), worker, message->id};
    /* The worker's confirmation may be behind much that the keeper has yet to read. */
    struct notice *oldest = TAILQ_FIRST(&workers->notices);
    if (oldest != NULL && !oldest->confirmed_by[worker])
        oldest->idle = 0;
    if (message->type == IPC_DONE)
        return take_confirmation(workers, worker, message->id);
    if (message->type != IPC_REFUSED)
        return workers->handler->on_question(workers->context, asker, message);
    diag_log("the gateway refused a change: %.*s",
             SLICE_ARG(slice_head(message->refusal.detail, 500)));
    service_kill(workers->gateway, "it is out of step with the keeper");
    return true;
}

static struct service_plan plan_gateway(void *context)
{
    struct workers *workers = tag_check(context, WORKERS_TAG);
    struct gateway_plan wanted = workers->handler->plan(workers->context);
    struct service_plan plan = {.waive_seccomp = wanted.waive_seccomp,
                                .channel_count = wanted.workers};
    text_format(plan.argument, sizeof plan.argument, "%zu", wanted.workers);
    return plan;
}

static void on_gateway_start(void *context)
{
    struct workers *workers = tag_check(context, WORKERS_TAG);
    workers->handler->on_start(workers->context);
}

static bool on_gateway_exit(void *context, int status, const char *how)
{
    struct workers *workers = tag_check(context, WORKERS_TAG);
    for (struct notice *notice = TAILQ_FIRST(&workers->notices), *next; notice != NULL;
         notice = next) {
        next = TAILQ_NEXT(notice, link);
        notice_finish(workers, notice, false);
    }
    return workers->handler->on_exit(workers->context, status, how);
}

struct workers *workers_new(struct event_base *base, const struct workers_handler *handler,
                            void *context)
{
    static const struct service_kind kind = {
        .word = "gateway",
        .name = "the gateway",
        .may_send = IPC_QUESTIONS | IPC_BIT(IPC_DONE) | IPC_BIT(IPC_REFUSED),
        .largest_message = CHANNEL_LARGEST_QUESTION,
        .plan = plan_gateway,
        .on_start = on_gateway_start,
        .on_message = on_message,
        .on_exit = on_gateway_exit,
    };
    struct workers *workers = must_alloc(sizeof *workers);
    *workers = (struct workers){.tag = WORKERS_TAG,
                                .handler = handler,
                                .context = context,
                                .gateway = service_new(base, &kind, workers)};
    TAILQ_INIT(&workers->notices);
    ENSURE(deadline_init(&workers->watchdog, base, on_look_time, workers));
    service_start(workers->gateway);
    return workers;
}

void workers_free(struct workers *workers)
{
    if (workers == NULL)
        return;
    ENSURE(workers_pid(workers) == 0);
    service_free(workers->gateway);
    deadline_free(&workers->watchdog);
    workers->tag = 0;
    free(workers);
}

pid_t workers_pid(const struct workers *workers)
{
    return service_pid(workers->gateway);
}

size_t workers_count(const struct workers *workers)
{
    return service_channel_count(workers->gateway);
}

void workers_set_deadline(struct workers *workers, int64_t patience, const char *why)
{
    service_set_deadline(workers->gateway, patience, why);
}

bool workers_drain(struct workers *workers)
{
    workers->draining = true;
    service_retire(workers->gateway);
    workers_notify(workers, (struct ipc_message){.type = IPC_DRAIN}, -1, NULL, NULL);
    return workers_pid(workers) != 0;
}
