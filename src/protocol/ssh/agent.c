#include "protocol/ssh/agent.h"

#include "protocol/ssh/host_keys.h"
#include "protocol/ssh/signature.h"
#include "protocol/ssh/wire.h"

#include <openssl/evp.h>

#define USERAUTH_REQUEST 50
#define HOST_BOUND "publickey-hostbound-v00@openssh.com"
/* A session's id is a hash, from SHA-1 to SHA-512. */
#define SHORTEST_SESSION_ID 20
#define LONGEST_SESSION_ID 64

#define MALFORMED "the message to the SSH agent is malformed"
#define FORWARDED "the SSH agent does not serve a forwarded connection"
#define NO_LOGIN "the SSH agent signs nothing but a login"

static bool take_byte(struct slice *rest, uint64_t wanted)
{
    uint64_t byte = 0;
    return slice_take_number(rest, 1, &byte) && byte == wanted;
}

static bool take_bind_name(struct slice *message)
{
    return take_byte(message, SSH_AGENT_EXTENSION) &&
           ssh_take_word(message, "session-bind@openssh.com");
}

bool ssh_agent_is_bind(struct slice message)
{
    return take_bind_name(&message);
}

static const char *read_bind(struct slice rest, struct ssh_agent_request *request)
{
    if (request->is_bound)
        return FORWARDED;
    request->is_bound = true;
    if (!take_bind_name(&rest) || !ssh_take(&rest, &request->host_key) ||
        !ssh_take(&rest, &request->session_id) || !ssh_take(&rest, &request->host_signature) ||
        rest.len != 1 || request->session_id.len < SHORTEST_SESSION_ID ||
        request->session_id.len > LONGEST_SESSION_ID)
        return MALFORMED;
    return take_byte(&rest, 0) ? NULL : FORWARDED;
}

/*
 * RFC 4252, section 7. Plain "publickey" names no host, but the session's id is a hash of the host
 * key among other things, so no other host has a session with that id.
 */
static const char *read_login(struct slice rest, struct ssh_agent_request *request)
{
    struct slice session_id;
    struct slice method;
    struct slice algorithm;
    struct slice key;
    struct slice host_key = request->host_key;
    if (!ssh_take(&rest, &session_id) || !take_byte(&rest, USERAUTH_REQUEST) ||
        !ssh_take(&rest, &request->user) || !ssh_take_word(&rest, "ssh-connection") ||
        !ssh_take(&rest, &method) || !take_byte(&rest, 1) || !ssh_take(&rest, &algorithm) ||
        !ssh_take(&rest, &key) || !slice_equal(key, request->key))
        return NO_LOGIN;
    if (!(slice_is(method, HOST_BOUND) ? ssh_take(&rest, &host_key)
                                       : slice_is(method, "publickey")) ||
        rest.len > 0)
        return NO_LOGIN;
    if (!request->is_bound)
        return "the SSH client did not bind its session to a host, as OpenSSH does since 8.9";
    if (!slice_equal(session_id, request->session_id) || !slice_equal(host_key, request->host_key))
        return "the login is not for the SSH session that was bound";
    request->algorithm = ssh_algorithm_find(algorithm, key);
    return request->algorithm != NULL ? NULL : "the signature's algorithm is SHA-1 or is unknown";
}

/* The flags only repeat which hash the login names. */
static const char *read_sign(struct slice rest, struct ssh_agent_request *request)
{
    request->type = SSH_AGENT_SIGN;
    if (!ssh_take(&rest, &request->key) || !ssh_take(&rest, &request->data) ||
        rest.len != SSH_WIDTH)
        return MALFORMED;
    return read_login(request->data, request);
}

const char *ssh_agent_read(struct slice bytes, struct ssh_agent_request *request)
{
    struct slice message;
    uint64_t type = 0;
    *request = (struct ssh_agent_request){.type = SSH_AGENT_LIST};
    for (;;) {
        if (!ssh_take(&bytes, &message))
            return MALFORMED;
        if (!ssh_agent_is_bind(message))
            break;
        const char *fault = read_bind(message, request);
        if (fault != NULL)
            return fault;
    }
    if (bytes.len > 0 || !slice_take_number(&message, 1, &type))
        return MALFORMED;
    if (type == SSH_AGENT_LIST)
        return message.len == 0 ? NULL : MALFORMED;
    return type == SSH_AGENT_SIGN ? read_sign(message, request)
                                  : "the SSH agent only lists keys and signs logins";
}

const char *ssh_agent_check(const struct ssh_agent_request *request,
                            const struct ssh_identity *identity)
{
    if (request->is_bound && !ssh_host_keys_have(identity->host_keys, request->host_key))
        return "the SSH server's host key is not one that is sealed with the key";
    if (request->type == SSH_AGENT_LIST)
        return NULL;
    if (!slice_equal(request->key, identity->blob))
        return "the session has no such SSH key";
    if (!slice_equal(request->user, identity->user))
        return "the SSH key is sealed with another user";
    return ssh_verify(request->host_key, request->session_id, request->host_signature)
               ? NULL
               : "the sealed host key did not sign this SSH session";
}

void ssh_agent_list(struct buf *out, size_t count, struct slice entries)
{
    struct buf message = {0};
    buf_add_byte(&message, SSH_AGENT_LIST_ANSWER);
    buf_add_number(&message, SSH_WIDTH, count);
    buf_add(&message, entries);
    ssh_add_buf(out, &message);
}

bool ssh_agent_sign(struct buf *out, const struct ssh_agent_request *request,
                    const struct ssh_identity *identity)
{
    struct error ignored;
    struct buf signature = {0};
    struct buf message = {0};
    if (request->type != SSH_AGENT_SIGN || ssh_agent_check(request, identity) != NULL)
        return false;
    EVP_PKEY *key = ssh_key_read_private(identity->private_key, &ignored);
    bool ok = key != NULL && ssh_sign(key, request->algorithm, request->data, &signature);
    EVP_PKEY_free(key);
    buf_add_byte(&message, SSH_AGENT_SIGN_ANSWER);
    ssh_add_buf(&message, &signature);
    ssh_add_buf(out, &message);
    return ok && !out->failed;
}
