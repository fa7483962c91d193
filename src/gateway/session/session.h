/* A session as one worker knows it: its scope, credentials, open streams and origin connections. */
#pragma once

#include "base/clock.h"
#include "gateway/origin/pool.h"
#include "gateway/session/watchlist.h"

struct label_note {
    const char *origin; /* what brought it, in the keeper's words */
    bool settled;       /* the keeper has told this worker that every worker knows */
};

/* The labels that a session holds, as one worker knows them. The list only ever grows. */
struct held_labels {
    struct labels labels;
    struct label_note *notes; /* in the same order */
    struct arena arena;
};

/*
 * A log credit is how much a session may send for the audit log before it must hear from the
 * keeper. Lines are not answered, so the credit is what slows a session to the pace at which they
 * are read, and what stops it once its share of a low disk is spent. Sizes are estimates, in bytes.
 */
struct log_credit {
    uint64_t granted; /* by the keeper's last answer; 0 if there was none, or it refused */
    uint64_t used;    /* since the question that brought that answer */
    uint64_t used_when_asked;
    int64_t refused_until; /* steady time; 0 unless the last answer refused */
    bool has_waiters;
    struct keeper_call keeper_call;
    struct rate_limit self_service;
};

/* The session itself, or one of its ancestors. */
struct ancestor {
    const char *id, *digest;
    struct scope *scope;
};

struct session {
    uint32_t tag;
    struct worker *worker;
    size_t references;
    struct arena arena;

    const char *id, *owner, *family, *pod;
    struct slice tags;        /* as in struct ipc_session */
    struct ancestor *lineage; /* from itself up */
    size_t lineage_length;
    struct held_labels held;
    unsigned char token_hash[32];
    struct cidr *sources; /* if there are none, any address may use it */
    size_t source_count;

    int64_t expires_at;
    enum reason ended; /* REASON_NONE while it lives */

    struct scope scope;          /* has no profile until session_load returns true */
    struct keyring *keyring;     /* NULL until then too, and once it has ended */
    struct watchlist *watchlist; /* likewise */
    struct keeper_call keeper_call;
    struct deadline expiry_check;
    bool watched; /* `expiry_check` is on its short interval */

    LIST_HEAD(, exchange) exchanges;
    size_t exchange_count;
    struct share *share; /* of the worker's time */
    struct pool pool;
    struct log_credit log_credit;
    struct rate_limit minting;
    struct table named_hosts; /* a set: those that `minting` has been charged for */
};

/* Returns a live session that this worker already knows by this token, or NULL. */
struct session *sessions_find(struct worker *worker, struct slice id, struct slice token);
/* Takes in the keeper's answer that TOKEN opens this session. */
struct session *sessions_admit(struct worker *worker, const struct ipc_session *known,
                               struct slice token);

void sessions_renew(struct worker *worker, const struct ipc_renew_session *notice);
/* Ends the session, if this worker knows it, and cuts its streams. */
void sessions_end(struct worker *worker, struct slice id, enum reason reason);
void sessions_end_all(struct worker *worker);
/* Binds every session of a family, and cuts the streams that its labels now forbid. */
void sessions_take_labels(struct worker *worker, const struct ipc_set_labels *notice);
void sessions_forget_credential(struct worker *worker, const struct ipc_forget *notice);
/* An empty OWNER stands for every session. */
void sessions_forget_guards(struct worker *worker, struct slice owner);
/*
 * Wipes the credentials and guarded values of TENANT's sessions, or of all if that is empty, and
 * retires their origin connections. The secrets are asked for again when needed.
 */
void sessions_drop_secrets(struct worker *worker, struct slice tenant);
/* Call this when the settings under which origin connections were made have changed. */
void sessions_retire_pools(struct worker *worker);

/* An ended session lasts, without its credentials, as long as something holds it. */
struct session *session_hold(struct session *session);
void session_release(struct session *session);

/* Returns REASON_NONE, or why the session can no longer be used. */
enum reason session_state(const struct session *session);
bool session_admits(const struct session *session, const struct address *peer);
/* Whether the profile and credentials are at hand. If not, `on_ready` follows when they are. */
MUST_USE bool session_load(struct session *session);

/* Returns NULL if the label is not held. */
struct label_note *held_labels_find(const struct held_labels *held, const char *name);

/* Charges for one request's usual lines. If it returns false, wait for the `on_ready` event. */
MUST_USE bool log_credit_take_line(struct session *session, size_t target_size);
/* Charges for what goes to the keeper beyond a request's usual lines. */
void log_credit_charge(struct session *session, size_t bytes);
