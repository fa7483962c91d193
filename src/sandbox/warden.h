/*
 * The warden: a process apart from `run` and its terminal, which owns the session. It creates it,
 * says when the command must stop, and revokes it when `run` ends, however that happens. It then
 * removes the cgroup too.
 */
#pragma once

#include "sandbox/cgroup.h"
#include "sandbox/plan.h"

#include <sys/types.h>

#define WARDEN_TIMEOUT "its time is up"

struct warden {
    pid_t pid;
    int fd;            /* readable once the command must stop */
    char *socket_path; /* of the session's listener; NULL without isolation */
    json_t *session; /* the reply to its creation, with the proxy's "secret_files" and "commands" */
};

/* WRITABLE are the places that get the session's labels. Call warden_finish even if this fails. */
MUST_USE bool warden_start(struct warden *warden, const struct plan *plan,
                           const struct texts *writable, const struct cgroup *cgroup,
                           struct error *error);
void warden_read_reason(const struct warden *warden, struct error *reason);
/* Returns once the session is revoked. It may be called again. */
void warden_finish(struct warden *warden);
void warden_free(struct warden *warden);
