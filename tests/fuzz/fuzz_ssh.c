/*
 * 0 and a request to the agent; 1 and a private key's file; 2 and a file of host keys; or 3 and
 * what a server sends.
 */
#include "protocol/ssh/agent.h"
#include "protocol/ssh/handshake.h"
#include "protocol/ssh/host_keys.h"
#include "protocol/ssh/signature.h"
#include "protocol/ssh/wire.h"
#include "tests/fuzz/fuzz.h"

#include <openssl/evp.h>

/* The data, written afresh from what was judged, must be the very bytes that would be signed. */
static void check_login(const struct ssh_agent_request *request)
{
    struct buf login = {0};
    bool is_same = false;
    for (int names_host = 0; names_host < 2; names_host++) {
        ssh_add(&login, request->session_id);
        buf_add_byte(&login, 50);
        ssh_add(&login, request->user);
        ssh_add(&login, SLICE("ssh-connection"));
        ssh_add(&login, slice_of(names_host ? "publickey-hostbound-v00@openssh.com" : "publickey"));
        buf_add_byte(&login, 1);
        ssh_add(&login, slice_of(request->algorithm->name));
        ssh_add(&login, request->key);
        if (names_host)
            ssh_add(&login, request->host_key);
        is_same |= slice_equal(buf_slice(&login), request->data);
        buf_free(&login);
    }
    ENSURE(request->is_bound && is_same);
}

static bool read_request(struct slice input)
{
    struct ssh_agent_request request;
    if (ssh_agent_read(input, &request) != NULL)
        return false;
    if (request.type == SSH_AGENT_SIGN)
        check_login(&request);
    if (ssh_verify(request.host_key, request.session_id, request.host_signature))
        ENSURE(!ssh_verify(request.host_key, slice_skip(request.session_id, 1),
                           request.host_signature));
    return true;
}

static bool read_private_key(struct slice input)
{
    struct error error;
    struct buf blob = {0};
    EVP_PKEY *key = ssh_key_read_private(input, &error);
    if (key == NULL)
        return false;
    ENSURE(ssh_key_write_blob(key, &blob));
    EVP_PKEY_free(key);
    buf_free(&blob);
    return true;
}

/* What is stored reads back as the same keys. */
static bool read_host_keys(struct slice input)
{
    struct error error;
    struct buf blobs = {0};
    struct buf text = {0};
    struct buf again = {0};
    bool accepted = ssh_host_keys_read(input, "git.test", &blobs, &error);
    for (struct slice rest = buf_slice(&blobs), blob; ssh_take(&rest, &blob);) {
        ssh_blob_format(&text, blob);
        buf_add_byte(&text, '\n');
    }
    if (accepted) {
        ENSURE(ssh_host_keys_read(buf_slice(&text), "git.test", &again, &error));
        ENSURE_SAME(buf_slice(&blobs), buf_slice(&again));
    }
    buf_free(&blobs);
    buf_free(&text);
    buf_free(&again);
    return accepted;
}

static bool find_signature(struct slice input, size_t step, struct buf *signature)
{
    struct ssh_handshake handshake = {0};
    size_t count = 0;
    for (struct slice piece;
         input.len > 0 && slice_take(&input, size_min(step, input.len), &piece);)
        count += ssh_handshake_read(&handshake, piece, signature);
    ssh_handshake_free(&handshake);
    ENSURE(count <= 1);
    return count == 1;
}

static bool read_handshake(struct slice input)
{
    struct buf whole = {0};
    struct buf split = {0};
    bool is_found = find_signature(input, input.len, &whole);
    ENSURE(find_signature(input, 1, &split) == is_found);
    ENSURE_SAME(buf_slice(&whole), buf_slice(&split));
    buf_free(&whole);
    buf_free(&split);
    return is_found;
}

bool fuzz_ssh(struct slice input)
{
    static fuzz_function *const readers[] = {read_request, read_private_key, read_host_keys,
                                             read_handshake};
    size_t choice = fuzz_choose(&input, COUNT_OF(readers));
    return readers[choice](input);
}
