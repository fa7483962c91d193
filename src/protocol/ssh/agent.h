/*
 * The part of the SSH agent protocol that a login needs, with OpenSSH's session binding.
 *
 * A request to the proxy stands alone. It has the session-bind messages that a connection has sent
 * so far, and then one other message, each after its length.
 */
#pragma once

#include "protocol/ssh/key.h"

#define SSH_AGENT_LARGEST_REQUEST ((size_t)32 << 10)

enum ssh_agent_type {
    SSH_AGENT_FAILURE = 5,
    SSH_AGENT_SUCCESS = 6,
    SSH_AGENT_LIST = 11,
    SSH_AGENT_LIST_ANSWER = 12,
    SSH_AGENT_SIGN = 13,
    SSH_AGENT_SIGN_ANSWER = 14,
    SSH_AGENT_EXTENSION = 27,
};

struct ssh_agent_request {
    enum ssh_agent_type type; /* SSH_AGENT_LIST or SSH_AGENT_SIGN */
    bool is_bound;
    struct slice host_key, session_id, host_signature; /* of the binding */
    /* The rest is for SSH_AGENT_SIGN, whose `data` is a login in the bound session. */
    struct slice key, data, user;
    const struct ssh_algorithm *algorithm;
};

/* What is sealed together. The zero value is no SSH key. */
struct ssh_identity {
    struct slice user, blob, private_key;
    struct slice host_keys; /* blobs, each an SSH string */
};

/* Whether MESSAGE, which is without its length, is a session-bind. */
bool ssh_agent_is_bind(struct slice message);

/* These two return NULL, or why the request is refused. The reason quotes nothing of it. */
const char *ssh_agent_read(struct slice bytes, struct ssh_agent_request *request);
/* For a list, this says whether to show IDENTITY. */
const char *ssh_agent_check(const struct ssh_agent_request *request,
                            const struct ssh_identity *identity);

/* These append an answer, after its length. ENTRIES has a blob and a comment for each key. */
void ssh_agent_list(struct buf *out, size_t count, struct slice entries);
/* This checks REQUEST against IDENTITY first, and signs nothing that fails. */
MUST_USE bool ssh_agent_sign(struct buf *out, const struct ssh_agent_request *request,
                             const struct ssh_identity *identity);
