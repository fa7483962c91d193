#include "keeper/children/service.h"

#include "base/deadline.h"
#include "keeper/children/child_log.h"
#include "os/spawn.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SERVICE_TAG 0x73727663
#define CHANNEL_END_TAG 0x63656e64

/* A process has this long from closing a channel to exiting. */
#define EXIT_PATIENCE_MS (3 * SECOND_MS)
#define EXIT_POLL_MS 5
#define FIRST_BACKOFF_MS 50
#define LONGEST_BACKOFF_MS (5 * SECOND_MS)
#define UNFIT_BACKOFF_MS MINUTE_MS
#define STABLE_AFTER_MS (30 * SECOND_MS)

/* The keeper's end of one channel. */
struct channel_end {
    uint32_t tag;
    struct child_service *service;
    struct channel *channel; /* NULL once it has closed */
};

struct child_service {
    uint32_t tag;
    struct event_base *base;
    const struct service_kind *kind;
    void *context;
    struct deadline starter, killer;
    struct event *reaper;
    struct child_log *log;
    int64_t backoff, started_at;
    bool is_retired;
    uint64_t incarnation;

    /* A process counts as present until it has been reaped and its channels read to the end. */
    struct process {
        pid_t pid;
        int64_t kill_at; /* 0: never */
        const char *kill_reason;
        bool killed, reaped;
        int wait_status;
        struct channel_end *ends;
        size_t channel_count, open_channels;
    } process;
};

static int program = -1;

bool service_open_program(struct error *error)
{
    char *path = program_find(GATEWAY_PROGRAM);
    program = open(path, O_PATH | O_CLOEXEC);
    if (program < 0)
        error_format(error, "cannot open %s: %s; install vaultproxy again", path, strerror(errno));
    free(path);
    return program >= 0;
}

int service_program(void)
{
    return program;
}

void service_kill(struct child_service *service, const char *why)
{
    struct process *process = &service->process;
    if (process->pid == 0 || process->reaped || process->killed)
        return;
    diag_log("killing %s, because %s", service->kind->name, why);
    process->killed = true;
    (void)kill(process->pid, SIGKILL);
}

void service_set_deadline(struct child_service *service, int64_t patience, const char *why)
{
    struct process *process = &service->process;
    const int64_t kill_at = clock_steady() + patience;
    if (process->pid == 0 || (process->kill_at != 0 && process->kill_at <= kill_at))
        return;
    process->kill_at = kill_at;
    process->kill_reason = why;
    deadline_set(&service->killer, patience);
}

/* Time in which the keeper itself was stopped is not held against the process. */
static void on_kill_time(void *owner)
{
    struct child_service *service = tag_check(owner, SERVICE_TAG);
    if (clock_overslept(service->process.kill_at)) {
        service->process.kill_at = 0;
        service_set_deadline(service, EXIT_PATIENCE_MS, service->process.kill_reason);
    } else {
        service_kill(service, service->process.kill_reason);
    }
}

static void report_exit(struct child_service *service, int status, const char *what)
{
    const struct service_kind *kind = service->kind;
    struct error how;
    error_format(&how, "%s %s", kind->name, what);
    if ((kind->on_exit != NULL && !kind->on_exit(service->context, status, how.text)) ||
        service->is_retired)
        return;
    if (clock_steady() - service->started_at > STABLE_AFTER_MS)
        service->backoff = FIRST_BACKOFF_MS;
    int64_t delay = status == IPC_EXIT_UNFIT ? UNFIT_BACKOFF_MS : service->backoff;
    diag_log("%s; starting another in %lld ms", how.text, (long long)delay);
    deadline_set(&service->starter, delay);
    service->backoff *= 2;
    if (service->backoff > LONGEST_BACKOFF_MS)
        service->backoff = LONGEST_BACKOFF_MS;
}

static void forget_process(struct child_service *service)
{
    deadline_clear(&service->killer);
    child_log_flush(service->log);
    free(service->process.ends);
    service->process = (struct process){0};
    service->incarnation++;
}

static void finish_if_gone(struct child_service *service)
{
    const int status = service->process.wait_status;
    if (!service->process.reaped || service->process.open_channels > 0)
        return;
    forget_process(service);
    char what[64] = "has ended";
    if (service->kind->on_exit != NULL && WIFEXITED(status))
        text_format(what, sizeof what, "exited with status %d", WEXITSTATUS(status));
    else if (service->kind->on_exit != NULL)
        text_format(what, sizeof what, "was killed by signal %d", WTERMSIG(status));
    report_exit(service, WIFEXITED(status) ? WEXITSTATUS(status) : SERVICE_NO_STATUS, what);
}

static void on_message(void *context, const struct ipc_message *message, int fd)
{
    (void)fd; /* The keeper's end of a channel takes no descriptors. */
    struct channel_end *end = tag_check(context, CHANNEL_END_TAG);
    struct child_service *service = end->service;
    size_t index = (size_t)(end - service->process.ends);
    if ((service->kind->may_send & IPC_BIT(message->type)) == 0 ||
        !service->kind->on_message(service->context, index, message))
        service_kill(service, "it sent a message that makes no sense");
}

static void on_close(void *context)
{
    struct channel_end *end = tag_check(context, CHANNEL_END_TAG);
    struct child_service *service = end->service;
    channel_free(end->channel);
    end->channel = NULL;
    service->process.open_channels--;
    if (!service->is_retired)
        service_set_deadline(service, EXIT_PATIENCE_MS, "one of its channels closed");
    finish_if_gone(service);
}

static void on_child_signal(evutil_socket_t number, short what, void *argument)
{
    (void)number, (void)what;
    struct child_service *service = tag_check(argument, SERVICE_TAG);
    struct process *process = &service->process;
    if (process->pid == 0 || process->reaped)
        return;
    process->reaped = waitpid(process->pid, &process->wait_status, WNOHANG) > 0;
    finish_if_gone(service);
}

static void adopt(struct child_service *service, pid_t pid, const int *fds, size_t count)
{
    static const struct channel_handler handler = {.on_message = on_message, .on_close = on_close};
    struct channel_end *ends = must_alloc(count * sizeof *ends);
    service->process =
        (struct process){.pid = pid, .ends = ends, .channel_count = count, .open_channels = count};
    for (size_t i = 0; i < count; i++) {
        ends[i] = (struct channel_end){CHANNEL_END_TAG, service,
                                       channel_new(service->base, fds[i], &handler, &ends[i])};
        channel_set_limit(ends[i].channel, service->kind->largest_message);
    }
    if (service->kind->on_start != NULL)
        service->kind->on_start(service->context);
}

static void on_start_time(void *owner)
{
    struct child_service *service = tag_check(owner, SERVICE_TAG);
    struct service_plan plan = service->kind->plan(service->context);
    char *argv[5] = {"vaultproxy", (char *)service->kind->word};
    size_t argc = 2;
    if (plan.argument[0] != '\0')
        argv[argc++] = plan.argument;
    if (plan.waive_seccomp)
        argv[argc] = "--waive-seccomp";
    const struct spawn_plan launch = {
        program, argv, child_log_fd(service->log), plan.channel_count, plan.files, plan.file_count};
    int *fds = must_alloc(plan.channel_count * sizeof *fds);
    struct error error;
    service->started_at = clock_steady();
    pid_t pid = spawn(&launch, fds, &error);
    if (pid > 0)
        adopt(service, pid, fds, plan.channel_count);
    else
        report_exit(service, SERVICE_NO_STATUS, error.text);
    free(fds);
}

void service_start(struct child_service *service)
{
    if (service->process.pid == 0)
        deadline_set(&service->starter, 0);
}

void service_stop(struct child_service *service)
{
    struct process *process = &service->process;
    const int64_t kill_at = clock_steady() + service->kind->linger_ms;
    deadline_clear(&service->starter);
    service->backoff = FIRST_BACKOFF_MS;
    for (size_t i = 0; i < process->channel_count; i++)
        channel_free(process->ends[i].channel);
    while (process->pid != 0 && !process->reaped && waitpid(process->pid, NULL, WNOHANG) == 0) {
        if (clock_steady() >= kill_at)
            (void)kill(process->pid, SIGKILL);
        (void)poll(NULL, 0, EXIT_POLL_MS);
    }
    forget_process(service);
}

void service_retire(struct child_service *service)
{
    service->is_retired = true;
    deadline_clear(&service->starter);
}

struct child_service *service_new(struct event_base *base, const struct service_kind *kind,
                                  void *context)
{
    struct child_service *service = must_alloc(sizeof *service);
    *service = (struct child_service){
        .tag = SERVICE_TAG,
        .base = base,
        .kind = kind,
        .context = context,
        .reaper = evsignal_new(base, SIGCHLD, on_child_signal, service),
        .log = child_log_new(base, stderr),
        .backoff = FIRST_BACKOFF_MS,
    };
    ENSURE(deadline_init(&service->starter, base, on_start_time, service) &&
           deadline_init(&service->killer, base, on_kill_time, service));
    ENSURE(service->reaper != NULL && event_add(service->reaper, NULL) == 0);
    return service;
}

void service_free(struct child_service *service)
{
    service_stop(service);
    deadline_free(&service->starter);
    deadline_free(&service->killer);
    event_free(service->reaper);
    child_log_free(service->log);
    service->tag = 0;
    free(service);
}

pid_t service_pid(const struct child_service *service)
{
    return service->process.pid;
}

size_t service_channel_count(const struct child_service *service)
{
    return service->process.channel_count;
}

struct channel *service_channel(const struct child_service *service, size_t index)
{
    return index < service->process.channel_count ? service->process.ends[index].channel : NULL;
}

uint64_t service_incarnation(const struct child_service *service)
{
    return service->incarnation;
}

int64_t service_cpu_time(const struct child_service *service)
{
    clockid_t clock = 0;
    struct timespec used;
    if (service->process.pid == 0 || service->process.reaped ||
        clock_getcpuclockid(service->process.pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return (used.tv_sec * SECOND_MS) + (used.tv_nsec / 1000000);
}
