/*
 * Command lines, read from tables. Every command also takes --home, --config, --key-file,
 * --passphrase-file and --help, before or after its name.
 */
#pragma once

#include "base/slice.h"
#include "state/paths.h"

#define EXIT_USAGE 2

struct command_option {
    const char *name;  /* without the dashes */
    const char *value; /* what help calls its value; NULL for a switch */
    const char *help;
    bool required;
    bool repeats; /* may be given again; after the operands, also takes the words that follow */
    char letter;  /* its short form, or 0 */
};

struct args;

struct command {
    const char *name; /* one word or two */
    const char
        *operands; /* their names: "METHOD URL"; a last one such as "[FILE...]" is any number */
    const char *summary;
    const struct command_option *options; /* ends with a zeroed entry; may be NULL */
    int (*run)(const struct args *args);  /* returns the exit status */
    const void *data;                     /* for a `run` that several commands share */
    /* For vaultctl: the command uses no local file, and only routes that a token opens. */
    bool works_remotely;
};

struct program {
    const char *name, *summary;
    const struct command *const *commands; /* ends with NULL */
    /* Both may be NULL: more options that every command takes, and what reads them. */
    const struct command_option *options;
    bool (*prepare)(const struct args *args, const struct command *command, struct paths *paths,
                    struct error *error);
};

/* Runs the command that ARGV names, or explains what is wrong. Returns the exit status. */
int program_run(const struct program *program, int argc, char **argv);

/* The option of COMMAND, or the common one, that FLAG spells; or NULL. COMMAND may be NULL. */
const struct command_option *command_find_option(const struct program *program,
                                                 const struct command *command, struct slice flag);

const struct program *args_program(const struct args *args);
const struct command *args_command(const struct args *args);
const struct paths *args_paths(const struct args *args);
/* The operand at INDEX, or NULL past the last. */
const char *args_operand(const struct args *args, size_t index);
/* The option's value at INDEX ("" for a switch), or NULL past the last. */
const char *args_nth(const struct args *args, const char *option, size_t index);

static inline const char *args_value(const struct args *args, const char *option)
{
    return args_nth(args, option, 0);
}

static inline bool args_has(const struct args *args, const char *option)
{
    return args_value(args, option) != NULL;
}

/* Prints the complaint and the command's usage, and returns EXIT_USAGE. */
int args_misuse(const struct args *args, const char *format, ...) PRINTF_LIKE(2, 3);
/* Prints the error and returns EXIT_FAILURE. */
int command_fail(const struct error *error);
