#include "keeper/api/session_changes.h"

#include "keeper/budgets/ledger.h"
#include "keeper/core/workers.h"
#include "keeper/listeners/session_listener.h"
#include "keeper/sessions/pod.h"
#include "keeper/sessions/session.h"

void announce_revocation(struct keeper *keeper, const char *id)
{
    struct ipc_message notice = {.type = IPC_END_SESSION,
                                 .end_session = {slice_of(id), REASON_SESSION_REVOKED}};
    session_listener_close(keeper, id);
    ledger_forget_session(keeper->ledger, id);
    workers_notify(keeper->workers, notice, -1, NULL, NULL);
}

void announce_renewal(struct keeper *keeper, const char *id)
{
    json_t *session = NULL;
    /* Only a serving keeper may open the session's listener again. */
    if (keeper->workers == NULL ||
        vault_get(keeper->vault, RECORD_SESSION, slice_of(id), &session) != RECORD_FOUND)
        return;
    struct ipc_message notice = {
        .type = IPC_RENEW_SESSION,
        .renew_session = {slice_of(id), (uint64_t)session_serves_until(session)}};
    ledger_forget_session(keeper->ledger, id);
    session_listener_renew(keeper, id, session);
    json_decref(session);
    workers_notify(keeper->workers, notice, -1, NULL, NULL);
}
