/*
 * An ordered list of rules, indexed by host and by the start of the path, so that finding the first
 * match looks only at rules that could be it.
 */
#pragma once

#include "policy/rules/hostmap.h"
#include "policy/rules/rule.h"

/* The zero value has no rules. */
struct ruleset {
    const struct rule *rules; /* NULL if the list was not written */
    size_t count;
    enum rule_kind kind;
    struct hostmap sites;
    struct table sites_by_text;
    struct hostmap targets; /* of the rules' `redirects` */
};

/* Reads a list. A rule without a name is called TITLE#NUMBER. Free the set even if this fails. */
MUST_USE bool ruleset_read(struct ruleset *set, enum rule_kind kind, const char *title,
                           struct reader *reader, struct node *node);
void ruleset_free(struct ruleset *set);

struct query {
    const struct endpoint *to;
    uint64_t methods; /* a rule must have one of these */
    struct slice path;
    const struct param *params;
    bool loosely;              /* compare paths with glob_match_loosely */
    bool is_reading;           /* or else with glob_match_reading */
    const struct rule *before; /* look only at rules above this one; NULL: at all */
    const struct rule *except; /* pass over this one; may be NULL */
    /* Whether a rule with a `match` counts as matching. NULL: it does. */
    bool (*admits)(const struct rule *rule, const void *context);
    const void *context;
};

/* The first rule that matches, or NULL. */
const struct rule *ruleset_first(const struct ruleset *set, const struct query *query);

/* The first rule for this endpoint whatever its methods and paths, or only among BLANKET rules. */
const struct rule *ruleset_first_for(const struct ruleset *set, const struct endpoint *to,
                                     bool blanket);

/* The first rule that names this place with tcp:// or postgres://, even to deny it; or NULL. */
const struct rule *ruleset_tunnel_at(const struct ruleset *set, const struct host *host,
                                     uint16_t port);

enum request_part {
    PART_PATH,
    PART_METHOD,
};

/* Whether any rule for this endpoint tests PART. `action: auto` counts as testing the method. */
bool ruleset_minds(const struct ruleset *set, const struct endpoint *to, enum request_part part);

/* What the rules say about an endpoint, whatever the method and path. */
struct mention {
    bool granted;        /* by a rule that does not deny */
    bool named;          /* its host, without a wildcard, on any scheme and port */
    bool has_credential; /* its host, on any scheme and port */
    bool tests_fields;   /* a rule for its host has a condition on a header field */
    bool tests_query;    /* or on a query key */
};

struct mention ruleset_mention(const struct ruleset *set, const struct endpoint *to);

/* Whether any rule is about HOST, whatever its action, scheme, port, methods and paths. */
bool ruleset_lists(const struct ruleset *set, const struct host *host);

/* Whether any rule lists TO in its `redirects`. */
bool ruleset_redirects_to(const struct ruleset *set, const struct endpoint *to);

/* The first rule whose budget names POOL, which one must. */
const struct rule *ruleset_first_in_pool(const struct ruleset *set, const char *pool);
