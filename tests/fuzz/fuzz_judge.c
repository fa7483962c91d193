/*
 * Three digits: the session is a child; it holds a label; it learns. Then an HTTP/1 request, for
 * the rules and for all else that reads a request's head.
 */
#include "http/coding.h"
#include "http/sigv4.h"
#include "inspect/mask/reply.h"
#include "protocol/git/service.h"
#include "protocol/grpc/grpc.h"
#include "protocol/websocket/websocket.h"
#include "tests/fuzz/ceiling.h"
#include "tests/fuzz/fuzz.h"

static const char policy[] =
    "global:\n"
    "  deny: [{host: '**.no.test'}, {host: a.test, methods: [DELETE]},\n"
    "         {host: a.test, paths: ['/admin/**', '/r/*/keys', '/a%20b']}]\n"
    "  ask: [{host: a.test, paths: ['/r/*/merge']}]\n"
    "  allow: [{host: '**.test'}, {host: 'http://b.example', paths: ['/pub/**']}]\n"
    "  labels: {private: [{host: a.test, paths: ['/r/**', '/json']}]}\n"
    "profiles:\n"
    "  narrow:\n"
    "    params: {repo: {default: app}}\n"
    "    accepts: [private]\n"
    "    rules:\n"
    "      - {host: a.test, paths: ['/r/${repo}/**'], credential: c, labels: [private]}\n"
    "      - host: a.test\n"
    "        paths: [/json]\n"
    "        forbid: {json: {'tools[*].type': {other_than: [custom]}, n: 1, bad: {present: "
    "true}}}\n"
    "      - host: a.test\n"
    "        paths: [/match]\n"
    "        match: {query: {team: {glob: 'a*z'}}, headers: {x-org: [acme]}}\n"
    "        forbid: {query: {bad: {present: true}}}\n"
    "      - host: a.test\n"
    "        paths: [/send]\n"
    "        send: {body: 16, content_types: [text/plain], query: [q], headers: [accept],\n"
    "               max_url: 64}\n"
    "      - {host: t.test, tls: passthrough}\n"
    "      - {host: ['*.test', 'http://b.example'], websocket: true}\n"
    "  learning: {mode: learn, rules: [{host: a.test, paths: ['/s/**'], action: deny}]}\n"
    "  wide: {accepts: [private], rules: [{host: '**.test', methods: [GET, POST]}]}\n";

static struct {
    const struct config *config;
    struct scope scopes[3];
    struct arena arena;
    struct token_endpoints token_endpoints;
    struct secrets *secrets;
} world;

static void make_world(void)
{
    static const char *const names[] = {"narrow", "learning", "wide"};
    struct error error;
    world.config = fuzz_config(policy);
    world.secrets = secrets_new(NULL, 0);
    const struct token_endpoint_source source = {SLICE("c"), SLICE(""),
                                                 .url = SLICE("https://a.test/oauth/token")};
    ENSURE(token_endpoints_set(&world.token_endpoints, &source));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        ENSURE(scope_bind(&world.scopes[i], config_find_profile(world.config, slice_of(names[i])),
                          NULL, 0, &world.arena, &error));
}

/* What the narrow profile's `forbid` and `send` promise, as a plain reader would see it. */
static void check_contents(const struct head *head, struct slice body)
{
    if (slice_is(head_path(head), "/json") && head_may_carry_bytes(head)) {
        json_t *document = json_loadb(body.ptr, body.len, 0, NULL);
        const json_t *tools = json_object_get(document, "tools");
        const json_t *bad = json_object_get(document, "bad");
        ENSURE(bad == NULL || json_is_null(bad) ||
               (json_is_array(bad) && json_array_size(bad) == 0));
        ENSURE(json_number_value(json_object_get(document, "n")) != 1);
        for (size_t i = 0; i < json_array_size(tools); i++) {
            const char *type = json_string_value(json_object_get(json_array_get(tools, i), "type"));
            ENSURE(type == NULL || strcmp(type, "custom") == 0);
        }
        json_decref(document);
    }
    for (struct slice rest = head_query(head);
         slice_is(head_path(head), "/send") && rest.len > 0;) {
        struct slice pair = slice_cut(&rest, '&');
        ENSURE(head->target.len <= 64 && slice_cut(&pair, '=').len <= strlen("%71"));
    }
}

static bool judge(const struct scope *scope, struct request_facts *facts, struct slice body)
{
    struct verdict verdict = judge_under_ceiling(world.config, scope, facts);
    if (verdict.needs_body) {
        facts->body = &body;
        verdict = judge_under_ceiling(world.config, scope, facts);
        facts->body = NULL;
        ENSURE(!verdict.needs_body);
    }
    if (verdict.reason != REASON_NONE)
        return false;
    if (scope->profile == world.scopes[0].profile && strcmp(facts->to->host.name, "a.test") == 0)
        check_contents(facts->head, body);
    /* A reload that changes nothing cuts nothing. */
    facts->earlier = &verdict;
    ENSURE(policy_judge(world.config, scope, facts).reason == REASON_NONE);
    facts->earlier = NULL;
    return true;
}

static void sign(struct head *head)
{
    const struct sigv4_keys keys = {SLICE("id"), SLICE("key"), SLICE("token")};
    struct sigv4_plan plan;
    struct sigv4_plan again;
    if (sigv4_read(head, &plan) != NULL)
        return;
    if (plan.payload[0] == '\0')
        sigv4_hash(SLICE(""), plan.payload);
    for (size_t i = 0; sigv4_fields[i] != NULL; i++)
        head_remove(head, sigv4_fields[i]);
    if (!sigv4_sign(head, &plan, &keys, 0) || sigv4_read(head, &again) != NULL)
        return;
    ENSURE(strcmp(plan.region, again.region) == 0 && strcmp(plan.service, again.service) == 0);
}

/* The same fields, as if an origin had sent them back. */
static void read_as_reply(const struct head *request)
{
    struct head reply = {0};
    struct filter *filter = NULL;
    ENSURE(head_borrow(&reply, request));
    reply.status = 101;
    ENSURE(ws_check_response(request, &reply) != NULL ||
           head_find(&reply, "sec-websocket-accept") != NULL);
    reply.status = 200;
    reply.has_body = true;
    reply.has_length = false;
    if (reply_filter_open(&filter, world.secrets, request, &reply, 1) == FILTER_OK)
        ENSURE(coding_of_body(&reply) != CODING_UNKNOWN);
    filter_free(filter);
    head_free(&reply);
}

/* None of these may leave a field that would end the head early. */
static void rewrite(struct head *head)
{
    ENSURE(git_request_of(head) != GIT_PUSH || slice_is(head->method, "POST"));
    if (ws_is_requested(head) && ws_check_request(head) == NULL)
        ENSURE(ws_mark_upgrade(head) && ws_check_request(head) == NULL);
    ENSURE(reply_limit_codings(head) && grpc_limit_codings(head));
    sign(head);
    for (size_t i = 0; i < head->count; i++)
        ENSURE(http_is_token(head->fields[i].name) && http_is_field_value(head->fields[i].value));
}

bool fuzz_judge(struct slice input)
{
    static const char *const held[] = {"private"};
    if (world.config == NULL)
        make_world();
    bool is_child = fuzz_choose(&input, 2);
    size_t label_count = fuzz_choose(&input, 2);
    struct scope scope = world.scopes[fuzz_choose(&input, 2)];
    struct endpoint to;
    struct head head;
    scope.parent = is_child ? &world.scopes[2] : NULL;
    bool accepted = fuzz_take_request(&input, &head) &&
                    endpoint_parse(head.host, slice_is(head.scheme, "http"), &to);
    if (accepted) {
        struct request_facts facts = {.to = &to,
                                      .method = head.method,
                                      .path = head_path(&head),
                                      .websocket = ws_is_requested(&head),
                                      .token_endpoints = &world.token_endpoints,
                                      .labels = {held, label_count},
                                      .head = &head};
        head.authority = head.host;
        accepted = judge(&scope, &facts, input);
        read_as_reply(&head);
        rewrite(&head);
    }
    head_free(&head);
    return accepted;
}
