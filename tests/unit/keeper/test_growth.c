/* A call's cost is counted in the records that it opens, in a small vault and in a large one. */
#include "keeper/api/api.h"
#include "keeper/api/listing.h"
#include "keeper/approvals/approval_store.h"
#include "keeper/core/groups.h"
#include "keeper/credentials/manifest_plan.h"
#include "keeper/credentials/provision.h"
#include "keeper/credentials/token_endpoints.h"
#include "keeper/halts/halts.h"
#include "keeper/sweep.h"
#include "tests/unit/keepers.h"
#include "vault/credential/credential.h"
#include "vault/reseal.h"

#include <event2/event.h>

#define MANY 600

static size_t opened;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
 */
__typeof__(keyset_unseal) __real_keyset_unseal, __wrap_keyset_unseal;

bool __wrap_keyset_unseal(const struct keyset *keyset, const char *kind, const char *name,
                          struct slice sealed, struct buf *out)
{
    opened++;
    return __real_keyset_unseal(keyset, kind, name, sealed, out);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
 */

static void on_reply(void *context, unsigned status, json_t *body)
{
    assert_int_equal(status, 200);
    *(json_t **)context = json_incref(body);
}

static json_t *call(const char *method, const char *target, const char *body)
{
    json_t *reply = NULL;
    size_t notices = noticed_count;
    api_call(keeper, 0, slice_of(method), slice_of(target), slice_of(body), on_reply, &reply);
    while (reply == NULL) {
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
        if (noticed_count > notices && noticed.type == IPC_BARRIER)
            confirm_notice();
    }
    return reply;
}

static size_t cost_of(const char *method, const char *target)
{
    opened = 0;
    json_decref(call(method, target, ""));
    return opened;
}

static void commit(struct write_batch *batch)
{
    struct error error;
    assert_true(vault_commit_now(keeper->vault, batch->changes, batch->count, &error));
    write_batch_free(batch);
}

/* Adds sessions with families and credentials. A third are live, and the rest are alice's. */
static void fill(size_t first, size_t count)
{
    struct session_secret model = begin("model", NULL, HOUR_MS);
    json_t *session = NULL;
    json_t *family = json_pack("{s[]}", "labels");
    json_t *credential = json_pack("{ss ss}", "kind", "static", "secret", "made up");
    struct write_batch batch = {0};
    assert_int_equal(vault_get(keeper->vault, RECORD_SESSION, slice_of(model.id), &session),
                     RECORD_FOUND);
    for (size_t i = first; i < first + count; i++) {
        char id[SESSION_ID_SIZE];
        text_format(id, sizeof id, "s-%016zx", i);
        json_t *copy = json_copy(session);
        struct credential_key key = credential_key("api", id);
        json_put(copy, "family", json_string(id));
        json_put(copy, "owner", json_string(i % 3 == 0 ? id : "alice"));
        if (i % 3 != 0)
            json_put(copy, i % 3 == 1 ? "revoked_at" : "expires_at", json_integer(clock_wall()));
        write_batch_add(&batch, RECORD_SESSION, id, copy);
        write_batch_add(&batch, RECORD_FAMILY, id, family);
        write_batch_add(&batch, RECORD_CREDENTIAL, key.text, credential);
        json_decref(copy);
    }
    commit(&batch);
    json_decref(credential);
    json_decref(family);
    json_decref(session);
}

static void measure(size_t costs[9])
{
    char target[64];
    struct session_secret parent = begin("alice", NULL, HOUR_MS);
    (void)begin("alice", parent.id, HOUR_MS);
    (void)begin("alice", NULL, HOUR_MS);
    text_format(target, sizeof target, "/v1/sessions/%s", parent.id);
    costs[0] = cost_of("GET", "/v1/sessions?owner=alice");
    costs[1] = cost_of("GET", "/v1/sessions?limit=3&all=true");
    costs[2] = cost_of("GET", "/v1/credentials?limit=3");
    costs[3] = cost_of("GET", "/v1/credentials?local=true");
    costs[4] = cost_of("GET", "/v1/credentials?owner=s-0000000000000003");
    costs[5] = cost_of("GET", target);
    costs[6] = cost_of("DELETE", target);
    costs[7] = cost_of("DELETE", "/v1/owners/alice");
    opened = 0;
    sessions_sweep(keeper, clock_wall());
    costs[8] = opened;
}

static void a_call_opens_no_more_records_in_a_large_vault(void **state)
{
    (void)state;
    size_t small[9];
    size_t large[COUNT_OF(small)];
    vault_build_indexes(keeper->vault);
    fill(0, 12);
    measure(small);
    fill(12, MANY);
    measure(large);
    assert_true(small[0] > 0 && cost_of("GET", "/v1/sessions?all=true") > MANY);
    for (size_t i = 0; i < COUNT_OF(small); i++)
        assert_int_equal(large[i], small[i]);
}

/* Applies a manifest with one credential and one guard. */
static size_t cost_of_applying(const char *secret)
{
    char body[256];
    text_format(body, sizeof body,
                "{\"version\":1,\"guards\":[{\"name\":\"g\",\"value\":\"%s\"}],\"credentials\":"
                "[{\"name\":\"api\",\"secret\":\"%s\",\"hosts\":[\"a.test\"]}]}",
                secret, secret);
    opened = 0;
    struct manifest_plan plan = {.keeper = keeper, .largest_secret = 100};
    struct error error;
    json_t *manifest = json_read(slice_of(body), &error);
    struct write_batch batch = {0};
    if (!manifest_plan_make(&plan, manifest, &error))
        fail_msg("%s", error.text);
    write_batch_add(&batch, RECORD_CREDENTIAL, "api/",
                    json_object_get(plan.after[SHELF_CREDENTIALS], "api/"));
    write_batch_add(&batch, RECORD_GUARD, "g/", json_object_get(plan.after[SHELF_GUARDS], "g/"));
    commit(&batch);
    manifest_plan_free(&plan);
    json_decref(manifest);
    assert_true(manifest_was_applied(keeper->vault));
    return opened;
}

static void a_manifest_and_a_new_gateway_open_no_more_in_a_large_vault(void **state)
{
    (void)state;
    vault_build_indexes(keeper->vault);
    assert_false(manifest_was_applied(keeper->vault));
    (void)cost_of_applying("made-up-value-number-1");
    size_t small = cost_of_applying("made-up-value-number-2");
    fill(0, MANY);
    assert_int_equal(cost_of_applying("made-up-value-number-3"), small);

    struct write_batch batch = {0};
    json_t *grant = json_pack("{ss sb}", "token_url", "https://a.test/token", "shared", true);
    write_batch_add(&batch, RECORD_CREDENTIAL, "grant/bob", grant);
    commit(&batch);
    json_decref(grant);
    struct buf expected = {0};
    token_endpoints_update(keeper, "grant", "bob", NULL);
    buf_add(&expected, noticed.token_endpoints.endpoints);
    opened = noticed_count = 0;
    token_endpoints_announce(keeper);
    assert_int_equal(opened, 0);
    assert_int_equal(noticed_count, 1);
    assert_true(slice_equal(noticed.token_endpoints.endpoints, buf_slice(&expected)));
    buf_free(&expected);
}

static void assert_conflict(const char *section, const char *entry, const char *words)
{
    char body[512];
    struct error error;
    struct manifest_plan plan = {.keeper = keeper, .largest_secret = 100};
    text_format(body, sizeof body, "{'version':1,'%s':[{%s}]}", section, entry);
    for (char *quote; (quote = strchr(body, '\'')) != NULL;)
        *quote = '"';
    json_t *manifest = json_read(slice_of(body), &error);
    assert_false(manifest_plan_make(&plan, manifest, &error));
    if (strstr(error.text, words) == NULL)
        fail_msg("%s", error.text);
    manifest_plan_free(&plan);
    json_decref(manifest);
}

static void a_manifest_sees_conflicts_with_records_that_it_does_not_list(void **state)
{
    (void)state;
    struct write_batch batch = {0};
    json_t *record = json_pack("{sb ss ss}", "shared", true, "client", "app", "token_url",
                               "https://a.test/token");
    write_batch_add(&batch, RECORD_CREDENTIAL, "api/bob", record);
    for (int i = 0; i < MOST_GUARDS; i++) {
        char key[32];
        text_format(key, sizeof key, "g%d/bob", i);
        write_batch_add(&batch, RECORD_GUARD, key, record);
    }
    commit(&batch);
    json_decref(record);
    assert_conflict("credentials",
                    "'name':'api','shared':true,'secret':'made-up-value-1','hosts':['a.test']",
                    "two owners would share");
    assert_conflict("credentials",
                    "'name':'g1','owner':'bob','secret':'made-up-value-1','hosts':['a.test']",
                    "would both be");
    assert_conflict("guards", "'name':'api','owner':'bob','value':'made-up-value-number-1'",
                    "would both be");
    assert_conflict("guards", "'name':'more','owner':'bob','value':'made-up-value-number-1'",
                    "guarded values");
    assert_conflict("clients", "'name':'app','client_id':'id','token_url':'https://b.test/token'",
                    "as it is now");
}

static void a_listing_without_pages_lets_other_calls_through(void **state)
{
    (void)state;
    fill(0, MANY);
    json_t *paged = call("GET", "/v1/credentials?limit=1000", "");
    const json_t *page = json_object_get(paged, "items");
    assert_int_equal(json_array_size(page), MANY);
    struct buf listed = {0};
    struct buf text = {0};
    json_t *rest = NULL;
    struct api_request request = {
        .method = SLICE("GET"), .target = SLICE("/v1/credentials"), .listed = &listed};
    api_request(keeper, &request, on_reply, &rest);
    json_decref(call("GET", "/v1/clients", ""));
    assert_null(rest);
    json_t *whole = call("GET", "/v1/credentials", "");
    assert_true(json_equal(whole, page));
    assert_in_range(json_array_size(rest), 0, LISTING_STEP);
    api_write_body(&text, &listed, rest);
    struct error error;
    json_t *written = json_read(buf_slice(&text), &error);
    assert_true(json_equal(written, page));
    json_decref(written);
    json_decref(whole);
    json_decref(rest);
    json_decref(paged);
    buf_free(&listed);
    buf_free(&text);
}

static void expect_success(void *context, const struct error *error)
{
    (void)context;
    assert_null(error);
}

static void a_rekey_goes_in_steps_and_keeps_what_changes_meanwhile(void **state)
{
    (void)state;
    struct error error;
    struct master_recipe recipe = master_recipe_new(MASTER_KEY_FILE);
    struct master_source source = {.key_file = "next.key"};
    struct master *next = master_obtain(&recipe, &source, true, &error);
    vault_build_indexes(keeper->vault);
    fill(0, MANY);
    assert_false(vault_reseal_some(keeper->vault, next, &error));
    assert_false(vault_reseal_some(keeper->vault, next, next));
    vault_cancel_reseal(keeper->vault, &error);

    opened = 0;
    assert_false(vault_reseal_some(keeper->vault, next, next));
    assert_int_equal(opened, RESEAL_STEP);
    fill(0, MANY / 2);
    while (!vault_reseal_some(keeper->vault, next, next))
        continue;
    struct session_secret late = begin("bob", NULL, HOUR_MS);
    json_t *before = call("GET", "/v1/credentials", "");
    opened = 0;
    assert_true(vault_rekey(keeper->vault, next, expect_success, next, &error));
    settle();
    assert_in_range(opened, 1, 3);
    assert_int_equal(rename("next.key", "master.key"), 0);
    for (int round = 0; round < 2; round++) {
        json_t *after = call("GET", "/v1/credentials", "");
        json_t *session = NULL;
        assert_true(json_equal(before, after));
        assert_int_equal(vault_get(keeper->vault, RECORD_SESSION, slice_of(late.id), &session),
                         RECORD_FOUND);
        json_decref(session);
        json_decref(after);
        keeper_restart();
    }
    json_decref(before);
    master_free(next);
}

static size_t count_of(enum record_kind kind)
{
    size_t count = 0;
    for (struct table_cursor cursor = {0}; vault_next(keeper->vault, kind, &cursor) != NULL;)
        count++;
    return count;
}

static void a_sweep_goes_in_steps_and_misses_nothing(void **state)
{
    (void)state;
    fill(0, MANY);
    struct session_secret kept = begin("bob", NULL, 8 * DAY_MS);
    sessions_sweep(keeper, clock_wall() + (2 * DAY_MS));
    while (count_of(RECORD_SESSION) > MANY)
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
    assert_in_range(count_of(RECORD_SESSION), MANY / 2, MANY);
    for (int turn = 0; turn < 100 && count_of(RECORD_FAMILY) > 1; turn++)
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
    assert_int_equal(count_of(RECORD_SESSION), 1);
    assert_int_equal(count_of(RECORD_FAMILY), 1);
    assert_int_equal(count_of(RECORD_PROFILE), 1);
    assert_true(vault_has(keeper->vault, RECORD_FAMILY, slice_of(kept.id)));
}

static void the_sweep_of_approvals_goes_in_steps_and_misses_nothing(void **state)
{
    (void)state;
    struct session_secret live = begin("alice", NULL, HOUR_MS);
    struct write_batch batch = {0};
    const size_t count = APPROVALS_SWEEP_STEP + 10;
    for (size_t i = 0; i <= count; i++) {
        char id[IPC_APPROVAL_ID_SIZE];
        text_format(id, sizeof id, "a-%016zx", i);
        json_t *record =
            json_pack("{si ss ss ss ss sI}", "v", 1, "id", id, "state", "pending", "session",
                      i < count ? live.id : "s-0", "owner", i < count ? "alice" : "bob",
                      "expires_at", (json_int_t)clock_wall() + HOUR_MS);
        write_batch_add(&batch, RECORD_APPROVAL, id, record);
        json_decref(record);
    }
    commit(&batch);
    approvals_start(keeper);
    const struct approval *ended = approvals_next_of(keeper, "bob", NULL);
    assert_null(approvals_next_of(keeper, "bob", ended));
    assert_null(approvals_find(keeper, slice_of(ended->id)));
    opened = 0;
    while (opened == 0)
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
    assert_ptr_equal(approvals_next_of(keeper, "bob", NULL), ended);
    while (count_of(RECORD_APPROVAL) > count)
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
    assert_null(approvals_next_of(keeper, "bob", NULL));
    assert_int_equal(count_of(RECORD_APPROVAL), count);
}

static void ignore_outcome(void *context, const struct error *error)
{
    (void)context, (void)error;
}

static void a_revocation_that_is_not_stored_shows_in_the_index(void **state)
{
    (void)state;
    struct session_secret made = begin("alice", NULL, HOUR_MS);
    struct index_walk walk = {RECORD_SESSION, GROUP_OWNER, "alice", .live_at = clock_wall()};
    assert_true(index_has(keeper->vault, walk));
    json_t *session = stored_record(RECORD_SESSION, made.id);
    json_put(session, "revoked_at", json_integer(walk.live_at));
    store_set_broken(true);
    struct error error;
    struct vault_change change = {RECORD_SESSION, made.id, session};
    assert_false(vault_commit_now(keeper->vault, &change, 1, &error));
    assert_true(index_has(keeper->vault, walk));
    vault_withdraw(keeper->vault, &change, 1, ignore_outcome, NULL);
    settle();
    assert_false(index_has(keeper->vault, walk));
    store_set_broken(false);
    json_decref(session);
}

static uint32_t draw(uint32_t *seed, uint32_t bound)
{
    *seed = (*seed * 1664525) + 1013904223;
    return (*seed >> 8) % bound;
}

static void a_walk_gives_what_a_plain_list_does(void **state)
{
    (void)state;
    struct {
        int64_t end; /* 0 if there is no such session */
        bool is_bobs;
    } model[200] = {0};
    uint32_t seed = 1;
    for (int round = 0; round < 20; round++) {
        struct write_batch batch = {0};
        char id[8];
        for (int i = 0; i < 60; i++) {
            uint32_t at = draw(&seed, COUNT_OF(model));
            model[at].end = draw(&seed, 10);
            model[at].is_bobs = draw(&seed, 2) != 0;
            json_t *session = json_pack("{ss sI}", "owner", model[at].is_bobs ? "bob" : "bobby",
                                        "expires_at", (json_int_t)model[at].end);
            text_format(id, sizeof id, "%03u", at);
            write_batch_add(&batch, RECORD_SESSION, id, model[at].end != 0 ? session : NULL);
            json_decref(session);
        }
        commit(&batch);
        struct index_walk walk = {RECORD_SESSION, GROUP_OWNER, "bob", .live_at = round % 10};
        for (size_t at = 0; at < COUNT_OF(model); at++) {
            if (!model[at].is_bobs || model[at].end <= walk.live_at)
                continue;
            text_format(id, sizeof id, "%03zu", at);
            assert_true(index_walk_next(keeper->vault, &walk));
            assert_string_equal(walk.name, id);
        }
        assert_false(index_walk_next(keeper->vault, &walk));
    }
}

static bool is_any_or(struct slice part, struct slice value)
{
    return part.len == 0 || slice_equal(part, value);
}

static bool some_record_covers(struct halt_subject subject)
{
    json_t *records = keeper->halts->records;
    struct slice rest = subject.owner;
    struct slice tenant = slice_cut(&rest, '/');
    bool covers = false;
    for (void *at = json_object_iter(records); at != NULL;
         at = json_object_iter_next(records, at)) {
        struct halt_parts halt = halt_parts(json_object_iter_key(at));
        covers |= is_any_or(halt.tenant, tenant) &&
                  is_any_or(halt.credential, subject.credential) &&
                  (is_any_or(halt.owner, subject.owner) || slice_equal(halt.owner, subject.holder));
    }
    return covers;
}

static void a_worker_that_hears_one_halt_at_a_time_judges_as_a_plain_list_does(void **state)
{
    (void)state;
    static const char *const names[] = {"/",    "/k",    "a/",     "a/x/k", "a*/", "a#/",    "a*/k",
                                        "a#/k", "a/x!/", "a/x!/k", "b/x/",  "b*/", "damaged"};
    static const char *const owners[] = {"", "a", "a/x", "ab", "b/x", "/x"};
    struct halt_set heard_halts = {0};
    uint32_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        const char *name = names[draw(&seed, COUNT_OF(names))];
        halts_set(keeper->halts, name, draw(&seed, 6) == 0 ? json_object() : NULL);
        halts_announce(keeper, name, NULL, NULL);
        assert_int_equal(ipc_list_count(noticed.halts.list), 4);
        assert_true(
            slice_equal(halt_set_read(&heard_halts, noticed.halts.list), halt_parts(name).tenant));
        if (round % 50 == 0) {
            halt_set_free(&heard_halts);
            heard_halts = (struct halt_set){0};
            halts_announce_all(keeper);
            (void)halt_set_read(&heard_halts, noticed.halts.list);
        }
        for (int i = 0; i < 10; i++) {
            struct halt_subject subject = {slice_of(owners[draw(&seed, COUNT_OF(owners))]),
                                           slice_of(i % 2 == 0 ? "k" : ""),
                                           slice_of(owners[draw(&seed, COUNT_OF(owners))])};
            assert_int_equal(halt_set_covers(&heard_halts, subject), some_record_covers(subject));
        }
    }
    halt_set_free(&heard_halts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KEEPER_TEST(a_call_opens_no_more_records_in_a_large_vault),
        KEEPER_TEST(a_manifest_and_a_new_gateway_open_no_more_in_a_large_vault),
        KEEPER_TEST(a_manifest_sees_conflicts_with_records_that_it_does_not_list),
        KEEPER_TEST(a_listing_without_pages_lets_other_calls_through),
        KEEPER_TEST(a_rekey_goes_in_steps_and_keeps_what_changes_meanwhile),
        KEEPER_TEST(a_sweep_goes_in_steps_and_misses_nothing),
        KEEPER_TEST(the_sweep_of_approvals_goes_in_steps_and_misses_nothing),
        KEEPER_TEST(a_revocation_that_is_not_stored_shows_in_the_index),
        KEEPER_TEST(a_walk_gives_what_a_plain_list_does),
        KEEPER_TEST(a_worker_that_hears_one_halt_at_a_time_judges_as_a_plain_list_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
