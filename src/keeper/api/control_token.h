/*
 * Tokens for the control listener. One reads "vpt_", 48 random hexadecimal digits, "_" and its
 * name, under which the vault has:
 *
 *   token:  {"v": 1, "hash", "scopes": [WORD], "created_at", "expires_at"?}
 *
 * One that is confined to a tenant has "v": 2, and "tenant".
 */
#pragma once

#include "base/address.h"
#include "vault/credential/credential.h"

enum control_token_scope {
    CONTROL_TOKEN_PROVISIONING = 1 << 0,
    CONTROL_TOKEN_SESSIONS = 1 << 1,
    CONTROL_TOKEN_APPROVALS = 1 << 2,
    CONTROL_TOKEN_PROFILES = 1 << 3,
    CONTROL_TOKEN_AUDIT = 1 << 4,
};

/* A caller that has shown a token. The zero value stands for a caller on this machine. */
struct control_token {
    char name[CREDENTIAL_NAME_SIZE];
    unsigned scopes;
    char tenant[OWNER_SIZE]; /* "" if it is not confined to one */
    char address[ADDRESS_TEXT_SIZE];
};

static inline bool control_token_is_remote(const struct control_token *control_token)
{
    return control_token->name[0] != '\0';
}

const char *control_token_scope_name(enum control_token_scope scope);
MUST_USE bool control_token_check_tenant(const char *tenant, struct error *error);

/* Makes the record for a REQUEST of {"scopes", "ttl"?, "tenant"?}, or NULL. Appends the token to
 * TOKEN. */
json_t *control_token_make(const char *name, const json_t *request, struct buf *token,
                           struct error *error);
/* Fills in the name, scopes and tenant, if TOKEN is in force at NOW. */
MUST_USE bool control_token_identify(const struct vault *vault, struct slice token, int64_t now,
                                     struct control_token *control_token);
/* Describes a token without its hash. RECORD is NULL for a damaged one. */
json_t *control_token_describe(const char *name, const json_t *record);
