/* vaultctl's commands, and what they share. */
#pragma once

#include "cli/args/command.h"
#include "client/client.h"
#include "src/base/json.h"

extern const struct command init_command, login_command;
extern const struct command put_command, oauth_command, push_command, source_command, aws_command;
extern const struct command list_command, refresh_command, rm_command, owner_rm_command;
extern const struct command client_put_command, client_list_command, client_rm_command;
extern const struct command session_create_command, session_list_command, session_show_command,
    session_renew_command, session_revoke_command;
extern const struct command guard_command, apply_command, budget_reset_command, usage_command;
extern const struct command home_list_command, home_rm_command;
extern const struct command forensics_keygen_command, forensics_list_command,
    forensics_show_command;
extern const struct command approval_list_command, approval_show_command, approval_approve_command,
    approval_deny_command, approval_watch_command;
extern const struct command mcp_list_command, mcp_show_command, mcp_accept_command,
    mcp_reject_command, mcp_forget_command;
extern const struct command audit_search_command, audit_tail_command, audit_verify_command;
extern const struct command audit_key_command;
extern const struct command halt_command, resume_command, halts_command, console_command;
extern const struct command reload_command;
extern const struct command rekey_command, backup_command, restore_command, store_move_command;
extern const struct command ca_show_command, ca_export_command, ca_rotate_command,
    ca_import_command, ca_retire_command, ca_cancel_command;
extern const struct command token_create_command, token_list_command, token_revoke_command;
extern const struct command profile_put_command, profile_show_command, profile_list_command,
    profile_rm_command;

#define JSON_OPTION {.name = "json", .help = "print JSON"}
extern const struct command_option json_only[];

/* Adds to BODY what a command takes from its command line or from standard input. */
typedef bool body_reader(const struct args *args, json_t *body, struct error *error);

/*
 * One call to the control API, and how its reply is shown when --json was not given. The switches
 * --all and --revoke go into the query.
 */
struct api_command {
    const char *method;
    const char *path;   /* the first operand follows a last '/' */
    const char *suffix; /* follows the operand, unless it is NULL */
    const char *item;   /* takes the place of the operand, unless it is NULL */
    bool owner_in_query, tenant_in_query, stdin_is_taken;
    bool lists;                /* the route takes pages */
    body_reader *read_options; /* its failure is wrong usage */
    body_reader *read_input;   /* with neither of these two, the call has no body */
    void (*show)(const json_t *reply);
};

/* Returns the exit status. */
int api_command_run(const struct args *args, const struct api_command *api_command);

/* Defines a command that only makes one call. */
#define CALLS(...) .run = api_command_run_fixed, .data = (&(const struct api_command){__VA_ARGS__})
int api_command_run_fixed(const struct args *args);

/* Posts BODY, which it takes, for a command that has the MASTER key at hand. Drops the reply. */
MUST_USE bool post_with_key(const struct paths *paths, const char *target, json_t *body,
                            const struct master *master, struct error *error);

/* Puts the option's value into OBJECT under the same name, if it was given. */
MUST_USE bool copy_option(const struct args *args, const char *option, json_t *object,
                          struct error *error);
/* TEXT as a JSON string, or NULL. WHAT is for the error. */
json_t *text_to_json(struct slice text, const char *what, struct error *error);

struct column {
    const char *title, *key;
};

/* An array of objects, with aligned columns. */
void print_table(const json_t *rows, const struct column *columns, size_t count);
/* One object, a member to a line. */
void print_details(const json_t *object);
void print_json(const json_t *value);

/* Runs `audit verify --public-key`, and returns the exit status. */
int audit_verify_signatures(const struct args *args);
