/* Ed25519, ECDSA and RSA keys, in SSH's encodings. A blob is a public key as the wire has it. */
#pragma once

#include "base/buf.h"

#include <openssl/types.h>

/* A signature algorithm. RSA with SHA-1 is not among them. */
struct ssh_algorithm {
    const char *name, *key_type;
    const char *family, *digest; /* OpenSSL's names; Ed25519 has no digest */
    const char *curve, *group;   /* for ECDSA: SSH's name and OpenSSL's */
};

/* Returns NULL past the last, and the preferred ones first. */
const struct ssh_algorithm *ssh_algorithm_at(size_t index);
/* Returns the first algorithm for keys of this type, or NULL. */
const struct ssh_algorithm *ssh_algorithm_for(struct slice key_type);
struct slice ssh_blob_type(struct slice blob);

/* Returns NULL unless BLOB is a sound key of a type that we know. */
EVP_PKEY *ssh_key_read_blob(struct slice blob);
/* Reads a private key's file, in OpenSSH's format or in PEM. The error quotes none of it. */
EVP_PKEY *ssh_key_read_private(struct slice text, struct error *error);
MUST_USE bool ssh_key_write_blob(const EVP_PKEY *key, struct buf *out);
/* Appends BLOB as a .pub file has it, with no comment and no line break. */
void ssh_blob_format(struct buf *out, struct slice blob);
