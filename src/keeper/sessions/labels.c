#include "keeper/sessions/labels.h"

#include "keeper/replica/replica.h"
#include "keeper/sessions/session.h"

#include <stdlib.h>

#define ADDITION_TAG 0x6164646e
#define MOST_WAITING 16384
#define LONGEST_DETAIL 256

struct addition {
    uint32_t tag;
    struct keeper *keeper;
    struct asker asker;
    char session[SESSION_ID_SIZE], family[SESSION_ID_SIZE];
    struct buf labels; /* an IPC list */
    json_t *source;
    json_t *record; /* the family's, as it is being stored */
    size_t held_before;
    enum reason refusal; /* REASON_NONE unless the labels cannot be added */
};

static void addition_free(void *context)
{
    struct addition *addition = tag_check(context, ADDITION_TAG);
    buf_free(&addition->labels);
    json_decref(addition->source);
    json_decref(addition->record);
    addition->tag = 0;
    free(addition);
}

static void fail(struct addition *addition, enum reason reason)
{
    const char *detail = reason == REASON_FLOW_NOT_ALLOWED
                             ? "this reply would give the session more labels than it can hold"
                             : NULL;
    workers_refuse(addition->keeper->workers, addition->asker, reason, detail);
    addition_free(addition);
}

void announce_labels(struct keeper *keeper, const char *family, notice_done *done, void *context)
{
    json_t *record = NULL;
    struct buf labels = {0};
    (void)vault_get(keeper->vault, RECORD_FAMILY, slice_of(family), &record);
    family_write_labels(record, &labels);
    ENSURE(!labels.failed);
    struct ipc_message notice = {.type = IPC_SET_LABELS,
                                 .set_labels = {slice_of(family), buf_slice(&labels)}};
    workers_notify(keeper->workers, notice, -1, done, context);
    buf_free(&labels);
    json_decref(record);
}

static void on_replicas_confirmed(void *context)
{
    struct addition *addition = tag_check(context, ADDITION_TAG);
    workers_answer(addition->keeper->workers, addition->asker,
                   (struct ipc_message){.type = IPC_DONE});
    addition_free(addition);
}

/* A label that was stored already is waited for too, since it may not be in force everywhere. */
static void on_announced(void *context, bool confirmed)
{
    struct addition *addition = tag_check(context, ADDITION_TAG);
    if (confirmed)
        replicas_await(addition->keeper, on_replicas_confirmed, addition);
    else
        fail(addition, REASON_INTERNAL_ERROR);
}

static void record_labels(const struct addition *addition)
{
    static const char *const members[] = {"label",  "session", "request_id", "rule",
                                          "method", "host",    "path"};
    const json_t *entries = json_object_get(addition->record, "labels");
    /* A family has one owner, and is named by its first session. */
    json_t *first = NULL;
    (void)vault_get(addition->keeper->vault, RECORD_SESSION, slice_of(addition->family), &first);
    for (size_t i = addition->held_before; i < json_array_size(entries); i++) {
        struct audit_field fields[COUNT_OF(members) + 2];
        for (size_t j = 0; j < COUNT_OF(members); j++)
            fields[j] = AUDIT_TEXT(members[j], json_text(json_array_get(entries, i), members[j]));
        fields[COUNT_OF(members)] = AUDIT_TEXT("family", addition->family);
        fields[COUNT_OF(members) + 1] = AUDIT_TEXT("owner", json_text(first, "owner"));
        recorder_event(addition->keeper->recorder, "label_add", fields, COUNT_OF(fields));
    }
    json_decref(first);
}

static void on_stored(void *context, const struct error *error)
{
    struct addition *addition = tag_check(context, ADDITION_TAG);
    if (error != NULL) {
        keeper_complain(addition->keeper, "a label was not stored, so its reply is withheld: %s",
                        error->text);
        fail(addition, REASON_STORE_UNAVAILABLE);
    } else if (addition->refusal != REASON_NONE) {
        fail(addition, addition->refusal);
    } else {
        record_labels(addition);
        announce_labels(addition->keeper, addition->family, on_announced, addition);
    }
}

static enum reason add_all(struct addition *addition, const struct session_record *session)
{
    text_format(addition->family, sizeof addition->family, "%s", session->family_id);
    addition->record = json_incref(session->family.record);
    addition->held_before = family_label_count(addition->record);
    for (struct slice rest = buf_slice(&addition->labels), label; ipc_list_next(&rest, &label);) {
        if (!family_add_label(addition->record, label, addition->source))
            return REASON_FLOW_NOT_ALLOWED;
    }
    return REASON_NONE;
}

static void prepare(void *context, struct write_batch *batch)
{
    struct addition *addition = tag_check(context, ADDITION_TAG);
    struct keeper *keeper = addition->keeper;
    struct session_record session;
    enum reason standing =
        session_open(keeper->vault, slice_of(addition->session), clock_wall(), &session);
    keeper->waiting_labels--;
    addition->refusal = standing == REASON_NONE ? add_all(addition, &session) : standing;
    if (addition->refusal == REASON_NONE &&
        family_label_count(addition->record) > addition->held_before)
        write_batch_add(batch, RECORD_FAMILY, addition->family, addition->record);
    session_close(&session);
}

static void put_detail(json_t *source, const char *key, struct slice bytes)
{
    char text[LONGEST_DETAIL + 1];
    text_format(text, sizeof text, "%.*s", SLICE_ARG(slice_head(bytes, LONGEST_DETAIL)));
    json_put(source, key, json_label(text));
}

static json_t *source_of(const struct ipc_add_labels *question, const char *session)
{
    /* An id that is not plain text names no session, so the empty id is never stored. */
    json_t *source = label_source("request", label_is_valid(slice_of(session)) ? session : "");
    put_detail(source, "request_id", question->request_id);
    put_detail(source, "rule", question->rule);
    put_detail(source, "method", question->method);
    put_detail(source, "host", question->host);
    put_detail(source, "path", slice_head(question->path, slice_find(question->path, '?')));
    return source;
}

static bool are_labels(struct slice list)
{
    for (struct slice label; ipc_list_next(&list, &label);) {
        if (!label_is_valid(label))
            return false;
    }
    return list.len == 0;
}

bool labels_add(struct keeper *keeper, struct asker asker, const struct ipc_add_labels *question)
{
    static const struct write_ops ops = {prepare, on_stored, addition_free};
    struct addition asked = {.tag = ADDITION_TAG, .keeper = keeper, .asker = asker};
    if (!are_labels(question->labels) ||
        !slice_to_text(question->session, asked.session, sizeof asked.session))
        return false;
    struct addition *addition = must_alloc(sizeof *addition);
    *addition = asked;
    addition->source = source_of(question, asked.session);
    addition->labels.limit = (size_t)2 * FAMILY_MOST_LABELS * LABEL_SIZE;
    buf_add(&addition->labels, question->labels);
    if (addition->labels.failed || keeper->waiting_labels >= MOST_WAITING) {
        fail(addition, REASON_OVERLOADED);
        return true;
    }
    keeper->waiting_labels++;
    writes_submit(keeper->writes, &ops, addition);
    return true;
}
