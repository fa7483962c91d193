#include "keeper/credentials/stand_ins.h"

#include "base/encode.h"
#include "base/json.h"
#include "policy/presets/subscription.h"
#include "policy/yaml/node.h"
#include "vault/credential/places.h"

#define LONGEST_ACCOUNT_WORD 128

json_t *stand_ins_fill(struct slice text, const json_t *values)
{
    struct buf out = {0};
    buf_add(&out, slice_cut(&text, '<'));
    while (text.len > 0) {
        struct slice name = slice_cut(&text, '>');
        buf_add_text(&out, json_string_value(json_object_getn(values, name.ptr, name.len)));
        buf_add(&out, slice_cut(&text, '<'));
    }
    json_t *filled = json_string(buf_text(&out));
    buf_free(&out);
    return filled;
}

/* A client reads the claims of its own token, and does not check the signature. */
static json_t *make_jwt(const char *template, const json_t *account)
{
    json_t *claims = stand_ins_fill(slice_of(template), account);
    struct buf text = {0};
    base64url_encode(&text, SLICE("{\"alg\":\"none\",\"typ\":\"JWT\"}"));
    buf_add_byte(&text, '.');
    base64url_encode(&text, slice_of(json_string_value(claims)));
    buf_add_byte(&text, '.');
    base64url_encode(&text, SLICE("vaultproxy-stand-in"));
    json_t *jwt = json_string(buf_text(&text));
    buf_free(&text);
    json_decref(claims);
    return jwt;
}

static void add_filled(json_t *object, const struct node *item, const json_t *values)
{
    for (; item != NULL; item = item->next) {
        if (json_object_get(object, item->key->text.ptr) == NULL)
            json_put(object, item->key->text.ptr, stand_ins_fill(item->text, values));
    }
}

static void add_subscription(const struct subscription *subscription, const json_t *account,
                             json_t *environment, json_t *files)
{
    json_t *values = json_object();
    (void)json_object_update(values, (json_t *)account);
    json_put(values, "jwt", make_jwt(subscription_text(subscription, "claims"), account));
    add_filled(environment, subscription_first(subscription, "env"), values);
    add_filled(files, subscription_first(subscription, "files"), values);
    json_decref(values);
}

/* A client is as strict about its variable when the token was put as when it came from a login. */
static void add_variable(const char *variable, json_t *environment, struct arena *arena)
{
    struct subscription subscription;
    struct error error;
    for (const struct preset_file *file = subscription_files; file->name != NULL; file++) {
        ENSURE(subscription_load(&subscription, slice_of(file->name), arena, &error));
        const struct node *variables = node_find(subscription.root, "env");
        const struct node *value = variables != NULL ? node_find(variables, variable) : NULL;
        if (value != NULL && json_object_get(environment, variable) == NULL)
            json_put(environment, variable, json_string(value->text.ptr));
    }
}

/* Telegram's clients want a number and a colon, and some want 35 characters after that. */
static void add_bot_token(const json_t *record, json_t *environment)
{
    const char *variable = json_text(record, "env");
    struct place place;
    for (size_t i = 0; variable != NULL && credential_place_at(record, i, &place); i++) {
        if (slice_contains_nocase(place.name, "/bot" PLACE_BLANK) &&
            json_object_get(environment, variable) == NULL)
            json_put(environment, variable,
                     json_string("123456:vaultproxy-stand-in-for-a-bot-token"));
    }
}

void stand_ins_add(const json_t *record, json_t *environment, json_t *files)
{
    struct arena arena = {0};
    struct subscription subscription;
    struct error ignored;
    const char *name = json_text(record, "subscription");
    if (name != NULL && subscription_load(&subscription, slice_of(name), &arena, &ignored))
        add_subscription(&subscription, json_object_get(record, "account"), environment, files);
    if (json_text(record, "env") != NULL)
        add_variable(json_text(record, "env"), environment, &arena);
    add_bot_token(record, environment);
    arena_free(&arena);
}

static bool check_account(const struct node *item, const json_t *account, struct error *error)
{
    for (; item != NULL; item = item->next) {
        struct slice word = slice_of(json_text(account, item->key->text.ptr));
        if (!text_is_word(word, "_.-") || word.len > LONGEST_ACCOUNT_WORD)
            return FAIL(error, "the account's %s must be 1 to %d letters, digits, '_', '.' and '-'",
                        item->key->text.ptr, LONGEST_ACCOUNT_WORD);
    }
    return true;
}

bool stand_ins_check(const json_t *request, struct error *error)
{
    const char *name = json_text(request, "subscription");
    const json_t *account = json_object_get(request, "account");
    if (name == NULL)
        return json_object_size(account) == 0 || FAIL(error, "account needs subscription");
    struct arena arena = {0};
    struct subscription subscription;
    bool ok = subscription_load(&subscription, slice_of(name), &arena, error) &&
              check_account(subscription_first(&subscription, "account"), account, error);
    arena_free(&arena);
    return ok;
}
