#include "cli/args/completion.h"
#include "cli/serve.h"
#include "sandbox/init.h"
#include "sandbox/login.h"
#include "sandbox/net/relay.h"

#include <sodium.h>
#include <string.h>
#include <sys/prctl.h>

static const struct command *const commands[] = {
    &run_command,
    &serve_command,
    &check_command,
    &explain_command,
    &suggest_command,
    &replay_command,
    &doctor_command,
    &inject_command,
    &attach_command,
    &completion_command,
    NULL,
};

static const struct program vaultproxy = {
    .name = "vaultproxy",
    .summary = "An egress proxy through which a sandbox uses credentials that it never holds.",
    .commands = commands,
};

int main(int argc, char **argv)
{
    ENSURE(sodium_init() >= 0);
    if (argc == 2 && strcmp(argv[1], "relay") == 0) {
        (void)prctl(PR_SET_NAME, "vaultproxy-net");
        return relay_main();
    }
    if (argc > 1 && strcmp(argv[1], INIT_WORD) == 0)
        init_main(&argv[2]);
    if (argc > 1 && strcmp(argv[1], LOGIN_WORD) == 0)
        return login_sandbox_main(argc - 2, &argv[2]);
    serve_set_argv(argv);
    return program_run(&vaultproxy, argc, argv);
}
