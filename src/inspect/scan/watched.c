#include "inspect/scan/watched.h"

#include "inspect/runs.h"
#include "inspect/sieve.h"

#include <stdlib.h>

#define HUNT_TAG 0x68756e74U

/* A value is sought only in runs of the first of these that holds it. */
enum breadth {
    TOKEN,
    VISIBLE,
    PRINTABLE,
    ANY,
    BREADTH_COUNT
};

struct group {
    struct alphabet alphabet;
    /* Exact and folded, or NULL if it has no values. A tag is 1 more than an entry's index. */
    struct sieve *sieves[2];
};

struct entry {
    enum scan_kind kind;
    char *name;
    size_t length;
    size_t next[2]; /* the tag of the next entry that each sieve takes for the same value, or 0 */
};

struct scan_watched {
    size_t references, count;
    struct scan_watched *shared; /* or NULL; its values come after these */
    struct entry *entries;
    struct group groups[BREADTH_COUNT];
};

static enum breadth breadth_of(uint8_t byte)
{
    if (ascii_is_alnum(byte) || (byte != '\0' && strchr("+/-_.~=", byte) != NULL))
        return TOKEN;
    if (byte < ' ' || byte >= 0x7f)
        return ANY;
    return byte != ' ' && byte != '"' ? VISIBLE : PRINTABLE;
}

static bool open_group(struct group *group, enum breadth breadth)
{
    uint8_t alike[2 + 26][2] = {{' ', '+'}, {'_', '-'}};
    for (size_t i = 0; i < 26; i++) {
        alike[2 + i][0] = (uint8_t)('A' + i);
        alike[2 + i][1] = (uint8_t)('a' + i);
    }
    for (size_t byte = 0; byte < 256; byte++)
        group->alphabet.has[byte] = breadth_of((uint8_t)byte) <= breadth;
    alphabet_prepare(&group->alphabet);
    group->sieves[false] = sieve_new((const uint8_t(*)[2])alike, 1);
    group->sieves[true] = sieve_new((const uint8_t(*)[2])alike, COUNT_OF(alike));
    return group->sieves[false] != NULL && group->sieves[true] != NULL;
}

static bool add_value(struct scan_watched *watched, struct slice value, size_t index)
{
    enum breadth breadth = TOKEN;
    for (size_t at = 0; at < value.len; at++) {
        if (breadth_of(slice_at(value, at)) > breadth)
            breadth = breadth_of(slice_at(value, at));
    }
    struct group *group = &watched->groups[breadth];
    if (group->sieves[false] == NULL && !open_group(group, breadth))
        return false;
    for (size_t folded = 0; folded < 2; folded++) {
        size_t *tag = sieve_add(group->sieves[folded], value);
        if (tag == NULL)
            return false;
        watched->entries[index].next[folded] = *tag;
        *tag = index + 1;
    }
    return true;
}

/* The last value goes in first, so that a tag leads to the earliest of equal values. */
static bool fill(struct scan_watched *watched, const struct scan_value *values, size_t count)
{
    watched->entries = calloc(count + 1, sizeof *watched->entries);
    if (watched->entries == NULL)
        return false;
    watched->count = count;
    for (size_t i = count; i-- > 0;) {
        struct slice value = values[i].value;
        watched->entries[i] =
            (struct entry){values[i].kind, strdup(values[i].name), value.len, {0}};
        if (watched->entries[i].name == NULL || (value.len > 0 && !add_value(watched, value, i)))
            return false;
    }
    return true;
}

struct scan_watched *scan_watched_new(const struct scan_value *values, size_t count)
{
    struct scan_watched *watched = calloc(1, sizeof *watched);
    if (watched == NULL)
        return NULL;
    watched->references = 1;
    if (fill(watched, values, count))
        return watched;
    scan_watched_release(watched);
    return NULL;
}

struct scan_watched *scan_watched_extend(struct scan_watched *shared,
                                         const struct scan_value *values, size_t count)
{
    ENSURE(shared->shared == NULL);
    struct scan_watched *watched = scan_watched_new(values, count);
    if (watched != NULL)
        watched->shared = scan_watched_hold(shared);
    return watched;
}

void scan_watched_drop_copies(struct scan_watched *watched)
{
    for (size_t breadth = 0; watched != NULL && breadth < BREADTH_COUNT; breadth++) {
        struct sieve **sieves = watched->groups[breadth].sieves;
        for (size_t folded = 0; folded < 2 && sieves[folded] != NULL; folded++)
            sieve_drop_copies(sieves[folded]);
    }
}

struct scan_watched *scan_watched_hold(struct scan_watched *watched)
{
    watched->references++;
    return watched;
}

static void destroy(struct scan_watched *watched)
{
    for (size_t breadth = 0; breadth < BREADTH_COUNT; breadth++) {
        sieve_free(watched->groups[breadth].sieves[false]);
        sieve_free(watched->groups[breadth].sieves[true]);
    }
    for (size_t i = 0; i < watched->count; i++)
        free(watched->entries[i].name);
    free(watched->entries);
    free(watched);
}

void scan_watched_release(struct scan_watched *watched)
{
    while (watched != NULL && --watched->references == 0) {
        struct scan_watched *shared = watched->shared;
        destroy(watched);
        watched = shared;
    }
}

size_t watched_count(const struct scan_watched *watched)
{
    return watched->count + (watched->shared != NULL ? watched->shared->count : 0);
}

bool watched_are_printable(const struct scan_watched *watched)
{
    return watched->groups[ANY].sieves[false] == NULL &&
           (watched->shared == NULL || watched->shared->groups[ANY].sieves[false] == NULL);
}

size_t watched_length(const struct scan_watched *watched, size_t index)
{
    ENSURE(index < watched_count(watched));
    return index < watched->count ? watched->entries[index].length
                                  : watched->shared->entries[index - watched->count].length;
}

/* One search of a text. Without a sink, it stops after the first run that has a value. */
struct hunt {
    uint32_t tag;
    const struct scan_watched *watched;
    size_t first; /* the index of its first value */
    const bool *exempt;
    bool folded;
    const struct match_sink *sink;
    struct scan_finding finding;
    /* Without a sink, the finding's match. With one, a stretch that the sink has been given. */
    struct run reported;
};

/* What the latest matches have covered is left out, to keep the work linear. */
static void give_to_sink(struct hunt *hunt, const struct scan_finding *finding, struct run span)
{
    const struct match_sink *sink = hunt->sink;
    struct run known = hunt->reported;
    if (span.start >= known.end || span.end <= known.start)
        known = (struct run){span.start, span.start};
    if (span.start < known.start)
        sink->take(sink->context, finding, (struct run){span.start, known.start}, false);
    sink->take(sink->context, finding, (struct run){size_min(known.end, span.end - 1), span.end},
               true);
    hunt->reported = (struct run){size_min(known.start, span.start),
                                  span.end > known.end ? span.end : known.end};
}

/* Of several matches, the finding is the one that ends first, and then the shortest. */
static void report(struct hunt *hunt, size_t index, struct run span)
{
    const struct entry *entry = &hunt->watched->entries[index];
    const struct scan_finding finding = {
        .kind = entry->kind, .detector = entry->name, .index = hunt->first + index};
    const struct run best = hunt->reported;
    if (hunt->exempt[finding.index])
        return;
    if (hunt->sink != NULL) {
        give_to_sink(hunt, &finding, span);
    } else if (best.end == 0 || span.end < best.end ||
               (span.end == best.end && span.start > best.start)) {
        hunt->finding = finding;
        hunt->reported = span;
    }
}

static void on_match(void *context, const struct sieve_match *match)
{
    struct hunt *hunt = tag_check(context, HUNT_TAG);
    for (size_t tag = match->tag; tag != 0;
         tag = hunt->watched->entries[tag - 1].next[hunt->folded])
        report(hunt, tag - 1, match->span);
}

static bool is_over(const struct hunt *hunt)
{
    return hunt->sink == NULL && hunt->reported.end > 0;
}

/* This pass keeps no positions, and so can search many runs at once. */
static bool may_hold(struct sieve *sieve, const struct alphabet *alphabet, struct slice text)
{
    const size_t shortest = sieve_shortest(sieve);
    struct run run = {0};
    if (!run_next(alphabet, text, shortest, &run))
        return false;
    struct sieve_stack stack;
    sieve_open(&stack, sieve, text.len, 0, NULL);
    do
        sieve_push_plain(&stack, run_text(text, run));
    while (!stack.is_done && run_next(alphabet, text, shortest, &run));
    return sieve_close(&stack);
}

/* If memory runs out, the whole text counts as every value. */
static void locate(struct hunt *hunt, struct sieve *sieve, const struct alphabet *alphabet,
                   struct slice text)
{
    struct sieve_stack stack;
    sieve_open(&stack, sieve, text.len, 0, &(struct sieve_sink){on_match, hunt});
    for (struct run run = {0};
         !is_over(hunt) && run_next(alphabet, text, sieve_shortest(sieve), &run);) {
        sieve_push_part(&stack, text, run);
        sieve_flush(&stack);
    }
    bool failed = sieve_close(&stack);
    for (size_t i = 0; failed && i < hunt->watched->count; i++)
        report(hunt, i, (struct run){0, text.len});
}

static bool find_in_set(struct hunt *hunt, struct slice text)
{
    for (size_t breadth = 0; breadth < BREADTH_COUNT && !is_over(hunt); breadth++) {
        const struct group *group = &hunt->watched->groups[breadth];
        struct sieve *sieve = group->sieves[hunt->folded];
        if (sieve != NULL && may_hold(sieve, &group->alphabet, text))
            locate(hunt, sieve, &group->alphabet, text);
    }
    return is_over(hunt);
}

static bool find_in_text(struct hunt *hunt, struct slice text)
{
    for (; hunt->watched != NULL; hunt->watched = hunt->watched->shared) {
        if (find_in_set(hunt, text))
            return true;
        hunt->first += hunt->watched->count;
    }
    return false;
}

bool watched_find(const struct scan_watched *watched, const bool *exempt, struct slice text,
                  bool folded, struct scan_finding *finding)
{
    struct hunt hunt = {.tag = HUNT_TAG, .watched = watched, .exempt = exempt, .folded = folded};
    if (!find_in_text(&hunt, text))
        return false;
    *finding = hunt.finding;
    return true;
}

void watched_find_all(const struct scan_watched *watched, const bool *exempt, struct slice text,
                      struct match_sink sink)
{
    struct hunt hunt = {.tag = HUNT_TAG, .watched = watched, .exempt = exempt, .sink = &sink};
    (void)find_in_text(&hunt, text);
}
