#include "keeper/api/console.h"

#include "keeper/api/relay.h"

#include <stdlib.h>
#include <unistd.h>

#define CONSOLE_TAG 0x636e736c
#define MOST_CALLS 128
#define LARGEST_CALL ((size_t)16 << 10)

struct console {
    uint32_t tag;
    struct relay relay;
    struct passes passes;
    int64_t started_at;
};

static void send_reply(const struct relayed_call *call, unsigned status, const json_t *body)
{
    struct buf text = {.limit = RELAY_LARGEST_REPLY};
    api_write_body(&text, &call->listed, body);
    if (text.failed || frontend_backlog(call->relay->frontend) > RELAY_LARGEST_REPLY)
        relay_send(call, 503,
                   SLICE("{\"error\":\"reply_too_large\",\"message\":\"use vaultctl\"}"));
    else
        relay_send(call, status, buf_slice(&text));
    buf_free(&text);
}

/* The audit log must say that a change came through the console, whatever the body claims. */
static void submit(const struct relayed_call *call, const struct ipc_api_call *asked)
{
    struct error ignored;
    struct buf signed_body = {0};
    json_t *body = json_read(asked->body, &ignored);
    if (json_is_object(body)) {
        json_put(body, "by", json_string("console"));
        json_write(&signed_body, body, JSON_COMPACT);
    }
    if (json_is_object(body) || slice_is(asked->method, "GET"))
        relay_submit(call, &(struct api_request){.peer = geteuid(),
                                                 .method = asked->method,
                                                 .target = asked->target,
                                                 .body = buf_slice(&signed_body)});
    else
        relay_refuse(call, 400, "bad_request", "the body must be a JSON object");
    json_decref(body);
    buf_free(&signed_body);
}

static void log_in(struct console *console, const struct relayed_call *call)
{
    char token[CONSOLE_TOKEN_SIZE];
    json_t *body = json_object();
    json_put(body, "expires_at",
             json_time(passes_issue(&console->passes, PASS_LOGIN, clock_wall(), token)));
    json_put(body, "started_at", json_time(console->started_at));
    json_put(body, "token", json_string(token));
    recorder_event(console->relay.keeper->recorder, "console_login", NULL, 0);
    send_reply(call, 200, body);
    json_decref(body);
}

/* By comparing `started_at` with its login's, the page can say that a restart ended that login. */
static void ask_for_login(const struct console *console, const struct relayed_call *call)
{
    json_t *body = json_object();
    json_put(body, "error", json_string("login_required"));
    json_put(body, "message",
             json_string("run `vaultctl console`, and open the URL that it prints"));
    json_put(body, "started_at", json_time(console->started_at));
    send_reply(call, 401, body);
    json_decref(body);
}

static void on_call(void *context, const struct ipc_message *message)
{
    struct console *console = tag_check(context, CONSOLE_TAG);
    const struct relayed_call call = relay_begin(&console->relay, message);
    const struct ipc_api_call *asked = &message->api_call;
    bool logs_in = slice_is(asked->method, "POST") && slice_is(asked->target, "/v1/login");
    if (!passes_accept(&console->passes, logs_in ? PASS_LINK : PASS_LOGIN, asked->token,
                       clock_wall()))
        ask_for_login(console, &call);
    else if (logs_in)
        log_in(console, &call);
    else if (!console_may_call(asked->method, asked->target))
        relay_refuse(&call, 403, "not_for_console", "the console cannot do this");
    else
        submit(&call, asked);
}

bool console_configure(struct console *console, const struct config *config, struct error *error)
{
    struct frontend_move move;
    if (!frontend_move_prepare(console->relay.frontend, &config->console, &move, error))
        return false;
    frontend_move_finish(console->relay.frontend, &move, config->waive_seccomp);
    if (move.is_change)
        console->passes = (struct passes){0};
    if (move.listener >= 0)
        diag_log("the console is on; `vaultctl console` prints its URL");
    return true;
}

struct console *console_new(struct keeper *keeper)
{
    static const struct frontend_kind kind = {.word = "console",
                                              .setting = "console.listen",
                                              .may_send = IPC_BIT(IPC_API_CALL),
                                              .largest_message = LARGEST_CALL,
                                              .on_call = on_call};
    struct console *console = must_alloc(sizeof *console);
    console->tag = CONSOLE_TAG;
    console->started_at = clock_wall();
    console->relay = (struct relay){.keeper = keeper,
                                    .frontend = frontend_new(keeper->base, &kind, console),
                                    .most_calls = MOST_CALLS,
                                    .overloaded = "too many calls are under way",
                                    .reply = send_reply};
    return console;
}

void console_close(struct console *console)
{
    if (console == NULL)
        return;
    relay_close(&console->relay);
    console->relay.keeper->console = NULL;
    console->tag = 0;
    free(console);
}

const struct address *console_address(const struct console *console)
{
    return console != NULL ? frontend_address(console->relay.frontend) : NULL;
}

struct passes *console_passes(struct console *console)
{
    return &console->passes;
}
