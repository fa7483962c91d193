/* The stages that play the server to a PostgreSQL client, and judge what it asks for. */
#include "gateway/stages/stages.h"

#include "gateway/exchange/postgres_state.h"
#include "policy/rules/tcp_rule.h"

#define TLS_HANDSHAKE_RECORD 0x16

static enum step malformed(struct exchange *exchange)
{
    return exchange_refuse(exchange, REASON_POSTGRES_NOT_ALLOWED,
                           "the client must speak PostgreSQL's protocol");
}

static void answer(struct exchange *exchange, const char *letter)
{
    struct buf out = {0};
    buf_add_text(&out, letter);
    exchange->client_leg->ops->send_data(exchange->client_leg, &out);
}

/* REQUEST_SIZE is that of the client's SSLRequest, or 0 if it has started with its hello. */
static enum step start_tls(struct exchange *exchange, size_t request_size)
{
    struct buf *input = &exchange->client_leg->in.body;
    struct stream *stream = exchange->client->stream;
    struct tls_identity *identity = NULL;
    if (exchange->postgres->has_client_tls)
        return malformed(exchange);
    enum step step = exchange_find_leaf(exchange, &identity);
    if (step != STEP_NEXT)
        return step;
    if (request_size > 0)
        answer(exchange, "S");
    /* Whatever came behind the request can only be taken for part of the handshake. */
    buf_drop(input, request_size);
    buf_move(input, stream_input(stream));
    buf_move(stream_input(stream), input);
    stream_start_tls(stream, tls_for_postgres(tls_accept(exchange->worker->settings->tls_server,
                                                         identity, false)));
    exchange->postgres->has_client_tls = true;
    return STEP_NEXT;
}

static bool name_login(struct exchange *exchange)
{
    const struct pg_startup *startup = &exchange->postgres->startup;
    char name[2 * PG_NAME_SIZE];
    text_format(name, sizeof name, "%s@%s", startup->user, startup->database);
    exchange->inspected.operation = SLICE("login");
    return arena_copy(&exchange->arena, slice_of(name), &exchange->inspected.name);
}

static enum step read_startup(struct exchange *exchange, struct slice body)
{
    struct error error;
    exchange->postgres->phase = POSTGRES_JUDGING;
    bool ok = pg_startup_read(&exchange->postgres->startup, body, &error);
    if (!name_login(exchange))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    return ok ? STEP_NEXT : exchange_refuse(exchange, REASON_POSTGRES_NOT_ALLOWED, error.text);
}

/*
 * The key is of a connection that is open, and so is still allowed. Nothing that the sandbox chose
 * is sent, so there is nothing more to judge, pay for or approve.
 */
static enum step start_cancel(struct exchange *exchange, struct slice key)
{
    struct postgres_login *state = exchange->postgres;
    state->phase = POSTGRES_CANCELLING;
    exchange->inspected.operation = SLICE("cancel");
    if (!cancel_entry_find(exchange->session, &exchange->to, key, &state->target))
        return exchange_refuse(exchange, REASON_POSTGRES_NOT_ALLOWED,
                               "no open connection of this session has that key");
    return STEP_NEXT;
}

static enum step cancel(struct exchange *exchange)
{
    struct postgres_login *state = exchange->postgres;
    enum reason failure = REASON_NONE;
    const char *detail = NULL;
    if (state->cancel_request == NULL) {
        enum step step = stage_load_session(exchange);
        if (step == STEP_NEXT)
            step = stage_check_log_share(exchange);
        if (step != STEP_NEXT)
            return step;
        state->cancel_request =
            cancel_request_start(exchange->session, &state->target, exchange->waker);
    }
    if (!cancel_request_result(state->cancel_request, &failure, &detail))
        return STEP_WAIT;
    exchange->allowed = true;
    if (failure != REASON_NONE)
        return exchange_refuse(exchange, failure, detail);
    exchange->client_leg->ops->send_end(exchange->client_leg, &(struct head){0});
    exchange->sent = exchange->up.whole = exchange->down.whole = true;
    return STEP_DONE;
}

static enum step await_packet(struct exchange *exchange)
{
    struct stream *stream = exchange->client->stream;
    if (leg_gather(exchange->client_leg, stream))
        return STEP_NEXT;
    if (!exchange->client_leg->ended)
        return STEP_WAIT;
    bool in_handshake = exchange->postgres->has_client_tls && !stream_is_secure(stream);
    return exchange_refuse(exchange, in_handshake ? REASON_CLIENT_TLS_FAILED : REASON_CLIENT_CLOSED,
                           NULL);
}

/* Returns STEP_NEXT whenever it has got further. */
static enum step read_packet(struct exchange *exchange)
{
    struct postgres_login *state = exchange->postgres;
    struct buf *input = &exchange->client_leg->in.body;
    struct slice rest = buf_slice(input);
    struct slice body;
    if (rest.len > 0 && slice_at(rest, 0) == TLS_HANDSHAKE_RECORD)
        return start_tls(exchange, 0);
    enum pg_read read = pg_take_packet(&rest, PG_LARGEST_STARTUP, &body);
    if (read != PG_WHOLE)
        return read == PG_PARTIAL ? await_packet(exchange) : malformed(exchange);
    size_t size = buf_len(input) - rest.len;
    struct slice argument = body;
    uint64_t code = 0;
    if (!slice_take_number(&argument, 4, &code))
        return malformed(exchange);
    if (code == PG_SSL_REQUEST)
        return start_tls(exchange, size);

    enum step step = STEP_NEXT;
    if (code == PG_GSSENC_REQUEST && !state->asked_for_gss) {
        state->asked_for_gss = true;
        answer(exchange, "N");
    } else {
        step = code == PG_CANCEL_REQUEST ? start_cancel(exchange, argument)
                                         : read_startup(exchange, body);
    }
    buf_drop(input, size);
    return step;
}

/* This comes before the verdict, since a client shows no error until it has said what it wants. */
enum step stage_postgres_greet(struct exchange *exchange)
{
    if (exchange->to.service != SERVICE_POSTGRES)
        return STEP_NEXT;
    if (exchange->postgres == NULL) {
        postgres_state_start(exchange);
        exchange_accept_tunnel(exchange);
        deadline_set(&exchange->postgres->deadline,
                     worker_limits(exchange->worker)->handshake_timeout);
    }
    struct postgres_login *state = exchange->postgres;
    while (state->phase == POSTGRES_GREETING) {
        enum step step = read_packet(exchange);
        if (step != STEP_NEXT)
            return step;
    }
    deadline_clear(&state->deadline);
    /* The session may have been halted, or its secrets changed, while the client took its time. */
    return state->phase == POSTGRES_CANCELLING ? cancel(exchange) : stage_load_session(exchange);
}

/* Returns a rule, of the session or of an ancestor, that does not allow DATABASE; or NULL. */
static const struct rule *rule_against(const struct verdict *verdict, const char *database)
{
    for (size_t i = 0; i < verdict->rule_count; i++) {
        const struct rule *rule = verdict->rules[i];
        if (rule->database_count > 0 &&
            !slice_matches_any(slice_of(database), slice_is, rule->databases, rule->database_count))
            return rule;
    }
    return NULL;
}

/* With no list, it is the database that has the user's name, as it is for the server. */
static const char *default_database(const struct verdict *verdict, const char *user)
{
    for (size_t i = 0; i < verdict->rule_count; i++) {
        const struct rule *rule = verdict->rules[i];
        for (size_t j = 0; j < rule->database_count; j++) {
            if (rule_against(verdict, rule->databases[j]) == NULL)
                return rule->databases[j];
        }
    }
    return user;
}

static enum step refuse_database(struct exchange *exchange, const struct rule *rule)
{
    struct buf text = {0};
    buf_add_text(&text, "connect to a database that the rule lists:");
    for (size_t i = 0; i < rule->database_count; i++)
        buf_printf(&text, "%s %s", i > 0 ? "," : "", rule->databases[i]);
    enum step step = exchange_refuse(exchange, REASON_POSTGRES_NOT_ALLOWED, buf_text(&text));
    buf_free(&text);
    return step;
}

/* This follows stage_check_credential at once, so the credential is at hand. */
enum step stage_postgres_judge(struct exchange *exchange)
{
    if (exchange->postgres == NULL)
        return STEP_NEXT;
    struct pg_startup *startup = &exchange->postgres->startup;
    const struct credential *credential = exchange_credential(exchange);
    struct error detail;
    if (credential == NULL || credential->postgres.user.len == 0)
        return exchange_refuse(exchange, REASON_CREDENTIAL_MISSING,
                               "a postgres:// rule needs a credential that has a user");
    struct slice user = credential->postgres.user;
    if (!slice_is(user, startup->user) && strcmp(startup->user, POSTGRES_STAND_IN) != 0) {
        error_format(&detail, "connect as the user %.*s", SLICE_ARG(user));
        return exchange_refuse(exchange, REASON_POSTGRES_NOT_ALLOWED, detail.text);
    }
    if (!slice_to_text(user, startup->user, sizeof startup->user))
        return exchange_refuse(exchange, REASON_CREDENTIAL_DAMAGED, NULL);
    if (strcmp(startup->database, POSTGRES_STAND_IN) == 0)
        text_format(startup->database, sizeof startup->database, "%s",
                    default_database(&exchange->verdict, startup->user));
    if (!name_login(exchange))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    const struct rule *against = rule_against(&exchange->verdict, startup->database);
    if (against != NULL)
        return refuse_database(exchange, against);
    /* An approval is for this user and this database. */
    exchange->inspected.has_subject = exchange->inspected.subject_omits_data = true;
    exchange->inspected.subject = exchange->inspected.name;
    exchange->postgres->target =
        (struct cancel_target){.to = exchange->to,
                               .plain = credential->postgres.plain,
                               .public_only = exchange->verdict.public_only};
    exchange->postgres->phase = POSTGRES_JUDGED;
    return STEP_NEXT;
}
