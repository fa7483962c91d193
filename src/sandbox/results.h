/* Copies what a finished sandbox left in its directory of results. */
#pragma once

#include "base/diag.h"

/* Opens the directory at the real PATH, which must be empty. Returns its descriptor, or -1. */
int results_open(const char *path, struct error *error);

/*
 * Copies plain files and directories from FROM to TO, with at most CAP bytes in all. Warns of what
 * it leaves out for its type. Fails, keeping the whole files so far, if it cannot copy a plain one.
 */
MUST_USE bool results_copy(int from, int to, uint64_t cap, struct error *error);
