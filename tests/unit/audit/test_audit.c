#include "audit/audit.h"
#include "audit/line.h"
#include "audit/search/show.h"
#include "audit/search/tail.h"
#include "audit/tenant.h"
#include "base/clock.h"
#include "base/file.h"
#include "policy/rules/reason.h"

#include <jansson.h>
#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define LOG "audit.jsonl"
#define OLD "audit.jsonl.1"
#define SYNC_PATIENCE_MS 1
#define DENIAL_RATE 5

static char directory[64];
static unsigned char key_bytes[AUDIT_KEY_SIZE];
static const struct audit_key key = {7, {(const char *)key_bytes, sizeof key_bytes}};
static struct audit *audit;
static struct buf checkpoint, text;
static struct audit_summary summary;
static struct error error;

static void start(void)
{
    struct audit_options options = {
        key, LOG, buf_slice(&checkpoint), DENIAL_RATE, SYNC_PATIENCE_MS, false, false};
    audit_free(audit);
    audit = audit_open(&options, &error);
    assert_non_null(audit);
}

static void stop(void)
{
    audit_free(audit);
    audit = NULL;
}

static int set_up(void **state)
{
    (void)state;
    text_format(directory, sizeof directory, "/tmp/vaultproxy-test-XXXXXX");
    assert_true(mkdtemp(directory) != NULL && chdir(directory) == 0);
    randombytes_buf(key_bytes, sizeof key_bytes);
    start();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    stop();
    buf_free(&checkpoint);
    buf_free(&text);
    unlink(LOG);
    unlink(OLD);
    return chdir("/") != 0 || rmdir(directory) != 0;
}

static void queue_lines(size_t count)
{
    for (size_t i = 0; i < count; i++)
        audit_event(audit, "test", &AUDIT_NUMBER("n", i), 1);
}

static void write_lines(size_t count)
{
    queue_lines(count);
    assert_true(audit_flush(audit));
}

static void save_checkpoint(void)
{
    buf_free(&checkpoint);
    assert_true(audit_checkpoint(audit, &checkpoint));
    assert_false(audit_checkpoint(audit, &checkpoint));
}

static struct slice read_log(void)
{
    buf_free(&text);
    assert_true(file_read(LOG, &text, &error));
    return buf_slice(&text);
}

static void put_file(const char *path, struct slice bytes)
{
    assert_true(file_replace(path, bytes, 0600, &error));
}

static struct slice line_of(struct slice lines, size_t number)
{
    while (--number > 0)
        (void)slice_cut(&lines, '\n');
    return slice_head(lines, slice_find(lines, '\n') + 1);
}

/* Rewrites the log from the lines in `text` that the digits of ORDER name. */
static void arrange(const char *order)
{
    struct buf lines = {0};
    for (; *order != '\0'; order++)
        buf_add(&lines, line_of(buf_slice(&text), (size_t)(*order - '0')));
    put_file(LOG, buf_slice(&lines));
    buf_free(&lines);
}

/* The verdict on the log, with the rotated file if there is one. */
static const char *verdict(void)
{
    static const char *const paths[] = {LOG, OLD};
    size_t count = access(OLD, F_OK) == 0 ? 2 : 1;
    return audit_verify(&key, buf_slice(&checkpoint), paths, count, false, &summary, &error)
               ? "ok"
               : error.text;
}

static void assert_verdict(const char *start)
{
    if (!slice_starts(slice_of(verdict()), start))
        fail_msg("wanted \"%s\", got \"%s\"", start, verdict());
}

static void assert_logged(const char *part)
{
    (void)read_log();
    if (strstr(buf_text(&text), part) == NULL)
        fail_msg("no %s in the log", part);
}

static void the_first_wrong_line_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"123456", "ok"},
        {"12345", "ok"}, /* past the checkpoint */
        {"1234", LOG ":5: the tail was cut"},
        {"", LOG ":1: the tail was cut"},
        {"3456", LOG ":1: lines were removed"},
        {"12456", LOG ":3: lines were removed"},
        {"124356", LOG ":3: lines were reordered"},
        {"213456", LOG ":1: lines were reordered"},
        {"1233456", LOG ":4: lines were reordered or repeated"},
    };
    write_lines(5);
    save_checkpoint();
    write_lines(1);
    (void)read_log();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        arrange(cases[i][0]);
        assert_verdict(cases[i][1]);
    }
}

static void any_changed_byte_is_noticed(void **state)
{
    (void)state;
    write_lines(3);
    size_t first = line_of(read_log(), 1).len;
    for (size_t at = first; at < first + line_of(buf_slice(&text), 2).len; at++) {
        char *byte = buf_at(&text, at);
        char original = *byte;
        *byte = (char)(at % 7 == 0 ? 0 : original ^ 1);
        FILE *file = fopen(LOG, "we");
        ENSURE(file != NULL);
        size_t written = fwrite(text.data, buf_len(&text), 1, file);
        assert_true(fclose(file) == 0 && written == 1);
        assert_verdict(LOG ":2: this line");
        *byte = original;
    }
}

static void a_restart_continues_the_chain_and_hides_no_cut(void **state)
{
    (void)state;
    write_lines(2);
    start();
    write_lines(2);
    save_checkpoint();
    write_lines(1);
    start();
    write_lines(1);
    assert_verdict("ok");
    assert_int_equal(summary.last_seq, 6);

    stop();
    (void)read_log();
    arrange("12");
    start();
    write_lines(5);
    save_checkpoint();
    assert_verdict(LOG ":3: lines were removed");
}

static void a_torn_line_is_repaired(void **state)
{
    (void)state;
    write_lines(3);
    stop();
    assert_int_equal(truncate(LOG, (off_t)read_log().len - 1), 0);
    start();
    write_lines(1);
    assert_verdict("ok");
    assert_int_equal(summary.lines, 4);

    stop();
    assert_int_equal(truncate(LOG, (off_t)read_log().len - 30), 0);
    assert_verdict(LOG ":4: this line is unfinished");
    start();
    write_lines(1);
    assert_verdict("ok");
    assert_logged("\"event\":\"log_repaired\"");
}

static void check_rotation(void)
{
    write_lines(0);
    write_lines(2);
    save_checkpoint();
    assert_verdict("ok");
    assert_int_equal(summary.lines, 6);
    unlink(OLD);
    assert_verdict("ok");
    assert_int_equal(summary.first_seq, 4);
    (void)read_log();
    arrange("23");
    assert_verdict(LOG ":1: lines were removed");
}

static void rotation_by_rename(void **state)
{
    (void)state;
    write_lines(3);
    assert_int_equal(rename(LOG, OLD), 0);
    check_rotation();
}

static void rotation_by_copy_and_truncate(void **state)
{
    (void)state;
    write_lines(3);
    put_file(OLD, read_log());
    assert_int_equal(truncate(LOG, 0), 0);
    check_rotation();
}

static void rotation_after_a_crash(void **state)
{
    (void)state;
    write_lines(2);
    save_checkpoint();
    write_lines(2);
    stop();
    assert_int_equal(rename(LOG, OLD), 0);
    usleep(5000);
    start();
    write_lines(1);
    save_checkpoint();
    assert_verdict("ok");
    (void)read_log();
    arrange("1212");
    assert_verdict(LOG ":3: lines were reordered or repeated");
}

static void files_may_take_turns(void **state)
{
    (void)state;
    write_lines(6);
    save_checkpoint();
    (void)read_log();
    arrange("2356");
    assert_int_equal(rename(LOG, OLD), 0);
    arrange("14");
    assert_verdict("ok");
    arrange("1");
    assert_verdict(OLD ":3: lines were removed");
}

static void a_full_disk_loses_nothing(void **state)
{
    (void)state;
    struct rlimit usual;
    write_lines(1);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    struct rlimit tight = {read_log().len * 5 / 2, usual.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &tight), 0);
    queue_lines(4);
    bool flushed = audit_flush(audit);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    clearerr(stderr);
    assert_false(flushed);
    save_checkpoint();
    assert_verdict("ok");
    assert_int_equal(summary.lines, 2);

    write_lines(0);
    assert_true(audit_flush(audit));
    assert_verdict("ok");
    assert_int_equal(summary.lines, 5);
}

static void a_long_outage_counts_what_it_lost(void **state)
{
    (void)state;
    static char filler[4000];
    memset(filler, 'x', sizeof filler - 1);
    write_lines(1);
    assert_true(rename(LOG, OLD) == 0 && mkdir(LOG, 0700) == 0);
    for (size_t i = 0; i < 5000; i++)
        audit_event(audit, "test", &AUDIT_TEXT("filler", filler), 1);
    assert_false(audit_flush(audit));
    assert_int_equal(rmdir(LOG), 0);
    assert_false(audit_flush(audit));
    assert_true(audit_flush(audit));
    assert_verdict("ok");
    char lost[64];
    text_format(lost, sizeof lost, "\"log_lost\",\"count\":%d,", 5003 - (int)summary.lines);
    assert_logged(lost);
}

static void a_record_is_checked_quoted_and_bounded(void **state)
{
    (void)state;
    static char path[20000];
    memset(path, 0x9b, sizeof path);
    const struct ipc_record bad[] = {
        {.allowed = 2},  {.reason = REASON_COUNT}, {.outcome = IPC_OUTCOME_COUNT},
        {.port = 65536}, {.status = 1000},         {.bytes_up = UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(audit_request(audit, &bad[i]) || audit_start(audit, &bad[i]));
    struct ipc_record record = {.method = SLICE("\",\"key\":1}\n\0"),
                                .path = slice_make(path, sizeof path),
                                .allowed = 1,
                                .reason = REASON_NONE};
    assert_true(audit_request(audit, &record) && audit_flush(audit));
    assert_verdict("ok");

    struct slice line = read_log();
    json_t *json = json_loadb(line.ptr, line.len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    assert_int_equal(json_string_length(json_object_get(json, "method")), record.method.len);
    assert_true(json_is_true(json_object_get(json, "shortened")));
    assert_true(json_is_null(json_object_get(json, "reason")));
    assert_true(json_is_null(json_object_get(json, "status")));
    json_decref(json);
}

static void denials_past_the_rate_are_counted(void **state)
{
    (void)state;
    struct ipc_record record = {.reason = REASON_HOST_NOT_ALLOWED};
    audit_set_denial_rate(audit, 1);
    for (size_t i = 0; i < 20; i++) {
        record.session = i < 12 ? SLICE("loud") : SLICE("");
        assert_true(audit_request(audit, &record));
    }
    assert_true(audit_finish(audit));
    assert_logged("\"session\":\"loud\",\"count\":11,\"reasons\":{\"host_not_allowed\":11}");
    assert_logged("\"session\":null,\"count\":7,");
    assert_verdict("ok");
    assert_int_equal(summary.lines, 4);
}

static void a_line_is_shown_safely(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"ts\":\"2030-01-02T03:04:05.678Z\",\"event\":\"request\",\"method\":\"GET\","
         "\"scheme\":\"https\",\"host\":\"::1\",\"port\":8443,\"path\":\"/\\u001b[2J \\u009b\","
         "\"decision\":\"allow\",\"status\":200,\"session\":\"s\",\"labels\":[],\"rule\":null,"
         "\"outcome\":\"cut\",\"bytes_down\":1536,\"duration_ms\":3}",
         "2030-01-02T03:04:05Z allow 200 GET  https://[::1]:8443/\\x1b[2J\\x20\\x9b session=s "
         "outcome=cut down=1.5KiB 3ms\n"},
        {"{\"v\":1,\"ts\":\"2030-01-02T03:04:05.678Z\",\"event\":\"e\",\"why\":\"a \\\"b\\n\"}",
         "2030-01-02T03:04:05Z e why=\"a \\x22b\\x0a\"\n"},
        {"\x1b]0;title\a", "not an audit line: \\x1b]0;title\\x07\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buf_free(&text);
        audit_show_text(&text, slice_of(cases[i][0]));
        assert_string_equal(buf_text(&text), cases[i][1]);
    }
}

static void tail_starts_with_the_last_lines(void **state)
{
    (void)state;
    write_lines(200);
    static const uint64_t counts[] = {0, 1, 150, 200, 999};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        char *shown = NULL;
        size_t size = 0;
        FILE *out = open_memstream(&shown, &size);
        struct audit_tail_options options = {.path = LOG, .lines = counts[i], .json = true};
        assert_true(audit_tail(&options, out, &error) && fclose(out) == 0);
        struct slice expected = read_log();
        for (uint64_t left = 200; left > counts[i]; left--)
            (void)slice_cut(&expected, '\n');
        assert_true(slice_equal(slice_make(shown, size), expected));
        free(shown);
    }
}

static void a_stalled_sync_fails_flushes_and_covers_only_earlier_lines(void **state)
{
    (void)state;
    struct audit_link link;
    write_lines(2);
    assert_true(audit_sync_begin(audit));
    assert_false(audit_sync_begin(audit));
    for (int64_t began = clock_steady(); clock_steady() - began <= SYNC_PATIENCE_MS;)
        usleep(1000);
    queue_lines(1);
    assert_false(audit_flush(audit));

    audit_sync_run(audit);
    assert_true(audit_sync_end(audit, &checkpoint));
    assert_true(audit_link_read(buf_slice(&checkpoint), &link, &error));
    assert_int_equal(link.seq, 2);
    assert_true(audit_flush(audit));
    save_checkpoint();
    assert_true(audit_link_read(buf_slice(&checkpoint), &link, &error));
    assert_int_equal(link.seq, 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void a_line_is_of_one_tenant(void **state)
{
    (void)state;
    static const struct {
        const char *member, *value, *tenant;
        bool is_of;
    } cases[] = {
        {"owner", "acme", "acme", true},   {"owner", "acme/a/b", "acme", true},
        {"tenant", "acme", "acme", true},  {"actor_tenant", "acme", "acme", true},
        {"owner", "acme2", "acme", false}, {"owner", "b/acme", "acme", false},
        {"actor", "acme", "acme", false},  {"tenant", "*", "acme", false},
        {"owner", "", "", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *line = json_pack("{ss}", cases[i].member, cases[i].value);
        assert_int_equal(audit_line_is_of_tenant(line, cases[i].tenant), cases[i].is_of);
        json_decref(line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_first_wrong_line_is_named),
        TEST(any_changed_byte_is_noticed),
        TEST(a_restart_continues_the_chain_and_hides_no_cut),
        TEST(a_torn_line_is_repaired),
        TEST(rotation_by_rename),
        TEST(rotation_by_copy_and_truncate),
        TEST(rotation_after_a_crash),
        TEST(files_may_take_turns),
        TEST(a_full_disk_loses_nothing),
        TEST(a_stalled_sync_fails_flushes_and_covers_only_earlier_lines),
        TEST(a_long_outage_counts_what_it_lost),
        TEST(a_record_is_checked_quoted_and_bounded),
        TEST(denials_past_the_rate_are_counted),
        TEST(a_line_is_shown_safely),
        TEST(a_line_is_of_one_tenant),
        TEST(tail_starts_with_the_last_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
