#include "base/json.h"

#include "base/clock.h"
#include "base/encode.h"

#include <malloc.h>
#include <stdlib.h>

static const char *const type_names[] = {
    [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array",     [JSON_STRING] = "a string",
    [JSON_INTEGER] = "a number", [JSON_TRUE] = "true or false",
};

#if JANSSON_VERSION_HEX < 0x020e00
/* Jansson finds nothing under a NULL key, and refuses to set one. */
static const char *terminate_key(struct buf *room, const char *key, size_t length)
{
    struct slice name = slice_make(key, length);
    buf_add(room, name);
    const char *text = buf_text(room);
    return room->failed || slice_has(name, '\0') ? NULL : text;
}

json_t *json_object_getn(const json_t *object, const char *key, size_t length)
{
    struct buf room = {.secret = true};
    json_t *value = json_object_get(object, terminate_key(&room, key, length));
    buf_free(&room);
    return value;
}

int json_object_setn_new(json_t *object, const char *key, size_t length, json_t *value)
{
    struct buf room = {.secret = true};
    int result = json_object_set_new(object, terminate_key(&room, key, length), value);
    buf_free(&room);
    return result;
}

int json_object_setn_new_nocheck(json_t *object, const char *key, size_t length, json_t *value)
{
    struct buf room = {.secret = true};
    int result = json_object_set_new_nocheck(object, terminate_key(&room, key, length), value);
    buf_free(&room);
    return result;
}
#endif

static void wipe_and_free(void *memory)
{
    if (memory != NULL)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

void json_wipe_on_free(void)
{
    json_set_alloc_funcs(malloc, wipe_and_free);
}

static int append(const char *bytes, size_t count, void *out)
{
    buf_add(out, slice_make(bytes, count));
    return 0;
}

void json_write(struct buf *out, const json_t *value, size_t flags)
{
    if (json_dump_callback(value, append, out, flags) != 0)
        out->failed = true;
}

json_t *json_read(struct slice text, struct error *error)
{
    json_error_t fault = {.position = (int)slice_find(text, '\0')};
    json_t *value = NULL;
    /* jansson would skip a NUL after a number. */
    if (!slice_has(text, '\0'))
        value = json_loadb(text.ptr, text.len, JSON_REJECT_DUPLICATES, &fault);
    if (value == NULL)
        error_format(error, "%s at byte %d",
                     json_error_code(&fault) == json_error_duplicate_key ? "a repeated JSON key"
                                                                         : "invalid JSON",
                     fault.position);
    explicit_bzero(&fault, sizeof fault);
    return value;
}

void json_put(json_t *object, const char *key, json_t *value)
{
    ENSURE(json_object_set_new(object, key, value) == 0);
}

void json_push(json_t *array, json_t *value)
{
    ENSURE(json_array_append_new(array, value) == 0);
}

void json_join(struct buf *out, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        buf_printf(out, "%s%s", i > 0 ? " " : "", json_string_value(json_array_get(array, i)));
}

json_t *json_label(const char *text)
{
    if (text == NULL || text[0] == '\0')
        return json_null();
    char *copy = must_strdup(text);
    for (char *c = copy; *c != '\0'; c++) {
        if ((uint8_t)*c < ' ' || (uint8_t)*c > '~')
            *c = '?';
    }
    json_t *label = json_string(copy);
    free(copy);
    return label;
}

json_t *json_time(int64_t wall)
{
    char text[CLOCK_TEXT_SIZE];
    clock_format(wall, text);
    return json_string(text);
}

json_t *json_bytes(struct slice bytes)
{
    struct buf text = {.secret = true};
    base64_encode(&text, bytes);
    json_t *value = text.failed ? NULL : json_string(buf_text(&text));
    buf_free(&text);
    return value;
}

bool json_get_bytes(const json_t *object, const char *key, struct buf *out)
{
    const char *text = json_text(object, key);
    return text != NULL && base64_decode(out, slice_of(text)) && !out->failed;
}

static bool check_member(const json_t *value, const struct json_member *member, struct error *error)
{
    if (value == NULL || json_is_null(value))
        return !member->required || FAIL(error, "\"%s\" is missing", member->name);
    json_type type = json_is_boolean(value) ? JSON_TRUE : json_typeof(value);
    return type == member->type ||
           FAIL(error, "\"%s\" must be %s", member->name, type_names[member->type]);
}

bool json_check(const json_t *object, const struct json_member *members, size_t count,
                struct error *error)
{
    if (!json_is_object(object))
        return FAIL(error, "the body must be a JSON object");
    size_t known = 0;
    struct error names = {""};
    for (size_t i = 0; i < count; i++) {
        known += json_object_get(object, members[i].name) != NULL;
        error_format(&names, "%s%s%s", names.text, i > 0 ? ", " : "", members[i].name);
    }
    if (known < json_object_size(object))
        return FAIL(error, "the body has an unknown member; those known are %s", names.text);
    for (size_t i = 0; i < count; i++) {
        if (!check_member(json_object_get(object, members[i].name), &members[i], error))
            return false;
    }
    return true;
}
