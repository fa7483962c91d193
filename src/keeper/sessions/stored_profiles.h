/*
 * The records of profiles that came by the control API, each under NAME/TENANT:
 *
 *   stored_profile:  {"v": 1, "source": YAML or JSON, "updated_at"}
 *
 * The source is compiled for each new session, which then has a copy as with any profile.
 */
#pragma once

#include "policy/config/stored_profile.h"
#include "vault/vault.h"

json_t *stored_profile_make_record(struct slice source);
/* NULL if RECORD is NULL, or of another version. */
const char *stored_profile_source(const json_t *record);
struct profile *stored_profile_compile_record(const json_t *record, const char *name,
                                              const char *tenant, const struct config *config,
                                              struct error *error);

/*
 * The credentials of PROFILE that the policy has not given to its author, as a session's
 * "confined": {NAME: whether its holder must be of the session's tenant}. NULL for the file's.
 */
json_t *stored_profile_confine(const struct profile *profile, const struct config *config);
/* Keeps from a child, whatever its own profile, each credential that is kept from its PARENT. */
void stored_profile_inherit(json_t *session, const json_t *parent);
/* Whether SESSION's "confined" keeps from it whatever HOLDER has under NAME. */
bool stored_profile_excludes(const json_t *session, const char *name, const char *holder);
/* Whether SESSION's "confined" keeps CREDENTIAL, which it has found under NAME, from it. */
bool stored_profile_withholds(const struct vault *vault, const json_t *session, const char *name,
                              const json_t *credential);

/*
 * The profile that NAME means for a session of OWNER: the policy file's, one stored for every
 * owner, or one of the owner's tenant. One that had to be compiled is also put in COMPILED, for the
 * caller to free.
 */
const struct profile *profile_for_owner(const struct vault *vault, const struct config *config,
                                        const char *name, const char *owner,
                                        struct profile **compiled, struct error *error);
