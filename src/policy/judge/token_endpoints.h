/* The token endpoints of the vault's credentials: where a sandbox might get a token of its own. */
#pragma once

#include "base/table.h"
#include "http/endpoint.h"

/* A URL of this length stands for all that start with it, so a longer one may be cut to it. */
#define TOKEN_ENDPOINT_LONGEST_URL 512

struct profile;

/* The zero value has none. */
struct token_endpoints {
    struct table by_credential, by_place;
};

struct token_endpoint_source {
    struct slice credential, owner;
    bool is_shared;
    struct slice url;  /* anything but an http or https URL means that it has no endpoint */
    bool is_in_tenant; /* it is shared only within its owner's tenant */
};

/* Replaces the credential's endpoint. Returns whether that changed anything. */
bool token_endpoints_set(struct token_endpoints *token_endpoints,
                         const struct token_endpoint_source *source);
void token_endpoints_free(struct token_endpoints *token_endpoints);

/*
 * The endpoints that are closed to one session: those of its owner's credentials, of those with no
 * owner, and of those that are shared with it and that its profile names.
 */
struct token_endpoint_view {
    const struct token_endpoints *token_endpoints; /* may be NULL */
    struct slice owner;
    const struct profile *profile;
};

struct token_endpoint_match {
    bool found;
    bool issues_credential; /* one that was found belongs to the credential asked about */
};

/* Whether any reading of PATH at TO is a token endpoint, or under one. CREDENTIAL may be NULL. */
struct token_endpoint_match token_endpoints_match(struct token_endpoint_view view,
                                                  const struct endpoint *to, struct slice path,
                                                  const char *credential);
/* Whether an unread tunnel to TO could reach one. */
bool token_endpoints_are_at(struct token_endpoint_view view, const struct endpoint *to);
