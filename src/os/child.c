#include "os/child.h"

#include "base/clock.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILD_TAG 0x63686c64
#define CATCH_UP_MS SECOND_MS

static int kept_stderr = STDERR_FILENO;

struct child {
    uint32_t tag;
    pid_t pid;                     /* 0 if it never started, or has been reaped */
    struct event *writer, *reader; /* each owns its descriptor; NULL once that is closed */
    struct event *reaper, *deadline;
    int64_t due_at;
    struct buf input, output;
    struct error failure; /* the first; empty if there is none */
    child_done *done;
    void *context;
};

static void close_pipe(struct event **event)
{
    if (*event == NULL)
        return;
    int fd = event_get_fd(*event);
    event_free(*event);
    close(fd);
    *event = NULL;
}

static void give_up(struct child *child, const char *why)
{
    if (child->failure.text[0] == '\0')
        error_format(&child->failure, "%s", why);
    if (child->pid != 0)
        (void)kill(-child->pid, SIGKILL);
    close_pipe(&child->reader);
}

void child_cancel(struct child *child)
{
    give_up(child, "was cancelled");
}

static void read_output(struct child *child)
{
    char block[4096];
    ssize_t count = 1;
    while (child->reader != NULL && count > 0) {
        count = read(event_get_fd(child->reader), block, sizeof block);
        if (count > 0)
            buf_add(&child->output, slice_make(block, (size_t)count));
        else if (count == 0 || errno != EAGAIN)
            close_pipe(&child->reader);
        if (child->output.failed)
            give_up(child, "wrote too much");
    }
    explicit_bzero(block, sizeof block);
}

static void finish(struct child *child)
{
    close_pipe(&child->writer);
    close_pipe(&child->reader);
    event_free(child->reaper);
    event_free(child->deadline);
    child->done(child->context, &child->output,
                child->failure.text[0] != '\0' ? &child->failure : NULL);
    buf_free(&child->input);
    buf_free(&child->output);
    child->tag = 0;
    free(child);
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    read_output(tag_check(argument, CHILD_TAG));
}

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    (void)what;
    struct child *child = tag_check(argument, CHILD_TAG);
    ssize_t count = write(fd, buf_slice(&child->input).ptr, buf_len(&child->input));
    if (count > 0)
        buf_drop(&child->input, (size_t)count);
    if (buf_len(&child->input) == 0 || (count < 0 && errno != EAGAIN))
        close_pipe(&child->writer);
}

/* Its exit ends the run, not the end of its output: an agent that it started may keep the pipe. */
static void on_child_signal(evutil_socket_t number, short what, void *argument)
{
    (void)number, (void)what;
    struct child *child = tag_check(argument, CHILD_TAG);
    int status = 0;
    if (child->pid == 0 || waitpid(child->pid, &status, WNOHANG) <= 0)
        return;
    child->pid = 0;
    read_output(child);
    if (child->failure.text[0] == '\0' && WIFSIGNALED(status))
        error_format(&child->failure, "was killed by signal %d", WTERMSIG(status));
    else if (child->failure.text[0] == '\0' && WEXITSTATUS(status) != 0)
        error_format(&child->failure, "exited with status %d", WEXITSTATUS(status));
    finish(child);
}

static void set_deadline(struct child *child, int64_t ms)
{
    struct timeval patience = clock_timeval(ms);
    child->due_at = clock_steady() + ms;
    ENSURE(event_add(child->deadline, &patience) == 0);
}

static void on_deadline(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct child *child = tag_check(argument, CHILD_TAG);
    /* It may have finished while we were stopped, with a token that cannot be had again. */
    if (child->pid != 0 && clock_overslept(child->due_at)) {
        set_deadline(child, CATCH_UP_MS);
        return;
    }
    give_up(child, "did not finish in time");
    if (child->pid == 0)
        finish(child);
}

/* Returns 0 or an error number. */
static int spawn(const struct child_plan *plan, int input, int output, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t process;
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    ENSURE(posix_spawn_file_actions_init(&files) == 0 &&
           posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO) == 0 &&
           posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) == 0 &&
           posix_spawn_file_actions_adddup2(&files, kept_stderr, STDERR_FILENO) == 0 &&
           posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1) == 0 &&
           posix_spawn_file_actions_addchdir_np(&files, "/") == 0);
    ENSURE(plan->keeps_stderr ||
           posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0);
    ENSURE(posix_spawnattr_init(&process) == 0 &&
           posix_spawnattr_setsigmask(&process, &none) == 0 &&
           posix_spawnattr_setsigdefault(&process, &all) == 0 &&
           posix_spawnattr_setflags(&process, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
                                                  POSIX_SPAWN_SETSIGDEF) == 0);
    int cause = posix_spawnp(pid, plan->argv[0], &files, &process, (char *const *)plan->argv,
                             (char *const *)plan->environment);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&process);
    return cause;
}

/* Returns the child's end, or -1. */
static int open_pipe(struct child *child, bool is_input)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    struct event *event = event_new(event_get_base(child->deadline), ends[is_input],
                                    (short)((is_input ? EV_WRITE : EV_READ) | EV_PERSIST),
                                    is_input ? on_writable : on_readable, child);
    ENSURE(fcntl(ends[is_input], F_SETFL, O_NONBLOCK) == 0);
    ENSURE(event != NULL && event_add(event, NULL) == 0);
    *(is_input ? &child->writer : &child->reader) = event;
    return ends[!is_input];
}

static int launch(struct child *child, const struct child_plan *plan)
{
    if (child->input.failed)
        return ENOMEM;
    int input = open_pipe(child, true);
    int output = input >= 0 ? open_pipe(child, false) : -1;
    int cause = output >= 0 ? spawn(plan, input, output, &child->pid) : errno;
    if (input >= 0)
        close(input);
    if (output >= 0)
        close(output);
    return cause;
}

struct child *child_start(struct event_base *base, const struct child_plan *plan, child_done *done,
                          void *context)
{
    struct child *child = must_alloc(sizeof *child);
    *child = (struct child){
        .tag = CHILD_TAG,
        .reaper = evsignal_new(base, SIGCHLD, on_child_signal, child),
        .deadline = evtimer_new(base, on_deadline, child),
        .input.secret = true,
        .output = {.secret = true, .limit = plan->largest_output},
        .done = done,
        .context = context,
    };
    ENSURE(child->reaper != NULL && child->deadline != NULL && event_add(child->reaper, NULL) == 0);
    buf_add(&child->input, plan->input);
    int cause = launch(child, plan);
    if (cause != 0) {
        child->pid = 0;
        error_format(&child->failure, "could not be started: %s", strerror(cause));
    }
    set_deadline(child, cause == 0 ? plan->patience : 0);
    return child;
}

const char **child_environment(const char *const *prefixes, size_t count, bool wanted)
{
    size_t size = 0;
    while (environ[size] != NULL)
        size++;
    const char **chosen = must_alloc((size + 1) * sizeof *chosen);
    for (size_t from = 0, to = 0; from < size; from++) {
        bool matches = false;
        for (size_t i = 0; i < count; i++)
            matches |= slice_starts(slice_of(environ[from]), prefixes[i]);
        if (matches == wanted)
            chosen[to++] = environ[from];
    }
    return chosen;
}

const char **child_bare_environment(void)
{
    static const char *const options[] = {
        "ASAN_OPTIONS=", "UBSAN_OPTIONS=", "LSAN_OPTIONS=", "TSAN_OPTIONS="};
    return child_environment(options, COUNT_OF(options), true);
}

void child_set_stderr(int fd)
{
    kept_stderr = fd;
}

int child_stderr(void)
{
    return kept_stderr;
}
