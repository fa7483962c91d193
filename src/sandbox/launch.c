#include "sandbox/launch.h"

#include "base/json.h"
#include "policy/rules/tcp_rule.h"
#include "sandbox/git/hooks.h"
#include "sandbox/git/kept_hooks.h"
#include "sandbox/git/settings.h"
#include "sandbox/git/unsaved.h"
#include "sandbox/host/host.h"
#include "sandbox/init.h"
#include "sandbox/net/netns.h"
#include "sandbox/sandbox_env.h"
#include "sandbox/ssh/agent_socket.h"
#include "sandbox/ssh/client_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define INSIDE_INIT INSIDE_OURS "/init"
#define INSIDE_BUNDLE INSIDE_OURS "/" HOME_BUNDLE
#define INSIDE_NPMRC INSIDE_OURS "/npmrc"
#define INSIDE_REFUSALS INSIDE_OURS "/bin"

/* Debian's /etc/profile resets PATH, and agents run their commands in login shells. */
static const char login_script[] = "PATH=${VAULTPROXY_PATH:-$PATH}\n";

static const char refusal_script[] =
    "#!/bin/sh\n"
    "echo \"vaultproxy: your ${0##*/} is installed where the sandbox cannot see it; on the host,\" "
    "\"'vaultproxy run -- ${0##*/}' names the flags to add\" >&2\n"
    "exit 127\n";

static const char *const isolation[] = {
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--unshare-uts",
    "--unshare-cgroup-try",
    "--as-pid-1",
    "--die-with-parent",
    "--cap-drop",
    "ALL",
    /* Init makes the last mounts with these two, and then drops them. */
    "--cap-add",
    "CAP_SYS_ADMIN",
    "--cap-add",
    "CAP_SETPCAP",
    "--clearenv",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
};

static const char *const trust_stores[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

/* Bubblewrap's options, each ended by a NUL. They go in a file, which no process list shows. */
struct options {
    struct launch *launch;
    const struct view *view;
    const json_t *session;
    struct buf text;
    struct error *error;
    bool failed;
};

char *launch_find_bwrap(struct error *error)
{
    const char *chosen = getenv("VAULTPROXY_BWRAP");
    char *path = chosen != NULL ? realpath(chosen, NULL) : system_program("bwrap");
    if (path == NULL)
        error_format(error, "isolation needs bubblewrap: install that package, or put the path of "
                            "bwrap in VAULTPROXY_BWRAP; --no-isolation runs with no sandbox");
    return path;
}

static void keep(struct launch *launch, int fd)
{
    launch->fds = reallocarray(launch->fds, launch->fd_count + 1, sizeof *launch->fds);
    ENSURE(launch->fds != NULL);
    launch->fds[launch->fd_count++] = fd;
}

/* SECOND and THIRD may be NULL. */
static void add(struct options *options, const char *first, const char *second, const char *third)
{
    const char *texts[] = {first, second, third};
    for (size_t i = 0; i < COUNT_OF(texts) && texts[i] != NULL; i++)
        buf_add(&options->text, slice_make(texts[i], strlen(texts[i]) + 1));
}

static void add_fd(struct options *options, const char *option, int fd, const char *path)
{
    char number[16];
    if (fd < 0) {
        error_format(options->error, "cannot give the sandbox %s: %s", path, strerror(errno));
        options->failed = true;
        return;
    }
    keep(options->launch, fd);
    text_format(number, sizeof number, "%d", fd);
    add(options, option, number, path);
}

static void add_text(struct options *options, const char *path, const char *content)
{
    add_fd(options, "--ro-bind-data", memory_file(slice_of(content)), path);
}

/* Takes CONTENT. Unlike add_text this needs no mount, but PATH must lie in the sandbox's root. */
static void add_copy(struct options *options, const char *path, struct buf *content)
{
    errno = EFBIG;
    add_fd(options, "--file", content->failed ? -1 : memory_file(buf_slice(content)), path);
    buf_free(content);
}

static void add_to_etc(struct options *options, const char *path, const char *line)
{
    struct buf content = {0};
    char *place = must_format(INIT_SETUP "%s", path);
    buf_printf(&content, "%s\n", line);
    add(options, "--perms", "0644", NULL);
    add_copy(options, place, &content);
    free(place);
}

static void add_empty(struct options *options, const char *path, uint64_t size)
{
    char number[24];
    text_format(number, sizeof number, "%" PRIu64, size);
    add(options, "--size", number, NULL);
    add(options, "--tmpfs", path, NULL);
}

static void add_system(struct options *options, const char *path)
{
    char target[PATH_MAX] = {0};
    if (readlink(path, target, sizeof target - 1) > 0)
        add(options, "--symlink", target, path);
    else
        add(options, "--ro-bind", path, path);
}

static void add_hook(void *options, const char *path, mode_t mode, struct buf *content)
{
    if (S_ISDIR(mode)) {
        add(options, "--dir", path, NULL);
    } else if (S_ISLNK(mode)) {
        add(options, "--symlink", buf_text(content), path);
    } else {
        add(options, "--perms", (mode & S_IXUSR) != 0 ? "0755" : "0644", NULL);
        add_fd(options, "--file", memory_file(buf_slice(content)), path);
    }
}

/* Sources go by descriptor, so that another sandbox cannot put a link in the place of one. */
static void add_mount(struct options *options, const struct plan *plan, const struct mount *mount)
{
    const char *path = mount->path;
    if (mount->is_copy) {
        add_empty(options, path, plan->limits.tmp);
        hooks_visit(path, add_hook, options);
        return;
    }
    switch (mount->kind) {
    case MOUNT_SYSTEM:
    case MOUNT_LINK:
        add_system(options, path);
        break;
    case MOUNT_EMPTY:
        add_empty(options, path, plan->limits.tmp);
        break;
    case MOUNT_KEPT_HOME:
        add_fd(options, "--bind-fd", open_without_links(options->view->kept_home, O_PATH),
               INSIDE_HOME);
        break;
    case MOUNT_WRITABLE:
        add_fd(options, "--bind-fd", open_without_links(path, O_PATH), path);
        break;
    case MOUNT_READ_ONLY:
        add_fd(options, "--ro-bind-fd", open_without_links(path, O_PATH), path);
        break;
    case MOUNT_FROZEN:
        add(options, "--tmpfs", path, NULL);
        break;
    case MOUNT_HIDDEN:
        if (mount->is_directory) {
            add(options, "--tmpfs", path, NULL);
            add(options, "--remount-ro", path, NULL);
        } else {
            add_text(options, path, "");
        }
        break;
    }
}

/* Where the sandbox will look when it opens the host's PATH, or NULL if that leads nowhere. */
static char *landing_of(const char *path)
{
    char *real = realpath(path, NULL);
    char target[PATH_MAX] = {0};
    if (real != NULL || readlink(path, target, sizeof target - 1) <= 0)
        return real;
    return must_format("%s%s", target[0] == '/' ? "" : "/etc/", target);
}

static void replace_text(struct options *options, const char *path, const char *content)
{
    char *landing = landing_of(path);
    if (landing != NULL)
        add_text(options, landing, content);
    free(landing);
}

static void add_names(struct options *options)
{
    char name[HOST_NAME_MAX + 1] = {0};
    (void)gethostname(name, sizeof name - 1);
    char *hosts = must_format("127.0.0.1 localhost %s\n::1 localhost\n", name);
    replace_text(options, "/etc/hosts", hosts);
    replace_text(options, "/etc/resolv.conf", NETNS_RESOLV_CONF);
    replace_text(options, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
    free(hosts);
}

static void add_trust(struct options *options, const struct paths *paths)
{
    char *bundle = paths_in_home(paths, HOME_BUNDLE);
    char *store = paths_in_home(paths, HOME_TRUST_STORE);
    add(options, "--ro-bind", bundle, INSIDE_BUNDLE);
    add(options, "--ro-bind", store, INSIDE_OURS "/" HOME_TRUST_STORE);
    add_text(options, INSIDE_OURS "/" HOME_APT_CONFIG,
             "Acquire::https::CAInfo \"" INSIDE_BUNDLE "\";\n");
    add_text(options, INSIDE_OURS "/" HOME_WGETRC, "ca_certificate = " INSIDE_BUNDLE "\n");
    for (size_t i = 0; i < COUNT_OF(trust_stores); i++) {
        char *real = realpath(trust_stores[i], NULL);
        if (real != NULL)
            add(options, "--ro-bind", bundle, real);
        free(real);
    }
    free(store);
    free(bundle);
}

/* A credential's own file takes the place of the profile's. */
static void add_stand_ins(struct options *options, const struct plan *plan)
{
    const struct pairs *files = &plan->profile->files;
    struct buf archive = {0};
    json_t *all = json_object();
    char *ca = paths_in_home(plan->paths, HOME_CA);
    if (ruleset_has_ssh(&plan->profile->rules, NULL)) {
        add_empty(options, AGENT_DIRECTORY, AGENT_DIRECTORY_SIZE);
        ssh_client_files_add(all, json_object_get(options->session, "ssh"), options->view->home);
    }
    for (size_t i = 0; i < files->count; i++)
        json_put(all, files->items[i].name, json_string(files->items[i].value));
    (void)json_object_update(all, json_object_get(options->session, "files"));
    for (void *at = json_object_iter(all); at != NULL; at = json_object_iter_next(all, at)) {
        if (slice_starts(slice_of(json_object_iter_key(at)), "/etc/"))
            add_to_etc(options, json_object_iter_key(at),
                       json_string_value(json_object_iter_value(at)));
    }
    view_pack_home(options->view, all, ca, &archive);
    add_copy(options, INIT_FILES, &archive);
    json_decref(all);
    free(ca);
}

/* Bubblewrap makes the mounts below the home on an empty one, and init moves the topmost over. */
static void add_places(struct options *options)
{
    const struct view *view = options->view;
    struct buf list = {0};
    struct texts places = {0};
    bool is_apart = strcmp(view->home, INSIDE_HOME) == 0;
    if (view->kept_home == NULL && !is_apart)
        add(options, "--symlink", view->home, INSIDE_HOME);
    bool is_moved = view->kept_home != NULL && !is_apart;
    if (is_moved)
        buf_printf(&list, "%s%c", view->home, '\0');
    for (size_t i = 0; is_moved && i < view->count; i++) {
        const char *path = view->mounts[i].path;
        if (!path_is_within(path, view->home) || strcmp(path, view->home) == 0 ||
            path_is_within_any(path, &places))
            continue;
        texts_add(&places, path);
        buf_printf(&list, "%s%c", &path[strlen(view->home) + 1], '\0');
    }
    add_copy(options, INIT_PLACES, &list);
    texts_free(&places);
}

/*
 * Returns the end of PATH, to be freed. Npm's prefix is set in a file, since nvm refuses the
 * variable. The user's and the profile's variables come later, and so win.
 */
static char *add_installers(struct options *options)
{
    struct texts variables = {0};
    struct buf npmrc = {0};
    if (!view_redirect_installers(options->view, &variables, &npmrc))
        return must_strdup("");
    add_copy(options, INSIDE_NPMRC, &npmrc);
    texts_add(&variables, "NPM_CONFIG_GLOBALCONFIG=" INSIDE_NPMRC);
    struct texts *environment = &options->launch->environment;
    for (size_t i = 0; i < environment->count; i++)
        texts_add(&variables, environment->items[i]);
    texts_free(environment);
    *environment = variables;
    return must_format(":%s/" INSTALL_PREFIX "/bin", options->view->home);
}

/* Another program must not run in the place of the user's, so PATH first finds one that fails. */
static void add_search_path(struct options *options)
{
    struct texts names = {0};
    struct buf script = {0};
    char *end = add_installers(options);
    view_list_replaced(options->view, &names);
    buf_add_text(&script, refusal_script);
    add(options, "--perms", "0755", NULL);
    add_copy(options, INIT_SETUP "/refusal", &script);
    for (size_t i = 0; i < names.count; i++) {
        char *path = must_format(INSIDE_REFUSALS "/%s", names.items[i]);
        add(options, "--symlink", INIT_SETUP "/refusal", path);
        free(path);
    }
    if (getenv("PATH") != NULL) {
        const char *start = names.count > 0 ? INSIDE_REFUSALS ":" : "";
        texts_take(&options->launch->environment,
                   must_format("PATH=%s%s%s", start, getenv("PATH"), end));
        texts_take(&options->launch->environment,
                   must_format("VAULTPROXY_PATH=%s%s%s", start, getenv("PATH"), end));
    }
    add_to_etc(options, "/etc/profile.d/00-vaultproxy.sh", login_script);
    texts_free(&names);
    free(end);
}

/* No variable reaches bubblewrap or init's loader, which have more rights than the command. */
static void move_environment(struct options *options)
{
    struct texts *variables = &options->launch->environment;
    struct buf list = {0};
    for (size_t i = 0; i < variables->count; i++)
        buf_printf(&list, "%s%c", variables->items[i], '\0');
    add_copy(options, INIT_VARIABLES, &list);
    texts_free(variables);
}

static void list_hooks(struct options *options)
{
    const struct view *view = options->view;
    struct buf list = {0};
    for (size_t i = 0; view->kept_home != NULL && i < view->count; i++) {
        if (view->mounts[i].is_copy)
            buf_printf(&list, "%s%c", view->mounts[i].path, '\0');
    }
    add_copy(options, KEPT_HOOKS_LIST, &list);
}

static void add_git(struct options *options, const struct plan *plan)
{
    struct git_settings settings = {0};
    struct buf unsaved = {0};
    sandbox_env_gitconfig(plan, &settings.config);
    git_settings_read(&settings, options->view->directory, INSIDE_OURS);
    add_text(options, INSIDE_OURS "/gitconfig", buf_text(&settings.config));
    add_text(options, INSIDE_OURS "/gitignore", buf_text(&settings.ignore));
    add_text(options, INSIDE_OURS "/gitattributes", buf_text(&settings.attributes));
    git_settings_free(&settings);
    list_hooks(options);
    view_list_unsaved(options->view, &unsaved);
    add_fd(options, "--ro-bind-data", memory_file(buf_slice(&unsaved)), UNSAVED_LIST);
    buf_free(&unsaved);
}

static void add_files(struct options *options, const struct plan *plan, const char *self)
{
    for (size_t i = 0; i < options->view->count; i++)
        add_mount(options, plan, &options->view->mounts[i]);
    if (plan->out != NULL)
        add_empty(options, INSIDE_OUT, plan->limits.out);
    add(options, "--ro-bind", self, INSIDE_INIT);
    add_git(options, plan);
    add_stand_ins(options, plan);
    add_places(options);
    add_search_path(options);
    move_environment(options);
    add_names(options);
    add_trust(options, plan->paths);
    for (size_t i = 0; i < options->view->count; i++) {
        if (options->view->mounts[i].kind == MOUNT_FROZEN)
            add(options, "--remount-ro", options->view->mounts[i].path, NULL);
    }
    /* These two directories are in memory, and have no limit on their size. */
    add(options, "--remount-ro", "/dev", NULL);
    add(options, "--remount-ro", "/", NULL);
    add(options, "--chdir", options->view->directory, NULL);
}

static bool wrap(struct launch *launch, const struct plan *plan, const struct view *view,
                 const json_t *session, const char *self, struct error *error)
{
    char *bwrap = launch_find_bwrap(error);
    if (bwrap == NULL)
        return false;
    texts_take(&launch->argv, bwrap);
    struct options options = {.launch = launch, .view = view, .session = session, .error = error};
    for (size_t i = 0; i < COUNT_OF(isolation); i++)
        add(&options, isolation[i], NULL, NULL);
    add_files(&options, plan, self);
    int fd = options.text.failed ? -1 : memory_file(buf_slice(&options.text));
    buf_free(&options.text);
    if (fd < 0)
        return FAIL(error, "cannot write the options for bubblewrap: %s", strerror(errno));
    keep(launch, fd);
    texts_add(&launch->argv, "--args");
    texts_take(&launch->argv, must_format("%d", fd));
    return !options.failed;
}

bool launch_prepare(struct launch *launch, const struct plan *plan, const struct view *view,
                    const json_t *session, int channel, struct error *error)
{
    keep(launch, channel);
    char *self = realpath("/proc/self/exe", NULL);
    if (self == NULL)
        return FAIL(error, "cannot find this program's own file: %s", strerror(errno));
    sandbox_env_environment(plan, view, session, &launch->environment);
    bool ok = !plan->isolated || wrap(launch, plan, view, session, self, error);
    texts_add(&launch->argv, plan->isolated ? INSIDE_INIT : self);
    texts_add(&launch->argv, INIT_WORD);
    texts_take(&launch->argv, must_format("%d", channel));
    for (size_t i = 0; i < plan->command.count; i++)
        texts_add(&launch->argv, plan->command.items[i]);
    free(self);
    return ok;
}

void launch_exec(const struct launch *launch)
{
    bool ok = close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) == 0 && clearenv() == 0;
    for (size_t i = 0; ok && i < launch->fd_count; i++)
        ok = fcntl(launch->fds[i], F_SETFD, 0) == 0;
    for (size_t i = 0; ok && i < launch->environment.count; i++)
        ok = putenv(launch->environment.items[i]) == 0;
    if (ok)
        execv(launch->argv.items[0], launch->argv.items);
    diag_log("cannot run %s: %s", launch->argv.items[0], strerror(errno));
    _exit(EXIT_FAILURE);
}

void launch_free(struct launch *launch)
{
    for (size_t i = 0; i < launch->fd_count; i++)
        close(launch->fds[i]);
    free(launch->fds);
    texts_free(&launch->argv);
    texts_free(&launch->environment);
}
