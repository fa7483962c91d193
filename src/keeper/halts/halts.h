/*
 * The halts in force. Each is a record named OWNER/CREDENTIAL, where an empty part stands for any.
 * The name alone says what is halted, so a damaged record still halts.
 *
 *   halt:  {"owner", "credential", "halted_at", "by", "unknown": [WRITE...], "unknown_count"}
 *
 * A tenant's own halt has OWNER! or, for all its owners, TENANT* in the place of OWNER, both in the
 * name and in the record. The operator's halt of a tenant has TENANT#. No owner has such a name, so
 * an earlier release halts nobody for it.
 *
 * What counts while the keeper runs is this copy in memory, which changes before the store does.
 */
#pragma once

#include "ipc/halts.h"
#include "keeper/core/keeper.h"
#include "keeper/core/workers.h"
#include "vault/credential/credential.h"

struct halts {
    json_t *records; /* by name */
    json_t *groups;  /* for halts_of_tenant */
    struct halt_set set;
    size_t operator_count; /* of those that no tenant made */
};

struct halt_name {
    char text[OWNER_SIZE + 1 + CREDENTIAL_NAME_SIZE];
};

/* An empty part of a halt stands for any. */
struct halt_parts {
    struct slice tenant, owner, credential;
    bool is_by_tenant; /* the tenant made it, and may lift it */
};
/* The parts point into NAME. */
struct halt_parts halt_parts(const char *name);
/* Only a halt by a tenant has both a tenant and an owner, which must be one of its own. */
struct halt_name halt_name(struct halt_parts parts);
/* Makes a record that says no more than NAME does. */
json_t *halt_record(const char *name);
/* Makes what the control API shows of a halt. */
json_t *halt_describe(const char *name, const json_t *record);

struct halts *halts_load(const struct vault *vault);
void halts_free(struct halts *halts);
/* Takes RECORD. NULL removes the halt. */
void halts_set(struct halts *halts, const char *name, json_t *record);
/* Lends the records, by name, of the halts of TENANT or of one of its owners. It may be NULL. */
json_t *halts_of_tenant(const struct halts *halts, const char *tenant);

/*
 * Tells the workers, if there are any, whether the halt NAME is in force. DONE is as for
 * workers_notify.
 */
void halts_announce(struct keeper *keeper, const char *name, notice_done *done, void *context);
/* Tells a new gateway of every halt. */
void halts_announce_all(struct keeper *keeper);

/* Whether OWNER's sessions are halted, or their use of CREDENTIAL. Either may be NULL. */
bool halts_stop(const struct keeper *keeper, const char *owner, const char *credential);
/* Whether OWNER's own credential NAME is halted for every session. */
bool halts_stop_credential(const struct keeper *keeper, const char *name, const char *owner);
