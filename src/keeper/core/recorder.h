/* Drives the audit log from the event loop, and keeps its checkpoint in the vault. */
#pragma once

#include "audit/audit.h"
#include "vault/vault.h"

struct metrics;
struct recorder;

/*
 * Gives a new replica an empty checkpoint, so that its log verifies from the first line on, and a
 * missing checkpoint means a wrong name or a removed record. Not from inside the loop.
 */
MUST_USE bool recorder_enrol(struct vault *vault, struct error *error);

/* PATH is NULL for standard output. */
struct recorder *recorder_open(struct event_base *base, struct vault *vault, const char *path,
                               struct error *error);
/* Writes and syncs what is left, and starts the commit of a last checkpoint. */
void recorder_close(struct recorder *recorder);
/* Stores a checkpoint of the lines written so far, and waits for that. Not from inside the loop. */
void recorder_checkpoint_now(struct recorder *recorder);

void recorder_set_denial_rate(struct recorder *recorder, uint64_t per_second);

bool recorder_is_healthy(const struct recorder *recorder);
/* ON_CHANGE is called when the log stops or starts being writable. It may be NULL. */
void recorder_watch_health(struct recorder *recorder, void (*on_change)(void *), void *context);

/* Writes the line now or, if the log can't be written, as soon as it can. */
void recorder_event(struct recorder *recorder, const char *event, const struct audit_field *fields,
                    size_t count);
/* recorder_event looks up the tags of the line's session. This is for one not yet stored. */
void recorder_tagged_event(struct recorder *recorder, const char *event,
                           const struct audit_field *fields, size_t count, const json_t *tags);

/*
 * Until this is called with NULL, each event names the control token NAME and its caller's ADDRESS.
 * It names the TENANT too, unless that is "". No string is copied.
 */
void recorder_set_actor(struct recorder *recorder, const char *name, const char *address,
                        const char *tenant);

/* These return false for a malformed record. Otherwise DONE is called once, from the loop. */
MUST_USE bool recorder_start(struct recorder *recorder, const struct ipc_record *record,
                             void (*done)(void *context, bool written), void *context);
MUST_USE bool recorder_request(struct recorder *recorder, const struct ipc_record *record);

/* Records that the outcome of each open write is unknown, because the gateway has gone. */
void recorder_abandon_writes(struct recorder *recorder);

const struct metrics *recorder_metrics(const struct recorder *recorder);
/* This is for questions about the log. Lines must be written through the recorder. */
struct audit *recorder_audit(const struct recorder *recorder);

/* The result points into VAULT. */
struct audit_key recorder_key(const struct vault *vault);

/* Gets what audit_verify checks the log against: VAULT's key and, if IS_WHOLE, its checkpoint. */
MUST_USE bool recorder_read_anchors(const struct vault *vault, bool is_whole, struct audit_key *key,
                                    struct buf *checkpoint, struct error *error);
