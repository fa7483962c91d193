/* One credential's renewal, from asking for a token to storing it. Only renewer.c uses this. */
#pragma once

#include "base/deadline.h"
#include "keeper/core/waiters.h"
#include "keeper/credentials/provider.h"
#include "keeper/credentials/renewer.h"
#include "keeper/credentials/slots.h"
#include "os/watch.h"
#include "vault/oauth/schedule.h"

#include <sys/queue.h>

/* The cause of a renewal that the operator asked for, and not a request. */
#define WHY_ORDERED "ordered"

enum renewal_state {
    RENEWAL_IDLE,
    RENEWAL_QUEUED,  /* waits for a free slot, or for the renewal lock */
    RENEWAL_RUNNING, /* its child is asking for a token */
    RENEWAL_AWAITING_PUSH,
    RENEWAL_SAVING,  /* `unsaved` waits for the vault, or is being written */
    RENEWAL_UNSAVED, /* that write failed, and will be tried again */
};

struct renewal {
    uint32_t tag;
    LIST_ENTRY(renewal) link;
    struct keeper *keeper;
    char name[CREDENTIAL_NAME_SIZE], owner[OWNER_SIZE];
    struct credential_key key;
    char *provider; /* see provider_name in provider.h */
    struct claim claim;
    enum renewal_state state;
    json_t *record;  /* what is in use; NULL once the credential was replaced or removed */
    json_t *unsaved; /* what takes its place once it is durable */
    bool is_writing; /* the commit of `unsaved` is under way */
    const char *why; /* the cause of the renewal under way */
    struct schedule schedule;
    char *failure;      /* of the last renewal, or NULL */
    char *save_failure; /* why `unsaved` could not be stored, or NULL */
    struct child *child;
    struct deadline timer;
    struct watch *watch;
    char *watched_path;
    struct waiters waiters;
};

struct renewer {
    struct table by_key;      /* the renewals, by credential key */
    LIST_HEAD(, renewal) all; /* also those that have ended, and wait for their child */
    struct slots slots;       /* each renewal that has a child holds one */
    bool paused;
};

/* The renewal starts idle, and stays in the renewer's `all` until it is freed. */
struct renewal *renewal_new(struct keeper *keeper, const char *name, const char *owner,
                            json_t *record);
/* Starts a renewal, unless one is under way. WHY is a constant. */
void renewal_renew(struct renewal *renewal, const char *why);
void renewal_note_use(struct renewal *renewal);
/* Returns false if there is nothing to wait for. */
bool renewal_wait(struct renewal *renewal, renewal_done *done, void *context);
/*
 * Wakes the waiters, and frees RENEWAL once its child has gone. The child is left to finish, since
 * it may be the very webhook whose handler pushed the new record.
 */
void renewal_end(struct renewal *renewal);
/* Does for one renewal what renewer_stop describes. */
void renewal_stop(struct renewal *renewal);
