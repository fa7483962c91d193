/*
 * Decides which renewals may have a child now. A provider that hangs keeps its slots for as long as
 * the helper waits, so the last slots go only to those who hold few or none.
 */
#pragma once

#include "vault/credential/credential.h"

#define MOST_SLOTS 128

/* Who wants a slot. */
struct claim {
    const char *provider;
    const char *owner;       /* "" for none */
    char tenant[OWNER_SIZE]; /* "" for all the owners that are in no tenant */
    bool is_declared;        /* a token or the policy names the tenant */
};

/* The zero value has all slots free. */
struct slots {
    const struct claim *held[MOST_SLOTS];
    size_t count;
};

bool slots_have_room(const struct slots *slots, const struct claim *claim);
/* There must be room. CLAIM must not change or move until it is released. */
void slots_take(struct slots *slots, const struct claim *claim);
void slots_release(struct slots *slots, const struct claim *claim);
