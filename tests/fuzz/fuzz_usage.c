/* Digits for the format, for a WebSocket and for the ending; a line of request; and the reply. */
#include "base/json_reader.h"
#include "protocol/usage/include_usage.h"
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
    struct usage_chunk_remover remover = {0};
    struct buf passed = {0};
    usage_meter_use_bounds(meter, call->request.len % 2 == 0);
    usage_meter_request(meter, call->request, 0);
    for (struct slice piece; pieces_next(pieces, &piece);) {
        uint64_t earlier = sum->total;
        usage_meter_reply(meter, piece, 1000);
        ENSURE(sum->total >= earlier);
        usage_chunk_remove(&remover, piece, false, &passed);
    }
    usage_chunk_remove(&remover, SLICE(""), true, &passed);
    usage_meter_finish(meter, call->ending, 1000);
    ENSURE(sum->total >= sum->input && sum->total >= sum->output && sum->total <= INT64_MAX);
    ENSURE(fuzz_is_printable(slice_of(sum->model)));
    buf_printf(outcome, "%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %s",
               sum->is_estimated || sum->total == 0 ? "unstated" : "exact", sum->input, sum->output,
               sum->total, sum->model);
    buf_move(outcome, &passed);
    usage_meter_free(meter);
}

/* An edited request is sound, asks for its usage, and needs no second edit. */
static void edit_request(struct slice request)
{
    struct buf edited = {0};
    struct buf again = {0};
    if (include_usage_add(request, &edited) && buf_len(&edited) > 0) {
        struct json_reader reader = {.text = buf_slice(&edited)};
        while (json_reader_next(&reader).kind != JSON_TOKEN_END)
            continue;
        ENSURE(reader.fault == NULL);
        struct slice options = json_member_text(buf_slice(&edited), "stream_options");
        ENSURE(slice_is(json_member_text(options, "include_usage"), "true"));
        ENSURE(include_usage_add(buf_slice(&edited), &again) && buf_len(&again) == 0);
    }
    buf_free(&edited);
}

bool fuzz_usage(struct slice input)
{
    struct buf outcome = {0};
    struct call call = {.format = (enum usage_format)(USAGE_ANTHROPIC + fuzz_choose(&input, 4))};
    call.is_websocket = fuzz_choose(&input, 2) == 1;
    call.ending = (enum usage_ending)fuzz_choose(&input, 3);
    call.request = slice_cut(&input, '\n');
    edit_request(call.request);
    fuzz_any_split(read_call, &call, input, &outcome);
    bool accepted = slice_starts(buf_slice(&outcome), "exact");
    buf_free(&outcome);
    return accepted;
}
