#include "tests/unit/samples.h"

#include "base/encode.h"
#include "inspect/mask/charset.h"
#include "inspect/mask/scrubber.h"

#define ROUNDS 1500

/* One for each of the matcher's alphabets, and one that is full of would-be escapes. */
static const char *const alphabets[] = {
    SAMPLE_ALNUM "+/-_",    SAMPLE_ALNUM ".~=:", SAMPLE_ALNUM "!#$&'()*,;<>?@[]{|}",
    SAMPLE_ALNUM " \t\"\"", SAMPLE_ALNUM "\n\r", "%%%\\\\u0041nxyzXYZ",
};

static struct secrets *secrets_of(struct slice value)
{
    struct secrets *secrets = secrets_new(&value, 1);
    assert_non_null(secrets);
    return secrets;
}

static void assert_masks(struct secrets *secrets, const char *text, const char *expected)
{
    struct buf buf = {0};
    buf_add_text(&buf, text);
    assert_int_equal(secrets_occur(secrets, slice_of(text)), strcmp(text, expected) != 0);
    assert_int_equal(secrets_mask(secrets, &buf), strcmp(text, expected) != 0);
    assert_string_equal(buf_text(&buf), expected);
    buf_free(&buf);
}

static void known_spellings_are_masked(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"open sesame", "<open+sesame>", "<***********>"},
        {"open sesame", "<open%20ses%61me>", "<***************>"},
        {"open sesame", "<open sesam> <pen sesame>", "<open sesam> <pen sesame>"},
        {"open/sesame", "%open%2fsesame", "%*************"},
        {"open/sesame", "\"{\\\"k\\\":\\\"open\\\\\\/sesame\\\"}\"",
         "\"{\\\"k\\\":\\\"**************\\\"}\""},
        {"abracadabra", "abracadabracadabra!", "******************!"},
        {"ab/cdefgh", "%ab%2Fcdefgh", "%***********"},
        {"sesame%4", "sesame%41", "********1"},
        {"caf\xc3\xa9-au-lait", "<caf\\u00E9-au-lait>", "<*****************>"},
        {"caf\xc3\xa9-au-lait", "<caf\\u00c3\\u00a9-au-lait>", "<***********************>"},
        {"key\xf0\x9f\x94\x91key", "<key\\ud83d\\udd11key>", "<******************>"},
        {"open+sesame", "<open%252Bsesame>", "<***************>"},
        {"open+sesame", "<open&#43;sesame> <open&#x002b;sesame> <open&plus;sesame>",
         "<***************> <******************> <****************>"},
        {"open+sesame", "<open\\u0026amp;#43sesame>", "<***********************>"},
        {"open+sesame", "<open%26%2343%3Bsesame> <open&#44;sesame>",
         "<*********************> <open&#44;sesame>"},
        {"open%41&lt;", "<open%2541&amp;lt;>", "<*****************>"},
        {"open+ses_ame", "<open+-ses_ame> <open+-ses+AF8-ame>",
         "<*************> <*****************>"},
        {"sesame!!", "dTpzZXNhbWUhIQ==", "dT************=="},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct secrets *secrets = secrets_of(slice_of(cases[i][0]));
        assert_masks(secrets, cases[i][1], cases[i][2]);
        secrets_release(secrets);
    }
}

static void several_secrets_may_overlap_and_none_is_fine(void **state)
{
    (void)state;
    const struct slice values[] = {SLICE("first-middle"), SLICE(""), SLICE("middle-and-last")};
    struct secrets *secrets = secrets_new(values, COUNT_OF(values));
    assert_masks(secrets, "(first-middle-and-last) middle", "(*********************) middle");
    secrets_release(secrets);
    secrets = secrets_new(NULL, 0);
    assert_masks(secrets, "anything", "anything");
    secrets_release(secrets);
}

static void a_row_of_backslashes_is_masked_when_percent_encoded(void **state)
{
    (void)state;
    static const char *const sides[] = {"", "a", "made-up/secret"};
    static const size_t counts[] = {8, 60, 84, 85, 86, 170, 300};
    for (size_t round = 0; round < 9 * COUNT_OF(counts); round++) {
        struct buf secret = {0};
        struct buf text = {0};
        struct buf masked = {0};
        buf_add_text(&secret, sides[round % 3]);
        sample_add(&secret, "\\", counts[round / 9]);
        buf_add_text(&secret, sides[round / 3 % 3]);
        struct secrets *secrets = secrets_of(buf_slice(&secret));
        percent_encode(&text, buf_slice(&secret));
        sample_add(&masked, "*", buf_len(&text));
        assert_masks(secrets, buf_text(&text), buf_text(&masked));
        buf_truncate(&masked, buf_len(&secret));
        assert_masks(secrets, buf_text(&secret), buf_text(&masked));
        secrets_release(secrets);
        buf_free(&secret);
        buf_free(&text);
        buf_free(&masked);
    }
}

static void escape_for_url(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = slice_at(text, i);
        if (byte == '%' || sample_below(3) == 0)
            buf_printf(out, sample_below(2) == 0 ? "%%%02x" : "%%%02X", byte);
        else
            buf_add_byte(out, byte == ' ' ? '+' : byte);
    }
}

static void escape_for_json(struct buf *out, struct slice text)
{
    struct slice special = SLICE("\"\\/\n\r\t");
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = slice_at(text, i);
        size_t index = slice_find(special, (char)byte);
        if (sample_below(4) == 0)
            buf_printf(out, sample_below(2) == 0 ? "\\u%04x" : "\\u%04X", byte);
        else if (index < special.len)
            buf_printf(out, "\\%c", "\"\\/nrt"[index]);
        else
            buf_add_byte(out, byte);
    }
}

static void escape_for_html(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = slice_at(text, i);
        if (byte == '&')
            buf_add_text(out, "&amp;");
        else if (sample_below(4) == 0)
            buf_printf(out, sample_below(2) == 0 ? "&#%04d;" : "&#x%X;", byte);
        else
            buf_add_byte(out, byte);
    }
}

/* Adds the characters that have any of SECRET's bits, out of the base64 of a longer text. */
static void add_as_base64(struct buf *out, struct slice secret)
{
    struct buf plain = {0};
    struct buf text = {0};
    size_t offset = sample_below(6);
    sample_add(&plain, NULL, offset);
    buf_add(&plain, secret);
    size_t end = (buf_len(&plain) * 8 + 5) / 6;
    sample_add(&plain, NULL, sample_below(3));
    (sample_below(2) == 0 ? base64_encode : base64url_encode)(&text, buf_slice(&plain));
    buf_add(out, slice_skip(slice_head(buf_slice(&text), end), offset * 8 / 6));
    buf_free(&plain);
    buf_free(&text);
}

static void add_some_spelling(struct buf *out, struct slice secret)
{
    static void (*const escapes[])(struct buf *, struct slice) = {buf_add, escape_for_url,
                                                                  escape_for_json};
    struct buf inner = {0};
    (sample_below(2) == 0 ? buf_add : add_as_base64)(&inner, secret);
    escapes[sample_below(COUNT_OF(escapes))](out, buf_slice(&inner));
    buf_free(&inner);
}

static void add_some_secret(struct buf *out, size_t round)
{
    size_t length = round % 50 == 0 ? 2000 : 16 + sample_below(120);
    sample_add(out, alphabets[round % COUNT_OF(alphabets)], length);
    /* Of an escaped secret, backslashes at the very end may stay. */
    sample_add(out, "0a", 1);
}

static void scrub_in_pieces(const struct secrets *secrets, struct slice text, size_t most,
                            struct buf *out)
{
    struct scrubber scrubber = {.secrets = secrets};
    while (text.len > 0) {
        struct buf in = {0};
        buf_add(&in, slice_head(text, 1 + sample_below(most)));
        text = slice_skip(text, buf_len(&in));
        assert_true(scrubber_run(&scrubber, &in, out));
        assert_true(buf_len(&in) == 0 && buf_len(&scrubber.held) < 2 * secrets_reach(secrets));
    }
    assert_true(scrubber_finish(&scrubber, out));
    scrubber_free(&scrubber);
}

static void assert_only_spelling_masked(struct slice masked, struct slice text, size_t start,
                                        size_t end)
{
    assert_int_equal(masked.len, text.len);
    for (size_t i = 0; i < text.len; i++) {
        bool inside = i >= start && i < end;
        /* Backslashes just before a secret can't be told from its escapes. */
        bool is_free = i + 16 < start || i >= end + 6;
        if ((inside && slice_at(masked, i) != '*') ||
            (is_free && slice_at(masked, i) != slice_at(text, i)))
            fail_msg("byte %zu of %.*s", i - start,
                     SLICE_ARG(slice_skip(slice_head(masked, end), start)));
    }
}

static void no_spelling_survives_any_split(void **state)
{
    (void)state;
    static const char *const fillers[] = {SAMPLE_ALNUM, "%\\u0123456789abcdef", "ab \"\n{}", NULL};
    for (size_t round = 0; round < ROUNDS; round++) {
        struct buf secret = {0};
        struct buf text = {0};
        struct buf whole = {0};
        struct buf pieces = {0};
        sample_seed(round);
        add_some_secret(&secret, round);
        const char *filler = fillers[sample_below(COUNT_OF(fillers))];
        sample_add(&text, filler, sample_below(2) * sample_below(2500));
        size_t start = buf_len(&text);
        add_some_spelling(&text, buf_slice(&secret));
        size_t end = buf_len(&text);
        sample_add(&text, filler, sample_below(2) * sample_below(2500));

        struct secrets *secrets = secrets_of(buf_slice(&secret));
        buf_add(&whole, buf_slice(&text));
        assert_true(secrets_mask(secrets, &whole));
        assert_only_spelling_masked(buf_slice(&whole), buf_slice(&text), start, end);
        scrub_in_pieces(secrets, buf_slice(&text), (size_t)1 << sample_below(12), &pieces);
        assert_same(buf_slice(&pieces), buf_slice(&whole));
        secrets_release(secrets);
        buf_free(&secret);
        buf_free(&text);
        buf_free(&whole);
        buf_free(&pieces);
    }
}

/* Lines are searched in stretches, and escaped line ends make one long run. */
static void a_password_is_masked_anywhere_in_prose(void **state)
{
    (void)state;
    static const char *const passwords[] = {"p@ss w0rd!", "made up of four", "a \"made\\up\" one"};
    static const char *const fillers[] = {"etaoinshrdlu   ,.\n", "etaoinshrdlu   \\\"%&\t\xc3"};
    for (size_t round = 0; round < 300; round++) {
        struct slice password = slice_of(passwords[round % COUNT_OF(passwords)]);
        struct secrets *secrets = secrets_of(password);
        struct buf text = {0};
        struct buf masked = {0};
        sample_seed(round);
        sample_add(&text, fillers[round % 2], sample_below(6000));
        size_t start = buf_len(&text);
        add_some_spelling(&text, password);
        size_t end = buf_len(&text);
        sample_add(&text, fillers[round % 2], sample_below(3000));
        buf_add(&masked, buf_slice(&text));
        assert_true(secrets_mask(secrets, &masked));
        assert_only_spelling_masked(buf_slice(&masked), buf_slice(&text), start, end);
        secrets_release(secrets);
        buf_free(&text);
        buf_free(&masked);
    }
}

static void convert(struct buf *text, size_t width, bool is_ebcdic)
{
    struct buf out = {0};
    for (size_t i = 0; i < buf_len(text); i++) {
        uint8_t byte = slice_at(buf_slice(text), i);
        uint8_t coded = is_ebcdic ? 0 : byte;
        while (is_ebcdic && charset_from_ebcdic(coded) != byte)
            coded++;
        buf_add_number(&out, width, coded);
    }
    buf_free(text);
    *text = out;
}

static void no_nesting_in_any_charset_survives_any_split(void **state)
{
    (void)state;
    static void (*const escapes[])(struct buf *, struct slice) = {escape_for_url, escape_for_html,
                                                                  escape_for_json};
    for (size_t round = 0; round < ROUNDS; round++) {
        struct buf secret = {0};
        struct buf text = {0};
        struct buf pieces = {0};
        sample_seed(round);
        sample_add(&secret, alphabets[round % 3], 32 + sample_below(40));
        sample_add(&secret, "0a", 1);
        buf_add(&text, buf_slice(&secret));
        size_t width = (size_t)1 << sample_below(3);
        /* With its letters escaped too, JSON within JSON can be read in two ways. */
        for (size_t depth = sample_below(width == 1 ? 4 : 3), kinds = COUNT_OF(escapes); depth > 0;
             depth--) {
            struct buf inner = text;
            size_t kind = sample_below(kinds);
            kinds -= escapes[kind] == escape_for_json;
            text = (struct buf){0};
            escapes[kind](&text, buf_slice(&inner));
            buf_free(&inner);
        }
        convert(&text, width, width == 1 && sample_below(2) == 0);

        struct secrets *secrets = secrets_of(buf_slice(&secret));
        scrub_in_pieces(secrets, buf_slice(&text), (size_t)1 << sample_below(8), &pieces);
        for (size_t i = 0; i < buf_len(&text); i++)
            *buf_at(&text, i) = i % width == width - 1 ? '*' : '\0';
        assert_same(buf_slice(&pieces), buf_slice(&text));
        secrets_release(secrets);
        buf_free(&secret);
        buf_free(&text);
        buf_free(&pieces);
    }
}

static void an_endless_run_of_secrets_is_all_masked(void **state)
{
    (void)state;
    struct buf text = {0};
    struct buf out = {0};
    struct secrets *secrets = secrets_of(SLICE("abracadabra"));
    for (size_t i = 0; i < 2000; i++)
        buf_add_text(&text, "abracad");
    buf_add_text(&text, "abra");
    scrub_in_pieces(secrets, buf_slice(&text), 100, &out);
    assert_int_equal(strspn(buf_text(&out), "*"), buf_len(&text));
    secrets_release(secrets);
    buf_free(&text);
    buf_free(&out);
}

/* Feeds TEXT a byte at a time, notes how much is out after each, and checks that none is masked. */
static void trace_release(const struct secrets *secrets, struct slice text, struct buf *trace)
{
    struct scrubber scrubber = {.secrets = secrets};
    struct buf out = {0};
    for (size_t i = 0; i < text.len; i++) {
        struct buf in = {0};
        buf_add_byte(&in, slice_at(text, i));
        assert_true(scrubber_run(&scrubber, &in, &out));
        buf_printf(trace, "%zu ", buf_len(&out));
    }
    assert_same(buf_slice(&out), text);
    scrubber_free(&scrubber);
    buf_free(&out);
}

static void right_and_wrong_guesses_are_released_alike(void **state)
{
    (void)state;
    struct buf secret = {0};
    sample_add(&secret, SAMPLE_ALNUM, 40);
    struct secrets *secrets = secrets_of(buf_slice(&secret));
    for (size_t length = 1; length < buf_len(&secret); length++) {
        struct buf texts[2] = {0};
        struct buf traces[2] = {0};
        for (size_t i = 0; i < 2; i++)
            sample_add(&texts[i], "x", length % 2 * (2048 - length / 2));
        buf_add(&texts[0], slice_head(buf_slice(&secret), length));
        sample_add(&texts[1], SAMPLE_ALNUM, length);
        for (size_t i = 0; i < 2; i++) {
            buf_add_text(&texts[i], "\"}\n");
            trace_release(secrets, buf_slice(&texts[i]), &traces[i]);
            buf_free(&texts[i]);
        }
        assert_same(buf_slice(&traces[0]), buf_slice(&traces[1]));
        buf_free(&traces[0]);
        buf_free(&traces[1]);
    }
    secrets_release(secrets);
    buf_free(&secret);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_spellings_are_masked),
        cmocka_unit_test(several_secrets_may_overlap_and_none_is_fine),
        cmocka_unit_test(a_row_of_backslashes_is_masked_when_percent_encoded),
        cmocka_unit_test(no_spelling_survives_any_split),
        cmocka_unit_test(a_password_is_masked_anywhere_in_prose),
        cmocka_unit_test(no_nesting_in_any_charset_survives_any_split),
        cmocka_unit_test(an_endless_run_of_secrets_is_all_masked),
        cmocka_unit_test(right_and_wrong_guesses_are_released_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
