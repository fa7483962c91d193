#include "keeper/core/recorder.h"

#include "audit/diagnostic_list.h"
#include "audit/writes.h"
#include "base/background.h"
#include "base/deadline.h"
#include "keeper/core/metrics.h"
#include "keeper/core/waiters.h"
#include "state/vault_location.h"
#include "vault/sharing.h"

#include <event2/event.h>
#include <stdlib.h>

#define RECORDER_TAG 0x72656364
#define SYNC_PATIENCE_MS (30 * SECOND_MS)

struct recorder {
    uint32_t tag;
    struct vault *vault;
    struct audit *audit;
    struct event *flusher; /* writes the lines of one iteration of the event loop together */
    struct deadline tick;
    struct waiters waiters;
    struct background *syncer;
    bool is_syncing, is_closing;
    bool had_open_writes; /* when the last sync began */
    json_t *checkpoint;   /* the newest, whether or not it was stored; NULL before the first */
    bool was_tried;       /* a commit of that checkpoint has been started */
    bool healthy;
    void (*on_health)(void *);
    void *health_context;
    const char *actor, *actor_address, *actor_tenant;
    struct metrics metrics;
};

struct audit_key recorder_key(const struct vault *vault)
{
    struct audit_key key;
    key.bytes = keyset_current(vault_keyset(vault), KEY_FOR_AUDIT, &key.id);
    return key;
}

struct checkpoint_name {
    char text[sizeof META_CHECKPOINT + 256];
};

/*
 * Each replica has its own hash chain. The first replica continues the chain that the vault had
 * before it was shared.
 */
static struct checkpoint_name checkpoint_name(const struct vault *vault)
{
    struct checkpoint_name name = {META_CHECKPOINT};
    const char *replica = vault_replica(vault);
    if (replica != NULL && strcmp(replica, REPLICA_FIRST) != 0)
        text_format(name.text, sizeof name.text, META_CHECKPOINT "/%s", replica);
    return name;
}

static enum record_state checkpoint_get(const struct vault *vault, json_t **record)
{
    struct checkpoint_name name = checkpoint_name(vault);
    return vault_get(vault, RECORD_META, slice_of(name.text), record);
}

/* Appends the stored checkpoint. Returns false if its record is damaged. */
static bool checkpoint_read(const struct vault *vault, struct buf *out)
{
    json_t *record = NULL;
    enum record_state state = checkpoint_get(vault, &record);
    buf_add_text(out, json_text(record, "text"));
    json_decref(record);
    return state != RECORD_DAMAGED;
}

static bool checkpoint_says(const struct vault *vault, const char *flag)
{
    json_t *record = NULL;
    (void)checkpoint_get(vault, &record);
    bool has = json_is_true(json_object_get(record, flag));
    json_decref(record);
    return has;
}

static void on_checkpoint_stored(void *unused, const struct error *error)
{
    (void)unused;
    if (error != NULL)
        diag_log("the audit log's checkpoint was not stored: %s", error->text);
}

static void on_checkpoint_retried(void *unused, const struct error *error)
{
    (void)unused, (void)error; /* The first failure was logged. */
}

static bool sync_begin(struct recorder *recorder)
{
    if (!audit_sync_begin(recorder->audit))
        return false;
    recorder->is_syncing = true;
    recorder->had_open_writes = audit_has_open_writes(recorder->audit);
    return true;
}

/* Returns whether there is a new checkpoint. */
static bool sync_end(struct recorder *recorder)
{
    struct buf text = {0};
    bool is_new = audit_sync_end(recorder->audit, &text) && !text.failed;
    recorder->is_syncing = false;
    if (is_new) {
        recorder->was_tried = false;
        json_decref(recorder->checkpoint);
        recorder->checkpoint = json_object();
        json_put(recorder->checkpoint, "text", json_string(buf_text(&text)));
        json_put(recorder->checkpoint, "open_writes", json_boolean(recorder->had_open_writes));
        if (audit_is_first_run(recorder->audit))
            json_put(recorder->checkpoint, "first_run", json_true());
    }
    buf_free(&text);
    return is_new;
}

/* A whole sync, which waits for the disk, and so is only for starting and stopping. */
static bool checkpoint_advance(struct recorder *recorder)
{
    if (!sync_begin(recorder))
        return false;
    audit_sync_run(recorder->audit);
    return sync_end(recorder);
}

static void checkpoint_commit(struct recorder *recorder)
{
    struct checkpoint_name name = checkpoint_name(recorder->vault);
    struct vault_change change = {RECORD_META, name.text, recorder->checkpoint};
    vault_commit(recorder->vault, &change, 1,
                 recorder->was_tried ? on_checkpoint_retried : on_checkpoint_stored, NULL);
    recorder->was_tried = true;
}

/*
 * A checkpoint whose commit failed stays due. Otherwise the tail of a quiet log could be cut
 * unnoticed.
 */
static bool checkpoint_is_due(const struct recorder *recorder)
{
    json_t *stored = NULL;
    (void)checkpoint_get(recorder->vault, &stored);
    bool is_due = recorder->checkpoint != NULL && !json_equal(stored, recorder->checkpoint);
    json_decref(stored);
    return is_due;
}

/*
 * The checkpoint waits for the write lock, since a commit each second could keep a slow store from
 * ever granting it. It does not join the write queue, which a sandbox can make long.
 */
static void checkpoint_store(void *context)
{
    struct recorder *recorder = tag_check(context, RECORDER_TAG);
    if (checkpoint_is_due(recorder) &&
        vault_lock_writes(recorder->vault, checkpoint_store, recorder) &&
        vault_lock_failure(recorder->vault) == NULL)
        checkpoint_commit(recorder);
}

void recorder_checkpoint_now(struct recorder *recorder)
{
    struct error error;
    struct checkpoint_name name = checkpoint_name(recorder->vault);
    while (recorder->is_syncing)
        ENSURE(event_base_loop(event_get_base(recorder->flusher), EVLOOP_ONCE) == 0);
    if (!checkpoint_advance(recorder) && !checkpoint_is_due(recorder))
        return;
    struct vault_change change = {RECORD_META, name.text, recorder->checkpoint};
    if (!vault_commit_now(recorder->vault, &change, 1, &error))
        on_checkpoint_stored(NULL, &error);
}

bool recorder_enrol(struct vault *vault, struct error *error)
{
    struct checkpoint_name name = checkpoint_name(vault);
    if (vault_replica(vault) == NULL || vault_has(vault, RECORD_META, slice_of(name.text)))
        return true;
    json_t *empty = json_object();
    bool ok =
        vault_commit_now(vault, &(struct vault_change){RECORD_META, name.text, empty}, 1, error);
    json_decref(empty);
    return ok;
}

static void flush(struct recorder *recorder)
{
    bool written = audit_flush(recorder->audit);
    if (written != recorder->healthy) {
        recorder->healthy = written;
        if (recorder->on_health != NULL)
            recorder->on_health(recorder->health_context);
    }
    waiters_wake(&recorder->waiters, written);
}

static void on_flush_time(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what;
    flush(tag_check(argument, RECORDER_TAG));
}

static void run_sync(void *context)
{
    struct recorder *recorder = tag_check(context, RECORDER_TAG);
    audit_sync_run(recorder->audit);
}

static void on_synced(void *context)
{
    struct recorder *recorder = tag_check(context, RECORDER_TAG);
    (void)sync_end(recorder);
    if (recorder->is_closing)
        return;
    flush(recorder);
    checkpoint_store(recorder);
}

static void on_tick(void *context)
{
    struct recorder *recorder = tag_check(context, RECORDER_TAG);
    deadline_set(&recorder->tick, SECOND_MS);
    if (recorder->healthy) {
        audit_list_diagnostics(recorder->audit);
        audit_sign(recorder->audit);
    }
    flush(recorder);
    if (sync_begin(recorder))
        background_run(recorder->syncer, run_sync, on_synced, recorder);
    else
        checkpoint_store(recorder);
}

struct recorder *recorder_open(struct event_base *base, struct vault *vault, const char *path,
                               struct error *error)
{
    struct buf checkpoint = {0};
    bool intact = checkpoint_read(vault, &checkpoint);
    struct audit_options options = {
        .key = recorder_key(vault),
        .path = path,
        .checkpoint = buf_slice(&checkpoint),
        .sync_patience = SYNC_PATIENCE_MS,
        .signs = true,
        .is_first_run =
            intact && (buf_len(&checkpoint) == 0 || checkpoint_says(vault, "first_run"))};
    struct audit *audit = audit_open(&options, error);
    buf_free(&checkpoint);
    if (audit == NULL)
        return NULL;
    struct recorder *recorder = must_alloc(sizeof *recorder);
    *recorder = (struct recorder){
        .tag = RECORDER_TAG,
        .vault = vault,
        .audit = audit,
        .flusher = event_new(base, -1, 0, on_flush_time, recorder),
        .syncer = background_new(base),
        .healthy = true,
    };
    ENSURE(recorder->flusher != NULL && deadline_init(&recorder->tick, base, on_tick, recorder));
    deadline_set(&recorder->tick, SECOND_MS);
    if (!intact) {
        /* The next checkpoint replaces it, so the log must keep the evidence. */
        diag_log("warning: the audit log's checkpoint in the vault is damaged, so lines cut from "
                 "the log's end before now can't be noticed");
        recorder_event(recorder, "checkpoint_damaged", NULL, 0);
    }
    /* Neither is true after an orderly shutdown, so a usual start does not read the log. */
    if (audit_was_ahead(audit) || checkpoint_says(vault, "open_writes"))
        audit_recover_writes(audit);
    return recorder;
}

void recorder_close(struct recorder *recorder)
{
    if (recorder == NULL)
        return;
    ENSURE(recorder->waiters.first == NULL);
    recorder->is_closing = true;
    background_free(recorder->syncer);
    audit_list_diagnostics(recorder->audit);
    (void)audit_finish(recorder->audit);
    vault_cancel_lock(recorder->vault, recorder);
    if (checkpoint_advance(recorder) || checkpoint_is_due(recorder))
        checkpoint_commit(recorder);
    json_decref(recorder->checkpoint);
    audit_free(recorder->audit);
    event_free(recorder->flusher);
    deadline_free(&recorder->tick);
    recorder->tag = 0;
    free(recorder);
}

void recorder_set_denial_rate(struct recorder *recorder, uint64_t per_second)
{
    audit_set_denial_rate(recorder->audit, per_second);
}

bool recorder_is_healthy(const struct recorder *recorder)
{
    return recorder->healthy;
}

void recorder_watch_health(struct recorder *recorder, void (*on_change)(void *), void *context)
{
    recorder->on_health = on_change;
    recorder->health_context = context;
}

void recorder_set_actor(struct recorder *recorder, const char *name, const char *address,
                        const char *tenant)
{
    recorder->actor = name;
    recorder->actor_address = address;
    recorder->actor_tenant = tenant;
}

void recorder_event(struct recorder *recorder, const char *event, const struct audit_field *fields,
                    size_t count)
{
    json_t *session = NULL;
    for (size_t i = 0; i < count && session == NULL; i++) {
        if (strcmp(fields[i].name, "session") == 0 && fields[i].text.len > 0)
            (void)vault_get(recorder->vault, RECORD_SESSION, fields[i].text, &session);
    }
    recorder_tagged_event(recorder, event, fields, count, json_object_get(session, "tags"));
    json_decref(session);
}

void recorder_tagged_event(struct recorder *recorder, const char *event,
                           const struct audit_field *fields, size_t count, const json_t *tags)
{
    metrics_count_event(&recorder->metrics, event);
    struct audit_field *all = must_alloc((count + 4) * sizeof *all);
    struct buf written_tags = {0};
    for (size_t i = 0; i < count; i++)
        all[i] = fields[i];
    if (tags != NULL) {
        json_write(&written_tags, tags, JSON_COMPACT | JSON_ENSURE_ASCII);
        all[count++] = (struct audit_field){"tags", buf_slice(&written_tags), .is_json = true};
    }
    if (recorder->actor != NULL) {
        all[count++] = AUDIT_TEXT("actor", recorder->actor);
        all[count++] = AUDIT_TEXT("actor_address", recorder->actor_address);
    }
    if (slice_of(recorder->actor_tenant).len > 0)
        all[count++] = AUDIT_TEXT("actor_tenant", recorder->actor_tenant);
    audit_event(recorder->audit, event, all, count);
    buf_free(&written_tags);
    free(all);
    flush(recorder);
}

bool recorder_start(struct recorder *recorder, const struct ipc_record *record,
                    void (*done)(void *context, bool written), void *context)
{
    if (!audit_start(recorder->audit, record))
        return false;
    waiters_add(&recorder->waiters, done, context);
    event_active(recorder->flusher, 0, 0);
    return true;
}

bool recorder_request(struct recorder *recorder, const struct ipc_record *record)
{
    event_active(recorder->flusher, 0, 0);
    if (!audit_request(recorder->audit, record))
        return false;
    metrics_count_request(&recorder->metrics, record);
    return true;
}

void recorder_abandon_writes(struct recorder *recorder)
{
    audit_abandon_writes(recorder->audit);
    event_active(recorder->flusher, 0, 0);
}

const struct metrics *recorder_metrics(const struct recorder *recorder)
{
    return &recorder->metrics;
}

struct audit *recorder_audit(const struct recorder *recorder)
{
    return recorder->audit;
}

bool recorder_read_anchors(const struct vault *vault, bool is_whole, struct audit_key *key,
                           struct buf *checkpoint, struct error *error)
{
    *key = recorder_key(vault);
    struct checkpoint_name name = checkpoint_name(vault);
    if (is_whole && (vault_is_shared(vault) || vault_replica(vault) != NULL) &&
        (vault_replica(vault) == NULL || !vault_has(vault, RECORD_META, slice_of(name.text))))
        return FAIL(error, "the vault has no checkpoint for that replica: give --replica the name "
                           "in the log's replica_join line, or give --partial");
    return !is_whole || checkpoint_read(vault, checkpoint) ||
           FAIL(error, "the checkpoint in the vault is damaged, so a cut tail can't be ruled "
                       "out; --partial checks the lines that are there");
}
