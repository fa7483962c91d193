#include "audit/diagnostic_list.h"
#include "audit/proof.h"
#include "base/encode.h"
#include "base/file.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#define LOG "audit.jsonl"

enum verdict {
    WRONG,
    INCOMPLETE,
    COMPLETE
};

static char directory[64];
static const unsigned char key_bytes[AUDIT_KEY_SIZE] = {1};
static const struct audit_key key = {7, {(const char *)key_bytes, sizeof key_bytes}};
static struct audit_public_key public_key;
static struct audit_proof proof;
static struct buf text;
static struct error error;

static int set_up(void **state)
{
    (void)state;
    text_format(directory, sizeof directory, "/tmp/vaultproxy-test-XXXXXX");
    assert_true(mkdtemp(directory) != NULL && chdir(directory) == 0 && sodium_init() >= 0);
    public_key = audit_public_key_of(&key);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    buf_free(&text);
    unlink(LOG);
    return chdir("/") != 0 || rmdir(directory) != 0;
}

/* Adds the lines of one run to the log, and leaves the whole log in `text`. */
static void run(size_t count, bool signs)
{
    struct audit_options options = {.key = key, .path = LOG, .signs = signs};
    struct audit *audit = audit_open(&options, &error);
    assert_non_null(audit);
    audit_event(audit, "startup", NULL, 0);
    for (size_t i = 0; i < count; i++)
        audit_event(audit, "test", &AUDIT_NUMBER("n", i), 1);
    audit_sign(audit);
    audit_sign(audit);
    audit_event(audit, "shutdown", NULL, 0);
    audit_free(audit);
    buf_free(&text);
    assert_true(file_read(LOG, &text, &error));
}

static enum verdict verdict(void)
{
    if (!audit_prove(&public_key, &(const char *){LOG}, 1, &proof, &error))
        return WRONG;
    return audit_proof_is_complete(&proof) ? COMPLETE : INCOMPLETE;
}

static enum verdict verdict_on(struct slice front, struct slice middle, struct slice back)
{
    int fd = open(LOG, O_WRONLY | O_CLOEXEC);
    assert_true(file_write_fd(fd, front) && file_write_fd(fd, middle) && file_write_fd(fd, back));
    assert_int_equal(ftruncate(fd, lseek(fd, 0, SEEK_CUR)), 0);
    close(fd);
    return verdict();
}

static void any_edit_of_one_byte_fails(void **state)
{
    (void)state;
    static const unsigned char seed[randombytes_SEEDBYTES] = {20};
    static unsigned char noise[4096];
    randombytes_buf_deterministic(noise, sizeof noise, seed);
    run(0, true);
    assert_int_equal(verdict(), COMPLETE);
    struct slice log = buf_slice(&text);
    for (size_t at = 0; at < log.len; at++) {
        /* A digit for a digit keeps the line's form, and so is the harder case. */
        uint8_t old = slice_at(log, at);
        uint8_t draw = noise[at % sizeof noise];
        int digit = ascii_hex_value(old);
        uint8_t byte = digit >= 0 && draw % 4 != 0
                           ? (uint8_t)"0123456789abcdef"[(digit + 1 + draw % 15) % 16]
                           : (uint8_t)(old ^ (1 + draw % 255));
        if (verdict_on(slice_head(log, at), slice_make(&byte, 1), slice_skip(log, at + 1)) != WRONG)
            fail_msg("byte %zu of %zu may become 0x%02x", at, log.len, byte);
    }
}

static void no_line_can_be_removed_repeated_or_moved(void **state)
{
    (void)state;
    run(3, true);
    struct slice log = buf_slice(&text);
    for (size_t at = 0; at < log.len;) {
        struct slice front = slice_head(log, at);
        struct slice rest = slice_skip(log, at);
        struct slice line = slice_head(rest, slice_find(rest, '\n') + 1);
        struct slice back = slice_skip(rest, line.len);
        bool is_inside = at > 0 && back.len > 0;
        assert_int_equal(verdict_on(front, SLICE(""), back), is_inside ? WRONG : INCOMPLETE);
        assert_int_equal(verdict_on(front, line, rest), WRONG);
        assert_true(back.len == 0 || verdict_on(front, back, line) == WRONG);
        assert_int_not_equal(verdict_on(front, SLICE(""), SLICE("")), COMPLETE);
        assert_true(at == 0 || verdict_on(SLICE(""), SLICE(""), rest) == INCOMPLETE);
        at += line.len;
    }
}

static void a_burst_is_signed_in_spans_and_an_idle_log_is_not(void **state)
{
    (void)state;
    size_t count = (size_t)2 * AUDIT_LONGEST_SPAN;
    run(count, true);
    assert_int_equal(verdict(), COMPLETE);
    assert_int_equal(proof.lines, count + 2 + 4);
}

static void a_start_signs_only_the_earlier_lines_whose_macs_are_good(void **state)
{
    (void)state;
    run(3, false);
    assert_int_equal(verdict(), WRONG);
    assert_non_null(strstr(error.text, "no line is signed"));
    size_t length = buf_len(&text);
    run(0, true);
    assert_int_equal(verdict(), COMPLETE);

    *buf_at(&text, slice_search(buf_slice(&text), SLICE("\"n\":1")) + 4) = '9';
    (void)verdict_on(slice_head(buf_slice(&text), length), SLICE(""), SLICE(""));
    run(0, true);
    assert_int_equal(verdict(), INCOMPLETE);
    assert_int_equal(proof.lines - proof.signed_lines, 3);
}

static void diagnostics_beside_a_run_that_listed_none_are_only_counted(void **state)
{
    (void)state;
    run(0, true);
    struct slice diagnostic = SLICE("{\"event\":\"diagnostic\"}\n");
    assert_int_equal(verdict_on(diagnostic, buf_slice(&text), diagnostic), COMPLETE);
    assert_true(proof.has_older_run && proof.diagnostics == 2 && proof.signed_diagnostics == 0);
}

/* Each letter stands for a diagnostic, and a later letter has an earlier time. */
static void add_diagnostic(struct buf *out, char letter)
{
    buf_printf(out, "{\"ts\":\"2030-01-01T00:00:00.%03dZ\",\"event\":\"diagnostic\"}",
               'z' - letter);
}

static void list_diagnostics(struct audit *audit, const char *letters)
{
    for (; *letters != '\0'; letters++) {
        struct buf line = {0};
        struct buf hashes = {0};
        add_diagnostic(&line, *letters);
        struct audit_hash hash = audit_hash_diagnostic(buf_slice(&line));
        buf_add_text(&hashes, "[\"");
        hex_encode(&hashes, slice_make(&hash, sizeof hash));
        buf_add_text(&hashes, "\"]");
        audit_event(audit, AUDIT_DIAGNOSTICS_EVENT,
                    &(struct audit_field){"hashes", buf_slice(&hashes), .is_json = true}, 1);
        buf_free(&line);
        buf_free(&hashes);
    }
}

static void write_diagnostics(const char *path, const char *letters)
{
    struct buf lines = {0};
    for (; *letters != '\0'; letters++) {
        add_diagnostic(&lines, *letters);
        buf_add_byte(&lines, '\n');
    }
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_true(file_write_fd(fd, buf_slice(&lines)));
    close(fd);
    buf_free(&lines);
}

static void rotation_and_clocks_do_not_make_honest_diagnostics_wrong(void **state)
{
    (void)state;
    static const struct {
        const char *listed, *older, *newer;
        bool has_head;
        enum verdict verdict;
    } cases[] = {
        {"abcd", "ab", "cd", true, COMPLETE},  {"aab", "a", "ab", true, COMPLETE},
        {"abc", "", "bc", false, INCOMPLETE},  {"a", "", "x", false, INCOMPLETE},
        {"ab", "", "xb", false, INCOMPLETE},   {"aaab", "", "ab", false, INCOMPLETE},
        {"abac", "a", "c", false, INCOMPLETE}, {"abc", "", "bc", true, WRONG},
        {"a", "", "x", true, WRONG},           {"abc", "a", "c", false, WRONG},
        {"abc", "", "bac", false, INCOMPLETE}, {"abc", "", "acb", false, WRONG},
        {"abcd", "ac", "bd", true, WRONG},     {"aab", "", "ax", false, WRONG},
    };
    const char *const paths[] = {LOG, "1", "2"};
    size_t misjudged = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        unlink(LOG);
        struct audit *audit =
            audit_open(&(struct audit_options){.key = key, .path = LOG, .signs = true}, &error);
        audit_event(audit, "startup",
                    &(struct audit_field){AUDIT_LISTS_DIAGNOSTICS, SLICE("true"), .is_json = true},
                    1);
        audit_sign(audit);
        list_diagnostics(audit, cases[i].listed);
        audit_event(audit, "shutdown", NULL, 0);
        audit_free(audit);
        buf_free(&text);
        assert_true(file_read(LOG, &text, &error));
        struct slice log = buf_slice(&text);
        if (!cases[i].has_head)
            (void)slice_cut(&log, '\n');
        (void)verdict_on(log, SLICE(""), SLICE(""));
        write_diagnostics("2", cases[i].older);
        write_diagnostics("1", cases[i].newer);
        enum verdict got = WRONG;
        if (audit_prove(&public_key, paths, COUNT_OF(paths), &proof, &error))
            got = audit_proof_is_complete(&proof) ? COMPLETE : INCOMPLETE;
        if (got != cases[i].verdict)
            print_error("case %zu is judged %d\n", i, (int)got);
        misjudged += got != cases[i].verdict;
    }
    assert_true(unlink("1") == 0 && unlink("2") == 0);
    assert_int_equal(misjudged, 0);
}

static void an_inner_object_may_have_the_names_of_a_lines_members(void **state)
{
    (void)state;
    struct audit_link link = audit_link_new();
    struct audit_line line;
    assert_true(
        audit_line_write(&text, &key, &link, "request",
                         SLICE(",\"tags\":{\"a\":\"b\",\"key\":\"c\",\"check\":\"12345678\"}")));
    assert_true(audit_line_read(slice_head(buf_slice(&text), buf_len(&text) - 1), &line));
    assert_true(audit_line_is_authentic(&line, &key) && !audit_line_is_signature(&line));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_edit_of_one_byte_fails),
        TEST(no_line_can_be_removed_repeated_or_moved),
        TEST(a_burst_is_signed_in_spans_and_an_idle_log_is_not),
        TEST(a_start_signs_only_the_earlier_lines_whose_macs_are_good),
        TEST(diagnostics_beside_a_run_that_listed_none_are_only_counted),
        TEST(rotation_and_clocks_do_not_make_honest_diagnostics_wrong),
        TEST(an_inner_object_may_have_the_names_of_a_lines_members),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
