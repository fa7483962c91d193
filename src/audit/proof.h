/* Verifies a log by its signatures, with no secret. */
#pragma once

#include "audit/input.h"
#include "audit/signature.h"

struct audit_proof {
    uint64_t lines, signed_lines;
    uint64_t first_seq, last_seq;
    uint64_t first_unsigned_seq; /* 0 if all are signed */
    uint64_t unsigned_tail;      /* how many lines follow the last signature */
    uint64_t diagnostics, signed_diagnostics;
    uint64_t absent_diagnostics; /* signed, and not in the files */
    struct audit_place first_unsigned_diagnostic;
    uint64_t unchecked; /* plain messages, torn lines and the ends of piped gzip */
    uint64_t crashes;   /* runs that another follows with no shutdown between */
    bool has_start;     /* no run of the proxy came before the first line */
    bool ends_with_shutdown;
    bool has_older_run; /* of a version that signed no diagnostics */
    char last_hash[(2 * crypto_hash_sha256_BYTES) + 1]; /* of the last line, with its newline */
};

/*
 * Checks the files at PATHS, in any order, as one chain. It fails if the lines contradict each
 * other or a signature, or if none is signed. Success says only what PROOF does.
 */
MUST_USE bool audit_prove(const struct audit_public_key *key, const char *const *paths,
                          size_t count, struct audit_proof *proof, struct error *error);

/* Whether every line that could be is signed, from the proxy's first start to a shutdown. */
bool audit_proof_is_complete(const struct audit_proof *proof);
