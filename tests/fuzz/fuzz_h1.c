/* A digit that chooses requests, or replies to one of three methods; then HTTP/1. */
#include "http/trace.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/wire.h"

struct reading {
    const char *method; /* NULL: they are requests */
    struct h1_parser *parser;
    struct message message;
    bool forwards, accepted;
};

static void restart(struct reading *reading)
{
    static const struct head_limits limits = {.size = 512, .fields = 16, .target = 128};
    h1_parser_free(reading->parser);
    message_free(&reading->message);
    reading->parser = reading->method != NULL
                          ? h1_parser_for_response(&limits, slice_of(reading->method))
                          : h1_parser_for_request(&limits);
}

static void check_fields(const struct head *head)
{
    for (size_t i = 0; i < head->count; i++) {
        ENSURE(http_is_token(head->fields[i].name) && http_is_field_value(head->fields[i].value));
        ENSURE(!slice_is_nocase(head->fields[i].name, "content-length"));
    }
}

static void conclude(struct reading *reading, struct buf *outcome)
{
    struct message *message = &reading->message;
    ENSURE(!message->head.has_body || !message->head.has_length ||
           message->head.length == buf_len(&message->body));
    /* However a reply was written, what is left of it is well-formed. */
    ENSURE(head_find(&message->head, "transfer-encoding") == NULL);
    struct slice trace_id = head_trace_id(&message->head);
    ENSURE(trace_id.len == 0 || (trace_id.len == 32 && text_is_word(trace_id, "")));
    ENSURE(http_is_field_value(message->head.phrase));
    check_fields(&message->head);
    check_fields(&message->trailers);
    buf_add_sized(outcome, 4, buf_slice(&message->body));
    head_describe(outcome, &message->trailers);
    buf_add_byte(outcome, h1_parser_keeps_alive(reading->parser));
    if (reading->forwards && !slice_is(slice_of(reading->method), "CONNECT"))
        wire_check_forwarding(message, reading->method);
    reading->accepted = true;
    restart(reading);
}

static bool read_piece(struct reading *reading, struct slice piece, struct buf *outcome)
{
    for (;;) {
        enum h1_event event = h1_parse(reading->parser, &piece, &reading->message);
        if (event == H1_MORE || event == H1_FAULT)
            return event == H1_MORE;
        if (event == H1_HEAD)
            head_describe(outcome, &reading->message.head);
        else
            conclude(reading, outcome);
    }
}

static void read_messages(struct pieces *pieces, void *context, struct buf *outcome)
{
    struct reading *reading = context;
    bool ok = true;
    reading->forwards = pieces->largest == 0;
    restart(reading);
    for (struct slice piece; ok && pieces_next(pieces, &piece);)
        ok = read_piece(reading, piece, outcome);
    if (ok && h1_parse_eof(reading->parser))
        conclude(reading, outcome);
    buf_add_text(outcome, ok ? "more" : "fault");
}

bool fuzz_h1(struct slice input)
{
    static const char *const methods[] = {NULL, "GET", "HEAD", "CONNECT"};
    struct reading reading = {.method = methods[fuzz_choose(&input, COUNT_OF(methods))]};
    struct buf outcome = {0};
    fuzz_any_split(read_messages, &reading, input, &outcome);
    h1_parser_free(reading.parser);
    message_free(&reading.message);
    buf_free(&outcome);
    return reading.accepted;
}
