#include "base/clock.h"
#include "base/file.h"
#include "policy/config/stored_profile.h"
#include "policy/presets/starter.h"
#include "policy/yaml/schemas.h"
#include "tests/unit/policies.h"

#include <stdlib.h>

#define RULE(text) "profiles:\n  p:\n    rules:\n      - " text "\n"

/* Reads a file of the source tree, which `make check` names in $srcdir. */
static void read_source(const char *name, struct buf *out)
{
    struct error error;
    const char *root = getenv("srcdir");
    char *path = must_format("%s/%s", root != NULL ? root : ".", name);
    if (!file_read(path, out, &error))
        fail_msg("%s", error.text);
    free(path);
}

static void absent_settings_have_their_defaults(void **state)
{
    (void)state;
    struct config *config = policy_of(RULE("host: a.test"));
    char listen[ADDRESS_TEXT_SIZE];
    address_format_with_port(&config->listen[0].address, listen);
    assert_string_equal(listen, "127.0.0.1:8080");
    assert_int_equal(config->listen_count, 1);
    assert_false(config->waive_seccomp || config->audit_to_stdout);
    assert_int_equal(config->limits.head.size, 65536);
    assert_int_equal(config->limits.silence_timeout, 15 * MINUTE_MS);
    assert_int_equal(config->limits.mint_rate, 20);
    assert_int_equal(config->profiles[0]->ttl, 8 * HOUR_MS);
    config_free(config);
}

static void settings_reach_the_gateways_copy(void **state)
{
    (void)state;
    struct config *original =
        policy_of("listen: ['[::1]:0', {address: 127.0.0.1:81}]\nadvertise: p.test:1\nworkers: 3\n"
                  "confinement: {seccomp: optional}\naudit: {output: stdout}\n"
                  "limits: {head_size: 2 KiB, idle_timeout: 1m30s, denial_rate: 5/s}\n"
                  "upstream: {ca_file: \"/\xc3\xa9 \\\"\\L\xf0\x9f\x94\x91\", nameservers: "
                  "[192.0.2.53, '[::1]:54']}\n"
                  "profiles: {p: {rules: []}}");
    struct config *config = policy_of(original->gateway_text.ptr);
    assert_true(config->listen_count == 2 && config->listen[1].address.port == 81);
    assert_string_equal(config->advertise, "p.test:1");
    assert_true(config->workers == 3 && config->waive_seccomp && config->audit_to_stdout);
    assert_true(config->limits.head.size == 2048 && config->limits.idle_timeout == 90000);
    assert_int_equal(config->limits.denial_rate, 5);
    assert_string_equal(config->upstream.ca_file, original->upstream.ca_file);
    assert_int_equal(config->upstream.nameservers[0].port, 53);
    assert_int_equal(config->upstream.nameservers[1].port, 54);
    assert_int_equal(config->profile_count, 0);
    config_free(config);
    config_free(original);
}

static size_t fixed_count(const struct config *config, const char *host)
{
    const struct address *addresses = NULL;
    struct endpoint to = endpoint_from(host);
    return config_fixed_addresses(config, &to.host, &addresses);
}

static bool permits(const struct config *config, const char *host, const char *text)
{
    struct address address;
    struct endpoint to = endpoint_from(host);
    assert_true(address_parse(slice_of(text), &address));
    return config_permits_private(config, &to.host, &address);
}

static void upstream_settings_apply_to_their_hosts_only(void **state)
{
    (void)state;
    struct config *config =
        policy_of("upstream:\n  hosts: {'*.a.test': 127.0.0.1, X.a.test: [127.0.0.1, '::1']}\n"
                  "  private: {'**.corp.test': [10.0.0.0/8], '::1': '::1', '**': 10.9.0.0/16}");
    assert_int_equal(fixed_count(config, "x.a.test"), 2);
    assert_int_equal(fixed_count(config, "y.a.test"), 1);
    assert_int_equal(fixed_count(config, "a.test") + fixed_count(config, "y.y.a.test"), 0);
    assert_true(permits(config, "db.corp.test", "10.1.2.3"));
    assert_true(permits(config, "[::1]", "::1"));
    assert_false(permits(config, "db.corp.test", "127.0.0.1"));
    assert_false(permits(config, "corp.test", "10.1.2.3"));
    assert_false(permits(config, "10.9.0.1", "10.9.0.1"));
    config_free(config);
}

static void assert_refused(struct slice text, const char *position, const char *words)
{
    struct error error;
    assert_null(config_parse(text, "t", &error));
    if (!slice_starts(slice_of(error.text), position) || strstr(error.text, words) == NULL)
        fail_msg("got: %s\nfor: %s", error.text, text.ptr);
}

static void mistakes_are_located_and_explained(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"# nothing\n", "t:1:1:", "empty"},
        {"- a", "t:1:1:", "must be a mapping"},
        {"lisen: 127.0.0.1:1", "t:1:1:", "did you mean 'listen'?"},
        {"port: 1", "t:1:1:", "the choices are listen, "},
        {"workers: 1\nworkers: 2", "t:2:1:", "duplicate key 'workers', first given on line 1"},
        {"global:\n  deny:\n", "t:2:3:", "'deny' has no value"},
        {"global: {deny: [~]}", "t:1:17:", "null"},
        {"global: &a {}", "t:1:9:", "anchors"},
        {"workers: !!int 1", "t:1:10:", "tags"},
        {"workers: 1\n---\nworkers: 2", "t:2:1:", "second document"},
        {"advertise: \"a\\0b\"", "t:1:12:", "NUL"},
        {"workers: 1\n# caf\xe9\n", "t:2:", "UTF-8"},
        {"global:\n\tdeny: []", "t:2:1:", "not tabs"},
        {"a: [[[[[[[[[[[[[[[[[[[[", "t:1:19:", "nested"},
        {"workers:\xc2\xa0 1", "t:1:1:", "no-break space"},
        {"```yaml\nworkers: 1", "t:1:1:", "Markdown"},
        {"listen: [::1]:80", "t:1:", "quote it"},
        {"listen: localhost:80", "t:1:9:", "an IP address and a port"},
        {"listen: [127.0.0.1:1, 127.0.0.1:1]", "t:1:23:", "twice"},
        {"listen: []", "t:1:9:", "from 1 to"},
        {"advertise: http://p.test:1", "t:1:12:", "HOST:PORT"},
        {"workers: 0", "t:1:10:", "from 1 to 256"},
        {"workers: 010", "t:1:10:", "whole number"},
        {"limits: {head_size: 64KB}", "t:1:21:", "KiB"},
        {"limits: {head_size: 99999999999999999GiB}", "t:1:21:", "from 256B to 1MiB"},
        {"limits: {dial_timeout: 10}", "t:1:24:", "with its unit"},
        {"limits: {policy_rules: 1}\nglobal: {deny: [{host: a}]}\n" RULE("host: a"),
         "t:6:9:", "policy_rules"},
        {"audit: {output: stdot}", "t:1:17:", "did you mean 'stdout'?"},
        {"upstream: {hosts: {a.test: b.test}}", "t:1:28:", "not an IP address"},
        {"upstream: {hosts: {'a.test:1': 127.0.0.1}}", "t:1:20:", "only the host"},
        {"upstream: {hosts: {a.test: '::1', A.test.: '::1'}}", "t:1:35:", "duplicate host"},
        {"upstream: {private: {a.test: 10.0.0.1/8}}", "t:1:30:", "no bits set"},
        {"upstream: {proxy: x}", "t:1:19:", "http://HOST:PORT"},
        {"upstream: {proxy: 'http://u:p@a:1'}", "t:1:19:", "keep the password out"},
        {"upstream: {proxy: {url: 'http://a:1', user: u}}", "t:1:19:", "or neither"},
        {"global: {deny: [{host: a, credential: k}]}", "t:1:27:", "unknown key 'credential'"},
        {"global: {deny: [{host: a, paths: '/${x}'}]}", "t:1:34:", "no parameter 'x'"},
        {"profiles: {'a b': {rules: []}}", "t:1:12:", "must be a name"},
        {"profiles: {p: {}}", "t:1:15:", "needs 'rules'"},
        {"profiles: {p: {params: {x: a}}}", "t:1:28:", "{default: VALUE}"},
        {"profiles: {p: {params: {x: {default: '*'}}}}", "t:1:38:", "never a pattern"},
        {RULE("name: a"), "t:4:9:", "needs 'host'"},
        {RULE("hosts: a"), "t:4:9:", "did you mean 'host'?"},
        {RULE("host: *.a.test"), "t:4:15:", "quote it"},
        {RULE("host: *a"), "t:4:15:", "quote it"},
        {RULE("host: a.test/v1"), "t:4:15:", "no path"},
        {RULE("host: '${x}.test'"), "t:4:15:", "only in paths"},
        {RULE("{host: a, paths: [/${x}]}"), "t:4:", "quote it"},
        {RULE("{host: a, paths: v1}"), "t:4:26:", "start with a slash"},
        {RULE("{host: a, paths: '/a?b'}"), "t:4:26:", "query"},
        {RULE("{host: a, paths: '/a/{id}'}"), "t:4:26:", "braces"},
        {RULE("{host: a, paths: /a/../b}"), "t:4:26:", "dot segment"},
        {RULE("{host: a, paths: '/a b'}"), "t:4:26:", "percent-encoded"},
        {RULE("{host: a, methods: [DELTE]}"), "t:4:29:", "did you mean 'DELETE'?"},
        {RULE("{host: a, methods: CONNECT}"), "t:4:28:", "inside a tunnel"},
        {RULE("{host: a, action: [deny]}"), "t:4:27:", "single value"},
        {RULE("{host: a, mcp: {tool: {}}}"), "t:4:25:", "unknown key 'tool'"},
        {RULE("{host: a, mcp: {tools: {'*': allow, b: deny}}}"), "t:4:45:", "put this before it"},
        {RULE("{host: a, tls: passthrough, mcp: {}}"), "t:4:9:", "get past 'mcp'"},
        {RULE("{host: 'tcp://a:1', methods: GET}"), "t:4:29:", "'methods' cannot apply"},
        {RULE("{host: 'tcp://a:1', patterns: block}"), "t:4:29:", "'patterns' cannot apply"},
        {RULE("{host: 'tcp://a:1', tls: inspect}"), "t:4:29:", "'tls' cannot apply"},
        {RULE("{host: 'tcp://a:1', action: auto}"), "t:4:37:", "'action: auto' cannot apply"},
        {RULE("{host: [a, 'tcp://a:1']}"), "t:4:16:", "a rule of their own"},
        {RULE("{host: 'ssh://a'}"), "t:4:16:", "write tcp://a:22"},
        {RULE("{host: a, redirects: 'tcp://a:1'}"), "t:4:30:", "only a rule's 'host'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(slice_of(cases[i][0]), cases[i][1], cases[i][2]);
    assert_refused(SLICE("workers: 1\n\0global: {}"), "t:2:1:", "control characters");
}

static void damaged_policies_are_read_or_refused_with_a_position(void **state)
{
    (void)state;
    static const char noise[] = "*&!:,-{}[]\"'$%/\\#\n\t \xff";
    size_t refused = 0;
    struct buf example = {0};
    struct error error;
    read_source("conf/example.yaml", &example);
    for (int round = 0; round < 1000; round++) {
        struct buf text = {0};
        buf_add(&text, buf_slice(&example));
        for (size_t count = 1 + roll(3); count > 0; count--) {
            char *byte = buf_at(&text, roll(buf_len(&text)));
            *byte = PICK(noise);
        }
        struct config *config = config_parse(buf_slice(&text), "t", &error);
        refused += config == NULL;
        assert_true(config != NULL || (error.text[1] == ':' && ascii_is_digit(error.text[2])));
        config_free(config);
        buf_free(&text);
    }
    buf_free(&example);
    assert_in_range(refused, 100, 999);
}

/* Sessions in users' stores hold this text. It must be readable for ever. */
static const char version_1[] =
    "{\"version\": \"1\", \"profiles\": {\"p\": {\"ttl\": \"1h\", "
    "\"params\": {\"x\": {\"default\": \"a\"}}, \"rules\": [{\"name\": \"r\", "
    "\"host\": [\"a.test\"], \"methods\": [\"GET\"], \"paths\": [\"/${x}\"], "
    "\"action\": \"allow\", \"credential\": \"k\", \"client_auth\": \"keep\"}]}}}";

static void a_profile_has_one_versioned_text(void **state)
{
    (void)state;
    struct error error;
    struct config *config = policy_of(
        "\xef\xbb\xbfprofiles:\r\n  p: # note\r\n    rules:\r\n    - client_auth: keep\r\n"
        "      credential: k\r\n      action: Allow\r\n      paths: /${x}\r\n      methods: get\r\n"
        "      host: a.test\r\n      name: r\r\n    params: {x: {default: a}}\r\n    ttl: 1h\r\n");
    assert_string_equal(config->profiles[0]->text.ptr, version_1);
    struct profile *stored = profile_parse(slice_of(version_1), &error);
    ENSURE(stored != NULL);
    assert_string_equal(stored->name, "p");
    assert_int_equal(stored->credential_count, 1);
    assert_string_equal(stored->digest, config->profiles[0]->digest);
    profile_free(stored);
    config_free(config);

    assert_null(profile_parse(SLICE("{version: 2}"), &error));
    assert_non_null(strstr(error.text, "newer version"));
    assert_null(profile_parse(SLICE("{version: 1, profiles: []}"), &error));
    assert_non_null(strstr(error.text, "damaged"));
}

static void parameters_cannot_widen_a_path(void **state)
{
    (void)state;
    static const struct {
        struct param given[2];
        const char *words; /* of the error; NULL if there is none */
    } cases[] = {
        {{{"one", "a.b-c"}, {"two", "x/y"}}, NULL},
        {{{"one", "a"}}, NULL},
        {{{"two", "x/y"}}, "add --param one=VALUE"},
        {{{"on", "a"}}, "it takes one, two"},
        {{{"one", "a"}, {"one", "b c"}}, "literal"},
        {{{"one", ""}}, "from 1 to"},
        {{{"one", "*"}}, "literal"},
        {{{"one", "%2e"}}, "literal"},
        {{{"one", "a;b"}}, "literal"},
        {{{"one", "a\n"}}, "literal"},
        {{{"one", ".."}}, "'..'"},
        {{{"one", "a/b"}}, "takes 1"},
        {{{"two", "acme"}}, "takes 2"},
        {{{"two", "acme/"}}, "empty"},
    };
    struct config *config =
        policy_of("profiles: {p: {params: {one: {}, two: {default: acme/app}}, rules: []}}");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        struct scope scope;
        struct error error = {""};
        size_t count = cases[i].given[1].name != NULL ? 2 : 1;
        bool bound = scope_bind(&scope, config->profiles[0], cases[i].given, count, &arena, &error);
        if (cases[i].words == NULL ? !bound : bound || strstr(error.text, cases[i].words) == NULL)
            fail_msg("case %zu: %s", i, error.text);
        if (bound)
            assert_string_equal(scope.params[1].value, count == 2 ? "x/y" : "acme/app");
        arena_free(&arena);
    }
    config_free(config);
}

static void the_starter_policy_denies_by_default(void **state)
{
    (void)state;
    struct config *config = policy_of(config_starter_text());
    assert_string_equal(ask(config, "GET", "api.github.com/user").credential, "github");
    assert_int_equal(ask(config, "GET", "example.com/").reason, REASON_HOST_NOT_ALLOWED);
    config_free(config);
}

/* What follows the manual's subsection heading for SCHEMA, up to the next heading. */
static struct slice subsection_of(struct slice manual, const struct schema *schema)
{
    struct slice title = slice_of(schema->title);
    if (slice_take_prefix(&title, "'"))
        title.len--;
    while (manual.len > 0) {
        struct slice line = slice_cut(&manual, '\n');
        if (slice_take_prefix(&line, ".Ss ") && slice_equal_nocase(line, title))
            break;
    }
    return slice_head(manual, slice_search(manual, SLICE("\n.El\n")));
}

static void assert_documented(struct slice text, const struct setting *setting)
{
    char item[128];
    text_format(item, sizeof item, "\n.It Ic %s", setting->key);
    struct slice rest = slice_skip(text, slice_search(text, slice_of(item)) + strlen(item));
    if (!slice_starts(rest, " ") && !slice_starts(rest, "\n"))
        fail_msg("the manual lacks the setting %s", setting->key);
    rest = slice_head(rest, slice_search(rest, SLICE("\n.It ")));
    if (setting->fallback != NULL && slice_search(rest, slice_of(setting->fallback)) == rest.len)
        fail_msg("the manual lacks the default of %s", setting->key);
}

static void the_manual_has_every_setting_and_reason(void **state)
{
    (void)state;
    struct buf manual = {0};
    read_source("man/vaultproxy.yaml.5", &manual);
    for (const struct schema *const *schema = all_schemas; *schema != NULL; schema++) {
        for (size_t i = 0; i < (*schema)->count; i++)
            assert_documented(subsection_of(buf_slice(&manual), *schema), &(*schema)->settings[i]);
    }
    for (enum reason reason = 0; reason < REASON_COUNT; reason++) {
        char item[128];
        const struct reason_info *info = reason_info(reason);
        text_format(item, sizeof item, "\n.It Li %s Pq %u\n", info->code, info->status);
        if (reason != REASON_NONE && strstr(buf_text(&manual), item) == NULL)
            fail_msg("the manual lacks the reason %s with status %u", info->code, info->status);
    }
    buf_free(&manual);
}

/* The value that follows the key may be wrong, since keys are checked first. */
static void assert_refused_keys(const struct schema *schema, const char *before,
                                const char *const *refused, size_t count)
{
    struct config *config = policy_of(RULE("host: a.test"));
    for (size_t i = 0; i < schema->count; i++) {
        const char *key = schema->settings[i].key;
        char *source = must_format("%s%s: []", before, key);
        struct error error = {""};
        profile_free(stored_profile_compile(&(struct stored_profile){"p", "", slice_of(source)},
                                            config, &error));
        if ((strstr(error.text, "a stored profile") != NULL) !=
            slice_matches_any(slice_of(key), slice_is, refused, count))
            fail_msg("list '%s' either in stored_profile.c, or here as refused (%s)", key,
                     error.text);
        free(source);
    }
    config_free(config);
}

static void a_stored_profile_refuses_only_the_keys_that_were_chosen(void **state)
{
    (void)state;
    /* These reach into the operator's policy, or the machine where `run` starts a sandbox. */
    static const char *const of_profile[] = {"extends", "env", "files", "sandbox", "forward"};
    /* The first fills the operator's disk, and the second could falsify a count of tokens. */
    static const char *const of_rule[] = {"forensics", "usage"};
    assert_refused_keys(&profile_schema, "", of_profile, COUNT_OF(of_profile));
    assert_refused_keys(&rule_schema, "rules:\n  - ", of_rule, COUNT_OF(of_rule));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(absent_settings_have_their_defaults),
        cmocka_unit_test(settings_reach_the_gateways_copy),
        cmocka_unit_test(upstream_settings_apply_to_their_hosts_only),
        cmocka_unit_test(mistakes_are_located_and_explained),
        cmocka_unit_test(damaged_policies_are_read_or_refused_with_a_position),
        cmocka_unit_test(a_profile_has_one_versioned_text),
        cmocka_unit_test(parameters_cannot_widen_a_path),
        cmocka_unit_test(the_starter_policy_denies_by_default),
        cmocka_unit_test(the_manual_has_every_setting_and_reason),
        cmocka_unit_test(a_stored_profile_refuses_only_the_keys_that_were_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
