#include "tests/unit/policies.h"

static struct dest dest_from(const char *text)
{
    struct dest dest;
    struct error error;
    if (!dest_parse(slice_of(text), &dest, &error))
        fail_msg("%s: %s", text, error.text);
    return dest;
}

static void spellings_become_one(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"API.Example.COM.", "api.example.com"},
        {"https://a.test:443", "a.test"},
        {"HTTP://a.test:80", "http://a.test"},
        {"http://a.test:443", "http://a.test:443"},
        {"a.test:80", "a.test:80"},
        {"**.A.test.:8443", "**.a.test:8443"},
        {"[0:0::1]:81", "[::1]:81"},
        {"[::ffff:192.0.2.1]", "192.0.2.1"},
        {"TCP://A.test.:443", "tcp://a.test:443"},
        {"tcp://[0::1]:6379", "tcp://[::1]:6379"},
        {"postgresql://a.test", "postgres://a.test:5432"},
        {"ssh://a.test", "ssh://a.test:22"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[ENDPOINT_TEXT_SIZE];
        struct dest dest = dest_from(cases[i][0]);
        dest_format(&dest, text);
        assert_string_equal(text, cases[i][1]);
    }
}

static void malformed_destinations_are_refused(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "",
        "http://",
        "ftp://a.test",
        "a.test/",
        "u@a.test",
        "a.test:0",
        "a.test:65536",
        "a.test:",
        "a.test:*",
        "::1",
        "[::*]",
        "*a.test",
        "a*.test",
        "***.test",
        "*..test",
        ".a.test",
        "a b",
        "127.1",
        "0x7f000001",
        "10.0.0.0/8",
        "b\xc3\xbc.test",
        "*.test..",
        "*.",
        "**.",
        "api.*.",
        "http://*.:8080",
        "tcp://a.test",
        "tcp://*.a.test:1",
        "postgres://**",
        "postgres://a.test/db",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dest dest;
        struct error error;
        if (dest_parse(slice_of(cases[i]), &dest, &error))
            fail_msg("accepted '%s'", cases[i]);
    }
}

static void granting_is_narrow_and_forbidding_is_wide(void **state)
{
    (void)state;
    static const struct {
        const char *dest, *endpoint;
        bool matches, catches;
    } cases[] = {
        {"a.test", "A.test.:443", true, true},
        {"a.test", "a.test:444", false, true},
        {"a.test", "http://a.test:443", false, true},
        {"a.test:443", "http://a.test:443", false, true},
        {"a.test:443", "a.test:444", false, false},
        {"http://a.test", "http://a.test:81", false, true},
        {"http://a.test", "a.test:80", false, false},
        {"*.a.test", "x.a.test", true, true},
        {"*.a.test", "a.test", false, false},
        {"*.a.test", "nota.test", false, false},
        {"*.a.test", "x.y.a.test", false, false},
        {"**.a.test", "x.y.a.test", true, true},
        {"**.a.test", "a.test", false, false},
        {"**.a.test", "x.a.test.evil", false, false},
        {"s3.*.a.test", "s3.eu.a.test", true, true},
        {"**", "192.0.2.1", false, true},
        {"**", "[2001:db8::1]", false, true},
        {"192.0.*.*", "[::ffff:192.0.2.1]", false, true},
        {"192.0.2.1", "[::ffff:c000:201]", true, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dest dest = dest_from(cases[i].dest);
        struct endpoint to = endpoint_from(cases[i].endpoint);
        if (dest_matches(&dest, &to) != cases[i].matches ||
            dest_catches(&dest, &to) != cases[i].catches)
            fail_msg("%s against %s", cases[i].dest, cases[i].endpoint);
    }
}

static void only_its_own_scheme_grants_a_connection(void **state)
{
    (void)state;
    static const struct {
        const char *dest, *place;
        bool matches, catches;
    } cases[] = {
        {"tcp://a.test:1", "tcp://a.test:1", true, true},
        {"tcp://a.test:1", "tcp://a.test:2", false, false},
        {"a.test", "tcp://a.test:443", false, true},
        {"**", "postgres://a.test", false, true},
        {"a.test:443", "tcp://a.test:22", false, false},
        {"https://a.test", "tcp://a.test:443", false, true},
        {"https://a.test", "postgres://a.test", false, false},
        {"tcp://a.test:443", "a.test", false, true},
        {"tcp://a.test:5432", "postgres://a.test", false, true},
        {"postgres://a.test", "tcp://a.test:5432", false, true},
        {"ssh://a.test", "a.test:22", false, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dest dest = dest_from(cases[i].dest);
        struct dest place = dest_from(cases[i].place);
        struct endpoint to = dest_endpoint(&place);
        if (dest_matches(&dest, &to) != cases[i].matches ||
            dest_overlaps(&dest, &place) != cases[i].matches ||
            dest_catches(&dest, &to) != cases[i].catches)
            fail_msg("%s against %s", cases[i].dest, cases[i].place);
    }
}

static struct dest random_pattern(void)
{
    static const char *const labels[] = {"a.", "b.", "*.", "**."};
    struct buf text = {0};
    for (size_t count = 1 + roll(3); count > 0; count--)
        buf_add_text(&text, PICK(labels));
    buf_truncate(&text, buf_len(&text) - 1);
    struct dest dest = dest_from(buf_text(&text));
    buf_free(&text);
    return dest;
}

/* The name whose labels, a or b, are the bits of NUMBER below its highest. */
static struct endpoint numbered_name(unsigned number)
{
    struct buf text = {0};
    for (; number > 1; number /= 2)
        buf_add_text(&text, number % 2 == 1 ? "a." : "b.");
    struct endpoint to = endpoint_from(buf_text(&text));
    buf_free(&text);
    return to;
}

static void overlapping_agrees_with_matching(void **state)
{
    (void)state;
    size_t overlaps = 0;
    for (int round = 0; round < 300; round++) {
        struct dest outer = random_pattern();
        struct dest inner = random_pattern();
        bool shared = false;
        for (unsigned number = 2; number < 128; number++) {
            struct endpoint to = numbered_name(number);
            shared |= dest_matches(&inner, &to) && dest_matches(&outer, &to);
        }
        overlaps += shared;
        if (dest_overlaps(&outer, &inner) != shared)
            fail_msg("%s and %s", outer.host, inner.host);
    }
    assert_true(overlaps > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_become_one),
        cmocka_unit_test(malformed_destinations_are_refused),
        cmocka_unit_test(granting_is_narrow_and_forbidding_is_wide),
        cmocka_unit_test(only_its_own_scheme_grants_a_connection),
        cmocka_unit_test(overlapping_agrees_with_matching),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
