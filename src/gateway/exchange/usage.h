/* Shows a model call's bytes to its meter as they pass, and charges what the meter has counted. */
#pragma once

#include "gateway/exchange/exchange.h"

/* Each does nothing unless the exchange has a meter. */
void usage_note_request(struct exchange *exchange, struct slice sent);
/* Whether the origin has a whole call that will cost tokens, and has yet to say how many. */
bool usage_is_awaited(const struct exchange *exchange);
/* Counts what is left as the exchange ends, however it does. */
void usage_settle(struct exchange *exchange);

/*
 * For a model call only. Has the meter read the reply after DECODER, which it takes and which may
 * be NULL, and before `down.filter`: a tenant chooses its secrets, and so what masking would hide.
 * Fails when memory has run out.
 */
MUST_USE bool usage_watch_reply(struct exchange *exchange, struct filter *decoder);

/* The result points into the exchange. */
struct ipc_usage usage_describe(const struct exchange *exchange);
