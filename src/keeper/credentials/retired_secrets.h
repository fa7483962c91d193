/*
 * The secrets that a credential has had. An origin may still echo them, so the families of sessions
 * that could have sent them go on masking them. They are stored in the commit that replaces them,
 * under NAME/OWNER, under NAME alone if the credential was shared with all, or under NAME, a slash,
 * a star and the tenant if it was shared within that:
 *
 *   {"version": 1, "owner", "hosts", "lost_at"?,
 *    "values": [{"secret", "owner", "ended_at", "expires_at"}, the oldest first]}
 *
 * A file's or a command's secret is stored when it is first read, since the next keeper and the
 * other replicas cannot read that one again. Its "ended_at" is 0 until its end is known. "lost_at"
 * is the end of the last value that is no longer known though it may still be valid.
 *
 * The functions that add to a batch need the write lock.
 */
#pragma once

#include "vault/credential/lending.h"
#include "vault/credential/render.h"
#include "vault/vault.h"

/* What a record's name says. */
struct retired_key {
    char name[CREDENTIAL_NAME_SIZE];
    enum lending lending;
    const char *owner; /* the tenant for LENT_IN_TENANT; it points into the record's name */
};
struct retired_key retired_secrets_key_split(const char *key);

/* RECORD's secrets go out of use now. RECORD is NULL if it is missing or damaged. */
void retired_secrets_add_replaced(struct write_batch *batch, const struct vault *vault,
                                  const char *name, const char *owner, const json_t *record);
/* RECORD, which has just been read from a file or a command, comes into use. */
void retired_secrets_add_source(struct write_batch *batch, const struct vault *vault,
                                const char *name, const char *owner, const json_t *record);

/* Removes from the record KEY the secrets that no live family could have sent. */
void retired_secrets_prune(struct write_batch *batch, const struct vault *vault, const char *key,
                           int64_t now);

enum retired_secrets_state {
    RETIRED_SECRETS_LOST, /* the family could have sent a secret that is no longer known */
    RETIRED_SECRETS_NONE,
    RETIRED_SECRETS_FOUND,
};

/*
 * Calls ADD for the retired secrets of NAME that a family could have sent, and unless SECRETS_ONLY
 * for their destinations. FIRST is the record of the family's first session.
 */
enum retired_secrets_state retired_secrets_render(const struct vault *vault, const json_t *first,
                                                  const char *name, bool secrets_only,
                                                  render_item *add, void *context);
