#include "sandbox/net/route.h"

#include "sandbox/net/loopback.h"

/* A client that pins the address which it has looked up asks for the stand-in. */
static bool is_stand_in(const struct stub *stub, const struct address *address)
{
    return (stub->stand_in_count > 0 && address_same_host(address, &stub->stand_ins[0])) ||
           stub_find_name(stub, address) != NULL;
}

static bool is_granted(const struct names *names, struct slice host, uint16_t port, bool is_connect)
{
    struct endpoint to = {.port = port, .plain = true};
    if (!host_parse(host, &to.host))
        return false;
    struct mention mention = ruleset_mention(&names->profile->rules, &to);
    to.plain = !is_connect;
    return mention.named &&
           (mention.granted || ruleset_mention(&names->profile->rules, &to).granted);
}

static void choose(struct route *route, const struct stub *stub)
{
    const struct head *head = &route->message.head;
    struct slice host;
    uint16_t port = 0;
    route->is_connect = slice_is(head->method, "CONNECT");
    route->is_last = route->is_connect || head_find(head, "upgrade") != NULL;
    route->is_own = stub->names != NULL &&
                    (route->is_connect || slice_is_nocase(head->scheme, "http")) &&
                    authority_split(head->authority, &host, &port) &&
                    (loopback_parse(host, stub->names->own_name, &route->address) ||
                     is_stand_in(stub, &route->address));
    route->address.port = port != 0 ? port : scheme_port(!route->is_connect);
    route->is_granted =
        route->is_own && is_granted(stub->names, host, route->address.port, route->is_connect);
}

enum route_step route_next(struct route *route, const struct stub *stub,
                           const struct head_limits *limits, struct slice input)
{
    if (route->parser == NULL) {
        route->parser = h1_parser_for_request(limits);
        route->taken = 0;
    }
    if (route->parser == NULL)
        return ROUTE_LOST;
    struct slice rest = slice_skip(input, route->is_in_body ? 0 : route->taken);
    enum h1_event event = h1_parse(route->parser, &rest, &route->message);
    route->taken = input.len - rest.len;
    if (event == H1_FAULT)
        return ROUTE_LOST;
    if (event == H1_HEAD) {
        route->is_in_body = true;
        choose(route, stub);
        return ROUTE_REQUEST;
    }
    buf_free(&route->message.body);
    if (event == H1_END) {
        route_free(route);
        return ROUTE_BODY;
    }
    return route->is_in_body && route->taken > 0 ? ROUTE_BODY : ROUTE_WAIT;
}

void route_write_for_origin(const struct route *route, struct slice head, struct buf *out)
{
    struct slice target = route->message.head.target;
    buf_add(out, slice_cut(&head, ' '));
    buf_add_text(out, slice_starts(target, "/") ? " " : " /");
    buf_add(out, target);
    buf_add(out, slice_skip(head, slice_search(head, SLICE(" HTTP/"))));
}

void route_free(struct route *route)
{
    h1_parser_free(route->parser);
    message_free(&route->message);
    route->parser = NULL;
    route->message = (struct message){0};
    route->is_in_body = false;
}
