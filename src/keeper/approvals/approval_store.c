#include "keeper/approvals/approval_store.h"

#include "keeper/approvals/approval_hooks.h"
#include "keeper/approvals/approval_list.h"
#include "keeper/approvals/approval_waiters.h"
#include "keeper/approvals/approval_watchers.h"
#include "keeper/halts/halts.h"
#include "vault/sharing.h"

#include <stdlib.h>

#define CHANGE_TAG 0x61706368

struct change {
    uint32_t tag;
    struct approvals *approvals;
    json_t *ids; /* of a flush */
    char id[IPC_APPROVAL_ID_SIZE];
    approval_stored *done;
    void *context;
};

static bool is_spent(enum approval_state state)
{
    return state == APPROVAL_USED || state == APPROVAL_DENIED;
}

enum approval_state approvals_state(const struct approval *approval)
{
    enum approval_state next = approval_state_of(approval->next);
    return is_spent(next) ? next : approval_state_of(approval->record);
}

/* Voids APPROVAL in memory. Call flush afterwards to remove its record. */
static void end_with(struct approvals *approvals, struct approval *approval,
                     const struct audit_field *fields, size_t count)
{
    if (!is_spent(approvals_state(approval)))
        approval_audit(approvals->keeper, "approval_void", approval->record, fields, count);
    json_put(approvals->unstored, approval->id, json_true());
    approvals_forget(approvals, approval, REASON_APPROVAL_VOID);
}

static void end(struct approvals *approvals, struct approval *approval, const char *cause)
{
    end_with(approvals, approval, &AUDIT_TEXT("cause", cause), 1);
}

static struct change *change_new(struct approvals *approvals)
{
    struct change *change = must_alloc(sizeof *change);
    *change = (struct change){.tag = CHANGE_TAG, .approvals = approvals};
    approvals->commits++;
    return change;
}

static void change_free(struct change *change)
{
    change->approvals->commits--;
    json_decref(change->ids);
    change->tag = 0;
    free(change);
}

static void on_flushed(void *context, const struct error *error)
{
    struct change *change = tag_check(context, CHANGE_TAG);
    if (error != NULL) {
        diag_log("the end of an approval is not stored yet: %s", error->text);
        ENSURE(json_object_update(change->approvals->unstored, change->ids) == 0);
    }
    change_free(change);
}

static void flush(struct approvals *approvals)
{
    if (json_object_size(approvals->unstored) == 0)
        return;
    struct change *change = change_new(approvals);
    json_t *ids = change->ids = approvals->unstored;
    approvals->unstored = json_object();
    struct write_batch batch = {0};
    for (void *at = json_object_iter(ids); at != NULL; at = json_object_iter_next(ids, at)) {
        /* An approval that still exists was denied, or changed under the write lock. */
        const char *id = json_object_iter_key(at);
        const struct approval *approval = table_get(&approvals->by_id, slice_of(id));
        write_batch_add(&batch, RECORD_APPROVAL, id, approval != NULL ? approval->record : NULL);
    }
    (void)write_batch_commit(&batch, approvals->keeper->vault, on_flushed, change);
}

static bool settles(const json_t *answer, const json_t *other)
{
    if (approval_is_by_unlisted(answer))
        return approval_covers(answer, other);
    return approval_flag(other, "may_remember") && approval_shares(other, answer, "session") &&
           approval_shares(other, answer, "rule");
}

/* Settles other pending requests that ANSWER, a remembered rule or a standing answer, covers. */
static void spread(struct approvals *approvals, const struct approval *answer)
{
    enum reason reason = approval_answer(approval_state_of(answer->record));
    const struct audit_field fields[] = {
        AUDIT_TEXT("cause", "remembered"), AUDIT_TEXT("settled_by", answer->id),
        AUDIT_TEXT("settled_as", reason == REASON_NONE ? "approved" : "denied")};
    for (struct approval *other = TAILQ_FIRST(&approvals->all), *next; other != NULL;
         other = next) {
        next = TAILQ_NEXT(other, link);
        if (approvals_state(other) == APPROVAL_PENDING && settles(answer->record, other->record)) {
            approval_waiters_answer(other, answer->id, reason, true);
            end_with(approvals, other, fields, COUNT_OF(fields));
        }
    }
    flush(approvals);
}

static void release(struct approvals *approvals, struct approval *approval)
{
    enum approval_state state = approvals_state(approval);
    if (state == APPROVAL_PENDING)
        return;
    bool is_remembered = state == APPROVAL_REMEMBERED;
    approval_waiters_answer(approval, approval->id, approval_answer(state), is_remembered);
    if (is_remembered || json_text(approval->record, "for") != NULL)
        spread(approvals, approval);
}

static void on_replaced(void *context, const struct error *error)
{
    struct change *change = tag_check(context, CHANGE_TAG);
    struct approvals *approvals = change->approvals;
    struct approval *approval = table_get(&approvals->by_id, slice_of(change->id));
    if (approval != NULL) {
        /* As with vault_withdraw, only a lone keeper obeys a denial that is not stored. */
        bool is_withdrawal = approval_state_of(approval->next) == APPROVAL_DENIED &&
                             !vault_is_shared(approvals->keeper->vault);
        if (error == NULL || is_withdrawal) {
            json_decref(approval->record);
            approval->record = json_incref(approval->next);
        }
        if (error != NULL && is_withdrawal)
            json_put(approvals->unstored, approval->id, json_true());
        json_decref(approval->next);
        approval->next = NULL;
    }
    change->done(change->context, approval, error);
    approval = table_get(&approvals->by_id, slice_of(change->id));
    if (approval != NULL)
        release(approvals, approval);
    change_free(change);
}

void approvals_replace(struct keeper *keeper, struct approval *approval, json_t *record,
                       approval_stored *done, void *context)
{
    ENSURE(approval->next == NULL);
    struct change *change = change_new(approvals_of(keeper));
    text_format(change->id, sizeof change->id, "%s", approval->id);
    change->done = done;
    change->context = context;
    approval->next = record;
    vault_commit(keeper->vault, &(struct vault_change){RECORD_APPROVAL, approval->id, record}, 1,
                 on_replaced, change);
}

static void on_added(void *context, struct approval *approval, const struct error *error)
{
    struct approvals *approvals = tag_check(context, APPROVALS_TAG);
    struct keeper *keeper = approvals->keeper;
    if (approval == NULL)
        return;
    if (error != NULL) {
        keeper_complain(keeper, "an approval cannot be stored: %s", error->text);
        approvals_forget(approvals, approval, REASON_STORE_UNAVAILABLE);
        return;
    }
    approval_audit(keeper, "approval_request", approval->record,
                   &AUDIT_TEXT("cause", json_text(approval->record, "cause")), 1);
    approval->is_new = false;
    approval_waiters_start(approval);
    approval_hooks_announce(keeper, approval->id);
}

struct approval *approvals_add(struct keeper *keeper, json_t *record)
{
    struct approvals *approvals = approvals_of(keeper);
    struct approval *approval = approvals_insert(approvals, record);
    approval->is_new = true;
    approvals_replace(keeper, approval, json_incref(record), on_added, approvals);
    return approval;
}

size_t approvals_count_new(struct keeper *keeper, const char *tenant)
{
    size_t count = 0;
    for (const struct approval *at = TAILQ_LAST(&approvals_of(keeper)->all, approval_list);
         at != NULL && at->is_new; at = TAILQ_PREV(at, approval_list, link))
        count += owner_in_tenant(json_text(at->record, "owner"), tenant);
    return count;
}

bool approvals_are_halted(const struct keeper *keeper, const json_t *record)
{
    return halts_stop(keeper, json_text(record, "owner"), json_text(record, "credential"));
}

void approvals_void_halted(struct keeper *keeper, const char *tenant)
{
    struct approvals *approvals = approvals_of(keeper);
    for (struct approval *approval = TAILQ_FIRST(&approvals->all), *next; approval != NULL;
         approval = next) {
        next = TAILQ_NEXT(approval, link);
        if (tenant != NULL && !slice_is(owner_tenant(json_text(approval->record, "owner")), tenant))
            continue;
        if (!is_spent(approvals_state(approval)) && !approval_is_for_project(approval->record) &&
            approvals_are_halted(keeper, approval->record))
            end(approvals, approval, "halt");
    }
    flush(approvals);
}

void approvals_end_waits(struct keeper *keeper)
{
    for (struct approval *at = approvals_next(keeper, NULL); at != NULL;
         at = approvals_next(keeper, at))
        approval_waiters_answer(at, at->id, REASON_APPROVAL_PENDING, false);
}

static const char *cause_to_end(const struct approvals *approvals, const struct approval *approval)
{
    if (approval_standing(approvals->keeper, approval) != REASON_NONE)
        return "session_ended";
    return approval_has_expired(approval) ? "expired" : NULL;
}

static struct approval *first_to_sweep(const struct approvals *approvals)
{
    return approvals->next_to_sweep != NULL ? approvals->next_to_sweep
                                            : TAILQ_FIRST(&approvals->all);
}

/* One that the sweep has yet to reach allows nothing, since approvals_find checks it too. */
static void sweep(void *context, struct write_batch *unused)
{
    (void)unused;
    struct approvals *approvals = tag_check(context, APPROVALS_TAG);
    approvals->next_to_sweep = first_to_sweep(approvals);
    for (size_t live = 0; approvals->next_to_sweep != NULL && live < APPROVALS_SWEEP_STEP;) {
        struct approval *approval = approvals->next_to_sweep;
        const char *cause = cause_to_end(approvals, approval);
        approvals->next_to_sweep = TAILQ_NEXT(approval, link);
        if (cause != NULL)
            end(approvals, approval, cause);
        else
            live++;
    }
    flush(approvals);
}

/* Moves the sweep on, as far as it would have nothing to do. */
static bool needs_sweep(struct approvals *approvals)
{
    approvals->next_to_sweep = first_to_sweep(approvals);
    for (size_t live = 0; approvals->next_to_sweep != NULL && live < APPROVALS_SWEEP_STEP; live++) {
        if (cause_to_end(approvals, approvals->next_to_sweep) != NULL)
            return true;
        approvals->next_to_sweep = TAILQ_NEXT(approvals->next_to_sweep, link);
    }
    return json_object_size(approvals->unstored) > 0;
}

/* The approval stays pending, so a person who comes back can still answer it for a retry. */
static void refuse_unwatched(struct approvals *approvals)
{
    for (struct approval *at = TAILQ_FIRST(&approvals->all); at != NULL;
         at = TAILQ_NEXT(at, link)) {
        if (at->waiter_count > 0 && at->next == NULL && approval_is_by_unlisted(at->record) &&
            !approval_watchers_cover(approvals->keeper, json_text(at->record, "session")))
            approval_waiters_answer(at, NULL, REASON_HOST_NOT_ALLOWED, false);
    }
}

/* Replicas sweep under the write lock, so that only one ends an approval, and none restores it. */
static void on_sweep_time(void *context)
{
    static const struct write_ops ops = {.prepare = sweep};
    struct approvals *approvals = tag_check(context, APPROVALS_TAG);
    if (approvals->keeper->is_closing)
        return;
    deadline_set(&approvals->sweep, SECOND_MS);
    refuse_unwatched(approvals);
    if (!vault_is_shared(approvals->keeper->vault))
        sweep(approvals, NULL);
    else if (needs_sweep(approvals))
        writes_submit_once(approvals->keeper->writes, &ops, approvals);
}

void approvals_cut_requests(struct keeper *keeper, const char *id)
{
    struct ipc_message notice = {.type = IPC_WITHDRAW_APPROVAL, .approval.id = slice_of(id)};
    workers_notify(keeper->workers, notice, -1, NULL, NULL);
}

void approvals_follow(struct keeper *keeper, const char *id, json_t *record)
{
    struct approvals *approvals = keeper->approvals;
    if (approvals == NULL)
        return;
    struct approval *approval = table_get(&approvals->by_id, slice_of(id));
    (void)json_object_del(approvals->unstored, id);
    if (approval != NULL && json_text(approval->record, "for") != NULL &&
        approval_state_of(record) != APPROVAL_REMEMBERED)
        approvals_cut_requests(keeper, id);
    if (approval_state_of(record) == APPROVAL_STATE_COUNT) {
        if (approval != NULL)
            approvals_forget(approvals, approval, REASON_APPROVAL_VOID);
    } else if (approval == NULL) {
        approvals_insert(approvals, json_incref(record));
    } else {
        json_decref(approval->record);
        approval->record = json_incref(record);
        release(approvals, approval);
    }
}

void approvals_forbid_remembering(struct keeper *keeper, struct approval *approval)
{
    if (!approval_flag(approval->record, "may_remember"))
        return;
    json_put(approval->record, "may_remember", json_false());
    if (vault_is_shared(keeper->vault)) {
        json_put(keeper->approvals->unstored, approval->id, json_true());
        flush(keeper->approvals);
    }
}

void approvals_start(struct keeper *keeper)
{
    struct approvals *approvals = approvals_of(keeper);
    ENSURE(deadline_init(&approvals->sweep, keeper->base, on_sweep_time, approvals));
    deadline_set(&approvals->sweep, SECOND_MS);
}

bool approvals_are_idle(const struct keeper *keeper)
{
    return keeper->approvals == NULL || keeper->approvals->commits == 0;
}

void approvals_free(struct keeper *keeper)
{
    struct approvals *approvals = keeper->approvals;
    json_decref(keeper->approval_watchers);
    keeper->approval_watchers = NULL;
    if (approvals == NULL)
        return;
    deadline_free(&approvals->sweep);
    for (struct approval *approval = TAILQ_FIRST(&approvals->all), *next; approval != NULL;
         approval = next) {
        next = TAILQ_NEXT(approval, link);
        approvals_forget(approvals, approval, REASON_SHUTTING_DOWN);
    }
    approval_waiters_free(keeper);
    table_free(&approvals->by_id, NULL);
    table_free(&approvals->by_owner, NULL);
    json_decref(approvals->unstored);
    approvals->tag = 0;
    free(approvals);
    keeper->approvals = NULL;
}
