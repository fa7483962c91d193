#include "sandbox/init.h"

#include "base/clock.h"
#include "base/file.h"
#include "sandbox/git/kept_hooks.h"
#include "sandbox/git/unsaved.h"
#include "sandbox/home/files.h"
#include "sandbox/home/mounts.h"
#include "sandbox/host/host.h"
#include "sandbox/net/netns.h"
#include "sandbox/plan.h"
#include "sandbox/ssh/agent_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* What lay around the checkout before the command started; NULL without isolation. */
static struct texts *around;
static struct kept_hooks hooks;

static _Noreturn void give_up(const char *what)
{
    diag_log("cannot %s in the sandbox: %s", what, strerror(errno));
    _exit(EXIT_FAILURE);
}

/* GRACE is how far the hard limit lies above the soft one. */
static void lower_limit(__rlimit_resource_t resource, uint64_t value, uint64_t grace)
{
    struct rlimit limit;
    if (value == 0 || getrlimit(resource, &limit) != 0)
        return;
    limit.rlim_cur = size_min(limit.rlim_cur, value);
    limit.rlim_max = size_min(limit.rlim_max, value + grace);
    if (setrlimit(resource, &limit) != 0)
        give_up("set a limit");
}

static _Noreturn void become_command(char **command, const struct init_orders *orders,
                                     const sigset_t *mask)
{
    /* The command gets its own process group, since a session leader's cannot be suspended. */
    if (setpgid(0, 0) != 0 || (orders->terminal >= 0 && tcsetpgrp(orders->terminal, getpid()) != 0))
        give_up("take the terminal");
    (void)sigprocmask(SIG_SETMASK, mask, NULL);
    lower_limit(RLIMIT_CPU, (uint64_t)((orders->limits.cpu + SECOND_MS - 1) / SECOND_MS), 1);
    /* The limit is not RLIMIT_AS, because runtimes reserve far more address space than they use. */
    lower_limit(RLIMIT_DATA, orders->limits.memory, 0);
    if (orders->isolated)
        lower_limit(RLIMIT_NPROC, orders->limits.processes, 0);
    execvp(command[0], command);
    int cause = errno;
    diag_log("cannot run %s: %s", command[0], strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static bool make_mounts(struct error *error)
{
    struct buf places = {0};
    char *directory = getcwd(NULL, 0);
    if (directory == NULL)
        give_up("find the working directory");
    if (unshare(CLONE_NEWNS) != 0) {
        free(directory);
        return FAIL(error,
                    "cannot make mounts in the sandbox: %s. If AppArmor denies capabilities to "
                    "bwrap's children, as on Ubuntu, load the profile in vaultproxy-run(1)",
                    strerror(errno));
    }
    bool ok = file_read(INIT_PLACES, &places, error) && mounts_merge("/etc", INIT_ETC, error);
    struct slice rest = buf_slice(&places);
    const char *home = rest.len > 0 ? slice_cut(&rest, '\0').ptr : NULL;
    ok = ok && (home == NULL || mounts_place_home(INSIDE_HOME, home, rest, error));
    /* The working directory may be in a mount that is now covered. */
    if (ok && chdir(directory) != 0)
        give_up("enter the working directory");
    buf_free(&places);
    free(directory);
    return ok;
}

/* Emptying the permitted set empties the ambient one too. */
static void drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    for (unsigned long each = 0; prctl(PR_CAPBSET_READ, each) >= 0; each++) {
        if (prctl(PR_CAPBSET_DROP, each) != 0)
            give_up("drop a capability");
    }
    if (syscall(SYS_capset, &header, none) != 0)
        give_up("drop capabilities");
}

static bool furnish(struct error *error)
{
    struct buf variables = {0};
    struct buf files = {0};
    bool ok = file_read(INIT_VARIABLES, &variables, error) && file_read(INIT_FILES, &files, error);
    for (struct slice rest = buf_slice(&variables); ok && rest.len > 0;) {
        if (putenv(must_strdup(slice_cut(&rest, '\0').ptr)) != 0)
            give_up("set a variable");
    }
    if (ok)
        files_unpack(buf_slice(&files), getenv("HOME"));
    buf_free(&variables);
    buf_free(&files);
    return ok;
}

/* No file that a sandbox wrote is read until the capabilities are gone and the filter is on. */
static bool isolate(struct error *error)
{
    if (!make_mounts(error))
        return false;
    drop_capabilities();
    return filter_install(error) && furnish(error) &&
           (access(AGENT_DIRECTORY, F_OK) != 0 || agent_socket_start(NETNS_PROXY_PORT, error));
}

static void report_to_watchdog(int watchdog)
{
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    if (self < 0 || !send_with_fd(watchdog, "", 1, self))
        give_up("reach the watchdog from");
}

static void report_ready(int channel, bool has_out)
{
    int zero = 0;
    int out = has_out ? open(INSIDE_OUT, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if ((has_out && out < 0) || !send_with_fd(channel, &zero, sizeof zero, out))
        give_up("reach `run` from");
}

/* Returns whether the command is still there. */
static bool reap(int channel, int children, pid_t command)
{
    struct signalfd_siginfo ignored;
    (void)!read(children, &ignored, sizeof ignored);
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != command)
            continue;
        if (around != NULL && !WIFSTOPPED(status)) {
            unsaved_report(around);
            kept_hooks_save(&hooks);
        }
        (void)send(channel, &status, sizeof status, MSG_NOSIGNAL);
        if (!WIFSTOPPED(status))
            return false;
    }
    return true;
}

/* Returns whether `run` is still there. What a terminal would send goes to the whole group. */
static bool pass_signal(int channel, pid_t command)
{
    int number = 0;
    if (recv(channel, &number, sizeof number, 0) != sizeof number)
        return false;
    bool is_for_group =
        number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGCONT;
    if (!is_for_group || kill(-command, number) != 0)
        (void)kill(command, number);
    return true;
}

static void attend(int channel, pid_t command)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    int children = signalfd(-1, &child, SFD_NONBLOCK);
    struct pollfd fds[] = {{.fd = channel, .events = POLLIN}, {.fd = children, .events = POLLIN}};
    for (bool goes_on = children >= 0; goes_on;) {
        if (poll(fds, COUNT_OF(fds), -1) > 0)
            goes_on = fds[1].revents != 0 ? reap(channel, children, command)
                                          : pass_signal(channel, command);
    }
}

void init_main(char **argv)
{
    struct init_orders orders;
    struct error error;
    uint64_t number = 0;
    int watchdog = -1;
    diag_set_program("vaultproxy");
    if (!slice_to_number(slice_of(argv[0]), INT_MAX, &number) || number <= STDERR_FILENO ||
        argv[1] == NULL ||
        receive_with_fd((int)number, &orders, sizeof orders, &watchdog) != sizeof orders) {
        diag_log(INIT_WORD " is only for `vaultproxy run` to start");
        _exit(EXIT_FAILURE);
    }
    int channel = (int)number;
    report_to_watchdog(watchdog);
    close_all_but(channel);
    /* The command must not get at our socket through /proc. */
    if (prctl(PR_SET_DUMPABLE, 0) != 0 || fcntl(channel, F_SETFD, FD_CLOEXEC) != 0)
        give_up("protect init");
    if ((getsid(0) != getpid() && setsid() < 0) ||
        (orders.terminal >= 0 && ioctl(orders.terminal, TIOCSCTTY, 0) != 0))
        give_up("start a session");
    if (orders.isolated && !isolate(&error)) {
        diag_log("%s", error.text);
        _exit(EXIT_FAILURE);
    }
    if (orders.isolated) {
        kept_hooks_restore(&hooks);
        around = must_alloc(sizeof *around);
        unsaved_list(around);
    }
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    (void)sigprocmask(SIG_SETMASK, &all, &mask);
    report_ready(channel, orders.has_out);
    pid_t command = fork();
    if (command < 0)
        give_up("start a process");
    if (command == 0)
        become_command(&argv[1], &orders, &mask);
    attend(channel, command);
    /* Without a PID namespace, the command's process group is all that init can find. */
    (void)kill(-command, SIGKILL);
    _exit(EXIT_SUCCESS);
}
