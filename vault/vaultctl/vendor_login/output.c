/* Finds the tokens in what a vendor's login program left or printed. No error quotes any of it. */
#include "base/clock.h"
#include "policy/yaml/node.h"
#include "vault/oauth/jwt.h"
#include "vault/vaultctl/vendor_login/vendor_login.h"

/* As seconds since the epoch, this is in the year 5138; as milliseconds, in 1973. */
#define LEAST_MILLISECONDS INT64_C(100000000000)

/* A program that draws a screen folds a long token, and ends it with an empty line or a colour. */
static bool read_printed(struct slice output, struct slice prefix, json_t *body,
                         struct error *error)
{
    struct buf token = {.secret = true};
    for (struct slice rest = slice_skip(output, slice_search(output, prefix)); rest.len > 0;) {
        struct slice line = slice_trim(slice_cut(&rest, '\n'));
        size_t length = 0;
        while (length < line.len && text_is_word(slice_head(slice_skip(line, length), 1), "_-"))
            length++;
        bool is_whole = length > 0 && length + slice_ends(line, "\r") == line.len;
        if (is_whole || buf_len(&token) == 0)
            buf_add(&token, slice_head(line, length));
        if (!is_whole)
            break;
    }
    bool ok = buf_len(&token) > prefix.len || FAIL(error, "it printed no token");
    if (ok)
        json_put(body, "secret", json_string(buf_text(&token)));
    buf_free(&token);
    return ok;
}

/* A step into a string is one into a JWT's claims, and "*" is an object's first member. */
static json_t *follow(json_t *document, const struct node *path)
{
    json_t *value = json_incref(document);
    for (const struct node *step = path->first; step != NULL; step = step->next) {
        json_t *object = json_is_string(value) ? jwt_read_claims(slice_of(json_string_value(value)))
                                               : json_incref(value);
        json_decref(value);
        value =
            json_incref(slice_is(step->text, "*") ? json_object_iter_value(json_object_iter(object))
                                                  : json_object_get(object, step->text.ptr));
        json_decref(object);
    }
    /* A JWT's audience may be a list. */
    json_t *first = json_incref(json_is_array(value) ? json_array_get(value, 0) : value);
    json_decref(value);
    return first;
}

static bool take_each(json_t *document, const struct node *item, json_t *into, struct error *error)
{
    for (; item != NULL; item = item->next) {
        const char *key = item->key->text.ptr;
        json_t *value = follow(document, item);
        int64_t time = json_integer_value(value);
        bool is_time = strcmp(key, "expires_at") == 0;
        bool ok = is_time || json_is_string(value);
        if (is_time && time > 0)
            json_put(into, key, json_time(time < LEAST_MILLISECONDS ? time * SECOND_MS : time));
        else if (!is_time && ok)
            json_put(into, key, json_incref(value));
        json_decref(value);
        if (!ok)
            return FAIL(error, "it left no %s", strcmp(key, "secret") == 0 ? "token" : key);
    }
    return true;
}

/* Copilot CLI puts lines of comment before its JSON. */
static struct slice without_comments(struct slice text)
{
    while (slice_starts(text, "//"))
        (void)slice_cut(&text, '\n');
    return text;
}

bool login_output_read(const struct subscription *subscription, struct slice output, json_t *body,
                       struct error *error)
{
    const char *prefix = subscription_text(subscription, "prints");
    if (prefix != NULL)
        return read_printed(output, slice_of(prefix), body, error);
    json_t *document = json_read(without_comments(output), error);
    const struct node *account = subscription_first(subscription, "account");
    if (document == NULL)
        return FAIL(error, "it left no JSON in %s", subscription_text(subscription, "leaves"));
    if (account != NULL)
        json_put(body, "account", json_object());
    bool ok = take_each(document, subscription_first(subscription, "takes"), body, error) &&
              take_each(document, account, json_object_get(body, "account"), error);
    json_decref(document);
    return ok;
}
