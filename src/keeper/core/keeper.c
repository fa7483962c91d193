#include "keeper/core/keeper.h"

#include "audit/shares.h"
#include "keeper/core/quota.h"

#include <stdarg.h>
#include <stdlib.h>

#define COMPLAINTS_A_SECOND 2

static void find_tenant(void *context, struct slice session, char tenant[SHARE_HOLDER_SIZE])
{
    _Static_assert(SHARE_HOLDER_SIZE >= OWNER_SIZE, "a tenant's name must fit");
    const struct keeper *keeper = context;
    json_t *record = NULL;
    (void)vault_get(keeper->vault, RECORD_SESSION, session, &record);
    tenant_declared_for(keeper, json_text(record, "owner"), tenant);
    json_decref(record);
}

bool keeper_start_recording(struct keeper *keeper, bool to_stdout, struct error *error)
{
    char *path = to_stdout ? NULL : paths_in_home(keeper->paths, HOME_AUDIT);
    keeper->recorder = recorder_open(keeper->base, keeper->vault, path, error);
    free(path);
    if (keeper->recorder != NULL)
        audit_share_by_tenant(recorder_audit(keeper->recorder), find_tenant, keeper);
    return keeper->recorder != NULL;
}

void keeper_complain(struct keeper *keeper, const char *format, ...)
{
    struct error complaint;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(complaint.text, sizeof complaint.text, format, args);
    va_end(args);
    if (rate_limit_admit(&keeper->complaints, COMPLAINTS_A_SECOND, clock_steady()))
        diag_log("%s", complaint.text);
}

const struct config *keeper_config(struct keeper *keeper, struct error *error)
{
    if (keeper->config == NULL)
        keeper->config = config_load(keeper->paths->config, error);
    return keeper->config;
}
