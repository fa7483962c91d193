#include "inspect/runs.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* The sixteen bytes with one high half make a row, and equal rows share a bit. */
void alphabet_prepare(struct alphabet *alphabet)
{
    size_t bits = 0;
    for (size_t high = 0; high < 16; high++) {
        const bool *row = &alphabet->has[high * 16];
        if (memchr(row, true, 16 * sizeof *row) == NULL)
            continue;
        size_t twin = 0;
        while (memcmp(&alphabet->has[twin * 16], row, 16 * sizeof *row) != 0)
            twin++;
        ENSURE(twin < high || bits < 8);
        alphabet->by_high[high] = (uint8_t)(twin < high ? alphabet->by_high[twin] : 1U << bits++);
        for (size_t low = 0; low < 16; low++)
            alphabet->by_low[low] |= row[low] ? alphabet->by_high[high] : 0;
    }
}

size_t run_end(const struct alphabet *alphabet, struct slice text, size_t at)
{
    while (at < text.len && alphabet->has[slice_at(text, at)])
        at++;
    return at;
}

static size_t run_start_by_bytes(const struct alphabet *alphabet, struct slice text, size_t end)
{
    while (end > 0 && alphabet->has[slice_at(text, end - 1)])
        end--;
    return end;
}

/* Looks at the far end of where the shortest run would lie, and jumps past any delimiter there. */
static bool find_by_jumps(const struct alphabet *alphabet, struct slice text, size_t at,
                          size_t shortest, struct run *run)
{
    while (text.len - at >= shortest) {
        size_t jump = run_start_by_bytes(alphabet, slice_skip(text, at), shortest);
        if (jump == 0) {
            *run = (struct run){at, run_end(alphabet, text, at + shortest)};
            return true;
        }
        at += jump;
    }
    return false;
}

#ifdef __x86_64__
#define WIDE __attribute__((target("avx2,bmi2")))
#define STRIDE 64
#define LONGEST_PROBE 32

/* A bit for each of 32 BYTES that ALPHABET lacks. */
WIDE static inline uint64_t find_lacking(const struct alphabet *alphabet, const void *bytes)
{
    __m256i by_low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)alphabet->by_low));
    __m256i by_high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)alphabet->by_high));
    __m256i half = _mm256_set1_epi8(0x0f);
    __m256i text = _mm256_loadu_si256(bytes);
    __m256i low = _mm256_shuffle_epi8(by_low, _mm256_and_si256(text, half));
    __m256i high = _mm256_shuffle_epi8(by_high, _mm256_and_si256(_mm256_srli_epi16(text, 4), half));
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_cmpeq_epi8(_mm256_and_si256(low, high), _mm256_setzero_si256()));
}

/* A bit for each delimiter among the STRIDE bytes from AT. */
WIDE static inline uint64_t find_delimiters(const struct alphabet *alphabet, struct slice text,
                                            size_t at)
{
    return find_lacking(alphabet, &text.ptr[at]) | find_lacking(alphabet, &text.ptr[at + 32]) << 32;
}

WIDE static size_t run_end_wide(const struct alphabet *alphabet, struct slice text, size_t at)
{
    for (; at + STRIDE <= text.len; at += STRIDE) {
        uint64_t delimiters = find_delimiters(alphabet, text, at);
        if (delimiters != 0)
            return at + (size_t)__builtin_ctzll(delimiters);
    }
    return run_end(alphabet, text, at);
}

WIDE static size_t run_start_wide(const struct alphabet *alphabet, struct slice text, size_t end)
{
    for (; end >= STRIDE; end -= STRIDE) {
        uint64_t delimiters = find_delimiters(alphabet, text, end - STRIDE);
        if (delimiters != 0)
            return end - (size_t)__builtin_clzll(delimiters);
    }
    return run_start_by_bytes(alphabet, text, end);
}

/* Moves from AT to the start of a run of LENGTH, at most LONGEST_PROBE, or to the last stride. */
WIDE static size_t skip_short_runs(const struct alphabet *alphabet, struct slice text, size_t at,
                                   size_t length)
{
    /* Each step doubles the run that a set bit stands for, until it is long enough. */
    size_t steps[5];
#pragma GCC unroll 5
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        steps[i] = size_min((size_t)2 << i, length) - size_min((size_t)1 << i, length);
    size_t carried = 0; /* the run at the end of the stride before */
    for (; at + STRIDE <= text.len; at += STRIDE) {
        uint64_t delimiters = find_delimiters(alphabet, text, at);
        if (delimiters == 0 || carried + (size_t)__builtin_ctzll(delimiters) >= length)
            break;
        carried = (size_t)__builtin_clzll(delimiters);
        uint64_t starts = ~delimiters;
#pragma GCC unroll 5
        for (size_t i = 0; i < COUNT_OF(steps); i++)
            starts &= starts >> steps[i];
        if (starts != 0)
            return at + (size_t)__builtin_ctzll(starts);
    }
    return at - carried;
}

WIDE static bool find_by_strides(const struct alphabet *alphabet, struct slice text, size_t at,
                                 size_t shortest, struct run *run)
{
    for (;;) {
        size_t start = skip_short_runs(alphabet, text, at, size_min(shortest, LONGEST_PROBE));
        at = run_end_wide(alphabet, text, start);
        if (at - start >= shortest) {
            *run = (struct run){start, at};
            return true;
        }
        if (at + STRIDE > text.len)
            return find_by_jumps(alphabet, text, at, shortest, run);
    }
}

/* A bit for each of 32 BYTES that is WANTED. */
WIDE static inline uint32_t find_byte(const void *bytes, char wanted)
{
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_cmpeq_epi8(_mm256_loadu_si256(bytes), _mm256_set1_epi8(wanted)));
}

/* Copies eight bytes at a time from the front of REST, and takes them from it. */
WIDE static size_t copy_without_backslashes_wide(char *out, struct slice *rest)
{
    const struct slice text = *rest;
    size_t count = 0;
    size_t at = 0;
    for (; at + 8 <= text.len; at += 8) {
        __m128i word = _mm_loadl_epi64((const void *)&text.ptr[at]);
        uint64_t kept = ~(uint64_t)_mm_cvtsi128_si64(_mm_cmpeq_epi8(word, _mm_set1_epi8('\\')));
        uint64_t packed = _pext_u64((uint64_t)_mm_cvtsi128_si64(word), kept);
        memcpy(&out[count], &packed, sizeof packed);
        count += (size_t)__builtin_popcountll(kept) / 8;
    }
    *rest = slice_skip(text, at);
    return count;
}

/* How much of TEXT is left once the strides at its end that start no code escape are dropped. */
WIDE static size_t trim_to_code_escape(struct slice text)
{
    size_t end = text.len;
    for (; end > 32; end -= 32) {
        const char *after = &text.ptr[end - 32];
        if ((find_byte(&text.ptr[end - 33], '\\') &
             (find_byte(after, 'u') | find_byte(after, 'x'))) != 0)
            break;
    }
    return end;
}

static bool has_wide_path(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}
#endif

size_t copy_without_backslashes(char *out, struct slice text)
{
    size_t count = 0;
#ifdef __x86_64__
    if (has_wide_path())
        count = copy_without_backslashes_wide(out, &text);
#endif
    for (size_t at = 0; at < text.len; at++) {
        out[count] = text.ptr[at];
        count += text.ptr[at] != '\\';
    }
    return count;
}

size_t last_code_escape(struct slice text)
{
    size_t end = text.len;
#ifdef __x86_64__
    if (has_wide_path())
        end = trim_to_code_escape(text);
#endif
    for (; end > 1; end--) {
        if (text.ptr[end - 2] == '\\' && (text.ptr[end - 1] == 'u' || text.ptr[end - 1] == 'x'))
            return end - 1;
    }
    return 0;
}

size_t run_start(const struct alphabet *alphabet, struct slice text, size_t end)
{
    ENSURE(end <= text.len);
#ifdef __x86_64__
    if (has_wide_path())
        return run_start_wide(alphabet, text, end);
#endif
    return run_start_by_bytes(alphabet, text, end);
}

bool run_next(const struct alphabet *alphabet, struct slice text, size_t shortest, struct run *run)
{
#ifdef __x86_64__
    if (has_wide_path())
        return find_by_strides(alphabet, text, run->end, shortest, run);
#endif
    return find_by_jumps(alphabet, text, run->end, shortest, run);
}
