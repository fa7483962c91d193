/* The ways in which masking reads a text onto a sieve's stack. */
#pragma once

#include "inspect/mask/charset.h"
#include "inspect/sieve.h"

/*
 * A secret may itself hold what looks like an escape, so text is read in up to five ways. The
 * middle three drop every backslash, which covers \/, \" and JSON within JSON alike.
 */
enum reading {
    READ_PLAIN,
    READ_JSON,
    READ_JSON_AND_URL,
    READ_NESTED, /* HTML's escapes too, and whatever an escape yields is read again */
    READ_URL,    /* which finds the backslashes that a secret ends with, or consists of */
    READING_COUNT
};

/* Pushes PART of TEXT in one READING. The stack has a sink. */
void readings_push_one(struct sieve_stack *stack, struct slice text, struct run part,
                       enum reading reading);
/* Searches PART of TEXT in each reading that it needs. The stack has a sink. */
void readings_locate(struct sieve_stack *stack, enum charset charset, struct slice text,
                     struct run part);
/*
 * Pushes enough of ASCII RUN for a stack with no sink to find whatever readings_locate would.
 * That leaves out backslashes, so each value must have been added without its own too.
 * Escapes nest as deep as POPPED bytes.
 */
void readings_push(struct sieve_stack *stack, struct slice run, size_t popped);
