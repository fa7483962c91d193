#include "net/stream.h"

#include "net/share.h"
#include "net/tls.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define STREAM_TAG 0x7374726d
#define MOST_LAYERS 2
#define MOST_REPORTS 4
#define RECORD_SIZE 16384
#define RECORD_OVERHEAD 128
#define SHORT_READ 4096

/* Level 0 is the socket's bytes. TLS layer N turns level N into level N + 1 and back. */
struct stream {
    uint32_t tag;
    int fd;
    size_t window;
    struct event *readable, *writable;
    bool reading;
    unsigned reports; /* how often the loop has found it readable since it was last served */
    struct task task;
    void (*on_change)(void *owner);
    void *owner;

    size_t depth;
    bool secure;
    size_t provoked; /* the bytes of output that reading has caused, handshakes aside */
    SSL *layers[MOST_LAYERS];
    bool failed[MOST_LAYERS]; /* OpenSSL allows no write or shutdown after a fatal error */
    struct buf_pair levels[MOST_LAYERS + 1];

    enum stream_end end;
    const char *error;
    bool certificate_refused;
    bool output_lost; /* the peer takes no more, though what it sent may still be read */
    bool finishing, finished;
};

static void break_with(struct stream *stream, const char *error)
{
    if (stream->end == STREAM_OPEN) {
        stream->end = STREAM_BROKEN;
        stream->error = error;
    }
}

static bool is_established(const struct stream *stream, size_t layer)
{
    return layer + 1 < stream->depth || stream->secure;
}

/* An old error would be taken for the next call's. Looking costs far less than clearing. */
static void forget_errors(void)
{
    if (ERR_peek_error() != 0)
        ERR_clear_error();
}

/* OpenSSL declines each request to renegotiate with an alert, which the peer need never read. */
static void note_provoked(struct stream *stream, size_t count)
{
    stream->provoked += count;
    if (stream->provoked > RECORD_SIZE)
        break_with(stream, "the peer keeps asking to renegotiate TLS");
}

static void decrypt(struct stream *stream, size_t layer)
{
    SSL *ssl = stream->layers[layer];
    struct buf *cipher = &stream->levels[layer].in;
    struct buf *plain = &stream->levels[layer + 1].in;
    int result = 1;
    forget_errors();
    if (!is_established(stream, layer))
        result = SSL_do_handshake(ssl);
    stream->secure |= result == 1 && layer + 1 == stream->depth;
    size_t queued = buf_len(&stream->levels[layer].out);
    while (result == 1 && (buf_len(cipher) > 0 || SSL_pending(ssl) > 0)) {
        /*
         * OpenSSL may hold the start of a record. After a long read, room for it all spares the
         * buffer a move. After a short one, a small block is cheaper to allocate.
         */
        bool is_bulk = buf_len(plain) == 0 && buf_len(cipher) > SHORT_READ;
        size_t size = buf_len(cipher) + (size_t)SSL_pending(ssl) + (is_bulk ? RECORD_SIZE : 0);
        size_t count = 0;
        char *room = buf_reserve(plain, size);
        if (room == NULL) {
            break_with(stream, "out of memory");
            return;
        }
        result = SSL_read_ex(ssl, room, size, &count);
        buf_commit(plain, count);
    }
    buf_drop(plain, 0);
    note_provoked(stream, buf_len(&stream->levels[layer].out) - queued);
    int error = result == 1 ? SSL_ERROR_NONE : SSL_get_error(ssl, result);
    stream->failed[layer] |= error == SSL_ERROR_SSL || error == SSL_ERROR_SYSCALL;
    stream->certificate_refused |= error == SSL_ERROR_SSL && tls_certificate_was_refused(ssl);
    if (error == SSL_ERROR_ZERO_RETURN && layer + 1 == stream->depth && stream->end == STREAM_OPEN)
        stream->end = STREAM_ENDED;
    else if (error == SSL_ERROR_ZERO_RETURN)
        stream->error = "the outer TLS connection ended";
    else if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ)
        break_with(stream, tls_error(ssl));
}

static void receive(struct stream *stream)
{
    struct buf *raw = &stream->levels[0].in;
    size_t size = stream->window - buf_len(stream_input(stream));
    char *room = buf_reserve(raw, size);
    ssize_t count = room != NULL ? recv(stream->fd, room, size, 0) : -1;
    int error = room != NULL ? errno : ENOMEM;
    if (count > 0) {
        buf_commit(raw, (size_t)count);
        for (size_t layer = 0; layer < stream->depth; layer++)
            decrypt(stream, layer);
        if (stream->error != NULL)
            break_with(stream, stream->error);
    } else if (count == 0 && stream->depth == 0 && !stream->output_lost) {
        stream->end = STREAM_ENDED;
    } else if (count == 0) {
        break_with(stream, "the connection was closed abruptly");
    } else if (error != EAGAIN && error != EINTR) {
        break_with(stream, strerror(error));
    }
    buf_drop(raw, 0);
}

static void encrypt(struct stream *stream, size_t layer)
{
    SSL *ssl = stream->layers[layer];
    struct buf *plain = &stream->levels[layer + 1].out;
    struct slice bytes = buf_slice(plain);
    if (bytes.len == 0 || !is_established(stream, layer))
        return;
    size_t size = bytes.len + (bytes.len / RECORD_SIZE + 1) * RECORD_OVERHEAD;
    size_t count = 0;
    forget_errors();
    if (stream->failed[layer] || buf_reserve(&stream->levels[layer].out, size) == NULL ||
        SSL_write_ex(ssl, bytes.ptr, bytes.len, &count) != 1) {
        stream->failed[layer] = stream->output_lost = true;
        break_with(stream, tls_error(ssl));
    }
    buf_drop(plain, bytes.len);
}

static void transmit(struct stream *stream)
{
    struct buf *raw = &stream->levels[0].out;
    struct slice bytes = buf_slice(raw);
    if (bytes.len > 0 && !stream->output_lost) {
        ssize_t count = send(stream->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL);
        if (count >= 0)
            buf_drop(raw, (size_t)count);
        else if (errno != EAGAIN && errno != EINTR)
            stream->output_lost = true;
    }
    if (stream->output_lost)
        buf_free(raw);
    if (buf_len(raw) > 0) {
        event_add(stream->writable, NULL);
    } else if (stream->finishing && !stream->finished) {
        stream->finished = true;
        shutdown(stream->fd, SHUT_WR);
    }
}

static bool wants_input(struct stream *stream)
{
    return stream->end == STREAM_OPEN && buf_len(stream_input(stream)) < stream->window;
}

void stream_flush(struct stream *stream)
{
    for (size_t level = 0; level <= stream->depth; level++) {
        /* A buffer that lost some bytes must not send the rest. */
        if (stream->levels[level].out.failed) {
            stream->output_lost = true;
            break_with(stream, "out of memory");
        }
    }
    for (size_t layer = stream->depth; layer > 0; layer--)
        encrypt(stream, layer - 1);
    transmit(stream);

    if (!stream->reading && wants_input(stream))
        stream->reading = event_add(stream->readable, NULL) == 0;
}

static void serve(void *owner)
{
    struct stream *stream = tag_check(owner, STREAM_TAG);
    /* A full window usually empties in the same iteration, so the system call waits until now. */
    if (stream->reports > 0 && !wants_input(stream))
        stream->reading = event_del(stream->readable) != 0;
    else if (stream->reports > 0)
        receive(stream);
    stream->reports = 0;
    stream_flush(stream);
    stream->on_change(stream->owner);
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
    (void)fd;
    struct stream *stream = tag_check(argument, STREAM_TAG);
    /* A socket that waits long for its share would otherwise be reported in every turn. */
    if ((what & EV_READ) != 0 && ++stream->reports > MOST_REPORTS)
        stream->reading = event_del(stream->readable) != 0;
    task_run(&stream->task);
}

struct stream *stream_new(struct event_base *base, int fd, size_t window)
{
    struct stream *stream = calloc(1, sizeof *stream);
    if (stream == NULL) {
        close(fd);
        return NULL;
    }
    stream->tag = STREAM_TAG;
    stream->fd = fd;
    stream->window = window;
    stream->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_event, stream);
    stream->writable = event_new(base, fd, EV_WRITE, on_event, stream);
    stream->task = (struct task){.run = serve, .owner = stream, .event = stream->writable};
    if (stream->readable == NULL || stream->writable == NULL) {
        stream_free(stream);
        return NULL;
    }
    /* We write whole messages, and events must not wait. These fail harmlessly on Unix sockets. */
    const int on = 1;
    const int idle_seconds = 60;
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
    return stream;
}

void stream_free(struct stream *stream)
{
    if (stream == NULL)
        return;
    if (stream->readable != NULL)
        event_free(stream->readable);
    if (stream->writable != NULL)
        event_free(stream->writable);
    task_leave(&stream->task);
    close(stream->fd);
    for (size_t layer = 0; layer < stream->depth; layer++)
        SSL_free(stream->layers[layer]);
    for (size_t level = 0; level <= stream->depth; level++) {
        buf_free(&stream->levels[level].in);
        buf_free(&stream->levels[level].out);
    }
    stream->tag = 0;
    free(stream);
}

void stream_watch(struct stream *stream, void (*on_change)(void *owner), void *owner)
{
    stream->on_change = on_change;
    stream->owner = owner;
    stream_poke(stream);
}

void stream_join(struct stream *stream, struct share *share)
{
    task_join(&stream->task, share);
}

void stream_poke(struct stream *stream)
{
    task_wake(&stream->task);
}

struct buf *stream_input(struct stream *stream)
{
    return &stream->levels[stream->depth].in;
}

struct buf *stream_output(struct stream *stream)
{
    return &stream->levels[stream->depth].out;
}

size_t stream_backlog(const struct stream *stream)
{
    size_t total = 0;
    for (size_t level = 0; level <= stream->depth; level++)
        total += buf_len(&stream->levels[level].out);
    return total;
}

bool stream_has_room(const struct stream *stream)
{
    return stream_backlog(stream) < stream->window / 2;
}

enum stream_end stream_end(const struct stream *stream)
{
    return stream->end;
}

bool stream_is_deaf(const struct stream *stream)
{
    return stream->output_lost;
}

const char *stream_error(const struct stream *stream)
{
    return stream->error != NULL ? stream->error : "the connection was closed";
}

bool stream_certificate_was_refused(const struct stream *stream)
{
    return stream->certificate_refused;
}

bool stream_has_news(const struct stream *stream)
{
    struct pollfd news = {.fd = stream->fd, .events = POLLIN};
    return poll(&news, 1, 0) != 0;
}

void stream_start_tls(struct stream *stream, SSL *ssl)
{
    ENSURE(stream->depth < MOST_LAYERS);
    stream->secure = false;
    if (ssl == NULL || !tls_attach(ssl, &stream->levels[stream->depth])) {
        SSL_free(ssl);
        break_with(stream, "out of memory");
    } else {
        stream->layers[stream->depth++] = ssl;
        decrypt(stream, stream->depth - 1);
    }
    stream_poke(stream);
}

bool stream_is_secure(const struct stream *stream)
{
    return stream->secure;
}

SSL *stream_tls(const struct stream *stream)
{
    return stream->depth > 0 ? stream->layers[stream->depth - 1] : NULL;
}

void stream_finish(struct stream *stream, bool whole)
{
    if (stream->finishing)
        return;
    for (size_t layer = stream->depth; layer > 0; layer--) {
        encrypt(stream, layer - 1);
        if (whole && is_established(stream, layer - 1) && !stream->failed[layer - 1])
            (void)SSL_shutdown(stream->layers[layer - 1]);
    }
    stream->finishing = true;
    stream_flush(stream);
}

void stream_reset_on_free(struct stream *stream)
{
    const struct linger none = {.l_onoff = 1, .l_linger = 0};
    (void)setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &none, sizeof none);
}
