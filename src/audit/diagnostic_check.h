/* Compares the JSON diagnostics in a log with the hashes that its signed lines list. */
#pragma once

#include "audit/proof.h"

/* The zero value is empty. */
struct diagnostic_check {
    struct buf listed;  /* hashes */
    size_t signed_size; /* of `listed`; the rest awaits a signature */
    struct buf found;   /* the diagnostics themselves, each as a hash and a place */
};

/* Takes INPUT's line, which is a diagnostic. Each file's lines come in their order. */
void diagnostic_check_add(struct diagnostic_check *check, const struct audit_input *input);
/* Takes the hashes of a log_diagnostics line. */
void diagnostic_check_list(struct diagnostic_check *check, const struct audit_line *line);
/* Keeps the hashes that were listed since the last call only if ARE_SIGNED. */
void diagnostic_check_settle(struct diagnostic_check *check, bool are_signed);
/*
 * Fails if a listed diagnostic was changed, removed or moved, unless none at all is there. PROOF
 * says whether the log has its two ends, and gets the counts.
 */
MUST_USE bool diagnostic_check_finish(struct diagnostic_check *check, struct audit_proof *proof,
                                      struct error *error);
void diagnostic_check_free(struct diagnostic_check *check);
