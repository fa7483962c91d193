/*
 * Before a rekey, asks each other replica whether its own key file gives the new master key. Only
 * the key's id travels. A replica that has the key holds it until the rekey comes.
 *
 *   meta "rekey"          {"v": 1, "round", "master_key": the id}
 *   meta "rekey/MEMBER"   {"v": 1, "round", "replica", "has_key", "detail"?}
 */
#pragma once

#include "keeper/core/keeper.h"

#define KEY_CHECK_RECORD "rekey"

/* One rekey's question. The zero value has not been asked. */
struct key_check {
    char round[17];
    char *asked; /* the members that had a lease then */
    int64_t began_at;
};

enum key_check_state {
    KEY_CHECK_WAITING,
    KEY_CHECK_PASSED,
    KEY_CHECK_FAILED,
};

/* Call this under the write lock, again and again while it is waiting. It may start a commit. */
enum key_check_state key_check_run(struct key_check *check, struct keeper *keeper,
                                   const struct master *next, struct error *error);
void key_check_free(struct key_check *check);

/* A replica's answers to such questions. */
struct key_answers *key_answers_new(struct keeper *keeper);
/* Answers the question that the vault now shows. */
void key_answers_give(struct key_answers *answers);
/* Stops reading the key file, and returns whether that has ended. */
bool key_answers_stop(struct key_answers *answers);
void key_answers_free(struct key_answers *answers);
