#include "keeper/keeper.h"
#include "vault/vaultctl/vaultctl.h"

#include <stdlib.h>

#define DEFAULT_LINES 10

static int tail(const struct args *args)
{
    struct audit_tail_options options = {
        .lines = DEFAULT_LINES, .follow = args_has(args, "follow"), .json = args_has(args, "json")};
    if (args_has(args, "lines") &&
        !slice_to_number(slice_of(args_value(args, "lines")), UINT32_MAX, &options.lines))
        return args_misuse(args, "--lines takes a number");
    struct error error;
    char *path = paths_in_home(args_paths(args), HOME_AUDIT);
    options.path = path;
    bool ok = audit_tail(&options, stdout, &error);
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
    if (as_json) {
        (void)printf("{\"lines\": %llu, \"first_seq\": %llu, \"last_seq\": %llu, "
                     "\"checkpoint_seq\": %llu}\n",
                     lines, first, last, checkpoint);
        return;
    }
    (void)printf("ok: %llu %s intact, from seq %llu to %llu\n", lines,
                 lines == 1 ? "line" : "lines", first, last);
    if (first > 1)
        (void)printf("not checked: the lines before seq %llu, which are in older files\n", first);
    if (checkpoint == 0)
        (void)puts("not checked: whether lines were cut from the end");
}

/* It reads the vault by itself, so that a long log does not hold up a running keeper. */
static int verify(const struct args *args)
{
    struct error error;
    struct vault_options options = {.mode = STORE_READ, .replica = args_value(args, "replica")};
    struct keeper *keeper = keeper_open(args_paths(args), -1, options, &error);
    if (keeper == NULL)
        return command_fail(&error);
    size_t count = 1;
    while (args_operand(args, count) != NULL)
        count++;
    char *own = paths_in_home(args_paths(args), HOME_AUDIT);
    const char **files = must_alloc(count * sizeof *files);
    for (size_t i = 0; i < count; i++)
        files[i] = args_operand(args, i) != NULL ? args_operand(args, i) : own;
    struct audit_summary summary;
    bool ok =
        recorder_verify(keeper->vault, files, count, !args_has(args, "partial"), &summary, &error);
    if (ok)
        print_summary(&summary, args_has(args, "json"));
    free(files);
    free(own);
    keeper_close(keeper);
    return ok ? EXIT_SUCCESS : command_fail(&error);
}

const struct command audit_verify_command = {
    .name = "audit verify",
    .operands = "[FILE...]",
    .summary = "Check that no line of the audit log was changed, moved or removed.",
    .options =
        (const struct command_option[]){
            {.name = "partial", .help = "the newest file is not among these"},
            {.name = "replica", .value = "NAME", .help = "the files are those of another replica"},
            JSON_OPTION,
            {0},
        },
    .run = verify,
};
