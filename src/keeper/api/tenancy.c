#include "keeper/api/tenancy.h"

static bool is_of_tenant(const struct call *call, const json_t *object)
{
    const char *owner = json_text(object, "owner");
    return owner != NULL && owner_in_tenant(owner, call_tenant(call));
}

bool tenancy_shows_record(const struct call *call, enum record_kind kind, const char *name)
{
    if (!call_has_tenant(call))
        return true;
    json_t *record = NULL;
    (void)vault_get(call->keeper->vault, kind, slice_of(name), &record);
    struct slice user = slice_of(json_text(record, "tenant"));
    bool shows = kind == RECORD_CLIENT
                     ? slice_is(user, call_tenant(call)) || slice_is(user, EVERY_TENANT)
                     : is_of_tenant(call, record);
    json_decref(record);
    return shows;
}

bool tenancy_shows_item(const struct call *call, const json_t *item)
{
    return !call_has_tenant(call) || call->route->tenancy != TENANCY_LISTING ||
           is_of_tenant(call, item);
}

struct index_walk tenancy_walk(const struct call *call, enum record_kind kind, const char *owner)
{
    if (slice_of(owner).len > 0)
        return (struct index_walk){kind, GROUP_OWNER, .detail = owner};
    if (call_has_tenant(call))
        return (struct index_walk){kind, GROUP_TENANT, .detail = call_tenant(call)};
    return (struct index_walk){kind, .group = GROUP_ALL};
}

/* The handler then answers as it does for any id that never existed, as it is the same call. */
static void hide_foreign(const struct call *call, enum record_kind kind, char name[OWNER_SIZE])
{
    if (name[0] != '\0' && !tenancy_shows_record(call, kind, name))
        text_format(name, OWNER_SIZE, NAME_OF_NOTHING);
}

/* The refusal depends on the name alone, so it does not tell whether there is such an owner. */
static bool check_owner(struct call *call, const char *owner)
{
    const char *tenant = call_tenant(call);
    if (owner == NULL || owner_in_tenant(owner, tenant))
        return true;
    struct error error;
    error_format(&error, "this token is for the owner '%s' and those that start with '%s/'", tenant,
                 tenant);
    call_refuse(call, 403, "wrong_tenant", error.text);
    return false;
}

static bool require_owner(struct call *call)
{
    if (call->owner[0] != '\0')
        return true;
    call_refuse(call, 403, "wrong_tenant",
                "without an owner this would bind every tenant: name the owner that it is for");
    return false;
}

static void confine_new_session(struct call *call)
{
    const char *parent = json_text(call->body, "parent");
    const json_t *owner = json_object_get(call->body, "owner");
    if (parent != NULL && !tenancy_shows_record(call, RECORD_SESSION, parent))
        json_put(call->body, "parent", json_string(NAME_OF_NOTHING));
    if (parent == NULL && json_is_object(call->body) && (owner == NULL || json_is_null(owner)))
        json_put(call->body, "owner", json_string(call_tenant(call)));
}

bool tenancy_confine(struct call *call)
{
    if (!call_has_tenant(call))
        return true;
    if (!check_owner(call, call->owner[0] != '\0' ? call->owner : NULL) ||
        !check_owner(call, json_text(call->body, "owner")))
        return false;
    hide_foreign(call, RECORD_SESSION, call->session);
    switch (call->route->tenancy) {
    case TENANCY_CLOSED:
        break;
    case TENANCY_PUBLIC:
    case TENANCY_LISTING:
    case TENANCY_BY_HANDLER:
        return true;
    case TENANCY_OWNER:
        if (call->owner[0] == '\0')
            text_format(call->owner, sizeof call->owner, "%s", call_tenant(call));
        return true;
    case TENANCY_NAMED_OWNER:
        return require_owner(call);
    case TENANCY_OWNER_IN_PATH:
        return check_owner(call, call->item);
    case TENANCY_NEW_SESSION:
        confine_new_session(call);
        return true;
    case TENANCY_SESSION:
        hide_foreign(call, RECORD_SESSION, call->item);
        return true;
    case TENANCY_APPROVAL:
        hide_foreign(call, RECORD_APPROVAL, call->item);
        return true;
    case TENANCY_PIN:
        hide_foreign(call, RECORD_PIN, call->item);
        return true;
    }
    call_refuse(call, 403, "wrong_tenant", "this route is not open to a tenant's token");
    return false;
}
