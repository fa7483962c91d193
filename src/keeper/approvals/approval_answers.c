#include "keeper/approvals/approval_answers.h"

#include "keeper/approvals/approval_hooks.h"
#include "keeper/approvals/approval_waiters.h"
#include "keeper/approvals/approval_watchers.h"
#include "keeper/core/quota.h"
#include "keeper/sessions/session.h"
#include "vault/sharing.h"

#include <stdlib.h>

#define QUESTION_TAG 0x61707175

struct question {
    uint32_t tag;
    LIST_ENTRY(question) link;
    struct keeper *keeper;
    struct asker asker;
    json_t *draft; /* the approval that it would make; NULL for a use */
    bool may_classify, client_has_left;
    enum classification classification; /* CLASSIFIED_ASK until the classifier has answered */
    char session[SESSION_ID_SIZE], id[IPC_APPROVAL_ID_SIZE]; /* of a use */
};

/*
 * The questions that the classifier, the write lock or another request still holds up. A process
 * has one keeper, whose loop alone touches them.
 */
static LIST_HEAD(, question) questions;

/* The session's existing approvals that bear on a new question. */
struct precedent {
    struct approval *same, *grant;
    struct approval *denial; /* a standing answer */
    struct approval *ahead;  /* is pending, for a request of the same kind to the same host */
    bool has_approved;       /* some request to that host is approved and not yet sent */
    size_t pending;
};

static struct question *question_new(struct keeper *keeper, struct asker asker, json_t *draft)
{
    struct question *question = must_alloc(sizeof *question);
    *question = (struct question){.tag = QUESTION_TAG,
                                  .keeper = keeper,
                                  .asker = asker,
                                  .draft = draft,
                                  .classification = CLASSIFIED_ASK};
    LIST_INSERT_HEAD(&questions, question, link);
    return question;
}

static void question_free(void *context)
{
    struct question *question = tag_check(context, QUESTION_TAG);
    LIST_REMOVE(question, link);
    json_decref(question->draft);
    question->tag = 0;
    free(question);
}

/* Answers QUESTION when no other replica can change an approval. A lone keeper does so at once. */
static void submit(struct question *question, const struct write_ops *ops)
{
    if (vault_is_shared(question->keeper->vault))
        writes_submit(question->keeper->writes, ops, question);
    else
        ops->prepare(question, NULL);
}

static void note_host_precedent(struct precedent *found, struct approval *at, const json_t *draft)
{
    enum approval_state state = approvals_state(at);
    if (approval_covers(at->record, draft)) {
        if (approval_state_of(at->record) == APPROVAL_DENIED)
            found->denial = at;
        else if (state == APPROVAL_REMEMBERED)
            found->grant = at;
    }
    if (!approval_shares(at->record, draft, "session") ||
        !approval_shares(at->record, draft, "origin"))
        return;
    found->has_approved |= state == APPROVAL_APPROVED;
    if (approval_state_of(at->record) == APPROVAL_PENDING &&
        approval_flag(at->record, "unlisted") && approval_flag(draft, "unlisted") &&
        approval_flag(at->record, "is_read") == approval_flag(draft, "is_read"))
        found->ahead = at;
}

static bool is_connection(const json_t *record)
{
    return slice_is(slice_of(json_text(record, "method")), "CONNECT");
}

static struct precedent find_precedent(struct keeper *keeper, const json_t *draft)
{
    struct precedent found = {0};
    const char *owner = json_text(draft, "owner");
    for (struct approval *at = approvals_next_of(keeper, owner, NULL); at != NULL;
         at = approvals_next_of(keeper, owner, at)) {
        if (approval_is_by_unlisted(draft))
            note_host_precedent(&found, at, draft);
        if (!approval_shares(at->record, draft, "session"))
            continue;
        enum approval_state state = approvals_state(at);
        found.pending += state == APPROVAL_PENDING;
        /* Connections to one place all look alike, so a second one is no repeat of the first. */
        bool is_past =
            state == APPROVAL_USED && (approval_flag(draft, "is_read") || is_connection(draft));
        if (state != APPROVAL_REMEMBERED && !is_past &&
            approval_shares(at->record, draft, "digest"))
            found.same = at;
        /* Rules may share a name, and a yes to requests must not open a connection. */
        if (state == APPROVAL_REMEMBERED && approval_flag(draft, "may_remember") &&
            is_connection(at->record) == is_connection(draft) &&
            !approval_is_by_unlisted(at->record) && approval_shares(at->record, draft, "rule"))
            found.grant = at;
    }
    return found;
}

/* Returns false if nothing that exists bears on the question. */
static bool follow_precedent(const struct question *question, struct precedent precedent)
{
    struct approval *same = precedent.same;
    enum approval_state state = same != NULL ? approvals_state(same) : APPROVAL_PENDING;
    if (same != NULL && state != APPROVAL_PENDING) {
        approvals_answer(question->keeper, question->asker, same->id, approval_answer(state),
                         false);
    } else if (precedent.grant != NULL) {
        approvals_answer(question->keeper, question->asker, precedent.grant->id, REASON_NONE, true);
    } else if (same != NULL) {
        /* A label or a reload may since have given a cause that no remembered rule answers. */
        if (!approval_flag(question->draft, "may_remember"))
            approvals_forbid_remembering(question->keeper, same);
        approvals_wait(question->keeper, same, question->asker);
    }
    return same != NULL || precedent.grant != NULL;
}

/* Returns false unless a standing answer, or the lack of a person, settles a request. */
static bool answer_for_host(struct keeper *keeper, struct asker asker, const json_t *draft,
                            struct precedent precedent, bool is_approved)
{
    if (precedent.denial != NULL)
        approvals_answer(keeper, asker, precedent.denial->id, REASON_APPROVAL_DENIED, false);
    else if (precedent.grant != NULL)
        approvals_answer(keeper, asker, precedent.grant->id, REASON_NONE, true);
    else if (!is_approved && !approval_watchers_cover(keeper, json_text(draft, "session")))
        approvals_answer(keeper, asker, NULL, REASON_HOST_NOT_ALLOWED, false);
    else
        return false;
    return true;
}

static bool has_quota(struct keeper *keeper, const json_t *draft)
{
    char tenant[OWNER_SIZE];
    struct error error;
    tenant_declared_for(keeper, json_text(draft, "owner"), tenant);
    if (tenant_quota_check(keeper, tenant, QUOTA_APPROVALS, approvals_count_new(keeper, tenant) + 1,
                           json_dumpb(draft, NULL, 0, JSON_COMPACT), &error))
        return true;
    keeper_complain(keeper, "a request was not put to a person, since %s", error.text);
    return false;
}

static void ask_person(const struct question *question, size_t pending)
{
    struct keeper *keeper = question->keeper;
    if (pending >= keeper->config->approvals.pending || !has_quota(keeper, question->draft))
        approvals_answer(keeper, question->asker, NULL, REASON_TOO_MANY_APPROVALS, false);
    else
        approvals_wait(keeper, approvals_add(keeper, json_incref(question->draft)),
                       question->asker);
}

static void follow_classification(const struct question *question, size_t pending)
{
    bool allows = question->classification == CLASSIFIED_ALLOW;
    if (question->classification == CLASSIFIED_ASK)
        ask_person(question, pending);
    else
        approvals_answer(question->keeper, question->asker, json_text(question->draft, "id"),
                         allows ? REASON_NONE : REASON_APPROVAL_DENIED, allows);
}

static void note_client_left(struct keeper *keeper, const char *owner, struct asker asker)
{
    for (struct approval *at = approvals_next_of(keeper, owner, NULL); at != NULL;
         at = approvals_next_of(keeper, owner, at))
        approval_note_client_left(at, asker);
}

/* The gateway will not repeat what it said while QUESTION was held up. */
static void recall_client_left(const struct question *question)
{
    if (question->client_has_left)
        note_client_left(question->keeper, json_text(question->draft, "owner"), question->asker);
}

static void on_classified(void *context, enum classification classification);
static void consider_again(void *context);

/* While the question waited, its session may have ended, or the same request been asked about. */
static void consider(void *context, struct write_batch *unused)
{
    (void)unused;
    struct question *question = tag_check(context, QUESTION_TAG);
    struct keeper *keeper = question->keeper;
    json_t *draft = question->draft;
    enum reason standing = approvals_session(keeper, slice_of(json_text(draft, "session")), NULL);
    struct precedent precedent = find_precedent(keeper, draft);
    bool is_approved =
        precedent.same != NULL && approvals_state(precedent.same) == APPROVAL_APPROVED;
    if (standing != REASON_NONE) {
        workers_refuse(keeper->workers, question->asker, standing, NULL);
    } else if (approvals_are_halted(keeper, draft)) {
        workers_refuse(keeper->workers, question->asker, REASON_HALTED, NULL);
    } else if (!(approval_is_by_unlisted(draft) &&
                 answer_for_host(keeper, question->asker, draft, precedent, is_approved)) &&
               !follow_precedent(question, precedent)) {
        if (precedent.ahead != NULL) {
            approvals_wait_behind(keeper, precedent.ahead, question->asker, consider_again,
                                  question_free, question);
            return;
        }
        if (question->may_classify &&
            approval_hooks_classify(keeper, draft, on_classified, question))
            return;
        follow_classification(question, precedent.pending);
    }
    recall_client_left(question);
    question_free(question);
}

static const struct write_ops consider_ops = {.prepare = consider, .drop = question_free};

/* Its approval, if it gets one, starts now, however long it has waited behind others. */
static void consider_again(void *context)
{
    struct question *question = tag_check(context, QUESTION_TAG);
    int64_t until = clock_wall() + json_get_integer(question->draft, "ttl");
    json_put(question->draft, "expires_at", json_integer(until));
    submit(question, &consider_ops);
}

static void on_classified(void *context, enum classification classification)
{
    struct question *question = tag_check(context, QUESTION_TAG);
    question->may_classify = false;
    question->classification = classification;
    submit(question, &consider_ops);
}

/* This changes nothing, so it needs no write lock. */
bool approvals_ask_host(struct keeper *keeper, struct asker asker, const struct ipc_ask_host *ask)
{
    if (!approval_host_ask_is_valid(ask))
        return false;
    json_t *session = NULL;
    enum reason standing = approvals_session(keeper, ask->session, &session);
    json_t *draft = approval_make_for_host(ask, session);
    struct precedent precedent = find_precedent(keeper, draft);
    if (standing != REASON_NONE)
        workers_refuse(keeper->workers, asker, standing, NULL);
    else if (!answer_for_host(keeper, asker, draft, precedent, precedent.has_approved))
        approvals_answer(keeper, asker, NULL, REASON_APPROVAL_PENDING, false);
    json_decref(draft);
    json_decref(session);
    return true;
}

bool approvals_ask(struct keeper *keeper, struct asker asker, const struct ipc_ask_approval *ask)
{
    if (!approval_ask_is_valid(ask))
        return false;
    json_t *session = NULL;
    enum reason standing = approvals_session(keeper, ask->session, &session);
    if (standing == REASON_NONE) {
        json_t *draft = approval_make(ask, session, keeper->config->approvals.ttl);
        struct question *question = question_new(keeper, asker, draft);
        /* The classifier may not allow a request of which it would see only a part. */
        question->may_classify = ask->by_auto != 0 && !approval_flag(draft, "preview_cut");
        submit(question, &consider_ops);
    } else {
        workers_refuse(keeper->workers, asker, standing, NULL);
    }
    json_decref(session);
    return true;
}

static void on_used(void *context, struct approval *approval, const struct error *error)
{
    struct question *question = tag_check(context, QUESTION_TAG);
    struct keeper *keeper = question->keeper;
    if (error != NULL) {
        keeper_complain(keeper, "the use of an approval cannot be stored: %s", error->text);
        workers_refuse(keeper->workers, question->asker, REASON_STORE_UNAVAILABLE, NULL);
    } else if (approval == NULL || approvals_find(keeper, slice_of(approval->id)) == NULL) {
        workers_refuse(keeper->workers, question->asker, REASON_APPROVAL_VOID, NULL);
    } else {
        workers_answer(keeper->workers, question->asker, (struct ipc_message){.type = IPC_DONE});
    }
    question_free(question);
}

static enum reason check_use(const struct approval *approval, struct slice session)
{
    if (approval == NULL || !slice_is(session, json_text(approval->record, "session")))
        return REASON_APPROVAL_VOID;
    enum approval_state state = approvals_state(approval);
    return state == APPROVAL_REMEMBERED ? REASON_APPROVAL_VOID : approval_answer(state);
}

static void use_approval(void *context, struct write_batch *unused)
{
    (void)unused;
    struct question *question = tag_check(context, QUESTION_TAG);
    struct keeper *keeper = question->keeper;
    struct approval *approval = approvals_find(keeper, slice_of(question->id));
    enum reason reason = approvals_session(keeper, slice_of(question->session), NULL);
    if (reason == REASON_NONE)
        reason = check_use(approval, slice_of(question->session));
    if (reason == REASON_NONE && approvals_are_halted(keeper, approval->record))
        reason = REASON_HALTED;
    if (reason != REASON_NONE) {
        workers_refuse(keeper->workers, question->asker, reason, NULL);
        question_free(question);
        return;
    }
    int64_t until = clock_wall() + keeper->config->approvals.ttl;
    approvals_replace(keeper, approval, approval_advance(approval->record, APPROVAL_USED, until),
                      on_used, question);
}

bool approvals_use(struct keeper *keeper, struct asker asker, const struct ipc_ask *use)
{
    static const struct write_ops ops = {.prepare = use_approval, .drop = question_free};
    struct question *question = question_new(keeper, asker, NULL);
    /* A name that does not fit stays empty, and so matches nothing. */
    (void)!slice_to_text(use->session, question->session, sizeof question->session);
    (void)!slice_to_text(use->name, question->id, sizeof question->id);
    submit(question, &ops);
    return true;
}

void approvals_note_client_left(struct keeper *keeper, struct asker asker,
                                const struct ipc_client_left *left)
{
    json_t *session = NULL;
    (void)approvals_session(keeper, left->session, &session);
    asker.id = left->question;
    for (struct question *at = LIST_FIRST(&questions); at != NULL; at = LIST_NEXT(at, link))
        at->client_has_left |= approval_askers_equal(at->asker, asker);
    note_client_left(keeper, json_text(session, "owner"), asker);
    json_decref(session);
}
