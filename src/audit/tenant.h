/* Which tenant a line of the log is about. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Whether LINE is about an object of TENANT, or about a call by one of its tokens. */
bool audit_line_is_of_tenant(const json_t *line, const char *tenant);
