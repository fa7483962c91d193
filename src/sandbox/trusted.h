/*
 * The proxy's own programs, and the files that it runs or trusts. A command could rewrite one and
 * then make the proxy use it, with a request that needs an approval or a credential.
 */
#pragma once

#include "sandbox/view.h"

/* Makes them read-only in VIEW. COMMANDS, which may be NULL, holds the credentials' commands. */
MUST_USE bool trusted_protect(struct view *view, const struct config *config,
                              const json_t *commands, struct error *error);
