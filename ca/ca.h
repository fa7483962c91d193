/* The local CA, the leaves that it mints, and trust bundles. Times are milliseconds since 1970. */
#pragma once

#include "base/buf.h"

struct ca;

/*
 * Makes a P-256 CA that is valid for ten years. Appends its certificate as PEM to CERTIFICATE, and
 * its key as PKCS #8 DER to KEY, which must be a secret buf. The caller seals the key.
 */
MUST_USE bool ca_create(int64_t now, struct buf *certificate, struct buf *key, struct error *error);

/*
 * Checks the operator's CA, and appends it in the forms of ca_create. CHAIN is PEM: its
 * certificate, then each issuer up to a self-signed root. KEY_PEM is its key, without a passphrase.
 */
MUST_USE bool ca_import(struct slice chain, struct slice key_pem, int64_t now,
                        struct buf *certificate, struct buf *key, struct error *error);
/* Returns the PEM of the root, which clients must trust, in a certificate from either of those. */
struct slice ca_root(struct slice certificate);

/* Takes what ca_create or ca_import gave, and makes the one key that all of this object's leaves
 * share. */
struct ca *ca_load(struct slice certificate, struct slice key, struct error *error);
void ca_free(struct ca *ca);

/* Returns when the first certificate of the chain expires. */
int64_t ca_expires_at(const struct ca *ca);
MUST_USE bool ca_is_valid(const struct ca *ca, int64_t now, struct error *error);
/* Both append ASCII: the signing certificate's subject (RFC 2253), and its SHA-256 in hex. */
void ca_subject(const struct ca *ca, struct buf *out);
void ca_fingerprint(const struct ca *ca, struct buf *out);
/* Appends the DER certificate sent at INDEX after a leaf. False past the last, before the root. */
MUST_USE bool ca_issuer(const struct ca *ca, size_t index, struct buf *out);
/* The leaves' key as PKCS #8 DER. It lives as long as CA does. */
struct slice ca_leaf_key(const struct ca *ca);

/*
 * Appends to LEAF a DER certificate for HOST: a canonical name, or an address without brackets. It
 * is backdated, lies within the CA's validity, and should be replaced at RENEW_AT, which is after
 * NOW. Fails if the CA is not valid at NOW.
 */
MUST_USE bool ca_mint(const struct ca *ca, struct slice host, int64_t now, struct buf *leaf,
                      int64_t *renew_at, struct error *error);

/*
 * Both append PEM, starting with the system's roots, if it has any. They ignore SSL_CERT_FILE and
 * its like, which may name our own bundle.
 */

/* What a sandbox trusts: the system's roots and CERTIFICATE, the CA's. */
MUST_USE bool ca_bundle_for_sandbox(struct slice certificate, struct buf *out, struct error *error);
/* What the gateway trusts: the system's roots and the certificates in CA_FILE, if not NULL. */
MUST_USE bool ca_bundle_for_upstream(const char *ca_file, struct buf *out, struct error *error);

/* Appends the certificates of the PEM BUNDLE as a PKCS #12 file for Java, with no password. */
MUST_USE bool ca_trust_store(struct slice bundle, struct buf *out, struct error *error);
