/* Asks the keeper what a sound gateway never would. */
#include "base/encode.h"
#include "keeper/ca/authority.h"
#include "keeper/gateway_requests.h"
#include "keeper/open.h"
#include "keeper/sessions/pod.h"
#include "keeper/sweep.h"
#include "vault/credential/credential.h"
#include "vault/credential/lending.h"

#include <event2/event.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

static const char policy[] = "profiles: {p: {rules: [{host: api.test, credential: api}]}}";

static char directory[32];
static struct paths paths = {.home = ".", .key_file = "master.key"};
static struct keeper *keeper;
static struct buf answer_bytes;
static struct ipc_message heard;
static struct error error;

/* These four take the place of the supervisor's at link time. */
void workers_answer(struct workers *workers, struct asker asker, struct ipc_message answer)
{
    (void)workers, (void)asker;
    buf_free(&answer_bytes);
    ipc_encode(&answer_bytes, &answer);
    assert_true(ipc_decode(buf_slice(&answer_bytes), &heard));
}

pid_t workers_pid(const struct workers *workers)
{
    (void)workers;
    return 0;
}

size_t workers_count(const struct workers *workers)
{
    (void)workers;
    return 0;
}

void workers_notify(struct workers *workers, struct ipc_message notice, int fd, notice_done *done,
                    void *context)
{
    (void)workers, (void)notice, (void)fd, (void)done, (void)context;
    fail_msg("answering a question must send no notice");
}

static int set_up(void **state)
{
    (void)state;
    text_format(directory, sizeof directory, "/tmp/vp-answers-XXXXXX");
    if (mkdtemp(directory) == NULL || chdir(directory) != 0)
        return -1;
    struct vault_options options = {.mode = STORE_CREATE, .new_master = MASTER_KEY_FILE};
    keeper = keeper_open(&paths, -1, options, &error);
    if (keeper == NULL || !authority_create(keeper->vault, &error))
        return -1;
    keeper->ca = authority_load(keeper->vault, &error);
    keeper->config = config_parse(slice_of(policy), "policy", &error);
    return keeper->ca != NULL && keeper->config != NULL ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    ca_free(keeper->ca);
    keeper_close(keeper);
    buf_free(&answer_bytes);
    return unlink(HOME_STORE) | unlink(paths.key_file) | chdir("/") | rmdir(directory);
}

static void on_stored(void *unused, const struct error *failure)
{
    (void)unused;
    assert_null(failure);
}

static void settle(void)
{
    while (!vault_is_idle(keeper->vault))
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
}

struct secret {
    char text[33];
};

static struct secret put(const char *name, const char *owner, bool shared)
{
    struct secret secret;
    random_hex(secret.text, sizeof secret.text);
    json_t *request = json_pack("{ss s[s] sb}", "secret", secret.text, "hosts", "api.test",
                                "shared", (int)shared);
    json_t *record = credential_make(request, 100, &error);
    assert_non_null(record);
    struct write_batch batch = {0};
    credential_add_changes(&batch, keeper->vault, name, owner, record);
    assert_true(write_batch_commit(&batch, keeper->vault, on_stored, NULL));
    json_decref(record);
    json_decref(request);
    settle();
    return secret;
}

static struct session_secret begin(const char *owner, int64_t ttl)
{
    struct session_secret made;
    struct scope scope = {.profile = keeper->config->profiles[0]};
    json_t *session = session_make(keeper->vault, &scope, owner, ttl, &made);
    json_t *family = json_pack("{s[]}", "labels");
    session_commit(keeper->vault, made.id, session, family, NULL, scope.profile, on_stored, NULL);
    json_decref(family);
    json_decref(session);
    settle();
    return made;
}

/* The reason for which it was refused, or REASON_NONE. */
static uint64_t ask(enum ipc_type type, const char *session, struct slice name)
{
    struct ipc_message question = {.type = type, .id = 1, .ask = {slice_of(session), name}};
    if (type == IPC_ASK_SESSION)
        question.ask_session = (struct ipc_ask_session){slice_of(session), name};
    assert_true(keeper_answer(keeper, (struct asker){.id = 1}, &question));
    return heard.type == IPC_REFUSED ? heard.refusal.reason : REASON_NONE;
}

static void assert_gets(const char *session, struct secret expected)
{
    struct slice secret;
    assert_int_equal(ask(IPC_ASK_CREDENTIAL, session, SLICE("api")), REASON_NONE);
    assert_true(ipc_list_next(&heard.credential.secrets, &secret));
    assert_true(slice_is(secret, expected.text));
}

static void only_credentials_of_the_sessions_profile_and_owner_are_given(void **state)
{
    (void)state;
    struct secret secret = put("api", "alice", false);
    (void)put("other", "alice", true);
    struct session_secret alice = begin("alice", HOUR_MS);
    struct session_secret nobody = begin("", HOUR_MS);
    assert_gets(alice.id, secret);
    const struct slice names[] = {SLICE("other"), SLICE("api/alice"), SLICE("api\0"), SLICE("")};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(ask(IPC_ASK_CREDENTIAL, alice.id, names[i]), REASON_CREDENTIAL_MISSING);
        assert_int_equal(ask(IPC_ASK_CREDENTIAL, nobody.id, names[i]), REASON_CREDENTIAL_MISSING);
    }
    assert_int_equal(ask(IPC_ASK_CREDENTIAL, nobody.id, SLICE("api")), REASON_CREDENTIAL_MISSING);
}

static void a_stale_index_does_not_lend_what_is_no_longer_shared(void **state)
{
    (void)state;
    struct session_secret bob = begin("bob", HOUR_MS);
    assert_gets(bob.id, put("api", "alice", true));
    json_t *index = NULL;
    assert_int_equal(vault_get(keeper->vault, RECORD_SHARED, SLICE("api"), &index), RECORD_FOUND);
    (void)put("api", "alice", false);
    struct vault_change replay = {RECORD_SHARED, "api", index};
    assert_true(vault_commit_now(keeper->vault, &replay, 1, &error));
    json_decref(index);
    assert_int_equal(ask(IPC_ASK_CREDENTIAL, bob.id, SLICE("api")), REASON_CREDENTIAL_MISSING);
}

static void nothing_is_given_without_a_live_session(void **state)
{
    (void)state;
    static const enum ipc_type types[] = {IPC_ASK_PROFILE, IPC_ASK_CREDENTIAL, IPC_ASK_LEAF,
                                          IPC_ASK_GUARDS};
    (void)put("api", "", false);
    struct session_secret live = begin("", HOUR_MS);
    struct session_secret expired = begin("", -1);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct slice name = types[i] == IPC_ASK_PROFILE ? SLICE("") : SLICE("api");
        assert_int_equal(ask(types[i], live.id, name), REASON_NONE);
        assert_int_equal(ask(types[i], expired.id, SLICE("api")), REASON_SESSION_EXPIRED);
        assert_int_equal(ask(types[i], "", SLICE("api")), REASON_SESSION_INVALID);
    }
}

static void only_the_right_token_learns_how_a_session_ended(void **state)
{
    (void)state;
    struct session_secret expired = begin("", -1);
    struct slice token = slice_of(expired.token);
    assert_int_equal(ask(IPC_ASK_SESSION, expired.id, token), REASON_SESSION_EXPIRED);
    for (size_t length = 0; length < token.len; length++)
        assert_int_equal(ask(IPC_ASK_SESSION, expired.id, slice_head(token, length)),
                         REASON_SESSION_INVALID);
}

static void a_leaf_is_minted_only_for_one_canonical_host(void **state)
{
    (void)state;
    static const char *const hosts[] = {"*.test", "a.test,b.test", "A.test", "a.test.", ""};
    struct session_secret live = begin("", HOUR_MS);
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        assert_int_equal(ask(IPC_ASK_LEAF, live.id, slice_of(hosts[i])), REASON_BAD_HOST);
}

static bool survives_sweep(enum record_kind kind, const char *name, int64_t from_now)
{
    sessions_sweep(keeper, clock_wall() + from_now);
    settle();
    return vault_has(keeper->vault, kind, slice_of(name));
}

static void ended_sessions_are_swept_after_a_day_and_their_profile_with_the_last(void **state)
{
    (void)state;
    const char *digest = keeper->config->profiles[0]->digest;
    struct session_secret brief = begin("", HOUR_MS);
    struct session_secret lasting = begin("", 3 * DAY_MS);
    assert_true(survives_sweep(RECORD_SESSION, brief.id, DAY_MS));
    assert_false(survives_sweep(RECORD_SESSION, brief.id, 2 * DAY_MS));
    assert_int_equal(ask(IPC_ASK_PROFILE, lasting.id, SLICE("")), REASON_NONE);
    assert_false(survives_sweep(RECORD_PROFILE, digest, 5 * DAY_MS));
}

static void a_pod_is_remembered_long_after_its_session(void **state)
{
    (void)state;
    struct session_secret secret = begin("", HOUR_MS);
    struct write_batch batch = {0};
    pod_record_add(&batch, "a/b/c", secret.id);
    assert_true(write_batch_commit(&batch, keeper->vault, on_stored, NULL));
    settle();
    assert_false(survives_sweep(RECORD_SESSION, secret.id, 2 * DAY_MS));
    assert_true(survives_sweep(RECORD_META, META_POD "a/b/c", 29 * DAY_MS));
    assert_false(survives_sweep(RECORD_META, META_POD "a/b/c", 31 * DAY_MS));
    assert_true(authority_exists(keeper->vault));
}

static void a_pods_session_ends_with_a_long_pause_or_its_ttl(void **state)
{
    (void)state;
    json_t *session = json_pack("{si sI}", "created_at", 0, "expires_at", (json_int_t)DAY_MS);
    session_set_token(session, "token");
    pod_bind_session(session, "a/b/c", MINUTE_MS);
    assert_null(json_object_get(session, "token_hash"));
    assert_false(pod_session_is_paused(session, MINUTE_MS - 1));
    assert_true(pod_session_is_paused(session, MINUTE_MS));
    assert_int_equal(session_standing(session, MINUTE_MS + POD_LONGEST_PAUSE_MS),
                     REASON_SESSION_EXPIRED);
    assert_false(pod_session_confirm(session, MINUTE_MS - 1));
    assert_true(pod_session_confirm(session, 2 * DAY_MS));
    assert_false(pod_session_is_paused(session, DAY_MS - 1));
    assert_int_equal(session_standing(session, DAY_MS), REASON_SESSION_EXPIRED);
    json_decref(session);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_credentials_of_the_sessions_profile_and_owner_are_given),
        TEST(a_stale_index_does_not_lend_what_is_no_longer_shared),
        TEST(nothing_is_given_without_a_live_session),
        TEST(only_the_right_token_learns_how_a_session_ended),
        TEST(a_leaf_is_minted_only_for_one_canonical_host),
        TEST(ended_sessions_are_swept_after_a_day_and_their_profile_with_the_last),
        TEST(a_pod_is_remembered_long_after_its_session),
        TEST(a_pods_session_ends_with_a_long_pause_or_its_ttl),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
