/* Dispatches calls to the control API, apart from any socket. docs/reference/control-api.md
 * describes it. */
#pragma once

#include "keeper/api/control_token.h"
#include "keeper/core/keeper.h"

/* The callback only borrows BODY. */
typedef void api_done(void *context, unsigned status, json_t *body);

/* Makes a call as the user PEER, and calls DONE once, from the loop. The arguments are copied. */
void api_call(struct keeper *keeper, uid_t peer, struct slice method, struct slice target,
              struct slice body, api_done *done, void *context);

struct api_request {
    uid_t peer;                         /* for a caller on this machine */
    struct control_token control_token; /* for any other: only routes of its scopes are open */
    struct slice method, target, body;
    struct slice idempotency_key; /* from the header field; may be empty */
    /*
     * Unless this is NULL, a long listing's earlier items are written here in steps, and DONE gets
     * only the last ones. It must last until then.
     */
    struct buf *listed;
};
/* As api_call, for any caller. */
void api_request(struct keeper *keeper, const struct api_request *request, api_done *done,
                 void *context);

/* Writes BODY to OUT as JSON, with the items in the request's LISTED before its own. */
void api_write_body(struct buf *out, const struct buf *listed, const json_t *body);
/* Makes the body of a refusal. */
json_t *api_error(const char *code, const char *message);
