#include "protocol/usage/meter.h"

#include "protocol/usage/estimate.h"
#include "protocol/usage/framing.h"
#include "protocol/usage/members.h"

#include <stdlib.h>

/* What a reply has said of one call. A later number replaces an earlier one. */
struct stated {
    uint64_t numbers[USAGE_NUMBERS], of_steps;
    bool has_input, has_output, is_over, has_failed;
};

/* The object of the reply that is being read. */
struct reply_event {
    char type[32], id[JSON_STREAM_LONGEST];
    uint64_t text, delta, of_steps;
};

struct usage_meter {
    enum usage_format format;
    bool is_websocket, is_free, embeds, has_origins_model, is_finished, uses_bounds;
    const char *binding_limit;
    struct framing request, reply;
    bool starts_call;        /* the client's message that is being read does */
    uint64_t other_messages; /* of the client, any of which an error may be about */
    bool follows_error;      /* the last event was an error that ended a call */
    struct {
        char id[JSON_STREAM_LONGEST];
        uint64_t total;
    } last; /* the latest response on a WebSocket that stated its usage */
    int64_t now, last_heard;
    struct open_calls open;
    struct stated stated;
    struct reply_event event;
    struct usage sum;
};

static void add(uint64_t *sum, uint64_t count)
{
    *sum = smaller(*sum + count, MOST_TOKENS);
}

static bool name_model(struct usage_meter *meter, struct slice name)
{
    return name.len < sizeof meter->sum.model && text_is_word(name, "-_.:/@%+~") &&
           slice_to_text(name, meter->sum.model, sizeof meter->sum.model);
}

static uint64_t unstated_output(const struct usage_meter *meter, bool is_whole)
{
    const struct open_calls *open = &meter->open;
    bool streams = meter->reply.kind == FRAMING_UNKNOWN ? open->wants_stream && !open->wants_whole
                                                        : meter->reply.kind != FRAMING_OBJECT;
    if (is_whole && meter->embeds && estimate_text(open) == 0)
        return 0;
    /* Only a stream stops when its reader leaves. */
    uint64_t likely = estimate_output(open, meter->now, is_whole || streams);
    return meter->uses_bounds ? larger(likely, bound_output(open)) : likely;
}

/* Adds the call that `stated` tells of to the sum. */
static void count_call(struct usage_meter *meter, bool is_whole)
{
    const struct stated *stated = &meter->stated;
    const uint64_t *numbers = stated->numbers;
    uint64_t input = numbers[USAGE_INPUT] + numbers[USAGE_TOOL_INPUT];
    uint64_t output = numbers[USAGE_OUTPUT] + numbers[USAGE_THOUGHTS];
    /* Some servers fill in zeros when nobody asked. On a WebSocket, a call may only warm it up. */
    bool is_blank = input + output + numbers[USAGE_TOTAL] == 0 && !meter->is_websocket;
    bool is_exact = is_whole && stated->has_output && !is_blank;
    bool is_empty_error = stated->has_failed && is_whole && meter->open.text_tokens == 0;
    /* A path can end like a free route's and still reach a model, whose text gives it away. */
    bool is_free = meter->is_free && meter->open.text_tokens == 0;
    if (!is_exact && !is_empty_error && !is_free) {
        if (!stated->has_input)
            input = meter->uses_bounds ? bound_input(&meter->open, meter->embeds)
                                       : estimate_input(&meter->open);
        output = larger(output, unstated_output(meter, is_whole));
        meter->sum.is_estimated = true;
    }
    uint64_t total = input + output + numbers[USAGE_CACHED_BESIDE] + numbers[USAGE_WRITTEN_BESIDE];
    add(&meter->sum.input, input);
    add(&meter->sum.output, output);
    add(&meter->sum.cached, numbers[USAGE_CACHED_INSIDE] + numbers[USAGE_CACHED_BESIDE]);
    add(&meter->sum.cache_write, numbers[USAGE_WRITTEN_INSIDE] + numbers[USAGE_WRITTEN_BESIDE]);
    add(&meter->sum.total, larger(total, larger(numbers[USAGE_TOTAL], stated->of_steps)));
    meter->stated = (struct stated){0};
}

static void note_limit(struct usage_meter *meter, const struct json_value *value)
{
    struct open_calls *open = &meter->open;
    uint64_t number = 0;
    bool is_number = slice_to_number(value->text, MOST_IN_A_CALL, &number);
    if (value->is_string || !slice_is(value->text, "null"))
        open->limit = larger(open->limit, is_number ? number : ASSUMED_LIMIT);
    open->limit_may_not_bind |= number == 0 || !slice_is(value->path, meter->binding_limit);
}

/* An agent on a WebSocket names the response before, whose size is known. */
static void note_stored_input(struct usage_meter *meter, const struct json_value *value)
{
    struct open_calls *open = &meter->open;
    open->has_stored_input = true;
    if (slice_is(value->path, ".previous_response_id") && value->size > 0 &&
        slice_is(value->text, meter->last.id))
        add(&open->more_input, meter->last.total);
    else
        open->may_fill_context = true;
}

/* A URL that the provider follows may lead to a document of many pages. */
static void note_image(struct open_calls *open, struct slice url)
{
    add(&open->more_input, MOST_IN_AN_IMAGE);
    open->may_fill_context |= !slice_starts(url, "data:image/");
}

/* A search for tools finds only those that the request defines. */
static bool is_clients_tool(struct slice type)
{
    static const char *const types[] = {"function",    "custom",      "namespace", "local_shell",
                                        "apply_patch", "tool_search", "shell",     "local"};
    return slice_matches_any(type, slice_is, types, COUNT_OF(types));
}

/* Where a key is repeated, the dearer reading stands. */
static void on_request_value(void *owner, const struct json_value *value)
{
    struct usage_meter *meter = owner;
    struct open_calls *open = &meter->open;
    enum usage_member member = usage_member_of_request(meter->format, value->path);
    uint64_t number = 0;
    if (member == USAGE_LIMIT)
        note_limit(meter, value);
    if (!value->is_string && slice_is(value->text, "null"))
        return;
    bool is_number = slice_to_number(value->text, MOST_IN_A_CALL, &number);
    if (member == USAGE_MODEL && !meter->has_origins_model)
        (void)name_model(meter, value->text);
    else if (member == USAGE_STORED_INPUT)
        note_stored_input(meter, value);
    else if (member == USAGE_IMAGE)
        note_image(open, value->text);
    else if (member == USAGE_PROMPT)
        open->prompts++;
    else if (member == USAGE_CHOICES)
        open->choices =
            larger(open->choices, is_number ? smaller(number, MOST_CHOICES) : MOST_CHOICES);
    else if (member == USAGE_STREAM)
        *(slice_is(value->text, "true") ? &open->wants_stream : &open->wants_whole) = true;
    meter->starts_call |= member == USAGE_TYPE && slice_is(value->text, "response.create");
    open->in_background |= member == USAGE_BACKGROUND && !slice_is(value->text, "false");
    open->may_fill_context |=
        member == USAGE_MEDIA || (member == USAGE_TOOL && !is_clients_tool(value->text));
}

static void on_request_end(void *owner)
{
    struct usage_meter *meter = owner;
    meter->open.is_asked = true;
    if (meter->open.count == 0)
        meter->open.since = meter->now;
}

/* A message that is not even JSON is counted too, since it can draw an error. */
static void on_request_message(void *owner)
{
    struct usage_meter *meter = owner;
    ++*(meter->starts_call ? &meter->open.count : &meter->other_messages);
    meter->starts_call = false;
}

/*
 * Anthropic's first event states the output so far, and not the call's. Google lets a request
 * choose the reply's members, so only the total shows that none is missing.
 */
static bool settles_output(const struct usage_meter *meter, enum usage_member member,
                           struct slice path)
{
    if (member == USAGE_OUTPUT)
        return meter->format != USAGE_GEMINI && !slice_starts(path, ".message.");
    return member == USAGE_TOTAL;
}

static void on_reply_value(void *owner, const struct json_value *value)
{
    struct usage_meter *meter = owner;
    struct reply_event *event = &meter->event;
    enum usage_member member = usage_member_of_reply(meter->format, value->path);
    uint64_t number = 0;
    /* The piece that ended the reply may go on, and must count no more than a later piece would. */
    if (meter->is_finished)
        return;
    if (value->is_string) {
        if (member == USAGE_TEXT)
            *(slice_is(value->path, ".delta") ? &event->delta : &event->text) += value->size;
        else if (member == USAGE_MODEL && !meter->is_finished)
            meter->has_origins_model |= name_model(meter, value->text);
        else if (member == USAGE_ID && value->size < sizeof event->id)
            text_format(event->id, sizeof event->id, "%.*s", SLICE_ARG(value->text));
        else if (member == USAGE_TYPE)
            text_format(event->type, sizeof event->type, "%.*s",
                        SLICE_ARG(slice_head(value->text, sizeof event->type - 1)));
        meter->stated.has_failed |= member == USAGE_ERROR;
    } else if (member <= USAGE_OF_STEP && slice_to_number(value->text, MOST_IN_A_CALL, &number)) {
        if (member == USAGE_OF_STEP)
            add(&event->of_steps, number);
        else
            meter->stated.numbers[member] = number;
        meter->stated.has_input |= member == USAGE_INPUT && number > 0;
        meter->stated.has_output |= settles_output(meter, member, value->path);
    }
}

static void end_running_call(struct usage_meter *meter, const char *id)
{
    struct open_calls *open = &meter->open;
    uint64_t before = meter->sum.total;
    bool is_stated = meter->stated.has_output;
    count_call(meter, true);
    if (is_stated) {
        text_format(meter->last.id, sizeof meter->last.id, "%s", id);
        meter->last.total = meter->sum.total - before;
    }
    open->running -= open->running > 0;
}

/*
 * An error does not say what it is about, so it ends a running call only if nothing else can have
 * drawn it. Returns whether it ends a call of either kind.
 */
static bool take_error(struct usage_meter *meter)
{
    struct open_calls *open = &meter->open;
    if (meter->other_messages > 0) {
        meter->other_messages--;
        return false;
    }
    if (open->count > 0 && open->count == open->running)
        end_running_call(meter, "");
    return open->count > 0;
}

/* Calls on one WebSocket may overlap, so what they asked for is kept until all have ended. */
static void follow_calls(struct usage_meter *meter, struct slice type, const char *id)
{
    struct open_calls *open = &meter->open;
    bool repeats_error = meter->follows_error && slice_is(type, "response.failed");
    meter->follows_error = false;
    if (slice_is(type, "response.created")) {
        open->count = larger(open->count, ++open->running);
        return;
    }
    if (meter->stated.is_over) {
        meter->stated.has_failed |= repeats_error;
        end_running_call(meter, id);
        open->count -= open->count > 0 && !repeats_error;
    } else if (slice_is(type, "error")) {
        meter->follows_error = take_error(meter);
        open->count -= meter->follows_error;
    } else {
        return;
    }
    meter->stated.has_failed = false;
    /* A message that is half sent may be the next call. */
    if (open->count == 0 && meter->request.json.depth == 0)
        *open = (struct open_calls){.since = meter->now};
}

static void on_reply_end(void *owner)
{
    static const char *const last[] = {"message_stop", "response.completed", "response.incomplete",
                                       "response.failed"};
    struct usage_meter *meter = owner;
    const struct reply_event event = meter->event;
    struct slice type = slice_of(event.type);
    meter->event = (struct reply_event){0};
    meter->open.is_answered = true;
    /* The other events of Responses repeat what its deltas have said. */
    add(&meter->open.text_tokens,
        estimate_tokens(event.delta + (slice_starts(type, "response.") ? 0 : event.text)));
    meter->stated.of_steps = larger(meter->stated.of_steps, event.of_steps);
    meter->stated.has_failed |= slice_is(type, "error");
    meter->stated.is_over |= slice_matches_any(type, slice_is, last, COUNT_OF(last));
    if (meter->is_websocket)
        follow_calls(meter, type, event.id);
    else if (meter->stated.is_over || meter->reply.kind == FRAMING_OBJECT)
        usage_meter_finish(meter, USAGE_REPLY_WHOLE, meter->now);
}

static void on_reply_done(void *owner)
{
    struct usage_meter *meter = owner;
    meter->last_heard = meter->now;
    if (meter->is_websocket || meter->is_finished)
        return;
    /* What follows the end must count for nothing, even if it came in the same read. */
    meter->open.bytes_down -= smaller(meter->open.bytes_down, meter->reply.unread);
    usage_meter_finish(meter, USAGE_REPLY_WHOLE, meter->now);
}

struct usage_meter *usage_meter_new(enum usage_format format, struct slice path, bool is_websocket)
{
    static const struct json_events of_request = {on_request_value, on_request_end};
    static const struct json_events of_reply = {on_reply_value, on_reply_end};
    struct usage_meter *meter = malloc(sizeof *meter);
    if (meter == NULL)
        return NULL;
    *meter =
        (struct usage_meter){.format = format,
                             .is_websocket = is_websocket,
                             .is_free = !is_websocket && usage_path_is_free(path),
                             .binding_limit = is_websocket ? "" : usage_binding_limit(format, path),
                             .embeds = usage_path_embeds(path),
                             .request = {.kind = is_websocket ? FRAMING_WEBSOCKET : FRAMING_OBJECT,
                                         .json = {&of_request, meter},
                                         .on_done = on_request_message,
                                         .socket.from_client = true},
                             .reply = {.kind = is_websocket ? FRAMING_WEBSOCKET : FRAMING_UNKNOWN,
                                       .json = {&of_reply, meter},
                                       .on_done = on_reply_done}};
    (void)name_model(meter, usage_model_in_path(path));
    return meter;
}

void usage_meter_free(struct usage_meter *meter)
{
    if (meter == NULL)
        return;
    framing_free(&meter->request);
    framing_free(&meter->reply);
    free(meter);
}

void usage_meter_expect_no_model(struct usage_meter *meter)
{
    meter->is_free = true;
}

void usage_meter_use_bounds(struct usage_meter *meter, bool uses_bounds)
{
    meter->uses_bounds = uses_bounds;
}

void usage_meter_request(struct usage_meter *meter, struct slice bytes, int64_t now)
{
    meter->now = now;
    if (meter->open.bytes_up == 0 && meter->open.count == 0)
        meter->open.since = now;
    add(&meter->open.bytes_up, bytes.len);
    framing_read(&meter->request, bytes);
}

void usage_meter_reply(struct usage_meter *meter, struct slice bytes, int64_t now)
{
    if (meter->is_finished)
        return;
    meter->now = now;
    if (!meter->is_websocket)
        add(&meter->open.bytes_down, bytes.len);
    framing_read(&meter->reply, bytes);
}

void usage_meter_finish(struct usage_meter *meter, enum usage_ending ending, int64_t now)
{
    if (meter->is_finished)
        return;
    meter->is_finished = true;
    meter->now = now;
    if (meter->open.bytes_up == 0 && meter->open.count == 0)
        meter->open.since = now;
    if (meter->is_websocket ? meter->open.count > 0
                            : ending != USAGE_REQUEST_CUT || meter->open.is_asked)
        count_call(meter, !meter->is_websocket && ending == USAGE_REPLY_WHOLE);
}

bool usage_meter_is_waiting(const struct usage_meter *meter)
{
    return !meter->is_finished &&
           (!meter->is_websocket || (meter->open.count > 0 && !meter->reply.has_closed));
}

int64_t usage_meter_last_heard(const struct usage_meter *meter)
{
    return meter->last_heard;
}

void usage_meter_write_pong(struct usage_meter *meter, struct buf *out)
{
    if (meter->reply.has_ping)
        ws_write(out, WS_PONG, true, true, buf_slice(&meter->reply.ping));
    meter->reply.has_ping = false;
}

const struct usage *usage_meter_sum(const struct usage_meter *meter)
{
    return &meter->sum;
}
