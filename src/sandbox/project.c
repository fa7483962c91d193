/*
 * Beside "version", the file has these objects, with the keys of host/places.h:
 *
 *   remotes    {PROJECT: "HOST/PATH", or ""}
 *   checkouts  {TOP: PROJECT, or "" for a directory that is no checkout}
 *   written    {PLACE: the PROJECT whose sandboxes could write it, or "" for several}
 *   genuine    {PLACE: ""}, for each of those that the user, not a sandbox, made a checkout
 */
#include "sandbox/project.h"

#include "base/file.h"
#include "base/json.h"
#include "sandbox/autostart.h"
#include "sandbox/git/repository.h"
#include "sandbox/host/places.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROJECTS "projects.json"
#define PROJECTS_LOCK "projects.lock"
#define PROJECTS_VERSION 1

struct records {
    char *file;
    int lock; /* -1 if they are only read */
    json_t *all, *as_read;
    json_t *remotes, *checkouts, *written, *genuine;
};

static bool records_open(struct records *records, const struct paths *paths, bool writes,
                         struct error *error)
{
    struct buf text = {0};
    *records = (struct records){.file = paths_in_home(paths, PROJECTS), .lock = -1};
    if (writes && (records->lock = state_lock(paths, PROJECTS_LOCK, LOCK_EX, error)) < 0)
        return false;
    if (access(records->file, F_OK) != 0 && errno == ENOENT)
        records->all = json_pack("{s:i,s:{},s:{},s:{}}", "version", PROJECTS_VERSION, "remotes",
                                 "checkouts", "written");
    else if (file_read(records->file, &text, error))
        records->all = json_read(buf_slice(&text), error);
    buf_free(&text);
    records->as_read = json_deep_copy(records->all);
    records->remotes = json_object_get(records->all, "remotes");
    records->checkouts = json_object_get(records->all, "checkouts");
    records->written = json_object_get(records->all, "written");
    if (json_is_object(records->all) && !json_is_object(json_object_get(records->all, "genuine")))
        json_put(records->all, "genuine", json_object());
    records->genuine = json_object_get(records->all, "genuine");
    return (json_get_integer(records->all, "version") == PROJECTS_VERSION &&
            json_is_object(records->remotes) && json_is_object(records->checkouts) &&
            json_is_object(records->written)) ||
           FAIL(error,
                "%s is unreadable, or from a newer version: restore it, or remove it to trust "
                "each checkout's remote anew",
                records->file);
}

static bool records_save(const struct records *records, struct error *error)
{
    if (records->lock < 0 || json_equal(records->all, records->as_read))
        return true;
    struct buf text = {0};
    json_write(&text, records->all, JSON_INDENT(1));
    bool ok = text.failed ? FAIL(error, "%s is full: remove it", records->file)
                          : file_replace(records->file, buf_slice(&text), 0600, error);
    buf_free(&text);
    return ok;
}

static void records_close(struct records *records)
{
    json_decref(records->all);
    json_decref(records->as_read);
    close_if_open(records->lock);
    free(records->file);
}

/* Cuts PATH, which is absolute, to its parent. Returns false if that is the root. */
static bool go_up(char *path)
{
    *strrchr(path, '/') = '\0';
    return path[0] != '\0';
}

/* Whether a sandbox could write PATH. Those of the project with the key EXCEPT don't count. */
static bool was_writable(const struct records *records, const char *path, const char *except)
{
    return places_hold(records->written, path, NULL, except);
}

/* In a directory such as /tmp, any user can make a `.git`. */
static bool is_checkout(const char *directory)
{
    struct stat outer;
    struct stat inner;
    char *path = must_format("%s/.git", directory);
    bool found = lstat(path, &inner) == 0 && stat(directory, &outer) == 0 &&
                 (inner.st_uid == getuid() || (outer.st_mode & S_ISVTX) == 0);
    free(path);
    return found;
}

static void set_genuine(const struct records *records, const char *top, bool is_genuine)
{
    struct texts keys = {0};
    place_add_keys(&keys, top);
    for (size_t i = 0; i < keys.count; i++) {
        if (is_genuine)
            json_put(records->genuine, keys.items[i], json_string(""));
        else
            (void)json_object_del(records->genuine, keys.items[i]);
    }
    texts_free(&keys);
}

/*
 * A sandbox that could write a plain directory must not draw later runs below it into its project,
 * or have them shown all of it, by making it a checkout. Within a genuine one it gains nothing.
 * A repository of the home's own files does not make one project of everything below it.
 */
static void find_checkout(struct project *project, const struct records *records,
                          const char *directory, enum project_use use)
{
    char *home = getenv("HOME") != NULL ? realpath(getenv("HOME"), NULL) : NULL;
    char *top = must_strdup(directory);
    bool found = false;
    do
        found = is_checkout(top);
    while (!found && go_up(top) && !slice_is(slice_of(home), top));
    if (found && use == PROJECT_ACCEPT)
        set_genuine(records, top, true);
    if (!found)
        free(top);
    else if (strcmp(top, directory) == 0 || !was_writable(records, top, NULL) ||
             places_hold(records->genuine, top, home, NULL))
        project->checkout = top;
    else
        project->doubtful_checkout = top;
    free(home);
}

/* What was once a top stays one, or removing a `.git` would lead into the project around it. */
static char *find_top(const struct project *project, const struct records *records,
                      const char *directory, enum project_use use)
{
    char *home = getenv("HOME") != NULL ? realpath(getenv("HOME"), NULL) : NULL;
    char *top = must_strdup(directory);
    bool found = false;
    do {
        char *key = place_key(top);
        if (use == PROJECT_ACCEPT)
            (void)json_object_del(records->checkouts, key);
        const char *known = json_text(records->checkouts, key);
        found = slice_is(slice_of(project->checkout), top) ||
                (known != NULL && (known[0] != '\0' || strcmp(top, directory) == 0));
        free(key);
    } while (!found && go_up(top) && !slice_is(slice_of(home), top) &&
             !slice_is(slice_of(project->doubtful_checkout), top));
    free(home);
    if (found)
        return top;
    free(top);
    return must_strdup(directory);
}

/* The main checkout if TOP is a linked worktree, and otherwise TOP. */
static char *find_main(const char *top)
{
    char *shared = repository_shared_by(top);
    if (shared == NULL)
        return must_strdup(top);
    if (strcmp(path_last_name(shared), ".git") != 0)
        return shared;
    char *main_top = file_parent(shared);
    free(shared);
    return main_top;
}

/* A worktree is a project of its own if its link has changed, or may be another sandbox's work. */
static char *find_project(const struct records *records, const char *top, enum project_use use)
{
    char *path = find_main(top);
    char *key = place_key(path);
    char *top_key = place_key(top);
    const char *known = json_text(records->checkouts, top_key);
    bool is_trusted = known != NULL ? strcmp(known, key) == 0
                                    : use == PROJECT_ACCEPT || !was_writable(records, top, key);
    if (known == NULL || (known[0] == '\0' && is_checkout(top)))
        json_put(records->checkouts, top_key,
                 json_string(!is_checkout(top) ? ""
                             : is_trusted      ? key
                                               : top_key));
    free(top_key);
    free(key);
    if (is_trusted)
        return path;
    free(path);
    return must_strdup(top);
}

/* The real path of the configuration of the checkout at TOP, or NULL. */
static char *find_config(const char *top)
{
    char *directory = repository_shared_by(top);
    if (directory == NULL)
        directory = repository_named_by(top);
    char *path = directory != NULL ? must_format("%s/config", directory)
                                   : must_format("%s/.git/config", top);
    char *real = is_checkout(top) ? realpath(path, NULL) : NULL;
    free(path);
    free(directory);
    return real;
}

static void recall_remote(struct project *project, const struct records *records, const char *top,
                          enum project_use use)
{
    const struct git_remote *current = &project->current;
    char *config = find_config(top);
    char *key = place_key(project->path);
    if (config != NULL)
        git_remote_read(&project->current, config);
    if (use == PROJECT_ACCEPT || json_text(records->remotes, key) == NULL) {
        bool is_trusted = config != NULL && current->host[0] != '\0' &&
                          (use == PROJECT_ACCEPT || (!was_writable(records, top, NULL) &&
                                                     !was_writable(records, config, NULL)));
        json_put(records->remotes, key,
                 is_trusted ? json_sprintf("%s/%s", current->host, current->path)
                            : json_string(""));
    }
    struct git_remote *accepted = &project->accepted;
    struct slice path = slice_of(json_text(records->remotes, key));
    if (!slice_to_text(slice_cut(&path, '/'), accepted->host, sizeof accepted->host) ||
        !slice_to_text(path, accepted->path, sizeof accepted->path))
        *accepted = (struct git_remote){0};
    free(key);
    free(config);
}

bool project_open(struct project *project, const struct paths *paths, const char *directory,
                  enum project_use use, struct error *error)
{
    struct records records;
    char real[PATH_MAX];
    *project = (struct project){0};
    if (realpath(directory, real) == NULL)
        return FAIL(error, "cannot find the working directory: %s", strerror(errno));
    bool ok = records_open(&records, paths, use != PROJECT_LOOK, error);
    if (ok) {
        find_checkout(project, &records, real, use);
        char *top = find_top(project, &records, real, use);
        project->path = find_project(&records, top, use);
        recall_remote(project, &records, top, use);
        free(top);
        ok = records_save(&records, error);
    }
    records_close(&records);
    return ok;
}

void project_free(struct project *project)
{
    free(project->path);
    free(project->checkout);
    free(project->doubtful_checkout);
    *project = (struct project){0};
}

bool project_remote_has_changed(const struct project *project)
{
    return strcmp(project->accepted.host, project->current.host) != 0 ||
           !slice_is_nocase(slice_of(project->accepted.path), project->current.path);
}

json_t *project_read_writable(const struct paths *paths, struct error *error)
{
    struct records records;
    json_t *written = records_open(&records, paths, false, error) ? records.written : NULL;
    json_incref(written);
    records_close(&records);
    return written;
}

bool project_note_writable(const struct paths *paths, const char *project,
                           const struct texts *places, struct error *error)
{
    struct records records;
    struct texts keys = {0};
    char *writer = place_key(project);
    for (size_t i = 0; i < places->count; i++)
        place_add_keys(&keys, places->items[i]);
    bool ok = records_open(&records, paths, true, error);
    for (size_t i = 0; ok && i < places->count; i++) {
        const char *place = places->items[i];
        if (!is_checkout(place) || !was_writable(&records, place, NULL))
            set_genuine(&records, place, is_checkout(place));
    }
    for (size_t i = 0; ok && i < keys.count; i++) {
        const char *earlier = json_text(records.written, keys.items[i]);
        json_put(records.written, keys.items[i],
                 json_string(earlier == NULL || strcmp(earlier, writer) == 0 ? writer : ""));
    }
    ok = ok && records_save(&records, error);
    records_close(&records);
    texts_free(&keys);
    free(writer);
    return ok;
}
