#include "keeper/core/quota.h"

#include "base/clock.h"
#include "keeper/core/groups.h"

#define TIME_FORMAT "%016jx"
/* Sealing adds a header, a nonce and a tag to a record. */
#define SEALING_SIZE (5 + 24 + 16)

/* A halt may hold without being stored, so its route counts those itself. */
static const struct counted {
    enum record_kind kind;
    enum quota quota; /* QUOTA_BYTES if only their size counts */
    const char *noun, *remedy;
    bool has_ended;
} counted[] = {
    {RECORD_CREDENTIAL, QUOTA_CREDENTIALS, "credentials", .remedy = "remove some"},
    {RECORD_GUARD, QUOTA_GUARDS, "guards", .remedy = "remove some"},
    {RECORD_SESSION, QUOTA_SESSIONS, "live sessions", .remedy = "revoke some"},
    {RECORD_SESSION, QUOTA_ENDED_SESSIONS, "ended sessions", "wait, as each is kept for a day",
     .has_ended = true},
    {RECORD_STORED_PROFILE, QUOTA_PROFILES, "stored profiles", .remedy = "remove some"},
    {RECORD_APPROVAL, QUOTA_APPROVALS, "pending approvals", .remedy = "decide some"},
    {RECORD_PIN, QUOTA_PINS, "pins", .remedy = "forget some"},
    {RECORD_RETIRED_SECRETS, .quota = QUOTA_BYTES},
    {RECORD_PROFILE, .quota = QUOTA_BYTES},
    {RECORD_ACCOUNT, .quota = QUOTA_BYTES},
};

void quota_file(const struct filing *filing, const char *owner, int64_t until)
{
    char tenant[OWNER_SIZE];
    char position[POSITION_SIZE];
    text_format(position, sizeof position, TIME_FORMAT "%s", (uintmax_t)until, filing->name);
    if (slice_to_text(owner_tenant(owner), tenant, sizeof tenant) && tenant[0] != '\0')
        filing_add(filing, GROUP_QUOTA, tenant, position, until);
}

static struct index_sum sum_after(const struct vault *vault, enum record_kind kind,
                                  const char *tenant, const char *position)
{
    return index_sum(vault, (struct index_walk){kind, GROUP_QUOTA, tenant, .position = position});
}

static uint64_t count_stored(const struct vault *vault, const char *tenant,
                             const struct counted *row)
{
    char soon[POSITION_SIZE];
    text_format(soon, sizeof soon, TIME_FORMAT, (uintmax_t)clock_wall() + 1);
    uint64_t live = sum_after(vault, row->kind, tenant, soon).count;
    return row->has_ended ? sum_after(vault, row->kind, tenant, NULL).count - live : live;
}

static uint64_t bytes_stored(const struct vault *vault, const char *tenant)
{
    uint64_t bytes = 0;
    for (const struct counted *row = counted; row < &counted[COUNT_OF(counted)]; row++)
        bytes += row->has_ended ? 0 : sum_after(vault, row->kind, tenant, NULL).bytes;
    return bytes;
}

static bool check_limit(const struct config *config, const char *tenant, const struct counted *row,
                        uint64_t wanted, struct error *error)
{
    uint64_t limit = config_tenant(config, slice_of(tenant))->quota[row->quota];
    return wanted <= limit ||
           FAIL(error,
                "the quota of tenant '%s' allows %ju %s: %s, or have the operator raise quota.%s",
                tenant, (uintmax_t)limit, row->noun, row->remedy, quota_name(row->quota));
}

bool tenant_quota_check(struct keeper *keeper, const char *tenant, enum quota quota, uint64_t count,
                        uint64_t bytes, struct error *error)
{
    static const struct counted size = {.quota = QUOTA_BYTES, "stored bytes", "remove something"};
    if (tenant[0] == '\0')
        return true;
    const struct config *config = keeper_config(keeper, error);
    if (config == NULL)
        return false;
    for (const struct counted *row = counted; row < &counted[COUNT_OF(counted)]; row++) {
        if (row->quota == quota && quota != QUOTA_BYTES && count > 0 &&
            !check_limit(config, tenant, row, count_stored(keeper->vault, tenant, row) + count,
                         error))
            return false;
    }
    return bytes == 0 ||
           check_limit(config, tenant, &size, bytes_stored(keeper->vault, tenant) + bytes, error);
}

/* Returns how much larger CHANGE makes its record, or 0. */
static uint64_t growth_of(const struct vault *vault, const struct vault_change *change)
{
    struct slice name = slice_of(change->name);
    size_t old =
        vault_has(vault, change->kind, name) ? vault_sealed(vault, change->kind, name).len : 0;
    size_t new = json_dumpb(change->record, NULL, 0, JSON_COMPACT) + SEALING_SIZE;
    return new > old ? new - old : 0;
}

bool tenant_quota_check_changes(struct keeper *keeper, const char *tenant,
                                const struct vault_change *changes, size_t count,
                                struct error *error)
{
    uint64_t bytes = 0;
    for (const struct counted *row = counted; row < &counted[COUNT_OF(counted)]; row++) {
        uint64_t added = 0;
        for (const struct vault_change *at = changes; at < &changes[count]; at++) {
            if (at->kind != row->kind || at->record == NULL)
                continue;
            added += !vault_has(keeper->vault, at->kind, slice_of(at->name));
            bytes += row->has_ended ? 0 : growth_of(keeper->vault, at);
        }
        if (!tenant_quota_check(keeper, tenant, row->quota, added, 0, error))
            return false;
    }
    return tenant_quota_check(keeper, tenant, QUOTA_BYTES, 0, bytes, error);
}

void tenant_declared_for(const struct keeper *keeper, const char *owner, char tenant[OWNER_SIZE])
{
    const struct config *config = keeper->config;
    text_format(tenant, OWNER_SIZE, "%.*s", SLICE_ARG(owner_tenant(owner)));
    bool is_listed =
        config != NULL && config_tenant(config, slice_of(tenant)) != &config->tenants.defaults;
    if (!is_listed &&
        !index_has(keeper->vault, (struct index_walk){RECORD_TOKEN, GROUP_QUOTA, .detail = tenant}))
        tenant[0] = '\0';
}
