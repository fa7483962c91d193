#include "ipc/messages.h"

#define LENGTH_WIDTH 4

enum part_kind {
    PART_END,
    PART_NUMBER,
    PART_BYTES,
};

struct part {
    enum part_kind kind;
    size_t offset;
};

/* The member's type chooses its kind, so the table cannot disagree with the structs. */
#define KIND_OF(value) _Generic((value), uint64_t: PART_NUMBER, struct slice: PART_BYTES)
#define PART(member)                                                                               \
    {KIND_OF(((struct ipc_message *)NULL)->member), offsetof(struct ipc_message, member)}
#define PARTS(...) ((const struct part[]){__VA_ARGS__, {PART_END, 0}})

static const struct part nothing[] = {{PART_END, 0}};
static const struct part ask[] = {PART(ask.session), PART(ask.name), {PART_END, 0}};
static const struct part refusal[] = {PART(refusal.reason), PART(refusal.detail), {PART_END, 0}};
static const struct part record[] = {
    PART(record.request_id),
    PART(record.session),
    PART(record.owner),
    PART(record.profile),
    PART(record.method),
    PART(record.scheme),
    PART(record.host),
    PART(record.path),
    PART(record.rule),
    PART(record.credential),
    PART(record.parameter),
    PART(record.port),
    PART(record.websocket),
    PART(record.allowed),
    PART(record.learned),
    PART(record.reason),
    PART(record.status),
    PART(record.bytes_up),
    PART(record.bytes_down),
    PART(record.duration_ms),
    PART(record.outcome),
    PART(record.labels),
    PART(record.detector),
    PART(record.place),
    PART(record.redacted),
    PART(record.redactions),
    PART(record.dropped),
    PART(record.operation),
    PART(record.name),
    PART(record.denied_requests),
    PART(record.approval),
    PART(record.pod),
    PART(record.usage.is_known),
    PART(record.usage.model),
    PART(record.usage.input_tokens),
    PART(record.usage.output_tokens),
    PART(record.usage.cached_tokens),
    PART(record.usage.cache_write_tokens),
    PART(record.usage.total_tokens),
    PART(record.usage.estimated),
    PART(record.added_include_usage),
    PART(record.tags),
    PART(record.client),
    PART(record.trace_id),
    PART(record.message),
    {PART_END, 0},
};

static const struct part *const layouts[IPC_TYPE_COUNT] = {
    [IPC_ASK_SESSION] = PARTS(PART(ask_session.id), PART(ask_session.token)),
    [IPC_ASK_POD] = PARTS(PART(ask_pod.source), PART(ask_pod.token), PART(ask_pod.profile)),
    [IPC_POD] = PARTS(PART(pod.page)),
    [IPC_ASK_PROFILE] = ask,
    [IPC_ASK_CREDENTIAL] = ask,
    [IPC_ASK_TOKEN] =
        PARTS(PART(ask_token.session), PART(ask_token.name), PART(ask_token.rejected)),
    [IPC_ASK_LEAF] = ask,
    [IPC_ASK_GUARDS] = ask,
    [IPC_PIN_TOOLS] = PARTS(PART(tools.session), PART(tools.server), PART(tools.tools)),
    [IPC_ASK_PINS] = PARTS(PART(tools.session), PART(tools.server), PART(tools.tools)),
    [IPC_ADD_LABELS] = PARTS(PART(add_labels.session), PART(add_labels.labels),
                             PART(add_labels.request_id), PART(add_labels.rule),
                             PART(add_labels.method), PART(add_labels.host), PART(add_labels.path)),
    [IPC_SPEND] = PARTS(PART(spend.session), PART(spend.accounts), PART(spend.requests),
                        PART(spend.upload), PART(spend.download), PART(spend.tokens)),
    [IPC_CHARGE_TOKENS] = PARTS(PART(spend.session), PART(spend.accounts), PART(spend.tokens)),
    [IPC_KEEP_CAPTURE] =
        PARTS(PART(capture.request_id), PART(capture.session), PART(capture.sealed)),
    [IPC_ASK_HOST] = PARTS(PART(ask_host.session), PART(ask_host.scheme), PART(ask_host.host),
                           PART(ask_host.port), PART(ask_host.is_read)),
    [IPC_ASK_APPROVAL] = PARTS(
        PART(ask_approval.session), PART(ask_approval.request_id), PART(ask_approval.digest),
        PART(ask_approval.rule), PART(ask_approval.credential), PART(ask_approval.method),
        PART(ask_approval.scheme), PART(ask_approval.host), PART(ask_approval.target),
        PART(ask_approval.operation), PART(ask_approval.name), PART(ask_approval.cause),
        PART(ask_approval.preview), PART(ask_approval.port), PART(ask_approval.body_size),
        PART(ask_approval.is_cut), PART(ask_approval.is_read), PART(ask_approval.may_remember),
        PART(ask_approval.by_auto), PART(ask_approval.by_unlisted), PART(ask_approval.is_for_host)),
    [IPC_USE_APPROVAL] = ask,
    [IPC_CLIENT_LEFT] = PARTS(PART(client_left.session), PART(client_left.question)),
    [IPC_ASK_LOG_CREDIT] = ask,
    [IPC_RECORD_START] = record,
    [IPC_RECORD_REQUEST] = record,
    [IPC_CONFIGURE] = PARTS(PART(configure.generation), PART(configure.policy),
                            PART(configure.trust), PART(configure.own_addresses),
                            PART(configure.authority), PART(configure.parent_password)),
    [IPC_LISTEN] = PARTS(PART(listen.listener), PART(listen.session), PART(listen.token),
                         PART(listen.chain), PART(listen.key)),
    [IPC_UNLISTEN] = PARTS(PART(listen.listener)),
    [IPC_END_SESSION] = PARTS(PART(end_session.session), PART(end_session.reason)),
    [IPC_RENEW_SESSION] = PARTS(PART(renew_session.session), PART(renew_session.expires_at)),
    [IPC_FORGET_CREDENTIAL] =
        PARTS(PART(forget.owner), PART(forget.name), PART(forget.is_shared), PART(forget.tenant)),
    [IPC_FORGET_GUARDS] = PARTS(PART(forget.owner)),
    [IPC_BARRIER] = nothing,
    [IPC_SET_TOKEN_ENDPOINTS] = PARTS(PART(token_endpoints.endpoints)),
    [IPC_SET_LABELS] = PARTS(PART(set_labels.family), PART(set_labels.labels)),
    [IPC_SET_GATE] = refusal,
    [IPC_SET_REPLICA_LEASE] = PARTS(PART(replica_lease.until)),
    [IPC_SET_HALTS] = PARTS(PART(halts.list)),
    [IPC_WITHDRAW_APPROVAL] = PARTS(PART(approval.id)),
    [IPC_DRAIN] = nothing,
    [IPC_API_CALL] =
        PARTS(PART(api_call.token), PART(api_call.method), PART(api_call.target),
              PART(api_call.body), PART(api_call.peer), PART(api_call.idempotency_key)),
    [IPC_CHECK_TOKEN] = PARTS(PART(api_call.token), PART(api_call.peer)),
    [IPC_API_REPLY] = PARTS(PART(api_reply.status), PART(api_reply.body)),
    [IPC_TLS_IDENTITY] = PARTS(PART(leaf.chain), PART(leaf.key)),
    [IPC_MONITOR_PAGE] = PARTS(PART(page.path), PART(page.body), PART(page.status)),
    [IPC_INTERCEPT_PLAN] = PARTS(PART(intercept_plan.policy), PART(intercept_plan.profile),
                                 PART(intercept_plan.proxy), PART(intercept_plan.stand_ins)),
    [IPC_DONE] = nothing,
    [IPC_REFUSED] = refusal,
    [IPC_SESSION] = PARTS(PART(session.id), PART(session.owner), PART(session.profile_digest),
                          PART(session.params), PART(session.expires_at), PART(session.family),
                          PART(session.labels), PART(session.ancestors), PART(session.sources),
                          PART(session.pod), PART(session.tags)),
    [IPC_PROFILE] = PARTS(PART(profile.text)),
    [IPC_CREDENTIAL] =
        PARTS(PART(credential.destinations), PART(credential.fields), PART(credential.query),
              PART(credential.secrets), PART(credential.aws), PART(credential.version),
              PART(credential.usable), PART(credential.good_until), PART(credential.holder),
              PART(credential.halted), PART(credential.places), PART(credential.paths),
              PART(credential.in_head), PART(credential.client_cert), PART(credential.is_private),
              PART(credential.ssh), PART(credential.postgres)),
    [IPC_GUARDS] = PARTS(PART(guards.guards)),
    [IPC_PINS] = PARTS(PART(pins.pins)),
    [IPC_OVERDRAWN] =
        PARTS(PART(overdrawn.reason), PART(overdrawn.detail), PART(overdrawn.retry_after)),
    [IPC_APPROVAL] = PARTS(PART(approval.id), PART(approval.reason), PART(approval.remembered)),
    [IPC_LOG_CREDIT] = PARTS(PART(log_credit.bytes)),
    [IPC_LEAF] = PARTS(PART(leaf.chain), PART(leaf.key), PART(leaf.renew_at)),
};

bool ipc_is_question(enum ipc_type type)
{
    return type < IPC_CONFIGURE;
}

bool ipc_is_answer(enum ipc_type type)
{
    return type >= IPC_DONE;
}

void ipc_encode(struct buf *out, const struct ipc_message *message)
{
    buf_add_number(out, 1, message->type);
    buf_add_number(out, sizeof message->id, message->id);
    for (const struct part *part = layouts[message->type]; part->kind != PART_END; part++) {
        const void *member = (const char *)message + part->offset;
        if (part->kind == PART_NUMBER)
            buf_add_number(out, sizeof(uint64_t), *(const uint64_t *)member);
        else
            buf_add_sized(out, LENGTH_WIDTH, *(const struct slice *)member);
    }
}

size_t ipc_size(const struct ipc_message *message)
{
    size_t size = 1 + sizeof message->id;
    for (const struct part *part = layouts[message->type]; part->kind != PART_END; part++) {
        const void *member = (const char *)message + part->offset;
        size += part->kind == PART_NUMBER ? sizeof(uint64_t)
                                          : LENGTH_WIDTH + ((const struct slice *)member)->len;
    }
    return size;
}

bool ipc_decode(struct slice bytes, struct ipc_message *message)
{
    uint64_t type = 0;
    memset(message, 0, sizeof *message);
    if (!slice_take_number(&bytes, 1, &type) || type >= IPC_TYPE_COUNT ||
        !slice_take_number(&bytes, sizeof message->id, &message->id))
        return false;
    message->type = (enum ipc_type)type;
    for (const struct part *part = layouts[type]; part->kind != PART_END; part++) {
        void *member = (char *)message + part->offset;
        if (part->kind == PART_NUMBER ? !slice_take_number(&bytes, sizeof(uint64_t), member)
                                      : !slice_take_sized(&bytes, LENGTH_WIDTH, member))
            return false;
    }
    return bytes.len == 0;
}

void ipc_list_add(struct buf *list, struct slice item)
{
    buf_add_sized(list, LENGTH_WIDTH, item);
}

bool ipc_list_next(struct slice *list, struct slice *item)
{
    return slice_take_sized(list, LENGTH_WIDTH, item);
}

size_t ipc_list_count(struct slice list)
{
    size_t count = 0;
    for (struct slice item; ipc_list_next(&list, &item);)
        count++;
    return count;
}

void ipc_account_add(struct buf *accounts, const struct ipc_account *account)
{
    const uint64_t numbers[] = {account->requests,   account->upload,      account->download,
                                account->rate_count, account->rate_period, account->period,
                                account->tokens};
    ipc_list_add(accounts, account->key);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buf_add_number(accounts, sizeof(uint64_t), numbers[i]);
}

bool ipc_account_next(struct slice *accounts, struct ipc_account *account)
{
    uint64_t *const numbers[] = {&account->requests,   &account->upload,      &account->download,
                                 &account->rate_count, &account->rate_period, &account->period,
                                 &account->tokens};
    bool ok = ipc_list_next(accounts, &account->key);
    for (size_t i = 0; ok && i < COUNT_OF(numbers); i++)
        ok = slice_take_number(accounts, sizeof(uint64_t), numbers[i]);
    return ok;
}
