/* `vaultctl login --preset`: a subscription's login, by its vendor's own program. */
#pragma once

#include "vault/vaultctl/vaultctl.h"

/* Runs the command. */
int subscription_login_run(const struct args *args);
