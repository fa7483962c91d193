/* The half of sieve.h that reads a text. */
#include "inspect/sieve_tables.h"

#define STACK_BLOCK 1024 /* so that the sums stay in the nearest cache */
#define LONG_TEXT 2048   /* a shorter one does not repay the tables of direct.h */

static size_t stack_bytes(const struct sieve_stack *stack)
{
    size_t span = stack->sink.take != NULL ? sizeof *stack->spans : 0;
    size_t room = stack->plain.direct != NULL ? 2 * DIRECT_PAGE : 0;
    return (stack->size + 1) * (sizeof *stack->sums + span + sizeof *stack->bytes) + room;
}

void sieve_open(struct sieve_stack *stack, struct sieve *sieve, size_t length, size_t popped,
                const struct sieve_sink *sink)
{
    ENSURE(sieve->count > 0);
    size_t kept = sieve->longest + 1 + popped;
    size_t size = kept + size_min(length + 1, STACK_BLOCK + 4 * sieve->longest);
    *stack = (struct sieve_stack){.sieve = sieve, .size = size, .kept = kept};
    if (sink != NULL)
        stack->sink = *sink;
    if (sieve->is_compiled || sieve_compile(sieve)) {
        stack->plain.direct = sink == NULL && length >= LONG_TEXT ? sieve_direct(sieve) : NULL;
        stack->sums = malloc(stack_bytes(stack));
    }
    stack->is_done = stack->sums == NULL;
    if (stack->is_done)
        return;
    void *rest = &stack->sums[size + 1];
    stack->spans = sink != NULL ? rest : NULL;
    stack->bytes = sink != NULL ? (void *)&stack->spans[size + 1] : rest;
    stack->records_bytes = sink != NULL;
    stack->sums[0] = 0;
    if (stack->plain.direct != NULL)
        stack->plain = direct_open(stack->plain.direct, &stack->bytes[size + 1]);
}

/* The value whose fingerprint is MEMBER lies above BOTTOM, up to TOP. */
__attribute__((cold)) static void report(struct sieve_stack *stack, uint64_t member, size_t bottom,
                                         size_t top)
{
    const struct value *value =
        &stack->sieve->values[*value_index_of(&stack->sieve->tables, member)];
    if (top - bottom != value->length || top <= stack->searched)
        return;
    stack->found = true;
    stack->is_done = stack->spans == NULL;
    if (stack->is_done)
        return;
    const struct run *spans = stack->spans;
    struct sieve_match match = {
        value->tag, {spans[top].start, spans[bottom + 1].end}, spans[bottom > 0 ? bottom : 1].end};
    stack->sink.take(stack->sink.context, &match);
}

/* Reports the values of the first COUNT lengths that start at DEPTH. */
static inline void search_at(struct sieve_stack *stack, size_t depth, size_t count)
{
    const struct tables *tables = &stack->sieve->tables;
    for (size_t i = 0; i < count; i++) {
        const struct shape *shape = &tables->lengths[i];
        if (shape->length > depth)
            continue;
        uint64_t whole = stack->sums[depth] - stack->sums[depth - shape->length] * shape->shift;
        if (is_member(tables, whole))
            report(stack, whole, depth - shape->length, depth);
    }
}

static void search(struct sieve_stack *stack)
{
    const struct tables tables = stack->sieve->tables;
    const uint64_t *sums = stack->sums;
    const size_t depth = stack->depth;
    const size_t first = stack->searched - size_min(stack->searched, stack->sieve->longest);
    for (size_t at = first; at + tables.window <= depth; at += tables.stride) {
        uint64_t window = sums[at + tables.window] - sums[at] * tables.window_shift;
        const struct shape *shape = &tables.shapes[tables.slots[window >> (64 - tables.slot_bits)]];
        size_t bottom = at - shape->offset;
        size_t top = bottom + shape->length;
        /* A shape that overhangs the stack is moved to its bottom, without a branch. */
        size_t inside = ((bottom | (depth - top)) >> (8 * sizeof(size_t) - 1)) - 1;
        uint64_t whole = sums[top & inside] - sums[bottom & inside] * shape->shift;
        if (is_member(&tables, whole))
            report(stack, whole, bottom & inside, top & inside);
    }
    for (size_t at = stack->searched + 1; tables.dense_count > 0 && at <= depth; at++)
        search_at(stack, at, tables.dense_count);
}

/* Searches a full stack, and keeps only as much of its top as a later value can reach. */
static void make_room(struct sieve_stack *stack)
{
    size_t dropped = stack->depth - stack->kept;
    search(stack);
    memmove(stack->sums, &stack->sums[dropped], (stack->kept + 1) * sizeof *stack->sums);
    if (stack->spans != NULL)
        memmove(stack->spans, &stack->spans[dropped], (stack->kept + 1) * sizeof *stack->spans);
    memmove(stack->bytes, &stack->bytes[dropped], stack->kept + 1);
    stack->depth = stack->searched = stack->kept;
}

/* Four bytes make one step of the chain of multiplications, whose latency would set the pace. */
static void add_sums(const struct sieve *sieve, uint64_t *restrict sums, struct slice text)
{
    const uint64_t *weights = sieve->weights;
    const uint64_t once = sieve->multiplier;
    const uint64_t twice = once * once;
    const uint64_t fourfold = twice * twice;
    const uint8_t *bytes = (const uint8_t *)text.ptr;
    uint64_t sum = sums[0];
    size_t end = text.len;
    for (; end >= 4; end -= 4, sums += 4) {
        uint64_t first = weights[bytes[end - 1]];
        uint64_t third = weights[bytes[end - 3]];
        uint64_t near = first * once + weights[bytes[end - 2]];
        uint64_t far = third * once + weights[bytes[end - 4]];
        uint64_t middle = sum * twice + near;
        sums[1] = sum * once + first;
        sums[2] = middle;
        sums[3] = middle * once + third;
        sums[4] = sum = sum * fourfold + (near * twice + far);
    }
    for (size_t i = 1; i <= end; i++)
        sums[i] = sum = sum * once + weights[bytes[end - i]];
}

/* TEXT begins at START in what the sink is told of. */
static inline void push(struct sieve_stack *stack, struct slice text, size_t start)
{
    while (text.len > 0 && !stack->is_done) {
        size_t count = size_min(text.len, stack->size - stack->depth);
        size_t rest = text.len - count;
        size_t top = stack->depth + count;
        add_sums(stack->sieve, &stack->sums[stack->depth], slice_skip(text, rest));
        for (size_t i = 0; stack->records_bytes && i < count; i++)
            stack->bytes[top - i] = (uint8_t)text.ptr[rest + i];
        for (size_t i = 0; stack->spans != NULL && i < count; i++)
            stack->spans[top - i] = (struct run){start + rest + i, start + rest + i + 1};
        stack->depth = top;
        text = slice_head(text, rest);
        if (top == stack->size)
            make_room(stack);
    }
}

void sieve_push(struct sieve_stack *stack, struct slice text)
{
    push(stack, text, 0);
}

void sieve_push_plain(struct sieve_stack *stack, struct slice text)
{
    if (stack->plain.direct == NULL)
        push(stack, text, 0);
    else if (!stack->is_done && direct_push(&stack->plain, text))
        stack->is_done = stack->found = true;
}

void sieve_push_part(struct sieve_stack *stack, struct slice text, struct run part)
{
    push(stack, run_text(text, part), part.start);
}

void sieve_push_byte(struct sieve_stack *stack, uint8_t byte, struct run span)
{
    if (stack->is_done)
        return;
    size_t top = ++stack->depth;
    stack->sums[top] =
        stack->sums[top - 1] * stack->sieve->multiplier + stack->sieve->weights[byte];
    stack->bytes[top] = byte;
    if (stack->spans != NULL)
        stack->spans[top] = span;
    if (top == stack->size)
        make_room(stack);
}

void sieve_pop(struct sieve_stack *stack, size_t count)
{
    for (; count > 0 && stack->depth > 0; count--)
        search_at(stack, stack->depth--, stack->sieve->tables.length_count);
    stack->searched = size_min(stack->searched, stack->depth);
}

void sieve_flush(struct sieve_stack *stack)
{
    if (!stack->is_done && stack->plain.direct != NULL && direct_flush(&stack->plain))
        stack->is_done = stack->found = true;
    if (!stack->is_done && stack->depth >= stack->sieve->shortest)
        search(stack);
    stack->depth = stack->searched = 0;
}

bool sieve_close(struct sieve_stack *stack)
{
    sieve_flush(stack);
    bool is_done = stack->is_done;
    free_wiped(stack->sums, stack->found ? stack_bytes(stack) : 0);
    *stack = (struct sieve_stack){0};
    return is_done;
}
