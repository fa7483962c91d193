#include "keeper/sessions/session.h"

#include "base/clock.h"
#include "base/encode.h"
#include "keeper/sessions/pod.h"
#include "keeper/sessions/stored_profiles.h"
#include "vault/credential/credential.h"
#include "vault/credential/lending.h"

#include <sodium.h>

#define ID_PREFIX "s-"
#define HASH_SIZE crypto_generichash_BYTES

static void hash_token(struct slice token, uint8_t hash[HASH_SIZE])
{
    crypto_generichash(hash, HASH_SIZE, (const uint8_t *)token.ptr, token.len, NULL, 0);
}

static json_t *borrowing_of(const struct vault *vault, const struct profile *profile,
                            const char *owner)
{
    json_t *may_borrow = json_object();
    for (size_t i = 0; i < profile->credential_count; i++) {
        struct credential_key key = credential_key(profile->credentials[i], owner);
        json_put(may_borrow, profile->credentials[i],
                 json_boolean(!vault_has(vault, RECORD_CREDENTIAL, slice_of(key.text))));
    }
    return may_borrow;
}

/* A credential that does not open now is one that the session cannot have sent. */
static void note_damaged(const struct vault *vault, json_t *session)
{
    json_t *names = json_object_get(session, "may_borrow");
    json_t *damaged = json_object();
    for (void *at = json_object_iter(names); at != NULL; at = json_object_iter_next(names, at)) {
        json_t *record = NULL;
        if (session_credential(vault, session, json_object_iter_key(at), &record) == RECORD_DAMAGED)
            json_put(damaged, json_object_iter_key(at), json_true());
        json_decref(record);
    }
    if (json_object_size(damaged) > 0)
        json_put(session, "damaged", json_incref(damaged));
    json_decref(damaged);
}

void token_hash_put(json_t *record, const char *key, struct slice token)
{
    uint8_t hash[HASH_SIZE];
    hash_token(token, hash);
    json_put(record, key, json_bytes(slice_make(hash, sizeof hash)));
}

void session_set_token(json_t *session, const char *token)
{
    token_hash_put(session, "token_hash", slice_of(token));
}

json_t *session_make(const struct vault *vault, const struct scope *scope, const char *owner,
                     int64_t ttl, struct session_secret *secret)
{
    char digits[SESSION_ID_SIZE - sizeof ID_PREFIX + 1];
    random_hex(digits, sizeof digits);
    text_format(secret->id, sizeof secret->id, ID_PREFIX "%s", digits);
    random_hex(secret->token, sizeof secret->token);

    json_t *params = json_object();
    for (size_t i = 0; i < scope->param_count; i++)
        json_put(params, scope->params[i].name, param_json_make(scope->params[i].value));
    int64_t now = clock_wall();
    json_t *session = json_object();
    json_put(session, "owner", json_string(owner));
    json_put(session, "profile", json_string(scope->profile->name));
    json_put(session, "digest", json_string(scope->profile->digest));
    json_put(session, "rule_count", json_integer((json_int_t)scope->profile->rules.count));
    json_put(session, "params", params);
    json_put(session, "family", json_string(secret->id));
    json_put(session, "ancestors", json_array());
    json_put(session, "may_borrow", borrowing_of(vault, scope->profile, owner));
    note_damaged(vault, session);
    session_set_token(session, secret->token);
    json_put(session, "created_at", json_integer(now));
    json_put(session, "expires_at", json_integer(now + ttl));
    json_put(session, "lease", json_integer(ttl));
    json_put(session, "renewable_until", json_integer(now + scope->profile->ttl));
    return session;
}

static json_t *borrowing_within(json_t *own, const json_t *parents)
{
    json_t *may_borrow = json_object();
    for (void *at = json_object_iter(own); at != NULL; at = json_object_iter_next(own, at)) {
        const json_t *parent_may = json_object_get(parents, json_object_iter_key(at));
        if (parent_may != NULL)
            json_put(
                may_borrow, json_object_iter_key(at),
                json_boolean(json_is_true(parent_may) && json_is_true(json_object_iter_value(at))));
    }
    return may_borrow;
}

void session_adopt(json_t *session, const char *parent_id, const json_t *parent)
{
    json_t *ancestors = json_object_get(session, "ancestors");
    json_push(ancestors, json_string(parent_id));
    ENSURE(json_array_extend(ancestors, json_object_get(parent, "ancestors")) == 0);
    json_put(session, "family", json_incref(json_object_get(parent, "family")));
    json_put(session, "may_borrow",
             borrowing_within(json_object_get(session, "may_borrow"),
                              json_object_get(parent, "may_borrow")));
    stored_profile_inherit(session, parent);
    if (json_get_integer(parent, "expires_at") < json_get_integer(session, "expires_at"))
        json_put(session, "expires_at", json_integer(json_get_integer(parent, "expires_at")));
    if (session_last_moment(parent) < session_last_moment(session))
        json_put(session, "renewable_until", json_integer(session_last_moment(parent)));
}

void session_commit(struct vault *vault, const char *id, const json_t *session,
                    const json_t *family, const json_t *idempotency, const struct profile *profile,
                    store_done *done, void *context)
{
    /* A commit under way may be a sweep that removes the stored profile, so it is stored again. */
    json_t *stored = NULL;
    bool is_stored =
        vault_is_idle(vault) &&
        vault_get(vault, RECORD_PROFILE, slice_of(profile->digest), &stored) == RECORD_FOUND;
    if (!is_stored) {
        stored = json_object();
        json_put(stored, "text", json_bytes(profile->text));
        if (profile->tenant != NULL)
            json_put(stored, "tenant", json_string(profile->tenant));
    }
    struct write_batch batch = {0};
    write_batch_add(&batch, RECORD_SESSION, id, session);
    write_batch_add(&batch, RECORD_FAMILY, json_text(session, "family"), family);
    if (!is_stored)
        write_batch_add(&batch, RECORD_PROFILE, profile->digest, stored);
    if (idempotency != NULL)
        write_batch_add(&batch, RECORD_IDEMPOTENCY, json_text(session, "receipt"), idempotency);
    if (json_text(session, "pod") != NULL)
        pod_record_add(&batch, json_text(session, "pod"), id);
    (void)write_batch_commit(&batch, vault, done, context);
    json_decref(stored);
}

int64_t session_last_moment(const json_t *session)
{
    int64_t end = json_get_integer(session, "expires_at");
    int64_t ceiling = json_get_integer(session, "renewable_until");
    return ceiling > end ? ceiling : end;
}

bool session_read_ttl(const char *text, int64_t *ttl, struct error *error)
{
    return text == NULL || (duration_parse(slice_of(text), ttl) && *ttl > 0) ||
           FAIL(error, "ttl must be a duration above zero, such as 90s, 15m or 1h30m");
}

enum reason session_standing(const json_t *session, int64_t now)
{
    if (json_object_get(session, "revoked_at") != NULL)
        return REASON_SESSION_REVOKED;
    return now < json_get_integer(session, "expires_at") ? REASON_NONE : REASON_SESSION_EXPIRED;
}

enum reason session_open(const struct vault *vault, struct slice id, int64_t now,
                         struct session_record *record)
{
    *record = (struct session_record){0};
    record->state = vault_get(vault, RECORD_SESSION, id, &record->json);
    record->owner = json_text(record->json, "owner");
    record->digest = json_text(record->json, "digest");
    record->family_id = json_text(record->json, "family");
    record->expires_at = json_get_integer(record->json, "expires_at");
    if (record->state != RECORD_FOUND || !family_load(vault, record->json, &record->family))
        return REASON_SESSION_INVALID;
    return family_standing(&record->family, record->json, now);
}

void session_close(struct session_record *record)
{
    json_decref(record->json);
    family_free(&record->family);
    *record = (struct session_record){0};
}

bool token_hash_matches(const json_t *record, const char *key, struct slice token)
{
    uint8_t hash[HASH_SIZE];
    struct buf stored = {0};
    hash_token(token, hash);
    bool same = json_get_bytes(record, key, &stored) && buf_len(&stored) == HASH_SIZE &&
                sodium_memcmp(buf_slice(&stored).ptr, hash, HASH_SIZE) == 0;
    buf_free(&stored);
    return same;
}

bool session_has_token(const json_t *session, struct slice token)
{
    return token_hash_matches(session, "token_hash", token) ||
           pod_session_has_token(session, token);
}

enum record_state session_credential(const struct vault *vault, const json_t *session,
                                     const char *name, json_t **credential)
{
    const json_t *may_borrow = json_object_get(json_object_get(session, "may_borrow"), name);
    *credential = NULL;
    if (may_borrow == NULL)
        return RECORD_MISSING;
    enum record_state state = credential_resolve(vault, name, json_text(session, "owner"),
                                                 json_is_true(may_borrow), credential);
    if (state != RECORD_FOUND || !stored_profile_withholds(vault, session, name, *credential))
        return state;
    json_decref(*credential);
    *credential = NULL;
    return RECORD_MISSING;
}

bool session_profile(const struct vault *vault, const json_t *session, struct buf *out)
{
    json_t *profile = NULL;
    struct slice digest = slice_of(json_text(session, "digest"));
    bool ok = vault_get(vault, RECORD_PROFILE, digest, &profile) == RECORD_FOUND &&
              json_get_bytes(profile, "text", out);
    json_decref(profile);
    return ok;
}

struct profile *session_compile_profile(const struct vault *vault, const json_t *session,
                                        struct error *error)
{
    struct buf text = {0};
    struct profile *profile = NULL;
    if (session_profile(vault, session, &text))
        profile = profile_parse(buf_slice(&text), error);
    else
        error_format(error, "the stored copy of the session's profile is damaged");
    buf_free(&text);
    return profile;
}

static const char *state_of(const json_t *session, int64_t now)
{
    if (session == NULL)
        return "damaged";
    enum reason standing = session_standing(session, now);
    if (standing == REASON_NONE)
        return pod_session_is_paused(session, now) ? "paused" : "active";
    return standing == REASON_SESSION_REVOKED ? "revoked" : "expired";
}

json_t *session_describe(const char *id, const json_t *session, int64_t now)
{
    static const char *const times[] = {"created_at", "expires_at", "revoked_at"};
    json_t *view = json_object();
    json_put(view, "id", json_label(id));
    json_put(view, "state", json_string(state_of(session, now)));
    if (session == NULL)
        return view;
    json_put(view, "owner", json_label(json_text(session, "owner")));
    json_put(view, "profile", json_incref(json_object_get(session, "profile")));
    json_put(view, "profile_digest", json_incref(json_object_get(session, "digest")));
    json_put(view, "params", json_incref(json_object_get(session, "params")));
    json_put(
        view, "parent",
        json_label(json_string_value(json_array_get(json_object_get(session, "ancestors"), 0))));
    json_put(view, "project", json_label(json_text(session, "project")));
    if (json_text(session, "pod") != NULL) {
        json_put(view, "pod", json_label(json_text(session, "pod")));
        json_put(view, "pod_name", json_label(json_text(session, "pod_name")));
    }
    if (json_object_get(session, "tags") != NULL)
        json_put(view, "tags", json_incref(json_object_get(session, "tags")));
    json_put(view, "family", json_label(json_text(session, "family")));
    json_t *listen = json_object_get(session, "listen");
    json_put(view, "listen", listen != NULL ? json_incref(listen) : json_null());
    json_t *sources = json_object_get(session, "sources");
    json_put(view, "sources", sources != NULL ? json_incref(sources) : json_null());
    json_put(view, "renewable_until", json_time(session_last_moment(session)));
    json_t *names = json_array();
    json_t *may_borrow = json_object_get(session, "may_borrow");
    for (void *at = json_object_iter(may_borrow); at != NULL;
         at = json_object_iter_next(may_borrow, at))
        json_push(names, json_string(json_object_iter_key(at)));
    json_put(view, "credentials", names);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        int64_t time = json_get_integer(session, times[i]);
        json_put(view, times[i], time != 0 ? json_time(time) : json_null());
    }
    return view;
}
