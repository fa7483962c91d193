#include "keeper/sessions/announce.h"

void record_session(struct keeper *keeper, const json_t *view, const char *event)
{
    struct buf labels = {0};
    struct buf sources = {0};
    json_join(&labels, json_object_get(view, "labels"));
    json_join(&sources, json_object_get(view, "sources"));
    const struct audit_field fields[] = {
        AUDIT_TEXT("session", json_text(view, "id")),
        AUDIT_TEXT("owner", json_text(view, "owner")),
        AUDIT_TEXT("profile", json_text(view, "profile")),
        AUDIT_TEXT("profile_digest", json_text(view, "profile_digest")),
        AUDIT_TEXT("expires_at", json_text(view, "expires_at")),
        AUDIT_TEXT("listen", json_text(view, "listen")),
        AUDIT_TEXT("parent", json_text(view, "parent")),
        AUDIT_SLICE("labels", buf_slice(&labels)),
        AUDIT_SLICE("sources", buf_slice(&sources)),
        AUDIT_TEXT("pod", json_text(view, "pod")),
        AUDIT_TEXT("pod_name", json_text(view, "pod_name")),
    };
    size_t unused = json_text(view, "pod") != NULL ? 0 : 2;
    recorder_tagged_event(keeper->recorder, event, fields, COUNT_OF(fields) - unused,
                          json_object_get(view, "tags"));
    buf_free(&labels);
    buf_free(&sources);
}
