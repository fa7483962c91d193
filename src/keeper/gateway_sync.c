#include "keeper/gateway_sync.h"

#include "keeper/ca/authority.h"
#include "keeper/credentials/token_endpoints.h"
#include "keeper/halts/halts.h"
#include "keeper/listeners/listeners.h"
#include "keeper/listeners/own_addresses.h"
#include "keeper/listeners/session_listener.h"
#include "keeper/listeners/static_session.h"
#include "keeper/outbound/parent_password.h"
#include "keeper/replica/replica.h"

/* While the gate is shut, the workers refuse every request. */
void gateway_sync_audit_health(struct keeper *keeper)
{
    bool is_open = recorder_is_healthy(keeper->recorder);
    struct ipc_message notice = {
        .type = IPC_SET_GATE, .refusal.reason = is_open ? REASON_NONE : REASON_AUDIT_UNAVAILABLE};
    workers_notify(keeper->workers, notice, -1, NULL, NULL);
}

static void add_address(void *list, const struct address *address)
{
    char text[ADDRESS_TEXT_SIZE];
    address_format_with_port(address, text);
    ipc_list_add(list, slice_of(text));
}

/* Workers drop their leaves when they are configured. */
static void tell_config(struct keeper *keeper)
{
    struct buf addresses = {0};
    struct buf password = {.secret = true};
    struct error error;
    own_addresses_visit(keeper, add_address, &addresses);
    ENSURE(!addresses.failed);
    if (!parent_password(keeper->vault, &keeper->config->upstream.parent, &password, &error))
        diag_log("warning: %s", error.text);
    struct ipc_configure configure = {
        ++keeper->generation,  keeper->config->gateway_text, buf_slice(&keeper->upstream_roots),
        buf_slice(&addresses), buf_slice(&keeper->ca_roots), buf_slice(&password)};
    workers_notify(keeper->workers,
                   (struct ipc_message){.type = IPC_CONFIGURE, .configure = configure}, -1, NULL,
                   NULL);
    buf_free(&addresses);
    buf_free(&password);
}

static void tell_listeners(struct keeper *keeper)
{
    for (size_t i = 0; i < keeper->listeners->count; i++) {
        const struct listener *listener = &keeper->listeners->items[i];
        if (listener->is_deferred)
            continue;
        struct ipc_listen listen = {.listener = listener->id,
                                    .chain = buf_slice(&listener->identity.chain),
                                    .key = buf_slice(&listener->identity.key)};
        static_sessions_tie(keeper, i, &listen);
        workers_notify(keeper->workers, (struct ipc_message){.type = IPC_LISTEN, .listen = listen},
                       listener->fd, NULL, NULL);
    }
}

void gateway_sync_all(struct keeper *keeper, notice_done *done, void *context)
{
    tell_config(keeper);
    token_endpoints_announce(keeper);
    halts_announce_all(keeper);
    replica_announce(keeper);
    /* A shut gate must be in force before the workers accept a connection. */
    gateway_sync_audit_health(keeper);
    session_listener_announce_all(keeper);
    tell_listeners(keeper);
    workers_barrier(keeper->workers, done, context);
}

void gateway_sync_policy(struct keeper *keeper, const struct listeners *old, notice_done *done,
                         void *context)
{
    tell_config(keeper);
    tell_listeners(keeper);
    for (size_t i = 0; i < old->count; i++) {
        struct ipc_message notice = {.type = IPC_UNLISTEN, .listen.listener = old->items[i].id};
        if (!old->items[i].is_deferred && !listeners_have(keeper->listeners, old->items[i].id))
            workers_notify(keeper->workers, notice, -1, NULL, NULL);
    }
    workers_barrier(keeper->workers, done, context);
}

bool gateway_sync_open_ports(struct keeper *keeper, struct error *error)
{
    if (keeper->listeners == NULL || !keeper->listeners->defers || keeper->draining)
        return true;
    bool ok = listeners_bind_deferred(keeper->listeners, keeper->config, error);
    tell_config(keeper);
    tell_listeners(keeper);
    return ok;
}

void gateway_sync_certificates(struct keeper *keeper)
{
    struct error error;
    if (keeper->listeners == NULL || keeper->draining)
        return;
    if (!listeners_certify(keeper->listeners, keeper->config, keeper->ca, &error))
        diag_log("a listener's certificate was not renewed: %s", error.text);
    tell_listeners(keeper);
}

void gateway_sync_credential(struct keeper *keeper, const char *name)
{
    if (keeper->listeners != NULL && config_reserves_credential(keeper->config, name))
        tell_config(keeper);
}

bool gateway_sync_authority(struct keeper *keeper, struct error *error)
{
    if (keeper->listeners == NULL)
        return true;
    struct ca *ca = authority_load(keeper->vault, error);
    if (ca == NULL)
        return false;
    ca_free(keeper->ca);
    keeper->ca = ca;
    buf_free(&keeper->ca_roots);
    ENSURE(authority_certificate(keeper->vault, &keeper->ca_roots, error));
    tell_config(keeper);
    for (size_t i = 0; i < keeper->listeners->count; i++) {
        struct identity *identity = &keeper->listeners->items[i].identity;
        if (identity->renew_at != 0)
            identity->renew_at = clock_wall();
    }
    gateway_sync_certificates(keeper);
    return true;
}
