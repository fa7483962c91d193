#include "keeper/gateway_answers.h"

#include "keeper/ca/authority.h"
#include "keeper/core/groups.h"
#include "keeper/credentials/retired_secrets.h"
#include "keeper/halts/halts.h"
#include "keeper/listeners/session_listener.h"
#include "keeper/listeners/static_session.h"
#include "keeper/sessions/labels.h"
#include "keeper/sessions/pod.h"
#include "keeper/sessions/session.h"
#include "keeper/sessions/stored_profiles.h"
#include "vault/credential/client_cert.h"
#include "vault/credential/places.h"
#include "vault/credential/render.h"
#include "vault/credential/token.h"

/* An answer in the making. The message points into the buffers and the session. */
struct answer {
    struct keeper *keeper;
    struct session_record session;
    struct ipc_message message;
    struct buf parts[RENDERED_COUNT];
    char name[CREDENTIAL_NAME_SIZE], holder[OWNER_SIZE]; /* of the credential */
    json_t *credential;
    struct error detail; /* of a refusal; the sandbox sees it */
};

/* Logs the refusal's detail, which the sandbox is told as well. */
static enum reason refuse_loudly(struct answer *answer, enum reason reason)
{
    keeper_complain(answer->keeper, "%s", answer->detail.text);
    return reason;
}

static void answer_free(struct answer *answer)
{
    for (size_t i = 0; i < COUNT_OF(answer->parts); i++)
        buf_free(&answer->parts[i]);
    json_decref(answer->credential);
    session_close(&answer->session);
}

static enum reason open_session(struct answer *answer, struct slice id)
{
    int64_t now = clock_wall();
    enum reason standing = session_open(answer->keeper->vault, id, now, &answer->session);
    if (standing == REASON_NONE && pod_session_is_paused(answer->session.json, now))
        return REASON_POD_UNVERIFIED;
    if (answer->session.state == RECORD_DAMAGED)
        keeper_complain(answer->keeper, "the record of session %.*s is damaged, so it is refused",
                        SLICE_ARG(id));
    else if (answer->session.state == RECORD_FOUND && standing == REASON_SESSION_INVALID)
        keeper_complain(answer->keeper,
                        "the record of the labels or of an ancestor of session %.*s is damaged or "
                        "missing, so it is refused",
                        SLICE_ARG(id));
    return standing;
}

static enum reason answer_session(struct answer *answer, const struct ipc_ask_session *ask)
{
    enum reason standing = open_session(answer, ask->id);
    /* Without the token, nobody learns whether a session exists or how it ended. */
    if (standing == REASON_SESSION_INVALID ||
        !(session_has_token(answer->session.json, ask->token) ||
          session_listener_has_token(answer->keeper, ask->id, ask->token) ||
          static_sessions_has_token(answer->keeper, ask->id, ask->token)))
        return REASON_SESSION_INVALID;
    session_write_params(answer->session.json, &answer->parts[0]);
    family_write_labels(answer->session.family.record, &answer->parts[1]);
    family_write_ancestors(&answer->session.family, answer->session.json, &answer->parts[2]);
    const json_t *sources = json_object_get(answer->session.json, "sources");
    for (size_t i = 0; i < json_array_size(sources); i++)
        ipc_list_add(&answer->parts[3], slice_of(json_string_value(json_array_get(sources, i))));
    json_t *tags = json_object_get(answer->session.json, "tags");
    for (void *at = json_object_iter(tags); at != NULL; at = json_object_iter_next(tags, at)) {
        ipc_list_add(&answer->parts[4], slice_of(json_object_iter_key(at)));
        ipc_list_add(&answer->parts[4], slice_of(json_string_value(json_object_iter_value(at))));
    }
    answer->message.type = IPC_SESSION;
    answer->message.session = (struct ipc_session){
        .id = ask->id,
        .owner = slice_of(answer->session.owner),
        .profile_digest = slice_of(answer->session.digest),
        .params = buf_slice(&answer->parts[0]),
        .expires_at = (uint64_t)session_serves_until(answer->session.json),
        .family = slice_of(answer->session.family_id),
        .labels = buf_slice(&answer->parts[1]),
        .ancestors = buf_slice(&answer->parts[2]),
        .sources = buf_slice(&answer->parts[3]),
        .pod = slice_of(json_text(answer->session.json, "pod")),
        .tags = buf_slice(&answer->parts[4]),
    };
    return standing;
}

static enum reason answer_profile(struct answer *answer, struct slice digest)
{
    bool is_own = digest.len == 0 || slice_is(digest, answer->session.digest);
    const json_t *user =
        is_own ? answer->session.json : family_ancestor_with(&answer->session.family, digest);
    if (user == NULL)
        return REASON_SESSION_INVALID;
    if (!session_profile(answer->keeper->vault, user, &answer->parts[0])) {
        error_format(&answer->detail,
                     "the stored copy of profile '%s' is damaged: create a new session",
                     json_text(user, "profile"));
        return refuse_loudly(answer, REASON_INTERNAL_ERROR);
    }
    answer->message.type = IPC_PROFILE;
    answer->message.profile.text = buf_slice(&answer->parts[0]);
    return REASON_NONE;
}

static enum reason refuse_damaged(struct answer *answer)
{
    error_format(&answer->detail, "the record of credential '%s' is damaged: put it again",
                 answer->name);
    return refuse_loudly(answer, REASON_CREDENTIAL_DAMAGED);
}

static enum reason find_credential(struct answer *answer, struct slice wanted)
{
    const struct vault *vault = answer->keeper->vault;
    if (!slice_to_text(wanted, answer->name, sizeof answer->name))
        return REASON_CREDENTIAL_MISSING;
    enum record_state state =
        session_credential(vault, answer->session.json, answer->name, &answer->credential);
    if (state == RECORD_MISSING) {
        error_format(&answer->detail, "this session's owner has no credential '%s'", answer->name);
        return REASON_CREDENTIAL_MISSING;
    }
    credential_holder(vault, answer->name, answer->session.owner, answer->holder);
    if (state == RECORD_DAMAGED)
        return refuse_damaged(answer);
    renewer_update(answer->keeper, answer->name, answer->holder, VERSION_IN_USE,
                   &answer->credential);
    return REASON_NONE;
}

static void add_rendered(void *parts, enum rendered list, struct slice item)
{
    ipc_list_add(&((struct buf *)parts)[list], item);
}

static void add_secret(void *parts, enum rendered list, struct slice item)
{
    if (list == RENDERED_SECRET)
        add_rendered(parts, list, item);
}

/* Returns the family's first session. No relative is older, or can use a credential it cannot. */
static const json_t *first_of_family(const struct answer *answer)
{
    size_t count = json_array_size(answer->session.family.ancestors);
    return count > 0 ? json_array_get(answer->session.family.ancestors, count - 1)
                     : answer->session.json;
}

static bool was_damaged_from_start(const struct answer *answer)
{
    const json_t *damaged = json_object_get(first_of_family(answer), "damaged");
    return json_object_get(damaged, answer->name) != NULL;
}

/* Adds HOLDER's present secrets, unless they are the session's own and so were added already. */
static bool add_held_by(struct answer *answer, const char *holder, enum lending least)
{
    json_t *record = NULL;
    bool has_own = answer->credential != NULL;
    if (has_own && strcmp(holder, answer->holder) == 0)
        return true;
    bool ok =
        credential_get(answer->keeper->vault, answer->name, holder, &record) != RECORD_DAMAGED;
    renewer_update(answer->keeper, answer->name, holder, VERSION_IN_USE, &record);
    if (record != NULL && lending_of(record) >= least)
        ok = credential_render(record, false, has_own ? add_secret : add_rendered, answer->parts);
    json_decref(record);
    return ok || was_damaged_from_start(answer);
}

/*
 * The family may have borrowed the operator's before its tenant had one, or may do so later. One
 * that it can never have is left out, since a refusal would confirm a guess at it.
 */
static bool add_lent_to(struct answer *answer, const char *owner)
{
    char lender[OWNER_SIZE];
    for (enum lending lending = LENT_IN_TENANT; lending < LENDING_COUNT; lending++) {
        if (credential_lender(answer->keeper->vault, lending, answer->name, owner, lender) &&
            !stored_profile_excludes(first_of_family(answer), answer->name, lender) &&
            !add_held_by(answer, lender, lending))
            return false;
    }
    return true;
}

/* Adds every other secret that the session's family could have sent under this name. */
static enum reason add_family_secrets(struct answer *answer)
{
    const struct vault *vault = answer->keeper->vault;
    const json_t *first = first_of_family(answer);
    const json_t *may_borrow = json_object_get(json_object_get(first, "may_borrow"), answer->name);
    if (may_borrow == NULL)
        return REASON_NONE;
    if (!add_held_by(answer, json_text(first, "owner"), LENT_TO_NOBODY) ||
        (json_is_true(may_borrow) && !add_lent_to(answer, json_text(first, "owner"))))
        return refuse_damaged(answer);
    if (retired_secrets_render(vault, first, answer->name, answer->credential != NULL, add_rendered,
                               answer->parts) != RETIRED_SECRETS_LOST ||
        was_damaged_from_start(answer))
        return REASON_NONE;
    error_format(&answer->detail,
                 "a secret that credential '%s' had during this session is no longer known, so "
                 "replies cannot be masked: create a new session",
                 answer->name);
    return refuse_loudly(answer, REASON_CREDENTIAL_UNAVAILABLE);
}

/* Whether nothing that is shared under this name can reach the session's family. */
static bool is_private(const struct answer *answer)
{
    const json_t *names = json_object_get(first_of_family(answer), "may_borrow");
    return json_is_false(json_object_get(names, answer->name)) &&
           credential_lending(answer->keeper->vault, answer->name, answer->session.owner) ==
               LENT_TO_NOBODY;
}

static enum reason describe_credential(struct answer *answer)
{
    bool halted = halts_stop(answer->keeper, answer->session.owner, answer->name);
    bool usable = !halted && credential_is_usable(answer->credential, clock_wall());
    bool exists = answer->credential != NULL;
    if (exists && !credential_render(answer->credential, usable, add_rendered, answer->parts))
        return refuse_damaged(answer);
    if (!halted && !client_cert_render(answer->credential, add_rendered, answer->parts))
        return refuse_damaged(answer);
    enum reason reason = add_family_secrets(answer);
    if (reason != REASON_NONE)
        return reason;
    if (!exists && buf_len(&answer->parts[RENDERED_SECRET]) == 0 && !was_damaged_from_start(answer))
        return REASON_CREDENTIAL_MISSING;
    /* A session that is halted whole gets no reply, and so has nothing to mask. */
    if (halts_stop(answer->keeper, answer->session.owner, NULL))
        buf_free(&answer->parts[RENDERED_SECRET]);
    answer->message.type = IPC_CREDENTIAL;
    answer->message.credential = (struct ipc_credential){
        .destinations = buf_slice(&answer->parts[RENDERED_DESTINATION]),
        .fields = buf_slice(&answer->parts[RENDERED_FIELD]),
        .query = buf_slice(&answer->parts[RENDERED_QUERY]),
        .secrets = buf_slice(&answer->parts[RENDERED_SECRET]),
        .aws = buf_slice(&answer->parts[RENDERED_AWS]),
        .version = (uint64_t)json_get_integer(answer->credential, "version"),
        .usable = usable,
        .good_until = (uint64_t)credential_good_until(answer->credential),
        .holder = slice_of(answer->holder),
        .halted = halted,
        .is_private = is_private(answer),
        .client_cert = buf_slice(&answer->parts[RENDERED_CLIENT_CERT]),
        .ssh = buf_slice(&answer->parts[RENDERED_SSH]),
        .postgres = buf_slice(&answer->parts[RENDERED_POSTGRES]),
        .places = buf_slice(&answer->parts[RENDERED_PLACE]),
        .paths = buf_slice(&answer->parts[RENDERED_PATH]),
        .in_head = credential_goes_in_head(answer->credential),
    };
    return REASON_NONE;
}

/* A credential that was removed, or is only a relative's, is sent as unusable, to be masked. */
static enum reason answer_credential(struct answer *answer, struct slice wanted)
{
    enum reason reason = find_credential(answer, wanted);
    return reason == REASON_NONE || reason == REASON_CREDENTIAL_MISSING ||
                   was_damaged_from_start(answer)
               ? describe_credential(answer)
               : reason;
}

/* The cause of a failed renewal names hosts and files, so only the operator is told it. */
static enum reason answer_token(struct answer *answer, struct slice wanted)
{
    enum reason reason = find_credential(answer, wanted);
    if (reason == REASON_NONE)
        reason = describe_credential(answer);
    if (reason != REASON_NONE || answer->message.credential.usable != 0)
        return reason;
    if (answer->message.credential.halted != 0)
        return REASON_HALTED;
    if (credential_needs_login(answer->credential, clock_wall())) {
        error_format(&answer->detail, "credential '%s' needs login: its owner must log in again",
                     answer->name);
        return REASON_CREDENTIAL_NEEDS_LOGIN;
    }
    error_format(&answer->detail, "credential '%s' has no valid token; `vaultctl list` says why",
                 answer->name);
    return REASON_CREDENTIAL_UNAVAILABLE;
}

/* Any host gets a leaf, since a denied one is told so inside its tunnel. */
static enum reason answer_leaf(struct answer *answer, struct slice name)
{
    struct host host;
    int64_t renew_at = 0;
    if (!host_parse(name, &host) || !slice_is(name, host.name))
        return REASON_BAD_HOST;
    if (!authority_mint(answer->keeper->ca, name, &answer->parts[1], &renew_at, &answer->detail))
        return refuse_loudly(answer, REASON_INTERNAL_ERROR);
    answer->message.type = IPC_LEAF;
    answer->message.leaf = (struct ipc_leaf){buf_slice(&answer->parts[1]),
                                             ca_leaf_key(answer->keeper->ca), (uint64_t)renew_at};
    return REASON_NONE;
}

static void add_guard(struct buf *list, const char *name, const json_t *record)
{
    const json_t *hosts = json_object_get(record, "hosts");
    struct buf destinations = {0};
    for (size_t i = 0; i < json_array_size(hosts); i++)
        ipc_list_add(&destinations, slice_of(json_string_value(json_array_get(hosts, i))));
    ipc_list_add(list, slice_of(name));
    ipc_list_add(list, slice_of(json_text(record, "value")));
    ipc_list_add(list, buf_slice(&destinations));
    list->failed |= destinations.failed;
    buf_free(&destinations);
}

/* A damaged guard refuses the session, since leaving it out would let its value go anywhere. */
static enum reason add_guards_of(struct answer *answer, const char *owner)
{
    const struct vault *vault = answer->keeper->vault;
    for (struct index_walk walk = {RECORD_GUARD, GROUP_OWNER, .detail = owner};
         index_walk_next(vault, &walk);) {
        json_t *record = NULL;
        (void)credential_key_split(walk.name, answer->name);
        if (vault_get(vault, RECORD_GUARD, slice_of(walk.name), &record) != RECORD_FOUND) {
            error_format(&answer->detail,
                         "the record of guard '%s' is damaged: guard it again, or remove it",
                         answer->name);
            return refuse_loudly(answer, REASON_CREDENTIAL_DAMAGED);
        }
        add_guard(&answer->parts[0], answer->name, record);
        json_decref(record);
    }
    return REASON_NONE;
}

static enum reason answer_guards(struct answer *answer, struct slice unused)
{
    (void)unused;
    enum reason reason = add_guards_of(answer, "");
    if (reason == REASON_NONE && answer->session.owner[0] != '\0')
        reason = add_guards_of(answer, answer->session.owner);
    if (reason != REASON_NONE)
        return reason;
    answer->message.type = IPC_GUARDS;
    answer->message.guards.guards = buf_slice(&answer->parts[0]);
    return REASON_NONE;
}

static enum reason compose(struct answer *answer, const struct ipc_message *question)
{
    static enum reason (*const for_live_session[IPC_TYPE_COUNT])(struct answer *, struct slice) = {
        [IPC_ASK_PROFILE] = answer_profile, [IPC_ASK_CREDENTIAL] = answer_credential,
        [IPC_ASK_TOKEN] = answer_token,     [IPC_ASK_LEAF] = answer_leaf,
        [IPC_ASK_GUARDS] = answer_guards,
    };
    if (question->type == IPC_ASK_SESSION)
        return answer_session(answer, &question->ask_session);
    enum reason standing = open_session(answer, question->ask.session);
    ENSURE(for_live_session[question->type] != NULL);
    return standing != REASON_NONE ? standing
                                   : for_live_session[question->type](answer, question->ask.name);
}

void keeper_answer_now(struct keeper *keeper, struct asker asker,
                       const struct ipc_message *question)
{
    struct answer answer = {.keeper = keeper};
    for (size_t i = 0; i < COUNT_OF(answer.parts); i++)
        answer.parts[i].secret = true;
    enum reason reason = compose(&answer, question);
    for (size_t i = 0; i < COUNT_OF(answer.parts); i++)
        reason = answer.parts[i].failed ? REASON_OVERLOADED : reason;
    if (reason == REASON_NONE)
        workers_answer(keeper->workers, asker, answer.message);
    else
        workers_refuse(keeper->workers, asker, reason, answer.detail.text);
    answer_free(&answer);
}

bool keeper_demand_renewal(struct keeper *keeper, struct slice session, struct slice name,
                           uint64_t rejected, renewal_done *done, void *context)
{
    struct answer found = {.keeper = keeper};
    bool waits = open_session(&found, session) == REASON_NONE &&
                 find_credential(&found, name) == REASON_NONE &&
                 !halts_stop(keeper, found.session.owner, found.name);
    struct demand demand = {found.name, found.holder, found.credential, rejected, false};
    waits = waits && renewer_demand(keeper, &demand, done, context);
    answer_free(&found);
    return waits;
}
