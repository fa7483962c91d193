/*
 * The sandbox's cgroup, which bounds the sum over its processes. It is made only in a cgroup v2
 * that is the caller's to manage, and never where it would escape a limit that the caller is under.
 *
 * A cgroup that passes controllers on may hold no process. So either `run` is alone in its cgroup
 * and steps down into a leaf for a while, or it is in a leaf already and the sandbox's goes beside.
 */
#pragma once

#include "policy/profiles/sandbox.h"

#include <sys/types.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"

struct cgroup {
    char *parent, *path; /* both NULL if the limits are rlimits alone */
    char *leaf;          /* that `run` steps down into; NULL if it need not */
    const char *lack;    /* why there is none though it would bind more; or NULL */
};

struct cgroup_caller {
    const char *mount;
    struct slice membership; /* as in /proc/PID/cgroup */
    uid_t user;
    pid_t pid;
};

/* These functions choose a cgroup, and change nothing. */
void cgroup_choose(struct cgroup *cgroup, const struct sandbox_limits *limits);
void cgroup_choose_for(struct cgroup *cgroup, const struct sandbox_limits *limits,
                       const struct cgroup_caller *caller);
void cgroup_free(struct cgroup *cgroup);

/* The functions below do nothing if no cgroup was chosen. */

/* Call this before the process has children. If the kernel refuses, no cgroup is used. */
void cgroup_make(struct cgroup *cgroup, const struct sandbox_limits *limits);
MUST_USE bool cgroup_enter(const struct cgroup *cgroup, struct error *error);
/* Kills the cgroup's processes and restores the hierarchy. It may be called again. */
void cgroup_remove(const struct cgroup *cgroup);

/* The processor time of every process that has been in the cgroup, in milliseconds. */
int64_t cgroup_time_used(const struct cgroup *cgroup);
bool cgroup_ran_out_of_memory(const struct cgroup *cgroup);
bool cgroup_refused_a_process(const struct cgroup *cgroup);
