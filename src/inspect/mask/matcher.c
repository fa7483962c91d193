#include "inspect/mask/matcher.h"

#include "inspect/escape.h"
#include "inspect/mask/readings.h"

#include <stdlib.h>

#define SEARCH_TAG 0x6d746368U
#define NEAR_RUN 64
#define LONGEST_STRETCH 8192
/* Beyond a value, the stack must hold the escapes that have yet to be replaced. */
#define STACK_MARGIN ((size_t)2 * ESCAPE_LONGEST_REFERENCE)

static const uint8_t alike[][2] = {
    {'-', '+'},  {' ', '+'},  {'_', '/'},  {'\b', 'b'},
    {'\f', 'f'}, {'\n', 'n'}, {'\r', 'r'}, {'\t', 't'},
};

struct matcher {
    struct sieve *sieve; /* a value's tag is its edges */
    size_t widest;
    size_t popped;             /* how many bytes of nested escapes can be replaced at once */
    bool has_only_backslashes; /* true of some value, which readings_push would pass over */
};

/* One call of matcher_find. */
struct search {
    uint32_t tag;
    struct slice text;
    size_t first; /* of the part being read */
    size_t limit, widest;
    struct buf *matches;
};

static void on_match(void *context, const struct sieve_match *found)
{
    const struct search *search = tag_check(context, SEARCH_TAG);
    struct match match = {found->span.start, found->span.end};
    if (match.end - match.start > search->widest)
        return;
    if ((found->tag & MATCH_AFTER) != 0 && found->next_end - match.end <= ESCAPE_MAX_WIDTH)
        match.end = found->next_end;
    if ((found->tag & MATCH_BEFORE) != 0)
        match.start -=
            escape_last_width(run_text(search->text, (struct run){search->first, match.start}));
    if (match.start < search->limit)
        buf_add(search->matches, slice_make(&match, sizeof match));
}

/*
 * If the alphabet has a space, each line of a text is a run, and finding them all costs more than
 * reading what lies between. So a run that is near the last one takes in some of what follows.
 */
static bool next_stretch(const struct alphabet *alphabet, struct slice text, size_t shortest,
                         struct run *run)
{
    const struct run last = *run;
    if (!run_next(alphabet, text, shortest, run))
        return false;
    if (alphabet->has[' '] && run->start - last.end < NEAR_RUN) {
        size_t more = size_min(4 * (last.end - last.start), LONGEST_STRETCH);
        size_t end = size_min(run->end + more, text.len);
        run->end = run_end(alphabet, text, end);
    }
    return true;
}

bool matcher_may_find(const struct matcher *matcher, const struct alphabet *alphabet,
                      struct slice text)
{
    const size_t shortest = matcher_shortest(matcher);
    struct run run = {0};
    if (matcher->has_only_backslashes)
        return true;
    if (!run_next(alphabet, text, shortest, &run))
        return false;
    struct sieve_stack stack;
    sieve_open(&stack, matcher->sieve, text.len, matcher->popped, NULL);
    do
        readings_push(&stack, run_text(text, run), matcher->popped);
    while (!stack.is_done && next_stretch(alphabet, text, shortest, &run));
    return sieve_close(&stack);
}

void matcher_find(const struct matcher *matcher, enum charset charset, struct slice text,
                  struct match part, size_t limit, struct buf *matches)
{
    struct search search = {SEARCH_TAG, text, part.start, limit, matcher->widest, matches};
    struct sieve_stack stack;
    sieve_open(&stack, matcher->sieve, part.end - part.start, matcher->popped,
               &(struct sieve_sink){on_match, &search});
    readings_locate(&stack, charset, text, (struct run){part.start, part.end});
    matches->failed |= sieve_close(&stack);
}

struct matcher *matcher_new(void)
{
    struct matcher *matcher = calloc(1, sizeof *matcher);
    if (matcher == NULL)
        return NULL;
    matcher->popped = 1;
    matcher->sieve = sieve_new(alike, COUNT_OF(alike));
    if (matcher->sieve != NULL)
        return matcher;
    free(matcher);
    return NULL;
}

void matcher_free(struct matcher *matcher)
{
    if (matcher != NULL)
        sieve_free(matcher->sieve);
    free(matcher);
}

void matcher_set_widest(struct matcher *matcher, size_t widest)
{
    matcher->widest = widest;
}

static bool add_exact(struct matcher *matcher, struct slice value, unsigned edges)
{
    if (value.len == 0)
        return true;
    size_t *tag = sieve_add(matcher->sieve, value);
    if (tag != NULL)
        *tag |= edges;
    return tag != NULL;
}

static void ignore_match(void *context, const struct sieve_match *match)
{
    (void)context;
    (void)match;
}

/* Adds what STACK holds, less its backslashes, and empties it. */
static bool add_stack(struct matcher *matcher, struct sieve_stack *stack, unsigned edges)
{
    struct buf value = {.secret = true};
    for (size_t depth = stack->depth; depth > 0; depth--) {
        if (stack->bytes[depth] != '\\')
            buf_add_byte(&value, stack->bytes[depth]);
    }
    sieve_flush(stack);
    matcher->has_only_backslashes |= buf_len(&value) == 0;
    bool ok = !value.failed && add_exact(matcher, buf_slice(&value), edges);
    buf_free(&value);
    return ok;
}

/* The stack is from a sieve with VALUE alone, which is quick to compile and wipes what it read. */
static bool add_readings(struct matcher *matcher, struct slice value, unsigned edges)
{
    static const enum reading readings[] = {READ_PLAIN, READ_JSON, READ_NESTED};
    struct sieve *alone = sieve_new(NULL, 0);
    bool ok = alone != NULL && sieve_add(alone, value) != NULL;
    if (ok) {
        struct sieve_stack stack;
        sieve_open(&stack, alone, value.len, 0, &(struct sieve_sink){ignore_match, NULL});
        for (size_t i = 0; ok && i < COUNT_OF(readings); i++) {
            readings_push_one(&stack, value, (struct run){0, value.len}, readings[i]);
            ok = add_stack(matcher, &stack, edges);
        }
        ok = !sieve_close(&stack) && ok;
    }
    sieve_free(alone);
    return ok;
}

bool matcher_add(struct matcher *matcher, struct slice value, unsigned edges)
{
    while (matcher->popped < value.len + STACK_MARGIN)
        matcher->popped *= 2;
    /* The readings differ only if the value holds a backslash, or what looks like an escape. */
    bool is_plain = slice_find_any(value, "\\%&") == value.len;
    return add_exact(matcher, value, edges) && (is_plain || add_readings(matcher, value, edges));
}

void matcher_drop_copies(struct matcher *matcher)
{
    sieve_drop_copies(matcher->sieve);
}

size_t matcher_shortest(const struct matcher *matcher)
{
    return sieve_shortest(matcher->sieve);
}
