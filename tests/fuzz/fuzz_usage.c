/* Digits for the format, for a WebSocket and for the ending; a line of request; and the reply. */
#include "protocol/usage/meter.h"
#include "tests/fuzz/fuzz.h"

#include <inttypes.h>

struct call {
    enum usage_format format;
    bool is_websocket;
    enum usage_ending ending;
    struct slice request;
};

static void read_call(struct pieces *pieces, void *context, struct buf *outcome)
{
    const struct call *call = context;
    struct usage_meter *meter = usage_meter_new(call->format, call->request, call->is_websocket);
    ENSURE(meter != NULL);
    const struct usage *sum = usage_meter_sum(meter);
    usage_meter_request(meter, call->request, 0);
    for (struct slice piece; pieces_next(pieces, &piece);) {
        uint64_t earlier = sum->total;
        usage_meter_reply(meter, piece, 1000);
        ENSURE(sum->total >= earlier);
    }
    usage_meter_finish(meter, call->ending, 1000);
    ENSURE(sum->total >= sum->input && sum->total >= sum->output && sum->total <= INT64_MAX);
    ENSURE(fuzz_is_printable(slice_of(sum->model)));
    buf_printf(outcome, "%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %s",
               sum->is_estimated || sum->total == 0 ? "unstated" : "exact", sum->input, sum->output,
               sum->total, sum->model);
    usage_meter_free(meter);
}

bool fuzz_usage(struct slice input)
{
    struct buf outcome = {0};
    struct call call = {.format = (enum usage_format)(USAGE_ANTHROPIC + fuzz_choose(&input, 4))};
    call.is_websocket = fuzz_choose(&input, 2) == 1;
    call.ending = (enum usage_ending)fuzz_choose(&input, 3);
    call.request = slice_cut(&input, '\n');
    fuzz_any_split(read_call, &call, input, &outcome);
    bool accepted = slice_starts(buf_slice(&outcome), "exact");
    buf_free(&outcome);
    return accepted;
}
