/* One connection to the database, made when it is needed, with one query at a time. */
#pragma once

#include "base/buf.h"
#include "vault/store/postgres/libpq.h"
#include "vault/store/store.h"

struct connection;

struct connection_plan {
    struct event_base *base;
    const struct database *database; /* this and `setup_sql` must outlive the connection */
    const char *setup_sql;           /* statements that precede a new connection's first query */
    int64_t patience;                /* how long the server may be silent during a query */
    /* A notification has come, or the connection has ended between queries. May be NULL. */
    void (*on_wake)(void *context);
    void *context;
};

struct connection *connection_new(const struct connection_plan *plan);
/* A query under way gets no answer. Takes NULL. */
void connection_free(struct connection *connection);

bool connection_is_busy(const struct connection *connection);
bool connection_is_open(const struct connection *connection);
/* The process id with which the server greeted an open connection. */
long connection_process(const struct connection *connection);
/* Whether the connection was open once, and is not now. */
bool connection_was_cut(const struct connection *connection);
/* Closes the connection unless it has shown life since SINCE. A query under way then fails. */
void connection_drop_if_silent(struct connection *connection, int64_t since);

struct connection_answer {
    const PGresult *result;    /* of the last statement; NULL after an error */
    const struct error *error; /* after one, the connection is closed */
    const char *code;          /* the server's SQLSTATE for the error, or "" */
};

/* The number in the first cell of an answer that has no error, or 0. */
long connection_answer_number(const struct connection_answer *answer);

/*
 * Takes the text of SQL, which may be several statements. DONE is called once, from the loop, and
 * at the latest when connecting has timed out or the plan's patience has run out.
 */
typedef void connection_done(void *context, const struct connection_answer *answer);
void connection_ask(struct connection *connection, struct buf *sql, connection_done *done);
