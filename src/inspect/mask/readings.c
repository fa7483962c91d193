#include "inspect/mask/readings.h"

#include "inspect/escape.h"

#define COPY_BLOCK 1024

static const char marks[] = "\\%&";

/* For each reading, a bit for each of `marks` that it acts on. */
static const unsigned marks_read[READING_COUNT] = {
    [READ_JSON] = 1, [READ_JSON_AND_URL] = 3, [READ_NESTED] = 7, [READ_URL] = 2};

static bool is_mark(uint8_t byte)
{
    return byte == '\\' || byte == '%' || byte == '&';
}

/* For each of `marks`, where the last one that may start an escape ends, or 0. */
struct mark_ends {
    size_t of[sizeof marks - 1];
};

/* A bit for each reading that RUN needs, given which marks may start an escape in it. */
static unsigned readings_for(struct slice run, bool backslash, bool percent, bool ampersand)
{
    bool is_url = percent && (slice_has(run, '\\') || slice_search(run, SLICE("%5")) < run.len);
    return 1U << READ_PLAIN | (unsigned)is_url << READ_URL | (unsigned)backslash << READ_JSON |
           (unsigned)percent << READ_JSON_AND_URL |
           (unsigned)(backslash || percent || ampersand) << READ_NESTED;
}

/* Any backslash calls for READ_JSON, which drops it. */
static unsigned readings_of(struct slice run)
{
    return readings_for(run, last_code_escape(run) > 0, slice_has(run, '%'), slice_has(run, '&')) |
           (unsigned)slice_has(run, '\\') << READ_JSON;
}

/* The escape that FIRST makes with the top of the stack. */
static struct escape escape_on_stack(const struct sieve_stack *stack, uint8_t first)
{
    uint8_t text[ESCAPE_LONGEST_REFERENCE];
    size_t most = first == '&' ? sizeof text : first == '%' ? strlen("%XX") : strlen("\\uXXXX");
    size_t count = 1;
    text[0] = first;
    for (size_t depth = stack->depth; depth > 0 && count < most; depth--) {
        uint8_t byte = text[count++] = stack->bytes[depth];
        if (!ascii_is_alnum(byte) && (byte != '#' || count > 2))
            break;
    }
    return escape_read_any(slice_make(text, count));
}

/* A backslash is dropped, and its spelling joins that of the byte after it. */
static void push_decoded(struct sieve_stack *stack, uint8_t byte, struct run span)
{
    if (byte == '\\') {
        if (stack->spans == NULL || stack->depth == 0)
            return;
        byte = stack->bytes[stack->depth];
        span.end = stack->spans[stack->depth].end;
        sieve_pop(stack, 1);
    }
    sieve_push_byte(stack, byte, span);
}

static void push_nested(struct sieve_stack *stack, uint8_t byte, struct run span)
{
    while (!stack->is_done && is_mark(byte)) {
        struct escape escape = escape_on_stack(stack, byte);
        if (escape.width == 0)
            break;
        sieve_pop(stack, escape.width - 1);
        if (stack->spans != NULL)
            span.end = stack->spans[stack->depth + 1].end;
        for (size_t i = escape.count; i > 1; i--)
            sieve_push_byte(stack, escape.bytes[i - 1], span);
        byte = escape.bytes[0];
    }
    push_decoded(stack, byte, span);
}

/* TEXT has a mark at AT, and what follows that is on the stack, which has a sink. */
static void push_escape_at(struct sieve_stack *stack, struct slice text, size_t at,
                           enum reading reading)
{
    struct escape escape = escape_read(slice_skip(text, at));
    if (escape.width == 0)
        escape = (struct escape){.width = 1, .count = 1, .bytes = {slice_at(text, at)}};
    struct run span = {at, at + escape.width};
    while (stack->depth > 0 && stack->spans[stack->depth].end <= span.end)
        sieve_pop(stack, 1);
    for (size_t i = escape.count; i > 0; i--)
        (reading == READ_URL ? sieve_push_byte : push_decoded)(stack, escape.bytes[i - 1], span);
}

/* After each byte, the stack holds what the text means to a reader who starts there. */
void readings_push_one(struct sieve_stack *stack, struct slice text, struct run part,
                       enum reading reading)
{
    if (reading == READ_PLAIN) {
        sieve_push_part(stack, text, part);
        return;
    }
    for (size_t end = part.end; end > part.start; end--) {
        uint8_t byte = slice_at(text, end - 1);
        if (reading == READ_NESTED)
            push_nested(stack, byte, (struct run){end - 1, end});
        else if (byte == '\\' ? reading != READ_URL : byte == '%' && reading != READ_JSON)
            push_escape_at(stack, slice_head(text, part.end), end - 1, reading);
        else
            sieve_push_byte(stack, byte, (struct run){end - 1, end});
    }
}

/* Reads text that is not ASCII, plainly or as READ_NESTED. Returns whether it may hold escapes. */
static bool search_converted(struct sieve_stack *stack, enum charset charset, struct slice text,
                             struct run part, bool is_nested)
{
    bool has_escapes = false;
    size_t gap = 0;
    for (size_t end = part.end; end > part.start; end--) {
        uint8_t byte = slice_at(text, end - 1);
        if (charset == CHARSET_EBCDIC) {
            byte = charset_from_ebcdic(byte);
        } else if (byte == '\0') {
            gap++;
            continue;
        } else if (gap == 0 || gap > CHARSET_WIDEST_GAP) {
            sieve_flush(stack);
        }
        gap = 0;
        has_escapes |= is_mark(byte);
        (is_nested ? push_nested : sieve_push_byte)(stack, byte, (struct run){end - 1, end});
    }
    sieve_flush(stack);
    return has_escapes;
}

void readings_locate(struct sieve_stack *stack, enum charset charset, struct slice text,
                     struct run part)
{
    if (charset != CHARSET_ASCII) {
        if (search_converted(stack, charset, text, part, false))
            (void)search_converted(stack, charset, text, part, true);
        return;
    }
    unsigned readings = readings_of(run_text(text, part));
    for (enum reading reading = READ_PLAIN; reading < READING_COUNT; reading++) {
        if ((readings >> reading & 1) != 0)
            readings_push_one(stack, text, part, reading);
        sieve_flush(stack);
    }
}

/* REST starts with a mark, and what follows that is on the stack. */
static void push_escape(struct sieve_stack *stack, struct slice rest)
{
    struct escape escape = escape_read(rest);
    if (escape.width == 0)
        escape = (struct escape){.width = 1, .count = 1, .bytes = {slice_at(rest, 0)}};
    /* The second backslash of a surrogate pair was never pushed. */
    sieve_pop(stack, escape.width - (escape.width == ESCAPE_MAX_WIDTH ? 2 : 1));
    if (escape.bytes[0] != '\\')
        sieve_push(stack, slice_make(escape.bytes, escape.count));
}

/* Where the last MARK in TEXT ends, or 0. */
static size_t last_mark_end(struct slice text, char mark)
{
    const char *found = memrchr(text.ptr, mark, text.len);
    return found != NULL ? (size_t)(found - text.ptr) + 1 : 0;
}

/*
 * Whether the mark that REST starts with may start an escape, once later ones have been replaced.
 * FOLLOWS says that the next byte is a mark for which this holds.
 */
static bool may_escape(struct slice rest, bool follows)
{
    uint8_t first = rest.len > 1 ? slice_at(rest, 1) : 0;
    uint8_t second = rest.len > 2 ? slice_at(rest, 2) : 0;
    if (slice_at(rest, 0) == '\\')
        return first == 'u' || first == 'x';
    if (slice_at(rest, 0) == '&')
        return follows || first == '\\' || first == '#' || ascii_is_alnum(first);
    return follows || first == '\\' ||
           (ascii_hex_value(first) >= 0 && (ascii_hex_value(second) >= 0 || is_mark(second)));
}

/* Where the last mark before END that may start an escape ends, or 0. MARK_ENDS is a cache. */
static size_t last_escape(struct slice run, size_t end, enum reading reading, size_t *mark_ends)
{
    if (slice_at(run, end - 1) == '\\')
        return end;
    for (size_t before = end;;) {
        size_t start = 0;
        for (size_t i = 0; marks[i] != '\0'; i++) {
            if ((marks_read[reading] >> i & 1) == 0)
                continue;
            if (mark_ends[i] > before)
                mark_ends[i] = i == 0 ? last_code_escape(slice_head(run, before + 1))
                                      : last_mark_end(slice_head(run, before), marks[i]);
            start = mark_ends[i] > start ? mark_ends[i] : start;
        }
        if (start == 0 || may_escape(slice_skip(run, start - 1), start == end))
            return start;
        before = start - 1;
    }
}

static void push_without_backslashes(struct sieve_stack *stack, struct slice text,
                                     void (*push)(struct sieve_stack *, struct slice))
{
    char block[COPY_BLOCK];
    const size_t used = size_min(text.len, sizeof block);
    while (text.len > 0) {
        struct slice last = slice_skip(text, text.len - size_min(text.len, sizeof block));
        text = slice_head(text, text.len - last.len);
        if (slice_has(last, '\\'))
            last = slice_make(block, copy_without_backslashes(block, last));
        push(stack, last);
    }
    explicit_bzero(block, used);
}

/* How much of TEXT's front, or else of its back, holds COUNT bytes that are not backslashes. */
static size_t width_of(struct slice text, size_t count, bool is_front)
{
    size_t width = 0;
    if (count >= text.len)
        return text.len;
    for (; width < text.len && count > 0; width++)
        count -= text.ptr[is_front ? width : text.len - 1 - width] != '\\';
    return width;
}

/* Pushes only the ends of PLAIN. An earlier reading has covered what is further from an escape. */
static void push_ends(struct sieve_stack *stack, struct slice plain, size_t front, size_t back)
{
    front = width_of(plain, front, true);
    back = width_of(slice_skip(plain, front), back, false);
    push_without_backslashes(stack, slice_skip(plain, plain.len - back), sieve_push);
    push_without_backslashes(stack, slice_head(plain, front), sieve_push);
}

/* How many of PLAIN's first bytes the nested escapes before it could take, up to POPPED. */
static size_t most_taken(struct slice plain, size_t popped)
{
    size_t count = 0;
    for (size_t at = 0; at < plain.len && count < popped; at++) {
        uint8_t byte = slice_at(plain, at);
        if (!ascii_is_alnum(byte) && byte != '#' && byte != ';' && byte != '\\')
            break;
        count += byte != '\\';
    }
    return count;
}

static void push_escaped(struct sieve_stack *stack, struct slice run, enum reading reading,
                         size_t popped, struct mark_ends last)
{
    const size_t longest = sieve_longest(stack->sieve);
    for (size_t end = run.len; end > 0 && !stack->is_done;) {
        size_t start = last_escape(run, end, reading, last.of);
        struct slice plain = slice_skip(slice_head(run, end), start);
        size_t taken = reading == READ_NESTED ? most_taken(plain, popped) : ESCAPE_MAX_WIDTH;
        push_ends(stack, plain, start > 0 ? longest + taken : 0, end < run.len ? longest : 0);
        if (start == 0)
            return;
        end = start - 1;
        if (reading == READ_NESTED)
            push_nested(stack, slice_at(run, end), (struct run){0});
        else
            push_escape(stack, slice_skip(run, end));
    }
}

/* Where the last MARK in RUN that may start an escape in some reading ends, or 0. */
static size_t last_possible_escape(struct slice run, char mark)
{
    size_t end = last_mark_end(run, mark);
    while (end > 0 &&
           !may_escape(slice_skip(run, end - 1), end < run.len && is_mark(slice_at(run, end))))
        end = last_mark_end(slice_head(run, end - 1), mark);
    return end;
}

/* Most marks start no escape, and then a reading would only repeat the one before it. */
void readings_push(struct sieve_stack *stack, struct slice run, size_t popped)
{
    const bool has_backslash = slice_has(run, '\\');
    if (has_backslash)
        push_without_backslashes(stack, run, sieve_push_plain);
    else
        sieve_push_plain(stack, run);
    const struct mark_ends last = {{has_backslash ? last_code_escape(run) : 0,
                                    last_possible_escape(run, '%'),
                                    last_possible_escape(run, '&')}};
    unsigned readings = readings_for(run, last.of[0] > 0, last.of[1] > 0, last.of[2] > 0);
    for (enum reading reading = READ_JSON; readings >> reading != 0; reading++) {
        if ((readings >> reading & 1) == 0)
            continue;
        /* No escape reaches past this byte, into what an earlier reading has left. */
        stack->records_bytes = reading == READ_NESTED;
        sieve_push(stack, slice_make("", 1));
        push_escaped(stack, run, reading, popped, last);
    }
    stack->records_bytes = false;
}
