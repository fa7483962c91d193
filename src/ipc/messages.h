/*
 * Everything that the keeper and its children can say to each other. Each of the gateway's workers
 * has a channel of its own. The questions below are the whole of what a broken gateway could ask
 * for, and the keeper trusts nothing in them.
 *
 * A message with an id other than 0 gets one answer with the same id: the one named here, or
 * IPC_REFUSED. Times are milliseconds since the epoch; reasons are values of `enum reason`.
 */
#pragma once

#include "base/buf.h"

/*
 * The keeper starts each child from the file vaultproxy-gateway, as one of:
 *
 *   vaultproxy gateway WORKERS [--waive-seccomp]          with a channel for each worker
 *   vaultproxy console|control|monitor [--waive-seccomp]  with a channel, then its listener
 *   vaultproxy intercept SOCKETS [--waive-seccomp]        with a channel, then a socket for each
 *                                                         letter of SOCKETS
 *
 * Those descriptors are numbered from IPC_FIRST_FD. A child exits with 0 once it has drained or its
 * channels have closed, and with IPC_EXIT_UNFIT if it cannot confine itself.
 *
 * `vaultproxy check-patterns` runs once, and its socket carries no messages. It reads to the end a
 * list of strings that each end with a NUL: the policy's file name, the number of patterns, and for
 * each its name, expression, line and column. It exits with 0, or writes back what is wrong.
 */
#define IPC_FIRST_FD 3
#define IPC_EXIT_UNFIT 3

enum intercept_socket {
    INTERCEPT_DNS_UDP = 'u',
    INTERCEPT_DNS_TCP = 't',
    INTERCEPT_CONNECT = 'c',
};

/* After its channel closes, the interceptor copies what the gateway has sent for this long. */
#define INTERCEPT_LINGER_MS 2000
#define IPC_LARGEST_CONTROL_BODY ((size_t)1 << 20)

/* A stand-in in a sandbox's environment is this and the credential's name. */
#define IPC_STAND_IN_PREFIX "vaultproxy-stand-in-"

enum ipc_type {
    /* Questions from a worker. */
    IPC_ASK_SESSION,    /* ask_session; answered by IPC_SESSION */
    IPC_ASK_POD,        /* ask_pod; IPC_POD, once the API server has vouched for the token */
    IPC_ASK_PROFILE,    /* ask, naming the digest of its profile or an ancestor's; IPC_PROFILE */
    IPC_ASK_CREDENTIAL, /* ask, naming a credential of the session's family; IPC_CREDENTIAL */
    IPC_ASK_TOKEN,      /* ask_token; a usable IPC_CREDENTIAL, once there is one */
    IPC_ASK_LEAF,       /* ask, naming a canonical host; IPC_LEAF */
    IPC_ASK_GUARDS,     /* ask, with no name; IPC_GUARDS */
    IPC_ADD_LABELS,     /* add_labels; IPC_DONE once they are durable and bind every worker */
    IPC_SPEND,          /* spend; IPC_DONE if every account could pay, else IPC_OVERDRAWN */
    IPC_CHARGE_TOKENS,  /* spend, with only `tokens`, which are used already; sent with id 0 */
    IPC_KEEP_CAPTURE,   /* capture; sent with id 0 */
    IPC_PIN_TOOLS,      /* tools, as listed; IPC_PINS once what is new or changed is stored */
    IPC_ASK_PINS,       /* tools, by name alone; IPC_PINS */
    IPC_ASK_HOST,     /* ask_host; IPC_APPROVAL at once, which is pending if a person must see it */
    IPC_ASK_APPROVAL, /* ask_approval; IPC_APPROVAL, once it is decided or the hold is over */
    IPC_USE_APPROVAL, /* ask, naming an approval; IPC_DONE at most once, when that is durable */
    IPC_CLIENT_LEFT,  /* client_left; sent with id 0 */
    IPC_ASK_LOG_CREDIT, /* ask, with no name; IPC_LOG_CREDIT, once all before it has been read */
    IPC_RECORD_START,   /* record; IPC_DONE once the line is in the log */
    IPC_RECORD_REQUEST, /* record; sent with id 0 */

    /* Notices from the keeper. A worker answers IPC_DONE once the notice binds it. */
    IPC_CONFIGURE,           /* configure; the first on every channel */
    IPC_LISTEN,              /* listen, with the listening socket as its descriptor */
    IPC_UNLISTEN,            /* listen */
    IPC_END_SESSION,         /* end_session; workers notice expiry by themselves */
    IPC_RENEW_SESSION,       /* renew_session */
    IPC_FORGET_CREDENTIAL,   /* forget */
    IPC_FORGET_GUARDS,       /* forget, with only an owner; if that is empty, every session's */
    IPC_BARRIER,             /* changes nothing: to confirm it is to confirm all earlier notices */
    IPC_SET_TOKEN_ENDPOINTS, /* token_endpoints: those that are new, changed or gone */
    IPC_SET_LABELS,          /* set_labels */
    IPC_SET_GATE,            /* refusal: give it to every request, or to none if REASON_NONE */
    IPC_SET_REPLICA_LEASE,   /* replica_lease: the replica serves until then, and no longer */
    IPC_SET_HALTS,           /* halts that changed: cut what they cover, and ask for secrets anew */
    IPC_WITHDRAW_APPROVAL,   /* approval, with only an id: cut what it has let through */
    IPC_DRAIN,               /* accept nothing new, and exit when done or at limits.drain_timeout */

    /* Between the keeper and its other children. Only the first two come from a child. */
    IPC_API_CALL,       /* api_call, from the console or the control listener; IPC_API_REPLY */
    IPC_CHECK_TOKEN,    /* api_call, with only a token and a peer; IPC_DONE, else IPC_API_REPLY */
    IPC_API_REPLY,      /* api_reply */
    IPC_TLS_IDENTITY,   /* leaf, to the control listener */
    IPC_MONITOR_PAGE,   /* page, to the monitor */
    IPC_INTERCEPT_PLAN, /* intercept_plan, to the interceptor at its start and after each reload */

    /* Answers. */
    IPC_DONE,
    IPC_REFUSED, /* refusal */
    IPC_SESSION,
    IPC_PROFILE,
    IPC_CREDENTIAL,
    IPC_LEAF,
    IPC_GUARDS,
    IPC_PINS,
    IPC_OVERDRAWN,
    IPC_APPROVAL,
    IPC_LOG_CREDIT,
    IPC_POD,

    IPC_TYPE_COUNT
};

/* A set of types has one bit for each. */
#define IPC_BIT(type) (UINT64_C(1) << (type))
#define IPC_QUESTIONS (IPC_BIT(IPC_CONFIGURE) - 1)
_Static_assert(IPC_TYPE_COUNT <= 64, "a set of types must fit in 64 bits");

struct ipc_ask_session {
    struct slice id, token;
};

struct ipc_ask_pod {
    struct slice source;  /* the caller's address, which takes the place of a session in queues */
    struct slice token;   /* a service account's, which only the helper and the API server read */
    struct slice profile; /* the one that the pod asks for; may be empty */
};

struct ipc_pod {
    struct slice page; /* JSON for `vaultproxy attach`; see keeper/pods/admission.h */
};

struct ipc_ask {
    struct slice session, name;
};

/* IPC_ASK_CREDENTIAL never waits for a token, since it also serves for masking. This does. */
struct ipc_ask_token {
    struct slice session, name;
    /* 0, or the version that got a 401. That version comes back if it cannot be renewed. */
    uint64_t rejected;
};

struct ipc_add_labels {
    struct slice session;
    struct slice labels;                               /* list */
    struct slice request_id, rule, method, host, path; /* what brought them, as in a record */
};

/* One budget. A limit of IPC_NO_LIMIT is none. */
#define IPC_NO_LIMIT UINT64_MAX
/* A budget's tokens have an account of their own, whose key is this and the budget's key. */
#define IPC_TOKEN_ACCOUNT "tokens/"
struct ipc_account {
    /* "owner/OWNER", "session/ID" or "rule/ID/NUMBER"; ID is the session's or an ancestor's. */
    struct slice key;
    uint64_t requests, upload, download;
    uint64_t rate_count, rate_period; /* so many requests in so many milliseconds */
    uint64_t period;                  /* after which the totals start again; 0: never */
    uint64_t tokens;
};

/* A request is refused too if an account has no `download` left. */
struct ipc_spend {
    struct slice session;
    struct slice accounts; /* see ipc_account_add */
    uint64_t requests, upload, download;
    uint64_t tokens; /* in IPC_SPEND, 1 if any of the accounts is of tokens, and must have some */
};

struct ipc_capture {
    struct slice request_id, session;
    /*
     * A sealed box for the policy's forensics key. Inside: the line "vaultproxy-evidence 1", a line
     * "whole" or "cut", and the request as HTTP/1.1 writes its head, then its body without framing.
     */
    struct slice sealed;
};

#define IPC_DIGEST_SIZE 32
#define IPC_LARGEST_PREVIEW ((size_t)64 << 10)
#define IPC_APPROVAL_ID_SIZE 19 /* with a NUL */

/* Asks what holds for an unlisted host, before the request's body is held for a person to read. */
struct ipc_ask_host {
    struct slice session, scheme, host;
    uint64_t port;
    uint64_t is_read;
};

/* Finds or makes the session's approval for a digest. Secrets are masked in all of it. */
struct ipc_ask_approval {
    struct slice session, request_id;
    struct slice digest;           /* IPC_DIGEST_SIZE bytes */
    struct slice rule, credential; /* names; either may be empty */
    struct slice method, scheme, host, target;
    struct slice operation, name; /* such as "tools/call" and the tool; may be empty */
    struct slice cause;           /* words that tell the approver why a person is asked */
    struct slice preview;         /* any bytes, up to IPC_LARGEST_PREVIEW */
    uint64_t port, body_size;
    uint64_t is_cut;       /* 1: the approval covers more than the preview shows */
    uint64_t is_read;      /* 1: clients repeat it, so a used approval does not bar a new one */
    uint64_t may_remember; /* 1: only `rule` asks, and it may be approved for the whole session */
    uint64_t by_auto;      /* 1: only `action: auto` asks, so the classifier may decide */
    uint64_t by_unlisted;  /* 1: `unlisted: ask` asks, so it is refused if nobody is there */
    uint64_t is_for_host;  /* 1: nothing else asks, so an answer may stand for the whole host */
};

struct ipc_approval {
    struct slice id; /* empty if none was made */
    uint64_t reason; /* REASON_NONE: approved */
    /* 1: a standing answer or the classifier allows it, and no IPC_USE_APPROVAL follows. */
    uint64_t remembered;
};

/* The client of an IPC_ASK_APPROVAL has gone. That question still gets its answer. */
struct ipc_client_left {
    struct slice session;
    uint64_t question; /* its id */
};

enum ipc_outcome {
    IPC_OUTCOME_NOT_SENT,
    IPC_OUTCOME_COMPLETE,
    IPC_OUTCOME_CUT,
    IPC_OUTCOME_UNKNOWN,
    IPC_OUTCOME_COUNT
};

/* What a model's reply used. The numbers are the provider's own, but for the total. */
struct ipc_usage {
    uint64_t is_known; /* 0: the request was no model call, and the rest is empty */
    struct slice model;
    uint64_t input_tokens, output_tokens, cached_tokens, cache_write_tokens;
    uint64_t total_tokens; /* each token once, whether or not the input includes the cached ones */
    uint64_t estimated;    /* 0 or 1 */
};

/* An empty slice, and a port or status of 0, mean that there was none. */
struct ipc_record {
    struct slice request_id, session, owner, profile;
    struct slice pod;                        /* the session's, if it is a pod's */
    struct slice method, scheme, host, path; /* the path has no query, and secrets are masked */
    struct slice tags;                       /* the session's: key, value, key, value... */
    struct slice client, trace_id, message;
    struct slice rule, credential;
    struct slice labels;          /* list: those that the session holds */
    struct slice detector, place; /* of what the scanner found */
    struct slice redacted;        /* list: the detectors whose values were masked */
    uint64_t redactions;          /* how many values were masked */
    struct slice dropped;         /* list: the names of fields and query keys */
    struct slice operation, name; /* in the request's own protocol */
    uint64_t denied_requests;     /* that an MCP server made of the client */
    struct slice approval;        /* its id */
    struct slice parameter;       /* the one that is the cause of a denial */
    uint64_t port;
    uint64_t websocket;        /* 0 or 1 */
    uint64_t allowed, learned; /* 0 or 1 */
    uint64_t reason, status, bytes_up, bytes_down, duration_ms;
    uint64_t outcome; /* enum ipc_outcome */
    struct ipc_usage usage;
    uint64_t added_include_usage; /* 0 or 1 */
};

struct ipc_log_credit {
    uint64_t bytes; /* about how much the worker may log for the session before it asks again */
};

struct ipc_configure {
    uint64_t generation;          /* the same for every worker, and new at each reload */
    struct slice policy;          /* the config's gateway_text */
    struct slice trust;           /* PEM: the system's roots and upstream.ca_file */
    struct slice own_addresses;   /* list: the ADDRESS:PORT of listeners and console */
    struct slice authority;       /* PEM: the local CA's certificate */
    struct slice parent_password; /* empty if there is none */
};

struct ipc_listen {
    uint64_t listener;           /* the keeper's number for it; it replaces one with the same */
    struct slice session, token; /* unless empty, they stand for every request's own */
    struct slice chain, key;     /* as in ipc_leaf; unless empty, connections start with TLS */
};

struct ipc_end_session {
    struct slice session;
    uint64_t reason;
};

struct ipc_renew_session {
    struct slice session;
    uint64_t expires_at;
};

struct ipc_forget {
    struct slice owner, name;
    uint64_t is_shared;  /* 1: it concerns other owners' sessions too, which may borrow it */
    struct slice tenant; /* unless it is empty, only this tenant's may */
};

struct ipc_set_labels {
    struct slice family;
    struct slice labels; /* as in ipc_session */
};

struct ipc_token_endpoints {
    /* list: a credential's name, its owner, "shared", "tenant" or "", its token URL or ""... */
    struct slice endpoints;
};

struct ipc_replica_lease {
    uint64_t until; /* a time of clock_steady */
};

struct ipc_halts {
    struct slice list; /* see halts.h */
};

struct ipc_refusal {
    uint64_t reason;
    struct slice detail; /* may be empty; the sandbox sees it */
};

struct ipc_session {
    struct slice id, owner, profile_digest;
    struct slice params;    /* list: name, value, name, value... */
    uint64_t expires_at;    /* no later than any ancestor's */
    struct slice family;    /* the id of its first ancestor, or its own */
    struct slice labels;    /* list: a label, words that say what brought it, a label, words... */
    struct slice ancestors; /* list, from the parent up: id, profile digest, params, id... */
    struct slice sources;   /* list: the ranges that may use it; if empty, any address may */
    struct slice pod;       /* for the audit log; may be empty */
    struct slice tags;      /* likewise; list: key, value, key, value... */
};

struct ipc_profile {
    struct slice text;
};

struct ipc_credential {
    struct slice destinations; /* list: the patterns that were sealed with it */
    struct slice fields;       /* list: name, value... of the header fields to set */
    struct slice query;        /* list: key, value... of the query parameters to set, unescaped */
    struct slice secrets;      /* list: the values that must never come back */
    struct slice aws; /* list: access key id, secret key, session token or ""; empty if not AWS */
    uint64_t version; /* 0 if it is never renewed; otherwise new with each token */
    uint64_t usable;  /* 0: there is no valid token now, so only destinations and secrets count */
    uint64_t good_until; /* 0, or when to ask for a token again */
    struct slice holder; /* the owner whose record it is */
    uint64_t halted;     /* 1: it is not usable, and the worker keeps no copy of its secrets */
    struct slice places; /* list: those in a path or a body, which take the first of `secrets` */
    struct slice paths;  /* list: the patterns to which the places in a body are bound */
    uint64_t in_head;    /* 1: the secret itself is in `fields` or `query`, once it is usable */
    struct slice client_cert; /* list: its key, then each certificate, in DER; or empty */
    struct slice ssh;         /* list: the members of a struct ssh_identity; or empty */
    uint64_t is_private;      /* 1: the family neither borrows nor lends under this name */
    struct slice postgres;    /* list: user, sslmode, require_auth, password or ""; or empty */
};

struct ipc_overdrawn {
    uint64_t reason;
    struct slice detail;  /* which budget; the sandbox sees it */
    uint64_t retry_after; /* seconds; 0 if waiting would not help */
};

struct ipc_guards {
    struct slice guards; /* list: name, value, list of destinations, name... */
};

struct ipc_tools {
    struct slice session, server; /* names are printable ASCII */
    struct slice tools; /* list: name, definition, name...; for IPC_ASK_PINS, only names */
};

#define IPC_PIN_HOLDS "holds"
#define IPC_PIN_CHANGED "changed"
#define IPC_PIN_NONE "none"
struct ipc_pins {
    /* list, for each tool: a word from above, then its definition for IPC_ASK_PINS, else "" */
    struct slice pins;
};

struct ipc_leaf {
    struct slice chain; /* list: DER certificates, the leaf first, without the root */
    struct slice key;   /* DER, PKCS #8; the same key serves every leaf */
    uint64_t renew_at;
};

struct ipc_api_call {
    struct slice token, method, target, body;
    struct slice peer, idempotency_key; /* the client's address, and that header field */
};

struct ipc_api_reply {
    uint64_t status;
    struct slice body;
};

struct ipc_page {
    struct slice path, body;
    uint64_t status;
};

struct ipc_intercept_plan {
    struct slice policy;    /* the config's gateway_text */
    struct slice profile;   /* the session's; if it is empty, no name resolves */
    struct slice proxy;     /* ADDRESS:PORT of the session's listener; may be empty */
    struct slice stand_ins; /* list: the addresses that names resolve to */
};

/* A received message's slices are valid only while its handler runs. */
struct ipc_message {
    enum ipc_type type;
    uint64_t id;
    union {
        struct ipc_ask_session ask_session;
        struct ipc_ask ask;
        struct ipc_ask_pod ask_pod;
        struct ipc_pod pod;
        struct ipc_ask_token ask_token;
        struct ipc_add_labels add_labels;
        struct ipc_spend spend;
        struct ipc_capture capture;
        struct ipc_set_labels set_labels;
        struct ipc_guards guards;
        struct ipc_tools tools;
        struct ipc_pins pins;
        struct ipc_overdrawn overdrawn;
        struct ipc_ask_host ask_host;
        struct ipc_ask_approval ask_approval;
        struct ipc_approval approval;
        struct ipc_client_left client_left;
        struct ipc_record record;
        struct ipc_log_credit log_credit;
        struct ipc_configure configure;
        struct ipc_listen listen;
        struct ipc_end_session end_session;
        struct ipc_renew_session renew_session;
        struct ipc_forget forget;
        struct ipc_token_endpoints token_endpoints;
        struct ipc_replica_lease replica_lease;
        struct ipc_halts halts;
        struct ipc_refusal refusal;
        struct ipc_session session;
        struct ipc_profile profile;
        struct ipc_credential credential;
        struct ipc_leaf leaf;
        struct ipc_api_call api_call;
        struct ipc_api_reply api_reply;
        struct ipc_page page;
        struct ipc_intercept_plan intercept_plan;
    };
};

bool ipc_is_question(enum ipc_type type);
bool ipc_is_answer(enum ipc_type type);

void ipc_encode(struct buf *out, const struct ipc_message *message);
/* How many bytes ipc_encode would write. */
size_t ipc_size(const struct ipc_message *message);
/* BYTES must be exactly one message. */
MUST_USE bool ipc_decode(struct slice bytes, struct ipc_message *message);

/* A list is its items, each after its length. */
void ipc_list_add(struct buf *list, struct slice item);
MUST_USE bool ipc_list_next(struct slice *list, struct slice *item);
size_t ipc_list_count(struct slice list);

void ipc_account_add(struct buf *accounts, const struct ipc_account *account);
MUST_USE bool ipc_account_next(struct slice *accounts, struct ipc_account *account);
