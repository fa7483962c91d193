/* Shows and resets what budgets have used. */
#include "keeper/api/listing.h"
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
    const struct rule *found = profile != NULL && name->rule < profile->rules.count
                                   ? &profile->rules.rules[name->rule]
                                   : NULL;
    const char *title = found != NULL ? found->name : NULL;
    if (name->is_of_tokens && found != NULL && found->budget != NULL && found->budget->pool != NULL)
        title = found->budget->pool;
    json_t *rule = json_label(title);
    profile_free(profile);
    json_decref(session);
    return rule;
}

static json_t *describe_account(const struct keeper *keeper, const char *key,
                                const struct account_name *name)
{
    const struct account_level_info *level = &account_levels[name->level];
    json_t *record = NULL;
    json_t *view = json_object();
    bool is_found = ledger_get(keeper->ledger, key, &record) == RECORD_FOUND;
    json_put(view, "level", json_string(level->word));
    json_put(view, "session",
             level->is_of_session ? json_stringn(name->holder.ptr, name->holder.len) : json_null());
    json_put(view, "rule",
             name->level == ACCOUNT_OF_RULE ? name_rule(keeper->vault, name) : json_null());
    json_put(view, "state", json_string(is_found ? "ok" : "damaged"));
    if (is_found)
        account_describe(record, clock_wall(), view);
    json_decref(record);
    return view;
}

static bool have_same(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

/* Shows TOKENS, which it takes, as part of the same budget's view, if there is one. */
static void add_tokens(json_t *views, json_t *tokens)
{
    if (json_object_get(tokens, "resets_at") != NULL)
        json_put(tokens, "tokens_reset_at", json_incref(json_object_get(tokens, "resets_at")));
    for (size_t i = 0; i < json_array_size(views); i++) {
        json_t *view = json_array_get(views, i);
        if (!have_same(view, tokens, "level") || !have_same(view, tokens, "session") ||
            !have_same(view, tokens, "rule") || !have_same(view, tokens, "state"))
            continue;
        if (json_object_size(json_object_get(view, "limits")) > 0)
            (void)json_object_del(tokens, "resets_at");
        (void)json_object_del(tokens, "rate");
        ENSURE(json_object_update_recursive(view, tokens) == 0);
        json_decref(tokens);
        return;
    }
    json_push(views, tokens);
}

static void add_account(json_t *views, const struct keeper *keeper, const struct payer *payer,
                        const char *key)
{
    struct account_name name;
    if (!vault_has(keeper->vault, RECORD_ACCOUNT, slice_of(key)) ||
        !account_name_parse(slice_of(key), &name) || !payer_holds(payer, &name))
        return;
    if (name.is_of_tokens)
        add_tokens(views, describe_account(keeper, key, &name));
    else
        json_push(views, describe_account(keeper, key, &name));
}

json_t *describe_budgets(const struct keeper *keeper, const char *session)
{
    json_t *views = json_array();
    struct payer payer;
    (void)payer_load(keeper->vault, slice_of(session), &payer);
    struct account_key tenant = account_key(ACCOUNT_OF_TENANT, owner_tenant(payer.owner));
    struct account_key owner = account_key(ACCOUNT_OF_OWNER, slice_of(payer.owner));
    add_account(views, keeper, &payer, tenant.text);
    add_account(views, keeper, &payer, owner.text);
    struct account_key tenant_tokens = account_key_of_tokens(tenant.text);
    struct account_key owner_tokens = account_key_of_tokens(owner.text);
    add_account(views, keeper, &payer, tenant_tokens.text);
    add_account(views, keeper, &payer, owner_tokens.text);
    /* A walk is in the order of the keys, which puts the accounts of tokens last. */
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

static void record_tenant_reset(struct call *call)
{
    recorder_event(call->keeper->recorder, "budget_reset", &AUDIT_TEXT("tenant", call->item), 1);
}

static void reset(struct call *call, enum account_level level, const char *holder,
                  call_step *record)
{
    struct account_key key = account_key(level, slice_of(holder));
    call_set_reply(call, 200, json_object());
    json_put(call->reply, account_levels[level].word, json_label(holder));
    json_put(call->reply, "was_used",
             json_boolean(vault_has(call->keeper->vault, RECORD_ACCOUNT, slice_of(key.text))));
    if (call_begin_change(call, record, NULL))
        ledger_reset(call->keeper->ledger, key.text, call_on_committed, call);
}

static void route_budget_reset(struct call *call)
{
    reset(call, ACCOUNT_OF_OWNER, call->owner, record_reset);
}

static void route_tenant_budget_reset(struct call *call)
{
    struct error error;
    if (control_token_check_tenant(call->item, &error))
        reset(call, ACCOUNT_OF_TENANT, call->item, record_tenant_reset);
    else
        call_refuse(call, 400, "bad_request", error.text);
}

const struct route budget_routes[] = {
    {"DELETE", "/v1/budget", TAKES_OWNER | RECORDS | NEEDS_WRITE_LOCK | FOR_PROVISIONING,
     .handle = route_budget_reset, .tenancy = TENANCY_OWNER},
    /* A tenant's token may not reset the budget that binds it, so this has no tenancy. */
    {"DELETE", "/v1/tenants/*/budget", RECORDS | NEEDS_WRITE_LOCK | FOR_PROVISIONING,
     .handle = route_tenant_budget_reset},
    {0},
};
