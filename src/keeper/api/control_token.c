#include "keeper/api/control_token.h"

#include "base/clock.h"
#include "base/encode.h"
#include "keeper/sessions/session.h"

#define VERSION 1
/* An earlier release, which would ignore the tenant, refuses a token of this version. */
#define TENANT_VERSION 2
#define PREFIX "vpt_"
#define DIGITS 48

static const char *const scope_names[] = {"provisioning", "sessions", "approvals", "profiles",
                                          "audit"};

const char *control_token_scope_name(enum control_token_scope scope)
{
    size_t index = (size_t)__builtin_ctz(scope);
    ENSURE(index < COUNT_OF(scope_names));
    return scope_names[index];
}

/* 0 unless each of WORDS is a scope. */
static unsigned read_scopes(const json_t *words)
{
    unsigned scopes = 0;
    for (size_t i = 0; i < json_array_size(words); i++) {
        struct slice word = slice_of(json_string_value(json_array_get(words, i)));
        size_t index = 0;
        while (index < COUNT_OF(scope_names) && !slice_is(word, scope_names[index]))
            index++;
        if (index == COUNT_OF(scope_names))
            return 0;
        scopes |= 1U << index;
    }
    return scopes;
}

static json_t *write_scopes(unsigned scopes)
{
    json_t *words = json_array();
    for (size_t i = 0; i < COUNT_OF(scope_names); i++) {
        if ((scopes & 1U << i) != 0)
            json_push(words, json_string(scope_names[i]));
    }
    return words;
}

static bool check_name(const char *name, struct error *error)
{
    return credential_check_name(name, error) ||
           FAIL(error,
                "a token's name is up to %d letters, digits, '_', '.' and '-', and starts "
                "with a letter or a digit",
                CREDENTIAL_NAME_SIZE - 1);
}

bool control_token_check_tenant(const char *tenant, struct error *error)
{
    return (owner_check(tenant, error) && strchr(tenant, '/') == NULL) ||
           FAIL(error,
                "a tenant is 1 to %d letters, digits and any of _ . - @ + : | =", OWNER_SIZE - 1);
}

static bool check_request(const json_t *request, int64_t *ttl, struct error *error)
{
    static const struct json_member members[] = {
        {"scopes", JSON_ARRAY, true}, {"ttl", JSON_STRING, false}, {"tenant", JSON_STRING, false}};
    if (!json_check(request, members, COUNT_OF(members), error))
        return false;
    if (read_scopes(json_object_get(request, "scopes")) == 0)
        return FAIL(error, "a token's scopes are one or more of provisioning, sessions, approvals, "
                           "profiles, audit");
    const char *tenant = json_text(request, "tenant");
    return (tenant == NULL || control_token_check_tenant(tenant, error)) &&
           session_read_ttl(json_text(request, "ttl"), ttl, error);
}

json_t *control_token_make(const char *name, const json_t *request, struct buf *token,
                           struct error *error)
{
    int64_t ttl = 0;
    if (!check_name(name, error) || !check_request(request, &ttl, error))
        return NULL;
    char digits[DIGITS + 1];
    random_hex(digits, sizeof digits);
    buf_printf(token, PREFIX "%s_%s", digits, name);
    explicit_bzero(digits, sizeof digits);
    ENSURE(!token->failed);
    int64_t now = clock_wall();
    json_t *record = json_object();
    const char *tenant = json_text(request, "tenant");
    json_put(record, "v", json_integer(tenant != NULL ? TENANT_VERSION : VERSION));
    if (tenant != NULL)
        json_put(record, "tenant", json_string(tenant));
    token_hash_put(record, "hash", buf_slice(token));
    json_put(record, "scopes", write_scopes(read_scopes(json_object_get(request, "scopes"))));
    json_put(record, "created_at", json_integer(now));
    if (ttl != 0)
        json_put(record, "expires_at", json_integer(now + ttl));
    return record;
}

static bool is_readable(const json_t *record)
{
    bool has_tenant = slice_of(json_text(record, "tenant")).len > 0;
    return json_get_integer(record, "v") == (has_tenant ? TENANT_VERSION : VERSION);
}

static bool has_expired(const json_t *record, int64_t now)
{
    return json_get_integer(record, "expires_at") != 0 &&
           now >= json_get_integer(record, "expires_at");
}

bool control_token_identify(const struct vault *vault, struct slice token, int64_t now,
                            struct control_token *control_token)
{
    struct slice name = slice_skip(token, strlen(PREFIX) + DIGITS + 1);
    json_t *record = NULL;
    bool ok = name.len > 0 && vault_get(vault, RECORD_TOKEN, name, &record) == RECORD_FOUND &&
              is_readable(record) && token_hash_matches(record, "hash", token) &&
              !has_expired(record, now) &&
              slice_to_text(slice_of(json_text(record, "tenant")), control_token->tenant,
                            sizeof control_token->tenant) &&
              slice_to_text(name, control_token->name, sizeof control_token->name);
    control_token->scopes = ok ? read_scopes(json_object_get(record, "scopes")) : 0;
    json_decref(record);
    return ok;
}

json_t *control_token_describe(const char *name, const json_t *record)
{
    json_t *view = json_object();
    json_put(view, "name", json_label(name));
    if (!is_readable(record)) {
        json_put(view, "state", json_string("damaged"));
        return view;
    }
    int64_t end = json_get_integer(record, "expires_at");
    json_put(view, "state", json_string(has_expired(record, clock_wall()) ? "expired" : "active"));
    json_put(view, "scopes", json_incref(json_object_get(record, "scopes")));
    json_put(view, "tenant", json_label(json_text(record, "tenant")));
    json_put(view, "created_at", json_time(json_get_integer(record, "created_at")));
    json_put(view, "expires_at", end != 0 ? json_time(end) : json_null());
    return view;
}
