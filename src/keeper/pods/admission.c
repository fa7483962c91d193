#include "keeper/pods/admission.h"

#include "keeper/api/session_changes.h"
#include "keeper/core/quota.h"
#include "keeper/credentials/stand_ins.h"
#include "keeper/pods/reviews.h"
#include "keeper/sessions/announce.h"
#include "policy/profiles/tags.h"
#include "state/environment.h"
#include "vault/credential/credential.h"
#include "vault/credential/kind.h"

#include <sodium.h>
#include <stdlib.h>

#define ADMISSION_TAG 0x61646d74
#define RENEWALS_PER_LEASE 3
/* 9999-12-31T23:59:59Z. A session that the policy gives lasts as long as its pod. */
#define END_OF_TIME INT64_C(253402300799000)

struct admission {
    uint32_t tag;
    struct keeper *keeper;
    struct asker asker;
    char profile[OWNER_SIZE];                 /* that the pod asks for; "" if any will do */
    uint8_t digest[crypto_generichash_BYTES]; /* of the pod's token */
    struct pod_identity identity;

    char token[SESSION_TOKEN_SIZE];
    char id[SESSION_ID_SIZE]; /* "" while the pod waits */
    const char *event;        /* for the audit log, or NULL */
    bool is_renewed;
    enum reason reason;
    struct error detail;
};

static void admission_free(void *context)
{
    struct admission *admission = tag_check(context, ADMISSION_TAG);
    explicit_bzero(admission, sizeof *admission);
    free(admission);
}

static void refuse(struct admission *admission, enum reason reason, const char *detail)
{
    workers_refuse(admission->keeper->workers, admission->asker, reason, detail);
    admission_free(admission);
}

static json_t *request_of(const struct pod_entry *entry, const char *profile)
{
    json_t *params = json_object();
    for (size_t i = 0; i < entry->params.count; i++)
        json_put(params, entry->params.items[i].name, json_string(entry->params.items[i].value));
    return json_pack("{ss ss* so}", "profile", profile, "owner", entry->owner, "params", params);
}

static bool issue_token(struct admission *admission, json_t *session)
{
    return pod_session_issue_token(session, slice_make(admission->digest, sizeof admission->digest),
                                   admission->token);
}

static bool add_session(struct admission *admission, const struct session_request *request,
                        struct write_batch *batch)
{
    struct keeper *keeper = admission->keeper;
    const struct profile *profile = request->scope.profile;
    struct session_secret secret;
    json_t *session = session_request_make_session(request, keeper->vault, &secret);
    json_t *family = session_request_make_family(request, secret.id, &admission->detail);
    json_t *text =
        json_pack("{so ss*}", "text", json_bytes(profile->text), "tenant", profile->tenant);
    json_put(session, "expires_at", json_integer(END_OF_TIME));
    json_put(session, "pod_name", json_string(admission->identity.name));
    tags_put(session, "pod", admission->identity.name);
    pod_bind_session(session, admission->identity.pod, keeper->config->kubernetes.lease);
    (void)issue_token(admission, session);
    char tenant[OWNER_SIZE];
    text_format(tenant, sizeof tenant, "%.*s", SLICE_ARG(owner_tenant(request->owner)));
    bool ok = family != NULL &&
              tenant_quota_check_changes(keeper, tenant,
                                         &(struct vault_change){RECORD_SESSION, secret.id, session},
                                         1, &admission->detail);
    if (ok) {
        write_batch_add(batch, RECORD_SESSION, secret.id, session);
        write_batch_add(batch, RECORD_FAMILY, secret.id, family);
        write_batch_add(batch, RECORD_PROFILE, profile->digest, text);
        pod_record_add(batch, admission->identity.pod, secret.id);
        text_format(admission->id, sizeof admission->id, "%s", secret.id);
        admission->event = "session_create";
    }
    explicit_bzero(&secret, sizeof secret);
    json_decref(text);
    json_decref(family);
    json_decref(session);
    return ok;
}

static bool create(struct admission *admission, const struct pod_entry *entry,
                   struct write_batch *batch)
{
    const char *profile = admission->profile[0] != '\0' ? admission->profile : entry->profiles[0];
    if (!pod_entry_lists(entry, profile))
        return FAIL(&admission->detail, "its entry in kubernetes.pods does not list profile '%s'",
                    profile);
    struct session_request request = {.is_for_pod = true};
    json_t *body = request_of(entry, profile);
    bool ok = session_request_read(&request, admission->keeper, body, &admission->detail) &&
              add_session(admission, &request, batch);
    session_request_free(&request);
    json_decref(body);
    if (ok)
        return true;
    /* The cause may name the policy's other profiles. */
    keeper_complain(admission->keeper, "pod %s gets no session: %s", admission->identity.pod,
                    admission->detail.text);
    return FAIL(&admission->detail, "its session could not be made; the gateway's log says why");
}

static bool may_go_on(const json_t *session, const struct pod_entry *entry, int64_t now,
                      struct error *error)
{
    if (session == NULL || session_standing(session, now) != REASON_NONE)
        return FAIL(error, "its session %s, and a pod gets no second one: replace the pod",
                    json_object_get(session, "revoked_at") != NULL ? "was revoked" : "has ended");
    return (pod_entry_admits(entry, json_text(session, "owner")) &&
            (entry->profile_count == 0 || pod_entry_lists(entry, json_text(session, "profile")))) ||
           FAIL(error, "kubernetes.pods no longer gives it its session's profile and owner");
}

/* A paused session is most often a finished pod's, so it holds no place in its tenant's quota. */
static bool has_room(struct admission *admission, const json_t *session)
{
    char tenant[OWNER_SIZE];
    text_format(tenant, sizeof tenant, "%.*s",
                SLICE_ARG(owner_tenant(json_text(session, "owner"))));
    return tenant_quota_check(admission->keeper, tenant, QUOTA_SESSIONS, 1, 0, &admission->detail);
}

/* The lease runs from the review, so a result that is used again extends nothing. */
static bool renew(struct admission *admission, json_t *session, int64_t now,
                  struct write_batch *batch)
{
    bool is_paused = pod_session_is_paused(session, now);
    if (is_paused && !has_room(admission, session))
        return false;
    if (is_paused || json_text(session, "pod_name") == NULL)
        admission->event = "session_renew";
    admission->is_renewed = pod_session_confirm(
        session, admission->identity.reviewed_at + admission->keeper->config->kubernetes.lease);
    json_put(session, "pod_name", json_string(admission->identity.name));
    tags_put(session, "pod", admission->identity.name);
    if (issue_token(admission, session) || admission->is_renewed || admission->event != NULL)
        write_batch_add(batch, RECORD_SESSION, admission->id, session);
    return true;
}

static bool resume(struct admission *admission, const struct pod_entry *entry, const json_t *record,
                   struct write_batch *batch)
{
    int64_t now = clock_wall();
    json_t *session = NULL;
    text_format(admission->id, sizeof admission->id, "%.*s",
                SLICE_ARG(slice_of(json_text(record, "session"))));
    /* A pod that is refused is remembered too, for as long as it calls. */
    if (now - json_get_integer(record, "seen_at") > DAY_MS)
        pod_record_add(batch, admission->identity.pod, admission->id);
    (void)vault_get(admission->keeper->vault, RECORD_SESSION, slice_of(admission->id), &session);
    bool ok =
        may_go_on(session, entry, now, &admission->detail) && renew(admission, session, now, batch);
    json_decref(session);
    return ok;
}

static void prepare(void *context, struct write_batch *batch)
{
    struct admission *admission = tag_check(context, ADMISSION_TAG);
    const char *pod = admission->identity.pod;
    const struct pod_entry *entry = pod_find_entry(admission->keeper->config, pod);
    json_t *record = NULL;
    enum record_state state = pod_record_get(admission->keeper->vault, pod, &record);
    bool ok = true;
    if (entry == NULL)
        ok = FAIL(&admission->detail, "kubernetes.pods has no entry for %s", pod);
    else if (state == RECORD_DAMAGED)
        ok = FAIL(&admission->detail, "its record is damaged or too new: replace the pod");
    else if (state == RECORD_FOUND)
        ok = resume(admission, entry, record, batch);
    else if (entry->profile_count > 0)
        ok = create(admission, entry, batch);
    admission->reason = ok ? REASON_NONE : REASON_POD_REFUSED;
    json_decref(record);
}

static void add_stand_ins(const struct vault *vault, const json_t *session, json_t *page)
{
    struct error ignored;
    struct profile *profile = session_compile_profile(vault, session, &ignored);
    json_t *env = json_object();
    json_put(page, "env", env);
    json_put(page, "files", json_object());
    if (profile == NULL)
        return;
    environment_add_profile(env, profile);
    for (size_t i = 0; i < profile->credential_count; i++) {
        const char *name = profile->credentials[i];
        json_t *credential = NULL;
        (void)session_credential(vault, session, name, &credential);
        stand_ins_add(credential, env, json_object_get(page, "files"));
        if (kind_is_aws(kind_of(credential)))
            environment_add_aws_stand_ins(env, name);
        else if (json_text(credential, "env") != NULL)
            environment_add_stand_in(env, json_text(credential, "env"), name);
        json_decref(credential);
    }
    profile_free(profile);
}

static void send_page(const struct admission *admission, const json_t *session)
{
    struct keeper *keeper = admission->keeper;
    struct buf text = {.secret = true};
    json_t *page = json_pack("{si ss ss sI}", "version", 1, "pod", admission->identity.pod,
                             "ca_certificate", buf_text(&keeper->ca_roots), "renew_in",
                             (json_int_t)(keeper->config->kubernetes.lease / RENEWALS_PER_LEASE));
    ENSURE(page != NULL);
    if (session != NULL) {
        json_put(page, "session", json_string(admission->id));
        json_put(page, "token", json_string(admission->token));
        json_put(page, "profile", json_label(json_text(session, "profile")));
        add_stand_ins(keeper->vault, session, page);
    }
    json_write(&text, page, JSON_COMPACT);
    workers_answer(keeper->workers, admission->asker,
                   (struct ipc_message){.type = IPC_POD, .pod.page = buf_slice(&text)});
    buf_free(&text);
    json_decref(page);
}

static void on_stored(void *context, const struct error *error)
{
    struct admission *admission = tag_check(context, ADMISSION_TAG);
    struct keeper *keeper = admission->keeper;
    json_t *session = NULL;
    if (error != NULL) {
        keeper_complain(keeper, "a pod's session was not stored: %s", error->text);
        refuse(admission, REASON_STORE_UNAVAILABLE, NULL);
        return;
    }
    if (admission->reason != REASON_NONE) {
        refuse(admission, admission->reason, admission->detail.text);
        return;
    }
    (void)vault_get(keeper->vault, RECORD_SESSION, slice_of(admission->id), &session);
    if (admission->event != NULL) {
        json_t *view = family_describe_session(keeper->vault, admission->id, session, clock_wall());
        record_session(keeper, view, admission->event);
        json_decref(view);
    }
    if (admission->is_renewed)
        announce_renewal(keeper, admission->id);
    if (keeper->workers != NULL)
        send_page(admission, session);
    json_decref(session);
    admission_free(admission);
}

static void on_reviewed(void *context, const struct pod_identity *identity, enum reason reason,
                        const char *detail)
{
    static const struct write_ops ops = {prepare, on_stored, admission_free};
    struct admission *admission = tag_check(context, ADMISSION_TAG);
    struct keeper *keeper = admission->keeper;
    if (reason != REASON_NONE) {
        refuse(admission, reason, detail);
    } else if (keeper->is_closing || !recorder_is_healthy(keeper->recorder)) {
        refuse(admission, REASON_AUDIT_UNAVAILABLE, NULL);
    } else {
        admission->identity = *identity;
        writes_submit(keeper->writes, &ops, admission);
    }
}

void pods_answer(struct keeper *keeper, struct asker asker, const struct ipc_ask_pod *ask)
{
    struct admission *admission = must_alloc(sizeof *admission);
    *admission = (struct admission){.tag = ADMISSION_TAG, .keeper = keeper, .asker = asker};
    crypto_generichash(admission->digest, sizeof admission->digest, (const uint8_t *)ask->token.ptr,
                       ask->token.len, NULL, 0);
    if (keeper->config->kubernetes.pod_count == 0)
        refuse(admission, REASON_POD_REFUSED, "the policy has no kubernetes.pods");
    else if ((ask->profile.len > 0 && !text_is_word(ask->profile, "-_.")) ||
             !slice_to_text(ask->profile, admission->profile, sizeof admission->profile))
        refuse(admission, REASON_POD_REFUSED, "what it asks for is not a profile's name");
    else
        reviews_ask(keeper, ask->source, ask->token, on_reviewed, admission);
}
