/* A sweep goes in short steps, each under the write lock, and the loop runs between them. */
#include "keeper/sweep.h"

#include "base/deadline.h"
#include "keeper/budgets/payer.h"
#include "keeper/core/groups.h"
#include "keeper/credentials/retired_secrets.h"
#include "keeper/sessions/pod.h"

#include <stdlib.h>

#define SWEEP_TAG 0x73776570
#define RETENTION_MS DAY_MS
#define RECORDS_PER_STEP 256

/* Sessions come first, since the rest are needed as long as some session is stored. */
static const enum record_kind swept_kinds[] = {
    RECORD_SESSION,     RECORD_PROFILE,         RECORD_FAMILY, RECORD_ACCOUNT,
    RECORD_IDEMPOTENCY, RECORD_RETIRED_SECRETS, RECORD_META};

struct sweep {
    uint32_t tag;
    struct keeper *keeper;
    int64_t now;
    size_t stage;   /* an index of swept_kinds, or their count between sweeps */
    char *position; /* how far that stage has come; NULL at its start */
    struct deadline next_step;
};

static bool has_sessions(const struct vault *vault, const char *group, const char *detail,
                         int64_t live_at)
{
    return index_has(vault, (struct index_walk){RECORD_SESSION, group, detail, .live_at = live_at});
}

static bool is_in_a_family(const struct vault *vault, const char *id)
{
    return vault_has(vault, RECORD_SESSION, slice_of(id)) ||
           has_sessions(vault, GROUP_DESCENDANTS, id, 0);
}

static bool is_account_needed(const struct vault *vault, const char *name)
{
    struct account_name account;
    char id[SESSION_ID_SIZE];
    return !account_name_parse(slice_of(name), &account) ||
           !account_levels[account.level].is_of_session ||
           (slice_to_text(account.holder, id, sizeof id) && is_in_a_family(vault, id));
}

/* A session that is asked about is long over. */
static bool is_needed(const struct sweep *sweep, enum record_kind kind, const char *name)
{
    const struct vault *vault = sweep->keeper->vault;
    if (kind == RECORD_SESSION)
        return has_sessions(vault, GROUP_DESCENDANTS, name, sweep->now - RETENTION_MS - 1);
    if (kind == RECORD_FAMILY)
        return is_in_a_family(vault, name);
    if (kind == RECORD_ACCOUNT)
        return is_account_needed(vault, name);
    return has_sessions(vault, kind == RECORD_PROFILE ? GROUP_PROFILE : GROUP_RECEIPT, name, 0);
}

/*
 * Looks at up to ROOM records, and returns whether the stage is over. A damaged session has no end,
 * so it stays until it is revoked, and someone sees it.
 */
static bool advance_stage(struct sweep *sweep, size_t *room, struct write_batch *batch)
{
    const struct vault *vault = sweep->keeper->vault;
    enum record_kind kind = swept_kinds[sweep->stage];
    /* Of the meta records, only those of pods are filed. */
    struct index_walk walk = {
        kind, kind == RECORD_SESSION || kind == RECORD_META ? GROUP_BY_END : GROUP_ALL,
        .position = sweep->position};
    for (; *room > 0 && index_walk_next(vault, &walk); --*room) {
        if (kind == RECORD_SESSION && sweep->now - walk.until <= RETENTION_MS)
            break;
        if (kind == RECORD_META && sweep->now - walk.until <= POD_RETENTION_MS)
            break;
        if (kind == RECORD_RETIRED_SECRETS)
            retired_secrets_prune(batch, vault, walk.name, sweep->now);
        else if (kind == RECORD_META || !is_needed(sweep, kind, walk.name))
            write_batch_add(batch, kind, walk.name, NULL);
    }
    char *position = *room == 0 ? must_strdup(walk.position) : NULL;
    free(sweep->position);
    sweep->position = position;
    return position == NULL;
}

/* A session that is being stored may rely on a profile that looks unused, hence the write lock. */
static void prepare(void *context, struct write_batch *batch)
{
    struct sweep *sweep = tag_check(context, SWEEP_TAG);
    size_t room = RECORDS_PER_STEP;
    while (sweep->stage < COUNT_OF(swept_kinds) && advance_stage(sweep, &room, batch)) {
        /* The later stages must see that these sessions are gone. */
        if (swept_kinds[sweep->stage++] == RECORD_SESSION && batch->count > 0)
            break;
    }
}

static void on_stepped(void *context, const struct error *error);

static void step(void *context)
{
    static const struct write_ops ops = {.prepare = prepare, .done = on_stepped};
    struct sweep *sweep = tag_check(context, SWEEP_TAG);
    if (!sweep->keeper->is_closing)
        writes_submit(sweep->keeper->writes, &ops, sweep);
}

static void on_stepped(void *context, const struct error *error)
{
    struct sweep *sweep = tag_check(context, SWEEP_TAG);
    if (error != NULL) {
        diag_log("old sessions were not removed: %s", error->text);
        sweep->stage = COUNT_OF(swept_kinds);
    }
    if (sweep->stage == COUNT_OF(swept_kinds))
        return;
    /* A store may finish a commit without the loop's polling, so a full step waits for a timer. */
    if (sweep->position == NULL)
        step(sweep);
    else
        deadline_set(&sweep->next_step, 1);
}

void sessions_sweep(struct keeper *keeper, int64_t now)
{
    struct sweep *sweep = keeper->sweep;
    if (sweep == NULL) {
        sweep = keeper->sweep = must_alloc(sizeof *sweep);
        *sweep = (struct sweep){.tag = SWEEP_TAG, .keeper = keeper, .stage = COUNT_OF(swept_kinds)};
        ENSURE(deadline_init(&sweep->next_step, keeper->base, step, sweep));
    }
    if (sweep->stage < COUNT_OF(swept_kinds))
        return;
    free(sweep->position);
    sweep->position = NULL;
    sweep->now = now;
    sweep->stage = 0;
    step(sweep);
}

void sweep_free(struct sweep *sweep)
{
    if (sweep == NULL)
        return;
    deadline_free(&sweep->next_step);
    free(sweep->position);
    sweep->tag = 0;
    free(sweep);
}
