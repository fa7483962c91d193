#include "policy/profiles/tags.h"

#include "policy/profiles/pairs.h"
#include "src/base/json.h"

#define LONGEST_KEY 64
#define LONGEST_VALUE 256

static bool check_tag(struct slice key, struct slice value, struct error *error)
{
    if (!text_is_word(key, "_.-/") || key.len > LONGEST_KEY)
        return FAIL(error, "a tag's key is 1 to %d letters, digits and any of _ . - /",
                    LONGEST_KEY);
    /* Readers of the log, in earlier releases too, find a line's end by this name. */
    if (slice_is(key, "key"))
        return FAIL(error, "a tag cannot be named 'key': choose another name");
    bool ok = value.len > 0 && value.len <= LONGEST_VALUE;
    for (size_t i = 0; ok && i < value.len; i++)
        ok = slice_at(value, i) >= ' ' && slice_at(value, i) <= '~';
    return ok || FAIL(error, "the tag '%.*s' needs a string of 1 to %d printable ASCII characters",
                      SLICE_ARG(key), LONGEST_VALUE);
}

static bool check_count(size_t count, struct error *error)
{
    return count <= TAGS_MOST ||
           FAIL(error, "a session has at most %d tags, with its parent's: give fewer", TAGS_MOST);
}

bool tags_check(json_t *tags, struct error *error)
{
    for (void *at = json_object_iter(tags); at != NULL; at = json_object_iter_next(tags, at)) {
        if (!check_tag(slice_of(json_object_iter_key(at)),
                       slice_of(json_string_value(json_object_iter_value(at))), error))
            return false;
    }
    return check_count(json_object_size(tags), error);
}

void tags_put(json_t *object, const char *key, const char *value)
{
    if (!json_is_object(json_object_get(object, "tags")))
        json_put(object, "tags", json_object());
    json_put(json_object_get(object, "tags"), key, json_string(value));
}

bool tags_add_option(json_t *request, const char *text, struct error *error)
{
    char key[LONGEST_KEY + 1];
    struct slice value = slice_of(text);
    struct slice name = slice_cut(&value, '=');
    if (strchr(text, '=') == NULL)
        return FAIL(error, "--tag takes KEY=VALUE");
    if (!check_tag(name, value, error) || !slice_to_text(name, key, sizeof key))
        return false;
    if (json_object_get(json_object_get(request, "tags"), key) != NULL)
        return FAIL(error, "the tag '%s' is given twice: a key has one value", key);
    tags_put(request, key, value.ptr);
    return true;
}

bool read_tags(struct reader *reader, struct node *node, void *field)
{
    const struct pairs *tags = field;
    struct error error;
    if (!read_values(reader, node, field))
        return false;
    bool ok = check_count(tags->count, &error);
    for (size_t i = 0; ok && i < tags->count; i++)
        ok = check_tag(slice_of(tags->items[i].name), slice_of(tags->items[i].value), &error);
    return ok || REFUSE(reader, node, "%s", error.text);
}
