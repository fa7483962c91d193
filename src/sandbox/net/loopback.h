/* The spellings by which a program in the sandbox means the sandbox itself. No I/O. */
#pragma once

#include "base/address.h"

/* Whether NAME is `localhost`, a name below it, or OWN_NAME, in any case, with a dot or not. */
bool loopback_has_name(struct slice name, const char *own_name);

/*
 * Whether HOST, as a URL has it, is such a name, or a loopback or unspecified address in any
 * notation. ADDRESS gets the address, or the zero value for a name.
 */
MUST_USE bool loopback_parse(struct slice host, const char *own_name, struct address *address);
