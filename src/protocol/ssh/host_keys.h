/* A host's public keys, as ssh-keyscan, a known_hosts file or a .pub file has them. */
#pragma once

#include "base/buf.h"

/* Returns the name that known_hosts has for this host and port, to be freed. */
char *ssh_host_name(const char *host, uint16_t port);

/*
 * Appends the blob of each key in TEXT, as an SSH string. It leaves out the keys of other hosts
 * than NAME and those of unknown types. It fails if none is left, or if one is revoked.
 */
MUST_USE bool ssh_host_keys_read(struct slice text, const char *name, struct buf *blobs,
                                 struct error *error);
bool ssh_host_keys_have(struct slice blobs, struct slice blob);
