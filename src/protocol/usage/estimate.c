#include "protocol/usage/estimate.h"

/* The manual gives these. English takes about four bytes for a token, and code three. */
#define BYTES_PER_TOKEN 3
#define MS_PER_HIDDEN_TOKEN 10
#define ASSUMED_STORED_INPUT 100000
#define LONGEST_OUTPUT 131072
#define CONTEXT_WINDOW 1050000

/* Both keep a product of counts within 64 bits. */
#define MOST_CALLS 65536
#define MOST_ANSWERS (UINT64_C(1) << 24)

static uint64_t calls_of(const struct open_calls *open)
{
    return larger(smaller(open->count, MOST_CALLS), 1);
}

static uint64_t answers_of(const struct open_calls *open)
{
    uint64_t prompts = larger(smaller(open->prompts, MOST_CALLS), 1);
    return smaller(calls_of(open) * prompts * larger(open->choices, 1), MOST_ANSWERS);
}

uint64_t estimate_tokens(uint64_t bytes)
{
    return (bytes + BYTES_PER_TOKEN - 1) / BYTES_PER_TOKEN;
}

uint64_t estimate_text(const struct open_calls *open)
{
    return open->is_answered ? open->text_tokens : estimate_tokens(open->bytes_down);
}

uint64_t estimate_input(const struct open_calls *open)
{
    return estimate_tokens(open->bytes_up) + (open->has_stored_input ? ASSUMED_STORED_INPUT : 0);
}

uint64_t estimate_output(const struct open_calls *open, int64_t now, bool has_stopped)
{
    uint64_t limit = (open->limit > 0 ? open->limit : ASSUMED_LIMIT) * answers_of(open);
    /* A model's reasoning shows only as time. */
    uint64_t elapsed = now > open->since ? (uint64_t)(now - open->since) : 0;
    uint64_t hidden = smaller(elapsed / MS_PER_HIDDEN_TOKEN * answers_of(open), bound_output(open));
    uint64_t so_far = larger(estimate_text(open), hidden);
    return has_stopped && !open->in_background ? so_far : larger(so_far, limit);
}

/* No token of text is shorter than a byte. */
uint64_t bound_input(const struct open_calls *open, bool embeds)
{
    uint64_t windows = CONTEXT_WINDOW * calls_of(open);
    uint64_t most = open->bytes_up + (open->may_fill_context ? windows : open->more_input);
    return embeds || open->prompts > 1 ? most : smaller(most, windows);
}

uint64_t bound_output(const struct open_calls *open)
{
    bool binds = open->limit > 0 && !open->limit_may_not_bind;
    return (binds ? open->limit : larger(open->limit, LONGEST_OUTPUT)) * answers_of(open);
}
