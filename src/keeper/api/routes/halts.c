/*
 * The emergency stop. A halt binds the keeper at once and then the workers. Only after that does it
 * go into the log and the store, so that neither can delay or prevent it.
 */
#include "keeper/halts/halts.h"
#include "audit/writes.h"
#include "keeper/api/routes/routes.h"
#include "keeper/approvals/approval_store.h"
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

static struct halt_name name_of(const struct call *call)
{
    return halt_name(owner_of(call), credential_of(call));
}

static json_t *find_halt(const struct call *call)
{
    return json_object_get(call->keeper->halts->records, name_of(call).text);
}

/* Refuses the call if its body is not sound. */
static bool check_body(struct call *call)
{
    static const struct json_member members[] = {{"owner", JSON_STRING, false},
                                                 {"credential", JSON_STRING, false},
                                                 {"by", JSON_STRING, false}};
    struct error error;
    bool ok = json_check(call->body, members, COUNT_OF(members), &error) &&
              (owner_of(call) == NULL || owner_check(owner_of(call), &error)) &&
              (credential_of(call) == NULL || credential_check_name(credential_of(call), &error));
    if (!ok)
        call_refuse(call, 400, "bad_request", error.text);
    return ok;
}

static void record_change(struct call *call, const char *event, const struct audit_field *more)
{
    struct audit_field fields[4] = {
        AUDIT_TEXT("owner", owner_of(call)),
        AUDIT_TEXT("credential", credential_of(call)),
        AUDIT_TEXT("by", json_text(call->body, "by")),
    };
    if (more != NULL)
        fields[3] = *more;
    recorder_event(call->keeper->recorder, event, fields, more != NULL ? 4 : 3);
}

static bool names_a_credential(const struct call *call)
{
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
    call->reply = json_deep_copy(change.record);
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
        approvals_void_halted(keeper);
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
    uint64_t count = audit_writes_list_unknown(writes_of(call), state->unknown_before,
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
    halts_announce(keeper, on_halt_obeyed, call);
}

/*
 * This handler runs a second time once the workers have obeyed. If a resume came in between, the
 * halt is put in force again.
 */
static void route_halt(struct call *call)
{
    if (!check_body(call))
        return;
    json_t *halt = find_halt(call);
    bool is_narrow = owner_of(call) != NULL || credential_of(call) != NULL;
    if (halt == NULL && is_narrow && json_object_size(call->keeper->halts->records) >= MOST_HALTS) {
        call_refuse(call, 409, "too_many_halts", "too much is halted by name: halt everything");
    } else if (call->status == 0 || halt == NULL) {
        put_in_force(call);
    } else if (call_lock_writes(call)) {
        if (call->keeper->recorder != NULL)
            call_record(call, record_halt);
        store_halt(call);
    }
}

static json_t *list_halts(const struct halts *halts)
{
    json_t *listing = json_array();
    for (void *at = json_object_iter(halts->records); at != NULL;
         at = json_object_iter_next(halts->records, at))
        json_push(listing, json_incref(json_object_iter_value(at)));
    sort_listing(listing, "owner", "credential");
    return listing;
}

/* A halt may hold without being stored, so these are not listed from the vault's index. */
static void route_halt_list(struct call *call)
{
    struct listing listing = listing_begin(call);
    json_t *halts = list_halts(call->keeper->halts);
    for (size_t i = 0; i < json_array_size(halts); i++) {
        json_t *halt = json_array_get(halts, i);
        char position[POSITION_SIZE];
        text_format(position, sizeof position, "%.*s\t%.*s",
                    SLICE_ARG(slice_of(json_text(halt, "owner"))),
                    SLICE_ARG(slice_of(json_text(halt, "credential"))));
        listing_add(&listing, position, json_incref(halt));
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
    halts_announce(call->keeper, NULL, NULL);
    json_put(call->reply, "remaining", list_halts(call->keeper->halts));
}

/* Unlike a halt, a resume takes effect only once it is stored. */
static void route_resume(struct call *call)
{
    if (!check_body(call))
        return;
    struct halt_name name = name_of(call);
    call_set_reply(call, 200, json_object());
    json_put(call->reply, "resumed",
             find_halt(call) != NULL ? json_incref(find_halt(call)) : json_null());
    if (find_halt(call) == NULL) {
        json_put(call->reply, "remaining", list_halts(call->keeper->halts));
        call_finish(call);
    } else if (call_begin_change(call, record_resume, announce_resume)) {
        /* A halt that could not open the audit log has not voided its approvals yet. */
        approvals_void_halted(call->keeper);
        vault_commit(call->keeper->vault, &(struct vault_change){RECORD_HALT, name.text, NULL}, 1,
                     call_on_committed, call);
    }
}

const struct route halt_routes[] = {
    {"POST", "/v1/halt", TAKES_BODY | FOR_SESSIONS, .handle = route_halt,
     .state_size = sizeof(struct halt_state)},
    {"POST", "/v1/resume", TAKES_BODY | RECORDS | NEEDS_WRITE_LOCK, .handle = route_resume},
    {"GET", "/v1/halts", TAKES_PAGE | FOR_SESSIONS, .handle = route_halt_list},
    {0},
};
