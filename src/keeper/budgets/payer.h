/*
 * Which accounts a session may draw on: its tenant's, its owner's, its own, its ancestors', and
 * their rules'.
 */
#pragma once

#include "ipc/messages.h"
#include "keeper/sessions/session.h"
#include "vault/credential/credential.h"

#define ACCOUNT_KEY_SIZE (sizeof IPC_TOKEN_ACCOUNT "session/" + OWNER_SIZE)

enum account_level {
    ACCOUNT_OF_TENANT,
    ACCOUNT_OF_OWNER,
    ACCOUNT_OF_SESSION,
    ACCOUNT_OF_RULE,
    ACCOUNT_LEVEL_COUNT
};

struct account_level_info {
    const char *prefix; /* of its accounts' keys */
    const char *word;   /* for people */
    bool is_of_session; /* its accounts go when their session does */
};
extern const struct account_level_info account_levels[ACCOUNT_LEVEL_COUNT];

struct account_name {
    enum account_level level;
    struct slice holder; /* the tenant, the owner, or the session's id */
    uint64_t rule;       /* its index in that session's profile */
    /* Tokens are kept apart, since release 127ae64 would drop them from a record that it writes. */
    bool is_of_tokens;
};

/* Parses an account's key. Each account has only one key that this accepts. */
MUST_USE bool account_name_parse(struct slice key, struct account_name *name);

struct account_key {
    char text[ACCOUNT_KEY_SIZE];
};
/* LEVEL is not a rule's. */
struct account_key account_key(enum account_level level, struct slice holder);
/* The account of the tokens of the budget whose other account is KEY. */
struct account_key account_key_of_tokens(const char *key);

struct payer {
    char owner[OWNER_SIZE];
    int64_t expires_at;
    size_t member_count;
    struct {
        char id[SESSION_ID_SIZE];
        uint64_t rule_count;
    } members[1 + FAMILY_MOST_ANCESTORS]; /* the session, then its ancestors */
};

/* Returns the session's standing. PAYER is filled unless that is REASON_SESSION_INVALID. */
enum reason payer_load(const struct vault *vault, struct slice id, struct payer *payer);
bool payer_holds(const struct payer *payer, const struct account_name *name);
