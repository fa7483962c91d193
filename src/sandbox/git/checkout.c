#include "sandbox/git/checkout.h"

#include "base/file.h"
#include "sandbox/git/repository.h"
#include "sandbox/host/host.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <regex.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_ENTRIES 500000
#define LARGEST_READ ((size_t)1 << 20)
#define MOST_BEHIND_LINK 256
#define MOST_REPORTED 40

/* A `*` crosses directories. */
static const char *const obeyed_patterns[] = {
    "*/.git",
    "*.git/config",
    "*.git/*/config",
    "*.git/*config.worktree",
    "*.git/commondir",
    "*.git/*/commondir",
    "*.git/hooks",
    "*.git/hooks/*",
    "*.git/*/hooks",
    "*.git/*/hooks/*",
    "*.git/*/git-rebase-todo",
    "*/.gitmodules",
    "*/.hg/hgrc",
    "*/.githooks/*",
    "*/.husky/*",
    "*/.pre-commit-config.yaml",
    "*/lefthook*.yml",
    "*/.lefthook*",
    "*/.envrc",
    "*/.direnv/*.rc",
    "*/mise.toml",
    "*/mise.local.toml",
    "*/.mise.*toml",
    "*/.mcp.json",
    "*/.vscode",
    "*/.vscode/*",
    "*.code-workspace",
    "*/.idea",
    "*/.idea/*",
    "*/.zed/*",
    "*/.exrc",
    "*/.nvim.lua",
    "*/.dir-locals.el",
    "*/.devcontainer*",
    "*/.claude",
    "*/.claude/settings*",
    "*/.claude/hooks/*",
    "*/.claude/agents/*",
    "*/.claude/commands/*",
    "*/.claude/skills/*",
    "*/.codex",
    "*/.codex/*",
    "*/.cursor",
    "*/.cursor/*",
    "*/.gemini",
    "*/.gemini/*",
    "*/.npmrc",
    "*/.pnpmfile.cjs",
    "*/.yarnrc*",
    "*/.cargo/config*",
    NULL,
};
static const char *const credential_patterns[] = {
    "*.git/config", "*/.npmrc",           "*/.env", "*/.env.*", "*/.envrc", "*/.netrc",
    "*/.pypirc",    "*/.git-credentials", NULL,
};
static const char *const harmless_patterns[] = {"*/hooks/*.sample", "*/.env.example",
                                                "*/.env.sample", NULL};
/* Husky overwrites these in `.husky/_` as it leads git there. After that, they are set aside. */
static const char *const husky_files[] = {
    ".gitignore",         "applypatch-msg",
    "commit-msg",         "h",
    "husky.sh",           "post-applypatch",
    "post-checkout",      "post-commit",
    "post-merge",         "post-rewrite",
    "pre-applypatch",     "pre-auto-gc",
    "pre-commit",         "pre-merge-commit",
    "pre-push",           "pre-rebase",
    "prepare-commit-msg", NULL,
};
/* Husky and Git LFS write these lines. They are harmless, or else taken back by git/undo.h. */
static const char *const tool_sections[] = {"[lfs]", "[filter \"lfs\"]"};
static const char *const tool_lines[] = {
    "\thooksPath = .husky/_",
    "\thooksPath = .husky",
    "\trepositoryformatversion = 0",
    "\tclean = git-lfs clean -- %f",
    "\tsmudge = git-lfs smudge -- %f",
    "\tsmudge = git-lfs smudge --skip -- %f",
    "\tprocess = git-lfs filter-process",
    "\tprocess = git-lfs filter-process --skip",
    "\trequired = true",
};
static const char *const skipped_patterns[] = {"*/.git/objects", "*/.git/refs", "*/.git/logs",
                                               NULL};

/* Finds a password in a URL, or a setting that is named like a secret and has a literal value. */
#define CREDENTIAL_EXPRESSION                                                                      \
    "://[^/@[:space:]]+:[^/@[:space:]]+@|https://[^/@[:space:]]{20,}@|authorization:|"             \
    "(token|secret|password|_auth|key)[a-z_]*[ \t]*[= ][ \t]*[\"']?[^$\"'=[:space:]]{8}"

static bool matches(const char *path, const char *const *patterns)
{
    /* All but a few paths are ruled out by a pattern's literal start, at little cost. */
    bool has_dot_name = strstr(path, "/.") != NULL;
    for (; *patterns != NULL; patterns++) {
        const char *literal = &(*patterns)[1];
        if (!has_dot_name && literal[0] == '/' && literal[1] == '.')
            continue;
        if (memmem(path, strlen(path), literal, strcspn(literal, "*")) != NULL &&
            fnmatch(*patterns, path, 0) == 0)
            return true;
    }
    return false;
}

static bool is_plain_name(struct slice text)
{
    return text.len == 0 || text_is_word(text, "-_./+");
}

/* Leaves out what `git push -u`, `git switch` and hook tools write, exactly as git spells it. */
static void drop_tracking(struct slice text, struct buf *out)
{
    struct slice section = {0};
    while (text.len > 0) {
        struct slice line = slice_cut(&text, '\n');
        struct slice rest = line;
        if (slice_matches_any(line, slice_is, tool_lines, COUNT_OF(tool_lines)))
            continue;
        if (slice_matches_any(line, slice_is, tool_sections, COUNT_OF(tool_sections)) ||
            (slice_take_prefix(&rest, "[branch \"") && slice_ends(rest, "\"]") &&
             is_plain_name(slice_head(rest, rest.len - 2)))) {
            section = line;
            continue;
        }
        rest = line;
        if (section.len > 0 &&
            (slice_take_prefix(&rest, "\tmerge = ") ||
             (slice_take_prefix(&rest, "\tremote = ") && !slice_has(rest, '/'))) &&
            is_plain_name(rest))
            continue;
        if (slice_starts(line, "["))
            section = SLICE("");
        buf_printf(out, "%.*s", SLICE_ARG(section));
        buf_add(out, line);
        buf_add_byte(out, '\n');
        if (slice_has(line, '['))
            section = SLICE("");
    }
}

static void add_change_time(struct buf *out, const struct stat *status)
{
    buf_printf(out, "%ld.%ld ", status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
}

/* A hook is often a link to a script in the checkout, or `hooks` to a directory of them. */
static void add_link_target(struct buf *out, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        add_change_time(out, &status);
    DIR *directory = opendir(path);
    if (directory == NULL)
        return;
    const struct dirent *entry = NULL;
    for (int i = 0; i < MOST_BEHIND_LINK && (entry = directory_next(directory)) != NULL; i++) {
        if (fstatat(dirfd(directory), entry->d_name, &status, 0) == 0)
            add_change_time(out, &status);
    }
    closedir(directory);
}

static void note_obeyed(struct survey *survey, const char *path)
{
    struct buf text = {.limit = LARGEST_READ};
    struct buf essence = {0};
    struct stat status = {0};
    (void)lstat(path, &status);
    buf_printf(&essence, "%o ", status.st_mode & (S_IFMT | S_IXUSR));
    if (S_ISLNK(status.st_mode))
        add_link_target(&essence, path);
    if (!read_plain_file(path, &text))
        add_change_time(&essence, &status);
    else if (strcmp(path_last_name(path), "config") == 0)
        drop_tracking(buf_slice(&text), &essence);
    else
        buf_add(&essence, buf_slice(&text));
    if (!repository_is_plain_pointer(path, buf_slice(&text))) {
        unsigned char *digest = must_alloc(crypto_hash_sha256_BYTES);
        crypto_hash_sha256(digest, (const unsigned char *)buf_slice(&essence).ptr,
                           buf_len(&essence));
        table_put(&survey->digests, slice_of(path), digest);
        texts_add(&survey->obeyed, path);
    }
    buf_free(&essence);
    buf_free(&text);
}

static bool holds_credential(const char *path)
{
    regex_t expression;
    struct buf text = {.limit = LARGEST_READ, .secret = true};
    ENSURE(regcomp(&expression, CREDENTIAL_EXPRESSION, REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0);
    (void)read_plain_file(path, &text);
    buf_truncate(&text, size_min(buf_len(&text), 16384));
    bool found = regexec(&expression, buf_text(&text), 0, NULL, 0) == 0;
    regfree(&expression);
    buf_free(&text);
    return found;
}

static bool is_written_by_husky(const char *path, unsigned char type)
{
    const char *name = path_last_name(path);
    return type == DT_REG &&
           slice_ends(slice_head(slice_of(path), strlen(path) - strlen(name)), "/.husky/_/") &&
           is_one_of(name, husky_files);
}

static void note_file(struct survey *survey, const char *path, unsigned char type)
{
    struct stat status;
    if (repository_has_index_at(path) && lstat(path, &status) == 0)
        add_change_time(&survey->index_times, &status);
    if (repository_has_lost_worktree(path) && !texts_have(&survey->lost, path))
        texts_add(&survey->lost, path);
    if (type == DT_SOCK)
        texts_add(&survey->sockets, path);
    if (matches(path, harmless_patterns) || is_written_by_husky(path, type) ||
        table_get(&survey->digests, slice_of(path)) != NULL)
        return;
    if (matches(path, obeyed_patterns) || repository_obeys(path))
        note_obeyed(survey, path);
    if (matches(path, credential_patterns) && holds_credential(path))
        texts_add(&survey->credentials, path);
}

/* Notes the file at PATH, and returns whether it is a directory to enter. */
typedef bool visitor(struct survey *survey, const char *path, unsigned char type);

static bool visit_checkout(struct survey *survey, const char *path, unsigned char type)
{
    survey->entries++;
    if (type != DT_DIR)
        note_file(survey, path, type);
    else if (strcmp(path_last_name(path), "node_modules") == 0 && strstr(path, ".git/") == NULL)
        texts_add(&survey->packages, path);
    else
        return !matches(path, skipped_patterns);
    return false;
}

static bool visit_package(struct survey *survey, const char *path, unsigned char type)
{
    survey->entries += type == DT_DIR;
    if (strcmp(path_last_name(path), ".git") != 0)
        return type == DT_DIR;
    texts_add(&survey->strays, path);
    return false;
}

static void search(struct survey *survey, const char *path, visitor *visit, struct texts *queue)
{
    int fd = open_without_links(path, O_RDONLY | O_DIRECTORY);
    DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;
    const struct dirent *entry = NULL;
    while (directory != NULL && (entry = directory_next(directory)) != NULL &&
           survey->entries <= MOST_ENTRIES) {
        char *child = must_format("%s/%s", path, entry->d_name);
        if (visit(survey, child, entry->d_type))
            texts_add(queue, child);
        free(child);
    }
    if (directory == NULL || entry != NULL)
        texts_add(&survey->unseen, path);
    if (directory != NULL)
        closedir(directory);
}

/* Breadth first, so that a flood of files cannot push the top ones out of reach. */
static void search_below(struct survey *survey, const char *directory, visitor *visit)
{
    struct texts queue = {0};
    texts_add(&queue, directory);
    for (size_t i = 0; i < queue.count; i++)
        search(survey, queue.items[i], visit, &queue);
    texts_free(&queue);
}

void survey_add(struct survey *survey, const char *directory)
{
    struct stat status;
    if (lstat(directory, &status) == 0 && !S_ISDIR(status.st_mode))
        note_file(survey, directory, DT_REG);
    else
        search_below(survey, directory, visit_checkout);
}

void survey_free(struct survey *survey)
{
    table_free(&survey->digests, free);
    texts_free(&survey->obeyed);
    texts_free(&survey->credentials);
    texts_free(&survey->sockets);
    texts_free(&survey->unseen);
    texts_free(&survey->packages);
    texts_free(&survey->strays);
    texts_free(&survey->lost);
    buf_free(&survey->index_times);
}

static void report(size_t *count, const char *what, const char *path)
{
    if (++*count > MOST_REPORTED)
        return;
    if (*count == 1)
        diag_log("warning: review these before git, an editor or an agent on the host obeys them:");
    diag_log("  %s %s", what, path);
}

/* `git status` obeys a nested repository once the index lists it, even an ignored one. */
static void find_strays(const struct survey *before, struct survey *after)
{
    if (slice_equal(buf_slice(&before->index_times), buf_slice(&after->index_times)))
        return;
    for (size_t i = 0; i < after->packages.count; i++)
        search_below(after, after->packages.items[i], visit_package);
}

static void report_lost_worktrees(const struct survey *before, const struct survey *after)
{
    for (size_t i = 0, count = 0; i < after->lost.count && count < MOST_REPORTED; i++) {
        if (texts_have(&before->lost, after->lost.items[i]))
            continue;
        char *record = file_parent(after->lost.items[i]);
        diag_log("warning: the worktree '%s' is not on the host: it was removed, or made outside "
                 "the checkout. Its branch is kept; `git worktree prune` removes its record",
                 path_last_name(record));
        free(record);
        count++;
    }
}

void survey_report_changes(const struct survey *before, struct survey *after)
{
    size_t count = 0;
    report_lost_worktrees(before, after);
    find_strays(before, after);
    for (size_t i = 0; i < after->strays.count; i++)
        report(&count, "found", after->strays.items[i]);
    for (size_t i = 0; i < after->obeyed.count; i++) {
        const char *path = after->obeyed.items[i];
        const void *old = table_get(&before->digests, slice_of(path));
        if (old == NULL ||
            memcmp(old, table_get(&after->digests, slice_of(path)), crypto_hash_sha256_BYTES) != 0)
            report(&count, old == NULL ? "created" : "changed", path);
    }
    for (size_t i = 0; i < before->obeyed.count; i++) {
        if (table_get(&after->digests, slice_of(before->obeyed.items[i])) == NULL)
            report(&count, "removed", before->obeyed.items[i]);
    }
    for (size_t i = 0; i < after->unseen.count; i++) {
        if (after->entries > MOST_ENTRIES || !texts_have(&before->unseen, after->unseen.items[i]))
            report(&count, "not searched:", after->unseen.items[i]);
    }
    if (count > MOST_REPORTED)
        diag_log("  and %zu more", count - MOST_REPORTED);
}
