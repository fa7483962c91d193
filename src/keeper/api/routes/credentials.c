/* Stores, lists, refreshes and removes credentials. */
#include "keeper/api/routes/routes.h"
#include "keeper/credentials/announce.h"
#include "keeper/credentials/provider.h"
#include "keeper/credentials/provision.h"
#include "keeper/credentials/renewer.h"
#include "keeper/credentials/retired_secrets.h"
#include "keeper/credentials/usage.h"
#include "keeper/halts/halts.h"
#include "vault/credential/guard.h"
#include "vault/credential/token.h"
#include "vault/fetch/url.h"

#include <errno.h>
#include <unistd.h>

/* This stands in for limits.secret_size when the policy cannot be read. */
#define DEFAULT_SECRET_SIZE 65536
#define SHORTEST_DISTINCT_SECRET 8

void credential_state_free(void *pointer)
{
    struct credential_state *state = pointer;
    json_decref(state->replaced);
    json_decref(state->revoked);
}

static json_t *call_describe_credential(const struct call *call, const char *name,
                                        const char *owner, const json_t *record)
{
    json_t *view = credential_describe(name, owner, record, clock_wall());
    const char *failure = renewer_failure(call->keeper, name, owner);
    int64_t used_at = usage_last(call->keeper->usage, name, owner);
    if (record == NULL)
        return view;
    if (failure != NULL && slice_is(slice_of(json_text(view, "state")), "ok"))
        json_put(view, "state", json_string("failing"));
    json_put(view, "last_error", json_label(failure));
    json_put(view, "last_used_at", used_at != 0 ? json_time(used_at) : json_null());
    return view;
}

/* As credential_get, with the token that is in use. */
static enum record_state get_current(const struct call *call, const char *name, const char *owner,
                                     json_t **record)
{
    enum record_state state = credential_get(call->keeper->vault, name, owner, record);
    renewer_update(call->keeper, name, owner, VERSION_IN_USE, record);
    return state;
}

static json_t *describe_listed(const struct call *call, enum record_kind kind, const char *key)
{
    char name[CREDENTIAL_NAME_SIZE];
    const char *owner = credential_key_split(key, name);
    json_t *record = NULL;
    json_t *view = NULL;
    if (call->owner[0] != '\0' && strcmp(owner, call->owner) != 0)
        return NULL;
    if (kind == RECORD_GUARD) {
        (void)guard_get(call->keeper->vault, name, owner, &record);
        view = guard_describe(name, owner, record);
    } else {
        (void)get_current(call, name, owner, &record);
        view = call_describe_credential(call, name, owner, record);
    }
    json_decref(record);
    return view;
}

void call_list(const struct call *call, enum record_kind kind, json_t *listing)
{
    for (struct index_walk walk = {kind, GROUP_OWNER, .detail = call->owner};
         index_walk_next(call->keeper->vault, &walk);)
        json_push(listing, describe_listed(call, kind, walk.name));
}

static void route_credential_list(struct call *call)
{
    struct listing listing = listing_begin(call);
    struct index_walk walk = tenancy_walk(call, RECORD_CREDENTIAL, call->owner);
    if (call->local)
        walk = (struct index_walk){RECORD_CREDENTIAL, GROUP_LOCAL, .detail = call_tenant(call)};
    struct index_walk walks[] = {walk, walk};
    walks[1].kind = RECORD_GUARD;
    listing_add_groups(&listing, walks, COUNT_OF(walks), describe_listed);
    if (listing_end(&listing))
        call_finish(call);
}

static void record_change(struct call *call)
{
    record_credential(call->keeper, call->reply,
                      call->body != NULL ? "credential_put" : "credential_remove");
}

const json_t *call_keep_replaced(struct call *call, const char *name, const char *owner)
{
    struct credential_state *state = call->state;
    struct credential_key key = credential_key(name, owner);
    json_t *record = NULL;
    if (state->replaced == NULL)
        state->replaced = json_object();
    if (get_current(call, name, owner, &record) == RECORD_FOUND)
        json_put(state->replaced, key.text, record);
    return record;
}

void call_announce_credential(struct call *call, const char *name, const char *owner,
                              const json_t *view)
{
    const struct credential_state *state = call->state;
    struct credential_key key = credential_key(name, owner);
    announce_credential(call->keeper, name, owner, json_object_get(state->replaced, key.text),
                        view);
}

static void announce_change(struct call *call)
{
    call_announce_credential(call, call->item, call->owner,
                             call->body != NULL ? call->reply : NULL);
}

/* RECORD is NULL to remove the credential. */
static void commit(struct call *call, const json_t *old, const json_t *record)
{
    struct vault *vault = call->keeper->vault;
    struct write_batch batch = {0};
    credential_add_changes(&batch, vault, call->item, call->owner, record);
    retired_secrets_add_replaced(&batch, vault, call->item, call->owner, old);
    (record != NULL ? call_commit : call_withdraw)(call, batch.changes, batch.count, record_change,
                                                   announce_change);
    write_batch_free(&batch);
}

uint64_t call_secret_size(const struct call *call)
{
    struct error ignored;
    const struct config *config = keeper_config(call->keeper, &ignored);
    return config != NULL ? config->limits.secret_size : DEFAULT_SECRET_SIZE;
}

static json_t *make_record(struct call *call, struct error *error)
{
    json_t *registration = NULL;
    if (!credential_check_name(call->item, error))
        return NULL;
    const char *client = json_text(call->body, "client");
    if (client != NULL && tenancy_shows_record(call, RECORD_CLIENT, client))
        (void)vault_get(call->keeper->vault, RECORD_CLIENT, slice_of(client), &registration);
    /* A tenant's token lends only within its tenant. */
    if (call_has_tenant(call) && lending_of(call->body) == LENT_TO_ALL)
        json_put(call->body, "tenant", json_string(call_tenant(call)));
    json_t *record = provision_credential(call->body, registration, call_secret_size(call), error);
    json_decref(registration);
    return record;
}

/* If two owners shared one name, chance would decide whose credential a session borrows. */
static bool check_sole_lender(const struct call *call, const json_t *record, struct error *error)
{
    char lender[OWNER_SIZE];
    if (lending_of(record) == LENT_TO_NOBODY ||
        !credential_lender(call->keeper->vault, lending_of(record), call->item, call->owner,
                           lender) ||
        strcmp(lender, call->owner) == 0)
        return true;
    return FAIL(error,
                "a credential '%s' (%s%s) is shared already: remove it, or put it again unshared",
                call->item, lender[0] != '\0' ? "of owner " : "with no owner", lender);
}

static void warn_of_plain_urls(struct call *call, const json_t *record)
{
    static const char *const urls[] = {"token_url", "revoke_url"};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        if (slice_starts_nocase(slice_of(json_text(record, urls[i])), "http://"))
            call_warn(call, "secrets will travel to %s unencrypted", json_text(record, urls[i]));
    }
}

/* An unreadable file is not an error, since it may be mounted later. */
static void warn_of_unreadable_files(struct call *call, const json_t *record)
{
    size_t cursor = 0;
    for (const char *member; (member = kind_next_member(MEMBER_PATH, &cursor)) != NULL;) {
        const char *path = json_text(record, member);
        if (path != NULL && access(path, R_OK) != 0)
            call_warn(call, "cannot read %s: %s; requests that need it fail until it can be read",
                      path, strerror(errno));
    }
}

void call_warn_of_risks(struct call *call, const json_t *record)
{
    struct slice secret = slice_of(json_text(record, "secret"));
    if (secret.len > 0 && secret.len < SHORTEST_DISTINCT_SECRET)
        call_warn(call,
                  "the secret is shorter than %d bytes, and will be masked wherever those bytes "
                  "appear in a reply",
                  SHORTEST_DISTINCT_SECRET);
    const json_t *hosts = json_object_get(record, "hosts");
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const char *host = json_string_value(json_array_get(hosts, i));
        if (slice_starts(slice_of(host), "http://"))
            call_warn(call, "the secret will travel to %s unencrypted", host);
    }
    warn_of_plain_urls(call, record);
    warn_of_unreadable_files(call, record);
}

static void store(struct call *call, json_t *record)
{
    struct credential_key key = credential_key(call->item, call->owner);
    bool exists = vault_has(call->keeper->vault, RECORD_CREDENTIAL, slice_of(key.text));
    const json_t *old = call_keep_replaced(call, call->item, call->owner);
    credential_succeed(record, old);
    call_set_reply(call, exists ? 200 : 201,
                   credential_describe(call->item, call->owner, record, clock_wall()));
    json_put(call->reply, "replaced", json_boolean(exists));
    json_put(call->reply, "warnings", json_array());
    call_warn_of_risks(call, record);
    commit(call, old, record);
}

static void route_credential_put(struct call *call)
{
    struct error error;
    json_t *record = make_record(call, &error);
    if (record == NULL || !lending_check_owner(record, call->owner, &error))
        call_refuse(call, 400, "bad_request", error.text);
    else if (guard_exists(call->keeper->vault, call->item, call->owner))
        call_refuse(call, 409, "name_taken",
                    "a guard has that name: choose another, or remove the guard");
    else if (!check_sole_lender(call, record, &error))
        call_refuse(call, 409, "already_shared", error.text);
    else
        store(call, record);
    json_decref(record);
}

/* Gets the credential that the call names, or NULL if it is damaged. Refuses if there is none. */
static bool call_find_credential(struct call *call, json_t **record)
{
    struct error error;
    if (!credential_check_name(call->item, &error)) {
        call_refuse(call, 400, "bad_request", error.text);
        return false;
    }
    if (get_current(call, call->item, call->owner, record) != RECORD_MISSING)
        return true;
    error_format(&error, "there is no credential '%s' %s%s: see `vaultctl list`", call->item,
                 call->owner[0] != '\0' ? "of owner " : "without an owner", call->owner);
    call_refuse(call, 404, "no_such_credential", error.text);
    return false;
}

static void route_credential_remove(struct call *call)
{
    json_t *record = NULL;
    if (!call->revoke && guard_exists(call->keeper->vault, call->item, call->owner)) {
        call_remove_guard(call);
        return;
    }
    if (!call_find_credential(call, &record))
        return;
    if (call->revoke && !provider_can_revoke(call->keeper->vault, record)) {
        call_refuse(call, 409, "not_revocable",
                    "this credential has no revocation endpoint, so nothing was removed: revoke it "
                    "at its provider, and remove it without revoking");
    } else if (!call->revoke || call_has_revoked(call, call->item)) {
        call_set_reply(call, 200, call_describe_credential(call, call->item, call->owner, record));
        json_put(call->reply, "state", json_string("removed"));
        json_put(call->reply, "revoked", json_boolean(call->revoke));
        commit(call, call_keep_replaced(call, call->item, call->owner), NULL);
    }
    json_decref(record);
}

static void on_refreshed(void *context, bool replaced)
{
    (void)replaced; /* A pushed credential is renewed by being replaced. */
    struct call *call = tag_check(context, CALL_TAG);
    const char *failure = renewer_failure(call->keeper, call->item, call->owner);
    json_t *record = NULL;
    struct error error;
    if (!call_find_credential(call, &record))
        return;
    if (failure != NULL) {
        bool is_dead = credential_needs_login(record, clock_wall());
        error_format(&error, "credential '%s' %s: %s", call->item,
                     is_dead ? "needs a new login" : "was not renewed", failure);
        call_refuse(call, 502, is_dead ? "needs_login" : "refresh_failed", error.text);
    } else {
        call_reply(call, 200, call_describe_credential(call, call->item, call->owner, record));
    }
    json_decref(record);
}

/* The renewal gets a line of its own later, and one renewal may serve many callers. */
static void record_order(struct call *call)
{
    const struct audit_field fields[] = {AUDIT_TEXT("credential", call->item),
                                         AUDIT_TEXT("owner", call->owner)};
    recorder_event(call->keeper->recorder, "refresh_ordered", fields, COUNT_OF(fields));
}

static void route_credential_refresh(struct call *call)
{
    struct demand demand = {.name = call->item, .owner = call->owner, .is_order = true};
    if (!call_find_credential(call, &demand.record))
        return;
    if (control_token_is_remote(&call->control_token))
        call_record(call, record_order);
    if (!credential_can_renew(demand.record))
        call_refuse(call, 409, "not_renewable",
                    "this credential has no way to get a new secret: store it again instead");
    else if (halts_stop_credential(call->keeper, call->item, call->owner))
        call_refuse(call, 503, "halted", "this credential is halted: see `vaultctl halts`");
    else if (!renewer_demand(call->keeper, &demand, on_refreshed, call))
        on_refreshed(call, false);
    json_decref(demand.record);
}

/* An unknown kind passes here, and the handler refuses it. */
static bool check_kind(const json_t *record, struct error *error)
{
    enum credential_kind kind = kind_of(record);
    return kind == KIND_UNKNOWN || kind_info(kind)->remote_may_store ||
           FAIL(error,
                "a credential of kind %s reads a file or runs a command on the proxy's "
                "machine: use vaultctl there",
                kind_info(kind)->name);
}

static void note_range(const struct cidr *range, void *found)
{
    (void)range;
    *(bool *)found = true;
}

/* The address check refuses any other private address when the URL is called. */
static bool is_opened_by_policy(const struct config *config, const struct host *host)
{
    const struct address *fixed = NULL;
    bool has_range = false;
    config_private_ranges(config, host, note_range, &has_range);
    return has_range || config_fixed_addresses(config, host, &fixed) > 0;
}

static bool may_name(const struct config *config, const struct endpoint *provider)
{
    for (size_t i = 0; i < config->control.provider_count; i++) {
        if (dest_matches(&config->control.providers[i], provider))
            return true;
    }
    return !is_opened_by_policy(config, &provider->host);
}

static bool check_urls(const struct config *config, const json_t *body, struct error *error)
{
    size_t cursor = 0;
    for (const char *member; (member = kind_next_member(MEMBER_URL, &cursor)) != NULL;) {
        struct url url;
        const char *text = json_text(body, member);
        if (text != NULL && url_parse(slice_of(text), &url, error) &&
            !may_name(config, &url.endpoint))
            return FAIL(error,
                        "%s is on the proxy's private network: have it listed in the "
                        "policy's control.private_providers",
                        member);
    }
    return true;
}

static bool may_remove_credential(const struct call *call, struct error *error)
{
    return !config_reserves_credential(call->keeper->config, call->item) ||
           FAIL(error, "the proxy itself uses this credential: use vaultctl on its machine");
}

static bool may_put_credential(const struct call *call, struct error *error)
{
    /* The other kinds get nothing from a registration without a grant of the caller's own. */
    if (kind_of(call->body) == KIND_CLIENT_CREDENTIALS && json_text(call->body, "client") != NULL)
        return FAIL(error, "that would send a registration's own token to hosts that the caller "
                           "chose: give client_id and client_secret instead");
    return may_remove_credential(call, error) && check_kind(call->body, error) &&
           check_urls(call->keeper->config, call->body, error);
}

static bool may_refresh(const struct call *call, struct error *error)
{
    json_t *record = NULL;
    if (credential_check_name(call->item, error))
        (void)credential_get(call->keeper->vault, call->item, call->owner, &record);
    bool may = check_kind(record, error);
    json_decref(record);
    return may;
}

const struct route credential_routes[] = {
    {"GET", "/v1/credentials", TAKES_OWNER | TAKES_LOCAL | TAKES_PAGE | FOR_PROVISIONING,
     .handle = route_credential_list, .tenancy = TENANCY_LISTING},
    {"PUT", "/v1/credentials/",
     TAKES_BODY | TAKES_OWNER | RECORDS | NEEDS_WRITE_LOCK | FOR_PROVISIONING,
     .handle = route_credential_put, .tenancy = TENANCY_OWNER, .remote_may = may_put_credential,
     WITH_CREDENTIAL_STATE},
    {"DELETE", "/v1/credentials/",
     TAKES_OWNER | TAKES_REVOKE | RECORDS | NEEDS_WRITE_LOCK | FOR_PROVISIONING,
     .handle = route_credential_remove, .tenancy = TENANCY_OWNER,
     .remote_may = may_remove_credential, WITH_CREDENTIAL_STATE},
    {"POST", "/v1/refresh/", TAKES_OWNER | RECORDS | FOR_PROVISIONING,
     .handle = route_credential_refresh, .tenancy = TENANCY_OWNER, .remote_may = may_refresh},
    {0},
};
