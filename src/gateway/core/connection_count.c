#include "gateway/core/connection_count.h"

#include "base/table.h"

#include <pthread.h>
#include <stdlib.h>

/* All the connections that are counted under one key share this. */
struct connection_slot {
    uint64_t taken;
    size_t key_length;
    char key[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table counts;

static struct slice key_of(const struct connection_slot *slot)
{
    return slice_make(slot->key, slot->key_length);
}

struct connection_slot *connection_slot_take(struct slice key, uint64_t limit)
{
    pthread_mutex_lock(&lock);
    struct connection_slot *slot = table_get(&counts, key);
    if (slot == NULL && limit > 0) {
        slot = must_alloc(sizeof *slot + key.len);
        slot->key_length = key.len;
        memcpy(slot->key, key.ptr, key.len);
        table_put(&counts, key, slot);
    }
    if (slot != NULL && slot->taken < limit)
        slot->taken++;
    else
        slot = NULL;
    pthread_mutex_unlock(&lock);
    return slot;
}

bool connection_slot_is(const struct connection_slot *slot, struct slice key)
{
    return slot != NULL && slice_equal(key_of(slot), key);
}

bool connection_slot_is_taken(struct slice key)
{
    pthread_mutex_lock(&lock);
    bool is_taken = table_get(&counts, key) != NULL;
    pthread_mutex_unlock(&lock);
    return is_taken;
}

void connection_slot_release(struct connection_slot *slot)
{
    if (slot == NULL)
        return;
    pthread_mutex_lock(&lock);
    if (--slot->taken == 0)
        free(table_remove(&counts, key_of(slot)));
    pthread_mutex_unlock(&lock);
}
