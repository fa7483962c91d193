/* Where a request goes, in the one spelling that policy, DNS and TLS all use. */
#pragma once

#include "base/address.h"

#define HOST_SIZE 254

struct host {
    /* Lower case with no trailing dot, or an address as inet_ntop writes it, with no brackets. */
    char name[HOST_SIZE];
    bool is_address;
};

/* What is spoken at a place. All but HTTP are carried as a tunnel that the proxy does not read. */
enum service {
    SERVICE_HTTP,
    SERVICE_TCP,
    SERVICE_POSTGRES,
    SERVICE_SSH, /* only a credential's destination has it; the rule says tcp:// */
};

struct endpoint {
    struct host host;
    uint16_t port;
    bool plain; /* http, not https; false for any other service */
    enum service service;
};

/*
 * Takes an ASCII name, a dotted quad, or an IPv6 address with or without brackets. An IPv4-mapped
 * address becomes its IPv4 address. What some resolver might read as an address in another
 * notation (127.1, 0x7f000001) is refused.
 */
MUST_USE bool host_parse(struct slice text, struct host *host);

/* Splits HOST[:PORT]. A missing port gives 0; an empty or zero one fails. */
MUST_USE bool authority_split(struct slice text, struct slice *host, uint16_t *port);

/* Takes HOST[:PORT]. */
MUST_USE bool endpoint_parse(struct slice authority, bool plain, struct endpoint *endpoint);
bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

static inline uint16_t scheme_port(bool plain)
{
    return plain ? 80 : 443;
}

static inline const char *scheme_name(bool plain)
{
    return plain ? "http" : "https";
}

/* Takes a scheme's name in any case, and sets `service` and `plain`. */
MUST_USE bool endpoint_set_scheme(struct endpoint *endpoint, struct slice name);
const char *endpoint_scheme(const struct endpoint *endpoint);
/* The port that its scheme implies, which for tcp is 0. */
uint16_t endpoint_usual_port(const struct endpoint *endpoint);

#define ENDPOINT_TEXT_SIZE (HOST_SIZE + 20)
/* The value for a Host field: without the port if that is HTTP's or HTTPS's own. */
void endpoint_authority(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE]);
/* The same, after the scheme. */
void endpoint_format(const struct endpoint *endpoint, char out[ENDPOINT_TEXT_SIZE]);

/*
 * Splits scheme://authority/path?query. TARGET is all that follows the authority, so it may be
 * empty or start with '?'. Fails for a scheme other than http and https.
 */
MUST_USE bool url_split(struct slice url, bool *plain, struct slice *authority,
                        struct slice *target);
