/* A route of the control API, and one call to it. A route's handler ends by answering its call. */
#pragma once

#include "base/deadline.h"
#include "keeper/api/api.h"
#include "keeper/core/groups.h"
#include "vault/credential/credential.h"

#define CALL_TAG 0x63616c6c
#define DOCUMENT_MEMBER "yaml"
#define ROUTE_SCOPE_SHIFT 16
/* No record has this name. */
#define NAME_OF_NOTHING "?"

struct call;
typedef void call_step(struct call *call);

enum route_flag {
    TAKES_BODY = 1 << 0,
    MAY_TAKE_BODY = 1 << 1, /* a missing body stands for {} */
    TAKES_OWNER = 1 << 2,   /* these three are parameters in the query */
    TAKES_ALL = 1 << 3,
    TAKES_REVOKE = 1 << 4,
    TAKES_KEY = 1 << 5,        /* the header field Idempotency-Key is copied into the body */
    RECORDS = 1 << 6,          /* the handler writes to the audit log */
    NEEDS_WRITE_LOCK = 1 << 7, /* what the handler stores depends on what it reads */
    NEEDS_POLICY = 1 << 8,     /* a policy that was just edited must be read first */
    TAKES_WATCH = 1 << 9,      /* the parameters `watch` and `session` in the query */
    TAKES_PAGE = 1 << 10,      /* the parameters `limit` and `after` in the query */
    TAKES_LOCAL = 1 << 11,     /* the parameter `local` in the query */
    TENANTS_ONLY = 1 << 12,    /* the scope opens it only to a tenant's token */
    TAKES_SESSION = 1 << 13,   /* the parameter `session` in the query */
    TAKES_TENANT = 1 << 14,    /* the parameter `tenant` in the query, which is put in `owner` */
    TAKES_DOCUMENT = 1 << 15,  /* YAML or JSON, whose text is put in the body's DOCUMENT_MEMBER */

    /* The scope that opens the route to a token. With none, it is only for the local socket. */
    FOR_PROVISIONING = CONTROL_TOKEN_PROVISIONING << ROUTE_SCOPE_SHIFT,
    FOR_SESSIONS = CONTROL_TOKEN_SESSIONS << ROUTE_SCOPE_SHIFT,
    FOR_APPROVALS = CONTROL_TOKEN_APPROVALS << ROUTE_SCOPE_SHIFT,
    FOR_PROFILES = CONTROL_TOKEN_PROFILES << ROUTE_SCOPE_SHIFT,
    FOR_AUDIT = CONTROL_TOKEN_AUDIT << ROUTE_SCOPE_SHIFT,
};

/*
 * What a route means for a tenant's token. On every route, an `owner` in the query or the body must
 * be the tenant's, and another's `session` in the query does not exist.
 */
enum tenancy {
    TENANCY_CLOSED,        /* a route that says nothing is refused */
    TENANCY_PUBLIC,        /* it changes nothing, and says nothing of any owner */
    TENANCY_LISTING,       /* it lists by tenancy_walk; an item with another's "owner" is dropped */
    TENANCY_OWNER,         /* it acts on the query's owner, which by default is the tenant's name */
    TENANCY_NAMED_OWNER,   /* the same with no default, since no owner would mean all of them */
    TENANCY_OWNER_IN_PATH, /* it acts on the owner that the path names */
    TENANCY_NEW_SESSION,   /* the body has `parent`, or `owner` with the default above */
    TENANCY_SESSION,       /* for these three the path has an id, and another's does not exist */
    TENANCY_APPROVAL,
    TENANCY_PIN,
    TENANCY_BY_HANDLER, /* its objects are not an owner's: the handler keys them by call_tenant */
};

struct route {
    const char *method;
    const char *path; /* a name or an id follows a last '/', or takes the place of '*' */
    unsigned flags;
    call_step *handle;
    enum tenancy tenancy;

    /*
     * The rest are optional. A scope may open a route and still not cover a call: one that reaches
     * the proxy's machine or its private network, or that uses or replaces a secret which the
     * operator stored for another purpose. This refuses such a call from a token.
     */
    bool (*remote_may)(const struct call *call, struct error *error);
    /* For a route whose parameters are its own. It takes the place of the flags for the query. */
    bool (*read_query)(struct call *call, struct slice query, struct error *error);
    size_t state_size;
    void (*free_state)(void *state); /* frees what the state points to */
};

struct call {
    uint32_t tag;
    struct keeper *keeper;
    char item[OWNER_SIZE];              /* the name or id in the path */
    char owner[OWNER_SIZE];             /* from the query; "" if none was given */
    char session[OWNER_SIZE];           /* likewise */
    bool all, revoke, watch, local;     /* from the query */
    uint64_t limit;                     /* likewise; 0 if none was given */
    char after[POSITION_SIZE];          /* likewise, and decoded; "" if none was given */
    uid_t peer;                         /* the caller, if it is on this machine */
    struct control_token control_token; /* the caller, if it is not */
    json_t *body;
    json_t *reply; /* the handler keeps its answer in these two while it waits */
    unsigned status;
    void *state; /* the route's `state_size` bytes, which start zeroed */

    /* The rest belongs to the dispatcher. */
    const struct route *route;
    struct deadline next_run;
    call_step *record, *announce; /* see call_commit */
    json_t *refusal;              /* takes the place of `reply`, with status 500 */
    struct buf *listed;           /* from the request */
    json_t *items;                /* a listing's items so far, between its steps */
    int64_t started_at;
    api_done *done;
    void *context;
};

/* This is false when vaultctl runs the handlers itself. */
static inline bool call_is_serving(const struct call *call)
{
    return call->keeper->workers != NULL;
}

/* This is "" unless the caller's token is confined to a tenant. */
static inline const char *call_tenant(const struct call *call)
{
    return call->control_token.tenant;
}

static inline bool call_has_tenant(const struct call *call)
{
    return call_tenant(call)[0] != '\0';
}

/* Takes BODY, and keeps it for a later call_finish. */
void call_set_reply(struct call *call, unsigned status, json_t *body);
/* Each of these ends the call. call_reply takes BODY; call_finish sends `status` and `reply`. */
void call_reply(struct call *call, unsigned status, json_t *body);
void call_finish(struct call *call);
void call_refuse(struct call *call, unsigned status, const char *code, const char *message);
/* Runs ANNOUNCE, and finishes the call once its notices bind every worker. It may be NULL. */
void call_finish_after(struct call *call, call_step *announce);

/* Refuses a tenant's token if its quota has no room for the changes. call_commit asks this. */
MUST_USE bool call_check_quota(struct call *call, const struct vault_change *changes, size_t count);
/*
 * Commits the changes, and then ends the call with a refusal or by call_finish_after. RECORD,
 * unless it is NULL, writes the audit line. A serving keeper runs it after the commit, since it can
 * keep the line until the log takes it. vaultctl cannot, so it writes the line first, and changes
 * nothing if that fails.
 */
void call_commit(struct call *call, const struct vault_change *changes, size_t count,
                 call_step *record, call_step *announce);
/*
 * The same by vault_withdraw. If the store fails, a serving keeper goes on as if it had not, and
 * only its answer says otherwise.
 */
void call_withdraw(struct call *call, const struct vault_change *changes, size_t count,
                   call_step *record, call_step *announce);
/*
 * These are the halves of those two, for a change that another module stores. The first returns
 * false if it has refused the call. The others are store_done callbacks, whose CONTEXT is the call.
 */
MUST_USE bool call_begin_change(struct call *call, call_step *record, call_step *announce);
void call_on_committed(void *context, const struct error *error);
void call_on_withdrawn(void *context, const struct error *error);

/* Writes an audit line that goes with no commit, and has it name the token that made the call. */
void call_record(struct call *call, call_step *record);
/* As vault_lock_writes. If it returns false, the handler is run again once the lock is free. */
MUST_USE bool call_lock_writes(struct call *call);
/* Runs the call's handler again after MS milliseconds. */
void call_retry(struct call *call, int64_t ms);
/* Adds to the "warnings" of `reply`. */
void call_warn(struct call *call, const char *format, ...) PRINTF_LIKE(2, 3);

/* Gets the record that the path names, or NULL if it is damaged. Answers 404 if there is none. */
MUST_USE bool call_find_record(struct call *call, enum record_kind kind, json_t **record,
                               const char *code, const char *message);
