/*
 * Drives one exchange through a real worker. The test plays the keeper at the far end of the
 * worker's channel, and both legs are fakes, so nothing is resolved or dialled.
 */
#include "gateway/exchange/exchange.h"
#include "gateway/origin/connector.h"
#include "gateway/session/session.h"
#include "gateway/worker.h"
#include "ipc/channel.h"
#include "tests/unit/policies.h"

#include <event2/event.h>
#include <sodium.h>
#include <sys/socket.h>

#define SECRET "the-real-token-0123456789"
#define APPROVAL_ID "ap_0123456789abcde"
#define CALL                                                                                       \
    "{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"tools/call\",\"params\":{\"name\":\"send\"}}"

static const char policy[] =
    "{profiles: {p: {rules: ["
    "  {name: plain, host: plain.test},"
    "  {name: denied, host: denied.test, action: deny},"
    "  {name: token, host: token.test, credential: api},"
    "  {name: asks, host: asks.test, credential: api, action: ask, budget: {requests: 9}},"
    "  {name: labels, host: labels.test, labels: [private]},"
    "  {name: graphql, host: graphql.test, graphql: {query: allow}},"
    "  {name: mcp, host: mcp.test, mcp: {tools: {send: ask}}}]}}}";

struct fake_leg {
    struct leg leg;
    unsigned heads, status;
    struct buf text; /* the fields and the body that were sent on it */
    bool is_released;
};

static struct world {
    struct config *config;
    struct worker *worker;
    struct channel *keeper;
    struct client client;
    struct fake_leg sandbox, origin;
    unsigned connections;
    unsigned asked[IPC_TYPE_COUNT];
    uint64_t open[IPC_TYPE_COUNT]; /* the id of an unanswered question, or 0 */
    enum reason logged;
} the;

static void send_head(struct leg *leg, const struct head *head, bool last)
{
    (void)last;
    struct fake_leg *fake = (struct fake_leg *)leg;
    fake->heads++;
    fake->status = head->status;
    for (size_t i = 0; i < head->count; i++)
        buf_printf(&fake->text, "%.*s: %.*s\n", SLICE_ARG(head->fields[i].name),
                   SLICE_ARG(head->fields[i].value));
}

static void send_data(struct leg *leg, struct buf *data)
{
    buf_move(&((struct fake_leg *)leg)->text, data);
}

static void send_end(struct leg *leg, const struct head *trailers)
{
    (void)leg, (void)trailers;
}

static bool has_room(const struct leg *leg)
{
    (void)leg;
    return true;
}

static void taken(struct leg *leg)
{
    (void)leg;
}

static void release(struct leg *leg, bool at_once)
{
    (void)at_once;
    ((struct fake_leg *)leg)->is_released = true;
    message_free(&leg->in);
}

static struct leg new_leg(void)
{
    static const struct leg_ops ops = {send_head, send_data, send_end, has_room,
                                       taken,     NULL,      release};
    return (struct leg){.ops = &ops, .fault = REASON_NONE};
}

static bool has_sent(const struct fake_leg *fake, const char *text)
{
    return slice_search(buf_slice(&fake->text), slice_of(text)) < buf_len(&fake->text);
}

/* The linker sends the gateway's two ways of getting a connection here. */
struct leg *fake_reuse(struct pool *pool, const struct endpoint *to, enum protocol protocol,
                       bool to_parent, bool public_only, bool careful) __asm__("__wrap_pool_reuse");
struct connector *fake_dial(struct worker *worker, struct share *share, struct tickets *tickets,
                            const struct endpoint *to, enum protocol protocol, bool to_parent,
                            bool public_only,
                            struct event *waker) __asm__("__wrap_connector_start");

struct leg *fake_reuse(struct pool *pool, const struct endpoint *to, enum protocol protocol,
                       bool to_parent, bool public_only, bool careful)
{
    (void)pool, (void)to, (void)protocol, (void)to_parent, (void)public_only, (void)careful;
    the.connections++;
    the.origin.leg = new_leg();
    return &the.origin.leg;
}

struct connector *fake_dial(struct worker *worker, struct share *share, struct tickets *tickets,
                            const struct endpoint *to, enum protocol protocol, bool to_parent,
                            bool public_only, struct event *waker)
{
    (void)worker, (void)share, (void)tickets, (void)to, (void)protocol, (void)to_parent,
        (void)public_only, (void)waker;
    diag_abort("the gateway dialled", __FILE__, __LINE__);
}

static void settle(void)
{
    for (size_t i = 0; i < 50; i++)
        assert_true(event_base_loop(the.worker->base, EVLOOP_NONBLOCK) >= 0);
}

static void send_answer(enum ipc_type question, struct ipc_message message)
{
    assert_int_not_equal(the.open[question], 0);
    message.id = the.open[question];
    the.open[question] = 0;
    channel_send(the.keeper, &message);
}

/* Version 0 stands for a credential that has no valid token yet. */
static void send_credential(enum ipc_type question, uint64_t version)
{
    struct buf hosts = {0};
    struct buf fields = {0};
    struct buf secrets = {0};
    ipc_list_add(&hosts, SLICE("token.test"));
    ipc_list_add(&hosts, SLICE("asks.test"));
    ipc_list_add(&fields, SLICE("Authorization"));
    ipc_list_add(&fields, SLICE("Bearer " SECRET));
    ipc_list_add(&secrets, SLICE(SECRET));
    struct ipc_credential credential = {.destinations = buf_slice(&hosts),
                                        .fields = buf_slice(&fields),
                                        .secrets = buf_slice(&secrets),
                                        .version = version,
                                        .usable = version > 0};
    send_answer(question, (struct ipc_message){.type = IPC_CREDENTIAL, .credential = credential});
    buf_free(&hosts);
    buf_free(&fields);
    buf_free(&secrets);
}

/* Answers the questions that load a session, and leaves the rest to the test. */
static void on_question(void *context, const struct ipc_message *question, int fd)
{
    (void)context, (void)fd;
    const struct profile *profile = the.config->profiles[0];
    enum ipc_type type = question->type;
    struct ipc_session session = {.id = SLICE("s"),
                                  .family = SLICE("s"),
                                  .profile_digest = slice_of(profile->digest),
                                  .expires_at = (uint64_t)(clock_wall() + 10 * MINUTE_MS)};
    the.asked[type]++;
    the.open[type] = question->id;
    if (type == IPC_ASK_SESSION)
        send_answer(type, (struct ipc_message){.type = IPC_SESSION, .session = session});
    else if (type == IPC_ASK_PROFILE)
        send_answer(type, (struct ipc_message){.type = IPC_PROFILE, .profile = {profile->text}});
    else if (type == IPC_ASK_CREDENTIAL)
        send_credential(type, 0);
    else if (type == IPC_ASK_GUARDS)
        send_answer(type, (struct ipc_message){.type = IPC_GUARDS});
    else if (type == IPC_ASK_LOG_CREDIT)
        send_answer(type, (struct ipc_message){.type = IPC_LOG_CREDIT, .log_credit = {1 << 20}});
    else if (type == IPC_RECORD_REQUEST)
        the.logged = (enum reason)question->record.reason;
}

static void on_close(void *context)
{
    (void)context;
    fail_msg("the worker closed its channel");
}

static void notify(struct ipc_message notice)
{
    channel_send(the.keeper, &notice);
    settle();
}

static int set_up(void **state)
{
    (void)state;
    static const struct channel_handler handler = {on_question, on_close, .trusts_peer = false};
    struct error error;
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    the = (struct world){.config = policy_of(policy), .worker = worker_new(fds[0], &error)};
    assert_non_null(the.worker);
    the.keeper = channel_new(the.worker->base, fds[1], &handler, NULL);
    the.client.worker = the.worker;
    the.client.stream = stream_new(the.worker->base, socket(AF_UNIX, SOCK_STREAM, 0), 1);
    buf_add_text(&the.client.listener_credentials, "s:token");
    notify((struct ipc_message){
        .type = IPC_CONFIGURE, .configure = {.generation = 1, .policy = the.config->gateway_text}});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    sessions_end_all(the.worker);
    channel_free(the.keeper);
    stream_free(the.client.stream);
    worker_free(the.worker);
    connection_slot_release(the.client.connection_slot);
    buf_free(&the.client.listener_credentials);
    buf_free(&the.sandbox.text);
    buf_free(&the.origin.text);
    config_free(the.config);
    return 0;
}

static void fill_leg(struct leg *leg, const char *body)
{
    leg->has_head = leg->ended = true;
    leg->in.head.has_body = leg->in.head.has_length = body != NULL;
    leg->in.head.length = slice_of(body).len;
    buf_add(&leg->in.body, slice_of(body));
    assert_true(body == NULL || head_set(&leg->in.head, "Content-Type", SLICE("application/json")));
}

/* Sends a POST with BODY, or a GET if that is NULL. */
static void request(const char *host, const char *body)
{
    struct leg *leg = &the.sandbox.leg;
    *leg = new_leg();
    leg->in.head = (struct head){.method = slice_of(body != NULL ? "POST" : "GET"),
                                 .scheme = SLICE("https"),
                                 .authority = slice_of(host),
                                 .target = SLICE("/")};
    fill_leg(leg, body);
    exchange_start(&the.client, leg);
    settle();
}

static void origin_replies(unsigned status, const char *body)
{
    the.origin.leg.in.head.status = status;
    fill_leg(&the.origin.leg, body);
    leg_wake(&the.origin.leg);
    settle();
}

/* Checks that QUESTION is the only one open, and a needless wake gets the exchange no further. */
static void assert_waits_for(enum ipc_type question)
{
    unsigned progress = the.connections + the.origin.heads + the.sandbox.heads;
    assert_false(the.sandbox.is_released);
    leg_wake(&the.sandbox.leg);
    settle();
    assert_int_equal(the.connections + the.origin.heads + the.sandbox.heads, progress);
    for (size_t type = 0; type < IPC_TYPE_COUNT; type++)
        assert_int_equal(the.open[type] != 0, type == question);
}

static void answer(enum ipc_type question, struct ipc_message message)
{
    assert_waits_for(question);
    send_answer(question, message);
    settle();
}

static void grant(enum ipc_type question)
{
    answer(question, (struct ipc_message){.type = IPC_DONE});
}

static void refuse(enum ipc_type question, enum reason reason)
{
    answer(question, (struct ipc_message){.type = IPC_REFUSED, .refusal.reason = reason});
}

static void give_token(uint64_t version)
{
    assert_waits_for(IPC_ASK_TOKEN);
    send_credential(IPC_ASK_TOKEN, version);
    settle();
}

static void decide(enum reason reason)
{
    answer(IPC_ASK_APPROVAL,
           (struct ipc_message){.type = IPC_APPROVAL,
                                .approval = {.id = SLICE(APPROVAL_ID), .reason = reason}});
}

static void give_pin(const char *word)
{
    struct buf pins = {0};
    ipc_list_add(&pins, slice_of(word));
    ipc_list_add(&pins, SLICE("{\"name\":\"send\"}"));
    answer(IPC_ASK_PINS, (struct ipc_message){.type = IPC_PINS, .pins = {buf_slice(&pins)}});
    buf_free(&pins);
}

static void set_label(void)
{
    struct buf labels = {0};
    ipc_list_add(&labels, SLICE("private"));
    ipc_list_add(&labels, SLICE("a reply"));
    notify((struct ipc_message){.type = IPC_SET_LABELS,
                                .set_labels = {SLICE("s"), buf_slice(&labels)}});
    buf_free(&labels);
}

static void assert_refused(enum reason reason, unsigned connections)
{
    assert_true(the.sandbox.is_released);
    assert_int_equal(the.asked[IPC_RECORD_REQUEST], 1);
    assert_string_equal(reason_info(the.logged)->code, reason_info(reason)->code);
    assert_int_equal(the.connections, connections);
    assert_int_equal(the.origin.heads, 0);
}

/* Takes a request as far as the point where its approval must be used up. */
static void request_and_approve(void)
{
    request("asks.test", "{}");
    give_token(1);
    decide(REASON_NONE);
    grant(IPC_SPEND);
    assert_int_equal(the.connections, 0);
    grant(IPC_RECORD_START);
}

static void test_the_origin_gets_the_secret_and_the_sandbox_does_not(void **state)
{
    (void)state;
    request("token.test", NULL);
    give_token(1);
    assert_true(has_sent(&the.origin, "Bearer " SECRET));
    origin_replies(200, "you sent " SECRET);
    assert_true(has_sent(&the.sandbox, "you sent "));
    assert_false(has_sent(&the.sandbox, SECRET));
    assert_true(the.sandbox.is_released && the.origin.is_released);
}

static void test_a_denied_request_never_connects(void **state)
{
    (void)state;
    request("denied.test", NULL);
    assert_refused(ask(the.config, "GET", "denied.test/").reason, 0);
    assert_int_equal(the.sandbox.status, 403);
}

static void test_an_inspectors_refusal_never_connects(void **state)
{
    (void)state;
    request("graphql.test", "{\"query\":\"mutation{drop}\"}");
    assert_refused(REASON_GRAPHQL_NOT_ALLOWED, 0);
}

static void test_a_secret_in_a_body_never_connects(void **state)
{
    (void)state;
    request("plain.test", "\"" SECRET "\"");
    assert_refused(REASON_SECRET_IN_REQUEST, 0);
}

static void test_a_write_that_cannot_be_logged_never_connects(void **state)
{
    (void)state;
    request("plain.test", "{}");
    refuse(IPC_RECORD_START, REASON_AUDIT_UNAVAILABLE);
    assert_refused(REASON_AUDIT_UNAVAILABLE, 0);
}

static void test_an_approved_request_asks_each_question_once_and_in_order(void **state)
{
    (void)state;
    request_and_approve();
    assert_int_equal(the.connections, 1);
    assert_int_equal(the.origin.heads, 0);
    grant(IPC_USE_APPROVAL);
    assert_int_equal(the.origin.heads, 1);
    assert_int_equal(the.asked[IPC_ASK_APPROVAL], 1);
    assert_int_equal(the.asked[IPC_USE_APPROVAL], 1);
}

static void test_a_denied_approval_neither_pays_nor_connects(void **state)
{
    (void)state;
    request("asks.test", "{}");
    give_token(1);
    decide(REASON_APPROVAL_DENIED);
    assert_refused(REASON_APPROVAL_DENIED, 0);
    assert_int_equal(the.asked[IPC_SPEND], 0);
}

static void test_a_bare_yes_is_no_approval(void **state)
{
    (void)state;
    request("asks.test", "{}");
    give_token(1);
    grant(IPC_ASK_APPROVAL);
    assert_refused(REASON_INTERNAL_ERROR, 0);
}

static void test_an_approval_under_an_earlier_questions_id_is_ignored(void **state)
{
    (void)state;
    request("asks.test", "{}");
    uint64_t earlier = the.open[IPC_ASK_TOKEN];
    give_token(1);
    notify((struct ipc_message){.type = IPC_APPROVAL,
                                .id = earlier,
                                .approval = {.id = SLICE(APPROVAL_ID), .reason = REASON_NONE}});
    assert_waits_for(IPC_ASK_APPROVAL);
}

static void test_an_approval_that_cannot_be_used_sends_nothing(void **state)
{
    (void)state;
    request_and_approve();
    refuse(IPC_USE_APPROVAL, REASON_APPROVAL_VOID);
    assert_refused(REASON_APPROVAL_VOID, 1);
}

/* The token is asked for within the stage that uses the approval up. */
static void test_a_token_is_not_the_use_of_an_approval(void **state)
{
    (void)state;
    request("asks.test", "{}");
    give_token(1);
    notify((struct ipc_message){.type = IPC_FORGET_CREDENTIAL, .forget.name = SLICE("api")});
    decide(REASON_NONE);
    grant(IPC_SPEND);
    grant(IPC_RECORD_START);
    give_token(2);
    assert_waits_for(IPC_USE_APPROVAL);
    assert_int_equal(the.origin.heads, 0);
}

static void test_an_earlier_token_is_not_the_renewal_after_a_401(void **state)
{
    (void)state;
    request("token.test", "{}");
    give_token(1);
    grant(IPC_RECORD_START);
    origin_replies(401, NULL);
    assert_int_equal(the.sandbox.heads, 0);
    give_token(2);
    assert_int_equal(the.sandbox.status, 401);
    assert_int_equal(the.origin.heads, 1);
}

static void test_a_session_that_ends_cuts_a_waiting_request(void **state)
{
    (void)state;
    request_and_approve();
    notify((struct ipc_message){.type = IPC_END_SESSION,
                                .end_session = {SLICE("s"), REASON_SESSION_REVOKED}});
    send_answer(IPC_USE_APPROVAL, (struct ipc_message){.type = IPC_DONE});
    settle();
    assert_refused(REASON_SESSION_REVOKED, 1);
}

static void test_a_reply_waits_until_its_label_binds_every_worker(void **state)
{
    (void)state;
    request("labels.test", "{}");
    grant(IPC_RECORD_START);
    origin_replies(200, "private data");
    set_label();
    assert_int_equal(the.sandbox.heads, 0);
    grant(IPC_ADD_LABELS);
    assert_true(has_sent(&the.sandbox, "private data"));
}

static void test_pins_are_checked_again_after_an_approval(void **state)
{
    (void)state;
    request("mcp.test", CALL);
    give_pin(IPC_PIN_HOLDS);
    decide(REASON_NONE);
    give_pin(IPC_PIN_CHANGED);
    assert_refused(REASON_MCP_TOOL_CHANGED, 0);
    assert_int_equal(the.sandbox.status, 200);
    assert_true(has_sent(&the.sandbox, "\"id\":7"));
}

static void test_the_origin_never_sees_an_id_that_an_approval_left_out(void **state)
{
    (void)state;
    request("mcp.test", CALL);
    give_pin(IPC_PIN_HOLDS);
    decide(REASON_NONE);
    give_pin(IPC_PIN_HOLDS);
    grant(IPC_RECORD_START);
    grant(IPC_USE_APPROVAL);
    assert_true(has_sent(&the.origin, "\"id\":\"vaultproxy-"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_the_origin_gets_the_secret_and_the_sandbox_does_not),
        TEST(test_a_denied_request_never_connects),
        TEST(test_an_inspectors_refusal_never_connects),
        TEST(test_a_secret_in_a_body_never_connects),
        TEST(test_a_write_that_cannot_be_logged_never_connects),
        TEST(test_an_approved_request_asks_each_question_once_and_in_order),
        TEST(test_a_denied_approval_neither_pays_nor_connects),
        TEST(test_a_bare_yes_is_no_approval),
        TEST(test_an_approval_under_an_earlier_questions_id_is_ignored),
        TEST(test_an_approval_that_cannot_be_used_sends_nothing),
        TEST(test_a_token_is_not_the_use_of_an_approval),
        TEST(test_an_earlier_token_is_not_the_renewal_after_a_401),
        TEST(test_a_session_that_ends_cuts_a_waiting_request),
        TEST(test_a_reply_waits_until_its_label_binds_every_worker),
        TEST(test_pins_are_checked_again_after_an_approval),
        TEST(test_the_origin_never_sees_an_id_that_an_approval_left_out),
    };
    ENSURE(sodium_init() >= 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
