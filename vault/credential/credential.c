#include "vault/credential/credential.h"

#include "vault/credential/client_cert.h"
#include "vault/credential/lending.h"
#include "vault/credential/ssh_key.h"
#include "vault/credential/token.h"

struct credential_key credential_key(const char *name, const char *owner)
{
    struct credential_key key;
    text_format(key.text, sizeof key.text, "%s/%s", name, owner);
    return key;
}

const char *credential_key_split(const char *key, char name[CREDENTIAL_NAME_SIZE])
{
    struct slice owner = slice_of(key);
    if (!slice_to_text(slice_cut(&owner, '/'), name, CREDENTIAL_NAME_SIZE))
        text_format(name, CREDENTIAL_NAME_SIZE, "?");
    return owner.ptr;
}

enum record_state credential_get(const struct vault *vault, const char *name, const char *owner,
                                 json_t **record)
{
    struct credential_key key = credential_key(name, owner);
    return vault_get(vault, RECORD_CREDENTIAL, slice_of(key.text), record);
}

static const char *state_of(const json_t *record, int64_t now)
{
    if (record == NULL)
        return "damaged";
    if (credential_needs_login(record, now))
        return "needs_login";
    if (client_cert_has_expired(record, now))
        return "expired";
    return kind_of(record) == KIND_PUSHED && !credential_is_usable(record, now) ? "expired" : "ok";
}

json_t *credential_describe(const char *name, const char *owner, const json_t *record, int64_t now)
{
    json_t *view = json_object();
    json_put(view, "name", json_label(name));
    json_put(view, "owner", json_label(owner));
    json_put(view, "state", json_string(state_of(record, now)));
    if (record == NULL)
        return view;
    int64_t end = json_get_integer(record, "expires_at");
    kind_describe(record, view);
    client_cert_describe(record, view);
    ssh_key_describe(record, view);
    if (lending_of(record) == LENT_IN_TENANT)
        json_put(view, "shared", json_true());
    else
        (void)json_object_del(view, "tenant");
    json_put(view, "updated_at", json_label(json_text(record, "updated_at")));
    json_put(view, "expires_at", end != 0 ? json_time(end) : json_null());
    return view;
}
