#include "base/json.h"
#include "base/table.h"
#include "cli/inject/document.h"

#include <stdlib.h>
#include <yaml.h>

#define MOST_DEPTH 200
/* A few lines of aliases can stand for billions of values. */
#define MOST_ALIASED 1000000
#define BOM "\xEF\xBB\xBF"

struct reader {
    struct arena *arena;
    yaml_parser_t parser;
    yaml_event_t event;
    struct table anchors;
    size_t aliased;
    struct error *error;
};

static bool fail_here(struct reader *reader, const char *problem)
{
    return FAIL(reader->error, "line %zu: %s", reader->event.start_mark.line + 1, problem);
}

static bool advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ||
           FAIL(reader->error, "line %zu: this is not valid YAML or JSON: %s",
                reader->parser.problem_mark.line + 1, reader->parser.problem);
}

static const char *keep(struct reader *reader, const yaml_char_t *text)
{
    return text != NULL ? arena_must_text(reader->arena, slice_of((const char *)text)) : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
static bool may_expand(struct reader *reader, const struct item *item, size_t depth)
{
    bool ok = ++reader->aliased <= MOST_ALIASED && depth <= MOST_DEPTH;
    for (size_t i = 0; ok && i < item->count; i++)
        ok = may_expand(reader, item->items[i], depth + 1);
    return ok;
}

static struct item *read_alias(struct reader *reader, size_t depth)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct item *item = table_get(&reader->anchors, slice_of(name));
    if (item == NULL)
        fail_here(reader, "this alias has no anchor before it; quote a value that starts with *");
    else if (!may_expand(reader, item, depth))
        fail_here(reader, "aliases stand for over a million values, or nest too deeply; use fewer");
    else
        return item_copy(reader->arena, item);
    return NULL;
}

static struct item *read_scalar(struct reader *reader)
{
    const yaml_event_t *event = &reader->event;
    struct item *item =
        item_string(reader->arena, slice_make(event->data.scalar.value, event->data.scalar.length));
    item->tag = keep(reader, event->data.scalar.tag);
    /* libyaml does not always fold text so that it reads back the same. */
    item->style = event->data.scalar.style == YAML_FOLDED_SCALAR_STYLE
                      ? YAML_LITERAL_SCALAR_STYLE
                      : (int)event->data.scalar.style;
    return item;
}

static bool is_merge_key(const struct item *key)
{
    return key->style == YAML_PLAIN_SCALAR_STYLE && slice_is(key->text, "<<");
}

static bool merge(struct reader *reader, struct item *map, struct table *keys,
                  const struct item *from)
{
    if (from->kind != ITEM_MAP)
        return fail_here(reader, "<< needs a mapping, or a list of mappings");
    for (size_t i = 0; i < from->count; i += 2) {
        if (table_get(keys, from->items[i]->text) != NULL)
            continue;
        table_put(keys, from->items[i]->text, map);
        item_push(reader->arena, map, from->items[i]);
        item_push(reader->arena, map, from->items[i + 1]);
    }
    return true;
}

/* Replaces each << in MAP with those of its members that the map lacks. */
static bool expand_merges(struct reader *reader, struct item *map)
{
    struct item *sources = item_new(reader->arena, ITEM_LIST);
    size_t kept = 0;
    for (size_t i = 0; i < map->count; i += 2) {
        struct item *key = map->items[i], *value = map->items[i + 1];
        if (!is_merge_key(key)) {
            map->items[kept++] = key;
            map->items[kept++] = value;
        } else if (value->kind == ITEM_LIST) {
            for (size_t j = 0; j < value->count; j++)
                item_push(reader->arena, sources, value->items[j]);
        } else {
            item_push(reader->arena, sources, value);
        }
    }
    map->count = kept;
    struct table keys = {0};
    for (size_t i = 0; sources->count > 0 && i < kept; i += 2)
        table_put(&keys, map->items[i]->text, map);
    bool ok = true;
    for (size_t i = 0; ok && i < sources->count; i++)
        ok = merge(reader, map, &keys, sources->items[i]);
    table_free(&keys, NULL);
    return ok;
}

static struct item *read_item(struct reader *reader, size_t depth);

/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
static struct item *read_collection(struct reader *reader, enum item_kind kind,
                                    const yaml_char_t *tag, size_t depth)
{
    struct item *item = item_new(reader->arena, kind);
    item->tag = keep(reader, tag);
    item->bracketed = kind == ITEM_LIST
                          ? reader->event.data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE
                          : reader->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return item;
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return expand_merges(reader, item) ? item : NULL;
        struct item *member = read_item(reader, depth + 1);
        if (member == NULL)
            break;
        item_push(reader->arena, item, member);
    }
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
static struct item *read_item(struct reader *reader, size_t depth)
{
    const yaml_event_t *event = &reader->event;
    const char *anchor = NULL;
    struct item *item = NULL;
    if (depth > MOST_DEPTH) {
        fail_here(reader, "values nest more than 200 deep");
    } else if (event->type == YAML_ALIAS_EVENT) {
        item = read_alias(reader, depth);
    } else if (event->type == YAML_SCALAR_EVENT) {
        anchor = keep(reader, event->data.scalar.anchor);
        item = read_scalar(reader);
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = keep(reader, event->data.sequence_start.anchor);
        item = read_collection(reader, ITEM_LIST, event->data.sequence_start.tag, depth);
    } else {
        anchor = keep(reader, event->data.mapping_start.anchor);
        item = read_collection(reader, ITEM_MAP, event->data.mapping_start.tag, depth);
    }
    if (item != NULL && anchor != NULL)
        table_put(&reader->anchors, slice_of(anchor), item);
    return item;
}

static struct item *read_yaml(struct arena *arena, struct slice text, struct error *error)
{
    struct reader reader = {.arena = arena, .error = error};
    struct item *documents = item_new(arena, ITEM_LIST);
    ENSURE(yaml_parser_initialize(&reader.parser));
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text.ptr, text.len);
    bool ok = true;
    while (ok && (ok = advance(&reader)) && reader.event.type != YAML_STREAM_END_EVENT) {
        if (reader.event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct item *document = advance(&reader) ? read_item(&reader, 0) : NULL;
        ok = document != NULL;
        if (ok && !item_is_null(document))
            item_push(arena, documents, document);
    }
    table_free(&reader.anchors, NULL);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return ok ? documents : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): the readers bound the depth */
static struct item *from_json(struct arena *arena, json_t *value)
{
    if (json_is_string(value))
        return item_string(arena, slice_make(json_string_value(value), json_string_length(value)));
    if (!json_is_array(value) && !json_is_object(value)) {
        struct buf text = {0};
        json_write(&text, value, JSON_ENCODE_ANY);
        struct item *scalar = item_string(arena, buf_slice(&text));
        scalar->style = YAML_PLAIN_SCALAR_STYLE;
        buf_free(&text);
        return scalar;
    }
    struct item *item = item_new(arena, json_is_array(value) ? ITEM_LIST : ITEM_MAP);
    for (size_t i = 0; i < json_array_size(value); i++)
        item_push(arena, item, from_json(arena, json_array_get(value, i)));
    for (void *at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at)) {
        item_push(arena, item, item_string(arena, slice_of(json_object_iter_key(at))));
        item_push(arena, item, from_json(arena, json_object_iter_value(at)));
    }
    return item;
}

/* YAML's reader takes neither JSON's surrogate pairs nor one object straight after another. */
static struct item *read_json(struct arena *arena, struct slice text)
{
    struct item *documents = item_new(arena, ITEM_LIST);
    while (text.len > 0) {
        if (ascii_is_among(slice_at(text, 0), " \t\r\n")) {
            text = slice_skip(text, 1);
            continue;
        }
        json_error_t end;
        json_t *value =
            json_loadb(text.ptr, text.len, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &end);
        if (value == NULL)
            return NULL;
        item_push(arena, documents, from_json(arena, value));
        json_decref(value);
        text = slice_skip(text, (size_t)end.position);
    }
    return documents;
}

struct item *documents_read(struct arena *arena, struct slice text, struct error *error)
{
    /* Files that were joined can each have brought a byte order mark. */
    struct buf clean = {.limit = text.len + 1};
    while (text.len > 0) {
        if (slice_take_prefix(&text, BOM))
            continue;
        struct slice line = slice_head(text, slice_find(text, '\n') + 1);
        buf_add(&clean, line);
        text = slice_skip(text, line.len);
    }
    ENSURE(!clean.failed);
    struct item *documents = read_json(arena, buf_slice(&clean));
    if (documents == NULL)
        documents = read_yaml(arena, buf_slice(&clean), error);
    buf_free(&clean);
    return documents;
}
