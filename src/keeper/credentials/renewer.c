#include "keeper/credentials/renewer.h"

#include "base/deadline.h"
#include "keeper/core/quota.h"
#include "keeper/core/waiters.h"
#include "keeper/credentials/forget.h"
#include "keeper/credentials/provider.h"
#include "keeper/credentials/retired_secrets.h"
#include "keeper/credentials/slots.h"
#include "keeper/halts/halts.h"
#include "keeper/replica/renewal_lock.h"
#include "os/watch.h"
#include "vault/credential/token.h"
#include "vault/oauth/schedule.h"

#include <sodium.h>
#include <stdlib.h>
#include <sys/queue.h>

#define RENEWAL_TAG 0x6c656173
/* The cause of a renewal that the operator asked for, and not a request. */
#define WHY_ORDERED "ordered"
#define MOST_WAITERS 65536
#define QUEUE_RETRY_MS 25
#define SAVE_RETRY_MS SECOND_MS
#define PUSH_PATIENCE_MS (10 * SECOND_MS)
#define NEVER (-1)

enum renewal_state {
    RENEWAL_IDLE,
    RENEWAL_QUEUED,  /* waits for a free slot, or for the renewal lock */
    RENEWAL_RUNNING, /* its child is asking for a token */
    RENEWAL_AWAITING_PUSH,
    RENEWAL_SAVING,  /* `unsaved` waits for the vault, or is being written */
    RENEWAL_UNSAVED, /* that write failed, and will be tried again */
};

struct renewal {
    uint32_t tag;
    LIST_ENTRY(renewal) link;
    struct keeper *keeper;
    char name[CREDENTIAL_NAME_SIZE], owner[OWNER_SIZE];
    struct credential_key key;
    char *provider; /* see provider_name in provider.h */
    struct claim claim;
    enum renewal_state state;
    json_t *record;  /* what is in use; NULL once the credential was replaced or removed */
    json_t *unsaved; /* what takes its place once it is durable */
    bool is_writing; /* the commit of `unsaved` is under way */
    const char *why; /* the cause of the renewal under way */
    struct schedule schedule;
    char *failure;      /* of the last renewal, or NULL */
    char *save_failure; /* why `unsaved` could not be stored, or NULL */
    struct child *child;
    struct deadline timer;
    struct watch *watch;
    char *watched_path;
    struct waiters waiters;
};

struct renewer {
    struct table by_key;      /* the renewals, by credential key */
    LIST_HEAD(, renewal) all; /* also those that have ended, and wait for their child */
    struct slots slots;       /* each renewal that has a child holds one */
    bool paused;
};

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

/* Starts a renewal, unless one is under way. WHY is a constant. */
static void renewal_renew(struct renewal *renewal, const char *why)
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

/*
 * Wakes the waiters, and frees RENEWAL once its child has gone. The child is left to finish, since
 * it may be the very webhook whose handler pushed the new record.
 */
static void renewal_end(struct renewal *renewal)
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

static void renewal_note_use(struct renewal *renewal)
{
    renewal->schedule.used_at = clock_wall();
    if (renewal->state == RENEWAL_IDLE)
        set_state(renewal, RENEWAL_IDLE, time_to_renewal(renewal));
}

/* Returns false if there is nothing to wait for. */
static bool renewal_wait(struct renewal *renewal, renewal_done *done, void *context)
{
    if (renewal->state == RENEWAL_IDLE || renewal->state == RENEWAL_UNSAVED ||
        renewal->waiters.count >= MOST_WAITERS)
        return false;
    waiters_add(&renewal->waiters, done, context);
    return true;
}

struct renewer *renewer_new(void)
{
    return must_alloc(sizeof(struct renewer));
}

void renewer_stop(struct renewer *renewer)
{
    for (struct renewal *renewal = LIST_FIRST(&renewer->all); renewal != NULL;
         renewal = LIST_NEXT(renewal, link)) {
        if (renewal->child != NULL && kind_of(renewal->record) != KIND_REFRESH_TOKEN)
            child_cancel(renewal->child);
        else if (renewal->state == RENEWAL_UNSAVED)
            save(renewal);
        else if (renewal->state == RENEWAL_QUEUED)
            rest(renewal);
    }
}

bool renewer_is_idle(const struct renewer *renewer)
{
    const struct renewal *renewal = renewer != NULL ? LIST_FIRST(&renewer->all) : NULL;
    while (renewal != NULL && renewal->child == NULL && !renewal->is_writing &&
           renewal->state != RENEWAL_SAVING)
        renewal = LIST_NEXT(renewal, link);
    return renewal == NULL;
}

static void end_for_good(void *pointer)
{
    struct renewal *renewal = pointer;
    if (renewal->unsaved != NULL && !kind_is_source(kind_of(renewal->unsaved)))
        diag_log("the new refresh token of credential '%s' could not be stored, and is lost: it "
                 "will need a new login",
                 renewal->name);
    renewal_end(renewal);
}

void renewer_free(struct keeper *keeper)
{
    struct renewer *renewer = keeper->renewer;
    /* Waiters that are woken from here on find no renewer, and so do not wait again. */
    struct table by_key = renewer->by_key;
    keeper->renewer = NULL;
    table_free(&by_key, end_for_good);
    free(renewer);
}

static struct renewal *find(const struct keeper *keeper, const char *name, const char *owner)
{
    struct credential_key key = credential_key(name, owner);
    return keeper->renewer != NULL ? table_get(&keeper->renewer->by_key, slice_of(key.text)) : NULL;
}

/* Finds or makes the credential's renewal. Returns NULL for one that is never renewed. */
static struct renewal *obtain(struct keeper *keeper, const char *name, const char *owner,
                              json_t *record)
{
    struct renewal *renewal = find(keeper, name, owner);
    if (renewal != NULL || keeper->renewer == NULL || !credential_can_renew(record))
        return renewal;
    renewal = must_alloc(sizeof *renewal);
    *renewal = (struct renewal){.tag = RENEWAL_TAG,
                                .keeper = keeper,
                                .key = credential_key(name, owner),
                                .provider = provider_name(record),
                                .record = json_incref(record)};
    ENSURE(deadline_init(&renewal->timer, keeper->base, on_timer, renewal));
    text_format(renewal->name, sizeof renewal->name, "%s", name);
    text_format(renewal->owner, sizeof renewal->owner, "%s", owner);
    LIST_INSERT_HEAD(&keeper->renewer->all, renewal, link);
    table_put(&keeper->renewer->by_key, slice_of(renewal->key.text), renewal);
    if (kind_of(record) == KIND_FILE) {
        renewal->watched_path = must_strdup(json_text(record, "file"));
        renewal->watch = watch_new(keeper->base, renewal->watched_path, on_file_changed, renewal);
    }
    return renewal;
}

void renewer_update(const struct keeper *keeper, const char *name, const char *owner,
                    enum renewer_version version, json_t **record)
{
    const struct renewal *renewal = find(keeper, name, owner);
    if (renewal == NULL)
        return;
    json_decref(*record);
    *record = json_incref(version == VERSION_NEWEST && renewal->unsaved != NULL ? renewal->unsaved
                                                                                : renewal->record);
}

const char *renewer_failure(const struct keeper *keeper, const char *name, const char *owner)
{
    const struct renewal *renewal = find(keeper, name, owner);
    if (renewal == NULL)
        return NULL;
    return renewal->save_failure != NULL ? renewal->save_failure : renewal->failure;
}

bool renewer_is_busy(const struct keeper *keeper, const char *name, const char *owner)
{
    const struct renewal *renewal = find(keeper, name, owner);
    struct credential_key key = credential_key(name, owner);
    return (renewal != NULL &&
            (renewal->state == RENEWAL_RUNNING || renewal->state == RENEWAL_SAVING)) ||
           renewal_locks_are_elsewhere(keeper->renewal_locks, key.text);
}

void renewer_pause(struct keeper *keeper, bool paused)
{
    keeper->renewer->paused = paused;
}

bool renewer_is_ahead_of(const struct keeper *keeper, const char *name, const char *owner,
                         const json_t *record)
{
    const struct renewal *renewal = find(keeper, name, owner);
    return renewal != NULL && (renewal->unsaved != NULL || renewal->child != NULL) &&
           json_equal(json_object_get(renewal->record, "refresh_token"),
                      json_object_get(record, "refresh_token"));
}

bool renewer_demand(struct keeper *keeper, const struct demand *demand, renewal_done *done,
                    void *context)
{
    struct renewal *renewal = obtain(keeper, demand->name, demand->owner, demand->record);
    if (renewal == NULL)
        return false;
    if (demand->is_order) {
        renewal_renew(renewal, WHY_ORDERED);
        return renewal_wait(renewal, done, context);
    }
    int64_t now = clock_wall();
    bool is_usable = credential_is_usable(renewal->record, now);
    bool is_rejected = demand->rejected == (uint64_t)json_get_integer(renewal->record, "version");
    renewal_note_use(renewal);
    if ((is_usable && !is_rejected) || credential_needs_login(renewal->record, now))
        return false;
    if (renewal->state == RENEWAL_IDLE && schedule_admit(&renewal->schedule, is_usable, now))
        renewal_renew(renewal, is_usable ? "rejected" : "needed");
    return renewal_wait(renewal, done, context);
}

void renewer_note_use(struct keeper *keeper, const char *name, const char *owner, json_t *record)
{
    struct renewal *renewal = obtain(keeper, name, owner, record);
    if (renewal != NULL)
        renewal_note_use(renewal);
}

/*
 * Carries the limit on renewals after a 401 over to the new record. A pushed token ends a renewal,
 * and so does another replica's. If that lifted the limit, every 401 would call the webhook or the
 * token endpoint.
 */
static void pass_on_limit(const struct renewal *old)
{
    json_t *record = NULL;
    (void)credential_get(old->keeper->vault, old->name, old->owner, &record);
    bool goes_on = kind_of(record) == KIND_PUSHED || credential_is_same_grant(record, old->record);
    struct renewal *next = goes_on ? obtain(old->keeper, old->name, old->owner, record) : NULL;
    if (next != NULL)
        next->schedule.rejected_at = old->schedule.rejected_at;
    json_decref(record);
}

void renewer_forget(struct keeper *keeper, const char *name, const char *owner)
{
    struct credential_key key = credential_key(name, owner);
    struct renewal *renewal = table_remove(&keeper->renewer->by_key, slice_of(key.text));
    if (renewal == NULL)
        return;
    pass_on_limit(renewal);
    renewal_end(renewal);
}
