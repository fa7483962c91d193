#include "inspect/scan/search.h"

#include "inspect/scan/unescape.h"
#include "inspect/scan/watched.h"

bool scan_fail(struct scan *scan, enum scan_status status)
{
    if (scan->status == SCAN_CLEAN)
        scan->status = status;
    return false;
}

/* Readies one of the scratch buffers, which keep their memory. */
static struct buf *emptied(struct buf *buf)
{
    if (buf->failed)
        buf_free(buf);
    buf_truncate(buf, 0);
    return buf;
}

static bool wants_patterns(const struct scan *scan, const struct search *search)
{
    return scan->patterns != NULL && !search->values_only && scan->finding.detector == NULL;
}

/* If the text is OPEN, the start of a stand-in at its end counts too. */
static void blank(struct buf *text, struct slice stand_in, bool open)
{
    size_t length = buf_len(text);
    for (size_t at = 0; (at += slice_search(slice_skip(buf_slice(text), at), stand_in)) < length;
         at += stand_in.len)
        memset(buf_at(text, at), '\0', stand_in.len);
    for (size_t part = size_min(stand_in.len, length); open && part > 0; part--) {
        if (slice_equal(slice_skip(buf_slice(text), length - part), slice_head(stand_in, part))) {
            buf_truncate(text, length - part);
            return;
        }
    }
}

/* libhs doesn't say where a match starts, so a text with one is tried again without stand-ins. */
static enum scan_status find_pattern(struct scan *scan, const struct search *search,
                                     struct slice bytes, const char **detector)
{
    struct scan_scratch *scratch = scan->scratch;
    struct pattern_text text = {bytes, search->folded, search->open};
    enum scan_status status = patterns_find(scan->patterns, &scratch->space, text, detector);
    if (status != SCAN_FOUND || search->finds_stand_ins || buf_len(&scan->stand_ins) == 0)
        return status;
    buf_add(emptied(&scratch->blanked), text.text);
    if (scratch->blanked.failed)
        return SCAN_NO_MEMORY;
    struct slice stand_in;
    for (struct slice rest = buf_slice(&scan->stand_ins);
         slice_take_sized(&rest, STAND_IN_LENGTH_WIDTH, &stand_in);)
        blank(&scratch->blanked, stand_in, text.open);
    text.text = buf_slice(&scratch->blanked);
    return patterns_find(scan->patterns, &scratch->space, text, detector);
}

static bool search_plain(struct scan *scan, const struct search *search, struct slice text)
{
    if (scan->watched != NULL &&
        watched_find(scan->watched, scan->exempt, text, search->folded, &scan->finding)) {
        scan->finding.place = search->place;
        return scan_fail(scan, SCAN_FOUND);
    }
    if (!wants_patterns(scan, search))
        return true;
    const char *detector = NULL;
    enum scan_status status = find_pattern(scan, search, text, &detector);
    if (status == SCAN_FOUND)
        scan->finding = (struct scan_finding){SCAN_PATTERN, detector, 0, search->place};
    return status != SCAN_NO_MEMORY || scan_fail(scan, status);
}

static bool may_be_escaped(const struct scan *scan, const struct search *search,
                           enum escaping escaping)
{
    if (escaping == ESCAPING_FORM)
        return wants_patterns(scan, search) && patterns_have_spaces(scan->patterns);
    return escaping != ESCAPING_QUOTED_PRINTABLE || search->is_mime;
}

static bool seeks_only_text(const struct scan *scan)
{
    return (scan->watched == NULL || watched_are_printable(scan->watched)) &&
           (scan->patterns == NULL || !patterns_have_expressions(scan->patterns));
}

bool search_is_needless(const struct scan *scan, const struct buf *decoded)
{
    return !decoded->failed && seeks_only_text(scan) &&
           !run_next(&scan->scratch->ascii_text, buf_slice(decoded), scan->shortest,
                     &(struct run){0});
}

/* NOLINTBEGIN(misc-no-recursion): it goes SEARCH_DEPTH deep, and one more for JSON. */

static bool search_at(struct scan *scan, const struct search *search, struct slice text,
                      size_t depth);

static bool search_decoded(struct scan *scan, const struct search *search, size_t depth)
{
    const struct buf *decoded = &scan->scratch->levels[depth].decoded;
    return decoded->failed ? scan_fail(scan, SCAN_NO_MEMORY)
                           : search_at(scan, search, buf_slice(decoded), depth + 1);
}

/* Searches what the strings of a JSON text say, as a text in its own right. */
static bool search_strings(struct scan *scan, const struct search *search, struct slice text)
{
    struct buf *unescaped = emptied(&scan->scratch->unescaped);
    struct search inner = *search;
    inner.json_radius = 0;
    unescape(unescaped, ESCAPING_JSON, text, search->json_radius);
    return unescaped->failed ? scan_fail(scan, SCAN_NO_MEMORY)
                             : search_at(scan, &inner, buf_slice(unescaped), 0);
}

static bool search_escapes(struct scan *scan, const struct search *search, struct slice text,
                           size_t depth)
{
    bool is_json = depth == 0 && search->json_radius > 0;
    if (is_json && !search_strings(scan, search, text))
        return false;
    for (enum escaping escaping = 0; escaping < ESCAPING_COUNT; escaping++) {
        if (!may_be_escaped(scan, search, escaping) || (is_json && escaping == ESCAPING_JSON))
            continue;
        unescape(emptied(&scan->scratch->levels[depth].decoded), escaping, text, scan->radius);
        if (!search_decoded(scan, search, depth))
            return false;
    }
    return true;
}

static bool search_radixes(struct scan *scan, const struct search *search, struct slice text,
                           size_t depth)
{
    /* The last run may lie anywhere in the text, so the next search might not see it again. */
    struct search closed = *search;
    closed.open = false;
    for (size_t radix = 0; radix < RADIX_COUNT; radix++) {
        const struct radix_table *table = &scan->scratch->tables[radix];
        struct buf *digits = emptied(&scan->scratch->levels[depth].digits[radix]);
        radix_gather(digits, table, text, scan->shortest);
        if (digits->failed)
            return scan_fail(scan, SCAN_NO_MEMORY);
        text = buf_slice(digits); /* hex lies within base64's runs */
        if (seeks_only_text(scan) &&
            !radix_may_decode_to(&scan->scratch->ascii_text, scan->shortest, table, text))
            continue;
        for (size_t phase = 0; phase < table->phases && text.len > 0; phase++) {
            struct buf *decoded = emptied(&scan->scratch->levels[depth].decoded);
            radix_decode(decoded, table, text, phase);
            if (!search_is_needless(scan, decoded) && !search_decoded(scan, &closed, depth))
                return false;
        }
    }
    return true;
}

static bool search_at(struct scan *scan, const struct search *search, struct slice text,
                      size_t depth)
{
    if (text.len < scan->shortest || (scan->watched == NULL && !wants_patterns(scan, search)))
        return true;
    return search_plain(scan, search, text) &&
           (depth == SEARCH_DEPTH || (search_escapes(scan, search, text, depth) &&
                                      search_radixes(scan, search, text, depth)));
}

/* NOLINTEND(misc-no-recursion) */

/* A pattern blocks only after every reading, so that a watched value is reported by its name. */
bool search_text(struct scan *scan, const struct search *search, struct slice text)
{
    if (scan->status != SCAN_CLEAN || !search_at(scan, search, text, 0))
        return false;
    return scan->finding.detector == NULL || scan->mode == SCAN_LOG || scan_fail(scan, SCAN_FOUND);
}
