#include "protocol/socks/socks.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define OPEN "\5\1\0"
#define LOGIN "\5\2\0\2\1\2id\3key"
#define REPLY(code) "\5" code "\0\1\0\0\0\0\0\0"
#define TO_NAME "\5\1\0\3\7A.Test.\1\273"

/* The transcript has our answers, each request in brackets, and then what was left unread. */
static void transcribe(struct socks *socks, struct slice input, size_t step, struct buf *out)
{
    for (; input.len > 0; input = slice_skip(input, step)) {
        struct slice piece = slice_head(input, step);
        while (socks->phase != SOCKS_OVER && socks_read(socks, &piece, out) != SOCKS_MORE) {
            struct head head = {0};
            assert_true(socks_to_head(socks, &head));
            buf_printf(out, "<%.*s|%.*s|%.*s>", SLICE_ARG(head.method), SLICE_ARG(head.authority),
                       SLICE_ARG(head_value(&head, "proxy-authorization")));
            head_free(&head);
            socks_answer(socks, 200, SLICE(""), out);
        }
        buf_add(out, piece);
    }
}

static void check(bool needs_login, struct slice input, struct slice expected)
{
    for (size_t step = 1; step <= input.len; step++) {
        struct socks socks = {.needs_login = needs_login};
        struct buf out = {0};
        transcribe(&socks, input, step, &out);
        assert_int_equal(buf_len(&out), expected.len);
        assert_memory_equal(buf_slice(&out).ptr, expected.ptr, expected.len);
        socks_free(&socks);
        buf_free(&out);
    }
}

#define CHECK(needs_login, input, expected) check(needs_login, SLICE(input), SLICE(expected))

static void a_handshake_reads_the_same_in_pieces_of_any_size(void **state)
{
    (void)state;
    CHECK(
        true, LOGIN TO_NAME "more",
        "\5\2<CONNECT||Basic aWQ6a2V5>\1\0<CONNECT|a.test:443|Basic aWQ6a2V5>" REPLY("\0") "more");
    CHECK(false, "\5\2\2\0" TO_NAME, "\5\0<CONNECT|a.test:443|>" REPLY("\0"));
    CHECK(false, "\5\1\2\1\0\0", "\5\2<CONNECT||Basic Og==>\1\0");
}

static void a_host_is_valid_or_left_out(void **state)
{
    (void)state;
    CHECK(false, OPEN "\5\1\0\1\177\0\0\1\0P", "\5\0<CONNECT|127.0.0.1:80|>" REPLY("\0"));
    CHECK(false, OPEN "\5\1\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\0P",
          "\5\0<CONNECT|[::1]:80|>" REPLY("\0"));
    CHECK(false, OPEN "\5\1\0\3\3::1\0P", "\5\0<CONNECT|[::1]:80|>" REPLY("\0"));
    CHECK(false, OPEN "\5\1\0\3\3a:1\0P", "\5\0<CONNECT|:80|>" REPLY("\0"));
    CHECK(false, OPEN "\5\1\0\3\3a\0b\0P", "\5\0<CONNECT|:80|>" REPLY("\0"));
    CHECK(false, OPEN "\5\1\0\3\4a\r\nb\0P", "\5\0<CONNECT|:80|>" REPLY("\0"));
    CHECK(false, OPEN "\5\1\0\3\0\0P", "\5\0<CONNECT|:80|>" REPLY("\0"));
}

static void nothing_else_can_be_granted(void **state)
{
    (void)state;
    CHECK(true, OPEN, "<SOCKS5||>\5\377");
    CHECK(false, "\5\0", "<SOCKS5||>\5\377");
    CHECK(true, "\5\1\2\5", "\5\2<SOCKS5||>\1\1");
    CHECK(false, "\4", "<SOCKS4||>\0\133\0\0\0\0\0\0");
    CHECK(false, OPEN "\5\2\0\1\0\0\0\0\0\0", "\5\0<BIND||>" REPLY("\7"));
    CHECK(false, OPEN "\5\3\0\1\0\0\0\0\0\0", "\5\0<UDP-ASSOCIATE||>" REPLY("\7"));
    CHECK(false, OPEN "\5\1\0\2", "\5\0<SOCKS5||>" REPLY("\10"));
    CHECK(false, OPEN "\5\1\1\1", "\5\0<SOCKS5||>" REPLY("\1"));
}

static void the_longest_login_fits(void **state)
{
    (void)state;
    char bytes[3 + SOCKS_LONGEST_MESSAGE];
    struct socks socks = {.needs_login = true};
    struct buf out = {0};
    memset(bytes, 0xff, sizeof bytes);
    memcpy(bytes, (char[]){5, 1, 2, 1}, 4);
    struct slice input = slice_make(bytes, sizeof bytes);
    assert_int_equal(socks_read(&socks, &input, &out), SOCKS_ASKS_LOGIN);
    assert_int_equal(buf_len(&socks.login), 511);
    socks_free(&socks);
    buf_free(&out);
}

static void a_refusal_gets_the_fitting_code(void **state)
{
    (void)state;
    static const struct {
        const char *cause;
        unsigned status, code;
    } cases[] = {{"", 403, 2}, {"", 407, 2}, {"", 429, 2}, {"error=http_request_denied", 503, 2},
                 {"", 400, 1}, {"", 503, 1}, {"", 504, 4}, {"error=dns_error", 502, 4},
                 {"", 502, 5}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct socks socks = {0};
        struct buf out = {0};
        struct slice input = SLICE(OPEN TO_NAME);
        assert_int_equal(socks_read(&socks, &input, &out), SOCKS_ASKS_CONNECT);
        assert_false(socks_answer(&socks, cases[i].status, slice_of(cases[i].cause), &out));
        assert_int_equal(slice_at(buf_slice(&out), 3), cases[i].code);
        buf_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handshake_reads_the_same_in_pieces_of_any_size),
        cmocka_unit_test(a_host_is_valid_or_left_out),
        cmocka_unit_test(nothing_else_can_be_granted),
        cmocka_unit_test(the_longest_login_fits),
        cmocka_unit_test(a_refusal_gets_the_fitting_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
