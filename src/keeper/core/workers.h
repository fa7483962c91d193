/* Keeps a gateway running, and carries messages to and from its workers. */
#pragma once

#include "ipc/messages.h"
#include "policy/rules/reason.h"

#include <sys/types.h>

struct event_base;
struct workers;

/* Who asked a question. It may be kept: an answer to a gateway that has since died is dropped. */
struct asker {
    uint64_t incarnation;
    size_t worker;
    uint64_t id;
};

struct gateway_plan {
    size_t workers;
    bool waive_seccomp;
};

struct workers_handler {
    /* This is called before each start. */
    struct gateway_plan (*plan)(void *context);
    /* A new gateway knows nothing: this tells it all that it needs. */
    void (*on_start)(void *context);
    /* Returns false for a question that no sound gateway would send, which gets it killed. */
    bool (*on_question)(void *context, struct asker asker, const struct ipc_message *question);
    /* This is as in struct service_kind. */
    bool (*on_exit)(void *context, int status, const char *how);
};

/* Starts the gateway in the loop's next iteration. */
struct workers *workers_new(struct event_base *base, const struct workers_handler *handler,
                            void *context);
/* Call this only once the last gateway has ended. */
void workers_free(struct workers *workers);

/* Both are 0 while there is no gateway. */
pid_t workers_pid(const struct workers *workers);
size_t workers_count(const struct workers *workers);

/* The functions that answer and notify take NULL, which stands for a keeper that is not serving. */
void workers_answer(struct workers *workers, struct asker asker, struct ipc_message answer);

/* DETAIL may be NULL. The sandbox sees it. */
static inline void workers_refuse(struct workers *workers, struct asker asker, enum reason reason,
                                  const char *detail)
{
    workers_answer(
        workers, asker,
        (struct ipc_message){.type = IPC_REFUSED, .refusal = {reason, slice_of(detail)}});
}

/*
 * Sends NOTICE to every worker, with FD unless that is -1. DONE, unless it is NULL, is called once
 * no worker can act on what held before: all have CONFIRMED, or the gateway is gone. One that
 * refuses or is stuck is killed; one that is busy is waited for. With no gateway, DONE is called
 * before this returns.
 */
typedef void notice_done(void *context, bool confirmed);
void workers_notify(struct workers *workers, struct ipc_message notice, int fd, notice_done *done,
                    void *context);

/* Calls DONE once every earlier notice is in force. */
static inline void workers_barrier(struct workers *workers, notice_done *done, void *context)
{
    workers_notify(workers, (struct ipc_message){.type = IPC_BARRIER}, -1, done, context);
}

/* Kills the gateway, giving WHY, unless it has gone within PATIENCE milliseconds. */
void workers_set_deadline(struct workers *workers, int64_t patience, const char *why);
/* Has the gateway drain, and starts no other. Returns false if there is none to wait for. */
MUST_USE bool workers_drain(struct workers *workers);
