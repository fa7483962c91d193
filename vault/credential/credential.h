/*
 * Credential records. One record holds a secret, its destinations and its place in a request, and
 * is sealed under its name and owner, so none of these can be changed apart from the others.
 *
 *   {"kind", "hosts": [DEST...], "updated_at", "shared", "tenant"?, "env"?, "headers"?,
 *    "secret_headers"?, at most one of: "header" with "prefix", "basic" (the user), "query" (the
 *    key), and "in"?: [PLACE...], "path"?: [PATTERN...]}
 *
 * A record with "in" is of version 2, which follows its kind, as in "static/2". Earlier releases
 * know no such kind, so they never send its secret to the wrong place.
 *
 * `kind` says where "secret" comes from, and adds members of its own: see kind.h and token.h.
 * A record of an unknown kind is never used. An owner of "" is no owner.
 */
#pragma once

#include "vault/vault.h"

#define CREDENTIAL_NAME_SIZE 65
#define OWNER_SIZE 129

MUST_USE bool credential_check_name(const char *name, struct error *error);
MUST_USE bool owner_check(const char *owner, struct error *error);
/* The tenant `acme` has the owner `acme`, and those that start with `acme/`. */
struct slice owner_tenant(const char *owner);
bool owner_in_tenant(const char *owner, const char *tenant);

/* The record's name in the vault. */
struct credential_key {
    char text[CREDENTIAL_NAME_SIZE + OWNER_SIZE + 1]; /* a mark may come before the owner */
};
struct credential_key credential_key(const char *name, const char *owner);
/* Returns the owner, which points into KEY. */
const char *credential_key_split(const char *key, char name[CREDENTIAL_NAME_SIZE]);

/* Checks what a user asked to store, and makes its record. */
json_t *credential_make(const json_t *request, uint64_t largest_secret, struct error *error);

/* Checks a record's "hosts", and puts a copy in their shortest spelling in their place. */
MUST_USE bool credential_settle_hosts(json_t *record, struct error *error);

/* As vault_get. */
enum record_state credential_get(const struct vault *vault, const char *name, const char *owner,
                                 json_t **record);

/* Describes a credential without its secrets. RECORD is NULL for a damaged one. */
json_t *credential_describe(const char *name, const char *owner, const json_t *record, int64_t now);
