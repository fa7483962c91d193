#include "keeper/budgets/payer.h"

#include "base/clock.h"

const struct account_level_info account_levels[ACCOUNT_LEVEL_COUNT] = {
    [ACCOUNT_OF_TENANT] = {"tenant/", "tenant", .is_of_session = false},
    [ACCOUNT_OF_OWNER] = {"owner/", "owner", .is_of_session = false},
    [ACCOUNT_OF_SESSION] = {"session/", "profile", .is_of_session = true},
    [ACCOUNT_OF_RULE] = {"rule/", "rule", .is_of_session = true},
};

struct account_key account_key(enum account_level level, struct slice holder)
{
    struct account_key key;
    text_format(key.text, sizeof key.text, "%s%.*s", account_levels[level].prefix,
                SLICE_ARG(holder));
    return key;
}

struct account_key account_key_of_tokens(const char *key)
{
    struct account_key tokens;
    text_format(tokens.text, sizeof tokens.text, IPC_TOKEN_ACCOUNT "%s", key);
    return tokens;
}

bool account_name_parse(struct slice key, struct account_name *name)
{
    bool is_of_tokens = slice_take_prefix(&key, IPC_TOKEN_ACCOUNT);
    enum account_level level = 0;
    while (level < ACCOUNT_LEVEL_COUNT && !slice_take_prefix(&key, account_levels[level].prefix))
        level++;
    *name = (struct account_name){.level = level, .holder = key, .is_of_tokens = is_of_tokens};
    if (level != ACCOUNT_OF_RULE)
        return level != ACCOUNT_LEVEL_COUNT;
    name->holder = slice_cut(&key, '/');
    return slice_to_number(key, UINT32_MAX, &name->rule) &&
           (key.len == 1 || !slice_starts(key, "0"));
}

static void add_member(struct payer *payer, struct slice id, const json_t *session)
{
    ENSURE(payer->member_count < COUNT_OF(payer->members));
    text_format(payer->members[payer->member_count].id, SESSION_ID_SIZE, "%.*s", SLICE_ARG(id));
    payer->members[payer->member_count++].rule_count =
        (uint64_t)json_get_integer(session, "rule_count");
}

enum reason payer_load(const struct vault *vault, struct slice id, struct payer *payer)
{
    struct session_record session;
    enum reason standing = session_open(vault, id, clock_wall(), &session);
    *payer = (struct payer){0};
    if (standing != REASON_SESSION_INVALID) {
        const json_t *ids = json_object_get(session.json, "ancestors");
        text_format(payer->owner, sizeof payer->owner, "%s", session.owner);
        payer->expires_at = session.expires_at;
        add_member(payer, id, session.json);
        for (size_t i = 0; i < json_array_size(ids); i++)
            add_member(payer, slice_of(json_string_value(json_array_get(ids, i))),
                       json_array_get(session.family.ancestors, i));
    }
    session_close(&session);
    return standing;
}

bool payer_holds(const struct payer *payer, const struct account_name *name)
{
    if (name->level == ACCOUNT_OF_TENANT)
        return name->holder.len > 0 && slice_equal(name->holder, owner_tenant(payer->owner));
    if (name->level == ACCOUNT_OF_OWNER)
        return payer->member_count > 0 && slice_is(name->holder, payer->owner);
    for (size_t i = 0; i < payer->member_count; i++) {
        if (slice_is(name->holder, payer->members[i].id))
            return name->level == ACCOUNT_OF_SESSION || name->rule < payer->members[i].rule_count;
    }
    return false;
}
