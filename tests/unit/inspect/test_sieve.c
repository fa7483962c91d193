/* The quick paths of masking and scanning, each against the plain search that it stands before. */
#include "tests/unit/scanning.h"

#include "base/encode.h"
#include "inspect/mask/matcher.h"
#include "inspect/scan/radix.h"
#include "inspect/scan/watched.h"
#include "inspect/sieve.h"

#define MOST_VALUES 300

static bool sieve_finds(struct sieve *sieve, struct slice text)
{
    struct sieve_stack stack;
    sieve_open(&stack, sieve, text.len, 0, NULL);
    while (text.len > 0) {
        size_t rest = sample_below(text.len);
        sieve_push(&stack, slice_skip(text, rest));
        text = slice_head(text, rest);
    }
    return sieve_close(&stack);
}

struct located {
    struct slice text;
    const struct buf *values;
    struct buf spans;
};

static void on_match(void *context, const struct sieve_match *match)
{
    struct located *located = context;
    assert_same(run_text(located->text, match->span), buf_slice(&located->values[match->tag]));
    buf_add(&located->spans, slice_make(&match->span, sizeof match->span));
}

static void assert_all_located(struct sieve *sieve, struct slice text, const struct buf *values,
                               size_t count)
{
    struct located located = {text, values, {0}};
    struct sieve_stack stack;
    sieve_open(&stack, sieve, text.len, 0, &(struct sieve_sink){on_match, &located});
    sieve_push_part(&stack, text, (struct run){0, text.len});
    assert_false(sieve_close(&stack));
    struct slice spans = buf_slice(&located.spans);
    for (size_t i = 0; i < count; i++) {
        struct slice value = buf_slice(&values[i]);
        for (size_t at = 0; (at += slice_search(slice_skip(text, at), value)) < text.len; at++) {
            struct run span = {at, at + value.len};
            assert_true(slice_search(spans, slice_make(&span, sizeof span)) < spans.len);
        }
    }
    buf_free(&located.spans);
}

/* Values share prefixes and suffixes, or repeat themselves, so that they compete for slots. */
static void add_value(struct buf *value, size_t round, const char *alphabet)
{
    buf_add_text(value, round % 3 == 0 ? "sk-ant-api03-" : "");
    sample_add(value, alphabet, 1 + round % 40 + sample_below(round % 7 == 0 ? 3 : 90));
    buf_add_text(value, round % 4 == 0 ? "@db.example.com/production" : "");
}

static void a_whole_value_is_found_anywhere_and_nothing_less_is(void **state)
{
    (void)state;
    static const char *const alphabets[] = {SAMPLE_ALNUM, "0123456789abcdef", "ab", "a", NULL};
    for (size_t round = 0; round < 200; round++) {
        const char *alphabet = alphabets[round % COUNT_OF(alphabets)];
        size_t count = round % 25 == 0 ? MOST_VALUES : 1 + sample_below(12);
        struct buf values[MOST_VALUES] = {0};
        struct sieve *sieve = sieve_new(NULL, 0);
        for (size_t i = 0; i < count; i++) {
            add_value(&values[i], round, alphabet);
            size_t *tag = sieve_add(sieve, buf_slice(&values[i]));
            assert_non_null(tag);
            *tag = i;
        }
        for (size_t i = 0; i < 40; i++) {
            if (i == 30)
                sieve_drop_copies(sieve);
            if (i == 35)
                assert_non_null(sieve_add(sieve, buf_slice(&values[0])));
            struct slice value = buf_slice(&values[sample_below(count)]);
            struct buf text = {0};
            sample_add(&text, "!#", sample_below(i % 10 == 0 ? 6000 : 20));
            buf_add(&text, value);
            if (i % 3 == 1)
                *buf_at(&text, buf_len(&text) - 1 - sample_below(value.len)) ^= 0x40;
            sample_add(&text, "!#", sample_below(i % 5 == 0 ? 3000 : 20));
            bool expected = false;
            for (size_t j = 0; !expected && j < count; j++)
                expected = slice_search(buf_slice(&text), buf_slice(&values[j])) < buf_len(&text);
            assert_int_equal(sieve_finds(sieve, buf_slice(&text)), expected);
            if (i % 3 == 0)
                assert_all_located(sieve, buf_slice(&text), values, count);
            buf_free(&text);
        }
        for (size_t i = 0; i < count; i++)
            buf_free(&values[i]);
        sieve_free(sieve);
    }
}

static bool sieve_finds_plain(struct sieve *sieve, struct slice text, bool *is_direct)
{
    struct sieve_stack stack;
    sieve_open(&stack, sieve, 4 * DIRECT_PAGE, 0, NULL);
    *is_direct = stack.plain.direct != NULL;
    while (text.len > 0) {
        size_t rest = sample_below(text.len);
        sieve_push_plain(&stack, slice_skip(text, rest));
        text = slice_head(text, rest);
    }
    return sieve_close(&stack);
}

static bool has_vector_path(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
    return false;
#endif
}

/* Each text has one value, whole or with one byte wrong, at an end or near where a page ends. */
static void assert_found_if_whole(struct sieve *sieve, struct slice value, size_t *direct_count)
{
    for (size_t i = 0; i < 24; i++) {
        struct buf text = {0};
        sample_add(&text, "!#", i % 4 == 0 ? 0 : sample_below(70));
        size_t start = buf_len(&text);
        for (size_t at = 0; at < value.len; at++) {
            uint8_t byte = slice_at(value, at);
            buf_add_byte(&text, byte == '+' && i % 2 == 0 ? ' ' : byte == '/' ? 0xf7 : byte);
        }
        size_t wrong = i % 9 == 1 ? 0 : i % 9 == 4 ? value.len - 1 : sample_below(value.len);
        if (i % 3 == 1)
            *buf_at(&text, start + wrong) = i % 2 == 0 ? '\0' : '?';
        size_t after = i < 12 ? i / 2 : DIRECT_PAGE - 128 * (1 + i % 8) - sample_below(value.len);
        buf_printf(&text, "%*s", (int)after, "");
        bool is_direct = false;
        assert_int_equal(sieve_finds_plain(sieve, buf_slice(&text), &is_direct), i % 3 != 1);
        assert_int_equal(sieve_finds(sieve, buf_slice(&text)), i % 3 != 1);
        *direct_count += is_direct;
        buf_free(&text);
    }
}

static void a_long_text_is_compared_directly_with_the_same_result(void **state)
{
    (void)state;
    static const uint8_t alike[][2] = {{' ', '+'}, {0xf7, '/'}};
    static const size_t lengths[] = {5, 6, 7, 10, 31, 62, 63, 64, 127, 128, 255, 256, 511, 512};
    size_t direct_count = 0;
    size_t tried = 0;
    for (size_t round = 0; round < 5 * COUNT_OF(lengths); round++) {
        struct sieve *sieve = sieve_new(alike, COUNT_OF(alike));
        struct buf values[4] = {0};
        for (size_t i = 0; i <= round % 4; i++) {
            buf_add_text(&values[i], round % 5 == 0 && i > 0 ? "ghp_" : "");
            sample_add(&values[i], SAMPLE_ALNUM "+/\x80",
                       i == 0 ? lengths[round / 5] : 8 + sample_below((size_t)60 << i));
            assert_non_null(sieve_add(sieve, buf_slice(&values[i])));
        }
        for (size_t i = 0; i <= round % 4; i++, tried += 24)
            assert_found_if_whole(sieve, buf_slice(&values[i]), &direct_count);
        size_t without_copies = 0;
        sieve_drop_copies(sieve);
        assert_found_if_whole(sieve, buf_slice(&values[0]), &without_copies);
        assert_int_equal(without_copies, 0);
        for (size_t i = 0; i < COUNT_OF(values); i++)
            buf_free(&values[i]);
        sieve_free(sieve);
    }
    assert_in_range(direct_count, has_vector_path() ? tried * 2 / 3 : 0, tried - 1);
}

static void a_value_is_found_at_every_place_in_a_page(void **state)
{
    (void)state;
    struct buf text = {0};
    struct sieve *sieve = sieve_new(NULL, 0);
    sample_add(&text, SAMPLE_ALNUM, 63);
    assert_non_null(sieve_add(sieve, buf_slice(&text)));
    for (size_t after = 0; after < DIRECT_PAGE + 100; after++) {
        bool is_direct = false;
        assert_true(sieve_finds_plain(sieve, buf_slice(&text), &is_direct));
        assert_int_equal(is_direct, has_vector_path());
        buf_add_byte(&text, '!');
    }
    buf_free(&text);
    sieve_free(sieve);
}

/* A row has a NUL where any byte will do. */
static void a_nul_in_a_value_matches_only_a_nul(void **state)
{
    (void)state;
    struct sieve *sieve = sieve_new(NULL, 0);
    bool is_direct = false;
    assert_non_null(sieve_add(sieve, SLICE("made-up\0value")));
    assert_true(sieve_finds_plain(sieve, SLICE("a made-up\0value"), &is_direct));
    assert_false(sieve_finds_plain(sieve, SLICE("a made-up value"), &is_direct));
    sieve_free(sieve);
}

static void a_search_leaves_no_copy_of_its_text(void **state)
{
    (void)state;
    const struct slice value = SLICE("made-up-value-of-a-sieve");
    const struct slice most = slice_head(value, value.len - 1);
    struct sieve *sieve = sieve_new(NULL, 0);
    struct sieve_stack stack;
    assert_non_null(sieve_add(sieve, value));
    sieve_open(&stack, sieve, 2 * DIRECT_PAGE, 0, NULL);
    assert_int_equal(stack.plain.direct != NULL, has_vector_path());
    for (size_t i = 0; i < 2 * DIRECT_PAGE / most.len; i++)
        sieve_push_plain(&stack, most);
    sieve_flush(&stack);
    for (size_t at = 0; stack.plain.direct != NULL && at < DIRECT_PAGE; at++)
        assert_int_equal(stack.plain.page[at], 0);
    assert_false(sieve_close(&stack));
    sieve_free(sieve);
}

static void add_debris(struct buf *out, size_t count)
{
    static const char *const pieces[] = {"%",  "\\",    "&",   "%2",   "\\u00",   "&#",      "25",
                                         "5c", "&amp;", "\\x", "\\ud", "\\ud83d", "\\udd11", ";"};
    for (size_t i = 0; i < count; i++) {
        buf_add_text(out, pieces[sample_below(COUNT_OF(pieces))]);
        sample_add(out, "0123456789abcdef", sample_below(sample_below(20) == 0 ? 1500 : 3));
    }
}

static void escape_some(struct buf *text, size_t rarity)
{
    struct buf out = {0};
    size_t kind = sample_below(5);
    for (size_t i = 0; i < buf_len(text); i++) {
        uint8_t byte = slice_at(buf_slice(text), i);
        if (sample_below(ascii_is_alnum(byte) ? rarity : 2) != 0)
            buf_add_byte(&out, byte);
        else if (kind < 2)
            buf_printf(&out, kind == 0 ? "%%%02x" : "\\u%04x", byte);
        else
            buf_printf(&out, kind == 2 ? "&#%d;" : kind == 3 ? "\\x%02X" : "\\%c", byte);
    }
    buf_free(text);
    *text = out;
}

static void no_spelling_that_the_exact_search_finds_is_ruled_out(void **state)
{
    (void)state;
    struct alphabet any;
    memset(&any, 0, sizeof any);
    memset(any.has, true, sizeof any.has);
    alphabet_prepare(&any);
    size_t found = 0;
    size_t ruled_out = 0;
    for (size_t round = 0; round < 3000; round++) {
        struct matcher *matcher = matcher_new();
        struct buf value = {0};
        struct buf text = {0};
        struct buf matches = {0};
        sample_add(&value, "0123456789abcdefu +/", 8 + sample_below(round % 20 == 0 ? 700 : 40));
        add_debris(&value, round % 4 == 0 ? 2 : 0);
        matcher_set_widest(matcher, SIZE_MAX);
        assert_true(matcher_add(matcher, buf_slice(&value), 0));
        if (round % 5 == 0)
            *buf_at(&value, sample_below(buf_len(&value))) = '!';
        for (size_t layers = sample_below(4); layers > 0; layers--)
            escape_some(&value, round % 2 == 0 ? 4 : 60);
        add_debris(&text, sample_below(12));
        buf_add(&text, buf_slice(&value));
        add_debris(&text, sample_below(12));
        size_t length = buf_len(&text);
        matcher_find(matcher, CHARSET_ASCII, buf_slice(&text), (struct match){0, length}, length,
                     &matches);
        bool may_find = matcher_may_find(matcher, &any, buf_slice(&text));
        assert_true(may_find || buf_len(&matches) == 0);
        found += buf_len(&matches) > 0;
        ruled_out += !may_find;
        buf_free(&value);
        buf_free(&text);
        buf_free(&matches);
        matcher_free(matcher);
    }
    assert_in_range(found, 1500, 3000);
    assert_in_range(ruled_out, 500, 3000);
}

/* Each layer escapes the first character of the one below, so the chain takes much plain text. */
static void a_value_after_deeply_nested_escapes_is_not_ruled_out(void **state)
{
    (void)state;
    static const char *const layers[][2] = {{"%41", "25"},
                                            {"&#65;", "amp;"},
                                            {"&#65;", "#38;"},
                                            {"&#x41;", "a\\mp;"},
                                            {"\\u0041", "u005c"}};
    struct alphabet any = {0};
    memset(any.has, true, sizeof any.has);
    alphabet_prepare(&any);
    struct matcher *matcher = matcher_new();
    matcher_set_widest(matcher, SIZE_MAX);
    assert_true(matcher_add(matcher, SLICE("made up A value, with spaces"), 0));
    for (size_t round = 0; round < 40 * COUNT_OF(layers); round++) {
        const char *const *layer = layers[round % COUNT_OF(layers)];
        struct buf text = {0};
        sample_add(&text, "abc %&\\", round % 2 * 3000);
        buf_printf(&text, " made up %c", layer[0][0]);
        for (size_t depth = round / COUNT_OF(layers); depth > 0; depth--)
            buf_add_text(&text, layer[1]);
        buf_printf(&text, "%s value, with spaces", &layer[0][1]);
        sample_add(&text, "abc ", 500);
        assert_true(matcher_may_find(matcher, &any, buf_slice(&text)));
        buf_free(&text);
    }
    matcher_free(matcher);
}

/* Here a match is an accident of broken and nested escapes, which no encoder would write. */
static void no_short_value_among_broken_escapes_is_ruled_out(void **state)
{
    (void)state;
    static const char *const pieces[] = {"%",     "%",    "\\",    "\\",   "&",       "#",
                                         "3",     "4",    "1",     "A",    "u",       "x",
                                         "25",    "5c",   "26",    "75",   "u00",     "%3",
                                         "&#52;", "amp;", "bsol;", "\\x3", "\\ud83d", "\\udd11"};
    struct alphabet any = {0};
    memset(any.has, true, sizeof any.has);
    alphabet_prepare(&any);
    size_t found = 0;
    for (size_t round = 0; round < 300; round++) {
        struct matcher *matcher = matcher_new();
        struct buf text = {0};
        struct buf matches = {0};
        sample_add(&text, "AAA3341u%&", 1 + sample_below(5));
        matcher_set_widest(matcher, SIZE_MAX);
        assert_true(matcher_add(matcher, buf_slice(&text), 0));
        if (round % 4 == 0)
            matcher_drop_copies(matcher);
        for (size_t tries = 0; tries < 100; tries++) {
            buf_truncate(&text, 0);
            buf_truncate(&matches, 0);
            for (size_t count = 1 + sample_below(24); count > 0; count--)
                buf_add_text(&text, pieces[sample_below(COUNT_OF(pieces))]);
            size_t length = buf_len(&text);
            matcher_find(matcher, CHARSET_ASCII, buf_slice(&text), (struct match){0, length},
                         length, &matches);
            found += buf_len(&matches) > 0;
            if (buf_len(&matches) > 0 && !matcher_may_find(matcher, &any, buf_slice(&text)))
                fail_msg("ruled out: %s", buf_text(&text));
        }
        buf_free(&text);
        buf_free(&matches);
        matcher_free(matcher);
    }
    assert_true(found > 1000);
}

static void shared_values_follow_a_set_s_own(void **state)
{
    (void)state;
    const struct scan_value own = {SCAN_CREDENTIAL, "own", SLICE("made-up-credential")};
    const struct scan_value guards[] = {{SCAN_GUARD, "first", SLICE("made up guard")},
                                        {SCAN_GUARD, "second", SLICE("made-up-guard-too")}};
    struct scan_watched *shared = scan_watched_new(guards, COUNT_OF(guards));
    struct scan_watched *watched = scan_watched_extend(shared, &own, 1);
    scan_watched_release(shared);
    assert_int_equal(watched_count(watched), 3);
    for (size_t index = 0; index < 3; index++) {
        const struct scan_value *value = index == 0 ? &own : &guards[index - 1];
        bool exempt[] = {true, true, true};
        struct scan_finding finding;
        assert_int_equal(watched_length(watched, index), value->value.len);
        assert_false(watched_find(watched, exempt, value->value, false, &finding));
        exempt[index] = false;
        assert_true(watched_find(watched, exempt, value->value, false, &finding));
        assert_int_equal(finding.index, index);
        assert_string_equal(finding.detector, value->name);
    }
    scan_watched_release(watched);
}

/* With no expression and only printable values, the scanner passes over digits that mean noise. */
static void text_amid_noise_is_found_through_two_encodings(void **state)
{
    (void)state;
    static const enum spelling outers[] = {AS_BASE64, AS_BASE64_WRAPPED, AS_HEX};
    const struct scan_value value = {SCAN_GUARD, "guard", SLICE("a made-up \"guard\" for a test")};
    struct error error;
    struct scan_options options = scanning.options;
    options.patterns = scan_patterns_new(NULL, 0, &error);
    options.watched = scan_watched_new(&value, 1);
    for (size_t round = 0; round < 6 * (size_t)SPELLING_COUNT; round++) {
        struct buf inner = {0};
        struct buf text = {0};
        bool is_guard = round / SPELLING_COUNT % 2 == 0;
        sample_add(&inner, "\x80\x01\xfe", 100);
        spell(&inner, round % SPELLING_COUNT, is_guard ? value.value : buf_slice(&scanning.token));
        sample_add(&inner, "\x80\x01\xfe", 100);
        spell(&text, outers[round / SPELLING_COUNT / 2], buf_slice(&inner));
        struct scan *scan = scan_new(&options);
        assert_int_equal(scan_text(scan, SCAN_IN_BODY, buf_slice(&text)), SCAN_FOUND);
        assert_finding(scan, is_guard ? "guard" : "github-token", SCAN_IN_BODY);
        scan_free(scan);
        buf_free(&inner);
        buf_free(&text);
    }
    scan_patterns_release(options.patterns);
    scan_watched_release(options.watched);
}

/* Short runs, and the ends of long ones, take the portable path on every processor. */
static void digits_decode_alike_at_every_length_and_phase(void **state)
{
    (void)state;
    for (size_t round = 0; round < 1200; round++) {
        struct radix_table table;
        struct buf digits = {0};
        struct buf decoded = {0};
        struct buf expected = {0};
        radix_table_init(&table, round % 2 == 0 ? RADIX_BASE64 : RADIX_HEX);
        sample_add(&digits, round % 2 == 0 ? SAMPLE_ALNUM "+/-_" : "0123456789abcdefABCDEF",
                   4 + round / 8);
        size_t phase = round / 2 % table.phases;
        uint32_t bits = 0;
        for (size_t at = phase, count = 0; at < buf_len(&digits); at++) {
            bits = (bits & 0xff) << table.bits | table.values[slice_at(buf_slice(&digits), at)];
            count += table.bits;
            if (count >= 8)
                buf_add_byte(&expected, (uint8_t)(bits >> (count -= 8)));
        }
        radix_decode(&decoded, &table, buf_slice(&digits), phase);
        assert_same(buf_slice(&decoded), buf_slice(&expected));
        buf_free(&digits);
        buf_free(&decoded);
        buf_free(&expected);
    }
}

static bool decodes_to_run(const struct alphabet *ascii, size_t length,
                           const struct radix_table *table, struct slice digits)
{
    bool found = false;
    for (size_t phase = 0; phase < table->phases; phase++) {
        struct buf decoded = {0};
        radix_decode(&decoded, table, digits, phase);
        found |= run_next(ascii, buf_slice(&decoded), length, &(struct run){0});
        buf_free(&decoded);
    }
    return found;
}

static void base64_is_passed_over_only_if_no_phase_of_it_is_text(void **state)
{
    (void)state;
    struct radix_table table;
    struct alphabet ascii = {0};
    memset(&ascii.has[' '], true, 0x7f - ' ');
    alphabet_prepare(&ascii);
    radix_table_init(&table, RADIX_BASE64);
    size_t found = 0;
    size_t passed_over = 0;
    for (size_t round = 0; round < 4000; round++) {
        struct buf bytes = {0};
        struct buf text = {0};
        struct buf digits = {0};
        const size_t length = round % 10 == 0 ? 16 : 20;
        sample_add(&bytes, round % 7 == 0 ? "\x01" : NULL, sample_below(130));
        sample_add(&bytes, SAMPLE_ALNUM " ~?>", round % 2 == 0 ? length : sample_below(length));
        sample_add(&bytes, NULL, sample_below(2) * sample_below(70));
        sample_add(&text, SAMPLE_ALNUM, sample_below(40));
        buf_add_text(&text, round % 3 == 0 ? " " : "");
        (round % 4 < 2 ? base64_encode : base64url_encode)(&text, buf_slice(&bytes));
        radix_gather(&digits, &table, buf_slice(&text), length);
        bool has_run = decodes_to_run(&ascii, length, &table, buf_slice(&digits));
        bool may = radix_may_decode_to(&ascii, length, &table, buf_slice(&digits));
        assert_true(may || !has_run);
        found += has_run;
        passed_over += !may;
        buf_free(&bytes);
        buf_free(&text);
        buf_free(&digits);
    }
    assert_true(found >= 2000);
    assert_true(passed_over > 1000 || !has_vector_path());
}

static void a_run_s_start_is_found_at_every_distance(void **state)
{
    (void)state;
    struct radix_table table;
    radix_table_init(&table, RADIX_HEX);
    for (size_t length = 0; length < 200; length++) {
        struct buf text = {0};
        sample_add(&text, "0a?", sample_below(100));
        sample_add(&text, "?\xb0", buf_len(&text) > 0);
        sample_add(&text, table.digits, length);
        size_t end = buf_len(&text);
        assert_int_equal(run_start(&table.alphabet, buf_slice(&text), end), end - length);
        buf_free(&text);
    }
}

static void backslashes_are_found_at_every_length_and_phase(void **state)
{
    (void)state;
    for (size_t round = 0; round < 1500; round++) {
        struct buf sample = {0};
        char copy[150];
        sample_add(&sample, round % 2 == 0 ? "\\uxn" : "\\u" SAMPLE_ALNUM, round / 10);
        struct slice text = buf_slice(&sample);
        struct slice rest = slice_make(copy, copy_without_backslashes(copy, text));
        size_t last = 0;
        for (size_t at = 0; at < text.len; at++) {
            struct slice here = slice_skip(text, at);
            last = slice_starts(here, "\\u") || slice_starts(here, "\\x") ? at + 1 : last;
            if (slice_at(here, 0) == '\\')
                continue;
            assert_int_equal(slice_at(rest, 0), slice_at(here, 0));
            rest = slice_skip(rest, 1);
        }
        assert_int_equal(rest.len, 0);
        assert_int_equal(last_code_escape(text), last);
        buf_free(&sample);
    }
}

static void on_marked(void *context, const struct scan_finding *finding, struct run run,
                      bool is_last)
{
    char *marks = context;
    assert_true(run.start < run.end);
    for (size_t at = run.start; at < run.end; at++) {
        if (marks[at] == '.')
            marks[at] = '*';
    }
    if (is_last)
        marks[run.end - 1] = (char)('0' + finding->index);
}

static void overlapping_and_equal_values_are_told_apart(void **state)
{
    (void)state;
    const struct scan_value values[] = {{SCAN_GUARD, "long", SLICE("Made_Up-and-more")},
                                        {SCAN_GUARD, "short", SLICE("Up-and-mo")},
                                        {SCAN_GUARD, "twin", SLICE("Up-and-mo")}};
    const struct slice text = SLICE("(xMade_Up-and-more-Up-and-mo)");
    struct scan_watched *watched = scan_watched_new(values, COUNT_OF(values));
    bool exempt[] = {false, false, false};
    struct scan_finding finding;
    for (size_t i = 1; i <= 3; i++) {
        assert_true(watched_find(watched, exempt, text, false, &finding));
        assert_int_equal(finding.index, i % 3);
        assert_true(watched_find(watched, exempt, SLICE("made-up-and-more"), true, &finding));
        assert_int_equal(finding.index, i % 3);
        exempt[i % 3] = true;
    }
    assert_false(watched_find(watched, exempt, text, false, &finding));
    char marks[] = ".............................";
    watched_find_all(watched, (bool[]){false, true, false}, text,
                     (struct match_sink){on_marked, marks});
    assert_string_equal(marks, "..*************2*0.********2.");
    scan_watched_release(watched);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_value_is_found_anywhere_and_nothing_less_is),
        cmocka_unit_test(a_long_text_is_compared_directly_with_the_same_result),
        cmocka_unit_test(a_value_is_found_at_every_place_in_a_page),
        cmocka_unit_test(a_nul_in_a_value_matches_only_a_nul),
        cmocka_unit_test(a_search_leaves_no_copy_of_its_text),
        cmocka_unit_test(no_spelling_that_the_exact_search_finds_is_ruled_out),
        cmocka_unit_test(a_value_after_deeply_nested_escapes_is_not_ruled_out),
        cmocka_unit_test(no_short_value_among_broken_escapes_is_ruled_out),
        cmocka_unit_test(shared_values_follow_a_set_s_own),
        cmocka_unit_test(overlapping_and_equal_values_are_told_apart),
        cmocka_unit_test(backslashes_are_found_at_every_length_and_phase),
        cmocka_unit_test(text_amid_noise_is_found_through_two_encodings),
        cmocka_unit_test(base64_is_passed_over_only_if_no_phase_of_it_is_text),
        cmocka_unit_test(a_run_s_start_is_found_at_every_distance),
        cmocka_unit_test(digits_decode_alike_at_every_length_and_phase),
    };
    return cmocka_run_group_tests(tests, scanning_setup, scanning_teardown);
}
