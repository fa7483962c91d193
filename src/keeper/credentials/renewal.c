#include "keeper/credentials/renewal.h"

#include "keeper/core/quota.h"
#include "keeper/credentials/forget.h"
#include "keeper/credentials/retired_secrets.h"
#include "keeper/halts/halts.h"
#include "keeper/replica/renewal_lock.h"
#include "vault/credential/token.h"

#include <sodium.h>
#include <stdlib.h>

#define RENEWAL_TAG 0x6c656173
#define MOST_WAITERS 65536
#define QUEUE_RETRY_MS 25
#define SAVE_RETRY_MS SECOND_MS
#define PUSH_PATIENCE_MS (10 * SECOND_MS)
#define NEVER (-1)

static void set_state(struct renewal *renewal, enum renewal_state state, int64_t timer_ms)
{
    if (state == RENEWAL_IDLE && renewal->state != RENEWAL_IDLE)
        renewal_locks_drop(renewal->keeper->renewal_locks, renewal->key.text);
    renewal->state = state;
    if (timer_ms == NEVER)
        deadline_clear(&renewal->timer);
    else
        deadline_set(&renewal->timer, timer_ms);
}

/* Returns the time until a renewal that no request waits for. A command runs only on demand. */
static int64_t time_to_renewal(const struct renewal *renewal)
{
    const json_t *record = renewal->record;
    int64_t now = clock_wall();
    int64_t at = schedule_ahead(&renewal->schedule, json_get_integer(record, "obtained_at"),
                                json_get_integer(record, "expires_at"), now);
    if (at == 0 || !credential_can_renew(record) || kind_is_source(kind_of(record)) ||
        renewal->keeper->is_closing)
        return NEVER;
    return at > now ? at - now : 0;
}

static void rest(struct renewal *renewal)
{
    /* The requests that waited are about to use the token just obtained. */
    if (renewal->waiters.count > 0 && strcmp(renewal->why, WHY_ORDERED) != 0)
        renewal->schedule.used_at = clock_wall() + 1;
    set_state(renewal, RENEWAL_IDLE, time_to_renewal(renewal));
    waiters_wake(&renewal->waiters, false);
}

static void record_event(const struct renewal *renewal, const char *event,
                         struct audit_field outcome)
{
    const struct audit_field fields[] = {
        AUDIT_TEXT("credential", renewal->name),
        AUDIT_TEXT("owner", renewal->owner),
        AUDIT_TEXT("kind", kind_info(kind_of(renewal->record))->name),
        AUDIT_TEXT("cause", renewal->why),
        outcome,
    };
    if (renewal->keeper->recorder != NULL)
        recorder_event(renewal->keeper->recorder, event, fields, COUNT_OF(fields));
}

static void set_text(char **slot, const char *text)
{
    free(*slot);
    *slot = text != NULL ? must_strdup(text) : NULL;
}

static void report_failure(const struct renewal *renewal, const char *event, const char *text)
{
    record_event(renewal, event, AUDIT_TEXT("detail", text));
    if (renewal->keeper->workers != NULL)
        diag_log("credential '%s'%s%s was not renewed: %s", renewal->name,
                 renewal->owner[0] != '\0' ? " of " : "", renewal->owner, text);
}

/* Takes RECORD. */
static void put_in_use(struct renewal *renewal, json_t *record)
{
    char end[CLOCK_TEXT_SIZE] = "";
    json_decref(renewal->record);
    renewal->record = record;
    forget_credential(renewal->keeper, renewal->name, renewal->owner, lending_of(record));
    if (json_get_integer(record, "expires_at") != 0)
        clock_format(json_get_integer(record, "expires_at"), end);
    if (renewal->failure == NULL)
        record_event(renewal, "credential_refresh", AUDIT_TEXT("expires_at", end));
    rest(renewal);
}

static void renewal_free(struct renewal *renewal)
{
    LIST_REMOVE(renewal, link);
    deadline_free(&renewal->timer);
    free(renewal->provider);
    free(renewal->failure);
    free(renewal->save_failure);
    renewal->tag = 0;
    free(renewal);
}

/* Only a refresh token cannot be obtained again, so any other may be used without being stored. */
static void on_saved(void *context, const struct error *error)
{
    struct renewal *renewal = tag_check(context, RENEWAL_TAG);
    json_t *next = renewal->unsaved;
    renewal->is_writing = false;
    if (renewal->record == NULL) {
        renewal_free(renewal);
        return;
    }
    if (error == NULL || json_text(next, "refresh_token") == NULL ||
        json_equal(json_object_get(next, "refresh_token"),
                   json_object_get(renewal->record, "refresh_token"))) {
        renewal->unsaved = NULL;
        set_text(&renewal->save_failure, NULL);
        put_in_use(renewal, next);
        return;
    }
    struct error complaint;
    error_format(&complaint, "the new refresh token is only in memory, because %s", error->text);
    if (!slice_is(slice_of(renewal->save_failure), complaint.text))
        report_failure(renewal, "credential_refresh_failed", complaint.text);
    set_text(&renewal->save_failure, complaint.text);
    set_state(renewal, RENEWAL_UNSAVED, renewal->keeper->is_closing ? NEVER : SAVE_RETRY_MS);
    waiters_wake(&renewal->waiters, false);
}

/* This needs the write lock, since a commit under way may replace the credential. */
static void save(void *context)
{
    struct renewal *renewal = tag_check(context, RENEWAL_TAG);
    struct vault *vault = renewal->keeper->vault;
    set_state(renewal, RENEWAL_SAVING, NEVER);
    if (!vault_lock_writes(vault, save, renewal))
        return;
    struct write_batch batch = {0};
    if (kind_is_source(kind_of(renewal->unsaved))) {
        retired_secrets_add_source(&batch, vault, renewal->name, renewal->owner, renewal->unsaved);
    } else {
        write_batch_add(&batch, RECORD_CREDENTIAL, renewal->key.text, renewal->unsaved);
        retired_secrets_add_replaced(&batch, vault, renewal->name, renewal->owner, renewal->record);
    }
    renewal->is_writing = true;
    ENSURE(write_batch_commit(&batch, vault, on_saved, renewal));
}

/* Takes RECORD. */
static void advance(struct renewal *renewal, json_t *record)
{
    if (kind_is_source(kind_of(record)) && json_text(record, "secret") == NULL) {
        put_in_use(renewal, record);
    } else {
        renewal->unsaved = record;
        save(renewal);
    }
}

/*
 * Records a failed renewal. A refused token file does not end the credential, because whoever
 * mounts the file renews it. A secret is retired if its file has gone, or no longer holds one.
 * REFUSED is an unusable token, or NULL. Only its refresh token is kept, since that has replaced
 * ours.
 */
static void fail(struct renewal *renewal, const struct token_fault *fault, const json_t *refused)
{
    const char *rotated =
        kind_of(renewal->record) == KIND_REFRESH_TOKEN ? json_text(refused, "refresh_token") : NULL;
    bool is_dead = strcmp(fault->code, "invalid_grant") == 0 &&
                   json_text(renewal->record, "token_file") == NULL &&
                   json_text(renewal->record, "token_url") != NULL;
    bool retires =
        is_dead || (renewal->watch != NULL && json_text(renewal->record, "secret") != NULL);
    set_text(&renewal->failure, fault->error.text);
    report_failure(renewal, is_dead ? "credential_needs_login" : "credential_refresh_failed",
                   fault->error.text);
    schedule_fail(&renewal->schedule, randombytes_random(), clock_wall());
    if (!retires && rotated == NULL) {
        rest(renewal);
        return;
    }
    json_t *next = json_copy(renewal->record);
    if (retires)
        credential_retire(next);
    if (rotated != NULL)
        json_put(next, "refresh_token", json_string(rotated));
    json_put(next, "needs_login", json_boolean(is_dead));
    advance(renewal, next);
}

static void fail_with(struct renewal *renewal, const char *text)
{
    struct token_fault fault = {0};
    error_format(&fault.error, "%s", text);
    fail(renewal, &fault, NULL);
}

static void take_token(struct renewal *renewal, const json_t *token)
{
    static const char *const sized[] = {"secret", "session_token"};
    const struct config *config = renewal->keeper->config;
    struct token_fault fault = {.error = {"the helper gave no token"}};
    bool ok = token != NULL;
    for (size_t i = 0; ok && config != NULL && i < COUNT_OF(sized); i++)
        ok = json_text(token, sized[i]) == NULL ||
             token_check_text("the token", slice_of(json_text(token, sized[i])),
                              config->limits.secret_size, &fault.error);
    if (!ok) {
        fail(renewal, &fault, token);
        return;
    }
    set_text(&renewal->failure, NULL);
    renewal->schedule.backoff = 0;
    json_t *next = json_copy(renewal->record);
    credential_adopt(next, token, clock_wall());
    advance(renewal, next);
}

static void on_result(void *context, const json_t *token, const struct token_fault *fault)
{
    struct renewal *renewal = tag_check(context, RENEWAL_TAG);
    renewal->child = NULL;
    slots_release(&renewal->keeper->renewer->slots, &renewal->claim);
    if (renewal->record == NULL)
        renewal_free(renewal);
    else if (fault != NULL)
        fail(renewal, fault, token);
    else if (kind_of(renewal->record) == KIND_PUSHED)
        set_state(renewal, RENEWAL_AWAITING_PUSH, PUSH_PATIENCE_MS);
    else
        take_token(renewal, token);
}

/* A file or a command gives each replica its own secret. Any other kind needs the renewal lock. */
static bool holds_lock(struct renewal *renewal)
{
    struct error error;
    if (kind_is_source(kind_of(renewal->record)))
        return true;
    enum renewal_lock_state state =
        renewal_locks_seek(renewal->keeper->renewal_locks, renewal->key.text, &error);
    if (state != RENEWAL_LOCK_HELD)
        set_state(renewal, RENEWAL_QUEUED, QUEUE_RETRY_MS);
    if (state == RENEWAL_LOCK_REFUSED)
        fail_with(renewal, error.text);
    return state == RENEWAL_LOCK_HELD;
}

static void launch(struct renewal *renewal)
{
    struct renewer *renewer = renewal->keeper->renewer;
    struct error error;
    /* A file that has changed is still read, since nothing would tell of it later. */
    if (renewal->watch == NULL &&
        halts_stop_credential(renewal->keeper, renewal->name, renewal->owner)) {
        set_state(renewal, RENEWAL_IDLE, NEVER);
        waiters_wake(&renewal->waiters, false);
        return;
    }
    if (!slots_have_room(&renewer->slots, &renewal->claim) || renewer->paused) {
        set_state(renewal, RENEWAL_QUEUED, QUEUE_RETRY_MS);
        return;
    }
    if (!holds_lock(renewal))
        return;
    if (renewal->watch != NULL)
        watch_accept(renewal->watch);
    set_state(renewal, RENEWAL_RUNNING, NEVER);
    renewal->child = provider_renew(renewal->keeper, renewal->name, renewal->owner, renewal->record,
                                    renewal->why, on_result, renewal, &error);
    if (renewal->child == NULL) {
        fail_with(renewal, error.text);
        return;
    }
    slots_take(&renewer->slots, &renewal->claim);
    if (kind_of(renewal->record) == KIND_PUSHED)
        record_event(renewal, "credential_webhook", AUDIT_TEXT("detail", ""));
}

/* Owners that start with the same name and a slash take turns as one, tenant or not. */
static void make_claim(struct renewal *renewal)
{
    struct claim *claim = &renewal->claim;
    *claim = (struct claim){.provider = renewal->provider, .owner = renewal->owner};
    tenant_declared_for(renewal->keeper, renewal->owner, claim->tenant);
    claim->is_declared = claim->tenant[0] != '\0';
    if (strchr(renewal->owner, '/') != NULL)
        text_format(claim->tenant, sizeof claim->tenant, "%.*s",
                    SLICE_ARG(owner_tenant(renewal->owner)));
}

void renewal_renew(struct renewal *renewal, const char *why)
{
    if (renewal->state != RENEWAL_IDLE || renewal->keeper->is_closing)
        return;
    renewal->why = why;
    make_claim(renewal);
    launch(renewal);
}

static void on_timer(void *context)
{
    struct renewal *renewal = tag_check(context, RENEWAL_TAG);
    if (renewal->state == RENEWAL_IDLE)
        renewal_renew(renewal, "expiring");
    else if (renewal->state == RENEWAL_QUEUED)
        launch(renewal);
    else if (renewal->state == RENEWAL_AWAITING_PUSH)
        fail_with(renewal, "the webhook was delivered, but no token was pushed within 10 seconds");
    else
        save(renewal);
}

static void on_file_changed(void *context)
{
    renewal_renew(tag_check(context, RENEWAL_TAG), "changed");
}

void renewal_end(struct renewal *renewal)
{
    set_state(renewal, RENEWAL_IDLE, NEVER);
    vault_cancel_lock(renewal->keeper->vault, renewal);
    watch_free(renewal->watch);
    free(renewal->watched_path);
    json_decref(renewal->record);
    json_decref(renewal->unsaved);
    renewal->record = renewal->unsaved = NULL;
    waiters_wake(&renewal->waiters, true);
    if (renewal->child == NULL && !renewal->is_writing)
        renewal_free(renewal);
}

void renewal_note_use(struct renewal *renewal)
{
    renewal->schedule.used_at = clock_wall();
    if (renewal->state == RENEWAL_IDLE)
        set_state(renewal, RENEWAL_IDLE, time_to_renewal(renewal));
}

bool renewal_wait(struct renewal *renewal, renewal_done *done, void *context)
{
    if (renewal->state == RENEWAL_IDLE || renewal->state == RENEWAL_UNSAVED ||
        renewal->waiters.count >= MOST_WAITERS)
        return false;
    waiters_add(&renewal->waiters, done, context);
    return true;
}

struct renewal *renewal_new(struct keeper *keeper, const char *name, const char *owner,
                            json_t *record)
{
    struct renewal *renewal = must_alloc(sizeof *renewal);
    *renewal = (struct renewal){.tag = RENEWAL_TAG,
                                .keeper = keeper,
                                .key = credential_key(name, owner),
                                .provider = provider_name(record),
                                .record = json_incref(record)};
    ENSURE(deadline_init(&renewal->timer, keeper->base, on_timer, renewal));
    text_format(renewal->name, sizeof renewal->name, "%s", name);
    text_format(renewal->owner, sizeof renewal->owner, "%s", owner);
    LIST_INSERT_HEAD(&keeper->renewer->all, renewal, link);
    if (kind_of(record) == KIND_FILE) {
        renewal->watched_path = must_strdup(json_text(record, "file"));
        renewal->watch = watch_new(keeper->base, renewal->watched_path, on_file_changed, renewal);
    }
    return renewal;
}

void renewal_stop(struct renewal *renewal)
{
    if (renewal->child != NULL && kind_of(renewal->record) != KIND_REFRESH_TOKEN)
        child_cancel(renewal->child);
    else if (renewal->state == RENEWAL_UNSAVED)
        save(renewal);
    else if (renewal->state == RENEWAL_QUEUED)
        rest(renewal);
}
