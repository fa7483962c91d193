#include "keeper/pins/pin_record.h"

#include <sodium.h>

static void write_digest(struct slice server, struct slice tool, char *out, size_t digits)
{
    crypto_hash_sha256_state state;
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, (const uint8_t *)server.ptr, server.len);
    crypto_hash_sha256_update(&state, (const uint8_t *)"\n", 1);
    crypto_hash_sha256_update(&state, (const uint8_t *)tool.ptr, tool.len);
    crypto_hash_sha256_final(&state, digest);
    sodium_bin2hex(out, digits + 1, digest, digits / 2);
}

void pin_id(const char *owner, struct slice server, struct slice tool, char id[PIN_ID_SIZE])
{
    const size_t server_digits = PIN_SERVER_DIGITS - PIN_OWNER_DIGITS;
    const size_t start = owner != NULL ? PIN_OWNER_DIGITS : 0;
    if (owner != NULL)
        write_digest(slice_of(owner), SLICE(""), id, PIN_OWNER_DIGITS);
    write_digest(server, SLICE(""), &id[start], server_digits);
    write_digest(server, tool, &id[start + server_digits], PIN_ID_SIZE - 1 - PIN_SERVER_DIGITS);
}

void pin_spare_id(const char *owner, struct slice server, struct slice tool, char id[PIN_ID_SIZE])
{
    pin_id(owner, server, tool, id);
    write_digest(slice_of(owner), tool, &id[PIN_SERVER_DIGITS],
                 PIN_ID_SIZE - 1 - PIN_SERVER_DIGITS);
}

bool pin_holds(const json_t *pin)
{
    return pin != NULL && json_object_get(pin, "change") == NULL;
}

static json_t *time_under(const json_t *pin, const char *key)
{
    const json_t *value = json_object_get(pin, key);
    return value != NULL ? json_time(json_integer_value(value)) : json_null();
}

json_t *pin_describe(const char *id, const json_t *pin)
{
    const char *state = pin_holds(pin) ? "pinned" : "changed";
    json_t *view = json_object();
    json_put(view, "id", json_label(id));
    json_put(view, "state", json_string(pin != NULL ? state : "damaged"));
    json_put(view, "owner", json_label(json_text(pin, "owner")));
    json_put(view, "shared", json_boolean(pin != NULL && json_object_get(pin, "owner") == NULL));
    json_put(view, "server", json_label(json_text(pin, "server")));
    json_put(view, "tool", json_label(json_text(pin, "tool")));
    json_put(view, "pinned_at", time_under(pin, "pinned_at"));
    json_put(view, "changed_at", time_under(pin, "changed_at"));
    return view;
}

static json_t *printable(struct slice line)
{
    struct buf text = {0};
    for (size_t i = 0; i < line.len; i++) {
        uint8_t c = slice_at(line, i);
        if (c >= ' ' && c <= '~')
            buf_add_byte(&text, c);
        else
            buf_printf(&text, "\\x%02x", c);
    }
    json_t *string = json_string(buf_text(&text));
    buf_free(&text);
    return string;
}

json_t *pin_lines(const json_t *pin, const char *key)
{
    struct buf bytes = {0};
    json_t *lines = json_get_bytes(pin, key, &bytes) ? json_array() : json_null();
    for (struct slice rest = buf_slice(&bytes); json_is_array(lines) && rest.len > 0;)
        json_push(lines, printable(slice_cut(&rest, '\n')));
    buf_free(&bytes);
    return lines;
}

void record_pin(struct keeper *keeper, const json_t *view, const char *event, const char *session)
{
    const struct audit_field fields[] = {
        AUDIT_TEXT("pin", json_text(view, "id")),
        AUDIT_TEXT("owner", json_text(view, "owner")),
        AUDIT_TEXT("server", json_text(view, "server")),
        AUDIT_TEXT("tool", json_text(view, "tool")),
        AUDIT_TEXT("session", session),
    };
    recorder_event(keeper->recorder, event, fields, COUNT_OF(fields));
}
