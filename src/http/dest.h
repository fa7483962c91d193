/*
 * A destination pattern, [SCHEME://]HOST[:PORT], as rules and credentials name it. For HTTP, the
 * label `*` in HOST stands for exactly one label and `**` for one or more.
 */
#pragma once

#include "http/endpoint.h"

struct dest {
    char host[HOST_SIZE]; /* canonical, as in struct host, but for the wildcards */
    bool is_address, has_wildcard;
    bool plain;
    uint16_t port; /* the scheme's own if none was written */
    bool wrote_scheme, wrote_port;
    enum service service;
};

/* The error does not quote TEXT. */
MUST_USE bool dest_parse(struct slice text, struct dest *dest, struct error *error);
/* The same, but it also takes `*.`, which an earlier release may have stored. */
MUST_USE bool dest_parse_stored(struct slice text, struct dest *dest, struct error *error);
/* An endpoint of DEST's own text, wildcards and all. */
struct endpoint dest_endpoint(const struct dest *dest);
/* The shortest text that dest_matches treats alike. */
void dest_format(const struct dest *dest, char out[ENDPOINT_TEXT_SIZE]);

/* For granting: scheme and port must be equal, and a wildcard never matches an address. */
bool dest_matches(const struct dest *dest, const struct endpoint *endpoint);
bool dest_matches_host(const struct dest *dest, const struct host *host);

/*
 * For forbidding: what was not written matches anything, and wildcards match addresses too. TCP can
 * carry any scheme, so tcp:// catches them all and is caught by them all.
 */
bool dest_catches(const struct dest *dest, const struct endpoint *endpoint);

/* Whether some endpoint is matched by both. */
bool dest_overlaps(const struct dest *a, const struct dest *b);
