#include "gateway/session/watchlist.h"

#include "gateway/session/guards.h"

#include <stdlib.h>

#define WATCHLIST_TAG 0x77617463

struct watchlist {
    uint32_t tag;
    struct worker *worker;
    const char *session_id;
    void (*on_loaded)(void *owner);
    void *owner;

    struct keeper_call keeper_call;
    bool loaded;
    enum reason state;
    struct guards *guards; /* NULL unless they are loaded */

    /* The rest is compiled from the guards and this revision of the keyring; 0 until then. */
    uint64_t revision;
    struct arena arena;
    struct scan_watched *watched;
    struct scan_value *values;   /* the credentials' */
    struct dest_list *dest_list; /* where each of those may go */
    size_t count;
    bool *exempt; /* for those, and then for the guards */
    struct slice *stand_ins;
    size_t stand_in_count;
};

struct watchlist *watchlist_new(struct worker *worker, const char *session_id,
                                void (*on_loaded)(void *owner), void *owner)
{
    struct watchlist *watchlist = must_alloc(sizeof *watchlist);
    *watchlist = (struct watchlist){.tag = WATCHLIST_TAG,
                                    .worker = worker,
                                    .session_id = session_id,
                                    .on_loaded = on_loaded,
                                    .owner = owner};
    return watchlist;
}

static void decompile(struct watchlist *watchlist)
{
    scan_watched_drop_copies(watchlist->watched);
    scan_watched_release(watchlist->watched);
    watchlist->watched = NULL;
    arena_free(&watchlist->arena);
    watchlist->revision = watchlist->count = watchlist->stand_in_count = 0;
}

void watchlist_free(struct watchlist *watchlist)
{
    if (watchlist == NULL)
        return;
    keeper_call_cancel(watchlist->worker, &watchlist->keeper_call);
    decompile(watchlist);
    guards_release(watchlist->guards);
    watchlist->tag = 0;
    free(watchlist);
}

static void on_answer(void *asker, const struct ipc_message *answer)
{
    struct watchlist *watchlist = tag_check(asker, WATCHLIST_TAG);
    watchlist->state = answer_reason(answer, IPC_GUARDS);
    if (watchlist->state == REASON_NONE)
        watchlist->guards = guards_get(watchlist->worker, answer->guards.guards);
    if (watchlist->state == REASON_NONE && watchlist->guards == NULL)
        watchlist->state = REASON_OVERLOADED;
    watchlist->loaded = true;
    watchlist->on_loaded(watchlist->owner);
}

bool watchlist_load(struct watchlist *watchlist)
{
    if (!watchlist->loaded && watchlist->keeper_call.id == 0) {
        struct ipc_message ask = {.type = IPC_ASK_GUARDS,
                                  .ask.session = slice_of(watchlist->session_id)};
        keeper_call_ask(watchlist->worker, &watchlist->keeper_call, ask, on_answer, watchlist);
    }
    return watchlist->loaded;
}

void watchlist_forget(struct watchlist *watchlist)
{
    bool was_loading = watchlist->keeper_call.id != 0;
    keeper_call_cancel(watchlist->worker, &watchlist->keeper_call);
    decompile(watchlist);
    guards_release(watchlist->guards);
    watchlist->guards = NULL;
    watchlist->loaded = false;
    if (was_loading)
        (void)!watchlist_load(watchlist);
}

void watchlist_follow(struct watchlist *watchlist, const struct keyring *keyring)
{
    if (watchlist != NULL && keyring != NULL && watchlist->revision != keyring_revision(keyring))
        decompile(watchlist);
}

static void add_credential(struct watchlist *watchlist, const struct credential *credential)
{
    char stand_in[128];
    text_format(stand_in, sizeof stand_in, IPC_STAND_IN_PREFIX "%s", credential->name);
    watchlist->stand_ins[watchlist->stand_in_count++] =
        slice_of(arena_must_text(&watchlist->arena, slice_of(stand_in)));
    struct slice value;
    for (struct slice list = credential->values; ipc_list_next(&list, &value);) {
        watchlist->dest_list[watchlist->count] = credential->dest_list;
        watchlist->values[watchlist->count++] =
            (struct scan_value){SCAN_CREDENTIAL, credential->name, value};
    }
}

static size_t guard_count(const struct watchlist *watchlist)
{
    return watchlist->guards != NULL ? watchlist->guards->count : 0;
}

static bool compile(struct watchlist *watchlist, const struct keyring *keyring)
{
    struct arena *arena = &watchlist->arena;
    size_t most = 0;
    size_t credentials = 0;
    for (; keyring_at(keyring, credentials) != NULL; credentials++)
        most += ipc_list_count(keyring_at(keyring, credentials)->values);
    decompile(watchlist);
    watchlist->values = arena_must_alloc(arena, most, sizeof *watchlist->values);
    watchlist->dest_list = arena_must_alloc(arena, most, sizeof *watchlist->dest_list);
    watchlist->exempt =
        arena_must_alloc(arena, most + guard_count(watchlist), sizeof *watchlist->exempt);
    watchlist->stand_ins = arena_must_alloc(arena, credentials, sizeof *watchlist->stand_ins);
    for (size_t i = 0; i < credentials; i++)
        add_credential(watchlist, keyring_at(keyring, i));
    if (guard_count(watchlist) > 0)
        watchlist->watched =
            scan_watched_extend(watchlist->guards->watched, watchlist->values, watchlist->count);
    else if (watchlist->count > 0)
        watchlist->watched = scan_watched_new(watchlist->values, watchlist->count);
    bool ok = watchlist->count + guard_count(watchlist) == 0 || watchlist->watched != NULL;
    watchlist->revision = ok ? keyring_revision(keyring) : 0;
    return ok;
}

enum reason watchlist_plan(struct watchlist *watchlist, const struct keyring *keyring,
                           const struct endpoint *to, struct scan_options *options)
{
    ENSURE(watchlist->loaded);
    if (watchlist->state != REASON_NONE)
        return watchlist->state;
    if (watchlist->revision != keyring_revision(keyring) && !compile(watchlist, keyring))
        return REASON_OVERLOADED;
    bool all_exempt = true;
    for (size_t i = 0; i < watchlist->count + guard_count(watchlist); i++) {
        bool is_guard = i >= watchlist->count;
        const struct dest_list *dest_list =
            is_guard ? &watchlist->guards->dest_lists[i - watchlist->count]
                     : &watchlist->dest_list[i];
        watchlist->exempt[i] = (is_guard || !options->exempts_no_credential) && to != NULL &&
                               dest_list_includes(dest_list, to);
        all_exempt &= watchlist->exempt[i];
    }
    options->watched = all_exempt ? NULL : watchlist->watched;
    options->exempt = all_exempt ? NULL : watchlist->exempt;
    options->stand_ins = watchlist->stand_ins;
    options->stand_in_count = watchlist->stand_in_count;
    return REASON_NONE;
}

bool watchlist_secrets(struct watchlist *watchlist, const struct keyring *keyring,
                       struct secrets **secrets)
{
    *secrets = NULL;
    if (watchlist->revision != keyring_revision(keyring) && !compile(watchlist, keyring))
        return false;
    size_t count = watchlist->count + guard_count(watchlist);
    struct slice *values = must_alloc(count * sizeof *values);
    for (size_t i = 0; i < watchlist->count; i++)
        values[i] = watchlist->values[i].value;
    for (size_t i = watchlist->count; i < count; i++)
        values[i] = watchlist->guards->values[i - watchlist->count].value;
    if (count > 0)
        *secrets = secrets_new(values, count);
    free(values);
    return count == 0 || *secrets != NULL;
}

bool watchlist_admits_guard(const struct watchlist *watchlist, const struct endpoint *to)
{
    for (size_t i = 0; watchlist != NULL && i < guard_count(watchlist); i++) {
        if (dest_list_includes(&watchlist->guards->dest_lists[i], to))
            return true;
    }
    return false;
}

bool watchlist_finds(struct watchlist *watchlist, struct worker *worker,
                     const struct keyring *keyring, enum scan_place place, struct slice text)
{
    struct scan_options options = {
        .scratch = worker->scratch, .patterns = worker->settings->patterns, .mode = SCAN_BLOCK};
    if (watchlist != NULL && keyring != NULL && keyring_is_loaded(keyring) &&
        watchlist_load(watchlist))
        (void)watchlist_plan(watchlist, keyring, NULL, &options);
    else if (watchlist != NULL && place == SCAN_IN_PATH)
        return true; /* The values are being reloaded, so there is no telling. */
    struct scan *scan = scan_new(&options);
    bool found = scan == NULL || scan_text(scan, place, text) != SCAN_CLEAN;
    scan_free(scan);
    return found;
}
