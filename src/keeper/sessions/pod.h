/*
 * What ties a session to a pod. A pod is named NAMESPACE/SERVICE_ACCOUNT/UID. Its session has that
 * as "pod", and its token as "pod_token", since every replica must be able to hand that out. A meta
 * record outlasts the session, so that the pod never gets a second:
 *
 *   pod/POD:  {"v": 1, "session", "seen_at"}
 */
#pragma once

#include "keeper/sessions/session_request.h"

#define META_POD "pod/"
#define POD_RECORD_VERSION 1
#define POD_SIZE 400
/* For this long after its lease has run out, a pod that passes a review gets its session back. */
#define POD_GRACE_MS HOUR_MS
/*
 * This goes before GROUP_OWNER, GROUP_TENANT or GROUP_USERS. Those groups have only pods' sessions
 * that are not revoked, and there the grace is added to `until`.
 */
#define OF_PODS "pod-"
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
void pod_bind_session(json_t *session, const char *pod, const char *token, int64_t lease);
/* Whether SESSION is a pod's, has run out, and could still be given back. */
bool pod_session_is_lapsed(const json_t *session, int64_t now);

/*
 * Checks that the caller, who is confined to TENANT unless that is "", may give REQUEST's pod a
 * session.
 */
MUST_USE bool pod_check_request(const struct session_request *request, const struct config *config,
                                const char *tenant, struct error *error);
