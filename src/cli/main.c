#include "console/main.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "console/remote.h"
#include "gateway/gateway.h"
#include "ipc/intercept.h"
#include "monitor/main.h"
#include "sandbox/init.h"
#include "sandbox/net/intercept.h"
#include "sandbox/net/relay.h"

#include <string.h>
#include <sys/prctl.h>

static const struct command *const commands[] = {
    &run_command,     &serve_command,      &check_command,
    &explain_command, &suggest_command,    &replay_command,
    &doctor_command,  &completion_command, NULL,
};

static const struct program vaultproxy = {
    .name = "vaultproxy",
    .summary = "An egress proxy through which a sandbox uses credentials that it never holds.",
    .commands = commands,
};

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "gateway") == 0) {
        /* Started through /proc/self/exe, it would be listed as "exe". */
        (void)prctl(PR_SET_NAME, "vaultproxy-gw");
        return gateway_main(argc - 2, &argv[2]);
    }
    if (argc > 1 && strcmp(argv[1], "console") == 0) {
        (void)prctl(PR_SET_NAME, "vaultproxy-web");
        return console_main(argc - 2, &argv[2]);
    }
    if (argc > 1 && strcmp(argv[1], "control") == 0) {
        (void)prctl(PR_SET_NAME, "vaultproxy-ctl");
        return remote_main(argc - 2, &argv[2]);
    }
    if (argc > 1 && strcmp(argv[1], "monitor") == 0) {
        (void)prctl(PR_SET_NAME, "vaultproxy-mon");
        return monitor_main(argc - 2, &argv[2]);
    }
    if (argc == 2 && strcmp(argv[1], "relay") == 0) {
        (void)prctl(PR_SET_NAME, "vaultproxy-net");
        return relay_main();
    }
    if (argc > 1 && strcmp(argv[1], INTERCEPT_WORD) == 0) {
        (void)prctl(PR_SET_NAME, "vaultproxy-net");
        return intercept_main(argc - 2, &argv[2]);
    }
    if (argc > 1 && strcmp(argv[1], INIT_WORD) == 0)
        init_main(&argv[2]);
    return program_run(&vaultproxy, argc, argv);
}
