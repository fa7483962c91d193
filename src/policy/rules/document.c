#include "policy/rules/document.h"

#include <jansson.h>
#include <stdlib.h>

#define MOST_STEPS 32

static bool take_step(struct slice *rest, bool first, struct arena *arena, struct slice *step)
{
    if (slice_take_prefix(rest, "[*]"))
        return true;
    if (!first && !slice_take_prefix(rest, "."))
        return false;
    struct slice key = slice_head(*rest, slice_find_any(*rest, ".[]*"));
    *rest = slice_skip(*rest, key.len);
    *step = slice_of(arena_must_text(arena, key));
    return key.len > 0 && !slice_is(key, "$");
}

bool read_document_path(struct reader *reader, struct node *node, void *field)
{
    struct document_path *path = field;
    struct slice *steps = arena_must_alloc(reader->arena, MOST_STEPS, sizeof *steps);
    struct slice rest = node->text;
    path->steps = steps;
    do {
        if (path->count == MOST_STEPS ||
            !take_step(&rest, path->count == 0, reader->arena, &steps[path->count]))
            return REFUSE(reader, node,
                          "write a JSON field as up to %d keys joined by dots, with [*] for each "
                          "item of an array: \"tools[*].type\"",
                          MOST_STEPS);
        path->count++;
    } while (rest.len > 0);
    return true;
}

struct walk {
    struct json_reader reader;
    struct buf room;
    size_t visits;
};

/*
 * Where one query stands at one value. Each number is a set, with bit N for "N steps of the path
 * are behind", since [*] has several readings where it meets no array.
 */
struct cursor {
    struct document_query *query;
    uint64_t here;
    uint64_t inside; /* for each item or member of the value */
    uint64_t keys;   /* for the member that the next step names */
    uint64_t found;  /* those of `keys` whose member has come */
};

static uint64_t bit(size_t step)
{
    return UINT64_C(1) << step;
}

static size_t lowest(uint64_t steps)
{
    return (size_t)__builtin_ctzll(steps);
}

static bool is_key_step(const struct document_path *path, size_t step)
{
    return step < path->count && path->steps[step].len > 0;
}

static void note_doubt(struct document_query *query, const char *cause, struct slice culprit)
{
    if (query->doubt == NULL) {
        query->doubt = cause;
        query->culprit = culprit;
    }
    tally_add(&query->tally, TRUTH_DOUBT);
}

static void note_absent(struct document_query *query)
{
    tally_add(&query->tally, value_test_absent(query->test));
}

/* Writes NUMBER in its one spelling. Fails if readers may differ on its value. */
static bool spell_number(struct slice number, char *text, size_t size)
{
    json_t *value = json_loadb(number.ptr, number.len, JSON_DECODE_ANY, NULL);
    /* jansson writes 0.1 with seventeen digits. */
    size_t length = json_dumpb(value, text, size - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    text[size_min(length, size - 1)] = '\0';
    bool ok = length > 0 && (!json_is_real(value) || strtod(text, NULL) == json_real_value(value));
    json_decref(value);
    return ok;
}

static void test_text(struct walk *walk, struct document_query *query,
                      const struct json_token *token)
{
    char number[32];
    struct slice text = token->text;
    const char *cause = NULL;
    if (token->kind == JSON_TOKEN_OBJECT || token->kind == JSON_TOKEN_ARRAY)
        cause = "it is an object or an array";
    else if (token->kind == JSON_TOKEN_STRING && !json_token_decode(token, &walk->room, &text))
        cause = "it holds half a surrogate pair";
    else if (token->kind == JSON_TOKEN_NUMBER && !spell_number(text, number, sizeof number))
        cause = "its number is too large or too precise";
    else if (token->kind == JSON_TOKEN_NUMBER)
        text = slice_of(number);
    enum truth truth = cause == NULL ? value_test_text(query->test, text) : TRUTH_DOUBT;
    if (truth == TRUTH_DOUBT)
        note_doubt(query, cause != NULL ? cause : "it could be read as a listed value", SLICE(""));
    tally_add(&query->tally, truth);
}

static void test_value(struct walk *walk, struct document_query *query,
                       const struct json_token *token)
{
    if (query->test->kind != VALUE_PRESENT && query->test->kind != VALUE_ABSENT)
        test_text(walk, query, token);
    else if (token->kind == JSON_TOKEN_NULL || json_reader_at_empty_array(&walk->reader))
        query->found_empty = true;
    else
        tally_add(&query->tally, value_test_opaque(query->test));
}

/* Some decoders fill an object's fields from an array's items, in order. */
static void meet_key(struct walk *walk, struct cursor *cursor, size_t step,
                     const struct json_token *token)
{
    if (token->kind == JSON_TOKEN_OBJECT)
        cursor->keys |= bit(step);
    else if (token->kind == JSON_TOKEN_ARRAY && !json_reader_at_empty_array(&walk->reader))
        note_doubt(cursor->query, "an array stands for the object with the key",
                   cursor->query->path->steps[step]);
    else
        note_absent(cursor->query);
}

/*
 * Where an array is due, an origin may ignore anything else, take it for the only item, or take an
 * object's members for the items. Each reading is tallied, so they must all agree.
 */
static void meet_star(struct cursor *cursor, size_t step, const struct json_token *token)
{
    if (token->kind == JSON_TOKEN_ARRAY || token->kind == JSON_TOKEN_OBJECT)
        cursor->inside |= bit(step + 1);
    if (token->kind != JSON_TOKEN_ARRAY)
        note_absent(cursor->query);
    if (token->kind != JSON_TOKEN_ARRAY && token->kind != JSON_TOKEN_NULL)
        cursor->here |= bit(step + 1);
}

static void meet(struct walk *walk, struct cursor *cursor, const struct json_token *token)
{
    const struct document_path *path = cursor->query->path;
    for (; cursor->here != 0 && !cursor->query->tally.doubt; cursor->here &= cursor->here - 1) {
        size_t step = lowest(cursor->here);
        if (step == path->count)
            test_value(walk, cursor->query, token);
        else if (is_key_step(path, step))
            meet_key(walk, cursor, step, token);
        else
            meet_star(cursor, step, token);
    }
}

/* The steps that are behind at the member KEY. IS_EXACT is false if readers differ on that key. */
static uint64_t follow_key(struct cursor *cursor, struct slice key, bool is_exact, bool is_array)
{
    const struct document_path *path = cursor->query->path;
    uint64_t next = cursor->inside;
    /* An array among an object's members is a field of that object, and no item of a list. */
    for (uint64_t steps = is_array ? next : 0; steps != 0; steps &= steps - 1) {
        if (is_key_step(path, lowest(steps)))
            next &= ~bit(lowest(steps));
    }
    for (uint64_t steps = cursor->keys; steps != 0; steps &= steps - 1) {
        size_t step = lowest(steps);
        struct slice name = path->steps[step];
        if (is_exact && slice_equal(key, name)) {
            if ((cursor->found & bit(step)) != 0)
                note_doubt(cursor->query, "the body repeats the key", name);
            cursor->found |= bit(step);
            next |= bit(step + 1);
        } else if (names_are_alike(key, name)) {
            note_doubt(cursor->query, "the body has another spelling of the key", name);
        }
    }
    return next;
}

/* Makes the cursors for a key or an item, and moves TOKEN from a key to its value. */
static size_t descend(struct walk *walk, struct cursor *outer, size_t count, struct cursor *inner,
                      struct json_token *token)
{
    const bool is_member = token->kind == JSON_TOKEN_KEY;
    struct slice key = {0};
    bool is_exact = is_member && json_token_decode(token, &walk->room, &key);
    if (is_member)
        *token = json_reader_next(&walk->reader);
    size_t made = 0;
    for (struct cursor *cursor = outer; cursor < &outer[count]; cursor++) {
        uint64_t here = is_member
                            ? follow_key(cursor, key, is_exact, token->kind == JSON_TOKEN_ARRAY)
                            : cursor->inside;
        if (here != 0)
            inner[made++] = (struct cursor){.query = cursor->query, .here = here};
    }
    return made;
}

/* Reads the value that starts with FIRST to its end. */
/* NOLINTNEXTLINE(misc-no-recursion): each level takes one of a path's MOST_STEPS. */
static void walk_value(struct walk *walk, struct cursor *cursors, size_t count,
                       const struct json_token *first)
{
    size_t open = 0;
    for (size_t i = 0; i < count && walk->reader.fault == NULL; i++) {
        meet(walk, &cursors[i], first);
        if ((cursors[i].inside | cursors[i].keys) != 0)
            cursors[open++] = cursors[i];
    }
    if (open == 0) {
        (void)json_reader_skip(&walk->reader, first);
        return;
    }
    struct cursor inner[DOCUMENT_MOST_QUERIES]; /* The hardened build zeroes it at each entry. */
    for (struct json_token token; json_reader_more(&walk->reader, &token);) {
        if (++walk->visits > DOCUMENT_MOST_VISITS)
            json_reader_fail(&walk->reader, "more than 1,000,000 values along the tested paths");
        size_t made = descend(walk, cursors, open, inner, &token);
        walk_value(walk, inner, made, &token);
    }
    for (size_t i = 0; i < open; i++) {
        if (cursors[i].found != cursors[i].keys)
            note_absent(cursors[i].query);
    }
}

struct json_token document_open(struct json_reader *reader)
{
    struct json_token first = json_reader_next(reader);
    if (first.kind != JSON_TOKEN_OBJECT && first.kind != JSON_TOKEN_ARRAY)
        json_reader_fail(reader, "a plain value in place of an object or an array");
    return first;
}

bool document_close(struct json_reader *reader, struct error *error)
{
    (void)json_reader_next(reader);
    return reader->fault == NULL ||
           FAIL(error, "the body cannot be read as JSON: it has %s, at byte %zu", reader->fault,
                reader->at);
}

bool document_read(struct slice text, struct document_query *queries, size_t count,
                   struct error *error)
{
    struct walk walk = {.reader = {.text = text}, .room = {.limit = text.len + 1}};
    struct cursor cursors[DOCUMENT_MOST_QUERIES];
    ENSURE(count <= DOCUMENT_MOST_QUERIES);
    for (size_t i = 0; i < count; i++)
        cursors[i] = (struct cursor){.query = &queries[i], .here = bit(0)};
    struct json_token first = document_open(&walk.reader);
    walk_value(&walk, cursors, count, &first);
    if (walk.room.failed)
        json_reader_fail(&walk.reader, DOCUMENT_NO_MEMORY);
    buf_free(&walk.room);
    return document_close(&walk.reader, error);
}

enum truth document_truth(const struct document_query *query, bool empty_counts)
{
    struct value_tally tally = query->tally;
    if (query->found_empty)
        tally_add(&tally, (empty_counts ? value_test_opaque : value_test_absent)(query->test));
    return tally_truth(&tally, query->test);
}
