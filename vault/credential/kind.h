/*
 * Where a credential's secret comes from, and the members that each kind adds to its record.
 * docs/reference/control-api.md describes them.
 */
#pragma once

#include "src/base/json.h"

enum credential_kind {
    KIND_UNKNOWN, /* never used */
    KIND_STATIC,
    KIND_REFRESH_TOKEN,
    KIND_CLIENT_CREDENTIALS,
    KIND_JWT_BEARER,
    KIND_GITHUB_APP,
    KIND_TOKEN_EXCHANGE,
    KIND_PUSHED,
    KIND_AWS,
    KIND_AWS_WEB_IDENTITY,
    KIND_FILE,
    KIND_COMMAND,
    KIND_CLIENT_CERT, /* a certificate alone; any other kind may have one too */
    KIND_SSH_KEY,
    KIND_REGISTRATION, /* no credential: what the credentials that name it as "client" share */
    KIND_COUNT
};

struct kind_info {
    const char *name;
    enum {
        RENEW_NEVER,
        RENEW_BY_GRANT,
        RENEW_BY_PUSH,
        RENEW_FROM_FILE,
        RENEW_BY_COMMAND
    } renewal;
    bool signs_aws;
    bool remote_may_store;     /* only for a kind that reads no file and runs no command */
    const char *revoke_member; /* the member whose URL revokes its tokens, or NULL */
    /* Checks what only this kind has, and fills in its defaults. It may be NULL. */
    bool (*settle)(json_t *record, struct error *error);
};

const struct kind_info *kind_info(enum credential_kind kind);
enum credential_kind kind_of(const json_t *record);
/* Whether its secret is one text, which can be sent as it is. */
bool kind_yields_password(enum credential_kind kind);
/* Writes the kind with the version that the record's members need. See credential.h. */
void kind_mark_version(json_t *record);

/* Whether the kind's secret changes while its record stands. */
static inline bool kind_is_renewed(enum credential_kind kind)
{
    return kind_info(kind)->renewal != RENEW_NEVER;
}

static inline bool kind_is_aws(enum credential_kind kind)
{
    return kind_info(kind)->signs_aws;
}

/* Whether the kind's secret is kept elsewhere, and never in its record. */
static inline bool kind_is_source(enum credential_kind kind)
{
    return kind_info(kind)->renewal == RENEW_FROM_FILE ||
           kind_info(kind)->renewal == RENEW_BY_COMMAND;
}

enum member_shape {
    MEMBER_TEXT,
    MEMBER_URL,
    MEMBER_PATH,
    MEMBER_FLAG,
    MEMBER_SECONDS,
    MEMBER_LIST,
    MEMBER_MAP,
    /* The rest are never shown. */
    MEMBER_SECRET,
    MEMBER_SECRET_MAP,
    MEMBER_PRIVATE_KEY,
    MEMBER_WEBHOOK_KEY,
    MEMBER_PEM, /* client_cert_settle or ssh_key_settle checks it */
    MEMBER_COUNT
};

/* Whether a request of some kind has a member of this name. */
bool kind_has_member(const char *name);
/* A name that no kind has counts as text. */
enum member_shape kind_member_shape(struct slice name);
/* Returns the name of the next member with this shape, or NULL. CURSOR starts at 0. */
const char *kind_next_member(enum member_shape shape, size_t *cursor);

/*
 * Copies REQUEST without its nulls. Returns NULL unless it has just the members of its kind, and
 * each is sound.
 */
json_t *kind_read_request(const json_t *request, uint64_t largest_secret, struct error *error);

/* Copies the members of RECORD that are no secret into VIEW. */
void kind_describe(const json_t *record, json_t *view);

/* Gives RECORD the members of REGISTRATION that its kind takes. */
void kind_add_registration(json_t *record, const json_t *registration);
/*
 * Removes those members again, except "token_url". Returns the name of one that was there, or NULL.
 */
const char *kind_drop_registration(json_t *record);

/* Whether the credential reads a file or runs a command on the proxy's machine. */
bool credential_is_local(const json_t *record);
