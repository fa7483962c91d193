/*
 * Backups. Numbers are big-endian, and sized(x) is x after its length in 4 bytes.
 *
 *   file:     "vaultproxy-backup\n"  version:1  sized(master key's id)  sized(wrapped keyset)
 *             sized(contents, sealed as a record)  BLAKE2b checksum:16
 *   contents: time:8  (sized(kind) sized(name) sized(sealed record))...
 *
 * The checksum only serves to tell a damaged file from a wrong key. Sessions, their labels, what
 * budgets have used, control tokens and the audit log's checkpoint are left out, and a restore
 * leaves them alone: going back in time would revive what was revoked, take labels off, and hide a
 * cut in the log. Halts are in a backup, but a restore only adds to those in force.
 */
#pragma once

#include "vault/vault.h"

#define BACKUP_LARGEST ((size_t)1 << 30)

/* Writes a backup of VAULT to PATH. It warns of each damaged record, and copies it as it is. */
MUST_USE bool backup_save(const struct vault *vault, const char *path, bool replaces,
                          struct error *error);
/* Whether VAULT holds anything that a restore would replace. */
bool backup_would_replace(const struct vault *vault);

/* Start from the zero value, and call backup_free whatever happens. */
struct backup {
    /* From backup_parse. The slices point into its FILE. */
    char master_id[MASTER_ID_SIZE];
    struct slice wrapped, sealed;

    /* From backup_unseal. */
    struct master *master;
    struct keyset *keyset;
    int64_t made_at;
    json_t *records[RECORD_KIND_COUNT]; /* objects, by name */
};

MUST_USE bool backup_parse(struct backup *backup, struct slice file, struct error *error);
/* Warns of each record that was damaged when the backup was made, and leaves it out. */
MUST_USE bool backup_unseal(struct backup *backup, const struct master_source *source,
                            struct error *error);
/* Replaces all but VAULT's halts in one commit, under VAULT's keys. Not from inside the loop. */
MUST_USE bool backup_apply(const struct backup *backup, struct vault *vault, struct error *error);
void backup_free(struct backup *backup);
