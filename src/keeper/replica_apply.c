#include "keeper/replica_apply.h"

#include "keeper/api/session_changes.h"
#include "keeper/approvals/approval_store.h"
#include "keeper/ca/authority.h"
#include "keeper/credentials/announce.h"
#include "keeper/credentials/forget.h"
#include "keeper/credentials/renewer.h"
#include "keeper/credentials/retired_secrets.h"
#include "keeper/gateway_sync.h"
#include "keeper/halts/halts.h"
#include "keeper/replica/renewal_lock.h"
#include "keeper/sessions/labels.h"
#include "keeper/sessions/session.h"
#include "vault/credential/token.h"

/* Either record is NULL if it is missing or damaged. */
struct change {
    const char *name;
    json_t *old, *new;
};

static void follow_authority(struct keeper *keeper, const struct change *change)
{
    struct error error;
    if (strcmp(change->name, AUTHORITY_RECORD) != 0 || keeper->listeners == NULL)
        return;
    if (!gateway_sync_authority(keeper, &error) ||
        !authority_publish(keeper->vault, keeper->paths, &error))
        diag_log("another replica's change of the CA was not taken up: %s", error.text);
}

static void follow_credential(struct keeper *keeper, const struct change *change)
{
    char name[CREDENTIAL_NAME_SIZE];
    const char *owner = credential_key_split(change->name, name);
    bool is_renewal = credential_is_same_grant(change->old, change->new);
    if (keeper->renewer == NULL ||
        (is_renewal && renewer_is_ahead_of(keeper, name, owner, change->new)))
        return;
    announce_credential(keeper, name, owner, is_renewal ? NULL : change->old, change->new);
}

/* A secret that another replica has read from a file or a command shows only here. */
static void follow_retired_secrets(struct keeper *keeper, const struct change *change)
{
    struct retired_key key = retired_secrets_key_split(change->name);
    forget_credential(keeper, key.name, key.owner, key.lending);
}

static void follow_session(struct keeper *keeper, const struct change *change)
{
    if (change->old == NULL || keeper->ledger == NULL)
        return;
    if (change->new == NULL || json_get_integer(change->new, "revoked_at") != 0) {
        announce_revocation(keeper, change->name);
        return;
    }
    announce_renewal(keeper, change->name);
}

/* A damaged record still halts. */
static void follow_halt(struct keeper *keeper, const struct change *change)
{
    json_t *halt = json_incref(change->new);
    if (halt == NULL && vault_has(keeper->vault, RECORD_HALT, slice_of(change->name)))
        halt = halt_record(change->name);
    halts_set(keeper->halts, change->name, halt);
    halts_announce(keeper, change->name, NULL, NULL);
}

static void follow_family(struct keeper *keeper, const struct change *change)
{
    if (change->old != NULL)
        announce_labels(keeper, change->name, NULL, NULL);
}

static void follow_guard(struct keeper *keeper, const struct change *change)
{
    char name[CREDENTIAL_NAME_SIZE];
    forget_guards(keeper, credential_key_split(change->name, name));
}

static void follow_approval(struct keeper *keeper, const struct change *change)
{
    approvals_follow(keeper, change->name, change->new);
}

static void follow_renewal_lock(struct keeper *keeper, const struct change *change)
{
    (void)change;
    renewal_locks_review(keeper->renewal_locks);
}

/* The other kinds are read from the vault each time that they are needed. */
static void (*const followers[RECORD_KIND_COUNT])(struct keeper *, const struct change *) = {
    [RECORD_META] = follow_authority,
    [RECORD_CREDENTIAL] = follow_credential,
    [RECORD_SESSION] = follow_session,
    [RECORD_HALT] = follow_halt,
    [RECORD_FAMILY] = follow_family,
    [RECORD_GUARD] = follow_guard,
    [RECORD_APPROVAL] = follow_approval,
    [RECORD_RENEWAL_LOCK] = follow_renewal_lock,
    [RECORD_RETIRED_SECRETS] = follow_retired_secrets,
};

void replica_apply_change(struct keeper *keeper, enum record_kind kind, const char *name,
                          json_t *old)
{
    struct change change = {.name = name, .old = old};
    if (followers[kind] == NULL)
        return;
    (void)vault_get(keeper->vault, kind, slice_of(name), &change.new);
    followers[kind](keeper, &change);
    json_decref(change.new);
}
