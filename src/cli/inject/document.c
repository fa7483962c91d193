#include "cli/inject/document.h"

#include <yaml.h>

struct item *item_new(struct arena *arena, enum item_kind kind)
{
    struct item *item = arena_must_alloc(arena, 1, sizeof *item);
    item->kind = kind;
    return item;
}

static bool is_truth(struct slice text, bool truth)
{
    static const char *const words[2][4] = {{"false", "no", "off", "n"},
                                            {"true", "yes", "on", "y"}};
    return slice_matches_any(text, slice_is_nocase, words[truth], COUNT_OF(words[0]));
}

struct item *item_string(struct arena *arena, struct slice text)
{
    struct item *item = item_new(arena, ITEM_SCALAR);
    item->text = slice_make(arena_must_text(arena, text), text.len);
    char first = ascii_lower(item->text.ptr[0]);
    if (first >= 'a' && first <= 'z' && text_is_word(text, "-_./") && !is_truth(text, true) &&
        !is_truth(text, false) && !slice_is_nocase(text, "null"))
        item->style = YAML_PLAIN_SCALAR_STYLE;
    else if (slice_has(text, '\n'))
        item->style = YAML_LITERAL_SCALAR_STYLE;
    else
        item->style = YAML_DOUBLE_QUOTED_SCALAR_STYLE;
    return item;
}

/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
struct item *item_copy(struct arena *arena, const struct item *item)
{
    struct item *copy = item_new(arena, item->kind);
    copy->tag = item->tag;
    copy->text = item->text;
    copy->style = item->style;
    copy->bracketed = item->bracketed;
    for (size_t i = 0; i < item->count; i++)
        item_push(arena, copy, item_copy(arena, item->items[i]));
    return copy;
}

bool item_is_null(const struct item *item)
{
    static const char *const words[] = {"", "~", "null", "Null", "NULL"};
    if (item->tag != NULL)
        return strcmp(item->tag, YAML_NULL_TAG) == 0;
    return item->kind == ITEM_SCALAR && item->style == YAML_PLAIN_SCALAR_STYLE &&
           slice_matches_any(item->text, slice_is, words, COUNT_OF(words));
}

bool item_is_true(const struct item *item)
{
    return item != NULL && is_truth(item->text, true);
}

/* Of a repeated key, Kubernetes takes the last. */
static struct item **find_value(const struct item *map, const char *key)
{
    for (size_t i = map != NULL && map->kind == ITEM_MAP ? map->count : 0; i > 0; i -= 2) {
        if (slice_is(map->items[i - 2]->text, key))
            return &map->items[i - 1];
    }
    return NULL;
}

struct item *item_get(const struct item *map, const char *key)
{
    struct item **value = find_value(map, key);
    return value != NULL && !item_is_null(*value) ? *value : NULL;
}

const char *item_text(const struct item *scalar)
{
    return scalar != NULL && scalar->kind == ITEM_SCALAR ? scalar->text.ptr : "";
}

size_t item_length(const struct item *list)
{
    return list != NULL && list->kind == ITEM_LIST ? list->count : 0;
}

struct item *item_named(const struct item *list, const char *name)
{
    for (size_t i = 0; i < item_length(list); i++) {
        if (strcmp(item_get_text(list->items[i], "name"), name) == 0)
            return list->items[i];
    }
    return NULL;
}

void item_insert(struct arena *arena, struct item *list, size_t index, struct item *value)
{
    ENSURE(index <= list->count);
    if (list->count == list->room) {
        list->room = 2 * list->room + 4;
        struct item **items = arena_must_alloc(arena, list->room, sizeof(struct item *));
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
    }
    for (size_t i = list->count++; i > index; i--)
        list->items[i] = list->items[i - 1];
    list->items[index] = value;
}

void item_push(struct arena *arena, struct item *list, struct item *value)
{
    item_insert(arena, list, list->count, value);
}

void item_put(struct arena *arena, struct item *map, const char *key, struct item *value)
{
    struct item **place = find_value(map, key);
    if (place != NULL) {
        *place = value;
        return;
    }
    item_push(arena, map, item_string(arena, slice_of(key)));
    item_push(arena, map, value);
}

struct item *item_open(struct arena *arena, struct item *map, const char *key, enum item_kind kind)
{
    struct item *value = item_get(map, key);
    if (value == NULL || value->kind != kind) {
        value = item_new(arena, kind);
        item_put(arena, map, key, value);
    }
    return value;
}

#define EMIT(emitter, event, type, ...)                                                            \
    (yaml_##type##_event_initialize(event, __VA_ARGS__) && yaml_emitter_emit(emitter, event))

/* In brackets, libyaml would quote an empty null or a time, and so make it a string. */
static bool keeps_brackets(const struct item *item)
{
    bool keeps = item->bracketed;
    for (size_t i = 0; keeps && i < item->count; i++) {
        const struct item *member = item->items[i];
        keeps = member->kind == ITEM_SCALAR &&
                (member->style != YAML_PLAIN_SCALAR_STYLE ||
                 (member->text.len > 0 && !slice_has(member->text, ':')));
    }
    return keeps;
}

/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
static bool write_item(yaml_emitter_t *emitter, const struct item *item)
{
    yaml_event_t event;
    const yaml_char_t *tag = (const yaml_char_t *)item->tag;
    bool bare = tag == NULL, is_list = item->kind == ITEM_LIST;
    if (item->kind == ITEM_SCALAR)
        return EMIT(emitter, &event, scalar, NULL, tag, (const yaml_char_t *)item->text.ptr,
                    (int)item->text.len, bare, bare, (yaml_scalar_style_t)item->style);
    bool flow = keeps_brackets(item);
    bool ok = is_list ? EMIT(emitter, &event, sequence_start, NULL, tag, bare,
                             flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE)
                      : EMIT(emitter, &event, mapping_start, NULL, tag, bare,
                             flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
    for (size_t i = 0; ok && i < item->count; i++)
        ok = write_item(emitter, item->items[i]);
    event = (yaml_event_t){.type = is_list ? YAML_SEQUENCE_END_EVENT : YAML_MAPPING_END_EVENT};
    return ok && yaml_emitter_emit(emitter, &event);
}

static int add_output(void *context, unsigned char *bytes, size_t count)
{
    struct buf *out = context;
    buf_add(out, slice_make(bytes, count));
    return !out->failed;
}

bool documents_write(const struct item *documents, struct buf *out, struct error *error)
{
    yaml_emitter_t emitter;
    yaml_event_t event;
    ENSURE(yaml_emitter_initialize(&emitter));
    yaml_emitter_set_output(&emitter, add_output, out);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    bool ok = EMIT(&emitter, &event, stream_start, YAML_UTF8_ENCODING);
    for (size_t i = 0; ok && i < documents->count; i++)
        ok = EMIT(&emitter, &event, document_start, NULL, NULL, NULL, false) &&
             write_item(&emitter, documents->items[i]) &&
             EMIT(&emitter, &event, document_end, true);
    ok = ok && yaml_emitter_flush(&emitter);
    yaml_emitter_delete(&emitter);
    return ok || FAIL(error, "the result is longer than %zu MiB; inject fewer objects at a time",
                      buf_limit(out) >> 20);
}
