/* Creates, lists, renews and revokes sessions. */
#include "keeper/api/routes/routes.h"
#include "keeper/api/session_changes.h"
#include "keeper/ca/authority.h"
#include "keeper/credentials/stand_ins.h"
#include "keeper/listeners/listeners.h"
#include "keeper/listeners/session_listener.h"
#include "keeper/sessions/announce.h"
#include "keeper/sessions/labels.h"
#include "keeper/sessions/pod.h"
#include "keeper/sessions/session.h"
#include "keeper/sessions/session_request.h"
#include "policy/presets/subscription.h"
#include "state/environment.h"
#include "vault/credential/token.h"
#include "vault/sharing.h"

#include <unistd.h>

#define NO_SUCH_SESSION "there is no session with that id: see `vaultctl session list --all`"

static bool locate_proxy(struct keeper *keeper, struct session_request *request,
                         struct error *error)
{
    if (request->listens && (keeper->workers == NULL || keeper->draining))
        return FAIL(
            error,
            "only a running proxy can open a session's listener: start `vaultproxy serve` first");
    request->trust_store = paths_in_home(keeper->paths, HOME_TRUST_STORE);
    request->bundle = paths_in_home(keeper->paths, HOME_BUNDLE);
    json_t *probe = json_string(request->bundle);
    bool is_text = probe != NULL;
    json_decref(probe);
    if (!is_text)
        return FAIL(error, "the state directory's path is not UTF-8: rename it");
    return (request->listen.path[0] != '\0' || keeper->open_ports(keeper, error)) &&
           listeners_advertise(keeper->listeners, keeper->config, &request->proxy, error) &&
           ((access(request->bundle, F_OK) == 0 && access(request->trust_store, F_OK) == 0) ||
            authority_publish(keeper->vault, keeper->paths, error));
}

static void add_stand_ins(struct call *call, const json_t *session, const struct profile *profile)
{
    environment_add_profile(json_object_get(call->reply, "env"), profile);
    json_put(call->reply, "files", json_object());
    for (size_t i = 0; i < profile->credential_count; i++) {
        const char *name = profile->credentials[i];
        json_t *credential = NULL;
        enum record_state state =
            session_credential(call->keeper->vault, session, name, &credential);
        if (json_object_get(json_object_get(session, "may_borrow"), name) == NULL)
            call_warn(call, "the parent cannot use credential '%s', so rules that use it refuse",
                      name);
        else if (state != RECORD_FOUND)
            call_warn(call, "credential '%s' is %s, so rules that use it refuse until it is put",
                      name, state == RECORD_MISSING ? "missing for this owner" : "damaged");
        else if (credential_needs_login(credential, clock_wall()) &&
                 json_text(credential, "subscription") != NULL)
            call_warn(call,
                      "credential '%s' needs a new login: run `vaultctl login %s --preset %s`",
                      name, name, json_text(credential, "subscription"));
        else if (credential_needs_login(credential, clock_wall()))
            call_warn(call,
                      "credential '%s' needs a new login, and rules that use it refuse until then",
                      name);
        stand_ins_add(credential, json_object_get(call->reply, "env"),
                      json_object_get(call->reply, "files"));
        if (kind_is_aws(kind_of(credential)))
            environment_add_aws_stand_ins(json_object_get(call->reply, "env"), name);
        else if (json_text(credential, "env") != NULL)
            environment_add_stand_in(json_object_get(call->reply, "env"),
                                     json_text(credential, "env"), name);
        json_decref(credential);
    }
}

static void record_creation(struct call *call)
{
    record_session(call->keeper, call->reply, "session_create");
}

static void record_repeat(struct call *call)
{
    record_session(call->keeper, call->reply, "session_repeat");
}

static void record_revocation(struct call *call)
{
    const json_t *descendants = json_object_get(call->reply, "descendants");
    record_session(call->keeper, call->reply, "session_revoke");
    for (size_t i = 0; i < json_array_size(descendants); i++)
        record_session(call->keeper, json_array_get(descendants, i), "session_revoke");
}

/* A child's first labels must bind its family before the child can tell the others anything. */
static void announce_family_labels(struct call *call)
{
    announce_labels(call->keeper, json_text(call->reply, "family"), NULL, NULL);
}

static call_step *announcement_of_creation(const struct call *call)
{
    return json_text(call->reply, "parent") != NULL ? announce_family_labels : NULL;
}

static void on_created(void *context, const struct error *error)
{
    struct call *call = tag_check(context, CALL_TAG);
    if (error != NULL)
        session_listener_close(call->keeper, call->item);
    call_on_committed(call, error);
}

static void add_environment(struct call *call, const struct session_request *request,
                            const struct session_secret *secret)
{
    /* A pod has its variables and trust files already, and only it is told the token. */
    if (json_text(call->reply, "pod") != NULL) {
        json_put(call->reply, "env", json_object());
        return;
    }
    struct proxy_access proxy = {request->proxy, secret->id, secret->token};
    struct buf url = {.secret = true};
    proxy_access_url(&proxy, &url);
    json_put(call->reply, "proxy_url", json_string(buf_text(&url)));
    json_put(call->reply, "ca_bundle", json_string(request->bundle));
    json_put(call->reply, "trust_store", json_string(request->trust_store));
    buf_free(&url);
    const struct address *listener = &request->listen.address;
    if (listener->family != 0)
        proxy = (struct proxy_access){.at = listener_endpoint(listener, call->keeper->config)};
    json_put(call->reply, "env", environment_make(&proxy, call->keeper->paths->home));
    if (call->keeper->is_for_run && request->listen.path[0] == '\0')
        call_warn(call,
                  "this proxy stops with the last `vaultproxy run`: for one that stays, start "
                  "`vaultproxy serve` then, and create the session again");
    if (listener->family != 0 && !address_is_loopback(listener))
        call_warn(call, "%s is not a loopback address: whoever can reach it acts as this session",
                  json_text(call->reply, "listen"));
}

static bool open_listener(struct call *call, struct session_request *request, json_t *session,
                          struct error *error)
{
    char text[SOCKET_TEXT_SIZE];
    if (!session_listener_open(call->keeper, call->item, json_get_integer(session, "expires_at"),
                               &request->listen, error))
        return false;
    socket_name_format(&request->listen, text);
    json_put(session, "listen", json_string(text));
    if (vault_is_shared(call->keeper->vault))
        json_put(session, "replica", json_string(vault_replica(call->keeper->vault)));
    return true;
}

static void describe_creation(struct call *call, const struct session_request *request,
                              const json_t *session, const json_t *family)
{
    int64_t began_at = json_get_integer(session, "created_at");
    call_set_reply(call, 201, session_describe(call->item, session, began_at));
    family_describe_labels(family, call->reply);
    json_put(call->reply, "warnings", json_array());
    if (request->earlier != NULL)
        call_warn(
            call,
            "a replica still runs 127ae64, so it has that release's presets, which protect less");
    if (request->asked_for_ttl && json_get_integer(session, "expires_at") < began_at + request->ttl)
        call_warn(call, "it will end with its parent, sooner than the ttl that was asked for");
}

static void make_session(struct call *call, struct session_request *request)
{
    struct vault *vault = call->keeper->vault;
    struct session_secret secret;
    struct error error;
    json_t *session = session_request_make_session(request, vault, &secret);
    json_t *family = session_request_make_family(request, secret.id, &error);
    json_t *idempotency = request->idempotency.key != NULL
                              ? idempotency_issue(&request->idempotency, session, &secret)
                              : NULL;
    if (request->pod != NULL)
        pod_bind_session(session, request->pod, call->keeper->config->kubernetes.lease);
    text_format(call->item, sizeof call->item, "%s", secret.id);
    if (family == NULL) {
        call_refuse(call, 400, "bad_request", error.text);
    } else if (!call_check_quota(call, &(struct vault_change){RECORD_SESSION, secret.id, session},
                                 1)) {
        /* The call has been refused. */
    } else if (request->listens && !open_listener(call, request, session, &error)) {
        call_refuse(call, 409, "cannot_listen", error.text);
    } else {
        describe_creation(call, request, session, family);
        add_environment(call, request, &secret);
        add_stand_ins(call, session, request->scope.profile);
        if (call_begin_change(call, record_creation, announcement_of_creation(call)))
            session_commit(vault, secret.id, session, family, idempotency, request->scope.profile,
                           on_created, call);
    }
    explicit_bzero(&secret, sizeof secret);
    json_decref(idempotency);
    json_decref(family);
    json_decref(session);
}

static bool is_pod_taken(const struct vault *vault, const char *pod)
{
    json_t *record = NULL;
    bool is_taken = pod != NULL && pod_record_get(vault, pod, &record) != RECORD_MISSING;
    json_decref(record);
    return is_taken;
}

static void create(struct call *call, struct session_request *request)
{
    struct error error;
    if (!session_request_read(request, call->keeper, call->body, &error) ||
        (request->pod != NULL &&
         !pod_check_request(request, call->keeper->config, call_tenant(call), &error)))
        call_refuse(call, 400, "bad_request", error.text);
    else if (is_pod_taken(call->keeper->vault, request->pod))
        call_refuse(call, 409, "pod_taken", "that pod has had its one session: take another pod");
    else if (!locate_proxy(call->keeper, request, &error))
        call_refuse(call, 503, "not_ready", error.text);
    else
        make_session(call, request);
}

/*
 * Answers a repeated request from the stored session and profile, since the policy may have
 * changed.
 */
static void repeat(struct call *call, struct session_request *request,
                   const struct session_secret *secret)
{
    const struct vault *vault = call->keeper->vault;
    struct session_record session;
    struct error error;
    if (session_open(vault, slice_of(secret->id), clock_wall(), &session) == REASON_NONE)
        request->inherited = session_compile_profile(vault, session.json, &error);
    const char *listen = json_text(session.json, "listen");
    if (request->inherited == NULL) {
        error_format(&error, "this key made session %s, which has ended: use a new key",
                     secret->id);
        call_refuse(call, 409, "session_ended", error.text);
    } else if (!locate_proxy(call->keeper, request, &error) ||
               (listen != NULL && !socket_name_parse(listen, &request->listen, &error))) {
        call_refuse(call, 503, "not_ready", error.text);
    } else {
        call_set_reply(call, 200,
                       family_describe_session(vault, secret->id, session.json, clock_wall()));
        json_put(call->reply, "warnings", json_array());
        add_environment(call, request, secret);
        add_stand_ins(call, session.json, request->inherited);
        call_record(call, record_repeat);
        call_finish_after(call, announcement_of_creation(call));
    }
    session_close(&session);
}

static void create_once(struct call *call, struct session_request *request)
{
    struct session_secret secret;
    enum idempotency_state state =
        idempotency_find(&request->idempotency, call->keeper->vault, &secret);
    if (state == IDEMPOTENCY_NONE)
        create(call, request);
    else if (state == IDEMPOTENCY_REPEATED)
        repeat(call, request, &secret);
    else
        call_refuse(call, 409, "idempotency_conflict",
                    "this key was used for another request: repeat that exactly, or use a new key");
    explicit_bzero(&secret, sizeof secret);
}

static void route_session_create(struct call *call)
{
    struct session_request request = {.is_remote = control_token_is_remote(&call->control_token)};
    struct error error;
    /* A revoked token's name may be given to another tenant's. No name has a colon. */
    char caller[OWNER_SIZE + CREDENTIAL_NAME_SIZE];
    text_format(caller, sizeof caller, "%s%s%s", call_tenant(call),
                call_has_tenant(call) ? ":" : "", call->control_token.name);
    if (keeper_config(call->keeper, &error) == NULL)
        call_refuse(call, 503, "not_ready", error.text);
    else if (!idempotency_read(&request.idempotency, call->body, caller, &error))
        call_refuse(call, 400, "bad_request", error.text);
    else
        create_once(call, &request);
    session_request_free(&request);
}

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
