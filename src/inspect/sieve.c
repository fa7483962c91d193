#include "inspect/sieve_tables.h"

#include <sodium.h>

#define LONGEST_WINDOW 8
#define SHORTEST_WINDOW 4
#define LONGEST_STRIDE 32
#define MANY_VALUES 128 /* beyond which the stride is halved, to keep the slots in the cache */
#define SLOTS_PER_WINDOW 8
#define MOST_SHAPES UINT16_MAX
#define MOST_EVICTIONS 64

static void tables_free(struct tables *tables)
{
    free_wiped(tables->slots, sizeof *tables->slots << tables->slot_bits);
    direct_free(tables->direct);
    free(tables->shapes);
    free(tables->lengths);
    free(tables->members);
    free(tables->member_values);
    *tables = (struct tables){0};
}

struct sieve *sieve_new(const uint8_t (*alike)[2], size_t count)
{
    struct sieve *sieve = calloc(1, sizeof *sieve);
    if (sieve == NULL)
        return NULL;
    sieve->shortest = SIZE_MAX;
    sieve->bytes = (struct buf){.secret = true, .limit = UINT32_MAX};
    randombytes_buf(sieve->weights, sizeof sieve->weights);
    for (size_t byte = 0; byte < COUNT_OF(sieve->folds); byte++)
        sieve->folds[byte] = (uint8_t)byte;
    for (size_t i = 0; i < count; i++) {
        sieve->weights[alike[i][0]] = sieve->weights[alike[i][1]];
        sieve->folds[alike[i][0]] = sieve->folds[alike[i][1]];
    }
    /* A multiplier that is 5 modulo 8 has the longest possible period modulo a power of two. */
    randombytes_buf(&sieve->multiplier, sizeof sieve->multiplier);
    sieve->multiplier = sieve->multiplier << 3 | 5;
    return sieve;
}

void sieve_free(struct sieve *sieve)
{
    if (sieve == NULL)
        return;
    tables_free(&sieve->tables);
    buf_free(&sieve->bytes);
    free(sieve->values);
    free_wiped(sieve, sizeof *sieve);
}

static uint64_t fingerprint_of(const struct sieve *sieve, struct slice text)
{
    uint64_t sum = 0;
    for (size_t end = text.len; end > 0; end--)
        sum = sum * sieve->multiplier + sieve->weights[slice_at(text, end - 1)];
    return sum;
}

/* Finds the entry for VALUE, or adds one. */
static struct value *entry_of(struct sieve *sieve, struct slice value)
{
    uint64_t fingerprint = fingerprint_of(sieve, value);
    for (size_t i = 0; i < sieve->count; i++) {
        if (sieve->values[i].fingerprint == fingerprint && sieve->values[i].length == value.len)
            return &sieve->values[i];
    }
    struct value *values = reallocarray(sieve->values, sieve->count + 1, sizeof *values);
    if (values == NULL)
        return NULL;
    sieve->values = values;
    sieve->shortest = size_min(sieve->shortest, value.len);
    sieve->longest = value.len > sieve->longest ? value.len : sieve->longest;
    values[sieve->count] = (struct value){.length = value.len, .fingerprint = fingerprint};
    return &values[sieve->count++];
}

size_t *sieve_add(struct sieve *sieve, struct slice value)
{
    struct value *entry = entry_of(sieve, value);
    if (entry == NULL || entry->has_copy)
        return entry != NULL ? &entry->tag : NULL;
    sieve->is_compiled = false;
    entry->start = buf_len(&sieve->bytes);
    buf_add(&sieve->bytes, value);
    entry->has_copy = !sieve->bytes.failed;
    return entry->has_copy ? &entry->tag : NULL;
}

/* The slots go too, since the windows that they were chosen by give away much of a value. */
void sieve_drop_copies(struct sieve *sieve)
{
    buf_free(&sieve->bytes);
    tables_free(&sieve->tables);
    sieve->is_compiled = false;
    for (size_t i = 0; i < sieve->count; i++) {
        sieve->values[i].has_copy = false;
        sieve->values[i].start = 0;
    }
}

size_t sieve_shortest(const struct sieve *sieve)
{
    return sieve->shortest;
}

size_t sieve_longest(const struct sieve *sieve)
{
    return sieve->longest;
}

static uint64_t power(uint64_t base, size_t exponent)
{
    uint64_t result = 1;
    for (; exponent > 0; exponent /= 2, base *= base)
        result *= exponent % 2 != 0 ? base : 1;
    return result;
}

static unsigned bits_for(size_t count)
{
    unsigned bits = 4;
    while ((size_t)1 << bits < count)
        bits++;
    return bits;
}

static bool add_member(struct tables *tables, uint64_t fingerprint, uint64_t vacant)
{
    uint64_t *place = member_at(tables, fingerprint, 0);
    if (is_member(tables, fingerprint))
        return true;
    for (size_t i = 0; i < MOST_EVICTIONS; i++) {
        uint64_t evicted = *place;
        *place = fingerprint;
        if (evicted == vacant)
            return true;
        fingerprint = evicted;
        place = member_at(tables, fingerprint, place == member_at(tables, fingerprint, 0));
    }
    return false;
}

/* The first value's fingerprint fills the vacant places, so that no other text can equal one. */
static bool compile_members(struct sieve *sieve)
{
    struct tables *tables = &sieve->tables;
    const uint64_t vacant = sieve->values[0].fingerprint;
    tables->member_bits = bits_for(3 * sieve->count);
    size_t size = (size_t)1 << tables->member_bits;
    tables->members = calloc(size, sizeof *tables->members);
    tables->member_values = calloc(size, sizeof *tables->member_values);
    if (tables->members == NULL || tables->member_values == NULL)
        return false;
    for (bool ok = false; !ok;) {
        randombytes_buf(tables->member_keys, sizeof tables->member_keys);
        tables->member_keys[0] |= 1;
        tables->member_keys[1] |= 1;
        for (size_t i = 0; i < size; i++)
            tables->members[i] = vacant;
        ok = true;
        for (size_t i = 1; ok && i < sieve->count; i++)
            ok = add_member(tables, sieve->values[i].fingerprint, vacant);
        ok = ok && is_member(tables, vacant);
    }
    for (size_t i = 0; i < sieve->count; i++)
        *value_index_of(tables, sieve->values[i].fingerprint) = (uint32_t)i;
    return true;
}

/* The shapes of one length are the latest, from FIRST on. Returns 0 if there is no room. */
static uint16_t shape_index(struct tables *tables, size_t first, struct shape shape)
{
    for (size_t i = first; i < tables->shape_count; i++) {
        if (tables->shapes[i].offset == shape.offset)
            return (uint16_t)i;
    }
    if (tables->shape_count == MOST_SHAPES)
        return 0;
    tables->shapes[tables->shape_count] = shape;
    return (uint16_t)tables->shape_count++;
}

/* Gives a slot to a window of VALUE at SHAPE's offset, or whole strides further from its end. */
static bool place_window(struct sieve *sieve, struct slice value, struct shape shape, size_t first)
{
    struct tables *tables = &sieve->tables;
    for (; shape.offset + tables->window <= value.len; shape.offset += (uint32_t)tables->stride) {
        struct slice window = slice_skip(value, value.len - shape.offset - tables->window);
        uint64_t fingerprint = fingerprint_of(sieve, slice_head(window, tables->window));
        uint16_t *slot = &tables->slots[fingerprint >> (64 - tables->slot_bits)];
        if (*slot == 0)
            *slot = shape_index(tables, first, shape);
        if (*slot >= first && tables->shapes[*slot].offset == shape.offset)
            return true;
    }
    return false;
}

static void add_length(struct tables *tables, struct shape shape, bool is_dense)
{
    size_t at = tables->length_count++;
    tables->lengths[at] = shape;
    if (is_dense) {
        tables->lengths[at] = tables->lengths[tables->dense_count];
        tables->lengths[tables->dense_count++] = shape;
    }
}

/* Wherever a value lies in a text, one of its windows that have slots must fall on a stride. */
static void place_values(struct sieve *sieve, size_t stride)
{
    struct tables *tables = &sieve->tables;
    tables->stride = stride;
    tables->window = size_min(LONGEST_WINDOW, sieve->values[0].length - stride + 1);
    tables->window_shift = power(sieve->multiplier, tables->window);
    tables->shape_count = 1;
    tables->length_count = tables->dense_count = 0;
    memset(tables->slots, 0, sizeof *tables->slots << tables->slot_bits);
    for (size_t i = 0; i < sieve->count;) {
        size_t length = sieve->values[i].length;
        size_t first = tables->shape_count;
        struct shape shape = {(uint32_t)length, 0, power(sieve->multiplier, length)};
        bool ok = true;
        for (; i < sieve->count && sieve->values[i].length == length; i++) {
            struct slice value = slice_skip(buf_slice(&sieve->bytes), sieve->values[i].start);
            ok &= sieve->values[i].has_copy;
            for (shape.offset = 0; ok && shape.offset < stride; shape.offset++)
                ok = place_window(sieve, slice_head(value, length), shape, first);
        }
        add_length(tables, shape, !ok);
    }
}

/* Takes the stride with the fewest comparisons. A shorter one gives each value more choice. */
static void choose_stride(struct sieve *sieve, size_t longest)
{
    size_t best = longest;
    size_t least = SIZE_MAX;
    for (size_t stride = longest; stride > 0 && 1024 / stride < least; stride = stride * 3 / 4) {
        place_values(sieve, stride);
        size_t cost = 1024 / stride + 1024 * sieve->tables.dense_count;
        best = cost < least ? stride : best;
        least = size_min(cost, least);
    }
    if (sieve->tables.stride != best)
        place_values(sieve, best);
}

/* A slot that no window took gets the shape of one that a window did, and so looks no different. */
static void fill_slots(struct tables *tables)
{
    size_t size = (size_t)1 << tables->slot_bits;
    uint16_t taken = 0;
    for (size_t i = 0; i < 2 * size; i++) {
        uint16_t *slot = &tables->slots[i & (size - 1)];
        taken = *slot = *slot != 0 ? *slot : taken;
    }
}

static int compare_values(const void *left, const void *right)
{
    const struct value *a = left;
    const struct value *b = right;
    return (a->length > b->length) - (a->length < b->length);
}

bool sieve_compile(struct sieve *sieve)
{
    struct tables *tables = &sieve->tables;
    tables_free(tables);
    qsort(sieve->values, sieve->count, sizeof *sieve->values, compare_values);
    size_t shortest = sieve->shortest;
    size_t most = sieve->count > MANY_VALUES ? LONGEST_STRIDE / 2 : LONGEST_STRIDE;
    size_t stride = shortest > SHORTEST_WINDOW ? size_min(shortest - SHORTEST_WINDOW + 1, most) : 1;
    tables->slot_bits = bits_for(sieve->count * stride * SLOTS_PER_WINDOW);
    tables->slots = calloc((size_t)1 << tables->slot_bits, sizeof *tables->slots);
    tables->shapes = calloc(size_min(sieve->count * stride + 1, MOST_SHAPES), sizeof(struct shape));
    tables->lengths = calloc(sieve->count, sizeof *tables->lengths);
    if (tables->slots == NULL || tables->shapes == NULL || tables->lengths == NULL ||
        !compile_members(sieve))
        return false;
    choose_stride(sieve, stride);
    fill_slots(tables);
    sieve->is_compiled = true;
    return true;
}

const struct direct *sieve_direct(struct sieve *sieve)
{
    struct tables *tables = &sieve->tables;
    if (tables->has_tried_direct)
        return tables->direct;
    tables->has_tried_direct = true;
    struct slice *copies = calloc(sieve->count, sizeof *copies);
    bool ok = copies != NULL;
    for (size_t i = 0; ok && i < sieve->count; i++) {
        const struct value *value = &sieve->values[i];
        copies[i] = slice_head(slice_skip(buf_slice(&sieve->bytes), value->start), value->length);
        ok = value->has_copy;
    }
    tables->direct = ok ? direct_new(copies, sieve->count, sieve->folds) : NULL;
    free(copies);
    return tables->direct;
}
