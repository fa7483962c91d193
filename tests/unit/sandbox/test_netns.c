/* The parts of a sandbox's network that do no I/O: names, DNS answers and sniffing. */
#include "tests/unit/policies.h"

#include "net/tls.h"
#include "sandbox/net/sniff.h"
#include "sandbox/net/stub.h"

#include <arpa/nameser.h>
#include <openssl/ssl.h>

static const char policy[] = "global:\n"
                             "  deny:\n"
                             "    - host: banned.wild.test\n"
                             "    - {host: api.test, paths: [/admin]}\n"
                             "  allow:\n"
                             "    - host: ['**.test', 'http://plain.test:8080']\n"
                             "profiles:\n"
                             "  p:\n"
                             "    rules:\n"
                             "      - {host: [no.wild.test, 'no.test:7000'], action: deny}\n"
                             "      - {host: part.wild.test, paths: [/x], action: deny}\n"
                             "      - host: [api.test, '*.wild.test', above.example]\n"
                             "      - host: ['http://plain.test:8080', '192.0.2.1:9000']\n"
                             "  learning:\n"
                             "    mode: learn\n"
                             "    rules: [{host: no.test, action: deny}]\n";
static const struct address stand_in = {AF_INET, 0, {198, 18, 0, 1}};
static const struct head_limits limits = {1024, 16, 256};

static struct config *config;
static struct names names;
static SSL_CTX *tls;

static int set_up(void **state)
{
    (void)state;
    config = policy_of(policy);
    names_init(&names, config, config->profiles[0]);
    tls_init();
    tls = tls_server_context();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    SSL_CTX_free(tls);
    names_free(&names);
    config_free(config);
    return 0;
}

static void ports_are_those_granted_with_a_name(void **state)
{
    (void)state;
    const uint16_t expected[] = {80, 443, 8080};
    assert_int_equal(names.port_count, COUNT_OF(expected));
    assert_memory_equal(names.ports, expected, sizeof expected);
}

static void each_name_of_a_tcp_rule_has_its_own_address(void **state)
{
    (void)state;
    enum {
        COUNT = 2000
    }; /* enough for some hashes to collide */
    struct buf text = {0};
    buf_add_text(&text, "profiles: {p: {rules: [{host: 'tcp://no.test:1', action: deny}");
    for (unsigned i = 0; i < COUNT; i++)
        buf_printf(&text, ", {host: 'tcp://n%u.test:6379'}", i);
    buf_add_text(&text, "]}}");
    struct config *many = policy_of(buf_text(&text));
    struct names own;
    names_init(&own, many, many->profiles[0]);
    const struct address shared[] = {stand_in, {AF_INET6, 0, {0x20, 1, 0, 2, [15] = 1}}};
    const struct stub stub = {&own, shared, COUNT_OF(shared)};
    assert_int_equal(own.tcp_hosts.count, COUNT);
    assert_false(names_have_port(&own, 6379));
    for (size_t i = 0; i < COUNT * COUNT_OF(shared); i++) {
        const struct tcp_host *host = &own.tcp_hosts.items[i / 2];
        struct address address = tcp_host_stand_in(host, &shared[i % 2]);
        assert_int_not_equal(address.bytes[i % 2 == 0 ? 2 : 14], 0);
        address.port = 6379;
        assert_ptr_equal(stub_find_tcp_host(&stub, &address), host);
        address.port++;
        assert_null(stub_find_tcp_host(&stub, &address));
        address.bytes[1]++;
        assert_null(stub_find_name(&stub, &address));
    }
    names_free(&own);
    config_free(many);
    buf_free(&text);
}

static struct buf query_for(const char *name, unsigned type)
{
    struct buf query = {0};
    buf_add(&query, SLICE("\x12\x34\1\0\0\1\0\0\0\0\0\0"));
    for (struct slice rest = slice_of(name); rest.len > 0;)
        buf_add_sized(&query, 1, slice_cut(&rest, '.'));
    buf_add_byte(&query, 0);
    buf_add_number(&query, 2, type);
    buf_add_number(&query, 2, ns_c_in);
    return query;
}

/* Returns the response code, or -1 for silence, and checks any address. */
static int answer_to(struct slice query, unsigned addresses)
{
    struct buf out = {0};
    stub_answer(&(struct stub){&names, &stand_in, 1}, query, &out);
    struct slice answer = buf_slice(&out);
    int code = answer.len > 0 ? slice_at(answer, 3) & 0xf : -1;
    if (code >= 0) {
        assert_memory_equal(answer.ptr, query.ptr, 2);
        assert_int_equal(slice_at(answer, 7), addresses);
    }
    if (addresses > 0)
        assert_memory_equal(slice_skip(answer, answer.len - 4).ptr, stand_in.bytes, 4);
    buf_free(&out);
    return code;
}

static void only_allowed_names_exist(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        bool exists;
    } cases[] = {
        {"api.test", true},          {"API.Test", true},       {"a.wild.test", true},
        {"part.wild.test", true},    {"plain.test", true},     {"vaultproxy.invalid", true},
        {"other.test", false},       {"a.b.wild.test", false}, {"no.wild.test", false},
        {"banned.wild.test", false}, {"above.example", false}, {"192.0.2.1", false},
        {"a b.wild.test", false},    {"no.test", false},       {"", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf four = query_for(cases[i].name, ns_t_a);
        struct buf six = query_for(cases[i].name, ns_t_aaaa);
        int code = cases[i].exists ? ns_r_noerror : ns_r_nxdomain;
        assert_int_equal(answer_to(buf_slice(&four), cases[i].exists), code);
        assert_int_equal(answer_to(buf_slice(&six), 0), code);
        buf_free(&four);
        buf_free(&six);
    }
}

static void a_learning_profile_resolves_what_is_not_denied(void **state)
{
    (void)state;
    struct names learning;
    names_init(&learning, config, config_find_profile(config, SLICE("learning")));
    assert_true(names_allow(&learning, &(struct host){.name = "new.test"}));
    assert_false(names_allow(&learning, &(struct host){.name = "no.test"}));
    assert_false(names_allow(&learning, &(struct host){.name = "banned.wild.test"}));
    assert_false(names_allow(&learning, &(struct host){.name = "above.example"}));
    names_free(&learning);
}

static void bad_queries_get_no_address(void **state)
{
    (void)state;
    struct buf query = query_for("api.test", ns_t_a);
    for (size_t length = 0; length < buf_len(&query); length++) {
        assert_int_equal(answer_to(slice_head(buf_slice(&query), length), 0),
                         length < NS_HFIXEDSZ ? -1 : ns_r_formerr);
    }
    *buf_at(&query, 2) = 0x28; /* UPDATE */
    assert_int_equal(answer_to(buf_slice(&query), 0), ns_r_notimpl);
    *buf_at(&query, 2) = (char)0x80; /* a response */
    assert_int_equal(answer_to(buf_slice(&query), 0), -1);
    assert_int_equal(answer_to(SLICE("ab\0\0\0\1\0\0\0\0\0\0\xc0\x0c\0\1\0\1"), 0), ns_r_formerr);
    buf_free(&query);
}

static void an_answer_adds_one_record_at_most(void **state)
{
    (void)state;
    for (size_t round = 0; round < 5000; round++) {
        struct buf query = query_for("a.wild.test", ns_t_a);
        struct buf answer = {0};
        for (size_t changes = 1 + roll(3); changes > 0; changes--)
            *buf_at(&query, roll(buf_len(&query))) = (char)roll(256);
        stub_answer(&(struct stub){&names, &stand_in, 1}, buf_slice(&query), &answer);
        assert_true(buf_len(&answer) <= buf_len(&query) + 16);
        buf_free(&query);
        buf_free(&answer);
    }
}

static void assert_sniffed_only_when_whole(struct slice bytes, const char *name)
{
    struct host host;
    for (size_t length = 1; length < bytes.len; length++) {
        assert_int_equal(sniff_host(tls, &limits, slice_head(bytes, length), &host),
                         SNIFFED_TOO_LITTLE);
    }
    assert_int_equal(sniff_host(tls, &limits, bytes, &host),
                     name != NULL ? SNIFFED_HOST : SNIFFED_NOTHING);
    if (name != NULL)
        assert_string_equal(host.name, name);
}

static void a_hello_gives_its_server_name(void **state)
{
    (void)state;
    SSL_CTX *context = tls_client_context(SLICE(""));
    for (int named = 0; named < 2; named++) {
        struct buf_pair wire = {0};
        SSL *ssl = tls_connect(context, named ? "api.test" : "192.0.2.1", !named, true);
        assert_true(tls_attach(ssl, &wire));
        assert_int_equal(SSL_do_handshake(ssl), -1);
        assert_sniffed_only_when_whole(buf_slice(&wire.out), named ? "api.test" : NULL);
        SSL_free(ssl);
        buf_free(&wire.out);
    }
    SSL_CTX_free(context);
}

static void a_request_gives_its_host(void **state)
{
    (void)state;
    static const char *const nameless[] = {
        "GET / HTTP/1.0\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "SSH-2.0-client\r\n\r\n",
    };
    struct host host;
    assert_sniffed_only_when_whole(SLICE("GET / HTTP/1.1\r\nHost: API.test:81\r\n\r\n"),
                                   "api.test");
    for (size_t i = 0; i < COUNT_OF(nameless); i++)
        assert_int_equal(sniff_host(tls, &limits, slice_of(nameless[i]), &host), SNIFFED_NOTHING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ports_are_those_granted_with_a_name),
        cmocka_unit_test(each_name_of_a_tcp_rule_has_its_own_address),
        cmocka_unit_test(only_allowed_names_exist),
        cmocka_unit_test(a_learning_profile_resolves_what_is_not_denied),
        cmocka_unit_test(bad_queries_get_no_address),
        cmocka_unit_test(an_answer_adds_one_record_at_most),
        cmocka_unit_test(a_hello_gives_its_server_name),
        cmocka_unit_test(a_request_gives_its_host),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
