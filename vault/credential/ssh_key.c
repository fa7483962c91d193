#include "vault/credential/ssh_key.h"

#include "base/encode.h"
#include "http/dest.h"
#include "protocol/ssh/host_keys.h"
#include "protocol/ssh/key.h"
#include "protocol/ssh/wire.h"
#include "vault/credential/kind.h"

#include <openssl/evp.h>
#include <stdlib.h>

#define LONGEST_USER 128
#define SHORTEST_SECRET_LINE 32
#define LONGEST_LINE 76
/* "openssh-key-v1", in base64. The line that starts so is the same in every key of a type. */
#define OPENSSH_FIRST_LINE "b3BlbnNzaC1rZXktdjE"

static bool host_at(const json_t *record, size_t index, struct dest *dest)
{
    const char *text = json_string_value(json_array_get(json_object_get(record, "hosts"), index));
    struct error ignored;
    return text != NULL && dest_parse_stored(slice_of(text), dest, &ignored);
}

static bool read_host_keys(const json_t *record, struct buf *blobs, struct error *error)
{
    struct dest dest;
    if (json_array_size(json_object_get(record, "hosts")) != 1 || !host_at(record, 0, &dest) ||
        dest.service != SERVICE_SSH)
        return FAIL(error, "an SSH key has one host, such as ssh://git.example.com");
    char *name = ssh_host_name(dest.host, dest.port);
    bool ok = ssh_host_keys_read(slice_of(json_text(record, "host_key")), name, blobs, error);
    free(name);
    return ok;
}

static bool settle_host_keys(json_t *record, struct error *error)
{
    struct buf blobs = {0};
    struct buf text = {0};
    bool ok = read_host_keys(record, &blobs, error);
    for (struct slice rest = buf_slice(&blobs), blob; ssh_take(&rest, &blob);) {
        ssh_blob_format(&text, blob);
        buf_add_byte(&text, '\n');
    }
    json_put(record, "host_key", json_string(buf_text(&text)));
    buf_free(&blobs);
    buf_free(&text);
    return ok;
}

/* Only the key's own block is kept, without the blanks that an editor or a paste has added. */
static void tidy_key(json_t *record)
{
    struct slice rest = slice_of(json_text(record, "ssh_key"));
    struct buf text = {.secret = true};
    rest = slice_skip(rest, slice_search(rest, SLICE("-----BEGIN ")));
    while (rest.len > 0) {
        struct slice line = slice_cut(&rest, '\n');
        line = slice_trim(slice_head(line, slice_find(line, '\r')));
        if (line.len > 0)
            buf_printf(&text, "%.*s\n", SLICE_ARG(line));
        if (slice_starts(line, "-----END ") && slice_ends(line, "PRIVATE KEY-----"))
            break;
    }
    if (buf_len(&text) > 0)
        json_put(record, "ssh_key", json_string(buf_text(&text)));
    buf_free(&text);
}

static bool settle_key(json_t *record, struct error *error)
{
    struct buf blob = {0};
    tidy_key(record);
    EVP_PKEY *key = ssh_key_read_private(slice_of(json_text(record, "ssh_key")), error);
    bool ok = key != NULL && ssh_key_write_blob(key, &blob);
    json_put(record, "public_key", json_bytes(buf_slice(&blob)));
    EVP_PKEY_free(key);
    buf_free(&blob);
    return ok;
}

bool ssh_key_settle(json_t *record, struct error *error)
{
    struct slice user = slice_of(json_text(record, "user"));
    struct dest dest;
    if (kind_of(record) != KIND_SSH_KEY) {
        for (size_t i = 0; host_at(record, i, &dest); i++) {
            if (dest.service == SERVICE_SSH)
                return FAIL(error, "an ssh:// host takes only a credential of kind ssh-key");
        }
        return true;
    }
    if (!text_is_word(user, "_.-@+") || user.len > LONGEST_USER || slice_starts(user, "-"))
        return FAIL(error, "an SSH user is up to %d letters, digits and any of _ . - @ +",
                    LONGEST_USER);
    return settle_host_keys(record, error) && settle_key(record, error);
}

/* The file repeats the public half, which must stay free to travel. */
static void add_secret_lines(struct slice text, struct slice public_key, render_item *add,
                             void *context)
{
    while (text.len > 0) {
        /* A key that has passed through a variable may have spaces for its line breaks. */
        struct slice line = slice_head(text, slice_find_any(text, "\n\t -"));
        bool is_common = slice_starts(line, OPENSSH_FIRST_LINE) && line.len <= LONGEST_LINE;
        text = slice_skip(text, line.len + 1);
        if (line.len >= SHORTEST_SECRET_LINE && !is_common &&
            slice_search(public_key, line) == public_key.len)
            add(context, RENDERED_SECRET, line);
    }
}

bool ssh_key_render(const json_t *record, bool usable, render_item *add, void *context)
{
    struct slice text = slice_of(json_text(record, "ssh_key"));
    struct buf blob = {0};
    struct buf host_keys = {0};
    struct error ignored;
    if (kind_of(record) != KIND_SSH_KEY)
        return true;
    add_secret_lines(text, slice_of(json_text(record, "public_key")), add, context);
    if (!usable)
        return true;
    bool ok =
        json_get_bytes(record, "public_key", &blob) && read_host_keys(record, &host_keys, &ignored);
    add(context, RENDERED_SSH, slice_of(json_text(record, "user")));
    add(context, RENDERED_SSH, buf_slice(&blob));
    add(context, RENDERED_SSH, text);
    add(context, RENDERED_SSH, buf_slice(&host_keys));
    buf_free(&blob);
    buf_free(&host_keys);
    return ok;
}

void ssh_key_describe(const json_t *record, json_t *view)
{
    struct buf blob = {0};
    struct buf text = {0};
    if (kind_of(record) == KIND_SSH_KEY && json_get_bytes(record, "public_key", &blob)) {
        ssh_blob_format(&text, buf_slice(&blob));
        json_put(view, "public_key", json_label(buf_text(&text)));
        json_put(view, "host_key", json_incref(json_object_get(record, "host_key")));
    }
    buf_free(&blob);
    buf_free(&text);
}

void ssh_key_announce(const json_t *record, json_t *reply)
{
    struct dest dest;
    if (kind_of(record) != KIND_SSH_KEY || !host_at(record, 0, &dest))
        return;
    if (json_object_get(reply, "ssh") == NULL)
        json_put(reply, "ssh", json_array());
    json_t *login = json_pack("{ss si ss}", "host", dest.host, "port", dest.port, "user",
                              json_text(record, "user"));
    ssh_key_describe(record, login);
    json_push(json_object_get(reply, "ssh"), login);
}
