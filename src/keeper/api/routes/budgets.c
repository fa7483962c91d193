/* Shows and resets what budgets have used. */
#include "keeper/api/routes/routes.h"
#include "keeper/budgets/account.h"
#include "keeper/budgets/ledger.h"
#include "keeper/budgets/payer.h"

static json_t *name_rule(const struct vault *vault, const struct account_name *name)
{
    json_t *session = NULL;
    struct error ignored;
    (void)vault_get(vault, RECORD_SESSION, name->holder, &session);
    struct profile *profile = session_compile_profile(vault, session, &ignored);
    json_t *rule = json_label(profile != NULL && name->rule < profile->rules.count
                                  ? profile->rules.rules[name->rule].name
                                  : NULL);
    profile_free(profile);
    json_decref(session);
    return rule;
}

static json_t *describe_account(const struct keeper *keeper, const char *key,
                                const struct account_name *name)
{
    static const char *const levels[] = {
        [ACCOUNT_OF_OWNER] = "owner", [ACCOUNT_OF_SESSION] = "profile", [ACCOUNT_OF_RULE] = "rule"};
    json_t *record = NULL;
    json_t *view = json_object();
    bool is_found = ledger_get(keeper->ledger, key, &record) == RECORD_FOUND;
    json_put(view, "level", json_string(levels[name->level]));
    json_put(view, "session",
             name->level != ACCOUNT_OF_OWNER ? json_stringn(name->holder.ptr, name->holder.len)
                                             : json_null());
    json_put(view, "rule",
             name->level == ACCOUNT_OF_RULE ? name_rule(keeper->vault, name) : json_null());
    json_put(view, "state", json_string(is_found ? "ok" : "damaged"));
    if (is_found)
        account_describe(record, clock_wall(), view);
    json_decref(record);
    return view;
}

static void add_account(json_t *views, const struct keeper *keeper, const struct payer *payer,
                        const char *key)
{
    struct account_name name;
    if (vault_has(keeper->vault, RECORD_ACCOUNT, slice_of(key)) &&
        account_name_parse(slice_of(key), &name) && payer_holds(payer, &name))
        json_push(views, describe_account(keeper, key, &name));
}

json_t *describe_budgets(const struct keeper *keeper, const char *session)
{
    json_t *views = json_array();
    struct payer payer;
    char key[ACCOUNT_KEY_SIZE];
    (void)payer_load(keeper->vault, slice_of(session), &payer);
    text_format(key, sizeof key, OWNER_ACCOUNT_PREFIX "%s", payer.owner);
    add_account(views, keeper, &payer, key);
    for (size_t i = 0; i < payer.member_count; i++) {
        struct index_walk walk = {RECORD_ACCOUNT, GROUP_SESSION, .detail = payer.members[i].id};
        while (index_walk_next(keeper->vault, &walk))
            add_account(views, keeper, &payer, walk.name);
    }
    sort_listing(views, "level", "rule");
    return views;
}

static void record_reset(struct call *call)
{
    recorder_event(call->keeper->recorder, "budget_reset", &AUDIT_TEXT("owner", call->owner), 1);
}

static void route_budget_reset(struct call *call)
{
    char key[ACCOUNT_KEY_SIZE];
    text_format(key, sizeof key, OWNER_ACCOUNT_PREFIX "%s", call->owner);
    call_set_reply(call, 200, json_object());
    json_put(call->reply, "owner", json_label(call->owner));
    json_put(call->reply, "was_used",
             json_boolean(vault_has(call->keeper->vault, RECORD_ACCOUNT, slice_of(key))));
    if (call_begin_change(call, record_reset, NULL))
        ledger_reset(call->keeper->ledger, key, call_on_committed, call);
}

const struct route budget_routes[] = {
    {"DELETE", "/v1/budget", TAKES_OWNER | RECORDS | NEEDS_WRITE_LOCK | FOR_PROVISIONING,
     .handle = route_budget_reset, .tenancy = TENANCY_OWNER},
    {0},
};
