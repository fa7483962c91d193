/*
 * The sandbox's first process. It starts the command under its limits, passes signals to it and
 * reaps orphans. When it exits, the kernel ends every other process in the sandbox.
 *
 * On a packet socket, `run` sends a struct init_orders with the watchdog's socket, and then signal
 * numbers, each an int. Init sends a zero once the sandbox stands, with the results' directory if
 * there is one, and then each wait status of the command.
 */
#pragma once

#include "policy/profiles/sandbox.h"

#define INIT_WORD "sandbox-init"

/* What `run` leaves for init in an isolated sandbox. Each item of a list is ended by a NUL. */
#define INIT_SETUP "/run/vaultproxy/setup"
#define INIT_VARIABLES INIT_SETUP "/variables" /* the command's, each NAME=VALUE */
#define INIT_PLACES                                                                                \
    INIT_SETUP "/places"               /* empty, or the home's path and mounts_place_home's list */
#define INIT_FILES INIT_SETUP "/files" /* for files_unpack */
#define INIT_ETC INIT_SETUP "/etc"     /* a directory of files to add to /etc */

struct init_orders {
    struct sandbox_limits limits;
    int terminal; /* the standard descriptor that is to be the controlling terminal, or -1 */
    bool isolated, has_out;
};

/* ARGV is the socket's descriptor and then the command. */
_Noreturn void init_main(char **argv);

/* Puts this process and its descendants under the sandbox's seccomp filter. */
MUST_USE bool filter_install(struct error *error);
