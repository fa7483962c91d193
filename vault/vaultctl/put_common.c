#include "vault/vaultctl/put_common.h"

#include "src/base/json.h"
#include "src/base/secret_text.h"
#include "vault/credential/credential.h"
#include "vault/credential/guard.h"
#include "vault/credential/kind.h"
#include "vault/credential/lending.h"
#include "vault/keys/prompt.h"

#include <stdlib.h>
#include <unistd.h>

static const char *verb_for(const json_t *view)
{
    const json_t *replaced = json_object_get(view, "replaced");
    if (replaced != NULL)
        return json_is_true(replaced) ? "replaced" : "stored";
    return json_is_true(json_object_get(view, "revoked")) ? "revoked and removed" : "removed";
}

void print_change(const char *verb, const char *noun, const json_t *view)
{
    const char *owner = json_text(view, "owner");
    (void)printf("%s %s '%s'%s%s\n", verb != NULL ? verb : verb_for(view), noun,
                 json_text(view, "name"), owner != NULL ? " of " : "", owner != NULL ? owner : "");
}

void show_change(const json_t *view)
{
    bool is_guard = slice_is(slice_of(json_text(view, "kind")), GUARD_KIND);
    print_change(NULL, is_guard ? "guard" : "credential", view);
}

json_t *absolute_path(const char *path, struct error *error)
{
    char *here = path[0] != '/' ? getcwd(NULL, 0) : NULL;
    char *whole = here != NULL ? must_format("%s/%s", here, path) : must_strdup(path);
    json_t *value = text_to_json(slice_of(whole), "a path", error);
    free(whole);
    free(here);
    return value;
}

static bool copy_member(const struct args *args, const struct command_option *option, json_t *body,
                        struct error *error)
{
    const char *text = args_value(args, option->name);
    char key[32];
    text_format(key, sizeof key, "%s", option->name);
    for (char *dash; (dash = strchr(key, '-')) != NULL;)
        *dash = '_';
    if (text == NULL || option->value == NULL || option->repeats || !kind_has_member(key))
        return true;
    json_t *value = strcmp(option->value, "PATH") == 0 ? absolute_path(text, error)
                                                       : text_to_json(slice_of(text), key, error);
    if (value != NULL)
        json_put(body, key, value);
    return value != NULL;
}

bool copy_member_options(const struct args *args, json_t *body, struct error *error)
{
    for (const struct command_option *option = args_command(args)->options; option->name != NULL;
         option++) {
        if (!copy_member(args, option, body, error))
            return false;
    }
    return true;
}

bool copy_list(const struct args *args, const char *option, json_t *body, const char *key,
               struct error *error)
{
    if (args_has(args, option))
        json_put(body, key, json_array());
    for (size_t i = 0; args_nth(args, option, i) != NULL; i++) {
        json_t *item = text_to_json(slice_of(args_nth(args, option, i)), option, error);
        if (item == NULL)
            return false;
        json_push(json_object_get(body, key), item);
    }
    return true;
}

bool copy_pairs(const struct args *args, const char *option, char separator, json_t *body,
                const char *key, struct error *error)
{
    if (args_has(args, option))
        json_put(body, key, json_object());
    json_t *pairs = json_object_get(body, key);
    for (size_t i = 0; args_nth(args, option, i) != NULL; i++) {
        struct slice text = slice_of(args_nth(args, option, i));
        struct slice name = slice_cut(&text, separator);
        text = slice_trim(text);
        if (name.len == 0 || text.len == 0 || json_object_getn(pairs, name.ptr, name.len) != NULL ||
            json_object_setn_new(pairs, name.ptr, name.len, json_stringn(text.ptr, text.len)) != 0)
            return FAIL(error, "--%s takes NAME%cVALUE, once for each name", option, separator);
    }
    return true;
}

bool read_text_input(const char *question, json_t *body, const char *key, struct error *error)
{
    struct buf text = {.secret = true, .limit = LARGEST_INPUT};
    json_t *value = prompt_secret(question, &text, error)
                        ? secret_text_to_json("the secret", buf_slice(&text), error)
                        : NULL;
    if (value != NULL)
        json_put(body, key, value);
    buf_free(&text);
    return value != NULL;
}

json_t *read_json_input(const char *example, struct error *error)
{
    struct buf text = {.secret = true, .limit = LARGEST_INPUT};
    char *question = must_format("On one line, %s: ", example);
    json_t *input = NULL;
    if (prompt_secret(question, &text, error)) {
        input = buf_len(&text) > 0 ? json_read(buf_slice(&text), error) : json_object();
        if (input == NULL)
            error_format(error, "standard input must be %s, but has %s", example, error->text);
    }
    free(question);
    buf_free(&text);
    return input;
}

bool merge_json_input(const char *example, const struct json_member *members, size_t count,
                      json_t *body, struct error *error)
{
    json_t *input = read_json_input(example, error);
    bool ok = input != NULL && (json_check(input, members, count, error) ||
                                FAIL(error, "standard input: %s", error->text));
    if (ok)
        ENSURE(json_object_update(body, input) == 0);
    json_decref(input);
    return ok;
}

static bool takes_secrets(const struct args *args, const struct put_options *put_options)
{
    return put_options->read_secrets != NULL &&
           (put_options->no_secrets_with == NULL || !args_has(args, put_options->no_secrets_with));
}

/* No dummy can replace a private key, or a client registration, which only the keeper has. */
static bool rehearse(const struct args *args, const struct put_options *put_options,
                     const json_t *body, struct error *error)
{
    const char *owner = args_value(args, "owner");
    if (!credential_check_name(args_operand(args, 0), error) ||
        (owner != NULL && !owner_check(owner, error)) || !lending_check_owner(body, owner, error))
        return false;
    json_t *trial = json_deep_copy(body);
    if (takes_secrets(args, put_options))
        put_options->rehearse(trial);
    bool is_deferred = json_text(trial, "client") != NULL ||
                       json_text(trial, "private_key") != NULL ||
                       json_text(trial, "host_key") != NULL;
    json_t *record = is_deferred ? NULL : credential_make(trial, LARGEST_INPUT, error);
    bool ok = is_deferred || record != NULL;
    json_decref(record);
    json_decref(trial);
    return ok;
}

static bool read_command_line(const struct args *args, json_t *body, struct error *error)
{
    const struct put_options *put_options = args_command(args)->data;
    json_put(body, "shared", json_boolean(args_has(args, "shared")));
    return copy_list(args, "host", body, "hosts", error) &&
           copy_list(args, "in", body, "in", error) &&
           copy_list(args, "path", body, "path", error) &&
           copy_pairs(args, "set-header", ':', body, "headers", error) &&
           copy_member_options(args, body, error) && read_client_cert(body, error) &&
           put_options->read_options(args, body, error) && rehearse(args, put_options, body, error);
}

int put_run(const struct args *args)
{
    const struct put_options *put_options = args_command(args)->data;
    body_reader *read_secrets = takes_secrets(args, put_options) ? put_options->read_secrets : NULL;
    struct api_command put = {.method = "PUT",
                              .path = "/v1/credentials/",
                              .owner_in_query = true,
                              .stdin_is_taken = read_secrets != NULL,
                              .read_options = read_command_line,
                              .read_input = read_secrets,
                              .show = show_change};
    return api_command_run(args, &put);
}
