#include "vault/credential/render.h"

#include "base/encode.h"
#include "vault/credential/client_cert.h"
#include "vault/credential/kind.h"
#include "vault/credential/places.h"
#include "vault/credential/postgres.h"
#include "vault/credential/ssh_key.h"

struct renderer {
    const json_t *record;
    render_item *add;
    void *context;
    struct buf text;
    bool failed;
};

static void add_text(struct renderer *out, enum rendered list, const char *text)
{
    out->add(out->context, list, slice_of(text));
}

static void flush(struct renderer *out, enum rendered list)
{
    out->failed |= out->text.failed;
    out->add(out->context, list, buf_slice(&out->text));
    buf_free(&out->text);
}

static void write_pair(struct buf *out, const char *user, const char *secret)
{
    buf_printf(out, "%s:", user);
    buf_add_text(out, secret);
}

static void add_escaped_forms(struct renderer *out, const char *secret)
{
    struct place place;
    for (size_t i = 0; credential_place_at(out->record, i, &place); i++) {
        place_escape(&out->text, place.kind, slice_of(secret));
        if (slice_is(buf_slice(&out->text), secret))
            buf_free(&out->text);
        else
            flush(out, RENDERED_SECRET);
    }
}

/* An origin may encode again what it was sent, so each form on the wire is a secret of its own. */
static void add_token(struct renderer *out, const char *secret)
{
    const char *user = json_text(out->record, "basic");
    struct buf form = {.secret = true};
    if (secret == NULL)
        return;
    add_text(out, RENDERED_SECRET, secret);
    add_escaped_forms(out, secret);
    if (user != NULL) {
        write_pair(&out->text, user, secret);
        base64_encode(&form, buf_slice(&out->text));
        buf_truncate(&form, slice_find(buf_slice(&form), '='));
        flush(out, RENDERED_SECRET);
    } else if (json_text(out->record, "query") != NULL) {
        percent_encode(&form, slice_of(secret));
    }
    if (buf_len(&form) > 0 && !slice_is(buf_slice(&form), secret))
        out->add(out->context, RENDERED_SECRET, buf_slice(&form));
    out->failed |= form.failed;
    buf_free(&form);
}

/* When a signature is wrong, S3 echoes the request that was signed in this form. */
static void add_spaced_hex(struct renderer *out, struct slice secret)
{
    for (size_t i = 0; i < secret.len; i++) {
        buf_add_text(&out->text, i > 0 ? " " : "");
        hex_encode(&out->text, slice_head(slice_skip(secret, i), 1));
    }
    if (secret.len > 0)
        flush(out, RENDERED_SECRET);
}

static void add_secrets(struct renderer *out)
{
    const json_t *retired = json_object_get(out->record, "retired");
    json_t *fields = json_object_get(out->record, "secret_headers");
    add_token(out, json_text(out->record, "secret"));
    add_token(out, json_text(out->record, "session_token"));
    add_spaced_hex(out, slice_of(json_text(out->record, "session_token")));
    for (size_t i = 0; i < json_array_size(retired); i++)
        add_token(out, json_string_value(json_array_get(retired, i)));
    for (void *at = json_object_iter(fields); at != NULL; at = json_object_iter_next(fields, at))
        add_text(out, RENDERED_SECRET, json_string_value(json_object_iter_value(at)));
}

static void add_place(struct renderer *out, const char *secret)
{
    const char *user = json_text(out->record, "basic");
    const char *key = json_text(out->record, "query");
    enum rendered list = key != NULL ? RENDERED_QUERY : RENDERED_FIELD;
    if (json_object_get(out->record, "in") != NULL && !credential_goes_in_head(out->record))
        return;
    if (user != NULL) {
        struct buf pair = {.secret = true};
        write_pair(&pair, user, secret);
        add_text(out, list, "Authorization");
        buf_add_text(&out->text, "Basic ");
        base64_encode(&out->text, buf_slice(&pair));
        out->failed |= pair.failed;
        buf_free(&pair);
    } else {
        add_text(out, list, key != NULL ? key : json_text(out->record, "header"));
        buf_add_text(&out->text, json_text(out->record, "prefix"));
        buf_add_text(&out->text, secret);
    }
    flush(out, list);
}

/* The gateway blanks a place before it asks for a token, so it must know of it with no SECRET. */
static void add_further_places(struct renderer *out, const char *secret)
{
    const json_t *texts = json_object_get(out->record, "in");
    const json_t *paths = json_object_get(out->record, "path");
    struct place place;
    size_t count = 0;
    for (; credential_place_at(out->record, count, &place); count++) {
        enum rendered list = place.kind == PLACE_IN_HEADER ? RENDERED_FIELD : RENDERED_QUERY;
        if (place.kind != PLACE_IN_HEADER && place.kind != PLACE_IN_QUERY) {
            add_text(out, RENDERED_PLACE, json_string_value(json_array_get(texts, count)));
        } else if (secret != NULL) {
            out->add(out->context, list, place.name);
            add_text(out, list, secret);
        }
    }
    out->failed |= count < json_array_size(texts);
    for (size_t i = 0; i < json_array_size(paths); i++)
        add_text(out, RENDERED_PATH, json_string_value(json_array_get(paths, i)));
}

/* With no SECRET, the values go as they are. */
static void add_fields(struct renderer *out, json_t *fields, const char *secret)
{
    for (void *at = json_object_iter(fields); at != NULL; at = json_object_iter_next(fields, at)) {
        struct slice rest = slice_of(json_string_value(json_object_iter_value(at)));
        while (rest.len > 0) {
            size_t plain =
                secret != NULL ? slice_search(rest, SLICE(SECRET_PLACEHOLDER)) : rest.len;
            buf_add(&out->text, slice_head(rest, plain));
            rest = slice_skip(rest, plain);
            if (slice_take_prefix(&rest, SECRET_PLACEHOLDER))
                buf_add_text(&out->text, secret);
        }
        add_text(out, RENDERED_FIELD, json_object_iter_key(at));
        flush(out, RENDERED_FIELD);
    }
}

bool credential_render(const json_t *record, bool usable, render_item *add, void *context)
{
    struct renderer out = {.record = record, .add = add, .context = context, .text.secret = true};
    const json_t *hosts = json_object_get(record, "hosts");
    const char *secret = json_text(record, "secret");
    if (kind_of(record) == KIND_UNKNOWN)
        return false;
    for (size_t i = 0; i < json_array_size(hosts); i++)
        add_text(&out, RENDERED_DESTINATION, json_string_value(json_array_get(hosts, i)));
    add_secrets(&out);
    out.failed |= !client_cert_render_secrets(record, add, context);
    out.failed |= !ssh_key_render(record, usable, add, context);
    add_further_places(&out, usable ? secret : NULL);
    if (credential_is_for_postgres(record)) {
        add_text(&out, RENDERED_POSTGRES, json_text(record, "user"));
        add_text(&out, RENDERED_POSTGRES, json_text(record, "sslmode"));
        add_text(&out, RENDERED_POSTGRES, json_text(record, "require_auth"));
        add_text(&out, RENDERED_POSTGRES, usable ? secret : NULL);
    } else if (usable && kind_is_aws(kind_of(record))) {
        add_text(&out, RENDERED_AWS, json_text(record, "access_key_id"));
        add_text(&out, RENDERED_AWS, secret);
        add_text(&out, RENDERED_AWS, json_text(record, "session_token"));
    } else if (usable && kind_of(record) != KIND_CLIENT_CERT && kind_of(record) != KIND_SSH_KEY) {
        add_place(&out, secret);
        add_fields(&out, json_object_get(record, "headers"), secret);
        add_fields(&out, json_object_get(record, "secret_headers"), NULL);
    }
    return !out.failed;
}
