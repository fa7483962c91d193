/*
 * Records: JSON objects, each sealed under its kind and name. A record that was changed, moved or
 * made without the key does not open, so sealing is also the MAC on rows that grant authority.
 *
 * The vault keeps a copy of the sealed rows in memory. Reads come from that and never wait; a
 * change shows in it once the store has made it durable.
 */
#pragma once

#include "base/table.h"
#include "src/base/json.h"
#include "vault/keys/keyset.h"
#include "vault/store/store.h"

enum record_kind {
    RECORD_META,         /* "ca", "checkpoint" */
    RECORD_CREDENTIAL,   /* NAME/OWNER */
    RECORD_SHARED,       /* NAME: whose credential of that name is shared */
    RECORD_SESSION,      /* the session's id */
    RECORD_HALT,         /* OWNER/CREDENTIAL; see keeper/halts/halts.h */
    RECORD_PROFILE,      /* the digest of its text */
    RECORD_CLIENT,       /* NAME: a client registration */
    RECORD_USAGE,        /* NAME/OWNER: when that credential was last used */
    RECORD_FAMILY,       /* the id of its first session */
    RECORD_ACCOUNT,      /* the key of a budget's account */
    RECORD_GUARD,        /* NAME/OWNER */
    RECORD_APPROVAL,     /* the approval's id */
    RECORD_PIN,          /* see pin_id: an MCP tool's definition */
    RECORD_TOKEN,        /* NAME: a token for the control listener */
    RECORD_IDEMPOTENCY,  /* see keeper/sessions/idempotency.h: what an idempotency key has made */
    RECORD_RENEWAL_LOCK, /* NAME/OWNER: which replica renews that credential */
    RECORD_RETIRED_SECRETS, /* replaced secrets that are still masked */
    RECORD_WATCHER,         /* see keeper/approvals/approval_watchers.h */
    RECORD_STORED_PROFILE,  /* NAME/TENANT; see keeper/sessions/stored_profiles.h */
    RECORD_KIND_COUNT
};

struct record_type {
    const char *name; /* in the store and in backups */
    bool in_backup;   /* backup.h says why some kinds are left out */
};
extern const struct record_type record_types[RECORD_KIND_COUNT];

#define META_CHECKPOINT "checkpoint" /* a replica's is followed by a slash and its name */
#define META_DECLARED "declared/"    /* and a name; see keeper/listeners/static_session.h */

enum record_state {
    RECORD_MISSING,
    RECORD_DAMAGED,
    RECORD_FOUND,
};

struct vault_options {
    const char *path;                /* of the file, unless there is a database */
    const struct database *database; /* may be NULL */
    const char *replica;             /* with a database: which state directory this is */
    enum store_mode mode;
    enum master_kind new_master;   /* for STORE_CREATE, if there is no keyset yet */
    const struct keyset *ancestor; /* likewise: whose audit keys to take; may be NULL */
    struct master_source source;
    struct master **master; /* unless NULL, it gets the key that opened an existing vault */
};

struct vault;

/* Runs BASE's loop until the store has been read. */
struct vault *vault_open(struct event_base *base, const struct vault_options *options,
                         struct error *error);
/* Waits for commits under way. Not from inside the loop. */
void vault_close(struct vault *vault);

const struct keyset *vault_keyset(const struct vault *vault);

/* Whether there is such a row, damaged or not. */
bool vault_has(const struct vault *vault, enum record_kind kind, struct slice name);
/* The size of all sealed records of KIND. */
size_t vault_bytes(const struct vault *vault, enum record_kind kind);
/* Sets RECORD to a new reference, or to NULL unless it was found. */
enum record_state vault_get(const struct vault *vault, enum record_kind kind, struct slice name,
                            json_t **record);
/*
 * Returns the next name, in no order, or NULL. CURSOR starts zeroed, and is valid only within one
 * iteration of the event loop.
 */
const char *vault_next(const struct vault *vault, enum record_kind kind,
                       struct table_cursor *cursor);

/*
 * A pass over every record of one kind. It starts zeroed, and must be run to its end. It opens each
 * record, so a call that needs only some of them uses index.h.
 */
struct vault_walk {
    const char *name;
    json_t *record; /* NULL if it is damaged; released by the next step */
    struct table_cursor cursor;
};
bool vault_walk_next(const struct vault *vault, enum record_kind kind, struct vault_walk *walk);

struct vault_change {
    enum record_kind kind;
    const char *name;
    const json_t *record; /* NULL removes it */
};

/* Makes all of the changes or none, then calls DONE from the loop. The changes are copied. */
void vault_commit(struct vault *vault, const struct vault_change *changes, size_t count,
                  store_done *done, void *context);
/*
 * The same, for changes that take authority away. If they cannot be stored, they show in the vault
 * nonetheless, and go along with each later commit until one succeeds. The vault must be idle.
 * With a shared store this is vault_commit: what replicas show must not differ.
 */
void vault_withdraw(struct vault *vault, const struct vault_change *changes, size_t count,
                    store_done *done, void *context);
/* From now on, no commit makes the loop wait for the disk. */
void vault_start_serving(struct vault *vault);
/* As vault_commit, running the loop until it is done. Not from inside the loop. */
MUST_USE bool vault_commit_now(struct vault *vault, const struct vault_change *changes,
                               size_t count, struct error *error);

/* The changes for one commit. The zero value is empty. */
struct write_batch {
    struct vault_change *changes;
    size_t count, capacity;
    bool withdraws; /* the commit is made by vault_withdraw */
};

/* Copies NAME, and keeps a reference to RECORD. A NULL RECORD removes the row. */
void write_batch_add(struct write_batch *batch, enum record_kind kind, const char *name,
                     const json_t *record);
void write_batch_free(struct write_batch *batch);
/* Commits BATCH and frees it. If it is empty, this returns false and DONE is not called. */
bool write_batch_commit(struct write_batch *batch, struct vault *vault, store_done *done,
                        void *context);

/*
 * Asks for the write lock. Returns true if no commit is under way, here or at another replica, so
 * that what is read now is what the next commit changes. Otherwise RETRY is called when that is so,
 * in the order of asking, and must ask again. A CONTEXT has one place in the queue, which must be
 * cancelled before the context is freed.
 */
MUST_USE bool vault_lock_writes(struct vault *vault, void (*retry)(void *context), void *context);
void vault_cancel_lock(struct vault *vault, const void *context);
/* Whether none of our own commits is under way. */
bool vault_is_idle(const struct vault *vault);

/* Whether MASTER opens the vault. */
bool vault_is_opened_by(const struct vault *vault, const struct master *master);
/*
 * In one commit, seals every record under a new data key and has MASTER wrap that. The vault must
 * be idle. A damaged record stays damaged. If this returns false, DONE is not called. It
 * does at once whatever reseal.h has not yet done for CONTEXT.
 */
MUST_USE bool vault_rekey(struct vault *vault, const struct master *master, store_done *done,
                          void *context, struct error *error);

/* These give backups the keyset and a record as they are stored. */
struct slice vault_wrapped_keyset(const struct vault *vault);
struct slice vault_sealed(const struct vault *vault, enum record_kind kind, struct slice name);
static inline const char *record_kind_name(enum record_kind kind)
{
    return record_types[kind].name;
}
