/* The policy file, read and compiled. A config never changes, so threads may share one. */
#pragma once

#include "base/address.h"
#include "base/pattern.h"
#include "http/dest.h"
#include "http/message.h"
#include "policy/config/approvals.h"
#include "policy/config/kubernetes.h"
#include "policy/config/static_session.h"
#include "policy/config/store.h"
#include "policy/config/tenant.h"
#include "policy/models/model_hosts.h"
#include "policy/models/prices.h"
#include "policy/profiles/profile.h"

/* The most that limits.policy_size can be. */
#define POLICY_LARGEST_FILE ((size_t)64 << 20)

/* Sizes are in bytes, times in milliseconds and rates in events a second. */
struct limits {
    struct head_limits head; /* head_size, head_fields, target_size */
    uint64_t body_buffer;    /* the most that is buffered in one direction of a request */
    uint64_t held_body, held_session, held_total; /* of bodies that must be seen before they go */
    uint64_t scan_hold;           /* of a body, held back until it has been scanned */
    uint64_t decoder_memory;      /* for each session */
    uint64_t decompression_ratio; /* after the first MiB */
    int64_t head_timeout, handshake_timeout, dial_timeout;
    int64_t silence_timeout; /* of a request or response under way */
    int64_t idle_timeout;    /* of a connection between requests */
    int64_t drain_timeout;
    int64_t drain_delay; /* from SIGTERM, which ends readiness, until the listeners close */
    uint64_t session_connections;
    uint64_t anonymous_connections; /* not yet authenticated, from one address */
    uint64_t denial_rate;           /* denials listed in the audit log, for each session */
    uint64_t mint_rate;             /* new leaves for hosts that no rule names, for each session */
    uint64_t secret_size;
    uint64_t policy_size, policy_rules;
};

struct listen {
    struct address address;
    bool tls;
    const char *cert_file, *key_file;  /* NULL: a leaf from the local CA */
    const struct declaration *session; /* NULL: each request names its own */
};

struct control_settings {
    struct listen listen;         /* with the zero address if it is off */
    const struct dest *providers; /* the private ones that a token's holder may name */
    size_t provider_count;
};

struct parent {
    struct endpoint at;            /* port 0: there is no parent */
    const char *user, *credential; /* both NULL if it wants no password */
    const struct dest *exceptions;
    size_t exception_count;
    bool forwards_unresolved;
};

struct upstream {
    const char *ca_file; /* resolved against the policy file's directory; NULL if unset */
    struct position ca_file_at;
    const struct address *nameservers;
    size_t nameserver_count;
    struct parent parent;
    struct hostmap hosts, private_ranges; /* for the two functions below */
};

/* Where one label may ever go. */
struct label_bounds {
    const char *label;
    struct position at;
    struct ruleset rules;
};

struct global {
    struct ruleset ask;
    struct ruleset deny;
    struct ruleset allow; /* no ceiling if its `rules` is NULL */
    struct label_bounds *labels;
    size_t label_count;
};

struct forensics {
    bool enabled; /* there is a key; without one, nothing is kept */
    unsigned char public_key[32];
    bool denials;
    uint64_t request_size, total_size;
    int64_t max_age;
};

struct owner {
    const struct budget *budget;
};

struct config {
    const struct listen *listen;
    size_t listen_count;
    const char *advertise; /* NULL if unset */
    uint64_t workers;      /* 0: the CPUs available */
    bool waive_seccomp;
    struct address console; /* the zero address if it is off */
    struct control_settings control;
    struct kubernetes kubernetes;
    struct address monitor; /* likewise */
    bool audit_to_stdout;
    struct store_settings store;
    struct limits limits;
    struct upstream upstream;
    struct global global;
    struct table owners;                  /* for config_owner_budget */
    struct tenants tenants;               /* for config_tenant */
    const struct named_pattern *patterns; /* nothing here has checked the expressions */
    const struct position *pattern_positions;
    size_t pattern_count;
    struct model_hosts model_hosts;
    struct prices prices;
    struct forensics forensics;
    struct approval_settings approvals;
    const char *presets; /* the folder, which need not exist; NULL after config_parse */
    const struct profile *const *profiles;
    size_t profile_count;
    /* Everything but the profiles, as text from which config_parse makes the gateway's copy. */
    struct slice gateway_text;
    struct table profiles_by_name;
    struct arena arena;
};

/*
 * Errors start with FILE:LINE:COLUMN. config_parse does no I/O and leaves relative file names as
 * they are; NAME stands for the file.
 */
struct config *config_load(const char *path, struct error *error);
struct config *config_parse(struct slice text, const char *name, struct error *error);
void config_free(struct config *config);

const struct profile *config_find_profile(const struct config *config, struct slice name);
/* The same, with an error that suggests another name. */
const struct profile *config_require_profile(const struct config *config, struct slice name,
                                             struct error *error);

/* The requests that global policy confines LABEL to, or NULL if it does not confine it. */
const struct ruleset *config_label_bounds(const struct config *config, const char *label);
/* The owner's own budget, or else the one for all owners, or NULL. No owner has the empty name. */
const struct budget *config_owner_budget(const struct config *config, struct slice name);

/* The addresses that upstream.hosts fixes for HOST, without ports; returns how many. */
size_t config_fixed_addresses(const struct config *config, const struct host *host,
                              const struct address **addresses);
/* Whether upstream.private lets HOST have this non-public address. */
bool config_permits_private(const struct config *config, const struct host *host,
                            const struct address *address);

/* The parent proxy through which TO is reached, or NULL if it is dialled directly. */
const struct parent *config_parent_for(const struct config *config, const struct endpoint *to);
/* Whether NAME is the parent's password or approvals.secret, which no rule may use. */
bool config_reserves_credential(const struct config *config, const char *name);
/* Calls VISIT with each range that upstream.private gives HOST. */
void config_private_ranges(const struct config *config, const struct host *host,
                           void (*visit)(const struct cidr *range, void *context), void *context);
