#include "gateway/link/link.h"

#include "net/share.h"
#include "net/tls.h"

struct link *link_new(struct worker *worker, struct stream *stream, enum protocol protocol,
                      void (*on_request)(void *owner, struct leg *leg), void *owner)
{
    if (protocol == PROTOCOL_ANY)
        protocol = tls_chose_h2(stream_tls(stream)) ? PROTOCOL_H2 : PROTOCOL_H1;
    struct link base = {.worker = worker,
                        .stream = stream,
                        .protocol = protocol,
                        .fault = REASON_NONE,
                        .on_request = on_request,
                        .owner = owner};
    return protocol == PROTOCOL_H2 ? link_h2_new(base) : link_h1_new(base);
}

void link_free(struct link *link)
{
    if (link != NULL)
        link->ops->free(link);
}

void link_retire(struct link *link)
{
    link->retired = true;
    stream_poke(link->stream);
}

bool leg_gather(struct leg *leg, struct stream *stream)
{
    size_t before = buf_len(&leg->in.body);
    buf_move(&leg->in.body, stream_input(stream));
    if (buf_len(&leg->in.body) == before)
        return false;
    leg->ops->taken(leg);
    return true;
}

void leg_wake(struct leg *leg)
{
    if (leg->waker != NULL)
        task_wake(leg->waker);
}

void leg_fail(struct leg *leg, enum reason fault, const char *text)
{
    if (leg->fault == REASON_NONE) {
        leg->fault = fault;
        leg->fault_text = text;
    }
    leg_wake(leg);
}

enum reason link_fault_reason(const struct link *link, enum http_fault fault)
{
    static const enum reason of_request[] = {
        [HTTP_FAULT_SYNTAX] = REASON_BAD_REQUEST,
        [HTTP_FAULT_HEAD_SIZE] = REASON_HEAD_TOO_LARGE,
        [HTTP_FAULT_TARGET_SIZE] = REASON_TARGET_TOO_LONG,
        [HTTP_FAULT_MEMORY] = REASON_OVERLOADED,
    };
    bool ours = link_is_server(link) || fault == HTTP_FAULT_MEMORY;
    return ours ? of_request[fault] : REASON_BAD_RESPONSE;
}

enum reason link_gone_reason(const struct link *link)
{
    if (stream_certificate_was_refused(link->stream))
        return REASON_CLIENT_CERT_NEEDED;
    return link_is_server(link) ? REASON_CLIENT_CLOSED : REASON_UPSTREAM_CLOSED;
}
