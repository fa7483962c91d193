#include "protocol/tree.h"

#include "base/json.h"
#include "policy/rules/document.h"

#include <sodium.h>

struct builder {
    struct json_reader reader;
    struct buf room;
    size_t values;
};

static json_t *build_scalar(struct builder *builder, const struct json_token *token)
{
    struct slice text;
    json_t *value = NULL;
    if (token->kind != JSON_TOKEN_STRING)
        value = json_loadb(token->text.ptr, token->text.len, JSON_DECODE_ANY, NULL);
    else if (json_token_decode(token, &builder->room, &text))
        value = json_stringn_nocheck(text.ptr, text.len);
    return value != NULL ? value : json_pack("[n]");
}

static json_t *build(struct builder *builder, const struct json_token *first);

/* NOLINTNEXTLINE(misc-no-recursion): to TREE_DEEPEST. */
static bool add_member(struct builder *builder, json_t *object, const struct json_token *key)
{
    struct buf room = {0};
    struct slice name;
    /* Half a surrogate pair becomes punctuation, so the key is a lookalike of the one without. */
    (void)!json_token_decode(key, &room, &name);
    if (slice_has(name, '\0'))
        json_reader_fail(&builder->reader, "a NUL in a key");
    else if (json_object_getn(object, name.ptr, name.len) != NULL)
        json_reader_fail(&builder->reader, "a repeated key");
    struct json_token first = json_reader_next(&builder->reader);
    bool ok = !room.failed &&
              json_object_setn_new_nocheck(object, name.ptr, name.len, build(builder, &first)) == 0;
    buf_free(&room);
    return ok;
}

/* NOLINTNEXTLINE(misc-no-recursion): to TREE_DEEPEST. */
static json_t *build(struct builder *builder, const struct json_token *first)
{
    struct json_reader *reader = &builder->reader;
    if (reader->depth > TREE_DEEPEST)
        json_reader_fail(reader, "more than 128 levels");
    if (++builder->values > TREE_MOST_VALUES)
        json_reader_fail(reader, "more than 250,000 values");
    if (reader->fault != NULL)
        return NULL;
    if (first->kind != JSON_TOKEN_OBJECT && first->kind != JSON_TOKEN_ARRAY)
        return build_scalar(builder, first);
    json_t *value = first->kind == JSON_TOKEN_OBJECT ? json_object() : json_array();
    for (struct json_token token; json_reader_more(reader, &token);) {
        if (token.kind == JSON_TOKEN_KEY
                ? !add_member(builder, value, &token)
                : json_array_append_new(value, build(builder, &token)) != 0)
            json_reader_fail(reader, DOCUMENT_NO_MEMORY);
    }
    return value;
}

json_t *tree_parse(struct slice text, struct error *error)
{
    struct builder builder = {.reader = {.text = text}};
    /* Only the first seed counts. jansson's own comes from a file that the gateway cannot open. */
    json_object_seed(randombytes_random() | 1);
    struct json_token first = document_open(&builder.reader);
    json_t *root = build(&builder, &first);
    if (root == NULL)
        json_reader_fail(&builder.reader, DOCUMENT_NO_MEMORY);
    buf_free(&builder.room);
    if (document_close(&builder.reader, error))
        return root;
    json_decref(root);
    return NULL;
}

bool tree_has_lookalike(json_t *object, const char *name)
{
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, name) != 0 && names_are_alike(slice_of(key), slice_of(name)))
            return true;
    }
    return false;
}
