/* A body that the redactor clears is neither marked nor scanned. Both are the oracles here. */
#include "tests/unit/scanning.h"

#include "base/encode.h"
#include "inspect/scan/marks.h"
#include "inspect/scan/redact.h"

#define STRIDE ((size_t)224 << 10) /* from one of the redactor's windows to the next */
#define OVERLAP ((size_t)32 << 10)
#define BY_SCAN 1U
#define BY_MARKER 2U

static const char *const types[] = {[REDACT_TEXT] = "text/plain",
                                    [REDACT_JSON] = "application/json",
                                    [REDACT_MIME] = "multipart/mixed"};

/* As `scanning.options`, but without an operator's expressions. */
static struct scan_options options;

static int setup(void **state)
{
    struct error error;
    int failed = scanning_setup(state);
    options = scanning.options;
    options.patterns = scan_patterns_new(NULL, 0, &error);
    return failed || options.patterns == NULL;
}

static int teardown(void **state)
{
    scan_patterns_release(options.patterns);
    return scanning_teardown(state);
}

static struct scan *open_scan(const struct scan_options *with, const char *name, const char *value)
{
    struct head head = {0};
    struct scan *scan = scan_new(with);
    assert_true(head_add(&head, slice_of(name), slice_of(value)));
    assert_int_equal(scan_body_open(scan, &head), SCAN_CLEAN);
    head_free(&head);
    return scan;
}

/* Redacts BODY, and returns whether SCAN may then be spared it. Frees SCAN. */
static bool clears(const struct scan_options *with, enum redact_syntax syntax, struct buf *body,
                   struct scan *scan)
{
    struct redactor *redactor = redactor_new(with, syntax);
    struct redactions made = {0};
    while (!redactor_is_done(redactor, body)) {
        assert_false(redactor_has_cleared(redactor, body, scan));
        assert_true(redactor_step(redactor, body, &made));
    }
    bool is_cleared = redactor_has_cleared(redactor, body, scan);
    assert_true(!is_cleared || made.count == 0);
    buf_free(&made.names);
    redactor_free(redactor);
    scan_free(scan);
    return is_cleared;
}

static bool scan_finds(enum redact_syntax syntax, struct slice body)
{
    struct scan *scan = open_scan(&options, "content-type", types[syntax]);
    struct buf in = {0};
    struct buf out = {0};
    buf_add(&in, body);
    while (buf_len(&in) > 0 && scan_body_run(scan, &in, &out) == SCAN_CLEAN)
        buf_free(&out);
    bool finds = scan_body_end(scan, &out) != SCAN_CLEAN || scan_finding(scan) != NULL;
    buf_free(&in);
    buf_free(&out);
    scan_free(scan);
    return finds;
}

static bool marker_finds(enum redact_syntax syntax, struct slice body)
{
    struct marker marker = {.scan = scan_new(&options),
                            .is_json = syntax == REDACT_JSON,
                            .is_mime = syntax == REDACT_MIME};
    struct buf marks = {0};
    assert_true(marker_mark(&marker, body, &marks));
    bool finds = buf_len(&marks) > 0;
    buf_free(&marks);
    scan_free(marker.scan);
    return finds;
}

/* Returns a bit for each oracle that finds something, having checked the redactor against both. */
static unsigned compare(enum redact_syntax syntax, struct buf *body)
{
    unsigned found = (scan_finds(syntax, buf_slice(body)) ? BY_SCAN : 0) |
                     (marker_finds(syntax, buf_slice(body)) ? BY_MARKER : 0);
    bool is_cleared =
        clears(&options, syntax, body, open_scan(&options, "content-type", types[syntax]));
    assert_int_equal(is_cleared, found == 0);
    buf_free(body);
    return found;
}

/* Appends a value, or all of it but a byte, in up to two encodings and perhaps JSON's besides. */
static void add_value(struct buf *out)
{
    const struct buf *const values[] = {&scanning.secret, &scanning.phrase, &scanning.token};
    struct buf text = {0};
    buf_add(&text, slice_skip(buf_slice(values[sample_below(3)]), sample_below(5) == 0));
    for (size_t level = 0; level < 3; level++) {
        struct buf spelled = {0};
        spell(&spelled, level == 2 && sample_below(2) ? AS_JSON : sample_below(SPELLING_COUNT),
              buf_slice(&text));
        buf_free(&text);
        text = spelled;
    }
    buf_add(out, buf_slice(&text));
    buf_free(&text);
}

static void test_a_body_is_cleared_only_if_nothing_would_be_masked_or_refused(void **state)
{
    (void)state;
    size_t outcomes[4] = {0};
    for (size_t round = 0; round < 900; round++) {
        struct buf body = {0};
        options.mode = round % 2 ? SCAN_BLOCK : SCAN_LOG;
        /* A backslash just before a value hides it from one reading and not from another. */
        buf_add_text(&body, "[\"a\\n ");
        sample_add(&body, "\\%= ", sample_below(3));
        add_value(&body);
        buf_add_text(&body, "\"]");
        outcomes[compare(sample_below(COUNT_OF(types)), &body)]++;
    }
    assert_true(outcomes[0] > 50 && outcomes[BY_MARKER] > 20 && outcomes[BY_SCAN | BY_MARKER] > 50);
}

static void test_what_only_one_of_the_two_finds_is_not_cleared(void **state)
{
    (void)state;
    struct buf body = {0};
    buf_add_text(&body, "[\"sk-proj-");
    sample_add(&body, SAMPLE_ALNUM, 40);
    buf_add_text(&body, STAND_IN "\"]");
    assert_int_equal(compare(REDACT_JSON, &body), BY_MARKER);

    /* This value's base64 starts with the letter of an escape. */
    const struct scan_value value = {SCAN_GUARD, "odd", SLICE("lying-behind-a-backslash")};
    options.watched = scan_watched_new(&value, 1);
    buf_add_text(&body, "[\"\\");
    base64_encode(&body, value.value);
    buf_add_text(&body, "\"]");
    assert_int_equal(compare(REDACT_JSON, &body), BY_SCAN);
    scan_watched_release(options.watched);
    options.watched = scanning.options.watched;
}

static void test_a_value_is_masked_wherever_the_windows_cut_it(void **state)
{
    (void)state;
    static const size_t edges[] = {STRIDE, STRIDE + OVERLAP, 2 * STRIDE, 2 * STRIDE + OVERLAP};
    const struct slice secret = buf_slice(&scanning.secret);
    for (size_t round = 0; round < 3 * COUNT_OF(edges); round++) {
        struct buf body = {0};
        size_t at = edges[round / 3] - secret.len / 2 * (round % 3);
        buf_printf(&body, "[\"%*s%.*s%*s\"]", (int)at - 2, "", SLICE_ARG(secret), 2 * (int)OVERLAP,
                   "");
        assert_false(clears(&options, REDACT_JSON, &body, open_scan(&options, "accept", "*/*")));
        for (size_t i = 0; i < secret.len; i++)
            assert_int_equal(*buf_at(&body, at + i), MASK_BYTE);
        buf_free(&body);
    }
}

static void test_a_scan_that_seeks_or_reads_more_is_not_spared(void **state)
{
    (void)state;
    static const char *const fields[][2] = {{"content-type", "message/rfc822"},
                                            {"content-type", "application/grpc"},
                                            {"content-encoding", "gzip"},
                                            {"content-encoding", "aws-chunked"},
                                            {"x-amz-content-sha256", "STREAMING-"}};
    const struct scan_value value = {SCAN_GUARD, "new", SLICE("a value that is guarded later")};
    struct scan_options newer = options;
    struct scan_options exempting = options;
    struct scan_options off = options;
    newer.watched = scan_watched_new(&value, 1);
    exempting.exempt = (const bool[]){true, false, false};
    off.mode = SCAN_OFF;
    const struct {
        const struct scan_options *redactor, *scan;
        bool is_spared;
    } pairs[] = {{&options, &options, true},
                 {&options, &exempting, true},
                 {&options, &off, true},
                 {&options, &newer, false},
                 {&exempting, &options, false},
                 {&off, &options, false},
                 {&options, &scanning.options, false},
                 {&scanning.options, &scanning.options, false}};
    struct buf body = {0};
    buf_add_text(&body, "Nothing in this text is sought.");
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct scan *scan = open_scan(pairs[i].scan, "accept", "*/*");
        assert_int_equal(clears(pairs[i].redactor, REDACT_TEXT, &body, scan), pairs[i].is_spared);
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        struct scan *scan = open_scan(&options, fields[i][0], fields[i][1]);
        assert_false(clears(&options, REDACT_TEXT, &body, scan));
    }
    buf_free(&body);
    scan_watched_release(newer.watched);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_body_is_cleared_only_if_nothing_would_be_masked_or_refused),
        cmocka_unit_test(test_what_only_one_of_the_two_finds_is_not_cleared),
        cmocka_unit_test(test_a_value_is_masked_wherever_the_windows_cut_it),
        cmocka_unit_test(test_a_scan_that_seeks_or_reads_more_is_not_spared),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}
