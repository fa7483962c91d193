#include "keeper/credentials/token_endpoints.h"

#include "keeper/core/groups.h"
#include "keeper/core/workers.h"
#include "policy/judge/token_endpoints.h"
#include "vault/credential/lending.h"

/* A long list of endpoints is split into notices of about this size. */
#define FULL_NOTICE ((size_t)256 << 10)

/* Empties LIST. */
static void send_list(struct keeper *keeper, struct buf *list)
{
    struct ipc_message notice = {.type = IPC_SET_TOKEN_ENDPOINTS,
                                 .token_endpoints.endpoints = buf_slice(list)};
    ENSURE(!list->failed);
    if (buf_len(list) > 0)
        workers_notify(keeper->workers, notice, -1, NULL, NULL);
    buf_free(list);
}

static void add_endpoint(struct buf *list, const char *name, const char *owner,
                         enum lending lending, const char *url)
{
    static const char *const words[LENDING_COUNT] = {"", "tenant", "shared"};
    ipc_list_add(list, slice_of(name));
    ipc_list_add(list, slice_of(owner));
    ipc_list_add(list, slice_of(words[lending]));
    ipc_list_add(list, slice_head(slice_of(url), TOKEN_ENDPOINT_LONGEST_URL));
}

void token_endpoints_announce(struct keeper *keeper)
{
    struct buf list = {0};
    for (struct index_walk walk = {RECORD_CREDENTIAL, .group = GROUP_ENDPOINTS};
         index_walk_next(keeper->vault, &walk);) {
        char name[CREDENTIAL_NAME_SIZE];
        const char *owner = credential_key_split(walk.name, name);
        const char *mark = &walk.position[strlen(walk.name) + 1];
        add_endpoint(&list, name, owner, (enum lending)(mark[0] - MARK_LENDING), &mark[1]);
        if (buf_len(&list) >= FULL_NOTICE)
            send_list(keeper, &list);
    }
    send_list(keeper, &list);
}

void token_endpoints_update(struct keeper *keeper, const char *name, const char *owner,
                            const json_t *old)
{
    struct buf list = {0};
    json_t *record = NULL;
    (void)credential_get(keeper->vault, name, owner, &record);
    const char *url = json_text(record, "token_url");
    if (url != NULL || json_text(old, "token_url") != NULL)
        add_endpoint(&list, name, owner, lending_of(record), url);
    json_decref(record);
    send_list(keeper, &list);
}
