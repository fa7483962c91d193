/* A request for a session, once it has been checked. */
#pragma once

#include "keeper/core/keeper.h"
#include "keeper/sessions/idempotency.h"
#include "keeper/sessions/session.h"
#include "os/socket.h"

struct session_request {
    bool is_static; /* the policy file declares it, so only the file has its profile */
    bool is_remote; /* it came with a control token */
    struct arena arena;
    const char *owner;
    const char *project; /* may be NULL */
    const char *pod;     /* likewise; pod_check_request checks it */
    struct scope scope;
    struct profile *earlier;    /* the scope's profile, if it has an older replica's presets */
    struct profile *forwarding; /* likewise, if ports are forwarded */
    int64_t ttl;
    bool asked_for_ttl;
    bool is_for_pod;      /* the caller sets this for a pod that asks for its own session */
    const json_t *labels; /* the operator's; may be NULL */
    json_t *sources;      /* NULL: any address */
    json_t *confined;     /* see stored_profile_confine */
    json_t *tags;         /* with the parent's */
    bool listens;
    struct socket_name listen;

    /* These are set only for a child session. */
    const char *parent_id;
    struct session_record parent;

    struct profile *inherited; /* the profile, if it was compiled for this request */

    /* The route fills these in. */
    struct idempotency idempotency;
    struct endpoint proxy;
    char *bundle, *trust_store;
};

/* REQUEST must start as zero but for `is_static` and `is_remote`, and points into BODY afterwards.
 * Free it even if this fails. */
MUST_USE bool session_request_read(struct session_request *request, const struct keeper *keeper,
                                   const json_t *body, struct error *error);
void session_request_free(struct session_request *request);

/* Makes the record of the session that REQUEST asks for. */
json_t *session_request_make_session(const struct session_request *request,
                                     const struct vault *vault, struct session_secret *secret);
/* Makes its family's record, with the first labels. Returns NULL if they are too many. */
json_t *session_request_make_family(const struct session_request *request, const char *id,
                                    struct error *error);
