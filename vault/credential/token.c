#include "vault/credential/token.h"

#include "base/clock.h"
#include "vault/oauth/schedule.h"

#include <sodium.h>

#define MOST_RETIRED 6

/* These members are sent to an origin, which could echo them. */
static const char *const sent_secrets[] = {"secret", "session_token"};

/* The version is random, so that it also differs from those of a record that this one replaced. */
void credential_new_version(json_t *record)
{
    json_put(record, "version", json_integer((int64_t)randombytes_random() + 1));
}

/* This makes a new array, since copies of a record share the old one. */
static void retire_from(json_t *record, const json_t *old)
{
    json_t *retired = json_array();
    (void)json_array_extend(retired, json_object_get(old, "retired"));
    for (size_t i = 0; i < COUNT_OF(sent_secrets); i++) {
        json_t *value = json_object_get(old, sent_secrets[i]);
        if (value != NULL)
            json_push(retired, json_incref(value));
    }
    while (json_array_size(retired) > MOST_RETIRED)
        (void)json_array_remove(retired, 0);
    json_put(record, "retired", retired);
}

void credential_retire(json_t *record)
{
    retire_from(record, record);
    for (size_t i = 0; i < COUNT_OF(sent_secrets); i++)
        (void)json_object_del(record, sent_secrets[i]);
    (void)json_object_del(record, "expires_at");
    credential_new_version(record);
}

void credential_succeed(json_t *record, const json_t *old)
{
    if (old != NULL && kind_is_renewed(kind_of(record)) && !kind_is_source(kind_of(old)))
        retire_from(record, old);
}

static void copy_member(json_t *record, const json_t *token, const char *name)
{
    if (json_text(token, name) != NULL)
        json_put(record, name, json_incref(json_object_get(token, name)));
}

void credential_adopt(json_t *record, const json_t *token, int64_t now)
{
    int64_t life = json_get_integer(token, "expires_in") * SECOND_MS;
    if (kind_of(record) == KIND_COMMAND)
        (void)!duration_parse(slice_of(json_text(record, "ttl")), &life);
    if (!json_equal(json_object_get(record, "secret"), json_object_get(token, "secret")))
        credential_retire(record);
    copy_member(record, token, "secret");
    if (kind_of(record) == KIND_REFRESH_TOKEN)
        copy_member(record, token, "refresh_token");
    if (kind_is_aws(kind_of(record))) {
        copy_member(record, token, "access_key_id");
        copy_member(record, token, "session_token");
    }
    (void)json_object_del(record, "needs_login");
    json_put(record, "obtained_at", json_integer(now));
    json_put(record, "expires_at", json_integer(life != 0 ? now + life : 0));
}

int64_t credential_good_until(const json_t *record)
{
    return schedule_good_until(json_get_integer(record, "obtained_at"),
                               json_get_integer(record, "expires_at"));
}

bool credential_is_usable(const json_t *record, int64_t now)
{
    int64_t end = credential_good_until(record);
    return kind_of(record) == KIND_CLIENT_CERT || kind_of(record) == KIND_SSH_KEY ||
           (json_text(record, "secret") != NULL && (end == 0 || now < end));
}

bool credential_can_renew(const json_t *record)
{
    enum credential_kind kind = kind_of(record);
    if (kind == KIND_PUSHED)
        return json_text(record, "client") != NULL || json_text(record, "webhook_url") != NULL;
    if (kind == KIND_REFRESH_TOKEN)
        return json_text(record, "refresh_token") != NULL;
    return kind_is_renewed(kind);
}

bool credential_needs_login(const json_t *record, int64_t now)
{
    return json_is_true(json_object_get(record, "needs_login")) ||
           (kind_of(record) == KIND_REFRESH_TOKEN && !credential_can_renew(record) &&
            !credential_is_usable(record, now));
}

bool credential_is_same_grant(const json_t *a, const json_t *b)
{
    return json_equal(json_object_get(a, "updated_at"), json_object_get(b, "updated_at"));
}
