#include "base/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#define V4(bits, ...) {{AF_INET, 0, {__VA_ARGS__}}, (bits)}
#define V6(bits, ...) {{AF_INET6, 0, {__VA_ARGS__}}, (bits)}

/* After IANA's special-purpose address registries. */
static const struct cidr non_public[] = {
    V4(8, 0),                       /* this network */
    V4(8, 10),                      /* private */
    V4(10, 100, 64),                /* carrier-grade NAT */
    V4(8, 127),                     /* loopback */
    V4(32, 168, 63, 129, 16),       /* Azure's host agent, which answers only from inside */
    V4(16, 169, 254),               /* link-local, with cloud metadata */
    V4(12, 172, 16),                /* private */
    V4(24, 192, 0, 0),              /* protocol assignments */
    V4(24, 192, 0, 2),              /* documentation */
    V4(24, 192, 88, 99),            /* 6to4 relays */
    V4(16, 192, 168),               /* private */
    V4(15, 198, 18),                /* benchmarking */
    V4(24, 198, 51, 100),           /* documentation */
    V4(24, 203, 0, 113),            /* documentation */
    V4(3, 224),                     /* multicast, reserved, broadcast */
    V6(23, 0x20, 0x01),             /* protocol assignments, with Teredo */
    V6(32, 0x20, 0x01, 0x0d, 0xb8), /* documentation */
    V6(20, 0x3f, 0xff),             /* documentation */
};

static const struct cidr global_unicast = V6(3, 0x20);
static const struct cidr mapped = V6(96, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff);
static const struct cidr nat64 = V6(96, 0x00, 0x64, 0xff, 0x9b);
static const struct cidr six_to_four = V6(16, 0x20, 0x02);

bool address_parse(struct slice text, struct address *address)
{
    char copy[INET6_ADDRSTRLEN];
    *address = (struct address){.family = slice_has(text, ':') ? AF_INET6 : AF_INET};
    return slice_to_text(text, copy, sizeof copy) &&
           inet_pton(address->family, copy, address->bytes) == 1;
}

bool address_parse_with_port(struct slice text, struct address *address)
{
    bool bracketed = slice_take_prefix(&text, "[");
    struct slice host = slice_cut(&text, bracketed ? ']' : ':');
    uint64_t port = 0;
    if ((bracketed && !slice_take_prefix(&text, ":")) || !address_parse(host, address) ||
        bracketed != (address->family == AF_INET6) || !slice_to_number(text, UINT16_MAX, &port))
        return false;
    address->port = (uint16_t)port;
    return true;
}

void address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE])
{
    if (inet_ntop(address->family, address->bytes, out, ADDRESS_TEXT_SIZE) == NULL)
        out[0] = '\0';
}

void address_format_with_port(const struct address *address, char out[ADDRESS_TEXT_SIZE])
{
    char host[ADDRESS_TEXT_SIZE];
    address_format(address, host);
    text_format(out, ADDRESS_TEXT_SIZE, address->family == AF_INET6 ? "[%s]:%u" : "%s:%u", host,
                address->port);
}

socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *out)
{
    memset(out, 0, sizeof *out);
    if (address->family == AF_INET) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};
        memcpy(&v4.sin_addr, address->bytes, sizeof v4.sin_addr);
        memcpy(out, &v4, sizeof v4);
        return sizeof v4;
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    memcpy(&v6.sin6_addr, address->bytes, sizeof v6.sin6_addr);
    memcpy(out, &v6, sizeof v6);
    return sizeof v6;
}

struct address address_from_socket(const struct sockaddr *socket)
{
    struct address address = {0};
    if (socket->sa_family == AF_INET) {
        struct sockaddr_in v4;
        memcpy(&v4, socket, sizeof v4);
        address = (struct address){.family = AF_INET, .port = ntohs(v4.sin_port)};
        memcpy(address.bytes, &v4.sin_addr, sizeof v4.sin_addr);
    } else if (socket->sa_family == AF_INET6) {
        struct sockaddr_in6 v6;
        memcpy(&v6, socket, sizeof v6);
        address = (struct address){.family = AF_INET6, .port = ntohs(v6.sin6_port)};
        memcpy(address.bytes, &v6.sin6_addr, sizeof v6.sin6_addr);
    }
    return address;
}

static struct address embedded_v4(const struct address *address, size_t offset)
{
    struct address v4 = {.family = AF_INET, .port = address->port};
    memcpy(v4.bytes, &address->bytes[offset], 4);
    return v4;
}

struct address address_unmap(struct address address)
{
    return cidr_contains(&mapped, &address) ? embedded_v4(&address, 12) : address;
}

bool address_same_host(const struct address *a, const struct address *b)
{
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool address_is_loopback(const struct address *address)
{
    const struct address ipv6 = {AF_INET6, 0, {[15] = 1}};
    return address->family == AF_INET ? address->bytes[0] == 127
                                      : address_same_host(address, &ipv6);
}

bool address_is_unspecified(const struct address *address)
{
    return address_same_host(address, &(struct address){.family = address->family});
}

bool address_is_public(const struct address *address)
{
    struct address inner = address_unmap(*address);
    if (cidr_contains(&nat64, &inner))
        inner = embedded_v4(address, 12);
    else if (cidr_contains(&six_to_four, &inner))
        inner = embedded_v4(address, 2);
    for (size_t i = 0; i < COUNT_OF(non_public); i++) {
        if (cidr_contains(&non_public[i], &inner))
            return false;
    }
    return inner.family == AF_INET || cidr_contains(&global_unicast, &inner);
}

static struct address prefix_of(struct address address, unsigned bits)
{
    for (unsigned i = bits / 8; i < sizeof address.bytes; i++)
        address.bytes[i] = (uint8_t)(i == bits / 8 ? address.bytes[i] & 0xff00U >> bits % 8 : 0);
    return address;
}

bool cidr_parse(struct slice text, struct cidr *cidr)
{
    bool has_length = slice_has(text, '/');
    if (!address_parse(slice_cut(&text, '/'), &cidr->base))
        return false;
    uint64_t bits = cidr->base.family == AF_INET ? 32 : 128;
    if (has_length && !slice_to_number(text, bits, &bits))
        return false;
    cidr->bits = (unsigned)bits;
    return cidr_contains(cidr, &cidr->base);
}

bool cidr_contains(const struct cidr *cidr, const struct address *address)
{
    struct address prefix = prefix_of(*address, cidr->bits);
    return address_same_host(&prefix, &cidr->base);
}
