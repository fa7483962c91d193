#include "keeper/api/control.h"

#include "http/h1.h"
#include "keeper/api/api.h"
#include "os/acceptor.h"
#include "state/state_lock.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#define CONTROL_TAG 0x6374726c
#define CALLER_TAG 0x636c6c72
#define LARGEST_BODY ((size_t)8 << 20)
#define LARGEST_REPLY ((size_t)48 << 20)
#define MOST_CALLERS 256
#define PATIENCE_MS (10 * SECOND_MS)

static const struct head_limits head_limits = {.size = 16384, .fields = 64, .target = 2048};

enum caller_state {
    CALLER_READING,
    CALLER_WAITING, /* for the route, which holds a pointer to us */
    CALLER_WRITING,
};

struct caller {
    uint32_t tag;
    LIST_ENTRY(caller) link;
    struct control *control;
    enum caller_state state;
    int fd;
    uid_t peer;
    struct event *ready;
    struct h1_parser *parser;
    struct message request;
    struct buf listed, out;
};

struct control {
    uint32_t tag;
    struct keeper *keeper;
    int fd;
    struct acceptor acceptor;
    LIST_HEAD(, caller) callers;
    size_t caller_count;
};

static void caller_free(struct caller *caller)
{
    LIST_REMOVE(caller, link);
    caller->control->caller_count--;
    if (caller->ready != NULL)
        event_free(caller->ready);
    close(caller->fd);
    h1_parser_free(caller->parser);
    message_free(&caller->request);
    buf_free(&caller->listed);
    buf_free(&caller->out);
    caller->tag = 0;
    free(caller);
}

static void on_ready(evutil_socket_t fd, short what, void *argument);

static void caller_set_state(struct caller *caller, enum caller_state state)
{
    caller->state = state;
    if (caller->ready != NULL)
        event_free(caller->ready);
    caller->ready = NULL;
    if (state == CALLER_WAITING)
        return;
    struct timeval patience = clock_timeval(PATIENCE_MS);
    short what = state == CALLER_READING ? EV_READ | EV_PERSIST : EV_WRITE | EV_PERSIST;
    caller->ready = event_new(caller->control->keeper->base, caller->fd, what, on_ready, caller);
    ENSURE(caller->ready != NULL && event_add(caller->ready, &patience) == 0);
}

static void on_answer(void *context, unsigned status, json_t *body)
{
    struct caller *caller = tag_check(context, CALLER_TAG);
    struct buf text = {.secret = true, .limit = LARGEST_REPLY};
    api_write_body(&text, &caller->listed, body);
    buf_free(&caller->listed);
    buf_add_byte(&text, '\n');
    if (text.failed) {
        status = 500;
        buf_free(&text);
        buf_add_text(&text, "{\"error\":\"reply_too_large\",\"message\":\"the listing is too "
                            "large: ask for one owner's\"}\n");
    }
    struct field type = {.name = SLICE("Content-Type"), .value = SLICE("application/json")};
    struct head head = {
        .status = status,
        .phrase = slice_of(http_status_phrase(status)),
        .has_body = true,
        .has_length = true,
        .length = buf_len(&text),
        .fields = &type,
        .count = 1,
    };
    h1_write_head(&caller->out, &head, true);
    buf_move(&caller->out, &text);
    caller_set_state(caller, CALLER_WRITING);
}

static void refuse(struct caller *caller, unsigned status, const char *message)
{
    json_t *body = api_error("bad_request", message);
    on_answer(caller, status, body);
    json_decref(body);
}

static void refuse_fault(struct caller *caller)
{
    static const unsigned statuses[] = {
        [HTTP_FAULT_SYNTAX] = 400,
        [HTTP_FAULT_HEAD_SIZE] = 431,
        [HTTP_FAULT_TARGET_SIZE] = 414,
        [HTTP_FAULT_MEMORY] = 413,
    };
    const char *text = NULL;
    unsigned status = statuses[h1_parser_fault(caller->parser, &text)];
    refuse(caller, status, text);
}

static void take_input(struct caller *caller, struct slice input)
{
    const struct head *head = &caller->request.head;
    enum h1_event event = h1_parse(caller->parser, &input, &caller->request);
    if (event == H1_HEAD && head->length > LARGEST_BODY) {
        refuse(caller, 413, "the body is larger than 8 MiB");
        return;
    }
    if (event == H1_HEAD)
        event = h1_parse(caller->parser, &input, &caller->request);
    if (event == H1_FAULT) {
        refuse_fault(caller);
    } else if (event == H1_END) {
        caller_set_state(caller, CALLER_WAITING);
        struct api_request request = {.peer = caller->peer,
                                      .method = head->method,
                                      .target = head->target,
                                      .body = buf_slice(&caller->request.body),
                                      .idempotency_key = head_value(head, "idempotency-key"),
                                      .listed = &caller->listed};
        api_request(caller->control->keeper, &request, on_answer, caller);
    }
}

static bool will_pass(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* Both return false when the connection is over. */
static bool read_some(struct caller *caller)
{
    char block[16384];
    ssize_t count = read(caller->fd, block, sizeof block);
    if (count <= 0)
        return count < 0 && will_pass();
    take_input(caller, slice_make(block, (size_t)count));
    explicit_bzero(block, sizeof block);
    return true;
}

static bool write_some(struct caller *caller)
{
    struct slice bytes = buf_slice(&caller->out);
    ssize_t count = send(caller->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL);
    if (count < 0)
        return will_pass();
    buf_drop(&caller->out, (size_t)count);
    return buf_len(&caller->out) > 0;
}

static void on_ready(evutil_socket_t fd, short what, void *argument)
{
    (void)fd;
    struct caller *caller = tag_check(argument, CALLER_TAG);
    bool is_silent = (what & (EV_READ | EV_WRITE)) == 0;
    if (is_silent || !(caller->state == CALLER_READING ? read_some(caller) : write_some(caller)))
        caller_free(caller);
}

static void on_connection(void *owner, int fd, struct address peer)
{
    (void)peer;
    struct control *control = tag_check(owner, CONTROL_TAG);
    struct caller *caller = must_alloc(sizeof *caller);
    *caller = (struct caller){
        .tag = CALLER_TAG,
        .control = control,
        .fd = fd,
        .parser = h1_parser_for_request(&head_limits),
        .request.body = {.secret = true, .limit = LARGEST_BODY},
        .listed = {.secret = true, .limit = LARGEST_REPLY},
        .out.secret = true,
    };
    LIST_INSERT_HEAD(&control->callers, caller, link);
    control->caller_count++;
    if (caller->parser != NULL && peer_is_trusted(fd, &caller->peer))
        caller_set_state(caller, CALLER_READING);
    else
        caller_free(caller);
}

static bool has_room(const void *control)
{
    return ((const struct control *)control)->caller_count < MOST_CALLERS;
}

struct control *control_open(struct keeper *keeper, struct error *error)
{
    int fd = state_listen(keeper->paths, error);
    if (fd < 0)
        return NULL;
    struct control *control = must_alloc(sizeof *control);
    *control = (struct control){
        .tag = CONTROL_TAG,
        .keeper = keeper,
        .fd = fd,
        .acceptor = {.on_connection = on_connection, .has_room = has_room, .owner = control},
    };
    acceptor_start(&control->acceptor, keeper->base, fd);
    return control;
}

void control_close(struct control *control)
{
    if (control == NULL)
        return;
    state_unlisten(control->keeper->paths);
    acceptor_stop(&control->acceptor);
    close(control->fd);
    /* A request that is left unread resets its connection, and vaultctl then repeats it. */
    for (struct caller *caller = LIST_FIRST(&control->callers), *next; caller != NULL;
         caller = next) {
        next = LIST_NEXT(caller, link);
        if (caller->state == CALLER_READING)
            caller_free(caller);
    }
    while (control->caller_count > 0)
        ENSURE(event_base_loop(control->keeper->base, EVLOOP_ONCE) == 0);
    control->tag = 0;
    free(control);
}
