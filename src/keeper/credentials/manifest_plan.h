/*
 * What applying a manifest would make of the vault. Each record that one stores remembers it:
 *
 *   "manifest": {"version": 1, "name", "entry": the entry's digest,
 *                "grant"?: the digest of the refresh token that the entry gave, and its endpoint}
 *
 * So a record can change as its tokens are renewed, and still be known to need no applying.
 */
#pragma once

#include "keeper/core/keeper.h"

/* In the order in which they are planned. */
enum shelf {
    SHELF_CLIENTS,
    SHELF_CREDENTIALS,
    SHELF_GUARDS,
    SHELF_COUNT
};

extern const struct shelf_info {
    const char *section, *noun;
    enum record_kind kind;
} shelves[SHELF_COUNT];

struct manifest_plan {
    struct keeper *keeper;
    uint64_t largest_secret;

    const char *name;
    /*
     * The manifest's records and those that bear on them, by their names in the vault. One that
     * stays is the same object in both.
     */
    json_t *before[SHELF_COUNT], *after[SHELF_COUNT];
    size_t unchanged; /* of the manifest's entries */
    bool must_wait;   /* a refresh token that is to be kept is being rotated: plan again later */
};

/* Fills all but the first two members, which point into BODY. Free PLAN either way. */
MUST_USE bool manifest_plan_make(struct manifest_plan *plan, const json_t *body,
                                 struct error *error);
void manifest_plan_free(struct manifest_plan *plan);

/* The name of the manifest that stored RECORD, or NULL. */
const char *manifest_of(const json_t *record);
/* Whether the vault has a record from some manifest. */
bool manifest_was_applied(const struct vault *vault);
