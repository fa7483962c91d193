/*
 * An approval's record. Times are milliseconds since the epoch.
 *
 *   {"v": 1, "id", "state", "digest", "session", "owner", "profile", "request_id", "rule",
 *    "credential", "method", "origin", "host", "target", "operation", "name", "cause", "preview",
 *    "preview_cut", "body_size", "is_read", "may_remember", "ttl", "created_at", "expires_at",
 *    and once it is decided: "decided_at", "decided_by", "decided_by_tenant" (false if absent)}
 *
 * One for which `unlisted: ask` asks has "v": 2, and also "unlisted" (whether nothing else asks),
 * "project", and "for": "host" or "project" while it is a standing answer. That is one which covers
 * its whole origin, with a yes or a no. One for a project outlives its session, and never expires.
 *
 * The digest and the preview are base64. All other text but the project is printable ASCII, or
 * null.
 */
#pragma once

#include "ipc/messages.h"
#include "keeper/core/keeper.h"
#include "policy/rules/reason.h"

enum approval_state {
    APPROVAL_PENDING,
    APPROVAL_APPROVED,   /* for one use */
    APPROVAL_REMEMBERED, /* for every request of its rule and session, or as "for" says */
    APPROVAL_USED,
    APPROVAL_DENIED,
    APPROVAL_STATE_COUNT
};

/* Whether a correct gateway could have sent ASK. */
bool approval_ask_is_valid(const struct ipc_ask_approval *ask);
/* Makes a pending approval with a new id. ASK is valid, and SESSION is its session's record. */
json_t *approval_make(const struct ipc_ask_approval *ask, const json_t *session, int64_t ttl);
bool approval_host_ask_is_valid(const struct ipc_ask_host *ask);
/* Makes as much of a record as approval_covers reads of a request. */
json_t *approval_make_for_host(const struct ipc_ask_host *ask, const json_t *session);
/* Returns a copy of RECORD in another state. */
json_t *approval_advance(const json_t *record, enum approval_state state, int64_t expires_at);

/* APPROVAL_STATE_COUNT for a record that this version cannot read. */
enum approval_state approval_state_of(const json_t *record);
/* Returns the answer to a request whose approval is in STATE. REASON_NONE lets it go. */
enum reason approval_answer(enum approval_state state);
bool approval_flag(const json_t *record, const char *name);
/* Whether both have the same text, or both none, under NAME. */
bool approval_shares(const json_t *a, const json_t *b, const char *name);

/* Whether `unlisted: ask` is among the causes. */
bool approval_is_by_unlisted(const json_t *record);
bool approval_is_for_project(const json_t *record);
/* Whether ANSWER is a standing answer, yes or no, to the request that RECORD is of. */
bool approval_covers(const json_t *answer, const json_t *record);

/* What the control API and webhooks show. It holds only printable ASCII, and the preview's '\n'. */
json_t *approval_describe(const json_t *record, bool with_preview);

/* Writes an audit line about RECORD, which may end with up to 6 MORE fields. */
void approval_audit(struct keeper *keeper, const char *event, const json_t *record,
                    const struct audit_field *more, size_t count);
