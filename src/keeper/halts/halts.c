#include "keeper/halts/halts.h"

#include "vault/credential/lending.h"

#include <stdlib.h>

#define OF_OWNER "!"
#define OF_TENANT "*"
#define OF_TENANT_BY_OPERATOR "#"

struct halt_name halt_name(struct halt_parts parts)
{
    struct halt_name name;
    struct slice whom = parts.owner.len > 0 ? parts.owner : parts.tenant;
    const char *mark = parts.tenant.len > 0 ? OF_TENANT_BY_OPERATOR : "";
    if (parts.is_by_tenant)
        mark = parts.owner.len > 0 ? OF_OWNER : OF_TENANT;
    text_format(name.text, sizeof name.text, "%.*s%s/%.*s", SLICE_ARG(whom), mark,
                SLICE_ARG(parts.credential));
    return name;
}

/* An owner's name may hold a slash, and a credential's may not. */
static struct slice owner_in(const char *name, struct slice *credential)
{
    const char *slash = strrchr(name, '/');
    size_t length = slash != NULL ? (size_t)(slash - name) : 0;
    *credential = slice_skip(slice_of(slash), 1);
    return slice_head(slice_of(name), length);
}

struct halt_parts halt_parts(const char *name)
{
    struct halt_parts parts = {0};
    struct slice whom = owner_in(name, &parts.credential);
    parts.owner = whom;
    parts.is_by_tenant = slice_ends(whom, OF_OWNER) || slice_ends(whom, OF_TENANT);
    if (!parts.is_by_tenant && !slice_ends(whom, OF_TENANT_BY_OPERATOR))
        return parts;
    struct slice rest = slice_head(whom, whom.len - 1);
    parts.owner = slice_ends(whom, OF_OWNER) ? rest : SLICE("");
    parts.tenant = slice_cut(&rest, '/');
    return parts;
}

static json_t *json_part(struct slice part)
{
    char text[OWNER_SIZE + 1];
    text_format(text, sizeof text, "%.*s", SLICE_ARG(part));
    return json_label(text);
}

json_t *halt_record(const char *name)
{
    struct slice credential;
    json_t *record = json_object();
    json_put(record, "owner", json_part(owner_in(name, &credential)));
    json_put(record, "credential", json_part(credential));
    json_put(record, "halted_at", json_null());
    json_put(record, "by", json_null());
    json_put(record, "unknown", json_array());
    json_put(record, "unknown_count", json_integer(0));
    return record;
}

json_t *halt_describe(const char *name, const json_t *record)
{
    struct halt_parts parts = halt_parts(name);
    json_t *view = json_deep_copy(record);
    if (parts.tenant.len > 0) {
        json_put(view, "owner", json_part(parts.owner));
        json_put(view, "tenant", json_part(parts.tenant));
        json_put(view, "by_tenant", json_boolean(parts.is_by_tenant));
    }
    return view;
}

static struct halt_scope scope_of(struct halt_parts parts)
{
    return (struct halt_scope){parts.tenant, parts.owner, parts.credential};
}

struct halts *halts_load(const struct vault *vault)
{
    struct halts *halts = must_alloc(sizeof *halts);
    halts->records = json_object();
    halts->groups = json_object();
    for (struct vault_walk walk = {0}; vault_walk_next(vault, RECORD_HALT, &walk);)
        halts_set(halts, walk.name,
                  walk.record != NULL ? json_incref(walk.record) : halt_record(walk.name));
    return halts;
}

void halts_free(struct halts *halts)
{
    if (halts == NULL)
        return;
    json_decref(halts->records);
    json_decref(halts->groups);
    halt_set_free(&halts->set);
    free(halts);
}

/* A damaged name need not be UTF-8. */
static void put_or_remove(json_t *object, const char *name, json_t *value)
{
    if (value != NULL)
        ENSURE(json_object_set_nocheck(object, name, value) == 0);
    else
        (void)json_object_del(object, name);
}

static void set_in_group(struct halts *halts, const char *name, json_t *record)
{
    struct halt_parts parts = halt_parts(name);
    struct slice whose = parts.tenant.len > 0 ? parts.tenant : slice_cut(&parts.owner, '/');
    char tenant[OWNER_SIZE];
    text_format(tenant, sizeof tenant, "%.*s", SLICE_ARG(whose));
    json_t *group = json_incref(halts_of_tenant(halts, tenant));
    if (group == NULL)
        group = json_object();
    put_or_remove(group, name, record);
    put_or_remove(halts->groups, tenant, json_object_size(group) > 0 ? group : NULL);
    json_decref(group);
}

void halts_set(struct halts *halts, const char *name, json_t *record)
{
    struct halt_parts parts = halt_parts(name);
    bool was_halted = json_object_get(halts->records, name) != NULL;
    if (record != NULL && !was_halted) {
        halt_set_add(&halts->set, scope_of(parts));
        halts->operator_count += !parts.is_by_tenant;
    } else if (record == NULL && was_halted) {
        halt_set_remove(&halts->set, scope_of(parts));
        halts->operator_count -= !parts.is_by_tenant;
    }
    set_in_group(halts, name, record);
    put_or_remove(halts->records, name, record);
    json_decref(record);
}

json_t *halts_of_tenant(const struct halts *halts, const char *tenant)
{
    return json_object_get(halts->groups, tenant);
}

/* Frees LIST. */
static void send_list(struct keeper *keeper, struct buf *list, notice_done *done, void *context)
{
    ENSURE(!list->failed);
    struct ipc_message notice = {.type = IPC_SET_HALTS, .halts.list = buf_slice(list)};
    workers_notify(keeper->workers, notice, -1, done, context);
    buf_free(list);
}

void halts_announce(struct keeper *keeper, const char *name, notice_done *done, void *context)
{
    struct buf list = {0};
    halt_set_write(&keeper->halts->set, scope_of(halt_parts(name)), &list);
    send_list(keeper, &list, done, context);
}

void halts_announce_all(struct keeper *keeper)
{
    json_t *records = keeper->halts->records;
    struct buf list = {0};
    for (void *at = json_object_iter(records); at != NULL; at = json_object_iter_next(records, at))
        halt_set_write(&keeper->halts->set, scope_of(halt_parts(json_object_iter_key(at))), &list);
    send_list(keeper, &list, NULL, NULL);
}

bool halts_stop(const struct keeper *keeper, const char *owner, const char *credential)
{
    char holder[OWNER_SIZE] = "";
    if (credential != NULL)
        credential_holder(keeper->vault, credential, owner != NULL ? owner : "", holder);
    struct halt_subject subject = {slice_of(owner), slice_of(credential), slice_of(holder)};
    return halt_set_covers(&keeper->halts->set, subject);
}

bool halts_stop_credential(const struct keeper *keeper, const char *name, const char *owner)
{
    struct halt_subject subject = {slice_of(owner), slice_of(name), slice_of(owner)};
    return halt_set_covers(&keeper->halts->set, subject);
}
