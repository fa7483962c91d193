/* The commands of vaultproxy, each defined in the file of its name. */
#pragma once

#include "cli/args/command.h"

extern const struct command attach_command;
extern const struct command run_command;
extern const struct command serve_command;
extern const struct command check_command;
extern const struct command doctor_command;
extern const struct command explain_command;
extern const struct command suggest_command;
extern const struct command replay_command;
extern const struct command inject_command;
