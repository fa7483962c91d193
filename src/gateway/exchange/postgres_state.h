/* What an exchange has when it is a postgres:// tunnel, and how such an exchange ends. */
#pragma once

#include "gateway/exchange/answer.h"
#include "gateway/exchange/exchange.h"
#include "gateway/exchange/postgres_cancel.h"
#include "gateway/origin/postgres_tls.h"
#include "protocol/postgres/startup.h"

enum postgres_phase {
    POSTGRES_GREETING,   /* the client has yet to say what it wants */
    POSTGRES_CANCELLING, /* it wants to cancel a query, and reads no answer */
    POSTGRES_JUDGING,    /* it has sent a start-up packet */
    POSTGRES_JUDGED,     /* `startup` has the user and the database that the server will get */
    POSTGRES_SECURING,
    POSTGRES_LOGGING_IN,
    POSTGRES_ANSWERED, /* the server has refused */
    POSTGRES_OPEN,
};

struct postgres_login {
    enum postgres_phase phase;
    struct deadline deadline; /* for the client's greeting, and then for the server's */

    bool asked_for_gss, has_client_tls;
    struct pg_startup startup;

    struct postgres_tls tls;
    struct buf end_point;
    char nonce[33];
    struct pg_login login;
    char sqlstate[PG_SQLSTATE_SIZE]; /* of the server's refusal, or "" */

    struct cancel_target target; /* its key is empty until the server has given one */
    struct cancel_entry *cancel_entry;
    struct cancel_request *cancel_request;
    struct pg_position position; /* in what has been sent to the client */
};

/* Sets the exchange's `postgres`. */
void postgres_state_start(struct exchange *exchange);
/* Takes NULL. */
void postgres_state_free(struct postgres_login *state);

/* Gives the client the REFUSAL as an error, if it can still read one, and stops its query. */
void postgres_break_off(struct exchange *exchange, const struct refusal *refusal, bool at_once);
