/* A packet for the DNS stub. */
#include "sandbox/net/stub.h"
#include "tests/fuzz/fuzz.h"

#include <arpa/nameser.h>

static const char policy[] =
    "{global: {deny: [{host: no.w.test}]}, profiles: {p: {rules: [{host: 'a.test:8443'},"
    " {host: never.w.test, action: deny}, {host: '*.w.test'},"
    " {host: ['tcp://t.test:6379', 'tcp://t.w.test:22']}]}}}";

static const struct names *the_names(void)
{
    static struct names names;
    if (names.config == NULL) {
        const struct config *config = fuzz_config(policy);
        names_init(&names, config, config->profiles[0]);
    }
    return &names;
}

/* Reads the question's labels without the stub's help, and applies the policy to them. */
static bool asks_for_allowed_name(struct slice packet)
{
    struct slice rest = slice_skip(packet, NS_HFIXEDSZ);
    struct slice labels[4];
    size_t count = 0;
    while (count < COUNT_OF(labels) && slice_take_sized(&rest, 1, &labels[count]) &&
           labels[count].len > 0)
        count++;
    if (count == 2 && slice_is_nocase(labels[0], "vaultproxy"))
        return slice_is_nocase(labels[1], "invalid");
    if (count == 2)
        return (slice_is_nocase(labels[0], "a") || slice_is_nocase(labels[0], "t")) &&
               slice_is_nocase(labels[1], "test");
    return count == 3 && !slice_is_nocase(labels[0], "no") && slice_is_nocase(labels[1], "w") &&
           slice_is_nocase(labels[2], "test");
}

/* The address of a name with a TCP rule leads back to that name. All others share one. */
static void check_address(const struct stub *stub, struct slice answer)
{
    struct slice name = slice_skip(answer, NS_HFIXEDSZ);
    bool is_short = slice_starts_nocase(name, "\1t\4test");
    bool has_tcp_rule = is_short || slice_starts_nocase(name, "\1t\1w\4test");
    struct address address = {.family = AF_INET, .port = is_short ? 6379 : 22};
    memcpy(address.bytes, slice_skip(answer, answer.len - 4).ptr, 4);
    const struct tcp_host *host = stub_find_tcp_host(stub, &address);
    ENSURE(address_same_host(&address, stub->stand_ins) == !has_tcp_rule);
    ENSURE((host != NULL) == has_tcp_rule);
    ENSURE(host == NULL || strcmp(host->host.name, is_short ? "t.test" : "t.w.test") == 0);
}

static bool check_answer(struct slice query, struct slice answer, const struct stub *stub)
{
    static const size_t record_size = 16;
    ENSURE(answer.len >= NS_HFIXEDSZ && answer.len <= STUB_LARGEST_MESSAGE);
    ENSURE(answer.len <= query.len + record_size);
    ENSURE_SAME(slice_head(answer, 2), slice_head(query, 2));
    /* Only a query is answered, and with a response, so two stubs cannot keep each other busy. */
    ENSURE(slice_at(query, 2) < 0x80 && slice_at(answer, 2) >= 0x80);
    bool exists = (slice_at(answer, 3) & 0xf) == ns_r_noerror;
    bool has_address = slice_at(answer, 7) == 1;
    size_t end = answer.len - (has_address ? record_size : 0);
    ENSURE_SAME(slice_skip(slice_head(answer, end), NS_HFIXEDSZ),
                slice_skip(slice_head(query, end), NS_HFIXEDSZ));
    ENSURE(exists ? asks_for_allowed_name(answer) : !has_address);
    if (has_address)
        check_address(stub, answer);
    return has_address;
}

bool fuzz_dns(struct slice input)
{
    static const struct address stand_in = {.family = AF_INET, .bytes = {127, 0, 0, 9}};
    struct buf answer = {0};
    const struct stub stub = {the_names(), &stand_in, 1};
    stub_answer(&stub, input, &answer);
    bool accepted = buf_len(&answer) > 0 && check_answer(input, buf_slice(&answer), &stub);
    buf_free(&answer);
    return accepted;
}
