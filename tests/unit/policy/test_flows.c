/* Labels, lineage, shape, conditions and budgets, as the judge sees them. */
#include "base/clock.h"
#include "protocol/tree.h"
#include "tests/unit/policies.h"

#define RULES(text) "profiles: {p: {rules: [" text "]}}"
#define JSON "content-type:application/json"

/* A request to a.test, unless `host` says otherwise. Fields are NAME:VALUE, one a line. */
struct sample {
    const char *target, *fields, *body, *host, *method;
    struct labels labels;
    bool unsized, withheld, websocket;
    const struct verdict *earlier;
};

static struct verdict judge_in(const struct config *config, const struct scope *scope,
                               struct sample sample)
{
    struct endpoint to = endpoint_from(sample.host != NULL ? sample.host : "a.test");
    struct slice body = slice_of(sample.body);
    struct head head = {.method = slice_of(sample.method != NULL ? sample.method : "GET"),
                        .target = slice_of(sample.target != NULL ? sample.target : "/"),
                        .has_body = sample.body != NULL,
                        .has_length = sample.body != NULL && !sample.unsized,
                        .length = body.len};
    for (struct slice rest = slice_of(sample.fields); rest.len > 0;) {
        struct slice value = slice_cut(&rest, '\n');
        struct slice name = slice_cut(&value, ':');
        assert_true(head_add(&head, name, value));
    }
    struct request_facts facts = {.to = &to,
                                  .method = head.method,
                                  .path = head_path(&head),
                                  .websocket = sample.websocket,
                                  .labels = sample.labels,
                                  .head = &head,
                                  .earlier = sample.earlier};
    struct verdict verdict = policy_judge(config, scope, &facts);
    if (verdict.needs_body && !sample.withheld) {
        assert_int_not_equal(verdict.reason, REASON_NONE);
        facts.body = &body;
        verdict = policy_judge(config, scope, &facts);
        assert_false(verdict.needs_body);
    }
    head_free(&head);
    return verdict;
}

/* Each profile is the parent of the one before it. */
static void chain(const struct config *config, struct scope scopes[SCOPE_LONGEST_LINEAGE])
{
    for (size_t i = 0; i < config->profile_count; i++)
        scopes[i] = (struct scope){.profile = config->profiles[i],
                                   .parent = i + 1 < config->profile_count ? &scopes[i + 1] : NULL};
}

static struct verdict judge(const struct config *config, struct sample sample)
{
    struct scope scopes[SCOPE_LONGEST_LINEAGE];
    chain(config, scopes);
    return judge_in(config, scopes, sample);
}

#define JUDGE(config, ...) judge((config), (struct sample){__VA_ARGS__})

/* WANTED is the reason's code, or the name of the rule that allows. */
struct row {
    const char *wanted, *target, *fields, *body;
};

static void assert_rows(const char *policy, const struct row *rows, size_t count)
{
    struct config *config = policy_of(policy);
    for (size_t i = 0; i < count; i++) {
        struct verdict verdict =
            JUDGE(config, .target = rows[i].target, .fields = rows[i].fields, .body = rows[i].body);
        const char *got =
            verdict.reason == REASON_NONE ? verdict.rule : reason_info(verdict.reason)->code;
        if (strcmp(got, rows[i].wanted) != 0)
            fail_msg("row %zu: %s, not %s", i, got, rows[i].wanted);
        assert_null(strstr(verdict.detail, "leak"));
    }
    config_free(config);
}

#define DOUBT "ambiguous_request"

static const char *const all_labels[] = {"x", "y", "z"};
static const struct labels x = {all_labels, 1}, xy = {all_labels, 2};

static void labels_need_the_first_rule_to_accept_them_all(void **state)
{
    (void)state;
    struct config *config = policy_of(
        "profiles: {p: {accepts: x, rules: [{host: a.test, paths: /own, accepts: [], labels: y},"
        "{host: a.test}, {host: t.test, tls: passthrough, labels: x}]}}");
    struct verdict verdict = JUDGE(config, .target = "/own");
    assert_string_equal(verdict_label(&verdict, 0), "y");
    assert_null(verdict_label(&verdict, 1));
    assert_string_equal(JUDGE(config, .target = "/own", .labels = x).label, "x");
    assert_int_equal(JUDGE(config, .labels = x).reason, REASON_NONE);
    verdict = JUDGE(config, .labels = xy);
    assert_int_equal(verdict.reason, REASON_FLOW_NOT_ALLOWED);
    assert_string_equal(verdict.label, "y");
    assert_int_equal(JUDGE(config, .host = SELF_SERVICE_HOST, .labels = xy).reason, REASON_NONE);

    struct endpoint to = endpoint_from("t.test");
    const struct scope scope = {.profile = config->profiles[0]};
    verdict =
        policy_judge_passthrough(config, &scope, &(struct request_facts){.to = &to, .labels = x});
    assert_string_equal(verdict_label(&verdict, 0), "x");
    verdict =
        policy_judge_passthrough(config, &scope, &(struct request_facts){.to = &to, .labels = xy});
    assert_int_equal(verdict.reason, REASON_FLOW_NOT_ALLOWED);
    config_free(config);
}

static void global_policy_confines_a_label_in_every_reading(void **state)
{
    (void)state;
    struct config *config =
        policy_of("global: {labels: {x: [{host: [a.test, t.test], paths: '/in/*'}]}}\n"
                  "profiles: {p: {accepts: x, rules: [{host: [a.test, b.test]},"
                  "{host: t.test, tls: passthrough}]}}");
    assert_int_equal(JUDGE(config, .target = "/out").reason, REASON_NONE);
    assert_int_equal(JUDGE(config, .target = "/in/a", .labels = x).reason, REASON_NONE);
    assert_int_equal(JUDGE(config, .target = "/out", .labels = x).reason, REASON_FLOW_NOT_ALLOWED);
    assert_int_equal(JUDGE(config, .target = "/in/a%2fb", .labels = x).reason,
                     REASON_AMBIGUOUS_PATH);
    assert_string_equal(JUDGE(config, .target = "/in/a", .host = "b.test", .labels = x).label, "x");
    assert_string_equal(JUDGE(config, .target = "/in/a", .host = "t.test", .labels = x).label, "x");
    config_free(config);
}

static void send_refuses_what_the_head_shows(void **state)
{
    (void)state;
    static const struct row rows[] = {
        {"r", "/?q=1&%71=2;q", NULL, NULL},
        {"query_not_allowed", "/?leak=1", NULL, NULL},
        {"query_not_allowed", "/?q=1;leak", NULL, NULL},
        {"query_not_allowed", "/?Q=1", NULL, NULL},
        {"query_not_allowed", "/?&&q", NULL, NULL},
        {"r", "/123456789012345", NULL, NULL},
        {"url_not_allowed", "/leak567890123456", NULL, NULL},
        {"r", "/", "Content-Type:Text/Plain; charset=x", "1234"},
        {"r", "/", NULL, ""},
        {"body_not_allowed", "/", "content-type:text/plain", "12345"},
        {"content_type_not_allowed", "/", NULL, "1"},
        {"content_type_not_allowed", "/", "content-type:leak/x", "1"},
        {"content_type_not_allowed", "/", "content-type:text/a, image/b", "1"},
        {"content_type_not_allowed", "/", "content-type:text/a\ncontent-type:text/b", "1"},
    };
    assert_rows(RULES("{name: r, host: a.test, send: {body: 4, content_types: 'text/*', query: q, "
                      "max_url: 30}}, {host: a.test}"),
                rows, COUNT_OF(rows));
}

static void send_leaves_only_listed_and_needed_fields(void **state)
{
    (void)state;
    struct config *config =
        policy_of(RULES("{host: a.test, paths: /none, send: {body: none, headers: []}},"
                        "{host: a.test, websocket: true, send: {headers: [Accept, 'x-amz-*']}}"));
    struct verdict verdict = JUDGE(config, .target = "/none", .body = "1", .unsized = true);
    assert_true(verdict.reason == REASON_NONE && verdict.body_cap == 0);
    assert_false(verdict_passes_field(&verdict, SLICE("content-type")));
    assert_int_equal(JUDGE(config, .method = "DATA").reason, REASON_METHOD_NOT_ALLOWED);

    verdict = JUDGE(config, .body = "1");
    assert_true(verdict_passes_field(&verdict, SLICE("ACCEPT")));
    assert_true(verdict_passes_field(&verdict, SLICE("Content-Type")));
    assert_true(verdict_passes_trailer(&verdict, SLICE("x-amz-checksum")));
    assert_false(verdict_passes_trailer(&verdict, SLICE("Content-Type")));
    assert_false(verdict_passes_field(&verdict, SLICE("accept-language")));
    assert_false(verdict_passes_field(&verdict, SLICE("sec-websocket-key")));
    verdict = JUDGE(config, .websocket = true);
    assert_true(verdict_passes_field(&verdict, SLICE("sec-websocket-key")));
    assert_false(verdict_passes_field(&verdict, SLICE("sec-websocket-protocol")));
    config_free(config);
}

static void a_doubtful_query_never_reaches_a_broader_rule(void **state)
{
    (void)state;
    static const struct row rows[] = {
        {"narrow", "/?ref=main", NULL, NULL},
        {"narrow", "/?a=1&%72ef=m%61in&ref=7", NULL, NULL},
        {"broad", "/", NULL, NULL},
        {"broad", "/?ref=dev&refs=main&a=b;c", NULL, NULL},
        {DOUBT, "/?ref=leak&ref=main", NULL, NULL},
        {DOUBT, "/?REF=main", NULL, NULL},
        {DOUBT, "/?ref[]=main", NULL, NULL},
        {DOUBT, "/?%2572ef=main", NULL, NULL},
        {DOUBT, "/?a=1;ref=main", NULL, NULL},
        {DOUBT, "/?ref=main;a", NULL, NULL},
        {DOUBT, "/?ref=MAIN", NULL, NULL},
        {DOUBT, "/?ref=+main", NULL, NULL},
        {DOUBT, "/?ref=%256dain", NULL, NULL},
        {DOUBT, "/?ref=main%00a", NULL, NULL},
        {DOUBT, "/?ref=dev,main", NULL, NULL},
        {DOUBT, "/?ref=07", NULL, NULL},
        {DOUBT, "/", "content-type:application/x-www-form-urlencoded", "ref=main"},
    };
    assert_rows(RULES("{name: narrow, host: a.test, match: {query: {ref: [main, 7]}}},"
                      "{name: broad, host: a.test}"),
                rows, COUNT_OF(rows));
}

static void fields_are_judged_as_they_would_be_sent(void **state)
{
    (void)state;
    static const struct row rows[] = {
        {"r", "/", "X-Mode:safe-1", NULL},
        {"condition_not_met", "/", "x-mode:leak", NULL},
        {"condition_not_met", "/", NULL, NULL},
        {DOUBT, "/", "x-mode:safe-1\nx-mode:leak", NULL},
        {DOUBT, "/", "x-mode:safe-1, leak", NULL},
        {DOUBT, "/", "x-mode:safe-1\nconnection:x-mode", NULL},
        {"value_not_allowed", "/", "x-mode:safe-1\nX-Copy-Source:", NULL},
        {DOUBT, "/", "x-mode:safe-1\nx_copy_source:leak", NULL},
        {"rule_deny", "/gate", "x-mode:safe-1", NULL},
        {DOUBT, "/gate", "x-mode:safe-1\nx-pass:1", NULL},
    };
    static const char policy[] =
        RULES("{host: a.test, paths: /gate, match: {headers: {x-pass: {present: false}}}, "
              "action: deny}, {name: r, host: a.test, match: {headers: {x-mode: {glob: 'safe-*'}}},"
              "forbid: {headers: {x-copy-source: {present: true}}}, send: {headers: x-sum}}");
    assert_rows(policy, rows, COUNT_OF(rows));
    struct config *config = policy_of(policy);
    struct verdict verdict = JUDGE(config, .fields = "x-mode:safe-", .body = "1");
    assert_true(verdict_passes_field(&verdict, SLICE("x-mode")));
    assert_false(verdict_passes_trailer(&verdict, SLICE("x-sum")));
    config_free(config);
}

static const char json_policy[] =
    RULES("{name: narrow, host: a.test, accepts: x, match: {json: {model: [a, 0.1]}},"
          "forbid: {json: {'tools[*].type': {other_than: custom}}}}, {name: broad, host: a.test}");

static void json_is_read_one_way_or_refused(void **state)
{
    (void)state;
#define TOOLS(text) "{\"model\": \"a\", " text "}"
    static const struct row rows[] = {
        {"narrow", "/", JSON "; charset=UTF-8", "{\"m\\u006fdel\": \"\\u0061\"}"},
        {"narrow", "/", JSON, "{\"model\": 0.1, \"text\": \"\\u0000\"}"},
        {"narrow", "/", JSON, TOOLS("\"tools\": [{\"type\": \"custom\"}, {}]")},
        {"broad", "/", JSON, "{\"model\": \"b\"}"},
        {"broad", "/", NULL, NULL},
        {"value_not_allowed", "/", JSON, TOOLS("\"tools\": [{\"type\": \"leak\"}]")},
        {DOUBT, "/", JSON, TOOLS("\"tools\": [{}, {\"type\": \"leak\"}]")},
        {DOUBT, "/", JSON, TOOLS("\"tools\": [{\"Type\": \"leak\"}]")},
        {DOUBT, "/", JSON, TOOLS("\"tool\\u017f\": [{\"type\": \"leak\"}]")},
        {DOUBT, "/", JSON, TOOLS("\"tools\": {\"0\": {\"type\": \"leak\"}}")},
        {DOUBT, "/", JSON, TOOLS("\"tools\": [{\"type\": [\"leak\"]}]")},
        {DOUBT, "/?tools[][type]=leak", JSON, TOOLS("\"a\": 1")},
        {DOUBT, "/", JSON, "{\"model\": \"a\", \"model\": \"b\"}"},
        {DOUBT, "/", JSON, "{\"model\": \"b\"} {\"model\": \"a\"}"},
        {DOUBT, "/", JSON, "[{\"model\": \"a\"}]"},
        {DOUBT, "/", JSON, "\x1f\x8b\x08"},
        {DOUBT, "/", JSON "\ncontent_type:multipart/form-data", "{}"},
        {DOUBT, "/", JSON "; charset=utf-7", "{}"},
        {DOUBT, "/", "content-type:application/x-www-form-urlencoded", "{\"b\": \"&model=a&\"}"},
    };
    assert_rows(json_policy, rows, COUNT_OF(rows));
}

static void a_body_is_asked_for_once(void **state)
{
    (void)state;
    struct config *config = policy_of(json_policy);
    assert_true(JUDGE(config, .fields = JSON, .body = "{}", .withheld = true).needs_body);
    struct verdict first = JUDGE(config, .fields = JSON, .body = "{\"model\": \"a\"}");
    struct verdict again = JUDGE(config, .earlier = &first, .labels = x);
    assert_true(again.reason == REASON_NONE && again.rules[0] == first.rules[0]);
    assert_string_equal(JUDGE(config, .earlier = &first, .labels = xy).label, "y");
    first = JUDGE(config, .fields = JSON, .body = "{}");
    assert_string_equal(JUDGE(config, .earlier = &first).rule, "broad");
    assert_string_equal(JUDGE(config, .earlier = &first, .labels = x).label, "x");
    config_free(config);
}

static bool parses(const char *open, const char *item, const char *close, size_t count)
{
    struct buf text = {0};
    buf_add_text(&text, "[");
    for (size_t i = 0; i < count; i++)
        buf_add_text(&text, open);
    buf_add_text(&text, item);
    for (size_t i = 0; i < count; i++)
        buf_add_text(&text, close);
    buf_add_text(&text, "]");
    struct error error;
    json_t *document = tree_parse(buf_slice(&text), &error);
    bool ok = document != NULL;
    json_decref(document);
    buf_free(&text);
    return ok;
}

static void documents_are_bounded(void **state)
{
    (void)state;
    assert_true(parses("[", "\"\\\"[[\"", "]", TREE_DEEPEST - 1));
    assert_false(parses("[", "1", "]", TREE_DEEPEST));
    assert_true(parses("", "0", ",null", TREE_MOST_VALUES - 2));
    assert_false(parses("", "0", ",null", TREE_MOST_VALUES - 1));
    assert_null(tree_parse(SLICE("[1\0]"), &(struct error){""}));
}

static void a_lineage_takes_the_strictest_of_each(void **state)
{
    (void)state;
    struct config *config = policy_of(
        "owners: {'*': {budget: {rate: 30/m}}, free: {budget: {}}}\nprofiles:\n"
        " c: {patterns: 'off', rules: [{host: t.test, tls: passthrough}, {host: [a.test, b.test], "
        "credential: k, client_auth: keep, labels: [x, y], budget: {upload: 1KiB, period: 1h}}]}\n"
        " p: {budget: {requests: 0}, rules: [{host: a.test, credential: k, labels: [y, z], "
        "patterns: log, send: {body: 9}}, {host: b.test, credential: other}, {host: t.test}]}");
    struct verdict verdict = JUDGE(config, .host = "b.test");
    assert_true(verdict.reason == REASON_NONE && verdict.credential == NULL);
    verdict = JUDGE(config, .host = "a.test");
    assert_string_equal(verdict.credential, "k");
    assert_true(verdict.drop_client_auth && verdict.patterns == PATTERNS_LOG);
    assert_int_equal(verdict.body_cap, 9);
    assert_string_equal(verdict_label(&verdict, 2), "z");
    assert_null(verdict_label(&verdict, 3));

    struct scope scopes[SCOPE_LONGEST_LINEAGE];
    struct budget_use uses[VERDICT_MOST_BUDGETS];
    struct endpoint tunnel = endpoint_from("t.test");
    chain(config, scopes);
    assert_false(policy_passes_through(scopes, &tunnel));
    assert_int_equal(verdict_budgets(&verdict, config, scopes, SLICE("free"), uses), 2);
    assert_int_equal(verdict_budgets(&verdict, config, scopes, SLICE(""), uses), 3);
    assert_true(uses[0].kind == BUDGET_OF_OWNER && uses[0].limits->rate_period == MINUTE_MS);
    assert_true(uses[1].kind == BUDGET_OF_RULE && uses[1].rule_number == 1);
    assert_true(uses[1].limits->upload == 1024 && uses[1].limits->requests == BUDGET_NO_LIMIT);
    assert_true(uses[2].kind == BUDGET_OF_SESSION && uses[2].ancestor == 1);
    config_free(config);
}

static struct config *random_policy(void)
{
    static const char *const hosts[] = {"a.test", "b.test", "'*.test'"};
    static const char *const selectors[] = {"",
                                            "",
                                            ", paths: '/a/**'",
                                            ", methods: GET",
                                            ", match: {query: {k: v}}",
                                            ", match: {json: {k: v}}",
                                            ", match: {headers: {k: {present: false}}}"};
    static const char *const effects[] = {", action: deny",
                                          ", credential: k",
                                          ", credential: j",
                                          ", send: {body: 2}",
                                          ", send: {headers: [], query: k}",
                                          ", forbid: {headers: {k: v}}",
                                          ", patterns: log",
                                          ", labels: z"};
    static const char *const accepts[] = {"[]", "x", "[x, y]", "[x, y, z]"};
    struct buf text = {0};
    buf_printf(&text, "global: {labels: {y: [{host: %s}]}}\nprofiles:\n", PICK(hosts));
    for (int p = 0; p < 3; p++) {
        buf_printf(&text, " p%d:\n  rules:\n", p);
        for (int r = 0; r < 5; r++) {
            buf_printf(&text, "  - {host: %s", PICK(hosts));
            buf_add_text(&text, PICK(selectors));
            buf_add_text(&text, PICK(effects));
            buf_printf(&text, ", accepts: %s}\n", PICK(accepts));
        }
    }
    struct config *config = policy_of(buf_text(&text));
    buf_free(&text);
    return config;
}

static struct sample random_sample(void)
{
    static const char *const hosts[] = {"a.test", "b.test"};
    static const char *const targets[] = {"/", "/a/b", "/A/b", "/?k=v", "/a/b?j=1"};
    static const char *const fields[] = {JSON, JSON "\nk:v", JSON "\nk:w"};
    static const char *const bodies[] = {NULL, "{}", "{\"k\": \"v\"}"};
    struct sample sample = {.host = PICK(hosts)};
    sample.target = PICK(targets);
    sample.fields = PICK(fields);
    sample.body = PICK(bodies);
    sample.labels = (struct labels){all_labels, roll(3)};
    return sample;
}

static void assert_no_wider(const struct verdict *child, const struct verdict *parent)
{
    assert_int_equal(parent->reason, REASON_NONE);
    assert_true(child->body_cap <= parent->body_cap && child->patterns <= parent->patterns);
    assert_true(child->drop_client_auth || !parent->drop_client_auth);
    assert_true(verdict_passes_field(parent, SLICE("k")) ||
                !verdict_passes_field(child, SLICE("k")));
    assert_true(verdict_label(parent, 0) == NULL || verdict_label(child, 0) != NULL);
    if (child->credential != NULL)
        assert_string_equal(child->credential, parent->credential);
}

static void neither_a_parent_nor_a_label_ever_allows_more(void **state)
{
    (void)state;
    size_t allowed = 0;
    for (int round = 0; round < 200; round++) {
        struct config *config = random_policy();
        struct scope scopes[SCOPE_LONGEST_LINEAGE];
        chain(config, scopes);
        for (int i = 0; i < 50; i++) {
            struct sample sample = random_sample();
            struct verdict child = judge_in(config, scopes, sample);
            if (child.reason != REASON_NONE)
                continue;
            allowed++;
            struct verdict parent = judge_in(config, &scopes[1], sample);
            assert_no_wider(&child, &parent);
            sample.labels.count = roll(sample.labels.count + 1);
            struct verdict with_fewer = judge_in(config, scopes, sample);
            assert_no_wider(&child, &with_fewer);
            sample.earlier = &child;
            struct verdict again = judge_in(config, scopes, sample);
            assert_no_wider(&child, &again);
            assert_no_wider(&again, &child);
        }
        config_free(config);
    }
    assert_in_range(allowed, 300, 9000);
}

static void mistakes_are_explained(void **state)
{
    (void)state;
#define RULE(text) RULES("{host: a, " text "}")
    static const char *const cases[][2] = {
        {"profiles: {p: {flows: {x: allow}, rules: []}}", "the choices are deny"},
        {"owners: {'ci-*': {budget: {}}}", "whole name"},
        {"patterns: log", "belong in a profile or a rule"},
        {"forensics: {denials: true}", "needs a 'public_key'"},
        {"forensics: {public_key: AAAA}", "X25519"},
        {"forensics: {public_key: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=}", "X25519"},
        {"forensics: {request_size: 2MiB}", "to 1MiB"},
        {RULE("forensics: true"), "no key to seal"},
        {RULE("labels: 'a b'"), "must be a name"},
        {RULE("budget: {rate: 0/s}"), "such as 100/s"},
        {RULE("budget: {rate: 1/s, period: 1h}"), "remove 'period'"},
        {RULE("send: {body: no}"), "must be none, or"},
        {RULE("send: {query: none}"), "empty list"},
        {RULE("send: {content_types: json}"), "media type"},
        {RULE("send: {body: 1}, websocket: true"), "would get past"},
        {RULE("send: {}, tls: passthrough"), "'send' cannot apply"},
        {RULE("match: {query: {a: b}}, tls: passthrough"), "'match' cannot apply"},
        {RULE("patterns: block, tls: passthrough"), "'patterns' cannot apply"},
        {RULE("forbid: {query: {a: b}}, action: deny"), "narrow the rule with 'match'"},
        {RULE("forbid: {}"), "needs 'query'"},
        {RULE("forbid: {query: {a: 'b*'}}"), "{glob: ...}"},
        {RULE("forbid: {query: {a: {equals: b, glob: c}}}"), "exactly one"},
        {RULE("forbid: {headers: {Host: b}}"), "writes 'Host' itself"},
        {RULE("forbid: {json: {'a[0]': b}}"), "joined by dots"},
        {RULE("forbid: {json: {$.a: b}}"), "joined by dots"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(config_parse(slice_of(cases[i][0]), "t", &error));
        if (!slice_starts(slice_of(error.text), "t:1:") || strstr(error.text, cases[i][1]) == NULL)
            fail_msg("got: %s\nfor: %s", error.text, cases[i][0]);
    }
}

static void settings_survive_storing(void **state)
{
    (void)state;
    struct config *original = policy_of(
        "global: {labels: {x: []}}\nowners: {'': {budget: {requests: 3}}}\npatterns: {n: '\\d\"'}\n"
        "forensics: {public_key: CQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=}\n"
        "profiles: {p: {labels: y, accepts: y, flows: {y: deny}, rules: [{host: a.test, forensics: "
        "true, send: {body: None}, forbid: {query: {a: {equals: '*'}, b: c}}}]}}");
    struct config *config = policy_of(original->gateway_text.ptr);
    assert_non_null(config_label_bounds(config, "x"));
    assert_int_equal(config_owner_budget(config, SLICE(""))->requests, 3);
    assert_null(config_owner_budget(config, SLICE("other")));
    assert_string_equal(config->patterns[0].expression, "\\d\"");
    assert_true(config->forensics.enabled && config->forensics.public_key[0] == 9);
    struct error error;
    struct profile *stored = profile_parse(original->profiles[0]->text, &error);
    ENSURE(stored != NULL);
    assert_string_equal(stored->digest, original->profiles[0]->digest);
    struct verdict verdict = judge_in(config, &(struct scope){.profile = stored},
                                      (struct sample){.target = "/?a=*", .labels = stored->labels});
    assert_true(verdict.reason == REASON_VALUE_NOT_ALLOWED && verdict.forensics);
    profile_free(stored);
    config_free(config);
    config_free(original);
}

static void a_document_is_read_once_for_each_set(void **state)
{
    (void)state;
    struct config *config = policy_of(RULES("{host: a.test, match: {json: {a: x, b: x}}}, "
                                            "{host: a.test, match: {json: {b: x}}}"));
    const struct rule *rules = config->profiles[0]->rules.rules;
    const struct condition *decisive = NULL;
    struct head head = {.target = SLICE("/"), .has_body = true};
    assert_true(head_set(&head, "content-type", SLICE("application/json")));
    struct subject subject = {.head = &head, .body = &SLICE("{\"a\": \"x\", \"b\": \"x\"}")};

    assert_int_equal(conditions_all(rules[0].match, &subject, &decisive), TRUTH_YES);
    subject.body = &SLICE("{}");
    assert_int_equal(conditions_all(rules[0].match, &subject, &decisive), TRUTH_YES);
    assert_int_equal(conditions_all(rules[1].match, &subject, &decisive), TRUTH_NO);

    subject_free(&subject);
    head_free(&head);
    config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_need_the_first_rule_to_accept_them_all),
        cmocka_unit_test(global_policy_confines_a_label_in_every_reading),
        cmocka_unit_test(send_refuses_what_the_head_shows),
        cmocka_unit_test(send_leaves_only_listed_and_needed_fields),
        cmocka_unit_test(a_doubtful_query_never_reaches_a_broader_rule),
        cmocka_unit_test(fields_are_judged_as_they_would_be_sent),
        cmocka_unit_test(json_is_read_one_way_or_refused),
        cmocka_unit_test(a_body_is_asked_for_once),
        cmocka_unit_test(documents_are_bounded),
        cmocka_unit_test(a_document_is_read_once_for_each_set),
        cmocka_unit_test(a_lineage_takes_the_strictest_of_each),
        cmocka_unit_test(neither_a_parent_nor_a_label_ever_allows_more),
        cmocka_unit_test(mistakes_are_explained),
        cmocka_unit_test(settings_survive_storing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
