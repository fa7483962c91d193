#include "httpd/httpd.h"

#include "base/deadline.h"
#include "base/table.h"
#include "httpd/preauth_list.h"
#include "ipc/call_room.h"
#include "ipc/channel.h"
#include "net/stream.h"
#include "os/acceptor.h"
#include "os/confine.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#define SERVER_TAG 0x636f6e73
#define CONN_TAG 0x76697369
#define LISTENER_FD (IPC_FIRST_FD + 1)
#define EXIT_USAGE 2
#define MOST_PREAUTH 128
#define MOST_PREAUTH_WITH_TOKENS 512 /* where many may call at once */
#define MOST_ADMITTED 256
#define MOST_UNSENT ((size_t)16 << 20)
#define WINDOW ((size_t)64 << 10)
#define LONGEST_TOKEN 4096
#define READ_PATIENCE_MS (10 * SECOND_MS)

enum conn_state {
    CONN_READING,
    CONN_AUTHORIZING, /* the keeper is checking its token */
    CONN_WAITING,     /* for the keeper */
    CONN_WRITING,
};

/* One connection, which carries one request. */
struct httpd_conn {
    uint32_t tag;
    struct server *server;
    uint64_t id;
    enum conn_state state;
    struct preauth_conn preauth; /* in the server's preauth_list, until it is admitted */
    bool is_admitted;
    LIST_ENTRY(httpd_conn) link; /* in the server's of_tenants, if `tenant` is not NULL */
    char *tenant;
    struct stream *stream;
    struct deadline deadline;
    struct h1_parser *parser;
    struct message request;
};

struct server {
    uint32_t tag;
    const struct httpd *httpd;
    struct event_base *base;
    struct address address;
    struct channel *keeper;
    uint64_t last_id;
    struct acceptor acceptor;
    struct table conns; /* by id */
    struct preauth_list preauth_list;
    size_t admitted;
    LIST_HEAD(, httpd_conn) of_tenants; /* those admitted with a tenant's token */
};

static struct slice key_of(const uint64_t *id)
{
    return slice_make(id, sizeof *id);
}

static void conn_free(void *owner)
{
    if (owner == NULL)
        return;
    struct httpd_conn *conn = tag_check(owner, CONN_TAG);
    table_remove(&conn->server->conns, key_of(&conn->id));
    if (conn->is_admitted)
        conn->server->admitted--;
    else
        preauth_list_leave(&conn->server->preauth_list, &conn->preauth);
    if (conn->tenant != NULL)
        LIST_REMOVE(conn, link);
    free(conn->tenant);
    stream_free(conn->stream);
    deadline_free(&conn->deadline);
    h1_parser_free(conn->parser);
    message_free(&conn->request);
    conn->tag = 0;
    free(conn);
}

static void conn_finish(struct httpd_conn *conn)
{
    conn->state = CONN_WRITING;
    stream_finish(conn->stream, true);
    stream_poke(conn->stream);
}

static void conn_refuse(struct httpd_conn *conn, unsigned status, const char *message)
{
    conn->server->httpd->write_error(stream_output(conn->stream), status,
                                     status == 503 ? "overloaded" : "bad_request", message);
    conn_finish(conn);
}

static void conn_call(struct httpd_conn *conn, struct ipc_message call, enum conn_state next)
{
    struct channel *keeper = conn->server->keeper;
    char peer[ADDRESS_TEXT_SIZE];
    address_format(&conn->preauth.address, peer);
    call.id = conn->id;
    call.api_call.peer = slice_of(peer);
    if (call.api_call.token.len > LONGEST_TOKEN) {
        conn_refuse(conn, 400, "the token is too long");
    } else if (channel_backlog(keeper) > MOST_UNSENT) {
        conn_refuse(conn, 503, "the proxy is not taking calls: try again");
    } else {
        conn->state = next;
        channel_send(keeper, &call);
    }
}

static void conn_serve(struct httpd_conn *conn)
{
    struct server *server = conn->server;
    struct ipc_message call = {.type = IPC_API_CALL};
    deadline_set(&conn->deadline, server->httpd->reply_patience);
    if (server->httpd->serve(&conn->request, &server->address, stream_output(conn->stream),
                             &call.api_call))
        conn_call(conn, call, CONN_WAITING);
    else
        conn_finish(conn);
}

static void conn_refuse_fault(struct httpd_conn *conn)
{
    const char *fault = NULL;
    bool is_large = h1_parser_fault(conn->parser, &fault) == HTTP_FAULT_MEMORY;
    conn_refuse(conn, is_large ? 413 : 400, is_large ? "the body is too large" : fault);
}

static void conn_read(struct httpd_conn *conn, struct slice *input)
{
    const struct httpd *httpd = conn->server->httpd;
    enum h1_event event = h1_parse(conn->parser, input, &conn->request);
    if (event == H1_HEAD && httpd->token_of == NULL)
        event = h1_parse(conn->parser, input, &conn->request);
    if (event == H1_HEAD && httpd->token_of != NULL)
        conn_call(conn,
                  (struct ipc_message){.type = IPC_CHECK_TOKEN,
                                       .api_call.token = httpd->token_of(&conn->request.head)},
                  CONN_AUTHORIZING);
    else if (event == H1_END)
        conn_serve(conn);
    else if (event == H1_FAULT)
        conn_refuse_fault(conn);
}

static bool has_room(const struct server *server, struct slice tenant)
{
    if (tenant.len == 0)
        return server->admitted < MOST_ADMITTED;
    size_t own = 0;
    for (const struct httpd_conn *at = LIST_FIRST(&server->of_tenants); at != NULL;
         at = LIST_NEXT(at, link))
        own += slice_is(tenant, at->tenant);
    return call_room_admits_tenant(own, server->admitted, MOST_ADMITTED);
}

/* TENANT is empty if the token has none. */
static void conn_admit(struct httpd_conn *conn, struct slice tenant)
{
    struct server *server = conn->server;
    const struct head *head = &conn->request.head;
    if (!has_room(server, tenant)) {
        conn_refuse(conn, 503, "too many calls are under way: try again");
    } else if (head->length > server->httpd->largest_body) {
        conn_refuse(conn, 413, "the body is too large");
    } else {
        preauth_list_leave(&server->preauth_list, &conn->preauth);
        server->admitted++;
        conn->is_admitted = true;
        if (tenant.len > 0) {
            conn->tenant = must_format("%.*s", SLICE_ARG(tenant));
            LIST_INSERT_HEAD(&server->of_tenants, conn, link);
        }
        conn->state = CONN_READING;
        if (head_has_token(head, "expect", SLICE("100-continue")))
            buf_add_text(stream_output(conn->stream), "HTTP/1.1 100 Continue\r\n\r\n");
        deadline_set(&conn->deadline, READ_PATIENCE_MS);
        stream_poke(conn->stream);
    }
}

static void on_client(void *owner)
{
    struct httpd_conn *conn = tag_check(owner, CONN_TAG);
    struct buf *input = stream_input(conn->stream);
    struct slice rest = buf_slice(input);
    if (conn->state == CONN_READING && (rest.len > 0 || conn->is_admitted))
        conn_read(conn, &rest);
    buf_drop(input, buf_len(input) - (conn->state == CONN_AUTHORIZING ? rest.len : 0));
    stream_flush(conn->stream);
    if (conn->state != CONN_AUTHORIZING && conn->state != CONN_WAITING &&
        stream_end(conn->stream) != STREAM_OPEN && stream_backlog(conn->stream) == 0)
        conn_free(conn);
}

static void on_connection(void *owner, int fd, struct address peer)
{
    struct server *server = tag_check(owner, SERVER_TAG);
    struct httpd_conn *conn = must_alloc(sizeof *conn);
    *conn = (struct httpd_conn){
        .tag = CONN_TAG,
        .server = server,
        .id = ++server->last_id,
        .preauth = {.owner = conn, .address = address_unmap(peer)},
        .stream = stream_new(server->base, fd, WINDOW),
        .parser = h1_parser_for_request(&server->httpd->head_limits),
        .request.body = {.limit = server->httpd->largest_body, .secret = true},
    };
    ENSURE(conn->stream != NULL && conn->parser != NULL &&
           deadline_init(&conn->deadline, server->base, conn_free, conn));
    stream_watch(conn->stream, on_client, conn);
    table_put(&server->conns, key_of(&conn->id), conn);
    conn_free(preauth_list_enter(&server->preauth_list, &conn->preauth));
    if (server->httpd->start_tls != NULL)
        server->httpd->start_tls(conn->stream);
    stream_input(conn->stream)->secret = stream_output(conn->stream)->secret = true;
    deadline_set(&conn->deadline, READ_PATIENCE_MS);
}

static void on_keeper_message(void *context, const struct ipc_message *reply, int fd)
{
    (void)fd;
    struct server *server = tag_check(context, SERVER_TAG);
    struct httpd_conn *conn = table_get(&server->conns, key_of(&reply->id));
    if (reply->id == 0 && server->httpd->take_notice != NULL) {
        server->httpd->take_notice(reply);
        if (server->acceptor.ready == NULL)
            acceptor_start(&server->acceptor, server->base, LISTENER_FD);
    } else if (conn != NULL && reply->type == IPC_DONE) {
        conn_admit(conn, SLICE(""));
    } else if (conn != NULL && reply->api_reply.status == IPC_STATUS_OF_TENANT) {
        conn_admit(conn, reply->api_reply.body);
    } else if (conn != NULL) {
        server->httpd->write_answer(stream_output(conn->stream), (unsigned)reply->api_reply.status,
                                    reply->api_reply.body);
        conn_finish(conn);
    }
}

static void on_keeper_gone(void *context)
{
    (void)context;
    _exit(EXIT_SUCCESS);
}

static bool confine(bool waive_seccomp)
{
    struct error error;
    bool ok = confine_process(&error) && (confine_forbid_dialling(&error) || waive_seccomp) &&
              (confine_thread(&error) || waive_seccomp);
    if (!ok)
        diag_log("%s", error.text);
    return ok;
}

int httpd_main(const struct httpd *httpd, int argc, char **argv)
{
    static const struct channel_handler handler = {on_keeper_message, on_keeper_gone,
                                                   .trusts_peer = true};
    struct sockaddr_storage bound = {0};
    socklen_t length = sizeof bound;
    if (getsockname(LISTENER_FD, (struct sockaddr *)&bound, &length) != 0) {
        diag_log("`%s` is started by `vaultproxy serve`, if the policy asks for it",
                 httpd->program);
        return EXIT_USAGE;
    }
    diag_set_program(httpd->program);
    (void)signal(SIGPIPE, SIG_IGN);
    static struct server server = {.tag = SERVER_TAG};
    server.httpd = httpd;
    preauth_list_init(&server.preauth_list,
                      httpd->token_of != NULL ? MOST_PREAUTH_WITH_TOKENS : MOST_PREAUTH);
    server.base = event_base_new();
    server.address = address_from_socket((struct sockaddr *)&bound);
    ENSURE(server.base != NULL);
    server.keeper = channel_new(server.base, IPC_FIRST_FD, &handler, &server);
    server.acceptor = (struct acceptor){.on_connection = on_connection, .owner = &server};
    if (httpd->start_tls == NULL)
        acceptor_start(&server.acceptor, server.base, LISTENER_FD);
    if (!confine(argc == 1 && strcmp(argv[0], "--waive-seccomp") == 0))
        _exit(IPC_EXIT_UNFIT);
    (void)event_base_dispatch(server.base);
    _exit(EXIT_FAILURE);
}
