/* The commands that store a secret as it is given, or where to find one. */
#include "base/clock.h"
#include "keeper/credentials/credential_presets.h"
#include "vault/vaultctl/put_common.h"
#include "vault/vaultctl/ssh_key.h"

#include <stdlib.h>
#include <unistd.h>

static void rehearse_secret(json_t *body)
{
    json_put(body, "secret", json_string("rehearsal"));
}

static bool name_secret_headers(const struct args *args, json_t *body, struct error *error)
{
    if (args_has(args, "secret-header"))
        json_put(body, "secret_headers", json_object());
    json_t *fields = json_object_get(body, "secret_headers");
    for (size_t i = 0; args_nth(args, "secret-header", i) != NULL; i++) {
        const char *name = args_nth(args, "secret-header", i);
        if (json_object_get(fields, name) != NULL ||
            json_object_set_new(fields, name, json_string("rehearsal")) != 0)
            return FAIL(error, "--secret-header takes a field's name, once for each field");
    }
    return true;
}

static bool ask_for(const char *what, json_t *object, const char *key, struct error *error)
{
    char *question = must_format("Secret for %s: ", what);
    bool ok = read_text_input(question, object, key, error);
    free(question);
    return ok;
}

static json_t *take_line(struct slice *rest)
{
    struct slice line = slice_cut(rest, '\n');
    return json_stringn(line.ptr, line.len - slice_ends(line, "\r"));
}

/* The first line stays the secret, and each of the others is a secret header's value. */
static bool deal_lines(const struct args *args, json_t *body, struct error *error)
{
    json_t *all = json_incref(json_object_get(body, "secret"));
    struct slice rest = slice_of(json_string_value(all));
    const char *name = NULL;
    json_put(body, "secret", take_line(&rest));
    for (size_t i = 0; (name = args_nth(args, "secret-header", i)) != NULL && rest.len > 0; i++)
        json_put(json_object_get(body, "secret_headers"), name, take_line(&rest));
    json_decref(all);
    return (name == NULL && rest.len == 0) ||
           FAIL(error, "standard input must have a line for the secret, and then one for each "
                       "--secret-header");
}

static bool read_secret(const struct args *args, json_t *body, struct error *error)
{
    if (!ask_for(args_operand(args, 0), body, "secret", error))
        return false;
    if (args_has(args, "secret-header") && !isatty(STDIN_FILENO))
        return deal_lines(args, body, error);
    const char *name = NULL;
    for (size_t i = 0; (name = args_nth(args, "secret-header", i)) != NULL; i++) {
        if (!ask_for(name, json_object_get(body, "secret_headers"), name, error))
            return false;
    }
    return true;
}

#define SECRET_HEADER_OPTION                                                                       \
    {.name = "secret-header",                                                                      \
     .value = "NAME",                                                                              \
     .repeats = true,                                                                              \
     .help = "also set this field, to the next line of input"}

static bool read_put_options(const struct args *args, json_t *body, struct error *error)
{
    const char *preset = args_value(args, "preset");
    if (preset == NULL && !args_has(args, "host"))
        return FAIL(error, "--host is missing: " HOST_HELP "; or give a --preset");
    return (preset == NULL ||
            credential_preset_apply(args_paths(args)->config, preset, body, error)) &&
           name_secret_headers(args, body, error) && read_ssh_options(args, body, error);
}

static bool read_put_secret(const struct args *args, json_t *body, struct error *error)
{
    if (args_has(args, "host-key"))
        return read_ssh_key(body, error);
    return read_secret_beside_cert(args, body, read_secret, error);
}

const struct command put_command = {
    .name = "put",
    .operands = "NAME",
    .summary = "Store a secret, from standard input or a prompt.",
    .options =
        (const struct command_option[]){
            {.name = "preset",
             .value = "PRESET",
             .help = "take the hosts, field and variable from this"},
            {.name = "host", .value = "DEST", .help = HOST_HELP, .repeats = true},
            OWNER_OPTIONS,
            PLACE_OPTIONS,
            SECRET_HEADER_OPTION,
            CLIENT_CERT_OPTIONS,
            {.name = "with-secret", .help = "with --client-cert: ask for a secret too"},
            {.name = "host-key", .value = "PATH", .help = "for ssh://: the host's public keys"},
            JSON_OPTION,
            {0},
        },
    PUTS(read_put_options, read_put_secret, .rehearse = rehearse_secret),
    .works_remotely = true,
};

static bool read_push_options(const struct args *args, json_t *body, struct error *error)
{
    struct slice text = slice_of(args_value(args, "expires-in"));
    uint64_t seconds = 0;
    int64_t ms = 0;
    json_put(body, "kind", json_string("pushed"));
    if (args_has(args, "expires-in")) {
        if (!slice_to_number(text, INT32_MAX, &seconds) && !duration_parse(text, &ms))
            return FAIL(error, "--expires-in takes seconds, or a duration such as 55m");
        json_put(body, "expires_in", json_integer((int64_t)seconds + ms / SECOND_MS));
    }
    return name_secret_headers(args, body, error);
}

const struct command push_command = {
    .name = "push",
    .operands = "NAME",
    .summary = "Store an access token that something else renews.",
    .options =
        (const struct command_option[]){
            CREDENTIAL_OPTIONS,
            {.name = "expires-in", .value = "DURATION", .help = "how long it lasts from now"},
            {.name = "expires-at", .value = "TIME", .help = "or when it expires, in RFC 3339"},
            {.name = "client", .value = "NAME", .help = "whose webhook asks for the next one"},
            PLACE_OPTIONS,
            SECRET_HEADER_OPTION,
            JSON_OPTION,
            {0},
        },
    PUTS(read_push_options, read_secret, .rehearse = rehearse_secret),
    .works_remotely = true,
};

static bool read_source_options(const struct args *args, json_t *body, struct error *error)
{
    if (args_has(args, "file") == (args_operand(args, 1) != NULL))
        return FAIL(error, "give either --file PATH, or -- and a command");
    json_put(body, "kind", json_string(args_has(args, "file") ? "file" : "command"));
    if (!args_has(args, "file"))
        json_put(body, "command", json_array());
    const char *word = NULL;
    for (size_t i = 1; (word = args_operand(args, i)) != NULL; i++) {
        json_t *value = i == 1 && strchr(word, '/') != NULL
                            ? absolute_path(word, error)
                            : text_to_json(slice_of(word), "the command", error);
        if (value == NULL)
            return false;
        json_push(json_object_get(body, "command"), value);
    }
    return true;
}

const struct command source_command = {
    .name = "source",
    .operands = "NAME [COMMAND...]",
    .summary = "Take a secret from a file, or from a command that follows --.",
    .options =
        (const struct command_option[]){
            CREDENTIAL_OPTIONS,
            {.name = "file", .value = "PATH", .help = "read it here, and again when that changes"},
            {.name = "ttl",
             .value = "DURATION",
             .help = "how long to keep the command's output (5m)"},
            PLACE_OPTIONS,
            JSON_OPTION,
            {0},
        },
    PUTS(.read_options = read_source_options),
};

static bool read_aws_options(const struct args *args, json_t *body, struct error *error)
{
    (void)error;
    json_put(body, "kind", json_string(args_has(args, "role-arn") ? "aws-web-identity" : "aws"));
    return true;
}

static bool read_aws_keys(const struct args *args, json_t *body, struct error *error)
{
    static const struct json_member members[] = {
        {"access_key_id", JSON_STRING, true},
        {"secret_access_key", JSON_STRING, true},
        {"session_token", JSON_STRING, false},
    };
    (void)args;
    if (!merge_json_input("{\"access_key_id\": \"...\", \"secret_access_key\": \"...\"}", members,
                          COUNT_OF(members), body, error))
        return false;
    json_put(body, "secret", json_incref(json_object_get(body, "secret_access_key")));
    return json_object_del(body, "secret_access_key") == 0;
}

static void rehearse_aws_keys(json_t *body)
{
    json_put(body, "access_key_id", json_string("rehearsal"));
    rehearse_secret(body);
}

const struct command aws_command = {
    .name = "aws",
    .operands = "NAME",
    .summary = "Store AWS keys, or a role to assume, with which requests are signed.",
    .options =
        (const struct command_option[]){
            CREDENTIAL_OPTIONS,
            {.name = "role-arn",
             .value = "ARN",
             .help = "assume this role instead of storing keys"},
            {.name = "token-file", .value = "PATH", .help = "the role's web identity token"},
            {.name = "role-session-name", .value = "NAME", .help = "for AWS's logs (vaultproxy)"},
            {.name = "token-url", .value = "URL", .help = "STS (https://sts.amazonaws.com/)"},
            {.name = "ttl", .value = "DURATION", .help = "how long the role's keys last (1h)"},
            JSON_OPTION,
            {0},
        },
    PUTS(read_aws_options, read_aws_keys, .rehearse = rehearse_aws_keys,
         .no_secrets_with = "role-arn"),
    .works_remotely = true,
};
