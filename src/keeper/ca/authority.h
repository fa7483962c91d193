/* The local CA's place in the vault, and the files through which sandboxes trust it. */
#pragma once

#include "ca/ca.h"
#include "state/paths.h"
#include "vault/vault.h"

bool authority_exists(const struct vault *vault);
/* Not from inside the loop. */
MUST_USE bool authority_create(struct vault *vault, struct error *error);
struct ca *authority_load(const struct vault *vault, struct error *error);

/* Appends, as PEM, the root of the CA and, during a rotation, that of the next. */
MUST_USE bool authority_certificate(const struct vault *vault, struct buf *out,
                                    struct error *error);

/* As ca_mint, but CHAIN gets the list of struct ipc_leaf. */
MUST_USE bool authority_mint(const struct ca *ca, struct slice host, struct buf *chain,
                             int64_t *renew_at, struct error *error);

/*
 * The record is {"certificate", "key", "next"?}. "next" has the first two, and is a CA that is
 * trusted already and does not sign yet. Each function that returns JSON gives a new reference.
 */
#define AUTHORITY_RECORD "ca"
json_t *authority_read(const struct vault *vault, struct error *error);
/* A record for the operator's CA, as for ca_import, or for a fresh one if CHAIN is NULL. */
json_t *authority_make(const char *chain, const char *key_pem, struct error *error);
struct ca *authority_parse(const json_t *record, struct error *error);

/*
 * Brings ca.pem and the files made from it up to date, in the state directory and where they are
 * exported. A file that is right is left alone.
 */
MUST_USE bool authority_publish(const struct vault *vault, const struct paths *paths,
                                struct error *error);
/* These do the same in the home of PATHS alone: for the PEM ROOTS, and for one file. */
MUST_USE bool authority_publish_roots(const struct paths *paths, struct slice roots,
                                      struct error *error);
MUST_USE bool authority_publish_file(const struct paths *paths, const char *name, struct slice text,
                                     struct error *error);
