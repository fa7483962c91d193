/*
 * Durable rows of opaque bytes, each under a kind and a name. A back end knows nothing of keys.
 *
 * Operations take effect and complete in the order in which they were started. Each completes once,
 * from the event loop and never before the call has returned, so a back end may be remote.
 */
#pragma once

#include "base/slice.h"

struct event_base;

struct store_row {
    const char *kind, *name;
    struct slice value; /* in a commit, an empty one removes the row */
};

/* The row is valid only during the call. */
typedef void store_visit(void *context, const struct store_row *row);
/* ERROR is NULL for success. */
typedef void store_done(void *context, const struct error *error);

struct store {
    const struct store_backend *backend;
    const struct store_sharing *sharing; /* NULL if it has one writer */
    bool is_serving; /* the loop has other work, so a commit must not make it wait for the disk */
};

struct store_backend {
    /* Visits every row, as of one moment. */
    void (*load)(struct store *store, store_visit *visit, store_done *done, void *context);
    /* Writes all of ROWS or none. Success means that they survive a crash. ROWS are copied. */
    void (*commit)(struct store *store, const struct store_row *rows, size_t count,
                   store_done *done, void *context);
    /* Erases, as far as it can, the copies that a journal keeps of rows since replaced. */
    void (*purge)(struct store *store);
    /* Nothing may be under way. */
    void (*close)(struct store *store);
};

/* The follower is told what other replicas commit. The rows are valid only during the call. */
struct store_follower {
    /*
     * Is shown ROWS before anything else is done with them. Sets IS_REKEY if they are sealed with
     * new keys, which it has taken up. Returns false if the store can no longer be used.
     */
    bool (*on_keys)(void *context, const struct store_row *rows, size_t count, bool *is_rekey,
                    struct error *error);
    /* Whether it has this very row. */
    bool (*has)(void *context, const struct store_row *row);
    /*
     * An empty value is a removal. If IS_WHOLE, every row that is not among ROWS is gone too.
     */
    void (*on_rows)(void *context, const struct store_row *rows, size_t count, bool is_whole);
    /* A commit of ours is about to fail, and yet may have been made. */
    void (*on_doubt)(void *context, const struct store_row *rows, size_t count);
};

/* Each commit to a shared store takes the next revision. Times are clock_steady's. */
struct store_heartbeat {
    uint64_t revision;         /* the follower has had all up to this */
    int64_t until;             /* what obeys that revision may serve until then */
    const struct error *error; /* why the lease was not renewed, or NULL */
    bool is_final;             /* the lease will never be renewed again */
};
typedef void store_on_heartbeat(void *context, const struct store_heartbeat *heartbeat);

/* A member's name starts with what it can read. The names of 127ae64 have no such mark. */
#define STORE_MEMBER_MARK "v2-"
#define STORE_MEMBER_SIZE (sizeof STORE_MEMBER_MARK + 16)

/*
 * With several writers, a commit fails if another has changed one of its rows since the follower
 * last heard. A commit that is started under the write lock cannot fail in that way.
 */
struct store_sharing {
    void (*follow)(struct store *store, const struct store_follower *follower, void *context);
    /*
     * Takes the write lock, in order with the other operations. While DONE runs, the follower is up
     * to date and nobody else can write. If DONE is given an error, the commits that it starts
     * fail.
     */
    void (*lock_writes)(struct store *store, store_done *done, void *context);
    /* Keeps a lease until the store is closed. ON_HEARTBEAT may be NULL, or be replaced. */
    void (*join)(struct store *store, store_on_heartbeat *on_heartbeat, void *context);
    /* Says that this member obeys REVISION. */
    void (*confirm)(struct store *store, uint64_t revision);
    /* Calls DONE, from the loop, once each other member obeys our revision or has no lease. */
    void (*await_all)(struct store *store, void (*done)(void *context), void *context);
    /* These give this store's random name, and the others' that have a lease, between spaces. */
    const char *(*name)(struct store *store);
    const char *(*peers)(struct store *store);
    /* From on_keys: gives the waiting commit that has CONTEXT the values of ROWS. */
    void (*amend)(struct store *store, const void *context, const struct store_row *rows);
};

enum store_mode {
    STORE_READ, /* needs no lock */
    STORE_WRITE,
    STORE_CREATE, /* writes, and makes the store if there is none */
};

struct store *store_open_sqlite(struct event_base *base, const char *path, enum store_mode mode,
                                struct error *error);

struct database {
    const char *url;           /* it holds no password */
    const char *password_file; /* may be NULL */
    int64_t lease;
};

/* Whether ERROR says that the database is away or slow, so that waiting may mend it. */
bool store_is_outage(const struct error *error);

/* DATABASE is copied. The first operation must be `load`, which makes the connection. */
struct store *store_open_postgres(struct event_base *base, const struct database *database,
                                  enum store_mode mode, struct error *error);
