/*
 * Two digits: we are the client; the frames are raw. Unless they are raw, each is a type, flags, a
 * stream and a payload up to the next '|', and a head's payload is lines of NAME, a tab and VALUE.
 */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/wire.h"

#include <nghttp2/nghttp2.h>

#define LONGEST_LITERAL 126

/* A client asks with these, on streams 1, 3 and 5. */
static const char *const methods[] = {"GET", "HEAD", "POST"};

struct session {
    bool is_client, is_flawed, accepted;
};

static void add_frame(struct buf *out, struct slice header, struct slice payload)
{
    buf_add_number(out, 3, payload.len);
    buf_add_number(out, 1, fuzz_choose(&header, 16));
    buf_add_number(out, 1, fuzz_choose(&header, 64));
    buf_add_number(out, 4, fuzz_choose(&header, 256));
    buf_add(out, payload);
}

static void add_literals(struct buf *out, struct slice lines)
{
    while (lines.len > 0) {
        struct slice value = slice_cut(&lines, '\n');
        buf_add_byte(out, 0x40); /* a literal that enters the table */
        buf_add_sized(out, 1, slice_head(slice_cut(&value, '\t'), LONGEST_LITERAL));
        buf_add_sized(out, 1, slice_head(value, LONGEST_LITERAL));
    }
}

static void add_frames(struct buf *out, struct slice script)
{
    while (script.len > 0) {
        struct slice frame = slice_cut(&script, '|');
        struct buf block = {0};
        bool has_fields = slice_starts(frame, "1") || slice_starts(frame, "9");
        if (has_fields)
            add_literals(&block, slice_skip(frame, 3));
        add_frame(out, frame, has_fields ? buf_slice(&block) : slice_skip(frame, 3));
        buf_free(&block);
    }
}

static void begin(struct wire *wire, bool is_client)
{
    struct buf preface = {0};
    wire_open(wire, PROTOCOL_H2, !is_client, true);
    for (size_t i = 0; is_client && i < COUNT_OF(methods); i++)
        (void)wire_ask(wire, methods[i]);
    wire_feed(wire, SLICE(""));
    buf_add_text(&preface, is_client ? "" : NGHTTP2_CLIENT_MAGIC);
    add_frames(&preface, SLICE("400"));
    wire_feed(wire, buf_slice(&preface));
    buf_free(&preface);
}

/* Whether the frames include RST_STREAM or GOAWAY. */
static bool has_objection(struct slice rest)
{
    struct slice frame;
    (void)!slice_take_prefix(&rest, NGHTTP2_CLIENT_MAGIC);
    for (uint64_t size;
         slice_take_number(&rest, 3, &size) && slice_take(&rest, size + 6, &frame);) {
        if (slice_at(frame, 0) == NGHTTP2_RST_STREAM || slice_at(frame, 0) == NGHTTP2_GOAWAY)
            return true;
    }
    return false;
}

static void describe(struct buf *outcome, const struct leg *leg)
{
    buf_printf(outcome, "%d %d %d\n", leg->has_head, leg->ended, leg->fault);
    head_describe(outcome, &leg->in.head);
    buf_add_sized(outcome, 4, buf_slice(&leg->in.body));
    head_describe(outcome, &leg->in.trailers);
}

static void use_leg(struct session *session, struct leg *leg, size_t index, bool is_whole)
{
    struct message reply = {.head = {.status = 200, .has_body = true}, .body = leg->in.body};
    if (leg->ended && leg->fault == REASON_NONE && is_whole) {
        wire_check_forwarding(&leg->in, session->is_client ? methods[index] : NULL);
        session->accepted = true;
    }
    leg->ops->taken(leg);
    if (!session->is_client && leg->has_head)
        wire_send(leg, &reply);
}

/* What follows an error or a GOAWAY depends on whether we have acted on it, so it may differ. */
static void read_frames(struct pieces *pieces, void *context, struct buf *outcome)
{
    struct session *session = context;
    struct wire wire;
    struct slice sent = pieces->rest;
    bool is_whole = pieces->largest == 0;
    begin(&wire, session->is_client);
    for (struct slice piece; pieces_next(pieces, &piece);)
        wire_feed(&wire, piece);
    if (is_whole)
        session->is_flawed = has_objection(sent) ||
                             has_objection(buf_slice(stream_output(wire.stream))) ||
                             wire.leg_count != wire.link->served;
    for (size_t i = 0; i < wire.leg_count; i++)
        session->is_flawed |= is_whole && wire.legs[i]->fault != REASON_NONE;
    for (size_t i = 0; i < wire.leg_count; i++) {
        if (!session->is_flawed)
            describe(outcome, wire.legs[i]);
        use_leg(session, wire.legs[i], i, is_whole);
    }
    wire_feed(&wire, SLICE(""));
    wire_close(&wire);
}

bool fuzz_h2(struct slice input)
{
    struct session session = {.is_client = fuzz_choose(&input, 2)};
    struct buf frames = {0};
    struct buf outcome = {0};
    (fuzz_choose(&input, 2) ? buf_add : add_frames)(&frames, input);
    fuzz_any_split(read_frames, &session, buf_slice(&frames), &outcome);
    buf_free(&frames);
    buf_free(&outcome);
    return session.accepted;
}
