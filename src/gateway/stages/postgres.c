/* The login in front of a postgres:// tunnel. */
#include "gateway/stages/stages.h"

#include "base/encode.h"
#include "gateway/exchange/postgres_state.h"
#include "protocol/postgres/mask.h"

#define LONGEST_QUOTE 1024

/* A new password for the same user changes nothing, as it does not for the server. */
static bool still_holds(const struct exchange *exchange, const struct credential *credential)
{
    const struct postgres_login *state = exchange->postgres;
    return credential != NULL && credential->state == REASON_NONE &&
           slice_is(credential->postgres.user, state->startup.user) &&
           credential->postgres.plain == state->target.plain &&
           slice_equal(credential->holder, exchange->token.holder) &&
           dest_list_includes(&credential->dest_list, &exchange->to);
}

enum step exchange_confirm_postgres(struct exchange *exchange)
{
    const struct leg *client_leg = exchange->client_leg;
    enum postgres_phase phase = exchange->postgres->phase;
    if (phase < POSTGRES_JUDGED)
        return STEP_NEXT;
    /* A client that has given up must not use an approval up. */
    if (phase < POSTGRES_OPEN && client_leg->ended && buf_len(&client_leg->in.body) == 0)
        return exchange_refuse(exchange, REASON_CLIENT_CLOSED, NULL);
    if (!session_load(exchange->session))
        return STEP_WAIT;
    return still_holds(exchange, exchange_credential(exchange))
               ? STEP_NEXT
               : exchange_refuse(exchange, REASON_CREDENTIAL_UNAVAILABLE,
                                 "it has just been removed, or stored for another user or place");
}

static void start(struct exchange *exchange)
{
    struct postgres_login *state = exchange->postgres;
    state->phase = POSTGRES_SECURING;
    state->tls = (struct postgres_tls){
        .worker = exchange->worker, .stream = exchange->dial.stream, .host = &exchange->to.host};
    random_hex(state->nonce, sizeof state->nonce);
    deadline_set(&state->deadline, worker_limits(exchange->worker)->handshake_timeout);
}

static enum step secure(struct exchange *exchange)
{
    struct postgres_login *state = exchange->postgres;
    struct leg *leg = exchange->origin_leg;
    struct buf packet = {0};
    if (!state->target.plain) {
        enum reason failure = REASON_NONE;
        const char *detail = NULL;
        if (!postgres_tls_poll(&state->tls, &leg->in.body, exchange_client_cert(exchange), &failure,
                               &detail))
            return STEP_WAIT;
        if (failure != REASON_NONE)
            return exchange_refuse(exchange, failure, detail);
        tls_add_end_point(stream_tls(state->tls.stream), &state->end_point);
        stream_output(state->tls.stream)->secret = true;
    }
    pg_startup_write(&state->startup, &packet);
    if (packet.failed) {
        buf_free(&packet);
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    }
    leg->ops->send_data(leg, &packet);
    state->phase = POSTGRES_LOGGING_IN;
    return STEP_NEXT;
}

/* The client's first bytes from the server are ours, and pass through the relay like the rest. */
static enum step welcome(struct exchange *exchange)
{
    struct postgres_login *state = exchange->postgres;
    struct buf *input = &exchange->origin_leg->in.body;
    struct slice real_key = buf_slice(&state->login.key);
    struct buf out = {0};
    pg_startup_negotiate(&state->startup, &out);
    pg_write_authentication_ok(&out);
    exchange->down.filter = pg_mask_filter_new(exchange->secrets);
    buf_move(&out, &state->login.greeting);
    buf_move(&out, &state->login.notices);
    if (real_key.len > 0) {
        struct buf key = {0};
        memcpy(state->target.key, real_key.ptr, real_key.len);
        state->target.key_size = real_key.len;
        state->cancel_entry = cancel_entry_new(exchange->session, &state->target,
                                               pg_startup_secret_size(&state->startup), &key);
        pg_finish_message(&out, 'K', &key);
    }
    buf_move(&out, input);
    bool failed = out.failed;
    buf_move(input, &out);
    buf_free(&out);
    pg_login_free(&state->login);
    deadline_clear(&state->deadline);
    state->phase = POSTGRES_OPEN;
    return failed ? exchange_refuse(exchange, REASON_OVERLOADED, NULL) : STEP_NEXT;
}

/* The server's words are a reply like any other, so they bring the rule's labels. */
static enum step quote_refusal(struct exchange *exchange)
{
    struct postgres_login *state = exchange->postgres;
    enum step step = stage_take_labels(exchange);
    if (step != STEP_NEXT)
        return step;
    struct slice refusal = buf_slice(&state->login.refusal);
    struct slice code = pg_error_field(refusal, 'C');
    struct buf text = {.secret = true};
    buf_add_text(&text, "the server said: ");
    buf_add(&text, pg_error_field(refusal, 'M'));
    (void)secrets_mask(exchange->secrets, &text);
    buf_truncate(&text, size_min(buf_len(&text), LONGEST_QUOTE));
    if (code.len == PG_SQLSTATE_SIZE - 1 && text_is_word(code, "") &&
        !secrets_occur(exchange->secrets, code))
        memcpy(state->sqlstate, code.ptr, code.len);
    step = exchange_refuse(exchange, REASON_POSTGRES_LOGIN_FAILED, buf_text(&text));
    buf_free(&text);
    return step;
}

static enum step log_in(struct exchange *exchange)
{
    struct postgres_login *state = exchange->postgres;
    struct leg *leg = exchange->origin_leg;
    const struct credential *credential = exchange_credential(exchange);
    const struct pg_account account = {.user = credential->postgres.user,
                                       .password = credential->postgres.password,
                                       .required = credential->postgres.required,
                                       .has_tls = !state->target.plain,
                                       .end_point = buf_slice(&state->end_point),
                                       .nonce = slice_of(state->nonce)};
    struct buf out = {.secret = true};
    struct error error;
    if (account.password.len == 0 || exchange->secrets == NULL)
        return exchange_refuse(exchange, REASON_CREDENTIAL_UNAVAILABLE, NULL);
    enum pg_login_result result =
        pg_login_run(&state->login, &account, &leg->in.body, &out, &error);
    if (buf_len(&out) > 0)
        leg->ops->send_data(leg, &out);
    switch (result) {
    case PG_LOGIN_READY:
        return welcome(exchange);
    case PG_LOGIN_REFUSED:
        state->phase = POSTGRES_ANSWERED;
        return quote_refusal(exchange);
    case PG_LOGIN_FAILED:
        return exchange_refuse(exchange, REASON_POSTGRES_LOGIN_FAILED, error.text);
    default:
        if (result == PG_LOGIN_BUSY || leg_gather(leg, state->tls.stream))
            exchange_wake(exchange);
        else if (leg->ended)
            return exchange_refuse(exchange, REASON_POSTGRES_LOGIN_FAILED,
                                   stream_error(state->tls.stream));
        return STEP_WAIT;
    }
}

/* exchange_confirm_postgres has run, so the credential is at hand. */
enum step stage_postgres_login(struct exchange *exchange)
{
    const struct postgres_login *state = exchange->postgres;
    if (state == NULL)
        return STEP_NEXT;
    if (state->phase == POSTGRES_JUDGED)
        start(exchange);
    enum step step = state->phase == POSTGRES_SECURING ? secure(exchange) : STEP_NEXT;
    if (step != STEP_NEXT)
        return step;
    return state->phase == POSTGRES_ANSWERED ? quote_refusal(exchange) : log_in(exchange);
}
