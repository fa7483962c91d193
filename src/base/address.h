/* IP addresses and ranges, as values. */
#pragma once

#include "base/slice.h"

#include <sys/socket.h>

struct address {
    sa_family_t family; /* AF_INET, AF_INET6, or 0 for none */
    uint16_t port;
    uint8_t bytes[16]; /* IPv4 uses the first four; the rest are zero */
};

struct cidr {
    struct address base;
    unsigned bits;
};

/* A dotted quad or an IPv6 address, with no brackets, zone or port. */
MUST_USE bool address_parse(struct slice text, struct address *address);
/* "1.2.3.4:80" or "[::1]:80". Port 0 is accepted. */
MUST_USE bool address_parse_with_port(struct slice text, struct address *address);

#define ADDRESS_TEXT_SIZE 56
void address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE]);
void address_format_with_port(const struct address *address, char out[ADDRESS_TEXT_SIZE]);

socklen_t address_to_socket(const struct address *address, struct sockaddr_storage *out);
/* Anything but IPv4 and IPv6 gives the zero address. */
struct address address_from_socket(const struct sockaddr *socket);

/* Turns an IPv4-mapped IPv6 address into the IPv4 address that the kernel would dial. */
struct address address_unmap(struct address address);

/* Ignores ports. */
bool address_same_host(const struct address *a, const struct address *b);
bool address_is_unspecified(const struct address *address);
/* 127.0.0.0/8 or ::1. */
bool address_is_loopback(const struct address *address);

/* False for loopback, private, link-local, reserved and multicast addresses, in any wrapping. */
bool address_is_public(const struct address *address);

/* "10.0.0.0/8", or one address. Bits set beyond the prefix are an error. */
MUST_USE bool cidr_parse(struct slice text, struct cidr *cidr);
bool cidr_contains(const struct cidr *cidr, const struct address *address);
