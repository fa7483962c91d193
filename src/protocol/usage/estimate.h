/* What calls that have not stated their usage have likely cost, and the most that they can have. */
#pragma once

#include "base/diag.h"

#include <stdbool.h>
#include <stdint.h>

/* No sum can overflow, or be one that a reader of JSON would round. */
#define MOST_TOKENS (UINT64_C(1) << 40)
#define MOST_IN_A_CALL (UINT64_C(1) << 30)
#define MOST_CHOICES 128
#define ASSUMED_LIMIT 32768
#define MOST_IN_AN_IMAGE 50000

/* What the calls that are open have asked for, and what the model has written for them. */
struct open_calls {
    uint64_t count, running; /* on a WebSocket: those asked for, and those that have begun */
    int64_t since;
    uint64_t bytes_up, bytes_down, text_tokens, limit, choices, prompts;
    uint64_t more_input; /* the most that images and a known earlier response add to the bytes */
    bool is_asked, is_answered; /* a whole object has gone each way */
    bool wants_stream, wants_whole, in_background, has_stored_input;
    bool limit_may_not_bind; /* the origin may ignore `limit`, or read a higher one */
    bool may_fill_context;   /* the request's size says nothing of its input's */
};

uint64_t estimate_tokens(uint64_t bytes);
/* The tokens of the text that has been seen. */
uint64_t estimate_text(const struct open_calls *open);
uint64_t estimate_input(const struct open_calls *open);
/* HAS_STOPPED says that the model writes no more after NOW, unless it is in the background. */
uint64_t estimate_output(const struct open_calls *open, int64_t now, bool has_stopped);

/* EMBEDS says that a call may have many inputs, each of which has a context window of its own. */
uint64_t bound_input(const struct open_calls *open, bool embeds);
uint64_t bound_output(const struct open_calls *open);
