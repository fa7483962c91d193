/* The files with which ssh in a sandbox needs no options. */
#pragma once

#include "base/json.h"

/* Adds files to FILES, by their paths in /etc. LOGINS is the list "ssh" of a new session. */
void ssh_client_files_add(json_t *files, const json_t *logins, const char *home);
