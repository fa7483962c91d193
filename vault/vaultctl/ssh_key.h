/* What `vaultctl put` does for an ssh:// host. */
#pragma once

#include "vault/vaultctl/vaultctl.h"

/* Sets the kind and reads the file of --host-key, if the host is an ssh:// one. */
MUST_USE bool read_ssh_options(const struct args *args, json_t *body, struct error *error);
/* Reads the private key from standard input. */
MUST_USE bool read_ssh_key(json_t *body, struct error *error);
