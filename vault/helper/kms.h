/* Has a key management service decrypt the master key, as an entry of the key file describes. */
#pragma once

#include "src/base/json.h"

/* Reads the roots that ENTRY's servers are checked against. Call it before confinement. */
json_t *kms_read_trust(const json_t *entry, struct error *error);
/* Puts the "plaintext", as base64, into RESULT. */
MUST_USE bool kms_decrypt(const json_t *entry, json_t *trust, json_t *result, struct error *error);
