/* What the commands that store a credential share. */
#pragma once

#include "vault/vaultctl/client_cert.h"
#include "vault/vaultctl/vaultctl.h"

/* The keeper applies limits.secret_size. This only bounds what is read. */
#define LARGEST_INPUT ((size_t)4 << 20)

/* clang-format off */
#define HOST_HELP "where it may be sent: [http://]HOST[:PORT]"

#define CREDENTIAL_OPTIONS \
    {.name = "host", .value = "DEST", .help = HOST_HELP, .required = true, .repeats = true}, \
    CLIENT_CERT_OPTIONS, \
    OWNER_OPTIONS

#define OWNER_OPTIONS \
    {.name = "owner", .value = "OWNER", .help = "whose it is"}, \
    {.name = "shared", .help = "lend it to owners who have none of this name"}, \
    {.name = "tenant", .value = "TENANT", .help = "with --shared: lend it only within this tenant"}

#define PLACE_OPTIONS \
    {.name = "header", .value = "NAME", .help = "send it in this header field"}, \
    {.name = "prefix", .value = "TEXT", .help = "with --header: what comes before it"}, \
    {.name = "basic", .value = "USER", .help = "send it as this user's Basic password"}, \
    {.name = "user", .value = "NAME", .help = "for postgres:// or ssh://: who it logs in as"}, \
    {.name = "query", .value = "KEY", .help = "send it as this query parameter"}, \
    {.name = "in", .value = "PLACE", .repeats = true, \
     .help = "send it in path:/bot{}/, form:FIELD, json:MEMBER, websocket:MEMBER..."}, \
    {.name = "path", .value = "PATTERN", .repeats = true, \
     .help = "the paths on which a body or a message may take it"}, \
    {.name = "set-header", .value = "NAME:VALUE", .repeats = true, \
     .help = "also set this field; {secret} in VALUE stands for the secret"}, \
    {.name = "env", .value = "VAR", .help = "give sessions a stand-in in this variable"}
/* clang-format on */

/* Each option of the command that has a member's name is copied without being asked for here. */
struct put_options {
    body_reader *read_options; /* adds the rest of the command line */
    body_reader *read_secrets; /* adds what standard input holds; may be NULL */
    /* Adds dummy secrets, so that mistakes are found before the user is asked for a real one. */
    void (*rehearse)(json_t *body);
    const char *no_secrets_with; /* an option that turns those two off, or NULL */
};

/* Defines a command that stores the credential which its first operand names. */
#define PUTS(...) .run = put_run, .data = (&(const struct put_options){__VA_ARGS__})
int put_run(const struct args *args);

/* Copies the command's options that are members of a request, with '_' for '-'. */
MUST_USE bool copy_member_options(const struct args *args, json_t *body, struct error *error);
/* Each of the option's values, as an array under KEY, if it was given. */
MUST_USE bool copy_list(const struct args *args, const char *option, json_t *body, const char *key,
                        struct error *error);
/* The same for values that are a name, SEPARATOR and a text, as an object. */
MUST_USE bool copy_pairs(const struct args *args, const char *option, char separator, json_t *body,
                         const char *key, struct error *error);
/* PATH as it is seen from here, with its symbolic links left for the proxy to follow. */
json_t *absolute_path(const char *path, struct error *error);

/* Puts the answer to QUESTION, or all of standard input, under KEY. */
MUST_USE bool read_text_input(const char *question, json_t *body, const char *key,
                              struct error *error);
/* The JSON object on standard input; an empty one if there is nothing. EXAMPLE shows its form. */
json_t *read_json_input(const char *example, struct error *error);
/* Copies its members into BODY. It may have only MEMBERS. */
MUST_USE bool merge_json_input(const char *example, const struct json_member *members, size_t count,
                               json_t *body, struct error *error);

/* Prints "VERB NOUN 'NAME' of OWNER". If VERB is NULL, VIEW says what was done. */
void print_change(const char *verb, const char *noun, const json_t *view);
/* The same for a credential or a guard that was stored or removed. */
void show_change(const json_t *view);
