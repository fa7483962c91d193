#include "protocol/usage/include_usage.h"
#include "protocol/usage/json_stream.h"
#include "protocol/usage/meter.h"
#include "protocol/websocket/websocket.h"
#include "tests/unit/samples.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The texts here have apostrophes in place of quotation marks. */
#define EVENT(json) "event: e\ndata: " json "\n\n"
#define START                                                                                      \
    EVENT("{'type':'message_start','message':{'type':'message','model':'c','usage':{"              \
          "'input_tokens':10,'cache_read_input_tokens':200,'cache_creation_input_tokens':30,"      \
          "'output_tokens':1}}}")
#define CHUNK EVENT("{'model':'g','choices':[{'delta':{'content':'123456789'}}],'usage':null}")
#define LONG "Fifty bytes of text, with {braces} and [brackets]."
#define CREATE "{'type':'response.create'}"
#define CREATED "{'type':'response.created','response':{'model':'g','usage':null}}"
#define COMPLETED                                                                                  \
    "{'type':'response.completed','response':{'model':'g','usage':{'input_tokens':20,"             \
    "'input_tokens_details':{'cached_tokens':8},'output_tokens':5,'total_tokens':25}}}"
#define METADATA                                                                                   \
    "{'modelVersion':'m','usageMetadata':{'promptTokenCount':9,'cachedContentTokenCount':4,"       \
    "'candidatesTokenCount':2,'thoughtsTokenCount':30,'totalTokenCount':41}}"

struct call {
    enum usage_format format;
    enum usage_ending ending;
    const char *request, *reply;
    const char *expected; /* the model, input, output, cached, written, total, and ~ if estimated */
    int64_t elapsed;
    const char *path;
    bool uses_bounds;
};

static void add_json(struct buf *out, const char *text)
{
    for (; *text != '\0'; text++)
        buf_add_byte(out, (uint8_t)(*text == '\'' ? '"' : *text));
}

static void assert_sum(const struct usage_meter *meter, const char *expected)
{
    char text[256];
    const struct usage *sum = usage_meter_sum(meter);
    text_format(text, sizeof text,
                "%s %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "%s", sum->model,
                sum->input, sum->output, sum->cached, sum->cache_write, sum->total,
                sum->is_estimated ? "~" : "");
    assert_string_equal(text, expected);
}

static void check_at_every_split(const struct call *call, struct slice reply)
{
    struct buf request = {0};
    add_json(&request, call->request);
    for (size_t at = 0; at <= reply.len; at++) {
        struct usage_meter *meter = usage_meter_new(call->format, slice_of(call->path), false);
        usage_meter_use_bounds(meter, call->uses_bounds);
        usage_meter_request(meter, slice_head(buf_slice(&request), at), 0);
        usage_meter_request(meter, slice_skip(buf_slice(&request), at), 0);
        usage_meter_reply(meter, slice_head(reply, at), call->elapsed);
        usage_meter_reply(meter, slice_skip(reply, at), call->elapsed);
        usage_meter_finish(meter, call->ending, call->elapsed);
        assert_sum(meter, call->expected);
        usage_meter_free(meter);
    }
    buf_free(&request);
}

static void check(struct call call)
{
    struct buf reply = {0};
    add_json(&reply, call.reply);
    check_at_every_split(&call, buf_slice(&reply));
    buf_free(&reply);
}

#define WHOLE_REPLY(kind, ...) check((struct call){.format = kind, USAGE_REPLY_WHOLE, __VA_ARGS__})
#define CUT_REPLY(kind, ...) check((struct call){.format = kind, USAGE_REPLY_CUT, __VA_ARGS__})

static void stated_usage_is_counted(void **state)
{
    (void)state;
    WHOLE_REPLY(USAGE_ANTHROPIC, "{}",
                START EVENT("{'usage':{'output_tokens':7,'input_tokens':null}}")
                    EVENT("{'usage':{'output_tokens':15,'input_tokens':12}}"),
                "c 12 15 200 30 257");
    WHOLE_REPLY(USAGE_ANTHROPIC, "{}",
                " {'usage' : {'input_tokens':1,'output_tokens':2,'iterations':[{'input_tokens':90,"
                "'output_tokens':7},{'input_tokens':1,'output_tokens':2}]}}",
                " 1 2 0 0 100");
    CUT_REPLY(USAGE_OPENAI, "{}",
              "\xef\xbb\xbf"
              "data:{'usage':{'prompt_tokens':9,\r\n: note\r\ndata:'completion_tokens':3,"
              "'prompt_tokens_details':{'cached_tokens':4}}}\r\rdata: [DONE]\r",
              " 9 3 4 0 12");
    WHOLE_REPLY(USAGE_OPENAI, "{}", "{'usage':{'prompt_tokens':8,'total_tokens':8}}", " 8 0 0 0 8");
    CUT_REPLY(USAGE_OPENAI, "{}", EVENT(CREATED) EVENT(COMPLETED), "g 20 5 8 0 25");
    WHOLE_REPLY(USAGE_GEMINI, "{}", METADATA, "m 9 32 4 0 41");
    WHOLE_REPLY(USAGE_GEMINI, "{}", "[" METADATA ",\r\n" METADATA "]", "m 9 32 4 0 41");
    WHOLE_REPLY(USAGE_GEMINI, "{}", EVENT("{'response':" METADATA "}"), "m 9 32 4 0 41");
}

static void what_the_model_writes_is_not_usage(void **state)
{
    (void)state;
    WHOLE_REPLY(
        USAGE_ANTHROPIC, "{}",
        "{'usage':{'input_tokens':50,'output_tokens':60},'usage.input_tokens':1,'content':["
        "{'text':'\\\\\\'}],\\'usage\\':{\\'input_tokens\\':1}\\\\'},{'input':{'model':'x',"
        "'usage':{'output_tokens':1},'a':[[[[[[[[[[[{'usage':{'output_tokens':1}}]]]]]]]]]]]}}],"
        "'model':'c'}",
        "c 50 60 0 0 110");
    WHOLE_REPLY(USAGE_OPENAI, "{}", "{'model':'a\\u001b[2J','usage':{'total_tokens':1}}",
                " 0 0 0 0 1");
}

static void unstated_usage_is_estimated(void **state)
{
    (void)state;
    WHOLE_REPLY(USAGE_OPENAI, "{'a':123}", CHUNK CHUNK "data: [DONE]\n\n", "g 3 6 0 0 9~");
    CUT_REPLY(USAGE_ANTHROPIC, "{}", START EVENT("{'delta':{'text':'123456'}}"),
              "c 10 2 200 30 242~");
    CUT_REPLY(USAGE_ANTHROPIC, "{}", START, "c 10 300 200 30 540~", 3000);
    CUT_REPLY(USAGE_ANTHROPIC, "{'max_tokens':50}", START, "c 10 50 200 30 290~", 3000);
    CUT_REPLY(USAGE_OPENAI, "{'stream':true}", "", " 5 10 0 0 15~", 100);
    CUT_REPLY(USAGE_OPENAI, "{'model':'g','n':2,'max_tokens':50}", "{'id", "g 12 100 0 0 112~");
    CUT_REPLY(USAGE_OPENAI, "{'conversation':'c'}", EVENT(CREATED), "g 100007 0 0 0 100007~");
    WHOLE_REPLY(USAGE_OPENAI, "{'b\\u0061ckground':true}", "{'usage':null}", " 8 32768 0 0 32776~");
    WHOLE_REPLY(USAGE_GEMINI, "{}", "{'text':'123456','usageMetadata':{'promptTokenCount':9}}",
                "m 9 2 0 0 11~", 0, "/v1/models/m:generateContent");
    WHOLE_REPLY(USAGE_OPENAI, "{}", CHUNK EVENT("{'usage':{'total_tokens':0}}"), "g 1 3 0 0 4~");
    WHOLE_REPLY(USAGE_OPENAI, "{}", "{'text':'" LONG LONG LONG "\\'" LONG "','model':'g'}",
                "g 1 67 0 0 68~");
    WHOLE_REPLY(USAGE_GEMINI, "{}", "not JSON.", " 1 3 0 0 4~");
}

static void no_request_makes_reasoning_free(void **state)
{
    (void)state;
    WHOLE_REPLY(USAGE_OPENAI, "{}", EVENT("{'choices':[]}") "data: [DONE]\n\n", " 1 500 0 0 501~",
                5000);
    WHOLE_REPLY(USAGE_GEMINI, "{}", "{}", " 1 500 0 0 501~", 5000);
    WHOLE_REPLY(USAGE_GEMINI, "{}", "{}", "m 1 0 0 0 1~", 5000, "/v1/models/m:embedContent");
    CUT_REPLY(USAGE_OPENAI, "{}", EVENT(CREATED), "g 1 90000 0 0 90001~", 900000);
    CUT_REPLY(USAGE_OPENAI, "{'max_tokens':1}", EVENT(CREATED), "g 6 500 0 0 506~", 5000);
    CUT_REPLY(USAGE_OPENAI, "{'request':{'max_tokens':1}}", "", " 10 32768 0 0 32778~");
    CUT_REPLY(USAGE_GEMINI, "{'generation_config':{'candidate_count':2}}", "",
              " 15 65536 0 0 65551~");
    WHOLE_REPLY(USAGE_OPENAI, "{}", CHUNK, "g 1 3 0 0 4~", 0, "/chat/completions;/count-tokens");
}

#define WINDOW 1050000

static void check_bound(enum usage_format format, const char *path, const char *request,
                        uint64_t more_input, uint64_t output)
{
    char expected[128];
    uint64_t input = more_input == WINDOW ? WINDOW : strlen(request) + more_input;
    text_format(expected, sizeof expected, " %" PRIu64 " %" PRIu64 " 0 0 %" PRIu64 "~", input,
                output, input + output);
    check((struct call){format, USAGE_REPLY_CUT, request, "", expected, 0, path, true});
    check((struct call){format, USAGE_REPLY_WHOLE, request, "{}", expected, 0, path, true});
}

static void no_request_lowers_a_bound(void **state)
{
    (void)state;
    const uint64_t longest = 131072;
    const char *const unbound[] = {"{'stream':true}",
                                   "{'max_tokens':9}",
                                   "{'Max_output_tokens':9}",
                                   "{'max_output_tokens':9,'max_output_tokens':null}",
                                   "{'max_output_tokens':9,'max_output_tokens':1e5}",
                                   "{'tools':[{'type':'function'},{'type':'tool_search'}]}",
                                   "{'tools':[{'type':'shell','environment':{'type':'local'}}]}"};
    const char *const unsized[] = {
        "{'previous_response_id':''}", "{'input':[{'id':'a'}]}",
        "{'input':[{'content':[{'image_url':'a'}]}]}", "{'tools':[{'type':'web_search'}]}",
        "{'tools':[{'type':'shell','environment':{'type':'container_auto'}}]}"};
    for (size_t i = 0; i < COUNT_OF(unbound); i++)
        check_bound(USAGE_OPENAI, "/responses", unbound[i], 0, longest);
    for (size_t i = 0; i < COUNT_OF(unsized); i++)
        check_bound(USAGE_OPENAI, "/responses", unsized[i], WINDOW, longest);
    check_bound(USAGE_OPENAI, "/responses", "{'max_output_tokens':9}", 0, 9);
    check_bound(USAGE_OPENAI, "/responses", "{'input':[{'image_url':'data:image/png'}]}", 50000,
                longest);
    check_bound(USAGE_ANTHROPIC, "/messages", "{'max_tokens':9}", 0, 9);
    check_bound(USAGE_OPENAI, "/completions", "{'max_output_tokens':9,'N':2}", 0, 2 * longest);
    check_bound(USAGE_OPENAI, "/completions", "{'prompt':['a','b'],'best_of':3}", 0, 6 * longest);
    check_bound(USAGE_GEMINI, "/", "{'generationConfig':{'maxOutputTokens':200000}}", 0, 200000);
    check_bound(USAGE_GEMINI, "/",
                "{'request':{'contents':[{'parts':[{'functionResponse':{'parts':["
                "{'fileData':{'fileUri':'a'}}]}}]}]}}",
                WINDOW, longest);
    CUT_REPLY(USAGE_ANTHROPIC, "{'max_tokens':50}", START, "c 10 50 200 30 290~", 0, "", true);
    WHOLE_REPLY(USAGE_OPENAI, "{}", EVENT(COMPLETED), "g 20 5 8 0 25", 0, "", true);
}

static uint64_t bound_of_long_request(const char *path, const char *start)
{
    static char padding[WINDOW];
    memset(padding, 'a', sizeof padding);
    struct usage_meter *meter = usage_meter_new(USAGE_OPENAI, slice_of(path), false);
    usage_meter_use_bounds(meter, true);
    usage_meter_request(meter, slice_of(start), 0);
    usage_meter_request(meter, slice_make(padding, sizeof padding), 0);
    usage_meter_finish(meter, USAGE_REPLY_CUT, 0);
    uint64_t input = usage_meter_sum(meter)->input;
    usage_meter_free(meter);
    return input;
}

static void one_prompt_costs_at_most_a_context_window(void **state)
{
    (void)state;
    assert_int_equal(bound_of_long_request("/responses", "{\"input\":\""), WINDOW);
    assert_int_equal(bound_of_long_request("/embeddings", "{\"input\":\""), WINDOW + 10);
    assert_int_equal(bound_of_long_request("/completions", "{\"prompt\":[1,2,\""), WINDOW + 16);
}

static void what_ran_no_model_costs_nothing(void **state)
{
    (void)state;
    WHOLE_REPLY(USAGE_ANTHROPIC, "{}", EVENT("{'type':'error'}"), " 0 0 0 0 0");
    WHOLE_REPLY(USAGE_ANTHROPIC, "{}", "{'input_tokens':5}", " 0 0 0 0 0", 0,
                "/v1/messages/count_tokens");
    check((struct call){.format = USAGE_OPENAI, USAGE_REQUEST_CUT, "{'a':", "", " 0 0 0 0 0"});
    check(
        (struct call){.format = USAGE_OPENAI, USAGE_REQUEST_CUT, "{}", "", " 1 32768 0 0 32769~"});
}

static void add_aws_message(struct buf *out, const char *payload)
{
    buf_add_number(out, 4, 19 + strlen(payload));
    buf_add_number(out, 4, 3);
    add_json(out, "{'{'{'{");
    add_json(out, payload);
    add_json(out, "'}'}");
}

static void bedrocks_events_are_read(void **state)
{
    (void)state;
    struct buf reply = {0};
    struct call call = {.format = USAGE_BEDROCK, .request = "{}", .path = "/model/a.b:0/invoke"};
    add_aws_message(&reply,
                    "{'usage':{'inputTokens':3,'outputTokens':4,'cacheReadInputTokens':5}}");
    call.expected = "a.b:0 3 4 5 0 12";
    check_at_every_split(&call, buf_slice(&reply));
    /* This is {"usage":{"output_tokens":44}}. */
    add_aws_message(&reply, "{'bytes':'eyJ1c2FnZSI6eyJvdXRwdXRfdG9rZW5zIjo0NH19','p':'abc'}");
    call.expected = "a.b:0 3 44 5 0 52";
    check_at_every_split(&call, buf_slice(&reply));
    buf_free(&reply);
}

static void say(struct usage_meter *meter, bool is_client, const char *message)
{
    struct buf text = {0};
    struct buf frames = {0};
    add_json(&text, message);
    ws_write(&frames, WS_TEXT, false, is_client, slice_head(buf_slice(&text), 5));
    ws_write(&frames, WS_PING, true, is_client, SLICE("\"}"));
    ws_write(&frames, WS_CONTINUATION, true, is_client, slice_skip(buf_slice(&text), 5));
    for (struct slice rest = buf_slice(&frames); rest.len > 0; rest = slice_skip(rest, 1))
        (is_client ? usage_meter_request : usage_meter_reply)(meter, slice_head(rest, 1), 0);
    buf_free(&text);
    buf_free(&frames);
}

static void a_websockets_calls_are_summed(void **state)
{
    (void)state;
    for (int leaves_one_open = 0; leaves_one_open < 2; leaves_one_open++) {
        struct usage_meter *meter = usage_meter_new(USAGE_OPENAI, SLICE("/"), true);
        for (int i = 0; i < 3; i++)
            say(meter, true, CREATE);
        say(meter, false, CREATED);
        say(meter, false, "{'type':'error'}");
        say(meter, false, CREATED);
        say(meter, false, COMPLETED);
        assert_sum(meter, "g 20 5 8 0 25");
        say(meter, false, COMPLETED);
        if (leaves_one_open) {
            say(meter, true, CREATE);
            say(meter, true, "{}");
            say(meter, false, "{'type':'error'}");
        }
        usage_meter_finish(meter, USAGE_REPLY_WHOLE, 1000);
        assert_sum(meter, leaves_one_open ? "g 63 110 16 0 173~" : "g 40 10 16 0 50");
        usage_meter_free(meter);
    }
}

static void an_error_ends_a_call_unless_it_may_be_about_another_message(void **state)
{
    (void)state;
    struct usage_meter *meter = usage_meter_new(USAGE_OPENAI, SLICE("/"), true);
    usage_meter_use_bounds(meter, true);
    for (int repeats = 0; repeats < 2; repeats++) {
        say(meter, true, CREATE);
        say(meter, false, CREATED);
        say(meter, true, "not JSON");
        say(meter, false, "{'type':'error'}");
        assert_true(usage_meter_is_waiting(meter));
        say(meter, false, "{'type':'error'}");
        assert_false(usage_meter_is_waiting(meter));
        if (repeats)
            say(meter, false, "{'type':'response.failed'}");
        assert_sum(meter, "g 0 0 0 0 0");
    }
    say(meter, true, CREATE);
    say(meter, false, CREATED);
    say(meter, false, "{'type':'response.output_text.delta','delta':'a'}");
    say(meter, false, "{'type':'error'}");
    assert_sum(meter, "g 46 131072 0 0 131118~");
    usage_meter_finish(meter, USAGE_REPLY_CUT, 90000);
    assert_sum(meter, "g 46 131072 0 0 131118~");
    usage_meter_free(meter);
}

static void the_response_before_bounds_what_is_stored(void **state)
{
    (void)state;
    for (int is_other = 0; is_other < 2; is_other++) {
        struct usage_meter *meter = usage_meter_new(USAGE_OPENAI, SLICE("/"), true);
        usage_meter_use_bounds(meter, true);
        say(meter, true, CREATE);
        say(meter, false,
            "{'type':'response.completed','response':{'id':'a','usage':{'total_tokens':5000}}}");
        say(meter, true,
            is_other ? "{'type':'response.create','previous_response_id':'b'}"
                     : "{'type':'response.create','previous_response_id':'a'}");
        usage_meter_finish(meter, USAGE_REPLY_CUT, 0);
        assert_int_equal(usage_meter_sum(meter)->input, is_other ? WINDOW : 73 + 5000);
        usage_meter_free(meter);
    }
}

static void a_call_that_ends_does_not_hide_the_start_of_the_next(void **state)
{
    (void)state;
    struct buf frame = {0};
    struct usage_meter *meter = usage_meter_new(USAGE_OPENAI, SLICE("/"), true);
    usage_meter_use_bounds(meter, true);
    ws_write(&frame, WS_TEXT, true, true,
             SLICE("{\"conversation\":\"c\",\"type\":\"response.create\"}"));
    say(meter, true, CREATE);
    usage_meter_request(meter, slice_head(buf_slice(&frame), buf_len(&frame) - 1), 0);
    say(meter, false, COMPLETED);
    usage_meter_request(meter, slice_skip(buf_slice(&frame), buf_len(&frame) - 1), 0);
    usage_meter_finish(meter, USAGE_REPLY_CUT, 0);
    assert_true(usage_meter_sum(meter)->input >= WINDOW);
    usage_meter_free(meter);
    buf_free(&frame);
}

static void assert_json(struct buf *actual, const char *expected)
{
    struct buf text = {0};
    add_json(&text, expected);
    assert_string_equal(buf_text(actual), buf_text(&text));
    buf_free(&text);
    buf_free(actual);
}

#define ASK "'include_usage':true"
#define OPTIONS(value) "{'stream':true,'stream_options':" value "}"

static void usage_is_asked_for_only_where_the_body_is_clear(void **state)
{
    (void)state;
    /* A body, and what is sent in its place: "" if it goes as it is, or NULL if it is refused. */
    const char *const cases[][2] = {
        {" {'a':{'stream_options':1},'\\u0073tream' : true}\n",
         " {'stream_options':{" ASK "},'a':{'stream_options':1},'\\u0073tream' : true}\n"},
        {OPTIONS("null"), OPTIONS("{" ASK "}")},
        {OPTIONS("{ }"), OPTIONS("{" ASK " }")},
        {OPTIONS("{'a':1}"), OPTIONS("{" ASK ",'a':1}")},
        {OPTIONS("{'include_usage':null}"), OPTIONS("{" ASK "}")},
        {OPTIONS("{'include\\u005fusage':false}"), OPTIONS("{'include\\u005fusage':true}")},
        {OPTIONS("{" ASK "}"), ""},
        {OPTIONS("[]"), ""},
        {"{'stream':true,'Stream_options':{}}", ""},
        {"{'stream':false}", ""},
        {"{'stream':true} x", ""},
        {"{'stream':", ""},
        {OPTIONS("{" ASK ",'include_usage':false}"), NULL},
        {OPTIONS("{" ASK "},'STREAM_OPTIONS':null"), NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf body = {0};
        struct buf out = {0};
        add_json(&body, cases[i][0]);
        assert_int_equal(include_usage_add(buf_slice(&body), &out), cases[i][1] != NULL);
        assert_json(&out, cases[i][1] != NULL ? cases[i][1] : "");
        buf_free(&body);
    }
}

#define ONLY_USAGE "data: {'choices':[ ],'usage':{'total_tokens':1}}"
#define KEPT "data: {'choices':[],'usage':null}\n\ndata: {'choices':[{}],'usage':{}}\n\n: ping\n\n"

static void only_the_chunk_with_nothing_but_usage_is_removed(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {KEPT ONLY_USAGE "\n\ndata: [DONE]\n\n", KEPT "data: [DONE]\n\n"},
        {"data: 1\r\n\r\n" ONLY_USAGE "\r\n\r\ndata: [DONE]", "data: 1\r\n\r\ndata: [DONE]"},
        {"id: 1\n" ONLY_USAGE "\n\ndata: 2\n\n", "id: 1\n\n\ndata: 2\n\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf reply = {0};
        add_json(&reply, cases[i][0]);
        for (size_t at = 0; at <= buf_len(&reply); at++) {
            struct usage_chunk_remover remover = {0};
            struct buf out = {0};
            usage_chunk_remove(&remover, slice_head(buf_slice(&reply), at), false, &out);
            assert_false(slice_has(buf_slice(&remover.line), '\n'));
            usage_chunk_remove(&remover, slice_skip(buf_slice(&reply), at), true, &out);
            assert_json(&out, cases[i][1]);
        }
        buf_free(&reply);
    }
}

static void note_value(void *notes, const struct json_value *value)
{
    buf_printf(notes, "%.*s %.*s %" PRIu64 "\n", SLICE_ARG(value->path), SLICE_ARG(value->text),
               value->size);
}

static void note_end(void *notes)
{
    buf_add_text(notes, "end\n");
}

static void long_strings_are_read_alike_by_blocks_and_by_bytes(void **state)
{
    (void)state;
    static const struct json_events events = {note_value, note_end};
    static const char *const pieces[] = {"\\n",     "\\\"", "\\\\", "\\/",      "\\u0041",
                                         "\\u2019", "\\u0", "u",    "\xc3\xa9", "\",\""};
    for (size_t round = 0; round < 500; round++) {
        struct buf text = {0};
        struct buf notes[2] = {0};
        buf_add_text(&text, "{\"a\":[\"");
        for (size_t i = 0; i < 60; i++) {
            sample_add(&text, "au ", sample_below(2) * sample_below(140));
            buf_add_text(&text, pieces[sample_below(COUNT_OF(pieces))]);
        }
        buf_add_text(&text, "\"]}");
        struct json_stream whole = {.events = &events, .owner = &notes[0]};
        struct json_stream split = {.events = &events, .owner = &notes[1]};
        json_stream_read(&whole, buf_slice(&text));
        for (size_t at = 0; at < buf_len(&text); at++)
            json_stream_read(&split, slice_make(buf_at(&text, at), 1));
        assert_true(slice_ends(buf_slice(&notes[0]), "end\n"));
        assert_same(buf_slice(&notes[0]), buf_slice(&notes[1]));
        buf_free(&text);
        buf_free(&notes[0]);
        buf_free(&notes[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stated_usage_is_counted),
        cmocka_unit_test(what_the_model_writes_is_not_usage),
        cmocka_unit_test(unstated_usage_is_estimated),
        cmocka_unit_test(no_request_makes_reasoning_free),
        cmocka_unit_test(no_request_lowers_a_bound),
        cmocka_unit_test(one_prompt_costs_at_most_a_context_window),
        cmocka_unit_test(what_ran_no_model_costs_nothing),
        cmocka_unit_test(long_strings_are_read_alike_by_blocks_and_by_bytes),
        cmocka_unit_test(bedrocks_events_are_read),
        cmocka_unit_test(a_websockets_calls_are_summed),
        cmocka_unit_test(an_error_ends_a_call_unless_it_may_be_about_another_message),
        cmocka_unit_test(the_response_before_bounds_what_is_stored),
        cmocka_unit_test(a_call_that_ends_does_not_hide_the_start_of_the_next),
        cmocka_unit_test(usage_is_asked_for_only_where_the_body_is_clear),
        cmocka_unit_test(only_the_chunk_with_nothing_but_usage_is_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
