/*
 * A child's standard error. The keeper's may be a terminal, which a child that was taken over could
 * read from or send escapes to. So the child gets a pipe, from which the keeper passes on a bounded
 * amount of plain text.
 */
#pragma once

#include "base/diag.h"

#include <stdio.h>

struct event_base;
struct child_log;

/* BASE may be NULL. What is written then waits in the pipe for child_log_watch, or a flush. */
struct child_log *child_log_new(struct event_base *base, FILE *out);
void child_log_watch(struct child_log *log, struct event_base *base);
void child_log_free(struct child_log *log);

/* Lends the pipe's writing end, which serves one process after another. */
int child_log_fd(const struct child_log *log);
/* Passes on what a process wrote before it ended. */
void child_log_flush(struct child_log *log);
