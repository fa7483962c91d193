#include "base/encode.h"
#include "vault/vaultctl/vaultctl.h"

#include <stdlib.h>

const struct command_option json_only[] = {JSON_OPTION, {0}};

json_t *text_to_json(struct slice text, const char *what, struct error *error)
{
    json_t *value = slice_has(text, '\0') ? NULL : json_stringn(text.ptr, text.len);
    if (value == NULL)
        error_format(error, "%s must be UTF-8 text, with no NUL byte", what);
    return value;
}

bool copy_option(const struct args *args, const char *option, json_t *object, struct error *error)
{
    if (!args_has(args, option))
        return true;
    json_t *value = text_to_json(slice_of(args_value(args, option)), option, error);
    if (value != NULL)
        json_put(object, option, value);
    return value != NULL;
}

static void write_target(const struct args *args, const struct api_command *api_command,
                         const char *item, struct buf *out)
{
    char separator = '?';
    buf_add_text(out, api_command->path);
    percent_encode(out, slice_of(item));
    buf_add(out, slice_of(api_command->suffix));
    if (api_command->owner_in_query && args_has(args, "owner")) {
        buf_add_text(out, "?owner=");
        percent_encode(out, slice_of(args_value(args, "owner")));
        separator = '&';
    }
    if (api_command->tenant_in_query && args_has(args, "tenant")) {
        buf_printf(out, "%ctenant=", separator);
        percent_encode(out, slice_of(args_value(args, "tenant")));
        separator = '&';
    }
    if (args_has(args, "all") || args_has(args, "revoke"))
        buf_printf(out, "%c%s=true", separator, args_has(args, "all") ? "all" : "revoke");
}

static void move_warnings_to_log(json_t *reply)
{
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        diag_log("warning: %s", json_string_value(json_array_get(warnings, i)));
    (void)json_object_del(reply, "warnings");
}

static int call(const struct args *args, const struct api_command *api_command, const json_t *body)
{
    const char *item = api_command->item;
    if (item == NULL && slice_ends(slice_of(api_command->path), "/"))
        item = args_operand(args, 0);
    if (item != NULL && item[0] == '\0')
        return args_misuse(args, "the argument is empty");
    struct buf target = {0};
    struct error error;
    write_target(args, api_command, item, &target);
    struct client_request request = {.method = api_command->method,
                                     .target = buf_text(&target),
                                     .body = body,
                                     .stdin_is_taken = api_command->stdin_is_taken};
    json_t *reply =
        (api_command->lists ? client_list : client_call)(args_paths(args), &request, &error);
    buf_free(&target);
    if (reply == NULL)
        return command_fail(&error);
    move_warnings_to_log(reply);
    (args_has(args, "json") ? print_json : api_command->show)(reply);
    json_decref(reply);
    return EXIT_SUCCESS;
}

int api_command_run(const struct args *args, const struct api_command *api_command)
{
    if (api_command->read_options == NULL && api_command->read_input == NULL)
        return call(args, api_command, NULL);
    struct error error;
    json_t *body = json_object();
    int status = 0;
    if (api_command->read_options != NULL && !api_command->read_options(args, body, &error))
        status = args_misuse(args, "%s", error.text);
    else if (api_command->read_input != NULL && !api_command->read_input(args, body, &error))
        status = command_fail(&error);
    else
        status = call(args, api_command, body);
    json_decref(body);
    return status;
}

int api_command_run_fixed(const struct args *args)
{
    return api_command_run(args, args_command(args)->data);
}

bool post_with_key(const struct paths *paths, const char *target, json_t *body,
                   const struct master *master, struct error *error)
{
    struct client_request request = {
        .method = "POST", .target = target, .body = body, .master = master};
    json_t *reply = client_call(paths, &request, error);
    bool ok = reply != NULL;
    json_decref(reply);
    json_decref(body);
    return ok;
}
