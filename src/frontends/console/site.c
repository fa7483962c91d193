#include "frontends/console/site.h"

#include "base/encode.h"
#include "http/endpoint.h"

/* Trusted Types make every way of turning a string into markup or code throw. */
#define CONTENT_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "                    \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "            \
    "require-trusted-types-for 'script'; trusted-types 'none'"

static const char *type_of(const char *name)
{
    static const struct {
        const char *ending, *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (slice_is(slice_of(strrchr(name, '.')), types[i].ending))
            return types[i].type;
    }
    return "application/octet-stream";
}

static void write_reply(struct buf *out, unsigned status, const char *type, struct slice body)
{
    struct field fields[] = {
        {.name = SLICE("Content-Type"), .value = slice_of(type)},
        {.name = SLICE("Content-Security-Policy"), .value = SLICE(CONTENT_POLICY)},
        {.name = SLICE("X-Content-Type-Options"), .value = SLICE("nosniff")},
        {.name = SLICE("Referrer-Policy"), .value = SLICE("same-origin")},
        {.name = SLICE("Cross-Origin-Opener-Policy"), .value = SLICE("same-origin")},
        {.name = SLICE("Cross-Origin-Resource-Policy"), .value = SLICE("same-origin")},
        {.name = SLICE("Cache-Control"), .value = SLICE("no-store")},
    };
    struct head head = {
        .status = status,
        .phrase = slice_of(http_status_phrase(status)),
        .has_body = true,
        .has_length = true,
        .length = body.len,
        .fields = fields,
        .count = COUNT_OF(fields),
    };
    h1_write_head(out, &head, true);
    buf_add(out, body);
}

void site_write_json(struct buf *out, unsigned status, struct slice json)
{
    write_reply(out, status, "application/json", json);
}

void site_write_error(struct buf *out, unsigned status, const char *code, const char *message)
{
    struct buf json = {0};
    buf_printf(&json, "{\"error\":\"%s\",\"message\":", code);
    json_quote(&json, slice_of(message));
    buf_add_byte(&json, '}');
    site_write_json(out, status, buf_slice(&json));
    buf_free(&json);
}

/* A page whose own name has been pointed at loopback arrives with that name. */
static bool names_us(const struct head *head, const struct address *own)
{
    struct endpoint named;
    char address[ADDRESS_TEXT_SIZE];
    address_format(own, address);
    return head->scheme.len == 0 && endpoint_parse(head->host, true, &named) &&
           named.port == own->port &&
           (strcmp(named.host.name, address) == 0 || strcmp(named.host.name, "localhost") == 0);
}

/* Browsers leave Origin out of a page's own GET, and of nothing that can change anything. */
static bool comes_from_us(const struct head *head)
{
    struct slice origin = head_value(head, "origin");
    size_t count = head_count(head, "origin");
    if (count == 0)
        return slice_is(head->method, "GET");
    return count == 1 && slice_take_prefix(&origin, "http://") && slice_equal(origin, head->host);
}

static void serve_file(const struct head *head, struct buf *out)
{
    struct slice name = slice_is(head_path(head), "/") ? SLICE("/index.html") : head_path(head);
    bool may_be_file = slice_is(head->method, "GET") && slice_take_prefix(&name, "/");
    for (const struct site_file *file = site_files; may_be_file && file->name != NULL; file++) {
        if (slice_is(name, file->name)) {
            write_reply(out, 200, type_of(file->name), slice_of(file->text));
            return;
        }
    }
    site_write_error(out, 404, "no_such_route", "the console has no such page");
}

bool site_serve(const struct message *request, const struct address *own, struct buf *out,
                struct ipc_api_call *call)
{
    const struct head *head = &request->head;
    struct slice token = head_value(head, "authorization");
    if (!names_us(head, own)) {
        site_write_error(out, 403, "wrong_host", "open the URL that `vaultctl console` prints");
    } else if (!comes_from_us(head)) {
        site_write_error(out, 403, "wrong_origin", "only the console's own page may call it");
    } else if (!slice_starts(head->target, "/v1/")) {
        serve_file(head, out);
    } else {
        *call = (struct ipc_api_call){
            .token = slice_take_prefix(&token, "Bearer ") ? token : SLICE(""),
            .method = head->method,
            .target = head->target,
            .body = buf_slice(&request->body),
        };
        return true;
    }
    return false;
}
