/* Lists approvals, and approves or denies them. */
#include "keeper/api/routes/routes.h"
#include "keeper/approvals/approval_store.h"
#include "keeper/approvals/approval_waiters.h"
#include "keeper/approvals/approval_watchers.h"
#include "keeper/sessions/session.h"
#include "vault/sharing.h"

#include <pwd.h>

#define RETRY_MS 2
#define LONGEST_STATED_NAME 128

/* The state of a call that decides an approval. */
struct decision {
    json_t *record; /* the approval's new record */
    json_t *user;   /* the name of the caller */
    bool takes_back;
};

static void decision_free(void *state)
{
    struct decision *decision = state;
    json_decref(decision->record);
    json_decref(decision->user);
}

static bool is_of_family(const struct keeper *keeper, const json_t *record, const char *ancestor)
{
    struct slice id = slice_of(json_text(record, "session"));
    json_t *session = NULL;
    (void)vault_get(keeper->vault, RECORD_SESSION, id, &session);
    bool is_of = slice_is(id, ancestor) || session_descends_from(session, slice_of(ancestor));
    json_decref(session);
    return is_of;
}

static void on_watch_noted(void *context)
{
    call_finish(tag_check(context, CALL_TAG));
}

/* A tenant learns the names of its own tokens, and of no other callers. NULL if none decided. */
static const char *decided_by(const struct call *call, const json_t *record)
{
    const char *name = json_text(record, "decided_by");
    bool may_know = !call_has_tenant(call) || approval_flag(record, "decided_by_tenant");
    return name == NULL || may_know ? name : "the operator";
}

/* RECORD is APPROVAL's, or its next. A replica does not know who waits at the others. */
static json_t *describe(const struct call *call, const struct approval *approval,
                        const json_t *record, bool with_preview)
{
    json_t *view = approval_describe(record, with_preview);
    json_put(view, "decided_by", json_label(decided_by(call, record)));
    bool waits = approval_has_client(approval);
    json_put(view, "waiting",
             waits || !vault_is_shared(call->keeper->vault) ? json_boolean(waits) : json_null());
    /* In the preview's text, an escaped byte looks like an escape that the sandbox wrote. */
    if (with_preview)
        json_put(view, "preview_base64", json_incref(json_object_get(record, "preview")));
    return view;
}

static json_t *describe_listed(const struct call *call, enum record_kind kind, const char *id)
{
    (void)kind;
    const struct approval *approval = approvals_find(call->keeper, slice_of(id));
    bool is_listed =
        approval != NULL &&
        (call->all || approval_state_of(approval->record) == APPROVAL_PENDING) &&
        (call->session[0] == '\0' || is_of_family(call->keeper, approval->record, call->session));
    return is_listed ? describe(call, approval, approval->record, false) : NULL;
}

static void route_approval_list(struct call *call)
{
    struct keeper *keeper = call->keeper;
    struct listing listing = listing_begin(call);
    /* A family has one owner, so no other's approvals need be looked at. */
    json_t *session = NULL;
    (void)vault_get(keeper->vault, RECORD_SESSION, slice_of(call->session), &session);
    const char *owner = call->owner[0] != '\0' ? call->owner : json_text(session, "owner");
    struct index_walk walk = tenancy_walk(call, RECORD_APPROVAL, owner);
    walk.live_at = call->all ? 0 : clock_wall();
    listing_add_groups(&listing, &walk, 1, describe_listed);
    json_decref(session);
    if (!listing_end(&listing))
        return;
    if (call->watch)
        approval_watchers_note(keeper, call->session, call->owner, call_tenant(call),
                               on_watch_noted, call);
    else
        call_finish(call);
}

static void refuse_missing(struct call *call)
{
    call_refuse(call, 404, "no_such_approval",
                "there is no such approval: it may have expired, or been voided by a halt or the "
                "end of its session; `vaultctl approval list` shows those that wait");
}

static void route_approval_show(struct call *call)
{
    const struct approval *approval = approvals_find(call->keeper, slice_of(call->item));
    if (approval != NULL)
        call_reply(call, 200, describe(call, approval, approval->record, true));
    else
        refuse_missing(call);
}

static json_t *user_name(uid_t uid)
{
    char room[4096];
    struct passwd entry;
    struct passwd *found = NULL;
    bool is_named = getpwuid_r(uid, &entry, room, sizeof room, &found) == 0 && found != NULL &&
                    entry.pw_name[0] != '\0';
    return is_named ? json_label(entry.pw_name) : json_sprintf("%ju", (uintmax_t)uid);
}

static void record_decision(struct call *call)
{
    const struct decision *decision = call->state;
    const json_t *record = decision->record;
    enum approval_state state = approval_state_of(record);
    const char *reach = json_text(record, "for");
    struct audit_field fields[6] = {
        AUDIT_TEXT("user", json_string_value(decision->user)),
        control_token_is_remote(&call->control_token) ? AUDIT_TEXT("uid", NULL)
                                                      : AUDIT_NUMBER("uid", call->peer),
        AUDIT_TEXT("by", json_text(call->body, "by")),
    };
    size_t count = 3;
    bool denies = state == APPROVAL_DENIED;
    if (reach != NULL) {
        fields[count++] = AUDIT_TEXT("scope", reach);
        fields[count++] = AUDIT_TEXT("asked", approval_flag(record, "is_read") ? "read" : "write");
    } else if (!denies) {
        fields[count++] = AUDIT_TEXT("scope", state == APPROVAL_REMEMBERED ? "session" : "once");
    } else if (decision->takes_back) {
        fields[count++] = (struct audit_field){"taken_back", SLICE("true"), .is_json = true};
    }
    if (approval_is_for_project(record))
        fields[count++] = AUDIT_TEXT("project", json_text(call->reply, "project"));
    approval_audit(call->keeper, denies ? "approval_deny" : "approval_grant", record, fields,
                   count);
}

static void announce_withdrawal(struct call *call)
{
    approvals_cut_requests(call->keeper, call->item);
}

static void on_decided(void *context, struct approval *approval, const struct error *error)
{
    struct call *call = tag_check(context, CALL_TAG);
    const struct decision *decision = call->state;
    if (approval == NULL) {
        refuse_missing(call);
        return;
    }
    if (approval_state_of(decision->record) == APPROVAL_DENIED)
        call_on_withdrawn(call, error);
    else
        call_on_committed(call, error);
}

/* Each state of an approval lasts as long as its first did, whatever the policy says by now. */
static int64_t next_expiry(const struct keeper *keeper, const json_t *record)
{
    if (approval_is_for_project(record))
        return 0;
    json_t *session = NULL;
    (void)approvals_session(keeper, slice_of(json_text(record, "session")), &session);
    int64_t session_end = session_last_moment(session);
    json_decref(session);
    bool lasts =
        approval_state_of(record) == APPROVAL_REMEMBERED || json_text(record, "for") != NULL;
    return lasts ? session_end : clock_wall() + json_get_integer(record, "ttl");
}

/* A no to an unlisted host stands for the session. To take a yes back leaves the question open. */
static json_t *next_record(const struct call *call, const json_t *old, enum approval_state state)
{
    json_t *record = approval_advance(old, state, 0);
    const char *reach = json_text(call->body, "for");
    if (state == APPROVAL_DENIED && approval_state_of(old) == APPROVAL_PENDING &&
        approval_flag(old, "unlisted"))
        reach = "host";
    if (reach != NULL)
        json_put(record, "for", json_string(reach));
    else if (json_object_del(record, "for") == 0)
        (void)json_object_del(record, "digest");
    /* What one request held is not worth keeping for ever. */
    if (approval_is_for_project(record))
        json_put(record, "preview", json_string(""));
    json_put(record, "expires_at", json_integer(next_expiry(call->keeper, record)));
    return record;
}

static void decide(struct call *call, struct approval *approval, enum approval_state state)
{
    json_t *record = next_record(call, approval->record, state);
    bool withdraws = state == APPROVAL_DENIED && json_text(approval->record, "for") != NULL;
    json_t *user = control_token_is_remote(&call->control_token)
                       ? json_sprintf("token:%s", call->control_token.name)
                       : user_name(call->peer);
    const char *by = json_text(call->body, "by");
    json_put(record, "decided_at", json_integer(clock_wall()));
    json_put(record, "decided_by",
             by != NULL ? json_sprintf("%s (as %s)", by, json_string_value(user))
                        : json_incref(user));
    json_put(record, "decided_by_tenant", json_boolean(call_has_tenant(call)));
    bool takes_back =
        state == APPROVAL_DENIED && approval_state_of(approval->record) != APPROVAL_PENDING;
    *(struct decision *)call->state = (struct decision){record, user, takes_back};
    call_set_reply(call, 200, describe(call, approval, record, false));
    if (call_begin_change(call, record_decision, withdraws ? announce_withdrawal : NULL))
        approvals_replace(call->keeper, approval, json_incref(record), on_decided, call);
}

static bool check_body(const json_t *body, bool denies, struct error *error)
{
    static const struct json_member members[] = {
        {"by", JSON_STRING, false}, {"remember", JSON_TRUE, false}, {"for", JSON_STRING, false}};
    if (!json_check(body, members, denies ? 1 : COUNT_OF(members), error))
        return false;
    const char *reach = json_text(body, "for");
    if (reach != NULL && strcmp(reach, "host") != 0 && strcmp(reach, "project") != 0)
        return FAIL(error, "\"for\" must be host or project");
    if (reach != NULL && approval_flag(body, "remember"))
        return FAIL(error, "\"remember\" is for a rule and \"for\" for an unlisted host: give one");
    const char *by = json_text(body, "by");
    return by == NULL ||
           (strlen(by) <= LONGEST_STATED_NAME && text_is_word(slice_of(by), " -_.@+:/',")) ||
           FAIL(error, "\"by\" must be 1 to %d ASCII letters, digits, spaces or -_.@+:/',",
                LONGEST_STATED_NAME);
}

static bool check_reach(const json_t *record, const char *reach, struct error *error)
{
    if (!approval_flag(record, "unlisted"))
        return FAIL(error,
                    "this approval cannot stand for its host, since more than `unlisted: ask` "
                    "asks for it; approve it once instead");
    return strcmp(reach, "host") == 0 || json_text(record, "project") != NULL ||
           FAIL(error, "this approval's session has no project: approve it for the host, or create "
                       "the session with --project");
}

/*
 * A denial also takes back an approval that has not been used. A standing yes may replace a
 * standing no, which would otherwise last as long as the session.
 */
static bool check_change(const struct call *call, const json_t *record, enum approval_state to,
                         struct error *error)
{
    const char *reach = json_text(call->body, "for");
    enum approval_state from = approval_state_of(record);
    bool relents = from == APPROVAL_DENIED && json_text(record, "for") != NULL && reach != NULL;
    if (from != APPROVAL_PENDING && !relents &&
        (to != APPROVAL_DENIED || approval_answer(from) != REASON_NONE))
        return FAIL(error, "this approval was already decided by %s, and its state is '%s'",
                    decided_by(call, record), json_text(record, "state"));
    if (reach != NULL)
        return check_reach(record, reach, error);
    return to != APPROVAL_REMEMBERED || approval_flag(record, "may_remember") ||
           FAIL(error, "this approval cannot be remembered: its rule lacks `remember: true`, or "
                       "more than its rule asks; approve it once instead");
}

static void route_decision(struct call *call, enum approval_state state)
{
    struct approval *approval = approvals_find(call->keeper, slice_of(call->item));
    struct error error;
    if (!check_body(call->body, state == APPROVAL_DENIED, &error))
        call_refuse(call, 400, "bad_request", error.text);
    else if (approval == NULL)
        refuse_missing(call);
    else if (approval->next != NULL)
        call_retry(call, RETRY_MS);
    else if (!check_change(call, approval->record, state, &error))
        call_refuse(call, 409, "approval_conflict", error.text);
    else
        decide(call, approval, state);
}

static void route_approval_approve(struct call *call)
{
    bool lasts = approval_flag(call->body, "remember") || json_text(call->body, "for") != NULL;
    route_decision(call, lasts ? APPROVAL_REMEMBERED : APPROVAL_APPROVED);
}

static void route_approval_deny(struct call *call)
{
    route_decision(call, APPROVAL_DENIED);
}

const struct route approval_routes[] = {
    {"GET", "/v1/approvals", TAKES_OWNER | TAKES_ALL | TAKES_WATCH | TAKES_PAGE | FOR_APPROVALS,
     .handle = route_approval_list, .tenancy = TENANCY_LISTING},
    {"GET", "/v1/approvals/", FOR_APPROVALS, .handle = route_approval_show,
     .tenancy = TENANCY_APPROVAL},
    {"POST", "/v1/approvals/*/approve", MAY_TAKE_BODY | RECORDS | NEEDS_WRITE_LOCK | FOR_APPROVALS,
     .handle = route_approval_approve, .tenancy = TENANCY_APPROVAL,
     .state_size = sizeof(struct decision), .free_state = decision_free},
    {"POST", "/v1/approvals/*/deny", MAY_TAKE_BODY | RECORDS | NEEDS_WRITE_LOCK | FOR_APPROVALS,
     .handle = route_approval_deny, .tenancy = TENANCY_APPROVAL,
     .state_size = sizeof(struct decision), .free_state = decision_free},
    {0},
};
