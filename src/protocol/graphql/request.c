#include "protocol/graphql/request.h"

#include "protocol/tree.h"

static const char *const not_stored =
    "a stored or persisted query cannot be read; send only 'query', 'operationName' and "
    "'variables'";

static struct slice text_of(const json_t *string)
{
    return slice_make(json_string_value(string), json_string_length(string));
}

/* Any other extension might name a stored query, which the origin would run instead of the text. */
static bool extensions_are_harmless(const json_t *extensions)
{
    size_t known = json_object_get(extensions, "clientLibrary") != NULL;
    return extensions == NULL || json_is_null(extensions) ||
           (json_is_object(extensions) && json_object_size(extensions) == known);
}

static const char *read_call(struct graphql_request *request, const json_t *object)
{
    static const char *const keys[] = {"query", "operationName", "variables", "extensions"};
    const json_t *document = json_object_get(object, "query");
    const json_t *name = json_object_get(object, "operationName");
    size_t known = 0;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        known += json_object_get(object, keys[i]) != NULL;
    if (known != json_object_size(object) ||
        !extensions_are_harmless(json_object_get(object, "extensions")))
        return not_stored;
    if (!json_is_string(document) || (name != NULL && !json_is_null(name) && !json_is_string(name)))
        return "'query' must be there, and it and 'operationName' must be strings, with no half "
               "of a surrogate pair";
    request->calls[request->count++] = (struct graphql_call){text_of(document), text_of(name)};
    return NULL;
}

static const char *read_json_body(struct graphql_request *request, struct slice body)
{
    request->tree = tree_parse(body, &request->error);
    if (request->tree == NULL)
        return request->error.text;
    if (json_is_object(request->tree))
        return read_call(request, request->tree);
    size_t count = json_array_size(request->tree);
    const char *fault = count == 0 || count > GRAPHQL_LARGEST_BATCH
                            ? "a batch must have from 1 to 100 operations"
                            : NULL;
    for (size_t i = 0; i < count && fault == NULL; i++)
        fault = read_call(request, json_array_get(request->tree, i));
    return fault;
}

/* Servers disagree on a bare ';' and on a '%' that starts no escape. */
static bool form_decode(struct buf *out, struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = slice_at(text, i);
        int byte = c == '%' ? slice_hex_at(text, i + 1, 2) : c;
        if (byte < 0 || c == ';' || c == '#')
            return false;
        buf_add_byte(out, c == '+' ? ' ' : (uint8_t)byte);
        if (c == '%')
            i += 2;
    }
    return !out->failed;
}

static bool add_parameter(json_t *object, struct slice parameter)
{
    char key[32];
    struct error unused;
    struct buf decoded = {0};
    bool ok = slice_to_text(slice_cut(&parameter, '='), key, sizeof key) &&
              json_object_get(object, key) == NULL && form_decode(&decoded, parameter);
    struct slice value = buf_slice(&decoded);
    ok = ok && json_object_set_new(object, key,
                                   strcmp(key, "extensions") == 0
                                       ? tree_parse(value, &unused)
                                       : json_stringn(value.ptr, value.len)) == 0;
    buf_free(&decoded);
    return ok;
}

static const char *read_url(struct graphql_request *request, struct slice query)
{
    request->tree = tree_parse(SLICE("{}"), &request->error);
    while (query.len > 0) {
        if (!add_parameter(request->tree, slice_cut(&query, '&')))
            return "a parameter of the URL is repeated, or is not percent-encoded UTF-8";
    }
    return read_call(request, request->tree);
}

const char *graphql_request_read(struct graphql_request *request, const struct head *head,
                                 struct slice body)
{
    if (slice_is(head->method, "GET"))
        return head_may_carry_bytes(head) ? "a GET cannot have a body"
                                          : read_url(request, head_query(head));
    if (!slice_is(head->method, "POST"))
        return "the method must be GET or POST";
    if (head_query(head).len > 0)
        return "a POST cannot have parameters in its URL too";
    if (!head_declares_json(head))
        return "the Content-Type must be application/json";
    return read_json_body(request, body);
}

void graphql_request_free(struct graphql_request *request)
{
    json_decref(request->tree);
    request->tree = NULL;
}
