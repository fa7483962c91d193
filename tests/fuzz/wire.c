#include "tests/fuzz/wire.h"

#include "tests/fuzz/fuzz.h"

#include <event2/event.h>

#define MOST_ROUNDS 8

static struct worker *worker_with(bool tight)
{
    static struct settings settings[2];
    static struct worker workers[2];
    struct worker *worker = &workers[tight];
    if (worker->base == NULL) {
        settings[tight].config = fuzz_config("{profiles: {p: {rules: []}}}");
        *worker = (struct worker){
            .tag = WORKER_TAG, .base = event_base_new(), .settings = &settings[tight]};
        if (tight)
            settings[tight].config->limits.head = (struct head_limits){1024, 16, 128};
    }
    return worker;
}

static void on_request(void *owner, struct leg *leg)
{
    struct wire *wire = owner;
    ENSURE(wire->surplus_count < COUNT_OF(wire->surplus));
    if (wire->leg_count < WIRE_MOST_LEGS)
        wire->legs[wire->leg_count++] = leg;
    else
        wire->surplus[wire->surplus_count++] = leg;
}

void wire_open(struct wire *wire, enum protocol protocol, bool is_server, bool tight)
{
    struct worker *worker = worker_with(tight);
    *wire = (struct wire){.stream = stream_new(worker->base, -1, worker_window(worker))};
    wire->link = link_new(worker, wire->stream, protocol, is_server ? on_request : NULL, wire);
    ENSURE(wire->link != NULL);
}

void wire_close(struct wire *wire)
{
    for (size_t i = 0; i < wire->leg_count; i++)
        wire->legs[i]->ops->release(wire->legs[i], i % 2 == 1);
    wire->leg_count = 0;
    if (wire->link->protocol == PROTOCOL_H2) {
        buf_free(stream_input(wire->stream));
        link_retire(wire->link);
        wire->link->ops->pump(wire->link);
        for (size_t i = 0; i < wire->leg_count; i++)
            wire->legs[i]->ops->release(wire->legs[i], true);
    }
    link_free(wire->link);
    stream_free(wire->stream);
}

void wire_feed(struct wire *wire, struct slice bytes)
{
    buf_add(stream_input(wire->stream), bytes);
    wire->link->ops->pump(wire->link);
    while (wire->surplus_count > 0) {
        struct leg *leg = wire->surplus[--wire->surplus_count];
        leg->ops->release(leg, true);
    }
}

static struct leg *open_leg(struct wire *wire)
{
    struct leg *leg = wire->link->ops->open(wire->link);
    ENSURE(leg != NULL);
    on_request(wire, leg);
    return leg;
}

struct leg *wire_ask(struct wire *wire, const char *method)
{
    const struct head request = {.method = slice_of(method),
                                 .scheme = SLICE("https"),
                                 .authority = SLICE("a.test"),
                                 .target = SLICE("/")};
    struct leg *leg = open_leg(wire);
    leg->ops->send_head(leg, &request, false);
    return leg;
}

void wire_send(struct leg *leg, const struct message *message)
{
    leg->ops->send_head(leg, &message->head, false);
    if (!message->head.has_body)
        return;
    struct buf body = {0};
    buf_add(&body, buf_slice(&message->body));
    leg->ops->send_data(leg, &body);
    leg->ops->send_end(leg, &message->trailers);
}

void head_describe(struct buf *out, const struct head *head)
{
    buf_printf(out, "%.*s %.*s %.*s %u\n", SLICE_ARG(head->method),
               SLICE_ARG(head->authority.len > 0 ? head->authority : head->host),
               SLICE_ARG(head->target), head->status);
    for (size_t i = 0; i < head->count; i++) {
        for (size_t at = 0; at < head->fields[i].name.len; at++)
            buf_add_byte(out, (uint8_t)ascii_lower((char)slice_at(head->fields[i].name, at)));
        buf_add_sized(out, 2, head->fields[i].value);
    }
}

static void pass(struct wire *from, struct wire *to)
{
    wire_feed(from, SLICE(""));
    wire_feed(to, buf_slice(stream_output(from->stream)));
    buf_free(stream_output(from->stream));
}

static void converse(struct wire *client, struct wire *server)
{
    for (size_t round = 0; round < MOST_ROUNDS; round++) {
        pass(client, server);
        pass(server, client);
        if (buf_len(stream_output(client->stream)) + buf_len(stream_output(server->stream)) == 0)
            break;
    }
}

static void compare_heads(const struct head *sent, struct head *received)
{
    struct buf texts[2] = {0};
    head_remove(received, "connection");
    head_describe(&texts[0], sent);
    head_describe(&texts[1], received);
    ENSURE_SAME(buf_slice(&texts[0]), buf_slice(&texts[1]));
    buf_free(&texts[0]);
    buf_free(&texts[1]);
}

static void forward(const struct message *message, const char *method, enum protocol protocol)
{
    struct wire client;
    struct wire server;
    wire_open(&client, protocol, false, false);
    wire_open(&server, protocol, true, false);
    if (method == NULL)
        wire_send(open_leg(&client), message);
    else
        (void)wire_ask(&client, method);
    converse(&client, &server);
    ENSURE(server.leg_count == 1);
    if (method != NULL) {
        wire_send(server.legs[0], message);
        converse(&client, &server);
    }
    struct wire *next = method == NULL ? &server : &client;
    struct leg *leg = next->legs[0];
    ENSURE_SAME(slice_of(leg->fault_text), SLICE(""));
    ENSURE(leg->fault == REASON_NONE && leg->ended && buf_len(stream_input(next->stream)) == 0);
    compare_heads(&message->head, &leg->in.head);
    ENSURE_SAME(buf_slice(&message->body), buf_slice(&leg->in.body));
    /* Trailers follow only a body, and in HTTP/1.1 only one without a length. */
    if (message->head.has_body && (protocol == PROTOCOL_H2 || !leg->in.head.has_length))
        compare_heads(&message->trailers, &leg->in.trailers);
    wire_close(&client);
    wire_close(&server);
}

void wire_check_forwarding(struct message *message, const char *method)
{
    struct head *head = &message->head;
    if (slice_is(head->method, "CONNECT") || (method != NULL && head->status < 200))
        return;
    /* As the pipeline does. */
    head_remove_hop_fields(head);
    head->host = SLICE("");
    if (method == NULL) {
        head->scheme = SLICE("https");
        head->authority = SLICE("a.test");
    }
    forward(message, method, PROTOCOL_H1);
    /* The receiver would join them. */
    if (head_count(head, "cookie") > 1)
        head_remove(head, "cookie");
    forward(message, method, PROTOCOL_H2);
}
