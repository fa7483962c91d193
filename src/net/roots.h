/*
 * The certificates that origins are verified against. Decoding every system root's key is most of
 * a start-up, so only their names are read at first. A root joins the context's store when a peer's
 * chain first names it; OpenSSL does all of the verifying.
 */
#pragma once

#include "base/slice.h"

#include <openssl/types.h>

/* Makes CONTEXT trust the certificates in PEM, of which a damaged one is passed over. */
void roots_install(SSL_CTX *context, struct slice pem);
