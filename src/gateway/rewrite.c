#include "gateway/rewrite.h"

#include "base/encode.h"

/* Each list ends in NULL. Names have two letters or more, in lower case, with '-' for '_' too: see
 * same_name. */

/* An origin may obey these instead of the method, path, host or fields that were judged. */
static const char *const override_fields[] = {
    "x-http-method-override", "x-http-method",    "x-method-override",
    "x-original-method",      "x-original-url",   "x-original-uri",
    "x-rewrite-url",          "x-forwarded-host", "forwarded",
    "x-forwarded-prefix",     "x-host",           "x-original-host",
    "x-http-host-override",   "x-forwarded-uri",  NULL};
static const char *const override_keys[] = {
    "-method", "x-http-method-override", "$httpmethod", "$httpheaders", "$ct", NULL};

/* These change from one try to the next. docs/approvals.md lists them. */
static const char *const passing_fields[] = {"date",
                                             "x-amz-date",
                                             "amz-sdk-invocation-id",
                                             "amz-sdk-request",
                                             "x-stainless-retry-count",
                                             "x-request-id",
                                             "traceparent",
                                             "tracestate",
                                             "x-amzn-trace-id",
                                             "grpc-timeout",
                                             "grpc-previous-rpc-attempts",
                                             NULL};

static const char *const auth_fields[] = {"authorization",
                                          "cookie",
                                          "api-key",
                                          "apikey",
                                          "x-api-key",
                                          "x-apikey",
                                          "x-api-token",
                                          "x-auth-token",
                                          "x-auth-key",
                                          "x-auth-email",
                                          "x-access-token",
                                          "x-authorization",
                                          "x-goog-api-key",
                                          "x-amz-security-token",
                                          "x-vault-token",
                                          "x-jfrog-art-api",
                                          "x-nuget-apikey",
                                          "private-token",
                                          "job-token",
                                          "deploy-token",
                                          "ocp-apim-subscription-key",
                                          NULL};
static const char *const auth_keys[] = {"access-token",
                                        "api-key",
                                        "apikey",
                                        "key",
                                        "$key",
                                        "token",
                                        "auth-token",
                                        "private-token",
                                        "job-token",
                                        "client-secret",
                                        "oauth-token",
                                        "bearer-token",
                                        "subscription-key",
                                        "x-amz-credential",
                                        "awsaccesskeyid",
                                        NULL};

/* Gateways in the manner of CGI and PHP read these as the same character. */
static char fold(char c)
{
    if (c == '_' || c == '.' || c == ' ' || c == '+')
        return '-';
    return ascii_lower(c);
}

static bool same_name(struct slice a, struct slice b)
{
    for (size_t i = 0; a.len == b.len && i < a.len; i++) {
        if (fold(a.ptr[i]) != fold(b.ptr[i]))
            return false;
    }
    return a.len == b.len;
}

static bool is_listed(struct slice name, const char *const *list)
{
    if (name.len < 2)
        return false;
    const char start[] = {fold(name.ptr[0]), fold(name.ptr[1])};
    for (; *list != NULL; list++) {
        if (memcmp(*list, start, sizeof start) == 0 && same_name(name, slice_of(*list)))
            return true;
    }
    return false;
}

static bool is_reserved(struct slice name, const struct head *reserved)
{
    for (size_t i = 0; i < reserved->count; i++) {
        if (same_name(name, reserved->fields[i].name))
            return true;
    }
    return false;
}

bool rewrite_is_auth_field(struct slice name)
{
    return is_listed(name, auth_fields);
}

bool rewrite_is_auth_key(struct slice key)
{
    return is_listed(key, auth_keys);
}

void rewrite_free(struct rewrite *rewrite)
{
    head_free(&rewrite->reserved_fields);
    head_free(&rewrite->reserved_keys);
}

static bool add_names(struct head *names, const struct head *from)
{
    for (size_t i = 0; i < from->count; i++) {
        if (!head_add(names, from->fields[i].name, SLICE("")))
            return false;
    }
    return true;
}

static bool add_listed(struct head *names, const char *const *list)
{
    for (; *list != NULL; list++) {
        if (!head_add(names, slice_of(*list), SLICE("")))
            return false;
    }
    return true;
}

bool rewrite_reserve(struct rewrite *rewrite, const struct credential *credential)
{
    if (credential->aws.id.len > 0)
        return add_listed(&rewrite->reserved_fields, sigv4_fields) &&
               add_listed(&rewrite->reserved_keys, sigv4_query_keys);
    return add_names(&rewrite->reserved_fields, &credential->fields) &&
           add_names(&rewrite->reserved_keys, &credential->query);
}

static bool is_forbidden(const struct rewrite *rewrite, const struct field *field)
{
    return is_listed(field->name, override_fields) ||
           is_reserved(field->name, &rewrite->reserved_fields) ||
           (rewrite->verdict->drop_client_auth && is_listed(field->name, auth_fields));
}

static bool drops_field(const struct field *field, const void *context)
{
    const struct rewrite *rewrite = context;
    return is_forbidden(rewrite, field) || !verdict_passes_field(rewrite->verdict, field->name) ||
           (rewrite->for_approval && is_listed(field->name, passing_fields));
}

static bool drops_trailer(const struct field *field, const void *context)
{
    const struct rewrite *rewrite = context;
    return rewrite->for_approval || is_forbidden(rewrite, field) ||
           !verdict_passes_trailer(rewrite->verdict, field->name);
}

/* PHP and Rack read `key` in `key[]`, `[key]` and ` key`, and PHP ends a key at a NUL. */
static struct slice bare_key(struct slice key)
{
    while (key.len > 0 && slice_has(SLICE("[]+ \t"), key.ptr[0]))
        key = slice_skip(key, 1);
    key = slice_cut(&key, '\0');
    return slice_trim(slice_head(key, slice_find_any(key, "[]")));
}

/* Some servers also split a query at ';'. */
static bool has_forbidden_key(const struct rewrite *rewrite, struct slice parameter)
{
    struct buf decoded = {0};
    bool found = false;
    while (!found && parameter.len > 0) {
        struct slice part = slice_cut(&parameter, ';');
        buf_truncate(&decoded, 0);
        percent_decode(&decoded, slice_cut(&part, '='));
        struct slice key = bare_key(buf_slice(&decoded));
        found = decoded.failed || is_listed(key, override_keys) ||
                is_reserved(key, &rewrite->reserved_keys) ||
                (rewrite->verdict->drop_client_auth && is_listed(key, auth_keys));
    }
    buf_free(&decoded);
    return found;
}

/*
 * What may go of PARAMETER. A rule's condition has seen it whole and up to its first ';', so only
 * those two may: to drop `a=1;_method=x` whole would lose an `a` that the rule demanded.
 */
static struct slice allowed_part(const struct rewrite *rewrite, struct slice parameter)
{
    struct slice rest = parameter;
    struct slice first = slice_cut(&rest, ';');
    if (has_forbidden_key(rewrite, first))
        return SLICE("");
    return has_forbidden_key(rewrite, rest) ? first : parameter;
}

/* A target from which nothing is dropped, and to which nothing is added, stays byte for byte. */
static bool rewrite_query(const struct rewrite *rewrite, const struct head *added, struct head *out)
{
    struct buf target = {.secret = added->count > 0};
    bool changed = added->count > 0;
    uint8_t separator = '?';
    buf_add(&target, head_path(out));
    for (struct slice rest = head_query(out); rest.len > 0;) {
        struct slice parameter = slice_cut(&rest, '&');
        struct slice allowed = allowed_part(rewrite, parameter);
        changed |= allowed.len < parameter.len;
        if (allowed.len == 0 && parameter.len > 0)
            continue;
        buf_add_byte(&target, separator);
        buf_add(&target, allowed);
        separator = '&';
    }
    for (size_t i = 0; i < added->count; i++, separator = '&') {
        buf_add_byte(&target, separator);
        percent_encode(&target, added->fields[i].name);
        buf_add_byte(&target, '=');
        percent_encode(&target, added->fields[i].value);
    }
    bool ok =
        !changed || (!target.failed && arena_copy(&out->arena, buf_slice(&target), &out->target));
    buf_free(&target);
    return ok;
}

static bool inject_fields(const struct head *fields, struct head *out)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (!head_add(out, fields->fields[i].name, fields->fields[i].value))
            return false;
        out->fields[out->count - 1].secret = true;
    }
    return true;
}

bool rewrite_request(const struct rewrite *rewrite, const struct head *request,
                     const struct endpoint *to, const struct credential *credential,
                     struct head *out)
{
    static const struct credential none = {0};
    const struct credential *adding = credential != NULL ? credential : &none;
    char authority[ENDPOINT_TEXT_SIZE];
    endpoint_authority(to, authority);
    if (!head_borrow(out, request) ||
        !arena_copy(&out->arena, slice_of(authority), &out->authority))
        return false;
    out->scheme = slice_of(scheme_name(to->plain));
    head_remove_hop_fields(out);
    head_remove(out, "expect"); /* We answer that ourselves. */
    head_remove_if(out, drops_field, rewrite);
    if (head_has_token(request, "te", SLICE("trailers")) && !head_set(out, "TE", SLICE("trailers")))
        return false;
    bool has_query = slice_has(out->target, '?') || adding->query.count > 0;
    return (!has_query || slice_is(out->target, "*") ||
            rewrite_query(rewrite, &adding->query, out)) &&
           inject_fields(&adding->fields, out);
}

void rewrite_request_trailers(const struct rewrite *rewrite, struct head *trailers)
{
    if (trailers->count > 0)
        head_remove_if(trailers, drops_trailer, rewrite);
}

void rewrite_response(const struct rewrite *rewrite, struct head *response)
{
    head_remove_hop_fields(response);
    head_remove(response, "alt-svc"); /* It invites the client to go around us. */
    if (rewrite->verdict->drop_client_auth) {
        head_remove(response, "set-cookie");
        head_remove(response, "set-cookie2");
    }
}
