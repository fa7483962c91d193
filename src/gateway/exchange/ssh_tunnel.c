#include "gateway/exchange/ssh_tunnel.h"

#include "gateway/exchange/exchange.h"
#include "gateway/session/session.h"

#include <sodium.h>

/* The tunnel and the request to the agent may be on different workers, which share the counts. */
static struct slice name_tunnel(uint8_t name[crypto_hash_sha256_BYTES],
                                const struct exchange *exchange, struct slice signature)
{
    const char *id = exchange->session->id;
    char place[ENDPOINT_TEXT_SIZE];
    crypto_hash_sha256_state state;
    endpoint_format(&exchange->to, place);
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, (const uint8_t *)id, strlen(id) + 1);
    crypto_hash_sha256_update(&state, (const uint8_t *)place, strlen(place) + 1);
    crypto_hash_sha256_update(&state, (const uint8_t *)signature.ptr, signature.len);
    crypto_hash_sha256_final(&state, name);
    return slice_make(name, crypto_hash_sha256_BYTES);
}

void ssh_tunnel_watch(struct exchange *exchange, struct slice bytes)
{
    if (exchange->to.service != SERVICE_TCP || exchange->verdict.credential == NULL)
        return;
    uint8_t name[crypto_hash_sha256_BYTES];
    struct buf signature = {0};
    if (ssh_handshake_read(&exchange->ssh.handshake, bytes, &signature))
        exchange->ssh.slot =
            connection_slot_take(name_tunnel(name, exchange, buf_slice(&signature)), UINT64_MAX);
    buf_free(&signature);
}

bool ssh_tunnel_is_open(const struct exchange *exchange, struct slice signature)
{
    uint8_t name[crypto_hash_sha256_BYTES];
    return connection_slot_is_taken(name_tunnel(name, exchange, signature));
}

void ssh_tunnel_free(struct ssh_tunnel *tunnel)
{
    ssh_handshake_free(&tunnel->handshake);
    connection_slot_release(tunnel->slot);
}
