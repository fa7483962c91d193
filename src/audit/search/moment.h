/* A time as a person types it. */
#pragma once

#include "base/clock.h"

/*
 * Reads a date, a date with a time, an age such as "2h" or "3 days ago", "now", "today" or
 * "yesterday". Without a zone it is in the local one. A whole day stands for its start, or for the
 * next day's if it IS_END.
 */
MUST_USE bool moment_parse(struct slice text, int64_t now, bool is_end, int64_t *wall);
