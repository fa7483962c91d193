#include "inspect/scan/search.h"
#include "inspect/scan/watched.h"

#include <stdlib.h>

#define SMALLEST_REACH ((size_t)8 << 10)
#define WIDEST_BYTE 36 /* \uXXXX, with each of those characters escaped so again */
/* A long value is followed only as far as this, or through hex twice with line breaks. */
#define GENEROUS_REACH ((size_t)32 << 10)
#define USUAL_BYTE 5

const char *scan_kind_name(enum scan_kind kind)
{
    static const char *const names[] = {
        [SCAN_PATTERN] = "pattern", [SCAN_CREDENTIAL] = "credential", [SCAN_GUARD] = "guard"};
    ENSURE(kind < COUNT_OF(names));
    return names[kind];
}

const char *scan_place_name(enum scan_place place)
{
    static const char *const names[] = {
        [SCAN_IN_HOST] = "host",      [SCAN_IN_PATH] = "path",       [SCAN_IN_QUERY] = "query",
        [SCAN_IN_HEADER] = "header",  [SCAN_IN_TRAILER] = "trailer", [SCAN_IN_BODY] = "body",
        [SCAN_IN_MESSAGE] = "message"};
    ENSURE(place < COUNT_OF(names));
    return names[place];
}

struct scan_scratch *scan_scratch_new(void)
{
    struct scan_scratch *scratch = must_alloc(sizeof *scratch);
    for (enum radix radix = 0; radix < RADIX_COUNT; radix++)
        radix_table_init(&scratch->tables[radix], radix);
    for (uint8_t byte = 0; byte < 0x7f; byte++)
        scratch->ascii_text.has[byte] = byte >= ' ' || ascii_is_among(byte, "\t\r\n");
    alphabet_prepare(&scratch->ascii_text);
    return scratch;
}

void scan_scratch_free(struct scan_scratch *scratch)
{
    if (scratch == NULL)
        return;
    pattern_space_free(&scratch->space);
    for (size_t depth = 0; depth < SEARCH_DEPTH; depth++) {
        for (size_t radix = 0; radix < RADIX_COUNT; radix++)
            buf_free(&scratch->levels[depth].digits[radix]);
        buf_free(&scratch->levels[depth].decoded);
    }
    buf_free(&scratch->blanked);
    buf_free(&scratch->unescaped);
    free(scratch);
}

static void reach_for(struct scan *scan, size_t length)
{
    while (scan->reach < length * USUAL_BYTE ||
           scan->reach < size_min(length * WIDEST_BYTE, GENEROUS_REACH))
        scan->reach *= 2;
    scan->shortest = size_min(scan->shortest, length);
}

static bool watch(struct scan *scan, struct scan_watched *watched, const bool *exempt)
{
    scan->exempt = calloc(watched_count(watched) + 1, sizeof *scan->exempt);
    if (scan->exempt == NULL)
        return false;
    for (size_t i = 0; i < watched_count(watched); i++) {
        scan->exempt[i] = (exempt != NULL && exempt[i]) || watched_length(watched, i) == 0;
        if (scan->exempt[i])
            continue;
        reach_for(scan, watched_length(watched, i));
        if (scan->watched == NULL)
            scan->watched = scan_watched_hold(watched);
    }
    return true;
}

struct scan *scan_new(const struct scan_options *options)
{
    ENSURE(options->scratch != NULL && (options->patterns != NULL || options->mode == SCAN_OFF));
    struct scan *scan = malloc(sizeof *scan);
    if (scan == NULL)
        return NULL;
    *scan = (struct scan){.scratch = options->scratch,
                          .mode = options->mode,
                          .ratio_limit = options->ratio_limit,
                          .shortest = SIZE_MAX,
                          .reach = SMALLEST_REACH,
                          .status = SCAN_CLEAN};
    if (options->mode != SCAN_OFF) {
        scan->patterns = scan_patterns_hold(options->patterns);
        scan->shortest = patterns_shortest(scan->patterns);
    }
    for (size_t i = 0; i < options->stand_in_count; i++) {
        if (options->stand_ins[i].len > 0)
            buf_add_sized(&scan->stand_ins, STAND_IN_LENGTH_WIDTH, options->stand_ins[i]);
    }
    if (scan->stand_ins.failed ||
        (options->watched != NULL && !watch(scan, options->watched, options->exempt))) {
        scan_free(scan);
        return NULL;
    }
    /* Between two escapes there is one encoding at most, so a match is narrower there. */
    scan->radius = scan->reach > SMALLEST_REACH ? scan->reach / 2 : scan->reach / 4;
    return scan;
}

void scan_free(struct scan *scan)
{
    if (scan == NULL)
        return;
    body_free(scan->body);
    scan_patterns_release(scan->patterns);
    scan_watched_release(scan->watched);
    buf_free(&scan->stand_ins);
    free(scan->exempt);
    free(scan);
}

/*
 * A scan holds its sets, which never change, so the same address means the same set. What an
 * operator's expression matches may depend on where the text was cut.
 */
bool scan_is_within(const struct scan *scan, const struct scan *wider)
{
    if (scan->patterns != NULL &&
        (scan->patterns != wider->patterns || patterns_have_expressions(scan->patterns)))
        return false;
    if (scan->watched == NULL)
        return true;
    bool is_within = scan->watched == wider->watched;
    for (size_t i = 0; is_within && i < watched_count(scan->watched); i++)
        is_within = scan->exempt[i] || !wider->exempt[i];
    return is_within;
}

const struct scan_finding *scan_finding(const struct scan *scan)
{
    return scan->finding.detector != NULL ? &scan->finding : NULL;
}

enum scan_status scan_text(struct scan *scan, enum scan_place place, struct slice text)
{
    (void)search_text(scan, &(struct search){.place = place, .folded = place == SCAN_IN_HOST},
                      text);
    return scan->status;
}
