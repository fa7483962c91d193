#include "keeper/credentials/slots.h"

/* The slots that are held: by anyone, and by those who have something in common with a claim. */
struct holding {
    size_t all, provider, tenant, owner;
    size_t pair; /* both the tenant and the provider */
};

#define TIER_COUNT 4

/*
 * A claim gets a slot if what is held is below every number of some row. The first row is the usual
 * one. The second lets a tenant reach a provider that it is not yet waiting for, and the last two
 * are for tenants that hold little or nothing.
 */
static const struct holding tiers_of_tenant[TIER_COUNT] = {
    {.all = 32, .provider = 16, .tenant = 16, .owner = 8, .pair = 16},
    {.all = 64, .provider = 32, .tenant = 24, .owner = 12, .pair = 1},
    {.all = 96, .provider = 48, .tenant = 4, .owner = 4, .pair = 4},
    {.all = MOST_SLOTS, .provider = 64, .tenant = 1, .owner = 1, .pair = 1},
};

/* Owners whom nobody has made a tenant may be all that there are, so together they get more. */
static const struct holding tiers_of_others[TIER_COUNT] = {
    {.all = 32, .provider = 16, .tenant = 32, .owner = 16, .pair = 16},
    {.all = 64, .provider = 32, .tenant = 48, .owner = 16, .pair = 1},
    {.all = 96, .provider = 48, .tenant = 4, .owner = 4, .pair = 4},
    {.all = MOST_SLOTS, .provider = 64, .tenant = 1, .owner = 1, .pair = 1},
};

static struct holding count_held(const struct slots *slots, const struct claim *claim)
{
    struct holding held = {.all = slots->count};
    for (size_t i = 0; i < slots->count; i++) {
        const struct claim *other = slots->held[i];
        bool has_provider = strcmp(other->provider, claim->provider) == 0;
        bool has_tenant = strcmp(other->tenant, claim->tenant) == 0;
        held.provider += has_provider;
        held.tenant += has_tenant;
        held.pair += has_provider && has_tenant;
        held.owner += claim->owner[0] != '\0' && strcmp(other->owner, claim->owner) == 0;
    }
    return held;
}

bool slots_have_room(const struct slots *slots, const struct claim *claim)
{
    const struct holding *tiers = claim->is_declared ? tiers_of_tenant : tiers_of_others;
    struct holding held = count_held(slots, claim);
    for (const struct holding *most = tiers; most < &tiers[TIER_COUNT]; most++) {
        if (held.all < most->all && held.provider < most->provider && held.tenant < most->tenant &&
            held.owner < most->owner && held.pair < most->pair)
            return true;
    }
    return false;
}

void slots_take(struct slots *slots, const struct claim *claim)
{
    ENSURE(slots->count < MOST_SLOTS);
    slots->held[slots->count++] = claim;
}

void slots_release(struct slots *slots, const struct claim *claim)
{
    size_t at = 0;
    while (at < slots->count && slots->held[at] != claim)
        at++;
    ENSURE(at < slots->count);
    slots->held[at] = slots->held[--slots->count];
}
