#include "keeper/approvals/approval_watchers.h"

#include "keeper/replica/replica.h"
#include "vault/credential/credential.h"
#include "vault/sharing.h"

#include <stdlib.h>

#define NEWS_TAG 0x61707761
#define RECORD_VERSION 1
#define WATCH_MS (3 * SECOND_MS)
/* A record promises more than one poll does, so that most polls store nothing. */
#define STORED_WATCH_MS (8 * SECOND_MS)
/* Until it is this old, another replica may be about to renew a record that has run out. */
#define STALE_MS (60 * SECOND_MS)

struct watch_name {
    char text[sizeof "session/" + OWNER_SIZE];
};

/* The commit of a watcher that the other replicas do not know yet. */
struct news {
    uint32_t tag;
    struct keeper *keeper;
    void (*done)(void *context);
    void *context;
};

static struct watch_name name_of(const char *session, const char *owner, struct slice tenant)
{
    struct watch_name name = {"all"};
    if (slice_of(session).len > 0)
        text_format(name.text, sizeof name.text, "session/%s", session);
    else if (slice_of(owner).len > 0)
        text_format(name.text, sizeof name.text, "owner/%s", owner);
    else if (tenant.len > 0)
        text_format(name.text, sizeof name.text, "tenant/%.*s", SLICE_ARG(tenant));
    return name;
}

static int64_t watched_until(const struct keeper *keeper, struct watch_name name)
{
    if (!vault_is_shared(keeper->vault))
        return json_get_integer(keeper->approval_watchers, name.text);
    json_t *record = NULL;
    (void)vault_get(keeper->vault, RECORD_WATCHER, slice_of(name.text), &record);
    int64_t until =
        json_get_integer(record, "v") == RECORD_VERSION ? json_get_integer(record, "until") : 0;
    json_decref(record);
    return until;
}

static void note_in_memory(struct keeper *keeper, struct watch_name name, int64_t now)
{
    if (keeper->approval_watchers == NULL)
        keeper->approval_watchers = json_object();
    json_t *all = keeper->approval_watchers;
    for (void *at = json_object_iter(all), *next; at != NULL; at = next) {
        next = json_object_iter_next(all, at);
        if (json_integer_value(json_object_iter_value(at)) <= now)
            (void)json_object_del(all, json_object_iter_key(at));
    }
    json_put(all, name.text, json_integer(now + WATCH_MS));
}

/* A record that is not stored only has requests denied, and the next poll tries again. */
static void on_stored(void *context, const struct error *error)
{
    if (context == NULL)
        return;
    struct news *news = tag_check(context, NEWS_TAG);
    if (error == NULL)
        replicas_await(news->keeper, news->done, news->context);
    else
        news->done(news->context);
    news->tag = 0;
    free(news);
}

static void store(struct keeper *keeper, struct watch_name name, int64_t now, struct news *news)
{
    struct write_batch batch = {0};
    for (struct vault_walk walk = {0}; vault_walk_next(keeper->vault, RECORD_WATCHER, &walk);) {
        if (json_get_integer(walk.record, "until") < now - STALE_MS &&
            strcmp(walk.name, name.text) != 0)
            write_batch_add(&batch, RECORD_WATCHER, walk.name, NULL);
    }
    json_t *record = json_object();
    json_put(record, "v", json_integer(RECORD_VERSION));
    json_put(record, "until", json_integer(now + STORED_WATCH_MS));
    write_batch_add(&batch, RECORD_WATCHER, name.text, record);
    json_decref(record);
    (void)write_batch_commit(&batch, keeper->vault, on_stored, news);
}

void approval_watchers_note(struct keeper *keeper, const char *session, const char *owner,
                            const char *tenant, void (*done)(void *context), void *context)
{
    const struct watch_name name = name_of(session, owner, slice_of(tenant));
    int64_t now = clock_wall();
    int64_t until = watched_until(keeper, name);
    if (!vault_is_shared(keeper->vault)) {
        note_in_memory(keeper, name, now);
    } else if (until <= now && replica_has_lease(keeper)) {
        struct news *news = must_alloc(sizeof *news);
        *news = (struct news){NEWS_TAG, keeper, done, context};
        store(keeper, name, now, news);
        return;
    } else if (until < now + WATCH_MS && vault_is_idle(keeper->vault)) {
        store(keeper, name, now, NULL);
    }
    done(context);
}

bool approval_watchers_cover(const struct keeper *keeper, const char *session)
{
    const struct approval_settings *settings = &keeper->config->approvals;
    if (settings->command != NULL || settings->webhook.url != NULL)
        return true;
    json_t *record = NULL;
    (void)vault_get(keeper->vault, RECORD_SESSION, slice_of(session), &record);
    const char *owner = json_text(record, "owner");
    const json_t *ancestors = json_object_get(record, "ancestors");
    int64_t now = clock_wall();
    bool is_watched = watched_until(keeper, name_of(NULL, NULL, SLICE(""))) > now ||
                      watched_until(keeper, name_of(NULL, NULL, owner_tenant(owner))) > now ||
                      watched_until(keeper, name_of(NULL, owner, SLICE(""))) > now ||
                      watched_until(keeper, name_of(session, NULL, SLICE(""))) > now;
    for (size_t i = 0; !is_watched && i < json_array_size(ancestors); i++) {
        const char *ancestor = json_string_value(json_array_get(ancestors, i));
        is_watched = watched_until(keeper, name_of(ancestor, NULL, SLICE(""))) > now;
    }
    json_decref(record);
    return is_watched;
}
