#include "tests/unit/keepers.h"

#include "keeper/open.h"
#include "keeper/sessions/session_request.h"

#include <event2/event.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

static const char policy[] = "profiles: {p: {ttl: 9d, rules: [{host: a.test}, {host: b.test}]}}";

struct keeper *keeper;
struct ipc_message heard, noticed;
size_t heard_count, noticed_count;

static char directory[32];
static struct paths paths = {.home = ".", .key_file = "master.key"};
static struct buf heard_bytes, noticed_bytes;
static struct {
    notice_done *done;
    void *context;
} unconfirmed[4];
static size_t sent_count, confirmed_count;
static struct error error;

static void note(struct ipc_message message, struct buf *bytes, struct ipc_message *copy)
{
    buf_free(bytes);
    ipc_encode(bytes, &message);
    assert_true(ipc_decode(buf_slice(bytes), copy));
}

/* These take the place of the functions in workers.c at link time. */
pid_t workers_pid(const struct workers *workers)
{
    (void)workers;
    return 0;
}

size_t workers_count(const struct workers *workers)
{
    (void)workers;
    return 0;
}

void workers_answer(struct workers *workers, struct asker asker, struct ipc_message answer)
{
    (void)workers, (void)asker;
    note(answer, &heard_bytes, &heard);
    heard_count++;
}

void workers_notify(struct workers *workers, struct ipc_message notice, int fd, notice_done *done,
                    void *context)
{
    (void)workers, (void)fd;
    ENSURE(sent_count - confirmed_count < COUNT_OF(unconfirmed));
    note(notice, &noticed_bytes, &noticed);
    noticed_count++;
    unconfirmed[sent_count % COUNT_OF(unconfirmed)].done = done;
    unconfirmed[sent_count % COUNT_OF(unconfirmed)].context = context;
    sent_count += done != NULL;
}

void confirm_notice(void)
{
    ENSURE(confirmed_count < sent_count);
    size_t oldest = confirmed_count++ % COUNT_OF(unconfirmed);
    unconfirmed[oldest].done(unconfirmed[oldest].context, true);
}

static void open_keeper(void)
{
    struct vault_options options = {.mode = STORE_CREATE, .new_master = MASTER_KEY_FILE};
    keeper = keeper_open(&paths, -1, options, &error);
    ENSURE(keeper != NULL && keeper_start_recording(keeper, false, &error));
    keeper->config = config_parse(slice_of(policy), "policy", &error);
    assert_non_null(keeper->config);
}

int keeper_set_up(void **state)
{
    (void)state;
    text_format(directory, sizeof directory, "/tmp/vp-keeper-XXXXXX");
    if (mkdtemp(directory) == NULL || chdir(directory) != 0)
        return -1;
    heard_count = noticed_count = 0;
    open_keeper();
    return 0;
}

int keeper_tear_down(void **state)
{
    (void)state;
    keeper_close(keeper);
    buf_free(&heard_bytes);
    buf_free(&noticed_bytes);
    return unlink(HOME_STORE) | unlink(HOME_AUDIT) | unlink(paths.key_file) | chdir("/") |
           rmdir(directory);
}

void keeper_restart(void)
{
    keeper_close(keeper);
    open_keeper();
}

void settle(void)
{
    while (!vault_is_idle(keeper->vault))
        assert_int_equal(event_base_loop(keeper->base, EVLOOP_ONCE), 0);
}

void store_set_broken(bool is_broken)
{
    const char *sql =
        is_broken ? "ALTER TABLE records RENAME TO away" : "ALTER TABLE away RENAME TO records";
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(HOME_STORE, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    assert_int_equal(sqlite3_close(db), SQLITE_OK);
}

json_t *stored_record(enum record_kind kind, const char *name)
{
    json_t *record = NULL;
    struct keeper *reader =
        keeper_open(&paths, -1, (struct vault_options){.mode = STORE_READ}, &error);
    ENSURE(reader != NULL);
    (void)vault_get(reader->vault, kind, slice_of(name), &record);
    keeper_close(reader);
    return record;
}

static void on_stored(void *unused, const struct error *failure)
{
    (void)unused;
    assert_null(failure);
}

struct session_secret begin(const char *owner, const char *parent, int64_t ttl)
{
    struct session_secret made;
    struct session_request session_request = {0};
    json_t *body = json_pack("{ss ss ss*}", "profile", "p", "owner", owner, "parent", parent);
    assert_true(session_request_read(&session_request, keeper, body, &error));
    session_request.ttl = ttl;
    json_t *session = session_request_make_session(&session_request, keeper->vault, &made);
    json_t *family = session_request_make_family(&session_request, made.id, &error);
    session_commit(keeper->vault, made.id, session, family, NULL, session_request.scope.profile,
                   on_stored, NULL);
    settle();
    json_decref(family);
    json_decref(session);
    session_request_free(&session_request);
    json_decref(body);
    return made;
}

bool put_question(struct ipc_message question)
{
    bool is_sound = keeper_answer(keeper, (struct asker){.id = 1}, &question);
    settle();
    return is_sound;
}

uint64_t heard_reason(void)
{
    if (heard.type == IPC_OVERDRAWN)
        return heard.overdrawn.reason;
    return heard.type == IPC_REFUSED ? heard.refusal.reason : REASON_NONE;
}
