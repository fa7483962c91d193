#include "keeper/credentials/renewer.h"

#include "keeper/credentials/renewal.h"
#include "keeper/replica/renewal_lock.h"
#include "vault/credential/token.h"

#include <stdlib.h>

struct renewer *renewer_new(void)
{
    return must_alloc(sizeof(struct renewer));
}

void renewer_stop(struct renewer *renewer)
{
    for (struct renewal *renewal = LIST_FIRST(&renewer->all); renewal != NULL;
         renewal = LIST_NEXT(renewal, link))
        renewal_stop(renewal);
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
    renewal = renewal_new(keeper, name, owner, record);
    table_put(&keeper->renewer->by_key, slice_of(renewal->key.text), renewal);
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
