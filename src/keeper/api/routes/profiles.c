/* Stores, shows and removes profiles. The call's `owner` is the tenant, or "" for none. */
#include "keeper/api/routes/routes.h"
#include "keeper/api/tenancy.h"
#include "keeper/sessions/stored_profiles.h"

static struct credential_key key_of(const struct call *call)
{
    return credential_key(call->item, call->owner);
}

static json_t *describe(const char *name, const char *tenant, const json_t *record)
{
    bool is_readable = stored_profile_source(record) != NULL;
    return json_pack("{so so ss so}", "name", json_label(name), "tenant", json_label(tenant),
                     "state", is_readable ? "ok" : "damaged", "updated_at",
                     is_readable ? json_time(json_get_integer(record, "updated_at")) : json_null());
}

static void describe_compiled(json_t *view, const struct profile *profile)
{
    json_put(view, "digest", json_string(profile->digest));
    json_put(view, "rules", json_integer((json_int_t)profile->rules.count));
}

/* A listing compiles nothing, since a page of hostile profiles would hold up the keeper. */
static json_t *describe_listed(const struct call *call, enum record_kind kind, const char *key)
{
    char name[CREDENTIAL_NAME_SIZE];
    json_t *record = NULL;
    const char *tenant = credential_key_split(key, name);
    (void)vault_get(call->keeper->vault, kind, slice_of(key), &record);
    json_t *view = describe(name, tenant, record);
    json_decref(record);
    return view;
}

static void route_profile_list(struct call *call)
{
    struct listing listing = listing_begin(call);
    struct index_walk walk = tenancy_walk(call, RECORD_STORED_PROFILE, call->owner);
    listing_add_groups(&listing, &walk, 1, describe_listed);
    if (listing_end(&listing))
        call_finish(call);
}

static void record_change(struct call *call)
{
    const struct audit_field fields[] = {
        AUDIT_TEXT("profile", call->item),
        AUDIT_TEXT("tenant", json_text(call->reply, "tenant")),
        AUDIT_TEXT("profile_digest", json_text(call->reply, "digest")),
    };
    recorder_event(call->keeper->recorder, call->body != NULL ? "profile_put" : "profile_remove",
                   fields, COUNT_OF(fields));
}

/* No name may mean two profiles for one owner. A tenant is never told of another's. */
static bool check_name_is_free(const struct call *call, struct error *error)
{
    const struct vault *vault = call->keeper->vault;
    struct credential_key common = credential_key(call->item, "");
    bool is_common = vault_has(vault, RECORD_STORED_PROFILE, slice_of(common.text));
    struct index_walk walk = {RECORD_STORED_PROFILE, GROUP_NAME, .detail = call->item};
    if (config_find_profile(call->keeper->config, slice_of(call->item)) != NULL)
        return FAIL(error, "the policy file has a profile of that name: choose another");
    if (call->owner[0] != '\0')
        return !is_common ||
               FAIL(error, "a profile of that name is stored for every owner: choose another");
    return is_common || !index_walk_next(vault, &walk) ||
           FAIL(error, "tenant '%s' has a profile of that name: choose another",
                strchr(walk.name, '/') + 1);
}

static void warn_of_limits(struct call *call, const struct profile *profile)
{
    const struct tenant *tenant = stored_profile_tenant(call->keeper->config, profile);
    json_put(call->reply, "warnings", json_array());
    for (size_t i = 0; tenant != NULL && i < profile->rules.count; i++) {
        const struct rule *rule = &profile->rules.rules[i];
        if (rule->patterns > tenant->patterns && !rule->passthrough) {
            call_warn(call,
                      "%s:%u:%u: the policy gives this tenant 'patterns: %s', which binds rule "
                      "'%s' and any other that asks for less",
                      profile->name, rule->at.line, rule->at.column,
                      tenant->patterns == PATTERNS_BLOCK ? "block" : "log", rule->name);
            return;
        }
    }
}

static void store(struct call *call, const struct profile *profile, struct slice source)
{
    struct credential_key key = key_of(call);
    json_t *record = stored_profile_make_record(source);
    bool exists = vault_has(call->keeper->vault, RECORD_STORED_PROFILE, slice_of(key.text));
    call_set_reply(call, exists ? 200 : 201, describe(call->item, call->owner, record));
    describe_compiled(call->reply, profile);
    json_put(call->reply, "replaced", json_boolean(exists));
    warn_of_limits(call, profile);
    call_commit(call, &(struct vault_change){RECORD_STORED_PROFILE, key.text, record}, 1,
                record_change, NULL);
    json_decref(record);
}

static bool check_name(const char *name, struct error *error)
{
    return credential_check_name(name, error) ||
           FAIL(error,
                "a profile's name is up to %d letters, digits, '_', '.' and '-', and starts with a "
                "letter or a digit",
                CREDENTIAL_NAME_SIZE - 1);
}

static void route_profile_put(struct call *call)
{
    struct error error;
    const struct config *config = keeper_config(call->keeper, &error);
    if (config == NULL) {
        call_refuse(call, 503, "not_ready", error.text);
        return;
    }
    const struct stored_profile stored = {call->item, call->owner,
                                          slice_of(json_text(call->body, DOCUMENT_MEMBER))};
    struct profile *profile =
        check_name(call->item, &error) ? stored_profile_compile(&stored, config, &error) : NULL;
    if (profile == NULL)
        call_refuse(call, 400, "bad_request", error.text);
    else if (!check_name_is_free(call, &error))
        call_refuse(call, 409, "name_taken", error.text);
    else
        store(call, profile, stored.source);
    profile_free(profile);
}

/* Answers 404 if there is none. */
static bool find(struct call *call, json_t **record)
{
    struct credential_key key = key_of(call);
    struct error error;
    if (credential_check_name(call->item, &error) &&
        vault_get(call->keeper->vault, RECORD_STORED_PROFILE, slice_of(key.text), record) !=
            RECORD_MISSING) {
        call_set_reply(call, 200, describe(call->item, call->owner, *record));
        return true;
    }
    call_refuse(call, 404, "no_such_profile",
                "no profile of that name is stored: see `vaultctl profile list`");
    return false;
}

static void route_profile_show(struct call *call)
{
    struct error error;
    json_t *record = NULL;
    if (!find(call, &record))
        return;
    if (stored_profile_source(record) != NULL) {
        const struct config *config = keeper_config(call->keeper, &error);
        struct profile *profile =
            config != NULL
                ? stored_profile_compile_record(record, call->item, call->owner, config, &error)
                : NULL;
        json_put(call->reply, DOCUMENT_MEMBER, json_string(stored_profile_source(record)));
        if (profile != NULL) {
            describe_compiled(call->reply, profile);
        } else {
            json_put(call->reply, "state", json_string("invalid"));
            json_put(call->reply, "problem", json_label(error.text));
        }
        profile_free(profile);
    }
    json_decref(record);
    call_finish(call);
}

static void route_profile_remove(struct call *call)
{
    struct credential_key key = key_of(call);
    json_t *record = NULL;
    if (!find(call, &record))
        return;
    json_decref(record);
    json_put(call->reply, "state", json_string("removed"));
    call_withdraw(call, &(struct vault_change){RECORD_STORED_PROFILE, key.text, NULL}, 1,
                  record_change, NULL);
}

#define OF_PROFILES (TAKES_TENANT | FOR_PROFILES)

const struct route profile_routes[] = {
    {"GET", "/v1/profiles", OF_PROFILES | TAKES_PAGE, .handle = route_profile_list,
     .tenancy = TENANCY_OWNER},
    {"GET", "/v1/profiles/", OF_PROFILES | NEEDS_POLICY, .handle = route_profile_show,
     .tenancy = TENANCY_OWNER},
    {"PUT", "/v1/profiles/",
     OF_PROFILES | TAKES_DOCUMENT | NEEDS_POLICY | RECORDS | NEEDS_WRITE_LOCK,
     .handle = route_profile_put, .tenancy = TENANCY_OWNER},
    {"DELETE", "/v1/profiles/", OF_PROFILES | RECORDS | NEEDS_WRITE_LOCK,
     .handle = route_profile_remove, .tenancy = TENANCY_OWNER},
    {0},
};
