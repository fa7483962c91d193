#include "sandbox/job.h"

#include "base/json.h"
#include "sandbox/git/ownership.h"
#include "sandbox/host/host.h"
#include "sandbox/init.h"
#include "sandbox/launch.h"
#include "sandbox/terminal/terminal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static const int handled[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1, SIGUSR2,
                              SIGALRM, SIGTSTP, SIGCONT, SIGWINCH, SIGTTOU, SIGTTIN};

struct watch {
    struct job *job;
    struct terminal terminal;
    int channel, signals;
    bool was_told_to_suspend, has_ended;
};

static void send_signal(const struct watch *watch, int number)
{
    (void)send(watch->channel, &number, sizeof number, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void on_signal(struct watch *watch)
{
    struct signalfd_siginfo info;
    if (read(watch->signals, &info, sizeof info) != sizeof info)
        return;
    int number = (int)info.ssi_signo;
    watch->was_told_to_suspend |= number == SIGTSTP;
    if (number == SIGWINCH || number == SIGCONT)
        terminal_resume(&watch->terminal);
    if (number != SIGWINCH && number != SIGTTOU && number != SIGTTIN)
        send_signal(watch, number);
}

/* A shell learns that its job is suspended only if we are. With no shell, nobody would wake us. */
static void on_suspended(struct watch *watch)
{
    if (!watch->terminal.is_raw && !watch->was_told_to_suspend)
        return;
    watch->was_told_to_suspend = false;
    terminal_suspend(&watch->terminal);
    (void)raise(SIGSTOP);
}

/* Returns false when init has gone. */
static bool on_report(struct watch *watch)
{
    struct job *job = watch->job;
    int status = 0;
    ssize_t count = receive_with_fd(watch->channel, &status, sizeof status,
                                    job->has_started ? NULL : &job->out);
    /* A signal that init left unread resets the socket, ahead of its last report. */
    if (count != sizeof status)
        return count < 0 && errno == ECONNRESET;
    if (!job->has_started) {
        job->has_started = true;
    } else if (WIFSTOPPED(status)) {
        on_suspended(watch);
    } else {
        job->wait_status = status;
        watch->has_ended = true;
    }
    return true;
}

static bool explain_loss(const struct job *job, struct error *error)
{
    if (watchdog_has_reason(job->watchdog, error))
        return false;
    if (job->has_started)
        return FAIL(error, "its sandbox was killed");
    return FAIL(error, "the sandbox could not be built, for the reason above. It needs bubblewrap "
                       "0.12 or later, and a system that lets users mount /proc in a namespace: "
                       "see vaultproxy-run(1). --no-isolation runs with no sandbox");
}

static bool attend(struct watch *watch, struct error *error)
{
    const struct job *job = watch->job;
    while (!watch->has_ended) {
        struct pollfd fds[4 + TERMINAL_POLL_COUNT] = {
            {.fd = job->session_owner->fd, .events = POLLIN},
            {.fd = watch->channel, .events = POLLIN},
            {.fd = watch->signals, .events = POLLIN},
            {.fd = job->watchdog->fd, .events = POLLIN}};
        int patience = terminal_prepare_poll(&watch->terminal, &fds[4]);
        (void)poll(fds, COUNT_OF(fds), patience);
        if (fds[3].revents != 0 && watchdog_has_reason(job->watchdog, error))
            return false;
        if (fds[0].revents != 0) {
            session_owner_read_reason(job->session_owner, error);
            return false;
        }
        terminal_carry(&watch->terminal, &fds[4]);
        if (fds[2].revents != 0)
            on_signal(watch);
        if (fds[1].revents != 0 && !on_report(watch))
            return explain_loss(job, error);
    }
    return true;
}

static _Noreturn void become_sandbox(const struct watch *watch, const struct launch *launch,
                                     const sigset_t *mask)
{
    struct error error;
    /* The sandbox leaves our process group, where kill(0) would reach the host's processes. */
    ENSURE(setsid() >= 0);
    terminal_substitute(&watch->terminal);
    (void)sigprocmask(SIG_SETMASK, mask, NULL);
    if (watch->job->netns != NULL)
        ownership_adopt(&watch->job->view->writable);
    if (!cgroup_enter(watch->job->cgroup, &error) ||
        (watch->job->netns != NULL && !netns_enter(watch->job->netns, &error))) {
        diag_log("%s", error.text);
        _exit(EXIT_FAILURE);
    }
    launch_exec(launch);
}

/* Takes CHANNEL. Returns the process id, or -1. */
static pid_t start(struct watch *watch, int channel, const sigset_t *mask, struct error *error)
{
    const struct job *job = watch->job;
    struct launch launch = {0};
    struct init_orders orders;
    memset(&orders, 0, sizeof orders);
    orders.limits = job->plan->limits;
    /* The rlimit is set higher, so that the cgroup, which counts its refusals, refuses first. */
    orders.limits.processes += job->cgroup->path != NULL;
    orders.terminal = watch->terminal.first;
    orders.isolated = job->plan->isolated;
    orders.has_out = job->plan->out != NULL;
    pid_t pid = -1;
    if (launch_prepare(&launch, job->plan, job->view, job->session_owner->session, channel,
                       error)) {
        terminal_resume(&watch->terminal);
        if (send_with_fd(watch->channel, &orders, sizeof orders, job->watchdog->fd))
            pid = fork();
        if (pid == 0)
            become_sandbox(watch, &launch, mask);
        if (pid < 0)
            error_format(error, "cannot start the sandbox: %s", strerror(errno));
    }
    launch_free(&launch);
    return pid;
}

bool job_run(struct job *job, struct error *error)
{
    struct watch watch = {.job = job};
    int fds[2];
    job->out = -1;
    if (!terminal_open(&watch.terminal, error) ||
        !terminal_take_questions(&watch.terminal, job->plan->paths,
                                 json_text(job->session_owner->session, "id"), error))
        return false;
    sigset_t set;
    sigset_t mask;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&set, handled[i]);
    watch.signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (watch.signals < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0)
        return FAIL(error, "cannot start the sandbox: %s", strerror(errno));
    watch.channel = fds[0];
    /*
     * The signals stay blocked afterwards, so that a second Ctrl-C does not cut the report short.
     */
    (void)sigprocmask(SIG_BLOCK, &set, &mask);
    pid_t pid = start(&watch, fds[1], &mask, error);
    bool ok = pid > 0 && attend(&watch, error);
    /* Init exits when its channel closes, and bubblewrap exits once the sandbox is empty. */
    close(watch.channel);
    if (pid > 0 && !job->has_started)
        (void)kill(pid, SIGKILL);
    if (pid > 0)
        (void)waitpid(pid, NULL, 0);
    terminal_close(&watch.terminal);
    if (cgroup_ran_out_of_memory(job->cgroup))
        ok = FAIL(error, "its processes and temporary files together reached the limit `memory`");
    close(watch.signals);
    return ok;
}
