/* What a credential puts into a request, and what must never come back. */
#pragma once

#include "src/base/json.h"

/* Where a header's value has this, the secret goes. */
#define SECRET_PLACEHOLDER "{secret}"

enum rendered {
    RENDERED_DESTINATION,
    RENDERED_FIELD,       /* name, value, name, value... */
    RENDERED_QUERY,       /* likewise */
    RENDERED_SECRET,      /* the present one first */
    RENDERED_AWS,         /* the access key's id, the secret key, and the session token or "" */
    RENDERED_PLACE,       /* those in a path or a body, as http/place.h reads them */
    RENDERED_PATH,        /* the patterns to which the places in a body are bound */
    RENDERED_CLIENT_CERT, /* only from client_cert_render */
    RENDERED_SSH,         /* the members of a struct ssh_identity, in order */
    RENDERED_POSTGRES,    /* the user, sslmode, require_auth, and the password or "" */
    RENDERED_COUNT
};

typedef void render_item(void *context, enum rendered list, struct slice item);

/*
 * Calls ADD for each item. One that is not USABLE has no fields, query or keys. Fails for a
 * kind that we don't know.
 */
MUST_USE bool credential_render(const json_t *record, bool usable, render_item *add, void *context);
