#include "cli/args/command.h"

#include "config.h"

#include "base/slice.h"
#include "cli/args/help.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

/* An operand has no option. */
struct argument {
    const struct command_option *option;
    const char *value;
};

struct args {
    const struct program *program;
    const struct command *command;
    struct paths paths;
    struct argument *given;
    size_t count;

    /* The members below are used only while the command line is read. */
    char **rest;
    const char *group; /* the first word of a command that has two */
    const struct command_option *open_list;
    bool options_ended;
};

const struct program *args_program(const struct args *args)
{
    return args->program;
}

const struct command *args_command(const struct args *args)
{
    return args->command;
}

const struct paths *args_paths(const struct args *args)
{
    return &args->paths;
}

const char *args_nth(const struct args *args, const char *option, size_t index)
{
    for (size_t i = 0; i < args->count; i++) {
        const struct command_option *its = args->given[i].option;
        if (strcmp(its != NULL ? its->name : "", option) == 0 && index-- == 0)
            return args->given[i].value;
    }
    return NULL;
}

const char *args_operand(const struct args *args, size_t index)
{
    return args_nth(args, "", index);
}

int args_misuse(const struct args *args, const char *format, ...)
{
    struct error error;
    va_list list;
    va_start(list, format);
    (void)vsnprintf(error.text, sizeof error.text, format, list);
    va_end(list);
    diag_log("%s", error.text);
    if (args->command != NULL)
        help_usage(stderr, args->program, args->command);
    else
        (void)fprintf(stderr, "See `%s --help`.\n", args->program->name);
    return EXIT_USAGE;
}

int command_fail(const struct error *error)
{
    diag_fail(error->text);
    return EXIT_FAILURE;
}

static const struct command_option *option_find(const struct command_option *options,
                                                struct slice flag)
{
    for (; options != NULL && options->name != NULL; options++) {
        if (slice_starts(flag, "--") ? slice_is(slice_skip(flag, 2), options->name)
                                     : flag.len == 2 && flag.ptr[1] == options->letter)
            return options;
    }
    return NULL;
}

const struct command_option *command_find_option(const struct program *program,
                                                 const struct command *command, struct slice flag)
{
    const struct command_option *option = option_find(common_options, flag);
    option = option != NULL ? option : option_find(program->options, flag);
    return option == NULL && command != NULL ? option_find(command->options, flag) : option;
}

/* The name of the first operand that has yet to be given, or the empty slice. */
static struct slice operand_wanted(const struct args *args)
{
    ENSURE(args->command != NULL);
    struct slice names = slice_of(args->command->operands);
    /* In "[METHOD] URL", the first word given may be either, and the second is the last. */
    if (slice_starts(names, "[") && !slice_ends(names, "]") && args_operand(args, 1) != NULL)
        return SLICE("");
    for (size_t i = 0; args_operand(args, i) != NULL && !slice_starts(names, "["); i++)
        (void)slice_cut(&names, ' ');
    return slice_cut(&names, ' ');
}

static bool take_option(struct args *args, const char *word, struct error *error)
{
    struct slice value = slice_of(word);
    bool has_value = slice_has(value, '=');
    struct slice flag = slice_cut(&value, '=');
    const struct command_option *option = command_find_option(args->program, args->command, flag);
    if (option == NULL)
        return FAIL(error, "unknown option %.*s", SLICE_ARG(flag));
    if (!option->repeats && args_has(args, option->name))
        return FAIL(error, "--%s was given twice", option->name);
    if (option->value == NULL && has_value)
        return FAIL(error, "--%s takes no value", option->name);
    if (option->value != NULL && !has_value) {
        if (*args->rest == NULL || slice_starts(slice_of(*args->rest), "--"))
            return FAIL(error, "--%s needs a value: %s", option->name, option->value);
        value = slice_of(*args->rest++);
    }
    args->given[args->count++] = (struct argument){option, value.ptr};
    args->open_list = option->repeats && operand_wanted(args).len == 0 ? option : NULL;
    return true;
}

static bool take_command_word(struct args *args, const char *word, struct error *error)
{
    for (const struct command *const *each = args->program->commands; *each != NULL; each++) {
        struct slice second = slice_of((*each)->name);
        struct slice first = slice_cut(&second, ' ');
        if (args->group != NULL ? slice_is(first, args->group) && slice_is(second, word)
                                : slice_is(first, word)) {
            if (args->group == NULL && second.len > 0)
                args->group = word;
            else
                args->command = *each;
            return true;
        }
    }
    if (args->group != NULL)
        return FAIL(error, "unknown command '%s %s'", args->group, word);
    return FAIL(error, "unknown command '%s'", word);
}

static bool take_word(struct args *args, const char *word, struct error *error)
{
    if (!args->options_ended && strcmp(word, "--") == 0) {
        args->options_ended = true;
        args->open_list = NULL;
        return true;
    }
    if (!args->options_ended && word[0] == '-' && word[1] != '\0')
        return take_option(args, word, error);
    if (args->command == NULL && strcmp(word, "help") == 0)
        return take_option(args, "--help", error);
    if (args->command == NULL)
        return take_command_word(args, word, error);
    /* The extra word is not quoted: it may be a secret that belonged on standard input. */
    if (args->open_list == NULL && operand_wanted(args).len == 0)
        return FAIL(error, "too many arguments");
    args->given[args->count++] = (struct argument){args->open_list, word};
    return true;
}

static bool check_complete(const struct args *args, struct error *error)
{
    struct slice wanted = operand_wanted(args);
    if (wanted.len > 0 && !slice_starts(wanted, "["))
        return FAIL(error, "%.*s is missing", SLICE_ARG(wanted));
    for (const struct command_option *option = args->command->options;
         option != NULL && option->name != NULL; option++) {
        if (option->required && !args_has(args, option->name))
            return FAIL(error, "--%s is missing: %s", option->name, option->help);
    }
    return true;
}

static int run(struct args *args)
{
    struct error error;
    while (*args->rest != NULL) {
        if (!take_word(args, *args->rest++, &error))
            return args_misuse(args, "%s", error.text);
    }
    bool wants_help = args_has(args, "help");
    if (args_has(args, "version")) {
        (void)printf("%s %s\n", args->program->name, PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    if (args->command == NULL) {
        help_program(wants_help ? stdout : stderr, args->program);
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (wants_help) {
        help_command(stdout, args->program, args->command);
        return EXIT_SUCCESS;
    }
    struct path_flags flags = {
        args_value(args, "home"),         args_value(args, "config"),
        args_value(args, "key-file"),     args_value(args, "passphrase-file"),
        args_value(args, "export-trust"), args_value(args, "apply")};
    if (!check_complete(args, &error) || !paths_resolve(&args->paths, &flags, &error) ||
        (args->program->prepare != NULL &&
         !args->program->prepare(args, args->command, &args->paths, &error)))
        return args_misuse(args, "%s", error.text);
    return args->command->run(args);
}

int program_run(const struct program *program, int argc, char **argv)
{
    ENSURE(argc > 0);
    diag_set_program(program->name);
    struct args args = {
        .program = program,
        .given = must_alloc((size_t)argc * sizeof *args.given),
        .rest = &argv[1],
    };
    int status = run(&args);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS) {
        diag_log("cannot write to standard output: %s", strerror(errno));
        status = EXIT_FAILURE;
    }
    paths_free(&args.paths);
    free(args.given);
    return status;
}
