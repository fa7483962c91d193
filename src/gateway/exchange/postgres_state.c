#include "gateway/exchange/postgres_state.h"

#include <stdlib.h>

#define CANNOT_CONNECT_NOW "57P03"
#define CONNECTION_REJECTED "08004"
#define INVALID_AUTHORIZATION "28000"
#define ADMIN_SHUTDOWN "57P01"

static void on_deadline(void *owner)
{
    struct exchange *exchange = tag_check(owner, EXCHANGE_TAG);
    bool is_clients = exchange->postgres->phase == POSTGRES_GREETING;
    (void)exchange_refuse(exchange, is_clients ? REASON_CLIENT_TIMEOUT : REASON_UPSTREAM_TIMEOUT,
                          "the login did not finish within limits.handshake_timeout");
    exchange_wake(exchange);
}

void postgres_state_start(struct exchange *exchange)
{
    struct postgres_login *state = must_alloc(sizeof *state);
    *state = (struct postgres_login){.phase = POSTGRES_GREETING};
    ENSURE(deadline_init(&state->deadline, exchange->worker->base, on_deadline, exchange));
    exchange->postgres = state;
}

void postgres_state_free(struct postgres_login *state)
{
    if (state == NULL)
        return;
    deadline_free(&state->deadline);
    pg_startup_free(&state->startup);
    buf_free(&state->end_point);
    pg_login_free(&state->login);
    cancel_entry_free(state->cancel_entry);
    cancel_request_free(state->cancel_request);
    free(state);
}

static const char *sqlstate_for(const struct exchange *exchange)
{
    if (exchange->down.bytes > 0)
        return ADMIN_SHUTDOWN;
    if (exchange->postgres->sqlstate[0] != '\0')
        return exchange->postgres->sqlstate;
    if (exchange->reason == REASON_POSTGRES_LOGIN_FAILED)
        return CONNECTION_REJECTED;
    return reason_info(exchange->reason)->status >= 500 ? CANNOT_CONNECT_NOW
                                                        : INVALID_AUTHORIZATION;
}

static void send_error(struct exchange *exchange, const struct refusal *refusal)
{
    const struct postgres_login *state = exchange->postgres;
    const char *sqlstate = sqlstate_for(exchange);
    struct leg *leg = exchange->client_leg;
    struct buf text = {0};
    struct buf out = {0};
    /*
     * libpq meets any other error before AuthenticationOk by trying again without TLS, which would
     * ask a person twice and print everything twice.
     */
    if (state->phase != POSTGRES_GREETING && exchange->down.bytes == 0 &&
        strcmp(sqlstate, CANNOT_CONNECT_NOW) != 0) {
        pg_startup_negotiate(&state->startup, &out);
        pg_write_authentication_ok(&out);
    }
    refusal_write_line(&text, refusal);
    pg_write_fatal(&out, sqlstate, buf_slice(&text));
    leg->ops->send_data(leg, &out);
    leg->ops->send_end(leg, &(struct head){0});
    buf_free(&text);
}

void postgres_break_off(struct exchange *exchange, const struct refusal *refusal, bool at_once)
{
    const struct postgres_login *state = exchange->postgres;
    /* What is still queued when a connection is cut must not be delivered after all. */
    bool must_reset = at_once && stream_backlog(exchange->client->stream) > 0;
    if (state->phase != POSTGRES_CANCELLING && !exchange->down.whole && !must_reset &&
        pg_position_is_between_messages(&state->position))
        send_error(exchange, refusal);
    /* A server does not notice that its client has gone until it has something to send. */
    if (state->cancel_entry != NULL && exchange->up.bytes > 0)
        (void)cancel_request_start(exchange->session, &state->target, NULL);
}
