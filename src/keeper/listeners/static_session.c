#include "keeper/listeners/static_session.h"

#include "base/encode.h"
#include "keeper/core/workers.h"
#include "keeper/listeners/interceptor.h"
#include "keeper/listeners/listeners.h"
#include "keeper/sessions/announce.h"
#include "keeper/sessions/session_request.h"
#include "policy/profiles/tags.h"
#include "vault/sharing.h"

#include <sodium.h>
#include <stdlib.h>

#define RECORD_VERSION 1
#define SHARED_TRIES 3
#define POD_NAME_VARIABLE "VAULTPROXY_POD_NAME"
/* 9999-12-31T23:59:59Z, the last second that RFC 3339 can name. */
#define END_OF_TIME INT64_C(253402300799000)

struct static_sessions {
    struct static_sessions *next;
    char *name;
    json_t *request;                 /* what it was made from */
    struct session_secret secret;    /* the token is empty while the policy does not declare it */
    struct interceptor *interceptor; /* NULL without transparent mode */
};

static struct static_sessions *find(const struct keeper *keeper,
                                    const struct declaration *declaration)
{
    struct static_sessions *each = declaration != NULL ? keeper->static_sessions : NULL;
    while (each != NULL && strcmp(each->name, declaration->name) != 0)
        each = each->next;
    return each;
}

/* As the body of POST /v1/sessions. */
static json_t *request_of(const struct declaration *declaration)
{
    json_t *params = json_object();
    json_t *labels = json_array();
    for (size_t i = 0; i < declaration->params.count; i++)
        json_put(params, declaration->params.items[i].name,
                 json_string(declaration->params.items[i].value));
    for (size_t i = 0; i < declaration->labels.count; i++)
        json_push(labels, json_string(declaration->labels.names[i]));
    json_t *request = json_pack("{ss ss* so so}", "profile", declaration->profile, "owner",
                                declaration->owner, "params", params, "labels", labels);
    const char *pod = getenv(POD_NAME_VARIABLE);
    if (slice_of(pod).len > 0 && declaration->tags.count < TAGS_MOST)
        tags_put(request, "pod", pod);
    for (size_t i = 0; i < declaration->tags.count; i++)
        tags_put(request, declaration->tags.items[i].name, declaration->tags.items[i].value);
    return request;
}

static bool store(struct keeper *keeper, const char *key, json_t *body,
                  const struct session_request *request, struct error *error)
{
    const struct profile *profile = request->scope.profile;
    struct session_secret secret;
    json_t *session = session_request_make_session(request, keeper->vault, &secret);
    json_t *family = session_request_make_family(request, secret.id, error);
    json_t *text = json_pack("{so}", "text", json_bytes(profile->text));
    json_t *record =
        json_pack("{si ss sO}", "version", RECORD_VERSION, "session", secret.id, "order", body);
    json_put(session, "expires_at", json_integer(END_OF_TIME));
    const struct vault_change changes[] = {
        {RECORD_META, key, record},
        {RECORD_SESSION, secret.id, session},
        {RECORD_FAMILY, secret.id, family},
        {RECORD_PROFILE, profile->digest, text},
    };
    bool ok = family != NULL && vault_commit_now(keeper->vault, changes, COUNT_OF(changes), error);
    if (ok) {
        json_t *view = family_describe_session(keeper->vault, secret.id, session, clock_wall());
        record_session(keeper, view, "session_create");
        json_decref(view);
    }
    explicit_bzero(&secret, sizeof secret);
    json_decref(record);
    json_decref(text);
    json_decref(family);
    json_decref(session);
    return ok;
}

static bool create(struct keeper *keeper, const char *key, const struct declaration *declaration,
                   struct error *error)
{
    struct session_request request = {.is_static = true};
    json_t *body = request_of(declaration);
    bool ok = session_request_read(&request, keeper, body, error) &&
              store(keeper, key, body, &request, error);
    session_request_free(&request);
    json_decref(body);
    return ok;
}

static bool load(struct keeper *keeper, struct static_sessions *static_sessions,
                 const struct declaration *declaration, struct error *error)
{
    char *key = must_format(META_DECLARED "%s", declaration->name);
    json_t *record = NULL;
    bool ok = vault_has(keeper->vault, RECORD_META, slice_of(key));
    /* A replica that starts at the same time may store it, or its profile, first. */
    for (int tries = vault_is_shared(keeper->vault) ? SHARED_TRIES : 1; !ok && tries > 0; tries--)
        ok = create(keeper, key, declaration, error) ||
             vault_has(keeper->vault, RECORD_META, slice_of(key));
    (void)vault_get(keeper->vault, RECORD_META, slice_of(key), &record);
    if (ok && (json_get_integer(record, "version") != RECORD_VERSION ||
               !slice_to_text(slice_of(json_text(record, "session")), static_sessions->secret.id,
                              sizeof static_sessions->secret.id)))
        ok = FAIL(error, "its record is damaged, or from a newer version; to start a new session, "
                         "give it another 'name'");
    static_sessions->request = json_incref(json_object_get(record, "order"));
    json_decref(record);
    free(key);
    return ok;
}

/* NULL unless it can be used. */
static json_t *live_session(const struct keeper *keeper,
                            const struct static_sessions *static_sessions)
{
    json_t *session = NULL;
    if (vault_get(keeper->vault, RECORD_SESSION, slice_of(static_sessions->secret.id), &session) ==
            RECORD_FOUND &&
        session_standing(session, clock_wall()) == REASON_NONE)
        return session;
    json_decref(session);
    return NULL;
}

static void report(const struct keeper *keeper, const struct static_sessions *static_sessions,
                   const struct declaration *declaration, const json_t *session)
{
    const struct profile *profile =
        config_find_profile(keeper->config, slice_of(declaration->profile));
    json_t *request = request_of(declaration);
    if (session == NULL)
        diag_log("warning: the declared session '%s' (%s) is revoked or damaged, so its listener "
                 "refuses everything; to start a new one, give it another 'name'",
                 static_sessions->name, static_sessions->secret.id);
    else if (!json_equal(request, static_sessions->request) ||
             strcmp(profile->digest, json_text(session, "digest")) != 0)
        diag_log("the declared session '%s' (%s) keeps the scope that it started with; the "
                 "policy's changes to it need a new state directory, or another 'name'",
                 static_sessions->name, static_sessions->secret.id);
    json_decref(request);
}

static void activate(struct keeper *keeper, struct static_sessions *static_sessions, size_t index)
{
    const struct declaration *declaration = keeper->config->listen[index].session;
    json_t *session = live_session(keeper, static_sessions);
    struct buf profile = {0};
    if (static_sessions->secret.token[0] == '\0')
        random_hex(static_sessions->secret.token, sizeof static_sessions->secret.token);
    report(keeper, static_sessions, declaration, session);
    if (session != NULL && !session_profile(keeper->vault, session, &profile))
        buf_free(&profile);
    if (!interceptor_matches(static_sessions->interceptor, &declaration->transparent))
        diag_log("transparent mode changes when the proxy is next started");
    interceptor_configure(static_sessions->interceptor, keeper->config, buf_slice(&profile),
                          &keeper->listeners->items[index].bound);
    buf_free(&profile);
    json_decref(session);
}

static void suspend(struct keeper *keeper, struct static_sessions *static_sessions)
{
    struct ipc_message notice = {
        .type = IPC_END_SESSION,
        .end_session = {slice_of(static_sessions->secret.id), REASON_SESSION_INVALID}};
    if (static_sessions->secret.token[0] == '\0')
        return;
    explicit_bzero(static_sessions->secret.token, sizeof static_sessions->secret.token);
    interceptor_configure(static_sessions->interceptor, keeper->config, SLICE(""), NULL);
    workers_notify(keeper->workers, notice, -1, NULL, NULL);
    diag_log("session '%s' (%s) is no longer declared", static_sessions->name,
             static_sessions->secret.id);
}

static bool open_one(struct keeper *keeper, size_t index, struct error *error)
{
    const struct declaration *declaration = keeper->config->listen[index].session;
    struct static_sessions *static_sessions = must_alloc(sizeof *static_sessions);
    *static_sessions = (struct static_sessions){.next = keeper->static_sessions,
                                                .name = must_strdup(declaration->name)};
    keeper->static_sessions = static_sessions;
    /* First, so that a start that fails on a port fixes no scope. */
    if (declaration->transparent.connect.count > 0) {
        static_sessions->interceptor = interceptor_open(keeper->base, &declaration->transparent,
                                                        keeper->config->waive_seccomp, error);
        if (static_sessions->interceptor == NULL)
            return false;
    }
    if (!load(keeper, static_sessions, declaration, error))
        return false;
    diag_log("the declared session '%s' is %s", static_sessions->name, static_sessions->secret.id);
    activate(keeper, static_sessions, index);
    return true;
}

bool static_sessions_open(struct keeper *keeper, struct error *error)
{
    for (size_t i = 0; i < keeper->config->listen_count; i++) {
        const struct declaration *declaration = keeper->config->listen[i].session;
        if (declaration != NULL && !open_one(keeper, i, error)) {
            error_prefix(error, "the declared session '%s'", declaration->name);
            return false;
        }
    }
    return true;
}

void static_sessions_follow_policy(struct keeper *keeper)
{
    const struct config *config = keeper->config;
    for (struct static_sessions *each = keeper->static_sessions; each != NULL; each = each->next) {
        size_t index = 0;
        while (index < config->listen_count && find(keeper, config->listen[index].session) != each)
            index++;
        if (index < config->listen_count)
            activate(keeper, each, index);
        else
            suspend(keeper, each);
    }
    for (size_t i = 0; i < config->listen_count; i++) {
        const struct declaration *declaration = config->listen[i].session;
        if (declaration != NULL && find(keeper, declaration) == NULL)
            diag_log("the declared session '%s' begins when the proxy is next started",
                     declaration->name);
    }
}

void static_sessions_close(struct keeper *keeper)
{
    for (struct static_sessions *each; (each = keeper->static_sessions) != NULL; free(each)) {
        keeper->static_sessions = each->next;
        interceptor_close(each->interceptor);
        json_decref(each->request);
        free(each->name);
        explicit_bzero(each, sizeof *each);
    }
}

void static_sessions_tie(const struct keeper *keeper, size_t index, struct ipc_listen *message)
{
    const struct static_sessions *static_sessions =
        find(keeper, keeper->config->listen[index].session);
    if (static_sessions == NULL)
        return;
    message->session = slice_of(static_sessions->secret.id);
    message->token = slice_of(static_sessions->secret.token);
}

bool static_sessions_has_token(const struct keeper *keeper, struct slice session,
                               struct slice token)
{
    const struct static_sessions *each = keeper->static_sessions;
    while (each != NULL && !slice_is(session, each->secret.id))
        each = each->next;
    return each != NULL && token.len > 0 && token.len == strlen(each->secret.token) &&
           sodium_memcmp(token.ptr, each->secret.token, token.len) == 0;
}

void static_sessions_visit_addresses(const struct keeper *keeper,
                                     void (*visit)(void *context, const struct address *address),
                                     void *context)
{
    for (const struct static_sessions *each = keeper->static_sessions; each != NULL;
         each = each->next)
        interceptor_visit_addresses(each->interceptor, visit, context);
}
