/*
 * The session's SSH agent, at http://vaultproxy.invalid/ssh-agent. A request for a signature is
 * judged and logged as a connection to the key's host would be.
 *
 * OpenSSH's ssh-agent would not do: it keeps a key outside the vault's control, cannot tell which
 * connection carries a login, and can neither wait for the audit log nor ask about labels.
 */
#include "gateway/stages/stages.h"

#include "gateway/exchange/record.h"
#include "gateway/session/session.h"
#include "protocol/ssh/wire.h"

#define ANSWER_TYPE "application/octet-stream"
#define NO_TUNNEL                                                                                  \
    "the SSH session is not on a connection that this session has open under the key's rule"

static bool is_for_agent(const struct exchange *exchange)
{
    /* Once a key has been chosen, the exchange stands for its host, which no other POST can. */
    return slice_is(exchange_request(exchange)->method, "POST") &&
           (host_is_self_service(&exchange->to.host) || exchange->to.service == SERVICE_TCP);
}

static bool is_ssh_key(const struct credential *credential)
{
    return credential->state == REASON_NONE && credential->usable && credential->ssh.blob.len > 0 &&
           credential->dest_list.count == 1;
}

static struct endpoint place_of(const struct credential *credential)
{
    struct endpoint to = dest_endpoint(&credential->dest_list.items[0]);
    to.service = SERVICE_TCP;
    return to;
}

/* Allows only if a connection to the key's host would be allowed now, by a rule with that key. */
static struct verdict judge_key(const struct exchange *exchange,
                                const struct credential *credential)
{
    const struct session *session = exchange->session;
    const struct endpoint to = place_of(credential);
    const struct request_facts facts = {.to = &to,
                                        .method = SLICE("CONNECT"),
                                        .token_endpoints = &exchange->worker->token_endpoints,
                                        .owner = slice_of(session->owner),
                                        .labels = session->held.labels};
    struct verdict verdict =
        policy_judge_passthrough(exchange->worker->settings->config, &session->scope, &facts);
    if (verdict.reason == REASON_NONE && !slice_is(slice_of(verdict.credential), credential->name))
        return (struct verdict){.reason = REASON_CREDENTIAL_NOT_ALLOWED,
                                .detail = "the rule for the host does not name this SSH key"};
    return verdict;
}

static enum step send_answer(struct exchange *exchange, struct message *answer, bool is_whole)
{
    bool is_sent = is_whole && exchange_send_page(exchange, answer, ANSWER_TYPE);
    message_free(answer);
    return is_sent ? STEP_NEXT : exchange_refuse(exchange, REASON_OVERLOADED, NULL);
}

/* A bound client is shown only its host's keys, since a server allows few attempts. */
static enum step list_keys(struct exchange *exchange, const struct ssh_agent_request *request)
{
    const struct credential *credential = NULL;
    struct message answer = {0};
    struct buf entries = {0};
    size_t count = 0;
    for (size_t i = 0; (credential = keyring_at(exchange->session->keyring, i)) != NULL; i++) {
        if (!is_ssh_key(credential) || ssh_agent_check(request, &credential->ssh) != NULL ||
            judge_key(exchange, credential).reason != REASON_NONE)
            continue;
        ssh_add(&entries, credential->ssh.blob);
        ssh_add(&entries, slice_of(credential->name));
        count++;
    }
    ssh_agent_list(&answer.body, count, buf_slice(&entries));
    bool is_whole = !entries.failed;
    buf_free(&entries);
    return send_answer(exchange, &answer, is_whole);
}

static struct verdict judge_login(const struct exchange *exchange,
                                  const struct credential *credential,
                                  const struct ssh_agent_request *request)
{
    struct verdict verdict = judge_key(exchange, credential);
    if (verdict.reason == REASON_NONE && !ssh_tunnel_is_open(exchange, request->host_signature))
        return (struct verdict){.reason = REASON_CREDENTIAL_NOT_ALLOWED, .detail = NO_TUNNEL};
    return verdict;
}

/* One key may be stored under several names, for several hosts or users, so each is tried. */
static enum step choose_key(struct exchange *exchange, const struct ssh_agent_request *request)
{
    const struct credential *credential = NULL;
    struct verdict verdict = {.reason = REASON_CREDENTIAL_NOT_ALLOWED,
                              .detail = "the session has no such SSH key"};
    bool has_fit = false;
    for (size_t i = 0; verdict.reason != REASON_NONE &&
                       (credential = keyring_at(exchange->session->keyring, i)) != NULL;
         i++) {
        if (!is_ssh_key(credential) || !slice_equal(credential->ssh.blob, request->key))
            continue;
        const char *fault = ssh_agent_check(request, &credential->ssh);
        if (fault != NULL && has_fit)
            continue;
        exchange->to = place_of(credential);
        exchange->kind = EXCHANGE_PASSTHROUGH;
        has_fit = fault == NULL;
        if (has_fit)
            verdict = judge_login(exchange, credential, request);
        else
            text_format(verdict.detail, sizeof verdict.detail, "%s", fault);
    }
    if (verdict.reason != REASON_NONE)
        return exchange_refuse_verdict(exchange, &verdict);
    exchange_take_verdict(exchange, &verdict);
    return STEP_NEXT;
}

/* All after the choice of a key runs again once the line is logged, since any of it may change. */
static enum step sign_login(struct exchange *exchange, const struct ssh_agent_request *request)
{
    struct message answer = {0};
    enum step step = STEP_NEXT;
    if (exchange->verdict.credential == NULL) {
        exchange->inspected.operation = SLICE("ssh login");
        if (!arena_copy(&exchange->arena, request->user, &exchange->inspected.name))
            return exchange_refuse(exchange, REASON_OVERLOADED, NULL);
        step = choose_key(exchange, request);
    }
    if (step == STEP_NEXT)
        step = stage_check_credential(exchange);
    if (step == STEP_NEXT)
        step = stage_record_start(exchange);
    if (step != STEP_NEXT)
        return step;
    if (!ssh_tunnel_is_open(exchange, request->host_signature))
        return exchange_refuse(exchange, REASON_CREDENTIAL_NOT_ALLOWED, NO_TUNNEL);
    if (!ssh_agent_sign(&answer.body, request, &exchange_credential(exchange)->ssh)) {
        message_free(&answer);
        return exchange_refuse(exchange, REASON_CREDENTIAL_UNAVAILABLE,
                               "the SSH key has just been replaced, or cannot sign");
    }
    return send_answer(exchange, &answer, true);
}

static enum step serve(struct exchange *exchange)
{
    struct ssh_agent_request request;
    const struct head *head = exchange_request(exchange);
    if (!head->has_length || head->length > SSH_AGENT_LARGEST_REQUEST)
        return exchange_refuse(exchange, REASON_BAD_REQUEST,
                               "the SSH agent takes a body with a length, of at most 32 KiB");
    enum step step = exchange_hold_whole(exchange);
    if (step == STEP_NEXT)
        step = stage_load_session(exchange);
    if (step == STEP_NEXT && exchange->verdict.credential == NULL)
        step = exchange_admit_self_service(exchange);
    if (step != STEP_NEXT)
        return step;
    const char *fault = ssh_agent_read(buf_slice(&exchange->up.ready), &request);
    if (fault != NULL)
        return exchange_refuse(exchange, REASON_CREDENTIAL_NOT_ALLOWED, fault);
    return request.type == SSH_AGENT_LIST ? list_keys(exchange, &request)
                                          : sign_login(exchange, &request);
}

enum step exchange_confirm_ssh_key(struct exchange *exchange)
{
    if (!exchange->is_open || exchange->to.service != SERVICE_TCP ||
        exchange->verdict.credential == NULL)
        return STEP_NEXT;
    if (!session_load(exchange->session))
        return STEP_WAIT;
    const struct credential *credential = exchange_credential(exchange);
    struct endpoint to = exchange->to;
    to.service = SERVICE_SSH;
    return credential != NULL && is_ssh_key(credential) &&
                   dest_list_includes(&credential->dest_list, &to)
               ? STEP_NEXT
               : exchange_refuse(exchange, REASON_CREDENTIAL_UNAVAILABLE,
                                 "its SSH key has just been removed, or stored for another host");
}

enum step stage_ssh_agent(struct exchange *exchange)
{
    const struct leg *leg = exchange->client_leg;
    if (!is_for_agent(exchange))
        return STEP_NEXT;
    enum step step = exchange->sent ? STEP_NEXT : serve(exchange);
    if (step != STEP_NEXT)
        return step;
    return leg->holding || !leg->ops->has_room(leg) ? STEP_WAIT : STEP_DONE;
}
