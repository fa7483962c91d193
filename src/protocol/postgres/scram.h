/* The client's side of SCRAM-SHA-256 (RFC 5802, RFC 7677), with tls-server-end-point (RFC 5929). */
#pragma once

#include "base/buf.h"

#include <sodium/crypto_auth_hmacsha256.h>

#define SCRAM_HASH_SIZE crypto_auth_hmacsha256_BYTES
#define SCRAM_MOST_ITERATIONS 1000000

/* The zero value is empty. */
struct scram {
    crypto_auth_hmacsha256_state keyed; /* with the password */
    struct buf binding;                 /* the GS2 header, and then any channel's data */
    struct buf nonce;
    struct buf transcript; /* the RFC's AuthMessage, as far as it is known */
    uint64_t iterations_left;
    uint8_t last[SCRAM_HASH_SIZE], salted[SCRAM_HASH_SIZE], server_signature[SCRAM_HASH_SIZE];
};

struct scram_options {
    struct slice user, password, nonce;
    struct slice end_point; /* the hash of the server's certificate; empty without TLS */
    bool binds;             /* the server has offered to bind to it */
};

/* Writes the client's first message. */
void scram_start(struct scram *scram, const struct scram_options *options, struct buf *out);
/* Reads the server's first message. */
MUST_USE bool scram_read_challenge(struct scram *scram, struct slice text, struct error *error);
/* Does about a millisecond of the hashing that was asked for. Returns whether all is done. */
MUST_USE bool scram_work(struct scram *scram);
/* Then this writes the client's last message. */
void scram_write_proof(struct scram *scram, struct buf *out);
/* Whether the server's last message proves that it knows the password too. */
MUST_USE bool scram_verify(const struct scram *scram, struct slice text);
/* Wipes it. */
void scram_free(struct scram *scram);
