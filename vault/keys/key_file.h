/*
 * Reads a key file. It has one or more entries, the newest last. An entry is a key, as
 * "vaultproxy-key-v1:HEX", or a JSON object that names a command or a KMS from which keys come.
 */
#pragma once

#include "src/base/json.h"
#include "vault/keys/master.h"

#define KEY_FILE_PREFIX "vaultproxy-key-v1:"
#define KEY_FILE_MOST_KEYS 8

struct event_base;
struct key_reading;

/* A list lives in key_memory. */
struct key_list {
    size_t count;
    uint8_t keys[KEY_FILE_MOST_KEYS][KEY_SIZE];
    bool is_indirect; /* an entry names a command or a KMS */
    bool has_failed;  /* an entry gave no key, and `failure` says why; the others still count */
    struct error failure;
};

/* KEYS is only lent. */
typedef void key_file_done(void *context, const struct key_list *keys);

/*
 * Reads PATH and, if WITH_NEXT, also the next key beside it. DONE is called once, from the loop,
 * and the reading is then freed.
 */
struct key_reading *key_file_start(struct event_base *base, const char *path, bool with_next,
                                   key_file_done *done, void *context);
/* Kills the command under way and starts no other. DONE is still called. */
void key_file_cancel(struct key_reading *reading);

/* Reads PATH, and waits for that. Free the list with sodium_free. */
struct key_list *key_file_read(const char *path);
/* Calls VISIT with each `token_file` that PATH names. It runs nothing. */
void key_file_visit_tokens(const char *path, void (*visit)(void *context, const char *path),
                           void *context);
