#include "inspect/scan/patterns.h"

#include "inspect/scan/formats.h"

#include <hs.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>

#define MOST_PREFIXES 256
#define MOST_FORMATS 96

enum database {
    FORMATS_EXACT,
    FORMATS_FOLDED,
    EXPRESSIONS_EXACT, /* this and the next are NULL if the operator has none */
    EXPRESSIONS_FOLDED,
    DATABASE_COUNT
};

/* A pattern's id is its index in `formats`, or format_count more than its index in `names`. */
struct scan_patterns {
    atomic_size_t references;
    uint64_t serial;
    hs_database_t *databases[DATABASE_COUNT];
    char **names;
    size_t count, shortest;
    bool have_spaces;
    struct alphabet token_alphabet;
};

static bool measure(const char *expression, size_t *shortest, struct error *error)
{
    hs_expr_info_t *info = NULL;
    hs_compile_error_t *fault = NULL;
    if (hs_expression_info(expression, HS_FLAG_ALLOWEMPTY, &info, &fault) != HS_SUCCESS) {
        error_format(error, "%s Write it in PCRE's syntax, without back-references or look-around.",
                     fault != NULL ? fault->message : "It can't be read.");
        (void)hs_free_compile_error(fault);
        return false;
    }
    *shortest = info->min_width;
    free(info);
    return *shortest > 0 ||
           FAIL(error, "It matches empty text, and so every request. Make some part required.");
}

bool scan_expression_check(const char *expression, struct error *error)
{
    size_t shortest = 0;
    return measure(expression, &shortest, error);
}

static bool compile_formats(hs_database_t **database, bool folded, struct error *error)
{
    const char *literals[MOST_PREFIXES];
    size_t lengths[MOST_PREFIXES];
    unsigned flags[MOST_PREFIXES];
    unsigned ids[MOST_PREFIXES];
    unsigned count = 0;
    for (unsigned id = 0; id < format_count; id++) {
        struct slice rest = slice_of(formats[id].folded == folded ? formats[id].prefixes : "");
        for (; rest.len > 0; count++) {
            ENSURE(count < MOST_PREFIXES);
            struct slice prefix = slice_cut(&rest, '|');
            literals[count] = prefix.ptr;
            lengths[count] = prefix.len;
            flags[count] = folded ? HS_FLAG_CASELESS : 0;
            ids[count] = id;
        }
    }
    hs_compile_error_t *fault = NULL;
    bool ok = hs_compile_lit_multi(literals, flags, ids, lengths, count, HS_MODE_BLOCK, NULL,
                                   database, &fault) == HS_SUCCESS ||
              FAIL(error, "libhs refused the built-in patterns: %s", fault->message);
    (void)hs_free_compile_error(fault);
    return ok;
}

static void explain(const struct named_pattern *expressions, const hs_compile_error_t *fault,
                    struct error *error)
{
    error_format(error, "%s Simplify it; large counted repeats are the usual cause.",
                 fault->message);
    if (fault->expression >= 0)
        error_prefix(error, "pattern %s", expressions[fault->expression].name);
    else
        error_prefix(error, "the set of patterns");
}

static bool compile_expressions(hs_database_t **database, bool folded,
                                const struct named_pattern *expressions, size_t count,
                                struct error *error)
{
    if (count == 0)
        return true;
    const char **texts = must_alloc(count * sizeof(char *));
    unsigned *flags = must_alloc(count * sizeof *flags);
    unsigned *ids = must_alloc(count * sizeof *ids);
    for (size_t i = 0; i < count; i++) {
        texts[i] = expressions[i].expression;
        flags[i] = folded ? HS_FLAG_CASELESS : 0;
        ids[i] = (unsigned)(format_count + i);
    }
    hs_compile_error_t *fault = NULL;
    bool ok = hs_compile_multi(texts, flags, ids, (unsigned)count, HS_MODE_BLOCK, NULL, database,
                               &fault) == HS_SUCCESS;
    if (!ok)
        explain(expressions, fault, error);
    (void)hs_free_compile_error(fault);
    free((void *)texts);
    free(flags);
    free(ids);
    return ok;
}

static bool adopt(struct scan_patterns *patterns, const struct named_pattern *expression,
                  struct error *error)
{
    size_t shortest = 0;
    if (!measure(expression->expression, &shortest, error)) {
        error_prefix(error, "pattern %s", expression->name);
        return false;
    }
    patterns->names[patterns->count++] = must_strdup(expression->name);
    patterns->shortest = size_min(patterns->shortest, shortest);
    patterns->have_spaces |= strchr(expression->expression, ' ') != NULL ||
                             strstr(expression->expression, "\\s") != NULL;
    return true;
}

struct scan_patterns *scan_patterns_new(const struct named_pattern *expressions, size_t count,
                                        struct error *error)
{
    static atomic_uint_fast64_t serials;
    struct scan_patterns *patterns = must_alloc(sizeof *patterns);
    atomic_init(&patterns->references, 1);
    patterns->serial = atomic_fetch_add(&serials, 1) + 1;
    patterns->names = must_alloc((count + 1) * sizeof(char *));
    patterns->shortest = FORMAT_SHORTEST;
    for (uint8_t byte = 1; byte < 0x80; byte++)
        patterns->token_alphabet.has[byte] =
            ascii_is_alnum(byte) || ascii_is_among(byte, FORMAT_SIGNS);
    alphabet_prepare(&patterns->token_alphabet);
    bool ok = hs_valid_platform() == HS_SUCCESS ||
              FAIL(error, "This processor lacks the vector instructions that libhs needs.");
    for (size_t i = 0; ok && i < count; i++)
        ok = adopt(patterns, &expressions[i], error);
    hs_database_t **databases = patterns->databases;
    if (ok && compile_formats(&databases[FORMATS_EXACT], false, error) &&
        compile_formats(&databases[FORMATS_FOLDED], true, error) &&
        compile_expressions(&databases[EXPRESSIONS_EXACT], false, expressions, count, error) &&
        compile_expressions(&databases[EXPRESSIONS_FOLDED], true, expressions, count, error))
        return patterns;
    scan_patterns_release(patterns);
    return NULL;
}

struct scan_patterns *scan_patterns_hold(struct scan_patterns *patterns)
{
    atomic_fetch_add(&patterns->references, 1);
    return patterns;
}

void scan_patterns_release(struct scan_patterns *patterns)
{
    if (patterns == NULL || atomic_fetch_sub(&patterns->references, 1) > 1)
        return;
    for (size_t i = 0; i < DATABASE_COUNT; i++)
        (void)hs_free_database(patterns->databases[i]);
    for (size_t i = 0; i < patterns->count; i++)
        free(patterns->names[i]);
    free((void *)patterns->names);
    free(patterns);
}

size_t patterns_shortest(const struct scan_patterns *patterns)
{
    return patterns->shortest;
}

bool patterns_have_expressions(const struct scan_patterns *patterns)
{
    return patterns->count > 0;
}

bool patterns_have_spaces(const struct scan_patterns *patterns)
{
    return patterns->have_spaces;
}

void pattern_space_free(struct pattern_space *space)
{
    (void)hs_free_scratch(space->scratch);
    *space = (struct pattern_space){0};
}

/* hs_alloc_scratch checksums the whole database, so it is not called for every search. */
static bool fit(struct pattern_space *space, const struct scan_patterns *patterns)
{
    if (space->fitted_to == patterns->serial)
        return true;
    bool ok = true;
    for (size_t i = 0; ok && i < DATABASE_COUNT && patterns->databases[i] != NULL; i++)
        ok = hs_alloc_scratch(patterns->databases[i], &space->scratch) == HS_SUCCESS;
    space->fitted_to = ok ? patterns->serial : 0;
    return ok;
}

#define HUNT_TAG 0x68756e74U

struct hunt {
    uint32_t tag;
    const struct scan_patterns *patterns;
    struct pattern_text text;
    const char *detector;
    size_t offset; /* in the text, of what libhs was given */
};

static int on_match(unsigned id, unsigned long long from, unsigned long long to, unsigned flags,
                    void *context)
{
    (void)from;
    (void)flags;
    struct hunt *hunt = tag_check(context, HUNT_TAG);
    struct slice text = hunt->text.text;
    to += hunt->offset;
    const struct format *format = id < format_count ? &formats[id] : NULL;
    if (hunt->text.open && to + (format != NULL ? format->length + FORMAT_LOOKAHEAD : 1) > text.len)
        return 0;
    if (format == NULL)
        hunt->detector = hunt->patterns->names[id - format_count];
    else if (format->confirm(format, text, to))
        hunt->detector = format->name;
    return hunt->detector != NULL;
}

/*
 * Runs that could hold a token are a small part of most text, and far quicker to find, so libhs
 * gets only those. OFFSET tells HANDLER where in TEXT they start.
 */
static hs_error_t scan_formats(const struct scan_patterns *patterns, hs_scratch_t *scratch,
                               struct slice text, size_t *offset, match_event_handler handler,
                               void *context)
{
    hs_error_t result = HS_SUCCESS;
    size_t last_line_end = 0;
    for (struct run run = {0}; result == HS_SUCCESS &&
                               run_next(&patterns->token_alphabet, text, FORMAT_SHORTEST, &run);) {
        *offset = run.start;
        if (run.end - run.start >= FORMAT_KEY_LINE) {
            size_t unread = size_min(run.start - last_line_end + FORMAT_SHORTEST, run.start);
            size_t first = run.start - size_min(unread, FORMAT_KEY_DISTANCE);
            struct slice before = run_text(text, (struct run){first, run.start + FORMAT_SHORTEST});
            *offset = size_min(first + slice_search(before, SLICE(FORMAT_KEY_WORD)), run.start);
            last_line_end = run.end;
        }
        result = hs_scan(patterns->databases[FORMATS_EXACT], &text.ptr[*offset],
                         (unsigned)(run.end - *offset), 0, scratch, handler, context);
    }
    *offset = 0;
    return result;
}

enum scan_status patterns_find(const struct scan_patterns *patterns, struct pattern_space *space,
                               struct pattern_text text, const char **detector)
{
    if (text.text.len < patterns->shortest)
        return SCAN_CLEAN;
    if (text.text.len > UINT_MAX || !fit(space, patterns))
        return SCAN_NO_MEMORY;
    struct hunt hunt = {HUNT_TAG, patterns, text, NULL, 0};
    unsigned length = (unsigned)text.text.len;
    hs_error_t result =
        scan_formats(patterns, space->scratch, text.text, &hunt.offset, on_match, &hunt);
    for (size_t i = FORMATS_FOLDED; result == HS_SUCCESS && i < DATABASE_COUNT; i++) {
        const hs_database_t *database = patterns->databases[i];
        if (database != NULL && (text.folded || i == EXPRESSIONS_EXACT))
            result = hs_scan(database, text.text.ptr, length, 0, space->scratch, on_match, &hunt);
    }
    *detector = hunt.detector;
    if (result == HS_SUCCESS)
        return SCAN_CLEAN;
    return hunt.detector != NULL ? SCAN_FOUND : SCAN_NO_MEMORY;
}

#define TOKENS_TAG 0x746f6b6eU

struct tokens {
    uint32_t tag;
    struct slice text;
    struct match_sink sink;
    size_t offset;
    size_t ends[MOST_FORMATS]; /* of the latest token, by format */
};

static int on_prefix(unsigned id, unsigned long long from, unsigned long long to, unsigned flags,
                     void *context)
{
    (void)from;
    (void)flags;
    struct tokens *tokens = tag_check(context, TOKENS_TAG);
    ENSURE(id < format_count && id < MOST_FORMATS);
    const struct format *format = &formats[id];
    to += tokens->offset;
    if (to > tokens->ends[id] && format->confirm(format, tokens->text, to))
        tokens->ends[id] = format_report(format, tokens->text, to, tokens->sink);
    return 0;
}

bool patterns_find_tokens(const struct scan_patterns *patterns, struct pattern_space *space,
                          struct slice text, struct match_sink sink)
{
    struct tokens tokens = {.tag = TOKENS_TAG, .text = text, .sink = sink};
    return text.len < FORMAT_SHORTEST ||
           (text.len <= UINT_MAX && fit(space, patterns) &&
            scan_formats(patterns, space->scratch, text, &tokens.offset, on_prefix, &tokens) ==
                HS_SUCCESS);
}
