#include "sandbox/session_owner.h"

#include "base/encode.h"
#include "base/file.h"
#include "base/json.h"
#include "client/client.h"
#include "os/socket.h"
#include "policy/config/tenant.h"
#include "sandbox/autostart.h"
#include "sandbox/directory_labels.h"
#include "sandbox/host/host.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MS 200
#define POLLS_PER_LISTING 5
#define FINISH_PATIENCE_MS 5000

struct duty {
    const struct plan *plan;
    const struct view *view;
    const struct texts *writable;
    const struct cgroup *cgroup;
    const char *socket_path;
    int fd;
    pid_t run;
    char target[64]; /* of the session, in the control API */
    size_t labels_marked;
    json_t *known_files; /* a set of those that `run` hid at the start */
};

static json_t *call(const struct duty *duty, const char *method, const char *target,
                    const json_t *body, struct error *error)
{
    struct client_request request = {
        .method = method, .target = target, .body = body, .never_prompts = true};
    return client_call(duty->plan->paths, &request, error);
}

/* A halt of one credential leaves the command running. */
static bool check_halts(const struct duty *duty, const json_t *session, struct error *error)
{
    char target[64];
    text_format(target, sizeof target, "/v1/halts?session=%.*s",
                SLICE_ARG(slice_of(json_text(session, "id"))));
    json_t *halts = call(duty, "GET", target, NULL, error);
    /* A proxy that has run since before an upgrade may not know the parameter. */
    if (halts == NULL)
        halts = call(duty, "GET", "/v1/halts", NULL, error);
    struct slice owner = slice_of(json_text(session, "owner"));
    bool is_halted = false;
    for (size_t i = 0; i < json_array_size(halts); i++) {
        const json_t *halt = json_array_get(halts, i);
        const char *whose = json_text(halt, "owner");
        const char *tenant = json_text(halt, "tenant");
        is_halted |= json_text(halt, "credential") == NULL &&
                     (whose == NULL || slice_is(owner, whose)) &&
                     (tenant == NULL || slice_is(tenant_of(owner), tenant));
    }
    json_decref(halts);
    return !is_halted || FAIL(error, "the proxy is halted; `vaultctl resume` lifts that");
}

static bool mark(struct duty *duty, const json_t *session, struct error *error)
{
    const json_t *labels = json_object_get(session, "labels");
    if (json_array_size(labels) <= duty->labels_marked)
        return true;
    if (!directory_labels_add(duty->plan->paths, duty->writable, labels, error))
        return false;
    duty->labels_marked = json_array_size(labels);
    return true;
}

/* While the proxy gives no answer, as during a restart, the command goes on with no network. */
static bool may_go_on(struct duty *duty, struct error *reason)
{
    json_t *session = call(duty, "GET", duty->target, NULL, reason);
    const char *state = json_text(session, "state");
    bool ok = session == NULL ||
              (mark(duty, session, reason) && check_halts(duty, session, reason) &&
               (slice_is(slice_of(state), "active") || FAIL(reason, "its session is %s", state)));
    json_decref(session);
    return ok;
}

/* Lists every owner's credentials that read a file or run a command, and perhaps others. */
static json_t *list_local_credentials(const struct duty *duty, struct error *error)
{
    struct client_request request = {
        .method = "GET", .target = "/v1/credentials?local=true", .never_prompts = true};
    json_t *credentials = client_list(duty->plan->paths, &request, error);
    /* A proxy that has run since before an upgrade may not know the parameter. */
    return credentials != NULL ? credentials : client_list_credentials(duty->plan->paths, error);
}

/* The running proxy may have other paths than we were given. */
static json_t *list_secret_files(const struct duty *duty, struct error *error)
{
    json_t *status = call(duty, "GET", "/v1/status", NULL, error);
    json_t *credentials = status != NULL ? list_local_credentials(duty, error) : NULL;
    json_t *lists = credentials != NULL
                        ? json_pack("{s[] s[] s[]}", "secret_files", "credential_files", "commands")
                        : NULL;
    json_t *files = json_object_get(lists, "credential_files");
    for (size_t i = 0; i < json_array_size(credentials); i++) {
        const json_t *credential = json_array_get(credentials, i);
        (void)json_array_append(files, json_object_get(credential, "file"));
        (void)json_array_append(files, json_object_get(credential, "token_file"));
        (void)json_array_append(json_object_get(lists, "commands"),
                                json_object_get(credential, "command"));
    }
    (void)json_array_extend(json_object_get(lists, "secret_files"),
                            json_object_get(status, "files"));
    (void)json_array_extend(json_object_get(lists, "secret_files"), files);
    json_decref(credentials);
    json_decref(status);
    return lists;
}

/* A new secret file cannot be hidden from a running sandbox, so that must be stopped. */
static bool check_new_files(const struct duty *duty, struct error *reason)
{
    json_t *lists = duty->plan->isolated ? list_secret_files(duty, reason) : NULL;
    const json_t *files = json_object_get(lists, "secret_files");
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(files); i++) {
        const char *path = json_string_value(json_array_get(files, i));
        if (path != NULL && json_object_get(duty->known_files, path) == NULL &&
            view_reaches(duty->view, path))
            ok = FAIL(
                reason,
                "the proxy now reads a secret from %s, which is not hidden from it: start it again",
                path);
    }
    json_decref(lists);
    return ok;
}

/* Returns when `run` has ended or has no more need of the session. */
static void watch(struct duty *duty)
{
    struct pollfd run = {.fd = duty->fd, .events = POLLIN};
    struct error reason;
    for (unsigned polls = 1; poll(&run, 1, POLL_MS) <= 0; polls++) {
        if (may_go_on(duty, &reason) &&
            (polls % POLLS_PER_LISTING != 0 || check_new_files(duty, &reason)))
            continue;
        (void)!file_write_fd(duty->fd, slice_of(reason.text));
        /* `run` may be suspended, with some of the sandbox's processes still running. */
        do {
            if (getppid() == duty->run)
                (void)kill(duty->run, SIGCONT);
        } while (poll(&run, 1, POLL_MS) <= 0);
    }
}

static bool prepare_listener(const struct duty *duty, struct error *error)
{
    if (duty->socket_path == NULL)
        return true;
    char *directory = file_parent(duty->socket_path);
    bool ok = file_make_directory(directory, 0700, error);
    free(directory);
    return ok && (json_object_set_new(duty->plan->order, "listen",
                                      json_sprintf(UNIX_PREFIX "%s", duty->socket_path)) == 0 ||
                  FAIL(error, "the state directory's path is not UTF-8: rename it"));
}

static json_t *create(struct duty *duty, struct error *error)
{
    if (!prepare_listener(duty, error))
        return NULL;
    /* A path that is not UTF-8 gives no project, and so no answers that outlast the session. */
    (void)json_object_set_new(duty->plan->order, "project", json_string(duty->plan->project));
    json_t *lists = list_secret_files(duty, error);
    json_t *session =
        lists != NULL ? call(duty, "POST", "/v1/sessions", duty->plan->order, error) : NULL;
    (void)json_object_update(session, lists);
    json_decref(lists);
    if (session == NULL)
        return NULL;
    const json_t *files = json_object_get(session, "secret_files");
    duty->known_files = json_object();
    for (size_t i = 0; i < json_array_size(files); i++)
        (void)json_object_set(duty->known_files, json_string_value(json_array_get(files, i)),
                              json_true());
    text_format(duty->target, sizeof duty->target, "/v1/sessions/%s", json_text(session, "id"));
    return session;
}

/* Sends one line: the session, or why there is none. The reason need not be UTF-8. */
static void announce(const struct duty *duty, const json_t *session, const struct error *error)
{
    struct buf line = {.secret = true};
    if (session != NULL)
        json_write(&line, session, JSON_COMPACT);
    else
        buf_printf(&line, "!%s", error->text);
    buf_add_byte(&line, '\n');
    (void)!file_write_fd(duty->fd, buf_slice(&line));
    buf_free(&line);
}

static void end_session(struct duty *duty)
{
    struct error error;
    json_t *session = call(duty, "DELETE", duty->target, NULL, &error);
    if (session == NULL)
        diag_log("warning: session %s is not revoked: %s", path_last_name(duty->target),
                 error.text);
    else if (!mark(duty, session, &error))
        diag_log("warning: the session's labels are not remembered: %s", error.text);
    json_decref(session);
}

/* Whoever reads the errors of `run` would otherwise wait for us. Our output is /dev/null. */
static void on_left_behind(int number)
{
    (void)number;
    (void)dup2(STDOUT_FILENO, STDERR_FILENO);
}

static _Noreturn void serve(struct duty *duty)
{
    struct error error;
    int hold = autostart_join(duty->plan->paths, &error);
    json_t *session = hold >= 0 ? create(duty, &error) : NULL;
    /* The signals are ignored only now, or a proxy that was started above would ignore them too. */
    ignore_requests_to_end();
    (void)signal(SIGUSR1, on_left_behind);
    bool ok = session != NULL && check_halts(duty, session, &error) && mark(duty, session, &error);
    announce(duty, ok ? session : NULL, &error);
    if (ok)
        watch(duty);
    if (session != NULL)
        end_session(duty);
    cgroup_remove(duty->cgroup);
    if (duty->socket_path != NULL) {
        (void)unlink(duty->socket_path);
        (void)rmdir(file_parent(duty->socket_path));
    }
    if (hold >= 0)
        autostart_leave(duty->plan->paths, hold);
    _exit(EXIT_SUCCESS);
}

static bool read_session(struct session_owner *session_owner, struct error *error)
{
    struct buf line = {.secret = true};
    /* The session owner may add a reason at any time, which must stay unread. */
    for (char block[4096]; !slice_ends(buf_slice(&line), "\n") && !line.failed;) {
        ssize_t count = recv(session_owner->fd, block, sizeof block, MSG_PEEK);
        if (count <= 0)
            break;
        size_t wanted = slice_find(slice_make(block, (size_t)count), '\n') + 1;
        count = read(session_owner->fd, block, size_min(wanted, (size_t)count));
        buf_add(&line, slice_make(block, count > 0 ? (size_t)count : 0));
    }
    struct slice text = buf_slice(&line);
    if (text.len == 0)
        error_format(error, "the process that creates the session has died");
    else if (slice_take_prefix(&text, "!"))
        error_format(error, "%.*s", SLICE_ARG(slice_head(text, text.len - 1)));
    else
        session_owner->session = json_read(text, error);
    buf_free(&line);
    return session_owner->session != NULL;
}

bool session_owner_start(struct session_owner *session_owner, const struct plan *plan,
                         const struct view *view, const struct texts *writable,
                         const struct cgroup *cgroup, struct error *error)
{
    char name[13];
    random_hex(name, sizeof name);
    if (plan->isolated)
        session_owner->socket_path = must_format("%s/run/%s/sock", plan->paths->home, name);
    struct duty duty = {.plan = plan,
                        .view = view,
                        .writable = writable,
                        .cgroup = cgroup,
                        .socket_path = session_owner->socket_path,
                        .run = getpid()};
    session_owner->pid = fork_detached("vaultproxy-ward", SOCK_STREAM, &duty.fd, error);
    if (session_owner->pid == 0)
        serve(&duty);
    session_owner->fd = duty.fd;
    return session_owner->pid > 0 && read_session(session_owner, error);
}

void session_owner_read_reason(const struct session_owner *session_owner, struct error *reason)
{
    ssize_t count = read(session_owner->fd, reason->text, sizeof reason->text - 1);
    if (count > 0)
        reason->text[count] = '\0';
    else
        error_format(reason,
                     "the process that watches its session has died; run `vaultctl session "
                     "revoke %s`",
                     json_text(session_owner->session, "id"));
}

void session_owner_finish(struct session_owner *session_owner)
{
    if (session_owner->pid <= 0)
        return;
    (void)shutdown(session_owner->fd, SHUT_WR);
    /* With no events asked for, this waits for the session owner's end to close. */
    if (poll(&(struct pollfd){.fd = session_owner->fd}, 1, FINISH_PATIENCE_MS) != 0) {
        (void)waitpid(session_owner->pid, NULL, 0);
    } else {
        diag_log("warning: the proxy does not answer, so the session may not be revoked yet");
        (void)kill(session_owner->pid, SIGUSR1);
    }
    close(session_owner->fd);
    session_owner->pid = 0;
}

void session_owner_free(struct session_owner *session_owner)
{
    session_owner_finish(session_owner);
    json_decref(session_owner->session);
    free(session_owner->socket_path);
}
