#include "policy/config/tenant.h"

#include "policy/config/config.h"
#include "policy/yaml/schemas.h"

#define EVERY_TENANT "*"

#define QUOTA(index, key, read, usual)                                                             \
    [index] = {key, read, FIELD(tenant, quota[index]), .fallback = (usual), .most = INT64_MAX}

static const struct setting quota_settings[QUOTA_COUNT] = {
    QUOTA(QUOTA_CREDENTIALS, "credentials", read_count, "10000"),
    QUOTA(QUOTA_GUARDS, "guards", read_count, "10000"),
    QUOTA(QUOTA_SESSIONS, "sessions", read_count, "10000"),
    QUOTA(QUOTA_ENDED_SESSIONS, "ended_sessions", read_count, "100000"),
    QUOTA(QUOTA_PROFILES, "profiles", read_count, "100"),
    QUOTA(QUOTA_APPROVALS, "approvals", read_count, "1000"),
    QUOTA(QUOTA_PINS, "pins", read_count, "100000"),
    QUOTA(QUOTA_HALTS, "halts", read_count, "256"),
    QUOTA(QUOTA_BYTES, "bytes", read_size, "256MiB"),
};
const struct schema quota_schema = SCHEMA("'quota'", quota_settings);

static bool read_names(struct reader *reader, struct node *node, void *field)
{
    struct text_list *list = field;
    node_make_list(reader, node);
    list->items = (const char *const *)read_each(reader, node, sizeof *list->items, read_name);
    list->count = node->count;
    return list->items != NULL;
}

static bool read_ceiling(struct reader *reader, struct node *node, void *field)
{
    return ruleset_read(field, RULE_OF_GLOBAL_ALLOW, "ceiling", reader, node);
}

static const struct setting tenant_settings[] = {
    {"budget", read_budget, FIELD(tenant, budget)},
    {"quota", read_section, WHOLE, .schema = &quota_schema},
    {"profiles", read_names, FIELD(tenant, profiles)},
    {"ceiling", read_ceiling, FIELD(tenant, ceiling)},
    {"credentials", read_names, FIELD(tenant, credentials)},
    {"patterns", read_pattern_mode, FIELD(tenant, patterns), .fallback = "block"},
    {"passthrough", read_flag, FIELD(tenant, passthrough)},
};
const struct schema tenant_schema = SCHEMA("a tenant", tenant_settings);

static bool check_name(struct reader *reader, const struct node *key)
{
    if (slice_is(key->text, EVERY_TENANT) ||
        (key->text.len > 0 && !slice_has(key->text, '*') && !slice_has(key->text, '/')))
        return true;
    return REFUSE(reader, key,
                  "write a tenant's whole name, which has no '/', or \"" EVERY_TENANT
                  "\" for all others");
}

bool read_tenants(struct reader *reader, struct node *node, void *field)
{
    struct tenants *tenants = field;
    struct node empty = {.kind = NODE_MAP, .at = node->at};
    if (!expect_map(reader, node) ||
        !schema_read(&tenant_schema, reader, &empty, &tenants->defaults))
        return false;
    for (struct node *value = node->first; value != NULL; value = value->next) {
        struct tenant *tenant = arena_must_alloc(reader->arena, 1, sizeof *tenant);
        table_put(&tenants->by_name, value->key->text, tenant);
        if (!check_name(reader, value->key) || !schema_read(&tenant_schema, reader, value, tenant))
            return false;
    }
    return true;
}

static void free_tenant(void *tenant)
{
    ruleset_free(&((struct tenant *)tenant)->ceiling);
}

void tenants_free(struct tenants *tenants)
{
    table_free(&tenants->by_name, free_tenant);
}

const char *quota_name(enum quota quota)
{
    return quota_settings[quota].key;
}

struct slice tenant_of(struct slice owner)
{
    return slice_cut(&owner, '/');
}

const struct tenant *config_tenant(const struct config *config, struct slice name)
{
    const struct tenant *tenant = table_get(&config->tenants.by_name, name);
    if (tenant == NULL)
        tenant = table_get(&config->tenants.by_name, SLICE(EVERY_TENANT));
    return tenant != NULL ? tenant : &config->tenants.defaults;
}
