/* The routes of sessions. This file lists, renews and revokes them. */
#include "keeper/api/routes/routes.h"
#include "keeper/api/session_changes.h"
#include "keeper/sessions/announce.h"
#include "keeper/sessions/labels.h"
#include "keeper/sessions/session.h"
#include "keeper/sessions/session_request.h"
#include "policy/presets/subscription.h"

#define NO_SUCH_SESSION "there is no session with that id: see `vaultctl session list --all`"

static json_t *describe_listed(const struct call *call, enum record_kind kind, const char *id)
{
    int64_t now = clock_wall();
    json_t *session = NULL;
    (void)vault_get(call->keeper->vault, kind, slice_of(id), &session);
    json_t *view = session == NULL || call->all || session_standing(session, now) == REASON_NONE
                       ? family_describe_session(call->keeper->vault, id, session, now)
                       : NULL;
    json_decref(session);
    return view;
}

/* A damaged session is always listed, but not to a tenant, as nothing about it can be known. */
static void route_session_list(struct call *call)
{
    struct listing listing = listing_begin(call);
    bool adds_damaged = call->owner[0] != '\0' && !call_has_tenant(call);
    struct index_walk walks[] = {tenancy_walk(call, RECORD_SESSION, call->owner),
                                 {RECORD_SESSION, .group = GROUP_DAMAGED}};
    walks[0].live_at = call->all ? 0 : clock_wall();
    listing_add_groups(&listing, walks, adds_damaged ? 2 : 1, describe_listed);
    if (listing_end(&listing))
        call_finish(call);
}

static bool find_session(struct call *call, json_t **session)
{
    return call_find_record(call, RECORD_SESSION, session, "no_such_session", NO_SUCH_SESSION);
}

static void route_session_show(struct call *call)
{
    json_t *session = NULL;
    if (!find_session(call, &session))
        return;
    json_t *view = family_describe_session(call->keeper->vault, call->item, session, clock_wall());
    if (session != NULL)
        json_put(view, "budgets", describe_budgets(call->keeper, call->item));
    call_reply(call, 200, view);
    json_decref(session);
}

static void record_revocation(struct call *call)
{
    const json_t *descendants = json_object_get(call->reply, "descendants");
    record_session(call->keeper, call->reply, "session_revoke");
    for (size_t i = 0; i < json_array_size(descendants); i++)
        record_session(call->keeper, json_array_get(descendants, i), "session_revoke");
}

static void announce_revocations(struct call *call)
{
    const json_t *descendants = json_object_get(call->reply, "descendants");
    announce_revocation(call->keeper, call->item);
    for (size_t i = 0; i < json_array_size(descendants); i++)
        announce_revocation(call->keeper, json_text(json_array_get(descendants, i), "id"));
}

json_t *call_revoke_sessions(const struct call *call, const char *group, int64_t now,
                             struct write_batch *batch)
{
    const struct vault *vault = call->keeper->vault;
    json_t *views = json_array();
    for (struct index_walk walk = {RECORD_SESSION, group, call->item, .live_at = now};
         index_walk_next(vault, &walk);) {
        json_t *session = NULL;
        if (vault_get(vault, RECORD_SESSION, slice_of(walk.name), &session) == RECORD_FOUND &&
            session_standing(session, now) == REASON_NONE) {
            json_put(session, "revoked_at", json_integer(now));
            write_batch_add(batch, RECORD_SESSION, walk.name, session);
            json_push(views, family_describe_session(vault, walk.name, session, now));
        }
        json_decref(session);
    }
    return views;
}

static void route_session_revoke(struct call *call)
{
    struct vault *vault = call->keeper->vault;
    json_t *session = NULL;
    if (!find_session(call, &session))
        return;
    int64_t now = clock_wall();
    bool is_repeat = session != NULL && session_standing(session, now) == REASON_SESSION_REVOKED;
    if (session != NULL && !is_repeat)
        json_put(session, "revoked_at", json_integer(now));
    struct write_batch batch = {0};
    /* A repeat is stored too, since the first may not have been. A damaged record is removed. */
    write_batch_add(&batch, RECORD_SESSION, call->item, session);
    call_set_reply(call, 200, family_describe_session(vault, call->item, session, now));
    json_put(call->reply, "descendants",
             call_revoke_sessions(call, GROUP_DESCENDANTS, now, &batch));
    call_withdraw(call, batch.changes, batch.count, is_repeat ? NULL : record_revocation,
                  announce_revocations);
    write_batch_free(&batch);
    json_decref(session);
}

static void record_renewal(struct call *call)
{
    record_session(call->keeper, call->reply, "session_renew");
}

static void announce_new_end(struct call *call)
{
    announce_renewal(call->keeper, call->item);
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* A session's end only ever moves later, and never past its parent's. */
static void renew(struct call *call, json_t *session, const json_t *parent, int64_t ttl)
{
    struct vault *vault = call->keeper->vault;
    int64_t now = clock_wall();
    int64_t own_end = earlier(now + ttl, session_last_moment(session));
    int64_t end =
        parent != NULL ? earlier(own_end, json_get_integer(parent, "expires_at")) : own_end;
    bool moves = end > json_get_integer(session, "expires_at");
    if (moves)
        json_put(session, "expires_at", json_integer(end));
    call_set_reply(call, 200, family_describe_session(vault, call->item, session, now));
    json_put(call->reply, "warnings", json_array());
    if (end < own_end)
        call_warn(call, "it will end with its parent, sooner than was asked: renew that first");
    else if (end < now + ttl)
        call_warn(call, "it cannot be renewed past %s: a lease ends within its profile's ttl",
                  json_text(call->reply, "renewable_until"));
    if (!moves)
        call_finish(call);
    else
        call_commit(call, &(struct vault_change){RECORD_SESSION, call->item, session}, 1,
                    record_renewal, announce_new_end);
}

/* A record with no `lease` cannot be renewed, which the reply then says. */
static int64_t usual_ttl(const json_t *session)
{
    int64_t lease = json_get_integer(session, "lease");
    return lease != 0
               ? lease
               : json_get_integer(session, "expires_at") - json_get_integer(session, "created_at");
}

static void route_session_renew(struct call *call)
{
    static const struct json_member members[] = {{"ttl", JSON_STRING, false}};
    struct session_record session;
    struct error error;
    enum reason standing =
        session_open(call->keeper->vault, slice_of(call->item), clock_wall(), &session);
    int64_t ttl = usual_ttl(session.json);
    if (session.state == RECORD_MISSING)
        call_refuse(call, 404, "no_such_session", NO_SUCH_SESSION);
    else if (!json_check(call->body, members, COUNT_OF(members), &error) ||
             !session_read_ttl(json_text(call->body, "ttl"), &ttl, &error))
        call_refuse(call, 400, "bad_request", error.text);
    else if (json_text(session.json, "pod") != NULL)
        call_refuse(call, 400, "bad_request", "a pod's session is renewed only by the pod's token");
    else if (standing != REASON_NONE)
        call_refuse(call, 409, "session_ended",
                    "the session has ended, and cannot come back: create another");
    else
        renew(call, session.json, json_array_get(session.family.ancestors, 0), ttl);
    session_close(&session);
}

static bool may_create_session(const struct call *call, struct error *error)
{
    if (slice_starts(slice_of(json_text(call->body, "profile")), LOGIN_PROFILE_PREFIX))
        return FAIL(error, "that profile is only for `vaultctl login` on the proxy's machine");
    if (json_object_get(call->body, "forward") != NULL)
        return FAIL(error, "`forward` opens the loopback of the proxy's machine: use `vaultproxy "
                           "run --forward` there");
    return json_text(call->body, "listen") == NULL ||
           FAIL(error, "`listen` binds a socket on the proxy's machine: use vaultctl there, or "
                       "bind the session to its sandbox's address with `sources`");
}

const struct route session_routes[] = {
    {"POST", "/v1/sessions",
     TAKES_BODY | RECORDS | NEEDS_WRITE_LOCK | NEEDS_POLICY | TAKES_KEY | FOR_SESSIONS,
     .handle = route_session_create, .tenancy = TENANCY_NEW_SESSION,
     .remote_may = may_create_session},
    {"GET", "/v1/sessions", TAKES_OWNER | TAKES_ALL | TAKES_PAGE | FOR_SESSIONS,
     .handle = route_session_list, .tenancy = TENANCY_LISTING},
    {"GET", "/v1/sessions/", FOR_SESSIONS, .handle = route_session_show,
     .tenancy = TENANCY_SESSION},
    {"DELETE", "/v1/sessions/", RECORDS | NEEDS_WRITE_LOCK | FOR_SESSIONS,
     .handle = route_session_revoke, .tenancy = TENANCY_SESSION},
    {"POST", "/v1/sessions/*/renew", MAY_TAKE_BODY | RECORDS | NEEDS_WRITE_LOCK | FOR_SESSIONS,
     .handle = route_session_renew, .tenancy = TENANCY_SESSION},
    {0},
};
