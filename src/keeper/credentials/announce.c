#include "keeper/credentials/announce.h"

#include "keeper/credentials/forget.h"
#include "keeper/credentials/renewer.h"
#include "keeper/credentials/token_endpoints.h"
#include "keeper/credentials/usage.h"

void record_credential(struct keeper *keeper, const json_t *view, const char *event)
{
    static const char *const accesses[LENDING_COUNT] = {"owner", "tenant", "shared"};
    struct buf hosts = {0};
    json_join(&hosts, json_object_get(view, "hosts"));
    const struct audit_field fields[] = {
        AUDIT_TEXT("credential", json_text(view, "name")),
        AUDIT_TEXT("owner", json_text(view, "owner")),
        AUDIT_TEXT("kind", json_text(view, "kind")),
        AUDIT_SLICE("hosts", buf_slice(&hosts)),
        AUDIT_TEXT("access", accesses[lending_of(view)]),
    };
    recorder_event(keeper->recorder, event, fields, COUNT_OF(fields));
    buf_free(&hosts);
}

void record_client(struct keeper *keeper, const json_t *view, const char *event)
{
    const struct audit_field fields[] = {
        AUDIT_TEXT("client", json_text(view, "name")),
        AUDIT_TEXT("token_url", json_text(view, "token_url")),
        AUDIT_TEXT("tenant", json_text(view, "tenant")),
    };
    recorder_event(keeper->recorder, event, fields,
                   COUNT_OF(fields) - (json_text(view, "tenant") == NULL));
}

void record_guard(struct keeper *keeper, const json_t *view, const char *event)
{
    struct buf hosts = {0};
    json_join(&hosts, json_object_get(view, "hosts"));
    const struct audit_field fields[] = {
        AUDIT_TEXT("guard", json_text(view, "name")),
        AUDIT_TEXT("owner", json_text(view, "owner")),
        AUDIT_SLICE("hosts", buf_slice(&hosts)),
    };
    recorder_event(keeper->recorder, event, fields, COUNT_OF(fields));
    buf_free(&hosts);
}

void announce_credential(struct keeper *keeper, const char *name, const char *owner,
                         const json_t *old, const json_t *new)
{
    enum lending widest = lending_of(old) > lending_of(new) ? lending_of(old) : lending_of(new);
    if (new == NULL)
        usage_forget(keeper->usage, name, owner);
    token_endpoints_update(keeper, name, owner, old);
    keeper->sync_credential(keeper, name);
    /* The workers must forget the old token before waiting requests get the new record's. */
    forget_credential(keeper, name, owner, widest);
    renewer_forget(keeper, name, owner);
}
