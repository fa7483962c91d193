#include "keeper/api/relay.h"

#include "ipc/call_room.h"

#include <event2/event.h>
#include <stdlib.h>

#define RELAYED_TAG 0x726c7964

struct relayed_call relay_begin(struct relay *relay, const struct ipc_message *message)
{
    return (struct relayed_call){RELAYED_TAG, relay, frontend_incarnation(relay->frontend),
                                 .id = message->id};
}

void relay_send(const struct relayed_call *call, unsigned status, struct slice body)
{
    struct ipc_message reply = {IPC_API_REPLY, call->id, .api_reply = {status, body}};
    if (call->incarnation == frontend_incarnation(call->relay->frontend))
        frontend_send(call->relay->frontend, &reply);
}

void relay_refuse(const struct relayed_call *call, unsigned status, const char *code,
                  const char *message)
{
    json_t *body = api_error(code, message);
    call->relay->reply(call, status, body);
    json_decref(body);
}

static void on_answer(void *context, unsigned status, json_t *body)
{
    struct relayed_call *call = tag_check(context, RELAYED_TAG);
    call->relay->calls--;
    LIST_REMOVE(call, link);
    call->relay->reply(call, status, body);
    buf_free(&call->listed);
    call->tag = 0;
    free(call);
}

/* The front end counts too, but a call may outlast its connection. */
static bool has_room(const struct relay *relay, const char *tenant)
{
    if (tenant[0] == '\0')
        return relay->calls < relay->most_calls;
    size_t own = 0;
    for (const struct relayed_call *at = LIST_FIRST(&relay->under_way); at != NULL;
         at = LIST_NEXT(at, link))
        own += strcmp(at->caller.token.tenant, tenant) == 0;
    return call_room_admits_tenant(own, relay->calls, relay->most_calls);
}

void relay_submit(const struct relayed_call *call, const struct api_request *request)
{
    struct relay *relay = call->relay;
    if (!has_room(relay, call->caller.token.tenant)) {
        relay_refuse(call, 503, "overloaded", relay->overloaded);
        return;
    }
    struct relayed_call *copy = must_alloc(sizeof *copy);
    *copy = *call;
    relay->calls++;
    LIST_INSERT_HEAD(&relay->under_way, copy, link);
    copy->listed = (struct buf){.secret = true, .limit = RELAY_LARGEST_REPLY};
    struct api_request relayed = *request;
    relayed.listed = &copy->listed;
    api_request(relay->keeper, &relayed, on_answer, copy);
}

void relay_close(struct relay *relay)
{
    frontend_turn_off(relay->frontend);
    while (relay->calls > 0)
        ENSURE(event_base_loop(relay->keeper->base, EVLOOP_ONCE) == 0);
    frontend_free(relay->frontend);
}
