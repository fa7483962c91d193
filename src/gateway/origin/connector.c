#include "gateway/origin/connector.h"

#include "base/deadline.h"
#include "gateway/origin/parent.h"
#include "net/dialer.h"
#include "net/own_address.h"
#include "net/tls.h"

#include <errno.h>
#include <event2/event.h>
#include <openssl/ssl.h>
#include <stdlib.h>

#define CONNECTOR_TAG 0x636f6e6e

enum phase {
    PHASE_VETTING, /* resolving an origin that the parent will dial */
    PHASE_RESOLVING,
    PHASE_DIALLING,
    PHASE_PARENT_HANDSHAKE,
    PHASE_TUNNELLING,
    PHASE_HANDSHAKE,
    PHASE_DONE,
};

struct connector {
    uint32_t tag;
    struct worker *worker;
    struct share *share;
    struct tickets *tickets; /* NULL once resuming has failed */
    bool is_resuming;
    struct endpoint to;
    struct endpoint hop; /* what is dialled: `to`, or the parent */
    bool chained, to_parent, forwards_unresolved, public_only;
    enum protocol protocol;
    struct event *waker;
    struct deadline deadline;
    enum phase phase;
    const struct client_cert *client_cert; /* only during connector_poll */

    struct lookup lookup;
    bool fixed; /* its addresses are the operator's own choice */
    struct dialer *dialer;
    struct stream *stream;
    enum reason failure;
    const char *detail;
    struct error problem; /* for `detail` to point into */
};

static void fail(struct connector *connector, enum reason failure, const char *detail)
{
    bool is_parents = connector->chained && connector->phase != PHASE_VETTING &&
                      connector->phase != PHASE_HANDSHAKE && failure != REASON_OVERLOADED;
    connector->phase = PHASE_DONE;
    connector->failure = is_parents ? REASON_PARENT_FAILED : failure;
    connector->detail = detail;
}

static void wake(void *owner)
{
    struct connector *connector = tag_check(owner, CONNECTOR_TAG);
    event_active(connector->waker, EV_READ, 0);
}

static void find_hop(struct connector *connector);

static void on_deadline(void *owner)
{
    static const char *const details[] = {
        [PHASE_VETTING] = "the name did not resolve within limits.dial_timeout",
        [PHASE_PARENT_HANDSHAKE] = "TLS did not finish within limits.handshake_timeout",
        [PHASE_TUNNELLING] = "it opened no tunnel within limits.dial_timeout",
        [PHASE_RESOLVING] = "the name did not resolve within limits.dial_timeout",
        [PHASE_DIALLING] = "no address answered within limits.dial_timeout",
        [PHASE_HANDSHAKE] = "TLS did not finish within limits.handshake_timeout",
    };
    struct connector *connector = tag_check(owner, CONNECTOR_TAG);
    if (connector->phase == PHASE_VETTING && connector->forwards_unresolved)
        find_hop(connector);
    else if (connector->phase != PHASE_DONE)
        fail(connector, REASON_UPSTREAM_TIMEOUT, details[connector->phase]);
    wake(connector);
}

/* Fills in `lookup`, at once or later. */
static void look_up(struct connector *connector, enum phase phase, const struct host *host)
{
    struct worker *worker = connector->worker;
    struct lookup *lookup = &connector->lookup;
    struct address_list *list = &lookup->addresses;
    const struct address *fixed = NULL;
    size_t count = config_fixed_addresses(worker->settings->config, host, &fixed);
    lookup_cancel(lookup);
    *lookup = (struct lookup){0};
    connector->phase = phase;
    connector->fixed = count > 0;
    deadline_set(&connector->deadline, worker_limits(worker)->dial_timeout);
    for (; list->count < size_min(count, MOST_ADDRESSES); list->count++)
        list->items[list->count] = fixed[list->count];
    if (count == 0 && host->is_address && address_parse(slice_of(host->name), &list->items[0]))
        list->count = 1;
    lookup->done = list->count > 0;
    if (!lookup->done)
        resolver_look_up(worker->resolver, host->name, lookup, connector->waker);
}

static void find_hop(struct connector *connector)
{
    look_up(connector, PHASE_RESOLVING, &connector->hop.host);
    connector->fixed |= connector->chained;
}

static bool leads_to_proxy(const struct worker *worker, const struct address *target)
{
    const struct settings *settings = worker->settings;
    const struct listen_address *each = NULL;
    LIST_FOREACH (each, &worker->listen_addresses, in_worker) {
        if (address_is_own(target, &each->address, 1))
            return true;
    }
    return address_is_own(target, settings->own_addresses, settings->own_address_count);
}

/* Returns those of the addresses just found at which TO may be reached. */
static struct address_list permitted_addresses(const struct connector *connector,
                                               const struct endpoint *to)
{
    const struct address_list *found = &connector->lookup.addresses;
    const struct config *config = connector->worker->settings->config;
    struct address_list permitted = {.count = 0};
    bool is_parent = connector->chained && connector->phase != PHASE_VETTING;
    bool may_be_private = is_parent || !connector->public_only;
    for (size_t i = 0; i < found->count; i++) {
        struct address address = address_unmap(found->items[i]);
        address.port = to->port;
        bool is_excepted = may_be_private && (connector->fixed ||
                                              config_permits_private(config, &to->host, &address));
        if ((is_excepted || address_is_public(&address)) &&
            !leads_to_proxy(connector->worker, &address))
            permitted.items[permitted.count++] = address;
    }
    return permitted;
}

static const char *why_not_permitted(struct connector *connector)
{
    const char *name = connector->to.host.name;
    /* Databases are seldom public. The address that was found is not for the sandbox to learn. */
    if (connector->to.service != SERVICE_HTTP && !connector->public_only) {
        error_format(&connector->problem,
                     "add upstream: {private: {\"%s\": [RANGE]}} to the policy, with a range such "
                     "as 10.0.0.0/8, or 127.0.0.1 for the proxy's own host",
                     name);
        return connector->problem.text;
    }
    return connector->public_only
               ? "'mode: learn' and stored profiles reach only public addresses; this host needs a "
                 "rule in the policy file"
               : NULL;
}

/* The parent chooses among the addresses, so every one of them must be permitted. */
static void poll_vetting(struct connector *connector)
{
    const struct lookup *lookup = &connector->lookup;
    if (!lookup->done)
        return;
    if (lookup->addresses.count == 0 && !connector->forwards_unresolved)
        fail(connector, REASON_DNS_FAILED,
             "if only the parent proxy can resolve it, see upstream.proxy.unresolved");
    else if (permitted_addresses(connector, &connector->to).count < lookup->addresses.count)
        fail(connector, REASON_ADDRESS_NOT_ALLOWED, why_not_permitted(connector));
    else
        find_hop(connector);
}

/* Every dial starts here, so the address that is checked is the very one that is used. */
static void poll_lookup(struct connector *connector)
{
    const struct lookup *lookup = &connector->lookup;
    if (!lookup->done)
        return;
    struct address_list permitted = permitted_addresses(connector, &connector->hop);
    if (lookup->addresses.count == 0) {
        fail(connector, REASON_DNS_FAILED, lookup->error);
    } else if (permitted.count == 0) {
        fail(connector, REASON_ADDRESS_NOT_ALLOWED,
             connector->chained ? "its address is this proxy's own" : why_not_permitted(connector));
    } else {
        connector->phase = PHASE_DIALLING;
        connector->dialer = dialer_start(connector->worker->base, &permitted, connector->waker);
    }
}

static void start_tls(struct connector *connector, enum phase phase, const struct host *host,
                      bool with_h2)
{
    const struct settings *settings = connector->worker->settings;
    connector->phase = phase;
    deadline_set(&connector->deadline, settings->config->limits.handshake_timeout);
    const struct client_cert *client_cert = connector->client_cert;
    SSL *ssl = tls_connect(settings->tls_client, host->name, host->is_address, with_h2);
    const char *fault = ssl != NULL && phase == PHASE_HANDSHAKE && client_cert->id != 0
                            ? tls_present(ssl, client_cert->key, client_cert->chain)
                            : NULL;
    if (fault == NULL) {
        if (ssl != NULL && phase == PHASE_HANDSHAKE && connector->tickets != NULL)
            connector->is_resuming =
                tickets_offer(connector->tickets, &connector->to, client_cert->id, ssl);
        stream_start_tls(connector->stream, ssl);
        return;
    }
    SSL_free(ssl);
    fail(connector, REASON_CLIENT_CERT_NEEDED, fault);
}

static void greet_origin(struct connector *connector)
{
    if (connector->to.plain || connector->protocol == PROTOCOL_RAW)
        connector->phase = PHASE_DONE;
    else
        start_tls(connector, PHASE_HANDSHAKE, &connector->to.host,
                  connector->protocol == PROTOCOL_ANY);
}

static void greet_parent(struct connector *connector)
{
    connector->phase = connector->to_parent ? PHASE_DONE : PHASE_TUNNELLING;
    if (connector->to_parent)
        return;
    deadline_set(&connector->deadline, worker_limits(connector->worker)->dial_timeout);
    parent_ask_tunnel(connector->worker->settings, connector->stream, &connector->to);
}

static void poll_dialer(struct connector *connector)
{
    int fd = -1;
    int error = 0;
    if (!dialer_result(connector->dialer, &fd, &error))
        return;
    if (fd < 0) {
        bool ours = error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
        fail(connector, ours ? REASON_OVERLOADED : REASON_UPSTREAM_UNREACHABLE, strerror(error));
        return;
    }
    connector->stream = stream_new(connector->worker->base, fd, worker_window(connector->worker));
    if (connector->stream == NULL) {
        fail(connector, REASON_OVERLOADED, NULL);
        return;
    }
    stream_join(connector->stream, connector->share);
    stream_watch(connector->stream, wake, connector);
    if (!connector->chained)
        greet_origin(connector);
    else if (connector->hop.plain)
        greet_parent(connector);
    else
        start_tls(connector, PHASE_PARENT_HANDSHAKE, &connector->hop.host, false);
}

static void poll_tunnel(struct connector *connector)
{
    if (!parent_read_answer(connector->worker->settings, connector->stream, &connector->problem))
        return;
    if (connector->problem.text[0] != '\0')
        fail(connector, REASON_PARENT_FAILED, connector->problem.text);
    else
        greet_origin(connector);
}

/* Some servers issue tickets and then fail the handshake that offers one. */
static void dial_again_without_ticket(struct connector *connector)
{
    dialer_free(connector->dialer);
    stream_free(connector->stream);
    connector->dialer = NULL;
    connector->stream = NULL;
    connector->tickets = NULL;
    connector->is_resuming = false;
    find_hop(connector);
    wake(connector);
}

static void poll_handshake(struct connector *connector)
{
    struct stream *stream = connector->stream;
    bool is_parents = connector->phase == PHASE_PARENT_HANDSHAKE;
    if (connector->is_resuming && !stream_is_secure(stream) && stream_end(stream) != STREAM_OPEN) {
        dial_again_without_ticket(connector);
    } else if (stream_certificate_was_refused(stream)) {
        fail(connector, REASON_CLIENT_CERT_NEEDED,
             is_parents ? "it demands a client certificate, which only origins get"
                        : stream_error(stream));
    } else if (stream_is_secure(stream) && is_parents) {
        greet_parent(connector);
    } else if (stream_is_secure(stream)) {
        tls_forget_key(stream_tls(stream));
        connector->phase = PHASE_DONE;
    } else if (stream_end(stream) != STREAM_OPEN) {
        fail(connector, REASON_UPSTREAM_TLS_FAILED, stream_error(stream));
    }
}

bool connector_poll(struct connector *connector, const struct client_cert *client_cert,
                    struct connection *result)
{
    connector->client_cert = client_cert;
    if (connector->phase == PHASE_VETTING)
        poll_vetting(connector);
    if (connector->phase == PHASE_RESOLVING)
        poll_lookup(connector);
    if (connector->phase == PHASE_DIALLING)
        poll_dialer(connector);
    if (connector->phase == PHASE_PARENT_HANDSHAKE)
        poll_handshake(connector);
    if (connector->phase == PHASE_TUNNELLING)
        poll_tunnel(connector);
    if (connector->phase == PHASE_HANDSHAKE)
        poll_handshake(connector);
    connector->client_cert = NULL;
    if (connector->phase != PHASE_DONE)
        return false;
    *result = (struct connection){.failure = connector->failure, .detail = connector->detail};
    if (connector->failure == REASON_NONE) {
        result->stream = connector->stream;
        connector->stream = NULL;
    }
    return true;
}

struct connector *connector_start(struct worker *worker, struct share *share,
                                  struct tickets *tickets, const struct endpoint *to,
                                  enum protocol protocol, bool to_parent, bool public_only,
                                  struct event *waker)
{
    const struct parent *parent = config_parent_for(worker->settings->config, to);
    struct connector *connector = must_alloc(sizeof *connector);
    *connector = (struct connector){
        .tag = CONNECTOR_TAG,
        .worker = worker,
        .share = share,
        .tickets = tickets,
        .to = *to,
        .hop = parent != NULL ? parent->at : *to,
        .chained = parent != NULL,
        .to_parent = to_parent,
        .forwards_unresolved = parent != NULL && parent->forwards_unresolved && !public_only,
        .public_only = public_only,
        .protocol = protocol,
        .waker = waker,
        .failure = REASON_NONE};
    ENSURE(deadline_init(&connector->deadline, worker->base, on_deadline, connector));
    if (parent == NULL)
        find_hop(connector);
    else if (parent->credential != NULL && buf_len(&worker->settings->parent_authorization) == 0)
        fail(connector, REASON_PARENT_FAILED, "its password is not in the vault");
    else
        look_up(connector, PHASE_VETTING, &to->host);
    return connector;
}

struct connector *connector_start_loopback(struct worker *worker, struct share *share,
                                           struct tickets *tickets, const struct endpoint *to,
                                           enum protocol protocol, struct event *waker)
{
    struct connector *connector = must_alloc(sizeof *connector);
    *connector = (struct connector){.tag = CONNECTOR_TAG,
                                    .worker = worker,
                                    .share = share,
                                    .tickets = tickets,
                                    .to = *to,
                                    .hop = *to,
                                    .phase = PHASE_RESOLVING,
                                    .fixed = true,
                                    .protocol = protocol,
                                    .waker = waker,
                                    .failure = REASON_NONE};
    connector->lookup.addresses = (struct address_list){
        .items = {{AF_INET, 0, {127, 0, 0, 1}}, {AF_INET6, 0, {[15] = 1}}}, .count = 2};
    connector->lookup.done = true;
    ENSURE(deadline_init(&connector->deadline, worker->base, on_deadline, connector));
    deadline_set(&connector->deadline, worker_limits(worker)->dial_timeout);
    if (permitted_addresses(connector, to).count < connector->lookup.addresses.count)
        fail(connector, REASON_ADDRESS_NOT_ALLOWED, "the proxy itself listens on this port");
    return connector;
}

void connector_free(struct connector *connector)
{
    if (connector == NULL)
        return;
    lookup_cancel(&connector->lookup);
    dialer_free(connector->dialer);
    stream_free(connector->stream);
    deadline_free(&connector->deadline);
    connector->tag = 0;
    free(connector);
}
