/* Paths, programs and descriptors on the host, for code that can't trust what a sandbox wrote. */
#pragma once

#include "base/buf.h"
#include "sandbox/host/texts.h"

#include <dirent.h>
#include <sys/types.h>

/* Whether PATH is DIRECTORY or lies below it. Both are absolute, with no dot segments. */
bool path_is_within(const char *path, const char *directory);
bool path_is_within_any(const char *path, const struct texts *directories);
const char *path_last_name(const char *path);

/* The links and directories that a path led through. Each one's parent is a real path. */
struct trail {
    struct texts links;
    struct texts closed;  /* what could not be looked at, for want of permission on its parent */
    struct texts missing; /* the first part that does not exist */
};

/* realpath(3) that adds to TRAIL. It looks at each part once, so that the two cannot disagree. */
char *path_resolve(const char *path, struct trail *trail);
void trail_free(struct trail *trail);

/* open(2) that follows no symbolic link in any part of PATH. */
int open_without_links(const char *path, int flags);
int open_without_links_at(int directory, const char *path, int flags);
bool change_mode_without_links(const char *path, mode_t mode);
/* Appends the file's contents to OUT, if PATH passes no link and is a regular file. */
bool read_plain_file(const char *path, struct buf *out);
bool directory_holds(const char *directory, const char *name);
/* The next entry but for `.` and `..`, with its type filled in; or NULL. */
struct dirent *directory_next(DIR *directory);

/* NAME in the system's own directories, never by PATH, which may lead into a checkout; or NULL. */
char *system_program(const char *name);

/* Closes FD, unless it is -1. */
void close_if_open(int fd);
/* Closes every descriptor above standard error, but for KEPT. */
void close_all_but(int kept);
/* Points descriptors 0 to LAST at /dev/null. */
void silence_up_to(int last);
/* A descriptor from which CONTENT can be read, or -1. */
int memory_file(struct slice content);
/* Sends one packet, with the descriptor FD unless that is -1. */
MUST_USE bool send_with_fd(int socket, const void *bytes, size_t size, int fd);
/* As recv(2). FD is set only if a descriptor comes along, and if it is NULL none can. */
ssize_t receive_with_fd(int socket, void *bytes, size_t size, int *fd);

/* Ignores the signals that end `run`, for a process that must clean up after it. */
void ignore_requests_to_end(void);

/*
 * As fork(2), with a socket pair of which each side gets its end in FD. The child is called NAME,
 * is hardened, leads its own session, and keeps no other descriptor but standard error.
 */
pid_t fork_detached(const char *name, int socket_type, int *fd, struct error *error);
