/* HTTP/2 on a connection: the session, and the lives of its legs. */
#include "gateway/link/h2.h"

#include "config.h"

#include <malloc.h>
#include <sodium.h>
#include <stdlib.h>

#define MOST_STREAMS 128

struct h2_leg *h2_leg_find(const struct h2_link *link, int32_t id)
{
    struct h2_leg *leg = nghttp2_session_get_stream_user_data(link->session, id);
    ENSURE(leg == NULL || leg->tag == H2_LEG_TAG);
    return leg;
}

struct h2_leg *h2_leg_new(struct h2_link *link)
{
    struct h2_leg *leg = calloc(1, sizeof *leg);
    if (leg == NULL)
        return NULL;
    leg->leg.ops = &h2_leg_ops;
    leg->leg.fault = REASON_NONE;
    leg->tag = H2_LEG_TAG;
    leg->link = link;
    leg->reused = link->link.served++ > 0;
    /* If there are more legs than the first, they have been marked already. */
    if (!LIST_EMPTY(&link->legs))
        leg->leg.shared = LIST_FIRST(&link->legs)->leg.shared = true;
    LIST_INSERT_HEAD(&link->legs, leg, in_link);
    link->leg_count++;
    return leg;
}

void h2_leg_settle(struct h2_leg *leg)
{
    if (leg->held || !leg->closed)
        return;
    LIST_REMOVE(leg, in_link);
    leg->link->leg_count--;
    message_free(&leg->leg.in);
    buf_free(&leg->out);
    head_free(&leg->trailers);
    leg->tag = 0;
    free(leg);
}

static void hold(struct h2_leg *leg)
{
    leg->held = true;
    leg->link->held_count++;
    leg->link->link.state = LINK_BUSY;
}

void h2_leg_announce(struct h2_leg *leg)
{
    struct link *link = &leg->link->link;
    if (!link_is_server(link) || leg->heard)
        return;
    leg->heard = true;
    hold(leg);
    link->on_request(link->owner, &leg->leg);
}

void h2_leg_close(struct h2_leg *leg, enum reason fault, const char *text)
{
    bool is_server = link_is_server(&leg->link->link);
    bool delivered = leg->sent_end && buf_len(&leg->out) == 0;
    if (leg->id != 0)
        (void)nghttp2_session_set_stream_user_data(leg->link->session, leg->id, NULL);
    leg->closed = leg->leg.peer_quit = true;
    leg->leg.holding = false;
    buf_free(&leg->out);
    if (!(leg->leg.ended || leg->window.end_waits) || (is_server && !delivered))
        leg_fail(&leg->leg, fault, text);
    leg_wake(&leg->leg);
    /* A request that nghttp2 refused is still logged. */
    if (is_server && !leg->heard && fault == REASON_BAD_REQUEST)
        h2_leg_announce(leg);
    else
        h2_leg_settle(leg);
}

static void die(struct h2_link *link, enum reason fault, const char *text)
{
    link->dead = true;
    struct h2_leg *next = LIST_FIRST(&link->legs);
    while (next != NULL) {
        struct h2_leg *leg = next;
        next = LIST_NEXT(leg, in_link);
        if (leg->closed)
            continue;
        leg->leg.stale = leg->reused && !leg->heard && fault == REASON_UPSTREAM_CLOSED;
        leg->leg.unseen = leg->id == 0;
        h2_leg_close(leg, fault, text);
    }
}

static bool write_frames(struct h2_link *link)
{
    struct stream *stream = link->link.stream;
    for (;;) {
        if (!stream_has_room(stream))
            stream_flush(stream);
        if (!stream_has_room(stream))
            return true;
        const uint8_t *bytes = NULL;
        ssize_t count = nghttp2_session_mem_send(link->session, &bytes);
        if (count <= 0)
            return count == 0;
        buf_add(stream_output(stream), slice_make(bytes, (size_t)count));
    }
}

/* Says GOAWAY, and reads no more. */
static void give_up(struct h2_link *link, uint32_t code, enum reason fault, const char *text)
{
    (void)nghttp2_session_terminate_session(link->session, code);
    (void)write_frames(link);
    die(link, fault, text);
}

static void read_frames(struct h2_link *link)
{
    struct link *base = &link->link;
    struct buf *input = stream_input(base->stream);
    struct slice bytes = buf_slice(input);
    /* A server takes no new work from a client that is not reading its answers. */
    if (bytes.len == 0 || (link_is_server(base) && !stream_has_room(base->stream)))
        return;
    ssize_t result = nghttp2_session_mem_recv(link->session, (const uint8_t *)bytes.ptr, bytes.len);
    buf_free(input);
    if (result >= 0)
        return;
    /* The rest are our limits and nghttp2's own, whose codes vary with its version. */
    bool flooded = result != NGHTTP2_ERR_BAD_CLIENT_MAGIC && result != NGHTTP2_ERR_NOMEM;
    base->fault = link_fault_reason(base, HTTP_FAULT_SYNTAX);
    if (flooded && link_is_server(base))
        base->fault = REASON_TOO_MANY_FRAMES;
    give_up(link, flooded ? NGHTTP2_ENHANCE_YOUR_CALM : NGHTTP2_PROTOCOL_ERROR, base->fault,
            flooded ? "the peer sent a flood of frames" : nghttp2_strerror((int)result));
}

static void exchange_frames(struct h2_link *link)
{
    struct link *base = &link->link;
    struct stream *stream = base->stream;
    if (base->retired && !link->said_goodbye && (link_is_server(base) || link->leg_count == 0)) {
        link->said_goodbye = true;
        (void)nghttp2_submit_goaway(link->session, NGHTTP2_FLAG_NONE,
                                    nghttp2_session_get_last_proc_stream_id(link->session),
                                    NGHTTP2_NO_ERROR, NULL, 0);
    }
    read_frames(link);
    if (link->dead)
        return;
    bool wrote = write_frames(link);
    bool input_over = stream_end(stream) != STREAM_OPEN && buf_len(stream_input(stream)) == 0;
    if (!wrote || input_over || (link_is_server(base) && stream_is_deaf(stream)))
        die(link, link_gone_reason(base), stream_error(stream));
    else if (!nghttp2_session_want_read(link->session) &&
             !nghttp2_session_want_write(link->session))
        die(link, link_fault_reason(base, HTTP_FAULT_SYNTAX), "the HTTP/2 connection failed");
    else if (buf_len(stream_input(stream)) > 0 && stream_has_room(stream))
        stream_poke(stream);
}

static void pump(struct link *base)
{
    struct h2_link *link = h2_link_of(base);
    if (!link->dead)
        exchange_frames(link);
    if (link->held_count > 0)
        base->state = LINK_BUSY;
    else if (link->dead)
        base->state = LINK_CLOSE;
    else
        base->state = link->receiving_head ? LINK_RECEIVING_HEAD : LINK_IDLE;
}

static struct leg *open_leg(struct link *base)
{
    struct h2_link *link = h2_link_of(base);
    uint32_t allowed =
        nghttp2_session_get_remote_settings(link->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    if (link->dead || !nghttp2_session_check_request_allowed(link->session) ||
        link->leg_count >= size_min(allowed, MOST_STREAMS))
        return NULL;
    struct h2_leg *leg = h2_leg_new(link);
    if (leg == NULL)
        return NULL;
    leg->out.secret = true;
    hold(leg);
    return &leg->leg;
}

static void expire(struct link *base)
{
    base->fault = REASON_CLIENT_TIMEOUT;
    give_up(h2_link_of(base), NGHTTP2_ENHANCE_YOUR_CALM, base->fault, NULL);
    stream_poke(base->stream);
}

static void free_link(struct link *base)
{
    struct h2_link *link = h2_link_of(base);
    ENSURE(link->held_count == 0);
    die(link, link_gone_reason(base), NULL);
    nghttp2_session_del(link->session);
    link->tag = 0;
    free(link);
}

/* nghttp2 keeps copies of the heads that it sends, credentials and all. */
static void wiping_free(void *block, void *unused)
{
    (void)unused;
    if (block != NULL)
        sodium_memzero(block, malloc_usable_size(block));
    free(block);
}

static void *plain_malloc(size_t size, void *unused)
{
    (void)unused;
    return malloc(size);
}

static void *plain_calloc(size_t count, size_t size, void *unused)
{
    (void)unused;
    return calloc(count, size);
}

static void *wiping_realloc(void *block, size_t size, void *unused)
{
    void *moved = malloc(size);
    if (moved != NULL && block != NULL) {
        memcpy(moved, block, size_min(size, malloc_usable_size(block)));
        wiping_free(block, unused);
    }
    return moved;
}

static bool start_session(struct h2_link *link)
{
    const struct limits *limits = worker_limits(link->link.worker);
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_mem wiping = {NULL, plain_malloc, wiping_free, plain_calloc, wiping_realloc};
    bool ok = nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0;
    if (ok) {
        h2_set_receive_callbacks(callbacks);
        h2_set_send_callbacks(callbacks);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_no_closed_streams(options, 1);
#if NGHTTP2_VERSION_NUM >= 0x013200
        /* Real peers send blanks around a value. They are trimmed, as in HTTP/1.1. */
        nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, 1);
#endif
        /* nghttp2 would refuse replies that can be tidied, so h2_receive.c checks them instead. */
        nghttp2_option_set_no_http_messaging(options, !link_is_server(&link->link));
        nghttp2_option_set_peer_max_concurrent_streams(options, MOST_STREAMS);
        nghttp2_option_set_max_send_header_block_length(
            options, 2 * (limits->head.size + limits->secret_size));
#ifdef HAVE_MAX_CONTINUATIONS
        nghttp2_option_set_max_continuations(options,
                                             flood_most_continuation_reads(limits->head.size));
#endif
#ifdef HAVE_RESET_RATE_LIMIT
        /* This older limit gives no credit for replies, so h2_flood.c does its job. */
        nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
#endif
        ok = (link_is_server(&link->link)
                  ? nghttp2_session_server_new2(&link->session, callbacks, link, options)
                  : nghttp2_session_client_new3(&link->session, callbacks, link, options,
                                                &wiping)) == 0;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return ok;
}

/*
 * A stream's window reopens only as its bytes leave for the other side, which is what bounds
 * memory. The connection's window is wide open, so that one stalled stream cannot stall the others.
 */
static bool send_settings(struct h2_link *link)
{
    const struct limits *limits = worker_limits(link->link.worker);
    size_t window = limits->body_buffer - worker_window(link->link.worker) / 2;
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MOST_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, (uint32_t)size_min(window, INT32_MAX)},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)limits->head.size},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    size_t count = COUNT_OF(settings) - link_is_server(&link->link);
    return nghttp2_submit_settings(link->session, NGHTTP2_FLAG_NONE, settings, count) == 0 &&
           nghttp2_session_set_local_window_size(link->session, NGHTTP2_FLAG_NONE, 0, 1 << 30) == 0;
}

struct link *link_h2_new(struct link base)
{
    static const struct link_ops ops = {pump, open_leg, expire, free_link};
    struct h2_link *link = calloc(1, sizeof *link);
    if (link == NULL)
        return NULL;
    link->link = base;
    link->link.ops = &ops;
    link->tag = H2_LINK_TAG;
    link->opened = clock_steady();
    if (!start_session(link) || !send_settings(link)) {
        free_link(&link->link);
        return NULL;
    }
    return &link->link;
}
