#include "base/clock.h"
#include "base/encode.h"
#include "base/table.h"
#include "ipc/messages.h"

#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_buffer_past_its_limit_takes_nothing_more(void **state)
{
    (void)state;
    struct buf buf = {.limit = 4};
    buf_add_text(&buf, "abc");
    buf_add_text(&buf, "de");
    buf_add_text(&buf, "f");
    assert_true(buf.failed);
    assert_true(slice_is(buf_slice(&buf), "abc"));
    buf_free(&buf);
    buf_add_number(&buf, 1, 256);
    assert_true(buf.failed);
    buf_free(&buf);
}

static void a_buffer_is_a_queue(void **state)
{
    (void)state;
    struct buf buf = {0};
    uint32_t random = 1;
    size_t added = 0;
    size_t dropped = 0;
    for (int round = 0; round < 2000; round++) {
        random = random * 1664525 + 1013904223;
        for (size_t i = random >> 22; i > 0; i--)
            buf_add_byte(&buf, (uint8_t)(added++ % 251));
        size_t count = size_min(buf_len(&buf), random >> 8 & 1023);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(slice_at(buf_slice(&buf), i), dropped++ % 251);
        buf_drop(&buf, count);
    }
    assert_int_equal(buf_len(&buf), added - dropped);
    buf_free(&buf);
}

static void a_table_can_be_emptied_while_it_is_walked(void **state)
{
    (void)state;
    static int numbers[500];
    struct table table = {0};
    struct table_cursor cursor = {0};
    for (int i = 0; i < 500; i++) {
        numbers[i] = i;
        table_put(&table, slice_make(&i, sizeof i), &numbers[i]);
    }
    for (int *value; (value = table_next(&table, &cursor)) != NULL;)
        assert_ptr_equal(table_remove(&table, slice_make(value, sizeof *value)), value);
    assert_int_equal(table.count, 0);
    table_free(&table, NULL);
}

static void a_search_finds_the_first_match_at_every_distance(void **state)
{
    (void)state;
    static const char *const needles[] = {"/", "%5", "HTTP/", "Hsixteen-bytes-/",
                                          "Hseventeen-bytes/"};
    for (size_t round = 0; round < 80 * COUNT_OF(needles); round++) {
        const struct slice needle = slice_of(needles[round % COUNT_OF(needles)]);
        const size_t at = round / COUNT_OF(needles);
        struct buf text = {0};
        for (size_t i = 0; i < at; i++)
            buf_add_byte(&text, (uint8_t)(needle.len > 1 ? "H%HH/\xff/"[i % 7] : 'H'));
        assert_int_equal(slice_search(buf_slice(&text), needle), at);
        for (size_t i = 0; i < 20; i++) {
            buf_add(&text, needle);
            assert_int_equal(slice_search(buf_slice(&text), needle), at);
        }
        buf_free(&text);
    }
}

static void durations_need_units_and_cannot_overflow(void **state)
{
    (void)state;
    int64_t ms = 0;
    char text[CLOCK_TEXT_SIZE];
    assert_true(duration_parse(SLICE("90m250ms"), &ms));
    duration_format(ms, text);
    assert_string_equal(text, "1h30m250ms");
    static const char *const refused[] = {
        "", "5", "h", "1h5", "-1s", "1.5h", "99999999999999999999d"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(duration_parse(slice_of(refused[i]), &ms));
}

static void a_rate_limit_holds_one_seconds_worth(void **state)
{
    (void)state;
    struct rate_limit rate_limit = {0};
    for (int i = 0; i < 10; i++)
        assert_true(rate_limit_admit(&rate_limit, 10, 5000));
    assert_false(rate_limit_admit(&rate_limit, 10, 5099));
    assert_true(rate_limit_admit(&rate_limit, 10, 5100));
}

static void quoted_json_is_printable_ascii(void **state)
{
    (void)state;
    struct buf out = {0};
    json_quote(&out, SLICE("a\"\\\x1b\xff\0"));
    assert_string_equal(buf_text(&out), "\"a\\\"\\\\\\u001b\\u00ff\\u0000\"");
    buf_free(&out);
}

static void an_ipc_message_decodes_only_when_exactly_whole(void **state)
{
    (void)state;
    const struct ipc_message sent = {
        .type = IPC_RECORD_START, .id = 7, .record = {.path = SLICE("/a"), .outcome = 3}};
    struct ipc_message received;
    struct buf wire = {0};
    ipc_encode(&wire, &sent);
    size_t length = buf_len(&wire);
    buf_add_byte(&wire, 0);
    for (size_t cut = 0; cut <= length + 1; cut++)
        assert_int_equal(ipc_decode(slice_head(buf_slice(&wire), cut), &received), cut == length);
    assert_true(ipc_decode(slice_head(buf_slice(&wire), length), &received));
    assert_true(slice_is(received.record.path, "/a"));
    assert_int_equal(received.record.outcome, 3);
    *buf_at(&wire, 0) = IPC_TYPE_COUNT;
    assert_false(ipc_decode(slice_head(buf_slice(&wire), length), &received));
    buf_free(&wire);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_past_its_limit_takes_nothing_more),
        cmocka_unit_test(a_buffer_is_a_queue),
        cmocka_unit_test(a_table_can_be_emptied_while_it_is_walked),
        cmocka_unit_test(a_search_finds_the_first_match_at_every_distance),
        cmocka_unit_test(durations_need_units_and_cannot_overflow),
        cmocka_unit_test(a_rate_limit_holds_one_seconds_worth),
        cmocka_unit_test(quoted_json_is_printable_ascii),
        cmocka_unit_test(an_ipc_message_decodes_only_when_exactly_whole),
    };
    ENSURE(sodium_init() >= 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
