/* How tenants share the room for control calls under way, in the listener and in the keeper. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Answers IPC_CHECK_TOKEN for a tenant's token, in an IPC_API_REPLY whose body is the tenant. */
#define IPC_STATUS_OF_TENANT 100

/*
 * Whether a tenant that has OWN of ALL the calls under way may start another, if there is room for
 * MOST. It leaves twice as much as it takes, and the last eighth is for tokens without a tenant.
 */
static inline bool call_room_admits_tenant(size_t own, size_t all, size_t most)
{
    return all + 2 * own < most - most / 8;
}
