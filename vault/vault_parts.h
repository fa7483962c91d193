/* What vault.c, commit.c, sharing.c, index.c and reseal.c share. */
#pragma once

#include "vault/sharing.h"

#include <sys/queue.h>

#define VAULT_TAG 0x7661756c
#define KEYSET_KIND "keyset"

struct row {
    char *name;
    enum record_kind kind;
    char *sealed;
    size_t size;
    struct index_entry *entries;
    TAILQ_ENTRY(row) link;
    char *resealed; /* under the next keyset, and of the same size; or NULL */
};

struct vault {
    uint32_t tag;
    struct event_base *base;
    struct store *store;
    struct keyset *keyset;
    struct buf wrapped_keyset;
    struct table rows[RECORD_KIND_COUNT];
    TAILQ_HEAD(, row) all_rows; /* in the order of their coming */
    size_t bytes[RECORD_KIND_COUNT];
    struct vault_index *indexes; /* one for each kind, or NULL */
    size_t rows_loaded;
    bool has_unknown_rows;
    struct keyset *next_keyset; /* while a rekey is being prepared or stored */
    const void *rekeyer;        /* who prepares it */
    struct row *next_to_reseal; /* it and the rows after it are not resealed yet */
    bool is_storing_rekey;
    struct buf next_wrapped;
    STAILQ_HEAD(, commit) held; /* until it is known which keyset they must be sealed with */
    LIST_HEAD(, commit) sent;   /* those that the store has not completed */
    size_t under_way;
    struct commit *overdue; /* failed commits, for their withdrawals */
    bool failed; /* with `failure`, the outcome of the operation that is being waited for */
    struct error failure;

    TAILQ_HEAD(, waiter) waiters;          /* for the write lock, in order */
    bool wants_write_lock, has_write_lock; /* of a shared store */
    const struct error *lock_failure;
    char *replica, *key_file;
    struct master *expected; /* the key of another replica's coming rekey, or NULL */
    const struct vault_observer *observer;
    void *observer_context;
};

/* Returns RECORD_KIND_COUNT for the keyset's row, and for an unknown kind. */
enum record_kind record_kind_find(const char *name);
/* Stores or removes a row of a known kind in memory. Returns the one that was there, or NULL. */
struct row *vault_swap_row(struct vault *vault, const struct store_row *row);
void row_free(void *pointer);
/* Returns NULL if ROW is damaged or NULL. */
json_t *vault_open_row(const struct vault *vault, enum record_kind kind, const struct row *row);

/* Frees a list of overdue commits. */
void commits_free(struct commit *commit);

void index_add_row(const struct vault *vault, enum record_kind kind, struct row *row);
void index_remove_row(const struct vault *vault, enum record_kind kind, struct row *row);
/* Frees the entries without taking them out of their index, which must not be used again. */
void index_entries_free(struct row *row);

/* Appends SEALED to OUT under the next keyset. What does not open is left as it is. */
void reseal_value(const struct vault *vault, const char *kind, const char *name,
                  struct slice sealed, struct buf *out);
void reseal_row(const struct vault *vault, struct row *row);
/* Moves the commits that wait in a shared store to the next keyset. */
void vault_reseal_commits(struct vault *vault);
/* Takes up WRAPPED, the keyset that came with ROWS. */
MUST_USE bool vault_follow_rekey(struct vault *vault, struct slice wrapped,
                                 const struct store_row *rows, size_t count, struct error *error);
/* Drops the next keyset and the resealed rows, or has them take the place of the present ones. */
void reseal_end(struct vault *vault, bool adopts);

/* Has the vault take in what other writers commit, if the store is shared. */
void vault_follow(struct vault *vault);
