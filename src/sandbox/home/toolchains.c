#include "sandbox/home/toolchains.h"

#include "base/file.h"
#include "sandbox/host/host.h"

#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Only the named parts of a toolchain are shown. So the credentials beside them are absent, even
 * those that the host writes later, and its caches are made afresh in the sandbox's own home.
 * The patterns are those of glob(3), with braces.
 */
struct toolchain {
    const char *variable; /* names the root, if it is set */
    const char *root;     /* otherwise: absolute, or from the home, or from XDG's data or cache */
    const char *parts;
    const char *credentials;
    const char *settings; /* a file of which the sandbox gets a copy, without its secrets */
    bool is_cache;        /* the tool writes to its root, which must then lie in the home */
};

#define DATA ".local/share/"
#define CACHE ".cache/"
#define NODE "{bin,lib,include}"
/* Conda keeps the variables of `conda env config vars` in `state`. */
#define PYTHON_CREDENTIALS "{pip.conf,.condarc,conda-meta/state,bin/{,post}activate}"
#define PIPX_CREDENTIALS "venvs/*/{pip.conf,pipx_metadata.json}"
#define PLUGIN_REMOTES "plugins/*/.git/config"

static const struct toolchain toolchains[] = {
    {NULL, ".local", .parts = "{bin,lib/node_modules,pipx/{venvs,shared}}",
     .credentials = "pipx/" PIPX_CREDENTIALS},
    {"NVM_DIR", ".nvm", .parts = "{nvm.sh,nvm-exec,alias,versions/*/*/" NODE "}",
     .credentials = "versions/*/*/{etc,lib/node_modules/npm}/npmrc"},
    {NULL, "/etc", .credentials = "{npmrc,pip.conf,uv/uv.toml}"},
    {"FNM_DIR", DATA "fnm", .parts = "{fnm,aliases,node-versions/*/installation/" NODE "}"},
    {"VOLTA_HOME", ".volta", .parts = "{bin,layout.v*,tools/{image,user,shared}}",
     .credentials = "tools/image/node/*/etc/npmrc"},
    {"BUN_INSTALL", ".bun", .parts = "{bin,install/global/node_modules}"},
    {"PNPM_HOME", DATA "pnpm", .parts = "{[!s]*,s[!t]*,.tools}",
     .credentials = "{nodejs/*/etc/npmrc,global/*/.npmrc}"},
    {"DENO_INSTALL", ".deno", .parts = "bin"},
    {"RUSTUP_HOME", ".rustup", .parts = "{settings.toml,toolchains/*}"},
    {"CARGO_HOME", ".cargo", .parts = "{bin,env}", .credentials = "credentials{,.toml}",
     .settings = "config.toml", .is_cache = true},
    {"PYENV_ROOT", ".pyenv", .parts = "{bin,libexec,plugins,pyenv.d,shims,version,versions}",
     .credentials = "{" PLUGIN_REMOTES ",versions/*/{,envs/*/}" PYTHON_CREDENTIALS "}"},
    {"UV_PYTHON_INSTALL_DIR", DATA "uv/python", .parts = "*", .is_cache = true},
    {"UV_TOOL_DIR", DATA "uv/tools", .parts = "*/{bin,lib,pyvenv.cfg}", .is_cache = true},
    {"PIPX_HOME", DATA "pipx", .parts = "{venvs,shared}", .credentials = PIPX_CREDENTIALS},
    {"RBENV_ROOT", ".rbenv", .parts = "{bin,libexec,plugins,rbenv.d,shims,version,versions}",
     .credentials = PLUGIN_REMOTES},
    {"ASDF_DATA_DIR", ".asdf", .parts = "{bin,lib,libexec,installs,plugins,shims}",
     .credentials = "{" PLUGIN_REMOTES ",installs/*/*/{etc/npmrc," PYTHON_CREDENTIALS "}}"},
    {NULL, "", .parts = ".tool-versions"},
    {"MISE_DATA_DIR", DATA "mise", .parts = "{installs,plugins,shims}",
     .credentials = "{" PLUGIN_REMOTES ",installs/*/*/{etc/npmrc," PYTHON_CREDENTIALS "}}"},
    {NULL, ".config/mise", .settings = "config.toml"},
    {"GOPATH", "go", .parts = "bin", .is_cache = true},
    {"SDKMAN_DIR", ".sdkman",
     .parts = "candidates/{[!m]*,m[!a]*,maven/*/{bin,boot,lib,conf/logging}}"},
    {"HOMEBREW_PREFIX", "/home/linuxbrew/.linuxbrew",
     .parts = "{bin,sbin,lib,libexec,include,share,opt,Cellar,Caskroom,Homebrew}",
     .credentials = "{{etc,lib/node_modules/npm}/npmrc,{,Homebrew/}Library/Taps/*/*/.git/config}"},
    {"PLAYWRIGHT_BROWSERS_PATH", CACHE "ms-playwright",
     .parts = "{chromium,firefox,webkit,ffmpeg}*-*"},
    {NULL, ".claude/local", .parts = "{claude,node_modules,package.json}"},
    {NULL, DATA "claude", .parts = "versions"},
    {NULL, ".opencode", .parts = "bin"},
};

/* What may lie above a directory `bin` that is on PATH, known by the file MARK. */
static const struct {
    const char *mark, *parts;
} prefixes[] = {
    {"bin/node", "{bin,lib/node_modules,lib/libnode.so*,include/node}"},
    {"lib/node_modules", "{bin,lib/node_modules}"},
    {"pyvenv.cfg", "{bin,lib,lib64,pyvenv.cfg}"},
    {"conda-meta", "{bin,lib,libexec,include,share,ssl}"},
    {"pkg/tool", "{bin,lib,pkg,src,go.env,VERSION}"},
    {"lib/jvm.cfg", "{bin,lib,conf,include,jmods,release}"},
    {"bin/m2.conf", "{bin,boot,lib,conf/logging}"},
};
#define PREFIX_CREDENTIALS "{etc/npmrc,lib/node_modules/npm/npmrc," PYTHON_CREDENTIALS "}"

/* These choose a version or name an installation, and hold no secret. */
static const char *const variables[] = {
    "RUSTUP_TOOLCHAIN", "PYENV_VERSION",       "RBENV_VERSION", "NVM_BIN",
    "ASDF_DIR",         "JAVA_HOME",           "GOROOT",        "VIRTUAL_ENV",
    "CONDA_PREFIX",     "MAVEN_HOME",          "NIX_PROFILES",  "HOMEBREW_CELLAR",
    "LOCALE_ARCHIVE",   "HOMEBREW_REPOSITORY",
};

struct search {
    struct toolchains *found;
    const char *home;
    const struct texts *writable;
    const struct link_check *check;
    struct texts refused;  /* the links that have been warned of */
    struct texts prefixes; /* those that have been looked at */
};

static void add_once(struct texts *texts, const char *text)
{
    if (!texts_have(texts, text))
        texts_add(texts, text);
}

static bool may_follow(struct search *search, const char *link, const char *target)
{
    if (path_is_within_any(link, search->writable))
        return false;
    if (!link_is_doubtful(search->check, link, target))
        return true;
    if (!texts_have(&search->refused, link))
        diag_log("warning: the link %s, which leads to %s, may have been planted by a sandbox: if "
                 "you made it, add `--ro` and that path",
                 link, target);
    add_once(&search->refused, link);
    return false;
}

/* The real PATH, whose links are noted; or NULL if there is none, or a sandbox could change it. */
static char *follow(struct search *search, const char *path)
{
    struct trail trail = {0};
    char *real = path_resolve(path, &trail);
    bool ok = real != NULL;
    for (size_t i = 0; ok && i < trail.links.count; i++)
        ok = may_follow(search, trail.links.items[i], real);
    for (size_t i = 0; ok && i < trail.links.count; i++)
        add_once(&search->found->links, trail.links.items[i]);
    trail_free(&trail);
    if (ok)
        return real;
    free(real);
    return NULL;
}

static void expand(const char *root, const char *pattern, struct texts *paths)
{
    struct buf text = {0};
    glob_t matches = {0};
    for (const char *c = root; *c != '\0'; c++)
        buf_printf(&text, strchr("\\*?[]{},", *c) != NULL ? "\\%c" : "%c", *c);
    buf_printf(&text, "/%s", pattern != NULL ? pattern : "");
    if (pattern != NULL && glob(buf_text(&text), GLOB_BRACE, NULL, &matches) == 0) {
        for (size_t i = 0; i < matches.gl_pathc; i++)
            texts_add(paths, matches.gl_pathv[i]);
    }
    globfree(&matches);
    buf_free(&text);
}

/* A link alone, such as a virtual environment's `lib64`, shows nothing of the host's. */
static void keep_link(struct search *search, const char *link)
{
    if (!path_is_within_any(link, search->writable))
        add_once(&search->found->links, link);
}

/* Unless FOLLOWS_LINKS, a part that is a link stays one, and what it leads to is not shown. */
static void add_parts(struct search *search, const char *root, const char *pattern,
                      bool follows_links)
{
    struct texts parts = {0};
    expand(root, pattern, &parts);
    for (size_t i = 0; i < parts.count; i++) {
        struct stat status;
        if (!follows_links && lstat(parts.items[i], &status) == 0 && S_ISLNK(status.st_mode)) {
            keep_link(search, parts.items[i]);
            continue;
        }
        char *real = follow(search, parts.items[i]);
        if (real != NULL && (follows_links || strcmp(real, parts.items[i]) == 0) &&
            !path_is_within(search->home, real))
            add_once(&search->found->paths, real);
        free(real);
    }
    texts_free(&parts);
}

static bool is_absolute(const char *path)
{
    return slice_starts(slice_of(path), "/");
}

/* VARIABLE gets the name of the one that the root came from, or NULL. */
static char *root_of(const struct toolchain *toolchain, const char *home, const char **variable)
{
    struct slice rest = slice_of(toolchain->root);
    *variable = toolchain->variable;
    if (*variable != NULL && is_absolute(getenv(*variable)))
        return must_strdup(getenv(*variable));
    *variable = slice_take_prefix(&rest, DATA)    ? "XDG_DATA_HOME"
                : slice_take_prefix(&rest, CACHE) ? "XDG_CACHE_HOME"
                                                  : NULL;
    if (*variable != NULL && is_absolute(getenv(*variable)))
        return must_format("%s/%.*s", getenv(*variable), SLICE_ARG(rest));
    *variable = NULL;
    return is_absolute(toolchain->root) ? must_strdup(toolchain->root)
                                        : must_format("%s/%s", home, toolchain->root);
}

static void add_settings(struct settings *settings, const struct link_check *check,
                         const struct toolchain *toolchain, const char *root, const char *place)
{
    char *name = must_format("%s/%s", place, toolchain->settings);
    char *path = must_format("%s/%s", root, toolchain->settings);
    settings_add(settings, check, name, path, root);
    free(path);
    free(name);
}

static void add_toolchain(struct search *search, const struct toolchain *toolchain,
                          struct settings *settings)
{
    const char *variable = NULL;
    char *named = root_of(toolchain, search->home, &variable);
    char *root = follow(search, named);
    /* A variable that names the home itself would have its patterns match the user's data. */
    if (root != NULL && (variable == NULL || !path_is_within(search->home, root))) {
        bool is_in_home = path_is_within(root, search->home) && strcmp(root, search->home) != 0;
        bool needs_home = toolchain->is_cache || variable != toolchain->variable;
        bool is_passed = variable != NULL && (is_in_home || !needs_home);
        add_parts(search, root, toolchain->parts, true);
        expand(root, toolchain->credentials, &search->found->credentials);
        if (is_passed)
            add_once(&search->found->variables, variable);
        if (toolchain->settings != NULL)
            add_settings(settings, search->check, toolchain, root,
                         is_in_home && (is_passed || variable == NULL)
                             ? &root[strlen(search->home) + 1]
                             : toolchain->root);
    }
    free(root);
    free(named);
}

/* BIN is real. A prefix may lie in a checkout a sandbox once had, so its links lead nowhere. */
static void add_prefix(struct search *search, const char *bin)
{
    char *prefix = file_parent(bin);
    if (strcmp(path_last_name(bin), "bin") == 0 && !texts_have(&search->prefixes, prefix)) {
        texts_add(&search->prefixes, prefix);
        for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
            if (directory_holds(prefix, prefixes[i].mark))
                add_parts(search, prefix, prefixes[i].parts, false);
        }
        expand(prefix, PREFIX_CREDENTIALS, &search->found->credentials);
    }
    free(prefix);
}

/* A program on PATH is often a link into its own prefix, or a link to such a link. */
static void add_linked_prefixes(struct search *search, const char *bin)
{
    DIR *directory = opendir(bin);
    if (directory == NULL)
        return;
    for (const struct dirent *entry; (entry = directory_next(directory)) != NULL;) {
        struct trail trail = {0};
        char *path = must_format("%s/%s", bin, entry->d_name);
        char *real = entry->d_type == DT_LNK ? path_resolve(path, &trail) : NULL;
        if (real != NULL)
            texts_take(&trail.links, real);
        for (size_t i = 1; real != NULL && i < trail.links.count; i++) {
            const char *link = trail.links.items[i - 1];
            if (path_is_within_any(link, search->writable) ||
                link_is_doubtful(search->check, link, trail.links.items[i]))
                break;
            char *parent = file_parent(trail.links.items[i]);
            add_prefix(search, parent);
            free(parent);
        }
        trail_free(&trail);
        free(path);
    }
    closedir(directory);
}

static void add_search_path(struct search *search)
{
    for (struct slice rest = slice_of(getenv("PATH")); rest.len > 0;) {
        struct slice entry = slice_cut(&rest, ':');
        char *named = must_format("%.*s", SLICE_ARG(entry));
        char *bin = is_absolute(named) ? follow(search, named) : NULL;
        if (bin != NULL)
            add_prefix(search, bin);
        if (bin != NULL && path_is_within(bin, search->home) &&
            !path_is_within_any(bin, search->writable))
            add_linked_prefixes(search, bin);
        free(bin);
        free(named);
    }
}

void toolchains_find(struct toolchains *found, const struct link_check *check,
                     const struct texts *writable, struct settings *settings)
{
    const char *home = check->home;
    struct search search = {.found = found, .home = home, .writable = writable, .check = check};
    free(follow(&search, is_absolute(getenv("HOME")) ? getenv("HOME") : home));
    for (size_t i = 0; i < COUNT_OF(toolchains); i++)
        add_toolchain(&search, &toolchains[i], settings);
    add_search_path(&search);
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        if (getenv(variables[i]) != NULL)
            texts_add(&found->variables, variables[i]);
    }
    texts_free(&search.prefixes);
    texts_free(&search.refused);
}

void toolchains_free(struct toolchains *found)
{
    texts_free(&found->paths);
    texts_free(&found->links);
    texts_free(&found->credentials);
    texts_free(&found->variables);
}
