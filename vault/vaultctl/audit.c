#include "audit/search/tail.h"
#include "keeper/core/keeper.h"
#include "keeper/open.h"
#include "vault/vaultctl/audit_search.h"
#include "vault/vaultctl/vaultctl.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#define DEFAULT_LINES 10
#define MOST_ATTEMPTS 5

static int tail(const struct args *args)
{
    struct audit_tail_options options = {
        .lines = DEFAULT_LINES, .follow = args_has(args, "follow"), .json = args_has(args, "json")};
    if (args_has(args, "lines") &&
        !slice_to_number(slice_of(args_value(args, "lines")), UINT32_MAX, &options.lines))
        return args_misuse(args, "--lines takes a number");
    struct error error;
    struct audit_filter filter = {0};
    if (!audit_filter_from_args(args, &filter, &error)) {
        audit_filter_free(&filter);
        return args_misuse(args, "%s", error.text);
    }
    char *path = paths_in_home(args_paths(args), HOME_AUDIT);
    options.path = path;
    options.filter = audit_filter_is_empty(&filter) ? NULL : &filter;
    bool ok = audit_tail(&options, stdout, &error);
    audit_filter_free(&filter);
    free(path);
    return ok ? EXIT_SUCCESS : command_fail(&error);
}

const struct command audit_tail_command = {
    .name = "audit tail",
    .summary = "Show the end of the audit log.",
    .options =
        (const struct command_option[]){
            {.name = "lines", .value = "N", .help = "how many (10)", .letter = 'n'},
            {.name = "follow", .help = "then wait for more", .letter = 'f'},
            AUDIT_FILTER_OPTIONS,
            JSON_OPTION,
            {0},
        },
    .run = tail,
};

static void print_summary(const struct audit_summary *summary, bool as_json)
{
    unsigned long long lines = summary->lines;
    unsigned long long first = summary->first_seq;
    unsigned long long last = summary->last_seq;
    unsigned long long checkpoint = summary->checkpoint_seq;
    unsigned long long diagnostics = summary->diagnostics;
    if (as_json) {
        (void)printf("{\"lines\": %llu, \"first_seq\": %llu, \"last_seq\": %llu, "
                     "\"checkpoint_seq\": %llu, \"diagnostics\": %llu}\n",
                     lines, first, last, checkpoint, diagnostics);
        return;
    }
    (void)printf("ok: %llu %s intact, from seq %llu to %llu\n", lines,
                 lines == 1 ? "line" : "lines", first, last);
    if (first > 1)
        (void)printf("not checked: the lines before seq %llu, which are in older files\n", first);
    if (checkpoint == 0)
        (void)puts("not checked: whether lines were cut from the end");
    if (diagnostics > 0)
        (void)printf("not checked: diagnostics, which have no MAC: %llu\n", diagnostics);
}

struct verification {
    const struct args *args;
    const struct vault *vault;
    struct audit_summary summary;
    struct error error;
};

static bool verify_files(struct verification *job, const char *const *files, size_t count)
{
    struct audit_key key;
    struct buf checkpoint = {0};
    /* The proxy writes no diagnostics into its own files, so one there was inserted. */
    bool takes_diagnostics = args_operand(job->args, 0) != NULL;
    bool ok = recorder_read_anchors(job->vault, !args_has(job->args, "partial"), &key, &checkpoint,
                                    &job->error) &&
              audit_verify(&key, buf_slice(&checkpoint), files, count, takes_diagnostics,
                           &job->summary, &job->error);
    buf_free(&checkpoint);
    return ok;
}

static bool verify_operands(struct verification *job)
{
    size_t count = 0;
    while (args_operand(job->args, count) != NULL)
        count++;
    const char **files = must_alloc(count * sizeof *files);
    for (size_t i = 0; i < count; i++)
        files[i] = args_operand(job->args, i);
    bool ok = verify_files(job, files, count);
    free((void *)files);
    return ok;
}

static int is_log_file(const struct dirent *entry)
{
    return slice_starts(slice_of(entry->d_name), HOME_AUDIT);
}

/* From a rotation until the next line, the log's end is in a file beside OWN. */
static bool verify_rotated(struct verification *job, const char *own)
{
    const struct paths *paths = args_paths(job->args);
    struct dirent **entries = NULL;
    int found = scandir(paths->home, &entries, is_log_file, alphasort);
    size_t count = found > 0 ? (size_t)found : 0;
    char **files = must_alloc((count + 1) * sizeof *files);
    for (size_t i = 0; i < count; i++)
        files[i] = paths_in_home(paths, entries[i]->d_name);
    bool ok = count > 0 ? verify_files(job, (const char *const *)files, count)
                        : verify_files(job, &own, 1);
    for (size_t i = 0; i < count; i++) {
        free(files[i]);
        free(entries[i]);
    }
    free((void *)files);
    free((void *)entries);
    return ok;
}

/* The result is all zero for a file that is missing. */
static struct stat status_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){0};
}

/* A failure counts only if the file was not rotated while it was being read. */
static bool verify_own(struct verification *job)
{
    char *own = paths_in_home(args_paths(job->args), HOME_AUDIT);
    bool ok = false;
    bool was_rotated = true;
    for (int attempt = 0; !ok && was_rotated && attempt < MOST_ATTEMPTS; attempt++) {
        struct stat before = status_of(own);
        ok = before.st_size > 0 ? verify_files(job, &(const char *){own}, 1)
                                : verify_rotated(job, own);
        struct stat after = status_of(own);
        was_rotated = after.st_ino != before.st_ino || after.st_size < before.st_size;
    }
    free(own);
    return ok;
}

/* This command reads the vault itself, so that a long log does not hold up a running keeper. */
static int verify(const struct args *args)
{
    if (args_has(args, "public-key"))
        return audit_verify_signatures(args);
    if (args_has(args, "last") || args_has(args, "with-diagnostics"))
        return args_misuse(args, "--last and --with-diagnostics need --public-key");
    struct verification job = {.args = args};
    struct vault_options options = {.mode = STORE_READ, .replica = args_value(args, "replica")};
    struct keeper *keeper = keeper_open(args_paths(args), -1, options, &job.error);
    if (keeper == NULL)
        return command_fail(&job.error);
    job.vault = keeper->vault;
    bool ok = args_operand(args, 0) != NULL ? verify_operands(&job) : verify_own(&job);
    if (ok)
        print_summary(&job.summary, args_has(args, "json"));
    keeper_close(keeper);
    return ok ? EXIT_SUCCESS : command_fail(&job.error);
}

const struct command audit_verify_command = {
    .name = "audit verify",
    .operands = "[FILE...]",
    .summary = "Check that no line of the audit log was changed, moved or removed.",
    .options =
        (const struct command_option[]){
            {.name = "public-key", .value = "FILE", .help = "check signatures, with no vault"},
            {.name = "last",
             .value = "SEQ|HASH",
             .help = "with --public-key: the log must end at this line"},
            {.name = "with-diagnostics", .help = "with --public-key: they must all be there"},
            {.name = "partial", .help = "the newest file is not among these"},
            {.name = "replica", .value = "NAME", .help = "the files are those of another replica"},
            JSON_OPTION,
            {0},
        },
    .run = verify,
};
