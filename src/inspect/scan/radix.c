#include "inspect/scan/radix.h"

#include <endian.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* Ordinary words are runs too, and one that is shorter than this is not worth decoding. */
#define FEWEST_DIGITS 8
#define LANE ((size_t)32)
/* A probe is six groups of four base64 digits. A run of PROBED_RUN bytes holds one, in any phase.
 */
#define PROBE_DIGITS 24
#define PROBED_RUN 20
#define PROBE_STEP (2 * LANE - PROBE_DIGITS)
#define MOST_TRIES 64

static void add_digits(struct radix_table *table, const char *digits, uint8_t first)
{
    for (size_t i = 0; digits[i] != '\0'; i++) {
        table->alphabet.has[(uint8_t)digits[i]] = true;
        table->values[(uint8_t)digits[i]] = (uint8_t)(first + i);
    }
}

void radix_table_init(struct radix_table *table, enum radix radix)
{
    if (radix == RADIX_HEX) {
        *table = (struct radix_table){.digits = "0123456789abcdef", .bits = 4, .phases = 2};
        add_digits(table, "ABCDEF", 10);
    } else {
        *table = (struct radix_table){
            .digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
            .bits = 6,
            .phases = 4};
        add_digits(table, "-_", 62);
    }
    add_digits(table, table->digits, 0);
    table->alphabet.has['\r'] = table->alphabet.has['\n'] = true;
    alphabet_prepare(&table->alphabet);
}

/* Extends RUN over indented lines, as YAML and folded fields have them. */
static void follow_indents(const struct radix_table *table, struct slice text, struct run *run)
{
    while (slice_at(text, run->end - 1) == '\n') {
        size_t at = run->end;
        while (at < text.len && (slice_at(text, at) == ' ' || slice_at(text, at) == '\t'))
            at++;
        size_t end = run_end(&table->alphabet, text, at);
        if (end == at)
            return;
        run->end = end;
    }
}

static size_t join_lines(char *room, struct slice lines)
{
    size_t used = 0;
    while (lines.len > 0) {
        struct slice line = slice_trim(slice_cut(&lines, '\n'));
        while (line.len > 0) {
            struct slice digits = slice_cut(&line, '\r');
            memcpy(&room[used], digits.ptr, digits.len);
            used += digits.len;
        }
    }
    return used;
}

static size_t fewest_digits(const struct radix_table *table, size_t shortest)
{
    size_t fewest = (shortest * 8 + table->bits - 1) / table->bits;
    return fewest > FEWEST_DIGITS ? fewest : FEWEST_DIGITS;
}

bool radix_next_run(const struct radix_table *table, struct slice text, size_t shortest,
                    struct run *run)
{
    if (!run_next(&table->alphabet, text, fewest_digits(table, shortest), run))
        return false;
    follow_indents(table, text, run);
    return true;
}

void radix_gather(struct buf *digits, const struct radix_table *table, struct slice text,
                  size_t shortest)
{
    size_t fewest = fewest_digits(table, shortest);
    for (struct run run = {0}; radix_next_run(table, text, shortest, &run);) {
        struct slice lines = run_text(text, run);
        char *room = buf_reserve(digits, lines.len + 1);
        if (room == NULL)
            return;
        size_t used = join_lines(room, lines);
        room[used] = '\0';
        buf_commit(digits, used >= fewest ? used + 1 : 0);
    }
}

/* Returns how many bytes it wrote. Four digits are a whole number of bytes in either radix. */
static size_t decode_run(char *restrict room, const struct radix_table *table, struct slice run)
{
    const unsigned bits = table->bits;
    const uint8_t *digits = (const uint8_t *)run.ptr;
    const uint8_t *values = table->values;
    size_t used = 0;
    uint8_t last[4] = {0};
    for (size_t at = 0; at < run.len; at += 4, used += bits / 2) {
        const uint8_t *four =
            run.len - at >= 4 ? &digits[at] : memcpy(last, &digits[at], run.len - at);
        uint32_t group = (uint32_t)values[four[0]] << (32 - bits) |
                         (uint32_t)values[four[1]] << (32 - 2 * bits) |
                         (uint32_t)values[four[2]] << (32 - 3 * bits) |
                         (uint32_t)values[four[3]] << (32 - 4 * bits);
        group = htobe32(group);
        memcpy(&room[used], &group, sizeof group);
    }
    return run.len * bits / 8;
}

#ifdef __x86_64__
#define WIDE __attribute__((target("avx2")))

WIDE static inline __m256i base64_values(__m256i digits)
{
    /* What to add to a digit goes by its high half, but for the four that are punctuation. */
    const __m256i by_high = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 0, 64, 52 - '0', -'A', -'A', 26 - 'a', 26 - 'a', 0, 0, 0, 0, 0, 0, 0, 0));
    __m256i high = _mm256_and_si256(_mm256_srli_epi16(digits, 4), _mm256_set1_epi8(0x0f));
    __m256i values = _mm256_add_epi8(digits, _mm256_shuffle_epi8(by_high, high));
    __m256i is_last = _mm256_or_si256(_mm256_cmpeq_epi8(digits, _mm256_set1_epi8('/')),
                                      _mm256_cmpeq_epi8(digits, _mm256_set1_epi8('_')));
    return _mm256_blendv_epi8(_mm256_min_epu8(values, _mm256_set1_epi8(62)), _mm256_set1_epi8(63),
                              is_last);
}

/* Writes 28 bytes, of which the first 24 are what DIGITS mean. */
WIDE static inline void decode_base64_lane(char *room, __m256i digits)
{
    const __m256i order = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(2, 1, 0, 6, 5, 4, 10, 9, 8, 14, 13, 12, -1, -1, -1, -1));
    __m256i pairs = _mm256_maddubs_epi16(base64_values(digits), _mm256_set1_epi16(1 << 8 | 1 << 6));
    __m256i fours = _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 1 << 12));
    __m256i bytes = _mm256_shuffle_epi8(fours, order);
    _mm_storeu_si128((void *)room, _mm256_castsi256_si128(bytes));
    _mm_storeu_si128((void *)&room[12], _mm256_extracti128_si256(bytes, 1));
}

/* Writes the 16 bytes that DIGITS mean. */
WIDE static inline void decode_hex_lane(char *room, __m256i digits)
{
    __m256i is_letter = _mm256_cmpgt_epi8(digits, _mm256_set1_epi8('9'));
    __m256i values = _mm256_add_epi8(_mm256_and_si256(digits, _mm256_set1_epi8(0x0f)),
                                     _mm256_and_si256(is_letter, _mm256_set1_epi8(9)));
    __m256i pairs = _mm256_maddubs_epi16(values, _mm256_set1_epi16(1 << 8 | 1 << 4));
    _mm_storeu_si128((void *)room, _mm_packus_epi16(_mm256_castsi256_si128(pairs),
                                                    _mm256_extracti128_si256(pairs, 1)));
}

WIDE static void decode_lanes(char *room, unsigned bits, struct slice digits)
{
    for (size_t at = 0; at < digits.len; at += LANE, room += LANE * bits / 8) {
        __m256i lane = _mm256_loadu_si256((const void *)&digits.ptr[at]);
        if (bits == 6)
            decode_base64_lane(room, lane);
        else
            decode_hex_lane(room, lane);
    }
}

/* For two lanes of base64, a bit for each digit whose value has BIT set. */
WIDE static inline uint64_t find_bit(__m256i first, __m256i second, int bit)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_slli_epi16(first, 7 - bit)) |
           (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_slli_epi16(second, 7 - bit)) << LANE;
}

/* A bit for each of the first PROBE_STEP of two lanes of DIGITS that starts a probe of ASCII. */
WIDE static inline uint64_t find_ascii_probes(const char *digits)
{
    __m256i first = base64_values(_mm256_loadu_si256((const void *)digits));
    __m256i second = base64_values(_mm256_loadu_si256((const void *)&digits[LANE]));
    /* These bits of a group's first three digits are the top bits of its bytes. */
    uint64_t one = ~(find_bit(first, second, 5) | find_bit(first, second, 3) >> 1 |
                     find_bit(first, second, 1) >> 2);
    uint64_t two = one & one >> 4;
    return two & two >> 8 & two >> 16 & ((UINT64_C(1) << PROBE_STEP) - 1);
}

/* Noise has few probes of ASCII. Where there are many, decoding it all is quicker. */
WIDE static bool has_probe_of(const struct alphabet *ascii, const struct radix_table *table,
                              struct slice digits)
{
    size_t tries = 0;
    char last[2 * LANE] = {0};
    for (size_t at = 0; at + PROBE_DIGITS <= digits.len; at += PROBE_STEP) {
        const char *lanes = &digits.ptr[at];
        if (digits.len - at < sizeof last)
            lanes = memcpy(last, lanes, digits.len - at);
        for (uint64_t starts = find_ascii_probes(lanes); starts != 0; starts &= starts - 1) {
            char bytes[PROBE_DIGITS];
            struct slice probe = slice_skip(digits, at + (size_t)__builtin_ctzll(starts));
            if (probe.len < PROBE_DIGITS)
                break;
            size_t count = decode_run(bytes, table, slice_head(probe, PROBE_DIGITS));
            if (run_end(ascii, slice_make(bytes, count), 0) == count || ++tries > MOST_TRIES)
                return true;
        }
    }
    return false;
}
#endif

bool radix_may_decode_to(const struct alphabet *ascii, size_t length,
                         const struct radix_table *table, struct slice digits)
{
#ifdef __x86_64__
    if (table->bits == 6 && length >= PROBED_RUN && __builtin_cpu_supports("avx2"))
        return has_probe_of(ascii, table, digits);
#endif
    (void)ascii;
    (void)table;
    return digits.len >= length;
}

/* Decodes RUN's whole lanes, if the processor can. Returns how many digits that is. */
static size_t decode_front(char *room, unsigned bits, struct slice run)
{
#ifdef __x86_64__
    if (run.len >= LANE && __builtin_cpu_supports("avx2")) {
        decode_lanes(room, bits, slice_head(run, run.len / LANE * LANE));
        return run.len / LANE * LANE;
    }
#endif
    (void)room;
    (void)bits;
    (void)run;
    return 0;
}

void radix_decode(struct buf *out, const struct radix_table *table, struct slice digits,
                  size_t phase)
{
    char *room = buf_reserve(out, digits.len + sizeof(uint32_t));
    if (room == NULL)
        return;
    size_t used = 0;
    while (digits.len > 0) {
        struct slice run = slice_skip(slice_cut(&digits, '\0'), phase);
        size_t done = decode_front(&room[used], table->bits, run);
        used += done * table->bits / 8;
        used += decode_run(&room[used], table, slice_skip(run, done));
        if (digits.len > 0)
            room[used++] = '\0';
    }
    buf_commit(out, used);
}
