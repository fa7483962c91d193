#include "policy/judge/token_endpoints.h"

#include "base/encode.h"
#include "http/path.h"
#include "policy/config/tenant.h"
#include "policy/profiles/profile.h"

#include <stdlib.h>
#include <sys/queue.h>

#define KEY_SIZE 512

struct token_endpoint {
    LIST_ENTRY(token_endpoint) link;
    struct place *place;
    uint16_t port;
    bool plain, is_shared, is_in_tenant, is_lent, is_cut;
    char *url, *credential;
    char *path; /* decoded, without a trailing slash */
};

/* The endpoints on one host: one owner's, one tenant's, or those for any owner. Never empty. */
struct place {
    LIST_HEAD(, token_endpoint) token_endpoints;
    char *key;
};

/* NAME, a host's or a credential's, has no space. */
static struct slice key_of(char key[KEY_SIZE], struct slice name, struct slice owner)
{
    text_format(key, KEY_SIZE, "%.*s %.*s", SLICE_ARG(name), SLICE_ARG(owner));
    return slice_of(key);
}

/* This stands in an owner's place. No owner's name has a star. */
static struct slice tenant_key(char key[KEY_SIZE], struct slice owner)
{
    text_format(key, KEY_SIZE, "*%.*s", SLICE_ARG(tenant_of(owner)));
    return slice_of(key);
}

static struct slice without_trailing_slash(struct slice path)
{
    while (slice_ends(path, "/"))
        path.len--;
    return path;
}

static char *copy_of(struct slice text)
{
    return must_format("%.*s", SLICE_ARG(text));
}

static void endpoint_free(void *pointer)
{
    struct token_endpoint *entry = pointer;
    free(entry->url);
    free(entry->credential);
    free(entry->path);
    free(entry);
}

static void place_free(void *pointer)
{
    struct place *place = pointer;
    free(place->key);
    free(place);
}

static void endpoint_remove(struct token_endpoints *token_endpoints, struct token_endpoint *entry)
{
    LIST_REMOVE(entry, link);
    if (LIST_EMPTY(&entry->place->token_endpoints))
        place_free(table_remove(&token_endpoints->by_place, slice_of(entry->place->key)));
    endpoint_free(entry);
}

static struct place *place_for(struct token_endpoints *token_endpoints, const struct host *host,
                               struct slice owner)
{
    char key[KEY_SIZE];
    struct place *place =
        table_get(&token_endpoints->by_place, key_of(key, slice_of(host->name), owner));
    if (place == NULL) {
        place = must_alloc(sizeof *place);
        place->key = must_strdup(key);
        table_put(&token_endpoints->by_place, slice_of(key), place);
    }
    return place;
}

/* NULL if the source has no URL that a request could name. */
static struct token_endpoint *endpoint_add(struct token_endpoints *token_endpoints,
                                           const struct token_endpoint_source *source)
{
    struct endpoint at;
    struct slice authority;
    struct slice target;
    bool plain = false;
    if (source->url.len == 0 || !url_split(source->url, &plain, &authority, &target) ||
        !endpoint_parse(authority, plain, &at))
        return NULL;
    bool is_cut = source->url.len >= TOKEN_ENDPOINT_LONGEST_URL && !slice_has(target, '?');
    struct buf path = {0};
    percent_decode(&path, slice_cut(&target, '?'));
    /* Cutting the URL short may have left half an escape at its end. */
    size_t doubtful = is_cut ? size_min(strlen("%4"), buf_len(&path)) : 0;
    char tenant[KEY_SIZE];
    struct slice borrowers = source->is_in_tenant ? tenant_key(tenant, source->owner) : SLICE("");
    struct token_endpoint *entry = must_alloc(sizeof *entry);
    *entry = (struct token_endpoint){
        .place =
            place_for(token_endpoints, &at.host, source->is_shared ? borrowers : source->owner),
        .port = at.port,
        .plain = plain,
        .is_shared = source->is_shared,
        .is_in_tenant = source->is_in_tenant,
        .is_lent = source->is_shared && source->owner.len > 0,
        .is_cut = is_cut,
        .url = copy_of(source->url),
        .credential = copy_of(source->credential),
        .path = copy_of(
            without_trailing_slash(slice_head(buf_slice(&path), buf_len(&path) - doubtful))),
    };
    LIST_INSERT_HEAD(&entry->place->token_endpoints, entry, link);
    buf_free(&path);
    return entry;
}

bool token_endpoints_set(struct token_endpoints *token_endpoints,
                         const struct token_endpoint_source *source)
{
    char text[KEY_SIZE];
    struct slice key = key_of(text, source->credential, source->owner);
    struct token_endpoint *old = table_get(&token_endpoints->by_credential, key);
    if (old != NULL && slice_is(source->url, old->url) && old->is_shared == source->is_shared &&
        old->is_in_tenant == source->is_in_tenant)
        return false;
    bool had_one = old != NULL;
    if (had_one)
        endpoint_remove(token_endpoints, table_remove(&token_endpoints->by_credential, key));
    struct token_endpoint *entry = endpoint_add(token_endpoints, source);
    if (entry != NULL)
        table_put(&token_endpoints->by_credential, key, entry);
    return had_one || entry != NULL;
}

void token_endpoints_free(struct token_endpoints *token_endpoints)
{
    table_free(&token_endpoints->by_credential, endpoint_free);
    table_free(&token_endpoints->by_place, place_free);
}

/* A site on port 443 may answer on port 80 too, and the reverse. */
static bool is_reachable(const struct token_endpoint *entry, const struct endpoint *to)
{
    bool may_be_plain = to->plain || to->service == SERVICE_TCP;
    bool is_usual = to->port == scheme_port(to->plain) || to->port == scheme_port(may_be_plain);
    return entry->port == to->port || (entry->port == scheme_port(entry->plain) && is_usual);
}

static bool concerns(const struct token_endpoint *entry, struct token_endpoint_view view)
{
    char key[KEY_SIZE];
    if (!entry->is_lent)
        return true;
    const struct token_endpoint *own = table_get(
        &view.token_endpoints->by_credential, key_of(key, slice_of(entry->credential), view.owner));
    if (own != NULL)
        return own == entry;
    for (size_t i = 0; i < view.profile->credential_count; i++) {
        if (strcmp(view.profile->credentials[i], entry->credential) == 0)
            return true;
    }
    return false;
}

/* A walk over the endpoints at TO that are closed to a view. */
struct walk {
    struct token_endpoint_view view;
    const struct endpoint *to;
    const struct token_endpoint *next[3]; /* for any owner, of the owner, and of its tenant */
};

static const struct token_endpoint *first_in(const struct token_endpoints *token_endpoints,
                                             const struct endpoint *to, struct slice owner)
{
    char key[KEY_SIZE];
    if (token_endpoints == NULL || token_endpoints->by_place.count == 0)
        return NULL;
    const struct place *place =
        table_get(&token_endpoints->by_place, key_of(key, slice_of(to->host.name), owner));
    return place != NULL ? LIST_FIRST(&place->token_endpoints) : NULL;
}

static struct walk walk_start(struct token_endpoint_view view, const struct endpoint *to)
{
    char tenant[KEY_SIZE];
    struct walk walk = {view, to, {first_in(view.token_endpoints, to, SLICE(""))}};
    if (view.owner.len > 0 && view.token_endpoints != NULL &&
        view.token_endpoints->by_place.count > 0) {
        walk.next[1] = first_in(view.token_endpoints, to, view.owner);
        walk.next[2] = first_in(view.token_endpoints, to, tenant_key(tenant, view.owner));
    }
    return walk;
}

static const struct token_endpoint *walk_next(struct walk *walk)
{
    for (size_t i = 0; i < COUNT_OF(walk->next); i++) {
        for (const struct token_endpoint *entry; (entry = walk->next[i]) != NULL;) {
            walk->next[i] = LIST_NEXT(entry, link);
            if (is_reachable(entry, walk->to) && concerns(entry, walk->view))
                return entry;
        }
    }
    return NULL;
}

/* Frameworks route /token.json and /token/anything to /token. */
static bool endpoint_answers(const struct token_endpoint *entry, struct slice path)
{
    struct slice own = slice_of(entry->path);
    path = without_trailing_slash(path);
    struct slice rest = slice_skip(path, own.len);
    return slice_equal_nocase(slice_head(path, own.len), own) &&
           (rest.len == 0 || entry->is_cut ||
            (own.len > 0 && (slice_starts(rest, "/") || slice_starts(rest, "."))));
}

struct token_endpoint_match token_endpoints_match(struct token_endpoint_view view,
                                                  const struct endpoint *to, struct slice path,
                                                  const char *credential)
{
    struct token_endpoint_match match = {0};
    struct walk walk = walk_start(view, to);
    const struct token_endpoint *entry = walk_next(&walk);
    if (entry == NULL)
        return match;
    struct readings readings;
    bool doubtful = !readings_find(&readings, path);
    for (; entry != NULL; entry = walk_next(&walk)) {
        bool answers = doubtful;
        for (size_t i = 0; !answers && i < readings.count; i++)
            answers = endpoint_answers(entry, readings.items[i]);
        match.found |= answers;
        match.issues_credential |=
            answers && credential != NULL && strcmp(credential, entry->credential) == 0;
    }
    readings_free(&readings);
    return match;
}

bool token_endpoints_are_at(struct token_endpoint_view view, const struct endpoint *to)
{
    struct walk walk = walk_start(view, to);
    return walk_next(&walk) != NULL;
}
