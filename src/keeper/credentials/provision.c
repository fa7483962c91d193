#include "keeper/credentials/provision.h"

#include "keeper/core/groups.h"
#include "keeper/credentials/stand_ins.h"
#include "policy/rules/glob.h"
#include "state/environment.h"
#include "vault/credential/credential.h"
#include "vault/credential/kind.h"

/* The credential is checked with its registration's members, and stored without them. */
static json_t *make_registered(json_t *request, const json_t *registration, uint64_t largest_secret,
                               struct error *error)
{
    const char *own =
        json_text(request, "token_url") != NULL ? "token_url" : kind_drop_registration(request);
    if (own != NULL) {
        error_format(error, "%s comes from the client registration: leave it out", own);
        return NULL;
    }
    if (registration == NULL) {
        error_format(error,
                     "the client registration is missing or damaged: see `vaultctl client list`");
        return NULL;
    }
    kind_add_registration(request, registration);
    json_t *record = credential_make(request, largest_secret, error);
    (void)kind_drop_registration(record);
    return record;
}

static bool check_patterns(const json_t *paths, struct error *error)
{
    struct arena arena = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(paths); i++) {
        struct glob glob = {0};
        ok = glob_compile(&glob, slice_of(json_string_value(json_array_get(paths, i))),
                          &(struct param_specs){0}, &arena, error);
    }
    arena_free(&arena);
    return ok || FAIL(error, "path: %s", error->text);
}

json_t *provision_credential(const json_t *request, const json_t *registration,
                             uint64_t largest_secret, struct error *error)
{
    const char *variable = json_text(request, "env");
    if (variable != NULL && environment_is_reserved(variable)) {
        error_format(error, "a sandbox needs %s for something else: choose another env", variable);
        return NULL;
    }
    if (!stand_ins_check(request, error) ||
        !check_patterns(json_object_get(request, "path"), error))
        return NULL;
    if (json_text(request, "client") == NULL)
        return credential_make(request, largest_secret, error);
    json_t *copy = json_deep_copy(request);
    json_t *record = make_registered(copy, registration, largest_secret, error);
    json_decref(copy);
    return record;
}

static json_t *make_client(const json_t *request, uint64_t largest_secret, struct error *error)
{
    json_t *copy = json_deep_copy(request);
    (void)json_object_set_new(copy, "kind", json_string("client"));
    (void)json_object_del(copy, "tenant");
    json_t *made = kind_read_request(copy, largest_secret, error);
    bool has_url = json_text(made, "token_url") != NULL;
    json_decref(copy);
    if (made == NULL || (has_url == (json_text(made, "client_id") != NULL) &&
                         (has_url || json_text(made, "webhook_url") != NULL)))
        return made;
    error_format(error,
                 "a client registration needs token_url with client_id, or a webhook, or both");
    json_decref(made);
    return NULL;
}

json_t *provision_client(const json_t *request, uint64_t largest_secret, struct error *error)
{
    const json_t *given = json_object_get(request, "tenant");
    const char *tenant = json_is_string(given) ? json_string_value(given) : "";
    bool has_tenant = given != NULL && !json_is_null(given);
    if (has_tenant && strcmp(tenant, EVERY_TENANT) != 0 &&
        (!owner_check(tenant, error) || strchr(tenant, '/') != NULL)) {
        error_format(error, "tenant must be an owner's name with no slash, or * for every tenant");
        return NULL;
    }
    json_t *made = make_client(request, largest_secret, error);
    if (made != NULL && has_tenant)
        json_put(made, "tenant", json_string(tenant));
    return made;
}

bool registration_suits(const json_t *registration, const json_t *credential)
{
    const char *url = json_text(credential, "token_url");
    return registration != NULL &&
           (url == NULL || slice_is(slice_of(json_text(registration, "token_url")), url));
}

json_t *registration_describe(const char *name, const json_t *registration)
{
    json_t *view = json_object();
    json_put(view, "name", json_label(name));
    json_put(view, "state", json_string(registration != NULL ? "ok" : "damaged"));
    kind_describe(registration, view);
    (void)json_object_del(view, "kind");
    if (json_text(registration, "tenant") != NULL)
        json_put(view, "tenant", json_label(json_text(registration, "tenant")));
    return view;
}
