#include "keeper/open.h"

#include "base/background.h"
#include "keeper/api/routes/routes.h"
#include "keeper/approvals/approval_hooks.h"
#include "keeper/approvals/approval_store.h"
#include "keeper/budgets/ledger.h"
#include "keeper/credentials/renewer.h"
#include "keeper/credentials/usage.h"
#include "keeper/gateway_sync.h"
#include "keeper/halts/halts.h"
#include "keeper/indexers.h"
#include "keeper/manifest_watch.h"
#include "keeper/monitor.h"
#include "keeper/pods/reviews.h"
#include "keeper/replica/renewal_lock.h"
#include "keeper/replica/replica.h"
#include "keeper/replica_apply.h"
#include "keeper/store_wait.h"
#include "keeper/sweep.h"

#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

static struct vault *open_vault(struct keeper *keeper, struct vault_options options, bool waits,
                                struct error *error)
{
    struct vault_location *place = &keeper->place;
    if (!vault_location_find(place, keeper->paths, options.mode, error))
        return NULL;
    options.path = place->file;
    options.database = place->database.url != NULL ? &place->database : NULL;
    options.replica = options.replica != NULL ? options.replica : place->replica;
    options.source.key_file = keeper->paths->key_file;
    options.source.passphrase_file = keeper->paths->passphrase_file;
    struct vault *vault = waits && options.database != NULL
                              ? store_wait_open(keeper, &options, error)
                              : vault_open(keeper->base, &options, error);
    if (vault == NULL || options.mode == STORE_READ || recorder_enrol(vault, error))
        return vault;
    vault_close(vault);
    return NULL;
}

static void publish_readiness(struct keeper *keeper)
{
    monitor_publish(keeper->monitor);
}

static const struct replica_handler replica_handler = {replica_apply_change, publish_readiness};

static struct keeper *open_keeper(const struct paths *paths, int lock, struct vault_options options,
                                  bool waits, struct error *error)
{
    struct keeper *keeper = must_alloc(sizeof *keeper);
    *keeper = (struct keeper){.paths = paths, .lock = lock, .base = event_base_new()};
    if (keeper->base != NULL)
        keeper->vault = open_vault(keeper, options, waits, error);
    else
        error_format(error, "cannot make an event loop: check the limit on open files");
    if (keeper->vault == NULL) {
        keeper_close(keeper);
        return NULL;
    }
    vault_set_indexers(keeper->vault, indexers);
    keeper->writes = writes_new(keeper->vault);
    keeper->routes = route_table;
    keeper->sync_authority = gateway_sync_authority;
    keeper->open_ports = gateway_sync_open_ports;
    keeper->sync_credential = gateway_sync_credential;
    keeper->visit_manifest_files = manifest_watch_visit_files;
    keeper->halts = halts_load(keeper->vault);
    keeper->renewer = renewer_new();
    keeper->usage = usage_new(keeper);
    keeper->ledger = ledger_new(keeper);
    keeper->replica = replica_new(keeper, &replica_handler);
    return keeper;
}

struct keeper *keeper_open(const struct paths *paths, int lock, struct vault_options options,
                           struct error *error)
{
    return open_keeper(paths, lock, options, false, error);
}

struct keeper *keeper_open_waiting(const struct paths *paths, int lock,
                                   struct vault_options options, struct error *error)
{
    return open_keeper(paths, lock, options, true, error);
}

/* This does not wait for the vault itself, which the audit log's checkpoints can keep busy. */
static void run_until_idle(struct keeper *keeper)
{
    while (reviews_dismiss(keeper) || approval_hooks_dismiss(keeper) ||
           !approvals_are_idle(keeper) || !manifest_watch_is_idle(keeper) ||
           !renewer_is_idle(keeper->renewer) || !ledger_is_idle(keeper->ledger) ||
           !writes_are_idle(keeper->writes) || !replica_is_idle(keeper))
        ENSURE(event_base_loop(keeper->base, EVLOOP_ONCE) == 0);
}

void keeper_settle(struct keeper *keeper)
{
    if (keeper->is_closing)
        return;
    keeper->is_closing = true;
    writes_drop_waiting(keeper->writes);
    renewer_stop(keeper->renewer);
    run_until_idle(keeper);
    manifest_watch_free(keeper);

    /* A renewal lock may be given up only once its refresh token is stored, or lost for good. */
    renewer_free(keeper);
    renewal_locks_review(keeper->renewal_locks);
    run_until_idle(keeper);

    approvals_free(keeper);
    ledger_close(keeper->ledger);
    keeper->ledger = NULL;
    replica_free(keeper);
}

void keeper_close(struct keeper *keeper)
{
    if (keeper == NULL)
        return;
    if (keeper->searcher != NULL)
        background_free(keeper->searcher);
    if (keeper->vault != NULL) {
        keeper_settle(keeper);
        writes_drop_waiting(keeper->writes);
        usage_close(keeper->usage);
        recorder_close(keeper->recorder);
        vault_close(keeper->vault);
        sweep_free(keeper->sweep);
        writes_free(keeper->writes);
    }
    vault_location_free(&keeper->place);
    halts_free(keeper->halts);
    config_free(keeper->config);
    if (keeper->base != NULL)
        event_base_free(keeper->base);
    if (keeper->lock >= 0)
        close(keeper->lock);
    free(keeper);
}
