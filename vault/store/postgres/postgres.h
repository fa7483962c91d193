/*
 * The store in PostgreSQL; only this directory uses this header.
 * docs/internals/replication.md has the design.
 *
 *   store.c     opens the store, and applies what other replicas have committed
 *   writer.c    takes the write lock and commits, in order, on one connection
 *   heartbeat.c renews the lease, fetches changes and waits for other replicas, on a second
 */
#pragma once

#include "base/deadline.h"
#include "vault/store/postgres/connection.h"
#include "vault/store/postgres/sql.h"

#include <sys/queue.h>

#define POSTGRES_TAG 0x70677371
#define RECONNECT_MS 100

/* What the store knew when it sent a query for changes. */
struct changes_query {
    uint64_t revision;
    bool is_whole; /* it asked for every row */
};

struct writer {
    struct connection *connection;
    struct buf setup_sql;
    struct deadline timer;
    STAILQ_HEAD(, operation) operations;
    struct changes_query query;
    bool is_checking;            /* the pooler, before the load */
    bool is_writing;             /* the next revision is, or will be, our own */
    const struct error *refusal; /* set while a waiter is told that the write lock failed */
};

struct heartbeat {
    struct connection *connection;
    struct buf setup_sql;
    struct deadline timer;
    struct changes_query query;
    bool is_member, is_leaving;
    bool is_woken;      /* something has happened since the last query was sent */
    int64_t renewing;   /* when the query under way was sent, if it renews the lease; or 0 */
    int64_t renewed_at; /* the same, for the last renewal that counts */
    int64_t failed_at;  /* when the connection was lost; 0 while it answers */
    uint64_t confirmed, reported;
    store_on_heartbeat *on_heartbeat;
    void *context;
    struct deadline release; /* when to look at the waiters again */
    STAILQ_HEAD(, waiter) waiters;
};

struct postgres {
    uint32_t tag;
    struct store store;
    struct event_base *base;
    struct database database;
    struct arena arena;
    enum store_mode mode;
    char name[STORE_MEMBER_SIZE];
    const struct store_follower *follower;
    void *follower_context;

    uint64_t revision;         /* the follower has every commit up to this */
    uint64_t confirmed_by_all; /* this revision binds every other replica */
    int64_t leases_end_at;     /* by this time, `revision` binds them too */
    char *peers;
    int64_t down_since; /* 0 while the database answers */
    bool is_broken;
    struct error fatal;

    struct writer writer;
    struct heartbeat heartbeat;
};

struct postgres *postgres_of(struct store *store);

/* Appends the query for changes that will be sent on CONNECTION. */
struct changes_query postgres_ask_changes(const struct postgres *self,
                                          const struct connection *connection, struct buf *sql);
/* Reads the answer, and notes what it says of the replicas. A failure breaks the store for good. */
MUST_USE bool postgres_read(struct postgres *self, struct changes_query query,
                            const PGresult *result, struct changes *changes);
/* Gives the follower the rows that are new. Returns false if that has broken the store. */
MUST_USE bool postgres_take(struct postgres *self, struct changes_query query,
                            struct changes *changes);
void postgres_note_failure(struct postgres *self);

void writer_open(struct postgres *self);
void writer_close(struct writer *writer);
void writer_load(struct store *store, store_visit *visit, store_done *done, void *context);
void writer_commit(struct store *store, const struct store_row *rows, size_t count,
                   store_done *done, void *context);
void writer_amend(struct store *store, const void *context, const struct store_row *rows);
void writer_lock_writes(struct store *store, store_done *done, void *context);
/*
 * Fails the waiting commits that would undo ROW, which another replica wrote. NULL fails them all.
 */
void writer_fail_conflicts(struct writer *writer, const struct store_row *row);

void heartbeat_open(struct postgres *self);
/* Gives up the lease, running the loop meanwhile. */
void heartbeat_close(struct postgres *self);
void heartbeat_join(struct store *store, store_on_heartbeat *on_heartbeat, void *context);
void heartbeat_confirm(struct store *store, uint64_t revision);
void heartbeat_await_all(struct store *store, void (*done)(void *context), void *context);
/* Sends the next heartbeat as soon as possible. */
void heartbeat_wake(void *context);
