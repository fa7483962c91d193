#include "keeper/sessions/session_request.h"

#include "keeper/replica/replica.h"
#include "keeper/sessions/pod.h"
#include "keeper/sessions/stored_profiles.h"
#include "policy/judge/path_cost.h"
#include "policy/profiles/earlier.h"
#include "policy/profiles/forward.h"
#include "policy/profiles/tags.h"
#include "vault/credential/credential.h"

#include <stdlib.h>

#define MOST_SOURCES 16
#define LONGEST_PROJECT 4096
/* A profile's copy is stored in base64, in a record of at most 64 MiB. */
#define LARGEST_PROFILE_MIB 47

static const struct json_member members[] = {
    {"profile", JSON_STRING, false}, {"owner", JSON_STRING, false},
    {"project", JSON_STRING, false}, {"ttl", JSON_STRING, false},
    {"params", JSON_OBJECT, false},  {"listen", JSON_STRING, false},
    {"parent", JSON_STRING, false},  {"labels", JSON_ARRAY, false},
    {"sources", JSON_ARRAY, false},  {IDEMPOTENCY_KEY_FIELD, JSON_STRING, false},
    {"pod", JSON_STRING, false},     {"forward", JSON_ARRAY, false},
    {"tags", JSON_OBJECT, false},
};

static bool read_parent(struct session_request *request, const struct vault *vault,
                        struct error *error)
{
    enum reason standing =
        session_open(vault, slice_of(request->parent_id), clock_wall(), &request->parent);
    if (request->parent.state == RECORD_MISSING)
        return FAIL(error, "there is no session with the parent's id: see `vaultctl session list`");
    if (standing == REASON_SESSION_INVALID)
        return FAIL(error, "the parent's records are damaged: create a session without it");
    if (standing != REASON_NONE)
        return FAIL(error, "the parent has ended: name a live session");
    /* A child would go on while its parent is paused. */
    if (json_text(request->parent.json, "pod") != NULL)
        return FAIL(error, "a pod's session has no children: create a session without a parent");
    return json_array_size(request->parent.family.ancestors) < FAMILY_MOST_ANCESTORS ||
           FAIL(error, "a session can have %d ancestors: name a parent higher up",
                FAMILY_MOST_ANCESTORS);
}

/* A pod's entry gives the default, which must be known before the profile is chosen for it. */
static const char *named_owner(const struct keeper *keeper, const json_t *body)
{
    const struct pod_entry *entry = pod_find_entry(keeper->config, json_text(body, "pod"));
    const char *owner = json_text(body, "owner");
    return owner == NULL && entry != NULL ? entry->owner : owner;
}

static bool read_owner(struct session_request *request, const char *owner, struct error *error)
{
    if (request->parent.json == NULL) {
        request->owner = owner != NULL ? owner : "";
        return owner == NULL || owner_check(owner, error);
    }
    request->owner = request->parent.owner;
    return owner == NULL || strcmp(owner, request->owner) == 0 ||
           FAIL(error, "a child has its parent's owner: leave the owner out");
}

/* Another project's answers would let a child go where its parent cannot. */
static bool read_project(struct session_request *request, const char *project, struct error *error)
{
    if (project != NULL && (project[0] == '\0' || strlen(project) > LONGEST_PROJECT))
        return FAIL(error, "a project is 1 to %d bytes of text", LONGEST_PROJECT);
    request->project =
        request->parent.json != NULL ? json_text(request->parent.json, "project") : project;
    return project == NULL || slice_is(slice_of(request->project), project) ||
           FAIL(error, "a child has its parent's project: leave the project out");
}

static const struct profile *read_profile(struct session_request *request,
                                          const struct keeper *keeper, const char *name,
                                          struct error *error)
{
    if (request->is_static)
        return config_require_profile(keeper->config, slice_of(name), error);
    if (name != NULL)
        return profile_for_owner(keeper->vault, keeper->config, name, request->owner,
                                 &request->inherited, error);
    if (request->parent.json != NULL)
        request->inherited = session_compile_profile(keeper->vault, request->parent.json, error);
    else
        error_format(error, "a session needs a \"profile\" or a \"parent\"");
    return request->inherited;
}

/* PROFILE may be NULL. A child that takes its parent's profile would take its ports too. */
static const struct profile *add_forwards(struct session_request *request, const json_t *given,
                                          const struct profile *profile, struct error *error)
{
    uint16_t ports[FORWARD_MOST_PORTS];
    size_t count = json_array_size(given);
    if (profile == NULL || (count == 0 && profile->forward_count == 0))
        return profile;
    if (request->is_remote || (count > 0 && profile->forward_count > 0)) {
        error_format(error,
                     "the parent's profile has forwarded ports: name a profile for the child");
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        json_int_t port = json_integer_value(json_array_get(given, i));
        if (i == COUNT_OF(ports) || port < 1 || port > UINT16_MAX) {
            error_format(error, "\"forward\" is a list of at most %d ports, each from 1 to 65535",
                         FORWARD_MOST_PORTS);
            return NULL;
        }
        ports[i] = (uint16_t)port;
    }
    if (count == 0)
        return profile;
    request->forwarding = profile_with_forwards(profile, ports, count, error);
    return request->forwarding;
}

/* Any replica may be asked to serve the session. PROFILE may be NULL. */
static const struct profile *fit_replicas(struct session_request *request,
                                          const struct keeper *keeper,
                                          const struct profile *profile, struct error *error)
{
    if (profile == NULL || replica_find_older(keeper).len == 0)
        return profile;
    if (!profile_fit_earlier(profile, &request->earlier, error))
        return NULL;
    if (request->earlier == NULL)
        return profile;
    /* The earlier presets protect less, and here nobody would read the reply's warning. */
    if (request->is_for_pod && strcmp(request->earlier->digest, profile->digest) != 0) {
        error_format(error,
                     "profile '%s' has presets that a running replica of release 127ae64 lacks: "
                     "upgrade every replica first",
                     profile->name);
        return NULL;
    }
    return request->earlier;
}

static bool read_ttl(struct session_request *request, const char *text,
                     const struct profile *profile, struct error *error)
{
    char ceiling[CLOCK_TEXT_SIZE];
    request->ttl = profile->ttl;
    request->asked_for_ttl = text != NULL;
    if (!session_read_ttl(text, &request->ttl, error))
        return false;
    duration_format(profile->ttl, ceiling);
    return request->ttl <= profile->ttl ||
           FAIL(error, "profile '%s' allows a ttl of at most %s: ask for less, or raise its `ttl`",
                profile->name, ceiling);
}

/* Each value has its own entry, and a scope has at most this many. */
struct given_params {
    struct param items[PARAM_MOST + PARAM_MOST_CHOICES];
    size_t count;
};

static bool add_values(struct given_params *params, const char *name, const json_t *values,
                       struct error *error)
{
    size_t count = json_array_size(values);
    for (size_t i = 0; i < count || i == 0; i++) {
        const char *value = json_string_value(count > 0 ? json_array_get(values, i) : values);
        if (value == NULL)
            return FAIL(error,
                        "each value in \"params\" must be a string, or a list of one or more");
        if (params->count == COUNT_OF(params->items))
            return FAIL(error, "the parameters have too many values: give one at most %d",
                        PARAM_MOST_CHOICES);
        params->items[params->count++] = (struct param){name, value};
    }
    return true;
}

/* A child takes from its parent each parameter that it is not given. */
static bool bind_params(struct session_request *request, json_t *given,
                        const struct profile *profile, struct error *error)
{
    struct given_params params = {0};
    for (void *at = json_object_iter(given); at != NULL; at = json_object_iter_next(given, at)) {
        if (!add_values(&params, json_object_iter_key(at), json_object_iter_value(at), error))
            return false;
    }
    for (size_t i = 0; i < profile->params.count; i++) {
        const char *name = profile->params.items[i].name;
        const json_t *values =
            json_object_get(json_object_get(request->parent.json, "params"), name);
        if (values != NULL && json_object_get(given, name) == NULL &&
            !add_values(&params, name, values, error))
            return false;
    }
    if (!scope_bind(&request->scope, profile, params.items, params.count, &request->arena, error))
        return false;
    return !refs_cost_too_much(&request->scope) ||
           FAIL(error,
                "matching the git refs of stored profile '%s' would hold up other sessions: give "
                "it fewer or simpler patterns, or its parameters fewer values",
                profile->name);
}

static bool check_labels(const json_t *labels, struct error *error)
{
    for (size_t i = 0; i < json_array_size(labels); i++) {
        if (!label_is_valid(slice_of(json_string_value(json_array_get(labels, i)))))
            return FAIL(error, "a label is 1 to %d letters, digits, '-', '_' or '.'",
                        LABEL_SIZE - 1);
    }
    return true;
}

/* A child has its parent's tags, but for those that it is given another value of. */
static bool read_session_tags(struct session_request *request, json_t *given, struct error *error)
{
    request->tags = json_object();
    (void)json_object_update(request->tags, json_object_get(request->parent.json, "tags"));
    (void)json_object_update(request->tags, given);
    return tags_check(request->tags, error);
}

/* A child inherits its parent's source addresses, unless it has its own sources or listener. */
static bool read_sources(struct session_request *request, json_t *given, struct error *error)
{
    if (!json_is_array(given)) {
        request->sources =
            request->listens ? NULL : json_object_get(request->parent.json, "sources");
        return true;
    }
    request->sources = given;
    if (request->listen.path[0] != '\0')
        return FAIL(error,
                    "what comes through a Unix socket has no address: leave the sources out");
    bool ok = json_array_size(given) > 0 && json_array_size(given) <= MOST_SOURCES;
    for (size_t i = 0; ok && i < json_array_size(given); i++) {
        struct cidr range;
        ok = cidr_parse(slice_of(json_string_value(json_array_get(given, i))), &range) &&
             address_unmap(range.base).family == range.base.family;
    }
    return ok || FAIL(error,
                      "the sources are 1 to %d addresses or ranges, such as 10.1.2.3, "
                      "10.1.0.0/16 or fd00::/64, with no bit set beyond a prefix",
                      MOST_SOURCES);
}

bool session_request_read(struct session_request *request, const struct keeper *keeper,
                          const json_t *body, struct error *error)
{
    const char *listen = json_text(body, "listen");
    request->listens = listen != NULL;
    request->parent_id = json_text(body, "parent");
    request->pod = json_text(body, "pod");
    request->labels = json_object_get(body, "labels");
    if (!json_check(body, members, COUNT_OF(members), error) ||
        (request->parent_id != NULL && !read_parent(request, keeper->vault, error)) ||
        !read_owner(request, named_owner(keeper, body), error))
        return false;
    const struct profile *profile =
        read_profile(request, keeper, json_text(body, "profile"), error);
    profile = add_forwards(request, json_object_get(body, "forward"), profile, error);
    profile = fit_replicas(request, keeper, profile, error);
    if (profile != NULL && profile->text.len > (size_t)LARGEST_PROFILE_MIB << 20)
        return FAIL(error, "profile '%s' is over %d MiB with its presets expanded: split it",
                    profile->name, LARGEST_PROFILE_MIB);
    if (profile != NULL)
        request->confined = stored_profile_confine(profile, keeper->config);
    return profile != NULL && read_project(request, json_text(body, "project"), error) &&
           (listen == NULL || socket_name_parse(listen, &request->listen, error)) &&
           read_ttl(request, json_text(body, "ttl"), profile, error) &&
           check_labels(request->labels, error) &&
           read_session_tags(request, json_object_get(body, "tags"), error) &&
           read_sources(request, json_object_get(body, "sources"), error) &&
           bind_params(request, json_object_get(body, "params"), profile, error);
}

void session_request_free(struct session_request *request)
{
    arena_free(&request->arena);
    session_close(&request->parent);
    profile_free(request->earlier);
    profile_free(request->forwarding);
    profile_free(request->inherited);
    json_decref(request->confined);
    json_decref(request->tags);
    free(request->trust_store);
    free(request->bundle);
}

json_t *session_request_make_session(const struct session_request *request,
                                     const struct vault *vault, struct session_secret *secret)
{
    json_t *session = session_make(vault, &request->scope, request->owner, request->ttl, secret);
    if (request->project != NULL)
        json_put(session, "project", json_string(request->project));
    if (json_object_size(request->tags) > 0)
        json_put(session, "tags", json_copy(request->tags));
    if (request->confined != NULL)
        json_put(session, "confined", json_incref(request->confined));
    if (request->sources != NULL)
        json_put(session, "sources", json_incref(request->sources));
    if (request->parent.json != NULL)
        session_adopt(session, request->parent_id, request->parent.json);
    return session;
}

json_t *session_request_make_family(const struct session_request *request, const char *id,
                                    struct error *error)
{
    const struct profile *profile = request->scope.profile;
    json_t *record = request->parent.json != NULL ? json_deep_copy(request->parent.family.record)
                                                  : json_pack("{s[]}", "labels");
    json_t *by_profile = label_source("profile", id);
    json_t *by_operator = label_source("operator", id);
    bool fits = true;
    for (size_t i = 0; i < profile->labels.count; i++)
        fits &= family_add_label(record, slice_of(profile->labels.names[i]), by_profile);
    for (size_t i = 0; i < json_array_size(request->labels); i++)
        fits &= family_add_label(
            record, slice_of(json_string_value(json_array_get(request->labels, i))), by_operator);
    json_decref(by_profile);
    json_decref(by_operator);
    if (fits)
        return record;
    error_format(error, "a session and its relatives can hold %d labels in all: give fewer",
                 FAMILY_MOST_LABELS);
    json_decref(record);
    return NULL;
}
