#include "keeper/sessions/stored_profiles.h"

#include "base/clock.h"
#include "policy/profiles/login_profile.h"
#include "vault/credential/credential.h"
#include "vault/credential/kind.h"
#include "vault/credential/lending.h"

#define VERSION 1

json_t *stored_profile_make_record(struct slice source)
{
    return json_pack("{si ss% sI}", "v", VERSION, "source", source.ptr, source.len, "updated_at",
                     (json_int_t)clock_wall());
}

const char *stored_profile_source(const json_t *record)
{
    return json_get_integer(record, "v") == VERSION ? json_text(record, "source") : NULL;
}

struct profile *stored_profile_compile_record(const json_t *record, const char *name,
                                              const char *tenant, const struct config *config,
                                              struct error *error)
{
    const char *source = stored_profile_source(record);
    if (source != NULL)
        return stored_profile_compile(&(struct stored_profile){name, tenant, slice_of(source)},
                                      config, error);
    error_format(error, "its record is damaged, or from a newer version of vaultproxy");
    return NULL;
}

static bool is_listed(const struct text_list *names, const char *name)
{
    return slice_matches_any(slice_of(name), slice_is, names->items, names->count);
}

json_t *stored_profile_confine(const struct profile *profile, const struct config *config)
{
    if (profile->tenant == NULL)
        return NULL;
    const struct tenant *tenant = stored_profile_tenant(config, profile);
    json_t *confined = json_object();
    for (size_t i = 0; i < profile->credential_count; i++) {
        if (tenant == NULL || !is_listed(&tenant->credentials, profile->credentials[i]))
            json_put(confined, profile->credentials[i], json_boolean(tenant != NULL));
    }
    return confined;
}

void stored_profile_inherit(json_t *session, const json_t *parent)
{
    json_t *elders = json_object_get(parent, "confined");
    if (elders == NULL)
        return;
    if (json_object_get(session, "confined") == NULL)
        json_put(session, "confined", json_object());
    json_t *own = json_object_get(session, "confined");
    for (void *at = json_object_iter(elders); at != NULL; at = json_object_iter_next(elders, at)) {
        const char *name = json_object_iter_key(at);
        if (!json_is_true(json_object_get(own, name)))
            json_put(own, name, json_incref(json_object_iter_value(at)));
    }
}

bool stored_profile_excludes(const json_t *session, const char *name, const char *holder)
{
    return json_is_true(json_object_get(json_object_get(session, "confined"), name)) &&
           !slice_equal(owner_tenant(holder), owner_tenant(json_text(session, "owner")));
}

bool stored_profile_withholds(const struct vault *vault, const json_t *session, const char *name,
                              const json_t *credential)
{
    if (json_object_get(json_object_get(session, "confined"), name) == NULL)
        return false;
    char holder[OWNER_SIZE];
    credential_holder(vault, name, json_text(session, "owner"), holder);
    return credential_is_local(credential) || stored_profile_excludes(session, name, holder);
}

static bool is_stored(const struct vault *vault, const char *name, const char *tenant)
{
    struct error ignored;
    return credential_check_name(name, &ignored) &&
           vault_has(vault, RECORD_STORED_PROFILE, slice_of(credential_key(name, tenant).text));
}

static struct profile *load(const struct vault *vault, const struct config *config,
                            const char *name, const char *tenant, struct error *error)
{
    json_t *record = NULL;
    struct credential_key key = credential_key(name, tenant);
    (void)vault_get(vault, RECORD_STORED_PROFILE, slice_of(key.text), &record);
    struct profile *profile = stored_profile_compile_record(record, name, tenant, config, error);
    if (profile == NULL)
        error_prefix(error, "stored profile '%s' must be put again", name);
    json_decref(record);
    return profile;
}

static bool may_use(const struct config *config, const char *tenant, const char *name)
{
    const struct text_list *names = &config_tenant(config, slice_of(tenant))->profiles;
    return tenant[0] == '\0' || names->items == NULL || is_listed(names, name);
}

const struct profile *profile_for_owner(const struct vault *vault, const struct config *config,
                                        const char *name, const char *owner,
                                        struct profile **compiled, struct error *error)
{
    char tenant[OWNER_SIZE];
    ENSURE(slice_to_text(owner_tenant(owner), tenant, sizeof tenant));
    bool is_own = tenant[0] != '\0' && is_stored(vault, name, tenant);
    bool is_common = is_stored(vault, name, "");
    /* The file may have gained the name since. To choose either would surprise someone. */
    if ((is_own || is_common) && config_find_profile(config, slice_of(name)) != NULL)
        error_format(error,
                     "both the policy file and a stored profile have the name '%s': remove the "
                     "stored one, and put it under another name",
                     name);
    else if (is_own)
        *compiled = load(vault, config, name, tenant, error);
    else if (!may_use(config, tenant, name))
        error_format(error,
                     "tenant '%s' has stored no profile of that name, and the policy's `profiles` "
                     "for it lists none: see `vaultctl profile list`",
                     tenant);
    else if (is_common)
        *compiled = load(vault, config, name, "", error);
    else if (slice_starts(slice_of(name), LOGIN_PROFILE_PREFIX))
        *compiled = login_profile_compile(slice_of(name), error);
    else
        return config_require_profile(config, slice_of(name), error);
    return *compiled;
}
