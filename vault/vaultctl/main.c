#include "cli/args/completion.h"
#include "os/harden.h"
#include "vault/vaultctl/vaultctl.h"

#include <stdlib.h>

static const struct command *const commands[] = {
    &init_command,
    &put_command,
    &oauth_command,
    &login_command,
    &push_command,
    &source_command,
    &aws_command,
    &guard_command,
    &apply_command,
    &list_command,
    &refresh_command,
    &rm_command,
    &owner_rm_command,
    &client_put_command,
    &client_list_command,
    &client_rm_command,
    &profile_put_command,
    &profile_show_command,
    &profile_list_command,
    &profile_rm_command,
    &session_create_command,
    &session_list_command,
    &session_show_command,
    &session_renew_command,
    &session_revoke_command,
    &budget_reset_command,
    &usage_command,
    &home_list_command,
    &home_rm_command,
    &forensics_keygen_command,
    &forensics_list_command,
    &forensics_show_command,
    &approval_list_command,
    &approval_show_command,
    &approval_approve_command,
    &approval_deny_command,
    &approval_watch_command,
    &halt_command,
    &resume_command,
    &halts_command,
    &reload_command,
    &console_command,
    &mcp_list_command,
    &mcp_show_command,
    &mcp_accept_command,
    &mcp_reject_command,
    &mcp_forget_command,
    &audit_search_command,
    &audit_tail_command,
    &audit_verify_command,
    &audit_key_command,
    &rekey_command,
    &backup_command,
    &restore_command,
    &store_move_command,
    &ca_show_command,
    &ca_export_command,
    &ca_rotate_command,
    &ca_import_command,
    &ca_retire_command,
    &ca_cancel_command,
    &token_create_command,
    &token_list_command,
    &token_revoke_command,
    &completion_command,
    NULL,
};

static const struct command_option remote_options[] = {
    {.name = "control-url",
     .value = "URL",
     .help = "call this control listener instead (VAULTPROXY_CONTROL_URL)"},
    {.name = "control-ca",
     .value = "FILE",
     .help = "the CA of its certificate (VAULTPROXY_CONTROL_CA)"},
    {.name = "control-token-file",
     .value = "FILE",
     .help = "the token for it (VAULTPROXY_CONTROL_TOKEN_FILE)"},
    {0},
};

/* An empty value is none, so an empty option overrides a variable. */
static const char *setting(const struct args *args, const char *option, const char *variable)
{
    const char *value = args_has(args, option) ? args_value(args, option) : getenv(variable);
    return value != NULL && value[0] != '\0' ? value : NULL;
}

/* Fills in PATHS' control listener, if one is named. Fails if COMMAND cannot work through that. */
static bool remote_choose(const struct args *args, const struct command *command,
                          struct paths *paths, struct error *error)
{
    paths->control_url = setting(args, "control-url", "VAULTPROXY_CONTROL_URL");
    paths->control_ca = setting(args, "control-ca", "VAULTPROXY_CONTROL_CA");
    paths->control_token_file =
        setting(args, "control-token-file", "VAULTPROXY_CONTROL_TOKEN_FILE");
    if (paths->control_url == NULL)
        return !(args_has(args, "control-ca") || args_has(args, "control-token-file")) ||
               FAIL(error, "--control-url is missing");
    if (!command->works_remotely)
        return FAIL(error,
                    "`%s` works only on the proxy's own machine: run it there, without "
                    "--control-url or VAULTPROXY_CONTROL_URL",
                    command->name);
    return !args_has(args, "home") ||
           FAIL(error, "--home and a control URL name two proxies: give one, or --control-url=''");
}

static const struct program vaultctl = {
    .name = "vaultctl",
    .summary = "Manages vaultproxy's credentials, sessions and audit log.",
    .commands = commands,
    .options = remote_options,
    .prepare = remote_choose,
};

int main(int argc, char **argv)
{
    process_harden();
    return program_run(&vaultctl, argc, argv);
}
