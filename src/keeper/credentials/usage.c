#include "keeper/credentials/usage.h"

#include "base/deadline.h"
#include "keeper/credentials/renewer.h"
#include "keeper/sessions/session.h"
#include "vault/credential/lending.h"

#include <stdlib.h>

#define USAGE_TAG 0x75736167
#define FLUSH_MS MINUTE_MS
/* Finding a session's credential opens two records, which costs too much for every request. */
#define RECENT_MS 250

struct use {
    struct credential_key key;
    int64_t at;
};

struct usage {
    uint32_t tag;
    struct keeper *keeper;
    struct deadline flush;
    struct table unsaved; /* struct use, by its key */
    struct table recent;  /* the SESSION/NAME of each that was noted since `recent_since` */
    int64_t recent_since;
};

static void on_flushed(void *context, const struct error *error)
{
    (void)context;
    if (error != NULL)
        diag_log("warning: the credentials' last use was not stored: %s", error->text);
}

static void prepare(void *context, struct write_batch *batch)
{
    struct usage *usage = tag_check(context, USAGE_TAG);
    struct table_cursor cursor = {0};
    for (const struct use *use; (use = table_next(&usage->unsaved, &cursor)) != NULL;) {
        json_t *record = json_pack("{sI}", "at", (json_int_t)use->at);
        write_batch_add(batch, RECORD_USAGE, use->key.text, record);
        json_decref(record);
    }
    table_free(&usage->unsaved, free);
}

/* Without the write lock, this could put back the row of a credential that is being removed. */
static void flush(void *context)
{
    static const struct write_ops ops = {prepare, on_flushed, NULL};
    struct usage *usage = tag_check(context, USAGE_TAG);
    writes_submit_once(usage->keeper->writes, &ops, usage);
}

struct usage *usage_new(struct keeper *keeper)
{
    struct usage *usage = must_alloc(sizeof *usage);
    *usage = (struct usage){.tag = USAGE_TAG, .keeper = keeper};
    ENSURE(deadline_init(&usage->flush, keeper->base, flush, usage));
    return usage;
}

void usage_close(struct usage *usage)
{
    struct write_batch batch = {0};
    prepare(usage, &batch);
    (void)write_batch_commit(&batch, usage->keeper->vault, on_flushed, NULL);
    table_free(&usage->recent, NULL);
    deadline_free(&usage->flush);
    usage->tag = 0;
    free(usage);
}

static void remember(struct usage *usage, const char *name, const char *owner)
{
    struct use *use = must_alloc(sizeof *use);
    *use = (struct use){credential_key(name, owner), clock_wall()};
    usage_forget(usage, name, owner);
    table_put(&usage->unsaved, slice_of(use->key.text), use);
    if (usage->flush.due == 0)
        deadline_set(&usage->flush, FLUSH_MS);
}

static bool note(struct usage *usage, struct slice id, const char *name)
{
    struct keeper *keeper = usage->keeper;
    json_t *session = NULL;
    json_t *record = NULL;
    bool found = vault_get(keeper->vault, RECORD_SESSION, id, &session) == RECORD_FOUND &&
                 session_credential(keeper->vault, session, name, &record) == RECORD_FOUND;
    if (found) {
        char owner[OWNER_SIZE];
        credential_holder(keeper->vault, name, json_text(session, "owner"), owner);
        remember(usage, name, owner);
        if (session_standing(session, clock_wall()) == REASON_NONE)
            renewer_note_use(keeper, name, owner, record);
    }
    json_decref(record);
    json_decref(session);
    return found;
}

void usage_note(struct usage *usage, struct slice session, struct slice credential)
{
    char id[SESSION_ID_SIZE];
    char name[CREDENTIAL_NAME_SIZE];
    if (credential.len == 0 || !slice_to_text(session, id, sizeof id) ||
        !slice_to_text(credential, name, sizeof name))
        return;
    if (clock_steady() - usage->recent_since > RECENT_MS) {
        table_free(&usage->recent, NULL);
        usage->recent_since = clock_steady();
    }
    char pair[sizeof id + sizeof name];
    (void)stpcpy(stpcpy(stpcpy(pair, id), "/"), name);
    if (table_get(&usage->recent, slice_of(pair)) == NULL && note(usage, session, name))
        table_put(&usage->recent, slice_of(pair), usage);
}

int64_t usage_last(const struct usage *usage, const char *name, const char *owner)
{
    struct credential_key key = credential_key(name, owner);
    const struct use *use = table_get(&usage->unsaved, slice_of(key.text));
    if (use != NULL)
        return use->at;
    json_t *record = NULL;
    (void)vault_get(usage->keeper->vault, RECORD_USAGE, slice_of(key.text), &record);
    int64_t at = json_get_integer(record, "at");
    json_decref(record);
    return at;
}

void usage_forget(struct usage *usage, const char *name, const char *owner)
{
    struct credential_key key = credential_key(name, owner);
    free(table_remove(&usage->unsaved, slice_of(key.text)));
}
