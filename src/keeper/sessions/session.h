/*
 * Session records, and the profiles that they point to. Times are milliseconds since the epoch.
 *
 *   session:  {"owner", "profile", "digest", "params": {}, "may_borrow": {CREDENTIAL: bool},
 *              "rule_count", "family", "ancestors": [ID, from the parent up],
 *              "token_hash", "created_at", "expires_at", "revoked_at"?, "listen"?, "replica"?,
 *              "lease"?, "renewable_until"?, "sources"?: [RANGE], "receipt"?,
 *              "damaged"?: {CREDENTIAL: true}, "project"?, "tags"?: {KEY: VALUE},
 *              and for a pod what pod.h lists}
 *   profile:  {"text", "tenant"?}, under the text's digest; it counts against that tenant's quota
 *
 * `may_borrow` names each credential of the profile, and whether the owner had none at the start.
 * `damaged` names those whose records did not open at the start.
 * `lease` is the ttl that it was made with, and what a renewal gives unless it asks for another.
 */
#pragma once

#include "keeper/sessions/family.h"

#define SESSION_ID_SIZE 19
#define SESSION_TOKEN_SIZE 49

struct session_secret {
    char id[SESSION_ID_SIZE], token[SESSION_TOKEN_SIZE];
};

/* A stored session, with the records that it depends on. */
struct session_record {
    enum record_state state; /* of the session's own record */
    json_t *json;            /* owns the strings below, which are NULL unless it was found */
    const char *owner, *digest, *family_id;
    int64_t expires_at;
    struct family family;
};

/*
 * Returns REASON_NONE only if the session and all its ancestors are live at NOW, and
 * REASON_SESSION_INVALID if one of the records is missing or damaged. Close RECORD either way.
 */
MUST_USE enum reason session_open(const struct vault *vault, struct slice id, int64_t now,
                                  struct session_record *record);
void session_close(struct session_record *record);

/* Makes the record of a session that starts now, and its id and token. */
json_t *session_make(const struct vault *vault, const struct scope *scope, const char *owner,
                     int64_t ttl, struct session_secret *secret);
void session_set_token(json_t *session, const char *token);
/*
 * Makes SESSION a child, which ends no later than PARENT and has no credential that PARENT lacks.
 */
void session_adopt(json_t *session, const char *parent_id, const json_t *parent);
/*
 * Stores SESSION and its FAMILY's record, and its profile unless that is stored already.
 * IDEMPOTENCY is the record that the session's "receipt" names, or NULL.
 */
void session_commit(struct vault *vault, const char *id, const json_t *session,
                    const json_t *family, const json_t *idempotency, const struct profile *profile,
                    store_done *done, void *context);

/* REASON_NONE while it is live, else REASON_SESSION_REVOKED or REASON_SESSION_EXPIRED. */
enum reason session_standing(const json_t *session, int64_t now);
bool session_has_token(const json_t *session, struct slice token);
/* These store and check, under KEY, the hash of any random token. A fast hash is enough for one. */
void token_hash_put(json_t *record, const char *key, struct slice token);
bool token_hash_matches(const json_t *record, const char *key, struct slice token);
/* Returns the latest time to which the session's lease can be extended. */
int64_t session_last_moment(const json_t *session);
/* Leaves TTL alone if TEXT is NULL. */
MUST_USE bool session_read_ttl(const char *text, int64_t *ttl, struct error *error);

/*
 * Finds the credential as credential_resolve does. It is missing if the profile does not name it.
 */
enum record_state session_credential(const struct vault *vault, const json_t *session,
                                     const char *name, json_t **credential);
/* Appends the text of its profile. */
MUST_USE bool session_profile(const struct vault *vault, const json_t *session, struct buf *out);
struct profile *session_compile_profile(const struct vault *vault, const json_t *session,
                                        struct error *error);

/* Describes all but the token's hash. SESSION is NULL for a damaged one. */
json_t *session_describe(const char *id, const json_t *session, int64_t now);
