#include "vault/store/postgres/pooler.h"

#include "base/deadline.h"

#include <stdlib.h>

#define CHECK_TAG 0x706f6f6c

/*
 * Which connection asks, in turn. A pooler that hands out the session last used gives both the
 * same one, and a pooler that goes round gives one of them two.
 */
static const size_t turns[] = {0, 0, 1, 1, 0, 1};

struct check {
    uint32_t tag;
    struct connection *connections[2];
    long sessions[2]; /* the servers' process ids; 0 until they are known */
    size_t turn;
    struct error failure;
    struct deadline next; /* a connection cannot be freed while it answers */
    store_done *done;
    void *context;
};

static void on_session(void *context, const struct connection_answer *answer)
{
    struct check *check = tag_check(context, CHECK_TAG);
    size_t own = turns[check->turn++];
    deadline_set(&check->next, 0);
    if (answer->error != NULL) {
        check->failure = *answer->error;
        return;
    }
    long session = connection_answer_number(answer);
    if (session == check->sessions[1 - own] ||
        (check->sessions[own] != 0 && session != check->sessions[own]))
        error_format(&check->failure,
                     "the store's url leads to a pooler in transaction or statement mode, which "
                     "loses LISTEN and session settings: give it pool_mode = session, or connect "
                     "to PostgreSQL itself");
    check->sessions[own] = session;
}

static void on_next(void *context)
{
    struct check *check = tag_check(context, CHECK_TAG);
    bool has_failed = check->failure.text[0] != '\0';
    if (!has_failed && check->turn < COUNT_OF(turns)) {
        struct buf sql = {0};
        buf_add_text(&sql, POOLER_ASK_SESSION);
        connection_ask(check->connections[turns[check->turn]], &sql, on_session);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(check->connections); i++)
        connection_free(check->connections[i]);
    deadline_free(&check->next);
    check->done(check->context, has_failed ? &check->failure : NULL);
    check->tag = 0;
    free(check);
}

void pooler_check(const struct connection_plan *plan, store_done *done, void *context)
{
    struct check *check = must_alloc(sizeof *check);
    *check = (struct check){.tag = CHECK_TAG, .done = done, .context = context};
    for (size_t i = 0; i < COUNT_OF(check->connections); i++)
        check->connections[i] = connection_new(
            &(struct connection_plan){plan->base, plan->database, "", plan->patience, NULL, check});
    ENSURE(deadline_init(&check->next, plan->base, on_next, check));
    deadline_set(&check->next, 0);
}
