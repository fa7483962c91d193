#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>

/* Under AddressSanitizer each allocation is a block of its own, so that overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
#define BLOCK_SIZE 0
#else
#define BLOCK_SIZE 1000 /* With its header, the most that glibc caches for each thread. */
#endif

struct arena_block {
    struct arena_block *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

static char *take(struct arena *arena, size_t size, size_t alignment)
{
    struct arena_block *block = arena->blocks;
    size_t at = block != NULL ? (block->used + alignment - 1) & ~(alignment - 1) : 0;
    if (block == NULL || at > block->size || size > block->size - at) {
        size_t room = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        block = room < SIZE_MAX / 2 ? malloc(sizeof *block + room) : NULL;
        if (block == NULL)
            return NULL;
        block->next = arena->blocks;
        block->size = room;
        arena->blocks = block;
        at = 0;
    }
    block->used = at + size;
    return block->bytes + at;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    char *memory = take(arena, size, alignof(max_align_t));
    return memory != NULL ? memset(memory, 0, size) : NULL;
}

bool arena_copy(struct arena *arena, struct slice bytes, struct slice *copy)
{
    char *memory = take(arena, bytes.len + 1, 1);
    if (memory == NULL)
        return false;
    if (bytes.len > 0)
        memcpy(memory, bytes.ptr, bytes.len);
    memory[bytes.len] = '\0';
    *copy = slice_make(memory, bytes.len);
    return true;
}

void *arena_must_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t total = 0;
    ENSURE(!__builtin_mul_overflow(count, size, &total));
    void *memory = arena_alloc(arena, total);
    ENSURE(memory != NULL);
    return memory;
}

char *arena_must_text(struct arena *arena, struct slice bytes)
{
    char *text = arena_must_alloc(arena, bytes.len + 1, 1);
    if (bytes.len > 0)
        memcpy(text, bytes.ptr, bytes.len);
    return text;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        explicit_bzero(block->bytes, block->used);
        free(block);
    }
}
