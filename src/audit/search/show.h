/* An audit line for a terminal: printable ASCII and one newline, whatever LINE holds. */
#pragma once

#include "base/buf.h"

void audit_show_text(struct buf *out, struct slice line);
/* A line that we wrote is unchanged. */
void audit_show_json(struct buf *out, struct slice line);
