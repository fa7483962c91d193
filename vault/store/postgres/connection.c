#include "vault/store/postgres/connection.h"

#include "base/deadline.h"
#include "vault/store/postgres/dial.h"

#include <event2/event.h>
#include <stdlib.h>

#define CONNECTION_TAG 0x70676c6e
/* The server is silent while it carries out a large commit. */
#define BYTES_A_MILLISECOND 1000
/* libpq may leave the end of a TLS record unread, where the socket does not show it. */
#define REREAD_MS 50

struct connection {
    uint32_t tag;
    struct connection_plan plan;
    struct dial *dial;
    PGconn *pg;
    bool was_open;
    int64_t heard_at;
    struct event *readable, *writable; /* NULL without a connection */
    struct deadline deadline;

    /* The query under way, unless `done` is NULL. */
    connection_done *done;
    struct buf sql; /* until it is sent */
    int64_t patience;
    PGresult *last;
    struct error fault; /* the query's error, if the deadline passes */
};

static void disconnect(struct connection *connection)
{
    if (connection->pg == NULL)
        return;
    event_free(connection->readable);
    event_free(connection->writable);
    pq.finish(connection->pg);
    connection->pg = NULL;
}

static void finish(struct connection *connection, const struct error *error, const char *code)
{
    connection_done *done = connection->done;
    PGresult *last = connection->last;
    connection->done = NULL;
    connection->last = NULL;
    buf_free(&connection->sql);
    deadline_clear(&connection->deadline);
    if (error != NULL)
        disconnect(connection);
    else
        event_remove_timer(connection->readable);
    done(connection->plan.context,
         &(struct connection_answer){error == NULL ? last : NULL, error, code});
    pq.clear(last);
}

static void on_deadline(void *argument)
{
    struct connection *connection = tag_check(argument, CONNECTION_TAG);
    struct error fault = connection->fault;
    finish(connection, &fault, "");
}

/* This may run inside connection_ask, so the answer is given later, from the loop. */
static void on_connection_lost(struct connection *connection)
{
    database_error(&connection->fault, pq.error_message(connection->pg));
    disconnect(connection);
    if (connection->done != NULL)
        deadline_set(&connection->deadline, 0);
    else if (connection->plan.on_wake != NULL)
        connection->plan.on_wake(connection->plan.context);
}

static void flush(struct connection *connection)
{
    int state = pq.flush(connection->pg);
    if (state < 0)
        on_connection_lost(connection);
    else if (state > 0)
        ENSURE(event_add(connection->writable, NULL) == 0);
}

static void send_query(struct connection *connection)
{
    struct timeval interval = clock_timeval(REREAD_MS);
    ENSURE(event_add(connection->readable, &interval) == 0);
    int is_sent = pq.send_query(connection->pg, buf_text(&connection->sql));
    buf_free(&connection->sql);
    if (is_sent)
        flush(connection);
    else
        on_connection_lost(connection);
}

static void take_notifications(struct connection *connection)
{
    bool any = false;
    for (PGnotify *notification; (notification = pq.notifies(connection->pg)) != NULL; any = true)
        pq.free(notification);
    if (any && connection->plan.on_wake != NULL)
        connection->plan.on_wake(connection->plan.context);
}

static void fail_with_last(struct connection *connection)
{
    struct error error;
    const char *message = pq.error_field(connection->last, PG_DIAG_MESSAGE_PRIMARY);
    const char *code = pq.error_field(connection->last, PG_DIAG_SQLSTATE);
    database_error(&error, message != NULL ? message : pq.error_message(connection->pg));
    finish(connection, &error, code != NULL ? code : "");
}

static void take_results(struct connection *connection)
{
    while (!pq.is_busy(connection->pg)) {
        PGresult *result = pq.get_result(connection->pg);
        if (result == NULL) {
            take_notifications(connection);
            finish(connection, NULL, "");
            return;
        }
        pq.clear(connection->last);
        connection->last = result;
        ExecStatusType status = pq.result_status(result);
        if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK) {
            fail_with_last(connection);
            return;
        }
    }
}

static void on_socket(evutil_socket_t fd, short what, void *argument)
{
    (void)fd;
    struct connection *connection = tag_check(argument, CONNECTION_TAG);
    if (what != EV_TIMEOUT)
        connection->heard_at = clock_steady();
    if (connection->done != NULL && what != EV_TIMEOUT)
        deadline_set(&connection->deadline, connection->patience);
    if ((what & EV_WRITE) != 0)
        flush(connection);
    if (connection->pg == NULL)
        return;
    if (!pq.consume_input(connection->pg))
        on_connection_lost(connection);
    else if (connection->done != NULL)
        take_results(connection);
    else
        take_notifications(connection);
}

static void send_first_query(struct connection *connection)
{
    struct buf sql = {.limit = connection->sql.limit};
    buf_printf(&sql, "BEGIN; %s COMMIT;", connection->plan.setup_sql);
    buf_move(&sql, &connection->sql);
    connection->sql = sql;
    send_query(connection);
}

static void on_dialled(void *context, PGconn *pg, const struct error *error)
{
    struct connection *connection = tag_check(context, CONNECTION_TAG);
    connection->dial = NULL;
    if (pg == NULL) {
        finish(connection, error, "");
    } else {
        int fd = pq.socket(pg);
        connection->pg = pg;
        connection->was_open = true;
        connection->heard_at = clock_steady();
        connection->readable =
            event_new(connection->plan.base, fd, EV_READ | EV_PERSIST, on_socket, connection);
        connection->writable =
            event_new(connection->plan.base, fd, EV_WRITE, on_socket, connection);
        ENSURE(connection->readable != NULL && connection->writable != NULL);
        deadline_set(&connection->deadline, connection->patience);
        send_first_query(connection);
    }
}

void connection_ask(struct connection *connection, struct buf *sql, connection_done *done)
{
    ENSURE(connection->done == NULL && !sql->failed);
    connection->done = done;
    connection->sql = *sql;
    *sql = (struct buf){0};
    connection->patience =
        connection->plan.patience + (int64_t)(buf_len(&connection->sql) / BYTES_A_MILLISECOND);
    error_format(&connection->fault, "the database did not answer in time");
    if (connection->pg != NULL) {
        deadline_set(&connection->deadline, connection->patience);
        send_query(connection);
    } else {
        connection->dial =
            dial_start(connection->plan.base, connection->plan.database, on_dialled, connection);
    }
}

bool connection_is_busy(const struct connection *connection)
{
    return connection->done != NULL;
}

bool connection_is_open(const struct connection *connection)
{
    return connection->pg != NULL;
}

long connection_process(const struct connection *connection)
{
    return pq.backend_pid(connection->pg);
}

long connection_answer_number(const struct connection_answer *answer)
{
    uint64_t number = 0;
    bool ok = pq.row_count(answer->result) > 0 &&
              slice_to_number(slice_of(pq.get_value(answer->result, 0, 0)), INT32_MAX, &number);
    return ok ? (long)number : 0;
}

bool connection_was_cut(const struct connection *connection)
{
    return connection->was_open && connection->pg == NULL;
}

void connection_drop_if_silent(struct connection *connection, int64_t since)
{
    if (connection->pg == NULL || connection->heard_at >= since)
        return;
    disconnect(connection);
    if (connection->done != NULL)
        deadline_set(&connection->deadline, 0);
}

struct connection *connection_new(const struct connection_plan *plan)
{
    struct connection *connection = must_alloc(sizeof *connection);
    *connection = (struct connection){.tag = CONNECTION_TAG, .plan = *plan};
    ENSURE(deadline_init(&connection->deadline, plan->base, on_deadline, connection));
    return connection;
}

void connection_free(struct connection *connection)
{
    if (connection == NULL)
        return;
    dial_cancel(connection->dial);
    disconnect(connection);
    pq.clear(connection->last);
    buf_free(&connection->sql);
    deadline_free(&connection->deadline);
    connection->tag = 0;
    free(connection);
}
