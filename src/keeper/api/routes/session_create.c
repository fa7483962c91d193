/* Creates a session, once for each idempotency key. */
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
#include "vault/credential/ssh_key.h"
#include "vault/credential/token.h"
#include "vault/sharing.h"

#include <unistd.h>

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
        ssh_key_announce(credential, call->reply);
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

void route_session_create(struct call *call)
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
