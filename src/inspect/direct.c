#include "inspect/direct.h"

#include "inspect/sieve_tables.h"

#include <sodium.h>
#include <stdlib.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define LANE ((size_t)32)
#define LINE ((size_t)64) /* of the cache */
#define LONGEST_WINDOW sizeof(uint64_t)
#define SHORTEST_WINDOW 3
#define LONGEST_STRIDE 64
#define MOST_WINDOWS 8192 /* beyond which the stride is cut, to keep the slots in the cache */
#define MOST_COMPARED 16  /* bytes for each byte of text; beyond that, sums are quicker */
#define SLOTS_PER_WINDOW 8
#define FEWEST_SLOT_BITS 11 /* a short value has few windows to choose from */
#define KEYS_TRIED 4

/* A value is in the first group that is wider than it. Longer values need fewer samples. */
static const size_t group_widths[] = {LINE, 4 * LINE, 8 * LINE};

struct slot {
    uint16_t row;
    uint16_t back; /* how far before the window the row starts: odd, or 0 while it is vacant */
};

struct group {
    size_t count, width; /* of the values, and of a row */
    /* Each value has two: one starts with it, and one a byte later. A NUL matches anything. */
    uint8_t *rows;
    size_t stride; /* even */
    uint64_t key;  /* its low bytes are 0, so that a product ignores what follows the window */
    struct slot *slots;
    unsigned slot_bits;
};

/* What folding adds to the sixteen bytes from FIRST. */
struct fold {
    uint8_t first, addends[16];
};

struct direct {
    struct group groups[COUNT_OF(group_widths)];
    struct fold folds[16];
    size_t group_count, fold_count;
    size_t margin; /* the widest row */
};

static inline struct slot *slot_of(const struct group *group, const uint8_t *window)
{
    uint64_t bytes = 0;
    memcpy(&bytes, window, sizeof bytes);
    return &group->slots[le64toh(bytes) * group->key >> (64 - group->slot_bits)];
}

#ifdef __x86_64__
#define WIDE __attribute__((target("avx2,bmi2")))

static bool has_wide_path(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
}

/* The bytes from START to END are whole lanes. */
WIDE static void fold_lanes(const struct direct *direct, uint8_t *page, size_t start, size_t end)
{
    for (size_t at = start; at < end; at += LANE) {
        const __m256i bytes = _mm256_load_si256((const void *)&page[at]);
        __m256i folded = bytes;
        for (size_t i = 0; i < direct->fold_count; i++) {
            const struct fold *fold = &direct->folds[i];
            __m256i addends =
                _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)fold->addends));
            /* This sets the top bit of all other bytes, for which the shuffle gives 0. */
            __m256i index =
                _mm256_adds_epu8(_mm256_xor_si256(bytes, _mm256_set1_epi8((char)fold->first)),
                                 _mm256_set1_epi8(0x70));
            folded = _mm256_add_epi8(folded, _mm256_shuffle_epi8(addends, index));
        }
        _mm256_store_si256((void *)&page[at], folded);
    }
}

/* A byte of the result is 0 where ROW has a NUL or equals TEXT. */
WIDE static inline __m256i compare_lane(const uint8_t *row, const uint8_t *text)
{
    __m256i wanted = _mm256_load_si256((const void *)row);
    return _mm256_min_epu8(wanted,
                           _mm256_xor_si256(wanted, _mm256_loadu_si256((const void *)text)));
}

WIDE static inline __m256i compare_line(const uint8_t *row, const uint8_t *text)
{
    return _mm256_or_si256(compare_lane(row, text), compare_lane(&row[LANE], &text[LANE]));
}

/* START is even, and so is every window's place. The page has a row's width to spare each side. */
WIDE static bool search_group(const struct group *group, const uint8_t *page, size_t start,
                              size_t end)
{
    for (size_t at = start; at < end; at += group->stride) {
        const struct slot *slot = slot_of(group, &page[at]);
        const uint8_t *row = &group->rows[slot->row * group->width];
        const uint8_t *text = &page[at - slot->back];
        __m256i differences = compare_line(row, text);
        for (size_t i = LINE; i < group->width; i += LINE)
            differences = _mm256_or_si256(differences, compare_line(&row[i], &text[i]));
        if (_mm256_testz_si256(differences, differences))
            return true;
    }
    return false;
}

static bool search_page(const struct direct_text *text)
{
    const struct direct *direct = text->direct;
    const size_t start = text->start / LANE * LANE;
    memset(&text->page[start - direct->margin], 0, text->start - start + direct->margin);
    fold_lanes(direct, text->page, start, text->folded);
    bool found = false;
    for (size_t i = 0; !found && i < direct->group_count; i++)
        found = search_group(&direct->groups[i], text->page, start, text->end);
    return found;
}
#else
static bool has_wide_path(void)
{
    return false;
}

static bool search_page(const struct direct_text *text)
{
    (void)text;
    abort();
}
#endif

struct direct_text direct_open(const struct direct *direct, uint8_t *room)
{
    uint8_t *page = &room[DIRECT_PAGE - (uintptr_t)room % DIRECT_PAGE];
    const size_t end = DIRECT_PAGE - direct->margin;
    memset(&page[end], 0, direct->margin);
    return (struct direct_text){direct, page, end, end, end};
}

bool direct_push(struct direct_text *text, struct slice more)
{
    const size_t margin = text->direct->margin;
    while (more.len > 0) {
        size_t count = size_min(more.len, text->start - margin);
        more.len -= count;
        text->start -= count;
        memcpy(&text->page[text->start], &more.ptr[more.len], count);
        if (text->start > margin)
            break;
        bool found = search_page(text);
        /* A value that starts in what comes next may reach this far. */
        text->start = text->folded = text->end - margin;
        memcpy(&text->page[text->start], &text->page[margin], margin);
        if (found)
            return true;
    }
    return false;
}

bool direct_flush(struct direct_text *text)
{
    bool found = text->start < text->folded && search_page(text);
    /* A text without a whole value may still hold most of one, or a secret of another sieve. */
    explicit_bzero(text->page, text->end);
    text->start = text->folded = text->end;
    return found;
}

/* Gives a slot to the window at AT in value INDEX, or to one that is whole strides later. */
static bool place_window(struct group *group, size_t index, size_t at, size_t last)
{
    for (; at <= last; at += group->stride) {
        uint8_t window[LONGEST_WINDOW] = {0};
        memcpy(window, &group->rows[2 * index * group->width + at],
               size_min(sizeof window, group->width - at));
        struct slot *slot = slot_of(group, window);
        explicit_bzero(window, sizeof window);
        if (slot->back == 0) {
            *slot = (struct slot){(uint16_t)(2 * index + (at % 2 == 0)), (uint16_t)(at | 1)};
            return true;
        }
    }
    return false;
}

/* Wherever a value lies in a text, one of its windows that have slots must fall on a stride. */
static bool place_values(struct group *group, const struct slice *values)
{
    const size_t window = size_min(LONGEST_WINDOW, values[0].len - group->stride + 1);
    randombytes_buf(&group->key, sizeof group->key);
    group->key = (group->key | 1) << 8 * (LONGEST_WINDOW - window);
    memset(group->slots, 0, sizeof *group->slots << group->slot_bits);
    bool ok = true;
    for (size_t i = 0; ok && i < group->count; i++) {
        for (size_t at = 0; ok && at < group->stride; at++)
            ok = place_window(group, i, at, values[i].len - window);
    }
    return ok;
}

/* A slot that no window took copies one that a window did, and so looks no different. */
static void fill_slots(struct group *group)
{
    const size_t size = (size_t)1 << group->slot_bits;
    struct slot taken = {0};
    for (size_t i = 0; i < 2 * size; i++) {
        struct slot *slot = &group->slots[i & (size - 1)];
        taken = *slot = slot->back != 0 ? *slot : taken;
    }
}

static bool try_stride(struct group *group, const struct slice *values, size_t stride)
{
    free_wiped(group->slots, sizeof *group->slots << group->slot_bits);
    group->stride = stride;
    group->slot_bits = FEWEST_SLOT_BITS;
    while ((size_t)1 << group->slot_bits < group->count * stride * SLOTS_PER_WINDOW)
        group->slot_bits++;
    group->slots = malloc(sizeof *group->slots << group->slot_bits);
    for (size_t i = 0; group->slots != NULL && i < KEYS_TRIED; i++) {
        if (place_values(group, values))
            return true;
    }
    return false;
}

/* Takes the longest stride at which no two windows need the same slot. */
static bool choose_stride(struct group *group, const struct slice *values)
{
    size_t most = size_min(LONGEST_STRIDE, MOST_WINDOWS / group->count);
    most = size_min(most, values[0].len - size_min(values[0].len, SHORTEST_WINDOW - 1));
    for (size_t stride = most / 2 * 2; stride >= group->width / MOST_COMPARED; stride -= 2) {
        if (try_stride(group, values, stride)) {
            fill_slots(group);
            return true;
        }
    }
    return false;
}

static bool write_rows(struct group *group, const struct slice *values, const uint8_t *folds)
{
    const size_t size = 2 * group->count * group->width;
    group->rows = aligned_alloc(LINE, size);
    if (group->rows == NULL)
        return false;
    memset(group->rows, 0, size);
    bool has_nul = false;
    for (size_t i = 0; i < group->count; i++) {
        uint8_t *row = &group->rows[2 * i * group->width];
        for (size_t at = 0; at < values[i].len; at++) {
            row[at] = row[group->width + at + 1] = folds[slice_at(values[i], at)];
            has_nul |= row[at] == '\0';
        }
    }
    return !has_nul;
}

static bool add_groups(struct direct *direct, const struct slice *values, size_t count,
                       const uint8_t *folds)
{
    size_t end = 0;
    for (size_t i = 0; i < COUNT_OF(group_widths); i++) {
        const size_t first = end;
        while (end < count && values[end].len < group_widths[i])
            end++;
        if (end == first)
            continue;
        struct group *group = &direct->groups[direct->group_count++];
        group->count = end - first;
        group->width = direct->margin = (values[end - 1].len / LINE + 1) * LINE;
        if (!write_rows(group, &values[first], folds) || !choose_stride(group, &values[first]))
            return false;
    }
    return end == count;
}

static void add_folds(struct direct *direct, const uint8_t *folds)
{
    for (size_t first = 0; first < 256; first += 16) {
        struct fold fold = {.first = (uint8_t)first};
        for (size_t i = 0; i < 16; i++)
            fold.addends[i] = (uint8_t)(folds[first + i] - first - i);
        if (!sodium_is_zero(fold.addends, sizeof fold.addends))
            direct->folds[direct->fold_count++] = fold;
    }
}

struct direct *direct_new(const struct slice *values, size_t count, const uint8_t *folds)
{
    struct direct *direct = has_wide_path() ? calloc(1, sizeof *direct) : NULL;
    if (direct == NULL)
        return NULL;
    add_folds(direct, folds);
    if (add_groups(direct, values, count, folds))
        return direct;
    direct_free(direct);
    return NULL;
}

void direct_free(struct direct *direct)
{
    if (direct == NULL)
        return;
    for (size_t i = 0; i < direct->group_count; i++) {
        struct group *group = &direct->groups[i];
        free_wiped(group->rows, 2 * group->count * group->width);
        free_wiped(group->slots, sizeof *group->slots << group->slot_bits);
    }
    free_wiped(direct, sizeof *direct);
}
