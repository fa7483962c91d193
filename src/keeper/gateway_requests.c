#include "keeper/gateway_requests.h"

#include "keeper/approvals/approval_answers.h"
#include "keeper/budgets/model_calls.h"
#include "keeper/credentials/forget.h"
#include "keeper/credentials/usage.h"
#include "keeper/forensics/forensics.h"
#include "keeper/gateway_answers.h"
#include "keeper/pins/pins.h"
#include "keeper/pods/admission.h"
#include "keeper/sessions/labels.h"
#include "keeper/sessions/session.h"

#include <stdlib.h>

#define PENDING_TAG 0x70656e64
#define PENDING_TOKEN_TAG 0x70746f6b

/*
 * A question about a credential that waits for a renewal, or for the workers to hear of a change.
 * It is then judged afresh, as its session may have ended.
 */
struct pending_token {
    uint32_t tag;
    struct keeper *keeper;
    struct asker asker;
    enum ipc_type type;
    char session[SESSION_ID_SIZE], name[CREDENTIAL_NAME_SIZE];
    uint64_t rejected;
};

static void on_renewal(void *context, bool may_wait);

static bool wait_for_renewal(struct pending_token *pending)
{
    return keeper_demand_renewal(pending->keeper, slice_of(pending->session),
                                 slice_of(pending->name), pending->rejected, on_renewal, pending);
}

static void on_workers_told(void *context, bool is_serving);

static bool wait_for_workers(struct pending_token *pending)
{
    struct keeper *keeper = pending->keeper;
    json_t *session = NULL;
    bool waits =
        keeper->unconfirmed != NULL &&
        vault_get(keeper->vault, RECORD_SESSION, slice_of(pending->session), &session) ==
            RECORD_FOUND &&
        forget_await(keeper, pending->name, json_text(session, "owner"), on_workers_told, pending);
    json_decref(session);
    return waits;
}

static void on_workers_told(void *context, bool is_serving)
{
    struct pending_token *pending = tag_check(context, PENDING_TOKEN_TAG);
    struct ipc_message question = {
        .type = pending->type,
        .ask = {.session = slice_of(pending->session), .name = slice_of(pending->name)}};
    if (is_serving && wait_for_workers(pending))
        return;
    if (is_serving)
        keeper_answer_now(pending->keeper, pending->asker, &question);
    pending->tag = 0;
    free(pending);
}

static void on_renewal(void *context, bool may_wait)
{
    struct pending_token *pending = tag_check(context, PENDING_TOKEN_TAG);
    if (!may_wait || !wait_for_renewal(pending))
        on_workers_told(pending, true);
}

static bool ask_credential(struct keeper *keeper, struct asker asker,
                           const struct ipc_message *question)
{
    bool wants_token = question->type == IPC_ASK_TOKEN;
    struct pending_token asked = {.tag = PENDING_TOKEN_TAG,
                                  .keeper = keeper,
                                  .asker = asker,
                                  .type = question->type,
                                  .rejected = wants_token ? question->ask_token.rejected : 0};
    if (!slice_to_text(question->ask.session, asked.session, sizeof asked.session) ||
        !slice_to_text(question->ask.name, asked.name, sizeof asked.name)) {
        if (!wants_token)
            keeper_answer_now(keeper, asker, question);
        return !wants_token;
    }
    struct pending_token *pending = must_alloc(sizeof *pending);
    *pending = asked;
    on_renewal(pending, wants_token);
    return true;
}

struct pending_start {
    uint32_t tag;
    struct keeper *keeper;
    struct asker asker;
};

static void on_start_recorded(void *context, bool written)
{
    struct pending_start *pending = tag_check(context, PENDING_TAG);
    struct workers *workers = pending->keeper->workers;
    if (written)
        workers_answer(workers, pending->asker, (struct ipc_message){.type = IPC_DONE});
    else
        workers_refuse(workers, pending->asker, REASON_AUDIT_UNAVAILABLE, NULL);
    pending->tag = 0;
    free(pending);
}

static bool record_start(struct keeper *keeper, struct asker asker, const struct ipc_record *record)
{
    if (!audit_admits_start(recorder_audit(keeper->recorder), record->session)) {
        workers_refuse(keeper->workers, asker, REASON_TOO_MANY_DENIALS, NULL);
        return true;
    }
    struct pending_start *pending = must_alloc(sizeof *pending);
    *pending = (struct pending_start){PENDING_TAG, keeper, asker};
    if (!recorder_is_healthy(keeper->recorder)) {
        on_start_recorded(pending, false);
        return true;
    }
    if (recorder_start(keeper->recorder, record, on_start_recorded, pending))
        return true;
    free(pending);
    return false;
}

static bool take_record(struct keeper *keeper, struct asker asker,
                        const struct ipc_message *question)
{
    struct ipc_record record = question->record;
    if (!vault_has(keeper->vault, RECORD_SESSION, record.session))
        record.session = SLICE("");
    if (record.allowed != 0)
        usage_note(keeper->usage, record.session, record.credential);
    return question->type == IPC_RECORD_START ? record_start(keeper, asker, &record)
                                              : recorder_request(keeper->recorder, &record);
}

static void give_log_credit(struct keeper *keeper, struct asker asker, struct slice session)
{
    uint64_t bytes = audit_credit(recorder_audit(keeper->recorder), session);
    struct ipc_message credit = {.type = IPC_LOG_CREDIT, .log_credit.bytes = bytes};
    if (bytes > 0)
        workers_answer(keeper->workers, asker, credit);
    else
        workers_refuse(keeper->workers, asker, REASON_LOG_SHARE_SPENT, NULL);
}

bool keeper_answer(struct keeper *keeper, struct asker asker, const struct ipc_message *question)
{
    switch (question->type) {
    case IPC_ASK_CREDENTIAL:
    case IPC_ASK_TOKEN:
        return ask_credential(keeper, asker, question);
    case IPC_ASK_POD:
        pods_answer(keeper, asker, &question->ask_pod);
        return true;
    case IPC_ADD_LABELS:
        return labels_add(keeper, asker, &question->add_labels);
    case IPC_PIN_TOOLS:
    case IPC_ASK_PINS:
        return pins_answer(keeper, asker, question);
    case IPC_SPEND:
        if (question->spend.tokens == 0)
            return ledger_spend(keeper->ledger, asker, &question->spend);
        model_call_admit(keeper, asker, &question->spend);
        return true;
    case IPC_CHARGE_TOKENS:
        return ledger_charge_tokens(keeper->ledger, &question->spend);
    case IPC_KEEP_CAPTURE:
        return forensics_store_keep(keeper->forensics, &question->capture);
    case IPC_ASK_HOST:
        return approvals_ask_host(keeper, asker, &question->ask_host);
    case IPC_ASK_APPROVAL:
        return approvals_ask(keeper, asker, &question->ask_approval);
    case IPC_USE_APPROVAL:
        return approvals_use(keeper, asker, &question->ask);
    case IPC_CLIENT_LEFT:
        approvals_note_client_left(keeper, asker, &question->client_left);
        return true;
    case IPC_ASK_LOG_CREDIT:
        give_log_credit(keeper, asker, question->ask.session);
        return true;
    case IPC_RECORD_START:
    case IPC_RECORD_REQUEST:
        return take_record(keeper, asker, question);
    default:
        keeper_answer_now(keeper, asker, question);
        return true;
    }
}
