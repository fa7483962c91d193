/*
 * A model call whose client has left. Under a budget of tokens its reply is read on and discarded,
 * so that hanging up does not hide its usage. The exchange keeps the client's leg meanwhile, and so
 * still counts toward the session's limits.
 */
#pragma once

#include "gateway/exchange/exchange.h"

/* Call this when the exchange would end. Returns whether it goes on as such a call instead. */
MUST_USE bool abandoned_begin(struct exchange *exchange);
/* Discards what the origin has sent. The meter must be watching a reply that has a good head. */
enum step abandoned_read(struct exchange *exchange);

/* Takes a Close frame out of a WebSocket's `up.ready`, since it would end the calls before it. */
enum reason abandoned_hold_close(struct exchange *exchange);
/* Once those are sent, this puts the frame back, or answers it and says that the client has left.
 */
enum reason abandoned_take_close(struct exchange *exchange);
