/* The commands that store a grant, or a client registration that grants share. */
#include "keeper/credentials/credential_presets.h"
#include "vault/credential/kind.h"
#include "vault/vaultctl/put_common.h"

#include <unistd.h>

/* clang-format off */
#define CLIENT_OPTIONS \
    {.name = "token-url", .value = "URL", .help = "the provider's token endpoint"}, \
    {.name = "client-id", .value = "ID", .help = "the client's id there"}, \
    {.name = "client-auth", .value = "HOW", .help = "basic or post (default: whichever works)"}, \
    {.name = "revoke-url", .value = "URL", .help = "its revocation endpoint, for rm --revoke"}
/* clang-format on */

static bool read_grant_options(const struct args *args, json_t *body, struct error *error)
{
    json_put(body, "kind", json_label(args_value(args, "grant")));
    enum credential_kind kind = kind_of(body);
    if (kind < KIND_REFRESH_TOKEN || kind > KIND_TOKEN_EXCHANGE)
        return FAIL(error, "--grant must be refresh-token, client-credentials, jwt-bearer, "
                           "github-app or token-exchange");
    return copy_list(args, "repository", body, "repositories", error) &&
           copy_pairs(args, "permission", '=', body, "permissions", error);
}

static void rehearse_grant(json_t *body)
{
    static const char *const needs[KIND_COUNT] = {
        [KIND_REFRESH_TOKEN] = "refresh_token",
        [KIND_CLIENT_CREDENTIALS] = "client_secret",
        [KIND_JWT_BEARER] = "private_key",
        [KIND_GITHUB_APP] = "private_key",
    };
    if (needs[kind_of(body)] != NULL)
        json_put(body, needs[kind_of(body)], json_string("rehearsal"));
}

static bool read_service_account(json_t *body, struct error *error)
{
    json_t *file = read_json_input("a service account's key file, in JSON", error);
    bool ok = file != NULL &&
              (credential_preset_service_account(file, body) ||
               FAIL(error, "standard input has no client_email and private_key: give it a service "
                           "account's key file"));
    json_decref(file);
    return ok;
}

static bool read_grant_secrets(const struct args *args, json_t *body, struct error *error)
{
    static const struct json_member members[] = {
        {"client_secret", JSON_STRING, false},
        {"refresh_token", JSON_STRING, false},
        {"secret_headers", JSON_OBJECT, false},
    };
    enum credential_kind kind = kind_of(body);
    if ((kind == KIND_JWT_BEARER || kind == KIND_GITHUB_APP) && isatty(STDIN_FILENO))
        return FAIL(error, "give the key's file on standard input: add `< FILE`");
    if (kind == KIND_JWT_BEARER)
        return read_service_account(body, error);
    if (kind == KIND_GITHUB_APP)
        return read_text_input("", body, "private_key", error);
    if (kind != KIND_REFRESH_TOKEN && !args_has(args, "client-id"))
        return true;
    return merge_json_input(kind == KIND_REFRESH_TOKEN
                                ? "{\"client_secret\": \"...\", \"refresh_token\": \"...\"}"
                                : "{\"client_secret\": \"...\"}",
                            members, COUNT_OF(members), body, error);
}

const struct command oauth_command = {
    .name = "oauth",
    .operands = "NAME",
    .summary = "Store a grant, whose tokens the proxy then keeps fresh.",
    .options =
        (const struct command_option[]){
            {.name = "grant",
             .value = "GRANT",
             .required = true,
             .help = "refresh-token, client-credentials, jwt-bearer, github-app, token-exchange"},
            CREDENTIAL_OPTIONS,
            CLIENT_OPTIONS,
            {.name = "client", .value = "NAME", .help = "take those four from this registration"},
            {.name = "scope", .value = "SCOPES", .help = "what to ask for, separated by spaces"},
            {.name = "resource", .value = "URI", .help = "the resource that the token is for"},
            {.name = "audience", .value = "NAME", .help = "the audience that the token is for"},
            {.name = "subject", .value = "USER", .help = "jwt-bearer: the user to act as"},
            {.name = "app-id", .value = "ID", .help = "github-app: the app's id or client id"},
            {.name = "installation-id", .value = "ID", .help = "github-app: its installation"},
            {.name = "repository",
             .value = "NAME",
             .help = "github-app: only this",
             .repeats = true},
            {.name = "permission",
             .value = "NAME=LEVEL",
             .help = "github-app: only this",
             .repeats = true},
            {.name = "api-url", .value = "URL", .help = "github-app: for GitHub Enterprise"},
            {.name = "token-file", .value = "PATH", .help = "token-exchange: the token to trade"},
            {.name = "token-type", .value = "URN", .help = "token-exchange: its type (a JWT)"},
            PLACE_OPTIONS,
            JSON_OPTION,
            {0},
        },
    PUTS(read_grant_options, read_grant_secrets, .rehearse = rehearse_grant),
    .works_remotely = true,
};

static void show_client_change(const json_t *reply)
{
    print_change(NULL, "client", reply);
}

static bool read_client(const struct args *args, json_t *body, struct error *error)
{
    static const struct json_member members[] = {
        {"client_secret", JSON_STRING, false},
        {"webhook_secret", JSON_STRING, false},
    };
    return copy_member_options(args, body, error) && copy_option(args, "tenant", body, error) &&
           merge_json_input("{\"client_secret\": \"...\", \"webhook_secret\": \"...\"}", members,
                            COUNT_OF(members), body, error);
}

const struct command client_put_command = {
    .name = "client put",
    .operands = "NAME",
    .summary = "Store a client registration or a webhook, for all owners to share.",
    .options =
        (const struct command_option[]){
            CLIENT_OPTIONS,
            {.name = "webhook-url", .value = "URL", .help = "told when a pushed token is needed"},
            {.name = "tenant",
             .value = "TENANT",
             .help = "whose tokens may use it; * for all tenants"},
            JSON_OPTION,
            {0},
        },
    CALLS("PUT", "/v1/clients/", .stdin_is_taken = true, .read_input = read_client,
          .show = show_client_change),
};

static void show_clients(const json_t *reply)
{
    static const struct column columns[] = {
        {"NAME", "name"},           {"STATE", "state"},         {"CLIENT ID", "client_id"},
        {"TOKEN URL", "token_url"}, {"WEBHOOK", "webhook_url"}, {"TENANT", "tenant"},
    };
    print_table(reply, columns, COUNT_OF(columns));
}

const struct command client_list_command = {
    .name = "client list",
    .summary = "List the client registrations, without their secrets.",
    .options = json_only,
    CALLS("GET", "/v1/clients", .lists = true, .show = show_clients),
    .works_remotely = true,
};

const struct command client_rm_command = {
    .name = "client rm",
    .operands = "NAME",
    .summary = "Remove a client registration that no credential uses.",
    .options = json_only,
    CALLS("DELETE", "/v1/clients/", .show = show_client_change),
};
