#include "keeper/replica/replica.h"

#include "base/deadline.h"
#include "keeper/core/workers.h"
#include "keeper/replica/key_check.h"
#include "keeper/replica/renewal_lock.h"
#include "vault/sharing.h"

#include <event2/event.h>
#include <stdlib.h>

#define REPLICA_TAG 0x7265706c
#define NOTICE_TAG 0x72706e74
#define WAITER_TAG 0x72707774
/* The database has just answered, and signals are held meanwhile, so this wait is short. */
#define JOIN_PATIENCE_MS (15 * SECOND_MS)

struct replica {
    uint32_t tag;
    struct keeper *keeper;
    const struct replica_handler *handler;
    struct store *store;
    struct key_answers *key_answers;
    bool is_enlisted, has_heartbeat, has_failed;
    bool is_lost;      /* the loss of the lease has been logged */
    int64_t until;     /* the lease's end; 0 before the first */
    uint64_t revision; /* of the last heartbeat */
    struct deadline expiry;
    size_t waiter_count;
    struct error failure; /* of the last heartbeat */
    replica_fatal *on_fatal;
    void *context;
};

struct notice {
    uint32_t tag;
    struct store *store;
    uint64_t revision;
};

/*
 * The revision is confirmed even if the gateway has gone, since it can then act on nothing stale.
 */
static void on_confirmed(void *context, bool confirmed)
{
    (void)confirmed;
    struct notice *notice = tag_check(context, NOTICE_TAG);
    notice->store->sharing->confirm(notice->store, notice->revision);
    notice->tag = 0;
    free(notice);
}

/*
 * Workers handle notices in order, so they get the longer lease only after every notice that the
 * other replicas' changes have caused.
 */
void replica_announce(struct keeper *keeper)
{
    const struct replica *replica = keeper->replica;
    if (replica == NULL)
        return;
    struct notice *notice = must_alloc(sizeof *notice);
    *notice = (struct notice){NOTICE_TAG, replica->store, replica->revision};
    struct ipc_message message = {.type = IPC_SET_REPLICA_LEASE,
                                  .replica_lease.until = (uint64_t)replica->until};
    workers_notify(keeper->workers, message, -1, on_confirmed, notice);
}

bool replica_has_lease(const struct keeper *keeper)
{
    return keeper->replica == NULL || clock_steady() < keeper->replica->until;
}

static void report_change(struct replica *replica)
{
    struct keeper *keeper = replica->keeper;
    if (replica->is_lost != replica_has_lease(keeper) || keeper->workers == NULL)
        return;
    replica->is_lost = !replica->is_lost;
    if (replica->is_lost)
        diag_log("the lease has run out, so every request is refused: %s", replica->failure.text);
    else
        diag_log("the database is back, and so is the lease");
    recorder_event(keeper->recorder, replica->is_lost ? "store_lost" : "store_back",
                   &AUDIT_TEXT("detail", replica->is_lost ? replica->failure.text : ""), 1);
    replica->handler->on_lease(keeper);
}

static void check_lease(void *context)
{
    struct replica *replica = tag_check(context, REPLICA_TAG);
    if (replica_has_lease(replica->keeper))
        deadline_set(&replica->expiry, replica->until - clock_steady());
    report_change(replica);
}

static void on_heartbeat(void *context, const struct store_heartbeat *heartbeat)
{
    struct replica *replica = tag_check(context, REPLICA_TAG);
    if (replica->has_failed)
        return;
    bool has_changed =
        heartbeat->until != replica->until || heartbeat->revision != replica->revision;
    replica->has_heartbeat = true;
    replica->has_failed = heartbeat->is_final;
    replica->until = heartbeat->until;
    replica->revision = heartbeat->revision;
    error_format(&replica->failure, "%s",
                 heartbeat->error != NULL ? heartbeat->error->text
                                          : "the database did not answer in time");
    if (has_changed)
        replica_announce(replica->keeper);
    check_lease(replica);
    if (replica->has_failed && replica->on_fatal != NULL && !replica->keeper->is_closing)
        replica->on_fatal(replica->context, heartbeat->error);
}

void replica_enlist(struct keeper *keeper)
{
    struct replica *replica = keeper->replica;
    if (replica == NULL || replica->is_enlisted)
        return;
    replica->is_enlisted = true;
    replica->store->sharing->join(replica->store, on_heartbeat, replica);
}

bool replica_join(struct keeper *keeper, replica_fatal *on_fatal, void *context,
                  struct error *error)
{
    struct replica *replica = keeper->replica;
    if (replica == NULL)
        return keeper->config->store.url == NULL ||
               FAIL(error, "a policy that names a store must be a regular file, and %s is not",
                    keeper->paths->config);
    replica_enlist(keeper);
    const int64_t give_up_at = clock_steady() + JOIN_PATIENCE_MS;
    while (!replica->has_heartbeat ||
           (replica->until == 0 && !replica->has_failed && store_is_outage(&replica->failure) &&
            clock_steady() < give_up_at))
        ENSURE(event_base_loop(keeper->base, EVLOOP_ONCE) == 0);
    if (replica->until == 0)
        return FAIL(error, "cannot take a lease: %s", replica->failure.text);
    replica->on_fatal = on_fatal;
    replica->context = context;
    diag_log("this is replica %s", vault_replica(keeper->vault));
    recorder_event(keeper->recorder, "replica_join",
                   &AUDIT_TEXT("replica", vault_replica(keeper->vault)), 1);
    recorder_checkpoint_now(keeper->recorder);
    return true;
}

size_t replica_count_others(const struct keeper *keeper)
{
    if (keeper->replica == NULL)
        return 0;
    struct store *store = keeper->replica->store;
    size_t count = 0;
    for (struct slice rest = slice_of(store->sharing->peers(store)); rest.len > 0; count++)
        (void)slice_cut(&rest, ' ');
    return count;
}

struct slice replica_find_older(const struct keeper *keeper)
{
    struct store *store = keeper->replica != NULL ? keeper->replica->store : NULL;
    for (struct slice rest = slice_of(store != NULL ? store->sharing->peers(store) : "");
         rest.len > 0;) {
        struct slice member = slice_cut(&rest, ' ');
        if (!slice_starts(member, "v"))
            return member;
    }
    return SLICE("");
}

void replica_describe(const struct keeper *keeper, json_t *status)
{
    if (keeper->replica != NULL)
        json_put(status, "replica",
                 json_pack("{ss sb sI}", "name", vault_replica(keeper->vault), "has_lease",
                           replica_has_lease(keeper), "others",
                           (json_int_t)replica_count_others(keeper)));
}

/* A call of replicas_await that is not over. */
struct waiter {
    uint32_t tag;
    struct replica *replica;
    void (*done)(void *context);
    void *context;
};

static void on_all_confirmed(void *context)
{
    struct waiter *waiter = tag_check(context, WAITER_TAG);
    waiter->replica->waiter_count--;
    waiter->done(waiter->context);
    waiter->tag = 0;
    free(waiter);
}

void replicas_await(struct keeper *keeper, void (*done)(void *context), void *context)
{
    struct replica *replica = keeper->replica;
    if (replica == NULL) {
        done(context);
        return;
    }
    struct waiter *waiter = must_alloc(sizeof *waiter);
    *waiter = (struct waiter){WAITER_TAG, replica, done, context};
    replica->waiter_count++;
    replica->store->sharing->await_all(replica->store, on_all_confirmed, waiter);
}

bool replica_is_idle(const struct keeper *keeper)
{
    return keeper->replica == NULL ||
           (key_answers_stop(keeper->replica->key_answers) && keeper->replica->waiter_count == 0);
}

static void on_change(void *context, enum record_kind kind, const char *name, json_t *old)
{
    const struct replica *replica = tag_check(context, REPLICA_TAG);
    if (kind == RECORD_META && strcmp(name, KEY_CHECK_RECORD) == 0 && replica->is_enlisted)
        key_answers_give(replica->key_answers);
    replica->handler->on_change(replica->keeper, kind, name, old);
}

/*
 * The store cannot tell if a commit was made. The change's own audit line is written only after a
 * sure commit, so this line stands in for it.
 */
static void on_doubt(void *context, const char *kind, const char *name)
{
    const struct replica *replica = tag_check(context, REPLICA_TAG);
    const struct audit_field fields[] = {AUDIT_TEXT("kind", kind), AUDIT_TEXT("name", name)};
    if (replica->keeper->recorder != NULL)
        recorder_event(replica->keeper->recorder, "change_unknown", fields, COUNT_OF(fields));
}

struct replica *replica_new(struct keeper *keeper, const struct replica_handler *handler)
{
    static const struct vault_observer observer = {on_change, on_doubt};
    if (!vault_is_shared(keeper->vault))
        return NULL;
    struct replica *replica = must_alloc(sizeof *replica);
    *replica = (struct replica){.tag = REPLICA_TAG,
                                .keeper = keeper,
                                .handler = handler,
                                .store = vault_store(keeper->vault),
                                .key_answers = key_answers_new(keeper)};
    ENSURE(deadline_init(&replica->expiry, keeper->base, check_lease, replica));
    vault_observe(keeper->vault, &observer, replica);
    keeper->renewal_locks = renewal_locks_new(keeper);
    return replica;
}

void replica_free(struct keeper *keeper)
{
    struct replica *replica = keeper->replica;
    if (replica == NULL)
        return;
    key_answers_free(replica->key_answers);
    renewal_locks_free(keeper->renewal_locks);
    keeper->renewal_locks = NULL;
    vault_observe(keeper->vault, NULL, NULL);
    if (replica->is_enlisted)
        replica->store->sharing->join(replica->store, NULL, NULL);
    deadline_free(&replica->expiry);
    replica->tag = 0;
    free(replica);
    keeper->replica = NULL;
}
