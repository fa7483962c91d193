/* HTTP/1.1 on a connection: one leg at a time. */
#include "gateway/link/link.h"

#include "http/wellformed.h"
#include "protocol/socks/socks.h"

#include <stdlib.h>

#define MOST_INTERIM_REPLIES 32

struct h1_leg {
    struct leg leg;
    struct h1_link *link;
    struct h1_parser *parser;
    char method[16]; /* a client's, to parse each reply with */
    unsigned interim_replies;
    bool heard, keeps_alive;
    bool is_last;            /* a head, if only an interim one, has ruled out another message */
    bool sends_body, closes; /* a client's */
    bool chunked, unframed;  /* how what we send ends */
    bool sent_end, opens_tunnel, raw;
};

struct h1_link {
    struct link link;
    struct h1_leg *current;
};

static struct h1_leg *h1_leg_of(struct leg *leg)
{
    return (struct h1_leg *)leg;
}

static void leg_free(struct h1_leg *leg)
{
    leg->link->current = NULL;
    h1_parser_free(leg->parser);
    message_free(&leg->leg.in);
    free(leg);
}

static void expect_reply(struct h1_leg *leg)
{
    const struct head_limits *limits = &worker_limits(leg->link->link.worker)->head;
    h1_parser_free(leg->parser);
    message_free(&leg->leg.in);
    leg->parser = h1_parser_for_response(limits, slice_of(leg->method));
    if (leg->parser == NULL)
        leg_fail(&leg->leg, REASON_OVERLOADED, NULL);
}

/* HTTP/2 needs no length for an empty body, and can have both a length and trailers. */
static void adapt_from_h2(struct head *head, struct slice method)
{
    if (head->has_body && head_find(head, "trailer") != NULL)
        head->has_length = false;
    bool needs_length = head->status != 0 ? http_reply_has_body(method, head->status)
                                          : !http_method_is_safe(head->method);
    if (!head->has_body && needs_length) {
        head->has_length = true;
        head->length = 0;
    }
}

/*
 * An origin that answers without reading a request's body takes it for the start of the next
 * request, credential and all. So the connection is closed after a body that could be one. After
 * any other body it is kept only if one of these methods succeeds, since they have most likely read
 * it.
 */
static bool method_reads_body(const char *method)
{
    return strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0 ||
           strcmp(method, "PATCH") == 0;
}

static void send_socks_answer(struct h1_leg *leg, const struct head *head)
{
    struct link *link = &leg->link->link;
    bool yes = socks_answer(link->socks, head->status, head_value(head, "proxy-status"),
                            stream_output(link->stream));
    leg->keeps_alive = yes && leg->leg.only_logs_in;
    leg->opens_tunnel = yes && !leg->leg.only_logs_in;
    leg->sent_end = true;
    stream_poke(link->stream);
}

static void send_head(struct leg *base, const struct head *head, bool last)
{
    struct h1_leg *leg = h1_leg_of(base);
    struct link *link = &leg->link->link;
    struct head wire = *head;
    bool interim = head->status == 100;
    bool close = false;
    if (link->socks != NULL) {
        send_socks_answer(leg, head);
        return;
    }
    if (head->version == HTTP_2)
        adapt_from_h2(&wire, base->in.head.method);
    wire.version = HTTP_1_1;
    if (link_is_server(link)) {
        wire.version = base->in.head.version;
        leg->opens_tunnel = slice_is(base->in.head.method, "CONNECT") && head->status == 200;
        leg->keeps_alive &= !last && !link->retired;
        close = !leg->keeps_alive && head->status >= 200 && !leg->opens_tunnel;
    } else {
        (void)!slice_to_text(head->method, leg->method, sizeof leg->method);
        leg->sends_body = wire.has_body && (!wire.has_length || wire.length > 0);
        close = leg->closes =
            leg->sends_body && !(base->body_is_inert && method_reads_body(leg->method));
        expect_reply(leg);
    }
    leg->chunked = h1_is_chunked(&wire);
    leg->unframed = wire.has_body && !wire.has_length && !leg->chunked;
    leg->sent_end = !wire.has_body && !interim;
    h1_write_head(stream_output(link->stream), &wire, close);
    stream_poke(link->stream);
}

static void send_data(struct leg *base, struct buf *data)
{
    struct h1_leg *leg = h1_leg_of(base);
    struct stream *stream = leg->link->link.stream;
    if (leg->chunked)
        h1_write_chunk(stream_output(stream), buf_slice(data));
    else if (leg->raw || leg->link->link.socks == NULL) /* A SOCKS refusal has no body. */
        buf_move(stream_output(stream), data);
    buf_free(data);
    stream_poke(stream);
}

static void send_end(struct leg *base, const struct head *trailers)
{
    struct h1_leg *leg = h1_leg_of(base);
    if (leg->chunked)
        h1_write_last_chunk(stream_output(leg->link->link.stream), trailers);
    if (leg->raw)
        stream_finish(leg->link->link.stream, true);
    leg->sent_end = true;
    stream_poke(leg->link->link.stream);
}

static bool has_room(const struct leg *base)
{
    return stream_has_room(((const struct h1_leg *)base)->link->link.stream);
}

static void taken(struct leg *base)
{
    stream_poke(h1_leg_of(base)->link->link.stream);
}

static void go_raw(struct leg *base)
{
    struct h1_leg *leg = h1_leg_of(base);
    leg->raw = base->has_head = true;
    leg->chunked = leg->sent_end = leg->opens_tunnel = leg->keeps_alive = false;
    base->ended = base->peer_quit = false;
    stream_poke(leg->link->link.stream);
}

static enum link_state state_after(const struct h1_leg *leg, bool at_once)
{
    if (!leg->sent_end)
        return at_once || leg->unframed ? LINK_RESET : LINK_TRUNCATED;
    if (leg->opens_tunnel)
        return LINK_TUNNEL;
    bool whole = leg->leg.ended && leg->leg.fault == REASON_NONE;
    return whole && leg->keeps_alive ? LINK_IDLE : LINK_CLOSE;
}

static void release(struct leg *base, bool at_once)
{
    struct h1_leg *leg = h1_leg_of(base);
    struct link *link = &leg->link->link;
    link->state = state_after(leg, at_once);
    /* A request that is cut before it has left must not leave after the cut was confirmed. */
    if (at_once && !link_is_server(link) && buf_len(stream_output(link->stream)) > 0) {
        buf_free(stream_output(link->stream));
        link->state = LINK_RESET;
    }
    leg_free(leg);
    stream_poke(link->stream);
}

static struct h1_leg *leg_new(struct h1_link *link)
{
    static const struct leg_ops ops = {send_head, send_data, send_end, has_room,
                                       taken,     go_raw,    release};
    struct h1_leg *leg = malloc(sizeof *leg);
    if (leg == NULL)
        return NULL;
    *leg = (struct h1_leg){.leg = {.ops = &ops, .fault = REASON_NONE}, .link = link};
    link->current = leg;
    link->link.served++;
    return leg;
}

static void fail(struct h1_leg *leg, enum reason reason, const char *text)
{
    leg->keeps_alive = false;
    leg_fail(&leg->leg, reason, text);
}

/* Interim replies are dropped: they are only hints, and many clients take one for the reply. */
static void on_head(struct h1_leg *leg)
{
    unsigned status = leg->leg.in.head.status;
    bool body_was_read = !leg->sends_body || (!leg->closes && status / 100 == 2);
    leg->is_last |= !h1_parser_keeps_alive(leg->parser);
    leg->keeps_alive = !leg->is_last && status != 101 && body_was_read;
    if (status / 100 != 1 || status == 101)
        leg->leg.has_head = true;
    else if (++leg->interim_replies > MOST_INTERIM_REPLIES)
        fail(leg, REASON_BAD_RESPONSE, "there are too many interim replies");
    else
        expect_reply(leg);
}

static void parse(struct h1_leg *leg, struct buf *input)
{
    h1_take_body(leg->parser, input, &leg->leg.in);
    struct slice rest = buf_slice(input);
    enum h1_event event = H1_HEAD;
    leg->heard = true;
    while (event == H1_HEAD && leg->leg.fault == REASON_NONE) {
        event = h1_parse(leg->parser, &rest, &leg->leg.in);
        if (event == H1_HEAD)
            on_head(leg);
    }
    buf_drop(input, buf_len(input) - rest.len);
    leg->leg.ended = event == H1_END;
    if (leg->leg.ended)
        leg->keeps_alive &= h1_parser_keeps_alive(leg->parser);
    if (event == H1_FAULT) {
        const char *text = NULL;
        enum http_fault fault = h1_parser_fault(leg->parser, &text);
        fail(leg, link_fault_reason(&leg->link->link, fault), text);
    }
}

static void parse_socks(struct h1_leg *leg, struct buf *input)
{
    struct link *link = &leg->link->link;
    struct slice rest = buf_slice(input);
    enum socks_event event = socks_read(link->socks, &rest, stream_output(link->stream));
    buf_drop(input, buf_len(input) - rest.len);
    if (event == SOCKS_MORE)
        return;
    leg->leg.has_head = leg->leg.ended = true;
    leg->leg.only_logs_in = event == SOCKS_ASKS_LOGIN;
    if (!socks_to_head(link->socks, &leg->leg.in.head))
        fail(leg, REASON_OVERLOADED, NULL);
}

/* This runs when no more will be read, and all that was read has been parsed. */
static void on_input_end(struct h1_leg *leg)
{
    struct link *link = &leg->link->link;
    if (stream_end(link->stream) == STREAM_ENDED && leg->parser != NULL &&
        h1_parse_eof(leg->parser)) {
        leg->leg.ended = true;
        return;
    }
    leg->leg.stale = link->served > 1 && !leg->heard;
    fail(leg, link_gone_reason(link), stream_error(link->stream));
}

static void feed(struct h1_leg *leg)
{
    struct link *link = &leg->link->link;
    struct buf *input = stream_input(link->stream);
    enum stream_end end = stream_end(link->stream);
    if (!leg->leg.ended && leg->leg.fault == REASON_NONE && buf_len(input) > 0) {
        if (leg->parser == NULL)
            fail(leg, REASON_BAD_RESPONSE, "the origin spoke before it was asked");
        else if (link->socks != NULL)
            parse_socks(leg, input);
        else if (buf_len(&leg->leg.in.body) == 0)
            parse(leg, input);
    }
    if (!leg->leg.ended && end != STREAM_OPEN && buf_len(input) == 0)
        on_input_end(leg);
    bool deaf = stream_is_deaf(link->stream);
    if (link_is_server(link) && (deaf || end == STREAM_BROKEN))
        fail(leg, REASON_CLIENT_CLOSED, stream_error(link->stream));
    leg->leg.peer_quit = deaf || (end != STREAM_OPEN && (leg->leg.ended || buf_len(input) == 0));
    leg_wake(&leg->leg);
}

/* Either side may close its half alone. What runs inside tells a proper end from a cut. */
static void feed_raw(struct h1_leg *leg)
{
    struct link *link = &leg->link->link;
    struct buf *input = stream_input(link->stream);
    if (buf_len(&leg->leg.in.body) == 0)
        buf_move(&leg->leg.in.body, input);
    leg->leg.ended = stream_end(link->stream) != STREAM_OPEN && buf_len(input) == 0;
    leg->leg.peer_quit = stream_is_deaf(link->stream);
    if (leg->leg.peer_quit && link_is_server(link))
        fail(leg, REASON_CLIENT_CLOSED, NULL);
    leg_wake(&leg->leg);
}

static void start_request(struct h1_link *link)
{
    struct h1_leg *leg = leg_new(link);
    if (leg != NULL)
        leg->parser = h1_parser_for_request(&worker_limits(link->link.worker)->head);
    link->link.state = leg != NULL && leg->parser != NULL ? LINK_RECEIVING_HEAD : LINK_RESET;
}

static void pump_idle(struct h1_link *link)
{
    struct stream *stream = link->link.stream;
    bool has_input = buf_len(stream_input(stream)) > 0;
    if (stream_is_deaf(stream))
        link->link.state = LINK_RESET;
    else if (has_input && link_is_server(&link->link) && !link->link.retired) {
        /* A client that pipelines and does not read must not make us queue without end. */
        if (stream_has_room(stream))
            start_request(link);
    } else if (has_input || link->link.retired || stream_end(stream) != STREAM_OPEN)
        link->link.state = LINK_CLOSE;
}

static void announce(struct h1_link *link)
{
    struct leg *leg = &link->current->leg;
    if (!leg->has_head && leg->fault == REASON_CLIENT_CLOSED) {
        link->link.state = LINK_CLOSE;
    } else if (leg->has_head || leg->fault != REASON_NONE) {
        link->link.state = LINK_BUSY;
        link->link.on_request(link->link.owner, leg);
    }
}

static void pump(struct link *base)
{
    struct h1_link *link = (struct h1_link *)base;
    if (base->state == LINK_IDLE)
        pump_idle(link);
    if (base->state == LINK_RECEIVING_HEAD || base->state == LINK_BUSY)
        (link->current->raw ? feed_raw : feed)(link->current);
    if (base->state == LINK_RECEIVING_HEAD)
        announce(link);
}

static struct leg *open_leg(struct link *base)
{
    struct h1_link *link = (struct h1_link *)base;
    if (base->state == LINK_IDLE && base->served > 0)
        pump_idle(link);
    struct h1_leg *leg = base->state == LINK_IDLE ? leg_new(link) : NULL;
    if (leg == NULL)
        return NULL;
    base->state = LINK_BUSY;
    return &leg->leg;
}

static void expire(struct link *base)
{
    struct h1_link *link = (struct h1_link *)base;
    fail(link->current, REASON_CLIENT_TIMEOUT, "limits.head_timeout passed");
    announce(link);
}

static void free_link(struct link *base)
{
    struct h1_link *link = (struct h1_link *)base;
    ENSURE(base->state != LINK_BUSY);
    if (link->current != NULL)
        leg_free(link->current);
    free(link);
}

struct link *link_h1_new(struct link base)
{
    static const struct link_ops ops = {pump, open_leg, expire, free_link};
    struct h1_link *link = calloc(1, sizeof *link);
    if (link == NULL)
        return NULL;
    link->link = base;
    link->link.ops = &ops;
    return &link->link;
}
