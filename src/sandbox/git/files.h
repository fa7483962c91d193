/* Finds the files from which the host's git would learn what to execute. */
#pragma once

#include "sandbox/host/texts.h"

enum git_file {
    GIT_FILE_CONFIG,
    GIT_FILE_PROGRAM, /* a hook, or a program that the configuration names */
    GIT_FILE_LINK,    /* a symbolic link on the way to any of these */
    GIT_FILE_GITFILE, /* a `.git` that names the git directory */
    GIT_FILE_COMMONDIR,
    GIT_FILE_ALTERNATES, /* runs nothing, but says what the next sandbox sees */
    GIT_FILE_TODO,       /* of an unfinished rebase */
    GIT_FILE_STRATEGY,   /* likewise */
    GIT_FILE_TOO_DEEP,   /* a directory whose files' paths could be too long to look at */
};

/* PATH exists and passes no link, but may be of any type. Returns whether it changed the file. */
typedef bool git_file_visit(void *context, const char *path, enum git_file kind);

/*
 * Visits each such file within ROOTS, perhaps more than once. A file is visited before what it
 * names is looked for. With OPENS, a directory whose owner has closed it is opened meanwhile.
 */
void git_files_visit(const struct texts *roots, bool opens, git_file_visit *visit, void *context);
