/*
 * What store.h promises. With no arguments this tests SQLite; with the URL of an empty database and
 * a password file, PostgreSQL and its several writers. tests/e2e/storage/test_store.py runs it so.
 */
#include "base/buf.h"
#include "base/table.h"
#include "vault/store/transfer.h"

#include <event2/event.h>
#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#define FILE_NAME "vault.db"
#define ODD_NAME "it's \\ \"\xc3\xa9\"; --"

static struct database database = {.lease = 20000};
static struct event_base *base;
static struct store *store, *other;
static struct table seen; /* struct buf, by KIND/NAME */
static size_t completed, failed;
static struct error failure;

static void free_value(void *value)
{
    if (value != NULL)
        buf_free(value);
    free(value);
}

static void see(void *context, const struct store_row *row)
{
    (void)context;
    char *key = must_format("%s/%s", row->kind, row->name);
    free_value(table_remove(&seen, slice_of(key)));
    if (row->value.len > 0) {
        struct buf *value = must_alloc(sizeof *value);
        buf_add(value, row->value);
        table_put(&seen, slice_of(key), value);
    }
    free(key);
}

/* CONTEXT, unless it is NULL, gets the place in the order of completions. */
static void on_done(void *context, const struct error *error)
{
    completed++;
    failed += error != NULL;
    if (error != NULL)
        failure = *error;
    if (context != NULL)
        *(size_t *)context = completed;
}

static void await(size_t count)
{
    for (size_t goal = completed + count; completed < goal;)
        assert_int_equal(event_base_loop(base, EVLOOP_ONCE), 0);
}

static void load(struct store *from)
{
    table_free(&seen, free_value);
    from->backend->load(from, see, on_done, NULL);
    await(1);
}

static struct store *open_store(enum store_mode mode)
{
    struct store *opened = database.url != NULL
                               ? store_open_postgres(base, &database, mode, &failure)
                               : store_open_sqlite(base, FILE_NAME, mode, &failure);
    ENSURE(opened != NULL);
    load(opened);
    assert_int_equal(failed, 0);
    return opened;
}

static void start_put(struct store *into, const char *name, const char *value, size_t *place)
{
    into->backend->commit(into, &(struct store_row){"k", name, slice_of(value)}, 1, on_done, place);
}

static void put(struct store *into, const char *name, const char *value)
{
    start_put(into, name, value, NULL);
    await(1);
}

static struct slice value_of(const char *key)
{
    const struct buf *value = table_get(&seen, slice_of(key));
    return value != NULL ? buf_slice(value) : SLICE("");
}

static int set_up(void **state)
{
    (void)state;
    failed = 0;
    store = open_store(STORE_CREATE);
    return seen.count == 0 ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    load(store);
    static const char *const names[] = {"a", "b", ODD_NAME};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        put(store, names[i], NULL);
    store->backend->close(store);
    if (other != NULL)
        other->backend->close(other);
    other = NULL;
    return 0;
}

static void any_bytes_come_back_after_reopening(void **state)
{
    (void)state;
    static const unsigned char seed[randombytes_SEEDBYTES];
    static char bytes[3 << 20];
    randombytes_buf_deterministic(bytes, sizeof bytes, seed);
    const struct store_row rows[] = {{"k", "a", {bytes, sizeof bytes}},
                                     {"k", ODD_NAME, SLICE("\0'")}};
    store->backend->commit(store, rows, COUNT_OF(rows), on_done, NULL);
    await(1);
    store->backend->close(store);

    store = open_store(STORE_WRITE);
    assert_int_equal(seen.count, 2);
    assert_true(slice_equal(value_of("k/a"), rows[0].value));
    assert_true(slice_equal(value_of("k/" ODD_NAME), rows[1].value));
}

static void operations_complete_in_order_and_from_the_loop(void **state)
{
    (void)state;
    size_t places[4] = {0};
    size_t before = completed;
    start_put(store, "a", "first", &places[0]);
    start_put(store, "b", "doomed", &places[1]);
    start_put(store, "a", "second", &places[2]);
    start_put(store, "b", NULL, &places[3]);
    assert_int_equal(completed, before);
    await(COUNT_OF(places));

    for (size_t i = 0; i < COUNT_OF(places); i++)
        assert_int_equal(places[i], before + i + 1);
    load(store);
    assert_true(seen.count == 1 && slice_is(value_of("k/a"), "second"));
}

static void the_last_row_of_a_name_counts(void **state)
{
    (void)state;
    const struct store_row rows[] = {
        {"k", "a", SLICE("1")}, {"k", "a", SLICE("2")}, {"k", "b", SLICE("3")}, {"k", "b", {0}}};
    store->backend->commit(store, rows, COUNT_OF(rows), on_done, NULL);
    await(1);
    load(store);
    assert_true(failed == 0 && seen.count == 1 && slice_is(value_of("k/a"), "2"));
}

static void a_reader_cannot_write(void **state)
{
    (void)state;
    other = open_store(STORE_READ);
    put(other, "a", "1");
    assert_int_equal(failed, 1);
    load(store);
    assert_int_equal(seen.count, 0);
}

static void a_transfer_fills_only_an_empty_store_and_can_be_repeated(void **state)
{
    (void)state;
    size_t count = 0;
    other = store_open_sqlite(base, "source.db", STORE_CREATE, &failure);
    put(other, "a", "1");
    put(other, "b", "2");
    for (int i = 0; i < 2; i++)
        assert_true(store_transfer(base, other, store, &count, &failure) && count == 2);

    put(other, "b", "3");
    assert_false(store_transfer(base, other, store, &count, &failure));
    load(store);
    assert_true(seen.count == 2 && slice_is(value_of("k/b"), "2"));
}

static bool on_keys(void *context, const struct store_row *rows, size_t count, bool *is_rekey,
                    struct error *error)
{
    (void)context, (void)rows, (void)count, (void)error;
    *is_rekey = false;
    return true;
}

static void on_rows(void *context, const struct store_row *rows, size_t count, bool is_whole)
{
    assert_false(is_whole);
    for (size_t i = 0; i < count; i++)
        see(context, &rows[i]);
}

static void a_commit_that_would_undo_another_s_fails(void **state)
{
    (void)state;
    other = open_store(STORE_WRITE);
    put(other, "a", "theirs");
    const struct store_row rows[] = {{"k", "b", SLICE("ours")}, {"k", "a", SLICE("ours")}};
    store->backend->commit(store, rows, COUNT_OF(rows), on_done, NULL);
    await(1);
    assert_int_equal(failed, 1);
    load(store);
    assert_true(seen.count == 1 && slice_is(value_of("k/a"), "theirs"));

    put(other, "b", "theirs");
    put(store, "a", "ours");
    assert_int_equal(failed, 1);
}

static void append_locked(void *context, const struct error *error)
{
    assert_null(error);
    char *longer = must_format("%.*s+", SLICE_ARG(value_of("k/a")));
    start_put(context, "a", longer, NULL);
    free(longer);
}

static void a_turn_sees_what_others_wrote(void **state)
{
    (void)state;
    static const struct store_follower follower = {.on_keys = on_keys, .on_rows = on_rows};
    other = open_store(STORE_WRITE);
    store->sharing->follow(store, &follower, NULL);
    put(other, "a", "theirs");

    store->sharing->lock_writes(store, append_locked, store);
    await(1);

    load(other);
    assert_true(failed == 0 && slice_is(value_of("k/a"), "theirs+"));
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(any_bytes_come_back_after_reopening),
        TEST(operations_complete_in_order_and_from_the_loop),
        TEST(the_last_row_of_a_name_counts),
        TEST(a_reader_cannot_write),
        TEST(a_transfer_fills_only_an_empty_store_and_can_be_repeated),
    };
    const struct CMUnitTest shared_tests[] = {
        TEST(a_commit_that_would_undo_another_s_fails),
        TEST(a_turn_sees_what_others_wrote),
    };
    char directory[] = "/tmp/test_store.XXXXXX";
    ENSURE(sodium_init() >= 0 && mkdtemp(directory) != NULL && chdir(directory) == 0);
    base = event_base_new();
    if (argc == 3) {
        database.url = argv[1];
        database.password_file = argv[2];
    }
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (database.url != NULL)
        failures += cmocka_run_group_tests(shared_tests, NULL, NULL);
    event_base_free(base);
    (void)unlink(FILE_NAME);
    (void)unlink("source.db");
    return failures + (rmdir(directory) != 0);
}
