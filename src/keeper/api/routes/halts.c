/*
 * The emergency stop. A halt binds the keeper at once and then the workers. Only after that does it
 * go into the log and the store, so that neither can delay or prevent it.
 */
#include "keeper/halts/halts.h"
#include "audit/writes.h"
#include "keeper/api/listing.h"
#include "keeper/api/routes/routes.h"
#include "keeper/approvals/approval_store.h"
#include "vault/credential/lending.h"
#include "vault/sharing.h"

#define MOST_HALTS 4096

struct halt_state {
    uint64_t unknown_before; /* how many writes had an unknown outcome before this halt */
};

static const char *owner_of(const struct call *call)
{
    return json_text(call->body, "owner");
}

static const char *credential_of(const struct call *call)
{
    return json_text(call->body, "credential");
}

/* The tenant that the halt is confined to, or NULL. */
static const char *halting_tenant(const struct call *call)
{
    return call_has_tenant(call) ? call_tenant(call) : json_text(call->body, "tenant");
}

static bool is_by_tenant(const struct call *call)
{
    return call_has_tenant(call) || json_is_true(json_object_get(call->body, "by_tenant"));
}

static struct halt_name name_of(const struct call *call)
{
    return halt_name((struct halt_parts){slice_of(halting_tenant(call)), slice_of(owner_of(call)),
                                         slice_of(credential_of(call)), is_by_tenant(call)});
}

static json_t *find_halt(const struct call *call)
{
    return json_object_get(call->keeper->halts->records, name_of(call).text);
}

static bool check_tenant(const struct call *call, struct error *error)
{
    const char *tenant = halting_tenant(call);
    const char *named = json_text(call->body, "tenant");
    if (tenant == NULL)
        return !is_by_tenant(call) || FAIL(error, "say which tenant made the halt");
    if (named != NULL && strcmp(named, tenant) != 0)
        return FAIL(error, "this token is for the tenant '%s': leave the tenant out", tenant);
    if (!control_token_check_tenant(tenant, error))
        return false;
    if (owner_of(call) != NULL && !is_by_tenant(call))
        return FAIL(error, "the operator's halt is of an owner or of a tenant: leave one out");
    return owner_of(call) == NULL || owner_in_tenant(owner_of(call), tenant) ||
           FAIL(error, "that owner is not of the tenant '%s'", tenant);
}

/* Refuses the call if its body is not sound. */
static bool check_body(struct call *call, bool takes_maker)
{
    static const struct json_member members[] = {{"owner", JSON_STRING, false},
                                                 {"credential", JSON_STRING, false},
                                                 {"by", JSON_STRING, false},
                                                 {"tenant", JSON_STRING, false},
                                                 {"by_tenant", JSON_TRUE, false}};
    struct error error;
    bool ok = json_check(call->body, members, COUNT_OF(members) - !takes_maker, &error) &&
              check_tenant(call, &error) &&
              (owner_of(call) == NULL || owner_check(owner_of(call), &error)) &&
              (credential_of(call) == NULL || credential_check_name(credential_of(call), &error));
    if (!ok)
        call_refuse(call, 400, "bad_request", error.text);
    return ok;
}

static void record_change(struct call *call, const char *event, const struct audit_field *more)
{
    struct audit_field fields[6] = {
        AUDIT_TEXT("owner", owner_of(call)),
        AUDIT_TEXT("credential", credential_of(call)),
        AUDIT_TEXT("by", json_text(call->body, "by")),
    };
    size_t count = 3;
    if (more != NULL)
        fields[count++] = *more;
    if (halting_tenant(call) != NULL) {
        fields[count++] = AUDIT_TEXT("tenant", halting_tenant(call));
        fields[count++] = AUDIT_TEXT("made_by", is_by_tenant(call) ? "tenant" : "operator");
    }
    recorder_event(call->keeper->recorder, event, fields, count);
}

/* Whether one of the tenant's owners has a credential NAME, or may borrow one. */
static bool tenant_has_credential(const struct call *call, const char *name)
{
    char start[CREDENTIAL_NAME_SIZE + 1];
    text_format(start, sizeof start, "%s\t", name);
    struct index_walk walk = tenancy_walk(call, RECORD_CREDENTIAL, NULL);
    walk.position = start;
    if (index_walk_next(call->keeper->vault, &walk) && slice_starts(slice_of(walk.position), start))
        return true;
    json_t *record = NULL;
    enum record_state state =
        credential_resolve(call->keeper->vault, name, call_tenant(call), true, &record);
    json_decref(record);
    return state != RECORD_MISSING;
}

static bool names_a_credential(const struct call *call)
{
    if (call_has_tenant(call) && credential_of(call) != NULL)
        return tenant_has_credential(call, credential_of(call));
    struct index_walk walk = {RECORD_CREDENTIAL, GROUP_OWNER, .detail = owner_of(call)};
    if (credential_of(call) != NULL)
        walk = (struct index_walk){RECORD_CREDENTIAL, GROUP_NAME, .detail = credential_of(call)};
    return index_has(call->keeper->vault, walk);
}

static bool owner_has_session(const struct call *call)
{
    return index_has(call->keeper->vault,
                     (struct index_walk){RECORD_SESSION, GROUP_OWNER, .detail = owner_of(call)});
}

/* A mistyped name halts nothing, and the operator must learn that now. */
static void warn_of_doubts(struct call *call)
{
    const struct recorder *recorder = call->keeper->recorder;
    if (credential_of(call) != NULL && !names_a_credential(call))
        call_warn(call, "no credential is named '%s': check the spelling", credential_of(call));
    if (owner_of(call) != NULL && !owner_has_session(call) &&
        (credential_of(call) != NULL || !names_a_credential(call)))
        call_warn(call, "no session has the owner '%s': check the spelling", owner_of(call));
    struct index_walk sessions = {RECORD_SESSION, GROUP_TENANT, .detail = halting_tenant(call)};
    if (!call_has_tenant(call) && sessions.detail != NULL &&
        !index_has(call->keeper->vault, sessions))
        call_warn(call, "no session is of the tenant '%s': check the spelling", sessions.detail);
    if (recorder == NULL || !recorder_is_healthy(recorder))
        call_warn(call, "the halt is in force, but the audit log cannot be written");
}

static void on_halt_stored(void *context, const struct error *error)
{
    struct call *call = tag_check(context, CALL_TAG);
    if (error != NULL && vault_is_shared(call->keeper->vault)) {
        struct error message;
        error_format(&message, "the halt may bind only this replica: repeat it at another (%s)",
                     error->text);
        call_refuse(call, 500, "not_stored", message.text);
        return;
    }
    json_put(call->reply, "warnings", json_array());
    warn_of_doubts(call);
    call_on_withdrawn(call, error);
}

static void store_halt(struct call *call)
{
    struct halt_name name = name_of(call);
    struct vault_change change = {RECORD_HALT, name.text, find_halt(call)};
    call->reply = halt_describe(name.text, change.record);
    vault_withdraw(call->keeper->vault, &change, 1, on_halt_stored, call);
}

/* A worker reports what it has cut before it confirms. */
static void on_halt_obeyed(void *context, bool confirmed)
{
    (void)confirmed; /* A gateway that is gone sends nothing either. */
    struct call *call = tag_check(context, CALL_TAG);
    struct keeper *keeper = call->keeper;
    struct error ignored;
    if (keeper->recorder != NULL || keeper_start_recording(keeper, false, &ignored))
        approvals_void_halted(keeper, halting_tenant(call));
    call->status = 200;
    call_retry(call, 0);
}

static const struct audit_writes *writes_of(const struct call *call)
{
    return audit_get_writes(recorder_audit(call->keeper->recorder));
}

static void record_halt(struct call *call)
{
    const struct halt_state *state = call->state;
    json_t *halt = find_halt(call);
    const char *tenant = halting_tenant(call) != NULL ? halting_tenant(call) : "";
    uint64_t count = audit_writes_list_unknown(writes_of(call), state->unknown_before, tenant,
                                               json_object_get(halt, "unknown"));
    json_t *total = json_object_get(halt, "unknown_count");
    (void)json_integer_set(total, json_integer_value(total) + (json_int_t)count);
    record_change(call, "halt", &AUDIT_NUMBER("unknown", count));
}

static void put_in_force(struct call *call)
{
    struct halt_state *state = call->state;
    struct keeper *keeper = call->keeper;
    if (find_halt(call) == NULL) {
        struct halt_name name = name_of(call);
        json_t *halt = halt_record(name.text);
        json_put(halt, "halted_at", json_time(clock_wall()));
        json_put(halt, "by", json_label(json_text(call->body, "by")));
        halts_set(keeper->halts, name.text, halt);
    }
    state->unknown_before = keeper->recorder != NULL ? writes_of(call)->unknown_count : 0;
    halts_announce(keeper, name_of(call).text, on_halt_obeyed, call);
}

/* The operator and each tenant have room of their own, so none can use up another's. */
static bool has_room(const struct call *call)
{
    if (!call_has_tenant(call))
        return call->keeper->halts->operator_count < MOST_HALTS;
    json_t *records = halts_of_tenant(call->keeper->halts, call_tenant(call));
    size_t count = 0;
    for (void *at = json_object_iter(records); at != NULL; at = json_object_iter_next(records, at))
        count += halt_parts(json_object_iter_key(at)).is_by_tenant;
    return count <
           config_tenant(call->keeper->config, slice_of(call_tenant(call)))->quota[QUOTA_HALTS];
}

/*
 * This handler runs a second time once the workers have obeyed. If a resume came in between, the
 * halt is put in force again.
 */
static void route_halt(struct call *call)
{
    if (!check_body(call, false))
        return;
    json_t *halt = find_halt(call);
    bool is_narrow = owner_of(call) != NULL || credential_of(call) != NULL ||
                     (halting_tenant(call) != NULL && !is_by_tenant(call));
    if (halt == NULL && is_narrow && !has_room(call)) {
        call_refuse(
            call, 409, "too_many_halts",
            call_has_tenant(call)
                ? "the tenant's quota.halts allows no more by name: lift some, or halt everything"
                : "too much is halted by name: halt everything");
    } else if (call->status == 0 || halt == NULL) {
        put_in_force(call);
    } else if (call_lock_writes(call)) {
        if (call->keeper->recorder != NULL)
            call_record(call, record_halt);
        store_halt(call);
    }
}

/*
 * Returns NULL for a halt that the caller may not know of. A tenant learns that the operator has
 * halted everything, it or one of its owners, and no more: the unanswered writes may be anyone's.
 */
static json_t *describe_listed(const struct call *call, const char *name, const json_t *halt)
{
    struct halt_parts parts = halt_parts(name);
    bool is_of_tenant = slice_is(parts.tenant, call_tenant(call));
    if (!call_has_tenant(call) || (is_of_tenant && parts.is_by_tenant))
        return halt_describe(name, halt);
    bool is_total = parts.tenant.len == 0 && parts.owner.len == 0 && parts.credential.len == 0;
    if (!is_total && !is_of_tenant && !slice_is(slice_cut(&parts.owner, '/'), call_tenant(call)))
        return NULL;
    json_t *bare = halt_record(name);
    json_t *view = halt_describe(name, bare);
    json_decref(bare);
    json_put(view, "halted_at", json_label(json_text(halt, "halted_at")));
    return view;
}

struct halt_position {
    char text[POSITION_SIZE];
};

static struct halt_position position_of(const json_t *view)
{
    struct halt_position position;
    struct slice tenant = slice_of(json_text(view, "tenant"));
    text_format(position.text, sizeof position.text, "%.*s\t%.*s%s%.*s%s",
                SLICE_ARG(slice_of(json_text(view, "owner"))),
                SLICE_ARG(slice_of(json_text(view, "credential"))), tenant.len > 0 ? "\t" : "",
                SLICE_ARG(tenant), json_is_true(json_object_get(view, "by_tenant")) ? "\t" : "");
    return position;
}

static void add_listed(const struct call *call, json_t *listing, const char *name)
{
    const json_t *halt = json_object_get(call->keeper->halts->records, name);
    json_t *view = halt != NULL ? describe_listed(call, name, halt) : NULL;
    if (view != NULL)
        json_push(listing, view);
}

static json_t *list_halts(const struct call *call)
{
    json_t *records = call->keeper->halts->records;
    json_t *listing = json_array();
    if (call_has_tenant(call)) {
        records = halts_of_tenant(call->keeper->halts, call_tenant(call));
        add_listed(call, listing, halt_name((struct halt_parts){0}).text);
    }
    for (void *at = json_object_iter(records); at != NULL; at = json_object_iter_next(records, at))
        add_listed(call, listing, json_object_iter_key(at));
    sort_listing(listing, "owner", "credential");
    return listing;
}

/* Lists the halts that stop the whole of a session. Each `run` keeps asking for these. */
static json_t *list_for_session(const struct call *call)
{
    json_t *session = NULL;
    (void)vault_get(call->keeper->vault, RECORD_SESSION, slice_of(call->session), &session);
    struct slice owner = slice_of(json_text(session, "owner"));
    struct slice tenant = owner_tenant(json_text(session, "owner"));
    json_t *listing = json_array();
    add_listed(call, listing, halt_name((struct halt_parts){0}).text);
    if (owner.len > 0)
        add_listed(call, listing, halt_name((struct halt_parts){.owner = owner}).text);
    const struct halt_parts in_tenant[] = {{.tenant = tenant},
                                           {.tenant = tenant, .is_by_tenant = true},
                                           {tenant, owner, .is_by_tenant = true}};
    for (size_t i = 0; tenant.len > 0 && i < COUNT_OF(in_tenant); i++)
        add_listed(call, listing, halt_name(in_tenant[i]).text);
    json_decref(session);
    sort_listing(listing, "owner", "credential");
    return listing;
}

/* A halt may hold without being stored, so these are not listed from the vault's index. */
static void route_halt_list(struct call *call)
{
    struct listing listing = listing_begin(call);
    json_t *halts = call->session[0] != '\0' ? list_for_session(call) : list_halts(call);
    for (size_t i = 0; i < json_array_size(halts); i++) {
        json_t *halt = json_array_get(halts, i);
        listing_add(&listing, position_of(halt).text, json_incref(halt));
    }
    json_decref(halts);
    if (listing_end(&listing))
        call_finish(call);
}

static void record_resume(struct call *call)
{
    record_change(call, "resume", NULL);
}

static void announce_resume(struct call *call)
{
    halts_set(call->keeper->halts, name_of(call).text, NULL);
    halts_announce(call->keeper, name_of(call).text, NULL, NULL);
    json_put(call->reply, "remaining", list_halts(call));
}

/* Unlike a halt, a resume takes effect only once it is stored. */
static void route_resume(struct call *call)
{
    if (!check_body(call, !call_has_tenant(call)))
        return;
    struct halt_name name = name_of(call);
    call_set_reply(call, 200, json_object());
    json_put(call->reply, "resumed",
             find_halt(call) != NULL ? halt_describe(name.text, find_halt(call)) : json_null());
    if (find_halt(call) == NULL) {
        json_put(call->reply, "remaining", list_halts(call));
        call_finish(call);
    } else if (call_begin_change(call, record_resume, announce_resume)) {
        /* A halt that could not open the audit log has not voided its approvals yet. */
        approvals_void_halted(call->keeper, halting_tenant(call));
        vault_commit(call->keeper->vault, &(struct vault_change){RECORD_HALT, name.text, NULL}, 1,
                     call_on_committed, call);
    }
}

const struct route halt_routes[] = {
    {"POST", "/v1/halt", TAKES_BODY | FOR_SESSIONS, .handle = route_halt,
     .tenancy = TENANCY_BY_HANDLER, .state_size = sizeof(struct halt_state)},
    {"POST", "/v1/resume", TAKES_BODY | RECORDS | NEEDS_WRITE_LOCK | FOR_SESSIONS | TENANTS_ONLY,
     .handle = route_resume, .tenancy = TENANCY_BY_HANDLER},
    {"GET", "/v1/halts", TAKES_PAGE | TAKES_SESSION | FOR_SESSIONS, .handle = route_halt_list,
     .tenancy = TENANCY_BY_HANDLER},
    {0},
};
