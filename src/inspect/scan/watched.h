/* Finds whole values in plain text, through inspect/sieve.h. */
#pragma once

#include "inspect/scan/match.h"

size_t watched_count(const struct scan_watched *watched);
/* Whether every value is visible ASCII and spaces. */
bool watched_are_printable(const struct scan_watched *watched);
/* 0 for a value that is ignored. */
size_t watched_length(const struct scan_watched *watched, size_t index);

/*
 * Fills FINDING, but for its place, if TEXT holds a value that is not EXEMPT. A space equals a '+'.
 * FOLDED also makes the two cases equal, and '-' and '_', as a host name would.
 */
bool watched_find(const struct scan_watched *watched, const bool *exempt, struct slice text,
                  bool folded, struct scan_finding *finding);
/* Gives SINK every occurrence of those values. */
void watched_find_all(const struct scan_watched *watched, const bool *exempt, struct slice text,
                      struct match_sink sink);
