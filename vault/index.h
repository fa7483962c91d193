/*
 * Indexes over the records in memory, so that a caller need not open every record to find a few.
 * They are never stored. The vault keeps them right wherever a record changes.
 *
 * An indexer files each record of its kind in any number of groups. A group is ordered by its
 * entries' positions, which must differ. Each step through one costs the logarithm of the index.
 */
#pragma once

#include "vault/vault.h"

/* One record that is being filed. */
struct filing {
    const char *name;
    const json_t *record; /* NULL if it is damaged, or if the indexer needs only names */
    struct vault_index *index;
    struct row *row;
};

/* Files the record in the group GROUP followed by DETAIL, which may be NULL. */
void filing_add(const struct filing *filing, const char *group, const char *detail,
                const char *position, int64_t until);

struct indexer {
    void (*file)(const struct filing *filing);
    bool needs_only_names;
};

/* INDEXERS has a row for each kind, and must outlive the vault. An index is built at first use. */
void vault_set_indexers(struct vault *vault, const struct indexer *indexers);
/* Builds every index now, so that no later call has to. */
void vault_build_indexes(const struct vault *vault);

/* A pass over one group. Its strings are valid until the vault next changes. */
struct index_walk {
    enum record_kind kind;
    const char *group, *detail;
    const char *position; /* the walk goes on after this; NULL is the start */
    int64_t live_at;      /* unless it is 0, entries whose `until` is not later are passed over */
    const char *name;
    int64_t until;
};
/* Sets `name`, `position` and `until` to the next entry's. It opens no record. */
bool index_walk_next(const struct vault *vault, struct index_walk *walk);

struct index_sum {
    uint64_t count, bytes; /* of entries, and of their sealed records */
};
/* Adds up the group's entries after WALK's position, live or not, in one step. */
struct index_sum index_sum(const struct vault *vault, struct index_walk walk);
/* Whether WALK would give an entry. */
bool index_has(const struct vault *vault, struct index_walk walk);
