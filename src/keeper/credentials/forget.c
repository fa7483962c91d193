#include "keeper/credentials/forget.h"

#include "keeper/core/waiters.h"
#include "keeper/core/workers.h"
#include "vault/credential/credential.h"

#include <stdlib.h>

#define UNCONFIRMED_TAG 0x756e636f

/* A notice about a credential that some worker has yet to confirm. */
struct unconfirmed {
    uint32_t tag;
    struct keeper *keeper;
    struct unconfirmed *older;
    char name[CREDENTIAL_NAME_SIZE], owner[OWNER_SIZE];
    enum lending lending;
    struct waiters waiters;
};

static void on_confirmed(void *context, bool confirmed)
{
    struct unconfirmed *notice = tag_check(context, UNCONFIRMED_TAG);
    struct unconfirmed **place = &notice->keeper->unconfirmed;
    while (*place != notice)
        place = &(*place)->older;
    *place = notice->older;
    waiters_wake(&notice->waiters, confirmed);
    notice->tag = 0;
    free(notice);
}

void forget_credential(struct keeper *keeper, const char *name, const char *owner,
                       enum lending lending)
{
    struct slice tenant = lending == LENT_IN_TENANT ? owner_tenant(owner) : SLICE("");
    struct ipc_message message = {
        .type = IPC_FORGET_CREDENTIAL,
        .forget = {slice_of(owner), slice_of(name), lending != LENT_TO_NOBODY, tenant}};
    struct unconfirmed *notice = must_alloc(sizeof *notice);
    *notice = (struct unconfirmed){
        .tag = UNCONFIRMED_TAG, .keeper = keeper, .older = keeper->unconfirmed, .lending = lending};
    text_format(notice->name, sizeof notice->name, "%s", name);
    text_format(notice->owner, sizeof notice->owner, "%s", owner);
    keeper->unconfirmed = notice;
    workers_notify(keeper->workers, message, -1, on_confirmed, notice);
}

void forget_guards(struct keeper *keeper, const char *owner)
{
    struct ipc_message message = {.type = IPC_FORGET_GUARDS, .forget.owner = slice_of(owner)};
    workers_notify(keeper->workers, message, -1, NULL, NULL);
}

static bool concerns(const struct unconfirmed *notice, const char *name, const char *owner)
{
    return strcmp(notice->name, name) == 0 &&
           (lending_reaches(notice->lending, notice->owner, owner) ||
            strcmp(notice->owner, owner) == 0);
}

bool forget_await(struct keeper *keeper, const char *name, const char *owner, forget_done *done,
                  void *context)
{
    struct unconfirmed *notice = keeper->unconfirmed;
    while (notice != NULL && !concerns(notice, name, owner))
        notice = notice->older;
    if (notice == NULL)
        return false;
    waiters_add(&notice->waiters, done, context);
    return true;
}
