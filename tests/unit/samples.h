/* Seeded test data, and encoders to check our decoders against. The caller frees the results. */
#pragma once

#include "base/buf.h"
#include "http/coding.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SAMPLE_ALNUM "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

void sample_seed(uint64_t seed);
size_t sample_below(size_t bound);
/* Appends COUNT characters of ALPHABET, or any bytes if it is NULL. */
void sample_add(struct buf *out, const char *alphabet, size_t count);

void sample_compress(struct buf *out, enum coding coding, struct slice plain);
/* WINDOW_BITS is as deflateInit2 takes it. */
void sample_deflate(struct buf *out, int window_bits, struct slice plain);

void assert_same(struct slice actual, struct slice expected);
