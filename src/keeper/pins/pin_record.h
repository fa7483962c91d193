/*
 * What an MCP server's tools were when they were first listed. Definitions are opaque bytes here.
 *
 *   pin:  {"version": 2, "owner", "server", "tool", "definition", "pinned_at",
 *          and once changed: "change", "changed_at"}
 *
 * Each owner has its own pins, and sessions with no owner share those of the owner "". A pin with
 * no "version" and no "owner" is a shared one, from an earlier release. It stands for every owner
 * that has no pin of that tool, and only the operator changes it.
 *
 * The first change that was seen stays until the operator rules on it, so that what is accepted is
 * what was shown.
 */
#pragma once

#include "keeper/core/keeper.h"

#define PIN_VERSION 2
/* An id's first 8 digits depend only on the owner, and its first 16 on the owner and the server. */
#define PIN_OWNER_DIGITS 8
#define PIN_SERVER_DIGITS 16
#define PIN_ID_SIZE 29

/* Makes the record's name. OWNER is NULL for a shared pin, whose name lacks the owner's digits. */
void pin_id(const char *owner, struct slice server, struct slice tool, char id[PIN_ID_SIZE]);
/* Makes the name that an owner's pin takes if another owner's has the usual one. */
void pin_spare_id(const char *owner, struct slice server, struct slice tool, char id[PIN_ID_SIZE]);

/* Whether the tool is unchanged since it was pinned. Here and below, a damaged PIN is NULL. */
bool pin_holds(const json_t *pin);
json_t *pin_describe(const char *id, const json_t *pin);
/* Returns the bytes under KEY as lines, with \xNN for each that is not printable ASCII. */
json_t *pin_lines(const json_t *pin, const char *key);

/* Writes an audit line. VIEW is the description; SESSION may be NULL. */
void record_pin(struct keeper *keeper, const json_t *view, const char *event, const char *session);
