/* Finds a vendor's login program, and has `vaultproxy` run it in a sandbox. */
#include "base/file.h"
#include "policy/yaml/node.h"
#include "sandbox/host/host.h"
#include "sandbox/login.h"
#include "vault/vaultctl/vendor_login/vendor_login.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_TIMEOUT "10m"
#define LONGEST_CONSTANT 256

char *login_program_find(const struct subscription *subscription, struct error *error)
{
    const char *name = subscription_first(subscription, "command")->text.ptr;
    for (struct slice rest = slice_of(getenv("PATH")); rest.len > 0;) {
        struct slice directory = slice_cut(&rest, ':');
        char *path = must_format("%.*s/%s", SLICE_ARG(directory), name);
        if (slice_starts(directory, "/") && access(path, X_OK) == 0)
            return path;
        free(path);
    }
    error_format(error, "this login is done by `%s`, which is not on PATH: install it first", name);
    return NULL;
}

/* The text between START and the next quotation mark in the file, or NULL. */
static json_t *search_file(const char *path, struct slice start)
{
    struct buf text = {0};
    json_t *found = NULL;
    if (read_plain_file(path, &text)) {
        struct slice all = buf_slice(&text);
        struct slice rest = slice_skip(all, slice_search(all, start) + start.len);
        struct slice value = slice_cut(&rest, '"');
        if (value.len <= LONGEST_CONSTANT && text_is_word(value, "_.-"))
            found = json_stringn(value.ptr, value.len);
    }
    buf_free(&text);
    return found;
}

static json_t *search_beside(const char *program, struct slice start)
{
    char *real = realpath(program, NULL);
    char *parent = file_parent(real != NULL ? real : program);
    DIR *directory = opendir(parent);
    json_t *found = NULL;
    for (const struct dirent *entry;
         found == NULL && directory != NULL && (entry = directory_next(directory)) != NULL;) {
        char *path = must_format("%s/%s", parent, entry->d_name);
        if (slice_ends(slice_of(path), ".js"))
            found = search_file(path, start);
        free(path);
    }
    if (directory != NULL)
        closedir(directory);
    free(parent);
    free(real);
    return found;
}

bool login_program_search(const struct subscription *subscription, const char *program,
                          json_t *body, struct error *error)
{
    for (const struct node *item = subscription_first(subscription, "program_has"); item != NULL;
         item = item->next) {
        json_t *value = search_beside(program, item->text);
        if (value == NULL)
            return FAIL(error,
                        "a refresh needs the %s of %s, which is not in the files beside it: put "
                        "the program that npm installs first on PATH, not a wrapper",
                        item->key->text.ptr, program);
        json_put(body, item->key->text.ptr, value);
    }
    return true;
}

static void list_arguments(const struct subscription *subscription, const struct args *args,
                           struct texts *argv)
{
    const struct paths *paths = args_paths(args);
    bool by_device = args_has(args, "device");
    char *profile = must_format(LOGIN_PROFILE_PREFIX "%s", subscription->name);
    const char *const fixed[LOGIN_COMMAND] = {
        [LOGIN_HOME] = paths->home,
        [LOGIN_CONFIG] = paths->config,
        [LOGIN_KEY_FILE] = paths->key_file,
        [LOGIN_PASSPHRASE_FILE] = paths->passphrase_file,
        [LOGIN_PROFILE] = profile,
        [LOGIN_TIMEOUT] = args_has(args, "timeout") ? args_value(args, "timeout") : DEFAULT_TIMEOUT,
        [LOGIN_PORT] = by_device ? NULL : subscription_text(subscription, "port"),
        [LOGIN_LEAVES] = subscription_text(subscription, "leaves"),
    };
    char *self = realpath("/proc/self/exe", NULL);
    ENSURE(self != NULL);
    char *directory = file_parent(self);
    texts_take(argv, must_format("%s/vaultproxy", directory));
    texts_add(argv, LOGIN_WORD);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        texts_add(argv, fixed[i] != NULL ? fixed[i] : "");
    for (const struct node *word =
             subscription_first(subscription, by_device ? "device_command" : "command");
         word != NULL; word = word->next)
        texts_add(argv, word->text.ptr);
    free(directory);
    free(self);
    free(profile);
}

static _Noreturn void become_sandbox(char **argv, int output)
{
    /* Nobody would store the tokens of a login that outlived us. */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && signal(SIGPIPE, SIG_DFL) != SIG_ERR &&
        dup2(output, STDOUT_FILENO) == STDOUT_FILENO)
        execv(argv[0], argv);
    diag_log("cannot run %s: %s", argv[0], strerror(errno));
    _exit(EXIT_FAILURE);
}

/*
 * A program that prints its token talks to the user on the same stream, so that is shown as far as
 * the token's PREFIX. With no prefix, nothing is.
 */
static void read_output(int fd, const char *prefix, struct buf *output)
{
    char block[4096];
    bool is_shown = prefix != NULL;
    for (ssize_t count; (count = read(fd, block, sizeof block)) > 0 && !output->failed;) {
        size_t shown = buf_len(output);
        buf_add(output, slice_make(block, (size_t)count));
        if (!is_shown)
            continue;
        size_t from = shown - size_min(shown, strlen(prefix));
        size_t end = from + slice_search(slice_skip(buf_slice(output), from), slice_of(prefix));
        (void)!file_write_fd(STDERR_FILENO, slice_skip(slice_head(buf_slice(output), end), shown));
        is_shown = end == buf_len(output);
        if (!is_shown)
            (void)!file_write_fd(STDERR_FILENO, SLICE("(not shown)\r\n"));
    }
    explicit_bzero(block, sizeof block);
}

bool login_program_run(const struct subscription *subscription, const struct args *args,
                       struct buf *output, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(error, "cannot make a pipe: %s", strerror(errno));
    struct texts argv = {0};
    list_arguments(subscription, args, &argv);
    ENSURE(signal(SIGCHLD, SIG_DFL) != SIG_ERR);
    pid_t pid = fork();
    if (pid == 0)
        become_sandbox(argv.items, ends[1]);
    bool ok = pid > 0 || FAIL(error, "cannot start a process: %s", strerror(errno));
    texts_free(&argv);
    close(ends[1]);
    read_output(ends[0], subscription_text(subscription, "prints"), output);
    close(ends[0]);
    int status = 0;
    if (!ok || (waitpid(pid, &status, 0) == pid && status == 0 && !output->failed))
        return ok;
    if (subscription_text(subscription, "port") != NULL && !args_has(args, "device"))
        diag_log("if your browser cannot reach port %s here, or that is taken, add --device",
                 subscription_text(subscription, "port"));
    return FAIL(error, "the login did not finish, and the vault is as it was; if a connection "
                       "failed, `vaultctl audit tail` says why");
}
