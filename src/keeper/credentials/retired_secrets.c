#include "keeper/credentials/retired_secrets.h"

#include "base/clock.h"
#include "keeper/core/groups.h"
#include "keeper/sessions/session.h"
#include "keeper/sessions/stored_profiles.h"
#include "vault/credential/credential.h"
#include "vault/sharing.h"

#define FORMAT_VERSION 1
#define MOST_VALUES 1024
#define MOST_BYTES ((size_t)2 << 20)
/* A session's start and a secret's end may have been read from two replicas' clocks. */
#define CLOCK_SKEW_MS MINUTE_MS

static json_t *values_of(const json_t *retired)
{
    return json_object_get(retired, "values");
}

static bool is_of(const json_t *object, const char *owner)
{
    return slice_is(slice_of(json_text(object, "owner")), owner);
}

/* Returns a record that the caller may change. A damaged one counts as values lost just now. */
static json_t *load(const struct vault *vault, const char *key)
{
    json_t *retired = NULL;
    enum record_state state = vault_get(vault, RECORD_RETIRED_SECRETS, slice_of(key), &retired);
    if (json_get_integer(retired, "version") == FORMAT_VERSION)
        return retired;
    json_decref(retired);
    retired = json_pack("{si s[]}", "version", FORMAT_VERSION, "values");
    if (state != RECORD_MISSING)
        json_put(retired, "lost_at", json_integer(clock_wall()));
    return retired;
}

struct addition {
    json_t *values;
    const char *owner;
    int64_t ended_at, expires_at;
};

static void add_value(void *context, enum rendered list, struct slice secret)
{
    struct addition addition = *(const struct addition *)context;
    if (list != RENDERED_SECRET)
        return;
    for (size_t i = 0; i < json_array_size(addition.values); i++) {
        const json_t *known = json_array_get(addition.values, i);
        if (!is_of(known, addition.owner) || !slice_is(secret, json_text(known, "secret")))
            continue;
        if (addition.ended_at != 0 && json_get_integer(known, "ended_at") > addition.ended_at)
            addition.ended_at = json_get_integer(known, "ended_at");
        if (json_get_integer(known, "expires_at") == 0)
            addition.expires_at = 0;
        (void)json_array_remove(addition.values, i);
        break;
    }
    json_t *value = json_object();
    json_put(value, "secret", json_stringn(secret.ptr, secret.len));
    json_put(value, "owner", json_string(addition.owner));
    json_put(value, "ended_at", json_integer(addition.ended_at));
    json_put(value, "expires_at", json_integer(addition.expires_at));
    json_push(addition.values, value);
}

static bool is_overfull(const json_t *values)
{
    size_t bytes = 0;
    for (size_t i = 0; i < json_array_size(values); i++)
        bytes += json_string_length(json_object_get(json_array_get(values, i), "secret"));
    return json_array_size(values) > MOST_VALUES || bytes > MOST_BYTES;
}

static bool has_expired(const json_t *value, int64_t now)
{
    int64_t expires_at = json_get_integer(value, "expires_at");
    return expires_at != 0 && expires_at < now;
}

/* A token that has expired is of no use to anyone, so those go first, and do not count as lost. */
static void make_room(json_t *retired, int64_t now)
{
    json_t *values = values_of(retired);
    while (is_overfull(values)) {
        size_t at = 0;
        while (at < json_array_size(values) && !has_expired(json_array_get(values, at), now))
            at++;
        if (at == json_array_size(values)) {
            at = 0;
            int64_t ended_at = json_get_integer(json_array_get(values, at), "ended_at");
            if (ended_at == 0 || ended_at > json_get_integer(retired, "lost_at"))
                json_put(retired, "lost_at", json_integer(ended_at != 0 ? ended_at : now));
        }
        (void)json_array_remove(values, at);
    }
}

static struct credential_key key_for(const char *name, const char *owner, enum lending lending)
{
    struct credential_key key = credential_key(name, owner);
    if (lending == LENT_TO_ALL)
        text_format(key.text, sizeof key.text, "%s", name);
    else if (lending == LENT_IN_TENANT)
        text_format(key.text, sizeof key.text, "%s/*%.*s", name, SLICE_ARG(owner_tenant(owner)));
    return key;
}

struct retired_key retired_secrets_key_split(const char *key)
{
    struct retired_key parts = {.lending = LENT_TO_NOBODY};
    parts.owner = credential_key_split(key, parts.name);
    if (strchr(key, '/') == NULL) {
        parts.lending = LENT_TO_ALL;
        parts.owner = "";
    } else if (parts.owner[0] == '*') {
        parts.lending = LENT_IN_TENANT;
        parts.owner = &parts.owner[1];
    }
    return parts;
}

/* Takes RETIRED, or NULL. Owners can have a shared key in common, and then the last change wins. */
static void set_change(struct write_batch *batch, const char *key, json_t *retired)
{
    bool is_shared = retired_secrets_key_split(key).lending != LENT_TO_NOBODY;
    for (size_t i = 0; is_shared && i < batch->count; i++) {
        struct vault_change *change = &batch->changes[i];
        if (change->kind == RECORD_RETIRED_SECRETS && strcmp(change->name, key) == 0) {
            json_decref((json_t *)change->record);
            change->record = retired;
            return;
        }
    }
    write_batch_add(batch, RECORD_RETIRED_SECRETS, key, retired);
    json_decref(retired);
}

static json_t *with_record(const struct vault *vault, const char *key, const char *owner,
                           const json_t *record, int64_t ended_at)
{
    int64_t now = clock_wall();
    json_t *retired = load(vault, key);
    struct addition addition = {values_of(retired), owner, ended_at,
                                json_get_integer(record, "expires_at")};
    for (size_t i = 0; i < json_array_size(addition.values); i++) {
        json_t *value = json_array_get(addition.values, i);
        if (json_get_integer(value, "ended_at") == 0)
            json_put(value, "ended_at", json_integer(now));
    }
    (void)!credential_render(record, false, add_value, &addition);
    make_room(retired, now);
    json_put(retired, "owner", json_string(owner));
    if (json_object_get(record, "hosts") != NULL)
        json_put(retired, "hosts", json_incref(json_object_get(record, "hosts")));
    return retired;
}

/* The secrets of a credential whose record does not open are lost with it. */
static void add_damaged(struct write_batch *batch, const struct vault *vault, const char *name,
                        const char *owner)
{
    struct credential_key key = key_for(name, owner, credential_lending(vault, name, owner));
    json_t *retired = load(vault, key.text);
    json_put(retired, "owner", json_string(owner));
    json_put(retired, "lost_at", json_integer(clock_wall()));
    set_change(batch, key.text, retired);
}

void retired_secrets_add_replaced(struct write_batch *batch, const struct vault *vault,
                                  const char *name, const char *owner, const json_t *record)
{
    struct credential_key key = key_for(name, owner, lending_of(record));
    bool has_sessions = vault_next(vault, RECORD_SESSION, &(struct table_cursor){0}) != NULL;
    if (record != NULL && has_sessions)
        set_change(batch, key.text, with_record(vault, key.text, owner, record, clock_wall()));
    else if (record != NULL && vault_has(vault, RECORD_RETIRED_SECRETS, slice_of(key.text)))
        set_change(batch, key.text, NULL);
    else if (has_sessions && vault_has(vault, RECORD_CREDENTIAL, slice_of(key.text)))
        add_damaged(batch, vault, name, owner);
}

void retired_secrets_add_source(struct write_batch *batch, const struct vault *vault,
                                const char *name, const char *owner, const json_t *record)
{
    struct credential_key key = key_for(name, owner, lending_of(record));
    int64_t ends_at = json_get_integer(record, "expires_at");
    set_change(batch, key.text, with_record(vault, key.text, owner, record, ends_at));
}

/* A secret that ended before this was never given to the family whose first session is FIRST. */
static int64_t family_start(const struct vault *vault, const json_t *first)
{
    return json_get_integer(first, "created_at") - (vault_is_shared(vault) ? CLOCK_SKEW_MS : 0);
}

static bool was_in_use_since(const json_t *value, int64_t start)
{
    int64_t ended_at = json_get_integer(value, "ended_at");
    return ended_at == 0 || ended_at >= start;
}

struct selection {
    const json_t *first; /* of the family */
    const char *name, *owner;
    bool may_borrow, secrets_only;
    int64_t start;
    render_item *add;
    void *context;
};

static bool may_have_sent(const struct selection *selection, const json_t *value)
{
    const char *holder = json_text(value, "owner");
    return is_of(value, selection->owner) ||
           (selection->may_borrow &&
            (holder == NULL ||
             !stored_profile_excludes(selection->first, selection->name, holder)));
}

static enum retired_secrets_state render_record(const struct vault *vault, const char *key,
                                                const struct selection *selection)
{
    json_t *retired = load(vault, key);
    const json_t *hosts = json_object_get(retired, "hosts");
    enum retired_secrets_state state = RETIRED_SECRETS_NONE;
    for (size_t i = 0; i < json_array_size(values_of(retired)); i++) {
        const json_t *value = json_array_get(values_of(retired), i);
        if (was_in_use_since(value, selection->start) && may_have_sent(selection, value)) {
            selection->add(selection->context, RENDERED_SECRET,
                           slice_of(json_text(value, "secret")));
            state = RETIRED_SECRETS_FOUND;
        }
    }
    for (size_t i = 0;
         state == RETIRED_SECRETS_FOUND && !selection->secrets_only && i < json_array_size(hosts);
         i++)
        selection->add(selection->context, RENDERED_DESTINATION,
                       slice_of(json_string_value(json_array_get(hosts, i))));
    bool is_anothers = json_text(retired, "owner") != NULL && !is_of(retired, selection->owner);
    if (json_get_integer(retired, "lost_at") >= selection->start &&
        (selection->may_borrow || !is_anothers))
        state = RETIRED_SECRETS_LOST;
    json_decref(retired);
    return state;
}

enum retired_secrets_state retired_secrets_render(const struct vault *vault, const json_t *first,
                                                  const char *name, bool secrets_only,
                                                  render_item *add, void *context)
{
    const json_t *may_borrow = json_object_get(json_object_get(first, "may_borrow"), name);
    const struct selection selection = {.first = first,
                                        .name = name,
                                        .owner = json_text(first, "owner"),
                                        .may_borrow = json_is_true(may_borrow),
                                        .secrets_only = secrets_only,
                                        .start = family_start(vault, first),
                                        .add = add,
                                        .context = context};
    if (may_borrow == NULL)
        return RETIRED_SECRETS_NONE;
    enum retired_secrets_state state = RETIRED_SECRETS_NONE;
    for (enum lending lending = 0; lending < LENDING_COUNT; lending++) {
        struct credential_key key = key_for(name, selection.owner, lending);
        enum retired_secrets_state found = render_record(vault, key.text, &selection);
        if (state == RETIRED_SECRETS_NONE || found == RETIRED_SECRETS_LOST)
            state = found;
    }
    return state;
}

static int64_t find_start_in(const struct vault *vault, struct index_walk walk, const char *name,
                             int64_t now)
{
    int64_t start = now + 1;
    for (bool is_read = false; !is_read && index_walk_next(vault, &walk);) {
        json_t *session = NULL;
        (void)vault_get(vault, RECORD_SESSION, slice_of(walk.name), &session);
        is_read = session_standing(session, walk.live_at) == REASON_NONE &&
                  json_object_get(json_object_get(session, "may_borrow"), name) != NULL;
        if (is_read)
            start = family_start(vault, session);
        json_decref(session);
    }
    return start;
}

/* Returns the start of the oldest live family that reads the record KEY, or a time after NOW. */
static int64_t find_start(const struct vault *vault, const char *key, int64_t now)
{
    static const char *const readers[LENDING_COUNT] = {GROUP_OWNER, GROUP_TENANT, GROUP_USERS};
    struct retired_key parts = retired_secrets_key_split(key);
    struct index_walk walk = {RECORD_SESSION, readers[parts.lending],
                              parts.lending == LENT_TO_ALL ? parts.name : parts.owner,
                              .live_at = now - CLOCK_SKEW_MS};
    return find_start_in(vault, walk, parts.name, now);
}

void retired_secrets_prune(struct write_batch *batch, const struct vault *vault, const char *key,
                           int64_t now)
{
    int64_t start = find_start(vault, key, now);
    json_t *retired = load(vault, key);
    json_t *values = values_of(retired);
    size_t count = json_array_size(values);
    for (size_t i = count; i > 0; i--) {
        if (!was_in_use_since(json_array_get(values, i - 1), start))
            (void)json_array_remove(values, i - 1);
    }
    bool is_damaged = json_text(retired, "owner") == NULL;
    if (json_array_size(values) == 0 && json_get_integer(retired, "lost_at") < start)
        write_batch_add(batch, RECORD_RETIRED_SECRETS, key, NULL);
    else if (json_array_size(values) < count || is_damaged)
        write_batch_add(batch, RECORD_RETIRED_SECRETS, key, retired);
    json_decref(retired);
}
