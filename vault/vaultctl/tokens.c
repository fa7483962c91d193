/* Tokens for the control listener. */
#include "vault/vaultctl/put_common.h"

static void show_created(const json_t *reply)
{
    (void)puts(json_text(reply, "token"));
    diag_log("keep token %s now: only its hash is stored", json_text(reply, "name"));
}

static bool read_options(const struct args *args, json_t *body, struct error *error)
{
    return copy_list(args, "scope", body, "scopes", error) &&
           copy_option(args, "ttl", body, error) && copy_option(args, "tenant", body, error);
}

const struct command token_create_command = {
    .name = "token create",
    .operands = "NAME",
    .summary = "Make a token for the control listener, and print it.",
    .options =
        (const struct command_option[]){
            {.name = "scope",
             .value = "SCOPE",
             .help = "provisioning, sessions, approvals, profiles or audit",
             .required = true,
             .repeats = true},
            {.name = "ttl",
             .value = "DURATION",
             .help = "how long it lasts; default: until revoked"},
            {.name = "tenant",
             .value = "TENANT",
             .help = "confine it to the owners TENANT and TENANT/..."},
            JSON_OPTION,
            {0},
        },
    CALLS("POST", "/v1/tokens/", .read_options = read_options, .show = show_created),
};

static void show_listing(const json_t *reply)
{
    static const struct column columns[] = {
        {"NAME", "name"},          {"STATE", "state"},        {"SCOPES", "scopes"},
        {"CREATED", "created_at"}, {"EXPIRES", "expires_at"}, {"TENANT", "tenant"},
    };
    print_table(reply, columns, COUNT_OF(columns));
}

const struct command token_list_command = {
    .name = "token list",
    .summary = "List the control listener's tokens, without their values.",
    .options = json_only,
    CALLS("GET", "/v1/tokens", .lists = true, .show = show_listing),
};

static void show_revoked(const json_t *reply)
{
    (void)printf("revoked token %s\n", json_text(reply, "name"));
}

const struct command token_revoke_command = {
    .name = "token revoke",
    .operands = "NAME",
    .summary = "End a token now. The sessions that it made go on.",
    .options = json_only,
    CALLS("DELETE", "/v1/tokens/", .show = show_revoked),
};
