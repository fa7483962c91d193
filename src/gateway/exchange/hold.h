/* Holds a request's body in `up.ready`, for a stage that must see it before anything is sent. */
#pragma once

#include "gateway/exchange/exchange.h"

/* Answers `Expect: 100-continue`, once. */
void exchange_invite_body(struct exchange *exchange);
/* Waits until up.ready has the whole body, or more than MOST of it has been pulled. */
enum step exchange_hold_some(struct exchange *exchange, uint64_t most);
/* Waits for the whole body, and refuses one that passes limits.held_body. */
enum step exchange_hold_whole(struct exchange *exchange);
/* Also removes any content coding, so that the origin gets the very bytes that are judged. */
enum step exchange_hold_decoded(struct exchange *exchange);
/* The same for a rule or a person that only reads. S3's aws-chunked hides no byte, and so stays. */
enum step exchange_hold_readable(struct exchange *exchange);
/* Appends the whole held body to OUT without its content coding, which is a known one. */
enum reason exchange_decode_held(struct exchange *exchange, struct buf *out);
/*
 * Whether the whole held body lacks the coding that it is labelled with. GIVEN then has what a
 * decoder would give before it failed.
 */
bool exchange_held_is_mislabelled(const struct exchange *exchange, struct buf *given);
/* Whether a header field called NAME vouches for the exact bytes of the body. */
bool field_is_checksum(struct slice name);
/* Takes BODY in place of the one that is held whole. */
void exchange_replace_body(struct exchange *exchange, struct buf *body);
