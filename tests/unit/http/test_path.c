#include "http/path.h"
#include "http/path_secrets.h"
#include "tests/unit/policies.h"

static void hidden_dot_segments_are_refused(void **state)
{
    (void)state;
    static const char *const paths[] = {
        "/a/../x",           "/a/..",           "/a/./../x",
        "/a/%2e/x",          "/a/./.;/x",       "/a/%2e%2e/x",
        "/a/.%2E/x",         "/a/%252e%252e/x", "/a/%25%32%65%25%32%65/x",
        "/a/..%2fx",         "/a%2f../x",       "/a/..%5cx",
        "/a/..%255cx",       "/a/..\\x",        "/a/..;/x",
        "/a/..;b=c/x",       "/a/..%3b/x",      "/a/..%3fx",
        "/a/..%23",          "/a/..%20/x",      "/a/.%09./x",
        "/a/%c0%ae%c0%ae/x", "/a/..%c0%afx",    "/a/%ef%bc%8e%ef%bc%8e/x",
        "/a/\xe2\x80\xa5/x", "/a;b%2f..",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (path_is_valid(slice_of(paths[i])))
            fail_msg("accepted %s", paths[i]);
    }
}

static void malformed_paths_are_refused(void **state)
{
    (void)state;
    static const char *const paths[] = {
        "",   "a",   "*",    "/a b",    "/a\t",  "/a?b",    "/a#b",         "/a\\b",
        "/%", "/%2", "/%zz", "/%u002e", "/a%00", "/a%2500", "/%2525252541",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (path_is_valid(slice_of(paths[i])))
            fail_msg("accepted '%s'", paths[i]);
    }
}

static void ordinary_paths_pass(void **state)
{
    (void)state;
    static const char *const paths[] = {
        "/",      "//",      "/@scope%2fname", "/.well-known/x", "/compare/a...b", "/a..b/..c/d..",
        "/...",   "/100%25", "/a%20b",         "/caf%C3%A9",     "/caf\xc3\xa9",   "/a;v=1",
        "/%252F", "/%20",    "/a/./x",         "/././.",
    };
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (!path_is_valid(slice_of(paths[i])))
            fail_msg("refused %s", paths[i]);
    }
}

static void readings_combine(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/%61;x//b", "/a/b"},
        {"/./a/././/b/.", "/a/b/"},
        {"/a%2fb/%63", "/a%2fb/c"},
        {"/a%2fb/%63", "/a/b/c"},
        {"/a%255cb", "/a/b"},
        {"/a;x%2fy/b", "/a/b"},
        {"/a%3bx/b", "/a/b"},
        {"/a%3f/b", "/a"},
        {"/%c5%bfecret", "/secret"},
        {"*", "/"},
        {"/fetch/https%3A%2F%2Fa.test%2Fb%3Fc%3D%2520", "/fetch/https:/a.test/b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct readings readings;
        bool found = false;
        assert_true(readings_find(&readings, slice_of(cases[i][0])));
        for (size_t r = 0; r < readings.count; r++)
            found |= slice_is(readings.items[r], cases[i][1]);
        readings_free(&readings);
        if (!found)
            fail_msg("%s is not read as %s", cases[i][0], cases[i][1]);
    }
}

static bool pattern_matches(const char *pattern, struct slice path)
{
    struct arena arena = {0};
    struct glob glob;
    struct error error;
    assert_true(glob_compile(&glob, slice_of(pattern), &(struct param_specs){0}, &arena, &error));
    bool matches = glob_match(&glob, NULL, path);
    assert_true(!matches || glob_match_loosely(&glob, NULL, path));
    arena_free(&arena);
    return matches;
}

static void patterns_match_as_the_manual_says(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {
        {"/a/*", "/a/b", true},
        {"/a/*", "/a/", false},
        {"/a/*", "/a/b/c", false},
        {"/a/*/c", "/a//c", false},
        {"/a/**", "/a/", true},
        {"/a/**", "/a/b/c", true},
        {"/a/**", "/a", false},
        {"/a/**", "/ab", false},
        {"/**", "/", true},
        {"/a", "/A", false},
        {"/a", "/a/", false},
        {"/pkg/*.tgz", "/pkg/x.tgz", true},
        {"/pkg/*.tgz", "/pkg/x/y.tgz", false},
        {"/**/.env", "/.env", true},
        {"/**/.env", "/a/b/.env", true},
        {"/**/.env", "/a.env", false},
        {"/@s%2fn", "/@s%2Fn", true},
        {"/@s%2fn", "/@s/n", false},
        {"/%2A", "/x", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (pattern_matches(cases[i].pattern, slice_of(cases[i].path)) != cases[i].matches)
            fail_msg("%s against %s", cases[i].pattern, cases[i].path);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): the obvious matcher, for short inputs. */
static bool backtrack(const char *pattern, const char *path)
{
    if (pattern[0] != '*')
        return pattern[0] == path[0] && (path[0] == '\0' || backtrack(pattern + 1, path + 1));
    bool deep = pattern[1] == '*';
    const char *rest = pattern + (deep ? 2 : 1);
    bool whole = pattern[-1] == '/' && (rest[0] == '/' || rest[0] == '\0');
    if (deep && whole && rest[0] == '/' && backtrack(rest + 1, path))
        return true;
    for (size_t taken = 0;; taken++) {
        if ((taken > 0 || deep || !whole) && backtrack(rest, path + taken))
            return true;
        if (path[taken] == '\0' || (!deep && path[taken] == '/'))
            return false;
    }
}

static void matching_agrees_with_backtracking(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a", "b", "/", "*/", "*a", "**/", "**b"};
    static const char *const endings[] = {"", "*", "**"};
    size_t matches = 0;
    for (int round = 0; round < 10000; round++) {
        struct buf pattern = {0};
        char path[10] = "/";
        buf_add_byte(&pattern, '/');
        for (size_t count = roll(5); count > 0; count--)
            buf_add_text(&pattern, PICK(pieces));
        buf_add_text(&pattern, PICK(endings));
        for (size_t i = roll(9); i > 0; i--)
            path[i] = "ab/"[roll(3)];
        bool expected = backtrack(buf_text(&pattern), path);
        if (pattern_matches(buf_text(&pattern), slice_of(path)) != expected)
            fail_msg("%s against %s", buf_text(&pattern), path);
        matches += expected;
        buf_free(&pattern);
    }
    assert_true(matches > 500);
}

/* A backtracking matcher would not finish this. */
static void a_hostile_path_is_matched_to_the_end(void **state)
{
    (void)state;
    static char path[16384];
    memset(path, 'a', sizeof path);
    path[0] = '/';
    const char *pattern = "/**a*a**a*a**a*a**a*a**a*a**a*a**b";
    assert_false(pattern_matches(pattern, slice_make(path, sizeof path)));
    path[sizeof path - 1] = 'b';
    assert_true(pattern_matches(pattern, slice_make(path, sizeof path)));
}

static void a_random_segment_is_masked_only_after_a_word_that_announces_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/hooks/a1b2c3d4e5f6g7h8i9", "/hooks/***"},
        {"//Services/team/a1b2c3d4e5f6g7h8i9?a=b", "//Services/team/***?a=b"},
        {"/%53ECRET/a1b2c3d4e5f6g7h8i9", "/%53ECRET/***"},
        {"/hooked/a1b2c3d4e5f6g7h8i9", ""},
        {"/a1b2c3d4e5f6g7h8i9/token", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf out = {0};
        assert_int_equal(path_mask_secrets(&out, SLICE("a.test"), slice_of(cases[i][0])),
                         cases[i][1][0] != '\0');
        assert_string_equal(buf_text(&out), cases[i][1]);
        buf_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hidden_dot_segments_are_refused),
        cmocka_unit_test(malformed_paths_are_refused),
        cmocka_unit_test(ordinary_paths_pass),
        cmocka_unit_test(readings_combine),
        cmocka_unit_test(patterns_match_as_the_manual_says),
        cmocka_unit_test(matching_agrees_with_backtracking),
        cmocka_unit_test(a_hostile_path_is_matched_to_the_end),
        cmocka_unit_test(a_random_segment_is_masked_only_after_a_word_that_announces_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
