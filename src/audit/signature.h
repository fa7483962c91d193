/* The log_signed line, by which a public key vouches for the lines just before it. */
#pragma once

#include "audit/line.h"

#include <sodium.h>

#define AUDIT_SIGNATURE_EVENT "log_signed"
#define AUDIT_LONGEST_SPAN 1024
/* The base64 of a SubjectPublicKeyInfo, which is also the one line inside its PEM. */
#define AUDIT_PUBLIC_KEY_LENGTH 60

struct audit_public_key {
    unsigned char bytes[crypto_sign_PUBLICKEYBYTES];
    char text[AUDIT_PUBLIC_KEY_LENGTH + 1];
};

/* The lines since the last signature. It keeps the hashes of as many as a signature can cover. */
struct audit_span {
    uint64_t count;
    unsigned char hashes[AUDIT_LONGEST_SPAN][crypto_generichash_BYTES];
};

/* The signing key is derived from KEY, and so lasts as long, and is the same in each replica. */
struct audit_public_key audit_public_key_of(const struct audit_key *key);
/* Finds the first key in TEXT, which may be a PEM file, a line of the log or the bare value. */
MUST_USE bool audit_public_key_find(struct slice text, struct audit_public_key *key);

/* Lines are given without their newlines, here and below. */
void audit_span_add(struct audit_span *span, struct slice line);
/*
 * Adds the unsigned lines with which END, the end of a log, finishes. It goes back from LAST only
 * as far as each line has a good MAC and is the one that the next follows.
 */
void audit_span_recover(struct audit_span *span, struct slice end, const struct audit_key *key,
                        const struct audit_link *last);

/* As audit_line_write, for the line that signs SPAN. Success empties SPAN. */
MUST_USE bool audit_signature_write(struct buf *out, const struct audit_key *key,
                                    struct audit_link *link, struct audit_span *span);

/* Whether LINE has a signature's name or shape, so that one edit can't make it an ordinary line. */
bool audit_line_is_signature(const struct audit_line *line);

/* Whether TEXT, a line or its first AUDIT_FRONT_SIZE bytes, is named as a signature or as a list of
 * hashes for one. */
#define AUDIT_FRONT_SIZE 128
bool audit_text_is_proof(struct slice text);

struct audit_signature {
    uint64_t lines;
    struct slice digest;
};

/* Checks that KEY signed LINE, and gives what it says of the lines before. */
MUST_USE bool audit_signature_read(const struct audit_line *line,
                                   const struct audit_public_key *key,
                                   struct audit_signature *signature, struct error *error);
/* Whether SPAN ends with the lines that were signed. */
bool audit_signature_covers(const struct audit_signature *signature, const struct audit_span *span);
