/* Changes the master key, and records a backup in the audit log. */
#include "keeper/api/routes/routes.h"
#include "keeper/replica/key_check.h"
#include "keeper/replica/replica.h"
#include "vault/reseal.h"

#include <stdlib.h>

#define KEY_CHECK_POLL_MS 50

struct rekey_state {
    struct key_check check;
    bool has_noted_key;
    struct call *call; /* set once the vault reseals for it */
};

static void rekey_state_free(void *state)
{
    const struct call *call = ((struct rekey_state *)state)->call;
    key_check_free(&((struct rekey_state *)state)->check);
    if (call != NULL)
        vault_cancel_reseal(call->keeper->vault, call);
}

/* Returns NULL unless the member is a master key as master_write gives it. */
static struct master *master_in(const json_t *body, const char *member)
{
    struct buf bytes = {.secret = true};
    struct master *master =
        json_get_bytes(body, member, &bytes) ? master_read(buf_slice(&bytes)) : NULL;
    buf_free(&bytes);
    return master;
}

static void record_rekey(struct call *call)
{
    const struct audit_field fields[] = {
        AUDIT_TEXT("kind", json_text(call->reply, "kind")),
        AUDIT_TEXT("master_key", json_text(call->reply, "master_key")),
        AUDIT_TEXT("old_master_key", json_text(call->reply, "old_master_key")),
    };
    recorder_event(call->keeper->recorder, "rekey", fields, COUNT_OF(fields));
}

static void log_failure(void *context, const struct error *error)
{
    (void)context;
    if (error != NULL)
        diag_log("the present master key's id was not stored: %s", error->text);
}

/* By this record vaultctl knows an old key listed last. Returns whether it is storing it. */
static bool note_present_key(struct call *call)
{
    struct rekey_state *state = call->state;
    struct vault *vault = call->keeper->vault;
    if (state->has_noted_key)
        return false;
    state->has_noted_key = true;
    char *name = must_format(META_USED_KEY "%s", keyset_master_id(vault_keyset(vault)));
    json_t *record = json_pack("{si}", "v", 1);
    vault_commit(vault, &(struct vault_change){RECORD_META, name, record}, 1, log_failure, NULL);
    json_decref(record);
    free(name);
    return true;
}

static void rekey(struct call *call, const struct master *next)
{
    struct vault *vault = call->keeper->vault;
    struct error error;
    char id[MASTER_ID_SIZE];
    ((struct rekey_state *)call->state)->call = call;
    if (note_present_key(call) || !vault_reseal_some(vault, next, call)) {
        call_retry(call, 0);
        return;
    }
    master_id(next, id);
    call_set_reply(call, 200, json_object());
    json_put(call->reply, "kind",
             json_string(next->recipe.kind == MASTER_KEY_FILE ? "key_file" : "passphrase"));
    json_put(call->reply, "master_key", json_string(id));
    json_put(call->reply, "old_master_key", json_string(keyset_master_id(vault_keyset(vault))));
    if (call_begin_change(call, record_rekey, NULL) &&
        !vault_rekey(vault, next, call_on_committed, call, &error))
        call_on_committed(call, &error);
}

/* Each step runs this under the write lock, so the last check is of the replicas at the commit. */
static void rekey_if_all_have(struct call *call, const struct master *next)
{
    struct rekey_state *state = call->state;
    struct slice older = replica_find_older(call->keeper);
    struct error error;
    enum key_check_state outcome = KEY_CHECK_FAILED;
    if (older.len > 0)
        error_format(&error,
                     "other replicas are running, and one (lease %.*s) is of release 127ae64, "
                     "which cannot follow a rekey, so nothing was changed: upgrade or stop it",
                     SLICE_ARG(older));
    else if (next->recipe.kind != MASTER_KEY_FILE && replica_count_others(call->keeper) > 0)
        error_format(&error, "other replicas are running, and cannot take up a new passphrase, so "
                             "nothing was changed: stop them first, or use a key file");
    else
        outcome = key_check_run(&state->check, call->keeper, next, &error);
    if (outcome == KEY_CHECK_PASSED)
        rekey(call, next);
    else if (outcome == KEY_CHECK_WAITING)
        call_retry(call, KEY_CHECK_POLL_MS);
    else
        call_refuse(call, 409, "replicas_running", error.text);
}

/*
 * The caller must show the present key. Otherwise anyone who can reach this API could take over the
 * vault.
 */
static void route_rekey(struct call *call)
{
    struct master *present = master_in(call->body, "present");
    struct master *next = master_in(call->body, "next");
    if (present == NULL || next == NULL)
        call_refuse(call, 400, "bad_request", "the body lacks a master key: use `vaultctl rekey`");
    else if (!vault_is_opened_by(call->keeper->vault, present))
        call_refuse(call, 403, "wrong_key",
                    "that is not the vault's master key, so nothing was changed");
    else if (vault_is_opened_by(call->keeper->vault, next))
        call_refuse(call, 409, "same_key",
                    "the new master key is the present one: name another file");
    else
        rekey_if_all_have(call, next);
    master_free(present);
    master_free(next);
}

static void route_backup_record(struct call *call)
{
    static const struct json_member members[] = {{"file", JSON_STRING, true},
                                                 {"master_key", JSON_STRING, true}};
    struct error error;
    if (!json_check(call->body, members, COUNT_OF(members), &error)) {
        call_refuse(call, 400, "bad_request", error.text);
        return;
    }
    const struct audit_field fields[] = {
        AUDIT_TEXT("file", json_text(call->body, "file")),
        AUDIT_TEXT("master_key", json_text(call->body, "master_key")),
    };
    recorder_event(call->keeper->recorder, "backup", fields, COUNT_OF(fields));
    if (recorder_is_healthy(call->keeper->recorder))
        call_reply(call, 200, json_incref(call->body));
    else
        call_refuse(call, 503, "audit_unavailable", "the audit log cannot be written");
}

const struct route upkeep_routes[] = {
    {"POST", "/v1/rekey", TAKES_BODY | RECORDS | NEEDS_WRITE_LOCK, .handle = route_rekey,
     .state_size = sizeof(struct rekey_state), .free_state = rekey_state_free},
    {"POST", "/v1/backups", TAKES_BODY | RECORDS, .handle = route_backup_record},
    {0},
};
