#include "protocol/usage/meter.h"

#include "protocol/usage/framing.h"
#include "protocol/usage/members.h"

#include <stdlib.h>

/* The manual gives these five. English takes about four bytes for a token, and code three. */
#define BYTES_PER_TOKEN 3
#define MS_PER_HIDDEN_TOKEN 10
#define ASSUMED_LIMIT 32768
#define LONGEST_OUTPUT 131072
#define ASSUMED_STORED_INPUT 100000

/* No sum can overflow, or be one that a reader of JSON would round. */
#define MOST_TOKENS (UINT64_C(1) << 40)
#define MOST_IN_A_CALL (UINT64_C(1) << 30)
#define MOST_CHOICES 128

/* What the calls that are open have asked for, and what the model has written for them. */
struct open_calls {
    uint64_t count, running; /* on a WebSocket: those asked for, and those that have begun */
    int64_t since;
    uint64_t bytes_up, bytes_down, text_tokens, limit, choices;
    bool is_asked, is_answered; /* a whole object has gone each way */
    bool wants_stream, wants_whole, in_background, has_stored_input;
};

/* What a reply has said of one call. A later number replaces an earlier one. */
struct stated {
    uint64_t numbers[USAGE_NUMBERS], of_steps;
    bool has_input, has_output, is_over, has_failed;
};

/* The object of the reply that is being read. */
struct reply_event {
    char type[32];
    uint64_t text, delta, of_steps;
};

struct usage_meter {
    enum usage_format format;
    bool is_websocket, is_free, embeds, has_origins_model, is_finished;
    struct framing request, reply;
    bool starts_call;        /* the client's message that is being read does */
    uint64_t other_messages; /* of the client, any of which an error may be about */
    int64_t now;
    struct open_calls open;
    struct stated stated;
    struct reply_event event;
    struct usage sum;
};

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void add(uint64_t *sum, uint64_t count)
{
    *sum = smaller(*sum + count, MOST_TOKENS);
}

static uint64_t tokens_in(uint64_t bytes)
{
    return (bytes + BYTES_PER_TOKEN - 1) / BYTES_PER_TOKEN;
}

static bool name_model(struct usage_meter *meter, struct slice name)
{
    return name.len < sizeof meter->sum.model && text_is_word(name, "-_.:/@%+~") &&
           slice_to_text(name, meter->sum.model, sizeof meter->sum.model);
}

static uint64_t estimate_output(const struct usage_meter *meter, bool is_whole)
{
    const struct open_calls *open = &meter->open;
    uint64_t calls = larger(open->choices, 1) * larger(smaller(open->count, MOST_CHOICES), 1);
    uint64_t limit = (open->limit > 0 ? open->limit : ASSUMED_LIMIT) * calls;
    uint64_t seen = open->is_answered ? open->text_tokens : tokens_in(open->bytes_down);
    bool streams = meter->reply.kind == FRAMING_UNKNOWN ? open->wants_stream && !open->wants_whole
                                                        : meter->reply.kind != FRAMING_OBJECT;
    if (is_whole && seen == 0 && meter->embeds)
        return 0;
    /*
     * A model's reasoning shows only as time. Only Anthropic's API must be given its limit, so
     * elsewhere a small one may be in a member that the origin ignores.
     */
    uint64_t elapsed = meter->now > open->since ? (uint64_t)(meter->now - open->since) : 0;
    uint64_t most = meter->format == USAGE_ANTHROPIC && open->limit > 0
                        ? limit
                        : larger(limit, LONGEST_OUTPUT * calls);
    uint64_t so_far = larger(seen, smaller(elapsed / MS_PER_HIDDEN_TOKEN * calls, most));
    /* Only a stream stops when its reader leaves. */
    return open->in_background || (!is_whole && !streams) ? larger(so_far, limit) : so_far;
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
            input = tokens_in(meter->open.bytes_up) +
                    (meter->open.has_stored_input ? ASSUMED_STORED_INPUT : 0);
        output = larger(output, estimate_output(meter, is_whole));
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

/* Where a key is repeated, the dearer reading stands. */
static void on_request_value(void *owner, const struct json_value *value)
{
    struct usage_meter *meter = owner;
    struct open_calls *open = &meter->open;
    enum usage_member member = usage_member_of_request(meter->format, value->path);
    uint64_t number = 0;
    if (!value->is_string && slice_is(value->text, "null"))
        return;
    bool is_number = slice_to_number(value->text, MOST_IN_A_CALL, &number);
    if (member == USAGE_MODEL && !meter->has_origins_model)
        (void)name_model(meter, value->text);
    else if (member == USAGE_LIMIT)
        open->limit = larger(open->limit, is_number ? number : ASSUMED_LIMIT);
    else if (member == USAGE_CHOICES)
        open->choices =
            larger(open->choices, is_number ? smaller(number, MOST_CHOICES) : MOST_CHOICES);
    else if (member == USAGE_STREAM)
        *(slice_is(value->text, "true") ? &open->wants_stream : &open->wants_whole) = true;
    meter->starts_call |= member == USAGE_TYPE && slice_is(value->text, "response.create");
    open->in_background |= member == USAGE_BACKGROUND && !slice_is(value->text, "false");
    open->has_stored_input |= member == USAGE_STORED_INPUT;
}

static void on_request_end(void *owner)
{
    struct usage_meter *meter = owner;
    meter->open.is_asked = true;
    if (meter->open.count == 0)
        meter->open.since = meter->now;
    if (meter->is_websocket)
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
        else if (member == USAGE_MODEL)
            meter->has_origins_model |= name_model(meter, value->text);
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

/* Calls on one WebSocket may overlap, so what they asked for is kept until all have ended. */
static void follow_calls(struct usage_meter *meter, struct slice type)
{
    struct open_calls *open = &meter->open;
    if (slice_is(type, "response.created")) {
        open->count = larger(open->count, ++open->running);
        return;
    }
    if (meter->stated.is_over) {
        count_call(meter, true);
        open->running -= open->running > 0;
        open->count -= open->count > 0;
    } else if (!slice_is(type, "error")) {
        return;
    } else if (meter->other_messages > 0) {
        meter->other_messages--;
    } else if (open->count > open->running) {
        open->count--;
    }
    meter->stated.has_failed = false;
    if (open->count == 0)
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
        tokens_in(event.delta + (slice_starts(type, "response.") ? 0 : event.text)));
    meter->stated.of_steps = larger(meter->stated.of_steps, event.of_steps);
    meter->stated.has_failed |= slice_is(type, "error");
    meter->stated.is_over |= slice_matches_any(type, slice_is, last, COUNT_OF(last));
    if (meter->is_websocket)
        follow_calls(meter, type);
    else if (meter->stated.is_over || meter->reply.kind == FRAMING_OBJECT)
        usage_meter_finish(meter, USAGE_REPLY_WHOLE, meter->now);
}

static void on_reply_done(void *owner)
{
    struct usage_meter *meter = owner;
    /* With no whole object the estimate goes by bytes, which only the body's end settles. */
    if (meter->open.is_answered)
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
                             .embeds = usage_path_embeds(path),
                             .request = {.kind = is_websocket ? FRAMING_WEBSOCKET : FRAMING_OBJECT,
                                         .json = {&of_request, meter},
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

const struct usage *usage_meter_sum(const struct usage_meter *meter)
{
    return &meter->sum;
}
