#include "ipc/console.h"

#include "ipc/messages.h"

#define STATUS_WIDTH 2

void console_frame_write(struct buf *out, const struct console_frame *frame)
{
    buf_add_number(out, sizeof frame->id, frame->id);
    buf_add_number(out, STATUS_WIDTH, frame->status);
    ipc_list_add(out, frame->token);
    ipc_list_add(out, frame->method);
    ipc_list_add(out, frame->target);
    ipc_list_add(out, frame->body);
    ipc_list_add(out, frame->peer);
    ipc_list_add(out, frame->idempotency_key);
}

bool console_frame_take(struct slice *input, struct console_frame *frame)
{
    struct slice rest = *input;
    if (!slice_take_number(&rest, sizeof frame->id, &frame->id) ||
        !slice_take_number(&rest, STATUS_WIDTH, &frame->status) ||
        !ipc_list_next(&rest, &frame->token) || !ipc_list_next(&rest, &frame->method) ||
        !ipc_list_next(&rest, &frame->target) || !ipc_list_next(&rest, &frame->body) ||
        !ipc_list_next(&rest, &frame->peer) || !ipc_list_next(&rest, &frame->idempotency_key))
        return false;
    *input = rest;
    return true;
}
