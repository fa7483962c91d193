/* Signatures as SSH writes them: the algorithm's name, and then its own bytes. */
#pragma once

#include "protocol/ssh/key.h"

/* Returns NULL unless NAME is an algorithm for the key BLOB. */
const struct ssh_algorithm *ssh_algorithm_find(struct slice name, struct slice blob);

MUST_USE bool ssh_sign(EVP_PKEY *key, const struct ssh_algorithm *algorithm, struct slice data,
                       struct buf *out);
/* Whether the key BLOB made SIGNATURE of DATA. */
MUST_USE bool ssh_verify(struct slice blob, struct slice data, struct slice signature);
