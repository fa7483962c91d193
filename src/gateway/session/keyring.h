/* The credentials of a session and its family, as one worker has them from the keeper. */
#pragma once

#include "base/arena.h"
#include "gateway/core/keeper_call.h"
#include "gateway/origin/client_cert.h"
#include "gateway/session/places.h"
#include "http/dest.h"
#include "http/sigv4.h"
#include "inspect/mask/secrets.h"
#include "protocol/ssh/agent.h"

/* The destinations that were sealed with a credential or a guard. */
struct dest_list {
    const struct dest *items;
    size_t count;
};

/* LIST is the keeper's IPC list of patterns. */
MUST_USE bool dest_list_read(struct dest_list *dest_list, struct slice list, struct arena *arena);
bool dest_list_includes(const struct dest_list *dest_list, const struct endpoint *to);

struct credential {
    const char *name;
    enum reason state;   /* REASON_NONE if it can be used */
    struct slice detail; /* the keeper's explanation of `state` */
    struct dest_list dest_list;
    struct slice values;       /* an IPC list of its secrets */
    struct head fields, query; /* what to set */
    struct sigv4_keys aws;     /* or, if it has an id, what to sign with */
    struct client_cert client_cert;
    struct ssh_identity ssh;
    struct places places;
    struct {
        struct slice user, required, password; /* as in struct pg_account; empty if it has none */
        bool plain;                            /* it was sealed with sslmode=disable */
    } postgres;
    /* As in struct ipc_credential. */
    bool in_head;
    uint64_t version;
    bool usable;
    int64_t good_until;
    struct slice holder;
    bool halted, is_private;
};

struct keyring;

/*
 * FIRST is the profile of the family's first session, which names all that a relative can use. The
 * profiles and SESSION_ID must outlive the keyring. ON_LOADED follows each completed load.
 */
struct keyring *keyring_new(struct worker *worker, const char *session_id,
                            const struct profile *profile, const struct profile *first,
                            void (*on_loaded)(void *owner), void *owner);
void keyring_free(struct keyring *keyring);

/* Whether every credential is up to date. If not, it asks for those that aren't. */
MUST_USE bool keyring_load(struct keyring *keyring);
bool keyring_is_loaded(const struct keyring *keyring);
/* Whether the change in NOTICE can alter what is known here, in a session of OWNER. */
bool keyring_is_concerned(const struct keyring *keyring, const char *owner,
                          const struct ipc_forget *notice);
void keyring_forget(struct keyring *keyring, struct slice name);
void keyring_forget_all(struct keyring *keyring);
/* Takes in an IPC_CREDENTIAL that someone else asked for. */
void keyring_take(struct keyring *keyring, const char *name, const struct ipc_message *answer);

/* The rest is for a loaded keyring, and valid until the next iteration of the event loop. */

/* The revision is never 0, and is new after any change. */
uint64_t keyring_revision(const struct keyring *keyring);
/* Returns NULL past the last credential. */
const struct credential *keyring_at(const struct keyring *keyring, size_t index);
const struct credential *keyring_find(const struct keyring *keyring, const char *name);
/*
 * Lends the secrets to mask in replies, or gives NULL if the family has no credential. It is the
 * same object each time, and only grows. Fails if some secret is unknown, and may then set DETAIL.
 */
MUST_USE enum reason keyring_secrets(struct keyring *keyring, struct secrets **secrets,
                                     const char **detail);
