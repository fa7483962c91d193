/*
 * Keeps one child of the keeper running: the gateway, a front end or an interceptor. A process that
 * ends is replaced, after a delay that grows while processes keep ending soon after their start.
 */
#pragma once

#include "base/diag.h"
#include "ipc/channel.h"

#include <sys/types.h>

struct child_service;

/* How to start the next process. ipc/messages.h describes each child's arguments. */
struct service_plan {
    char argument[64]; /* follows the kind's word, unless it is empty */
    bool waive_seccomp;
    size_t channel_count;
    const int *files;
    size_t file_count;
};

/* The STATUS of a process that did not exit by itself. */
#define SERVICE_NO_STATUS (-1)

struct service_kind {
    const char *word; /* the process's first argument */
    const char *name; /* for the log, as in "the gateway" */
    /* A process is killed if it sends a type that is not in this set of IPC_BIT. */
    uint64_t may_send;
    size_t largest_message;
    int64_t linger_ms; /* how long service_stop lets the process finish its work */

    struct service_plan (*plan)(void *context);
    /* A new process knows nothing, so this tells it all that it needs. May be NULL. */
    void (*on_start)(void *context);
    /* Nothing in MESSAGE can be trusted. Returning false gets the process killed. */
    bool (*on_message)(void *context, size_t channel, const struct ipc_message *message);
    /*
     * The process has ended, as HOW tells, or could not be started. Returns whether to start
     * another. If this is NULL, one is always started, and the log says only that the last ended.
     */
    bool (*on_exit)(void *context, int status, const char *how);
};

/*
 * Opens the file that every child is started from. Call it once, first. A child that is started
 * after a package upgrade is then still of the keeper's own build.
 */
MUST_USE bool service_open_program(struct error *error);

/* Lends that file's descriptor. */
int service_program(void);

/* No process runs until service_start. */
struct child_service *service_new(struct event_base *base, const struct service_kind *kind,
                                  void *context);
/* Calls service_stop first. */
void service_free(struct child_service *service);

/* Starts a process in the loop's next iteration, unless one is running. */
void service_start(struct child_service *service);
/* Closes the channels, and blocks until the process has ended or been killed. Calls no handler. */
void service_stop(struct child_service *service);
/* Starts no further process, and lets the present one close its channels as it finishes. */
void service_retire(struct child_service *service);
/* Both log WHY. The second kills the process unless it has ended within PATIENCE milliseconds. */
void service_kill(struct child_service *service, const char *why);
void service_set_deadline(struct child_service *service, int64_t patience, const char *why);

/* Both are 0 while there is no process. */
pid_t service_pid(const struct child_service *service);
size_t service_channel_count(const struct child_service *service);
/* NULL if there is no process, or if that channel has closed. */
struct channel *service_channel(const struct child_service *service, size_t index);
/* Changes when a process ends, so that a late answer is not sent to the next one. */
uint64_t service_incarnation(const struct child_service *service);
/* The processor time that the process has used, in milliseconds, or 0 if that is unknown. */
int64_t service_cpu_time(const struct child_service *service);
