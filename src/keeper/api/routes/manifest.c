/* Applies a manifest, in one commit. */
#include "keeper/api/routes/routes.h"
#include "keeper/credentials/announce.h"
#include "keeper/credentials/forget.h"
#include "keeper/credentials/manifest_plan.h"
#include "keeper/credentials/provision.h"
#include "keeper/credentials/renewer.h"
#include "keeper/credentials/retired_secrets.h"
#include "vault/credential/guard.h"

#define BUSY_RETRY_MS 50

struct manifest_commit {
    struct call *call;
    struct write_batch batch;
    json_t *lenders; /* by name, the new records of who shares it; null where nobody will */
};

static const char *owner_in(const json_t *view)
{
    return json_text(view, "owner") != NULL ? json_text(view, "owner") : "";
}

static bool is_removal(const json_t *view)
{
    return slice_is(slice_of(json_text(view, "state")), "removed");
}

static void record_changes(struct call *call)
{
    static const struct {
        void (*record)(struct keeper *keeper, const json_t *view, const char *event);
        const char *put, *remove;
    } lines[SHELF_COUNT] = {
        [SHELF_CLIENTS] = {record_client, "client_put", "client_remove"},
        [SHELF_CREDENTIALS] = {record_credential, "credential_put", "credential_remove"},
        [SHELF_GUARDS] = {record_guard, "guard_put", "guard_remove"},
    };
    for (enum shelf shelf = 0; shelf < SHELF_COUNT; shelf++) {
        const json_t *views = json_object_get(call->reply, shelves[shelf].section);
        for (size_t i = 0; i < json_array_size(views); i++) {
            const json_t *view = json_array_get(views, i);
            lines[shelf].record(call->keeper, view,
                                is_removal(view) ? lines[shelf].remove : lines[shelf].put);
        }
    }
}

static void announce_changes(struct call *call)
{
    const json_t *views = json_object_get(call->reply, "credentials");
    for (size_t i = 0; i < json_array_size(views); i++) {
        const json_t *view = json_array_get(views, i);
        call_announce_credential(call, json_text(view, "name"), owner_in(view),
                                 is_removal(view) ? NULL : view);
    }
    views = json_object_get(call->reply, "guards");
    for (size_t i = 0; i < json_array_size(views); i++)
        forget_guards(call->keeper, owner_in(json_array_get(views, i)));
}

static void on_committed(void *context, const struct error *error)
{
    struct call *call = tag_check(context, CALL_TAG);
    renewer_pause(call->keeper, false);
    call_on_committed(call, error);
}

/* Adds the changes to the records that depend on a credential. RECORD is NULL if it is removed. */
static void add_dependents(struct manifest_commit *commit, const char *key, const json_t *record)
{
    struct keeper *keeper = commit->call->keeper;
    char name[CREDENTIAL_NAME_SIZE];
    const char *owner = credential_key_split(key, name);
    const json_t *old = call_keep_replaced(commit->call, name, owner);
    retired_secrets_add_replaced(&commit->batch, keeper->vault, name, owner, old);
    enum lending before = credential_lending(keeper->vault, name, owner);
    struct credential_key was = lending_key(before, name, owner);
    struct credential_key is = lending_key(lending_of(record), name, owner);
    if (before != LENT_TO_NOBODY && json_object_get(commit->lenders, was.text) == NULL)
        json_put(commit->lenders, was.text, json_null());
    if (lending_of(record) != LENT_TO_NOBODY)
        json_put(commit->lenders, is.text, json_pack("{ss}", "owner", owner));
    if (record == NULL)
        write_batch_add(&commit->batch, RECORD_USAGE, key, NULL);
}

static json_t *describe(enum shelf shelf, const char *key, const json_t *record)
{
    char name[CREDENTIAL_NAME_SIZE];
    const char *owner = credential_key_split(key, name);
    if (shelf == SHELF_CLIENTS)
        return registration_describe(name, record);
    return shelf == SHELF_GUARDS ? guard_describe(name, owner, record)
                                 : credential_describe(name, owner, record, clock_wall());
}

static void add_change(struct manifest_commit *commit, enum shelf shelf, const char *key,
                       const json_t *old, const json_t *new)
{
    json_t *view = describe(shelf, key, new != NULL ? new : old);
    if (new == NULL)
        json_put(view, "state", json_string("removed"));
    else
        json_put(view, "replaced", json_boolean(old != NULL));
    json_push(json_object_get(commit->call->reply, shelves[shelf].section), view);
    write_batch_add(&commit->batch, shelves[shelf].kind, key, new);
    if (shelf == SHELF_CREDENTIALS)
        add_dependents(commit, key, new);
    if (shelf != SHELF_GUARDS)
        call_warn_of_risks(commit->call, new);
}

static void add_shelf(struct manifest_commit *commit, enum shelf shelf, json_t *before,
                      json_t *after)
{
    json_put(commit->call->reply, shelves[shelf].section, json_array());
    for (void *at = json_object_iter(after); at != NULL; at = json_object_iter_next(after, at)) {
        const json_t *old = json_object_get(before, json_object_iter_key(at));
        if (old != json_object_iter_value(at))
            add_change(commit, shelf, json_object_iter_key(at), old, json_object_iter_value(at));
    }
    for (void *at = json_object_iter(before); at != NULL; at = json_object_iter_next(before, at)) {
        if (json_object_get(after, json_object_iter_key(at)) == NULL)
            add_change(commit, shelf, json_object_iter_key(at), json_object_iter_value(at), NULL);
    }
}

static void add_lenders(struct manifest_commit *commit)
{
    json_t *all = commit->lenders;
    for (void *at = json_object_iter(all); at != NULL; at = json_object_iter_next(all, at)) {
        const json_t *index = json_object_iter_value(at);
        write_batch_add(&commit->batch, RECORD_SHARED, json_object_iter_key(at),
                        json_is_null(index) ? NULL : index);
    }
}

static void carry_out(struct call *call, const struct manifest_plan *plan)
{
    struct manifest_commit commit = {.call = call, .lenders = json_object()};
    call_set_reply(call, 200,
                   json_pack("{ss sI s[]}", "name", plan->name, "unchanged",
                             (json_int_t)plan->unchanged, "warnings"));
    for (enum shelf shelf = 0; shelf < SHELF_COUNT; shelf++)
        add_shelf(&commit, shelf, plan->before[shelf], plan->after[shelf]);
    add_lenders(&commit);
    if (commit.batch.count == 0) {
        call_finish(call);
    } else if (call_begin_change(call, record_changes, announce_changes)) {
        renewer_pause(call->keeper, true);
        vault_commit(call->keeper->vault, commit.batch.changes, commit.batch.count, on_committed,
                     call);
    }
    write_batch_free(&commit.batch);
    json_decref(commit.lenders);
}

static void route_manifest_apply(struct call *call)
{
    struct manifest_plan plan = {.keeper = call->keeper, .largest_secret = call_secret_size(call)};
    struct error error;
    if (!manifest_plan_make(&plan, call->body, &error))
        call_refuse(call, 400, "bad_request", error.text);
    else if (plan.must_wait)
        call_retry(call, BUSY_RETRY_MS);
    else
        carry_out(call, &plan);
    manifest_plan_free(&plan);
}

const struct route manifest_routes[] = {
    {"PUT", "/v1/manifest", TAKES_BODY | RECORDS | NEEDS_WRITE_LOCK, .handle = route_manifest_apply,
     WITH_CREDENTIAL_STATE},
    {0},
};
