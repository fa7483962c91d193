/* c-ares 1.18 neither reads a query nor writes an answer, and it ends a name at a label of NUL. */
#include "sandbox/net/stub.h"

#include "sandbox/net/loopback.h"

#include <arpa/nameser.h>

#define FLAG_RESPONSE 0x8000U
#define OPCODE_BITS 0x7800U
#define FLAG_AUTHORITATIVE 0x0400U
#define FLAG_RECURSION_DESIRED 0x0100U
#define FLAG_RECURSION_AVAILABLE 0x0080U /* without it, some resolvers see a lame server */
#define POINTER_TO_QUESTION (0xc000U | NS_HFIXEDSZ)
#define TTL_SECONDS 60

struct dns_question {
    struct slice bytes; /* to be sent back as they came; empty if they cannot be read */
    bool allowed, is_loopback;
    const struct tcp_host *tcp_host; /* NULL if the name has no address of its own */
    uint64_t type, class;
};

/* No pointers: the question is sent back as it came, and one would then lead somewhere else. */
static bool take_name(struct slice *rest, struct buf *name)
{
    for (struct slice label; slice_take_sized(rest, 1, &label) && label.len <= NS_MAXLABEL;) {
        if (label.len == 0)
            return true;
        buf_add(name, slice_has(label, '.') ? SLICE("?") : label); /* which no host has */
        buf_add_byte(name, '.');
    }
    return false;
}

static struct dns_question read_question(const struct names *names, struct slice query)
{
    struct slice start = slice_skip(query, NS_HFIXEDSZ);
    struct slice rest = start;
    struct dns_question question = {0};
    struct buf name = {0};
    struct host host;
    if (take_name(&rest, &name) && start.len - rest.len <= NS_MAXCDNAME &&
        slice_take_number(&rest, 2, &question.type) &&
        slice_take_number(&rest, 2, &question.class)) {
        question.bytes = slice_head(start, start.len - rest.len);
        bool is_host = names != NULL && !name.failed && host_parse(buf_slice(&name), &host);
        question.is_loopback = is_host && names->own_name != NULL &&
                               loopback_has_name(buf_slice(&name), names->own_name);
        question.allowed = question.is_loopback || (is_host && names_allow(names, &host));
        if (question.allowed && !question.is_loopback)
            question.tcp_host = tcp_hosts_find(&names->tcp_hosts, &host);
    }
    buf_free(&name);
    return question;
}

static unsigned response_code(uint64_t flags, const struct dns_question *question)
{
    if ((flags & OPCODE_BITS) != 0)
        return ns_r_notimpl;
    if (question->bytes.len == 0)
        return ns_r_formerr;
    return question->allowed ? ns_r_noerror : ns_r_nxdomain;
}

static unsigned type_of(const struct address *address)
{
    return address->family == AF_INET ? ns_t_a : ns_t_aaaa;
}

static const struct address *find_address(const struct stub *stub,
                                          const struct dns_question *question)
{
    static const struct address loopbacks[] = {{AF_INET, 0, {127, 0, 0, 1}},
                                               {AF_INET6, 0, {[15] = 1}}};
    const struct address *addresses = question->is_loopback ? loopbacks : stub->stand_ins;
    size_t count = question->is_loopback ? COUNT_OF(loopbacks) : stub->stand_in_count;
    for (size_t i = 0; question->class == ns_c_in && i < count; i++) {
        if (question->type == type_of(&addresses[i]))
            return &addresses[i];
    }
    return NULL;
}

static void write_address(struct buf *out, struct address address)
{
    buf_add_number(out, 2, POINTER_TO_QUESTION);
    buf_add_number(out, 2, type_of(&address));
    buf_add_number(out, 2, ns_c_in);
    buf_add_number(out, 4, TTL_SECONDS);
    buf_add_sized(
        out, 2, slice_make(address.bytes, address.family == AF_INET ? NS_INADDRSZ : NS_IN6ADDRSZ));
}

void stub_answer(const struct stub *stub, struct slice query, struct buf *out)
{
    struct slice rest = query;
    uint64_t id = 0;
    uint64_t flags = 0;
    uint64_t count = 0;
    if (query.len < NS_HFIXEDSZ || !slice_take_number(&rest, 2, &id) ||
        !slice_take_number(&rest, 2, &flags) || !slice_take_number(&rest, 2, &count) ||
        (flags & FLAG_RESPONSE) != 0)
        return;
    struct dns_question question = {0};
    if (count == 1)
        question = read_question(stub->names, slice_head(query, STUB_LARGEST_MESSAGE));
    unsigned code = response_code(flags, &question);
    const struct address *address = code == ns_r_noerror ? find_address(stub, &question) : NULL;

    buf_add_number(out, 2, id);
    buf_add_number(out, 2,
                   (flags & (OPCODE_BITS | FLAG_RECURSION_DESIRED)) | FLAG_RESPONSE |
                       FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE | code);
    buf_add_number(out, 2, question.bytes.len > 0);
    buf_add_number(out, 2, address != NULL);
    buf_add_number(out, 4, 0); /* no authorities and no additional records */
    buf_add(out, question.bytes);
    if (address != NULL)
        write_address(out, question.tcp_host != NULL ? tcp_host_stand_in(question.tcp_host, address)
                                                     : *address);
}

const struct tcp_host *stub_find_name(const struct stub *stub, const struct address *address)
{
    const struct tcp_host *host = NULL;
    for (size_t i = 0; stub->names != NULL && host == NULL && i < stub->stand_in_count; i++)
        host = tcp_hosts_find_by_stand_in(&stub->names->tcp_hosts, &stub->stand_ins[i], address);
    return host;
}

static const struct tcp_host *if_it_has_port(const struct tcp_host *host, uint16_t port)
{
    return host != NULL && tcp_host_has_port(host, port) ? host : NULL;
}

static const struct tcp_host *find_loopback_name(const struct names *names, uint16_t port)
{
    for (size_t i = 0; names->own_name != NULL && i < names->tcp_hosts.count; i++) {
        const struct tcp_host *host = &names->tcp_hosts.items[i];
        if (loopback_has_name(slice_of(host->host.name), names->own_name) &&
            tcp_host_has_port(host, port))
            return host;
    }
    return NULL;
}

const struct tcp_host *stub_find_tcp_host(const struct stub *stub, const struct address *dialled)
{
    if (stub->names == NULL || dialled->family == 0)
        return NULL;
    struct host literal = {.is_address = true};
    address_format(dialled, literal.name);
    const struct tcp_host *host = if_it_has_port(stub_find_name(stub, dialled), dialled->port);
    if (host == NULL)
        host = if_it_has_port(tcp_hosts_find(&stub->names->tcp_hosts, &literal), dialled->port);
    if (host == NULL && address_is_loopback(dialled))
        host = find_loopback_name(stub->names, dialled->port);
    return host;
}
