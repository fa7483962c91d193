/* One request from a sandbox and its reply, on its way through the pipeline. */
#pragma once

#include "gateway/exchange/body_pipe.h"
#include "gateway/exchange/client.h"
#include "gateway/exchange/inspector.h"
#include "gateway/exchange/ssh_tunnel.h"
#include "gateway/session/keyring.h"
#include "http/form.h"
#include "inspect/mask/range.h"
#include "inspect/scan/redact.h"
#include "net/share.h"
#include "policy/judge/rewrite.h"

#define EXCHANGE_TAG 0x78636867
#define REQUEST_ID_SIZE 25

enum exchange_kind {
    EXCHANGE_REQUEST,
    EXCHANGE_WEBSOCKET,   /* a handshake, and then frames if the origin agrees */
    EXCHANGE_PASSTHROUGH, /* a CONNECT, and then bytes: TLS, or whatever `to.service` says */
};

/*
 * The state of one question to the keeper. Each question has its own, which only the answer to that
 * question changes, so that no answer can be mistaken for another's.
 */
enum call_state {
    CALL_UNSENT,
    CALL_WAITING,
    CALL_GRANTED,
    CALL_REFUSED,
};

/* Takes in the keeper's answer, and returns whether it grants what was asked. */
typedef bool answer_handler(struct exchange *exchange, const struct ipc_message *answer);

/* The stages and inspectors, which an exchange runs without knowing them. */
struct pipeline {
    /* Runs stages until one waits or the exchange is done. */
    enum step (*run)(struct exchange *exchange);
    const struct inspector *inspectors[MOST_INSPECTORS]; /* in order; any spare slots are NULL */
};

struct exchange {
    uint32_t tag;
    struct worker *worker;
    struct client *client;
    struct session *session;
    LIST_ENTRY(exchange) in_worker, in_session;
    struct arena arena;
    char id[REQUEST_ID_SIZE];
    int64_t started;

    /* Where it is in the pipeline, and what it waits for. */
    size_t stage;
    struct event *waker;
    struct task task;
    struct deadline deadline;
    bool in_grace; /* the deadline is the short one for a client that has quit */
    struct {
        struct keeper_call call; /* the stages ask one question at a time */
        enum call_state *state;
        answer_handler *on_answer;
    } asking;

    /* The request and its reply. */
    enum exchange_kind kind;
    struct endpoint to;
    bool located; /* `to` is known */
    struct leg *client_leg, *origin_leg;
    struct body_pipe up, down;
    bool sent;          /* the request's head has gone to the origin */
    unsigned status;    /* given to the sandbox; 0 until then */
    enum reason reason; /* why it ended early, or REASON_NONE */
    const char *detail;
    uint64_t retry_after;

    /* What policy, the inspectors and the scanner have made of the request. */
    bool allowed;
    struct verdict verdict; /* its strings last as long as the exchange */
    struct {
        size_t labels;     /* how many of the session's labels the verdict rests on */
        uint64_t revision; /* of the keyring that the verdict rests on */
    } judged;
    struct {
        struct form_reader *reader; /* NULL unless a method override in the body would matter */
        uint64_t methods;           /* those that the body has named so far */
    } overrides;
    struct rewrite rewrite;
    uint64_t planned_revision; /* of the keyring that `rewrite` was planned with */
    struct inspection_summary inspected;
    bool is_model_call; /* its tokens will be counted; settled before the budgets are charged */
    struct scan *scan;  /* NULL if there is nothing to look for */
    struct secrets *secrets; /* to mask; NULL if the session has none */
    bool knows_secrets;

    /* Each of the rest belongs to the file that its comment names. */
    struct {                       /* hold.c */
        bool invited;              /* any Expect has been answered */
        uint64_t awaited;          /* how much of the body the latest hold was to wait for */
        struct memory_quota quota; /* for a body that waits in up.ready */
    } hold;
    struct { /* follow.c; as in struct request_facts */
        struct referral referral;
        struct slice repository;
    } follow;
    struct buf capture;             /* capture.c: the start of the body */
    struct keeper_call tokens_left; /* accounts.c: whether a WebSocket may stay open */
    enum call_state start_logged;   /* record.c */
    struct {                        /* admit.c */
        enum call_state call;
        struct buf credentials; /* ID:TOKEN */
    } login;
    struct { /* tunnel.c */
        enum call_state call;
        struct tls_identity *identity;
    } leaf;
    struct buf client_hello; /* tunnel.c: the first bytes of a passthrough tunnel */
    bool is_open;            /* tunnel.c: a tunnel that is not HTTP's carries bytes both ways */
    struct postgres_login *postgres; /* postgres.c; NULL for any other service */
    struct ssh_tunnel ssh;           /* ssh_tunnel.c */
    struct {                         /* inspect.c */
        size_t next;
        void *states[MOST_INSPECTORS]; /* NULL for an inspector that has not run */
    } inspectors;
    struct {                       /* redact.c */
        struct redactor *redactor; /* while a body or a message is being masked */
        struct redactions made;
    } redaction;
    struct {                              /* credential.c */
        enum call_state refresh, renewal; /* before the request is sent, and after a 401 */
        unsigned questions;
        uint64_t sent, given; /* versions: in the request, and in the keeper's last answer */
        int64_t given_at;
        struct slice holder; /* whose credential it is; a null pointer until there is one */
    } token;
    struct {                        /* credential.c, for AWS */
        bool needs_hash;            /* the request does not declare its body's hash */
        char hash[SIGV4_HASH_SIZE]; /* set if the body was held to be signed */
    } signing;
    struct {                      /* place.c */
        struct slice target;      /* as it came, if a place in its path has been blanked */
        bool in_body, in_message; /* where else the credential may have a place */
        struct place_span filled; /* where up.ready holds the secret */
        bool is_sent;             /* a message has carried the secret */
    } place;
    bool spent; /* budget.c: the request has been charged to its budgets */
    struct {    /* approve.c */
        enum call_state host, decision, use;
        char id[IPC_APPROVAL_ID_SIZE]; /* "" if there is none */
        bool is_settled;               /* whether to ask, and about what, can no longer change */
        bool waited;                   /* the keeper was asked for an approval */
        bool needs_use;    /* the approval is good for one request, and must be used up */
        bool is_withdrawn; /* the standing answer that `id` names has been taken back */
    } approval;
    struct { /* forward.c */
        struct connector *connector;
        struct stream *stream; /* what it gave, which lasts as long as a raw `origin_leg` */
        uint64_t generation;   /* of the settings that `connector` or `origin_leg` came from */
        bool to_parent;        /* `origin_leg` leads to a parent proxy, and not through one */
        bool h1_only;          /* what the pool knew of the origin when dialling began */
        uint64_t client_cert;  /* the id of the one that either was made with, or 0 */
    } dial;
    struct { /* relay.c */
        bool is_possible, is_used;
        struct buf body; /* what has been sent so far */
    } retry;
    struct {                       /* usage.c */
        struct usage_meter *meter; /* NULL until a model call is sent */
        enum usage_format format;
        uint64_t charged;
        bool was_added;  /* the proxy has put stream_options.include_usage in the request */
        bool is_watched; /* the meter is in `down.filter` */
    } usage;
    struct {                /* abandoned.c */
        bool is_reading;    /* the client has left, and the reply is read only for its usage */
        enum reason reason; /* how it left */
        const char *detail;
        int64_t since;
        struct buf close; /* a WebSocket client's Close frame, which has not been passed on */
    } abandoned;
    enum call_state labels_stored; /* verdict.c */
    struct range range;            /* reply.c: the bytes that the client asked for */
};

extern const struct session_events exchange_session_events;

/* Takes over LEG. */
void exchange_start(struct client *client, struct leg *leg);
/* Ends and frees each exchange for which REASON_FOR has a reason. A stage must not call it. */
void exchanges_cut_where(struct worker *worker, enum reason (*reason_for)(struct exchange *));

/* The rest is for stages and inspectors. */

/* Copies DETAIL, which may be NULL, and returns STEP_DONE. The first reason stands. */
enum step exchange_refuse(struct exchange *exchange, enum reason reason, const char *detail);
/* Refuses for a REASON that the scanner may have given, and says what the scanner found. */
enum step exchange_refuse_scanned(struct exchange *exchange, enum reason reason);
/* Returns false if the scanner has found nothing. */
MUST_USE bool exchange_describe_finding(const struct exchange *exchange, char *detector,
                                        size_t size, const char **place);

/*
 * Sends QUESTION to the keeper, tracks it in STATE, and returns STEP_WAIT. If ON_ANSWER is NULL,
 * IPC_DONE grants the question, and any other answer refuses the request.
 */
enum step exchange_ask(struct exchange *exchange, enum call_state *state,
                       struct ipc_message question, answer_handler *on_answer);
/* Returns whether REASON is REASON_NONE, and refuses the request if it is not. */
bool exchange_accept(struct exchange *exchange, enum reason reason);

/*
 * Charges COUNT more tokens to a model call's budgets, and does not wait. Call it before the client
 * is given the bytes that state them: then it binds that client's next request on every worker. It
 * may be called any number of times, and while the exchange ends. A WebSocket that has used a
 * budget up is cut soon after.
 */
void exchange_charge_tokens(struct exchange *exchange, uint64_t count);

void exchange_wake(struct exchange *exchange);
/* Restarts the time allowed for silence, since something has moved. */
void exchange_progress(struct exchange *exchange);
void exchange_join(struct exchange *exchange, struct session *session);
/* Works out `to`, without refusing anything. */
enum reason exchange_locate(struct exchange *exchange, const char **detail);
/* Whether a halt covers the exchange's session, or the credential that it has been given. */
bool exchange_is_halted(const struct exchange *exchange);
/* The state that INSPECTOR, which must have run, keeps for this exchange. */
void *exchange_inspector_state(const struct exchange *exchange, const struct inspector *inspector);

static inline const struct head *exchange_request(const struct exchange *exchange)
{
    return &exchange->client_leg->in.head;
}
