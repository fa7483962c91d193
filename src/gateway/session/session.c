#include "gateway/session/session.h"

#include "net/share.h"
#include "policy/rules/tcp_rule.h"

#include <sodium.h>
#include <stdlib.h>

#define SESSION_TAG 0x73657373

/* The wall clock can step, so a far expiry is checked repeatedly: often, while streams are open. */
#define BUSY_CHECK_MS 500
#define IDLE_CHECK_MS (5 * MINUTE_MS)

#define FIRST_CREDIT ((uint64_t)32 << 10)
#define USUAL_LINE 640
#define REFUSAL_LASTS_MS SECOND_MS

static size_t label_index(const struct held_labels *held, struct slice name)
{
    size_t index = 0;
    while (index < held->labels.count && !slice_is(name, held->labels.names[index]))
        index++;
    return index;
}

static void add_label(struct held_labels *held, struct slice name, struct slice origin)
{
    size_t count = held->labels.count;
    const char **names = arena_must_alloc(&held->arena, count + 1, sizeof *names);
    struct label_note *notes = arena_must_alloc(&held->arena, count + 1, sizeof *notes);
    for (size_t i = 0; i < count; i++) {
        names[i] = held->labels.names[i];
        notes[i] = held->notes[i];
    }
    names[count] = arena_must_text(&held->arena, name);
    notes[count].origin = arena_must_text(&held->arena, origin);
    held->labels = (struct labels){names, count + 1};
    held->notes = notes;
}

/* Adds what is new in the keeper's LIST, and returns whether anything was. */
static bool held_labels_merge(struct held_labels *held, struct slice list)
{
    size_t before = held->labels.count;
    struct slice name;
    struct slice origin;
    while (ipc_list_next(&list, &name) && ipc_list_next(&list, &origin)) {
        if (label_index(held, name) == held->labels.count)
            add_label(held, name, origin);
    }
    return held->labels.count > before;
}

struct label_note *held_labels_find(const struct held_labels *held, const char *name)
{
    size_t index = label_index(held, slice_of(name));
    return index < held->labels.count ? &held->notes[index] : NULL;
}

struct session *session_hold(struct session *session)
{
    session->references++;
    return session;
}

void session_release(struct session *session)
{
    if (session == NULL || --session->references > 0)
        return;
    deadline_free(&session->expiry_check);
    share_release(session->share);
    for (size_t i = 0; i < session->lineage_length; i++)
        profile_cache_release(session->lineage[i].scope->profile);
    arena_free(&session->held.arena);
    table_free(&session->named_hosts, NULL);
    arena_free(&session->arena);
    session->tag = 0;
    free(session);
}

static void session_end(struct session *session, enum reason reason)
{
    session->ended = reason;
    table_remove(&session->worker->sessions, slice_of(session->id));
    session->worker->session_events->on_end(session);
    pool_close(&session->pool);
    keeper_call_cancel(session->worker, &session->log_credit.keeper_call);
    keeper_call_cancel(session->worker, &session->keeper_call);
    keyring_free(session->keyring);
    session->keyring = NULL;
    watchlist_free(session->watchlist);
    session->watchlist = NULL;
    deadline_clear(&session->expiry_check);
    session_release(session);
}

static void check_within(struct session *session, int64_t most)
{
    int64_t now = clock_wall();
    int64_t left = session->expires_at > now ? session->expires_at - now : 0;
    deadline_set(&session->expiry_check, left < most ? left : most);
    session->watched = most == BUSY_CHECK_MS;
}

static void on_expiry_check(void *owner)
{
    struct session *session = tag_check(owner, SESSION_TAG);
    /* A session that has long been unused is forgotten too, since the keeper can be asked again. */
    if (session_state(session) != REASON_NONE || (!session->watched && session->references == 1))
        session_end(session, REASON_SESSION_EXPIRED);
    else
        check_within(session, session->exchange_count > 0 ? BUSY_CHECK_MS : IDLE_CHECK_MS);
}

enum reason session_state(const struct session *session)
{
    if (session->ended == REASON_NONE && clock_wall() >= session->expires_at)
        return REASON_SESSION_EXPIRED;
    return session->ended;
}

bool session_admits(const struct session *session, const struct address *peer)
{
    struct address plain = address_unmap(*peer);
    for (size_t i = 0; i < session->source_count; i++) {
        if (cidr_contains(&session->sources[i], &plain))
            return true;
    }
    return session->source_count == 0;
}

static void hash_token(struct slice token, unsigned char hash[crypto_generichash_BYTES])
{
    crypto_generichash(hash, crypto_generichash_BYTES, (const unsigned char *)token.ptr, token.len,
                       NULL, 0);
}

struct session *sessions_find(struct worker *worker, struct slice id, struct slice token)
{
    struct session *session = table_get(&worker->sessions, id);
    unsigned char hash[sizeof session->token_hash];
    hash_token(token, hash);
    if (session == NULL || sodium_memcmp(hash, session->token_hash, sizeof hash) != 0)
        return NULL;
    return session;
}

static void add_ancestor(struct session *session, struct slice id, struct slice digest,
                         struct slice list)
{
    struct arena *arena = &session->arena;
    struct param *params = arena_must_alloc(arena, ipc_list_count(list) / 2, sizeof *params);
    struct scope *scope = &session->scope;
    if (session->lineage_length > 0) {
        scope = arena_must_alloc(arena, 1, sizeof *scope);
        session->lineage[session->lineage_length - 1].scope->parent = scope;
    }
    session->lineage[session->lineage_length++] =
        (struct ancestor){arena_must_text(arena, id), arena_must_text(arena, digest), scope};
    scope->profile = profile_cache_find(digest);
    scope->params = params;
    struct slice name;
    struct slice value;
    while (ipc_list_next(&list, &name) && ipc_list_next(&list, &value))
        params[scope->param_count++] =
            (struct param){arena_must_text(arena, name), arena_must_text(arena, value)};
}

static void take_lineage(struct session *session, const struct ipc_session *known)
{
    struct slice rest = known->ancestors;
    struct slice id;
    struct slice digest;
    struct slice params;
    session->lineage =
        arena_must_alloc(&session->arena, 1 + ipc_list_count(rest), sizeof *session->lineage);
    add_ancestor(session, known->id, known->profile_digest, known->params);
    while (ipc_list_next(&rest, &id) && ipc_list_next(&rest, &digest) &&
           ipc_list_next(&rest, &params))
        add_ancestor(session, id, digest, params);
}

static void take_sources(struct session *session, struct slice list)
{
    session->sources = arena_must_alloc(&session->arena, ipc_list_count(list), sizeof(struct cidr));
    for (struct slice text; ipc_list_next(&list, &text);)
        ENSURE(cidr_parse(text, &session->sources[session->source_count++]));
}

static struct session *session_new(struct worker *worker, const struct ipc_session *known)
{
    struct session *session = must_alloc(sizeof *session);
    session->tag = SESSION_TAG;
    session->worker = worker;
    session->references = 1; /* the table's */
    session->id = arena_must_text(&session->arena, known->id);
    session->owner = arena_must_text(&session->arena, known->owner);
    session->pod = arena_must_text(&session->arena, known->pod);
    ENSURE(arena_copy(&session->arena, known->tags, &session->tags));
    session->family = arena_must_text(&session->arena, known->family);
    session->ended = REASON_NONE;
    session->share = share_new(worker->base);
    ENSURE(deadline_init(&session->expiry_check, worker->base, on_expiry_check, session));
    take_lineage(session, known);
    take_sources(session, known->sources);
    table_put(&worker->sessions, known->id, session);
    return session;
}

struct session *sessions_admit(struct worker *worker, const struct ipc_session *known,
                               struct slice token)
{
    struct session *session = table_get(&worker->sessions, known->id);
    if (session == NULL)
        session = session_new(worker, known);
    session->expires_at = (int64_t)known->expires_at;
    hash_token(token, session->token_hash);
    if (held_labels_merge(&session->held, known->labels))
        worker->session_events->on_new_labels(session);
    check_within(session, BUSY_CHECK_MS);
    return session;
}

static void on_loaded(void *owner)
{
    struct session *session = tag_check(owner, SESSION_TAG);
    session->worker->session_events->on_ready(session);
}

/* Returns the first of the lineage whose profile is not at hand, or NULL. */
static const struct ancestor *lacking_profile(const struct session *session)
{
    for (size_t i = 0; i < session->lineage_length; i++) {
        if (session->lineage[i].scope->profile == NULL)
            return &session->lineage[i];
    }
    return NULL;
}

static void on_profile(void *asker, const struct ipc_message *answer)
{
    struct session *session = tag_check(asker, SESSION_TAG);
    const struct ancestor *ancestor = lacking_profile(session);
    enum reason reason = answer_reason(answer, IPC_PROFILE);
    struct error error;
    if (reason != REASON_NONE || ancestor == NULL) {
        session_end(session, reason != REASON_NONE ? reason : REASON_INTERNAL_ERROR);
        return;
    }
    ancestor->scope->profile =
        profile_cache_add(slice_of(ancestor->digest), answer->profile.text, &error);
    if (ancestor->scope->profile != NULL) {
        session->worker->session_events->on_ready(session);
        return;
    }
    diag_log("session %s: %s", session->id, error.text);
    session_end(session, REASON_INTERNAL_ERROR);
}

bool session_load(struct session *session)
{
    struct worker *worker = session->worker;
    const struct ancestor *lacking = lacking_profile(session);
    ENSURE(session->ended == REASON_NONE);
    if (!session->watched)
        check_within(session, BUSY_CHECK_MS);
    if (lacking != NULL) {
        struct ipc_message message = {.type = IPC_ASK_PROFILE,
                                      .ask = {slice_of(session->id), slice_of(lacking->digest)}};
        if (session->keeper_call.id == 0)
            keeper_call_ask(worker, &session->keeper_call, message, on_profile, session);
        return false;
    }
    if (session->keyring == NULL) {
        const struct scope *first = session->lineage[session->lineage_length - 1].scope;
        session->keyring = keyring_new(worker, session->id, session->scope.profile, first->profile,
                                       on_loaded, session);
        session->watchlist = watchlist_new(worker, session->id, on_loaded, session);
    }
    bool has_guards = watchlist_load(session->watchlist);
    return keyring_load(session->keyring) && has_guards;
}

void sessions_take_labels(struct worker *worker, const struct ipc_set_labels *notice)
{
    struct table_cursor cursor = {0};
    for (struct session *session; (session = table_next(&worker->sessions, &cursor)) != NULL;) {
        if (slice_is(notice->family, session->family) &&
            held_labels_merge(&session->held, notice->labels))
            worker->session_events->on_new_labels(session);
    }
}

void sessions_renew(struct worker *worker, const struct ipc_renew_session *notice)
{
    struct session *session = table_get(&worker->sessions, notice->session);
    if (session == NULL)
        return;
    session->expires_at = (int64_t)notice->expires_at;
    check_within(session, BUSY_CHECK_MS);
}

void sessions_end(struct worker *worker, struct slice id, enum reason reason)
{
    struct session *session = table_get(&worker->sessions, id);
    ENSURE(reason != REASON_NONE);
    if (session != NULL)
        session_end(session, reason);
}

void sessions_end_all(struct worker *worker)
{
    struct table_cursor cursor = {0};
    for (struct session *session; (session = table_next(&worker->sessions, &cursor)) != NULL;)
        session_end(session, REASON_SHUTTING_DOWN);
}

void sessions_forget_credential(struct worker *worker, const struct ipc_forget *notice)
{
    struct table_cursor cursor = {0};
    for (struct session *session; (session = table_next(&worker->sessions, &cursor)) != NULL;) {
        if (session->keyring != NULL &&
            keyring_is_concerned(session->keyring, session->owner, notice)) {
            keyring_forget(session->keyring, notice->name);
            watchlist_follow(session->watchlist, session->keyring);
            /* A request in flight ends itself, if its certificate or its login has gone. */
            if (pool_retire_with_client_cert(&session->pool) ||
                ruleset_has_postgres(&session->scope.profile->rules) ||
                ruleset_has_ssh(&session->scope.profile->rules, NULL))
                worker->session_events->on_ready(session);
        }
    }
}

void sessions_forget_guards(struct worker *worker, struct slice owner)
{
    struct table_cursor cursor = {0};
    for (struct session *session; (session = table_next(&worker->sessions, &cursor)) != NULL;) {
        if (session->watchlist != NULL && (owner.len == 0 || slice_is(owner, session->owner)))
            watchlist_forget(session->watchlist);
    }
}

void sessions_drop_secrets(struct worker *worker, struct slice tenant)
{
    struct table_cursor cursor = {0};
    for (struct session *session; (session = table_next(&worker->sessions, &cursor)) != NULL;) {
        if (tenant.len > 0 && !slice_equal(tenant, tenant_of(slice_of(session->owner))))
            continue;
        if (session->keyring != NULL)
            keyring_forget_all(session->keyring);
        if (session->watchlist != NULL)
            watchlist_forget(session->watchlist);
        pool_retire(&session->pool);
    }
}

void sessions_retire_pools(struct worker *worker)
{
    struct table_cursor cursor = {0};
    for (struct session *session; (session = table_next(&worker->sessions, &cursor)) != NULL;)
        pool_retire(&session->pool);
}

static void on_credit(void *asker, const struct ipc_message *answer)
{
    struct session *session = asker;
    struct log_credit *credit = &session->log_credit;
    bool is_granted = answer->type == IPC_LOG_CREDIT;
    credit->granted = is_granted ? answer->log_credit.bytes : 0;
    credit->refused_until = is_granted ? 0 : clock_steady() + REFUSAL_LASTS_MS;
    credit->used -= credit->used_when_asked;
    if (credit->has_waiters)
        session->worker->session_events->on_ready(session);
    credit->has_waiters = false;
}

static void ask_for_credit(struct session *session)
{
    struct log_credit *credit = &session->log_credit;
    struct ipc_message ask = {.type = IPC_ASK_LOG_CREDIT, .ask.session = slice_of(session->id)};
    if (credit->keeper_call.id != 0)
        return;
    credit->used_when_asked = credit->used;
    keeper_call_ask(session->worker, &credit->keeper_call, ask, on_credit, session);
}

void log_credit_charge(struct session *session, size_t bytes)
{
    session->log_credit.used += bytes;
}

/*
 * Credit is asked for at first and when half is used, so a session waits only if the keeper is well
 * behind.
 */
bool log_credit_take_line(struct session *session, size_t target_size)
{
    struct log_credit *credit = &session->log_credit;
    uint64_t granted = credit->granted > 0 ? credit->granted : FIRST_CREDIT;
    if (session->ended != REASON_NONE)
        return true;
    bool must_wait = credit->used >= granted ||
                     (credit->refused_until != 0 && clock_steady() >= credit->refused_until);
    bool is_new = credit->granted == 0 && credit->refused_until == 0;
    if (must_wait || is_new || credit->used >= granted / 2)
        ask_for_credit(session);
    credit->has_waiters |= must_wait;
    if (must_wait)
        return false;
    log_credit_charge(session, USUAL_LINE + target_size + session->tags.len);
    return true;
}
