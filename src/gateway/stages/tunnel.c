/*
 * The stages for CONNECT. Any well-formed host gets its tunnel, with nothing resolved or dialled:
 * most clients hide the body of a refused CONNECT, but show the answer to the request inside.
 */
#include "gateway/stages/stages.h"

#include "gateway/core/leaves.h"
#include "gateway/session/session.h"

#define MOST_REMEMBERED_HOSTS 1024
#define LARGEST_HELLO ((size_t)32 << 10)

/* A cached leaf is charged for too, or the answer would tell which hosts other sessions use. */
static bool may_name_host(struct session *session, const struct host *host)
{
    struct slice name = slice_of(host->name);
    if (policy_names_host(&session->scope, host) || table_get(&session->named_hosts, name) != NULL)
        return true;
    if (!rate_limit_admit(&session->minting, worker_limits(session->worker)->mint_rate,
                          clock_steady()))
        return false;
    if (session->named_hosts.count == MOST_REMEMBERED_HOSTS)
        table_free(&session->named_hosts, NULL);
    table_put(&session->named_hosts, name, session);
    return true;
}

static bool on_leaf(struct exchange *exchange, const struct ipc_message *answer)
{
    enum reason reason = answer_reason(answer, IPC_LEAF);
    struct tls_identity *identity = NULL;
    if (reason == REASON_NONE)
        identity = leaves_add(exchange->worker->leaves, exchange->to.host.name, &answer->leaf);
    if (identity != NULL)
        exchange->leaf.identity = tls_identity_hold(identity);
    else
        (void)exchange_refuse(exchange, reason != REASON_NONE ? reason : REASON_INTERNAL_ERROR,
                              "no certificate could be made for the host");
    return identity != NULL;
}

static enum step ask_for_leaf(struct exchange *exchange)
{
    struct session *session = exchange->session;
    struct ipc_message ask = {.type = IPC_ASK_LEAF,
                              .ask = {slice_of(session->id), slice_of(exchange->to.host.name)}};
    return exchange_ask(exchange, &exchange->leaf.call, ask, on_leaf);
}

enum step exchange_find_leaf(struct exchange *exchange, struct tls_identity **identity)
{
    if (exchange->leaf.call == CALL_WAITING)
        return STEP_WAIT;
    if (!may_name_host(exchange->session, &exchange->to.host))
        return exchange_refuse(exchange, REASON_TOO_MANY_HOSTS, "limits.mint_rate");
    *identity = exchange->leaf.identity;
    if (*identity == NULL)
        *identity = leaves_find(exchange->worker->leaves, exchange->to.host.name);
    return *identity != NULL ? STEP_NEXT : ask_for_leaf(exchange);
}

static void accept_connect(struct exchange *exchange)
{
    const struct head established = {.status = 200, .phrase = SLICE("Connection established")};
    exchange->client_leg->ops->send_head(exchange->client_leg, &established, false);
    exchange->status = established.status;
}

enum step stage_tunnel(struct exchange *exchange)
{
    if (!slice_is(exchange_request(exchange)->method, "CONNECT"))
        return STEP_NEXT;
    const struct scope *scope = &exchange->session->scope;
    struct endpoint *to = &exchange->to;
    to->service = profile_service_at(scope->profile, &to->host, to->port);
    if (to->service != SERVICE_HTTP || policy_passes_through(scope, to)) {
        exchange->kind = EXCHANGE_PASSTHROUGH;
        exchange_progress(exchange);
        return STEP_NEXT;
    }
    struct tls_identity *identity = NULL;
    enum step step = exchange_find_leaf(exchange, &identity);
    if (step != STEP_NEXT)
        return step;
    if (exchange->worker->draining)
        return exchange_refuse(exchange, REASON_SHUTTING_DOWN, NULL);

    client_open_tunnel(exchange->client, exchange->session, &exchange->to, identity);
    accept_connect(exchange);
    return STEP_DONE;
}

static bool names_tunnel_host(const struct exchange *exchange, const char *sent)
{
    struct host named;
    if (sent[0] == '\0')
        return exchange->to.host.is_address;
    return host_parse(slice_of(sent), &named) && strcmp(named.name, exchange->to.host.name) == 0;
}

static enum step check_hello(struct exchange *exchange)
{
    struct leg *client_leg = exchange->client_leg;
    char name[HOST_SIZE + 2];
    buf_move(&exchange->client_hello, &client_leg->in.body);
    client_leg->ops->taken(client_leg);
    struct slice bytes = buf_slice(&exchange->client_hello);
    enum tls_hello hello = tls_peek_hello(exchange->worker->settings->tls_server,
                                          slice_head(bytes, LARGEST_HELLO), name, sizeof name);
    if (hello == TLS_HELLO_PARTIAL && client_leg->ended)
        return exchange_refuse(exchange, REASON_CLIENT_CLOSED, NULL);
    if (hello == TLS_HELLO_PARTIAL && bytes.len < LARGEST_HELLO)
        return STEP_WAIT;
    if (hello != TLS_HELLO_WHOLE || exchange->client_hello.failed)
        return exchange_refuse(exchange, REASON_CLIENT_TLS_FAILED, NULL);
    if (!names_tunnel_host(exchange, name))
        return exchange_refuse(exchange, REASON_HOST_MISMATCH, NULL);
    buf_move(&client_leg->in.body, &exchange->client_hello);
    exchange_progress(exchange);
    return STEP_NEXT;
}

void exchange_accept_tunnel(struct exchange *exchange)
{
    accept_connect(exchange);
    exchange->client_leg->ops->go_raw(exchange->client_leg);
}

/* A TCP client is answered last, since nothing inside its tunnel could tell it of a refusal. */
enum step stage_open_tunnel(struct exchange *exchange)
{
    if (exchange->to.service == SERVICE_HTTP)
        return STEP_NEXT;
    if (exchange->status == 0)
        exchange_accept_tunnel(exchange);
    exchange->is_open = true;
    exchange_progress(exchange);
    return STEP_NEXT;
}

/* A passthrough tunnel is relayed unread, for clients that pin certificates. */
enum step stage_passthrough(struct exchange *exchange)
{
    if (exchange->kind != EXCHANGE_PASSTHROUGH || exchange->to.service != SERVICE_HTTP)
        return STEP_NEXT;
    if (exchange->status == 0) {
        exchange_accept_tunnel(exchange);
        deadline_set(&exchange->deadline, worker_limits(exchange->worker)->handshake_timeout);
    }
    return buf_len(&exchange->client_leg->in.body) > 0 || exchange->client_leg->ended
               ? check_hello(exchange)
               : STEP_WAIT;
}
