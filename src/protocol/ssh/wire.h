/* The data types of RFC 4251, section 5. */
#pragma once

#include "base/buf.h"

#include <openssl/bn.h>

#define SSH_WIDTH 4
#define SSH_LARGEST_RSA_BITS 8192
#define SSH_LARGEST_MPINT (SSH_LARGEST_RSA_BITS / 8 + 1)

MUST_USE static inline bool ssh_take(struct slice *rest, struct slice *string)
{
    return slice_take_sized(rest, SSH_WIDTH, string);
}

MUST_USE static inline bool ssh_take_word(struct slice *rest, const char *word)
{
    struct slice string;
    return ssh_take(rest, &string) && slice_is(string, word);
}

static inline void ssh_add(struct buf *out, struct slice string)
{
    buf_add_sized(out, SSH_WIDTH, string);
}

/* Appends INNER as a string, and frees it. */
static inline void ssh_add_buf(struct buf *out, struct buf *inner)
{
    ssh_add(out, buf_slice(inner));
    out->failed |= inner->failed;
    buf_free(inner);
}

/* Returns a positive number, or NULL. */
static inline BIGNUM *ssh_take_mpint(struct slice *rest)
{
    struct slice bytes;
    if (!ssh_take(rest, &bytes) || bytes.len == 0 || bytes.len > SSH_LARGEST_MPINT ||
        slice_at(bytes, 0) >= 0x80)
        return NULL;
    return BN_bin2bn((const uint8_t *)bytes.ptr, (int)bytes.len, NULL);
}

static inline void ssh_add_mpint(struct buf *out, const BIGNUM *number)
{
    uint8_t bytes[SSH_LARGEST_MPINT];
    int size = number != NULL ? BN_num_bits(number) / 8 + 1 : 0;
    if (size == 0 || size > SSH_LARGEST_MPINT || BN_bn2binpad(number, bytes, size) != size)
        out->failed = true;
    else
        ssh_add(out, slice_make(bytes, (size_t)size));
}
