#include "cli/find_profile.h"

#include "base/encode.h"
#include "client/client.h"
#include "policy/config/stored_profile.h"
#include "vault/credential/credential.h"

/* A vault that cannot be opened without a prompt counts as having none. */
static json_t *fetch(const struct paths *paths, const char *name, struct slice tenant)
{
    struct buf target = {0};
    struct error ignored;
    buf_add_text(&target, "/v1/profiles/");
    percent_encode(&target, slice_of(name));
    buf_add_text(&target, tenant.len > 0 ? "?tenant=" : "");
    percent_encode(&target, tenant);
    const struct client_request request = {"GET", buf_text(&target), .never_prompts = true};
    json_t *reply = client_call(paths, &request, &ignored);
    buf_free(&target);
    return reply;
}

const struct profile *find_profile(const struct paths *paths, const struct config *config,
                                   const char *name, const char *owner, struct profile **compiled,
                                   struct error *error)
{
    const struct profile *profile = config_require_profile(config, slice_of(name), error);
    if (profile != NULL || name[0] == '\0')
        return profile;
    json_t *reply = owner != NULL ? fetch(paths, name, owner_tenant(owner)) : NULL;
    if (reply == NULL)
        reply = fetch(paths, name, SLICE(""));
    const char *tenant = json_text(reply, "tenant");
    const struct stored_profile stored = {name, tenant != NULL ? tenant : "",
                                          slice_of(json_text(reply, "yaml"))};
    if (stored.source.len > 0)
        *compiled = stored_profile_compile(&stored, config, error);
    else if (reply != NULL)
        error_format(error, "the record of stored profile '%s' is damaged: put it again", name);
    json_decref(reply);
    return *compiled;
}
