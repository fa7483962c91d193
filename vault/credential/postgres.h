/*
 * A credential for postgres:// destinations has a "user", and no place in a request. What follows
 * the '?' of those destinations is kept in "sslmode" and "require_auth", and holds for them all.
 */
#pragma once

#include "src/base/json.h"

bool credential_is_for_postgres(const json_t *record);

/* Checks such a record, and takes the options off its "hosts". Any other must lack its members. */
MUST_USE bool credential_settle_postgres(json_t *record, struct error *error);
