#include "tests/unit/json_oracle.h"

#include "protocol/tree.h"

#include <stdlib.h>

const char json_oracle_policy[] =
    "profiles: {p: {rules: [{host: a.test, match: {json: {a: [x, 1, 0.1, 'null'], b: {present: "
    "true}, a.b: {present: false}, 'a[*]': {other_than: x}, 'a[*].b': {glob: 'x*'}, '[*].a': x, "
    "'b[*].c[*].a': {present: true}, 'c[*][*]': {present: true}, a.b.c: 'true'}}}]}}";

/* Takes out what only jansson refuses, in ways that leave the grammar's verdict as it was. */
static void tame(struct buf *out, struct slice text)
{
    size_t digits = 0;
    bool in_exponent = false;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = slice_at(text, i);
        struct slice before = buf_slice(out);
        digits = ascii_is_digit(c) ? digits + 1 : 0;
        if (((c == 'd' || c == 'D') && slice_ends(before, "\\u")) ||
            (c == '0' && slice_ends(before, "\\u000")))
            buf_add_byte(out, '1');
        else if (digits <= 8)
            buf_add_byte(out, in_exponent && digits > 0 ? '0' : c);
        in_exponent = c == 'e' || c == 'E' || (in_exponent && (digits > 0 || c == '+'));
    }
}

static json_t *load(struct slice text, size_t flags)
{
    /* jansson would skip a NUL after a number. */
    return slice_has(text, '\0') ? NULL : json_loadb(text.ptr, text.len, flags, NULL);
}

static bool check_grammar(struct slice text)
{
    struct json_reader reader = {.text = text};
    size_t deepest = 0;
    while (json_reader_next(&reader).kind != JSON_TOKEN_END)
        deepest = reader.depth > deepest ? reader.depth : deepest;
    struct buf tamed = {0};
    tame(&tamed, text);
    json_t *value = load(buf_slice(&tamed), JSON_DECODE_ANY);
    ENSURE((reader.fault == NULL) == (value != NULL) ||
           (value != NULL && deepest == JSON_READER_DEEPEST));
    json_decref(value);
    buf_free(&tamed);
    return reader.fault == NULL;
}

static enum truth test_leaf(const json_t *value, const struct value_test *test, bool empty_counts)
{
    char text[32] = "";
    bool is_empty = json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0);
    if (test->count == 0)
        return is_empty && !empty_counts ? value_test_absent(test) : value_test_opaque(test);
    if (json_is_string(value))
        return value_test_text(test,
                               slice_make(json_string_value(value), json_string_length(value)));
    if (json_is_object(value) || json_is_array(value))
        return TRUTH_DOUBT;
    (void)json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    if (json_is_real(value) && strtod(text, NULL) != json_real_value(value))
        return TRUTH_DOUBT;
    return value_test_text(test, slice_of(text));
}

struct search {
    const struct condition *condition;
    bool empty_counts;
    struct value_tally tally;
};

/* NOLINTNEXTLINE(misc-no-recursion): once for each step of a path. */
static void search_from(struct search *search, json_t *value, size_t step)
{
    const struct document_path *path = &search->condition->path;
    const struct value_test *test = &search->condition->test;
    if (value != NULL && step == path->count) {
        tally_add(&search->tally, test_leaf(value, test, search->empty_counts));
    } else if (value == NULL || json_is_null(value)) {
        tally_add(&search->tally, value_test_absent(test));
    } else if (path->steps[step].len > 0) {
        const char *key = path->steps[step].ptr;
        search->tally.doubt |= json_array_size(value) > 0 || tree_has_lookalike(value, key);
        search_from(search, json_object_get(value, key), step + 1);
    } else if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            search_from(search, json_array_get(value, i), step + 1);
    } else {
        search_from(search, NULL, step);
        search_from(search, value, step + 1);
        bool wants_key = step + 1 < path->count && path->steps[step + 1].len > 0;
        for (void *at = json_object_iter(value); at != NULL;
             at = json_object_iter_next(value, at)) {
            if (!wants_key || !json_is_array(json_object_iter_value(at)))
                search_from(search, json_object_iter_value(at), step + 1);
        }
    }
}

/* With a repeated key, jansson keeps the last. Our answer must then be that one, or a doubt. */
static void check_answer(const struct condition *condition, const struct document_query *query,
                         json_t *root, bool repeats)
{
    for (int empty_counts = 0; empty_counts < 2; empty_counts++) {
        struct search search = {condition, empty_counts, {0}};
        search_from(&search, root, 0);
        enum truth ours = document_truth(query, empty_counts);
        ENSURE(ours == tally_truth(&search.tally, &condition->test) ||
               (repeats && ours == TRUTH_DOUBT));
    }
}

bool json_oracle_check(struct slice text, const struct condition *conditions)
{
    const bool is_json = check_grammar(text);
    struct document_query queries[DOCUMENT_MOST_QUERIES];
    size_t count = 0;
    struct error error;
    for (const struct condition *c = conditions; c != NULL; c = c->next)
        queries[count++] = (struct document_query){.path = &c->path, .test = &c->test};
    const bool is_read = document_read(text, queries, count, &error);
    json_t *lax = is_json ? load(text, JSON_ALLOW_NUL) : NULL;
    json_t *strict = is_json ? load(text, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES) : NULL;
    ENSURE((is_json || !is_read) && (lax == NULL || is_read));
    count = 0;
    for (const struct condition *c = conditions; c != NULL && lax != NULL; c = c->next)
        check_answer(c, &queries[count++], lax, strict == NULL);

    json_t *tree = tree_parse(text, &error);
    ENSURE(tree == NULL || is_read);
    if (lax != NULL && (tree != NULL || strstr(error.text, "more than") == NULL))
        ENSURE(strict != NULL ? json_equal(tree, strict) : tree == NULL);
    json_decref(tree);
    json_decref(strict);
    json_decref(lax);
    return is_json;
}
