/*
 * What ties a session to a pod. A pod is named NAMESPACE/SERVICE_ACCOUNT/UID. Its session has:
 *
 *   {"pod", "pod_name"?, "confirmed_until", "salt", "pod_hash"?, "earlier_pod_hash"?}
 *
 * After `confirmed_until` it is paused: it serves nothing, but is live to all else. It has no
 * "token_hash", so a release that knows no pause never serves it. A meta record outlasts the
 * session, so that the pod never gets a second:
 *
 *   pod/POD:  {"v": 1, "session", "seen_at"}
 */
#pragma once

#include "keeper/sessions/session_request.h"

#define META_POD "pod/"
#define POD_RECORD_VERSION 1
#define POD_SIZE 400
/* A session that has been paused for this long ends. */
#define POD_LONGEST_PAUSE_MS HOUR_MS
/* A pod's record is kept for this long after the pod last called. */
#define POD_RETENTION_MS (30 * DAY_MS)

MUST_USE bool pod_is_valid(struct slice pod);
/* The policy's entry for POD, or NULL. POD may be NULL. */
const struct pod_entry *pod_find_entry(const struct config *config, const char *pod);
/* Whether ENTRY lets its pods have a session of this owner. */
bool pod_entry_admits(const struct pod_entry *entry, const char *owner);

enum record_state pod_record_get(const struct vault *vault, const char *pod, json_t **record);
void pod_record_add(struct write_batch *batch, const char *pod, const char *session_id);

/* Makes a new SESSION the pod's: it lasts for LEASE, and can be renewed up to its present end. */
void pod_bind_session(json_t *session, const char *pod, int64_t lease);
/* Lets SESSION serve until END, or as near to that as it may. Returns whether that is a change. */
bool pod_session_confirm(json_t *session, int64_t end);
/* When any session stops serving, unless it is renewed. */
int64_t session_serves_until(const json_t *session);
bool pod_session_is_paused(const json_t *session, int64_t now);

/*
 * Derives the session's TOKEN from a digest of the pod's own, so that all replicas give the same
 * and the vault yields neither. Returns whether SESSION had to be changed to accept it. The token
 * before it stays good, for connections under way.
 */
bool pod_session_issue_token(json_t *session, struct slice digest, char token[SESSION_TOKEN_SIZE]);
bool pod_session_has_token(const json_t *session, struct slice token);

/*
 * Checks that the caller, who is confined to TENANT unless that is "", may give REQUEST's pod a
 * session.
 */
MUST_USE bool pod_check_request(const struct session_request *request, const struct config *config,
                                const char *tenant, struct error *error);
