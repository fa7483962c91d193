#include "keeper/api/remote.h"

#include "base/deadline.h"
#include "ipc/call_room.h"
#include "keeper/api/relay.h"
#include "keeper/ca/certificate.h"
#include "keeper/replica/replica.h"

#include <stdlib.h>

#define REMOTE_TAG 0x726d6f74
#define MOST_CALLS 512
#define LARGEST_CALL (IPC_LARGEST_CONTROL_BODY + ((size_t)32 << 10))

/* Past limits.denial_rate only the latest refusal is kept, and its line counts the others. */
struct refusals {
    struct rate_limit rate_limit;
    uint64_t unwritten;
    struct relayed_caller latest;
    char reason[32];
};

struct remote {
    uint32_t tag;
    struct relay relay;
    struct certificate *certificate;
    struct frontend_move move; /* this and the next come from remote_prepare */
    struct certificate *next_certificate;
    /* These are counted apart, so that callers with no token cannot crowd out those with one. */
    struct refusals without_token, with_token;
    struct deadline reporter; /* logs the refusals that no later one has brought to the log */
};

static void write_refusals(struct remote *remote, struct refusals *refusals)
{
    if (refusals->unwritten == 0)
        return;
    const struct audit_field fields[] = {
        AUDIT_TEXT("actor", refusals->latest.token.name),
        AUDIT_TEXT("actor_address", refusals->latest.token.address),
        AUDIT_TEXT("method", refusals->latest.method),
        AUDIT_TEXT("path", refusals->latest.path),
        AUDIT_TEXT("reason", refusals->reason),
        AUDIT_NUMBER("omitted", refusals->unwritten - 1),
        AUDIT_TEXT("actor_tenant", refusals->latest.token.tenant),
    };
    recorder_event(remote->relay.keeper->recorder, "control_denied", fields,
                   COUNT_OF(fields) - (refusals->latest.token.tenant[0] == '\0'));
    refusals->unwritten = 0;
}

static void write_all_refusals(void *owner)
{
    struct remote *remote = tag_check(owner, REMOTE_TAG);
    write_refusals(remote, &remote->without_token);
    write_refusals(remote, &remote->with_token);
}

static void record_refusal(const struct relayed_call *call, const json_t *body)
{
    struct remote *remote = tag_check(call->relay->owner, REMOTE_TAG);
    struct refusals *refusals =
        control_token_is_remote(&call->caller.token) ? &remote->with_token : &remote->without_token;
    refusals->unwritten++;
    refusals->latest = call->caller;
    text_format(refusals->reason, sizeof refusals->reason, "%s", json_text(body, "error"));
    if (rate_limit_admit(&refusals->rate_limit, remote->relay.keeper->config->limits.denial_rate,
                         clock_steady()))
        write_refusals(remote, refusals);
    else if (remote->reporter.due == 0)
        deadline_set(&remote->reporter, SECOND_MS);
}

static void send_reply(const struct relayed_call *call, unsigned status, const json_t *body)
{
    struct buf text = {.secret = true, .limit = RELAY_LARGEST_REPLY};
    api_write_body(&text, &call->listed, body);
    buf_add_byte(&text, '\n');
    if (status == 401 || status == 403)
        record_refusal(call, body);
    if (text.failed ||
        frontend_backlog(call->relay->frontend) + buf_len(&text) > RELAY_LARGEST_REPLY)
        relay_send(call, 500,
                   SLICE("{\"error\":\"reply_too_large\",\"message\":\"the listing is too "
                         "large: ask for one owner's\"}\n"));
    else
        relay_send(call, status, buf_slice(&text));
    buf_free(&text);
}

/* Without a good token the path stays out of the log: it may be long, or be a mislaid secret. */
static bool identify(const struct vault *vault, struct relayed_caller *caller,
                     const struct ipc_api_call *asked)
{
    struct address peer;
    struct slice target = asked->target;
    if (address_parse(asked->peer, &peer))
        address_format(&peer, caller->token.address);
    if (!control_token_identify(vault, asked->token, clock_wall(), &caller->token))
        return false;
    struct slice path = slice_cut(&target, '?');
    text_format(caller->method, sizeof caller->method, "%.*s", SLICE_ARG(asked->method));
    text_format(caller->path, sizeof caller->path, "%.*s", SLICE_ARG(path));
    return true;
}

static void on_call(void *context, const struct ipc_message *message)
{
    struct remote *remote = tag_check(context, REMOTE_TAG);
    struct relayed_call call = relay_begin(&remote->relay, message);
    const struct ipc_api_call *asked = &message->api_call;
    /* A replica that is out of touch cannot know which tokens have been revoked. */
    if (!replica_has_lease(remote->relay.keeper))
        relay_refuse(&call, 503, "not_ready", "this replica has lost its database: try another");
    else if (!identify(remote->relay.keeper->vault, &call.caller, asked))
        relay_refuse(
            &call, 401, "token_required",
            "the token is missing, wrong, expired or revoked: send `Authorization: Bearer` with "
            "one from `vaultctl token create`");
    else if (message->type == IPC_CHECK_TOKEN && call.caller.token.tenant[0] != '\0')
        relay_send(&call, IPC_STATUS_OF_TENANT, slice_of(call.caller.token.tenant));
    else if (message->type == IPC_CHECK_TOKEN)
        frontend_send(remote->relay.frontend,
                      &(struct ipc_message){.type = IPC_DONE, .id = message->id});
    else
        relay_submit(&call, &(struct api_request){.peer = (uid_t)-1,
                                                  .control_token = call.caller.token,
                                                  .method = asked->method,
                                                  .target = asked->target,
                                                  .body = asked->body,
                                                  .idempotency_key = asked->idempotency_key});
}

static void send_certificate(void *context)
{
    struct remote *remote = tag_check(context, REMOTE_TAG);
    const struct identity *identity = certificate_identity(remote->certificate);
    struct ipc_leaf leaf = {.chain = buf_slice(&identity->chain), .key = buf_slice(&identity->key)};
    frontend_send(remote->relay.frontend,
                  &(struct ipc_message){.type = IPC_TLS_IDENTITY, .leaf = leaf});
}

bool remote_prepare(struct remote *remote, const struct config *config, struct error *error)
{
    const struct listen *listen = &config->control.listen;
    if (listen->address.family != 0) {
        remote->next_certificate =
            certificate_open(remote->relay.keeper->base, listen->cert_file, listen->key_file,
                             send_certificate, remote, error);
        if (remote->next_certificate == NULL)
            return false;
    }
    return frontend_move_prepare(remote->relay.frontend, &listen->address, &remote->move, error);
}

static void put_in_force(struct remote *remote, const struct config *config)
{
    char text[ADDRESS_TEXT_SIZE];
    certificate_free(remote->certificate);
    remote->certificate = remote->next_certificate;
    frontend_move_finish(remote->relay.frontend, &remote->move, config->waive_seccomp);
    if (remote->certificate == NULL)
        return;
    send_certificate(remote);
    address_format_with_port(frontend_address(remote->relay.frontend), text);
    if (remote->move.is_change)
        diag_log("the control API is at https://%s", text);
}

void remote_settle(struct remote *remote, const struct config *config)
{
    if (config != NULL) {
        put_in_force(remote, config);
    } else {
        frontend_move_abandon(&remote->move);
        certificate_free(remote->next_certificate);
    }
    remote->move = (struct frontend_move){0};
    remote->next_certificate = NULL;
}

struct remote *remote_new(struct keeper *keeper)
{
    static const struct frontend_kind kind = {.word = "control",
                                              .setting = "control.address",
                                              .may_send =
                                                  IPC_BIT(IPC_API_CALL) | IPC_BIT(IPC_CHECK_TOKEN),
                                              .largest_message = LARGEST_CALL,
                                              .takes_both_families = true,
                                              .on_call = on_call,
                                              .on_start = send_certificate};
    struct remote *remote = must_alloc(sizeof *remote);
    remote->tag = REMOTE_TAG;
    remote->relay = (struct relay){.keeper = keeper,
                                   .frontend = frontend_new(keeper->base, &kind, remote),
                                   .most_calls = MOST_CALLS,
                                   .overloaded = "too many calls are under way: try again",
                                   .reply = send_reply,
                                   .owner = remote};
    ENSURE(deadline_init(&remote->reporter, keeper->base, write_all_refusals, remote));
    return remote;
}

void remote_close(struct remote *remote)
{
    if (remote == NULL)
        return;
    relay_close(&remote->relay);
    write_all_refusals(remote);
    deadline_free(&remote->reporter);
    certificate_free(remote->certificate);
    remote->relay.keeper->remote = NULL;
    remote->tag = 0;
    free(remote);
}
