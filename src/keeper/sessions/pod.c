#include "keeper/sessions/pod.h"

#include "base/encode.h"
#include "vault/credential/credential.h"

#include <sodium.h>
#include <stdlib.h>

#define UID_LENGTH 36
#define SALT_SIZE 33

/* A pod's name, given by mistake, would make a session that no pod ever takes. */
static bool is_uid(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        bool is_gap = i == 8 || i == 13 || i == 18 || i == 23;
        if (!ascii_is_among(slice_at(text, i), is_gap ? "-" : "0123456789abcdef"))
            return false;
    }
    return text.len == UID_LENGTH;
}

bool pod_is_valid(struct slice pod)
{
    return pod.len < POD_SIZE && kubernetes_is_name(slice_cut(&pod, '/')) &&
           kubernetes_is_name(slice_cut(&pod, '/')) && is_uid(pod);
}

const struct pod_entry *pod_find_entry(const struct config *config, const char *pod)
{
    struct slice rest = slice_of(pod);
    struct slice namespace = slice_cut(&rest, '/');
    return kubernetes_find_entry(&config->kubernetes, namespace, slice_cut(&rest, '/'));
}

bool pod_entry_admits(const struct pod_entry *entry, const char *owner)
{
    struct slice rest = slice_of(owner);
    if (entry->profile_count > 0)
        return slice_equal(rest, slice_of(entry->owner));
    return entry->owner == NULL ||
           (slice_take_prefix(&rest, entry->owner) && (rest.len == 0 || slice_starts(rest, "/")));
}

enum record_state pod_record_get(const struct vault *vault, const char *pod, json_t **record)
{
    char *name = must_format(META_POD "%s", pod);
    enum record_state state = vault_get(vault, RECORD_META, slice_of(name), record);
    free(name);
    return state == RECORD_FOUND && json_get_integer(*record, "v") != POD_RECORD_VERSION
               ? RECORD_DAMAGED
               : state;
}

void pod_record_add(struct write_batch *batch, const char *pod, const char *session_id)
{
    char *name = must_format(META_POD "%s", pod);
    json_t *record = json_pack("{si ss sI}", "v", POD_RECORD_VERSION, "session", session_id,
                               "seen_at", (json_int_t)clock_wall());
    ENSURE(record != NULL);
    write_batch_add(batch, RECORD_META, name, record);
    json_decref(record);
    free(name);
}

void pod_bind_session(json_t *session, const char *pod, int64_t lease)
{
    char salt[SALT_SIZE];
    random_hex(salt, sizeof salt);
    (void)json_object_del(session, "token_hash");
    json_put(session, "pod", json_string(pod));
    json_put(session, "salt", json_string(salt));
    json_put(session, "lease", json_integer(lease));
    json_put(session, "renewable_until", json_integer(json_get_integer(session, "expires_at")));
    (void)pod_session_confirm(session, json_get_integer(session, "created_at") + lease);
}

bool pod_session_confirm(json_t *session, int64_t end)
{
    int64_t last_moment = session_last_moment(session);
    if (end > last_moment)
        end = last_moment;
    if (end <= json_get_integer(session, "confirmed_until"))
        return false;
    int64_t expiry = end + POD_LONGEST_PAUSE_MS;
    json_put(session, "confirmed_until", json_integer(end));
    json_put(session, "expires_at", json_integer(expiry < last_moment ? expiry : last_moment));
    return true;
}

int64_t session_serves_until(const json_t *session)
{
    int64_t end = json_get_integer(session, "expires_at");
    int64_t confirmed = json_get_integer(session, "confirmed_until");
    return json_text(session, "pod") != NULL && confirmed < end ? confirmed : end;
}

bool pod_session_is_paused(const json_t *session, int64_t now)
{
    return session_standing(session, now) == REASON_NONE && now >= session_serves_until(session);
}

bool pod_session_issue_token(json_t *session, struct slice digest, char token[SESSION_TOKEN_SIZE])
{
    uint8_t bytes[SESSION_TOKEN_SIZE / 2];
    struct slice salt = slice_of(json_text(session, "salt"));
    ENSURE(crypto_generichash(bytes, sizeof bytes, (const uint8_t *)salt.ptr, salt.len,
                              (const uint8_t *)digest.ptr, digest.len) == 0);
    sodium_bin2hex(token, SESSION_TOKEN_SIZE, bytes, sizeof bytes);
    explicit_bzero(bytes, sizeof bytes);
    if (token_hash_matches(session, "pod_hash", slice_of(token)))
        return false;
    if (json_object_get(session, "pod_hash") != NULL)
        json_put(session, "earlier_pod_hash", json_incref(json_object_get(session, "pod_hash")));
    token_hash_put(session, "pod_hash", slice_of(token));
    return true;
}

bool pod_session_has_token(const json_t *session, struct slice token)
{
    return token_hash_matches(session, "pod_hash", token) ||
           token_hash_matches(session, "earlier_pod_hash", token);
}

bool pod_check_request(const struct session_request *request, const struct config *config,
                       const char *tenant, struct error *error)
{
    if (!pod_is_valid(slice_of(request->pod)))
        return FAIL(error, "a pod is written NAMESPACE/SERVICE_ACCOUNT/UID, with the UID that "
                           "`kubectl get pod NAME -o jsonpath={.metadata.uid}` prints");
    if (request->listens || request->parent_id != NULL)
        return FAIL(error, "a pod's session has no listener and no parent: leave those out");
    const struct pod_entry *entry = pod_find_entry(config, request->pod);
    /* Another tenant's entry gets the same answer as none. */
    if (entry == NULL ||
        (tenant[0] != '\0' && (entry->owner == NULL || !owner_in_tenant(entry->owner, tenant))))
        return FAIL(error, "kubernetes.pods has no entry for that namespace and service account: "
                           "check them, or have the operator add one");
    if (entry->profile_count > 0)
        return FAIL(error, "those pods get their sessions from the policy: only an entry of "
                           "kubernetes.pods without 'profiles' waits for one");
    return pod_entry_admits(entry, request->owner) ||
           FAIL(error, "those pods are for the owner '%s' and those below it: name one of them",
                entry->owner);
}
