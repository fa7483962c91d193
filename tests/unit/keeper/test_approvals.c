/* The keeper's side of approvals, with a gateway that may lie and a store that may fail. */
#include "tests/unit/keepers.h"

#include "keeper/api/api.h"
#include "keeper/approvals/approval_store.h"
#include "keeper/halts/halts.h"

#include <event2/event.h>

struct id {
    char text[IPC_APPROVAL_ID_SIZE];
};

static struct ipc_message question_of(const char *session, char digest)
{
    static char bytes[IPC_DIGEST_SIZE];
    memset(bytes, digest, sizeof bytes);
    struct ipc_ask_approval ask = {.session = slice_of(session),
                                   .digest = slice_make(bytes, sizeof bytes),
                                   .rule = SLICE("merge"),
                                   .credential = SLICE("github"),
                                   .method = SLICE("PUT"),
                                   .scheme = SLICE("https"),
                                   .host = SLICE("a.test"),
                                   .target = SLICE("/merge"),
                                   .port = 443,
                                   .may_remember = 1};
    return (struct ipc_message){.type = IPC_ASK_APPROVAL, .ask_approval = ask};
}

static struct id newest(void)
{
    struct id id = {""};
    for (const struct approval *at = approvals_next(keeper, NULL); at != NULL;
         at = approvals_next(keeper, at))
        memcpy(id.text, at->id, sizeof id.text);
    return id;
}

static struct id ask(const char *session, char digest)
{
    assert_true(put_question(question_of(session, digest)));
    return newest();
}

static struct ipc_message use_of(const char *session, const struct id *id)
{
    return (struct ipc_message){.type = IPC_USE_APPROVAL,
                                .ask = {slice_of(session), slice_of(id->text)}};
}

static uint64_t use(const char *session, struct id id)
{
    size_t before = heard_count;
    assert_true(put_question(use_of(session, &id)));
    assert_int_equal(heard_count, before + 1);
    return heard_reason();
}

static void on_reply(void *status_out, unsigned status, json_t *body)
{
    (void)body;
    *(unsigned *)status_out = status;
}

static unsigned decide(struct id id, const char *verb, const char *body)
{
    char target[64];
    unsigned status = 0;
    text_format(target, sizeof target, "/v1/approvals/%s/%s", id.text, verb);
    api_call(keeper, 0, SLICE("POST"), slice_of(target), slice_of(body), on_reply, &status);
    while (status == 0)
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
    return status;
}

static void only_an_approved_one_of_its_own_session_can_be_used(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct session_secret other = begin("alice", NULL, HOUR_MS);
    struct id id = ask(session.id, 'a');
    assert_int_equal(use(session.id, id), REASON_APPROVAL_PENDING);
    assert_int_equal(decide(id, "approve", ""), 200);
    assert_int_equal(use(session.id, (struct id){"a-0000000000000000"}), REASON_APPROVAL_VOID);
    assert_int_equal(use(other.id, id), REASON_APPROVAL_VOID);
    assert_int_equal(use("s-0", id), REASON_SESSION_INVALID);
    assert_int_equal(use(session.id, id), REASON_NONE);
    assert_int_equal(use(session.id, id), REASON_APPROVAL_USED);
}

static void a_use_is_confirmed_once_and_only_when_it_is_stored(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct id id = ask(session.id, 'a');
    assert_int_equal(decide(id, "approve", ""), 200);
    store_set_broken(true);
    assert_int_equal(use(session.id, id), REASON_STORE_UNAVAILABLE);
    store_set_broken(false);

    struct ipc_message question = use_of(session.id, &id);
    size_t before = heard_count;
    assert_true(keeper_answer(keeper, (struct asker){.id = 1}, &question));
    assert_int_equal(heard_count, before);
    assert_true(keeper_answer(keeper, (struct asker){.id = 2}, &question));
    assert_int_equal(heard_reason(), REASON_APPROVAL_USED);
    settle();
    assert_int_equal(heard.type, IPC_DONE);
    keeper_restart();
    assert_int_equal(use(session.id, id), REASON_APPROVAL_USED);
}

static void a_failing_store_grants_nothing_and_still_denies(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct id id = ask(session.id, 'a');
    store_set_broken(true);
    assert_string_equal(ask(session.id, 'b').text, id.text);
    assert_int_equal(heard.approval.reason, REASON_STORE_UNAVAILABLE);
    assert_int_equal(decide(id, "approve", ""), 500);
    assert_int_equal(use(session.id, id), REASON_APPROVAL_PENDING);
    assert_int_equal(decide(id, "deny", ""), 500);
    assert_int_equal(heard.approval.reason, REASON_APPROVAL_DENIED);
    store_set_broken(false);
    approvals_void_halted(keeper, NULL); /* any later write takes the denial along */
    keeper_restart();
    assert_int_equal(use(session.id, id), REASON_APPROVAL_DENIED);
}

static void voiding_spares_other_owners_and_what_was_used(void **state)
{
    (void)state;
    struct session_secret alice = begin("alice", NULL, HOUR_MS);
    struct session_secret bob = begin("bob", NULL, HOUR_MS);
    struct id ids[] = {ask(alice.id, 'a'), ask(alice.id, 'b'), ask(bob.id, 'a')};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_int_equal(decide(ids[i], "approve", ""), 200);
    assert_int_equal(use(alice.id, ids[0]), REASON_NONE);
    (void)ask(alice.id, 'c');

    halts_set(keeper->halts, "/gitlab", json_object());
    approvals_void_halted(keeper, NULL);
    assert_int_equal(heard.type, IPC_DONE);
    halts_set(keeper->halts, "alice/", json_object());
    assert_int_equal(use(alice.id, ids[1]), REASON_HALTED);
    approvals_void_halted(keeper, NULL);
    assert_int_equal(heard.approval.reason, REASON_APPROVAL_VOID);
    keeper_restart();
    assert_int_equal(use(alice.id, ids[0]), REASON_APPROVAL_USED);
    assert_int_equal(use(alice.id, ids[1]), REASON_APPROVAL_VOID);
    assert_int_equal(use(bob.id, ids[2]), REASON_NONE);
}

static void a_remembered_rule_answers_only_what_may_be_remembered(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct id id = ask(session.id, 'a');
    assert_int_equal(decide(id, "approve", "{\"remember\": true}"), 200);
    assert_string_equal(ask(session.id, 'b').text, id.text);
    assert_true(heard.approval.reason == REASON_NONE && heard.approval.remembered == 1);

    size_t before = heard_count;
    struct ipc_message question = question_of(session.id, 'a');
    question.ask_approval.may_remember = 0;
    assert_true(put_question(question));
    assert_int_equal(heard_count, before);
    assert_int_equal(decide(newest(), "approve", "{\"remember\": true}"), 409);
}

static void a_read_that_was_used_is_asked_anew(void **state)
{
    (void)state;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct ipc_message question = question_of(session.id, 'a');
    question.ask_approval.is_read = 1;
    assert_true(put_question(question));
    struct id first = newest();
    assert_int_equal(decide(first, "approve", ""), 200);
    assert_int_equal(use(session.id, first), REASON_NONE);
    assert_true(put_question(question));
    assert_int_equal(use(session.id, newest()), REASON_APPROVAL_PENDING);
}

static void an_approval_needs_its_sessions_whole_family(void **state)
{
    (void)state;
    struct error error;
    struct session_secret parent = begin("alice", NULL, HOUR_MS);
    struct session_secret child = begin("alice", parent.id, HOUR_MS);
    struct id id = ask(child.id, 'a');
    assert_int_equal(decide(id, "approve", ""), 200);
    struct vault_change loss = {RECORD_SESSION, parent.id, NULL};
    assert_true(vault_commit_now(keeper->vault, &loss, 1, &error));
    assert_int_equal(use(child.id, id), REASON_SESSION_INVALID);
}

static void any_bytes_are_shown_as_printable_text(void **state)
{
    (void)state;
    char bytes[256];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)i;
    struct session_secret session = begin("alice", NULL, HOUR_MS);
    struct ipc_message question = question_of(session.id, 'a');
    struct ipc_ask_approval *asked = &question.ask_approval;
    asked->preview = asked->target = asked->name = asked->method = slice_make(bytes, sizeof bytes);
    assert_true(put_question(question));
    json_t *view = approval_describe(approvals_next(keeper, NULL)->record, true);
    for (void *at = json_object_iter(view); at != NULL; at = json_object_iter_next(view, at)) {
        const json_t *value = json_object_iter_value(at);
        for (size_t i = 0; i < json_string_length(value); i++) {
            if (json_string_value(value)[i] != '\n' || value != json_object_get(view, "preview"))
                assert_in_range(json_string_value(value)[i], ' ', '~');
        }
    }
    assert_true(slice_ends(slice_of(json_text(view, "preview")), "\\xfe\\xff"));
    json_decref(view);

    asked->digest.len--;
    assert_false(put_question(question));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KEEPER_TEST(only_an_approved_one_of_its_own_session_can_be_used),
        KEEPER_TEST(a_use_is_confirmed_once_and_only_when_it_is_stored),
        KEEPER_TEST(a_failing_store_grants_nothing_and_still_denies),
        KEEPER_TEST(voiding_spares_other_owners_and_what_was_used),
        KEEPER_TEST(a_remembered_rule_answers_only_what_may_be_remembered),
        KEEPER_TEST(a_read_that_was_used_is_asked_anew),
        KEEPER_TEST(an_approval_needs_its_sessions_whole_family),
        KEEPER_TEST(any_bytes_are_shown_as_printable_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
