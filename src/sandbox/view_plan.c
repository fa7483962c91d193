/* Decides what a view has: the system, the grants, the checkout, and covers for the secrets. */
#include "base/file.h"
#include "sandbox/git/hooks.h"
#include "sandbox/git/repository.h"
#include "sandbox/git/unsaved.h"
#include "sandbox/host/host.h"
#include "sandbox/view.h"
#include "state/secret_files.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const system_paths[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/nix/store",
    "/sys/devices/system/cpu",
};
static const char *const empty_paths[] = {"/tmp", "/var/tmp", "/dev/shm"};

/* Whoever can connect to one of these can act as the user, or as root. */
static const char *const socket_paths[] = {"/run/docker.sock", "/run/docker", "/run/containerd",
                                           "/run/podman",      "/run/crio",   "/run/dbus"};
static const char *const socket_variables[] = {"SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST"};
static const char *const runtime_sockets[] = {"docker.sock", "podman", "bus",
                                              "systemd",     "gnupg",  "keyring"};

static char *expand(const struct view *view, const char *path)
{
    struct slice rest = slice_of(path);
    if (view->user_home != NULL && slice_take_prefix(&rest, "~/"))
        return must_format("%s/%.*s", view->user_home, SLICE_ARG(rest));
    return must_strdup(path);
}

static void grant(struct view *view, enum mount_kind kind, const char *real)
{
    view_add(view, kind, real);
    texts_add(&view->readable, real);
    if (kind == MOUNT_WRITABLE)
        texts_add(&view->writable, real);
}

static bool grant_each(struct view *view, enum mount_kind kind, const struct texts *paths,
                       struct trail *trail, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < paths->count; i++) {
        char *path = expand(view, paths->items[i]);
        char *real = path_resolve(path, trail);
        if (real == NULL)
            ok = FAIL(error, "cannot give the sandbox %s: %s", path, strerror(errno));
        else if (strcmp(real, "/") == 0 || path_is_within(real, "/proc"))
            ok =
                FAIL(error, "cannot give the sandbox %s: name the directories that it needs", real);
        else
            grant(view, kind, real);
        free(real);
        free(path);
    }
    return ok;
}

static bool hide_each(struct view *view, const struct texts *paths, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < paths->count; i++) {
        char *path = expand(view, paths->items[i]);
        ok = view_hide(view, path, error);
        free(path);
    }
    return ok;
}

/* A `.git` that could be removed would leave the next run to a checkout further out. */
static void grant_repository(struct view *view)
{
    const struct layout *checkout = &view->checkout;
    const char *top = checkout->top != NULL ? checkout->top : view->directory;
    const char *repository = checkout->repository;
    if (!view_shows(view, top))
        return;
    bool is_writable = view_can_write(view, top);
    if (repository != NULL && !path_is_within(repository, top) &&
        !texts_have(&view->readable, repository) &&
        !(is_writable ? view_can_write : view_shows)(view, repository))
        grant(view, is_writable ? MOUNT_WRITABLE : MOUNT_READ_ONLY, repository);
    for (size_t i = 0; i < checkout->alternates.count; i++) {
        if (!view_shows(view, checkout->alternates.items[i]))
            grant(view, MOUNT_READ_ONLY, checkout->alternates.items[i]);
    }
    struct stat status;
    char *git = must_format("%s/.git", top);
    bool is_loose =
        view_can_write(view, git) && !view_has_mount(view, git) && lstat(git, &status) == 0;
    if (is_loose && S_ISDIR(status.st_mode))
        view_pin(view, git);
    else if (is_loose && !S_ISLNK(status.st_mode))
        view_add(view, MOUNT_READ_ONLY, git);
    free(git);
}

/* Git changes files all over its checkout, so all is writable unless a flag says otherwise. */
static bool grant_directory(struct view *view, const struct plan *plan, struct error *error)
{
    const char *here = view->directory;
    bool is_given = texts_have(&view->readable, here);
    if (!is_given && (strcmp(here, "/") == 0 ||
                      (view->user_home != NULL && path_is_within(view->user_home, here))))
        return FAIL(error,
                    "the working directory %s holds your whole home: change to a project's "
                    "directory, or add `--rw .` if you mean it",
                    here);
    layout_find(&view->checkout, here, plan->checkout, view->user_home, plan->paths->home);
    const char *top = view->checkout.top;
    bool widens = !is_given && top != NULL && strcmp(top, here) != 0 &&
                  !path_is_within_any(top, &view->readable);
    if (widens)
        grant(view, MOUNT_WRITABLE, top);
    if (widens && !plan->quiet)
        diag_log("the whole checkout %s is writable; `--rw .` shows only this directory", top);
    if (!is_given && !(top != NULL && strcmp(top, here) != 0 && view_can_write(view, top) &&
                       view_can_write(view, here)))
        grant(view, MOUNT_WRITABLE, here);
    grant_repository(view);
    return true;
}

static char *parent_of_checkout(const struct view *view)
{
    const char *top = view->checkout.top;
    return file_parent(top != NULL && view_shows(view, top) ? top : view->directory);
}

/* A write beside the checkout would not reach the host, so it fails where no tool keeps a cache. */
static void close_parent(struct view *view)
{
    char *parent = parent_of_checkout(view);
    const struct mount *mount = view_mount_at(view, parent);
    if (view_is_own(view, parent) && !view_has_mount(view, parent) &&
        strstr(&parent[strlen(mount->path)], "/.") == NULL &&
        !unsaved_is_scratch(path_last_name(parent)))
        view_add(view, MOUNT_FROZEN, parent);
    free(parent);
}

void view_list_unsaved(const struct view *view, struct buf *out)
{
    char *path = parent_of_checkout(view);
    if (view->kept_home == NULL && strcmp(path, view->home) != 0 && !view_shows(view, view->home))
        buf_add(out, slice_make(view->home, strlen(view->home) + 1));
    /* Further up, the home and /tmp themselves are in ordinary use. */
    for (bool is_beside = true; strcmp(path, "/") != 0; is_beside = false) {
        if (!view_shows(view, path) && (is_beside || !view_has_mount(view, path)))
            buf_add(out, slice_make(path, strlen(path) + 1));
        char *parent = file_parent(path);
        free(path);
        path = parent;
    }
    free(path);
}

/* Which links a sandbox can change is known only once every path has been granted. */
static bool grant_all(struct view *view, const struct plan *plan, struct error *error)
{
    struct trail trail = {0};
    bool ok = grant_each(view, MOUNT_WRITABLE, &plan->rw, &trail, error) &&
              grant_each(view, MOUNT_READ_ONLY, &plan->ro, &trail, error) &&
              grant_directory(view, plan, error) && view_check_trail(view, &trail, error);
    for (size_t i = 0; ok && i < view->readable.count; i++)
        view_pin_parents(view, view->readable.items[i]);
    trail_free(&trail);
    return ok;
}

/* WITHIN leads from DIRECTORY to the repository. */
static void protect_hooks(struct view *view, const char *directory, const char *within)
{
    char *repository = must_format("%s%s", directory, within);
    char *hooks = must_format("%s/hooks", repository);
    if (repository_is_at(repository) && view_can_write(view, hooks))
        hooks_make_directory(repository);
    char *real = realpath(hooks, NULL);
    if (real != NULL && strcmp(real, hooks) == 0 && view_can_write(view, hooks) &&
        !texts_have(&view->writable, hooks)) {
        view_make_read_only(view, hooks);
        struct mount *mount = &view->mounts[view_mount_at(view, hooks) - view->mounts];
        mount->is_copy = mount->is_directory && hooks_fit(hooks);
    }
    free(real);
    free(hooks);
    free(repository);
}

/*
 * Our own directories are hidden whole, since a file's mount vanishes when an editor replaces it.
 */
static void list_own_file(struct texts *paths, const struct view *view, const char *path)
{
    char *parent = file_parent(path);
    struct error ignored;
    if (strcmp(path_last_name(parent), "vaultproxy") == 0 &&
        view_check_not_granted(view, parent, &ignored))
        texts_add(paths, parent);
    texts_add(paths, path);
    free(parent);
}

static void list_file(void *paths, const char *path)
{
    texts_add(paths, path);
}

static void list_secrets(struct texts *paths, const struct view *view, const struct plan *plan)
{
    texts_add(paths, plan->paths->home);
    list_own_file(paths, view, plan->paths->config);
    list_own_file(paths, view, plan->paths->key_file);
    secret_files_visit(plan->paths, plan->config, list_file, paths);
}

static void list_sockets(struct texts *paths)
{
    for (size_t i = 0; i < COUNT_OF(socket_paths); i++)
        texts_add(paths, socket_paths[i]);
    for (size_t i = 0; i < COUNT_OF(runtime_sockets); i++)
        texts_take(paths, must_format("/run/user/%u/%s", getuid(), runtime_sockets[i]));
    for (size_t i = 0; i < COUNT_OF(socket_variables); i++) {
        struct slice value = slice_of(getenv(socket_variables[i]));
        if (slice_take_prefix(&value, "unix:///") || slice_take_prefix(&value, "/"))
            texts_take(paths, must_format("/%.*s", SLICE_ARG(value)));
    }
}

static bool hide_all(struct view *view, const struct plan *plan, struct error *error)
{
    struct texts paths = {0};
    list_secrets(&paths, view, plan);
    list_sockets(&paths);
    bool ok = hide_each(view, &paths, error) && hide_each(view, &plan->hide, error);
    texts_free(&paths);
    return ok;
}

bool view_plan(struct view *view, const struct plan *plan, struct error *error)
{
    view->directory = realpath(".", NULL);
    if (view->directory == NULL)
        return FAIL(error, "cannot find the working directory: %s", strerror(errno));
    if (!plan->isolated) {
        grant(view, MOUNT_WRITABLE, view->directory);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(system_paths); i++) {
        if (access(system_paths[i], F_OK) == 0)
            view_add(view, MOUNT_SYSTEM, system_paths[i]);
    }
    for (size_t i = 0; i < COUNT_OF(empty_paths); i++)
        view_add(view, MOUNT_EMPTY, empty_paths[i]);
    view_add_home(view);
    if (!grant_all(view, plan, error) || !view_fill_home(view, plan, error))
        return false;
    for (size_t i = 0; i < view->writable.count; i++) {
        protect_hooks(view, view->writable.items[i], "/.git");
        if (repository_is_at(view->writable.items[i]))
            protect_hooks(view, view->writable.items[i], "");
    }
    if (view->checkout.repository != NULL)
        protect_hooks(view, view->checkout.repository, "");
    for (size_t i = 0; i < view->checkout.submodules.count; i++)
        protect_hooks(view, view->checkout.submodules.items[i], "");
    close_parent(view);
    return hide_all(view, plan, error);
}
