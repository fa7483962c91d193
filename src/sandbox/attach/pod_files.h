/* The files that `vaultproxy attach` keeps for the workload. */
#pragma once

#include "base/json.h"

/* Brings DIRECTORY up to date with the gateway's PAGE. A file that is right is left alone. */
MUST_USE bool pod_files_write(const char *directory, const json_t *page, struct error *error);
/* Whether the last of them has been written. */
bool pod_files_exist(const char *directory);
