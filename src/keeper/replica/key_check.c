#include "keeper/replica/key_check.h"

#include "base/encode.h"
#include "vault/keys/key_file.h"
#include "vault/sharing.h"

#include <stdlib.h>

#define ANSWERS_TAG 0x6b657961
#define RECORD_VERSION 1
#define ANSWER_PREFIX KEY_CHECK_RECORD "/"
/* Longer than a key's command may take, and shorter than vaultctl waits. */
#define PATIENCE_MS (40 * SECOND_MS)

static void log_failure(void *context, const struct error *error)
{
    (void)context;
    if (error != NULL)
        diag_log("the check before a rekey was not stored: %s", error->text);
}

static void ask(struct key_check *check, struct vault *vault, const struct master *next,
                const char *peers)
{
    char id[MASTER_ID_SIZE];
    struct write_batch batch = {0};
    struct table_cursor cursor = {0};
    master_id(next, id);
    random_hex(check->round, sizeof check->round);
    free(check->asked);
    check->asked = must_strdup(peers);
    for (const char *name; (name = vault_next(vault, RECORD_META, &cursor)) != NULL;) {
        if (slice_starts(slice_of(name), ANSWER_PREFIX))
            write_batch_add(&batch, RECORD_META, name, NULL);
    }
    json_t *question =
        json_pack("{si ss ss}", "v", RECORD_VERSION, "round", check->round, "master_key", id);
    write_batch_add(&batch, RECORD_META, KEY_CHECK_RECORD, question);
    (void)write_batch_commit(&batch, vault, log_failure, NULL);
    json_decref(question);
}

/* Returns false if MEMBER has not answered. If it lacks the key, that is added to LACKING. */
static bool read_answer(const struct key_check *check, const struct vault *vault,
                        struct slice member, struct buf *lacking)
{
    json_t *answer = NULL;
    char *name = must_format(ANSWER_PREFIX "%.*s", SLICE_ARG(member));
    (void)vault_get(vault, RECORD_META, slice_of(name), &answer);
    bool has_answered = json_get_integer(answer, "v") == RECORD_VERSION &&
                        slice_is(slice_of(json_text(answer, "round")), check->round);
    if (has_answered && !json_is_true(json_object_get(answer, "has_key"))) {
        buf_printf(lacking, "%sreplica %.*s", buf_len(lacking) > 0 ? ", " : "",
                   SLICE_ARG(slice_of(json_text(answer, "replica"))));
        if (json_text(answer, "detail") != NULL)
            buf_printf(lacking, " (%.200s)", json_text(answer, "detail"));
    }
    json_decref(answer);
    free(name);
    return has_answered;
}

enum key_check_state key_check_run(struct key_check *check, struct keeper *keeper,
                                   const struct master *next, struct error *error)
{
    struct store *store = vault_store(keeper->vault);
    const char *peers = vault_is_shared(keeper->vault) ? store->sharing->peers(store) : "";
    struct buf lacking = {0};
    bool all_answered = true;
    bool all_asked = true;
    for (struct slice rest = slice_of(peers); rest.len > 0;) {
        struct slice member = slice_cut(&rest, ' ');
        struct slice asked = slice_of(check->asked);
        all_asked &= slice_search(asked, member) < asked.len;
        all_answered &= read_answer(check, keeper->vault, member, &lacking);
    }
    if (check->began_at == 0)
        check->began_at = clock_steady();
    enum key_check_state state = KEY_CHECK_FAILED;
    if (all_answered && buf_len(&lacking) > 0)
        error_format(error,
                     "nothing was changed, since other replicas are running without the new key: "
                     "add it to their key files, wait until they see it, and try again. It is "
                     "missing at %s",
                     buf_text(&lacking));
    else if (!all_answered && clock_steady() - check->began_at > PATIENCE_MS)
        error_format(error, "nothing was changed, since other replicas are running and one has not "
                            "said whether it has the new key: see their logs, and try again");
    else
        state = all_answered ? KEY_CHECK_PASSED : KEY_CHECK_WAITING;
    if (state == KEY_CHECK_WAITING && !all_asked)
        ask(check, keeper->vault, next, peers);
    buf_free(&lacking);
    return state;
}

void key_check_free(struct key_check *check)
{
    free(check->asked);
}

struct key_answers {
    uint32_t tag;
    struct keeper *keeper;
    struct key_reading *reading; /* or NULL */
    json_t *answer;              /* while it waits for the write lock */
};

static struct master *find_key(const struct key_list *keys, const char *wanted)
{
    struct master *master = key_memory(sizeof *master);
    master->recipe = master_recipe_new(MASTER_KEY_FILE);
    for (size_t i = 0; i < keys->count; i++) {
        char id[MASTER_ID_SIZE];
        memcpy(master->key, keys->keys[i], KEY_SIZE);
        master_id(master, id);
        if (slice_is(slice_of(wanted), id))
            return master;
    }
    master_free(master);
    return NULL;
}

static void store_answer(void *context)
{
    struct key_answers *answers = tag_check(context, ANSWERS_TAG);
    struct vault *vault = answers->keeper->vault;
    struct store *store = vault_store(vault);
    if (!vault_lock_writes(vault, store_answer, answers))
        return;
    char *name = must_format(ANSWER_PREFIX "%s", store->sharing->name(store));
    vault_commit(vault, &(struct vault_change){RECORD_META, name, answers->answer}, 1, log_failure,
                 NULL);
    json_decref(answers->answer);
    answers->answer = NULL;
    free(name);
}

static void on_keys(void *context, const struct key_list *keys)
{
    struct key_answers *answers = tag_check(context, ANSWERS_TAG);
    struct vault *vault = answers->keeper->vault;
    json_t *question = NULL;
    answers->reading = NULL;
    (void)vault_get(vault, RECORD_META, SLICE(KEY_CHECK_RECORD), &question);
    if (json_get_integer(question, "v") == RECORD_VERSION && !answers->keeper->is_closing) {
        struct master *master = find_key(keys, json_text(question, "master_key"));
        json_decref(answers->answer);
        answers->answer =
            json_pack("{si ss? ss? sb so}", "v", RECORD_VERSION, "round",
                      json_text(question, "round"), "replica", vault_replica(vault), "has_key",
                      master != NULL, "detail", json_label(keys->failure.text));
        vault_expect_key(vault, master);
        store_answer(answers);
    }
    json_decref(question);
}

void key_answers_give(struct key_answers *answers)
{
    struct keeper *keeper = answers->keeper;
    if (answers->reading == NULL && !keeper->is_closing)
        answers->reading =
            key_file_start(keeper->base, keeper->paths->key_file, true, on_keys, answers);
}

struct key_answers *key_answers_new(struct keeper *keeper)
{
    struct key_answers *answers = must_alloc(sizeof *answers);
    *answers = (struct key_answers){.tag = ANSWERS_TAG, .keeper = keeper};
    return answers;
}

bool key_answers_stop(struct key_answers *answers)
{
    if (answers->reading != NULL)
        key_file_cancel(answers->reading);
    return answers->reading == NULL;
}

void key_answers_free(struct key_answers *answers)
{
    ENSURE(answers->reading == NULL);
    vault_cancel_lock(answers->keeper->vault, answers);
    json_decref(answers->answer);
    answers->tag = 0;
    free(answers);
}
