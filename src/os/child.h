/* Runs a program with input, a deadline and capped output, without blocking the loop. */
#pragma once

#include "base/buf.h"

struct event_base;
struct child;

struct child_plan {
    const char *const *argv; /* ends with NULL; a first word with no '/' is looked up in our PATH */
    const char *const *environment; /* ends with NULL */
    struct slice input;
    int64_t patience; /* milliseconds, after which its process group is killed */
    size_t largest_output;
    bool keeps_stderr; /* else that is discarded, since it may quote a secret */
};

/*
 * ERROR is NULL if it exited with 0, and otherwise reads on from the program's name: "exited with
 * status 1". OUTPUT is wiped afterwards, and the child is freed.
 */
typedef void child_done(void *context, struct buf *output, const struct error *error);

/*
 * The child starts in "/", in a session of its own, with no other descriptor. DONE is called once,
 * from the loop, even if it could not be started. Nothing in PLAN need outlive this call. The
 * caller must be ignoring SIGPIPE.
 */
struct child *child_start(struct event_base *base, const struct child_plan *plan, child_done *done,
                          void *context);
/* Kills the child. DONE is still called. */
void child_cancel(struct child *child);

/* Lists our variables that start with one of PREFIXES if WANTED, else the rest. Free the array. */
const char **child_environment(const char *const *prefixes, size_t count, bool wanted);
/* Lists the variables that our own programs get, which are only the sanitizers' options. */
const char **child_bare_environment(void);

/* The descriptor that a child has as its standard error, if it keeps that. At first it is ours. */
void child_set_stderr(int fd);
int child_stderr(void);
