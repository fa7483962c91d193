/* Where the policy sends the audit log, for a program that must know before it loads the policy. */
#pragma once

#include <stdbool.h>

/* This is false for a file that does not load. */
bool config_file_audits_to_stdout(const char *path);
