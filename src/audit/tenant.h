/* Which tenant a line of the log is about, and how much of it that tenant may see. */
#pragma once

#include "base/buf.h"

#include <jansson.h>

/* Whether LINE is about an object of TENANT, or about a call by one of its tokens. */
bool audit_line_is_of_tenant(const json_t *line, const char *tenant);
/* Appends LINE, a valid JSON object, less the members that tell of others than TENANT. */
void audit_line_show_tenant(struct buf *out, struct slice line, const char *tenant);
