/* One rule, of a profile or of global policy. */
#pragma once

#include "http/dest.h"
#include "policy/rules/budget.h"
#include "policy/rules/condition.h"
#include "policy/rules/glob.h"
#include "policy/rules/label.h"
#include "policy/rules/pass.h"
#include "policy/rules/protocol_rules.h"
#include "policy/rules/redirects.h"
#include "policy/rules/send.h"
#include "policy/rules/set_by.h"

enum action {
    ACTION_DENY,
    ACTION_ALLOW,
    ACTION_ASK,
    ACTION_AUTO /* allow reads, and ask for the rest */
};

/* What a request that looks as if it held a token gets. The strictest comes first. */
enum pattern_mode {
    PATTERNS_BLOCK,
    PATTERNS_LOG,
    PATTERNS_OFF
};

/* Whose API a rule's replies follow in stating the tokens that they used. */
enum usage_format {
    USAGE_NONE,
    USAGE_ANTHROPIC,
    USAGE_OPENAI,
    USAGE_GEMINI,
    USAGE_BEDROCK
};

struct rule {
    const char *name; /* as written, or LIST#NUMBER */
    size_t number;    /* in its list, from 0 */
    struct position at;
    const struct dest *hosts;
    size_t host_count;
    uint64_t methods;   /* of method_bit */
    struct glob *paths; /* NULL: any */
    size_t path_count;
    enum action action;
    const char *credential; /* NULL if none */
    enum service service;   /* of all the hosts of a profile's rule */
    bool keep_client_auth, websocket;
    bool passthrough;             /* it says `tls: passthrough`, or its service is not HTTP */
    const char *const *databases; /* for PostgreSQL; NULL if the rule lists none */
    size_t database_count;
    const struct condition *match;  /* all must hold, or the next rule is tried */
    const struct condition *forbid; /* any that holds refuses */
    struct labels labels, accepts;
    struct redirects redirects;
    bool github_aliases;
    struct passed_names pass;
    const struct send *send;            /* NULL if none */
    const struct budget *budget;        /* NULL if none */
    const struct git_rule *git;         /* NULL if none */
    const struct graphql_rule *graphql; /* NULL if none */
    enum pattern_mode patterns;
    bool redacts;  /* a secret in a body is masked, where otherwise it is refused */
    bool remember; /* an approver may approve the rule for the rest of a session */
    bool forensics;
    bool quiet;                 /* its denials are expected, and `run` does not report them */
    bool untrusted;             /* strangers may have written its answers */
    const struct mcp_rule *mcp; /* NULL if none */
    const char *const *mask;    /* the JSON members of a reply whose values are masked */
    size_t mask_count;
    enum usage_format usage;
    bool include_usage; /* the provider takes stream_options.include_usage */
    struct set_by set_by;
};

enum rule_kind {
    RULE_OF_PROFILE,
    RULE_OF_GLOBAL_ALLOW,
    RULE_OF_GLOBAL_DENY
};

/* Leaves the name NULL if the rule has none. */
MUST_USE bool rule_read(struct rule *rule, enum rule_kind kind, struct reader *reader,
                        struct node *node);

/* Whether the rule minds neither method nor path. */
bool rule_is_blanket(const struct rule *rule);

/*
 * Whether a request that RULE lets through loses nothing by not being judged by OTHER: both give it
 * the same credential, and OTHER adds no label, approval, limit or check.
 */
bool rule_subsumes(const struct rule *rule, const struct rule *other);

/*
 * Whether all of the rule's `match` holds, and whether any of its `forbid` does. A handshake is not
 * put to the JSON conditions of a rule that allows WebSockets, since each message will be.
 */
enum truth rule_matches(const struct rule *rule, struct subject *subject,
                        const struct condition **decisive);
enum truth rule_forbids(const struct rule *rule, struct subject *subject,
                        const struct condition **decisive);
/* Whether each message that a client sends on the rule's WebSockets is treated as a body. */
bool rule_holds_messages(const struct rule *rule);

/* Whether it has `git`, `graphql` or `mcp`. */
bool rule_reads_protocol(const struct rule *rule);

/* Whether the sandbox chooses part of a host's name, which DNS then carries out. */
bool rule_has_wildcard_host(const struct rule *rule);

/* Reads into an enum pattern_mode. */
read_function read_pattern_mode;
const char *action_name(enum action action);

/* Reads an HTTP destination into a struct dest. */
read_function read_dest;
