#include "keeper/approvals/approval_list.h"

#include "keeper/approvals/approval_waiters.h"
#include "keeper/core/groups.h"
#include "keeper/sessions/session.h"

#include <stdlib.h>

static struct slice owner_of(const struct approval *approval)
{
    return slice_of(json_text(approval->record, "owner"));
}

static void add_to_owner(struct approvals *approvals, struct approval *approval)
{
    struct approval_list *list = table_get(&approvals->by_owner, owner_of(approval));
    if (list == NULL) {
        list = must_alloc(sizeof *list);
        TAILQ_INIT(list);
        table_put(&approvals->by_owner, owner_of(approval), list);
    }
    struct approval *older = TAILQ_LAST(list, approval_list);
    while (older != NULL && json_get_integer(older->record, "created_at") >
                                json_get_integer(approval->record, "created_at"))
        older = TAILQ_PREV(older, approval_list, link_of_owner);
    if (older != NULL)
        TAILQ_INSERT_AFTER(list, older, approval, link_of_owner);
    else
        TAILQ_INSERT_HEAD(list, approval, link_of_owner);
}

static void remove_from_owner(struct approvals *approvals, struct approval *approval)
{
    struct approval_list *list = table_get(&approvals->by_owner, owner_of(approval));
    TAILQ_REMOVE(list, approval, link_of_owner);
    if (TAILQ_EMPTY(list))
        free(table_remove(&approvals->by_owner, owner_of(approval)));
}

struct approval *approvals_insert(struct approvals *approvals, json_t *record)
{
    struct approval *approval = must_alloc(sizeof *approval);
    text_format(approval->id, sizeof approval->id, "%s", json_text(record, "id"));
    approval->record = record;
    TAILQ_INIT(&approval->waiters);
    table_put(&approvals->by_id, slice_of(approval->id), approval);
    add_to_owner(approvals, approval);
    struct approval *older = TAILQ_LAST(&approvals->all, approval_list);
    while (older != NULL && json_get_integer(older->record, "created_at") >
                                json_get_integer(approval->record, "created_at"))
        older = TAILQ_PREV(older, approval_list, link);
    if (older != NULL)
        TAILQ_INSERT_AFTER(&approvals->all, older, approval, link);
    else
        TAILQ_INSERT_HEAD(&approvals->all, approval, link);
    return approval;
}

struct approvals *approvals_of(struct keeper *keeper)
{
    if (keeper->approvals != NULL)
        return keeper->approvals;
    struct approvals *approvals = keeper->approvals = must_alloc(sizeof *approvals);
    *approvals =
        (struct approvals){.tag = APPROVALS_TAG, .keeper = keeper, .unstored = json_object()};
    TAILQ_INIT(&approvals->all);
    /* In order of age, each goes to the end of its lists without a search. */
    for (struct index_walk walk = {RECORD_APPROVAL, .group = GROUP_ALL};
         index_walk_next(keeper->vault, &walk);) {
        json_t *record = NULL;
        (void)vault_get(keeper->vault, RECORD_APPROVAL, slice_of(walk.name), &record);
        if (approval_state_of(record) != APPROVAL_STATE_COUNT) {
            approvals_insert(approvals, record);
            continue;
        }
        json_decref(record);
        diag_log("the record of approval %s is damaged, so it is void", walk.name);
        ENSURE(json_object_set_new_nocheck(approvals->unstored, walk.name, json_true()) == 0);
    }
    return approvals;
}

enum reason approvals_session(const struct keeper *keeper, struct slice id, json_t **record)
{
    struct session_record session;
    enum reason standing = session_open(keeper->vault, id, clock_wall(), &session);
    if (record != NULL)
        *record = json_incref(session.json);
    session_close(&session);
    return standing;
}

bool approval_has_expired(const struct approval *approval)
{
    return approval->next == NULL && !approval_is_for_project(approval->record) &&
           clock_wall() >= json_get_integer(approval->record, "expires_at");
}

enum reason approval_standing(const struct keeper *keeper, const struct approval *approval)
{
    if (approval_is_for_project(approval->record))
        return REASON_NONE;
    return approvals_session(keeper, slice_of(json_text(approval->record, "session")), NULL);
}

struct approval *approvals_next(struct keeper *keeper, const struct approval *after)
{
    struct approvals *approvals = approvals_of(keeper);
    struct approval *next = after != NULL ? TAILQ_NEXT(after, link) : TAILQ_FIRST(&approvals->all);
    while (next != NULL && approval_has_expired(next))
        next = TAILQ_NEXT(next, link);
    return next;
}

struct approval *approvals_next_of(struct keeper *keeper, const char *owner,
                                   const struct approval *after)
{
    struct approval_list *list = table_get(&approvals_of(keeper)->by_owner, slice_of(owner));
    if (list == NULL)
        return NULL;
    struct approval *next = after != NULL ? TAILQ_NEXT(after, link_of_owner) : TAILQ_FIRST(list);
    while (next != NULL && approval_has_expired(next))
        next = TAILQ_NEXT(next, link_of_owner);
    return next;
}

struct approval *approvals_find(struct keeper *keeper, struct slice id)
{
    struct approval *approval = table_get(&approvals_of(keeper)->by_id, id);
    return approval != NULL && !approval_has_expired(approval) &&
                   approval_standing(keeper, approval) == REASON_NONE
               ? approval
               : NULL;
}

void approvals_forget(struct approvals *approvals, struct approval *approval, enum reason answer)
{
    approval_waiters_answer(approval, approval->id, answer, false);
    if (approvals->next_to_sweep == approval)
        approvals->next_to_sweep = TAILQ_NEXT(approval, link);
    TAILQ_REMOVE(&approvals->all, approval, link);
    remove_from_owner(approvals, approval);
    table_remove(&approvals->by_id, slice_of(approval->id));
    json_decref(approval->record);
    json_decref(approval->next);
    free(approval);
}
