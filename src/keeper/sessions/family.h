/*
 * A family is a session, its ancestors and its descendants. They share one record of labels, stored
 * under the id of the first of them and in the same commit:
 *
 *   family:  {"labels": [{"label", "at", "session", "source": "profile" | "operator" | "request",
 *                         and for a request: "request_id", "rule", "method", "host", "path"}]}
 */
#pragma once

#include "policy/profiles/profile.h"
#include "policy/rules/label.h"
#include "policy/rules/reason.h"
#include "vault/vault.h"

#define FAMILY_MOST_ANCESTORS (SCOPE_LONGEST_LINEAGE - 1)

/* The records that a session depends on. */
struct family {
    json_t *record;
    json_t *ancestors; /* their records, in the order of the session's "ancestors" */
};

/*
 * Fails if the family's record or an ancestor's is damaged or missing. The session must then be
 * refused, since nothing says that it has no labels. Free FAMILY either way.
 */
MUST_USE bool family_load(const struct vault *vault, const json_t *session, struct family *family);
void family_free(struct family *family);
/* As session_standing, for the session and every ancestor. */
enum reason family_standing(const struct family *family, const json_t *session, int64_t now);

bool session_descends_from(const json_t *session, struct slice ancestor);
/* The ancestor whose profile has this digest, or NULL. */
const json_t *family_ancestor_with(const struct family *family, struct slice digest);

bool label_is_valid(struct slice label);
/* Makes the members of a label's entry, all but "label". */
json_t *label_source(const char *source, const char *session);
/* Adds an entry, unless RECORD has that label already. Fails if it is full. */
MUST_USE bool family_add_label(json_t *record, struct slice label, const json_t *source);
size_t family_label_count(const json_t *record);
/* Says what brought the label of ENTRY, as in "GET api.test/x (rule 'r', request 1f)". */
void label_explain(const json_t *entry, struct buf *out);

/* These append the lists of struct ipc_session. */
void family_write_labels(const json_t *record, struct buf *list);
void family_write_ancestors(const struct family *family, const json_t *session, struct buf *list);
void session_write_params(const json_t *session, struct buf *list);

/* Adds "labels" and "label_sources" to a session's description. */
void family_describe_labels(const json_t *record, json_t *view);
/*
 * Returns session_describe's view with the labels added. A live session whose family does not load
 * has the state "damaged".
 */
json_t *family_describe_session(const struct vault *vault, const char *id, const json_t *session,
                                int64_t now);
