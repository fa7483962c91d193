/*
 * The kind "ssh-key": a private key in "ssh_key", sealed with a "user", one ssh:// host, and that
 * host's public keys in "host_key", one to a line as in a .pub file. Earlier releases know no such
 * kind, so they never use it. A later form of the record needs a new version after the kind.
 */
#pragma once

#include "vault/credential/render.h"

/* Checks RECORD, which may be of any kind and has settled hosts, and rewrites its keys plainly. */
MUST_USE bool ssh_key_settle(json_t *record, struct error *error);

/* The rest do nothing for another kind. */

/* Adds the lines of the key's text as secrets and, if it is USABLE, all that a login needs. */
MUST_USE bool ssh_key_render(const json_t *record, bool usable, render_item *add, void *context);
/* Adds the public halves to VIEW. */
void ssh_key_describe(const json_t *record, json_t *view);
/* Adds what a sandbox's ssh must know to the list "ssh" of REPLY. */
void ssh_key_announce(const json_t *record, json_t *reply);
