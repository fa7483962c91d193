/* Passes a front end's calls to the control API, and their replies back. */
#pragma once

#include "keeper/api/api.h"
#include "keeper/children/frontend.h"

#include <sys/queue.h>

#define RELAY_LARGEST_REPLY ((size_t)32 << 20)

struct relayed_call;

struct relay {
    struct keeper *keeper;
    struct frontend *frontend;
    size_t calls, most_calls;
    LIST_HEAD(, relayed_call) under_way;
    const char *overloaded; /* the message for a call that finds no room */
    /* Writes the reply's text, and gives it to relay_send. */
    void (*reply)(const struct relayed_call *call, unsigned status, const json_t *body);
    void *owner;
};

/* What the audit log says of a call that came with a control token. */
struct relayed_caller {
    struct control_token token;
    char method[16], path[256];
};

struct relayed_call {
    uint32_t tag;
    struct relay *relay;
    uint64_t incarnation, id;
    struct relayed_caller caller;
    struct buf listed; /* see struct api_request */
    LIST_ENTRY(relayed_call) link;
};

struct relayed_call relay_begin(struct relay *relay, const struct ipc_message *message);
/* Has the API answer CALL, which is copied. Refuses it if too many are under way. */
void relay_submit(const struct relayed_call *call, const struct api_request *request);
void relay_refuse(const struct relayed_call *call, unsigned status, const char *code,
                  const char *message);
/* Does nothing if the process that called has ended. */
void relay_send(const struct relayed_call *call, unsigned status, struct slice body);
/* Ends the process, runs the loop until its calls are over, and frees the front end. */
void relay_close(struct relay *relay);
