/* The verdict on one request: global policy, then the rules of the session and of its ancestors. */
#pragma once

#include "policy/config/config.h"
#include "policy/judge/token_endpoints.h"
#include "policy/rules/reason.h"

/* The proxy answers for this host itself, on every scheme and port, whatever the rules say. */
static inline bool host_is_self_service(const struct host *host)
{
    return strcmp(host->name, SELF_SERVICE_HOST) == 0;
}

struct rewrite;

/* What is known of the reply that sent the session to a URL. The zero value: there was none. */
struct referral {
    /* Bit N is set if the rule of ancestor N, or with 0 the session's own, lists the URL's host. */
    unsigned scopes;
    size_t rules[SCOPE_LONGEST_LINEAGE]; /* the numbers of those rules */
    bool was_unlabelled; /* the session held no label when it sent the first request of the chain */
    bool has_own_auth; /* the request has an LFS server's field, with a value that it never gave */
};

/* All that policy is told about one request. */
struct request_facts {
    const struct endpoint *to;
    struct slice method;
    struct slice path; /* as sent, without the query; "*" for OPTIONS * */
    bool websocket;
    const struct token_endpoints *token_endpoints; /* NULL: none are known */
    struct slice owner;                            /* the session's, which chooses among them */
    struct labels labels;                          /* those that the session holds */
    struct referral referral;
    struct slice repository; /* what the path's "/repositories/ID" is known to stand for */
    /* The head as the client sent it. Without it, a rule with `send` or conditions refuses. */
    const struct head *head;
    /* The whole body, decoded. NULL until a verdict says `needs_body`. Or a WebSocket's message. */
    const struct slice *body;
    uint64_t body_overrides; /* the methods that the body is known to name; see override.h */
    /*
     * Fills in REWRITE for its verdict, and fails when memory has run out. If this is NULL, the
     * verdict's credential is taken to travel in Authorization.
     */
    bool (*plan_rewrite)(struct rewrite *rewrite, void *context);
    void *context;
    /*
     * To judge an open request again, after a reload or a new label: the verdict that allowed it.
     * Its shape and conditions are then taken as settled, so `head` and `body` are not read.
     */
    const struct verdict *earlier;
};

#define VERDICT_DETAIL_SIZE 200

/* Why a request that is allowed must wait for a person. */
enum {
    ASK_BY_RULE = 1,
    ASK_BY_AUTO = 2, /* unless it only reads */
    ASK_BY_GLOBAL = 4,
    ASK_BY_LABEL = 8,
    ASK_BY_UNLISTED = 16,
};

/* The zero value refuses. Pointers are into the config or the profiles, but for `label`. */
struct verdict {
    enum reason reason; /* REASON_NONE: allowed */
    /* Refused only for want of the body: hold it whole, decode it, and ask again. */
    bool needs_body;
    const char *rule;   /* the name of the rule that decided, or NULL */
    unsigned rule_line; /* where that rule starts, in the text that it was read from */
    const char *label;  /* for REASON_FLOW_NOT_ALLOWED: one of those held */
    char detail[VERDICT_DETAIL_SIZE]; /* of a refusal, or ""; it quotes nothing of the request */
    const char *parameter; /* of a preset or the session, if that is the cause of a refusal */
    enum pattern_mode patterns;
    bool forensics; /* a rule that matched wants the request kept, even if it is refused */

    /* The rest is only for a request that is allowed. */
    unsigned ask;           /* of ASK_BY_RULE and its kin; 0 if nobody need be asked */
    const char *credential; /* the one to inject, or NULL */
    /* A profile has a credential for this host, and its rule lacks `client_auth: keep`. */
    bool drop_client_auth;
    /* Some scope lets it go only by `mode: learn`, so it may reach none but a public address. */
    bool learned;
    bool public_only; /* so it is with `learned`, and if some scope has a stored profile */
    bool followed;    /* some scope lets it go only by a rule's `redirects` */
    /*
     * The most bytes of body that may go, or SEND_NO_LIMIT. Only a
     * declared length has been checked: past the cap, refuse with REASON_BODY_NOT_ALLOWED.
     */
    uint64_t body_cap;
    /* For the functions below: the rule of the scope, of its parent, and so on. */
    const struct rule *rules[SCOPE_LONGEST_LINEAGE];
    size_t rule_count; /* 0 for self-service */
    /* The method that an override names, or NULL, and the rules that allowed that method. */
    const char *override;
    const struct rule *override_rules[SCOPE_LONGEST_LINEAGE];
    bool websocket, carries_body, tests_fields, tests_query;
};

/*
 * Allows only if the request gets the same verdict as it came and as it would be sent, and if any
 * method override in it is allowed too.
 */
MUST_USE struct verdict policy_judge(const struct config *config, const struct scope *scope,
                                     const struct request_facts *facts);

/* Whether a method override could change the verdict on FACTS, TRACE apart. */
bool policy_minds_methods(const struct config *config, const struct scope *scope,
                          const struct request_facts *facts);

/* Each rule that allowed the request, then each that allowed its override; NULL past the last. */
const struct rule *verdict_rule(const struct verdict *verdict, size_t index);
/* Whether dropping a header field or a query key could change the verdict. */
bool verdict_depends_on_head(const struct verdict *verdict);
/* Whether both allow, by the same rules. */
bool verdicts_agree(const struct verdict *a, const struct verdict *b);
/* Whether the request's method, and any override of it, is safe or is idempotent. */
bool verdict_is_safe(const struct verdict *verdict, const struct head *request);
bool verdict_is_idempotent(const struct verdict *verdict, const struct head *request);

/*
 * Whether the first rule for TO, whatever its methods and paths, says `tls: passthrough` in the
 * scope and in every ancestor.
 */
bool policy_passes_through(const struct scope *scope, const struct endpoint *to);
/*
 * What a CONNECT for HOST:PORT is for: the service of the profile's first tcp:// or postgres://
 * rule for that place, even if it denies, or else SERVICE_HTTP. Ancestors have their say in the
 * verdict.
 */
enum service profile_service_at(const struct profile *profile, const struct host *host,
                                uint16_t port);
/* The verdict on either tunnel. A global rule that would have to see inside it refuses it. */
MUST_USE struct verdict policy_judge_passthrough(const struct config *config,
                                                 const struct scope *scope,
                                                 const struct request_facts *facts);

/* Whether a rule of the scope names this host without a wildcard, on any scheme or port. */
bool policy_names_host(const struct scope *scope, const struct host *host);

/* Whether `unlisted: ask` applies to HOST: no rule names it, on any scheme or port. */
bool profile_asks_about(const struct profile *profile, const struct host *host);

/* The labels that the answer brings, held already or not, each once; NULL past the last. */
const char *verdict_label(const struct verdict *verdict, size_t index);

/*
 * Whether one of the client's header fields, or trailers, may go on. What the proxy writes itself
 * (Host, framing, Connection, Upgrade, TE, the credential) is not for these to decide.
 */
bool verdict_passes_field(const struct verdict *verdict, struct slice name);
bool verdict_passes_trailer(const struct verdict *verdict, struct slice name);

enum budget_kind {
    BUDGET_OF_TENANT,
    BUDGET_OF_OWNER,
    BUDGET_OF_SESSION,
    BUDGET_OF_RULE
};

struct budget_use {
    enum budget_kind kind;
    size_t ancestor;             /* whose: 0 is the session's own, 1 its parent's, and so on */
    size_t rule_number;          /* of BUDGET_OF_RULE: its index in its profile */
    const struct budget *limits; /* a tenant's and an owner's belong to the config */
};

#define VERDICT_MOST_BUDGETS (2 + 3 * SCOPE_LONGEST_LINEAGE)

/* The budgets that an allowed request is charged to; returns how many. OWNER may be empty. */
size_t verdict_budgets(const struct verdict *verdict, const struct config *config,
                       const struct scope *scope, struct slice owner,
                       struct budget_use uses[VERDICT_MOST_BUDGETS]);
