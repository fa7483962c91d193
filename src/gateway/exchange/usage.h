/* Shows a model call's bytes to its meter as they pass, and charges what the meter has counted. */
#pragma once

#include "gateway/exchange/exchange.h"

/* Each does nothing unless the exchange has a meter. */
void usage_note_request(struct exchange *exchange, struct slice sent);
/* DECODED has just come out of the reply's filter, and the client has yet to get it. */
void usage_note_reply(struct exchange *exchange, struct slice decoded);
/* Counts what is left as the exchange ends, however it does. */
void usage_settle(struct exchange *exchange);

/* The result points into the exchange. */
struct ipc_usage usage_describe(const struct exchange *exchange);
