/* What changes in a message as it passes. None of it is anything that policy has judged. */
#pragma once

#include "gateway/keyring.h"
#include "policy/judge.h"

struct rewrite {
    const struct verdict *verdict;
    bool for_approval; /* drop what the digest leaves out, so that it can carry nothing */
    /* The names of the places where credentials go, which the client may not fill. */
    struct head reserved_fields, reserved_keys;
    uint64_t revision; /* of the keyring that those came from; 0 before they are filled */
};

/* Whether clients usually put their own authentication in this field, or under this query key. */
bool rewrite_is_auth_field(struct slice name);
bool rewrite_is_auth_key(struct slice key);

void rewrite_free(struct rewrite *rewrite);
MUST_USE bool rewrite_reserve(struct rewrite *rewrite, const struct credential *credential);

/*
 * Fills OUT, which is empty and borrows from REQUEST, with the head that the origin gets.
 * CREDENTIAL is NULL, or has been reserved.
 */
MUST_USE bool rewrite_request(const struct rewrite *rewrite, const struct head *request,
                              const struct endpoint *to, const struct credential *credential,
                              struct head *out);
void rewrite_request_trailers(const struct rewrite *rewrite, struct head *trailers);
/* For a reply's head, and for its trailers. */
void rewrite_response(const struct rewrite *rewrite, struct head *response);
