/* A subscription's login program, and the tokens that it leaves. */
#pragma once

#include "base/json.h"
#include "cli/args/command.h"
#include "policy/presets/subscription.h"

/* The path of the subscription's program on PATH, or NULL. The caller frees it. */
char *login_program_find(const struct subscription *subscription, struct error *error);
/* Adds to BODY what the subscription's `program_has` finds in the files beside PROGRAM. */
MUST_USE bool login_program_search(const struct subscription *subscription, const char *program,
                                   json_t *body, struct error *error);
/* Runs the login in a sandbox. OUTPUT gets the file that it left, or what it printed. */
MUST_USE bool login_program_run(const struct subscription *subscription, const struct args *args,
                                struct buf *output, struct error *error);

/* Adds to BODY the tokens and the account that are in OUTPUT. */
MUST_USE bool login_output_read(const struct subscription *subscription, struct slice output,
                                json_t *body, struct error *error);
