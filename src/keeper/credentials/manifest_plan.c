#include "keeper/credentials/manifest_plan.h"

#include "keeper/core/groups.h"
#include "keeper/credentials/manifest.h"
#include "keeper/credentials/provision.h"
#include "keeper/credentials/renewer.h"
#include "vault/credential/guard.h"
#include "vault/credential/lending.h"
#include "vault/credential/token.h"

#include <sodium.h>

#define MARK "manifest"
#define MARK_VERSION 1

const struct shelf_info shelves[SHELF_COUNT] = {
    [SHELF_CLIENTS] = {"clients", "client", RECORD_CLIENT},
    [SHELF_CREDENTIALS] = {"credentials", "credential", RECORD_CREDENTIAL},
    [SHELF_GUARDS] = {"guards", "guard", RECORD_GUARD},
};

struct entry {
    enum shelf shelf;
    const char *name, *owner;
    struct credential_key key;
    json_t *request; /* without the name and the owner */
};

/* Takes VALUE. */
static json_t *digest_of(json_t *value)
{
    uint8_t digest[crypto_generichash_BYTES];
    struct buf text = {.secret = true};
    json_write(&text, value, JSON_COMPACT | JSON_SORT_KEYS);
    ENSURE(value != NULL && !text.failed);
    crypto_generichash(digest, sizeof digest, (const uint8_t *)buf_text(&text), buf_len(&text),
                       NULL, 0);
    buf_free(&text);
    json_decref(value);
    return json_bytes(slice_make(digest, sizeof digest));
}

static const json_t *mark_of(const json_t *record, const char *member)
{
    return json_object_get(json_object_get(record, MARK), member);
}

const char *manifest_of(const json_t *record)
{
    return json_string_value(mark_of(record, "name"));
}

/*
 * Brings a record into the plan, if KEY names one. A damaged record is an empty object. This
 * manifest's own are left out of `after`, so that each one it no longer lists is removed.
 */
static void load(struct manifest_plan *plan, enum shelf shelf, const char *key)
{
    json_t *record = NULL;
    if (key == NULL || json_object_get(plan->before[shelf], key) != NULL ||
        vault_get(plan->keeper->vault, shelves[shelf].kind, slice_of(key), &record) ==
            RECORD_MISSING)
        return;
    record = record != NULL ? record : json_object();
    ENSURE(json_object_set_new_nocheck(plan->before[shelf], key, record) == 0);
    if (!slice_is(slice_of(manifest_of(record)), plan->name))
        ENSURE(json_object_set_nocheck(plan->after[shelf], key, record) == 0);
}

static void load_group(struct manifest_plan *plan, enum shelf shelf, const char *group,
                       const char *detail)
{
    for (struct index_walk walk = {shelves[shelf].kind, group, .detail = detail};
         index_walk_next(plan->keeper->vault, &walk);)
        load(plan, shelf, walk.name);
}

/* Loads the users of each of CLIENTS that the plan changes. */
static void load_users(struct manifest_plan *plan, json_t *clients)
{
    for (void *at = json_object_iter(clients); at != NULL;
         at = json_object_iter_next(clients, at)) {
        const char *name = json_object_iter_key(at);
        if (json_object_get(plan->before[SHELF_CLIENTS], name) !=
            json_object_get(plan->after[SHELF_CLIENTS], name))
            load_group(plan, SHELF_CREDENTIALS, GROUP_CLIENT, name);
    }
}

/* Loads the records that ENTRY replaces, uses or could conflict with. */
static void load_for_entry(struct manifest_plan *plan, const struct entry *entry)
{
    if (entry->shelf == SHELF_CLIENTS) {
        load(plan, SHELF_CLIENTS, entry->key.text);
        return;
    }
    load(plan, SHELF_CREDENTIALS, entry->key.text);
    load(plan, SHELF_GUARDS, entry->key.text);
    load(plan, SHELF_CLIENTS, json_text(entry->request, "client"));
    struct credential_key lent = lending_key(lending_of(entry->request), entry->name, entry->owner);
    load_group(plan, SHELF_CREDENTIALS, GROUP_LENDERS, lent.text);
}

static const json_t *registration_of(const struct manifest_plan *plan, const json_t *credential)
{
    return json_object_get(plan->after[SHELF_CLIENTS], json_text(credential, "client"));
}

/* The provider has retired the manifest's refresh token, if it has given another in its place. */
static void keep_rotated_token(struct manifest_plan *plan, const struct entry *entry,
                               json_t *record, json_t *old)
{
    json_t *newest = json_incref(old);
    plan->must_wait |= renewer_is_busy(plan->keeper, entry->name, entry->owner);
    renewer_update(plan->keeper, entry->name, entry->owner, VERSION_NEWEST, &newest);
    json_t *token = json_object_get(newest, "refresh_token");
    if (token != NULL && !json_equal(token, json_object_get(record, "refresh_token"))) {
        json_put(record, "refresh_token", json_incref(token));
        (void)json_object_del(record, "secret");
        (void)json_object_del(record, "expires_at");
    }
    json_decref(newest);
}

static void succeed(struct manifest_plan *plan, const struct entry *entry, json_t *record,
                    json_t *old)
{
    if (json_text(record, "refresh_token") != NULL) {
        json_t *grant = digest_of(
            json_pack("[ss]", json_text(record, "refresh_token"), json_text(record, "token_url")));
        json_put(json_object_get(record, MARK), "grant", grant);
        if (json_equal(grant, mark_of(old, "grant")))
            keep_rotated_token(plan, entry, record, old);
    }
    json_t *current = json_incref(old);
    if (old != NULL)
        renewer_update(plan->keeper, entry->name, entry->owner, VERSION_IN_USE, &current);
    credential_succeed(record, current);
    json_decref(current);
}

static json_t *make_record(const struct manifest_plan *plan, const struct entry *entry,
                           struct error *error)
{
    const json_t *request = entry->request;
    if (entry->shelf == SHELF_CLIENTS)
        return provision_client(request, plan->largest_secret, error);
    if (entry->shelf == SHELF_GUARDS)
        return guard_make(request, plan->largest_secret, error);
    return provision_credential(request, registration_of(plan, request), plan->largest_secret,
                                error);
}

static bool plan_entry(struct manifest_plan *plan, const struct entry *entry, struct error *error)
{
    json_t *after = plan->after[entry->shelf];
    json_t *old = json_object_get(plan->before[entry->shelf], entry->key.text);
    const char *holder = manifest_of(json_object_get(after, entry->key.text));
    if (holder != NULL)
        return strcmp(holder, plan->name) == 0
                   ? FAIL(error, "it is listed twice: remove one")
                   : FAIL(error, "it belongs to the manifest '%s': remove it from one", holder);
    /* A credential is sealed with its registration's endpoint, so that is part of the entry. */
    json_t *digest = digest_of(json_pack(
        "[Os?]", entry->request, json_text(registration_of(plan, entry->request), "token_url")));
    bool is_unchanged = json_equal(digest, mark_of(old, "entry"));
    json_t *record = is_unchanged ? json_incref(old) : make_record(plan, entry, error);
    plan->unchanged += is_unchanged;
    if (record != NULL && !is_unchanged) {
        json_put(
            record, MARK,
            json_pack("{si ss sO}", "version", MARK_VERSION, "name", plan->name, "entry", digest));
        if (entry->shelf == SHELF_CREDENTIALS)
            succeed(plan, entry, record, old);
    }
    if (record != NULL)
        json_put(after, entry->key.text, record);
    json_decref(digest);
    return record != NULL;
}

static bool identify(struct entry *entry, const json_t *item, struct error *error)
{
    const json_t *owner = json_object_get(item, "owner");
    entry->name = json_text(item, "name");
    entry->owner = json_is_string(owner) ? json_string_value(owner) : "";
    if (entry->name == NULL)
        return FAIL(error, "it needs a name");
    if (owner != NULL && entry->shelf == SHELF_CLIENTS)
        return FAIL(error, "a client registration has no owner");
    if (!credential_check_name(entry->name, error) ||
        (owner != NULL && !owner_check(entry->owner, error)))
        return false;
    entry->key = credential_key(entry->name, entry->owner);
    if (entry->shelf == SHELF_CLIENTS)
        text_format(entry->key.text, sizeof entry->key.text, "%s", entry->name);
    return true;
}

static bool plan_shelf(struct manifest_plan *plan, enum shelf shelf, const json_t *items,
                       struct error *error)
{
    load_group(plan, shelf, GROUP_MANIFEST, plan->name);
    for (size_t i = 0; i < json_array_size(items); i++) {
        struct entry entry = {.shelf = shelf};
        if (!identify(&entry, json_array_get(items, i), error))
            return FAIL(error, "entry %zu of %s: %s", i + 1, shelves[shelf].section, error->text);
        entry.request = json_copy(json_array_get(items, i));
        (void)json_object_del(entry.request, "name");
        (void)json_object_del(entry.request, "owner");
        load_for_entry(plan, &entry);
        bool ok = plan_entry(plan, &entry, error);
        json_decref(entry.request);
        if (!ok)
            return FAIL(error, "%s '%s': %s", shelves[shelf].noun, entry.name, error->text);
    }
    return true;
}

/* LENDERS has the lending_key of each that is shared, so far. */
static bool check_credential(const struct manifest_plan *plan, const char *key,
                             const json_t *record, json_t *lenders, struct error *error)
{
    char name[CREDENTIAL_NAME_SIZE];
    const char *client = json_text(record, "client");
    const json_t *registration = registration_of(plan, record);
    const char *owner = credential_key_split(key, name);
    struct credential_key lent = lending_key(lending_of(record), name, owner);
    if (json_object_get(plan->after[SHELF_GUARDS], key) != NULL)
        return FAIL(error, "a credential and a guard would both be '%s': rename one", name);
    if (registration != json_object_get(plan->before[SHELF_CLIENTS], client) &&
        !registration_suits(registration, record))
        return FAIL(error, "credential '%s' uses client '%s' as it is now: remove it first", name,
                    client);
    if (lending_of(record) == LENT_TO_NOBODY)
        return true;
    if (!lending_check_owner(record, owner, error))
        return FAIL(error, "credential '%s': %s", name, error->text);
    if (json_object_get(lenders, lent.text) != NULL)
        return FAIL(error, "two owners would share a credential '%s': let only one", name);
    return json_object_set_new_nocheck(lenders, lent.text, json_true()) == 0;
}

static bool check_credentials(const struct manifest_plan *plan, struct error *error)
{
    json_t *all = plan->after[SHELF_CREDENTIALS];
    json_t *lenders = json_object();
    void *at = json_object_iter(all);
    while (at != NULL && check_credential(plan, json_object_iter_key(at),
                                          json_object_iter_value(at), lenders, error))
        at = json_object_iter_next(all, at);
    json_decref(lenders);
    return at == NULL;
}

/* Counts the owner's guards that the plan has not loaded, and therefore leaves alone. */
static json_int_t count_other_guards(const struct manifest_plan *plan, const char *owner)
{
    json_int_t count = 0;
    for (struct index_walk walk = {RECORD_GUARD, GROUP_OWNER, .detail = owner};
         index_walk_next(plan->keeper->vault, &walk);)
        count += json_object_get(plan->before[SHELF_GUARDS], walk.name) == NULL;
    return count;
}

static bool check_guards(const struct manifest_plan *plan, struct error *error)
{
    json_t *all = plan->after[SHELF_GUARDS];
    json_t *counts = json_object();
    json_int_t count = 0;
    for (void *at = json_object_iter(all); at != NULL && count <= MOST_GUARDS;
         at = json_object_iter_next(all, at)) {
        char name[CREDENTIAL_NAME_SIZE];
        const char *owner = credential_key_split(json_object_iter_key(at), name);
        count = json_get_integer(counts, owner);
        count = (count > 0 ? count : count_other_guards(plan, owner)) + 1;
        ENSURE(json_object_set_new_nocheck(counts, owner, json_integer(count)) == 0);
    }
    json_decref(counts);
    return count <= MOST_GUARDS ||
           FAIL(error, "an owner can have %d guarded values: remove some", MOST_GUARDS);
}

bool manifest_plan_make(struct manifest_plan *plan, const json_t *body, struct error *error)
{
    static const struct json_member members[] = {
        {"version", JSON_INTEGER, true},    {"name", JSON_STRING, false},
        {"credentials", JSON_ARRAY, false}, {"guards", JSON_ARRAY, false},
        {"clients", JSON_ARRAY, false},
    };
    plan->name = json_text(body, "name") != NULL ? json_text(body, "name") : "default";
    if (!json_check(body, members, COUNT_OF(members), error))
        return false;
    if (json_get_integer(body, "version") != MANIFEST_VERSION)
        return FAIL(error, "this vaultproxy reads only version %d", MANIFEST_VERSION);
    if (!credential_check_name(plan->name, error))
        return FAIL(error, "a manifest is named like a credential, and %s", error->text);
    for (enum shelf shelf = 0; shelf < SHELF_COUNT; shelf++) {
        plan->before[shelf] = json_object();
        plan->after[shelf] = json_object();
    }
    for (enum shelf shelf = 0; shelf < SHELF_COUNT; shelf++) {
        if (!plan_shelf(plan, shelf, json_object_get(body, shelves[shelf].section), error))
            return false;
    }
    load_users(plan, plan->before[SHELF_CLIENTS]);
    load_users(plan, plan->after[SHELF_CLIENTS]);
    return check_credentials(plan, error) && check_guards(plan, error);
}

void manifest_plan_free(struct manifest_plan *plan)
{
    for (enum shelf shelf = 0; shelf < SHELF_COUNT; shelf++) {
        json_decref(plan->before[shelf]);
        json_decref(plan->after[shelf]);
    }
}

bool manifest_was_applied(const struct vault *vault)
{
    bool found = false;
    for (enum shelf shelf = 0; shelf < SHELF_COUNT; shelf++)
        found |= index_has(vault, (struct index_walk){shelves[shelf].kind, .group = GROUP_APPLIED});
    return found;
}
