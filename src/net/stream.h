/*
 * A connected socket with buffers and up to two layers of TLS (the second for a tunnel inside a TLS
 * connection to a proxy). Its owner is told whenever something may have changed, always from the
 * event loop and never from inside one of these calls, and may free the stream then.
 */
#pragma once

#include "base/buf.h"

#include <openssl/types.h>

struct event_base;
struct share;
struct stream;

enum stream_end {
    STREAM_OPEN,
    STREAM_ENDED,  /* in order: by close_notify, or by FIN where there is no TLS */
    STREAM_BROKEN, /* by a reset, a TLS error, or FIN without close_notify */
};

/* Owns FD, even when it fails. Reading pauses while WINDOW bytes of input wait. */
struct stream *stream_new(struct event_base *base, int fd, size_t window);
/* Closes the socket at once. Takes NULL. */
void stream_free(struct stream *stream);

void stream_watch(struct stream *stream, void (*on_change)(void *owner), void *owner);
/* From now on, SHARE pays for the work of the stream and its owner, which may wait for it. */
void stream_join(struct stream *stream, struct share *share);
/* Has the stream flushed and its owner told, from the loop. */
void stream_poke(struct stream *stream);

/* Plaintext. Follow a change to either buffer with stream_flush or stream_poke. */
struct buf *stream_input(struct stream *stream);
struct buf *stream_output(struct stream *stream);
/* Writes what the socket will take, and reads again if there is room. */
void stream_flush(struct stream *stream);

/* Output that the socket has yet to take. */
size_t stream_backlog(const struct stream *stream);
/* Whether the backlog is small enough to add to. */
bool stream_has_room(const struct stream *stream);

/* Whether more input can come. What came before the end stays in the buffer. */
enum stream_end stream_end(const struct stream *stream);
/* Whether the peer takes no more. Output is then discarded; input may still be read. */
bool stream_is_deaf(const struct stream *stream);
/* Why it broke, in a library's words. */
const char *stream_error(const struct stream *stream);
/* Whether it broke for want of a client certificate. In TLS 1.3 that follows the handshake. */
bool stream_certificate_was_refused(const struct stream *stream);
/* Whether the socket has input, or an end, that the loop has yet to see. */
bool stream_has_news(const struct stream *stream);

/*
 * Starts TLS with SSL, which the stream now owns. Input not yet taken counts as the handshake's
 * first bytes, and output not yet sent goes before it.
 */
void stream_start_tls(struct stream *stream, SSL *ssl);
/* Whether the handshake that was started last has succeeded. */
bool stream_is_secure(const struct stream *stream);
/* The innermost layer, or NULL. */
SSL *stream_tls(const struct stream *stream);

/* Sends FIN after the output, and before that close_notify if the output is WHOLE. */
void stream_finish(struct stream *stream, bool whole);
/* Makes stream_free discard what the kernel has queued and send a reset. */
void stream_reset_on_free(struct stream *stream);
