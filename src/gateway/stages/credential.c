/* The stages that check the rule's credential, renew its token, and sign with it for AWS. */
#include "gateway/stages/stages.h"

#include "gateway/session/session.h"
#include "policy/presets/subscription.h"

/* A token that keeps being replaced while a request waits must not keep it waiting for good. */
#define MOST_TOKEN_QUESTIONS 6

static bool has_file(const struct preset_file *file, const char *name)
{
    while (file->name != NULL && strcmp(file->name, name) != 0)
        file++;
    return file->name != NULL;
}

/*
 * An agent shows the refusal to a person, so one that only the operator can mend names the command.
 * A provider's credential has the name of its preset.
 */
static enum step refuse(struct exchange *exchange, enum reason reason, const char *detail)
{
    const char *name = exchange->verdict.credential;
    bool can_log_in = has_file(subscription_files, name);
    bool can_put = has_file(preset_files, name) && reason != REASON_CREDENTIAL_NEEDS_LOGIN;
    bool is_for_operator =
        reason == REASON_CREDENTIAL_MISSING || reason == REASON_CREDENTIAL_DAMAGED ||
        reason == REASON_CREDENTIAL_NEEDS_LOGIN || reason == REASON_CREDENTIAL_NOT_ALLOWED;
    if (!is_for_operator || (slice_of(detail).len > 0 && !can_log_in))
        return exchange_refuse(exchange, reason, detail);
    struct buf text = {0};
    buf_add_text(&text, "outside the sandbox, ");
    if (can_log_in)
        buf_printf(&text, "run `vaultctl login %s --preset %s`%s", name, name,
                   can_put ? ", or for a key " : "");
    if (can_put)
        buf_printf(&text, "run `vaultctl put %s --preset %s`", name, name);
    if (!can_log_in && !can_put)
        buf_printf(&text, "store '%s' with `vaultctl put` or `vaultctl login`", name);
    enum step step = exchange_refuse(exchange, reason, buf_text(&text));
    buf_free(&text);
    return step;
}

static bool on_token(struct exchange *exchange, const struct ipc_message *answer)
{
    enum reason reason = answer_reason(answer, IPC_CREDENTIAL);
    char detail[sizeof(struct error)] = "";
    if (reason == REASON_NONE) {
        exchange->token.given = answer->credential.version;
        exchange->token.given_at = clock_steady();
        keyring_take(exchange->session->keyring, exchange->verdict.credential, answer);
        return true;
    }
    /* After a 401, the sandbox gets the origin's answer, unless the credential needs a login. */
    if (exchange->origin_leg != NULL && exchange->origin_leg->has_head &&
        reason != REASON_CREDENTIAL_NEEDS_LOGIN)
        return false;
    if (answer->type == IPC_REFUSED)
        text_format(detail, sizeof detail, "%.*s", SLICE_ARG(answer->refusal.detail));
    (void)refuse(exchange, reason, detail);
    return false;
}

/*
 * The open question need not be about a token. A request that is sent again may have left its
 * question about labels open, if another request's answer settled them first.
 */
static bool is_asking(const struct exchange *exchange)
{
    return exchange->asking.call.id != 0;
}

static enum step ask_for_token(struct exchange *exchange, enum call_state *state, uint64_t rejected)
{
    if (++exchange->token.questions > MOST_TOKEN_QUESTIONS)
        return exchange_refuse(exchange, REASON_CREDENTIAL_UNAVAILABLE, NULL);
    struct ipc_message ask = {.type = IPC_ASK_TOKEN,
                              .ask_token = {slice_of(exchange->session->id),
                                            slice_of(exchange->verdict.credential), rejected}};
    return exchange_ask(exchange, state, ask, on_token);
}

/* A token that the keeper has only just given is the best that it has, however soon it expires. */
static bool is_fresh(const struct exchange *exchange, const struct credential *credential)
{
    bool just_given = exchange->token.given == credential->version &&
                      clock_steady() - exchange->token.given_at < SECOND_MS;
    return credential->usable &&
           (credential->good_until == 0 || clock_wall() < credential->good_until || just_given);
}

enum step exchange_load_secrets(struct exchange *exchange)
{
    struct secrets *secrets = NULL;
    const char *detail = NULL;
    if (!session_load(exchange->session))
        return STEP_WAIT;
    enum reason reason = keyring_secrets(exchange->session->keyring, &secrets, &detail);
    if (exchange->secrets == NULL && secrets != NULL && !exchange->sent)
        exchange->secrets = secrets_hold(secrets);
    /* Only a database's CONNECT has a reply to mask. In any other, the requests are refused. */
    if (reason != REASON_NONE &&
        (exchange->postgres != NULL || !slice_is(exchange_request(exchange)->method, "CONNECT")))
        return exchange_refuse(exchange, reason, detail);
    if (!keyring_is_loaded(exchange->session->keyring))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    exchange->knows_secrets = true;
    return STEP_NEXT;
}

const struct credential *exchange_credential(const struct exchange *exchange)
{
    const char *name = exchange->verdict.credential;
    return name != NULL ? keyring_find(exchange->session->keyring, name) : NULL;
}

/*
 * Whether the request would use a credential that the keeper withholds, or go where one is bound. A
 * reply from there could hold the secret, which this worker could not mask.
 */
static bool meets_halted_credential(const struct exchange *exchange)
{
    const struct credential *credential = NULL;
    for (size_t i = 0; (credential = keyring_at(exchange->session->keyring, i)) != NULL; i++) {
        if (credential->halted &&
            (slice_is(slice_of(exchange->verdict.credential), credential->name) ||
             dest_list_includes(&credential->dest_list, &exchange->to)))
            return true;
    }
    return false;
}

/* This also runs just before injection, since anything may change while a request waits. */
enum step stage_check_credential(struct exchange *exchange)
{
    if (is_asking(exchange))
        return STEP_WAIT;
    enum step step = stage_load_session(exchange);
    if (step == STEP_NEXT && meets_halted_credential(exchange))
        return exchange_refuse(exchange, REASON_HALTED, NULL);
    if (step != STEP_NEXT || exchange->verdict.credential == NULL)
        return step;
    if (config_reserves_credential(exchange->worker->settings->config,
                                   exchange->verdict.credential))
        return exchange_refuse(exchange, REASON_CREDENTIAL_NOT_ALLOWED, "it is the parent proxy's");
    const struct credential *credential = exchange_credential(exchange);
    if (credential == NULL)
        return refuse(exchange, REASON_CREDENTIAL_MISSING, NULL);
    if (credential->state != REASON_NONE)
        return refuse(exchange, credential->state, credential->detail.ptr);
    if (!arena_copy(&exchange->arena, credential->holder, &exchange->token.holder))
        return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
    /* A credential that was removed has only values to mask. The keeper says what became of it. */
    bool is_remnant = !credential->usable && credential->version == 0;
    /* The only credential that a TCP rule can have is an SSH key. */
    struct endpoint to = exchange->to;
    to.service = to.service == SERVICE_TCP ? SERVICE_SSH : to.service;
    if (!is_remnant && !dest_list_includes(&credential->dest_list, &to))
        return refuse(exchange, REASON_CREDENTIAL_NOT_ALLOWED, NULL);
    return is_fresh(exchange, credential) ? STEP_NEXT
                                          : ask_for_token(exchange, &exchange->token.refresh, 0);
}

/* The 401 waits for the renewal even if we won't repeat the request, so that the client can. */
enum step stage_renew_token(struct exchange *exchange)
{
    if (exchange->origin_leg->in.head.status != 401 || exchange->token.sent == 0)
        return STEP_NEXT;
    if (is_asking(exchange))
        return STEP_WAIT;
    if (exchange->token.renewal == CALL_UNSENT) {
        exchange->token.given = exchange->token.sent;
        return ask_for_token(exchange, &exchange->token.renewal, exchange->token.sent);
    }
    /* A request is retried at most once, so a second 401 goes to the sandbox. */
    bool repeat = exchange->token.given != exchange->token.sent && exchange->retry.is_possible &&
                  verdict_is_idempotent(&exchange->verdict, exchange_request(exchange));
    return repeat ? exchange_retry(exchange) : STEP_NEXT;
}

/* An AWS credential is not injected: the request is signed again with it. */
static const char *plan_signature(const struct exchange *exchange, struct sigv4_plan *plan)
{
    const char *fault = sigv4_read(exchange_request(exchange), plan);
    if (fault == NULL && plan->payload[0] == '\0')
        text_format(plan->payload, sizeof plan->payload, "%s", exchange->signing.hash);
    return fault;
}

/* This follows stage_check_credential at once, so the credential is at hand. */
enum step stage_check_signature(struct exchange *exchange)
{
    const struct credential *credential = exchange_credential(exchange);
    if (credential == NULL || credential->aws.id.len == 0)
        return STEP_NEXT;
    struct sigv4_plan plan;
    const char *fault = plan_signature(exchange, &plan);
    exchange->signing.needs_hash = plan.payload[0] == '\0';
    return fault == NULL ? STEP_NEXT : exchange_refuse(exchange, REASON_CANNOT_SIGN, fault);
}

enum step stage_hash_payload(struct exchange *exchange)
{
    if (!exchange->signing.needs_hash)
        return STEP_NEXT;
    enum step step = exchange_hold_whole(exchange);
    if (step == STEP_NEXT)
        sigv4_hash(buf_slice(&exchange->up.ready), exchange->signing.hash);
    return step;
}

enum reason exchange_sign(const struct exchange *exchange, const struct credential *credential,
                          struct head *head)
{
    struct sigv4_plan plan;
    if (credential == NULL || credential->aws.id.len == 0)
        return REASON_NONE;
    /* These fail only if the credential became an AWS one while the request waited. */
    if (plan_signature(exchange, &plan) != NULL || plan.payload[0] == '\0')
        return REASON_CANNOT_SIGN;
    return sigv4_sign(head, &plan, &credential->aws, clock_wall()) ? REASON_NONE
                                                                   : REASON_OVERLOADED;
}

enum step exchange_confirm_credential(struct exchange *exchange)
{
    enum step step = exchange_confirm_ssh_key(exchange);
    if (step == STEP_NEXT && exchange->origin_leg != NULL && exchange->dial.client_cert != 0)
        step = exchange_confirm_client_cert(exchange);
    if (step == STEP_NEXT && exchange->postgres != NULL)
        step = exchange_confirm_postgres(exchange);
    return step;
}
