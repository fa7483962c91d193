/* A tenant's room in the vault, and its share of the slots for renewals. */
#include "keeper/core/groups.h"
#include "keeper/core/quota.h"
#include "keeper/credentials/slots.h"
#include "tests/unit/keepers.h"

#include <stdlib.h>

static void a_sum_is_what_a_walk_adds_up(void **state)
{
    (void)state;
    static const char *const tenants[] = {"a", "ab", "b"};
    unsigned seed = 18;
    for (int step = 0; step < 150; step++) {
        const char *tenant = tenants[(size_t)rand_r(&seed) % COUNT_OF(tenants)];
        char name[32];
        struct error error;
        text_format(name, sizeof name, "g/%s/%d", tenant, rand_r(&seed) % 20);
        json_t *record =
            rand_r(&seed) % 4 != 0 ? json_pack("{si}", "value", rand_r(&seed) % 2000) : NULL;
        assert_true(vault_commit_now(
            keeper->vault, &(struct vault_change){RECORD_GUARD, name, record}, 1, &error));
        json_decref(record);
        struct index_walk walk = {RECORD_GUARD, GROUP_QUOTA, .detail = tenant};
        struct index_sum left = index_sum(keeper->vault, walk);
        while (index_walk_next(keeper->vault, &walk)) {
            left.count--;
            left.bytes -= vault_sealed(keeper->vault, RECORD_GUARD, slice_of(walk.name)).len;
            assert_int_equal(index_sum(keeper->vault, walk).count, left.count);
            assert_int_equal(index_sum(keeper->vault, walk).bytes, left.bytes);
        }
        assert_true(left.count == 0 && left.bytes == 0);
    }
}

struct crowd {
    struct slots slots;
    bool is_undeclared;
    struct claim claims[MOST_SLOTS + 1];
    char owners[MOST_SLOTS + 1][16], providers[MOST_SLOTS + 1][16];
};

/* Returns whether the claim got a slot, which it then keeps. */
static bool take(struct crowd *crowd, const char *tenant, int owner, int provider)
{
    size_t at = crowd->slots.count;
    struct claim *claim = &crowd->claims[at];
    *claim = (struct claim){.provider = crowd->providers[at], .owner = crowd->owners[at]};
    text_format(claim->tenant, sizeof claim->tenant, "%s", tenant);
    claim->is_declared = tenant[0] != '\0' && !crowd->is_undeclared;
    text_format(crowd->owners[at], sizeof crowd->owners[at], "%s/%d", tenant, owner);
    text_format(crowd->providers[at], sizeof crowd->providers[at], "%d", provider);
    bool has_room = slots_have_room(&crowd->slots, claim);
    if (has_room)
        slots_take(&crowd->slots, claim);
    return has_room;
}

static void hung_providers_leave_room_for_others(void **state)
{
    (void)state;
    static const char *const tenants[] = {"", "a", "b", "c"};
    for (int providers = 1; providers <= 200; providers *= 3) {
        struct crowd crowd = {0};
        for (size_t i = 0; i < COUNT_OF(tenants); i++) {
            for (int owner = 0; owner < 200; owner++)
                (void)take(&crowd, tenants[i], owner, owner % providers);
        }
        assert_true(take(&crowd, "same", 0, 0));
        for (int owner = 0; owner < 4; owner++)
            assert_true(take(&crowd, "other", owner, -1));
    }
}

static void one_owner_leaves_room_in_its_tenant(void **state)
{
    (void)state;
    struct crowd crowd = {0};
    for (int i = 0; i < 100; i++)
        (void)take(&crowd, "a", 0, i);
    assert_true(take(&crowd, "a", 1, 0));
    assert_false(take(&crowd, "a", 0, -1));
    const struct claim *refused = &crowd.claims[crowd.slots.count];
    slots_release(&crowd.slots, &crowd.claims[0]);
    assert_true(slots_have_room(&crowd.slots, refused));
}

static void a_slash_alone_takes_no_slots_from_an_owner(void **state)
{
    (void)state;
    struct crowd crowd = {.is_undeclared = true};
    for (int i = 0; i < 32; i++)
        assert_true(take(&crowd, "team", i / 16, i / 16));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KEEPER_TEST(a_sum_is_what_a_walk_adds_up),
        cmocka_unit_test(hung_providers_leave_room_for_others),
        cmocka_unit_test(one_owner_leaves_room_in_its_tenant),
        cmocka_unit_test(a_slash_alone_takes_no_slots_from_an_owner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
