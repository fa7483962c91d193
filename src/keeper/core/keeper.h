/* The state directory's one writer: `vaultproxy serve`, or vaultctl while that is not running. */
#pragma once

#include "base/clock.h"
#include "keeper/core/recorder.h"
#include "keeper/core/writes.h"
#include "policy/config/config.h"
#include "state/paths.h"
#include "state/secret_files.h"
#include "state/vault_location.h"

struct manifest_watch;

struct keeper {
    const struct paths *paths;
    int lock;
    struct event_base *base;
    struct vault_location place;
    struct vault *vault;
    struct sweep *sweep;
    struct writes *writes;
    struct replica *replica; /* this and renewal_locks are NULL unless the store is shared */
    struct renewal_locks *renewal_locks;
    struct recorder *recorder; /* NULL until keeper_start_recording */
    struct config *config;     /* NULL until it has been read */
    struct renewer *renewer;
    struct usage *usage;
    struct approvals *approvals; /* these four are NULL until they are needed */
    struct approval_hooks *approval_hooks;
    struct approval_waiters *approval_waiters;
    json_t *approval_watchers;
    size_t waiting_labels; /* these three measure the work that labels.c and pins.c have in hand */
    size_t listing_bytes, unconfirmed_listings;
    struct ledger *ledger;
    struct halts *halts;
    struct background *searcher; /* of the audit log; NULL until the first search */
    bool is_closing;             /* keeper_settle has begun, so no part starts new work */

    /* These lead to the layers above their callers, so keeper_open sets them. */
    const struct route *const *routes;
    bool (*sync_authority)(struct keeper *keeper, struct error *error);
    bool (*open_ports)(struct keeper *keeper, struct error *error);
    void (*sync_credential)(struct keeper *keeper, const char *name);
    void (*visit_manifest_files)(const struct manifest_watch *manifest_watch, file_visit *visit,
                                 void *context);

    /* The members below are set only while the keeper serves. */
    struct ca *ca;
    struct buf ca_roots, upstream_roots; /* PEM */
    uint64_t generation;                 /* counts the configurations sent to the workers */
    struct forensics_store *forensics;
    struct workers *workers;
    struct unconfirmed *unconfirmed; /* see forget.c */
    struct listeners *listeners;
    struct console *console;
    struct monitor *monitor;
    struct remote *remote;
    struct static_sessions *static_sessions;
    struct reviews *reviews; /* NULL until a pod calls */
    struct manifest_watch *manifest_watch;
    struct table session_listeners; /* the session listeners, by session id */
    uint64_t session_listeners_opened;
    bool has_served, has_gateway; /* a gateway has confirmed its listeners: ever, and now */
    bool draining, audits_to_stdout;
    bool is_for_run; /* `vaultproxy run` started it, and stops it */
    struct watch *policy_watch;
    bool (*reload)(void *server, struct error *error); /* as SIGHUP does */
    void *server;
    struct rate_limit complaints; /* limits keeper_complain */
};

MUST_USE bool keeper_start_recording(struct keeper *keeper, bool to_stdout, struct error *error);

/* Logs something that a sandbox can cause, but only so many times a second. */
void keeper_complain(struct keeper *keeper, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns the policy in force. A keeper that is not serving reads the file at the first call. */
const struct config *keeper_config(struct keeper *keeper, struct error *error);
