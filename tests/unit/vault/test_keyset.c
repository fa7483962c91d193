#include "vault/keys/keyset.h"

#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

static char directory[] = "/tmp/vp-keyset-XXXXXX";
static const struct master_source source = {.key_file = "master.key"};
static struct keyset *keyset;
static struct buf wrapped;
static struct error error;

static struct keyset *create(struct buf *out)
{
    struct master_recipe recipe = master_recipe_new(MASTER_KEY_FILE);
    struct master *master = master_obtain(&recipe, &source, true, &error);
    struct keyset *made = master != NULL ? keyset_create(master, NULL, out) : NULL;
    master_free(master);
    return made;
}

static int set_up(void **state)
{
    (void)state;
    if (mkdtemp(directory) == NULL || chdir(directory) != 0)
        return -1;
    keyset = create(&wrapped);
    return keyset != NULL ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    keyset_free(keyset);
    buf_free(&wrapped);
    return unlink(source.key_file) | rmdir(directory);
}

static bool opens(const struct keyset *with, const char *kind, const char *name,
                  struct slice sealed)
{
    struct buf plain = {0};
    bool ok = keyset_unseal(with, kind, name, sealed, &plain);
    assert_string_equal(buf_text(&plain), ok ? "the record" : "");
    buf_free(&plain);
    return ok;
}

static void a_record_opens_only_where_it_was_sealed(void **state)
{
    (void)state;
    struct buf sealed = {0};
    keyset_seal(keyset, "ab", "cd", SLICE("the record"), &sealed);
    struct keyset *again = keyset_unwrap(buf_slice(&wrapped), &source, NULL, &error);
    assert_true(opens(again, "ab", "cd", buf_slice(&sealed)));
    assert_false(opens(again, "ab", "ce", buf_slice(&sealed)));
    assert_false(opens(again, "aa", "cd", buf_slice(&sealed)));
    assert_false(opens(again, "abc", "d", buf_slice(&sealed)));
    keyset_free(again);

    struct buf other_wrapped = {0};
    struct keyset *other = create(&other_wrapped);
    assert_false(opens(other, "ab", "cd", buf_slice(&sealed)));
    keyset_free(other);
    buf_free(&other_wrapped);
    buf_free(&sealed);
}

static void flip(struct buf *bytes, size_t bit)
{
    *(uint8_t *)buf_at(bytes, bit / 8) ^= (uint8_t)(1U << bit % 8);
}

static void every_changed_bit_and_every_cut_spoils_a_record(void **state)
{
    (void)state;
    struct buf sealed = {0};
    keyset_seal(keyset, "k", "n", SLICE("the record"), &sealed);
    for (size_t bit = 0; bit < 8 * buf_len(&sealed); bit++) {
        assert_false(opens(keyset, "k", "n", slice_head(buf_slice(&sealed), bit / 8)));
        flip(&sealed, bit);
        assert_false(opens(keyset, "k", "n", buf_slice(&sealed)));
        flip(&sealed, bit);
    }
    assert_true(opens(keyset, "k", "n", buf_slice(&sealed)));
    buf_free(&sealed);
}

static void assert_damaged(struct slice bytes)
{
    assert_null(keyset_unwrap(bytes, &source, NULL, &error));
    assert_non_null(strstr(error.text, "damaged"));
}

static void damage_to_the_wrapped_keys_is_not_blamed_on_the_master_key(void **state)
{
    (void)state;
    for (size_t bit = 0; bit < 8 * buf_len(&wrapped); bit += 7) {
        assert_damaged(slice_head(buf_slice(&wrapped), bit / 8));
        flip(&wrapped, bit);
        assert_damaged(buf_slice(&wrapped));
        flip(&wrapped, bit);
    }
}

static void each_purpose_has_its_own_key_and_each_seal_its_own_nonce(void **state)
{
    (void)state;
    uint64_t id = 0;
    assert_false(slice_equal(keyset_current(keyset, KEY_FOR_DATA, &id),
                             keyset_current(keyset, KEY_FOR_AUDIT, &id)));
    struct buf first = {0};
    struct buf second = {0};
    keyset_seal(keyset, "k", "n", SLICE("the record"), &first);
    keyset_seal(keyset, "k", "n", SLICE("the record"), &second);
    assert_false(slice_equal(buf_slice(&first), buf_slice(&second)));
    buf_free(&first);
    buf_free(&second);
}

static bool recipe_survives(struct master_recipe recipe)
{
    struct buf bytes = {0};
    master_recipe_write(&recipe, &bytes);
    struct slice rest = buf_slice(&bytes);
    bool ok = master_recipe_read(&rest, &recipe);
    buf_free(&bytes);
    return ok;
}

static void a_recipe_cannot_demand_unbounded_work(void **state)
{
    (void)state;
    assert_true(recipe_survives(master_recipe_new(MASTER_PASSPHRASE)));
    assert_false(recipe_survives((struct master_recipe){MASTER_PASSPHRASE, 1000, 1 << 20, {0}}));
    assert_false(recipe_survives((struct master_recipe){MASTER_PASSPHRASE, 3, 1ULL << 40, {0}}));
    /* NOLINTNEXTLINE(*EnumCastOutOfRange): a damaged record can name no kind. */
    assert_false(recipe_survives((struct master_recipe){0}));
}

static void a_key_made_from_a_passphrase_with_its_mark_still_opens(void **state)
{
    (void)state;
    static const char exact[] = "\xef\xbb\xbf made up ";
    char path[] = "/tmp/passphrase-XXXXXX";
    struct error problem;
    struct buf stored = {0};
    struct master master = {.recipe = master_recipe_new(MASTER_PASSPHRASE)};
    master.recipe.passes = crypto_pwhash_OPSLIMIT_MIN;
    master.recipe.memory = crypto_pwhash_MEMLIMIT_MIN;
    assert_int_equal(crypto_pwhash(master.key, KEY_SIZE, exact, strlen(exact), master.recipe.salt,
                                   master.recipe.passes, master.recipe.memory,
                                   crypto_pwhash_ALG_ARGON2ID13),
                     0);
    keyset_free(keyset_create(&master, NULL, &stored));
    int fd = mkstemp(path);
    assert_true(dprintf(fd, "%s\r\n", exact) > 0);
    close(fd);

    struct keyset *opened = keyset_unwrap(
        buf_slice(&stored), &(struct master_source){.passphrase_file = path}, NULL, &problem);

    assert_int_equal(unlink(path), 0);
    assert_non_null(opened);
    keyset_free(opened);
    buf_free(&stored);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_made_from_a_passphrase_with_its_mark_still_opens),
        cmocka_unit_test(a_record_opens_only_where_it_was_sealed),
        cmocka_unit_test(every_changed_bit_and_every_cut_spoils_a_record),
        cmocka_unit_test(damage_to_the_wrapped_keys_is_not_blamed_on_the_master_key),
        cmocka_unit_test(each_purpose_has_its_own_key_and_each_seal_its_own_nonce),
        cmocka_unit_test(a_recipe_cannot_demand_unbounded_work),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
